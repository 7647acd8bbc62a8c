"""Agreement by the distance between borders."""

import numpy as np

from probseg.parallel import thread_count
from probseg.space import Grid


def _border(mask: np.ndarray) -> np.ndarray:
    """The voxels of `mask` with a face on the outside, or on the array's edge."""
    inner = np.zeros_like(mask)
    middle = (slice(1, -1),) * mask.ndim
    inner[middle] = mask[middle]
    for axis in range(mask.ndim):
        for side in (slice(None, -2), slice(2, None)):
            inner[middle] &= mask[(*middle[:axis], side, *middle[axis + 1 :])]
    return mask & ~inner


def _distances(source: np.ndarray, target: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """From every border voxel of `source` to the nearest of `target`. Shared voxels need no search."""
    from scipy.spatial import KDTree

    def points(mask: np.ndarray) -> np.ndarray:
        return np.column_stack(np.unravel_index(np.flatnonzero(mask), mask.shape)) @ axes.T

    tree = KDTree(points(target), leafsize=48, balanced_tree=False, compact_nodes=False)
    apart, _ = tree.query(points(source & ~target), workers=thread_count())
    return np.concatenate([apart, np.zeros(np.count_nonzero(source & target))])


def surface_scores(found: np.ndarray, truth: np.ndarray, grid: Grid, tolerance: float) -> dict[str, float]:
    """HD95, mean surface distance and surface Dice, over the border voxels of both masks pooled.

    The masks may be cut from `grid`. Two empty ones are 0 apart. If one is empty, the distance is the grid's
    diagonal, the worst possible, so that a miss counts against a cohort's mean rather than dropping out of it.
    """
    axes = grid.affine[:3, : grid.ndim]
    present = [bool(found.any()), bool(truth.any())]
    if all(present):
        first, second = _border(found), _border(truth)
        distances = np.concatenate([_distances(first, second, axes), _distances(second, first, axes)])
        within = float(np.mean(distances <= tolerance * (1 + 1e-6)))
    else:
        distances = np.array([np.linalg.norm(axes @ grid.shape) * any(present)])
        within = float(not any(present))
    return {
        f"hd95_{grid.unit}": float(np.percentile(distances, 95)),
        f"surface_distance_{grid.unit}": float(distances.mean()),
        "surface_dice": within,
    }
