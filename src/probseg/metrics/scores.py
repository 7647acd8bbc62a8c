"""Every score of one case, and their intervals over many."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from probseg.metrics.calibration import calibration_error
from probseg.metrics.classes import pair_classes
from probseg.metrics.overlap import overlap
from probseg.metrics.surface import surface_scores
from probseg.segmentation import Segmentation
from probseg.space import LabelMap, align

RESAMPLES = 2000


def _any_of(data: np.ndarray, values: Sequence[int], within: np.ndarray | None) -> np.ndarray:
    chosen = np.zeros_like(data, bool)
    for value in values:
        chosen |= data == value
    return chosen if within is None else chosen & within


def score(
    prediction: Segmentation | LabelMap,
    truth: LabelMap,
    distances: bool = True,
    tolerance: float = 1.0,
    within: np.ndarray | None = None,
) -> list[dict[str, Any]]:
    """A row of scores per class, counting only the voxels `within` a mask if one is given.

    `tolerance` is that of surface Dice, in the grid's unit. A `Segmentation` is also scored for calibration.
    """
    labels = prediction.labels if isinstance(prediction, Segmentation) else prediction
    truth = align(truth, labels.grid, "truth")
    rows = []
    for pair in pair_classes(labels, truth):
        found, wanted = _any_of(labels.data, pair.found, within), _any_of(truth.data, pair.truth, within)
        row: dict[str, Any] = {"class": pair.name, **overlap(found, wanted)}
        if distances:
            row |= surface_scores(found, wanted, labels.grid, tolerance)
        if isinstance(prediction, Segmentation) and pair.name in prediction.probabilities.channels:
            probability = prediction.probabilities.channel(pair.name)
            row["calibration_error"] = calibration_error(probability * (1 if within is None else within), wanted)
        rows.append(row)
    return rows


def summarise(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Per class and score: the mean over cases with its 95% interval (seeded percentile bootstrap), and the median.

    An infinite volume error, from a class that the truth lacks, is left out; `cases` says how many remain.
    """
    columns: dict[tuple[str, str], list[float]] = {}
    for row in rows:
        for name, value in row.items():
            if isinstance(value, float) and np.isfinite(value):
                columns.setdefault((row["class"], name), []).append(value)
    summary = []
    for (label, name), values in sorted(columns.items(), key=lambda item: item[0][0]):
        draws = np.random.default_rng(0).choice(values, (RESAMPLES, len(values))).mean(1)
        low, high = np.percentile(draws, [2.5, 97.5]).tolist() if len(values) > 1 else (None, None)
        figures = {"mean": float(np.mean(values)), "low": low, "high": high, "median": float(np.median(values))}
        summary.append({"class": label, "score": name, **figures, "cases": len(values)})
    return summary
