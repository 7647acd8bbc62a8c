"""Maps against brute force, and what must not change them."""

import dask.array as da
import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import probseg
from probseg import InputError, ProbsegWarning, texture
from probseg.texture import FEATURES, plan
from probseg.texture.names import CATALOGUE
from tests.texture import brute

EVERY = tuple(CATALOGUE)


def smooth_levels(shape, count, seed=0):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 0.8)
    return 1 + np.rint((noise - noise.min()) / np.ptp(noise) * (count - 1)).astype(int)


def maps_of(levels, count, mask=None, **options):
    image = probseg.load(levels, spacing=(1,) * levels.ndim)
    return texture.maps(image, mask, levels=count, range=(1, count + 1), **options)


def assert_exact(found, levels, count, voxels, **window):
    for voxel in map(tuple, voxels):
        expected = brute.at_voxel(levels, voxel, count, found.channels, **window)
        named = dict(zip(found.channels, expected, strict=True))
        assert {name: found.channel(name)[voxel] for name in named} == pytest.approx(named, rel=1e-6, abs=1e-6), voxel


def some_voxels(shape, count, seed=0):
    return [
        np.zeros(len(shape), int),
        np.subtract(shape, 1),
        *np.random.default_rng(seed).integers(shape, size=(count, len(shape))),
    ]


@settings(max_examples=40)
@given(st.data())
def test_any_window_equals_brute_force(data):
    ndim = data.draw(st.sampled_from([2, 3]))
    shape = data.draw(st.tuples(st.integers(2, 40), *[st.integers(2, 19)] * (ndim - 1)))
    radius = data.draw(st.tuples(st.integers(1, 4), *[st.integers(0, 3)] * (ndim - 1)))
    vector = st.tuples(*[st.integers(-2 * reach, 2 * reach) for reach in radius]).filter(any)
    directions = data.draw(st.none() | st.lists(vector, min_size=1, max_size=3))
    symmetric, merged = directions is None or data.draw(st.booleans()), data.draw(st.booleans())
    count, seed = data.draw(st.sampled_from([2, 5, 32, 256])), data.draw(st.integers(0, 99))
    levels = smooth_levels(shape, count, seed)
    mask = smooth_levels(shape, 10, seed + 1) > data.draw(st.sampled_from([0, 4, 6]))
    mask.flat[[levels.argmin(), levels.argmax()]] = True
    aggregate = "merged" if merged else "averaged"
    found = maps_of(
        levels,
        count,
        mask,
        radius=radius,
        directions=directions,
        symmetric=symmetric,
        aggregate=aggregate,
        features=EVERY,
    )
    voxels = [*some_voxels(shape, 2, seed), *np.random.default_rng(seed).choice(np.argwhere(mask), 3)]
    assert_exact(
        found, levels * mask, count, voxels, radius=radius, offsets=directions, merged=merged, symmetric=symmetric
    )


@pytest.mark.parametrize("aggregate", ["merged", "averaged"])
def test_high_moments_at_the_far_end_of_long_rows(aggregate):
    levels = np.random.default_rng(1).integers(1, 257, (2100, 5, 5))
    levels[-40:] = 255 + levels[-40:] % 2  # large means and tiny moments, after a long run of huge ones
    found = maps_of(levels, 256, aggregate=aggregate)
    voxels = [(x, 2, 2) for x in (1023, 1024, 2047, 2058, 2080, 2099)]
    assert_exact(found, levels, 256, voxels, merged=aggregate == "merged")


def test_a_window_with_more_pairs_than_sixteen_bits_count():
    levels = np.ones((17, 17, 17), int)
    levels[::4, ::3, ::5] = 4
    assert_exact(maps_of(levels, 4, radius=8), levels, 4, [(8, 8, 8), (0, 3, 16)], radius=8)


def test_distance_scales_every_direction():
    levels = smooth_levels((9, 8, 7), 8)
    doubled = [tuple(2 * np.array(step)) for step in brute.all_directions(3)]
    assert_exact(maps_of(levels, 8, distance=2), levels, 8, some_voxels(levels.shape, 4), offsets=doubled)


def test_real_ct(data):
    image = probseg.load(data / "ct" / "btcv" / "sabs_00" / "image.nii.gz")
    found = texture.maps(image, range=(-125, 275), levels=32)
    levels = np.clip(np.floor((image.data + 125.0) / 12.5).astype(int), 0, 31) + 1
    assert_exact(found, levels, 32, some_voxels(levels.shape, 60))


def test_the_default_is_ibsis_25_merged_at_radius_2():
    image = np.random.default_rng(0).normal(size=(7, 8, 9))
    found = texture.maps(image)
    levels = np.minimum(np.floor(32 * (image - image.min()) / np.ptp(image)), 31).astype(int) + 1
    assert found.channels == FEATURES and len(FEATURES) == 25 and found.data.dtype == np.float32
    assert_exact(found, levels, 32, some_voxels(image.shape, 3))


