"""The kernel behind maps: sixteen windows, on neighbouring rows, slide along their rows together.

Arrays here are indexed (z, y, x), and windows slide along x. The windows of such a bundle overlap, so a pair of voxels
is read once and added to every window that holds it with one vector addition. A *slot* is a place in the bundle's
cross-section where a pair enters at each step; the pair that entered there a window's length ago leaves.
"""

from typing import Any, NamedTuple

import numpy as np

from probseg.compiled import kernel
from probseg.texture import lanes
from probseg.texture.formulas import MATRICES, Recipe, describe, empty_histograms
from probseg.texture.lanes import LANES, any_positive, inner, load, store
from probseg.texture.names import SINGULAR_VALUES
from probseg.texture.spectrum import add_maximal_correlation


class Window(NamedTuple):
    radius: np.ndarray
    offsets: np.ndarray  # per direction
    merged: bool
    recipe: Recipe
    lone: np.ndarray  # per level: the results for a voxel whose window holds no pair


class Slots(NamedTuple):
    """Where pairs enter a bundle. Places are flat offsets in the padded block, from the first window's centre."""

    centres: np.ndarray  # per lane: its z, its y and its place
    ends: np.ndarray  # per slot: the places of the pair's two voxels, plus `origin`, which keeps them unsigned
    members: np.ndarray  # per slot: 1 in the lanes whose window holds the pair
    runs: np.ndarray  # per direction: its first slot, the one after its last, a pair's life in steps, and its matrix
    origin: int
    reach: int  # the radius along x


class Scratch(NamedTuple):
    counts: np.ndarray  # per matrix and cell
    listed: np.ndarray  # per matrix and cell: whether it is in `cells`; always so for pairs that leave the mask
    cells: np.ndarray  # per matrix: the cells that may be occupied
    lengths: np.ndarray  # per matrix: how many those are
    inside: np.ndarray  # per step of a pair's life, and slot: the pair's cell
    changes: np.ndarray  # the slots whose cell differs at this step: slot, old cell, new cell
    histograms: np.ndarray
    totals: np.ndarray
    rows: np.ndarray  # the bundle's results, per x and feature, then the number of matrices


def _slots(window: Window, bundle: tuple[int, int], strides: np.ndarray) -> Slots:
    radius, offsets, merged = window[:3]
    centres = np.indices(bundle).reshape(2, LANES).T
    section = np.indices(np.add(bundle, 2 * radius[:2])).reshape(2, -1).T - radius[:2]
    origin = int(radius @ strides)
    ends, members, runs, used = [], [], [], 0
    for direction, offset in enumerate(offsets):
        both = np.stack([section, section + offset[:2]], axis=1)
        holds = (np.abs(both[:, :, None] - centres) <= radius[:2]).all(axis=(1, 3))
        kept = holds.any(axis=1)
        leading = radius[2] - max(offset[2], 0) + np.array([0, offset[2]])
        ends.append(both[kept] @ strides[:2] + leading + origin)
        members.append(holds[kept])
        runs.append((used, used := used + kept.sum(), 2 * radius[2] + 1 - abs(offset[2]), 0 if merged else direction))
    # A symmetric matrix's margin counts every pair twice.
    aligned = lanes.zeros(used, dtype=np.uint16 if 2 * most_pairs(radius, offsets, merged) < 2**16 else np.uint32)
    aligned[:] = np.concatenate(members)
    places = np.column_stack([centres, centres @ strides[:2]])
    return Slots(places, np.concatenate(ends).astype(np.uint32), aligned, np.array(runs), origin, int(radius[2]))


def _scratch(slots: Slots, recipe: Recipe, length: int) -> Scratch:
    matrices, side, dtype = slots.runs[-1, 3] + 1, recipe.side, slots.members.dtype
    listed = np.zeros((matrices, side, side), np.uint8)
    listed[:, 0, :] = listed[:, :, 0] = 1
    return Scratch(
        counts=lanes.zeros(matrices, side * side, dtype=dtype),
        listed=listed.reshape(matrices, -1),
        cells=np.empty((matrices, side * side), np.uint32),
        lengths=np.zeros(matrices, np.int64),
        inside=np.zeros((2 * slots.reach + 1, len(slots.ends)), np.uint32),
        changes=np.empty((3, len(slots.ends)), np.uint32),
        histograms=empty_histograms(side, dtype),
        totals=lanes.zeros(MATRICES + 1),
        rows=lanes.zeros(length, len(recipe.wanted) + 1, dtype=np.float32),
    )


