"""RTSTRUCT contours, filled on the grid of the image that they were drawn on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from probseg.errors import InputError, warn
from probseg.io.assembly import LPS
from probseg.io.dicom.frames import DEFLATED, Dataset, decimals, text
from probseg.io.dicom.series import check_source, check_stripes
from probseg.io.dicom.skim import UNDEFINED_LENGTH
from probseg.io.guards import truncated
from probseg.io.origin import origin_of
from probseg.io.segments import Segment, choose_segments, listed, paint
from probseg.io.streams import check_holds
from probseg.space import Grid, LabelMap

OFF_SLICE = 0.2
"""How far, in slices, a contour may lie from the slice that it is given to."""
_ON_CENTRE = 0.02


def read_structures(path: Path, dataset: Dataset, like: Grid | None) -> LabelMap:
    """Structures count from 1, as asked for or else as stored; points and open lines are left out."""
    if "ROIContourSequence" not in dataset:
        raise truncated(path, "it ends before its contours do")
    stored = dataset.get_item("ROIContourSequence", keep_deferred=True)
    deflated = dataset.file_meta.get("TransferSyntaxUID") == DEFLATED
    if stored.is_raw and stored.length != UNDEFINED_LENGTH and not deflated:  # pydicom notices only the other cuts
        check_holds(path, stored.value_tell + stored.length)
    closed = {
        int(item.ReferencedROINumber): [
            each for each in item.get("ContourSequence", ()) if text(each, "ContourGeometricType").startswith("CLOSED")
        ]
        for item in dataset.ROIContourSequence
    }
    described = [item for item in dataset.StructureSetROISequence if closed.get(int(item.ROINumber))]
    segments = [
        Segment(value, str(item.get("ROIName") or f"label {value}"), int(item.ROINumber))
        for value, item in enumerate(described, 1)
    ]
    if like is None or like.ndim != 3 or like.unit != "mm":
        raise InputError(
            f"{path} is an RTSTRUCT, which holds contours ({listed(segments)}), not voxels; give the series that they "
            "were drawn on with --reference FOLDER (like= in Python), and choose with --segment NAME."
        )
    sources = {
        text(series, "SeriesInstanceUID")
        for space in dataset.get("ReferencedFrameOfReferenceSequence", ())
        for study in space.get("RTReferencedStudySequence", ())
        for series in study.get("RTReferencedSeriesSequence", ())
    }
    check_source(path, sources | {text(item, "ReferencedFrameOfReferenceUID") for item in described}, like)
    segments = choose_segments(path, segments, numbered=False)
    pieces = (piece for each in segments for piece in _pieces(path, each, closed[each.key], sources, like))
    origin = origin_of(like)
    return paint(path, replace(like, header=replace(origin, files=(*origin.files, path.absolute()))), segments, pieces)


def _pieces(
    path: Path, segment: Segment, items: Sequence[Dataset], sources: set[str], grid: Grid
) -> Iterator[tuple[Any, np.ndarray]]:
    to_index = np.linalg.inv(LPS @ grid.affine)
    contours = [
        np.reshape(decimals(item, "ContourData"), (-1, 3)) @ to_index[:3, :3].T + to_index[:3, 3] for item in items
    ]
    contours = [contour for contour in contours if len(contour)]
    if not all(np.abs(contour).max() < 1e6 for contour in contours):
        raise ValueError("a contour has a point that is not in any image")
    extents = np.max([np.zeros(3), *(np.ptp(contour, axis=0) for contour in contours)], axis=0)
    axis = 2 if extents[2] <= OFF_SLICE else int(extents.argmin())
    shape = np.delete(grid.shape, axis)
    slices = defaultdict(list)
    for contour in contours:
        index = round(contour[:, axis].mean())
        if (off := np.abs(contour[:, axis] - np.clip(index, 0, grid.shape[axis] - 1)).max()) > OFF_SLICE:
            raise InputError(
                f"{path}: a contour of {segment.name!r} lies {off * grid.spacing[axis]:.3g} mm from the nearest slice "
                f"of the image ({grid}); give the series that it was drawn on."
            )
        slices[index].append(np.delete(contour, axis, 1))
    check_stripes(path, slices, sources, grid)
    if any((each < -1).any() or (each > shape).any() for outlines in slices.values() for each in outlines):
        warn(f"{path}: {segment.name!r} reaches outside the image, and is cut at its edge.")
    for index, outlines in slices.items():
        yield (*[slice(None)] * axis, index), segment.filling(fill(outlines, (int(shape[0]), int(shape[1]))))


def _runs(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which run each item is in, and its value, for runs of consecutive integers laid end to end."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, starts[run] + np.arange(len(run)) - (np.cumsum(counts) - counts)[run]


def fill(outlines: Sequence[np.ndarray], shape: tuple[int, int]) -> np.ndarray:
    """The pixels whose centres are inside an odd number of outlines, so that one within another is a hole.

    An outline traced through pixel centres, as programs make them from masks, also takes the pixels on it.
    """
    traced = [bool(np.abs(each - each.round()).max() < _ON_CENTRE) for each in outlines]
    outlines = [each.round() if on_centres else each for each, on_centres in zip(outlines, traced, strict=True)]
    start, end = np.concatenate(outlines), np.concatenate([np.roll(each, -1, 0) for each in outlines])
    low, high = np.clip(np.ceil(np.sort([start[:, 1], end[:, 1]], axis=0)), 0, shape[1]).astype(int)
    edge, line = _runs(low, high - low)
    along = end - start
    crossing = start[edge, 0] + (line - start[edge, 1]) * along[edge, 0] / along[edge, 1]
    toggles = np.zeros((shape[0] + 1, shape[1]), np.uint8)
    np.bitwise_xor.at(toggles, (np.clip(np.ceil(crossing), 0, shape[0]).astype(int), line), 1)
    mask = np.bitwise_xor.accumulate(toggles[:-1], axis=0).view(bool)
    on_centres = np.repeat(traced, [len(each) for each in outlines]) & (np.abs(along).max(axis=1) <= max(shape))
    start, along = start[on_centres].astype(int), along[on_centres].astype(int)
    counts = np.maximum(np.gcd(*along.T), 1)
    edge, number = _runs(np.zeros_like(counts), counts)
    points = start[edge] + number[:, None] * along[edge] // counts[edge, None]
    mask[tuple(points[((points >= 0) & (points < shape)).all(axis=1)].T)] = True
    return mask
