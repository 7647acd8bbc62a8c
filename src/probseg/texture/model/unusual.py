"""`search`: small regions whose texture is unlikely under their organ's own mixture. It needs no training."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from probseg import progress
from probseg.errors import InputError
from probseg.io import load_mask
from probseg.segmentation import Flag, Segmentation, provenance
from probseg.space import Grid, Image, LabelMap, bounding_box
from probseg.space.resample import grid_at, resample
from probseg.stats import Mixture, fit_mixture
from probseg.texture.model.grids import blurred
from probseg.texture.model.intensity import load_scan
from probseg.texture.model.lesions import measure, pieces
from probseg.texture.model.options import SearchOptions

NAMES = {0: "background", 1: "candidate"}
SPREADS = 5.0
"""Intensities are clipped this many robust standard deviations from the organ's median."""
FLAT, SLOPE, BEND = (0, 1, 0), (0, -1, 1), (1, -2, 1)
GRAIN = ((BEND, FLAT), (FLAT, BEND), (SLOPE, SLOPE), (BEND, BEND))
"""Differences along the two finest axes. The mean size of each is Haralick's dissimilarity of a difference image.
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
EXTENT, SMALLEST = 0.6, 0.65
"""A candidate reaches as far as this share of the threshold, and is at least this share of the diameter wide."""


def _features(scan: Image, mask: np.ndarray) -> Iterator[np.ndarray]:
    """Maps of intensity, of the size of each difference of `GRAIN`, of the contrast at each of `LAGS`, and of 1."""
    from scipy.ndimage import correlate1d, uniform_filter

    low, middle, high = np.percentile(scan.data[mask], [16, 50, 84]).tolist()
    spread = (high - low) / 2 or float(scan.data[mask].std())
    if not spread:
        raise InputError("The scan has the same value everywhere in the mask; check the mask.")
    values = ((scan.data.astype(np.float32) - middle) / spread).clip(-SPREADS, SPREADS)
    yield values
    first, second, third = np.argsort(scan.grid.spacing.round(3), kind="stable").tolist()
    for along, across in GRAIN:
        yield np.abs(correlate1d(correlate1d(values, along, first), across, second))
    above = values > uniform_filter(values, 3, axes=(first, second)) + 1e-4
    for lag in LAGS:
        yield above != np.roll(above, lag, (first, second, third))
    yield np.ones(mask.shape, np.float32)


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


def _on_cells(rows: np.ndarray, inside: np.ndarray) -> np.ndarray:
    cells = np.zeros(inside.shape, np.float32)
    cells[inside] = rows
    return cells


def _pooled(sums: list[np.ndarray], inside: np.ndarray, grid: Grid, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """Rows of local means, and their weights, from maps of weighted values and a last one of the weights."""
    pooled = blurred(np.stack(sums, -1), grid, sigma)[inside]
    return pooled[:, :-1] / pooled[:, -1:], pooled[:, -1]


def _unlikeliness(scan: Image, mask: np.ndarray, diameter: float) -> np.ndarray:
    """The surprise at each voxel's intensity, plus that at its grain beside the grain round it."""
    from scipy import ndimage

    grid = grid_at(scan.grid, np.maximum(STEP * diameter, scan.grid.spacing))
    core = ndimage.minimum_filter(mask, 3)  # the outermost voxels are partly something else
    if np.count_nonzero(core) * scan.grid.voxel_size < FEWEST_CELLS * grid.voxel_size:
        raise InputError(
            f"The mask is too small to tell what is usual in it at a diameter of {diameter:g} mm; "
            "give the whole organ, or a smaller diameter."
        )
    sums = [resample(Image(each * core, scan.grid), grid, fill=None).data for each in _features(scan, core)]
    progress.step("Fitting the organ's mixtures")
    inside = sums[-1] > 0.5 * sums[-1].max()
    width = tuple(2 * np.rint((THINNEST * diameter / grid.spacing - 1) / 2).clip(0).astype(int) + 1)
    intensity = ndimage.median_filter(_on_cells(sums[0][inside] / sums[-1][inside], inside), width)[inside, None]
    sizes, support = _pooled(sums[1:], inside, grid, max(POOL * diameter, 1.5 * np.median(scan.grid.spacing)))
    grain = np.log(sizes + 0.05 * np.median(sizes, 0) + 1e-6)
    around, _ = _pooled([_on_cells(each, inside) for each in grain.T] + [inside], inside, grid, AROUND * diameter)
    of_grain = _on_cells(support**2 * _surprise(grain - around, 0.05), inside)
    of_intensity = _on_cells(_surprise(intensity, 0.2), inside)
    total = blurred(np.minimum(of_grain + ndimage.grey_opening(of_intensity, width), CEILING), grid, POOL * diameter)
    return np.maximum(resample(Image(total, grid), scan.grid, fill=None).data, 0) * mask


