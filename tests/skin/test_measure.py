import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from probseg.phantoms import skin_phantom
from probseg.skin.measure import measure
from probseg.space import Grid


def ellipse(across, down, angle=0.0, shift=0.3):
    reach = int(1.5 * max(across, down)) + 4
    y, x = np.mgrid[-reach:reach, -reach:reach] + shift
    u, v = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    return (u / across) ** 2 + (v / down) ** 2 <= 1


def of_mask(mask, spacing=None):
    rgb = np.where(mask[..., None], (110, 70, 50), (220, 180, 160)).astype(np.uint8)
    return measure(rgb, mask, Grid.regular(mask.shape, spacing))


def of_phantom(**details):
    image, truth = skin_phantom(3, **details)
    return measure(image.data, truth.data > 0, image.grid)


@pytest.mark.parametrize("radius", [20, 200])
def test_a_disc_is_regular_at_any_size(radius):
    found = of_mask(ellipse(radius, radius))
    assert found["border_irregularity"] == pytest.approx(1, abs=0.01)
    assert found["perimeter_px"] == pytest.approx(2 * np.pi * radius, rel=0.005)
    assert found["diameter_px"] == pytest.approx(2 * radius, abs=0.7)
    assert found["area_px"] == pytest.approx(np.pi * radius**2, rel=0.01)
    assert found["asymmetry"] < 0.02
    assert not found["cut_by_frame"]


@given(st.floats(20, 90), st.floats(0.4, 1), st.floats(0, np.pi), st.floats(0, 1))
def test_an_ellipse_has_its_perimeter_and_symmetry_at_any_angle(long, ratio, angle, shift):
    short = long * ratio
    found = of_mask(ellipse(long, short, angle, shift))
    ramanujan = np.pi * (3 * (long + short) - np.sqrt((3 * long + short) * (long + 3 * short)))
    assert found["perimeter_px"] == pytest.approx(ramanujan, rel=0.015)
    assert found["diameter_px"] == pytest.approx(2 * long, abs=1.5)
    assert found["asymmetry"] < 0.04


def test_a_narrow_strip_is_symmetric_either_way_up():
    strip = np.ones((2500, 20), bool)
    assert of_mask(strip)["asymmetry"] == pytest.approx(0, abs=0.01)
    assert of_mask(strip.T.copy())["asymmetry"] == pytest.approx(0, abs=0.01)


def test_lengths_follow_the_scale_of_each_axis():
    found = of_mask(ellipse(100, 50), spacing=(0.04, 0.02))
    assert found["diameter_mm"] == pytest.approx(4, rel=0.01)
    assert found["area_mm2"] == pytest.approx(4 * np.pi, rel=0.01)
    assert found["border_irregularity"] == pytest.approx(1, abs=0.02)


def test_a_bite_makes_a_disc_asymmetric_and_irregular():
    disc = ellipse(60, 60)
    found = of_mask(disc & ~np.roll(disc, (40, 60), (0, 1)))
    assert found["asymmetry"] > 0.1
    assert found["border_irregularity"] > 1.2


def test_colour_measures_follow_the_lesion():
    plain = of_phantom()
    assert of_phantom(blur=0.3)["border_sharpness"] < 0.6 * plain["border_sharpness"]
    faint = of_phantom(contrast=0.2)
    assert faint["contrast"] < 0.4 * plain["contrast"]
    assert faint["colour_spread"] < 0.6 * plain["colour_spread"]
    assert faint["border_sharpness"] == pytest.approx(plain["border_sharpness"], abs=0.1)


def test_the_edge_or_a_black_rim_cuts_a_lesion():
    assert of_phantom(centre=(0.5, 0.9))["cut_by_frame"]
    field = ellipse(60, 60)
    for shift, cut in ((0, False), (45, True)):
        mask = field & np.roll(np.pad(ellipse(20, 20), 60), shift, 0)
        rgb = (np.where(mask, 120, 220) * field)[..., None].repeat(3, 2).astype(np.uint8)
        assert measure(rgb, mask, Grid.regular(mask.shape))["cut_by_frame"] == cut


@pytest.mark.parametrize("window", [np.s_[:0], np.s_[5, 5], np.s_[3], np.s_[:, 3], np.s_[:]])
def test_degenerate_masks_give_finite_values(window):
    mask = np.zeros((20, 700), bool)
    mask[window] = True
    assert np.isfinite(list(of_mask(mask).values())).all()
