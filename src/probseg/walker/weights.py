"""The weights of the edges between neighbouring voxels, and the default sigma."""

from collections.abc import Sequence

import numpy as np

from probseg.walker.lattice import Layout

FLOOR = 1e-10
"""Added to every weight, so that no edge cuts a voxel off entirely."""
CLIP = 0.9
"""For the default sigma, differences are clipped at this quantile of those that are not zero."""
SCALE = 0.3
"""The default sigma as a multiple of the clipped differences' root mean square."""
NO_EDGE = -1.0


def _distance(ahead: np.ndarray, behind: np.ndarray) -> np.ndarray:
    """The Euclidean distance over the last axis, in a type that holds the difference of any two values."""
    exact = np.result_type(ahead, np.float32)
    parts = (np.subtract(ahead[..., k], behind[..., k], dtype=exact) for k in range(ahead.shape[-1]))
    total = next(parts)
    if ahead.shape[-1] == 1:
        return np.abs(total, out=total)
    total *= total
    for part in parts:
        total += np.square(part, out=part)
    return np.sqrt(total, out=total)


def differences(values: np.ndarray, spacing: Sequence[float], inside: np.ndarray, layout: Layout) -> np.ndarray:
    """A flat row per axis: the change per unit of spacing to the next voxel, or `NO_EDGE`. Channels are last.

    The difference to a voxel that is NaN is infinite, so that such a voxel only takes its neighbours' average.
    """
    found = np.full((inside.ndim, layout.size), NO_EDGE, np.float32)
    values = np.ascontiguousarray(values)
    for axis, step in enumerate(spacing):
        behind, ahead = ((*[slice(None)] * axis, part) for part in (slice(-1), slice(1, None)))
        with np.errstate(invalid="ignore", over="ignore"):
            distance = _distance(values[ahead], values[behind])
            distance /= step
            distance[np.isnan(distance)] = np.inf
            np.copyto(layout.box(found[axis])[behind], distance, where=inside[ahead] & inside[behind])
    return found


def estimate_sigma(differences: np.ndarray) -> float:
    """A typical difference between neighbours: in the image's unit, and unmoved by a few extreme voxels.

    Zeros count towards the mean but not towards the clip, so that in a drawing without noise sigma is far below the
    height of the steps.
    """
    steps = differences[(differences > 0) & (differences < np.inf)]
    if not steps.size:
        return 1.0
    rank = int(CLIP * (steps.size - 1))
    steps.partition(rank)
    clip = steps[rank]
    np.minimum(steps, clip, out=steps)
    steps /= clip
    mean_square = np.square(steps, out=steps).sum(dtype=float) / (steps.size + np.count_nonzero(differences == 0))
    return SCALE * float(clip) * float(np.sqrt(mean_square))


def to_weights(differences: np.ndarray, sigma: float) -> np.ndarray:
    """Turn `differences` into exp(-d^2 / (2 sigma^2)) + `FLOOR`, in place, and `NO_EDGE` into 0."""
    limits = np.finfo(np.float32)
    sigma = min(max(sigma, float(limits.tiny)), float(limits.max))
    for row in differences:
        edges = row >= 0
        with np.errstate(over="ignore"):
            row /= sigma
        np.clip(row, 0, 10, out=row)  # beyond 10 sigma only the floor is left, and exp would be slow to underflow
        row *= row
        row *= -0.5
        np.exp(row, out=row)
        row += FLOOR
        row *= edges
    return differences
