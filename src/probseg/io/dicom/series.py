"""From the frames of one series to a volume: sorted by position, and checked for gaps, repeats and tilt."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from probseg.errors import InputError, warn
from probseg.io.assembly import LPS, completed
from probseg.io.choices import choose_volume, chosen
from probseg.io.dicom.frames import Frame
from probseg.io.dicom.pixels import real_values
from probseg.io.guards import check_size
from probseg.io.origin import Origin, origin_of
from probseg.space import Grid, Image

SAME_PLACE = 0.005
"""Millimetres within which two slices are at one position."""


def tolerance(step: float) -> float:
    """How far a slice may lie from an even grid: 2% of the step, or what rounding to 0.1 mm does."""
    return min(0.15 * step, max(0.02 * step, 0.101))


def plane_axes(frame: Frame) -> np.ndarray:
    """The steps from column to column and from row to row, and the unit normal, as columns."""
    across, down = np.reshape(frame.orientation or (1, 0, 0, 0, 1, 0), (2, 3))
    normal = np.cross(across, down)
    if not np.allclose([across @ across, down @ down, across @ down], (1, 1, 0), atol=0.01):
        raise InputError(f"{frame.storage.path} is damaged: its orientation is not two perpendicular unit vectors.")
    between_rows, between_columns = frame.spacing or (1, 1)
    return np.column_stack([across * between_columns, down * between_rows, normal / np.linalg.norm(normal)])


def stacks_of(frames: Sequence[Frame]) -> list[list[Frame]]:
    """The frames grouped by size, spacing and orientation."""
    stacks: dict[tuple, list[Frame]] = {}
    known: dict[tuple, tuple] = {}
    for frame in frames:
        key = (frame.storage.shape[1:], frame.storage.colour, bool(frame.position), frame.orientation, frame.spacing)
        if key not in known:
            known[key] = next((other for other in list(stacks)[-32:] if _alike(key, other)), key)
        stacks.setdefault(known[key], []).append(frame)
    return sorted(stacks.values(), key=lambda stack: min(frame.time for frame in stack))


def _alike(one: tuple, other: tuple) -> bool:
    ours, theirs = one[3] + one[4], other[3] + other[4]
    return one[:3] == other[:3] and len(ours) == len(theirs) and np.allclose(ours, theirs, rtol=0, atol=2e-4)


def _volumes_of(path: Path, stack: list[Frame]) -> list[list[Frame]]:
    """A stack whose every position comes k times is k volumes, each in order along the normal."""
    if not (stack[0].position and stack[0].orientation):
        return [[frame] for frame in sorted(stack, key=lambda frame: frame.time)]
    heights = np.array([frame.position for frame in stack]) @ plane_axes(stack[0])[:, 2]
    order = np.argsort(heights)
    places = [
        sorted((stack[index] for index in run), key=lambda frame: (frame.kind, frame.time))
        for run in np.split(order, np.flatnonzero(np.diff(heights[order]) > SAME_PLACE) + 1)
    ]
    most = max(places, key=len)
    if any(len(place) != len(most) for place in places):
        names = " and ".join(dict.fromkeys(frame.storage.path.name for frame in most[:2]))
        count = "two" if len(most) == 2 else len(most)
        raise InputError(
            f"{path} has {count} slices at one position ({names}) and fewer at others; "
            "remove the duplicate, or complete the series."
        )
    volumes = [list(volume) for volume in zip(*places, strict=True)]
    return sorted(volumes, key=lambda volume: min(frame.time for frame in volume))


def _choose(path: Path, frames: Sequence[Frame]) -> list[Frame]:
    if any("MOSAIC" in frame.kind for frame in frames):
        raise InputError(f"{path} is a Siemens mosaic, with its slices tiled in one picture; convert it with dcm2niix.")
    scans = [frame for frame in frames if "LOCALIZER" not in frame.kind]
    if 1 < len(scans) < len(frames):
        warn(f"{path}: {len(frames) - len(scans)} localizer images in the series are left out.")
        frames = scans
    stacks = stacks_of(frames)
    volumes = [volume for stack in stacks for volume in _volumes_of(path, stack)]
    if len(stacks) > 1:
        holds = f"holds {len(volumes)} {'images' if scans else 'localizers'} with different orientations or sizes"
    elif not (frames[0].position and frames[0].orientation):
        holds = f"holds {len(volumes)} pictures with no position, which cannot be stacked"
    else:
        holds = f"holds {len(volumes)} volumes{_differences([volume[0].kind for volume in volumes])}"
    return volumes[choose_volume(path, len(volumes), holds)]


def _differences(kinds: list[tuple[str, ...]]) -> str:
    """What tells a few volumes apart, such as their echoes or image types."""
    if len(set(kinds)) == 1 or len(kinds) > 8:
        return ""
    shared = set.intersection(*map(set, kinds))
    words = {"M": "magnitude", "P": "phase", "R": "real", "I": "imaginary"}
    described = (
        " ".join(
            words.get(part, part.lower().replace("_", " ")) if index else f"echo {part}"
            for index, part in enumerate(kind)
            if part and part not in shared
        )
        for kind in kinds
    )
    return f" ({', '.join(f'{index}: {words}' for index, words in enumerate(described))})"


def _unevenness(positions: np.ndarray, normal: np.ndarray) -> str | None:
    """Why the positions are not evenly spaced on a line, if they are not."""
    steps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    even = np.linspace(positions[0], positions[-1], len(positions))
    if np.linalg.norm(positions - even, axis=1).max() <= tolerance(steps.mean()):
        return None
    if not _on_line(positions, normal):
        return "slices that are shifted against each other within their plane"
    direction = (positions[-1] - positions[0]) / np.linalg.norm(positions[-1] - positions[0])
    tilt = np.degrees(np.arccos(min(direction @ normal, 1)))
    tilted = f" and gantry tilt ({tilt:.3g} degrees)" if tilt > 0.1 else ""
    multiples = steps / steps.min()
    if np.abs(multiples - multiples.round()).max() < 0.05 and (missing := int((multiples.round() - 1).sum())):
        lacks = "a missing slice" if missing == 1 else f"{missing} missing slices"
        return f"{lacks} (a {steps.max():.4g} mm gap between slices {steps.min():.4g} mm apart){tilted}"
    sizes = ", ".join(list(dict.fromkeys(f"{step:.3g}" for step in steps))[:6])
    return f"uneven slice spacing (steps of {sizes} mm){tilted}"


def _on_line(positions: np.ndarray, normal: np.ndarray) -> bool:
    heights = (positions - positions[0]) @ normal
    line = positions[0] + np.outer(heights / heights[-1], positions[-1] - positions[0])
    return bool(np.linalg.norm(positions - line, axis=1).max() <= 0.15)


def _resampled(path: Path, values: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Linear interpolation from the first slice to the last, at about the median step."""
    count = round((heights[-1] - heights[0]) / np.quantile(np.diff(heights), 0.5, method="lower")) + 1
    if count > 100 * len(heights):
        raise InputError(f"{path} has too few slices for the length that it spans; complete the series.")
    check_size(path, (count, *values.shape[1:]), 4)
    even = np.empty((count, *values.shape[1:]), "f4")
    for index, at in enumerate(np.interp(np.linspace(heights[0], heights[-1], count), heights, range(len(heights)))):
        below = min(int(at), len(heights) - 2)
        even[index] = values[below] * (below + 1 - at) + values[below + 1] * (at - below)
    return even


