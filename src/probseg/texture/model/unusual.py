"""`search`: small regions whose texture is unlikely under their organ's own mixture. It needs no training."""

from typing import Any

import numpy as np

from probseg.blas import one_blas_thread
from probseg.errors import InputError
from probseg.io import load, load_mask
from probseg.segmentation import Flag, Segmentation, provenance
from probseg.segmentation.posteriors import put_sparsely, slab_ranges, sparse_zeros
from probseg.space import Image, LabelMap, bounding_box
from probseg.texture.model.intensity import load_scan
from probseg.texture.model.measuring import measure, pieces
from probseg.texture.model.options import SearchOptions
from probseg.texture.model.unlikeliness import THINNEST, unlikeliness_of

NAMES = {0: "background", 1: "candidate"}
EXTENT, SMALLEST = 0.6, 0.65
"""A candidate reaches as far as this share of the threshold, and is at least this share of the diameter wide."""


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


def _read(source: Any, mask: Any) -> tuple[Image, np.ndarray, list[Flag]]:
    """The scan, and its mask without the voxels that are not finite, which would otherwise pass for a lesion."""
    given = load(source)
    image, _ = load_scan(given)
    marked = load_mask(mask, image)
    inside = marked & np.isfinite(given.data).reshape(marked.shape) if given.data.dtype.kind == "f" else marked
    if not inside.any():
        raise InputError("No voxel in the mask is finite; check the scan and the mask.")
    count = np.count_nonzero(marked) - np.count_nonzero(inside)
    return image, inside, [Flag("not_finite", f"{count} voxels are not finite and were left out.")] if count else []


@one_blas_thread()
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
    image, inside, flags = _read(image, mask)
    grid = image.grid
    box = bounding_box(inside, np.ceil(settings.diameter / 2 / grid.spacing).astype(int))
    scan = Image(np.ascontiguousarray(image.data[box]), grid[box])
    part = unlikeliness_of(scan, np.ascontiguousarray(inside[box]), settings.diameter)
    rows, ranked = _candidates(scan, part, settings)
    if not rows:
        flags.append(Flag("no_candidate", "No region is unusual enough to be a candidate."))
    unlikeliness, ranks = sparse_zeros(grid.shape), sparse_zeros(grid.shape, ranked.dtype)
    probabilities = sparse_zeros((*grid.shape, 2))
    probabilities[..., 0] = 1
    for slab in slab_ranges(scan.grid):
        values, rank = np.asfortranarray(part[..., slab]), ranked[..., slab]
        odd = 0.5 + 0.5 * np.tanh((values - EXTENT * settings.threshold) / 2)
        odd = np.where(rank > 0, odd, np.minimum(odd, 0.5)) * inside[box][..., slab]
        for whole, found in ((unlikeliness, values), (ranks, rank), (probabilities[..., 1], odd)):
            put_sparsely(whole[box][..., slab], found)
        probabilities[box][..., slab, 0] -= odd
    return Segmentation(
        LabelMap((ranks > 0).view(np.uint8), grid, NAMES),
        Image(probabilities, grid, tuple(NAMES.values())),
        image=image,
        maps={"unlikeliness": Image(unlikeliness, grid), "ranks": LabelMap(ranks, grid)},
        measurements={"candidates": len(rows)},
        tables={"candidates": rows},
        flags=tuple(flags),
        provenance=provenance("texture search", settings),
    )
