"""The kernel behind maps: sixteen windows, on neighbouring rows, slide along their rows together.

Arrays here are indexed (z, y, x), and windows slide along x. The windows of such a bundle overlap, so a pair of voxels
is read once and added to every window that holds it with one vector addition. A *slot* is a place in the bundle's
cross-section where a pair enters at each step; the pair that entered there a window's length ago leaves. Where
the two fall in the same cell, as they mostly do in even tissue, nothing is done.
"""

from typing import Any, NamedTuple

import numpy as np

from probseg.compiled import kernel
from probseg.texture import lanes
from probseg.texture.bundles import Slots, bundle_shape, slots_of
from probseg.texture.formulas import MATRICES, Recipe, describe, empty_histograms
from probseg.texture.lanes import (
    LANES,
    WORD,
    Lanes,
    inner,
    load,
    load_at,
    maximum,
    positive_bits,
    store,
    trailing_zeros,
    transpose,
)
from probseg.texture.names import SINGULAR_VALUES
from probseg.texture.spectrum import add_maximal_correlation


class Window(NamedTuple):
    radius: np.ndarray
    offsets: np.ndarray  # per direction
    merged: bool
    recipe: Recipe
    lone: np.ndarray  # per level: the results for a voxel whose window holds no pair


class Scratch(NamedTuple):
    planes: np.ndarray  # the levels of the sections that entered last, in a ring
    pairs: np.ndarray  # for a word of slots: the cells of the pairs that enter, then of those that leave
    counts: np.ndarray  # per matrix and cell
    listed: np.ndarray  # per matrix and cell: whether it is in `cells`; always so for pairs that leave the mask
    cells: np.ndarray  # per matrix: the cells that may be occupied
    lengths: np.ndarray  # per matrix: how many those are
    histograms: np.ndarray
    totals: np.ndarray
    rows: np.ndarray  # the bundle's results, per feature and x; after the features, the number of matrices


