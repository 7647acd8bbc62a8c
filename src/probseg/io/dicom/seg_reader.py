"""Reading DICOM SEG. Frames are placed by their positions, never by their order."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from probseg.errors import InputError, warn
from probseg.io.assembly import LPS, completed
from probseg.io.dicom.frames import Dataset, Frame, frames_of, group, levels_of, text
from probseg.io.dicom.pixels import stored_values
from probseg.io.dicom.series import SAME_PLACE, check_source, check_stripes, plane_axes, stacks_of, tolerance
from probseg.io.guards import check_size
from probseg.io.origin import Origin
from probseg.io.renumbering import renumbered
from probseg.io.segments import Segment, choose_segments, paint
from probseg.space import Grid, LabelMap

VALUE_NOTE = "probseg label value "
"""Segments must be numbered 1, 2, 3 ..., so the label's own value goes into the segment's description."""
_MAX_SLICES = 20_000


def read_segmentation(path: Path, dataset: Dataset, like: Grid | None) -> LabelMap:
    frames = frames_of(path, dataset)
    sources = {text(item, "SeriesInstanceUID") for item in dataset.get("ReferencedSeriesSequence", ())}
    check_source(path, {text(dataset, "FrameOfReferenceUID"), *sources}, like)
    if len(stacks_of(frames)) > 1:
        raise InputError(f"{path} has frames with different orientations or spacings; export it on one grid.")
    grid, slices = _grid(path, frames, like)
    if like is not None:
        check_stripes(path, slices, sources, like, thicker=frames[0].thickness > 1.5 * grid.spacing[2])
    segments = choose_segments(path, [_segment(item) for item in dataset.SegmentSequence if item.SegmentNumber != 0])
    kind, levels = dataset.get("SegmentationType"), levels_of(dataset, len(frames))
    least = dataset.get("MaximumFractionalValue", 255) / 2 if kind == "FRACTIONAL" else 0
    if kind == "FRACTIONAL":
        warn(f"{path} holds fractions; a voxel is given to a segment that has more than half of it.")

    def pieces() -> Iterator[tuple[Any, np.ndarray]]:
        for values, index, own in zip(stored_values(path, frames), slices, levels, strict=True):
            if kind == "LABELMAP":
                yield (..., index), renumbered(values.T, {each.key: each.value for each in segments}, others=0)
            else:
                number = group(own, "SegmentIdentificationSequence").ReferencedSegmentNumber
                yield from (((..., index), each.filling(least < values.T)) for each in segments if each.key == number)

    return paint(path, grid, segments, pieces())


def _segment(item: Dataset) -> Segment:
    number = int(item.SegmentNumber)
    noted = re.fullmatch(VALUE_NOTE + r"(\d{1,9})", str(item.get("SegmentDescription", "")))
    return Segment(int(noted[1]) if noted else number, str(item.get("SegmentLabel") or f"label {number}"), number)


def _grid(path: Path, frames: Sequence[Frame], like: Grid | None) -> tuple[Grid, list[int]]:
    """The grid from the first frame to the last, and each frame's slice. Empty frames are usually left out."""
    first, axes = frames[0], plane_axes(frames[0])
    positions = np.array([frame.position or (0, 0, 0) for frame in frames], float)
    heights = positions @ axes[:, 2]
    start, span = positions[heights.argmin()], positions[heights.argmax()] - positions[heights.argmin()]
    gaps = np.diff(np.sort(heights))
    steps = [step for step in (first.thickness, min(gaps[gaps > SAME_PLACE], default=0), 1.0) if step > SAME_PLACE]
    counts = [round(np.ptp(heights) / step) for step in steps[:2]]
    candidates = [span / count if count else axes[:, 2] * step for count, step in zip(counts, steps, strict=False)]
    if like is not None and like.ndim == 3:
        theirs = (LPS @ like.affine)[:3, :3]
        along = axes[:, 2] @ theirs
        axis = np.abs(along / like.spacing).argmax()
        candidates.insert(0, theirs[:, axis] * np.sign(along[axis]))
    for step in candidates:
        slices = np.rint((heights - heights.min()) / (step @ axes[:, 2]))
        off = np.linalg.norm(start + np.outer(slices, step) - positions, axis=1).max()
        if off <= 2 * tolerance(float(np.linalg.norm(step))) and slices.max() < _MAX_SLICES:
            break
    else:
        raise InputError(f"{path} has frames that are not evenly spaced; export it on an even grid.")
    shape = (*first.storage.shape[:0:-1], int(slices.max()) + 1)
    check_size(path, shape, 1)
    affine = LPS @ completed(np.column_stack([axes[:, :2], step]), start)
    if like is not None and step is candidates[0]:
        affine = _snapped(affine, like, step)
    return Grid(shape, affine, "mm" if first.spacing else "px", Origin((path.absolute(),))), slices.astype(int).tolist()


def _snapped(affine: np.ndarray, like: Grid, step: np.ndarray) -> np.ndarray:
    """The first frame has its slice's rounded position, which may lie as far from the even grid as that slice did."""
    index = np.linalg.solve(like.affine, affine[:, 3])
    nearest = like.affine @ index.round()
    along = np.linalg.norm(np.cross((nearest - affine[:, 3])[:3], affine[:3, 2])) / np.linalg.norm(step) < 0.02
    if along and np.linalg.norm(nearest - affine[:, 3]) <= tolerance(float(np.linalg.norm(step))):
        return np.column_stack([affine[:, :3], nearest])
    return affine
