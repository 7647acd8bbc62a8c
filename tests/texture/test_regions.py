"""Features of whole regions against brute force, and the choosing of their voxels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import probseg
from probseg import InputError, ProbsegWarning, texture
from probseg.texture import FEATURES, matrices
from probseg.texture.names import AGGREGATIONS
from probseg.texture.runs import gather, label_boxes, runs, scatter
from tests.texture import brute
from tests.texture.test_maps import EVERY, maps_of, smooth_levels

BINS = {"levels": 8, "range": (1, 9)}


def values(row, names=FEATURES):
    return [row[name] for name in names]


@given(st.integers(0, 2), st.integers(1, 2), st.sampled_from("CF"), st.integers(0, 99))
def test_all_six_aggregations_equal_brute_force(axis, distance, order, seed):
    levels, mask = smooth_levels((9, 7, 6), 8, seed), smooth_levels((9, 7, 6), 10, seed + 1) > 4
    region, scaled = levels * mask, lambda ndim: distance * np.array(brute.all_directions(ndim))
    flat = np.array([[brute.matrix(cut, step, 8) for step in scaled(2)] for cut in np.moveaxis(region, axis, 0)])
    solid = np.array([brute.matrix(region, step, 8) for step in scaled(3)])
    expected = [flat.reshape(-1, 8, 8), flat.sum(1), flat.sum(0), [flat.sum((0, 1))], solid, [solid.sum(0)]]
    image = np.asarray(levels, order=order)
    rows = texture.features(image, mask, slice_axis=axis, distance=distance, features=EVERY, **BINS)
    assert [row["aggregation"] for row in rows] == list(AGGREGATIONS)
    for row, each in zip(rows, expected, strict=True):
        assert values(row, EVERY) == pytest.approx(brute.mean_features(each, EVERY), rel=1e-7, abs=1e-7)


@pytest.mark.parametrize("order", "CF")
def test_the_papers_oriented_matrix(order):
    levels = np.asarray(smooth_levels((9, 7, 6), 8), order=order)
    (row,) = texture.features(
        levels, directions=(2, -1, 1), symmetric=False, aggregate="merged", features=EVERY, **BINS
    )
    expected = brute.mean_features([brute.matrix(levels, (2, -1, 1), 8, symmetric=False)], EVERY)
    assert values(row, EVERY) == pytest.approx(expected)


def test_a_2d_image_has_the_two_aggregations_of_a_slice_and_agrees_with_its_maps():
    levels = smooth_levels((9, 7), 8)
    rows = texture.features(levels, **BINS)
    assert [row["aggregation_code"] for row in rows] == ["BTW3", "SUJT"]
    for row, aggregate in zip(rows, ["averaged", "merged"], strict=True):
        assert values(row) == pytest.approx(maps_of(levels, 8, radius=4, aggregate=aggregate).data[4, 3], rel=1e-6)


def test_every_label_is_a_region_with_its_own_bins_and_name():
    image = probseg.load(smooth_levels((12, 8, 6), 50), spacing=1)
    labels = np.zeros(image.data.shape, np.int32)
    labels[:5], labels[5:, 2:] = 70000, 3
    rows = texture.features(image, probseg.LabelMap(labels, image.grid, {3: "liver"}), aggregate="merged")
    assert [(row["label"], row["name"], row["voxels"]) for row in rows] == [(3, "liver", 252), (70000, "", 240)]
    for row in rows:
        (alone,) = texture.features(image, labels == row["label"], aggregate="merged")
        assert values(row) == values(alone) and row["range_high"] == image.data[labels == row["label"]].max()


def test_parts_and_threads_change_nothing(monkeypatch):
    levels = smooth_levels((20, 18, 9), 8)
    with probseg.threads(1):
        expected = [texture.features(levels, aggregate=way) for way in ("merged", None)]
    monkeypatch.setattr(matrices, "PART_VOXELS", 100)
    with probseg.threads(2):
        assert [texture.features(levels, aggregate=way) for way in ("merged", None)] == expected


def test_a_lone_voxel_is_flat():
    levels, mask = np.full((5, 5, 5), 7), np.zeros((5, 5, 5), bool)
    mask[1, 2, 3] = True
    with pytest.warns(ProbsegWarning, match="paired with itself"):
        rows = texture.features(levels, mask, **BINS)
    for row in rows:
        assert values(row) == maps_of(levels, 8).data[2, 2, 2].tolist()


def test_a_distance_longer_than_the_region_is_reported():
    with pytest.warns(ProbsegWarning, match="distance"):
        texture.features(smooth_levels((6, 6, 6), 8), distance=6, **BINS)


def test_resegmentation_fixes_the_bins_so_that_one_air_voxel_changes_nothing():
    image, mask = smooth_levels((9, 9, 9), 200).astype(np.int16), np.ones((9, 9, 9), bool)
    image[0, 0, 0], mask[0, 0, 0] = -900, False
    options = {"resegment": (-100, 400), "bin_width": 25}
    rows = texture.features(image, **options)
    assert rows[0]["range_low"] == -100 and rows[0]["voxels"] == 728
    assert [values(row) for row in rows] == [values(row) for row in texture.features(image, mask, **options)]


def test_resampling_makes_two_samplings_of_one_object_agree():
    def contrast(spacing, **options):
        axes = [np.arange(-30 + step / 2, 30, step) for step in spacing]
        x, y, z = np.meshgrid(*axes, indexing="ij", sparse=True)
        image = probseg.load(100 * (np.sin(x / 5) + np.cos(y / 6) + np.sin(z / 9)), spacing=spacing)
        mask = x**2 + y**2 + z**2 < 24**2
        return texture.features(image, mask, range=(-300, 300), aggregate="merged", **options)[0]["contrast"]

    fine, thick = (1, 1, 1), (0.75, 0.75, 5)
    assert contrast(thick) > 2 * contrast(fine)
    assert contrast(thick, resample=2, interpolation="cubic") == pytest.approx(contrast(fine, resample=2), rel=0.05)


@pytest.mark.parametrize(("interpolation", "order"), [("linear", 1), ("cubic", 3)])
def test_resampling_round_a_region_equals_resampling_the_whole_image(interpolation, order):
    image, mask = smooth_levels((60, 50, 9), 200), np.zeros((60, 50, 9))
    mask[31:40, 25:, 2:7] = 1
    steps, shape = np.array([1.7, 1.7, 1.7 / 3]), np.array([36, 30, 16])
    points = (np.indices(shape).T - (shape - 1) / 2) * steps + (np.array(image.shape) - 1) / 2
    whole, inside = (ndimage.map_coordinates(a, points.T, float, n, "nearest") for a, n in [(image, order), (mask, 1)])
    scan = probseg.load(image, spacing=(1, 1, 3))
    options = {"resample": 1.7, "interpolation": interpolation, "aggregate": "merged"}
    (expected,) = texture.features(whole, inside >= 0.5, aggregate="merged")
    assert values(texture.features(scan, mask, rounding=False, **options)[0]) == pytest.approx(values(expected))
    assert texture.features(scan, mask, **options)[0]["range_high"] == round(expected["range_high"])


def test_a_region_that_vanishes_gets_an_empty_row_and_a_warning_but_all_vanishing_is_an_error():
    image, labels = smooth_levels((8, 8, 8), 100), np.ones((8, 8, 8), int)
    image[0, 0, 0], labels[0, 0, 0] = -900, 2
    with pytest.warns(ProbsegWarning, match="Label 2: No finite voxel"):
        kept, gone = texture.features(image, labels, resegment=(0, 200), aggregate="merged")
    assert kept["contrast"] > 0 and gone["contrast"] is None and gone["voxels"] == 0
    with pytest.raises(InputError, match="No finite voxel"):
        texture.features(image, labels, resegment=(500, 600))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mask": np.zeros((6, 6, 6))}, "empty"),
        ({"resample": 1e-3}, "coarser spacing"),
        ({"resample": 1e-300}, "coarser spacing"),
        ({"resample": (1, 1)}, "one per axis"),
        ({"directions": (0, 0, 1), "aggregate": "2d_averaged"}, "within a slice"),
    ],
)
def test_bad_options_are_refused_with_the_cause(options, words):
    with pytest.raises(InputError, match=words):
        texture.features(probseg.load(smooth_levels((6, 6, 6), 8), spacing=1), **options)


@given(st.sampled_from([1, 2, 15, 16, 63, 64, 65, 128, 150]), st.sampled_from("CF"), st.integers(0, 99))
def test_runs_cover_each_label_exactly(width, order, seed):
    labels = np.asarray(smooth_levels((4, 3, width), 4, seed) - 1, np.uint8, order)
    assert label_boxes(labels) == {label: box for label, box in enumerate(ndimage.find_objects(labels), 1) if box}
    numbers = np.arange(labels.size, dtype=np.int16).reshape(labels.shape)
    packed = gather(numbers, *runs(labels))
    assert np.array_equal(packed, numbers[labels > 0])
    assert np.array_equal(scatter(packed, *runs(labels), labels.shape), numbers * (labels > 0))
