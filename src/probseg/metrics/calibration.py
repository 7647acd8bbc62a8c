"""Whether probabilities mean what they say."""

from collections.abc import Iterable

import numpy as np

BINS = 10
IN_PLAY = 0.01


def calibration_error(probability: np.ndarray, truth: np.ndarray) -> float:
    """The expected calibration error of one class, in ten equal bins.

    Only voxels that belong to the class, or are given at least 1% for it, count; otherwise any score would fall
    to 0 with enough background.
    """
    return calibration_error_of_parts([(probability, truth)])


def calibration_error_of_parts(parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> float:
    """`calibration_error` of an image that comes in parts."""
    gaps, count = np.zeros(BINS), 0
    for probability, truth in parts:
        counted = truth | (probability >= IN_PLAY)
        claimed = probability[counted].astype(float)
        gaps += np.bincount((claimed * BINS).clip(0, BINS - 1).astype(int), claimed - truth[counted], BINS)
        count += claimed.size
    return float(np.abs(gaps).sum() / max(count, 1))
