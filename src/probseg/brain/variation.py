"""How each tissue's level varies from place to place, once the bias field has taken what all tissues share."""

import numpy as np

from probseg.brain.lattice import Cells
from probseg.space.resample import blurred
from probseg.stats import Mixture, fit_mixture

MIXTURE_VOXELS = 3000
SHRINKAGE = 0.05
"""A region with this share of pure tissue counts as much as the level expected there."""


def conditional_mean(mixture: Mixture, positions: np.ndarray) -> np.ndarray:
    """The mean of a mixture's last column, given the other three."""
    slopes = np.linalg.solve(mixture.covariances[:, :3, :3], mixture.covariances[:, :3, 3:])[..., 0]
    planes = slopes @ positions.T + (mixture.means[:, 3] - (slopes * mixture.means[:, :3]).sum(1))[:, None]
    return (mixture.marginal(range(3)).responsibilities(positions).T * planes).sum(0)


def spatial_mixture(
    cells: Cells, values: np.ndarray, weights: np.ndarray, components: int, start: Mixture | None
) -> Mixture:
    """One tissue's Gaussians over position and intensity, from an even draw of voxels in proportion to `weights`."""
    running = np.cumsum(weights, dtype=float)
    drawn = np.searchsorted(running, (np.arange(MIXTURE_VOXELS) + 0.5) * running[-1] / MIXTURE_VOXELS)
    rows = np.column_stack([cells.centres[cells.of[drawn]], values[drawn]])
    if start is None:
        # Components start as regions. Split by intensity they would overlap, and describe no place.
        regions = fit_mixture(rows[:, :3], components, iterations=3, ridge=0.01)
        covariances = np.zeros((len(regions.weights), 4, 4))
        covariances[:, :3, :3], covariances[:, 3, 3] = regions.covariances, rows[:, 3].var() + 1e-12
        start = Mixture(regions.weights, np.insert(regions.means, 3, rows[:, 3].mean(), axis=1), covariances)
    return fit_mixture(rows, components, start=start, iterations=3, ridge=0.01)


def regional_mean(cells: Cells, residuals: np.ndarray, weights: np.ndarray, millimetres: float) -> np.ndarray:
    """For each cell, the level that leaves the least weighted variation round it, drawn towards 0."""
    sums, totals = (blurred(cells.sums(each), cells.grid, millimetres) for each in (weights * residuals, weights))
    return (sums / (totals + SHRINKAGE * len(cells.of) / len(cells.used))).ravel()
