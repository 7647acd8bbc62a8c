"""Correcting a finished result, by strokes or by painting its labels, and measuring it again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from probseg import io, walker
from probseg.cohort.remeasuring import remeasured
from probseg.errors import InputError
from probseg.segmentation import Segmentation
from probseg.segmentation.posteriors import put_sparsely, slab_ranges, sparse_zeros
from probseg.segmentation.result import BACKGROUND
from probseg.space import Image, LabelMap, align
from probseg.walker.correction import EDITED

Box = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Patch:
    """What a stroke changed: the voxels' indices (a row each), their new labels, and their chances by class."""

    voxels: np.ndarray
    labels: np.ndarray
    probabilities: Mapping[str, np.ndarray]


def with_image(result: Segmentation, image: io.Source | None) -> Segmentation:
    """`result` with its image, and with that image's header, which a stored result has lost."""
    if image is None:
        if result.image is None:
            raise InputError("This result does not hold the image that it was made from; pass that as image.")
        return result
    if result.provenance.get("method") == "skin segment":
        from probseg.skin.photograph import read_photograph

        image = read_photograph(image)
    given = io.load(image)
    picture = align(given, result.grid, "image")
    same = given.grid.unit == result.grid.unit and np.allclose(given.grid.affine, result.grid.affine, atol=0.01)
    grid = given.grid if same and given.grid.shape == result.grid.shape else result.grid
    return replace(
        result,
        labels=replace(result.labels, grid=grid),
        probabilities=replace(result.probabilities, grid=grid),
        fractions=result.fractions and replace(result.fractions, grid=grid),
        image=replace(picture, grid=grid),
    )


def _overwritten(maps: Image, channels: tuple[str, ...], where: Any, labels: LabelMap) -> Image:
    """A copy of `maps`, with `channels`, in which each voxel of `where` belongs wholly to its label's class."""
    data = sparse_zeros((*maps.grid.shape, len(channels)))
    for part in slab_ranges(maps.grid):
        put_sparsely(data[..., part, : len(maps.channels)], maps.data[..., part, :])
    value_of = {BACKGROUND: 0} | {name: value for value, name in labels.names.items()}
    data[where] = labels.data[where][:, None] == [value_of.get(name, -1) for name in channels]
    return Image(data, maps.grid, channels)


def _relabelled(result: Segmentation, data: np.ndarray, patches: Sequence[Patch], origin: Any = 0) -> Segmentation:
    """`result`, whose first voxel is the patches' voxel `origin`, with the labels `data`.

    A changed voxel has the probabilities of the last patch that gave it this label, and is otherwise certain. So the
    labels alone decide what has been edited, and putting them back undoes a stroke exactly.
    """
    changed = data != result.labels.data
    where = np.nonzero(changed)
    if not where[0].size:
        return result
    values = np.unique(data[where]).tolist()
    if values[0] < 0:
        raise InputError(f"The labels hold the value {values[0]}; use 0 for background.")
    names = {value: str(value) for value in values if value} | dict(result.labels.names)
    labels = LabelMap(data, result.grid, dict(sorted(names.items())))
    added = tuple(names[value] for value in values if value and names[value] not in result.probabilities.channels)
    probabilities = _overwritten(result.probabilities, result.probabilities.channels + added, where, labels)
    for patch in patches:
        voxels = patch.voxels - origin
        rows = np.flatnonzero(((voxels >= 0) & (voxels < data.shape)).all(axis=1))
        inside = tuple(voxels[rows].T)
        rows = rows[changed[inside] & (data[inside] == patch.labels[rows])]
        chances = np.zeros((len(rows), len(probabilities.channels)), np.float32)
        for column, name in enumerate(probabilities.channels):
            if name in patch.probabilities:
                chances[:, column] = patch.probabilities[name][rows]
        total = chances.sum(axis=1, keepdims=True)
        probabilities.data[tuple(voxels[rows].T)] = chances / np.where(total > 0, total, 1)
    fractions = result.fractions and _overwritten(result.fractions, result.fractions.channels, where, labels)
    prior = None if added else result.prior
    return replace(result, labels=labels, probabilities=probabilities, fractions=fractions, prior=prior)


def _cropped(result: Segmentation, box: Box) -> Segmentation:
    assert result.image is not None
    grid = result.grid[box]
    labels = LabelMap(result.labels.data[box], grid, result.labels.names)
    probabilities = Image(result.probabilities.data[box], grid, result.probabilities.channels)
    return Segmentation(labels, probabilities, Image(result.image.data[box], grid, result.image.channels))


def stroke_patch(
    result: Segmentation, labels: np.ndarray, patches: Sequence[Patch], strokes: np.ndarray, **options: Any
) -> Patch:
    """What `walker.correct` would change next, in a result that now has `labels` after `patches`.

    Only the strokes' surroundings are read or copied, so the time does not grow with the scan or its classes.
    """
    settings = walker.CorrectOptions.parse(options)
    box, reach = walker.stroke_box(strokes, result.grid, settings.reach)
    origin = np.array([part.start for part in box])
    before = _relabelled(_cropped(result, box), labels[box].copy(), patches, origin)
    after = walker.correct(before, strokes[box], **options | {"reach": reach})
    changed = after.labels.data != before.labels.data
    chances = dict(zip(after.probabilities.channels, after.probabilities.data[changed].T, strict=True))
    return Patch((np.argwhere(changed) + origin).astype(np.int32), after.labels.data[changed], chances)


def edited(result: Segmentation, labels: np.ndarray, patches: Sequence[Patch] = ()) -> Segmentation:
    """`result`, which holds its image, with `labels` and new measurements; itself if those are its labels."""
    changed = _relabelled(result, labels, patches)
    if changed is result:
        return result
    flags = tuple(dict.fromkeys((*result.flags, EDITED)))
    return remeasured(replace(changed, flags=flags, provenance={**result.provenance, "edited": True}), result)


def correct(
    result: Segmentation | io.FilePath,
    strokes: io.Source | None = None,
    image: io.Source | None = None,
    *,
    labels: io.Source | None = None,
    **options: Any,
) -> Segmentation:
    """A corrected copy of any result, marked as edited and measured again. `probseg.save` puts it in its place.

    Args:
        result: A result, or a stored one's folder or labels.
        strokes: 0 where nothing is painted, a label value of `result` (or a new one), or a negative value for
            background. Each stroke's class spreads from it up to the edges in the image.
        image: What was segmented, if `result` does not hold it, as a stored one does not.
        labels: Labels to take as they are, before any strokes: the result's own, painted over.
        **options: The fields of `CorrectOptions`: `reach` and `sigma`.
    """
    walker.CorrectOptions.parse(options)
    if strokes is None and labels is None:
        raise InputError("There is nothing to correct with; give strokes, labels or both.")
    result = with_image(result if isinstance(result, Segmentation) else io.load_result(result), image)
    if labels is not None:
        result = edited(result, io.load_labels(labels, result.grid, names=result.labels.names).data.copy("K"))
    return result if strokes is None else remeasured(walker.correct(result, strokes, **options), result)
