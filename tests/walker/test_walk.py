"""What a caller of `random_walker` relies on, with the faults that users of other walkers reported."""

from dataclasses import replace

import numpy as np
import pytest

import probseg
from probseg import Grid, Image, InputError, LabelMap, random_walker
from tests.walker.scenes import disc, scattered


def codes(walk):
    return [flag.code for flag in walk.flags]


def assert_probabilities(walk, where=...):
    found = np.asarray(walk.probabilities)[where]
    assert found.min() >= 0 and found.max() <= 1
    np.testing.assert_allclose(found.sum(axis=-1), 1, atol=1e-6)


@pytest.mark.parametrize("noise", [0, 0.02, 0.15])
def test_a_disc_is_found_with_the_callers_values(noise):
    data, seeds, truth = disc(noise, values=(7, 3))
    walk = random_walker(data, seeds)
    assert (np.asarray(walk.labels) != np.where(truth, 7, 3)).sum() <= 4
    assert walk.probabilities.channels == ("3", "7") and walk.probabilities.data[32, 40, 1] > 0.9
    assert walk.convergence.converged and walk.convergence.trace[-1] <= 1e-3 and not walk.flags
    assert_probabilities(walk)


@pytest.mark.parametrize(("scale", "offset"), [(255, 0), (1e-25, 0), (1e25, 0), (1e-60, 0), (1e60, 0), (-1, 1e9)])
def test_the_intensity_unit_does_not_matter(scale, offset):
    data, seeds, _ = disc(0.3)
    walk, scaled = random_walker(data, seeds), random_walker(data * scale + offset, seeds)
    np.testing.assert_array_equal(scaled.labels, walk.labels)
    assert scaled.measurements["sigma"] == pytest.approx(abs(scale) * walk.measurements["sigma"], rel=1e-5)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
@pytest.mark.parametrize("sigma", [None, 0.1])
def test_nor_does_it_for_channels_in_single_precision(scale, sigma):
    data, seeds, _ = disc()
    data = np.dstack([data, data.T]).astype(np.float32)
    walk, scaled = (random_walker(data * k, seeds, sigma and sigma * k, channel_axis=-1) for k in (1, scale))
    np.testing.assert_allclose(scaled.probabilities, walk.probabilities, atol=1e-3)


@pytest.mark.parametrize("fill", [-3e38, 1e-40])
def test_a_fill_value_is_not_taken_for_the_unit(fill):
    data, seeds, _ = disc()
    padded = np.pad(data, (0, 300), constant_values=fill).astype(np.float32)
    walk = random_walker(padded, np.pad(seeds, (0, 300)), mask=np.pad(seeds >= 0, (0, 300)))
    np.testing.assert_allclose(walk.probabilities.data[:64, :64], random_walker(data, seeds).probabilities, atol=1e-3)


@pytest.mark.parametrize("width", [30, 70, 150])
def test_padding_does_not_shrink_sigma(width):
    data, seeds, truth = disc(0.15)
    walk = random_walker(np.pad(data + 5, width), np.pad(seeds, width))
    assert ((walk.labels.data[width:-width, width:-width] == 1) != truth).sum() <= 4
    assert walk.measurements["sigma"] > 0.7 * random_walker(data, seeds).measurements["sigma"]


def test_many_hot_voxels_leave_a_drawing_alone():
    data, seeds, _ = disc(0)
    clean = random_walker(data, seeds)
    data[10:60:3, 8] = 1e4
    walk = random_walker(data, seeds)
    np.testing.assert_array_equal(walk.labels, clean.labels)
    assert walk.measurements["sigma"] == pytest.approx(clean.measurements["sigma"], rel=0.02)


def test_a_beta_in_sigmas_place_is_flagged():
    data, seeds, _ = disc()
    assert codes(random_walker(data, seeds, 130)) == ["no_edges"]
    assert not random_walker(data, seeds, 130, spacing=(1e-3, 1e-3)).flags


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.int64, np.float16, ">f4"])
def test_no_type_wraps_round(dtype):
    _, seeds, truth = disc()
    data = np.where(truth, 100, -100 if dtype is np.int8 else 0).astype(dtype)
    np.testing.assert_array_equal(random_walker(data, seeds).labels.data == 1, truth)


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("value", [1e4, 1e300, np.nan, np.inf])
def test_one_wild_voxel_changes_nothing(noise, value):
    data, seeds, _ = disc(noise)
    clean = random_walker(data, seeds)
    data[50, 8] = value
    walk = random_walker(data, seeds)
    np.testing.assert_array_equal(walk.labels, clean.labels)
    assert walk.measurements["sigma"] == pytest.approx(clean.measurements["sigma"], rel=0.02)
    assert codes(walk) == ([] if np.isfinite(value) else ["not_finite"])
    assert_probabilities(walk)


