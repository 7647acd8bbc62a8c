"""Grey levels, and the bins that are refused."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from probseg import InputError, ProbsegWarning, texture
from probseg.texture import Binning

NOISE = np.random.default_rng(0).random((20, 20, 20))


@given(st.integers(-1024, 100), st.integers(1, 3000), st.integers(2, 256))
def test_whole_numbers_fall_where_exact_arithmetic_puts_them(low, span, levels):
    values = range(low - 2, low + span + 3)
    expected = [min(max(Fraction((value - low) * levels, span) // 1, 0), levels - 1) + 1 for value in values]
    assert Binning(low, low + span, levels).apply(np.array(values, np.int16)).tolist() == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"bin_width": 25}, Binning(-30, 95, 5, 25)),
        ({"bin_width": 25, "binning": "pyradiomics"}, Binning(-50, 75, 5, 25)),
        ({"bin_width": 25, "range": (0, 100)}, Binning(0, 100, 4, 25)),
        ({"levels": 10}, Binning(-30, 70, 10)),
    ],
)
def test_where_the_bins_lie_and_that_the_stored_options_repeat_them(options, expected):
    image = np.rint(NOISE * 100 - 30)
    found = texture.maps(image, features="contrast", **options)
    assert found.binning == expected
    assert texture.maps(image * 2, **found.provenance["options"]).binning == expected


def test_with_a_fixed_range_one_air_voxel_changes_only_its_own_windows():
    image, mask = NOISE * 200, np.ones(NOISE.shape, bool)
    image[0, 0, 0], mask[0, 0, 0] = -900, False
    without, with_air = (texture.maps(image, each, range=(-100, 300)) for each in (mask, None))
    assert without.binning == with_air.binning
    assert np.array_equal(without.data[3:], with_air.data[3:]) and not np.array_equal(
        without.data[:3], with_air.data[:3]
    )


@pytest.mark.parametrize("function", [texture.maps, texture.features])
@pytest.mark.parametrize(
    ("image", "levels"), [(30 + 40 * NOISE, 2), (np.where(NOISE > 0.9997, 90, NOISE), 32)], ids=["even", "hot spot"]
)
def test_a_fixed_range_that_still_tells_voxels_apart_only_warns(function, image, levels):
    with pytest.warns(ProbsegWarning, match="almost no levels"):
        found = function(image, range=(0, 100), levels=levels, features="contrast")
    assert (found.data.max() if function is texture.maps else found[0]["contrast"]) > 0


def test_the_intensity_unit_does_not_matter():
    assert np.array_equal(texture.maps(NOISE).data, texture.maps(NOISE * 1024).data)


@pytest.mark.parametrize("function", [texture.maps, texture.features])
@pytest.mark.parametrize(
    ("image", "options", "words"),
    [
        (NOISE, {"bin_width": 25}, "bin width of 25"),
        (NOISE - 0.5, {"bin_width": 25, "binning": "pyradiomics"}, "bin width of 25"),
        (NOISE, {"bin_width": 25, "range": (-1000, 400)}, "bin width of 25"),
        (NOISE, {"range": (-1000, 400)}, "range -1000 to 400"),
        (NOISE - 0.5, {"range": (-1024, 1024)}, "range -1024 to 1024"),
        (NOISE * 100, {"range": (500, 600)}, "range 500 to 600"),
        (np.where(NOISE.max() == NOISE, 1e6, NOISE), {}, "outliers"),
        (NOISE * 3000, {"bin_width": 1}, "limit is 256"),
        (NOISE, {"levels": 257}, "256"),
        (NOISE, {"levels": 8, "bin_width": 1}, "not both"),
        (NOISE, {"range": (1, 0)}, "lower end"),
        (NOISE * np.nan, {}, "finite"),
    ],
)
def test_bins_that_leave_almost_no_levels_or_too_many_are_refused(function, image, options, words):
    with pytest.raises(InputError, match=words):
        function(image, **options)
