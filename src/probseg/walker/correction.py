"""Mending any result with a few strokes, by a small walk round each of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage

from probseg import io
from probseg.errors import InputError
from probseg.progress import step
from probseg.segmentation import Flag, Segmentation
from probseg.space import Grid, Image, LabelMap, align, bounding_box
from probseg.walker.classes import match_classes
from probseg.walker.dirichlet import Problem, solve_walk
from probseg.walker.options import CorrectOptions
from probseg.walker.walk import Box, connected_to, label_type
from probseg.walker.weights import local_sigma

LEAST_REACH = 8
"""In voxels along the finest axis, so that a single click does something."""
BUDGET = 800_000
"""The default reach is the stroke's length, cut until its box has this many voxels, to stay interactive."""
PULL = 0.3
"""The prior's weight is PULL t^4 / (1 - t) per squared reach, at the share t of the reach from the stroke."""
LIKE, UNLIKE = 0.06, 0.02
"""The pull, beside the stroke, of looking like it and of not looking like it."""
WIDEN = 1.6
"""Sigma is this much wider than in a whole walk: the reach stops leaks, so a stroke can afford to cross texture."""
TOLERANCE = 0.02
EDITED = Flag("edited", "This result was corrected with strokes.")


@dataclass(frozen=True, eq=False)
class _Stroke:
    """One connected mark of the class `value`: its `mask` within the `box` of all that it can `reach`."""

    value: int
    mask: np.ndarray
    box: Box
    reach: float


def correct(result: Segmentation, strokes: Any, image: Any = None, **options: Any) -> Segmentation:
    """A copy of `result` in which each stroke's class has spread from the stroke up to the edges in the image.

    Only voxels joined to a stroke change, and only to that stroke's class. Measurements, tables and confidence
    describe the old labels and are dropped; `volumes` follows the new ones.

    Args:
        result: From any method. Its probabilities are the walk's prior.
        strokes: On the result's grid: 0 where nothing is painted, a label value of `result` (or a new one), or any
            negative value for background. A `LabelMap` with names is matched by name.
        image: What was segmented, if `result` does not hold it.
        **options: The fields of `CorrectOptions`: `reach` and `sigma`.
    """
    settings = CorrectOptions.parse(options)
    if image is None and result.image is None:
        raise InputError("This result does not hold the image that it was made from; pass that as image.")
    picture = align(io.load(result.image if image is None else image), result.grid, "image")
    marks = io.load_labels(strokes, result.grid, what="stroke image")
    if not marks.data.any():
        raise InputError("There are no strokes; paint some voxels with a label, or with -1 for background.")
    painted = bounding_box(marks.data)
    used = np.unique(marks.data[painted][marks.data[painted] != 0]).tolist()
    meant, names = _meanings(used, marks, result)
    edited = _editable(result, names, set(meant.values()))
    found = list(_strokes(marks, painted, meant, settings.reach))
    for done, stroke in enumerate(found):
        step("Correcting", done, len(found))
        own = np.isin(marks.data[stroke.box], [mark for mark in used if meant[mark] == stroke.value])
        _apply(edited, stroke, _spread(edited, picture, stroke, own, marks.data[stroke.box] != 0, settings.sigma))
    return edited


def _meanings(used: list[int], marks: LabelMap, result: Segmentation) -> tuple[dict[int, int], dict[int, str]]:
    """The label value that each value of the strokes stands for, and the names of the corrected result's labels."""
    known = {0: "background", **result.labels.names}
    classes = match_classes([mark for mark in used if mark > 0], marks.names, result.probabilities.channels, known)
    values = list(classes.names)
    meant = {mark: values[classes.of_seed[mark]] if mark > 0 else 0 for mark in used}
    return meant, {**result.labels.names, **{value: classes.names[value] for value in meant.values() if value}}


def _editable(result: Segmentation, names: dict[int, str], values: set[int]) -> Segmentation:
    """A copy whose arrays may be written to, with a channel for each new class."""
    old, labels = result.probabilities, result.labels.data
    added = tuple(names[value] for value in sorted(values - {0}) if names[value] not in old.channels)
    probabilities = np.empty_like(old.data, np.float32, shape=(*labels.shape, len(old.channels) + len(added)))
    probabilities[..., : len(old.channels)] = old.data
    probabilities[..., len(old.channels) :] = 0
    return replace(
        result,
        labels=LabelMap(labels.astype(label_type(labels, max(values))), old.grid, names),
        probabilities=Image(probabilities, old.grid, old.channels + added),
        fractions=result.fractions and replace(result.fractions, data=result.fractions.data.copy("K")),
        prior=None if added else result.prior,
        measurements={},
        tables={},
        confidence=None,
        flags=tuple(dict.fromkeys((*result.flags, EDITED))),
        provenance={**result.provenance, "edited": True},
    )