@pytest.mark.parametrize("value", [0, 5, np.nan])
def test_a_constant_image_is_shared_by_distance(value):
    seeds = np.zeros((30, 41), int)
    seeds[:, 0], seeds[:, -1] = 1, 2
    walk = random_walker(np.full(seeds.shape, value), seeds)
    np.testing.assert_allclose(walk.probabilities.data[..., 1], np.tile(np.linspace(0, 1, 41), (30, 1)), atol=1e-3)


@pytest.mark.parametrize("sigma", [1e-300, 1e-3, 1e300])
def test_extreme_contrast_still_gives_probabilities(sigma):
    assert_probabilities(random_walker(*disc()[:2], sigma))


def test_a_mask_and_negative_seeds_both_exclude_and_cut_off():
    data, seeds, _ = disc()
    mask = np.ones(seeds.shape, bool)
    mask[:2] = mask[55:57] = False
    mask[9:12, 19:22], mask[10, 20], seeds[10, 20] = False, True, 9
    walk = random_walker(data, seeds, mask=mask)
    np.testing.assert_array_equal(walk.probabilities, random_walker(data, np.where(mask, seeds, -1)).probabilities)
    assert not walk.labels.data[~mask].any() and not walk.probabilities.data[~mask].any()
    assert np.argwhere(walk.labels.data == 9).tolist() == [[10, 20]]
    assert not walk.labels.data[57:].any() and walk.measurements["undecided_voxels"] == 7 * 64
    np.testing.assert_allclose(walk.probabilities.data[57:], 1 / 3)
    assert codes(walk) == ["undecided"]
    assert_probabilities(walk, mask)


def test_what_lies_outside_the_mask_has_no_effect():
    data, seeds, _ = disc()
    mask = np.tril(np.ones(seeds.shape, bool), 20)
    walk = random_walker(data, seeds, mask=mask)
    other = random_walker(np.where(mask, data, 1e3 * data), np.where(mask, seeds, 1), mask=mask)
    np.testing.assert_array_equal(walk.probabilities, other.probabilities)
    assert codes(other) == ["seeds_outside_mask"]


def test_nothing_left_to_decide():
    data, seeds, truth = disc()
    full = random_walker(data, truth + 1)
    np.testing.assert_array_equal(full.labels, truth + 1)
    assert codes(full) == ["all_seeds"]
    alone = random_walker(data, seeds == 1)
    assert alone.labels.data.all() and codes(alone) == ["one_class"]


def test_axis_order_memory_order_and_threads_do_not_matter():
    data, seeds = np.random.default_rng(0).normal(size=(2, 20, 17, 4)), scattered((20, 17, 4), 4, 3)
    with probseg.threads(1):
        walk = random_walker(data, seeds, spacing=(1, 2, 3), channel_axis=0)
    with probseg.threads(3):
        again = random_walker(np.asfortranarray(data), np.asfortranarray(seeds), spacing=(1, 2, 3), channel_axis=0)
    np.testing.assert_array_equal(again.probabilities, walk.probabilities)
    turned = random_walker(data.T[::-1], seeds.T[::-1], spacing=(3, 2, 1), channel_axis=-1)
    np.testing.assert_allclose(turned.probabilities.data[::-1].transpose(2, 1, 0, 3), walk.probabilities, atol=1e-3)
    assert (
        random_walker(data[0], seeds).grid.shape == random_walker(data[0], seeds, spacing=2).grid.shape == (20, 17, 4)
    )
    assert_probabilities(walk)


def test_the_inputs_are_left_alone():
    data, seeds, truth = disc()
    prior = np.stack([truth, ~truth], axis=-1).astype(np.float32)
    for array in (data, seeds, truth, prior):
        array.flags.writeable = False
    assert random_walker(data.astype(np.float32), seeds, mask=truth, prior=prior).labels.data[truth].all()


def test_files_keep_their_grid_and_spacing(tmp_path):
    data, seeds = np.random.default_rng(0).normal(size=(12, 13, 14)).astype(np.float32), scattered((12, 13, 14), 2, 3)
    grid = Grid.regular(data.shape, (0.5, 0.5, 3))
    probseg.io.write_image(Image(data, grid), tmp_path / "image.nii.gz")
    probseg.io.write_image(LabelMap(seeds[::-1], grid[::-1, :, :]), tmp_path / "seeds.nii.gz")
    walk = random_walker(tmp_path / "image.nii.gz", tmp_path / "seeds.nii.gz")
    np.testing.assert_array_equal(walk.probabilities, random_walker(data, seeds, spacing=(0.5, 0.5, 3)).probabilities)
    np.testing.assert_allclose(walk.grid.affine, grid.affine)


def test_a_prior_without_seeds_is_cleaned_along_the_edges():
    data, _, truth = disc()
    noisy = np.clip(0.4 + 0.2 * truth + np.random.default_rng(1).normal(0, 0.2, truth.shape), 0, 1)
    prior = np.stack([noisy, 1 - noisy], axis=-1)
    wrong = [
        ((random_walker(data, None, prior=prior, prior_weight=w).labels.data == 1) != truth).mean()
        for w in (1e-9, 1e-3, 1e6)
    ]
    assert wrong[1] < 0.03 and wrong[2] > 0.25 and wrong[0] < 0.03


