"""The `ReadOptions` in force, as the readers see them. Apart from `options`, so a plain load imports no pydantic."""

from collections.abc import Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from probseg.errors import InputError


class Choices(NamedTuple):
    series: str | None = None
    volume: int | None = None
    segment: tuple[str, ...] = ()
    resample_slices: bool = False


_NONE = Choices()
chosen: ContextVar[Choices] = ContextVar("chosen", default=_NONE)


def choose_volume(path: Path | str, count: int, holds: str | None = None) -> int:
    """The index of the volume to read, of `count`. `holds` describes them in the refusal."""
    volume = chosen.get().volume
    if count == 1:
        return 0
    if volume is None or volume >= count:
        holds = holds or f"is 4D with {count} volumes"
        raise InputError(f"{path} {holds}; choose one with --volume N (volume=N in Python), from 0 to {count - 1}.")
    return volume


def choose_segments(path: Path, names: Sequence[str]) -> list[int]:
    """The positions in `names` of the segments asked for, or of all. An exact name wins over another letter case."""
    found: list[int] = []
    for wanted in chosen.get().segment:
        exact = [index for index, name in enumerate(names) if name == wanted]
        loose = [index for index, name in enumerate(names) if name.casefold() == wanted.strip().casefold()]
        if not loose and not exact:
            raise InputError(f"{path} has no segment {wanted!r}; give --segment one of {listed(names)}.")
        found += exact or loose
    return sorted(set(found)) or list(range(len(names)))


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))
