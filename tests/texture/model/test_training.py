import zipfile
from dataclasses import replace

import numpy as np
import pytest

from probseg import Grid, Image, InputError, ProbsegWarning, texture
from probseg.io import Case, write_model
from probseg.metrics import dice
from probseg.texture.model.selection import choose_columns, fit_class
from tests.texture.model.abdomens import ORGANS, QUICK, abdomen, cases, codes, liver_case, model, overlaps, tumour_model


def test_organs_get_an_atlas_and_tumours_a_host():
    places = {row["class"]: row["place"] for row in model().describe()}
    assert places == dict.fromkeys(ORGANS, "atlas") | {"tumour": "in_liver"}


@pytest.mark.filterwarnings("ignore:The model finds only")
def test_a_class_that_moves_between_cases_has_no_place_whatever_its_name():
    listed = []
    for case, corner in zip(cases(), [np.s_[52:58, 28:34, 34:40], np.s_[30:36, 34:40, 4:10]], strict=True):
        labels = (case.labels.data == 2).astype(np.uint8)
        labels[corner] = 2
        listed.append(replace(case, labels=labels))
    trained = texture.train(listed, {1: "spleen", 2: "spot"}, texture=False, **QUICK)
    assert [row["place"] for row in trained.describe()] == ["atlas", "in_background"]
    forced = texture.train(listed[:1], {1: "spleen", 2: "cyst"}, placed=["cyst"], anywhere=["spleen"], texture=False)
    assert {row["class"] for row in forced.describe() if row["place"] == "atlas"} == {"cyst"}


def test_a_saved_model_is_the_same_and_names_no_case(tmp_path):
    model().save(tmp_path / "first")
    loaded = texture.load_model(tmp_path / "first")
    loaded.save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert loaded.digest == model().digest
    assert loaded.sampling == model().sampling
    np.testing.assert_array_equal(loaded.exemplars[0].outline.data, model().exemplars[0].outline.data)
    assert b"patient" not in zipfile.ZipFile(tmp_path / "first").read("model.json")


@pytest.mark.parametrize(("kind", "message"), [("skin", "needs a texture model"), ("texture", "texture model")])
def test_other_files_are_refused(tmp_path, kind, message):
    write_model(tmp_path / "model", kind, 1, {}, {})
    with pytest.raises(InputError, match=message):
        texture.load_model(tmp_path / "model")


def test_the_seed_decides_the_model():
    listed = [liver_case(0), liver_case(1)]
    assert texture.train(listed).digest == tumour_model().digest != texture.train(listed, seed=1).digest


def test_mr_with_every_fourth_slice_labelled_and_any_gain():
    def as_mr(image, gain):
        return replace(image, data=(image.data.clip(-200, 300) + 200.0) * gain)

    image, labels = abdomen(0, tumours=0)
    sparse = np.where(np.arange(labels.data.shape[2]) % 4 == 0, labels.data * np.int16(100), -1)
    names = {100 * value: name for value, name in labels.names.items()}
    trained = texture.train([Case("a", as_mr(image, 0.01), sparse)], names, unlabelled=-1, **QUICK)
    assert trained.sampling.scale.modality == "mr"
    assert list(trained.names) == [0, 100, 200, 300, 400]
    image, truth = abdomen(7, tumours=0)
    result = texture.predict(as_mr(image, 30), trained)
    assert min(overlaps(result, replace(truth, data=truth.data * np.int16(100), names=names)).values()) > 0.85


def test_scribbles_without_background():
    case = liver_case(0)
    scribbles = abdomen(0)[1].data * case.mask * (np.arange(case.mask.shape[2]) % 2)
    trained = texture.train([replace(case, labels=scribbles)], {1: "liver", 5: "tumour"}, unlabelled=0)
    new = liver_case(7)
    labels = texture.predict(new.image, trained, new.mask).labels.data
    np.testing.assert_array_equal(labels > 0, new.mask)
    assert dice(labels == 5, new.labels.data == 5) > 0.7


def test_a_class_that_differs_only_in_texture_needs_texture():
    def case(seed):
        image, _ = abdomen(0)
        noise = np.random.default_rng(seed).normal(0, 20, (32, 32, 32))
        ball = np.linalg.norm(np.indices(noise.shape).T - (12 + 2 * seed), axis=-1) < 8
        data = np.where(ball, noise[::2, ::2, ::2].repeat(2, 0).repeat(2, 1).repeat(2, 2), noise)
        return Case(str(seed), replace(image, data=data, grid=image.grid[:32, :32, :32]), ball)

    trained, new = texture.train([case(0), case(1)], {1: "lesion"}, radius_mm=8, **QUICK), case(3)
    found, blind = (texture.predict(new.image, each).labels.data > 0 for each in (trained, trained.without_texture()))
    assert dice(found, new.labels) > 0.75
    assert dice(blind, new.labels) < 0.2


