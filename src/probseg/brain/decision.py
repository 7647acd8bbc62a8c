"""From a voxel's intensity and the model round it to log scores and fractions."""

from dataclasses import dataclass

import numpy as np

from probseg.brain.levels import Levels, upper_fraction
from probseg.brain.options import BrainOptions
from probseg.stats.mrf import Neighbours, icm, mean_field

LEAN = 0.9
"""A full lean moves the boundary between GM and WM by this share of the step between them."""
MARGINS = (0.03, 0.012)
"""Smoothing draws thin sulci and blades of WM towards the middle level, so CSF and WM win just short of half."""
PROBIT = 1.7
"""The logistic function of this many times x is close to the normal distribution function of x."""


@dataclass(frozen=True, eq=False)
class Surroundings:
    """At some voxels, a column each: the tissues' local `means` and `priors`, and the `lean` towards the top one."""

    means: np.ndarray
    priors: np.ndarray
    lean: np.ndarray

    def positions(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where `values` lie between the lower two levels, and between the upper two; 0 and 1 at the levels."""
        low, middle, high = self.means
        return (values - low) / (middle - low), (values - middle) / (high - middle)

    def tamed(self, values: np.ndarray, overall: Levels) -> np.ndarray:
        """`values`, but with the atlas's likeliest level in place of those far beyond WM: vessels, fat or bone."""
        low, middle, high = overall.means.ravel()
        stray = np.flatnonzero(
            values > high + max(1.5 * (high - middle), 0.4 * (high - low), 6 * overall.deviations[2, 0])
        )
        values = values.copy()
        values[stray] = self.means[2 - self.priors[::-1, stray].argmax(0), stray]
        return values


def log_scores(values: np.ndarray, around: Surroundings, overall: Levels, mixed: bool) -> np.ndarray:
    """A row per voxel and a column per tissue.

    With mixtures, the question is which tissue fills most of the voxel, and the atlas weighs as much as the
    intensity is in doubt. Without, each tissue is a Gaussian round its local level.
    """
    if not mixed:
        means = around.means.copy()
        means[1:] -= LEAN * around.lean * (means[2] - means[1])
        return (-0.5 * ((values - means) / overall.deviations) ** 2 - np.log(overall.deviations)).T
    lower, upper = around.positions(values)
    blur, (low, middle, high) = overall.blur.astype(np.float32), around.priors
    trust = np.clip(2.5 * blur - 0.25, 0, 1)
    scores = np.zeros((len(values), 3), np.float32)
    top = (upper + LEAN * around.lean - 0.5 + MARGINS[1]) * (PROBIT / blur[1]) + trust[1] * np.log(high / middle)
    scores[:, 0] = (
        (0.5 + MARGINS[0] - lower) * (PROBIT / blur[0]) + trust[0] * np.log(low / (middle + high)) + np.maximum(top, 0)
    )
    scores[:, 2] = top
    return scores


def fractions(values: np.ndarray, around: Surroundings, overall: Levels) -> np.ndarray:
    """The share of each voxel that each tissue fills, a row per tissue."""
    lower, upper = around.positions(values)
    solid = upper_fraction(lower, overall.blur[0])
    top = solid * upper_fraction(upper + LEAN * around.lean, overall.blur[1])
    return np.stack([1 - solid, solid - top, top])


def relax(scores: np.ndarray, hood: Neighbours, options: BrainOptions) -> np.ndarray:
    """Posteriors under the Markov random field. After ICM, each voxel's is given its neighbours' labels."""
    if options.solver == "icm":
        return mean_field(scores, hood, options.mrf, 1, icm(scores, hood, options.mrf, 4))
    return mean_field(scores, hood, options.mrf, int(np.ceil(min(5 * options.mrf, 4))))
