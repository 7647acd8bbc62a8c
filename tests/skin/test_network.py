import numpy as np
import pytest
from scipy import ndimage

from probseg.skin import network
from probseg.skin.descent import loss_slope
from probseg.skin.lda import SIGMAS, filter_bank
from probseg.skin.views import channels


def test_a_filter_layer_is_a_sum_of_correlations():
    rng = np.random.default_rng(0)
    x, taps, bias = rng.normal(size=(2, 5, 7, 3)), rng.normal(size=(9, 3, 4)), rng.normal(size=4)
    found = network._linear("a")({"a": taps, "a_bias": bias}, x)[0]
    for view, out in np.ndindex(2, 4):
        parts = [ndimage.correlate(x[view, ..., c], taps[:, c, out].reshape(3, 3), mode="constant") for c in range(3)]
        np.testing.assert_allclose(found[view, ..., out], sum(parts) + bias[out], atol=1e-12)


def plain_loss(log_odds, truth):
    total = 0
    for z, (lesion, known) in zip(log_odds[..., 0], np.moveaxis(truth, -1, 1), strict=True):
        p = 1 / (1 + np.exp(-z))
        total -= np.mean(known * (lesion * np.log(p) + (1 - lesion) * np.log(1 - p)))
        total -= (2 * np.sum(known * p * lesion) + 8) / (np.sum(known * (p + lesion)) + 8)
    return total


def test_every_gradient_matches_finite_differences():
    rng = np.random.default_rng(1)
    weights = {name: values.astype(float) for name, values in network.initial_weights(2, rng).items()}
    x, truth = rng.normal(size=(2, 32, 16, 2)), rng.random((2, 32, 16, 2))
    log_odds, backward = network.forward(weights, x)
    gradients = {}
    backward(loss_slope(log_odds, truth), gradients)
    for name, values in weights.items():
        nudge = 1e-7 * rng.normal(size=values.shape)
        up, down = (plain_loss(network.forward(weights | {name: values + s * nudge}, x)[0], truth) for s in (1, -1))
        assert (up - down) / 2 == pytest.approx(np.sum(gradients[name] * nudge), rel=1e-3, abs=1e-14), name


def test_the_filter_bank_holds_gaussians_and_their_laplacians():
    plane = np.random.default_rng(2).normal(size=(64, 64, 2)).astype(np.float32)
    bank = filter_bank(plane)
    for index, sigma in enumerate(SIGMAS):
        blurred = ndimage.gaussian_filter(plane[..., 0], sigma, mode="mirror")
        np.testing.assert_allclose(bank[..., 2 * index], blurred, atol=1e-3)
        laplacian = sigma**2 * ndimage.laplace(blurred, mode="mirror")
        np.testing.assert_allclose(bank[..., 2 * (len(SIGMAS) + index)], laplacian, atol=1e-3)


def test_relative_channels_discount_a_colour_cast():
    view = np.full((128, 128, 3), (210.0, 170, 150))
    view[40:80, 30:90] = (130, 90, 70)
    plain, cast = (channels((view * gains).astype(np.uint8)) for gains in (1, (1.15, 1, 0.8)))
    assert np.abs(plain - cast)[..., :4].max() < 0.15 < np.abs(plain - cast)[..., 5:8].max()
