"""Choosing features and mixture sizes by how well they do on voxels that the fit has not seen."""

from collections.abc import Sequence

import numpy as np

from probseg.stats import Mixture, fit_mixture, log_sum

MOST_FEATURES = 3
WORTHWHILE = 0.02
"""A feature must cut the log loss by this share, and a larger mixture must raise the log density by this much."""
SIZES = (1, 2, 3, 5, 8)
TRIAL_ROWS = 1500
RIDGE = 2e-3


def _halves(rows: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Both ways to fit on one half and test on the other. Rows are in order, so halves are other cases or places."""
    first, second = np.array_split(rows[:: max(1, len(rows) // (2 * TRIAL_ROWS))], 2)
    return [(first, second), (second, first)]


def _fit(rows: np.ndarray, size: int, iterations: int = 15) -> Mixture:
    supported = max(1, len(rows) // (20 * rows.shape[1]))
    return fit_mixture(rows, min(size, supported), iterations=iterations, ridge=RIDGE)


def choose_columns(classes: Sequence[np.ndarray]) -> list[int]:
    """Intensity, which is column 0, and those features that in turn most lower the class-balanced log loss."""
    halves = [_halves(rows) for rows in classes]
    folds = [([_fit(half[side][0], 3) for half in halves], [half[side][1] for half in halves]) for side in (0, 1)]

    def loss(columns: list[int]) -> float:
        losses = []
        for mixtures, tests in folds:
            marginals = [mixture.marginal(columns) for mixture in mixtures]
            for index, rows in enumerate(tests):
                scores = np.array([mixture.log_density(rows[:, columns]) for mixture in marginals])
                losses.append(np.minimum(log_sum(scores, 0) - scores[index], 5).mean())
        return float(np.mean(losses))

    chosen, least = [0], loss([0])
    while len(chosen) < min(classes[0].shape[1], 1 + MOST_FEATURES):
        tried, column = min((loss([*chosen, each]), each) for each in range(classes[0].shape[1]) if each not in chosen)
        if tried > (1 - WORTHWHILE) * least - 1e-4:
            break
        chosen, least = [*chosen, column], tried
    return chosen


def fit_class(rows: np.ndarray) -> Mixture:
    """A mixture that grows until a larger one explains unseen rows no better."""
    size, best = 1, -np.inf
    for larger in SIZES:
        densities = [_fit(fitted, larger).log_density(unseen) for fitted, unseen in _halves(rows)]
        reached = np.mean([np.maximum(each, np.median(each) - 10).mean() for each in densities])
        if reached < best + WORTHWHILE:
            break
        size, best = larger, reached
    return _fit(rows, size, 40)
