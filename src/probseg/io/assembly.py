"""From what a reader decoded to an image: rescaling, the choice of a volume, and probseg's own record in a file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from probseg.io.choices import choose_volume
from probseg.io.origin import Origin
from probseg.space import Grid, Image, LabelMap

LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Takes an affine from DICOM's and ITK's left-posterior-superior millimetres to RAS, and back."""


def record_of(
    grid: Grid, channels: Sequence[str] = (), names: Mapping[int, str] | None = None, note: Any = None
) -> str | None:
    """What the format itself cannot say, as one line of ASCII JSON, or None if there is nothing."""
    record = {
        "channels": list(channels),
        "names": {str(value): name for value, name in (names or {}).items()},
        "unit": "px" if grid.unit == "px" else None,
        "flat": grid.ndim == 2,
        "note": note,
    }
    kept = {key: value for key, value in record.items() if value}
    return json.dumps({"probseg": kept}) if kept else None


def parse_record(text: str | bytes) -> dict[str, Any]:
    """The inverse of `record_of`; other programs' comments give {}."""
    start = '{"probseg":'
    return dict(json.loads(text)["probseg"]) if text[: len(start)] in (start, start.encode()) else {}


def rescaled(data: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Stored values in their real unit, in single precision where that holds every stored value."""
    if (slope, intercept) == (1, 0):
        return data
    values = np.multiply(data, slope, dtype=np.result_type(data.dtype, np.float32))
    values += intercept
    return values


def completed(axes: np.ndarray, position: np.ndarray, scale: float = 1) -> np.ndarray:
    """The affine of two or three `axes` (columns), which lie in a plane or in space."""
    affine = np.diag([0.0, 0, 0, 1])
    affine[: len(axes), : axes.shape[1]], affine[: len(position), 3] = axes * scale, position * scale
    if not affine[:, 2].any() and axes.shape[1] == 2:
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / np.linalg.norm(normal)
    return affine


def assemble(
    path: Path | str,
    data: np.ndarray,
    affine: np.ndarray,
    origin: Origin,
    record: Mapping[str, Any] | None = None,
    spatial: int = 3,
) -> Image | LabelMap:
    """`data` has its `spatial` axes first, then any others: named channels, or volumes to choose from."""
    record = record or {}
    if spatial == 2 and data.ndim > 2:
        data, record = data[:, :, None], {**record, "flat": True}
    channels = tuple(map(str, record.get("channels", ())))
    if data.ndim > 3:
        data = data.reshape(*data.shape[:3], -1, order="F")
        # Another program may have cut channels out and kept the record, which then names nothing.
        if len(channels) != data.shape[-1]:
            channels, count = (), data.shape[-1]
            data = data[..., choose_volume(path, count)]
            data = data.copy(order="F") if count > 1 else data
    elif len(channels) == 1:
        data = data[..., None]
    else:
        channels = ()
    if record.get("flat") and data.shape[2:3] == (1,) and data.ndim == 3 + bool(channels):
        data = data[:, :, 0]
    origin = replace(origin, affine=affine, note=dict(record.get("note", {})))
    grid = Grid(data.shape[: data.ndim - bool(channels)], affine, "px" if record.get("unit") == "px" else "mm", origin)
    if record.get("names") and data.dtype.kind in "iu" and not channels:
        return LabelMap(data, grid, {int(value): str(name) for value, name in record["names"].items()})
    return Image(data, grid, channels)


def storable(value: Image | LabelMap) -> np.ndarray:
    """The values in a type that every format has; labels in the smallest that holds them."""
    data = value.data
    if isinstance(value, LabelMap):
        return compact(data)
    return data.astype({"b1": "u1", "f2": "f4"}.get(data.dtype.str[1:], data.dtype), copy=False)


def compact(labels: np.ndarray) -> np.ndarray:
    """Whole numbers in the smallest of the integer types that viewers know."""
    if labels.dtype == np.uint8:
        return labels
    low, high = labels.min(), labels.max()
    fits = (kind for kind in ("u1", "i2", "i4") if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max)
    return labels.astype(next(fits, "i8"), copy=False)