def _is_compact(size: dict[str, float], diameter: float) -> bool:
    """Neither a speck, nor long and thin like a vessel."""
    volume, length = 1000 * size["volume_ml"], size["diameter_mm"]
    tube = length > 2 * diameter and volume < np.pi / 4 * (THINNEST * diameter) ** 2 * length
    return volume >= np.pi / 6 * (SMALLEST * diameter) ** 3 and not tube


def _candidates(
    scan: Image, unlikeliness: np.ndarray, options: SearchOptions
) -> tuple[list[dict[str, Any]], np.ndarray]:
    """Rows by falling score, which is the unlikeliness summed over a region's volume; and a map of their ranks."""
    found = []
    for box, piece in pieces(unlikeliness > EXTENT * options.threshold):
        values, grid = unlikeliness[box], scan.grid[box]
        peak = float(values[piece].max())
        if peak > options.threshold and _is_compact(measure(piece, grid), options.diameter):
            score = float(values[piece].sum()) * grid.voxel_size / 1000
            core = piece & (values > peak / 3)  # without the halo that blurring gives a strong peak
            row = {"score": score, "peak": peak, **measure(core, grid), "intensity": float(scan.data[box][core].mean())}
            found.append((row, box, core))
    found.sort(key=lambda each: -each[0]["score"])
    ranks = np.zeros(scan.grid.shape, np.min_scalar_type(len(found)))
    for rank, (_, box, piece) in enumerate(found, 1):
        ranks[box][piece] = rank
    return [{"rank": rank, **row} for rank, (row, _, _) in enumerate(found, 1)], ranks


def search(image: Any, mask: Any, **options: Any) -> Segmentation:
    """Rank the regions of unusual texture or intensity inside an organ.

    The result has the table "candidates", and the maps "unlikeliness" and "ranks".

    Args:
        image: A 3-D scan, as `probseg.load` takes it.
        mask: The organ, with whatever lies in it.
        **options: The fields of `SearchOptions`.
    """
    settings = SearchOptions.parse(options)
    if mask is None:
        raise InputError("The search needs a mask of the organ to search in.")
    image, _ = load_scan(image)
    grid, inside = image.grid, load_mask(mask, image)
    box = bounding_box(inside, np.ceil(settings.diameter / 2 / grid.spacing).astype(int))
    scan = Image(np.ascontiguousarray(image.data[box]), grid[box])
    part = _unlikeliness(scan, np.ascontiguousarray(inside[box]), settings.diameter)
    rows, ranked = _candidates(scan, part, settings)
    unlikeliness, ranks = np.zeros(grid.shape, np.float32, "F"), np.zeros(grid.shape, ranked.dtype, "F")
    unlikeliness[box], ranks[box] = part, ranked
    odd = 0.5 + 0.5 * np.tanh((part - EXTENT * settings.threshold) / 2)
    probabilities = np.zeros((*grid.shape, 2), np.float32, "F")
    probabilities[..., 1][box] = np.where((ranked > 0) | (odd <= 0.5), odd, 0.5) * inside[box]
    probabilities[..., 0] = 1 - probabilities[..., 1]
    return Segmentation(
        LabelMap((ranks > 0).view(np.uint8), grid, NAMES),
        Image(probabilities, grid, tuple(NAMES.values())),
        image=image,
        maps={"unlikeliness": Image(unlikeliness, grid), "ranks": LabelMap(ranks, grid)},
        measurements={"candidates": len(rows)},
        tables={"candidates": rows},
        flags=() if rows else (Flag("no_candidate", "No region is unusual enough to be a candidate."),),
        provenance=provenance("texture search", settings),
    )
