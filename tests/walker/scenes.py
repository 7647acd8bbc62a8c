"""Small seeded images for the walker's tests."""

import numpy as np


def disc(noise=0.1, size=64, values=(1, 2)):
    """A bright disc on a dark ground, a patch of seeds in each, and the disc's mask."""
    rows, columns = np.indices((size, size)) / size
    truth = (rows - 0.5) ** 2 + (columns - 0.55) ** 2 < 0.3**2
    seeds = np.zeros((size, size), int)
    seeds[size // 2 : size // 2 + 3, size // 2 : size // 2 + 3], seeds[2:5, 2:5] = values
    return truth + np.random.default_rng(0).normal(0, noise, truth.shape), seeds, truth


def scattered(shape, classes, each, seed=0):
    """`each` single seeds of every class, at random."""
    seeds = np.zeros(shape, int)
    places = np.random.default_rng(seed).choice(seeds.size, classes * each, replace=False)
    seeds.flat[places] = np.arange(classes * each) % classes + 1
    return seeds