@pytest.mark.parametrize("aggregate", ["merged", "averaged"])
def test_each_feature_alone_equals_its_channel(aggregate):
    levels = smooth_levels((20, 6, 5), 12)
    together = maps_of(levels, 12, features=EVERY[::-1], aggregate=aggregate)
    for name in EVERY:
        assert np.array_equal(
            maps_of(levels, 12, features=name, aggregate=aggregate).data[..., 0], together.channel(name)
        ), name


@pytest.mark.parametrize("aggregate", ["merged", "averaged"])
def test_blocks_threads_and_memory_order_change_nothing(aggregate, monkeypatch):
    levels = smooth_levels((45, 37, 11), 64)
    mask = smooth_levels(levels.shape, 10, seed=1) > 3
    with probseg.threads(1):
        whole = maps_of(levels, 64, mask, aggregate=aggregate).data
    monkeypatch.setattr(plan, "block_shape", lambda _shape: (3, 7, 19))
    with probseg.threads(2):
        assert np.array_equal(maps_of(np.asfortranarray(levels), 64, mask, aggregate=aggregate).data, whole)


def test_flipped_and_permuted_axes_give_the_same_merged_maps():
    levels = smooth_levels((18, 9, 7), 16)
    turned = maps_of(levels[::-1].transpose(2, 0, 1), 16).data
    assert np.array_equal(turned.transpose(1, 2, 0, 3)[::-1], maps_of(levels, 16).data)


def test_an_off_centre_mask_leaves_the_maps_on_the_images_grid():
    image = probseg.load(smooth_levels((30, 20, 10), 16), spacing=(0.7, 0.7, 5))
    box = np.s_[21:28, 2:8, 5:9]
    cropped = probseg.LabelMap(np.ones((7, 6, 4), np.uint8), image.grid[box])
    found = texture.maps(image, cropped, levels=16, range=(1, 17))
    assert found.grid is image.grid
    expected = np.zeros_like(found.data)
    expected[box] = maps_of(image.data[box], 16).data
    assert np.array_equal(found.data, expected)


@pytest.mark.parametrize("aggregate", ["merged", "averaged"])
def test_flat_windows_and_lone_voxels_have_the_documented_values(aggregate):
    flat = dict.fromkeys(EVERY, 0) | {"joint_average": 7, "sum_average": 14, "autocorrelation": 49}
    ones = ("joint_maximum", "angular_second_moment", "correlation", "maximal_correlation_coefficient")
    flat |= dict.fromkeys([*ones, *(name for name in EVERY if "inverse_difference" in name)], 1)
    levels = np.full((12, 6, 6), 7)
    levels[-1] = 2
    mask = np.ones(levels.shape, bool)
    mask[5:10] = False
    mask[7, 3, 3] = True
    found = maps_of(levels, 8, mask, features=EVERY, aggregate=aggregate)
    for voxel in [(1, 2, 2), (7, 3, 3)]:
        assert dict(zip(EVERY, found.data[voxel], strict=True)) == flat
    assert np.isfinite(found.data).all()


def test_a_constant_image_is_flat_everywhere():
    assert (texture.maps(np.full((5, 5, 5), -3.5), features=["correlation", "joint_average"]).data == 1).all()


def test_values_that_are_not_finite_are_outside_the_mask():
    values = smooth_levels((9, 8, 7), 8).astype(np.float32)
    values[2, 3, 4], values[5, 5, 5] = np.nan, np.inf
    with pytest.warns(ProbsegWarning, match="2 voxels are not finite"):
        found = texture.maps(values)
    assert np.array_equal(found.data, texture.maps(np.nan_to_num(values, posinf=0), np.isfinite(values)).data)


def test_slicewise_maps_are_those_of_the_thick_slices_and_never_the_default():
    image = probseg.load(smooth_levels((9, 5, 8), 8), spacing=(0.7, 5, 0.7))
    bins = {"levels": 8, "range": (1, 9)}
    sliced = texture.maps(image, slicewise=True, **bins).data
    assert np.array_equal(sliced[:, 2], texture.maps(image.data[:, 2], **bins).data)
    assert np.array_equal(
        texture.maps(image, slicewise=True, slice_axis=0, **bins).data[3], maps_of(image.data[3], 8).data
    )
    assert np.array_equal(texture.maps(image, **bins).data, maps_of(image.data, 8).data)


def test_a_radius_in_millimetres_is_rounded_per_axis():
    image = probseg.load(smooth_levels((12, 11, 6), 8), spacing=(0.7, 1, 2.5))
    assert np.array_equal(texture.maps(image, radius_mm=3).data, texture.maps(image, radius=(4, 3, 1)).data)


