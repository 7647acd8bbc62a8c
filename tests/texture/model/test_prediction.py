from dataclasses import replace

import numpy as np
import pytest

import probseg
from probseg import Grid, Image, InputError, texture
from probseg.io import Case
from probseg.metrics import dice
from probseg.space import align
from probseg.space.resample import resample
from probseg.texture.model.upsampling import on_scan
from tests.texture.model.abdomens import (
    ORGANS,
    QUICK,
    abdomen,
    codes,
    held_out,
    liver_case,
    model,
    overlaps,
    tumour_model,
)


def test_finds_organs_and_tumours_in_a_new_patient():
    result, scores = held_out(), overlaps(held_out(), abdomen(7)[1])
    assert min(scores[name] for name in ORGANS) > 0.9
    assert scores["tumour"] > 0.75
    assert codes(result) == {"few_training_cases"}
    probabilities = result.probabilities.data
    np.testing.assert_allclose(probabilities.sum(-1), 1, atol=1e-4)
    np.testing.assert_array_equal(probabilities.argmax(-1), result.labels.data)
    np.testing.assert_allclose(result.maps["uncertainty"].data, 1 - probabilities.max(-1), atol=1e-6)


def test_each_lesion_has_a_row():
    rows = held_out().tables["lesions"]
    assert len(rows) == held_out().measurements["lesions"] == 2
    assert sum(row["volume_ml"] for row in rows) == pytest.approx(held_out().volumes["tumour"])
    assert all(20 < row["diameter_mm"] < 42 for row in rows)


def test_a_longer_plain_scan_at_another_spacing_is_segmented_and_flagged():
    image, truth = abdomen(8, spacing=5.0, heights=(-330.0, 200.0), enhancement=0.0, tumours=0)
    result = texture.predict(image, model())
    assert min(overlaps(result, truth).values()) > 0.85
    assert codes(result) == {"unlike_training"}
    assert result.volumes["tumour"] < 1
    unadapted = overlaps(texture.predict(image, model(), adapt=False), truth)
    assert unadapted["kidney_left"] < overlaps(result, truth)["kidney_left"] - 0.05


@pytest.mark.parametrize(("heights", "absent"), [((10.0, 160.0), ORGANS[2:]), ((-330.0, -150.0), ORGANS)])
def test_an_organ_outside_the_scan_is_not_invented(heights, absent):
    result = texture.predict(abdomen(9, heights=heights, tumours=0)[0], model())
    assert {name for name in ORGANS if not result.volumes[name]} == set(absent)
    assert "organ_not_found" in codes(result)


def test_axis_order_origin_and_threads_do_not_matter():
    image, _ = abdomen(7)
    turned = Grid(image.data.T.shape, image.grid.affine[:, [2, 1, 0, 3]])[::-1, :, ::-1]
    moved = Grid(turned.shape, turned.affine + np.outer([150, -70, 900, 0], [0, 0, 0, 1]))
    with probseg.threads(1):
        result = texture.predict(Image(image.data.T[::-1, :, ::-1], moved), model())
    labels = align(replace(result.labels, grid=turned), image.grid)
    assert np.mean(labels.data != held_out().labels.data) < 2e-4


def test_refinement_and_smoothing_have_an_effect():
    unrefined = texture.predict(abdomen(7)[0], model(), refine=False)
    assert np.abs(unrefined.probabilities.data - held_out().probabilities.data).max() > 0.2
    case = liver_case(7)
    rough, smooth = (texture.predict(case.image, tumour_model(), case.mask, smoothing=each) for each in (0, 0.7))
    assert rough.uncertainty > smooth.uncertainty


def test_refinement_leaves_a_thin_organ_alone():
    def with_vessel(seed):
        image, labels = abdomen(seed, tumours=0)
        data, marked = image.data.copy(), labels.data * (labels.data == 1)
        data[53:55, 30:33, 30:46] += 25
        marked[53:55, 30:33, 30:46] = 2
        return Case(str(seed), replace(image, data=data), marked)

    trained = texture.train([with_vessel(0)], {1: "liver", 2: "vein"}, texture=False, **QUICK)
    refined, plain = (texture.predict(with_vessel(0).image, trained, refine=each) for each in (True, False))
    assert refined.volumes["vein"] == plain.volumes["vein"] > 0
    assert refined.volumes["liver"] != plain.volumes["liver"]


def test_maximum_likelihood_uses_no_prior():
    image, truth = abdomen(7)
    result = texture.predict(image, model(), decision="ml")
    assert result.prior is None
    scores = overlaps(result, truth)
    assert scores["liver"] > 0.6
    assert scores["kidney_left"] < 0.7  # nothing but its place tells it from the right one


