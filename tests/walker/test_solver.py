"""The solver against exact solutions, and each of its kernels against dense algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.segmentation import random_walker as scikit_walker

import probseg
from probseg.walker import multigrid
from probseg.walker.coarsen import coarsen
from probseg.walker.graph import Graph, multiply, remainder, sweep_down, sweep_up
from tests.walker.exact import exact_walk
from tests.walker.scenes import disc, scattered


def error(data, seeds, sigma, **options):
    walk = probseg.random_walker(data, seeds, sigma, **options)
    assert walk.convergence.converged
    return np.abs(np.asarray(walk.probabilities) - exact_walk(data, seeds, sigma)).max()


@given(st.lists(st.integers(1, 14), min_size=2, max_size=3), st.integers(1, 3), st.booleans(), st.integers(0, 99))
def test_any_shape_channels_spacing_exclusions_and_prior_match_the_exact_solution(shape, channels, masked, seed):
    rng = np.random.default_rng(seed)
    data, spacing = rng.normal(size=(*shape, channels)), rng.uniform(0.5, 3, len(shape))
    seeds = rng.choice([0, 1, 2, 3, -1 if masked else 0], shape, p=[0.7, 0.02, 0.02, 0.02, 0.24])
    seeds.flat[0] = 0
    prior = rng.dirichlet([0.3] * 3, shape)
    walk = probseg.random_walker(data, seeds, 0.5, spacing, -1, prior=prior, prior_weight=1e-3, tolerance=1e-5)
    assert np.abs(walk.probabilities.data - exact_walk(data, seeds, 0.5, spacing, 1e-3 * prior)).max() < 1e-5


@pytest.mark.parametrize("shape", [(120, 131), (20, 23, 24), (2, 4000)])
@pytest.mark.parametrize("sigma", [2, 0.3, 0.05])
@pytest.mark.parametrize("each", [1, 200])
def test_the_error_is_within_tolerance_at_any_contrast(shape, sigma, each):
    assert error(np.random.default_rng(1).normal(size=shape), scattered(shape, 3, each), sigma) <= 1e-3


def test_islands_without_seeds_take_the_average_of_their_shores():
    blobs = ndimage.gaussian_filter(np.random.default_rng(2).normal(size=(150, 150)), 2) > 0.05
    assert error(blobs * 100.0, scattered(blobs.shape, 2, 3), 1) <= 1e-3


def test_a_huge_region_that_hangs_on_by_the_floor_alone_is_right():
    data, seeds = np.zeros((600, 600)), np.zeros((600, 600), int)
    data[9, 9] = data[300, 300] = data[500, 90] = 1
    seeds[9, 9], seeds[300, 300], seeds[500, 90] = 1, 2, 2
    first = probseg.random_walker(data, seeds, 0.01).probabilities.data[..., 0]
    assert np.abs(first[seeds == 0] - 1 / 3).max() <= 1e-3


def test_a_winding_corridor_gives_a_straight_ramp():
    seeds = np.zeros((201, 200), int)
    seeds[1::4, :-1] = seeds[3::4, 1:] = -1
    seeds[0, 0], seeds[-1, -1] = 1, 2
    second = probseg.random_walker(np.zeros(seeds.shape), seeds).probabilities.data[..., 1]
    np.testing.assert_allclose(np.sort(second[seeds >= 0]), np.linspace(0, 1, (seeds >= 0).sum()), atol=1e-3)


def test_a_tighter_tolerance_is_met():
    data, seeds, _ = disc(0.3)
    assert error(data, seeds, 0.2, tolerance=1e-6) <= 1e-6 < error(data, seeds, 0.2, tolerance=0.1) <= 0.1


def test_running_out_of_iterations_is_reported(monkeypatch):
    monkeypatch.setattr(multigrid, "MOST_ITERATIONS", 2)
    walk = probseg.random_walker(*disc(0.3)[:2])
    assert not walk.convergence.converged and len(walk.convergence.trace) == 2
    assert [flag.code for flag in walk.flags] == ["not_converged"]


@pytest.mark.filterwarnings("ignore:The probability range")
@pytest.mark.parametrize(("shape", "spacing"), [((50, 61), None), ((40, 40), (1, 3)), ((12, 14, 9), (0.7, 0.7, 2.5))])
@pytest.mark.parametrize("beta", [10, 130, 3000])
@pytest.mark.parametrize("channels", [1, 3])
def test_scikit_images_exact_mode_agrees_through_beta(shape, spacing, beta, channels):
    data, seeds = np.random.default_rng(3).random((*shape, channels)), scattered(shape, 3, 4)
    seeds[5:8, 5:8] = -1
    theirs = scikit_walker(data, seeds, beta, "bf", spacing=spacing, channel_axis=-1, return_full_prob=True)
    ours = probseg.random_walker(data, seeds, (5 * data.std() * channels**0.5 / beta) ** 0.5, spacing, -1)
    assert np.abs(ours.probabilities.data - np.moveaxis(theirs, 0, -1)).max() <= 1e-3


@pytest.mark.parametrize("each", [2, 5000])
def test_real_images_at_scikit_images_beta(data, each):
    photograph = probseg.load(min((data / "skin/validation/images").iterdir())).data[50:300, 100:400].mean(axis=-1)
    scan = probseg.load(data / "ct/totalseg/image.nii.gz").data[40:66, 40:66, 50:74].astype(float)
    for image in (photograph, photograph / 255, scan):
        assert error(image, scattered(image.shape, 2, each), (5 * image.std() / 130) ** 0.5) <= 1e-3


@pytest.fixture
def graph():
    """A random graph whose weights span six decades, and its dense matrix."""
    rng, size = np.random.default_rng(4), 400
    upper = np.triu(10 ** rng.uniform(-6, 0, (size, size)) * (rng.random((size, size)) < 0.02), 1).astype(np.float32)
    rows, columns = np.nonzero(upper)
    ground = (10 ** rng.uniform(-8, 0, size)).astype(np.float32)
    starts = np.searchsorted(rows, np.arange(size + 1)).astype(np.uint32)
    found = Graph(starts, columns.astype(np.uint32), upper[rows, columns], ground)
    return found, dense(found)


def dense(graph):
    weights = np.zeros((graph.size, graph.size))
    for i in range(graph.size):
        for edge in range(graph.starts[i], graph.starts[i + 1]):
            assert graph.ends[edge] > i
            weights[[i, graph.ends[edge]], [graph.ends[edge], i]] += graph.weights[edge]
    return np.diag(graph.ground + weights.sum(axis=1)) - weights


def test_the_product_is_the_matrix_product(graph):
    (graph, matrix), x, out = graph, np.random.default_rng(5).normal(size=400), np.empty(400)
    assert multiply(*graph, x, out) == pytest.approx(x @ matrix @ x)
    np.testing.assert_allclose(out, matrix @ x, atol=1e-12)


def test_the_coarse_graph_is_the_galerkin_product(graph):
    graph, matrix = graph
    parents, coarse = coarsen(graph, matrix.diagonal())
    spread = np.eye(coarse.size + 1)[parents, :-1]
    assert 0 < coarse.size <= graph.size / 3 and spread.sum(axis=0).min() >= 1
    np.testing.assert_allclose(dense(coarse), spread.T @ matrix @ spread, rtol=1e-5, atol=1e-14)


def test_the_sweeps_are_gauss_seidel(graph):
    (graph, matrix), rng = graph, np.random.default_rng(6)
    level = multigrid.build_hierarchy(graph).levels[0]
    spread = np.eye(level.parents.max() + 1)[level.parents]
    rhs, (x, work), coarse = rng.normal(size=400), np.empty((2, 400)), np.empty(spread.shape[1])
    sweep_down(*level, rhs, x, work, coarse)
    np.testing.assert_allclose(x, np.linalg.solve(np.triu(matrix), rhs))
    np.testing.assert_allclose(coarse, spread.T @ (rhs - matrix @ x), atol=1e-8)
    corrected = x + spread @ coarse
    sweep_up(*level, rhs, x, work, coarse)
    np.testing.assert_allclose(x, corrected + np.linalg.solve(np.tril(matrix), rhs - matrix @ corrected))
    expected = rhs - 1.5 * matrix @ x
    remainder(*graph.edges, work, 1.5, rhs)
    np.testing.assert_allclose(rhs, expected, atol=1e-8)


def test_the_cycle_is_symmetric_and_close_to_the_inverse(graph, monkeypatch):
    graph, matrix = graph
    monkeypatch.setattr(multigrid, "DIRECT", 10)
    hierarchy, columns = multigrid.build_hierarchy(graph), np.empty((400, 400))
    assert len(hierarchy.levels) > 1
    for unit, column in zip(np.eye(400), columns, strict=True):
        multigrid.cycle(hierarchy, multigrid.workspace(hierarchy), unit, column, np.empty(400))
    np.testing.assert_allclose(columns, columns.T, rtol=1e-6, atol=1e-9)
    spectrum = np.linalg.eigvals(columns @ matrix).real
    assert spectrum.min() > 1 / multigrid.SAFETY and spectrum.max() < 1.1
