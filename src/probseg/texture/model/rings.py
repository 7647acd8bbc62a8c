"""The prior of a faint lesion in a mask that is drawn round it: how far from the centre it reaches."""

from collections.abc import Sequence

import numpy as np

RINGS, WIDTH = 14, 0.1
"""Rings about a mask's centre, in radii of the ellipsoid with the mask's moments. The last holds a box's corners."""
MIDDLE = 3
FEWEST_CASES = 3
LEAST_SHARE = 0.01


def ring_numbers(region: np.ndarray) -> np.ndarray:
    """The ring of each voxel of `region`, in the order of `array[region]`."""
    points = np.argwhere(region).astype(float)
    points -= points.mean(0)
    moments = points.T @ points / len(points) + np.eye(3) / 12
    radii = np.sqrt(np.einsum("na,na->n", points @ np.linalg.inv(5 * moments), points))
    return np.minimum(radii / WIDTH, RINGS - 1).astype(int)


def count_by_ring(indices: np.ndarray, region: np.ndarray, classes: int) -> np.ndarray:
    """Voxels by ring and by class index. Indices from `classes` up are not counted."""
    rings, own = ring_numbers(region), indices[region]
    return np.stack([np.bincount(rings[own == index], minlength=RINGS) for index in range(classes)], -1)


def fills_the_middle(counts: Sequence[np.ndarray]) -> bool:
    """Whether, in every one of several cases, the first class is the lesser part of the innermost rings."""
    return len(counts) >= FEWEST_CASES and all(each[:MIDDLE, 0].sum() < each[:MIDDLE, 1:].sum() for each in counts)


def shares_by_ring(counts: Sequence[np.ndarray]) -> tuple[tuple[float, ...], ...]:
    """Each class's share of each ring, with every case weighing the same. A ring that no case has goes to the first."""
    pooled = np.sum([each / each.sum() for each in counts], 0)
    pooled[:, 0] += 1e-9
    shares = pooled / pooled.sum(1, keepdims=True) + LEAST_SHARE
    return tuple(map(tuple, (shares / shares.sum(1, keepdims=True)).tolist()))
