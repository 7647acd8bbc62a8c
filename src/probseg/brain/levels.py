"""Three tissues along one axis of intensity, and the voxels that mix two of them.

Arrays have a row per tissue in ascending order of level: CSF, GM and WM in an ordinary scan.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtr

MIXING = 2.0
"""The prior odds of a mixed voxel, against the geometric mean of its two tissues' priors."""
STRAY = 1e-3
"""The density of voxels that are no tissue, such as vessels, times the range of the levels."""


@dataclass(frozen=True, eq=False)
class Levels:
    """Each pure tissue's mean, as a column or with a value per voxel, and its standard deviation, as a column."""

    means: np.ndarray
    deviations: np.ndarray

    def densities(self, values: np.ndarray, mixed: bool) -> np.ndarray:
        """Of the three pure tissues and, if `mixed`, of the two even mixtures of neighbouring levels."""
        scores = ((values - self.means) / self.deviations).astype(np.float32, copy=False)
        pure = np.exp(-0.5 * np.minimum(scores * scores, 100)) / np.float32(self.deviations * np.sqrt(2 * np.pi))
        if not mixed:
            return pure
        below = ndtr(scores)
        return np.concatenate([pure, np.maximum(below[:2] - below[1:], 0) / np.float32(np.diff(self.means, axis=0))])

    def shares(self, values: np.ndarray, priors: np.ndarray, mixed: bool) -> np.ndarray:
        """The probability that each voxel belongs to each class of `densities`. Stray voxels belong to none."""
        if mixed:
            priors = np.concatenate([priors, MIXING * np.sqrt(priors[:2] * priors[1:])])
        joint = self.densities(values, mixed) * priors
        return joint / (joint.sum(0) + np.float32(STRAY / np.ptp(self.means.mean(1))) * priors.sum(0))

    @property
    def blur(self) -> np.ndarray:
        """The deviation at each of the two boundaries, as a share of the step between their levels."""
        variances = self.deviations.ravel() ** 2
        return np.sqrt((variances[:2] + variances[1:]) / 2) / np.diff(self.means.mean(1))


def deviations_of(residuals: np.ndarray, weights: np.ndarray, means: np.ndarray, mixed: bool) -> np.ndarray:
    """Each tissue's deviation, never 0. With mixtures CSF is no wider than GM: where it is scarce it would spread."""
    steps = np.diff(means.mean(1))
    variances = (weights * residuals**2).sum(1) / np.maximum(weights.sum(1), 1e-6)
    variances = np.maximum(variances, (0.02 * steps.mean()) ** 2)
    if mixed:
        variances[0] = min(variances[0], variances[1])
    return np.sqrt(variances, dtype=np.float32)[:, None]


@lru_cache(maxsize=8)
def _fraction_table(blur: float) -> np.ndarray:
    knots, shares = np.linspace(-0.5, 1.5, 513), np.linspace(0, 1, 129)
    prior = np.full(len(shares), MIXING / (len(shares) - 2))
    prior[[0, -1]] = 1
    exponents = -0.5 * ((knots[:, None] - shares) / blur) ** 2
    weights = prior * np.exp(exponents - exponents.max(1, keepdims=True))
    return np.round(weights @ shares / weights.sum(1) * 256).astype(np.float32) / 256


def upper_fraction(position: np.ndarray, blur: float) -> np.ndarray:
    """The expected share of the upper tissue in voxels at `position` between two levels (0 and 1).

    The prior has a spike at each pure tissue and is even between them, so noise in pure tissue adds little other.
    """
    return _fraction_table(blur).take((position * 256 + 128.5).astype(np.intp), mode="clip")
