"""The features of sixteen co-occurrence matrices at once. Maps and regions both come here.

A matrix is a list of its occupied cells, and lanes of pair counts for each cell. A symmetric matrix keeps only the
cells with i <= j, each of which stands for itself and its mirror image. Sums over cells are exact and sums over
histograms run in a fixed order, so that a matrix's features depend neither on the list nor on the other lanes.
"""

from typing import Any, NamedTuple

import numpy as np

from probseg.texture import lanes
from probseg.texture.lanes import (
    Lanes,
    inner,
    load,
    maximum,
    n_log_n,
    positive_bits,
    real,
    sqrt,
    store,
    where_positive,
)
from probseg.texture.names import (
    CATALOGUE,
    CELL_ENTROPY,
    CELLS,
    DIFFERENCE_ENTROPY,
    DIFFERENCES,
    FEATURES,
    MARGIN_ENTROPY,
    MARGINS,
    SUM_ENTROPY,
    SUMS,
)

MAXIMAL_CORRELATION = len(FEATURES)  # the row of totals that follows IBSI's features
MATRICES = MAXIMAL_CORRELATION + 1  # the row that counts the matrices which held any pair


class Recipe(NamedTuple):
    """What `describe` needs beside the counts. The cell of the levels i and j is number `i * side + j`."""

    side: int
    symmetric: bool
    needs: int  # the parts, from `names`, that the wanted features are taken from
    wanted: np.ndarray  # their rows in the totals
    n_log_n: np.ndarray
    closeness: np.ndarray  # for each |i - j|, its weight in the five inverse-difference features


def recipe(features: tuple[str, ...], levels: int, symmetric: bool, most_pairs: int = 1) -> Recipe:
    """The tables for matrices of `levels` grey levels, and of `most_pairs` pairs at most if counts are integers."""
    counts = np.arange(2 * most_pairs + 1.0)
    table = counts * np.log2(np.maximum(counts, 1))
    # Multiples of this quantum add without rounding, in any order.
    quantum = 2.0 ** (np.ceil(np.log2(table[-1])) - 51)
    gap = np.arange(float(levels))
    closeness = [1 / (1 + gap), 1 / (1 + gap / levels), 1 / (1 + gap**2), 1 / (1 + (gap / levels) ** 2)]
    closeness.append((gap > 0) / np.maximum(gap, 1) ** 2)
    return Recipe(
        side=levels + 1,
        symmetric=symmetric,
        needs=int(np.bitwise_or.reduce([CATALOGUE[name].needs for name in features])),
        wanted=np.array([list(CATALOGUE).index(name) for name in features], np.int64),
        n_log_n=np.round(table / quantum) * quantum,
        closeness=np.column_stack(closeness),
    )


def empty_histograms(side: int, dtype: Any) -> np.ndarray:
    """Room for the histograms of i, j, |i - j| and i + j, which start `side` rows apart."""
    return lanes.zeros(5 * side, dtype=dtype)


@inner
def _add(array: np.ndarray, row: int, amount: Lanes) -> None:
    store(array, row, load(array, row) + amount)


@inner
def _scan(counts: np.ndarray, cells: np.ndarray, histograms: np.ndarray, recipe: Recipe) -> tuple[Any, ...]:
    """One pass over the cells: fill the histograms, and take what only the cells themselves can tell."""
    side, needs = recipe.side, recipe.needs
    columns = 0 if recipe.symmetric else side
    pairs = mirrored = largest = squares = disorder = real(0)
    lowest, highest, widest = side, 0, 0
    reciprocal = 2**32 // side + 1  # which divides any cell's number exactly
    for position in range(cells.size):
        cell = cells[position]
        i = cell * reciprocal >> 32
        j = cell - i * side
        count = load(counts, cell)
        mass = real(count)
        split = np.float64(recipe.symmetric & (i != j))
        pairs += mass
        if needs & CELLS:
            entry = mass * (1 - split / 2)
            largest = maximum(largest, entry)
            squares += entry * mass
        if needs & CELL_ENTROPY:
            mirrored += mass * split
            disorder += n_log_n(count, recipe.n_log_n)
        if needs & MARGINS:
            _add(histograms, i, count)
            _add(histograms, columns + j, count)
        if needs & DIFFERENCES:
            _add(histograms, 2 * side + abs(i - j), count)
        if needs & SUMS:
            _add(histograms, 3 * side + i + j, count)
        lowest, highest, widest = min(lowest, i, j), max(highest, i, j), max(widest, abs(i - j))
    return pairs, mirrored, largest, squares, disorder, lowest, highest, widest


@inner
def _mean_and_entropy(
    histograms: np.ndarray, start: int, first: int, last: int, entropy_wanted: int, table: np.ndarray
) -> tuple[Lanes, Lanes, Lanes]:
    """Of the bins `first` to `last` of a histogram: 1 / total, the mean and the entropy."""
    total = load(histograms, start + first) * 0
    weighted = disorder = real(0)
    for value in range(first, last + 1):
        count = load(histograms, start + value)
        total += count
        weighted += real(count) * value
        if entropy_wanted:
            disorder += n_log_n(count, table)
    share = 1 / real(total)
    entropy = (n_log_n(total, table) - disorder) * share if entropy_wanted else real(0)
    return share, weighted / real(total), entropy


