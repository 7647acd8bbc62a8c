"""The even lattice of voxels that the model is fitted to, and the coarse cells in which it varies."""

from dataclasses import dataclass

import numpy as np

from probseg.brain.scan import Scan
from probseg.space import Grid, Image
from probseg.space.resample import mapped_indices, sample
from probseg.stats.mrf import Neighbours, neighbours

VOXELS = 100_000
_IRRATIONAL = 1.2207440846 ** -np.arange(1.0, 4.0)
"""Powers of the root of x ** 4 = x + 1. Sums of their multiples, modulo 1, are spread very evenly."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Voxels to fit to: a row of `indices` each, and a column in the rest.

    Attributes:
        values: A row per channel.
        priors: A row per tissue, in ascending order of level.
        typical: For each tissue, how far the voxel counts as an example of it.
        flatness: From 1 in even surroundings to 0 on an edge, where a voxel is unlikely to be pure.
    """

    indices: np.ndarray
    values: np.ndarray
    priors: np.ndarray
    typical: np.ndarray
    flatness: np.ndarray

    def take(self, chosen: np.ndarray) -> "Sample":
        columns = (each[..., chosen] for each in (self.values, self.priors, self.typical, self.flatness))
        return Sample(self.indices[chosen], *map(np.ascontiguousarray, columns))


@dataclass(frozen=True, eq=False)
class Cells:
    """A coarse `grid`, its `centres` in millimetres, the cell `of` each voxel, and the cells near any (`used`)."""

    grid: Grid
    centres: np.ndarray
    of: np.ndarray
    used: np.ndarray

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.of, values, len(self.centres)).reshape(self.grid.shape)


@dataclass(frozen=True, eq=False)
class Lattice:
    """The `voxels` with their neighbourhood, their `cells`, and how far anatomy `leans` towards WM at each."""

    voxels: Sample
    hood: Neighbours
    cells: Cells
    leans: np.ndarray


def in_cells(grid: Grid, coarse: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The scale and shift that take voxel indices to fractional indices of a coarser grid with the same axes."""
    matrix = np.linalg.inv(coarse.affine) @ grid.affine
    return matrix.diagonal()[:3], matrix[:3, 3]


def _cells(places: np.ndarray, coarse: Grid) -> Cells:
    of = np.ravel_multi_index(tuple(np.rint(places).astype(int).T), coarse.shape, "clip")
    held = np.zeros(coarse.shape, bool)
    held.flat[of] = True
    for axis in range(3):
        held = held | np.roll(held, 1, axis) | np.roll(held, -1, axis)
    return Cells(coarse, mapped_indices(coarse, np.diag([*coarse.spacing, 1])), of, np.flatnonzero(held))


def thinning(scan: Scan) -> tuple[slice, ...]:
    """The slices that leave about `VOXELS` of the mask, evenly in space."""
    millimetres = np.cbrt(np.count_nonzero(scan.mask) * scan.grid.voxel_size / VOXELS)
    strides = np.maximum(np.rint(millimetres / scan.grid.spacing), 1)
    return tuple(slice(int(at % stride), None, int(stride)) for at, stride in zip(scan.centre, strides, strict=True))


def even_sample(scan: Scan, voxels: Sample, count: int) -> Sample:
    """At most `count` of the lattice's `voxels`, chosen by place, so that nearly equal masks give nearly the same."""
    steps = (voxels.indices - scan.centre) // [part.step for part in thinning(scan)]
    return voxels.take(np.sort(np.argsort(steps @ _IRRATIONAL % 1)[:count]))


def _flatness(values: np.ndarray, indices: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """From differences about a millimetre to either side."""
    here, slopes = list(np.ascontiguousarray(indices.T)), np.zeros(len(indices), np.float32)
    for axis, step in enumerate(np.maximum(np.rint(1 / spacing), 1).astype(int)):
        ahead, behind = here.copy(), here.copy()
        ahead[axis] = np.minimum(here[axis] + step, values.shape[axis] - 1)
        behind[axis] = np.maximum(here[axis] - step, 0)
        slopes += (values[tuple(ahead)] - values[tuple(behind)]) ** 2
    return 1 / (1 + slopes / (np.median(slopes) + np.float32(1e-6)))


def lay_lattice(scan: Scan, volumes: list[np.ndarray], priors: np.ndarray, lean: Image, mixed: bool) -> Lattice:
    """`priors` are those at the voxels that `thinning` leaves; `lean` lies on the cells' grid.

    Voxels that are exactly 0 were blanked, and deep nuclei are no fair example of a tissue, so neither is typical.
    """
    thinned = thinning(scan)
    indices = np.argwhere(scan.mask[thinned]) * [part.step for part in thinned] + [part.start for part in thinned]
    scale, shift = in_cells(scan.grid, lean.grid)
    places = indices * scale + shift
    leans = sample(lean, places, None)[:, 0]
    seen = np.all([channel.values[tuple(indices.T)] != 0 for channel in scan.channels], axis=0)
    voxels = Sample(
        indices,
        np.array([volume[tuple(indices.T)] for volume in volumes]),
        priors,
        np.array([seen, *[seen * (1 - np.abs(leans))] * 2], np.float32),
        _flatness(volumes[0], indices, scan.grid.spacing) if mixed else np.ones_like(leans),
    )
    return Lattice(voxels, neighbours(scan.mask[thinned], scan.grid[thinned].spacing), _cells(places, lean.grid), leans)
