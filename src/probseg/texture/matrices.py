"""Co-occurrence matrices of whole regions: counted per direction, then aggregated in IBSI's six ways."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from probseg.compiled import kernel
from probseg.parallel import blocks, stream
from probseg.texture import lanes
from probseg.texture.formulas import MATRICES, Recipe, describe, empty_histograms
from probseg.texture.names import SINGULAR_VALUES, Aggregation
from probseg.texture.runs import scatter
from probseg.texture.spectrum import add_maximal_correlation

PART_VOXELS = 1 << 18


@kernel
def _count(levels: np.ndarray, starts: np.ndarray, lengths: np.ndarray, offsets: Any, counts: np.ndarray) -> None:
    """Add the pairs that begin in some runs of flat `levels` to `counts` (i, direction, j).

    `offsets` is a tuple, so that the loop over it unrolls. Directions take turns, and so seldom wait for each other.
    """
    cells, side = counts.ravel(), np.uint64(len(counts))
    for run in range(starts.size):
        for place in range(starts[run], starts[run] + lengths[run]):
            row = levels[np.uint64(place)] * np.uint64(len(offsets)) * side
            for direction in range(len(offsets)):
                cells[row + levels[np.uint64(place + offsets[direction])]] += np.uint32(1)
                row += side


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
    levels: np.ndarray, runs: np.ndarray, offsets: np.ndarray, ways: Sequence[Aggregation], recipe: Recipe
) -> tuple[list[np.ndarray], bool]:
    """The features of a region under each of the `ways`, and whether each of those found a pair.

    `levels` are those of the region's voxels, and `runs` has the z, y, x and length of each of its runs. Its slices
    lie across z.
    """
    extent = (runs[:3] + (runs[3] - 1) * np.array([[0], [0], [1]])).max(axis=1) + 1
    offsets = np.clip(offsets, -extent, extent)
    reach = np.abs(offsets).max(axis=0)
    starts, lengths = np.ravel_multi_index(tuple(runs[:3] + reach[:, None]), extent + 2 * reach), runs[3].copy()
    padded = scatter(levels, starts, lengths, extent + 2 * reach)
    steps = tuple((offsets @ padded.strides // padded.itemsize).tolist())
    sliced = [way for way in ways if not way.merges_slices]

    def summed(counts: np.ndarray, way: Aggregation) -> np.ndarray:
        chosen = counts[:, offsets[:, 0] == 0] if way.in_slices else counts
        chosen = chosen.sum(axis=1, keepdims=True) if way.merges_directions else chosen
        return _sum_of_features(chosen.swapaxes(1, 2), recipe)

    def count(part: slice) -> tuple[np.ndarray, list[np.ndarray]]:
        counts = np.zeros((recipe.side, len(offsets), recipe.side), np.uint32)
        _count(padded.ravel(), starts[part], lengths[part], steps, counts)
        return counts, [summed(counts, way) for way in sliced]

    part_of_run = runs[0] if sliced else np.cumsum(lengths) // PART_VOXELS
    edges = np.flatnonzero(np.diff(part_of_run, prepend=-1, append=-1))
    whole = np.zeros((recipe.side, len(offsets), recipe.side), np.int64)
    sums = {way: np.zeros(len(recipe.wanted) + 1) for way in sliced}
    for counts, per_way in stream(count, map(slice, edges[:-1], edges[1:])):
        whole += counts
        for way, features in zip(sliced, per_way, strict=True):
            sums[way] += features
    results, paired = [], True
    for way in ways:
        total = summed(whole, way) if way.merges_slices else sums[way]
        if not total[-1]:  # no two voxels are neighbours, so each is paired with itself
            paired = False
            total = _sum_of_features(np.diag(np.bincount(levels, minlength=recipe.side))[..., None], recipe)
        results.append(total[:-1] / total[-1])
    return results, paired
