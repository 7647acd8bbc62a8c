"""The noise of a scan, and an edge-preserving average whose strength follows it."""

from itertools import product

import numpy as np

from probseg.compiled import kernel
from probseg.parallel import map_blocks
from probseg.space import Grid
from probseg.space.resample import blurred

_REACH = 2
_OUTSIDE = np.float32(1e12)
"""The guide's value outside the mask: so far from any other that such neighbours weigh nothing."""


def _strides(spacing: np.ndarray) -> np.ndarray:
    """Voxels per step on each axis. Below half a millimetre or so, neighbours are often interpolated copies."""
    return np.maximum(1.05 // spacing, 1).astype(int)


def noise_level(values: np.ndarray, mask: np.ndarray, spacing: np.ndarray) -> float:
    """The noise's standard deviation, from the last Haar detail of the flattest cubes of 2 x 2 x 2 voxels.

    The other details choose the cubes; they are orthogonal to it, so the choice does not bias the estimate. A cube's
    corners lie about 2 mm apart, since in a resampled scan nearer voxels share their noise.
    """
    lags = np.maximum(np.rint(2 / spacing), 1).astype(int)
    corners = np.array(list(product((0, 1), repeat=3)))
    views = [tuple(map(slice, at * lags, np.maximum(mask.shape - (1 - at) * lags, 0), lags + 1)) for at in corners]
    whole = np.logical_and.reduce([mask[view] for view in views])
    cubes = np.array([values[view][whole] for view in views], float)
    details = (-1) ** (corners[1:] @ corners.T) @ cubes[:, cubes.any(0)]
    if not details.size:
        return 0.0
    roughness = (details[:-1] ** 2).sum(0)
    return float(np.sqrt(np.mean(details[-1, roughness <= np.quantile(roughness, 0.15)] ** 2) / 8))


@kernel(fastmath=True)
def _average(
    out: np.ndarray,
    values: np.ndarray,
    guide: np.ndarray,
    offsets: np.ndarray,
    nearness: np.ndarray,
    sharpness: np.float32,
    runs: np.ndarray,
) -> None:
    """Weighted means over `offsets` along each run of flat indices. (1 - t / 4) ** 4 stands in for exp(-t)."""
    longest = 0
    for run in range(len(runs)):
        longest = max(longest, runs[run, 1] - runs[run, 0])
    sums, totals = np.empty(longest, np.float32), np.empty(longest, np.float32)
    for run in range(len(runs)):
        start, stop = runs[run, 0], runs[run, 1]
        here = guide[start:stop]
        for i in range(stop - start):
            sums[i], totals[i] = 0, 0
        for o in range(len(offsets)):
            there, donors = guide[start + offsets[o] : stop + offsets[o]], values[start + offsets[o] :]
            near = nearness[o]
            for i in range(stop - start):
                gap = there[i] - here[i]
                weight = max(np.float32(1) - sharpness * gap * gap, np.float32(0))
                weight *= weight
                weight *= weight * near
                sums[i] += weight * donors[i]
                totals[i] += weight
        for i in range(stop - start):
            out[start + i] = sums[i] / totals[i]


def guided_average(
    values: np.ndarray, guide: np.ndarray, mask: np.ndarray, spacing: np.ndarray, tolerance: float, spread: float
) -> np.ndarray:
    """Each voxel's mean over those neighbours in the mask whose `guide` is within about `tolerance` of its own.

    Neighbours count less with distance, as a Gaussian of `spread` steps along the finest axis.
    """
    strides = _strides(spacing)
    margins = [(_REACH * step,) * 2 for step in strides]
    inside = np.pad(mask, margins)
    padded, guide = np.pad(values, margins), np.pad(guide, margins)
    guide[~inside] = _OUTSIDE
    steps = np.array(list(product(range(-_REACH, _REACH + 1), repeat=3)))
    squares = ((steps * strides * spacing / (strides * spacing).min()) ** 2).sum(1)
    near = squares <= 6.5
    offsets = (steps[near] * strides) @ np.array([inside[0].size, inside.shape[2], 1])
    nearness = np.exp(-squares[near] / (2 * spread**2)).astype(np.float32)
    lines = inside.reshape(-1, inside.shape[2])
    used = np.flatnonzero(lines.any(1))
    ends = np.stack([lines.argmax(1), lines.shape[1] - lines[:, ::-1].argmax(1)], axis=1)
    runs = ends[used] + used[:, None] * lines.shape[1]
    out, sharpness = np.zeros(padded.shape, np.float32), np.float32(0.25 / tolerance**2)
    map_blocks(
        lambda a, b: _average(out.ravel(), padded.ravel(), guide.ravel(), offsets, nearness, sharpness, runs[a:b]),
        len(runs),
        1024,
    )
    return out[tuple(slice(low, -high) for low, high in margins)] * mask


def _blur(values: np.ndarray, mask: np.ndarray, grid: Grid, millimetres: float) -> np.ndarray:
    """A Gaussian mean over the mask alone; `values` are 0 outside it."""
    return blurred(values, grid, millimetres) / np.maximum(blurred(mask, grid, millimetres), 1e-6)


def denoised(values: np.ndarray, mask: np.ndarray, grid: Grid, noise: float) -> np.ndarray:
    """`values`, which are 0 outside the mask, with less noise. The guide is a blur that widens with the noise."""
    thinned = (slice(None, None, 1 + int(np.cbrt(mask.size / 1e5))),) * 3
    contrast = np.ptp(np.percentile(values[thinned][mask[thinned]], [10, 90])) if mask[thinned].any() else 0
    if not 0.004 * contrast < noise:
        return values
    step = (_strides(grid.spacing) * grid.spacing).min()
    width = 1.34 * (noise / max(contrast, 4 * noise)) ** 0.3 * step**0.65
    return guided_average(values, _blur(values, mask, grid, width), mask, grid.spacing, 0.65 * noise, 1.4)
