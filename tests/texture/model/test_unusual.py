from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import probseg
from probseg import Grid, Image, InputError, texture
from probseg.space import align

GRID = Grid.regular((96, 96, 48), (0.8, 0.8, 1.6))
PLACES = np.moveaxis(np.indices(GRID.shape), 0, -1) * GRID.spacing
ORGAN = np.linalg.norm(PLACES - 38, axis=-1) < 37


def ball(centre, diameter):
    return np.linalg.norm(PLACES - centre, axis=-1) < diameter / 2


def healthy(vessel=60):
    """Noise that grows across the organ, and a thin bright vessel."""
    data = 100 + np.random.default_rng(0).normal(size=GRID.shape) * np.linspace(12, 20, 96)[:, None, None]
    data += vessel * np.exp(-0.5 * (np.linalg.norm(PLACES[..., :2] - (50, 24), axis=-1) / 1.1) ** 2)
    return Image(data * ORGAN, GRID)


def diseased():
    """A dark tumour, and a small region whose own voxels are rearranged into blobs."""
    image, small = healthy(), ball((20, 30, 40), 10)
    blobs = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=GRID.shape), 1.5)[small]
    image.data[small] = np.sort(image.data[small])[blobs.argsort().argsort()]
    image.data[ball((48, 52, 36), 30)] -= 35
    return image


def test_a_healthy_organ_has_no_candidate():
    result = texture.search(healthy(vessel=0), ORGAN)
    assert not result.labels.data.any()
    assert [flag.code for flag in result.flags] == ["no_candidate"]


def test_a_thin_vessel_is_far_less_unlikely_than_a_lesion():
    assert texture.search(healthy(), ORGAN).maps["unlikeliness"].data.max() < 20
    assert texture.search(diseased(), ORGAN).tables["candidates"][-1]["peak"] > 60


def test_a_tumour_and_a_change_of_texture_alone_are_ranked():
    result = texture.search(diseased(), ORGAN)
    rows = result.tables["candidates"]
    centres = [[row[key] for key in ("x_mm", "y_mm", "z_mm")] for row in rows]
    np.testing.assert_allclose(centres, [(48, 52, 36), (20, 30, 40)], atol=2)
    assert rows[0]["diameter_mm"] == pytest.approx(30, abs=6)
    assert np.unique(result.maps["ranks"]).tolist() == [0, 1, 2]
    np.testing.assert_array_equal(result.probabilities.data.argmax(-1), result.labels)
    assert not result.maps["unlikeliness"].data[~ORGAN].any()
    assert len(texture.search(diseased(), ORGAN, threshold=79).tables["candidates"]) == 1


def test_unit_and_axis_order_do_not_matter():
    image = diseased()
    turned = Image(image.data.transpose(2, 0, 1) * 1e-3 + 5, Grid((48, 96, 96), GRID.affine[:, [2, 0, 1, 3]]))
    found = texture.search(turned, ORGAN.transpose(2, 0, 1)).maps["unlikeliness"]
    np.testing.assert_allclose(align(found, GRID), texture.search(image, ORGAN).maps["unlikeliness"], rtol=0.05, atol=1)


def test_missing_voxels_are_left_out_and_not_taken_for_a_lesion():
    image, hole = healthy(vessel=0), ball((38, 38, 38), 16)
    image.data[hole] = np.nan
    result = texture.search(image, ORGAN)
    assert [flag.code for flag in result.flags] == ["not_finite", "no_candidate"]
    with pytest.raises(InputError, match="No voxel in the mask is finite"):
        texture.search(image, hole)


def test_a_mask_that_shows_nothing_usual_is_refused():
    with pytest.raises(InputError, match="too small"):
        texture.search(healthy(), ball((38, 38, 38), 12))
    with pytest.raises(InputError, match="same value"):
        texture.search(replace(healthy(), data=ORGAN * 1.0), ORGAN)


def test_both_real_tumours_come_first(data):
    labels = probseg.load_labels(data / "ct/ircad/labels.nii.gz").data
    ranks = texture.search(data / "ct/ircad/image.nii.gz", (labels == 1) | (labels == 11)).maps["ranks"].data
    first, second = (np.argwhere((ranks == rank) & (labels == 11)) for rank in (1, 2))
    assert min(len(first), len(second)) > 20_000
    assert np.linalg.norm(first.mean(0) - second.mean(0)) > 50
