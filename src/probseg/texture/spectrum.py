"""Haralick's maximal correlation coefficient, the one feature that needs linear algebra."""

import numpy as np

from probseg.compiled import kernel
from probseg.texture.formulas import MAXIMAL_CORRELATION
from probseg.texture.lanes import LANES


@kernel(_nrt=True)  # it allocates, unlike the kernels that call it
def add_maximal_correlation(
    counts: np.ndarray, cells: np.ndarray, side: int, symmetric: bool, totals: np.ndarray
) -> None:
    """Add each lane's coefficient to `totals`: the second singular value of p(i, j) / sqrt(p(i) p(j)), or 1 if flat."""
    for lane in range(LANES):
        rows, columns = np.zeros(side), np.zeros(side)
        if symmetric:
            columns = rows
        for cell in cells:
            rows[cell // side] += counts[cell, lane]
            columns[cell % side] += counts[cell, lane]
        row_rank, column_rank = _ranks(rows), _ranks(columns)
        height, width = row_rank[side], column_rank[side]
        if min(height, width) < 2:
            totals[MAXIMAL_CORRELATION, lane] += min(height, width)
            continue
        scaled = np.zeros((height, width))
        for cell in cells:
            if counts[cell, lane]:
                i, j = cell // side, cell % side
                entry = counts[cell, lane] / np.sqrt(rows[i] * columns[j])
                scaled[row_rank[i], column_rank[j]] += entry
                if symmetric:
                    scaled[row_rank[j], column_rank[i]] += entry
        totals[MAXIMAL_CORRELATION, lane] += np.sqrt(max(np.linalg.eigvalsh(scaled @ scaled.T)[-2], 0))


@kernel
def _ranks(margin: np.ndarray) -> np.ndarray:
    """How many occupied levels lie below each level, and at the end how many there are."""
    ranks = np.zeros(margin.size + 1, np.int64)
    for level in range(margin.size):
        ranks[level + 1] = ranks[level] + (margin[level] > 0)
    return ranks