@inner
def _drain(
    histograms: np.ndarray, start: int, first: int, last: int, entropy_wanted: int, table: np.ndarray
) -> tuple[Lanes, ...]:
    """Empty a histogram. Return its mean, its second, third and fourth central moments, and its entropy."""
    share, mean, entropy = _mean_and_entropy(histograms, start, first, last, entropy_wanted, table)
    second = third = fourth = real(0)
    for value in range(first, last + 1):
        deviation = value - mean
        square = deviation * deviation
        weighted = real(load(histograms, start + value)) * square
        second += weighted
        third += weighted * deviation
        fourth += weighted * square
        store(histograms, start + value, 0)
    return mean, second * share, third * share, fourth * share, entropy


@inner
def _closeness(histograms: np.ndarray, start: int, widest: int, weights: np.ndarray) -> tuple[Lanes, ...]:
    plain = normalised = moment = normalised_moment = variance = real(0)
    for gap in range(widest + 1):
        mass = real(load(histograms, start + gap))
        plain += mass * weights[gap, 0]
        normalised += mass * weights[gap, 1]
        moment += mass * weights[gap, 2]
        normalised_moment += mass * weights[gap, 3]
        variance += mass * weights[gap, 4]
    return plain, normalised, moment, normalised_moment, variance


@inner
def _decay(exponent: Lanes) -> Lanes:
    """exp(-exponent) for exponents from 0 to 16, to 1e-13: a Taylor series at a 64th of it, squared six times."""
    small = exponent * (1 / 64)
    power = real(1)
    for term in range(7, 0, -1):
        power = 1 - small * (1 / term) * power
    for _ in range(6):
        power = power * power
    return power


@inner
def describe(counts: np.ndarray, cells: np.ndarray, histograms: np.ndarray, totals: np.ndarray, recipe: Recipe) -> None:
    """Add the features of each lane's matrix to `totals`, unless it is empty. `histograms` come and go empty."""
    side, needs, table = recipe.side, recipe.needs, recipe.n_log_n
    pairs, mirrored, largest, squares, disorder, lowest, highest, widest = _scan(counts, cells, histograms, recipe)
    if not positive_bits(pairs):
        return
    share = 1 / pairs
    of_i = of_j = of_sum = of_gap = close = (real(0), real(0), real(0), real(0), real(0))
    if needs & MARGINS:
        of_i = of_j = _drain(histograms, 0, lowest, highest, needs & MARGIN_ENTROPY, table)
        if not recipe.symmetric:
            of_j = _drain(histograms, side, lowest, highest, needs & MARGIN_ENTROPY, table)
    if needs & DIFFERENCES:
        close = _closeness(histograms, 2 * side, widest, recipe.closeness)
        of_gap = _drain(histograms, 2 * side, 0, widest, needs & DIFFERENCE_ENTROPY, table)
    if needs & SUMS:
        of_sum = _drain(histograms, 3 * side, 2 * lowest, 2 * highest, needs & SUM_ENTROPY, table)
    mean_i, variance_i, _, _, entropy_i = of_i
    mean_j, variance_j, _, _, entropy_j = of_j
    mean_gap, variance_gap, _, _, entropy_gap = of_gap
    mean_sum, variance_sum, shade, prominence, entropy_sum = of_sum

    store(histograms, 0, pairs)  # back to the type of the counts, by way of a bin that no level uses
    # A mirrored cell is two equal halves, which adds one bit for each of its pairs.
    joint_entropy = (n_log_n(load(histograms, 0), table) - disorder + mirrored) * share
    information = maximum(entropy_i + entropy_j - joint_entropy, 0)
    covariance = (variance_sum - variance_i - variance_j) * 0.5
    spread = sqrt(variance_i * variance_j)
    features = (
        largest * share,
        mean_i,
        variance_i,
        joint_entropy,
        mean_gap,
        variance_gap,
        entropy_gap,
        mean_sum,
        variance_sum,
        entropy_sum,
        squares * share * share,
        variance_gap + mean_gap * mean_gap,
        mean_gap,
        close[0] * share,
        close[1] * share,
        close[2] * share,
        close[3] * share,
        close[4] * share,
        where_positive(spread, covariance / spread, 1),
        covariance + mean_i * mean_j,
        variance_sum,
        shade,
        prominence,
        where_positive(spread, (0 - information) / maximum(entropy_i, entropy_j), 0),
        where_positive(spread, sqrt(maximum(1 - _decay(2 * information), 0)), 0),
    )
    _add_each(totals, features, pairs)
    _add(totals, MATRICES, where_positive(pairs, 1, 0))


@inner
def _add_each(totals: np.ndarray, features: tuple[Lanes, ...], pairs: Lanes) -> None:
    for row in range(MAXIMAL_CORRELATION):
        _add(totals, row, where_positive(pairs, features[row], 0))
