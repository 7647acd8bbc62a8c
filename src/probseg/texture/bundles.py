"""Sixteen windows on neighbouring rows, and the slots in their cross-section where pairs enter."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from probseg.texture import lanes
from probseg.texture.lanes import LANES, WORD


class Slots(NamedTuple):
    """Where pairs enter a bundle. Places are flat offsets in the padded block, from the first window's centre."""

    centres: np.ndarray  # per lane: its z, its y and its place
    section: np.ndarray  # the places of the voxels that enter at a step
    # Per direction: the matrix that it counts in, a pair's life in steps, and for each of the pair's voxels how many
    # steps ago it entered and how far on in the section it lies.
    routes: np.ndarray
    members: np.ndarray  # per direction, word and slot: 1 in the lanes whose window holds the pair
    used: np.ndarray  # per direction and word: a bit for each slot that has members
    reach: int  # the radius along x


def bundle_shape(shape: Any, radius: np.ndarray) -> tuple[int, int]:
    """The arrangement of sixteen rows in (z, y) that covers a block of `shape` with the fewest slots."""
    choices = [(height, LANES // height) for height in (1, 2, 4, 8, 16)]
    return min(choices, key=lambda rows: np.prod(-(-np.array(shape[:2]) // rows) * (rows + 2 * radius[:2])))


def most_pairs(radius: np.ndarray, offsets: np.ndarray, merged: bool) -> int:
    """How many pairs a matrix holds when its window is not clipped."""
    per_direction = np.prod(2 * radius + 1 - np.abs(offsets), axis=1)
    return int(per_direction.sum() if merged else per_direction.max())


def slots_of(radius: np.ndarray, offsets: np.ndarray, merged: bool, bundle: tuple[int, int], strides: Any) -> Slots:
    """The slots of a bundle in a padded block with these strides. Blocks of one shape share them, and only read."""
    return _slots(tuple(radius), tuple(map(tuple, offsets)), merged, bundle, tuple(strides[:2]))


@lru_cache(maxsize=8)
def _slots(radii: Any, vectors: Any, merged: bool, bundle: tuple[int, int], strides: tuple[int, int]) -> Slots:
    radius, offsets = np.array(radii), np.array(vectors)
    centres = np.indices(bundle).reshape(2, LANES).T
    extent = np.add(bundle, 2 * radius[:2])
    section = np.indices(extent).reshape(2, -1).T - radius[:2]
    words = -(-len(section) // WORD)
    # A symmetric matrix's margin counts every pair twice.
    dtype = np.uint16 if 2 * most_pairs(radius, offsets, merged) < 2**16 else np.uint32
    members, routes = lanes.zeros(len(offsets), words * WORD, dtype=dtype), []
    for direction, (dz, dy, dx) in enumerate(offsets):
        shift = dz * extent[1] + dy
        both = np.stack([section, section + np.multiply((dz, dy), np.sign(shift))], axis=1)
        members[direction, : len(section)] = (np.abs(both[:, :, None] - centres) <= radius[:2]).all(axis=(1, 3))
        ends = (max(dx, 0), max(-shift, 0), max(-dx, 0), max(shift, 0))
        routes.append((0 if merged else direction, 2 * radius[2] + 1 - abs(dx), *ends))
    return Slots(
        centres=np.column_stack([centres, centres @ strides]),
        section=section @ strides + radius[2],
        routes=np.array(routes, np.int64),
        members=members.reshape(len(offsets), words, WORD, LANES),
        used=np.packbits(members.any(axis=2), axis=1, bitorder="little").view("<u8"),
        reach=int(radius[2]),
    )
