"""Geometry, which needs no viewer."""

from itertools import permutations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from probseg.napari import view
from probseg.space import Grid


@st.composite
def grids(draw, oblique=True):
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    axes = np.eye(3)[:, draw(st.sampled_from(list(permutations(range(3)))))] * rng.choice([-1, 1], 3)
    if oblique:
        axes = Rotation.from_rotvec(rng.normal(0, 0.4, 3)).as_matrix() @ axes @ [[1, 0, 0], [0, 1, 0.3], [0, 0, 1]]
    affine = np.eye(4)
    affine[:3] = np.c_[axes * rng.uniform(0.4, 5, 3), rng.normal(0, 100, 3)]
    return Grid(tuple(rng.integers(3, 8, 3)), affine)


def numbered(grid):
    return np.arange(np.prod(grid.shape)).reshape(grid.shape)


def world(grid):
    """Where the viewer puts each of the grid's voxels."""
    placed, indices = view.placement(grid), view.view_indices(np.argwhere(np.ones(grid.shape)), grid)
    return (np.transpose(indices) * placed["scale"] + placed["translate"]).reshape(*grid.shape, 3)


@given(grids())
def test_voxels_come_back_from_the_viewer_where_they_were(grid):
    data = numbered(grid)
    shown = view.turned(data, grid).data
    assert np.array_equal(view.turned_back(shown.copy(), grid), data)
    assert np.array_equal(shown[view.view_indices(np.argwhere(data >= 0), grid)], data.ravel())


@given(grids(oblique=False))
def test_an_upright_scan_is_at_its_true_place_towards_feet_back_and_left(grid):
    right, front, top = np.moveaxis(
        np.indices(grid.shape).transpose(1, 2, 3, 0) @ grid.affine[:3, :3].T + grid.affine[:3, 3], -1, 0
    )
    assert np.allclose(world(grid), np.stack([-top, -front, -right], -1))


@given(grids())
def test_a_flipped_crop_of_an_oblique_scan_lies_on_it(grid):
    region = (slice(1, None), slice(None, 0, -1), slice(2, None))
    assert np.allclose(world(grid[region]), world(grid)[region])


def test_a_layer_from_elsewhere_is_not_turned():
    grid = view.assumed_grid((3, 4, 5), np.array([5.0, 1, 2]))
    assert np.array_equal(view.turned(numbered(grid), grid).data, numbered(grid))
    assert grid.spacing.tolist() == [5, 1, 2]
