"""The weighted Gaussian mixture, and its fit by EM."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from probseg.errors import FitError
from probseg.parallel import map_blocks
from probseg.stats.bayes import log_sum, posterior

BLOCK = 4096
"""Rows per block: few enough that the whitened copies stay in the processor's cache."""


@dataclass(frozen=True, eq=False)
class Mixture:
    """K Gaussians in D dimensions: `weights` (K), `means` (K, D), `covariances` (K, D, D). Rows are (N, D)."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @cached_property
    def _whitening(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Inverse Cholesky factors stacked as (K * D, D), the means under them, and each component's constant."""
        dimensions = self.means.shape[1]
        try:
            factors = np.linalg.cholesky(self.covariances)
        except np.linalg.LinAlgError:
            raise FitError("A mixture's covariance is singular: its features are constant or copies.") from None
        inverses = np.linalg.inv(factors)
        log_norms = np.log(factors.diagonal(axis1=1, axis2=2)).sum(1) + dimensions / 2 * np.log(2 * np.pi)
        constants = np.log(np.maximum(self.weights, 1e-300)) - log_norms
        return inverses.reshape(-1, dimensions), (inverses @ self.means[..., None]).reshape(-1, 1), constants[:, None]

    def _log_joint(self, rows: np.ndarray) -> np.ndarray:
        """log(weight * density) of each component, as (K, N)."""
        inverses, centres, constants = self._whitening
        whitened = np.dot(inverses, rows.T) - centres
        whitened *= whitened
        return constants - 0.5 * whitened.reshape(*self.means.shape, len(rows)).sum(1)

    def _by_blocks(self, reduce: Callable[[np.ndarray, int], np.ndarray], rows: np.ndarray) -> np.ndarray:
        rows = _as_rows(rows)
        parts = map_blocks(lambda start, stop: reduce(self._log_joint(rows[start:stop]), 0), len(rows) or 1, BLOCK)
        return np.concatenate(parts, axis=-1)

    def log_density(self, rows: np.ndarray) -> np.ndarray:
        """The log density at each row."""
        return self._by_blocks(log_sum, rows)

    def responsibilities(self, rows: np.ndarray) -> np.ndarray:
        """The probability that each row came from each component, as (N, K)."""
        return self._by_blocks(posterior, rows).T

    def marginal(self, columns: Sequence[int]) -> "Mixture":
        """The mixture of some columns alone. Subtracting its log density conditions on those columns."""
        keep = list(columns)
        return Mixture(self.weights, self.means[:, keep], self.covariances[:, keep][:, :, keep])


def _as_rows(rows: np.ndarray) -> np.ndarray:
    return rows[:, None] if rows.ndim == 1 else rows


def _maximise(rows: np.ndarray, shares: np.ndarray, floor: np.ndarray) -> Mixture:
    """The mixture that best explains `rows` when component k holds `shares[k]` of them. Empty ones are dropped."""
    totals = shares.sum(1)
    alive = totals > 1e-9 * totals.sum()
    shares, totals = shares[alive] / totals[alive, None], totals[alive]
    means = shares @ rows
    covariances = []
    for share, mean in zip(shares, means, strict=True):
        centred = rows.T - mean[:, None]
        covariances.append((centred * share) @ centred.T + np.diag(floor))
    return Mixture(totals / totals.sum(), means, np.array(covariances))


def _split(rows: np.ndarray, weights: np.ndarray, components: int) -> np.ndarray:
    """First shares, with no randomness: the most scattered cluster is halved across its main axis, repeatedly."""
    shares = weights[None]
    while len(shares) < components:
        clusters = _maximise(rows, shares, np.zeros(rows.shape[1]))
        variances, axes = np.linalg.eigh(clusters.covariances)
        widest = int(np.argmax(clusters.weights * variances[:, -1]))
        beyond = (rows - clusters.means[widest]) @ axes[widest, :, -1] > 0
        halves = np.array([shares[widest] * beyond, shares[widest] * ~beyond])
        if halves.sum(1).min() <= 1e-9 * weights.sum():
            break
        shares = np.concatenate([np.delete(shares, widest, 0), halves])
    return shares


def fit_mixture(
    rows: np.ndarray,
    components: int,
    weights: np.ndarray | None = None,
    start: Mixture | None = None,
    *,
    iterations: int = 100,
    tolerance: float = 1e-3,
    ridge: float = 1e-4,
) -> Mixture:
    """Fit up to `components` Gaussians to weighted rows by EM, from `start` if given. The fit is deterministic.

    It stops when the mean log density gains less than `tolerance`. `ridge` times each column's variance is added
    to the covariances, so none collapses. Components that the rows cannot fill are dropped.
    """
    rows = np.asfortranarray(_as_rows(rows), float)
    weights = np.ones(len(rows)) if weights is None else np.asarray(weights, float)
    if not (np.isfinite(rows).all() and weights.sum() > 0):
        raise FitError("A mixture needs finite values and at least one row with weight; check the mask or labels.")
    weights = weights / weights.sum()
    centre = weights @ rows
    variances = weights @ (rows - centre) ** 2
    variances[variances <= (1e-12 * centre) ** 2] = 1  # a constant column, up to rounding
    floor = ridge * variances
    mixture = start or _maximise(rows, _split((rows - centre) / np.sqrt(variances), weights, components), floor)
    reached = -np.inf
    for _ in range(iterations):
        log_joint = mixture._log_joint(rows)
        log_density = log_sum(log_joint, 0)
        mixture = _maximise(rows, np.exp(log_joint - log_density) * weights, floor)
        previous, reached = reached, weights @ log_density
        if reached - previous < tolerance:
            break
    return mixture
