"""Deciding the classes with a fixed place: the atlas says where to look, and the scan what each looks like there."""

from collections.abc import Sequence

import numpy as np

from probseg import progress
from probseg.space import Grid, Image, as_image, bounding_box
from probseg.space.resample import blurred
from probseg.stats import Mixture, fit_mixture, log_probability
from probseg.stats.mrf import mean_field, neighbours
from probseg.texture.model.options import PredictOptions
from probseg.texture.model.position import NEAR, Exemplar, surroundings
from probseg.texture.model.stored import Classifier, Model
from probseg.walker import random_walker

REFIT_ROWS = 3000
ORGAN_SIZE, BACKGROUND_SIZE = 2, 8
"""Components of the mixtures that are fitted to each scan."""
TRAINED_SHARE = 0.1
"""How much of an organ's trained mixture stays in its adapted one."""
LOCAL, GLOBAL_SHARE = 10.0, 0.05
"""The background's weights are those within this many millimetres, plus this much of those of the whole scan."""
IMPOSSIBLE = -100.0
EDGE = 16.0
"""The step between neighbours, in the model's units, that holds back the walker in a scan with little noise."""
LEASH = 12.0
"""How far the walker spreads a probability through even tissue, in millimetres."""
STAIRCASE = 1.5
"""The area of a surface's voxel faces over its true area, averaged over its directions."""


def _refitted(rows: np.ndarray, weights: np.ndarray, size: int, trained: Mixture) -> Mixture:
    """A mixture of the weighted rows, or `trained` if they are too few. No component gets much narrower than it."""
    running = np.cumsum(weights, dtype=float)
    if running[-1] < 2 * rows.shape[1]:
        return trained
    drawn = rows[np.searchsorted(running, (np.arange(REFIT_ROWS) + 0.5) / REFIT_ROWS * running[-1])]
    own = fit_mixture(drawn, size, iterations=15, ridge=1e-3)
    floor = 1e-3 * np.diag(np.einsum("k,kii->i", trained.weights, trained.covariances))
    return Mixture(own.weights, own.means, own.covariances + floor)


def _adapted_organ(rows: np.ndarray, beliefs: np.ndarray, trained: Mixture) -> Mixture:
    """Mostly the organ's mixture in this scan; the rest is the trained one, moved to the same mean intensity."""
    own, means = _refitted(rows, beliefs**2, ORGAN_SIZE, trained), trained.means.copy()
    means[:, 0] += own.weights @ own.means[:, 0] - trained.weights @ means[:, 0]
    return Mixture(
        np.concatenate([(1 - TRAINED_SHARE) * own.weights, TRAINED_SHARE * trained.weights]),
        np.concatenate([own.means, means]),
        np.concatenate([own.covariances, trained.covariances]),
    )


def _local_gain(mixture: Mixture, rows: np.ndarray, beliefs: np.ndarray, region: np.ndarray, grid: Grid) -> np.ndarray:
    """What the log density gains when the mixture's weights are those of the background round each voxel.

    Beside the heart, a voxel that looks like liver may well be background; beside the lung it cannot be.
    """
    shares = mixture.responsibilities(rows).astype(np.float32)
    weights = np.zeros((*region.shape, shares.shape[1]), np.float32)
    weights[region] = shares * beliefs[:, None]
    local = blurred(weights, grid, LOCAL)[region] + GLOBAL_SHARE * mixture.weights.astype(np.float32)
    return np.log((shares * local) @ (1 / mixture.weights) / local.sum(1))


def _log_likelihoods(
    rows: np.ndarray,
    region: np.ndarray,
    grid: Grid,
    nearness: np.ndarray,
    trained: list[Mixture],
    beliefs: np.ndarray | None,
) -> np.ndarray:
    """Each class's log density under its trained mixture, or under one that is adapted to `beliefs`."""
    scores = np.full((len(rows), len(trained)), IMPOSSIBLE, np.float32)
    for organ in range(1, len(trained)):
        near = nearness[:, organ - 1] > NEAR / 5
        if near.any():
            own = rows[near]
            mixture = trained[organ] if beliefs is None else _adapted_organ(own, beliefs[near, organ], trained[organ])
            scores[near, organ] = mixture.log_density(own)
    if beliefs is None:
        background = trained[0].log_density(rows)
    else:
        mixture = _refitted(rows, beliefs[:, 0] * nearness.sum(1), BACKGROUND_SIZE, trained[0])
        background = mixture.log_density(rows) + _local_gain(mixture, rows, beliefs[:, 0], region, grid)
    scores[:, 0] = np.maximum(background, IMPOSSIBLE / 2)
    return scores


