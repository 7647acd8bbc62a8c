"""`segment` on phantoms: what it returns, and what each part of the model adds."""

from dataclasses import replace

import numpy as np
import pytest

import probseg
from probseg.brain import BrainOptions, fast_files
from probseg.space import Grid, Image, LabelMap
from tests.brain.scans import codes, dice, phantom, plain, segment


def test_a_plain_scan_is_segmented_without_flags():
    _, truth, result = plain()
    assert (dice(result.labels, truth) > (0.94, 0.94, 0.87)).all()
    assert result.labels.names == {1: "GM", 2: "WM", 3: "CSF"}
    assert not result.flags
    assert result.convergence.converged
    assert result.convergence.trace[-1] < BrainOptions().tolerance


def test_fractions_and_posteriors_differ_and_each_sum_to_one():
    _, truth, result = plain()
    for maps in (result.fractions, result.probabilities):
        np.testing.assert_allclose(maps.data.sum(-1), truth.data > 0, atol=1e-5)
        assert maps.data.min() >= 0
        assert np.mean((1 + maps.data.argmax(-1) == result.labels.data)[truth.data > 0]) > 0.97
    assert np.abs(result.fractions.data - result.probabilities.data).max() > 0.2
    assert result.volumes["WM"] == pytest.approx(result.fractions.channel("WM").sum() * 0.027, rel=1e-4)


def test_the_field_is_the_one_that_was_applied():
    (image, truth), (even, _) = phantom(noise=0, shading=0.4), phantom(noise=0, shading=0)
    result, inside = segment(image, truth), truth.data > 0
    field = result.maps["bias"].data
    assert np.std(np.log(field[inside] * even.data[inside] / image.data[inside])) < 0.01
    np.testing.assert_allclose(result.maps["desc-preproc_T1w"].data * field, image.data, rtol=1e-5)


def test_without_correction_the_field_is_exactly_one():
    image, truth, _ = plain()
    result = segment(image, truth, bias_degree=0)
    assert (result.maps["bias"].data == 1).all()
    np.testing.assert_array_equal(result.maps["desc-preproc_T1w"].data, image.data)


CHANGES = {
    "preset": "paper",
    "start": "kmeans",
    "denoise": False,
    "bias_degree": 2,
    "partial_volume": False,
    "spatial_components": 0,
    "regional_mm": 0,
    "deep_nuclei": False,
    "mrf": 0.5,
    "solver": "icm",
    "max_rounds": 1,
    "tolerance": 0.5,
}


@pytest.fixture(scope="module")
def slow_to_settle():
    image, truth, _ = plain()
    return segment(image, truth, tolerance=1e-6, max_rounds=2)


def test_every_option_is_tried():
    assert {*CHANGES, "contrast"} == set(BrainOptions.model_fields)


@pytest.mark.parametrize("name", CHANGES)
def test_every_option_has_an_effect(name, slow_to_settle):
    image, truth, _ = plain()
    result = segment(image, truth, **{"tolerance": 1e-6, "max_rounds": 2, name: CHANGES[name]})
    assert np.abs(result.probabilities.data - slow_to_settle.probabilities.data).max() > 1e-4
    assert dice(result.labels, truth)[:2].min() > 0.8


def test_a_fit_that_is_cut_short_is_flagged(slow_to_settle):
    assert len(slow_to_settle.convergence.trace) == 2
    assert "convergence" in codes(slow_to_settle)


@pytest.mark.parametrize("term", [{"spatial_components": 4}, {"regional_mm": 12}])
def test_each_of_the_papers_terms_follows_shading(term):
    image, truth = phantom(shading=0.5)
    bare = {"preset": "paper", "spatial_components": 0, "regional_mm": 0}
    without, with_term = (dice(segment(image, truth, **options).labels, truth) for options in (bare, bare | term))
    assert with_term[1] > without[1] + 0.03


