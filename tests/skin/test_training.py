import zipfile
from dataclasses import replace

import numpy as np
import pytest

import probseg
from probseg import InputError, skin
from probseg.io import Case, write_model
from probseg.metrics import dice
from probseg.phantoms import skin_phantom
from probseg.skin.augment import example, training_views
from probseg.skin.model import SHIPPED
from probseg.skin.network import filter_shapes
from probseg.skin.views import channels


def case(seed):
    return Case(f"patient{seed}", *skin_phantom(seed, shape=(120, 160), size=0.15 + 0.03 * seed))


CASES = [case(seed) for seed in range(4)]


def score(model, **options):
    unseen = case(5)
    return dice(skin.segment(unseen.image, model, **options).labels.data > 0, unseen.labels.data > 0)


@pytest.fixture(scope="module")
def model():
    with probseg.threads(1):
        return skin.train(CASES, steps=50)


def test_both_classifiers_learn(model):
    assert score(model) > 0.85
    assert score(model, classifier="lda") > 0.85


def test_a_saved_model_predicts_alike_and_holds_no_names(model, tmp_path):
    model.save(tmp_path / "skin.model")
    before, after = (skin.segment(CASES[0].image, source) for source in (model, tmp_path / "skin.model"))
    np.testing.assert_array_equal(before.probabilities.data, after.probabilities.data)
    assert before.provenance == after.provenance
    assert "in_training" in {flag.code for flag in after.flags}
    assert b"patient" not in zipfile.ZipFile(tmp_path / "skin.model").read("model.json")


def test_training_further_is_reproducible_and_remembers_the_earlier_cases():
    models = []
    for count in (1, 2):
        with probseg.threads(count):
            models.append(skin.train(CASES, start="shipped", steps=3))
    assert models[0].digest == models[1].digest != skin.load_model().digest
    assert set(models[0].trained_on) > set(skin.load_model().trained_on)
    assert score(models[0]) > 0.9


def test_a_discriminant_alone_is_a_model():
    model = skin.train(CASES, classifier="lda", seed=1)
    assert score(model) > 0.85
    with pytest.raises(InputError, match="only the discriminant"):
        score(model, classifier="network")
    with pytest.raises(InputError, match="trained further"):
        skin.train(CASES, start=model)


def test_unlabelled_pixels_are_not_taken_for_skin():
    rgb, lesion = CASES[3].image.data, CASES[3].labels.data > 0
    views = training_views([example(rgb, lesion & False, ~lesion)], 20, np.random.default_rng(0))
    assert 0.05 < np.mean([1 - truth[..., 1] for _, truth in views]) < 0.5
    hidden = np.arange(160) % 40 < 25
    partly = [replace(each, labels=np.where(hidden, 9, each.labels.data)) for each in CASES]
    assert score(skin.train(partly, classifier="lda", unlabelled=9)) > 0.85
    with pytest.raises(InputError, match=r"patient0.*several values"):
        skin.train(partly)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (np.zeros((120, 160), int), "No training mask"),
        (np.ones((120, 160), int), "both"),
        (np.ones((9, 9), int), "grid"),
    ],
)
def test_useless_masks_are_refused(labels, cause):
    with pytest.raises(InputError, match=cause):
        skin.train([replace(CASES[0], labels=labels)])


@pytest.mark.parametrize(
    ("kind", "version", "cause"), [("texture", 1, "needs a skin"), ("skin", 99, "upgrade"), ("skin", 1, "damaged")]
)
def test_a_wrong_model_is_refused(kind, version, cause, tmp_path):
    write_model(tmp_path / "other", kind, version, {}, {"lda": np.zeros(3)})
    with pytest.raises(InputError, match=cause):
        skin.load_model(tmp_path / "other")


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("network", [0.563, 0.355, 0.467, 0.644, 0.422, 0.635]), ("lda", [0.547, 0.644, 0.68, 0.634, 0.546, 0.54])],
)
def test_a_format_1_model_always_predicts_the_same(kind, expected, tmp_path):
    """Stored models rely on these numbers: a change to the channels, filters or layers needs a new format."""

    def waves(*shape):
        return np.sin(np.arange(1.0, np.prod(shape) + 1) ** 2).reshape(shape)

    arrays = {"lda": (0.2 * waves(73)).astype("<f4")}
    for name, shape in filter_shapes(9).items():
        arrays[name] = (waves(*shape) / np.sqrt(shape[0] * shape[1])).astype("<f2")
        arrays[f"{name}_bias"] = (0.1 * waves(shape[2])).astype("<f2")
    write_model(tmp_path / "old.model", "skin", 1, {"provenance": {}, "trained_on": []}, arrays)
    spot = np.hypot(*np.ogrid[-50:78, -70:58])[..., None] < 30
    view = (np.where(spot, (120, 70, 50), (215, 170, 150)) + 20 * waves(128, 128, 3)).astype(np.uint8)
    answer = skin.load_model(tmp_path / "old.model").classifier(kind)(channels(view)[None])[0]
    np.testing.assert_allclose(answer[[0, 10, 25, 40, 52, 63], [0, 35, 33, 30, 11, 40]], expected, atol=2e-3)


def test_the_shipped_model_is_small():
    assert SHIPPED.stat().st_size < 10**6
