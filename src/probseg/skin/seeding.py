"""From a probability to the walker's answer: seeds from a mixture on its histogram."""

import numpy as np

from probseg.segmentation import Histogram, Segmentation
from probseg.skin.views import hairless_colour
from probseg.stats import fit_mixture
from probseg.walker import random_walker

LESION, SKIN = 1, 2
SEED_NAMES = {LESION: "lesion", SKIN: "skin"}

BINS = 64
STEEPNESS, SIGMA, PRIOR_WEIGHT = 3.0, 0.3, 0.1


def place_seeds(probability: np.ndarray) -> tuple[np.ndarray, Histogram]:
    """Seeds, and the three Gaussians on the probability's histogram that placed them.

    The outer two stand for certain skin and certain lesion. Each seeds up to two deviations from its mean, and never
    nearer to even odds than 1 to 4.
    """
    centres = (np.arange(BINS) + 0.5) / BINS
    observed = np.histogram(probability, BINS, (0, 1))[0] * BINS / probability.size
    mixture = fit_mixture(centres, 3, observed, iterations=20, ridge=1e-3)
    order = np.argsort(mixture.means[:, 0])
    means, reach = mixture.means[order, 0], 2 * np.sqrt(mixture.covariances[order, 0, 0]) + 1 / BINS
    shares = mixture.responsibilities(centres)[:, order] * np.exp(mixture.log_density(centres))[:, None]
    kinds = np.where(means < 0.2, "skin", np.where(means > 0.8, "lesion", "uncertain"))
    fitted = {str(kind): shares[:, kinds == kind].sum(axis=1).tolist() for kind in dict.fromkeys(kinds)}
    histogram = Histogram("lesion probability", centres.tolist(), observed.tolist(), fitted)
    low, high = min(means[0] + reach[0], 0.2), max(means[-1] - reach[-1], 0.8)
    return (LESION * (probability >= high) + SKIN * (probability <= low)).astype(np.uint8), histogram


def border_guide(rgb: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """What the walker sees: colour along the line from this skin to this lesion, steepest at the border's own colour.

    In plain colour the strongest edges lie inside the lesion, round its darkest parts, and would draw the border in.
    """
    colour = hairless_colour(rgb)
    doubt = probability * (1 - probability) + 1e-4
    weights = np.stack([doubt * (probability < 0.3), doubt * (probability > 0.7), doubt**2]).reshape(3, -1)
    if not weights.any(axis=1).all():
        return np.zeros_like(probability)
    skin, lesion, border = weights @ colour.reshape(-1, 3) / weights.sum(axis=1, keepdims=True)
    axis = lesion - skin
    return np.tanh(STEEPNESS * (colour - border) @ axis / (axis @ axis + 1e-6))


def walk(rgb: np.ndarray, probability: np.ndarray, seeds: np.ndarray) -> Segmentation:
    """The random walker, with the probability as its prior. Its first channel is the lesion."""
    prior = np.dstack([probability, 1 - probability])
    return random_walker(border_guide(rgb, probability), seeds, SIGMA, prior=prior, prior_weight=PRIOR_WEIGHT)
