"""Inputs on which users of other tools got wrong results."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import probseg
from probseg import InputError, ProbsegError
from probseg.brain.lattice import even_sample, lay_lattice, thinning
from probseg.brain.scan import prepare
from probseg.cli import main
from probseg.space import Grid, Image, LabelMap, align
from tests.brain.scans import codes, dice, phantom, plain, segment


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize(("contrast", "suffix"), [("t2", "T2w"), ("pd", "PDw")])
def test_tissues_are_named_rightly_in_each_contrast(contrast, suffix, stated):
    image, truth = phantom(contrast=contrast, noise=0.02)
    result = segment(image, truth, contrast=contrast if stated else "auto")
    assert (dice(result.labels, truth) > (0.92, 0.92, 0.8)).all()
    assert f"desc-preproc_{suffix}" in result.maps
    assert not result.flags


@pytest.mark.parametrize(("actual", "stated"), [("t2", "t1"), ("t1", "t2")])
def test_a_wrongly_stated_contrast_is_flagged_and_swaps_nothing(actual, stated):
    image, truth = phantom(contrast=actual)
    result = segment(image, truth, contrast=stated)
    assert dice(result.labels, truth).min() > 0.85
    assert codes(result) == {"contrast"}


def test_an_unusual_order_of_tissues_is_flagged_and_swaps_nothing():
    image, truth = phantom(contrast=(600, 480, 100), noise=0.02)  # as in FLAIR
    result = segment(image, truth)
    assert dice(result.labels, truth).min() > 0.75
    assert "tissue_order" in codes(result)


def test_tissues_of_one_brightness_are_flagged():
    assert "low_contrast" in codes(segment(*phantom(contrast=(900, 750, 890))))


def test_ten_noise_draws_give_the_same_tissues():
    for seed in range(1, 11):
        image, truth = phantom(seed, noise=0.05, spacing=4.0)
        assert dice(segment(image, truth).labels, truth).min() > 0.8


def own_priors(truth):
    blurred = {name: ndimage.gaussian_filter((truth.data == k).astype("f4"), 1) for k, name in truth.names.items()}
    return {name: Image(values, truth.grid) for name, values in blurred.items()}


def test_priors_are_matched_by_name():
    image, truth, _ = plain()
    priors = own_priors(truth)
    first, second = (segment(image, truth, priors=dict(items)) for items in (priors.items(), reversed(priors.items())))
    np.testing.assert_array_equal(first.probabilities.data, second.probabilities.data)
    assert dice(first.labels, truth).min() > 0.87


def test_priors_under_the_wrong_names_are_flagged():
    image, truth, _ = plain()
    priors = own_priors(truth)
    assert "tissue_order" in codes(segment(image, truth, priors=priors | {"GM": priors["WM"], "WM": priors["GM"]}))


def test_priors_that_cannot_tell_two_tissues_apart_are_refused(tmp_path, capsys):
    image, truth, _ = plain()
    priors = own_priors(truth)
    with pytest.raises(InputError, match="GM and CSF priors are the same"):
        segment(image, truth, priors=priors | {"CSF": priors["GM"]})
    assert main(["brain", "segment", "t1.nii", "-o", str(tmp_path), "--priors", "GM=a.nii", "GM=b.nii"]) == 2
    assert "twice" in capsys.readouterr().err


@pytest.mark.parametrize("blank", [0, np.nan])
def test_where_a_further_channel_has_no_data_the_first_decides(blank):
    image, truth, result = plain()
    second = phantom(1, contrast="t2")[0]
    height = np.indices(truth.data.shape)[2]

    def without(part):
        return segment(image, truth, channels=[replace(second, data=np.where(part, blank, second.data))])

    low = height < 18
    both = without(low)
    assert "channel_coverage" in codes(both)
    assert dice(both.labels.data[low], result.labels.data[low]).min() > 0.85
    assert dice(both.labels, truth).mean() > dice(result.labels, truth).mean()
    with pytest.raises(InputError, match="channel 1 is 0 or not finite in most"):
        without(height < 45)


def test_more_than_a_skull_could_hold_is_flagged():
    image, truth, _ = plain()
    grid = Grid(image.grid.shape, image.grid.affine @ np.diag([1.15, 1.15, 1.15, 1]))
    assert "brain_volume" in codes(segment(replace(image, grid=grid), truth))


def test_a_few_voxels_less_in_the_mask_leave_the_sample_as_it_was():
    image, truth = phantom(spacing=1.5)
    whole = truth.data > 0
    trimmed = whole.copy()
    for axis in range(3):  # the outermost slices, so that the box moves too
        np.moveaxis(trimmed, axis, 0)[np.nonzero(whole)[axis].min()] = False

    def sampled(mask):
        scan = prepare([image], mask)
        priors = np.ones((3, np.count_nonzero(scan.mask[thinning(scan)])), "f4")
        lean = Image(np.zeros(scan.mask.shape, "f4"), scan.grid)
        voxels = lay_lattice(scan, [scan.channels[0].values], priors, lean, True).voxels
        return set(map(tuple, even_sample(scan, voxels, 2000).indices + [run.start for run in scan.box]))

    assert len(sampled(whole) & sampled(trimmed)) > 1980


def test_a_mask_that_leaves_out_most_of_a_tissue_is_flagged():
    image, truth, _ = plain()
    most_white = (truth.data == 2) & (np.indices(truth.data.shape)[0] % 5 > 0)
    assert "tissue_fractions" in codes(probseg.brain.segment(image, (truth.data > 0) & ~most_white))


@pytest.mark.parametrize(("value", "count"), [(10_000, 1), (-300, 700), (np.nan, 20), (np.inf, 3)])
def test_bad_voxels_are_counted_and_barely_matter(value, count):
    image, truth, result = plain()
    data = image.data.copy()
    data.flat[np.random.default_rng(0).choice(np.flatnonzero(truth.data), count, replace=False)] = value
    spoiled = segment(replace(image, data=data), truth)
    assert spoiled.measurements["bad_voxels"] == count
    assert codes(spoiled) == {"bad_voxels"}
    assert spoiled.volumes == pytest.approx(result.volumes, rel=0.015)
    assert dice(spoiled.labels, result.labels)[:2].min() > 0.99
    assert np.isfinite(spoiled.probabilities.data).all()


def test_a_block_of_nan_is_left_unlabelled():
    image, truth, _ = plain()
    data = image.data.copy()
    data[20:27, 30:37, 30:37] = np.nan
    result = segment(replace(image, data=data), truth)
    assert not result.labels.data[21:26, 31:36, 31:36].any()
    assert result.measurements["bad_voxels"] == 7**3


@pytest.mark.parametrize("shift", [-330, -800])
def test_negative_intensities_that_belong_together_are_tissue(shift):
    image, truth, result = plain()
    shifted = segment(replace(image, data=image.data + shift), truth)
    assert dice(shifted.labels, result.labels).min() > 0.9
    np.testing.assert_array_equal(shifted.labels.data > 0, truth.data > 0)


def test_close_means_with_little_noise_give_three_tissues():
    image, truth = phantom(contrast=(540, 580, 500), noise=4 / 580, shading=0)
    assert dice(segment(image, truth).labels, truth).min() > 0.85


@pytest.mark.parametrize("side", [2, 8, 12])
def test_a_tiny_mask_gives_three_tissues_or_a_clear_error(side):
    image, truth, _ = plain()
    mask = np.zeros(truth.data.shape, bool)
    mask[20 : 20 + side, 30 : 30 + side, 26 : 26 + side] = True
    if side == 2:
        with pytest.raises(InputError, match="8 usable voxels"):
            probseg.brain.segment(image, mask)
    else:
        result = probseg.brain.segment(image, mask)
        assert min(result.volumes.values()) > 0
        assert np.isfinite(result.probabilities.data).all()


def test_a_lesion_has_its_own_label_and_no_say_in_the_fit():
    image, truth, _ = plain()
    lesion = np.zeros(truth.data.shape, bool)
    lesion[14:22, 30:40, 32:40] = True
    dark, bright = (
        segment(replace(image, data=np.where(lesion, value, image.data)), truth, lesion=lesion) for value in (50, 9000)
    )
    np.testing.assert_array_equal(dark.probabilities.data, bright.probabilities.data)
    np.testing.assert_array_equal(dark.labels.data == 7, lesion)
    np.testing.assert_array_equal(dark.fractions.channel("lesion"), lesion)
    assert dark.volumes["lesion"] == pytest.approx(640 * 0.027)
    assert dice(dark.labels.data[~lesion], truth.data[~lesion]).min() > 0.87


def test_an_empty_lesion_mask_is_a_lesion_of_no_volume():
    image, truth, result = plain()
    assert segment(image, truth, lesion=np.zeros_like(truth.data)).volumes == result.volumes | {"lesion": 0}


def moved(value):
    affine = value.grid.affine.copy()
    affine[:3, 3] += 150
    return replace(value, grid=Grid(value.grid.shape, affine))


def turned(value):
    grid = Grid(np.roll(value.grid.shape, -1), value.grid.affine[:, [1, 2, 0, 3]])
    flips = np.s_[::-1, :, ::-1]
    return replace(value, data=value.data.transpose(1, 2, 0)[flips].copy(), grid=grid[flips])


@pytest.mark.parametrize("change", [moved, turned])
def test_origin_and_axis_order_do_not_matter(change):
    image, truth, result = plain()
    changed = segment(change(image), change(truth))
    assert dice(changed.labels, change(result.labels)).min() > 0.998
    assert align(changed.maps["bias"], changed.grid).data == pytest.approx(change(result.maps["bias"]).data, abs=0.01)


@pytest.mark.parametrize("factor", [1000, 1e-12])
def test_the_intensity_unit_does_not_matter(factor):
    image, truth, result = plain()
    assert dice(segment(replace(image, data=image.data * factor), truth).labels, result.labels).min() > 0.998


def test_the_thread_count_changes_nothing():
    image, truth = phantom(spacing=2.0)
    results = []
    for count in (1, 2):
        with probseg.threads(count):
            results.append(segment(image, truth))
    for part in ("labels", "probabilities", "fractions"):
        np.testing.assert_array_equal(*(getattr(result, part).data for result in results))


def test_unusable_input_is_refused_with_its_cause():
    image, truth, _ = plain()
    mask = LabelMap((truth.data > 0).view("u1"), truth.grid)
    refused = {
        "constant": lambda: segment(replace(image, data=np.ones_like(image.data)), truth),
        "no voxel size": lambda: segment(image.data, truth),
        "one 3-D volume": lambda: probseg.brain.segment(probseg.load(image.data[0], spacing=1)),
        "offset": lambda: probseg.brain.segment(image, moved(mask)),
        "channel": lambda: segment(image, truth, channels=[moved(image)]),
        "either the atlas or the priors": lambda: segment(image, truth, atlas="folder", priors=own_priors(truth)),
        "did you mean 'denoise'": lambda: segment(image, truth, denoize=False),
    }
    for cause, call in refused.items():
        with pytest.raises(InputError, match=cause):
            call()


def test_two_tissues_alone_are_refused_or_flagged():
    _, truth, _ = plain()
    try:
        assert segment(Image(np.array([0.0, 100, 200, 100])[truth.data], truth.grid), truth).flags
    except ProbsegError as error:
        assert "tissue" in str(error) or "classified" in str(error)


def test_the_histogram_shows_the_fitted_csf_on_its_peak(data):
    histogram = probseg.brain.segment(data / "brain/head/elderly4/image.nii.gz").histogram
    dark = len(histogram.observed) // 3
    assert abs(np.argmax(histogram.fitted["CSF"]) - np.argmax(histogram.observed[:dark])) <= 3


def test_a_small_mask_is_labelled_as_the_whole_brain_is():
    image, truth, whole = plain()
    mask = np.zeros(truth.data.shape, bool)
    mask[10:26, 28:44, 30:46] = True
    mask &= truth.data > 0
    mask[truth.data == 3] &= np.arange(np.count_nonzero(truth.data == 3)) % 10 == 0  # too little CSF to fit
    result = probseg.brain.segment(image, mask)
    np.testing.assert_array_equal(result.labels.data > 0, mask)
    np.testing.assert_array_equal(result.maps["desc-brain_mask"].data > 0, mask)
    assert np.mean(result.labels.data[mask] == whole.labels.data[mask]) > 0.99
    assert sum(result.volumes.values()) == pytest.approx(mask.sum() * 0.027)
    assert "partial_mask" in codes(result)


@pytest.mark.parametrize("contrast", ["t1", "t2"])
def test_a_mask_of_gm_and_wm_alone_does_not_turn_gm_into_csf(contrast):
    image, truth = phantom(contrast=contrast)
    solid = np.isin(truth.data, (1, 2))
    result = probseg.brain.segment(image, solid)
    np.testing.assert_array_equal(result.labels.data > 0, solid)
    assert np.mean(result.labels.data[solid] == truth.data[solid]) > 0.93
    assert "partial_mask" in codes(result)


def test_a_mask_with_no_csf_at_all_is_labelled_and_saved(tmp_path):
    image, _, whole = plain()
    solid = np.isin(whole.labels.data, (1, 2)) & (whole.probabilities.channel("CSF") < 0.01)
    result = probseg.brain.segment(image, solid)
    assert not (result.labels.data == 3).any()
    assert np.mean(result.labels.data[solid] == whole.labels.data[solid]) > 0.98
    probseg.save(result, tmp_path, "solid")
    assert "partial_mask" in codes(probseg.load_result(tmp_path))


def test_a_tumour_that_is_cut_out_of_the_mask_stays_out_of_the_fit():
    image, truth, _ = plain()
    centre = np.argwhere(truth.data).mean(0) + np.array([8, 3, 5])
    tumour = np.linalg.norm(np.indices(truth.data.shape).T - centre, axis=-1).T < 9
    bright, dark = (
        probseg.brain.segment(Image(np.where(tumour, level, image.data), image.grid), (truth.data > 0) & ~tumour)
        for level in (1.5 * image.data.max(), 1)
    )
    np.testing.assert_array_equal(bright.labels, dark.labels)
    assert "partial_mask" not in codes(bright)


def test_a_cut_out_block_with_hardly_any_csf_is_refused_not_mislabelled(data):
    folder = data / "brain/brainweb/subject18"
    image, brain = probseg.load(folder / "image.nii.gz"), probseg.load_labels(folder / "labels.nii.gz").data > 0
    box = tuple(slice(at - 15, at + 15) for at in np.argwhere(brain).mean(0).astype(int) + np.array([-30, 30, 20]))
    with pytest.raises(probseg.FitError, match="three distinct tissues"):
        probseg.brain.segment(Image(image.data[box], image.grid[box]), brain[box])
