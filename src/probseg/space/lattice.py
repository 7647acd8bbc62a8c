"""Moving values between grids that share their voxels: flips, axis order and crops, never interpolation."""

from dataclasses import replace
from itertools import permutations, product
from typing import TypeVar

import numpy as np

from probseg.errors import InputError
from probseg.space.grid import Grid
from probseg.space.image import Image, LabelMap

Gridded = TypeVar("Gridded", Image, LabelMap)

ROUNDING = 0.02
"""Voxel centres this close, in voxels, are the same place: headers hold positions to only a few digits."""


def _turned(value: Gridded, towards: np.ndarray) -> Gridded:
    """`value` with its axes reordered and flipped to follow the columns of `towards` as nearly as they can."""
    ndim: int = value.grid.ndim
    cosines = (towards / np.linalg.norm(towards, axis=0)).T @ (value.grid.affine[:3, :ndim] / value.grid.spacing)
    orders = list(permutations(range(ndim)))
    order: tuple[int, ...] = orders[np.abs(cosines[range(ndim), orders]).sum(1).argmax()]
    flips = tuple(slice(None, None, -1 if cosines[new, old] < 0 else 1) for new, old in enumerate(order))
    if order == tuple(range(ndim)) and all(flip.step == 1 for flip in flips):
        return value
    data = value.data.transpose(*order, *range(ndim, value.data.ndim))
    return replace(value, data=data[flips], grid=value.grid.transposed(order)[flips])


def canonical(value: Gridded) -> Gridded:
    """A view whose axes run as nearly as they can to the right, front and top. `align` undoes it."""
    return _turned(value, np.eye(3)[:, : value.grid.ndim])


def _shift(source: Grid, target: Grid, what: str) -> np.ndarray:
    """The index in `target` of the first voxel of `source`. This is the one place where grids are compared."""
    corners = np.array([(*corner, 0)[:3] for corner in product(*[(0, length - 1) for length in source.shape])])
    to_target = np.linalg.inv(target.affine) @ source.affine
    moves = corners @ to_target[:3, :3].T + to_target[:3, 3] - corners
    shift = np.round(moves[0])
    if np.abs(moves - moves[0]).max() > ROUNDING:
        raise InputError(
            f"The {what} ({source}) and the image ({target}) are on different grids, with another spacing or "
            f"orientation; resample the {what} to the image first."
        )
    ndim = target.ndim
    spare = np.subtract(target.shape, source.shape)
    # One must be a crop of the other. An overhanging copy of equal size is a wrong origin, not a crop.
    nested = ((np.minimum(spare, 0) <= shift[:ndim]) & (shift[:ndim] <= np.maximum(spare, 0))).all()
    if np.abs(moves[0] - shift).max() > ROUNDING or shift[ndim:].any() or not nested:
        offset = np.linalg.norm(source.affine[:3, 3] - target.affine[:3, 3])
        raise InputError(
            f"The {what} ({source}) is offset from the image's grid ({target}) by {offset:.4g} mm; "
            f"check that they belong together, or resample the {what} to the image first."
        )
    return shift[:ndim].astype(int)


def align(value: Gridded, grid: Grid, what: str = "mask") -> Gridded:
    """`value` on `grid`, if the two differ only by rounding, axis order or cropping; otherwise an `InputError`.

    Labels are padded with 0 and never lose a labelled voxel; an image must cover the grid. A grid in pixels has no
    position, so only its shape can be compared.
    """
    if value.grid is grid:
        return value
    if value.grid.ndim != grid.ndim or "px" in (value.grid.unit, grid.unit):
        if value.grid.shape != grid.shape:
            raise InputError(f"The {what} ({value.grid}) is not on the image's grid ({grid}); give one of that size.")
        return replace(value, grid=grid)
    value = _turned(value, grid.affine[:3, : grid.ndim])
    shift = _shift(value.grid, grid, what)
    start, stop = np.maximum(shift, 0), np.minimum(shift + value.grid.shape, grid.shape)
    common = value.data[tuple(map(slice, start - shift, stop - shift))]
    is_labels = isinstance(value, LabelMap)
    if is_labels and common.size < value.data.size and np.count_nonzero(common) < np.count_nonzero(value.data):
        raise InputError(f"The {what} ({value.grid}) marks voxels outside the image ({grid}); crop it to the image.")
    if common.shape[: grid.ndim] == grid.shape:
        return replace(value, data=common, grid=grid)
    if not is_labels:
        raise InputError(f"The {what} ({value.grid}) covers only part of the image's grid ({grid}); crop them alike.")
    padded = np.zeros(grid.shape, common.dtype)
    padded[tuple(map(slice, start, stop))] = common
    return replace(value, data=padded, grid=grid)


def bounding_box(mask: np.ndarray, margin: int | np.ndarray = 0) -> tuple[slice, ...]:
    """The smallest box round a mask that is not empty, grown by `margin` voxels (per axis) within the array."""
    box = []
    for axis, grow in enumerate(np.broadcast_to(margin, mask.ndim)):
        used = np.flatnonzero(mask.any(axis=tuple(other for other in range(mask.ndim) if other != axis)))
        box.append(slice(max(int(used[0] - grow), 0), min(int(used[-1] + 1 + grow), mask.shape[axis])))
    return tuple(box)
