"""The second stage: labels and the tissues' local levels, each in turn from the other, on a lattice of voxels."""

from dataclasses import dataclass

import numpy as np

from probseg.brain.decision import Surroundings, log_scores, relax
from probseg.brain.lattice import Cells, Lattice
from probseg.brain.levels import Levels, deviations_of
from probseg.brain.options import BrainOptions
from probseg.brain.variation import conditional_mean, regional_mean, spatial_mixture
from probseg.progress import step
from probseg.segmentation import Convergence
from probseg.stats import Mixture

FARTHEST = 0.6
"""How far a local level may lie from the overall one, as a share of the mean step between levels."""


@dataclass(frozen=True, eq=False)
class LocalLevels:
    """Each tissue's mean in every cell (a row per tissue), the `overall` levels, and how the rounds went."""

    means: np.ndarray
    overall: Levels
    convergence: Convergence


def _ordered(means: np.ndarray, overall: np.ndarray) -> np.ndarray:
    """Local means that keep at least a third of each overall step between them."""
    steps = np.diff(overall.ravel()) / 3
    means[0], means[2] = np.minimum(means[0], means[1] - steps[0]), np.maximum(means[2], means[1] + steps[1])
    return means


def _typical_lowest(values: np.ndarray, levels: Levels, unevenness: float) -> Levels:
    """Move the CSF level from pure CSF towards the mean of all that is mostly CSF, the level that k-means finds.

    Where tissue is uneven, pure CSF is no clear peak, and a border drawn from it would lose the narrow sulci.
    """
    means = levels.means.copy()
    mean, middle = means[:2, 0]
    for _ in range(6):
        darker = values[values < (mean + middle) / 2]
        mean = darker.mean() if darker.size else mean
    means[0] += 0.85 * unevenness * (mean - means[0])
    return Levels(means, levels.deviations)


def _shifts(
    residuals: np.ndarray, weights: np.ndarray, cells: Cells, start: Mixture | None, options: BrainOptions
) -> tuple[np.ndarray, Mixture | None]:
    """One tissue's departure from its level in each cell: the spatial mixture's, plus the regional rest."""
    shifts, mixture = np.zeros(len(cells.centres), np.float32), None
    if options.spatial_components:
        mixture = spatial_mixture(cells, residuals, weights, options.spatial_components, start)
        shifts[cells.used] = conditional_mean(mixture, cells.centres[cells.used])
    if options.regional_mm:
        shifts += regional_mean(cells, residuals - shifts[cells.of], weights, options.regional_mm)
    return shifts, mixture


def alternate(
    values: np.ndarray, lattice: Lattice, start: Levels, unevenness: float, options: BrainOptions
) -> LocalLevels:
    """`values` is the corrected intensity at the voxels of the `lattice`.

    With mixtures the overall levels are the first stage's, and CSF, which is mostly mixed, does not vary.
    """
    mixed, voxels, cells = options.partial_volume, lattice.voxels, lattice.cells
    overall = _typical_lowest(values[voxels.typical[0] > 0], start, unevenness) if mixed else start
    means = np.repeat(overall.means, len(cells.centres), axis=1)
    mixtures: list[Mixture | None] = [None] * 3
    labels = None
    trace: list[float] = []
    for done in range(options.max_rounds + 1):
        step("Fitting tissues", done)
        around = Surroundings(means.take(cells.of, axis=1), voxels.priors, lattice.leans * unevenness)
        posteriors = relax(log_scores(values, around, overall, mixed), lattice.hood, options)
        earlier, labels = labels, posteriors.argmax(1)
        if earlier is not None:
            trace.append(float(np.mean(earlier != labels)))
            if trace[-1] < options.tolerance or done == options.max_rounds:
                break
        shares = posteriors.T * voxels.typical
        if mixed:
            shares *= Levels(around.means, overall.deviations).shares(values, voxels.priors, mixed)[:3]
        weights = shares * voxels.flatness + 1e-9
        centres = (weights @ values / weights.sum(1))[:, None]
        levels = overall.means if mixed else centres
        farthest = FARTHEST * np.ptp(levels) / 2
        for tissue in range(int(mixed), 3):
            shifts, mixtures[tissue] = _shifts(
                values - centres[tissue], weights[tissue], cells, mixtures[tissue], options
            )
            means[tissue] = levels[tissue] + np.clip(shifts, -farthest, farthest)
        means = _ordered(means, levels)
        overall = Levels(levels, deviations_of(values - means.take(cells.of, axis=1), shares, levels, mixed))
    convergence = Convergence(trace[-1] < options.tolerance, tuple(trace), "share of labels changed")
    return LocalLevels(means, overall, convergence)
