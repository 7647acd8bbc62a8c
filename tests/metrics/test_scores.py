import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from medpy.metric import binary
from scipy.ndimage import binary_erosion, gaussian_filter
from scipy.spatial.distance import cdist

from probseg import Grid, InputError, LabelMap, ProbsegWarning
from probseg.metrics import calibration_error, score, summarise
from probseg.metrics.classes import CONVENTIONS


def blobs(shape, seed):
    field = gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2)
    return field > np.quantile(field, 0.7)


def labels(data, spacing=1.0, names=None):
    data = np.asarray(data, "u1")
    return LabelMap(data, Grid.regular(data.shape, spacing), names or {})


@given(st.integers(0, 999), st.sampled_from([((14, 15, 9), (0.7, 1, 3)), ((30, 25), (0.5, 2))]))
def test_scores_agree_with_medpy(seed, geometry):
    shape, spacing = geometry
    found, truth = blobs(shape, seed), blobs(shape, seed + 1)[::-1] | blobs(shape, seed)[:, ::-1]
    (row,) = score(labels(found, spacing), labels(truth, spacing), tolerance=1.5)
    expected = {
        "dice": binary.dc(found, truth),
        "jaccard": binary.jc(found, truth),
        "precision": binary.precision(found, truth),
        "recall": binary.recall(found, truth),
        "volume_error": binary.ravd(found, truth),
        "hd95_mm": binary.hd95(found, truth, spacing),
        "surface_distance_mm": binary.assd(found, truth, spacing),
    }
    apart = cdist(*[np.argwhere(mask & ~binary_erosion(mask)) * spacing for mask in (found, truth)])
    expected["surface_dice"] = np.mean(np.concatenate([apart.min(0), apart.min(1)]) <= 1.5)
    assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_empty_masks_follow_the_stated_rules():
    empty, full = labels(np.zeros((3, 4))), labels(np.ones((3, 4)))
    (both,), (missed,), (invented,) = score(empty, empty), score(empty, full), score(full, empty)
    assert (both["dice"], both["hd95_mm"], both["surface_dice"], both["volume_error"]) == (1, 0, 1, 0)
    assert (missed["dice"], missed["precision"], missed["hd95_mm"], missed["surface_dice"]) == (0, 0, 5, 0)
    assert (invented["recall"], invented["volume_error"]) == (0, np.inf)


@pytest.mark.parametrize(("count", "expected"), [(64, 0), (65, 0.65)])
def test_isic_threshold(count, expected):
    (row,) = score(labels(np.arange(100).reshape(10, 10) < count), labels(np.full((10, 10), 255)))
    assert row["thresholded_jaccard"] == expected


def test_classes_pair_by_name_across_conventions():
    bids, fast = labels([[1, 2, 3]], names=CONVENTIONS["bids"]), labels([[2, 3, 1]], names=CONVENTIONS["fast"])
    with pytest.warns(ProbsegWarning, match="lesion"):
        assert {row["class"]: row["dice"] for row in score(bids, fast)} == {"GM": 1, "WM": 1, "CSF": 1}
    assert [row["dice"] for row in score(bids, labels(fast.data))] == [0, 0, 0]
    with pytest.raises(InputError, match="share no name"):
        score(bids, labels(fast.data, names={1: "liver"}))


def test_calibration_tells_honest_from_overconfident():
    rng = np.random.default_rng(0)
    probability = rng.uniform(0.05, 1, 100_000)
    assert calibration_error(probability, rng.uniform(size=probability.size) < probability) < 0.01
    assert calibration_error(np.ones(10), np.arange(10) < 7) == pytest.approx(0.3)


def test_the_interval_matches_the_standard_error():
    values = np.random.default_rng(0).normal(0.8, 0.1, 400)
    (row,) = summarise([{"id": "a", "class": "liver", "dice": value} for value in values.tolist()])
    assert (row["low"], row["high"]) == pytest.approx(values.mean() + np.array([-1.96, 1.96]) * 0.005, abs=0.002)


def test_an_image_is_no_truth_and_unknown_values_are_pointed_out():
    found = labels(np.arange(100).reshape(10, 10) % 3, names={1: "GM", 2: "WM"})
    with pytest.raises(InputError, match="no class of the result"):
        score(found, labels(np.arange(100).reshape(10, 10)))
    with pytest.warns(ProbsegWarning, match="such as 3"):
        score(found, labels(np.arange(100).reshape(10, 10) % 4))


def test_masks_are_one_class_whatever_their_white_and_empty_or_not():
    empty, one, two, white = (labels(np.full((2, 2), value)) for value in (0, 1, 2, 255))
    pairs = [(empty, empty), (white, empty), (empty, white), (one, white)]
    assert {row["class"] for pair in pairs for row in score(*pair)} == {"1"}
    with pytest.warns(ProbsegWarning, match="taken to mean"):
        score(one, two)
