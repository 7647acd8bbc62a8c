"""Agreement by counting voxels."""

import math

import numpy as np

ISIC_THRESHOLD = 0.65


def overlap(found: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Scores of two boolean masks. Two empty masks agree fully; one empty mask scores 0."""
    n_found, n_truth, both = (int(np.count_nonzero(mask)) for mask in (found, truth, found & truth))
    empty = float(n_found == n_truth == 0)

    def ratio(part: int, whole: int) -> float:
        return part / whole if whole else empty

    jaccard = ratio(both, n_found + n_truth - both)
    return {
        "dice": ratio(2 * both, n_found + n_truth),
        "jaccard": jaccard,
        "thresholded_jaccard": jaccard if jaccard >= ISIC_THRESHOLD else 0.0,
        "precision": ratio(both, n_found),
        "recall": ratio(both, n_truth),
        "volume_error": (n_found - n_truth) / n_truth if n_truth else 0.0 if empty else math.inf,
    }


def dice(found: np.ndarray, truth: np.ndarray) -> float:
    """Dice's coefficient of two boolean masks."""
    return overlap(found, truth)["dice"]
