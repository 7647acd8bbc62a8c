"""From posteriors on the working grid to labels and probabilities on the scan's own."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from probseg.parallel import map_threads
from probseg.segmentation.posteriors import put_sparsely, slab_ranges, sparse_zeros
from probseg.space import Grid, Image, LabelMap, bounding_box
from probseg.space.resample import resample
from probseg.stats import likeliest
from probseg.texture.model.grids import corners, covering

NEGLIGIBLE = 1e-3
"""Smaller probabilities become 0, so that each class takes time, memory and disk space only where it is."""


def _take_share(belief: Image, grid: Grid, mask: np.ndarray | None, own: np.ndarray, background: np.ndarray) -> None:
    """Move one class's share of each voxel of `grid` from `background` to `own`."""
    if not (present := belief.data > NEGLIGIBLE).any():
        return
    inner = bounding_box(present, 1)
    source = Image((belief.data * present)[inner], belief.grid[inner])
    box = covering(grid, corners(source.grid), 1)
    share = resample(source, grid[box].transposed((2, 1, 0)), fill=None).data.T  # in the maps' order in memory
    if mask is not None:
        share *= mask[box]
    for part in slab_ranges(grid[box]):
        put_sparsely(own[box][..., part], share[..., part])
    background[box] -= share


def _decide(maps: np.ndarray, values: np.ndarray, labels: np.ndarray, part: slice) -> None:
    """Label a slab of the `maps` (classes first). Only where the background has under half can another class win."""
    background = maps[0, ..., part]
    if (contested := background < 0.5).any():
        box = bounding_box(contested)
        np.maximum(background[box], 0, out=background[box])
        labels[..., part][box] = values[likeliest([each[..., part][box].T for each in maps])].T


def on_scan(beliefs: Image, grid: Grid, mask: np.ndarray | None, names: Mapping[int, str]) -> tuple[LabelMap, Image]:
    """Labels and probabilities on `grid`. Interpolating before deciding gives smooth borders."""
    values = np.array(list(names), np.result_type(*map(np.min_scalar_type, (min(names), max(names)))))
    probabilities = sparse_zeros((*grid.shape, len(names)))
    labels, maps = np.full(grid.shape, values[0], order="F"), np.moveaxis(probabilities, -1, 0)
    maps[0] = 1
    for index in range(1, len(names)):
        _take_share(Image(beliefs.data[..., index], beliefs.grid), grid, mask, maps[index], maps[0])
    map_threads(partial(_decide, maps, values, labels), slab_ranges(grid))
    if mask is not None and values[0]:  # the first class is one of the caller's, and not all that is outside
        labels *= mask
        maps[0] *= mask
    return LabelMap(labels, grid, names), Image(probabilities, grid, tuple(names.values()))
