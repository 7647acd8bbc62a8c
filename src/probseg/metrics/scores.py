"""Every score of one case, and their intervals over many."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from probseg.metrics.calibration import calibration_error_of_parts
from probseg.metrics.classes import pair_classes
from probseg.metrics.overlap import overlap
from probseg.metrics.surface import surface_scores
from probseg.segmentation import Segmentation
from probseg.segmentation.posteriors import Posteriors, slab_ranges
from probseg.space import Grid, LabelMap, align, bounding_box

RESAMPLES = 2000


def _any_of(data: np.ndarray, values: Sequence[int], within: np.ndarray | None) -> np.ndarray:
    chosen = data == values[0] if values else np.zeros_like(data, bool)
    for value in values[1:]:
        chosen |= data == value
    return chosen if within is None else np.logical_and(chosen, within, out=chosen)


def _box_round(*masks: np.ndarray) -> tuple[slice, ...]:
    boxes = [bounding_box(mask) for mask in masks if mask.any()] or [(slice(0, 1),) * masks[0].ndim]
    return tuple(slice(min(s.start for s in axis), max(s.stop for s in axis)) for axis in zip(*boxes, strict=True))


def _calibration(posteriors: Posteriors, name: str, grid: Grid, truth: np.ndarray, within: np.ndarray | None) -> float:
    """The slabs are turned so that their voxels are picked in the order of memory."""
    return calibration_error_of_parts(
        ((values if within is None else values * within[..., part]).T, truth[..., part].T)
        for part, (values,) in zip(slab_ranges(grid), posteriors.read([name], grid), strict=True)
    )


def score(
    prediction: Segmentation | LabelMap,
    truth: LabelMap,
    distances: bool = True,
    tolerance: float = 1.0,
    within: np.ndarray | None = None,
    posteriors: Posteriors | None = None,
) -> list[dict[str, Any]]:
    """A row of scores per class, counting only the voxels `within` a mask if one is given.

    `tolerance` is that of surface Dice, in the grid's unit. A `Segmentation` is also scored for calibration, and so
    are labels that come with their `posteriors`.
    """
    labels, posteriors = (
        (prediction.labels, Posteriors.of(prediction))
        if isinstance(prediction, Segmentation)
        else (prediction, posteriors)
    )
    truth = align(truth, labels.grid, "truth")
    rows = []
    for pair in pair_classes(labels, truth):
        found, wanted = _any_of(labels.data, pair.found, within), _any_of(truth.data, pair.truth, within)
        box = _box_round(found, wanted)
        row: dict[str, Any] = {"class": pair.name, **overlap(found[box], wanted[box])}
        if distances:
            row |= surface_scores(found[box], wanted[box], labels.grid, tolerance)
        if posteriors and pair.name in posteriors.classes:
            row["calibration_error"] = _calibration(posteriors, pair.name, labels.grid, wanted, within)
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
