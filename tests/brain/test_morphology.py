import numpy as np
import pytest
from scipy import ndimage

from probseg.brain.morphology import closed, dilated, eroded, filled, largest_part, spanned


def blobs(seed):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(24, 30, 19)), 1.5) > 0.1


def slow_dilation(mask, radius):
    return ndimage.distance_transform_edt(~mask) <= radius


@pytest.mark.parametrize("radius", [1, 1.73, 3.5, 10, 13.4])
def test_balls_match_the_distance_transform(radius):
    mask = np.asfortranarray(blobs(0) & (np.arange(19) < 4))
    np.testing.assert_array_equal(dilated(mask, radius), slow_dilation(mask, radius))
    np.testing.assert_array_equal(eroded(~mask, radius), ~slow_dilation(mask, radius))
    roomy = ~slow_dilation(~slow_dilation(np.pad(mask, 16), radius), radius)
    np.testing.assert_array_equal(closed(mask, radius), roomy[16:-16, 16:-16, 16:-16])


def test_cavities_and_parts():
    np.testing.assert_array_equal(filled(~blobs(1)), ndimage.binary_fill_holes(~blobs(1)))
    parts, _ = ndimage.label(blobs(2))
    assert largest_part(blobs(2)).sum() == np.bincount(parts.ravel())[1:].max()
    assert not largest_part(np.zeros((3, 3, 3), bool)).any()


def test_an_open_tube_is_spanned():
    solid = np.zeros((9, 9, 9), bool)
    solid[2:7, 2:7] = True
    tube = solid.copy()
    tube[3:6, 3:6] = False
    np.testing.assert_array_equal(spanned(tube), solid)
