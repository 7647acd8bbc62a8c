"""How far a look can be trusted, and which look at a photograph to go by."""

import cv2
import numpy as np

from probseg.skin.locate import Classifier, Look, locate, search
from probseg.skin.measure import colour_measures
from probseg.skin.pigment import even_pigment
from probseg.skin.regions import main_region

LOW_CONFIDENCE = 0.85

LEAST_EVIDENCE, LEAST_WHEN_KEENER, LEAST_WHEN_SEARCHED = 0.87, 0.92, 1.15
"""What a region needs to count as a lesion. Each further try finds more on mere skin, so it needs more."""

KEENER_ODDS = 20
"""A network is too sure that a lesion unlike those it learned from is skin, while few photographs are of skin alone."""


def confidence(look: Look, region: np.ndarray) -> float:
    """The Dice that the views expect for `region`. An empty one scores 0, so that a missed lesion is reviewed first."""
    if not region.any():
        return 0.0
    shared = look.opinions[:, region].sum(axis=1, dtype=float)
    return float(np.mean(2 * shared / (look.opinions.sum(axis=(1, 2), dtype=float) + region.sum())))


def evidence(look: Look) -> float:
    """The main region's confidence plus a share of its contrast: the fainter it is, the surer the views must be."""
    region = main_region(look.probability, 0.5)
    if not region.any():
        return 0.0
    # Contrast is judged as on light skin, since all differences in CIELAB shrink on dark skin or in dim light.
    lightened = cv2.convertScaleAbs(look.rgb, alpha=max(1.0, 190 / (float(np.median(look.rgb[..., 0])) + 1)))
    return confidence(look, region) + colour_measures(lightened, region).get("contrast", np.inf) / 30


def _is_sure(look: Look) -> bool:
    return confidence(look, look.probability > 0.5) >= LOW_CONFIDENCE


def keener(classify: Classifier) -> Classifier:
    """The same classifier with higher odds of lesion."""

    def raised(views: np.ndarray) -> np.ndarray:
        probability = classify(views)
        return KEENER_ODDS * probability / (1 + (KEENER_ODDS - 1) * probability)

    return raised


def best_look(
    classify: Classifier, rgb: np.ndarray, marked: np.ndarray | None, ruled_out: np.ndarray | None
) -> tuple[Look, float]:
    """The look to go by, and the share of its confidence that it has earned: 0 if it shows no lesion.

    That is the classifier's look. In doubt, it is an evenly brown patch that is plain to see. Where there seems to be
    only skin, it is a faint lesion that shows at higher odds, or else a clear one in some part of the photograph.
    """
    look = locate(classify, rgb, marked, ruled_out)
    if not _is_sure(look):
        plain = locate(even_pigment, rgb, marked, ruled_out)
        pixels = (plain.probability > 0.5).mean() * rgb[plain.window][..., 0].size
        if pixels > 150 and _is_sure(plain):  # any speck looks even
            look = plain
    if marked is not None or evidence(look) >= LEAST_EVIDENCE:
        return look, 1
    faint = locate(keener(classify), rgb, None, ruled_out)
    if evidence(faint) >= LEAST_WHEN_KEENER:
        return faint, 0.5
    part = search(classify, rgb)
    return (part, 1) if part and _is_sure(part) and evidence(part) >= LEAST_WHEN_SEARCHED else (look, 0)