def _strokes(marks: LabelMap, painted: Box, meant: dict[int, int], reach: float | None) -> Iterator[_Stroke]:
    spacing, shape = marks.grid.spacing, marks.grid.shape
    for mark, value in meant.items():
        parts, _ = ndimage.label(marks.data[painted] == mark, np.ones((3,) * len(shape)))
        for number, local in enumerate(ndimage.find_objects(parts), 1):
            low = np.array([outer.start + inner.start for outer, inner in zip(painted, local, strict=True)])
            high = low + parts[local].shape
            distance = reach or _default_reach(low, high, spacing, shape)
            first, last = _grown(low, high, distance / spacing, shape)
            mask = np.pad(parts[local] == number, list(zip(low - first, last - high, strict=True)))
            yield _Stroke(value, mask, tuple(map(slice, first, last)), distance)


def stroke_box(painted: np.ndarray, grid: Grid, reach: float | None = None) -> tuple[Box, float]:
    """The box that `correct` needs for all of `painted` taken as one stroke, and that stroke's reach."""
    low, high = np.transpose([(part.start, part.stop) for part in bounding_box(painted)])
    reach = reach or _default_reach(low, high, grid.spacing, grid.shape)
    return tuple(map(slice, *_grown(low, high, reach / grid.spacing, grid.shape))), reach


def _grown(low: np.ndarray, high: np.ndarray, by: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    margin = np.ceil(np.minimum(by, shape)).astype(int)
    return np.maximum(low - margin, 0), np.minimum(high + margin, shape)


def _default_reach(low: np.ndarray, high: np.ndarray, spacing: np.ndarray, shape: tuple[int, ...]) -> float:
    reach, least = float(((high - low) * spacing).max()), LEAST_REACH * float(spacing.min())
    while reach > least and np.ptp(_grown(low, high, reach / spacing, shape), axis=0).prod() > BUDGET:
        reach *= 0.9
    return max(reach, least)


def _likeness(values: np.ndarray, spacing: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """From 0 to 1: how far each voxel's smoothed channels look like those in `sample`; a half at 3 deviations."""
    square = np.zeros(sample.shape, np.float32)
    with np.errstate(all="ignore"):
        for channel in np.moveaxis(values, -1, 0):
            smooth = ndimage.gaussian_filter(channel.astype(np.float32), spacing.min() / spacing, truncate=2)
            seen = smooth[sample].astype(float)
            deviation = max(seen.std(), 1e-6 * np.abs(seen).max(), 1e-30)
            square += np.square((smooth - float(seen.mean())) / float(3 * deviation))
        return np.nan_to_num(1 / (1 + np.square(square / values.shape[-1])))


def _spread(
    result: Segmentation, image: Image, stroke: _Stroke, own: np.ndarray, marked: np.ndarray, sigma: float | None
) -> np.ndarray:
    """The chance of the stroke's class against all others.

    The result has no say at the stroke and the last word at its reach. Likeness to the stroke has a say that fades
    the other way; without it a thin stroke would barely spread through noise, least of all in 3-D.
    """
    spacing, box = image.grid.spacing, stroke.box
    held, name = result.labels.data[box] == stroke.value, result.labels.names.get(stroke.value, "background")
    belief = result.probabilities.channel(name)[box] if name in result.probabilities.channels else held
    # A method may have overruled its probabilities, and it is the labels that the user saw.
    belief = np.clip(belief, held * np.float32(0.5), (held + np.float32(1)) / 2)
    far = np.minimum(ndimage.distance_transform_edt(~stroke.mask, spacing) / stroke.reach, 1).astype(np.float32)
    scale = PULL * min(float(spacing.min()) / stroke.reach, 1) ** 2
    weight = scale * np.square(far * far) / np.maximum(1 - far, 0.01)
    values = image.data[box] if image.channels else image.data[box][..., None]
    like, near = _likeness(values, spacing, stroke.mask), np.square(1 - far)
    pulls = [belief * weight + LIKE * near * like, (1 - belief) * weight + UNLIKE * near * (1 - like) * ~held]
    seeds = np.where(marked, np.uint8(2) - own, (far >= 1) * (np.uint8(2) - held))
    problem = Problem(values, spacing.tolist(), np.ones(far.shape, bool), seeds, pulls)
    chances = np.zeros((2, *far.shape), np.float32)
    solve_walk(problem, chances, sigma, TOLERANCE, estimate=lambda steps, _: WIDEN * local_sigma(steps))
    return chances[0]


def _apply(result: Segmentation, stroke: _Stroke, chance: np.ndarray) -> None:
    """Give the stroke's class the voxels that it won and that are joined to it; other classes share what is left."""
    labels, name = result.labels.data[stroke.box], result.labels.names.get(stroke.value, "background")
    won = connected_to(stroke.mask, stroke.mask | ((chance > 0.5) & (labels != stroke.value)))
    labels[won] = stroke.value
    maps, is_own = result.probabilities.data[stroke.box], np.array(result.probabilities.channels) == name
    others = maps[won] * ~is_own
    total = others.sum(axis=1, keepdims=True)
    left = (1 - chance[won][:, None]) * (total > 0) * is_own.any()
    maps[won] = others / np.where(total > 0, total, 1) * left + (1 - left) * is_own
    if result.fractions:
        result.fractions.data[stroke.box][won] = np.array(result.fractions.channels) == name
