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


def test_the_shipped_model_is_small():
    assert SHIPPED.stat().st_size < 10**6
