"""The weights of the edges between neighbouring voxels, and the default sigma."""

from collections.abc import Sequence

import numpy as np

from probseg.parallel import map_blocks
from probseg.walker.lattice import Layout

FLOOR = 1e-10
"""Added to every weight, so that no edge cuts a voxel off entirely."""
CLIP = 0.9
"""For the default sigma, differences are clipped at this quantile of those that are not zero."""
SCALE = 0.3
"""The default sigma as a multiple of the clipped differences' root mean square."""
NO_EDGE = -1.0
ORDINARY = 2.0**30
"""An image is rescaled if all its values but 0 are above this, or all below its inverse."""
SLAB_VOXELS = 1 << 16
"""Differences are taken in slabs that stay in the processor's cache."""


def _distance(ahead: np.ndarray, behind: np.ndarray) -> np.ndarray:
    """The Euclidean distance over the first axis."""
    parts = ahead - behind
    return np.abs(parts[0]) if len(parts) == 1 else np.sqrt(np.square(parts, out=parts).sum(0))


def working_unit(values: np.ndarray) -> float:
    """A power of two to divide `values` by, so that their squares fit single precision: 1, but for extreme units."""
    if values.dtype.kind != "f":
        return 1.0
    for part in (values.flat[:: values.size // 100 | 1], values):  # a sample nearly always settles it
        sizes = np.abs(part[np.isfinite(part) & (part != 0)], dtype=float)
        if sizes.size and sizes.min() < ORDINARY and sizes.max() > 1 / ORDINARY:
            return 1.0
    return 2.0 ** (int(np.frexp(np.quantile(sizes, 0.5))[1]) - 1) if sizes.size else 1.0


def differences(
    values: np.ndarray, unit: float, spacing: Sequence[float], inside: np.ndarray, layout: Layout
) -> np.ndarray:
    """A flat row per axis: the change to the next voxel in `unit`s per spacing, or `NO_EDGE`. Channels are last.

    The difference to a voxel that is NaN is infinite, so that such a voxel only takes its neighbours' average.
    """
    found = np.full((inside.ndim, layout.size), NO_EDGE, np.float32)

    def fill(start: int, stop: int) -> None:
        with np.errstate(invalid="ignore", over="ignore"):
            planes = np.moveaxis(values[start : stop + 1], -1, 0)
            planes = np.ascontiguousarray(planes if unit == 1 else planes / unit, np.result_type(values, np.float32))
            for axis, step in enumerate(spacing):
                own = slice(None if axis == 0 else stop - start)  # the further layer serves only the first axis
                slab, within = planes[:, own], inside[start : stop + 1][own]
                behind, ahead = ((*[slice(None)] * axis, part) for part in (slice(-1), slice(1, None)))
                distance = _distance(slab[:, *ahead], slab[:, *behind])
                distance /= step
                distance[np.isnan(distance)] = np.inf
                out = layout.box(found[axis])[start : stop + 1][own][behind]
                np.copyto(out, distance, where=within[ahead] & within[behind])

    map_blocks(fill, len(inside), max(4, SLAB_VOXELS // inside[0].size))
    return found


def _zeros(differences: np.ndarray) -> int:
    return int(np.count_nonzero(differences == 0))


def _scaled_mean(steps: np.ndarray, zeros: int) -> float:
    """`SCALE` times the root mean square of the positive `steps`, which are clipped in place, and of some zeros."""
    if not steps.size:
        return 1.0
    rank = int(CLIP * (steps.size - 1))
    steps.partition(rank)
    clip = steps[rank]
    np.minimum(steps, clip, out=steps)
    steps /= clip
    mean_square = np.square(steps, out=steps).sum(dtype=float) / (steps.size + zeros)
    return SCALE * float(clip) * float(np.sqrt(mean_square))


def local_sigma(differences: np.ndarray) -> float:
    """A typical difference between neighbours: in the image's unit, and unmoved by a few extreme voxels.

    Zeros count towards the mean but not towards the clip, so that in a drawing without noise sigma is far below the
    height of the steps.
    """
    return _scaled_mean(differences[(differences > 0) & (differences < np.inf)], _zeros(differences))


def image_sigma(differences: np.ndarray, layout: Layout) -> float:
    """As `local_sigma`, but also right for an image that is mostly flat.

    There, changes along an axis come singly at a drawing's steps, in twos at a hot voxel, and in longer runs in noise.
    The twos are left out, being too many for the clip; and noise is not diluted by the padding round it.
    """
    zeros, changes = _zeros(differences), differences > 0
    if zeros <= np.count_nonzero(changes):
        return local_sigma(differences)
    beside = np.zeros(differences.shape, np.uint8)
    for count, row, stride in zip(beside, changes, layout.strides, strict=True):
        count[stride:] += row[:-stride]
        count[:-stride] += row[stride:]
    changes &= differences < np.inf
    steps, beside = differences[changes], beside[changes]
    single, noise = np.count_nonzero(beside == 0), np.count_nonzero(beside == 2)
    if single or noise:
        steps = steps[beside != 1]
    return _scaled_mean(steps, steps.size if noise > single else zeros)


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
