"""Deciding the classes with a fixed place: the atlas says where to look, and the scan what each looks like there."""

import numpy as np

from probseg import progress
from probseg.space import Image
from probseg.stats import Mixture, fit_mixture, log_probability
from probseg.stats.mrf import mean_field, neighbours
from probseg.texture.model.grids import as_image, blurred
from probseg.texture.model.options import PredictOptions
from probseg.texture.model.position import NEAR, SHARP, surroundings
from probseg.texture.model.stored import Classifier, Sampling
from probseg.walker import random_walker

REFIT_ROWS = 3000
ORGAN_SIZE, AROUND_SIZE = 2, 5
"""Components of the mixtures that are refitted to one organ, and to what lies round it."""
TRAINED_SHARE = 0.1
"""How much of the trained mixture stays in an adapted one."""
FEEDBACK = 0.5
"""How much of the second round's prior is the first round's blurred result."""
IMPOSSIBLE = -100.0
EDGE = 18.0
"""The step between neighbours, in the model's units, that holds back the walker in a scan with little noise."""
LEASH = 12.0
"""How far the walker spreads a probability through even tissue, in millimetres."""


def _adapted(rows: np.ndarray, weights: np.ndarray, size: int, trained: Mixture, shift: bool) -> Mixture:
    """Mostly a mixture of the weighted rows. With `shift`, the rest is moved to their mean intensity."""
    running = np.cumsum(weights, dtype=float)
    if running[-1] < 2 * rows.shape[1]:
        return trained
    drawn = rows[np.searchsorted(running, (np.arange(REFIT_ROWS) + 0.5) / REFIT_ROWS * running[-1])]
    own = fit_mixture(drawn, size, iterations=15, ridge=1e-3)
    floor = 1e-3 * np.diag(np.einsum("k,kii->i", trained.weights, trained.covariances))
    means = trained.means.copy()
    if shift:
        means[:, 0] += own.weights @ own.means[:, 0] - trained.weights @ means[:, 0]
    return Mixture(
        np.concatenate([(1 - TRAINED_SHARE) * own.weights, TRAINED_SHARE * trained.weights]),
        np.concatenate([own.means, means]),
        np.concatenate([own.covariances + floor, trained.covariances]),
    )


def _log_likelihoods(
    rows: np.ndarray, nearness: np.ndarray, trained: list[Mixture], beliefs: np.ndarray | None
) -> np.ndarray:
    """Each class's log density, refitted to `beliefs` if there are any. Each organ has a background of its own."""
    scores = np.full((len(rows), len(trained)), IMPOSSIBLE, np.float32)
    nearest = nearness.argmax(1)
    for organ in range(1, len(trained)):
        near, beside = nearness[:, organ - 1] > NEAR / 5, nearest == organ - 1
        inside, around = trained[organ], trained[0]
        if beliefs is not None:
            inside = _adapted(rows, beliefs[:, organ] ** 2, ORGAN_SIZE, inside, shift=True)
            around = _adapted(rows, beliefs[:, 0] * nearness[:, organ - 1], AROUND_SIZE, around, shift=False)
        scores[near, organ], scores[beside, 0] = inside.log_density(rows[near]), around.log_density(rows[beside])
    scores[:, 0] = np.maximum(scores[:, 0], IMPOSSIBLE / 2)
    return scores


def _refined(scan: Image, beliefs: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The random walker with the posteriors as its prior: they spread through even tissue, but not across edges."""
    inside = (beliefs[..., 0] < 0.5)[1:]
    if not inside.any():
        return beliefs
    noise = 1.48 * np.median(np.abs(np.diff(scan.data, axis=0))[inside])
    spacing = scan.grid.spacing[0]
    band = region & (blurred(beliefs[..., 0], scan.grid, 5.0) < 0.995)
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
        pieces, count = ndimage.label(own := labels == organ)
        members = pieces[own]
        sizes, support = np.bincount(members, minlength=count + 1), np.zeros(count + 1)
        np.maximum.at(support, members, atlas[own, organ])
        kept = (support > 0.6) | ((sizes == sizes.max()) & (support > 0.15))
        stray = own & ~kept[pieces]
        beliefs[stray, 0] += beliefs[stray, organ]
        beliefs[stray, organ] = 0
    return beliefs


def find_organs(
    scan: Image, atlas: np.ndarray, inside: np.ndarray, organs: Classifier, sampling: Sampling, options: PredictOptions
) -> np.ndarray:
    """Posteriors of the background and each organ, given their priors `atlas` on the scan's grid.

    The first round reads texture, which tells an organ's interior from its neighbours. But a window on a border holds
    both sides, so the second round reads intensity alone, with the first as part of its prior.
    """
    beliefs = np.zeros_like(atlas)
    beliefs[..., 0] = 1
    nearness = surroundings(atlas[..., 1:], scan.grid)
    region = inside & (nearness.sum(-1) > NEAR)
    if not region.any():
        return beliefs
    rows, nearness = sampling.rows(scan, region, organs.features), nearness[region]
    hood, prior = neighbours(region, scan.grid.spacing), atlas[region]
    current = prior**3 / (prior**3).sum(1, keepdims=True)
    for done, columns in enumerate([list(range(rows.shape[1])), [0]]):
        progress.step("Classifying organs", done, 3)
        if done:
            prior = (1 - FEEDBACK) * prior + FEEDBACK * blurred(beliefs, scan.grid, SHARP)[region]
        trained = [mixture.marginal(columns) for mixture in organs.mixtures]
        scores = _log_likelihoods(rows[:, columns], nearness, trained, current if options.adapt else None)
        beliefs[region] = current = mean_field(scores + log_probability(prior), hood, options.smoothing)
    progress.step("Classifying organs", 2, 3)
    return _without_strays(_refined(scan, beliefs, region) if options.refine else beliefs, atlas)
