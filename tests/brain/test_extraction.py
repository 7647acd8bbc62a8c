from functools import cache

import numpy as np
import pytest
from scipy import ndimage

import probseg
from probseg.brain import brain_mask
from probseg.phantoms import brain_phantom
from probseg.space import Grid, Image, align
from tests.atlas.shapes import random_affine, world


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


@cache
def head(contrast):
    """The brain phantom in bone and scalp, with eyes and a neck as bright as GM; and the distance from the brain."""
    image, labels = brain_phantom(contrast=contrast, spacing=2.0, noise=0)
    margins = ((12, 12), (12, 12), (50, 12))
    values, brain = np.pad(image.data, margins), np.pad(labels.data > 0, margins)
    shift = np.eye(4)
    shift[:3, 3] = -12, -12, -50
    grid = Grid(brain.shape, image.grid.affine @ shift)
    distance, points = ndimage.distance_transform_edt(~brain, sampling=2), world(grid)
    grey = np.median(image.data[labels.data == 1])
    values[(distance > 0) & (distance <= 7)] = 60
    values[(distance > 7) & (distance < 14)] = 1500
    values[(distance > 5) & (np.hypot(points[..., 0], points[..., 1] + 25) < 55) & (points[..., 2] < -30)] = grey
    for side in (-33, 33):
        values[(distance > 3) & (np.linalg.norm(points - [side, 55, -38], axis=-1) < 14)] = grey
    real, imaginary = np.random.default_rng(0).normal(0, 40, (2, *brain.shape))
    return Image(np.hypot(values + real, imaginary), Grid(brain.shape, random_affine(1) @ grid.affine)), distance


@pytest.mark.parametrize(("contrast", "flags"), [("t1", []), ("t2", ["extraction"])])
def test_a_head_loses_its_scalp_eyes_and_neck(contrast, flags):
    image, distance = head(contrast)
    found = brain_mask(image)
    assert not found.stripped
    assert dice(found.mask, distance == 0) > 0.96
    assert distance[found.mask].max() < 7
    assert [flag.code for flag in found.flags] == flags


def test_huge_ventricles_stay_in_the_mask():
    image, distance = head("t1")
    ventricles = ndimage.distance_transform_edt(distance == 0, sampling=2) > 26
    assert ventricles.sum() * 8 > 200_000
    mask = brain_mask(Image(np.where(ventricles, 300, image.data), image.grid)).mask
    assert mask[ventricles].all()
    assert dice(mask, distance == 0) > 0.96


def test_storage_unit_and_bad_voxels_do_not_move_the_mask():
    image, _ = head("t1")
    values = 1000 * image.data.transpose(1, 2, 0)[:, ::-1]
    values[50, 50, 50], values[60, 50, 50] = np.nan, 1e12
    grid = Grid(values.shape, image.grid.affine[:, [1, 2, 0, 3]])[:, ::-1, :]
    other = align(Image(brain_mask(Image(values, grid)).mask, grid), image.grid)
    assert dice(other.data, brain_mask(image).mask) > 0.998


@pytest.mark.parametrize("background", [0, np.nan, -3])
def test_a_stripped_scan_keeps_its_own_outline_without_stray_objects(background):
    image, labels = brain_phantom(spacing=3.0)
    values = np.where(labels.data > 0, image.data, background)
    values[1:6, 1:6, 1:6] = 800
    values[26, 30, 30] = background
    found = brain_mask(Image(values, image.grid))
    assert (found.stripped, found.flags) == (True, ())
    np.testing.assert_array_equal(found.mask, ndimage.binary_fill_holes(labels.data > 0))


def test_an_unknown_object_on_an_empty_background_is_flagged():
    values = np.pad(np.random.default_rng(0).uniform(1, 2, (12, 12, 12)), 4)
    found = brain_mask(Image(values, Grid.regular(values.shape, 2)))
    np.testing.assert_array_equal(found.mask, values > 0)
    assert [flag.code for flag in found.flags] == ["extraction"]


@pytest.mark.parametrize(
    ("shape", "spacing", "spread", "cause"),
    [
        ((40, 40, 40), 5, 1, "No brain was found"),
        ((3, 2, 1), 1, 1, "No brain was found|no contrast"),
        ((9, 9, 9), 2, 0, "no contrast"),
        ((9, 9, 9), 1000, 1, "too large"),
        ((9, 9), 1, 1, "3-D"),
    ],
)
def test_what_holds_no_brain_is_refused(shape, spacing, spread, cause):
    with pytest.raises(probseg.InputError, match=cause):
        brain_mask(Image(np.random.default_rng(0).normal(9, spread, shape), Grid.regular(shape, spacing)))


@pytest.mark.parametrize("name", ["elderly1", "elderly3"])
def test_real_heads(data, name):
    image = probseg.load(data / "brain/head" / name / "image.nii.gz")
    truth = probseg.io.load_mask(data / "brain/head" / name / "mask.nii.gz", image)
    found = brain_mask(image)
    assert dice(found.mask, truth) > 0.94
    assert ndimage.distance_transform_edt(~truth, image.grid.spacing)[found.mask].max() < 8
    assert found.flags == ()