@inner
def _advance(voxels: np.ndarray, place: int, step: int, slots: Slots, work: Scratch, recipe: Recipe) -> int:
    """Move the bundle one voxel on, so that its first centre is at `place`. Return how many slots changed."""
    corner, side, one = np.uint64(place - slots.origin), np.uint64(recipe.side), np.uint64(1)
    changed = 0
    for run in range(len(slots.runs)):
        inside, matrix = work.inside[step % slots.runs[run, 2]], slots.runs[run, 3]
        counts, listed, cells = work.counts[matrix], work.listed[matrix], work.cells[matrix]
        # Both loops append by writing first and then perhaps moving on, since branches here cannot be predicted.
        found = np.uint64(0)
        for slot in range(np.uint64(slots.runs[run, 0]), np.uint64(slots.runs[run, 1])):
            i, j = voxels[corner + slots.ends[slot, 0]], voxels[corner + slots.ends[slot, 1]]
            new = min(i, j) * side + max(i, j) if recipe.symmetric else i * side + j
            old, inside[slot] = inside[slot], new
            work.changes[0, found], work.changes[1, found], work.changes[2, found] = slot, old, new
            found += np.uint64(old != new)
        length = np.uint64(work.lengths[matrix])
        for change in range(found):
            members, old, new = (
                load(slots.members, work.changes[0, change]),
                work.changes[1, change],
                work.changes[2, change],
            )
            store(counts, old, load(counts, old) - members)
            store(counts, new, load(counts, new) + members)
            cells[length] = new
            length += one - listed[new]
            listed[new] = 1
        work.lengths[matrix] = length
        changed += np.int64(found)
    return changed


@inner
def _prune(work: Scratch, matrix: int) -> None:
    """Strike the cells that are empty in every lane off a matrix's list."""
    counts, listed, cells = work.counts[matrix], work.listed[matrix], work.cells[matrix]
    kept = np.uint64(0)
    for position in range(work.lengths[matrix]):
        cell = cells[position]
        listed[cell] = occupied = any_positive(load(counts, cell))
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
    for age in range(work.inside.shape[0]):
        for slot in range(work.inside.shape[1]):
            work.inside[age, slot] = 0


@inner
def _in_mask(voxels: np.ndarray, place: int, slots: Slots) -> bool:
    for lane in range(LANES):  # noqa: SIM110 (Numba has no generators)
        if voxels[place + slots.centres[lane, 2]]:
            return True
    return False


@inner
def _slide(voxels: np.ndarray, start: int, slots: Slots, work: Scratch, recipe: Recipe, spectral: Any) -> None:
    """Fill `work.rows` wherever a centre of the bundle that begins at `start` is in the mask."""
    entered, stale = -2 * slots.reach - 2, True  # the x that the windows are at, and whether the totals lag behind them
    for x in range(len(work.rows)):
        if not _in_mask(voxels, start + x, slots):
            continue
        if x - entered > 2 * slots.reach + 1:
            _forget(work)
            entered, stale = x - 2 * slots.reach - 1, True
        while entered < x:
            entered += 1
            stale |= _advance(voxels, start + entered, entered, slots, work, recipe) > 0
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
        matrices, results = load(work.totals, MATRICES), work.rows[x]
        share = 1 / matrices
        for channel in range(recipe.wanted.size):
            store(results, channel, load(work.totals, recipe.wanted[channel]) * share)
        store(results, recipe.wanted.size, matrices)


@inner
def _deliver(levels: np.ndarray, rows: np.ndarray, lane: int, lone: np.ndarray, out: np.ndarray, at: Any) -> None:
    """Copy one lane's results to the row of the maps that begins `at` (z, y, x)."""
    channels = out.shape[0]
    for channel in range(channels):
        row = out[channel, at[0], at[1], at[2] :]
        for x in range(len(rows)):
            row[x] = rows[x, channel, lane]
    for x in range(len(rows)):
        if levels[x] == 0 or rows[x, channels, lane] == 0:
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
            _slide(voxels, start, slots, work, recipe, spectral)
            for lane in range(LANES):
                lane_z, lane_y = z + slots.centres[lane, 0], y + slots.centres[lane, 1]
                if lane_z < shape[0] and lane_y < shape[1]:
                    levels = voxels[start + slots.centres[lane, 2] :]
                    _deliver(levels, work.rows, lane, lone, out, (at[0] + lane_z, at[1] + lane_y, at[2]))


def bundle_shape(shape: Any, radius: np.ndarray) -> tuple[int, int]:
    """The arrangement of sixteen rows in (z, y) that covers a block of `shape` with the fewest slots."""
    choices = [(height, LANES // height) for height in (1, 2, 4, 8, 16)]
    return min(choices, key=lambda rows: np.prod(-(-np.array(shape[:2]) // rows) * (rows + 2 * radius[:2])))


def most_pairs(radius: np.ndarray, offsets: np.ndarray, merged: bool) -> int:
    """How many pairs a matrix holds when its window is not clipped."""
    per_direction = np.prod(2 * radius + 1 - np.abs(offsets), axis=1)
    return int(per_direction.sum() if merged else per_direction.max())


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
    slots = _slots(window, bundle, strides)
    work = _scratch(slots, window.recipe, shape[2])
    spectral = True if window.recipe.needs & SINGULAR_VALUES else None  # None keeps that code from being compiled
    layout = np.array([before, strides, shape, at], np.int64)
    _sweep(padded.ravel(), layout, slots, work, window.recipe, window.lone, spectral, out)
