"""The position prior: a few coarse labelled bodies are registered to the patient, and vote where they fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from probseg.parallel import map_threads
from probseg.space import Grid, Image, LabelMap, as_image, bounding_box
from probseg.space.resample import blurred, resample
from probseg.texture.model.grids import upright
from probseg.texture.model.matching import describe, match, shared
from probseg.texture.model.placement import place, tissue_shares

UNKNOWN = 255
"""The class index of a voxel that nobody labelled."""
SPACING = 3.0
SHARP, WIDE, WIDE_SHARE = 4.0, 12.0, 0.15
"""Votes are blurred by two widths in millimetres. The wide one leaves room for what no registration reached."""
NEAR = 0.01
MISMATCH = 0.2
"""A body's vote falls by a factor of e for each such step in its local difference from the scan."""
TISSUE_LIMITS = (0.5, 1.5, 3.25)
"""The levels of an outline between air, fat, soft tissue in any contrast phase, and bone."""
USUAL_FIT = 0.63
"""The fit of one abdomen to another. No model expects more, however alike its training cases are."""
LOST, DOUBTFUL = 0.6, 0.75
"""Shares of the usual fit below which a body is not in the scan, and below which the scan is flagged."""


@dataclass(frozen=True, eq=False)
class Exemplar:
    """One training case: its `outline`, and its class indices in the box that holds the classes."""

    outline: Image
    labels: LabelMap


@dataclass(frozen=True, eq=False)
class Vote:
    """An exemplar on a box of the scan's voting grid, and how well it fits: by voxel, and as a whole from 0 to 1.

    It has a say only on the class indices in `knows`: an organ that nobody outlined in it is not evidence of none.
    """

    box: tuple[slice, ...]
    labels: np.ndarray
    weights: np.ndarray
    fit: float
    knows: frozenset[int]


def is_class(indices: np.ndarray) -> np.ndarray:
    """Neither background nor unknown."""
    return (indices > 0) & (indices != UNKNOWN)


def _borders(labels: LabelMap) -> np.ndarray:
    inside = blurred(is_class(labels.data), labels.grid, 6.0)
    return inside * (1 - inside) * np.float32(labels.grid.voxel_size)


def _fit(seen: np.ndarray, expected: np.ndarray, registered: LabelMap, whole: LabelMap) -> float:
    """The correlation of edges along the classes' borders, times the share of their insides with the right tissue.

    It is shrunk towards 0 where little of the borders is in the scan, since a sliver fits anywhere.
    """
    borders, inside = _borders(registered), is_class(registered.data)
    if not inside.any():
        return 0.0
    near = borders > 0.04 * borders.max()
    edges = np.stack([seen[near][:, :3], expected[near][:, :3]])
    sums = np.einsum("n,ina,jna->ij", borders[near], edges, edges, dtype=float)
    correlation = sums[0, 1] / (np.sqrt(sums[0, 0] * sums[1, 1]) + 0.02 * _borders(whole).sum())
    tissues = np.digitize([seen[inside, 3], expected[inside, 3]], TISSUE_LIMITS)
    return float(correlation * np.mean(tissues[0] == tissues[1]))


def _vote(scan: Image, shares: Image, exemplar: Exemplar) -> Vote:
    transform = match(scan, exemplar.outline, exemplar.labels.grid, place(shares, exemplar.outline))
    part = shared(scan.grid, exemplar.labels.grid, transform, 4)
    grid = scan.grid[part]
    seen, expected = describe(scan.data[part]), describe(resample(exemplar.outline, grid, transform, fill=None).data)
    fit = _fit(seen, expected, resample(exemplar.labels, grid, transform), exemplar.labels)
    mismatch = Image(blurred(np.abs(seen - expected).sum(-1), grid, 6.0), grid)
    voting = upright(scan.grid, SPACING)
    box = shared(voting, exemplar.labels.grid, transform, 6)
    weights = np.exp(-resample(mismatch, voting[box], fill=None).data / MISMATCH)
    knows = frozenset(np.flatnonzero(np.bincount(exemplar.labels.data.ravel())).tolist())
    return Vote(box, resample(exemplar.labels, voting[box], transform).data, weights, fit, knows)


def votes(scan: Image, exemplars: Sequence[Exemplar]) -> list[Vote]:
    """Each exemplar registered to the outline `scan`, on boxes of `upright(scan.grid, SPACING)`."""
    return map_threads(partial(_vote, scan, tissue_shares(scan)), exemplars, "Registering the atlas")


def _tally(cast: Sequence[Vote], grid: Grid, classes: int) -> tuple[np.ndarray, Grid] | None:
    """Each class's share of the votes round the organs; no class has any where every voter's label is unknown."""
    marked = np.zeros(grid.shape, bool)
    for vote in cast:
        marked[vote.box] |= is_class(vote.labels)
    if not marked.any():
        return None
    box = bounding_box(marked, int(2.5 * WIDE / SPACING))
    tally = np.zeros((*grid[box].shape, classes), np.float32)
    abstained = np.zeros(tally.shape, np.float32)
    for vote in cast:
        labels, weights = np.zeros(grid.shape, np.uint8), np.full(grid.shape, np.median(vote.weights), np.float32)
        labels[vote.box], weights[vote.box] = vote.labels, vote.weights
        for index in range(classes):
            tally[..., index] += (labels[box] == index) * weights[box]
            if index and index not in vote.knows:
                abstained[..., index] += (labels[box] == 0) * weights[box]
    total = np.maximum(tally.sum(-1, keepdims=True), 1e-30)
    if abstained.any():
        tally *= total / np.maximum(total - abstained, 1e-4 * total)
        tally[..., 0] = np.maximum(total[..., 0] - tally[..., 1:].sum(-1), 0)
    return tally / total, grid[box]


def position_prior(
    scan: Image, exemplars: Sequence[Exemplar], classes: int, usual: float
) -> tuple[Image | None, float]:
    """Each class's prior in the box that holds the organs, or None if the scan holds none; and the atlas's fit."""
    cast = sorted(votes(scan, exemplars), key=lambda vote: -vote.fit)
    fit = float(np.mean([vote.fit for vote in cast[: (len(cast) + 1) // 2]]))
    if fit < LOST * usual or fit <= 0:
        return None, fit
    tallied = _tally([vote for vote in cast if vote.fit >= 0.7 * fit], upright(scan.grid, SPACING), classes)
    if tallied is None:
        return None, fit
    shares, grid = tallied
    prior = (1 - WIDE_SHARE) * blurred(shares, grid, SHARP) + WIDE_SHARE * blurred(shares, grid, WIDE)
    prior[..., 0] += 1e-3
    return as_image(prior / prior.sum(-1, keepdims=True), grid), fit


def surroundings(present: np.ndarray, grid: Grid) -> np.ndarray:
    """How near each voxel is to what `present` marks. Above `NEAR`, it is within about 25 mm of a large organ."""
    return blurred(present, grid, WIDE)