def test_a_class_that_looks_like_its_host_is_reported():
    case = liver_case(0, tumours=0)
    arbitrary = np.zeros_like(case.mask)
    arbitrary[52:58, 28:34, 34:40] = True
    with pytest.warns(ProbsegWarning, match="finding none means little"):
        trained = texture.train([replace(case, labels=arbitrary)], {1: "lesion"}, texture=False)
    assert "indistinct_class" in codes(texture.predict(case.image, trained, case.mask))


def boxed(seed, contrast, corner=0):
    """A ball in the middle of a box of noise, or towards its corner."""
    shape = (26, 26, 26)
    ball = np.linalg.norm(np.indices(shape).T - (12.5 - corner), axis=-1) < 6 + seed % 2
    data = np.random.default_rng(seed).normal(0, 20, shape) + contrast * ball
    return Case(str(seed), Image(data, Grid.regular(shape, 4.0)), ball, np.ones(shape, bool))


@pytest.mark.filterwarnings("ignore:The model finds only")
def test_a_faint_lesion_is_found_where_masks_are_drawn_round_it(tmp_path):
    listed, new, options = [boxed(seed, 5) for seed in range(3)], boxed(4, 5), {"texture": False, **QUICK}
    with pytest.warns(ProbsegWarning, match="middle of the mask"):
        texture.train(listed, {1: "lesion"}, **options).save(tmp_path / "model")
    result = texture.predict(new.image, tmp_path / "model", new.mask)
    assert dice(result.labels.data > 0, new.labels) > 0.75
    assert "indistinct_class" in codes(result)
    assert result.prior.channel("lesion")[13, 13, 13] > 0.9 > 0.1 > result.prior.channel("lesion")[0, 0, 0]
    for others, more in [
        (listed[:2], {}),
        (listed, {"anywhere": ["lesion"]}),
        ([*listed[:2], boxed(2, 5, corner=6)], {}),
        ([boxed(seed, 100) for seed in range(3)], {}),
    ]:
        assert texture.train(others, {1: "lesion"}, **options, **more).describe()[0]["place"] == "in_background"


@pytest.mark.filterwarnings("ignore:The model finds only")
def test_a_class_named_background_is_the_background_however_small():
    case = liver_case(0)
    strokes = abdomen(0)[1].data * case.mask
    strokes[:4, :4, :4] = 9
    names = {1: "liver", 5: "tumour", 9: "Background"}
    trained = texture.train([Case("a", case.image, strokes)], names, unlabelled=0, anywhere=["liver"], texture=False)
    assert {row["place"] for row in trained.describe()} == {"in_Background"}


def test_an_organ_outlined_in_only_one_case_is_not_outvoted():
    first, *rest = cases(3)
    partial = [replace(case, labels=case.labels.data * (case.labels.data != 2)) for case in rest]
    image, truth = abdomen(7)
    result = texture.predict(image, texture.train([first, *partial], texture=False, **QUICK))
    assert result.prior.channel("spleen").max() > 0.85
    assert overlaps(result, truth)["spleen"] > 0.9


def test_a_few_strokes_make_no_atlas():
    image, labels = abdomen(0)
    strokes = np.full(labels.data.shape, 255, np.uint8)
    strokes[:, :, 38] = labels.data[:, :, 38] == 1
    strokes[55, 30, 10] = strokes[55, 30, 55] = 1
    assert not texture.train([Case("a", image, strokes)], unlabelled=255, texture=False).exemplars


def test_selection_keeps_what_separates_and_sizes_follow_the_data():
    rng = np.random.default_rng(0)
    one, other = rng.normal(size=(2, 3000, 4))
    other[:, 2] += 3
    assert choose_columns([one, other]) == [0, 2]
    assert len(fit_class(one).weights) == 1
    assert len(fit_class(rng.permutation(np.concatenate([one, one + 6]))).weights) == 2


def test_bad_cases_are_refused_by_name():
    case = liver_case(0)
    with pytest.raises(InputError, match="2 to 64 classes"):
        texture.train([replace(case, labels=np.zeros_like(case.mask))])
    with pytest.raises(InputError, match=r"Case 0.*swapped"):
        texture.train([replace(case, labels=case.image.data)])
    with pytest.raises(InputError, match="Case 0"):
        texture.train([replace(case, labels=case.mask[1:])])
    with pytest.raises(InputError, match="no class 'heart'"):
        texture.train([case], placed=["heart"])
    with pytest.raises(InputError, match="look like CT"):
        texture.train([case, replace(case, id="b", image=replace(case.image, data=case.image.data + 2000))])