def read_series(path: Path, frames: Sequence[Frame], inputs: Sequence[Path]) -> Image:
    """The volume as (column, row, slice). Gantry tilt stays in the affine, as a shear."""
    frames = _choose(path, frames)
    first, axes = frames[0], plane_axes(frames[0])
    positions, normal = np.array([frame.position or (0, 0, 0) for frame in frames]), axes[:, 2].copy()
    uneven = _unevenness(positions, normal) if len(frames) > 1 else None
    if uneven and not _on_line(positions, normal):
        raise InputError(f"{path} has {uneven}, so they form no volume; export it as one stack.")
    if uneven and not chosen.get().resample_slices:
        raise InputError(
            f"{path} has {uneven}; complete the series, or interpolate it with --resample-slices "
            "(resample_slices=True in Python)."
        )
    if len(frames) > 1 and not first.spacing:
        raise InputError(f"{path} gives no pixel spacing, so its volume has no scale; export it again.")
    values = real_values(path, frames)
    if uneven:
        warn(f"{path} has {uneven}; it was interpolated onto even slices.")
        values = _resampled(path, values, positions @ normal)
    axes[:, 2] = (
        (positions[-1] - positions[0]) / (len(values) - 1) if len(values) > 1 else normal * (first.thickness or 1)
    )
    affine = LPS @ completed(axes, positions[0])
    slices = () if uneven else tuple((frame.storage.path, frame.number) for frame in frames)
    origin = Origin(tuple(inputs), affine, slices=slices, uids=first.uids)
    return Image(values.T, Grid(values.T.shape, affine, "mm" if first.spacing else "px", origin))


def check_source(path: Path, uids: set[str], like: Grid | None) -> None:
    """Labels must name the image's frame of reference or its series, however well their positions seem to fit.

    Either will do: some programs give their contours a frame of reference of their own.
    """
    theirs = origin_of(like).uids if like else frozenset()
    if theirs and any(uids) and theirs.isdisjoint(uids):
        raise InputError(f"{path} was drawn on another scan (its series and frame of reference differ); give that one.")


def check_stripes(path: Path, slices: Collection[int], series: set[str], like: Grid, thicker: bool = False) -> None:
    """Labels drawn on thick slices can fit a thinner series of the same scan, and would mark every n-th slice."""
    theirs, gaps = origin_of(like).uids, np.diff(sorted(set(slices)))
    if not gaps.size or gaps.min() < 2 or theirs & series:
        return
    striped = f"{path} marks no two neighbouring slices of the image ({like})"
    if thicker or (theirs and any(series)):
        raise InputError(f"{striped}, as it was drawn on thicker ones; give the series that it was drawn on.")
    if gaps.size > 1:
        warn(f"{striped}; check that it was not drawn on thicker ones.")
