"""Correcting a result with strokes."""

from dataclasses import replace

import numpy as np
import pytest

from probseg import Grid, Image, InputError, LabelMap, Segmentation
from probseg.walker import correct
from probseg.walker.correction import stroke_box


@pytest.fixture(params=[(90, 100), (90, 100, 9)], ids=["2-D", "3-D"])
def scene(request):
    """A result that found the left of two bright blocks and a dark one, and the three blocks."""
    found, missed, false = np.zeros((3, *request.param), bool)
    found[10:40, 10:40] = missed[10:34, 60:84] = false[60:80, 20:40] = True
    grid = Grid.regular(found.shape, (1, 1, 2)[: found.ndim])
    data = 1.0 * (found | missed) - false + np.random.default_rng(0).normal(0, 0.1, found.shape)
    organ = np.where(found | false, 0.95, 0.02).astype(np.float32)
    result = Segmentation(
        LabelMap((found | false).astype(np.uint8) * 4, grid, {4: "organ"}),
        Image(np.stack([1 - organ, organ], axis=-1), grid, ("background", "organ")),
        image=Image(data, grid),
        measurements={"area": 1.0},
    )
    return result, found, missed, false


def paint(result, missed=0, false=0):
    strokes = np.zeros(result.grid.shape, int)
    plane = strokes[..., 4] if strokes.ndim == 3 else strokes
    plane[21:23, 62:82], plane[69:71, 21:39] = missed, false
    return strokes


def test_strokes_fill_and_erase_up_to_the_edges_and_change_nothing_else(scene):
    result, found, missed, false = scene
    before = result.probabilities.data.copy()
    mended = correct(result, paint(result, missed=4, false=-1))
    labels, maps = mended.labels.data, mended.probabilities.data
    assert labels[found].all() and (labels[missed] == 4).mean() > 0.9 and (labels[false] == 0).mean() > 0.9
    assert np.count_nonzero(labels[~(found | missed | false)]) < 0.05 * missed.sum()
    np.testing.assert_array_equal(maps[labels == result.labels.data], before[labels == result.labels.data])
    np.testing.assert_array_equal(maps.argmax(axis=-1) * 4, labels)
    np.testing.assert_allclose(maps.sum(axis=-1), 1, atol=1e-6)
    np.testing.assert_array_equal(result.probabilities, before)
    assert mended.provenance["edited"] and not mended.measurements and mended.volumes != result.volumes
    assert [flag.code for flag in correct(mended, paint(result, missed=4)).flags] == ["edited"]


def test_nothing_beyond_the_reach_changes(scene):
    result = scene[0]
    rows = np.nonzero(correct(result, paint(result, missed=4), reach=4).labels.data != result.labels.data)[0]
    assert 17 < rows.min() < 21 and 22 < rows.max() < 26


def test_a_stroke_of_another_class_holds_its_ground(scene):
    result = scene[0]
    strokes = paint(result, missed=4)
    strokes[27, 62:82] = -1
    labels = correct(result, strokes).labels.data
    assert not labels[27:34, 60:84].any() and (labels[strokes == 4] == 4).all()


def test_names_decide_and_a_new_class_gets_a_channel(scene):
    result, _, missed, false = scene
    mended = correct(result, LabelMap(paint(result, 300, 4), result.grid, {300: "cyst", 4: "background"}))
    assert mended.labels.names == {4: "organ", 300: "cyst"}
    assert (mended.labels.data[missed] == 300).mean() > 0.9 and (mended.labels.data[false] == 0).mean() > 0.9
    np.testing.assert_array_equal(mended.probabilities.channel("cyst") > 0.5, mended.labels.data == 300)


def test_a_result_without_background_and_with_fractions_stays_consistent(scene):
    result = scene[0]
    inside = Image((result.labels.data > 0)[..., None].astype(np.float32), result.grid, ("organ",))
    mended = correct(replace(result, probabilities=inside, fractions=inside), paint(result, missed=4, false=-1))
    assert (mended.labels.data != result.labels.data).sum() > 800
    for maps in (mended.probabilities, mended.fractions):
        np.testing.assert_array_equal(maps.channel("organ"), mended.labels.data > 0)


def test_what_is_missing_is_named(scene):
    result = scene[0]
    with pytest.raises(InputError, match="no strokes"):
        correct(result, paint(result))
    bare, strokes = replace(result, image=None), paint(result, missed=4)
    with pytest.raises(InputError, match="pass that as image"):
        correct(bare, strokes)
    np.testing.assert_array_equal(correct(bare, strokes, result.image).labels, correct(result, strokes).labels)


@pytest.mark.parametrize("unit", [1, 1e-6])
def test_a_thin_stroke_fills_most_of_a_faint_ball_in_noise(unit):
    ball = ((np.indices((48, 48, 48)) - 24) ** 2).sum(axis=0) < 9**2
    grid, strokes = Grid.regular(ball.shape, 1.5), np.zeros(ball.shape, int)
    image = Image(unit * np.random.default_rng(0).normal(100 - 35 * ball, 13), grid)
    empty = Segmentation(LabelMap(strokes.copy(), grid), Image(np.ones((*ball.shape, 1)), grid, ("background",)), image)
    strokes[17:32, 23:26, 24] = 1
    found = correct(empty, strokes).labels.data == 1
    assert found[ball].mean() > 0.7 and ball[found].mean() > 0.95
    assert found[stroke_box(strokes, grid)[0]].sum() == found.sum()


@pytest.mark.parametrize("value", [0, np.nan])
def test_one_click_on_a_blank_image_marks_a_small_patch(scene, value):
    result, strokes = scene[0], np.zeros(scene[1].shape, int)
    strokes[(60, 70, 4)[: strokes.ndim]] = 4
    mended = correct(result, strokes, Image(np.full(strokes.shape, value), result.grid))
    assert 1 <= (mended.labels.data != result.labels.data).sum() < 17**strokes.ndim
    np.testing.assert_allclose(mended.probabilities.data.sum(axis=-1), 1, atol=1e-6)
