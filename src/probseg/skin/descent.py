"""Fitting the network's weights by stochastic gradient descent."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from probseg.errors import FitError
from probseg.parallel import map_threads
from probseg.progress import step
from probseg.skin.augment import Example, training_views
from probseg.skin.network import Weights, forward, sigmoid

BLOCKS, BLOCK_VIEWS = 4, 4
"""A step sees this many blocks of views. Each block has its own generator, so threads change nothing."""

RATE, MOMENTUM, DECAY = 0.012, 0.9, 0.03


def loss_slope(log_odds: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The gradient of each view's cross-entropy plus its soft Dice loss, which makes small lesions count.

    The last axis of `truth` holds the lesion's cover and how far that is known.
    """
    lesion, known = truth[..., :1], truth[..., 1:]
    p = sigmoid(log_odds)
    axes, pixels = (1, 2, 3), p[0].size
    total = (known * (p + lesion)).sum(axes, keepdims=True) + 8
    dice = (2 * (known * p * lesion).sum(axes, keepdims=True) + 8) / total
    return known * ((p - lesion) / pixels + (dice - 2 * lesion) / total * p * (1 - p))


def _gradients(weights: Weights, examples: Sequence[Example], seed: tuple[int, ...]) -> dict[str, np.ndarray]:
    views, truths = zip(*training_views(examples, BLOCK_VIEWS, np.random.default_rng(seed)), strict=True)
    log_odds, backward = forward(weights, np.stack(views))
    gradients: dict[str, np.ndarray] = {}
    backward(loss_slope(log_odds, np.stack(truths)), gradients)
    return gradients


def _direction(gradient: np.ndarray) -> np.ndarray:
    """For a filter, the nearest matrix with equal singular values (the Muon rule); for a bias, a fixed length."""
    if gradient.ndim == 1:
        return 0.3 * gradient / (np.sqrt(np.square(gradient).mean()) + 1e-12)
    matrix = gradient.reshape(-1, gradient.shape[-1])
    wide = matrix.shape[0] < matrix.shape[1]
    tall = matrix.T if wide else matrix
    squares, axes = np.linalg.eigh(tall.T @ tall)
    even = tall @ (axes / np.sqrt(squares.clip(0) + 1e-5 * squares[-1] + 1e-24) @ axes.T)
    return (even.T if wide else even).reshape(gradient.shape)


def descend(start: Weights, examples: Sequence[Example], steps: int, seed: int, rate: float = RATE) -> Weights:
    """The weights after `steps` steps from `start`, at a rate that warms up and then falls to nothing."""
    weights = {name: values.astype(np.float32) for name, values in start.items()}
    velocity = {name: np.zeros_like(values) for name, values in weights.items()}
    for done in range(steps):
        seeds = [(seed, done, block) for block in range(BLOCKS)]
        parts = map_threads(partial(_gradients, weights, examples), seeds)
        gradients = {name: sum(part[name] for part in parts) for name in weights}
        length = float(np.sqrt(sum(np.square(gradient).sum() for gradient in gradients.values())))
        if not np.isfinite(length):
            raise FitError("Training diverged; check that each mask belongs to its photograph, or try another seed.")
        now = rate * min((done + 1) / 20, 1, 1.4 * (1 - done / steps))
        for name, values in weights.items():
            gradient = gradients[name] / (length + 1e-12)  # so that one odd batch does not fill the momentum
            velocity[name] = MOMENTUM * velocity[name] + gradient
            values -= now * (_direction(gradient + MOMENTUM * velocity[name]) + DECAY * values)
        step("Learning", done + 1, steps)
    return weights