@pytest.mark.parametrize("fixed", [{}, {"range": (3, 14)}])
@pytest.mark.parametrize(("shape", "chunks"), [((21, 13, 9), (8, 6, 1)), ((30, 17), (7, 17))])
def test_dask_chunks_give_the_same_maps_and_only_when_asked(shape, chunks, fixed):
    levels = smooth_levels(shape, 16)
    mask, read = smooth_levels(shape, 10, seed=2) > 3, []
    source = da.from_array(levels, chunks).map_blocks(lambda block: read.append(block.size) or block, meta=levels[:0])
    lazy = texture.maps(source, da.from_array(mask, 5) if fixed else mask, **fixed)
    assert isinstance(lazy, da.Array) and lazy.shape == (*shape, 25) and not any(read)
    assert np.array_equal(lazy.compute(), texture.maps(levels, mask, **fixed).data)


def test_a_lazy_mask_is_read_by_the_rules_for_any_other():
    levels, mask = smooth_levels((12, 9), 16), smooth_levels((12, 9), 10, seed=2) > 3
    source, grid = da.from_array(levels, 5), probseg.Grid.regular(mask.shape, (1, 2))
    flipped = probseg.Image(da.from_array(mask[::-1], 4), grid[::-1, :])
    for each in (da.from_array(mask + 1e-6, 2), flipped):
        assert np.array_equal(
            texture.maps(probseg.Image(source, grid), each).compute(), texture.maps(levels, mask).data
        )
    with pytest.raises(InputError, match="whole numbers"):
        texture.maps(source, da.from_array(np.where(mask, 1, np.nan))).compute()
    with pytest.raises(InputError, match="compute_chunk_sizes"):
        texture.maps(source[source[:, 0] > 0])


def test_lazy_maps_of_a_volume_beyond_memory_come_in_bounded_chunks():
    lazy = texture.maps(da.zeros((2048, 2048, 1024), dtype=np.int16, chunks=512), range=(0, 100))
    assert lazy.nbytes > 4e11 and np.prod(lazy.chunksize) * 4 <= 2**28


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"features": ["contrst"]}, "try contrast"),
        ({"features": ["entropy"]}, "joint_entropy"),
        ({"features": ["contrast", "ACUI"]}, "twice"),
        ({"radius": 0}, "holds no pair"),
        ({"radius": (1, 2)}, "one per axis"),
        ({"radius": 33}, "32"),
        ({"radius": 1, "distance": 3}, "greater radius"),
        ({"radius": 1, "radius_mm": 2}, "not both"),
        ({"radius_mm": 2}, "no spacing"),
        ({"directions": (1, 0)}, "3 numbers"),
        ({"directions": (0, 0, 0)}, "all zeros"),
        ({"directions": (0, 0, 1), "slicewise": True}, "directions given"),
        ({"symmetric": False}, "give directions"),
        ({"slice_axis": 1}, "slicewise"),
        ({"mask": np.zeros((6, 6, 6))}, "empty"),
    ],
)
def test_bad_options_are_refused_with_the_cause(options, words):
    with pytest.raises(InputError, match=words):
        texture.maps(smooth_levels((6, 6, 6), 8), **options)


def test_one_named_channel_is_taken_but_several_are_refused():
    contrast = maps_of(smooth_levels((8, 8), 8), 8, features="contrast")
    assert np.array_equal(texture.maps(contrast).data, texture.maps(contrast.channel("contrast")).data)
    with pytest.raises(InputError, match="one channel"):
        texture.maps(maps_of(smooth_levels((8, 8), 8), 8))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA"])
def test_a_grey_photograph_stored_in_several_channels_is_taken_as_it_is(tmp_path, mode):
    grey = smooth_levels((12, 9), 255).astype(np.uint8)
    picture = PIL.Image.fromarray(grey).convert(mode)
    if mode.endswith("A"):
        picture.putalpha(200)
    picture.save(tmp_path / "grey.png")
    assert np.array_equal(texture.maps(tmp_path / "grey.png").data, texture.maps(grey).data)


def test_a_colour_photograph_gives_the_texture_of_its_luma():
    colours = np.random.default_rng(0).integers(256, size=(12, 9, 3), dtype=np.uint8)
    luma = (colours.astype(int) @ (299, 587, 114) + 500) // 1000
    with pytest.warns(ProbsegWarning, match="colour"):
        found = texture.maps(probseg.load(colours, channel_axis=-1), range=(0, 256), levels=256)
    assert np.array_equal(found.data, texture.maps(luma, range=(0, 256), levels=256).data)


def test_ibsis_other_wordings_are_accepted():
    names = ["inverse_difference_moment_normalized", "first_measure_of_information_correlation"]
    found = maps_of(smooth_levels((8, 8), 8), 8, features=names)
    assert found.channels == ("normalised_inverse_difference_moment", "information_correlation_1")
