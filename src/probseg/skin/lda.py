"""The paper's classifier: Gaussian and Laplacian-of-Gaussian filters, combined by linear discriminant analysis."""

from collections.abc import Iterable

import cv2
import numpy as np

from probseg.errors import InputError
from probseg.skin.network import sigmoid

SIGMAS = (0.7, 1.5, 3.0, 6.0)
"""The filters' widths, in pixels of a view's channels."""

_PIXELS_PER_VIEW = 48


def filter_bank(channels: np.ndarray) -> np.ndarray:
    """Each channel of one view under each Gaussian, and the scale-normalised Laplacian of that."""
    blurred = [cv2.GaussianBlur(channels, (0, 0), sigma) for sigma in SIGMAS]
    return np.dstack([*blurred, *(cv2.Laplacian(b, -1, scale=s**2) for b, s in zip(blurred, SIGMAS, strict=True))])


def fit_lda(views: Iterable[tuple[np.ndarray, np.ndarray]], rng: np.random.Generator) -> np.ndarray:
    """The coefficients, then the intercept, from pairs of channels and truth (lesion and known, row, column)."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    rows, labels = [], []
    for channels, truth in views:
        y, x = rng.integers(len(channels), size=(2, _PIXELS_PER_VIEW))
        known = truth[y, x, 1] > 0.5
        rows.append(filter_bank(channels)[y[known], x[known]])
        labels.append(truth[y[known], x[known], 0] > 0.5)
    if len(np.unique(np.concatenate(labels))) < 2:
        raise InputError("The training masks must mark both lesion and skin; 0 is skin and any other value lesion.")
    fitted = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=1e-3)
    fitted.fit(np.concatenate(rows, dtype=float), np.concatenate(labels))
    return np.append(fitted.coef_[0], fitted.intercept_).astype(np.float32)


def lda_probability(coefficients: np.ndarray, views: np.ndarray) -> np.ndarray:
    """The posterior of lesion at each pixel of each view."""
    return sigmoid(np.stack([filter_bank(view) @ coefficients[:-1] for view in views]) + coefficients[-1])
