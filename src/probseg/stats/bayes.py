"""Bayes' rule in log space: add the logarithms of likelihoods and priors, then call `posterior`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def log_probability(probabilities: ArrayLike, floor: float = 1e-6) -> np.ndarray:
    """The logarithm, floored so that one source's certainty cannot veto all other evidence."""
    return np.log(np.maximum(probabilities, floor))


def _scaled(log_scores: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    peak = log_scores.max(axis, keepdims=True)
    peak[np.isneginf(peak)] = 0
    scores = log_scores - peak
    return np.exp(scores, out=scores), peak


def log_sum(log_scores: np.ndarray, axis: int = -1) -> np.ndarray:
    """log(sum(exp(log_scores))) along `axis`, without overflow."""
    scores, peak = _scaled(log_scores, axis)
    with np.errstate(divide="ignore"):
        return np.log(scores.sum(axis)) + peak.squeeze(axis)


def posterior(log_scores: np.ndarray, axis: int = -1) -> np.ndarray:
    """Probabilities that sum to 1 along the class axis, or to 0 where every class is impossible.

    For a few classes this is several times faster with the class axis outermost in memory.
    """
    scores, _ = _scaled(log_scores, axis)
    scores /= np.maximum(scores.sum(axis, keepdims=True), 1)  # the best class scores 1, so a smaller sum is 0
    return scores


def likeliest(probabilities: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
    """`argmax` over the first axis, without the transposed copy that NumPy makes for it."""
    best = np.zeros(probabilities[0].shape, np.min_scalar_type(len(probabilities)))
    top = probabilities[0]
    for position in range(1, len(probabilities)):
        np.maximum(best, (probabilities[position] > top) * best.dtype.type(position), out=best)
        top = np.maximum(top, probabilities[position])
    return best
