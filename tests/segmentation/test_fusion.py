from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import probseg
from probseg import Grid, Image, InputError, LabelMap, Segmentation
from probseg.segmentation import posteriors
from probseg.segmentation.fusion import uncertainty_map
from probseg.space.resample import grid_at, resample

GRID = Grid.regular((5, 4, 3), 2.0)
CLASSES = ("background", "liver", "spleen")


def result(probabilities, classes=CLASSES, prior=None, values=None):
    data = np.broadcast_to(np.float32(probabilities), (*GRID.shape, len(classes)))
    values = np.array(values or range(len(classes)))
    labels = LabelMap(values[data.argmax(-1)], GRID, dict(zip(values.tolist(), classes, strict=True)))
    return Segmentation(labels, Image(data, GRID, classes), prior=prior)


def normalised(scores):
    return scores / np.sum(scores, -1, keepdims=True)


@given(st.integers(0, 999), st.booleans(), st.floats(0, 2))
def test_a_shared_prior_counts_once(seed, as_maps, weight):
    rng = np.random.default_rng(seed)
    first, second, third, maps = rng.uniform(0.05, 1, (4, *GRID.shape, 3))
    prior = normalised(maps if as_maps else maps[0, 0, 0])
    stated = Image(prior, GRID, CLASSES) if as_maps else dict(zip(CLASSES, prior.tolist(), strict=True))
    a, b, c = (result(normalised(each * prior), prior=stated) for each in (first, second, third))
    fused = probseg.fuse([a, b], [1, weight])
    np.testing.assert_allclose(fused.probabilities, normalised(first * second**weight * prior), atol=1e-5)
    np.testing.assert_array_equal(fused.labels, fused.probabilities.data.argmax(-1))
    again = probseg.fuse([fused, c])
    np.testing.assert_allclose(again.probabilities, normalised(first * second**weight * third * prior), atol=1e-5)


def test_classes_match_by_name_and_keep_the_first_values():
    other = result([0.7, 0.1, 0.2], ("Spleen", "background", "liver"), values=[1, 0, 2])
    fused = probseg.fuse([result([0.2, 0.5, 0.3], values=[0, 7, 300]), other])
    np.testing.assert_allclose(fused.probabilities.data[0, 0, 0], normalised([0.02, 0.1, 0.21]), atol=1e-6)
    assert fused.labels.names == {0: "background", 7: "liver", 300: "spleen"}
    assert (fused.labels.data == 300).all()


def test_an_unknown_class_is_part_of_the_background():
    fused = probseg.fuse([result([0.9, 0.1], CLASSES[:2]), result([0.2, 0.5, 0.3], values=[0, 2, 1])])
    assert fused.probabilities.channels == CLASSES
    np.testing.assert_allclose(fused.probabilities.data[0, 0, 0], normalised([0.18, 0.05, 0.27]), atol=1e-6)


def test_a_result_has_no_say_where_it_classified_nothing():
    silent, speaking = (
        result([0, 0, 0], prior=dict(zip(CLASSES, (0.8, 0.1, 0.1), strict=True))),
        result([0.2, 0.5, 0.3]),
    )
    np.testing.assert_allclose(probseg.fuse([silent, speaking]).probabilities, speaking.probabilities, atol=1e-6)
    assert not probseg.fuse([silent, silent]).probabilities.data.any()


def test_opposite_certainties_stay_finite():
    np.testing.assert_allclose(
        probseg.fuse([result([1, 0, 0]), result([0, 1, 0])]).probabilities.data[0, 0, 0], [0.5, 0.5, 0], atol=1e-5
    )


def test_voxels_that_all_call_background_are_skipped_without_moving_the_rest():
    maps = normalised(np.random.default_rng(0).random((3, *GRID.shape, 3)))
    maps[:2, :2], maps[:2, :, :, 0], maps[:2, 3, 2, 1], maps[0, 4] = [[1, 0, 0]] * 4
    fused = probseg.fuse([result(maps[0], prior=Image(maps[2], GRID, CLASSES)), result(maps[1])])
    np.testing.assert_allclose(fused.probabilities, normalised(maps[:2].clip(1e-6).prod(0)), atol=1e-5)
    np.testing.assert_array_equal(fused.labels, fused.probabilities.data.argmax(-1))
    assert not fused.probabilities.data[3, 2, 1, 1:].any()


def test_a_flipped_result_is_aligned():
    first = result(normalised(np.random.default_rng(0).random((*GRID.shape, 3))))
    flipped = replace(first, probabilities=Image(first.probabilities.data[::-1], GRID[::-1, :, :], CLASSES))
    np.testing.assert_allclose(probseg.fuse([first, flipped], [0.5, 0.5]).probabilities, first.probabilities, atol=1e-5)


def test_what_cannot_be_merged_is_refused():
    first = result([0.2, 0.5, 0.3])
    elsewhere = replace(first, probabilities=replace(first.probabilities, grid=Grid.regular(GRID.shape, 3.0)))
    for results, weights, message in [
        ([first], None, "two results"),
        ([first, first], [1], "each of the 2"),
        ([first, result([0.5, 0.5], ("background", "GM"))], None, "shares no class"),
        ([first, result([0.5, 0.5], ("liver", "fat"), values=[1, 2])], None, "nor a background"),
        ([first, elsewhere], None, "different grids"),
    ]:
        with pytest.raises(InputError, match=message):
            probseg.fuse(results, weights)


def test_a_class_to_which_all_give_0_keeps_0():
    fused = probseg.fuse([result([0.4, 0.6, 0]), result([1, 0, 0])])
    assert fused.probabilities.channel("liver").all() and not fused.probabilities.channel("spleen").any()


@pytest.mark.parametrize("spacing", [1.0, 3.0])
def test_slabs_and_a_prior_on_another_grid_give_what_the_formula_does(monkeypatch, spacing):
    monkeypatch.setattr(posteriors, "SLAB_VOXELS", 1)
    rng, other = np.random.default_rng(0), grid_at(GRID, spacing)
    first, second = normalised(rng.uniform(0.05, 1, (2, *GRID.shape, 3)))
    first[:2], second[:2] = [1, 0, 0], [1, 0, 0]
    prior = Image(normalised(rng.uniform(0.05, 1, (*other.shape, 3))), other, CLASSES)
    fused = probseg.fuse([result(first, prior=prior), result(second)], [0.5, 1])
    expected = normalised(np.sqrt(first * resample(prior, GRID, fill=None).data) * second)
    np.testing.assert_allclose(fused.probabilities, expected, atol=1e-5)
    np.testing.assert_allclose(fused.maps["uncertainty"], 1 - expected.max(-1), atol=1e-5)
    np.testing.assert_array_equal(uncertainty_map(fused.probabilities), fused.maps["uncertainty"])
