"""The first stage: one level per tissue and one bias field per channel, fitted together to a sample of voxels."""

from dataclasses import dataclass

import numpy as np

from probseg.brain.bias import Field, basis
from probseg.brain.lattice import Sample
from probseg.brain.levels import Levels, deviations_of
from probseg.brain.options import BrainOptions
from probseg.errors import FitError
from probseg.space import Grid

START_STEPS = 5
MOST_STEPS = 60
SETTLED = 0.002
"""The fit stops once no level, nor the field on average, moves by this share of the step between levels."""
OVERSHOOT = 1.5
"""EM's steps fall short, because voxels change class as the field moves."""


@dataclass(frozen=True, eq=False)
class Shading:
    """The channels, each divided by its field, are summed with the weights `direction`; `levels` refer to that sum.

    `first_means` are the tissues' levels in the first channel alone.
    """

    fields: tuple[Field, ...]
    direction: np.ndarray
    levels: Levels
    first_means: np.ndarray
    converged: bool

    def corrected(self, volumes: list[np.ndarray]) -> np.ndarray:
        total = np.zeros_like(volumes[0])
        for volume, field, weight in zip(volumes, self.fields, self.direction, strict=True):
            part = field.over()
            np.divide(weight, part, out=part)
            total += np.multiply(part, volume, out=part)
        return total

    def from_first(self, volume: np.ndarray, where: np.ndarray) -> np.ndarray:
        """What `corrected` would be at the voxels `where`, judged by the first channel's `volume` alone."""
        order = np.argsort(self.first_means)
        values = volume[where] / self.fields[0].over()[where]
        return np.interp(values, self.first_means[order], self.levels.means[order, 0])


def _direction(values: np.ndarray, means: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The sum of channels that serves both boundaries alike: the bisector of their two Fisher discriminants."""
    residuals = values - means[..., None]
    scatter = np.einsum("kcn,kdn->cd", residuals * weights[:, None], residuals) / weights.sum()
    steps = np.diff(means, axis=0).T
    discriminants = np.linalg.solve(scatter + np.diag(1e-3 * scatter.diagonal() + 1e-8), steps)
    direction = (discriminants / np.sqrt((discriminants * steps).sum(0))).sum(1)
    return (direction / np.linalg.norm(direction)).astype(np.float32)


def _first_shares(values: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """From the atlas; without one, from the nearest of three levels that span the values."""
    if np.ptp(priors, axis=1).max() > 0.01:
        return priors**3 / (priors**3).sum(0)
    low, high = np.percentile(values, [2, 98])
    return _nearest(values, np.linspace(low, high, 3)[:, None], priors)


def _nearest(values: np.ndarray, means: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """The assignment of k-means, modified so that a tissue is farther away where the atlas doubts it."""
    return np.eye(3, dtype=np.float32)[:, ((values - means) ** 2 / priors).argmin(0)]


def _levels(
    corrected: np.ndarray, shares: np.ndarray, sample: Sample, sign: int, mixed: bool
) -> tuple[np.ndarray, np.ndarray, Levels]:
    """Each channel's means (a row per tissue), the direction, and the levels along it."""
    weights = shares * sample.flatness
    if weights.sum(1).min() < 1e-3:
        raise FitError("The voxels in the mask do not hold three tissues; check the mask and the contrast.")
    means = weights @ corrected.T / weights.sum(1, keepdims=True)
    direction = _direction(corrected, means, weights) if len(corrected) > 1 else np.array([sign], np.float32)
    levels = means @ direction[:, None]
    if not np.isfinite(levels).all() or levels[2] <= levels[0]:
        raise FitError("The three tissues cannot be told apart by intensity; check the mask and the contrast.")
    least = 0.05 * (levels[2] - levels[0])
    levels[0], levels[2] = np.minimum(levels[0], levels[1] - least), np.maximum(levels[2], levels[1] + least)
    return means, direction, Levels(levels, deviations_of(direction @ corrected - levels, shares, levels, mixed))


def _derivatives(
    values: np.ndarray, means: np.ndarray, shares: np.ndarray, flatness: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of the log likelihood by the log field. All tissues get one variance, lest a narrow WM alone steer the field."""
    residuals = values - means[:, None]
    variance = ((shares * residuals**2).sum(1) / shares.sum(1))[1:].mean() + 1e-6
    weights = shares * (flatness / variance)
    return means @ (weights * residuals), means**2 @ weights


def fit_shading(sample: Sample, grid: Grid, sign: int, options: BrainOptions) -> Shading:
    """EM, in which only the voxels' pure shares move the levels and the fields. `sign` orders the first channel."""
    terms = basis(grid, sample.indices, options.bias_degree)
    coefficients = np.zeros((len(sample.values), len(terms.powers)), np.float32)
    corrected, shares = sample.values, _first_shares(sign * sample.values[0], sample.priors)
    before, converged = np.zeros((3, 1)), False
    for step in range(MOST_STEPS):
        starting, shares = step < START_STEPS, shares * sample.typical
        mixed = options.partial_volume and not starting
        means, direction, levels = _levels(corrected, shares, sample, sign, options.partial_volume)
        if options.bias_degree and step >= 2:
            for own, values, own_means in zip(coefficients, corrected, means.T, strict=True):
                change = terms.step(own, *_derivatives(values, own_means, shares, sample.flatness))
                own += change if starting else OVERSHOOT * change
        earlier, corrected = corrected, sample.values * np.exp(-coefficients @ terms.values)
        moved = max(np.abs(levels.means - before).max(), np.abs(corrected - earlier).mean())
        if converged := bool(step > START_STEPS and moved < SETTLED * np.ptp(levels.means) / 2):
            break
        before = levels.means
        if starting and options.start == "kmeans":
            shares = _nearest(direction @ corrected, levels.means, sample.priors)
        else:
            shares = levels.shares(direction @ corrected, sample.priors, mixed)[:3]
    return Shading(tuple(map(terms.field, coefficients)), direction, levels, means[:, 0], converged)
