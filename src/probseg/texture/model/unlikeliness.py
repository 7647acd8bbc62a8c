"""How unlikely the intensity and the grain of each voxel of an organ are, under the organ's own mixtures."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from probseg import progress
from probseg.errors import InputError
from probseg.space import Grid, Image
from probseg.space.resample import blurred, grid_at, resample, smooth
from probseg.stats import Mixture, fit_mixture

SPREADS = 5.0
"""Intensities are clipped this many robust standard deviations from the organ's median."""
GRAIN = ((2, 0), (0, 2), (1, 1), (2, 2))
"""Orders of differences along the two finest axes. The mean size of each is the dissimilarity of a difference image.
Unlike that of the scan itself, it hardly rises on the slope of a vessel or a border."""
LAGS = (*(lag for lag in product((-1, 0, 1), repeat=3) if lag > (0, 0, 0)), (2, 0, 0), (0, 2, 0), (2, 2, 0), (2, -2, 0))
"""Finest axes first. Haralick's contrast at each is taken on two levels, above and below the local mean, so it sees
order in the grain whatever its strength."""
STEP, POOL, AROUND, THINNEST = 0.2, 0.15, 1.0, 0.6
"""In diameters: the cells that features are averaged in, the blur of those averages, the surroundings that grain is
compared with, and the width below which an odd intensity is taken for a vessel."""
COMPONENTS, FIT_ROWS, FEWEST_CELLS = 2, 20_000, 500
CEILING = 80.0
"""Unlikeliness stops here, so that a very odd region does not blur into a larger one."""


def _difference(padded: np.ndarray, order: int, axis: int) -> np.ndarray:
    """A difference of order 0, 1 or 2 along an axis that has a further voxel at each end, which it loses."""
    used = (slice(1, -1), slice(1, None), slice(None))[order]
    return np.diff(padded[(*[slice(None)] * axis, used)], order, axis)


def _features(scan: Image, mask: np.ndarray) -> Iterator[np.ndarray]:
    """Maps of intensity, of the size of each difference of `GRAIN`, and of the contrast at each of `LAGS`."""
    from scipy.ndimage import uniform_filter

    low, middle, high = np.percentile(scan.data[mask], [16, 50, 84]).tolist()
    spread = (high - low) / 2 or float(scan.data[mask].std())
    if not spread:
        raise InputError("The scan has the same value everywhere in the mask; check the mask.")
    values = ((scan.data.astype(np.float32) - middle) / spread).clip(-SPREADS, SPREADS)
    yield values
    first, second, third = np.argsort(scan.grid.spacing.round(3), kind="stable").tolist()
    padded = np.pad(values, [(0, 0) if axis == third else (1, 1) for axis in range(3)], "edge")
    for along, across in GRAIN:
        yield np.abs(_difference(_difference(padded, along, first), across, second))
    above = values > uniform_filter(values, 3, axes=(first, second)) + 1e-4
    for lag in LAGS:
        yield above != np.roll(above, lag, (first, second, third))


def _surprise(rows: np.ndarray, odd: float) -> np.ndarray:
    """The log of the median density over each row's, under a mixture that leaves out the least typical share `odd`.

    Otherwise lesions would earn a component of their own, and look usual.
    """
    sample = rows[:: max(1, len(rows) // FIT_ROWS)]
    kept = sample
    for _ in range(4):
        density = fit_mixture(kept, 1).log_density(sample)
        kept = sample[density >= np.quantile(density, odd)]
    mixture = fit_mixture(kept, COMPONENTS)
    spread = np.atleast_2d(np.cov(kept.T)) * np.ones((len(mixture.weights), 1, 1))
    density = Mixture(mixture.weights, mixture.means, (mixture.covariances + spread) / 2).log_density(rows)
    return np.median(density) - density


def _on_cells(rows: np.ndarray | float, inside: np.ndarray) -> np.ndarray:
    cells = np.zeros(inside.shape, np.float32)
    cells[inside] = rows
    return cells


def _grain(
    sums: Iterator[np.ndarray], weights: np.ndarray, inside: np.ndarray, grid: Grid, pool: float, around: float
) -> tuple[np.ndarray, np.ndarray]:
    """For the cells `inside`: a column for each map of `sums`, and how much of the organ each row rests on.

    A column is the log of the feature's mean within `pool` millimetres, less the mean of that within `around`.
    """
    coarse = grid_at(grid, np.maximum(around / 2.5, grid.spacing))

    def surroundings(rows: np.ndarray | float) -> np.ndarray:
        shrunk = resample(Image(_on_cells(rows, inside), grid), coarse, fill=None)
        return resample(smooth(shrunk, around), grid, fill=None).data[inside]

    support, reach, columns = blurred(weights, grid, pool)[inside], surroundings(1.0), []
    for each in sums:
        sizes = blurred(each, grid, pool)[inside] / support
        logs = np.log(sizes + 0.05 * np.median(sizes) + 1e-6)
        columns.append(logs - surroundings(logs) / reach)
    return np.array(columns).T, support


def unlikeliness_of(scan: Image, mask: np.ndarray, diameter: float) -> np.ndarray:
    """The surprise at each voxel's intensity, plus that at its grain beside the grain round it."""
    from scipy import ndimage

    grid = grid_at(scan.grid, np.maximum(STEP * diameter, scan.grid.spacing))
    core = ndimage.minimum_filter(mask, 3)  # the outermost voxels are partly something else
    if np.count_nonzero(core) * scan.grid.voxel_size < FEWEST_CELLS * grid.voxel_size:
        raise InputError(
            f"The mask is too small to tell what is usual in it at a diameter of {diameter:g} mm; "
            "give the whole organ, or a smaller diameter."
        )

    def averaged(values: np.ndarray) -> np.ndarray:
        return resample(Image(values, scan.grid), grid, fill=None).data

    weights, sums = averaged(core), (averaged(each * core) for each in _features(scan, core))
    inside = weights > 0.5 * weights.max()
    width = tuple(2 * np.rint((THINNEST * diameter / grid.spacing - 1) / 2).clip(0).astype(int) + 1)
    intensity = ndimage.median_filter(_on_cells(next(sums)[inside] / weights[inside], inside), width)[inside, None]
    pool = max(POOL * diameter, 1.5 * float(np.median(scan.grid.spacing)))
    grain, support = _grain(sums, weights, inside, grid, pool, AROUND * diameter)
    progress.step("Fitting the organ's mixtures")
    of_grain = _on_cells(support**2 * _surprise(grain, 0.05), inside)
    of_intensity = _on_cells(_surprise(intensity, 0.2), inside)
    total = blurred(np.minimum(of_grain + ndimage.grey_opening(of_intensity, width), CEILING), grid, POOL * diameter)
    return np.maximum(resample(Image(total, grid), scan.grid, fill=None).data, 0) * mask
