"""A user's corrections: strokes on the lesion or on the skin, which spread over like colours."""

import cv2
import numpy as np

from probseg.errors import InputError
from probseg.io import Source, load_labels
from probseg.skin.seeding import LESION, SEED_NAMES, SKIN
from probseg.skin.views import hairless_colour
from probseg.space import Image
from probseg.walker import random_walker

REACH = 0.16
"""How far a stroke carries over flat colour, as a share of the window's side."""

_UNCHANGED = 3


def read_scribbles(source: Source, image: Image) -> dict[int, np.ndarray]:
    """The pixels of each kind of stroke that is present. A black-and-white mask marks only lesion."""
    marks = load_labels(source, image, names=SEED_NAMES, what="seeds").data
    strokes = {LESION: (marks == LESION) | (marks == 255), SKIN: marks == SKIN}
    stray = marks[(marks != 0) & ~strokes[LESION] & ~strokes[SKIN]]
    if stray.size or not marks.any():
        problem = f"hold the value {stray[0]}" if stray.size else "are empty"
        raise InputError(f"The seeds {problem}; paint 1 (or red) on the lesion and 2 (or green) on the skin, over 0.")
    return {kind: marked for kind, marked in strokes.items() if marked.any()}


def corrected(rgb: np.ndarray, probability: np.ndarray, strokes: dict[int, np.ndarray]) -> np.ndarray:
    """The probability, overruled wherever a walk soon meets a stroke that contradicts it.

    A stroke that agrees with the probability spreads no further, but stops the spread of the others.
    """
    lesion, skin = (strokes.get(kind, np.zeros(probability.shape, bool)) for kind in (LESION, SKIN))
    seeds = np.select([lesion & (probability < 0.7), skin & (probability > 0.3), lesion | skin], [1, 2, _UNCHANGED])
    colour = cv2.GaussianBlur(hairless_colour(rgb), (0, 0), 1.0)
    usual_step = float(np.median(np.linalg.norm(np.diff(colour, axis=0), axis=2))) + 1e-3
    prior = np.zeros((*seeds.shape, 3), np.float32)
    prior[..., _UNCHANGED - 1] = 1
    pull = (REACH * max(seeds.shape)) ** -2
    walked = random_walker(colour, seeds, 1.5 * usual_step, channel_axis=-1, prior=prior, prior_weight=pull)
    to_lesion, to_skin = np.moveaxis((3 * walked.probabilities.data[..., :2] - 0.7).clip(0, 1), -1, 0)
    to_lesion, to_skin = (to_lesion - to_skin).clip(0), (to_skin - to_lesion).clip(0)
    return np.select([lesion, skin], [1, 0], probability * (1 - to_lesion - to_skin) + to_lesion).astype(np.float32)
