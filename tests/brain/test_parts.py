"""The pieces of the tissue model, each against a slow twin or a known answer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from probseg.brain.bias import basis
from probseg.brain.denoise import guided_average, noise_level
from probseg.brain.levels import Levels, upper_fraction
from probseg.brain.nuclei import template_lean
from probseg.brain.variation import conditional_mean
from probseg.brain.voxels import _expand
from probseg.space import Grid
from probseg.space.resample import sample
from probseg.stats import Mixture


@pytest.mark.parametrize("spacing", [(1, 1, 1), (1, 1.5, 3)])
def test_the_guided_average_matches_its_twin(spacing):
    rng = np.random.default_rng(0)
    mask = rng.random((7, 6, 9)) < 0.8
    values, guide = rng.random((2, *mask.shape), np.float32) * mask
    steps = np.argwhere(mask)[:, None] - np.argwhere(mask)
    squares = ((steps * spacing) ** 2).sum(-1)
    likeness = np.maximum(1 - (guide[mask][:, None] - guide[mask]) ** 2 / (4 * 0.3**2), 0) ** 4
    weights = likeness * np.exp(-squares / (2 * 1.4**2)) * (squares <= 6.5)
    found = guided_average(values, guide, mask, np.array(spacing, float), 0.3, 1.4)
    np.testing.assert_allclose(found[mask], weights @ values[mask] / weights.sum(1), atol=1e-5)
    assert not found[~mask].any()


@pytest.mark.parametrize("copies", [1, 2])
def test_noise_is_measured_across_edges_and_in_upsampled_scans(copies):
    rng = np.random.default_rng(0)
    values = 100.0 * (ndimage.gaussian_filter(rng.normal(size=(96,) * 3), 4) > 0) + rng.normal(0, 5, (96,) * 3)
    values = np.kron(values, np.ones((copies,) * 3))
    assert noise_level(values, np.ones(values.shape, bool), np.ones(3) / copies) == pytest.approx(5, rel=0.05)


def test_expanding_the_cells_is_linear_interpolation():
    rng = np.random.default_rng(0)
    fields, mask = rng.random((4, 4, 4, 2), np.float32), rng.random((6, 6, 6)) < 0.7
    places = np.sort(rng.uniform(0, 2.99, (3, 6)))
    out = np.empty((2, mask.sum()), np.float32)
    _expand(out, fields, mask, places.astype(np.intp), (places % 1).astype(np.float32))
    points = [along[index] for along, index in zip(places, np.nonzero(mask), strict=True)]
    np.testing.assert_allclose(
        out, [ndimage.map_coordinates(fields[..., k], points, order=1) for k in (0, 1)], atol=1e-6
    )


def test_the_field_on_the_grid_is_the_one_fitted_at_the_sample():
    grid, rng = Grid.regular((9, 8, 7), (20, 15, 10)), np.random.default_rng(0)
    terms = basis(grid, np.argwhere(np.ones(grid.shape)), 3)
    coefficients = rng.normal(0, 0.05, len(terms.powers)).astype(np.float32)
    np.testing.assert_allclose(np.log(terms.field(coefficients).over().ravel()), coefficients @ terms.values, atol=1e-5)


def test_each_class_has_a_density_that_integrates_to_one():
    levels = Levels(np.array([[1.0], [4.0], [6.0]]), np.array([[0.3], [0.4], [0.2]]))
    np.testing.assert_allclose(levels.densities(np.arange(-2, 9, 0.01), True).sum(1) * 0.01, 1, atol=1e-3)


@given(st.floats(0.02, 1))
def test_the_fraction_rises_evenly_about_one_half(blur):
    shares = upper_fraction(np.linspace(-2, 3, 641), blur)
    assert (np.diff(shares) >= 0).all()
    assert 0 <= shares[0] < 0.5
    np.testing.assert_allclose(shares + shares[::-1], 1, atol=0.005)


def test_one_gaussians_conditional_mean_is_the_regression_plane():
    rng = np.random.default_rng(0)
    positions = rng.normal(0, 30, (200, 3))
    rows = np.column_stack([positions, positions @ (0.1, -0.2, 0.3) + rng.normal(5, 1, 200)])
    design = np.column_stack([positions, np.ones(200)])
    mixture = Mixture(np.ones(1), rows.mean(0)[None], np.cov(rows.T)[None])
    np.testing.assert_allclose(conditional_mean(mixture, positions), design @ np.linalg.lstsq(design, rows[:, 3])[0])


def test_the_lean_marks_both_thalami_and_the_pons_but_not_the_cortex():
    lean = template_lean()
    points = np.array([(12, -18, 7, 1), (-12, -18, 7, 1), (0, -28, -33, 1), (39, -15, 36, 1)])
    assert sample(lean, (points @ np.linalg.inv(lean.grid.affine).T)[:, :3]).ravel() == pytest.approx([-1, -1, 1, 0])
