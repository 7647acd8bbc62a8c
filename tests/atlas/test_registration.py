from dataclasses import replace

import numpy as np
import pytest

import probseg
from probseg.atlas import Search, affine, invert, register
from probseg.atlas.pyramid import pyramid
from probseg.space import Grid, Image
from probseg.space.resample import Transform, resample
from tests.atlas.shapes import CENTRES, body, centred, drawn, error, random_affine, ripple, world

GRID = centred()
TEMPLATE = drawn(GRID)
LOOSE = Search((6.0, 3.0), stiffness=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_an_affine_map_is_recovered(seed):
    truth = random_affine(seed)
    found = register(drawn(GRID, truth), TEMPLATE, LOOSE)
    assert error(found.transform.matrix, truth) < 0.6
    assert found.quality > 0.98


def test_origin_axis_order_unit_and_threads_do_not_matter():
    image = drawn(GRID, random_affine(0))
    with probseg.threads(1):
        plain = register(image, TEMPLATE).transform.matrix
    with probseg.threads(2):
        np.testing.assert_array_equal(register(image, TEMPLATE).transform.matrix, plain)
    shift = np.eye(4)
    shift[:3, 3] = 150
    grid = Grid(GRID.shape, shift @ GRID.affine[:, [2, 0, 1, 3]])[::-1, :, :]
    other = Image(1000 * image.data.transpose(2, 0, 1)[::-1] - 500, grid)
    assert error(register(other, TEMPLATE).transform.matrix @ shift, plain) < 0.05


def test_class_maps_fit_any_contrast_but_namesakes_must_agree():
    truth = random_affine(1)
    halves = lambda points: np.stack([body(points, CENTRES[:30]), body(points, CENTRES[30:])], -1)  # noqa: E731
    maps = Image(halves(world(GRID)), GRID, ("a", "b"))
    mixed = halves(world(GRID) @ truth[:3, :3].T + truth[:3, 3]) @ [-2.0, 1.0]
    assert error(register(Image(mixed, GRID), maps, LOOSE, starts=[np.eye(4)]).transform.matrix, truth) < 0.6
    negative = replace(TEMPLATE, data=-TEMPLATE.data)
    assert register(negative, TEMPLATE, Search(stiffness=10), starts=[np.eye(4)]).quality < 0.3


def test_the_best_start_finds_a_short_scan_with_holes_in_a_long_template():
    part = drawn(GRID[:, :, 24:36])
    part.data[10:14, 10:14] = np.nan
    starts = [np.eye(4) for _ in range(4)]
    for start, height in zip(starts, (-60, -30, 5, 500), strict=True):
        start[2, 3] = height
    found = register(part, TEMPLATE, starts=starts)
    assert error(found.transform.matrix, np.eye(4)) < 2
    assert found.overlap > 0.8
    assert register(part, TEMPLATE, starts=starts[-1:]).overlap == 0


@pytest.mark.parametrize("values", [np.random.default_rng(0).random(GRID.shape), np.full(GRID.shape, 7.0)])
def test_what_is_unlike_the_template_has_a_low_quality(values):
    assert register(Image(values, GRID), TEMPLATE).quality < 0.15


def test_the_slope_is_that_of_the_cost():
    levels = [pyramid(each, [3.0], 0.5)[3.0] for each in (drawn(centred((56, 56, 56))), TEMPLATE)]
    problem, matrix = affine.prepare(*levels, [[0]], 3.0), random_affine(2)

    def cost(entry, amount):
        update = np.eye(4)
        update.flat[entry] += amount
        return affine.evaluate(
            problem, matrix @ problem.centre @ update @ np.linalg.inv(problem.centre), np.eye(4), 1
        ).cost

    slow = np.array([(cost(entry, 0.01) - cost(entry, -0.01)) / 0.04 for entry in range(12)])
    np.testing.assert_allclose(
        affine.evaluate(problem, matrix, np.eye(4), 1).slope, slow, atol=0.05 * np.abs(slow).max()
    )


def test_a_warp_is_recovered_without_folding_and_can_be_undone():
    points = world(GRID)
    image = Image(body(points + ripple(points)), GRID)
    found = register(image, TEMPLATE, Search(warp_spacings=(6.0, 3.0))).transform
    places = Image(points, GRID, ("x", "y", "z"))
    there, solid = resample(places, GRID, found, fill=None), image.data > 0.5

    def miss(moved):
        return np.linalg.norm(moved.data - points - ripple(points), axis=-1)[solid].mean()

    assert miss(there) < 0.5 * miss(resample(places, GRID, Transform(found.matrix)))
    assert np.linalg.det(np.stack(np.gradient(there.data, axis=(0, 1, 2)), -1))[solid].min() > 0
    back = resample(there, GRID, invert(found, GRID))
    assert np.abs(back.data - points)[TEMPLATE.data > 0.5].max() < 0.3


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (Image(np.ones((8, 8)), Grid.regular((8, 8), 1)), "3-D"),
        (Image(np.ones((8, 8, 8)), Grid.regular((8, 8, 8))), "voxel size"),
        (Image(np.full(GRID.shape, np.nan), GRID), "finite"),
    ],
)
def test_what_cannot_be_registered_is_refused(image, cause):
    with pytest.raises(probseg.InputError, match=cause):
        register(image, TEMPLATE)