def _scratch(slots: Slots, recipe: Recipe, length: int) -> Scratch:
    matrices, side, dtype = slots.routes[-1, 0] + 1, recipe.side, slots.members.dtype
    listed = np.zeros((matrices, side, side), np.uint8)
    listed[:, 0, :] = listed[:, :, 0] = 1
    ring = 1 << (2 * slots.reach + 1).bit_length()
    return Scratch(
        planes=np.zeros((ring, 2 * WORD * slots.used.shape[1]), np.uint32),
        pairs=lanes.zeros(2 * WORD // LANES, dtype=np.uint32).reshape(2, WORD),
        counts=lanes.zeros(matrices, side * side, dtype=dtype),
        listed=listed.reshape(matrices, -1),
        cells=np.empty((matrices, side * side), np.uint32),
        lengths=np.zeros(matrices, np.int64),
        histograms=empty_histograms(side, dtype),
        totals=lanes.zeros(MATRICES + 1),
        rows=lanes.zeros(len(recipe.wanted) + 1, length + -length % LANES + 1, dtype=np.float32),
    )


@inner
def _cells(planes: np.ndarray, step: int, route: np.ndarray, slot: int, recipe: Recipe) -> Lanes:
    """The cells of the pairs that entered sixteen slots at `step`."""
    ring, width = len(planes) - 1, planes.shape[1]
    i = load_at(planes, ((step - route[2]) & ring) * width + route[3] + slot)
    j = load_at(planes, ((step - route[4]) & ring) * width + route[5] + slot)
    if recipe.symmetric:
        higher = maximum(i, j)
        i, j = i + j - higher, higher
    return i * recipe.side + j


@inner
def _advance(voxels: np.ndarray, place: int, step: int, slots: Slots, work: Scratch, recipe: Recipe) -> bool:
    """Move the bundle one voxel on, so that its first centre is at `place`. Return whether any count changed."""
    plane = work.planes[step & (len(work.planes) - 1)]
    for slot in range(slots.section.size):
        plane[slot] = voxels[np.uint64(place + slots.section[slot])]
    moved = False
    for direction in range(len(slots.routes)):
        route = slots.routes[direction]
        for word in range(slots.used.shape[1]):
            changed = np.uint64(0)
            for part in range(WORD // LANES):
                new = _cells(work.planes, step, route, word * WORD + part * LANES, recipe)
                old = _cells(work.planes, step - route[1], route, word * WORD + part * LANES, recipe)
                store(work.pairs[0], part, new)
                store(work.pairs[1], part, old)
                changed |= positive_bits(new - old) << np.uint64(part * LANES)
            changed &= slots.used[direction, word]
            moved |= changed != 0
            _exchange(changed, slots.members[direction, word], work, route[0])
    return moved


@inner
def _exchange(changed: Any, members: np.ndarray, work: Scratch, matrix: int) -> None:
    """For each slot with a bit in `changed`, count the pair that enters in place of the one that leaves."""
    counts, listed, cells = work.counts[matrix], work.listed[matrix], work.cells[matrix]
    length, one = np.uint64(work.lengths[matrix]), np.uint64(1)
    while changed:
        slot = trailing_zeros(changed)
        changed &= changed - one
        new, old, windows = work.pairs[0, slot], work.pairs[1, slot], load(members, slot)
        store(counts, old, load(counts, old) - windows)
        store(counts, new, load(counts, new) + windows)
        # Write first and then perhaps move on, since a branch here cannot be predicted.
        cells[length] = new
        length += one - listed[new]
        listed[new] = 1
    work.lengths[matrix] = length


@inner
def _prune(work: Scratch, matrix: int) -> None:
    """Strike the cells that are empty in every lane off a matrix's list."""
    counts, listed, cells = work.counts[matrix], work.listed[matrix], work.cells[matrix]
    kept = np.uint64(0)
    for position in range(work.lengths[matrix]):
        cell = cells[position]
        listed[cell] = occupied = positive_bits(load(counts, cell)) != 0
        cells[kept] = cell
        kept += np.uint64(occupied)
    work.lengths[matrix] = kept


@inner
def _forget(work: Scratch) -> None:
    for matrix in range(work.lengths.size):
        for position in range(work.lengths[matrix]):
            cell = work.cells[matrix, position]
            store(work.counts[matrix], cell, 0)
            work.listed[matrix, cell] = 0
        work.lengths[matrix] = 0
    for age in range(work.planes.shape[0]):
        for slot in range(work.planes.shape[1]):
            work.planes[age, slot] = 0


@inner
def _in_mask(voxels: np.ndarray, place: int, slots: Slots) -> bool:
    for lane in range(LANES):  # noqa: SIM110 (Numba has no generators)
        if voxels[place + slots.centres[lane, 2]]:
            return True
    return False


@inner
def _slide(
    voxels: np.ndarray, start: int, length: int, slots: Slots, work: Scratch, recipe: Recipe, spectral: Any
) -> None:
    """Fill `work.rows` wherever a centre of the bundle that begins at `start` is in the mask."""
    entered, stale = -2 * slots.reach - 2, True  # the x that the windows are at, and whether the totals lag behind them
    for x in range(length):
        if not _in_mask(voxels, start + x, slots):
            continue
        if x - entered > 2 * slots.reach + 1:
            _forget(work)
            entered, stale = x - 2 * slots.reach - 1, True
        while entered < x:
            entered += 1
            stale |= _advance(voxels, start + entered, entered, slots, work, recipe)
        if stale:
            for row in range(MATRICES + 1):
                store(work.totals, row, 0)
            for matrix in range(work.lengths.size):
                _prune(work, matrix)
                cells = work.cells[matrix, : work.lengths[matrix]]
                describe(work.counts[matrix], cells, work.histograms, work.totals, recipe)
                if spectral is not None:
                    add_maximal_correlation(work.counts[matrix], cells, recipe.side, recipe.symmetric, work.totals)
            stale = False
        matrices = load(work.totals, MATRICES)
        share = 1 / matrices
        for channel in range(recipe.wanted.size):
            store(work.rows, channel * work.rows.shape[1] + x, load(work.totals, recipe.wanted[channel]) * share)
        store(work.rows[-1], x, matrices)
    for channel in range(len(work.rows)):
        for x in range(0, length, LANES):
            transpose(work.rows[channel], x)


@inner
def _deliver(levels: np.ndarray, rows: np.ndarray, lane: int, lone: np.ndarray, out: np.ndarray, at: Any) -> None:
    """Copy one lane's results, which lie in transposed squares, to the row of the maps that begins `at` (z, y, x)."""
    channels, whole = len(out), levels.size // LANES
    for channel in range(channels):
        row = out[channel, at[0], at[1], at[2] :]
        for square in range(whole):
            store(row, square, load(rows[channel], square * LANES + lane))
        for x in range(whole * LANES, levels.size):
            row[x] = rows[channel, whole * LANES + lane, x % LANES]
    for x in range(levels.size):
        if levels[x] == 0 or rows[channels, x - x % LANES + lane, x % LANES] == 0:
            for channel in range(channels):
                out[channel, at[0], at[1], at[2] + x] = lone[levels[x], channel]


@kernel(_nrt=False)
def _sweep(
    voxels: np.ndarray,
    layout: np.ndarray,
    slots: Slots,
    work: Scratch,
    recipe: Recipe,
    lone: np.ndarray,
    spectral: Any,
    out: np.ndarray,
) -> None:
    corner, strides, shape, at = layout[0], layout[1], layout[2], layout[3]
    for z in range(0, shape[0], slots.centres[-1, 0] + 1):
        for y in range(0, shape[1], slots.centres[-1, 1] + 1):
            start = (corner[0] + z) * strides[0] + (corner[1] + y) * strides[1] + corner[2]
            _slide(voxels, start, shape[2], slots, work, recipe, spectral)
            for lane in range(LANES):
                lane_z, lane_y = z + slots.centres[lane, 0], y + slots.centres[lane, 1]
                if lane_z < shape[0] and lane_y < shape[1]:
                    levels = voxels[start + slots.centres[lane, 2] :][: shape[2]]
                    _deliver(levels, work.rows, lane, lone, out, (at[0] + lane_z, at[1] + lane_y, at[2]))


def sweep(
    levels: np.ndarray, corner: np.ndarray, shape: np.ndarray, window: Window, out: np.ndarray, at: np.ndarray
) -> None:
    """Compute the maps of the box of `levels` that has this `corner` and `shape`, and put that corner `at` in `out`.

    Level 0 is outside the mask, as is all that lies beyond `levels`, which reach no further than the windows do.
    """
    bundle = bundle_shape(shape, window.radius)
    # Windows are filled by sliding in from a whole window's length before the first voxel.
    before = window.radius * (1, 1, 3)
    padded = np.zeros(before + shape + window.radius + (bundle[0] - 1, bundle[1] - 1, 0), np.uint16)
    padded[tuple(map(slice, before - corner, before - corner + levels.shape))] = levels
    strides = np.array(padded.strides) // padded.itemsize
    slots = slots_of(window.radius, window.offsets, window.merged, bundle, strides)
    work = _scratch(slots, window.recipe, shape[2])
    spectral = True if window.recipe.needs & SINGULAR_VALUES else None  # None keeps that code from being compiled
    layout = np.array([before, strides, shape, at], np.int64)
    _sweep(padded.ravel(), layout, slots, work, window.recipe, window.lone, spectral, out)
