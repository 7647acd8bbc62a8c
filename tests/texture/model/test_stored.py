"""`format1.model` was trained on two phantoms and must never be replaced: users' files are like it."""

from pathlib import Path

import numpy as np
import pytest

from probseg import Grid, Image, texture
from probseg.texture.model.features import CANDIDATES
from probseg.texture.model.intensity import Scale, outline, standardised
from tests.texture.model.abdomens import ORGANS, abdomen, overlaps

STORED = Path(__file__).with_name("format1.model")
GRID = Grid.regular((12, 12, 12), 4.0)
PATTERN = Image((np.arange(12**3).reshape(GRID.shape) ** 2 % 701 - 300).astype(np.int16), GRID)


def test_a_model_of_the_first_format_still_finds_organs_and_tumours():
    image, truth = abdomen(7)
    scores = overlaps(texture.predict(image, STORED), truth)
    assert min(scores[name] for name in ORGANS) > 0.9
    assert scores["tumour"] > 0.75


def test_the_features_that_stored_mixtures_describe_keep_their_values():
    sampling = texture.load_model(STORED).sampling
    rows = sampling.rows(standardised(PATTERN, sampling.scale, GRID), np.ones(GRID.shape, bool), CANDIDATES)
    assert rows.mean(0, dtype=float) == pytest.approx(
        [49.2899, 16.4597, 6.39059, 7.14112, -0.0614725, 5.79808, 0.218029, -0.346105], rel=1e-4
    )


@pytest.mark.parametrize(("modality", "expected"), [("ct", 2.03801), ("mr", 1.7277)])
def test_the_outlines_that_stored_atlases_hold_keep_their_values(modality, expected):
    assert outline(PATTERN, Scale(modality, (0, 450))).data.mean() == pytest.approx(expected, rel=1e-4)
