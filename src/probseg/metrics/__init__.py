"""How well a result agrees with the truth."""

from probseg.metrics.calibration import calibration_error
from probseg.metrics.classes import pair_classes
from probseg.metrics.overlap import dice
from probseg.metrics.scores import score, summarise

__all__ = ["calibration_error", "dice", "pair_classes", "score", "summarise"]
