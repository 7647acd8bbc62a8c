"""Co-occurrence matrices of whole regions: counted per direction, then aggregated in IBSI's six ways."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from probseg.compiled import kernel
from probseg.parallel import blocks, stream
from probseg.texture import lanes
from probseg.texture.formulas import MATRICES, Recipe, describe, empty_histograms
from probseg.texture.names import AGGREGATIONS, SINGULAR_VALUES
from probseg.texture.spectrum import add_maximal_correlation

SLAB_VOXELS = 1 << 20


@kernel
def _count(levels: np.ndarray, start: np.ndarray, stop: np.ndarray, offsets: np.ndarray, counts: np.ndarray) -> None:
    """Add the pairs that begin in a box of `levels` to `counts` (i, j, direction). Offsets are flat."""
    voxels, cells = levels.ravel(), counts.ravel()
    side, directions = np.uint64(len(counts)), np.uint64(offsets.size)
    for z in range(start[0], stop[0]):
        for y in range(start[1], stop[1]):
            row = (z * levels.shape[1] + y) * levels.shape[2]
            for place in range(row + start[2], row + stop[2]):
                first = np.uint64(voxels[np.uint64(place)]) * side
                if first:
                    # Directions take turns, so that no addition waits for the one before it.
                    for direction in range(directions):
                        second = np.uint64(voxels[np.uint64(place + offsets[direction])])
                        cells[(first + second) * directions + np.uint64(direction)] += np.uint32(1)


@kernel(_nrt=False)
def _describe(
    counts: np.ndarray, cells: np.ndarray, histograms: np.ndarray, totals: np.ndarray, recipe: Recipe
) -> None:
    describe(counts, cells, histograms, totals, recipe)


def _sum_of_features(matrices: np.ndarray, recipe: Recipe) -> np.ndarray:
    """The wanted features summed over `matrices` (i, j, matrix), and last, how many of those held a pair."""
    i, j = np.nonzero(matrices[1:, 1:].any(axis=2))
    ends = np.sort([i + 1, j + 1], axis=0) if recipe.symmetric else np.array([i + 1, j + 1])
    places = ends[0] * recipe.side + ends[1]
    cells, totals = np.unique(places).astype(np.uint32), lanes.zeros(MATRICES + 1)
    for first, last in blocks(matrices.shape[2], lanes.LANES):
        counts = lanes.zeros(recipe.side**2)
        np.add.at(counts[:, : last - first], places, matrices[i + 1, j + 1, first:last].astype(float))
        _describe(counts, cells, empty_histograms(recipe.side, float), totals, recipe)
        if recipe.needs & SINGULAR_VALUES:
            add_maximal_correlation(counts, cells, recipe.side, recipe.symmetric, totals)
    return totals[[*recipe.wanted, MATRICES]].sum(axis=1)


def aggregate(
    padded: np.ndarray, reach: np.ndarray, offsets: np.ndarray, axis: int, names: Sequence[str], recipe: Recipe
) -> list[np.ndarray]:
    """The features under each of the aggregations named, for a region whose slices lie across `axis`.

    `padded` holds the levels, with zeros `reach` deep on every side, which is as far as any offset reaches.
    """
    in_slice = offsets[:, axis] == 0
    ways = [AGGREGATIONS[name] for name in names]
    sliced = [way for way in ways if not way.merges_slices]
    flat = offsets @ padded.strides // padded.itemsize
    cut, thickness = (axis, 1) if sliced else (0, max(1, SLAB_VOXELS // padded[0].size))

    def summed(counts: np.ndarray, way: Any) -> np.ndarray:
        chosen = counts[..., in_slice] if way.in_slices else counts
        return _sum_of_features(chosen.sum(axis=2, keepdims=True) if way.merges_directions else chosen, recipe)

    def slab(run: tuple[int, int]) -> tuple[np.ndarray, list[np.ndarray]]:
        start, stop = reach.copy(), padded.shape - reach
        start[cut], stop[cut] = reach[cut] + run
        counts = np.zeros((recipe.side, recipe.side, len(offsets)), np.uint32)
        _count(padded, start, stop, flat, counts)
        return counts, [summed(counts, way) for way in sliced]

    whole = np.zeros((recipe.side, recipe.side, len(offsets)), np.int64)
    sums = {way: np.zeros(len(recipe.wanted) + 1) for way in sliced}
    for counts, parts in stream(slab, blocks(padded.shape[cut] - 2 * reach[cut], thickness)):
        whole += counts
        for way, part in zip(sliced, parts, strict=True):
            sums[way] += part
    results = []
    for way in ways:
        total = summed(whole, way) if way.merges_slices else sums[way]
        if not total[-1]:  # no two voxels are neighbours, so each is paired with itself
            total = _sum_of_features(np.diag(np.bincount(padded.ravel(), minlength=recipe.side))[..., None], recipe)
        results.append(total[:-1] / total[-1])
    return results
