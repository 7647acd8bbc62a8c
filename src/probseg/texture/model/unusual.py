"""`search`: small regions whose texture is unlikely under their organ's own mixture. It needs no training."""

from typing import Any

import numpy as np

from probseg import progress
from probseg.errors import InputError
from probseg.io import load_mask
from probseg.segmentation import Flag, Segmentation, provenance
from probseg.space import Grid, Image, LabelMap, bounding_box
from probseg.space.resample import grid_at, resample
from probseg.stats import Mixture, fit_mixture
from probseg.texture.model.features import feature_rows
from probseg.texture.model.grids import as_image, blurred
from probseg.texture.model.intensity import load_scan
from probseg.texture.model.lesions import measure, pieces
from probseg.texture.model.options import SearchOptions

NAMES = {0: "background", 1: "candidate"}
FEATURES = ("joint_variance", "contrast", "correlation", "joint_entropy")
SPREADS = 5.0
"""Grey levels span this many robust standard deviations on either side of the organ's median."""
COMPONENTS = 6
FIT_ROWS = 20_000
WINDOW, STEP, POOL, BLOCK = 0.15, 0.2, 0.15, 3.0
"""In diameters: the texture window's radius, the cells that features are averaged in, the blur of those averages,
and the blocks over which a kind of tissue must be spread to count as usual."""
FEWEST_CELLS = 500


def _cells(scan: Image, mask: np.ndarray, diameter: float) -> tuple[np.ndarray, np.ndarray, Grid]:
    """Features from the scan's own voxels, averaged within the mask on a coarser grid: rows, their cells, the grid."""
    low, middle, high = np.percentile(scan.data[mask], [16, 50, 84])
    spread = (high - low) / 2 or float(scan.data[mask].std())
    if not spread:
        raise InputError("The scan has the same value everywhere in the mask; check the mask.")
    window = float(middle - SPREADS * spread), float(middle + SPREADS * spread)
    radius = np.clip(np.rint(WINDOW * diameter / scan.grid.spacing), 1, 3).astype(int)
    rows = feature_rows(scan, mask, FEATURES, window, tuple(radius.tolist()))
    rows[:, 0] = (rows[:, 0].clip(*window) - middle) / spread
    grid = grid_at(scan.grid, np.maximum(STEP * diameter, scan.grid.spacing))
    sums, values = [], np.zeros(mask.shape, np.float32)
    for column in (*rows.T, 1):
        values[mask] = column
        sums.append(resample(Image(values, scan.grid), grid, fill=None).data)
    inside = sums[-1] > 0.5
    pooled = blurred(np.stack(sums, -1), grid, POOL * diameter)[inside]
    return pooled[:, :-1] / pooled[:, -1:], inside, grid


def _usual(rows: np.ndarray, blocks: np.ndarray) -> Mixture:
    """The organ's mixture, weighted by how widespread each component is rather than by how much there is of it.

    A large tumour earns a component of its own, as vessels and the capsule do. But those occur in most blocks of
    the organ, so each component gets the weight that it has in the median block.
    """
    step = max(1, len(rows) // FIT_ROWS)
    mixture = fit_mixture(rows[::step], COMPONENTS, iterations=40, ridge=1e-3)
    sizes = np.bincount(blocks)
    full = sizes >= 0.25 * sizes.max()
    shares = np.array([np.bincount(blocks, each)[full] / sizes[full] for each in mixture.responsibilities(rows).T])
    weights = np.median(shares, 1)
    return Mixture(weights / weights.sum(), mixture.means, mixture.covariances)


def _unlikeliness(scan: Image, mask: np.ndarray, diameter: float) -> np.ndarray:
    """The log of a typical voxel's density over each voxel's own."""
    rows, inside, grid = _cells(scan, mask, diameter)
    if len(rows) < FEWEST_CELLS:
        raise InputError(
            f"The mask is too small to tell what is usual in it at a diameter of {diameter:g} mm; "
            "give the whole organ, or a smaller diameter."
        )
    progress.step("Fitting the organ's mixture")
    places = (np.argwhere(inside) * grid.spacing // (BLOCK * diameter)).astype(int)
    density = _usual(rows, np.ravel_multi_index(tuple(places.T), places.max(0) + 1)).log_density(rows)
    sums = np.zeros((*grid.shape, 2), np.float32)
    sums[inside] = np.c_[np.median(density) - density, np.ones(len(rows))]
    sums = blurred(sums, grid, POOL * diameter)
    coarse = as_image(sums[..., 0] / np.maximum(sums[..., 1], 1e-3), grid)
    return np.maximum(resample(coarse, scan.grid, fill=None).data, 0) * mask


def _candidates(
    scan: Image, unlikeliness: np.ndarray, options: SearchOptions
) -> tuple[list[dict[str, Any]], np.ndarray]:
    """Rows by falling score, which is the unlikeliness summed over a region's volume; and a map of their ranks."""
    found = []
    for box, piece in pieces(unlikeliness > options.threshold):
        values, grid = unlikeliness[box][piece], scan.grid[box]
        if values.size * grid.voxel_size >= np.pi / 6 * (options.diameter / 2) ** 3:
            found.append((float(values.sum()) * grid.voxel_size / 1000, box, piece))
    rows, ranks = [], np.zeros(scan.grid.shape, np.min_scalar_type(len(found)))
    for rank, (score, box, piece) in enumerate(sorted(found, key=lambda each: -each[0]), 1):
        ranks[box][piece] = rank
        peak, mean = float(unlikeliness[box][piece].max()), float(scan.data[box][piece].mean())
        rows.append({"rank": rank, "score": score, "peak": peak, **measure(piece, scan.grid[box]), "intensity": mean})
    return rows, ranks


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
    box = bounding_box(inside)
    scan = Image(np.ascontiguousarray(image.data[box]), grid[box])
    part = _unlikeliness(scan, np.ascontiguousarray(inside[box]), settings.diameter)
    rows, ranked = _candidates(scan, part, settings)
    unlikeliness, ranks = np.zeros(grid.shape, np.float32, "F"), np.zeros(grid.shape, ranked.dtype, "F")
    unlikeliness[box], ranks[box] = part, ranked
    odd = 0.5 + 0.5 * np.tanh((part - settings.threshold) / 2)
    probabilities = np.zeros((*grid.shape, 2), np.float32, "F")
    probabilities[(*box, 1)] = np.where((ranked > 0) | (odd <= 0.5), odd, 0.5) * inside[box]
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
