"""The upright, isotropic grids that models work on, whatever the scan's own orientation and spacing."""

from itertools import product

import numpy as np

from probseg.errors import InputError
from probseg.space import Grid, LabelMap
from probseg.space.resample import resample

MAX_VOXELS = 25_000_000


def corners(grid: Grid) -> np.ndarray:
    """The eight outer corners in millimetres, as rows of four homogeneous coordinates."""
    indices = [(*corner, 1) for corner in product(*[(-0.5, length - 0.5) for length in grid.shape])]
    return np.array(indices) @ grid.affine.T


def upright(grid: Grid, spacing: float) -> Grid:
    """Cubic voxels along the patient's axes, with the centre and the extent of `grid`."""
    points = corners(grid)[:, :3]
    low, high = points.min(0), points.max(0)
    shape = np.maximum(np.ceil((high - low) / spacing - 0.4), 1)
    if shape.prod() > MAX_VOXELS:
        raise InputError(
            f"The scan ({grid}) has {shape.prod() / 1e6:.0f} million voxels at the working spacing of {spacing:.3g} "
            f"mm, over the limit of {MAX_VOXELS // 10**6} million; check its spacing, crop it or give a mask."
        )
    affine = np.diag([spacing, spacing, spacing, 1.0])
    affine[:3, 3] = (low + high - (shape - 1) * spacing) / 2
    return Grid(tuple(shape.astype(int)), affine)


def covering(grid: Grid, points: np.ndarray, margin: int = 0) -> tuple[slice, ...]:
    """The box of `grid` that holds `points` (rows of four) with `margin` voxels to spare. It is never empty."""
    indices = (points @ np.linalg.inv(grid.affine).T)[:, :3]
    start = np.clip(np.ceil(indices.min(0) - 1e-3) - margin, 0, np.subtract(grid.shape, 1))
    stop = np.clip(np.floor(indices.max(0) + 1e-3) + 1 + margin, start + 1, grid.shape)
    return tuple(map(slice, start.astype(int), stop.astype(int)))


def mask_on(mask: np.ndarray | None, source: Grid, grid: Grid) -> np.ndarray:
    """The voxels of `grid` whose centres lie in a mask on `source`; without a mask, all."""
    if mask is None:
        return np.ones(grid.shape, bool)
    return resample(LabelMap(mask.view(np.uint8), source), grid, fill=None).data > 0
