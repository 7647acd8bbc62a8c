"""Directions and windows, in voxels. Results are ordered (z, y, x), the reverse of an image's axes."""

from itertools import product
from typing import Any

import numpy as np

from probseg.errors import InputError
from probseg.space import Grid
from probseg.texture.options import DEFAULT_RADIUS, MAX_RADIUS, MapOptions, MatrixOptions


def as_zyx(array: Any) -> Any:
    """A view of a 2-D or 3-D array with its axes reversed, and three of them. NIfTI's order is then C order."""
    return array.T if array.ndim == 3 else array.T[None]


def features_last(maps: np.ndarray, ndim: int) -> np.ndarray:
    """A view of (feature, z, y, x) with the image's own axes, and then the features."""
    return maps.T if ndim == 3 else maps[:, 0].T


def per_axis(values: tuple[float, ...], grid: Grid, what: str) -> np.ndarray:
    if len(values) not in (1, grid.ndim):
        raise InputError(f"Option {what} needs one number, or one per axis ({grid.ndim}), but has {len(values)}.")
    return np.broadcast_to(values, grid.ndim).copy()


def slice_axis(options: MatrixOptions, grid: Grid) -> int:
    """The image's axis that runs across its slices. A 2-D image is one slice."""
    if grid.ndim == 2:
        return 2
    if options.slice_axis is not None:
        return options.slice_axis
    coarseness = np.where(np.array(grid.shape) == 1, np.finfo(float).max, grid.spacing)
    return int(np.flatnonzero(coarseness >= 0.99 * coarseness.max())[-1])


def offsets(options: MatrixOptions, grid: Grid) -> np.ndarray:
    """From a pair's first voxel to its second, a row per direction."""
    if options.directions is None:
        vectors = np.array([step for step in product((-1, 0, 1), repeat=grid.ndim) if step > (0,) * grid.ndim])
        if not options.symmetric:
            raise InputError("A matrix that is not symmetric depends on which way its vectors point; give directions.")
    elif len(options.directions) % grid.ndim:
        raise InputError(f"Each direction needs {grid.ndim} numbers, but {len(options.directions)} were given in all.")
    elif max(map(abs, options.directions)) >= 2**15:
        raise InputError("A direction counts voxels, and these are too many; give shorter vectors.")
    else:
        vectors = np.reshape(options.directions, (-1, grid.ndim))
    if not vectors.any(axis=1).all():
        raise InputError("A direction of all zeros pairs each voxel with itself; leave it out.")
    return np.pad(vectors * options.distance, ((0, 0), (0, 3 - grid.ndim)))[:, ::-1]


def window(options: MapOptions, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The radius, and the offsets that fit into a window of that radius."""
    if options.radius_mm is None:
        radius = per_axis(options.radius or (DEFAULT_RADIUS,), grid, "radius")
    elif grid.unit != "mm":
        raise InputError("The image has no spacing, so a radius in millimetres has no meaning; give it in voxels.")
    else:
        radius = np.floor(per_axis(options.radius_mm, grid, "radius_mm") / grid.spacing + 0.5 + 1e-4)
    radius = np.pad(np.where(np.array(grid.shape) > 1, radius, 0), (0, 3 - grid.ndim))
    if options.slicewise:
        radius[slice_axis(options, grid)] = 0
    if radius.max() > MAX_RADIUS:
        raise InputError(
            f"That radius is {radius.max():g} voxels, but the limit is {MAX_RADIUS}; choose a smaller one."
        )
    radius = radius.astype(np.int64)[::-1]
    vectors = offsets(options, grid)
    fits = (np.abs(vectors) <= 2 * radius).all(axis=1)
    if not (fits.any() if options.directions is None else fits.all()):
        size = " x ".join(map(str, 2 * radius[::-1][: grid.ndim] + 1))
        raise InputError(
            f"A window of {size} voxels holds no pair at distance {options.distance}"
            f"{'' if options.directions is None else ' in one of the directions given'}; choose a greater radius."
        )
    return radius, vectors[fits]
