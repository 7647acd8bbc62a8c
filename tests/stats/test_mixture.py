import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

import probseg
from probseg.stats import Mixture, fit_mixture, log_sum, posterior, sample_rows

seeds = st.integers(0, 10_000)


def clouds(seed, count=400):
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.normal(size=(count, 3)) @ rng.normal(size=(3, 3)) + 15 * k for k in range(3)])


def test_density_and_responsibilities_match_scipy():
    rows = clouds(0, 3000)
    mixture = fit_mixture(rows, 4)
    parts = zip(mixture.weights, mixture.means, mixture.covariances, strict=True)
    joint = np.array([np.log(w) + multivariate_normal(m, c).logpdf(rows) for w, m, c in parts]).T
    np.testing.assert_allclose(mixture.log_density(rows), logsumexp(joint, 1), rtol=1e-7)
    np.testing.assert_allclose(mixture.responsibilities(rows), softmax(joint, 1), atol=1e-8)
    assert mixture.log_density(rows[:0]).shape == (0,)


def test_fit_is_as_good_as_scikit_learn():
    rows = clouds(1)
    reference = GaussianMixture(3, random_state=0).fit(rows).score(rows)
    assert fit_mixture(rows, 3, ridge=1e-9).log_density(rows).mean() > reference - 0.01


@given(seeds)
def test_weights_act_as_repeats(seed):
    rows = clouds(seed, 50)
    repeats = np.random.default_rng(seed).integers(0, 4, len(rows))
    weighted, repeated = fit_mixture(rows, 2, repeats), fit_mixture(np.repeat(rows, repeats, 0), 2)
    np.testing.assert_allclose(weighted.log_density(rows), repeated.log_density(rows), rtol=1e-5)


@given(seeds)
def test_units_do_not_matter(seed):
    rows, scale = clouds(seed, 50), np.array([1e-4, 1, 1e4])
    plain, scaled = fit_mixture(rows, 3), fit_mixture(rows * scale, 3)
    np.testing.assert_allclose(plain.log_density(rows), scaled.log_density(rows * scale), rtol=1e-5)


def test_degenerate_rows_give_a_proper_mixture_or_a_clear_error():
    mixture = fit_mixture(np.full(20, 0.1), 3)
    assert len(mixture.weights) == 1 and mixture.covariances[0, 0, 0] > 1e-6
    with pytest.raises(probseg.FitError, match="finite"):
        fit_mixture(np.array([1, np.nan]), 1)


def test_marginal_integrates_the_other_columns():
    mixture = Mixture(np.array([0.3, 0.7]), np.array([[0.0, 1], [2, -1]]), np.array([[[1, 0.5], [0.5, 1]]] * 2))
    other = np.linspace(-10, 10, 2001)
    joint = np.exp(mixture.log_density(np.column_stack([np.full(other.size, 0.7), other])))
    assert np.exp(mixture.marginal([0]).log_density(np.array([0.7]))) == pytest.approx(np.trapezoid(joint, other))


def test_bayes_survives_extremes():
    scores = np.array([[1e4, 1e4 - np.log(3)], [-np.inf, -2e4], [-np.inf, -np.inf]])
    np.testing.assert_allclose(posterior(scores), [[0.75, 0.25], [0, 1], [0, 0]])
    np.testing.assert_allclose(log_sum(scores), [1e4 + np.log(4 / 3), -2e4, -np.inf])


def test_sampling_is_balanced_and_keeps_the_totals():
    labels = np.repeat([0, 5], [1000, 7])
    samples = sample_rows(labels, [0, 5, 9], 50, np.random.default_rng(0))
    assert [(len(set(chosen)), total) for chosen, total in samples.values()] == [(50, 1000), (7, 7), (0, 0)]
    assert all((labels[chosen] == value).all() for value, (chosen, _) in samples.items())
