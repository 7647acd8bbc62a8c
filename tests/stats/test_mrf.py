"""The Potts field against a slow, obvious twin."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.special import softmax

import probseg
from probseg.stats.mrf import icm, mean_field, neighbours


def problem(seed, shape=(11, 6, 5), classes=4):
    rng = np.random.default_rng(seed)
    mask = rng.random(shape) < 0.8
    return mask, rng.uniform(0.5, 3, len(shape)), rng.normal(size=(mask.sum(), classes)).astype("f4")


def coupling(mask, spacing):
    """The weight between every two voxels."""
    steps = np.abs(np.argwhere(mask)[:, None] - np.argwhere(mask))
    return (steps.sum(-1) == 1) * (steps @ (spacing.min() / spacing))


def slow_relax(scores, mask, spacing, strength, sweeps, decide):
    weights, beliefs = coupling(mask, spacing), decide(scores)
    colours = np.argwhere(mask).sum(1) % 2
    for _ in range(sweeps):
        for colour in (0, 1):
            beliefs[colours == colour] = decide(scores + strength * weights @ beliefs)[colours == colour]
    return beliefs


@pytest.mark.parametrize("shape", [(11, 6, 5), (9, 8)])
@pytest.mark.parametrize("seed", range(3))
def test_both_solvers_match_their_twins(seed, shape):
    mask, spacing, scores = problem(seed, shape)
    hood = neighbours(mask, spacing)
    soft = slow_relax(scores, mask, spacing, 0.7, 3, lambda rows: softmax(rows, axis=1))
    hard = slow_relax(scores, mask, spacing, 0.7, 3, lambda rows: np.eye(4)[rows.argmax(1)])
    np.testing.assert_allclose(mean_field(scores, hood, 0.7, 3), soft, atol=1e-5)
    np.testing.assert_array_equal(icm(scores, hood, 0.7, 3), hard)


@pytest.mark.parametrize("seed", range(3))
def test_icm_never_raises_the_energy(seed):
    mask, spacing, scores = problem(seed)
    hood, weights = neighbours(mask, spacing), coupling(mask, spacing)
    labels, energies = None, []
    for sweeps in (0, 1, 1, 1, 1):
        labels = icm(scores, hood, 1.5, sweeps, labels)
        energies.append(-(scores * labels).sum() - 1.5 * (labels * (weights @ labels)).sum() / 2)
    assert energies[-1] < energies[0]
    assert all(after <= before + 1e-4 for before, after in pairwise(energies))


def test_a_forbidden_class_stays_at_zero():
    mask, spacing, scores = problem(0)
    scores[::2, 0] = -np.inf
    posteriors = mean_field(scores, neighbours(mask, spacing), 2.0)
    assert not posteriors[::2, 0].any()
    np.testing.assert_allclose(posteriors.sum(1), 1, atol=1e-5)


def test_the_thread_count_changes_nothing():
    mask, spacing, scores = problem(1, (40, 9, 9))
    results = []
    for count in (1, 3):
        with probseg.threads(count):
            results.append(mean_field(scores, neighbours(mask, spacing), 1.0))
    np.testing.assert_array_equal(*results)
