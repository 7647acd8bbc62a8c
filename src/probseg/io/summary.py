"""What `probseg info` tells of an image."""

from typing import Any

import numpy as np

from probseg.io.origin import read_note
from probseg.space import Grid, Image, LabelMap


def orientation(grid: Grid) -> str:
    """The anatomical direction in which each axis mostly runs, such as "LAS"."""
    axes = grid.affine[:3, : grid.ndim].T
    return "".join(("RAS" if axis[np.abs(axis).argmax()] > 0 else "LPI")[np.abs(axis).argmax()] for axis in axes)


def describe(value: Image | LabelMap) -> dict[str, Any]:
    """Geometry and values, as JSON. The statistics leave out NaN and infinity, which `non_finite` counts."""
    grid, data = value.grid, value.data
    finite = data if data.dtype.kind != "f" or (kept := np.isfinite(data)).all() else data[kept]
    described = {
        "shape": list(data.shape),
        "spacing": grid.spacing.tolist(),
        "unit": grid.unit,
        "orientation": orientation(grid) if grid.unit == "mm" else None,
        "affine": (grid.affine + 0.0).tolist(),
        "dtype": data.dtype.name,
        "min": finite.min().item() if finite.size else None,
        "max": finite.max().item() if finite.size else None,
        "mean": float(finite.mean(dtype=float)) if finite.size else None,
        "non_finite": data.size - finite.size,
    }
    if isinstance(value, LabelMap):
        described["labels"] = {str(label): name for label, name in value.names.items()}
    elif value.channels:
        described["channels"] = list(value.channels)
    return described | ({"note": dict(note)} if (note := read_note(value)) else {})