def _is_thin(index: int, exemplars: Sequence[Exemplar]) -> bool:
    """Whether the class is usually under `LEASH` by three times its volume over its area, which is a ball's radius."""
    radii = []
    for each in exemplars:
        if (own := np.pad(each.labels.data == index, 1)).any():
            area = sum(np.count_nonzero(np.diff(own, axis=axis)) for axis in range(3)) / STAIRCASE
            radii.append(3 * np.count_nonzero(own) / area * each.labels.grid.spacing[0])
    return bool(radii) and bool(np.median(radii) < LEASH)


def _refined(scan: Image, beliefs: np.ndarray, region: np.ndarray, exemplars: Sequence[Exemplar]) -> np.ndarray:
    """The random walker with the posteriors as its prior: they spread through even tissue, but not across edges.

    It would wash out a class that is thinner than its reach, so such a class's voxels stay as they are.
    """
    thin = [index for index in range(1, beliefs.shape[-1]) if _is_thin(index, exemplars)]
    band = region & (blurred(beliefs[..., 0], scan.grid, 5.0) < 0.995) & (beliefs[..., thin].sum(-1) < 0.05)
    inside = (band & (beliefs[..., 0] < 0.5))[1:]
    if not inside.any():
        return beliefs
    noise = 1.48 * np.median(np.abs(np.diff(scan.data, axis=0))[inside])
    spacing = scan.grid.spacing[0]
    walked = random_walker(
        scan,
        None,
        sigma=max(EDGE, 1.2 * noise) / spacing,
        mask=band,
        prior=as_image(beliefs, scan.grid),
        prior_weight=(spacing / LEASH) ** 2,
        tolerance=0.01,
    )
    return np.where(band[..., None], walked.probabilities.data, beliefs)


def _without_strays(beliefs: np.ndarray, atlas: np.ndarray) -> np.ndarray:
    """An organ keeps the pieces that the atlas expects, and its largest if the atlas half expects it."""
    from scipy import ndimage

    labels = beliefs.argmax(-1)
    for organ in range(1, beliefs.shape[-1]):
        if not (own := labels == organ).any():
            continue
        box = bounding_box(own)
        pieces, count = ndimage.label(own := own[box])
        members = pieces[own]
        sizes, support = np.bincount(members, minlength=count + 1), np.zeros(count + 1)
        np.maximum.at(support, members, atlas[box][own, organ])
        kept = (support > 0.6) | ((sizes == sizes.max()) & (support > 0.15))
        stray = own & ~kept[pieces]
        beliefs[box][stray, 0] += beliefs[box][stray, organ]
        beliefs[box][stray, organ] = 0
    return beliefs


def find_organs(
    scan: Image, atlas: np.ndarray, inside: np.ndarray, organs: Classifier, model: Model, options: PredictOptions
) -> np.ndarray:
    """Posteriors of the background and each organ, given their priors `atlas` on the scan's grid.

    The first round reads texture, which tells an organ's interior from its neighbours. But a window on a border holds
    both sides, so the second round reads intensity alone, with mixtures fitted to the first's result.
    """
    beliefs = np.zeros_like(atlas)
    beliefs[..., 0] = 1
    nearness = surroundings(atlas[..., 1:], scan.grid)
    region = inside & (nearness.sum(-1) > NEAR)
    if not region.any():
        return beliefs
    rows, nearness = model.sampling.rows(scan, region, organs.features), nearness[region]
    hood, prior = neighbours(region, scan.grid.spacing), atlas[region]
    current = prior**3 / (prior**3).sum(1, keepdims=True)
    for done, columns in enumerate([list(range(rows.shape[1])), [0]]):
        progress.step("Classifying organs", done, 3)
        trained = [mixture.marginal(columns) for mixture in organs.mixtures]
        scores = _log_likelihoods(
            rows[:, columns], region, scan.grid, nearness, trained, current if options.adapt else None
        )
        beliefs[region] = current = mean_field(scores + log_probability(prior), hood, options.smoothing)
    progress.step("Classifying organs", 2, 3)
    return _without_strays(_refined(scan, beliefs, region, model.exemplars) if options.refine else beliefs, atlas)
