"""Label maps and masks, as people and programs store them, on the grid of their image."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from probseg.errors import InputError, warn
from probseg.io import memory
from probseg.io.assembly import compact
from probseg.io.choices import chosen, expected_names
from probseg.io.renumbering import renumbered
from probseg.io.sources import Source, applying, has_grid, read
from probseg.space import Grid, Image, LabelMap, align

ROUNDING = 0.01
"""A value this near to a whole number is that label: scaled storage turns 3 into 2.99998."""
MAX_COLOURS = 64


def load_labels(
    source: Source,
    like: Image | LabelMap | Grid | None = None,
    *,
    names: Mapping[int, str] | None = None,
    what: str = "labels",
    **options: Any,
) -> LabelMap:
    """Read whole-number labels, whose values are kept: a mask of 0 and 255 has the label 255.

    Args:
        source: As for `load`; also a DICOM SEG, an RTSTRUCT or a `.seg.nrrd`. An array must have the shape of `like`.
        like: The image that the labels belong to. They are put on its grid, or refused if they lie elsewhere.
        names: Names by value. Segments that the file itself calls by these names are given these values.
        what: The word for the labels in an error.
        **options: The fields of `ReadOptions`.
    """
    grid = like if like is None or isinstance(like, Grid) else like.grid
    if isinstance(source, str | os.PathLike):
        what = f"{what} {os.fspath(source)}"
    token = expected_names.set(tuple((names or {}).values()))
    try:
        with applying(options):
            found = read(source, True, grid) if has_grid(source) else _from_array(source, grid)
            if names and isinstance(found, LabelMap) and not chosen.get().segment:
                _warn_of_renaming(found.names, names, what)
    finally:
        expected_names.reset(token)
    if isinstance(found, Image):
        found = LabelMap(_whole(_one_channel(found, what), what), found.grid)
    if names:
        found = _named(found, names)
    return found if grid is None else align(found, grid, what)


def load_mask(source: Source, like: Image | LabelMap | Grid, what: str = "mask", **options: Any) -> np.ndarray:
    """Where `source` is not 0, on the grid of `like`. An empty mask is refused."""
    mask = load_labels(source, like, what=what, **options).data != 0
    if not mask.any():
        named = f"{what} {os.fspath(source)}" if isinstance(source, str | os.PathLike) else what
        raise InputError(f"The {named} is empty; give one that marks some voxels.")
    return mask


def _from_array(source: Source, grid: Grid | None) -> Image:
    data = memory.numbers(source)
    if grid is not None and grid.ndim == 2 and data.shape in ((*grid.shape, 3), (*grid.shape, 4)):
        return memory.from_array(data, None, -1)
    return Image(data, Grid.regular(data.shape))


def _one_channel(image: Image, what: str) -> np.ndarray:
    """Grey stored as colour gives its level; other colours are numbered from 1, in the order red, green, blue."""
    data, channels = image.data, image.channels
    if len(channels) <= 1:
        return data[..., 0] if channels else data
    if channels not in (("L", "A"), ("R", "G", "B"), ("R", "G", "B", "A")) or data.dtype.kind not in "bu":
        raise InputError(f"The {what} must have one value per voxel, not the channels {', '.join(channels)}.")
    if channels[-1] == "A":
        data, shown = data[..., :-1], data[..., -1] > data[..., -1].max() // 2
        if not shown.all():  # painted on a clear layer, where black is a colour too
            if not data[shown].any():
                return shown
            if 0 < np.count_nonzero(shown & ~data.any(-1)) < np.count_nonzero(~shown):
                raise InputError(
                    f"The {what} has black beside other colours on a clear layer, and black also means no label; "
                    "repaint the black in another colour."
                )
            data = data * shown[..., None]
    if (data == data[..., :1]).all():
        return data[..., 0]
    packed = data.astype(np.int64) @ (1, 2**16, 2**32)
    colours = np.union1d(packed, 0)
    if len(colours) > MAX_COLOURS:
        raise InputError(
            f"The {what} has {len(colours)} colours, so it is a picture rather than labels; "
            "paint with a few flat colours on black, without smoothing."
        )
    return np.searchsorted(colours, packed)


def _whole(data: np.ndarray, what: str) -> np.ndarray:
    if data.dtype.kind == "b":
        return data.astype(np.uint8)
    if data.dtype.kind != "f":
        return data
    rounded = np.rint(data)
    with np.errstate(invalid="ignore", over="ignore"):
        wrong = ~(np.abs(data - rounded) <= ROUNDING) | (np.abs(rounded) >= 2**31)
    if wrong.any():
        raise InputError(
            f"The {what} must hold whole numbers, not values such as {data[wrong][0]:.4g}; "
            "threshold it, or resample it with nearest neighbours."
        )
    return compact(rounded)


def _warn_of_renaming(own: Mapping[int, str], names: Mapping[int, str], what: str) -> None:
    """If no name is shared, the values decide, though the file may have meant something else by them."""
    if {name.casefold() for name in own.values()}.isdisjoint(name.casefold() for name in names.values()):
        for value in sorted(own.keys() & names.keys() - {0}):
            if not re.fullmatch(r"(?i)(label|segment)[ _]?\d+", own[value]):
                warn(f"The {what} calls {value} {own[value]!r}, which is read as {names[value]!r}; check the names.")


def _named(labels: LabelMap, names: Mapping[int, str]) -> LabelMap:
    """Files number their segments as they like, so a name that both sides know decides the value."""
    wanted = {name.casefold(): value for value, name in names.items()}
    moves = {value: wanted[name.casefold()] for value, name in labels.names.items() if name.casefold() in wanted}
    if not moves:
        return replace(labels, names={**labels.names, **names})
    others = {value: name for value, name in labels.names.items() if value not in moves and value != 0}
    spare = max(*names, *labels.names) + 1
    moves |= {value: spare + index for index, value in enumerate(sorted(others.keys() & names.keys()))}
    data = renumbered(labels.data, moves) if any(old != new for old, new in moves.items()) else compact(labels.data)
    return LabelMap(data, labels.grid, {**{moves.get(old, old): name for old, name in others.items()}, **names})
