"""Weighted means and linear interpolation along one axis of an array, as float32."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from probseg.compiled import kernel
from probseg.parallel import map_blocks

SLAB = 1 << 18
"""Values per block of work."""
_NARROW = 16
"""With fewer values than this after the axis, the kernel's inner loop is so short that it pays to turn the slab."""


class Bands(NamedTuple):
    """Mean number m weighs the `counts[m]` values from `first[m]` on by the row `weights[m]`."""

    first: np.ndarray
    counts: np.ndarray
    weights: np.ndarray


def floats(data: np.ndarray) -> np.ndarray:
    """`data` in the one form that the kernels are compiled for; a copy only if need be."""
    return np.require(data, np.float32, ["C", "W", "A"])


def bands(centres: np.ndarray, length: int, reach: float, weight: Callable[[np.ndarray], np.ndarray]) -> Bands:
    """Means round `centres`, on an axis of this `length`, by the `weight` of each distance under `reach`."""
    first = np.maximum(np.floor(centres - reach) + 1, 0).astype(np.intp)
    counts = np.minimum(np.ceil(centres + reach), length).astype(np.intp) - first
    taps = np.arange(counts.max())
    weights = weight(np.abs((first - centres)[:, None] + taps)) * (taps < counts[:, None])
    return Bands(first, counts, floats(weights / weights.sum(axis=1, keepdims=True)))


@kernel(fastmath={"contract", "reassoc"})
def _weigh(source: np.ndarray, first: np.ndarray, counts: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """out[a, m, b] = sum over t < counts[m] of weights[m, t] * source[a, first[m] + t, b]."""
    width = source.shape[2]
    for a in range(source.shape[0]):
        for m in range(out.shape[1]):
            start = np.uint64(first[m])
            for b in range(width):
                out[a, m, b] = 0
            for t in range(counts[m]):
                weight, row = weights[m, t], start + np.uint64(t)
                for b in range(width):
                    out[a, m, b] += weight * source[a, row, b]


@kernel(fastmath={"contract"})
def _blend(source: np.ndarray, below: np.ndarray, parts: np.ndarray, out: np.ndarray) -> None:
    """out[a, m, b] lies `parts[m]` of the way from source[a, below[m], b] to the next. At 0 that is not read."""
    width = source.shape[2]
    for a in range(source.shape[0]):
        for m in range(out.shape[1]):
            part = parts[m]
            low, high = np.uint64(below[m]), np.uint64(below[m] + (part > 0))
            if width == 1:
                out[a, m, 0] = source[a, low, 0] + part * (source[a, high, 0] - source[a, low, 0])
                continue
            for b in range(width):
                out[a, m, b] = source[a, low, b] + part * (source[a, high, b] - source[a, low, b])


def _around(data: np.ndarray, axis: int) -> np.ndarray:
    """A view of a C-ordered array with one axis before `axis` and one after it."""
    return data.reshape(math.prod(data.shape[:axis]), data.shape[axis], -1)


def _resized(data: np.ndarray, axis: int, length: int) -> np.ndarray:
    return np.empty((*data.shape[:axis], length, *data.shape[axis + 1 :]), np.float32)


def averaged(data: np.ndarray, axis: int, means: Bands) -> np.ndarray:
    """The `means` along an axis. `data` of another type is converted a slab at a time, never whole."""
    out = _resized(data, axis, len(means.first))

    def slab(start: int, stop: int) -> None:
        first, counts, weights = means
        rows = slice(start, stop)
        if axis == 0:
            first, counts, weights = first[rows], counts[rows], weights[rows]
            rows, first = slice(first[0], first[-1] + counts[-1]), first - first[0]
        source, target = _around(floats(data[rows]), axis), _around(out[start:stop], axis)
        if source.shape[2] >= _NARROW:
            _weigh(source, first, counts, weights, target)
            return
        turned = np.empty((1, len(first), len(source) * source.shape[2]), np.float32)
        _weigh(floats(source.transpose(1, 2, 0)).reshape(1, source.shape[1], -1), first, counts, weights, turned)
        target.reshape(len(source), -1)[:] = turned.reshape(-1, len(source)).T

    map_blocks(slab, len(out), max(1, SLAB // data[0].size))
    return out


def _interpolated_slab(data: np.ndarray, places: Sequence[np.ndarray]) -> np.ndarray:
    data = floats(data[tuple(slice(int(each.min()), math.ceil(each.max()) + 1) for each in places)])
    # The axis that grows least comes first, so that the later passes have the least to do.
    for axis in sorted(range(len(places)), key=lambda axis: (round(len(places[axis]) / data.shape[axis]), -axis)):
        parts, below = np.modf(places[axis] - int(places[axis].min()))
        if not np.array_equal(below + parts, range(data.shape[axis])):
            source, data = data, _resized(data, axis, len(below))
            _blend(_around(source, axis), below.astype(np.intp), floats(parts), _around(data, axis))
    return data


def interpolated(data: np.ndarray, places: Sequence[np.ndarray]) -> np.ndarray:
    """`data` at every combination of the fractional indices `places` on its first axes. Its edges continue."""
    first, *rest = (np.clip(each, 0, length - 1).round(9) for each, length in zip(places, data.shape, strict=False))
    out = np.empty((*map(len, places), *data.shape[len(places) :]), np.float32)

    def slab(start: int, stop: int) -> None:
        out[start:stop] = _interpolated_slab(data, [first[start:stop], *rest])

    map_blocks(slab, len(out), max(8, SLAB // out[0].size))
    return out
