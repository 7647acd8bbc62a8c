from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from probseg import Grid, Image
from probseg.space.resample import Transform, resample
from probseg.texture.model.grids import upright
from probseg.texture.model.intensity import Scale, outline, standardised
from probseg.texture.model.matching import BLOCK, WIDTH, block_costs, match
from probseg.texture.model.measuring import measure
from probseg.texture.model.placement import place, tissue_shares
from tests.texture.model.abdomens import abdomen


@given(st.integers(0, 999), st.tuples(*[st.integers(1, 2)] * 3), st.integers(1, 3))
def test_block_costs_agree_with_slices(seed, count, moves):
    rng, shape = np.random.default_rng(seed), BLOCK * np.array(count)
    fixed, moving = rng.random((*shape, WIDTH), np.float32), rng.random((*(shape + moves - 1), WIDTH), np.float32)
    costs = np.empty((*count, moves**3), np.float32)
    block_costs(fixed.reshape(*fixed.shape[:2], -1), moving.reshape(*moving.shape[:2], -1), moves, costs)
    for number, move in enumerate(product(range(moves), repeat=3)):
        difference = np.abs(fixed - moving[tuple(map(slice, move, move + shape))]).sum(-1)
        blocks = difference.reshape(count[0], BLOCK, count[1], BLOCK, count[2], BLOCK).mean((1, 3, 5))
        np.testing.assert_allclose(costs[..., number], blocks, rtol=1e-4)


def test_a_stretch_of_body_is_found_in_a_longer_moved_and_larger_one():
    scale = Scale("ct", (-150, 250))
    image, labels = abdomen(0)
    long_image, truth = abdomen(0, heights=(-330.0, 200.0))
    move = np.diag([1.15, 1.08, 1.1, 1])
    move[:3, 3] = 40, -300, 500
    grid = Grid(truth.grid.shape, move @ truth.grid.affine)
    scan, template = outline(Image(long_image.data, grid), scale), outline(image, scale)

    def agreement(transform: Transform):
        return np.mean((resample(labels, grid, transform).data == truth.data)[truth.data > 0])

    start = place(tissue_shares(scan), template)
    matched = agreement(match(scan, template, template.grid, start))
    assert 0.7 < agreement(start) < matched
    assert matched > 0.9


@given(st.tuples(*[st.sampled_from([0.4, 0.7, 1.0, 2.5])] * 3))
def test_a_ramp_keeps_its_place_on_the_working_grid(spacing):
    def ramp(grid):
        return (np.moveaxis(np.indices(grid.shape), 0, -1) @ grid.affine[:3, :3].T + grid.affine[:3, 3]) @ (1, 2, 3)

    fine = Grid.regular(np.ceil(31 / np.array(spacing)).astype(int), spacing)
    grid = upright(fine, 3.0)[2:-2, 2:-2, 2:-2]
    found = standardised(Image(ramp(fine), fine), Scale("ct", (-150, 250)), grid)
    np.testing.assert_allclose(found.data[1:-1, 1:-1, 1:-1], ramp(grid)[1:-1, 1:-1, 1:-1], atol=0.7)


def test_an_ellipsoid_is_measured_in_millimetres():
    grid = Grid.regular((60, 40, 12), (0.7, 0.7, 2.5))
    offsets = np.moveaxis(np.indices(grid.shape), 0, -1) * grid.spacing - (21, 14, 14)
    size = measure(np.linalg.norm(offsets / (18, 10, 10), axis=-1) < 1, grid)
    found = [size[key] for key in ("volume_ml", "diameter_mm", "x_mm", "z_mm")]
    np.testing.assert_allclose(found, [4 / 3 * np.pi * 1.8, 36, 21, 14], rtol=0.03)
