import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import probseg
from probseg.space import Grid, Image, LabelMap, align, canonical
from probseg.space.resample import Transform, grid_at, resample, smooth


def oblique(rng, shape, spacing):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_rotvec(rng.normal(size=3)).as_matrix() * spacing
    affine[:3, 3] = -affine[:3, :3] @ np.divide(shape, 2)
    return Grid(shape, affine)


def points(grid):
    return np.indices(grid.shape).reshape(3, -1).T @ grid.affine[:3, :3].T + grid.affine[:3, 3]


def indices(grid, world):
    return np.linalg.solve(grid.affine[:3, :3], (world - grid.affine[:3, 3]).T)


def slow_read(data, at, order=1):
    return ndimage.map_coordinates(data, at, order=order, mode="nearest")


@pytest.mark.parametrize("seed", range(4))
def test_images_and_labels_match_scipy_through_a_warp(seed):
    rng = np.random.default_rng(seed)
    source, target, knots = oblique(rng, (9, 11, 7), (1, 2, 3)), oblique(rng, (8, 6, 10), 2), oblique(rng, (3, 4, 3), 5)
    data = np.asarray(rng.normal(size=(*source.shape, 2)), order="CF"[seed % 2])[::-1]
    labels = rng.choice([3, 7, 2**40 + 1], source.shape)
    moves = Image(rng.normal(size=(*knots.shape, 3)), knots, ("x", "y", "z"))
    matrix = oblique(rng, (1, 1, 1), 1.1).affine
    world = points(target)
    world += np.stack([slow_read(moves.data[..., axis], indices(knots, world)) for axis in range(3)], axis=1)
    at = indices(source, world @ matrix[:3, :3].T + matrix[:3, 3])
    inside = ((at.T > -0.5) & (np.subtract(source.shape, 0.5) > at.T)).all(axis=1)
    assert 0 < inside.mean() < 1

    moved = resample(Image(data, source, ("a", "b")), target, Transform(matrix, moves), fill=-9, antialias=False)
    np.testing.assert_allclose(moved.channel("b").ravel(), np.where(inside, slow_read(data[..., 1], at), -9), atol=1e-4)
    moved = resample(LabelMap(labels, source, {3: "a"}), target, Transform(matrix, moves))
    np.testing.assert_array_equal(moved.data.ravel(), np.where(inside, slow_read(labels, at, order=0), 0))
    assert moved.names == {3: "a"}


@pytest.mark.parametrize("channels", [(), ("a", "b")])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 0, 2)])
def test_a_grid_with_parallel_axes_matches_scipy(order, channels):
    rng = np.random.default_rng(0)
    source = oblique(rng, (9, 11, 7), (1, 2, 3))
    target = source.stepped((-1.21, 11.4, 2), (30, 9, 4), (0.37, -1.6, 1)).transposed(order)
    data = np.asfortranarray(rng.integers(0, 99, source.shape + (2,) * bool(channels)))
    at = indices(source, points(target))
    inside = ((at.T > -0.5) & (np.subtract(source.shape, 0.5) > at.T)).all(axis=1)
    expected = slow_read(1.0 * (data[..., 1] if channels else data), at)
    for fill in (None, -9):
        moved = resample(Image(data, source, channels), target, fill=fill, antialias=False)
        found = moved.channel("b") if channels else moved.data
        np.testing.assert_allclose(found.ravel(), np.where(inside | (fill is None), expected, -9), atol=1e-4)
    labels = rng.choice([3, 7, 2**40 + 1], source.shape)
    moved = resample(LabelMap(labels, source), target)
    np.testing.assert_array_equal(moved.data.ravel(), np.where(inside, slow_read(labels, at, order=0), 0))


def test_interpolation_leaves_an_even_region_exactly_even():
    image = Image(np.full((70, 80, 90), 1025, "i2"), Grid.regular((70, 80, 90), (1.1, 1.3, 2)))
    assert (resample(image, grid_at(image.grid, 0.9), fill=None).data == 1025).all()


def test_a_very_long_axis_is_smoothed_and_shrunk():
    ramp = np.arange(200_000.0).reshape(1, 1, -1)
    image = Image(ramp, Grid.regular(ramp.shape, 1))
    np.testing.assert_allclose(smooth(image, 2).data[..., 6:-6], ramp[..., 6:-6], rtol=1e-5)
    np.testing.assert_allclose(resample(image, grid_at(image.grid, 4)).data, ramp[..., ::4] + 1.5, rtol=1e-5)


@pytest.mark.parametrize("shape", [(12, 18, 24), (12, 18), (90, 81, 72)])
def test_shrinking_takes_box_means(shape):
    data = np.random.default_rng(0).integers(0, 99, shape)
    image = Image(data, Grid.regular(shape, 1))
    boxes = data.reshape([part for length in shape for part in (length // 3, 3)])
    expected = boxes.mean(axis=tuple(range(1, boxes.ndim, 2)))
    np.testing.assert_allclose(resample(image, grid_at(image.grid, 3)).data, expected, rtol=1e-5)


def test_shrinking_does_not_depend_on_axis_order():
    affine = np.array([[0, 0, -1.1, 9], [0.7, 0, 0, 5], [0, -2, 0, 1], [0, 0, 0, 1]])
    image = Image(np.random.default_rng(0).random((23, 10, 17)), Grid((23, 10, 17), affine))
    small, turned = (resample(each, grid_at(each.grid, 2.6)) for each in (image, canonical(image)))
    np.testing.assert_allclose(align(turned, small.grid).data, small.data, atol=1e-5)


def test_smoothing_is_a_gaussian_in_millimetres():
    data = np.random.default_rng(0).random((20, 14, 9))
    blur = lambda values: ndimage.gaussian_filter(values, (2, 1, 2 / 3), mode="constant", truncate=3)  # noqa: E731
    result = smooth(Image(data, Grid.regular(data.shape, (1, 2, 3))), 2)
    np.testing.assert_allclose(result.data, blur(data) / blur(np.ones_like(data)), atol=1e-5)


def test_a_missing_voxel_stays_one_voxel_on_its_own_grid():
    data = np.ones((4, 4, 4))
    data[2, 2, 2] = np.nan
    image = Image(data, Grid.regular(data.shape, 1))
    np.testing.assert_array_equal(resample(image, image.grid).data, data)


def test_threads_do_not_change_the_result():
    rng = np.random.default_rng(0)
    image = Image(rng.random((60, 60, 60)), oblique(rng, (60, 60, 60), 1))
    target = oblique(rng, (55, 55, 55), 1.2)
    with probseg.threads(1):
        one = resample(image, target)
    with probseg.threads(2):
        np.testing.assert_array_equal(resample(image, target).data, one.data)


@pytest.mark.parametrize("spacing", [0, -1, np.nan, (1, 2)])
def test_a_bad_spacing_is_refused(spacing):
    with pytest.raises(probseg.InputError, match="spacing"):
        grid_at(Grid.regular((4, 4, 4), 1), spacing)