def test_a_tumour_is_found_within_a_mask_in_another_phase():
    case = liver_case(7, enhancement=0.3)
    result = texture.predict(case.image, tumour_model(), case.mask)
    assert dice(result.labels.data == 5, case.labels.data == 5) > 0.75
    assert not result.labels.data[~case.mask].any()
    np.testing.assert_allclose(result.probabilities.data.sum(-1), 1, atol=1e-4)


def test_a_healthy_liver_has_no_lesion():
    case = liver_case(7, tumours=0)
    assert texture.predict(case.image, tumour_model(), case.mask).measurements["lesions"] == 0


def test_lesions_are_flagged_until_the_model_has_seen_three_cases():
    case, healthy = liver_case(7), liver_case(7, tumours=0)
    assert codes(texture.predict(case.image, tumour_model(), case.mask)) == {"few_training_cases"}
    assert not texture.predict(healthy.image, tumour_model(), healthy.mask).flags
    wiser = texture.train([liver_case(seed) for seed in range(3)], features=["contrast"])
    result = texture.predict(case.image, wiser, case.mask)
    assert result.measurements["lesions"] and not result.flags


@pytest.mark.parametrize("first", [0, 4])
def test_the_likeliest_interpolated_class_wins_inside_the_mask(first):
    rng, names = np.random.default_rng(0), {first: "host", 7: "seven", 300: "many"}
    coarse, fine = Grid.regular((9, 8, 7), 3.0), Grid.regular((25, 22, 19), 1.0)
    shares = 0.01 + 0.97 * rng.dirichlet([0.5] * 3, coarse.shape).astype(np.float32)
    shares[:4] = 1, 0, 0
    beliefs, mask = Image(shares, coarse, tuple(names.values())), rng.random(fine.shape) < 0.8
    labels, probabilities = on_scan(beliefs, fine, mask, names)
    expected = np.where(mask[..., None], resample(beliefs, fine).data, (first == 0, 0, 0))
    np.testing.assert_allclose(probabilities.data, expected, atol=1e-5)
    np.testing.assert_array_equal(labels.data, np.array(list(names))[expected.argmax(-1)] * mask)


def test_another_methods_probabilities_are_merged():
    case = liver_case(7)
    alone = texture.predict(case.image, tumour_model(), case.mask)
    against = np.broadcast_to(np.float32([1e-9, 1]), alone.probabilities.data.shape)
    other = replace(alone, probabilities=Image(against, alone.grid, ("tumour", "background")), prior=None)
    merged = texture.predict(case.image, tumour_model(), case.mask, prior=other)
    assert merged.volumes["tumour"] < 0.8 * alone.volumes["tumour"]


def test_a_method_that_outlines_whole_livers_does_not_erase_their_tumours():
    image, truth = abdomen(7)
    liver = np.isin(truth.data, (1, 5))
    maps = Image(np.stack([~liver, liver], -1).astype(np.float32), image.grid, ("background", "liver"))
    other = probseg.Segmentation(replace(truth, data=liver.view(np.uint8), names={1: "liver"}), maps)
    for merged in texture.predict(image, model(), prior=other), probseg.fuse([other, held_out()]):
        assert merged.volumes["tumour"] == pytest.approx(held_out().volumes["tumour"], rel=0.1)


def test_training_cases_and_missing_voxels_are_flagged():
    case = liver_case(0)
    assert codes(texture.predict(case.image, tumour_model(), case.mask)) == {"in_training"}
    first = texture.predict(case.image, tumour_model(), case.mask)
    assert texture.predict(case.image, tumour_model(), case.mask, prior=first).flags == first.flags
    data = case.image.data.astype(float)
    data[0, 0, :3] = np.nan
    assert "not_finite" in codes(texture.predict(replace(case.image, data=data), tumour_model(), case.mask))


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (Image(np.eye(9), Grid.regular((9, 9), 1)), "3-D scan"),
        (np.arange(729).reshape(9, 9, 9), "millimetres"),
        (Image(np.ones((9, 9, 9)), Grid.regular((9, 9, 9), 1)), "same value"),
        (Image(np.arange(729).reshape(9, 9, 9), Grid.regular((9, 9, 9), 1000)), "over the limit"),
    ],
)
def test_unusable_scans_are_refused(image, message):
    with pytest.raises(InputError, match=message):
        texture.predict(image, model())


def test_a_model_from_masks_needs_a_mask():
    with pytest.raises(InputError, match="give a mask"):
        texture.predict(abdomen(7)[0], tumour_model())


def test_a_real_plain_scan_from_contrast_scans(data):
    trained = texture.train(data / "ct/btcv/cases.csv", atlas_cases=2)
    result = texture.predict(data / "ct/totalseg/image.nii.gz", trained)
    truth = probseg.load_labels(data / "ct/totalseg/labels.nii.gz")
    assert dice(result.labels.data == 1, truth.data == 1) > 0.92
