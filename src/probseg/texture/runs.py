"""Regions as runs of voxels along the last axis, so that work grows with a region and not with the box round it."""

import numpy as np

from probseg.compiled import kernel
from probseg.texture.lanes import LANES, WORD, load, load_at, positive_bits, store, trailing_zeros


@kernel(_nrt=False)
def _find_runs(flat: np.ndarray, width: int, starts: np.ndarray, lengths: np.ndarray) -> int:
    found = 0
    for row in range(0, flat.size, width):
        start = row
        for place in range(row + 1, row + width + 1, WORD):
            span, ends = min(WORD, row + width - place), np.uint64(0)  # a bit for each place where a run ends
            if place + WORD <= flat.size:
                for part in range(0, WORD, LANES):
                    steps = load_at(flat, place + part) - load_at(flat, place + part - 1)
                    ends |= positive_bits(steps) << np.uint64(part)
            else:
                for part in range(span):
                    ends |= np.uint64(flat[place + part] != flat[place + part - 1]) << np.uint64(part)
            if span < WORD:
                last = np.uint64(1) << np.uint64(span)
                ends = ends & (last - np.uint64(1)) | last
            while ends:
                stop = place + int(np.int64(trailing_zeros(ends)))
                ends &= ends - np.uint64(1)
                starts[found], lengths[found] = start, stop - start
                found += flat[start] != 0
                start = stop
    return found


def runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of equal labels, other than 0, starts in `labels.ravel()`, and its length. Rows end runs."""
    flat = labels.ravel().view(f"u{labels.itemsize}")
    starts, lengths = np.empty((2, np.count_nonzero(flat) + 1), np.int64)
    found = _find_runs(flat, labels.shape[-1], starts, lengths)
    return starts[:found].copy(), lengths[:found].copy()


def label_boxes(labels: np.ndarray) -> dict[int, tuple[slice, ...]]:
    """The bounding box of every label but 0, in ascending order."""
    if abs(labels.strides[0]) < abs(labels.strides[-1]):
        return {label: box[::-1] for label, box in label_boxes(labels.T).items()}
    starts, lengths = runs(labels)
    if not starts.size:
        return {}
    corners = np.array(np.unravel_index(starts, labels.shape))
    found = labels[tuple(corners)]
    order = np.argsort(found, kind="stable")
    found, corners = found[order], corners[:, order]
    first = np.flatnonzero(np.r_[True, found[1:] != found[:-1]])
    lows = np.minimum.reduceat(corners, first, axis=1)
    corners[-1] += lengths[order] - 1
    highs = np.maximum.reduceat(corners, first, axis=1) + 1
    boxes = zip(found[first], lows.T, highs.T, strict=True)
    return {int(label): tuple(map(slice, low, high)) for label, low, high in boxes}


@kernel(_nrt=False)
def _copy(source: np.ndarray, sources: np.ndarray, target: np.ndarray, targets: np.ndarray, sizes: np.ndarray) -> None:
    for run in range(sizes.size):
        read, written, size = source[sources[run] :], target[targets[run] :], sizes[run]
        for row in range(size // LANES):
            store(written, row, load(read, row))
        if size >= LANES:
            store(written[size - LANES :], 0, load_at(read, size - LANES))
        else:
            for byte in range(size):
                written[byte] = read[byte]


def gather(array: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The values in the runs, end to end."""
    packed, size = np.empty(lengths.sum(), array.dtype), array.itemsize
    places = np.cumsum(lengths) - lengths
    _copy(array.ravel().view(np.uint8), starts * size, packed.view(np.uint8), places * size, lengths * size)
    return packed


def scatter(packed: np.ndarray, starts: np.ndarray, lengths: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """The inverse of `gather`, with zeros elsewhere."""
    array, size = np.zeros(shape, packed.dtype), packed.itemsize
    places = np.cumsum(lengths) - lengths
    _copy(packed.view(np.uint8), places * size, array.ravel().view(np.uint8), starts * size, lengths * size)
    return array
