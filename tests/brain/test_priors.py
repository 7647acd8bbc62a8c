from dataclasses import replace

import numpy as np
import pytest

import probseg
from probseg.brain.priors import tissue_priors
from probseg.brain.template import TISSUES
from probseg.phantoms import brain_phantom
from probseg.space import Grid, Image
from tests.atlas.shapes import random_affine


def posed(contrast="t1", matrix=None):
    image, labels = brain_phantom(contrast=contrast, spacing=3.0)
    pose = random_affine(0) if matrix is None else matrix
    return Image(image.data, Grid(image.grid.shape, pose @ image.grid.affine)), labels.data


def agreement(priors, image, labels):
    rows = priors.on(image.grid).data[labels > 0]
    np.testing.assert_allclose(rows.sum(axis=1), 1, atol=1e-4)
    return np.mean(rows.argmax(axis=1) + 1 == labels[labels > 0])


def codes(priors):
    return [flag.code for flag in priors.flags]


@pytest.mark.parametrize("contrast", ["t1", "t2", "pd"])
def test_the_tissues_are_placed_in_any_contrast_despite_bad_voxels(contrast):
    image, labels = posed(contrast)
    image.data[30, 30, 30], image.data[31, 35, 30] = 1e9, np.nan
    priors = tissue_priors(image, labels > 0)
    assert agreement(priors, image, labels) > 0.85
    assert codes(priors) == []


def test_a_header_with_the_wrong_axes_is_overcome_and_flagged():
    image, labels = posed(matrix=np.eye(4)[[1, 2, 0, 3]])
    priors = tissue_priors(image, labels > 0)
    assert agreement(priors, image, labels) > 0.85
    assert codes(priors) == ["orientation"]


def test_a_slab_is_placed():
    image, labels = posed()
    labels[..., :28] = labels[..., 42:] = 0
    assert agreement(tissue_priors(image, labels > 0), image, labels) > 0.8


@pytest.mark.parametrize("kind", ["tiny", "noise"])
def test_what_is_no_brain_gets_flat_priors_and_a_flag(kind):
    image, labels = posed()
    mask = labels > 0
    if kind == "tiny":
        mask[:30] = mask[33:] = mask[:, 25:] = False
    else:
        image = replace(image, data=np.random.default_rng(0).random(mask.shape))
    priors = tissue_priors(image, mask)
    assert (codes(priors), priors.informative, priors.quality) == (["no_atlas"], False, None)
    np.testing.assert_allclose(priors.maps.data, 1 / 3)


def test_own_maps_are_matched_by_name_and_checked():
    image, labels = posed()
    maps = {name: Image(255.0 * (labels == value), image.grid) for value, name in enumerate(TISSUES, 1)}
    shuffled = {name.lower(): maps[name] for name in ("CSF", "GM", "WM")}
    assert agreement(tissue_priors(image, labels > 0, priors=shuffled), image, labels) > 0.95
    with pytest.raises(probseg.InputError, match="one map each"):
        tissue_priors(image, labels > 0, priors={"GM": maps["GM"]})
    away = Grid(labels.shape, image.grid.affine + 90 * np.eye(4, k=3))
    with pytest.raises(probseg.InputError, match="do not cover"):
        tissue_priors(image, labels > 0, priors={name: replace(each, grid=away) for name, each in maps.items()})
