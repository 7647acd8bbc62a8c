"""The `ReadOptions` in force, as the readers see them. Apart from `options`, so a plain load imports no pydantic."""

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
expected_names: ContextVar[tuple[str, ...]] = ContextVar("expected_names", default=())
"""The caller's class names, which choose among a file's segments when no option does."""


def choose_volume(path: Path | str, count: int, holds: str | None = None) -> int:
    """The index of the volume to read, of `count`. `holds` describes them in the refusal."""
    volume = chosen.get().volume
    if count == 1:
        return 0
    if volume is None or volume >= count:
        holds = holds or f"is 4D with {count} volumes"
        raise InputError(f"{path} {holds}; choose one with --volume N (volume=N in Python), from 0 to {count - 1}.")
    return volume