def test_a_prior_may_be_nan_outside_the_mask():
    data, _, truth = disc()
    prior, mask = np.stack([truth, ~truth], axis=-1) * 1.0, np.tri(64, dtype=bool)
    walk = random_walker(data, mask=mask, prior=np.where(mask[..., None], prior, np.nan))
    np.testing.assert_array_equal(walk.probabilities, random_walker(data, mask=mask, prior=prior).probabilities)


def test_a_prior_is_matched_by_name_and_a_result_keeps_its_values():
    data, seeds, truth = disc(values=(5, 6))
    grid, named = Grid.regular(truth.shape), {5: "spot", 6: "background"}
    maps = Image(np.stack([~truth, truth], axis=-1) * 1.0, grid, ("background", "spot"))
    walk = random_walker(data, LabelMap(seeds, grid, named), prior=maps)
    assert walk.labels.names == named and (walk.labels.data == np.where(truth, 5, 6)).all()
    result = replace(walk, labels=LabelMap(truth * 2, grid, {2: "spot"}), probabilities=maps)
    for marks in (LabelMap(seeds, grid, named), None, (seeds == 5) * 2):
        walk = random_walker(data, marks, prior=result)
        assert walk.probabilities.channels == ("background", "spot") and (walk.labels.data == truth * 2).all()
    assert random_walker(data, (seeds == 6) * 9, prior=result).probabilities.channels == ("background", "spot", "9")
    with pytest.raises(InputError, match="share no name"):
        random_walker(data, LabelMap(seeds, grid, {5: "a", 6: "b"}), prior=maps)
    with pytest.raises(InputError, match="in the prior it is 'spot'"):
        random_walker(data, LabelMap((seeds == 5) * 2, grid, {2: "vessel"}), prior=result)


def test_a_second_solve_is_shorter_and_as_right():
    data, seeds, _ = disc(0.15, size=128)
    first = random_walker(data, seeds)
    assert len(random_walker(data, seeds, start=first).convergence.trace) <= 2
    seeds[100:103, 5:8] = 2
    for new in (0, 3):
        seeds[10, 120] = new
        cold, warm = random_walker(data, seeds, tolerance=1e-5), random_walker(data, seeds, start=first)
        np.testing.assert_allclose(warm.probabilities, cold.probabilities, atol=1e-3)
        assert new or len(warm.convergence.trace) < len(random_walker(data, seeds).convergence.trace)


def test_a_second_solve_keeps_a_given_sigma_but_not_an_estimated_one():
    data, seeds, _ = disc()
    second = random_walker(data, seeds, start=random_walker(data, seeds, 0.5))
    assert random_walker(data, seeds, start=second).measurements["sigma"] == 0.5
    first = random_walker(data, seeds)
    rescaled = random_walker(data * 255, seeds, start=first)
    np.testing.assert_allclose(rescaled.probabilities, first.probabilities, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seeds": np.zeros((64, 64), int)}, "no seeds"),
        ({"seeds": np.full((64, 64), -1)}, "leave no voxel"),
        ({"seeds": np.ones((64, 63), int)}, "grid"),
        ({"seeds": np.full((64, 64), 0.5)}, "whole numbers"),
        ({"data": np.zeros((64, 64, 3))}, "channel_axis"),
        ({"data": np.zeros((64, 64), complex)}, "real numbers"),
        ({"data": np.zeros((300, 300)), "seeds": np.arange(90000).reshape(300, 300)}, "different values"),
        ({"mask": np.zeros((64, 64), bool)}, "empty"),
        ({"mask": np.eye(64, k=40)}, "no seeds inside the mask"),
        ({"sigma": 0}, "sigma"),
        ({"beta": 130}, "no option 'beta'.*sigma = sqrt"),
        ({"sigma": 130, "spacing": "bf"}, "no option 'mode'"),
        ({"prior": [[1], [1, 0]]}, "real numbers"),
        ({"prior": np.ones((64, 64))}, "single map"),
        ({"seeds": None, "prior": np.zeros((64, 64, 2))}, "not all 0"),
        ({"spacing": (1, 1, 1)}, "spacing"),
        ({"prior": np.zeros((2, 64, 64))}, "class axis"),
        ({"prior": np.zeros((64, 64, 1))}, "one class per seed value"),
        ({"prior": np.full((64, 64, 2), np.nan)}, "from 0 to 1"),
        ({"prior": np.full((64, 64, 2), 255)}, "from 0 to 1"),
        ({"start": np.zeros((64, 64, 2))}, "earlier walk"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    data, seeds, _ = disc()
    with pytest.raises(InputError, match=cause):
        random_walker(**{"data": data, "seeds": seeds} | change)


def test_a_prior_may_be_a_result_folder_under_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    data, seeds, _ = disc()
    first = random_walker(data, seeds)
    probseg.save(first, "~/first", "disc")
    np.testing.assert_array_equal(random_walker(data, seeds, prior="~/first").labels, first.labels)