def test_a_second_channel_helps_a_noisy_scan():
    image, truth = phantom(noise=0.1)
    both = segment(image, truth, channels=[phantom(1, contrast="t2")[0]])
    assert (dice(both.labels, truth) > dice(segment(image, truth).labels, truth) + 0.01).all()


def test_a_channel_that_repeats_the_scan_changes_little():
    image, truth, result = plain()
    assert dice(segment(image, truth, channels=[image]).labels, result.labels).min() > 0.99


def test_a_stripped_scan_needs_no_mask():
    image, _, result = plain()
    assert dice(probseg.brain.segment(image).labels, result.labels).min() > 0.99


def test_strong_shading_is_corrected_and_flagged():
    image, truth = phantom(shading=1.2)
    result = segment(image, truth)
    assert dice(result.labels, truth)[:2].min() > 0.9
    assert "bias_range" in codes(result)


def test_the_histogram_fits_and_is_in_the_scans_unit():
    histogram = plain()[2].histogram
    width = histogram.centres[1] - histogram.centres[0]
    assert np.abs(np.sum(list(histogram.fitted.values()), axis=0) - histogram.observed).sum() * width < 0.15
    assert histogram.centres[np.argmax(histogram.fitted["WM"])] == pytest.approx(1000, rel=0.06)


def test_fast_files_have_fasts_order():
    result = plain()[2]
    files = fast_files(result)
    assert set(files) == {"seg", "pveseg", "pve_0", "pve_1", "pve_2", "restore", "bias"}
    np.testing.assert_array_equal(files["seg"].data, np.array([0, 2, 3, 1])[result.labels.data])
    shares = np.stack([files[f"pve_{number}"].data for number in range(3)], axis=-1)
    np.testing.assert_array_equal(shares, result.fractions.data[..., [2, 0, 1]])
    np.testing.assert_array_equal(files["pveseg"].data, (1 + shares.argmax(-1)) * (result.labels.data > 0))
    with pytest.raises(probseg.InputError, match="brain segment"):
        fast_files(replace(result, measurements={}))


@pytest.mark.parametrize("shape", ["shells", "slabs"])
def test_blocks_that_are_no_brain_are_named_by_brightness(shape):
    offsets = np.indices((40,) * 3) - 19.5
    depth = np.linalg.norm(offsets, axis=0) if shape == "shells" else (offsets[0] + 20) * 0.45
    labels = np.array([2, 1, 3, 0])[np.digitize(depth, [11, 15.5, 18.5])]
    values = np.array([0, 540, 580, 500])[labels] + np.random.default_rng(0).normal(0, 4, labels.shape)
    grid = Grid.regular(labels.shape, 2)
    result = segment(Image(values, grid), LabelMap(labels, grid), contrast="t1")
    assert dice(result.labels, labels).min() > 0.99


def test_real_scans_meet_the_targets(data):
    folder = data / "brain" / "brainweb" / "2mm"
    result = probseg.brain.segment(folder / "image.nii.gz", folder / "mask.nii.gz")
    inside = result.labels.data > 0
    assert dice(result.labels.data[inside], probseg.load(folder / "labels.nii.gz").data[inside]).min() > 0.915
    for name, volume in result.volumes.items():
        true = probseg.load(folder / f"pve_{name.lower()}.nii.gz").data[inside].sum() / 255 * 0.008
        assert volume == pytest.approx(true, rel=0.02)


def test_the_deep_nuclei_of_a_real_scan_become_grey(data):
    image, mask, labels = (data / "brain/ibsr/IBSR_01" / f"{part}.nii.gz" for part in ("image", "mask", "labels"))
    truth = probseg.load(labels).data
    guided, unguided = (probseg.brain.segment(image, mask, deep_nuclei=on).labels.data for on in (True, False))
    assert dice(guided[truth > 0], truth[truth > 0])[1] > max(
        0.9, dice(unguided[truth > 0], truth[truth > 0])[1] + 0.01
    )
