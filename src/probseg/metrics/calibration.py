"""Whether probabilities mean what they say."""

import numpy as np

BINS = 10
IN_PLAY = 0.01


def calibration_error(probability: np.ndarray, truth: np.ndarray) -> float:
    """The expected calibration error of one class, in ten equal bins.

    Only voxels that belong to the class, or are given at least 1% for it, count; otherwise any score would fall
    to 0 with enough background.
    """
    counted = truth | (probability >= IN_PLAY)
    claimed = probability[counted].astype(float)
    gaps = np.bincount(np.minimum(claimed * BINS, BINS - 1).astype(int), claimed - truth[counted], BINS)
    return float(np.abs(gaps).sum() / max(claimed.size, 1))
