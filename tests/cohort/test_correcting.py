"""`probseg.correct`, and the stroke-by-stroke form of it that the viewer uses."""

from dataclasses import replace

import numpy as np
import pytest

import probseg
from probseg import phantoms
from probseg.cohort.correcting import edited, stroke_patch
from probseg.segmentation import Flag, Segmentation
from probseg.space import Grid, Image, LabelMap

GRID = Grid.regular((60, 24, 20), (1, 1, 2))
PLACES = np.indices(GRID.shape).transpose(1, 2, 3, 0)
FOUND, MISSED = (np.linalg.norm(PLACES - (centre, 11, 9), axis=-1) < 5 for centre in (10, 45))


def result_of(method, **provenance):
    """One of two bright balls, found with a probability of 0.9."""
    share = np.where(FOUND, 0.9, 0.1).astype("f4")
    return Segmentation(
        LabelMap(FOUND.astype("u1"), GRID, {0: "background", 1: "tumour"}),
        Image(np.stack([1 - share, share], -1), GRID, ("background", "tumour")),
        Image(100 * (FOUND | MISSED) + np.random.default_rng(0).normal(0, 3, GRID.shape), GRID),
        confidence=0.5,
        provenance={"method": method, **provenance},
    )


def line(centre, value):
    strokes = np.zeros(GRID.shape, np.int8)
    strokes[centre - 3 : centre + 4, 11, 9] = value
    return strokes


def test_a_stored_prediction_gets_a_new_lesion_table_and_uncertainty(tmp_path):
    result = result_of("texture predict", lesion_classes=["tumour"])
    result = replace(result, maps={"uncertainty": Image(np.full(GRID.shape, 0.1, "f4"), GRID)})
    probseg.save(result, tmp_path)
    with pytest.raises(probseg.InputError, match="pass that as image"):
        probseg.correct(tmp_path, line(45, 1))
    probseg.save(probseg.correct(tmp_path, line(45, 1), result.image, reach=20), tmp_path)
    saved = probseg.load_result(tmp_path)
    assert saved.measurements == {"lesions": 2} and saved.provenance["edited"] and saved.confidence is None
    assert sorted(row["x_mm"] for row in saved.tables["lesions"]) == pytest.approx([10, 45], abs=0.1)
    assert saved.maps["uncertainty"].data[45, 11, 9] == 0


def test_painted_labels_are_certain_and_fractions_and_the_brain_mask_follow():
    result = result_of("brain segment")
    fractions, mask = Image(FOUND[..., None] * np.float32(0.5), GRID, ("tumour",)), result.labels
    result = replace(result, fractions=fractions, maps={"desc-brain_mask": mask}, measurements={"contrast": "t1"})
    labels = (FOUND | MISSED).astype("u1")
    labels[10, 11, 9], labels[0, 0, 0] = 0, 9
    new = probseg.correct(result, labels=labels)
    assert new.volumes == pytest.approx({"tumour": ((FOUND.sum() - 1) / 2 + MISSED.sum()) * 0.002, "9": 0.002})
    assert np.allclose(new.probabilities.data.sum(-1), 1) and new.probabilities.channel("tumour")[MISSED].all()
    assert np.array_equal(new.maps["desc-brain_mask"].data, labels != 0) and new.measurements == {"contrast": "t1"}
    assert not result.labels.data[MISSED].any() and result.probabilities.data[MISSED][:, 1].max() < 0.2


def test_a_lesion_painted_where_none_was_found_is_measured():
    photograph, truth = phantoms.skin_phantom(0, shape=(96, 128))
    grid, nothing = photograph.grid, np.zeros(photograph.grid.shape, "u1")
    result = Segmentation(
        LabelMap(nothing, grid, {0: "background", 1: "lesion"}),
        Image(np.stack([1.0 - nothing, nothing], -1), grid, ("background", "lesion")),
        flags=(Flag("no_lesion", ""), Flag("not_colour", "")),
        provenance={"method": "skin segment"},
    )
    new = probseg.correct(result, image=photograph, labels=truth.data != 0)
    assert new.measurements["area_px"] == np.count_nonzero(truth.data) and new.measurements["diameter_px"] > 10
    assert [flag.code for flag in new.flags] == ["not_colour", "edited"]


def test_patches_equal_whole_corrections_and_the_labels_alone_undo_them():
    result = whole = result_of("fuse")
    labels, patches, history = result.labels.data.copy(), [], []
    for strokes in (line(45, 1), line(10, -1), line(44, 2)):
        history.append((labels.copy(), whole))
        patches.append(stroke_patch(result, labels, patches, strokes))
        labels[tuple(patches[-1].voxels.T)] = patches[-1].labels
        whole = probseg.correct(whole, strokes)
    assert all(len(patch.voxels) > 7 for patch in patches)
    for then, expected in [*history, (labels, whole)]:
        got = edited(result, then, patches)
        assert np.array_equal(got.labels.data, expected.labels.data) and got.labels.names == expected.labels.names
        assert np.allclose(got.probabilities.data, expected.probabilities.data, atol=1e-4)
    assert edited(result, history[0][0], patches) is result


@pytest.mark.parametrize(
    ("given", "message"),
    [({}, "nothing to correct"), ({"labels": line(10, -1)}, "0 for background"), ({"labels": FOUND[1:]}, "grid")],
)
def test_bad_corrections_are_refused(given, message):
    with pytest.raises(probseg.InputError, match=message):
        probseg.correct(result_of("fuse"), **given)
