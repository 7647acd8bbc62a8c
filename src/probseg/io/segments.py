"""From named segments, which may overlap, to one label map."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from probseg.errors import InputError, warn
from probseg.io.choices import chosen, expected_names
from probseg.space import Grid, LabelMap


class Segment(NamedTuple):
    """`key` is how the file's reader finds its voxels."""

    value: int
    name: str
    key: Any

    def filling(self, mask: np.ndarray) -> np.ndarray:
        return mask * np.min_scalar_type(self.value).type(self.value)


def listed(segments: Iterable[Segment]) -> str:
    return ", ".join(repr(segment.name) for segment in segments)


def choose_segments(path: Path, segments: Sequence[Segment], numbered: bool = True) -> list[Segment]:
    """Those asked for; else those that bear the caller's class names; else all.

    Segments that the file has not `numbered` count from 1 in the order asked for, and never match a class by value.
    """
    picked: list[Segment] = []
    for wanted in chosen.get().segment:
        exact = [segment for segment in segments if segment.name == wanted]
        if not (found := exact or [each for each in segments if each.name.casefold() == wanted.strip().casefold()]):
            raise InputError(f"{path} has no segment {wanted!r}; give --segment one of {listed(segments)}.")
        picked += found
    if picked and not numbered:
        return [segment._replace(value=value) for value, segment in enumerate(dict.fromkeys(picked), 1)]
    if not picked:
        expected = {name.casefold() for name in expected_names.get()} - {"background"}
        picked = [segment for segment in segments if segment.name.casefold() in expected]
        missing = expected - {segment.name.casefold() for segment in picked}
        if missing and not picked and not numbered and len(segments) > 1:
            raise InputError(
                f"{path} has no segment {min(missing)!r}; choose with --segment NAME (segment= in Python) among "
                f"{listed(segments)}, or name the classes as it does."
            )
        if picked and missing and (others := [segment for segment in segments if segment not in picked]):
            warn(f"{path} has no segment {min(missing)!r}, and its {listed(others)} count as background.")
    return [segment for segment in segments if segment in picked or not picked]


def paint(
    path: Path, grid: Grid, segments: Sequence[Segment], pieces: Iterable[tuple[Any, np.ndarray]], how: str = ""
) -> LabelMap:
    """Each piece is an index into the grid, and the segments' values there or 0. Overlap is refused, never resolved."""
    names = {segment.value: segment.name for segment in segments}
    if len(names) < len(segments) or min(names, default=1) < 1:
        raise ValueError("its segments do not each have their own positive number")
    top = max(names, default=0)
    data = np.zeros(grid.shape, "u1" if top < 256 else "i4", order="F")
    for region, values in pieces:
        there, marked = data[region], values != 0
        if (clash := marked & (there != 0) & (there != values)).any():
            first, second = (names[int(each[clash][0])] for each in (there, values))
            raise InputError(
                f"{path} has overlapping segments{how} ({first!r} and {second!r}), but a voxel "
                f"takes one label; choose with --segment NAME (segment= in Python) among {listed(segments)}."
            )
        np.copyto(there, values, "unsafe", where=marked)
    return LabelMap(data, grid, names)
