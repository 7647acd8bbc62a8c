"""Seeded, class-balanced sampling."""

from collections.abc import Iterable

import numpy as np


def sample_rows(
    labels: np.ndarray, classes: Iterable[int], count: int, rng: np.random.Generator
) -> dict[int, tuple[np.ndarray, int]]:
    """For each class, up to `count` ascending indices into `labels.ravel()`, and how many it has in all.

    The totals let the caller restore the true class priors after balanced sampling.
    """
    flat = labels.ravel()
    samples = {}
    for value in classes:
        members = np.flatnonzero(flat == value)
        chosen = members if members.size <= count else np.sort(rng.choice(members, count, replace=False))
        samples[value] = chosen, members.size
    return samples
