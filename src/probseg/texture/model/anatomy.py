"""Which classes have a fixed place in the body, which organs hold the others, and the atlas of the former."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from probseg.space import Grid, Image, LabelMap, bounding_box
from probseg.space.resample import resample
from probseg.texture.model.grids import corners, covering, upright
from probseg.texture.model.intensity import Scale, outline
from probseg.texture.model.position import SPACING, UNKNOWN, USUAL_FIT, Exemplar, is_class, votes
from probseg.texture.model.stored import OUTLINE_STEPS

LESION = re.compile(
    r"tumou?r|lesion|cancer|metasta|nodule|[cs]arcoma|carcinoma|lymphoma|glioma|(?<![a-z])(cysts?|mass|gtv\w*|hcc)(?![a-z])",
    re.IGNORECASE,
)
CONTEXT, MARGIN = 80.0, 15.0
"""Millimetres of outline that an exemplar keeps above and below its classes, and of labels on every side."""
CLOSE = 10.0
"""Millimetres. A class has a place if much of it lies this close to where another case puts it."""
LEAST_FIT = 0.3
"""Cases that fit each other worse than this do not show the same part of the body."""


def class_indices(labels: LabelMap, values: Sequence[int], grid: Grid) -> np.ndarray:
    """The position in `values` of the label at each voxel of `grid`."""
    nearest = resample(labels, grid, fill=None).data
    indices = np.full(grid.shape, UNKNOWN, np.uint8)
    for index, value in enumerate(values):
        indices[nearest == value] = index
    return indices


def _spread(indices: np.ndarray, sources: np.ndarray, targets: np.ndarray, reach: float = np.inf) -> np.ndarray:
    """`indices` with each of `targets` given the class of the nearest of `sources`, up to `reach` voxels away."""
    from scipy import ndimage

    if not (sources.any() and targets.any()):
        return indices
    distances, nearest = ndimage.distance_transform_edt(~sources, return_indices=True)
    return np.where(targets & (distances <= reach), indices[tuple(nearest)], indices)


def organs_only(indices: np.ndarray, placed: Sequence[int], hosts: Mapping[int, tuple[int, ...]]) -> np.ndarray:
    """0 for background and 1, 2, ... for the `placed` classes, with every other class as part of its host."""
    for guest, around in hosts.items():
        indices = _spread(indices, np.isin(indices, around), indices == guest)
    table = np.zeros(256, np.uint8)
    table[[*placed, UNKNOWN]] = [*range(1, len(placed) + 1), UNKNOWN]
    return table[indices]


def make_exemplar(image: Image, labels: LabelMap, values: Sequence[int], scale: Scale) -> Exemplar | None:
    """The stretch of a case that holds its classes. Gaps in the labels are bridged, but a few strokes are no atlas."""
    grid = upright(image.grid, SPACING)
    indices = class_indices(labels, values, grid)
    if not (marked := is_class(indices)).any():
        return None
    stretch = grid[bounding_box(marked, np.array([*grid.shape[:2], CONTEXT // SPACING]))]
    box = bounding_box(marked, int(MARGIN // SPACING))
    indices, grid = indices[box], grid[box]
    indices = _spread(indices, indices != UNKNOWN, indices == UNKNOWN, CLOSE / SPACING)
    if np.mean(indices == UNKNOWN) > 0.5:
        return None
    body = outline(image, scale)
    box = covering(body.grid, corners(stretch))
    levels = np.rint(body.data[box] * OUTLINE_STEPS) / np.float32(OUTLINE_STEPS)
    return Exemplar(Image(levels, body.grid[box]), LabelMap(indices, grid))


def cross_register(exemplars: Sequence[Exemplar], classes: Collection[int]) -> tuple[set[int], float]:
    """Those of `classes` that lie where another case puts them, and how well the cases usually fit each other."""
    from scipy import ndimage

    if len(exemplars) < 2 or not classes:
        return set(classes), USUAL_FIT
    fits, hits = [], {index: list[float]() for index in classes}
    for exemplar, other in list(zip(exemplars, [*exemplars[1:], exemplars[0]], strict=True))[:4]:
        (vote,) = votes(exemplar.outline, [other])
        fits.append(vote.fit)
        truth = resample(exemplar.labels, upright(exemplar.outline.grid, SPACING)).data
        voted = np.zeros_like(truth)
        voted[vote.box] = vote.labels
        for index in classes:
            if (own := truth == index).any() and (other.labels.data == index).any():
                close = ndimage.maximum_filter(voted == index, 2 * int(CLOSE / SPACING) + 1)
                hits[index].append(float(close[own].mean()))
    usual = min(float(np.median(fits)), USUAL_FIT)
    placed = {index for index, shares in hits.items() if not shares or np.median(shares) > 0.5}
    return placed if usual >= LEAST_FIT else set(), usual


def find_hosts(guest: int, placed: Sequence[int], contacts: Counter[tuple[int, int]]) -> tuple[int, ...]:
    """The organs that a class without a place lies in; the background, if it mostly touches none."""
    touching = {index: contacts[guest, index] for index in placed}
    total = sum(touching.values()) + contacts[guest, 0]
    hosts = tuple(index for index, faces in touching.items() if faces > 0.15 * total)
    return hosts if sum(touching[index] for index in hosts) > 0.4 * total else (0,)


def atlas_of(exemplar: Exemplar, placed: Sequence[int], hosts: Mapping[int, tuple[int, ...]]) -> Exemplar:
    return replace(exemplar, labels=replace(exemplar.labels, data=organs_only(exemplar.labels.data, placed, hosts)))
