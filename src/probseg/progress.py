"""How long work tells whoever is watching where it stands. The library itself never prints."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Watcher = Callable[[str, int, int | None], None]

CASES = "Cases"
"""The stage that counts a cohort's cases, which displays show apart from the stages within a case."""

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watch(watcher: Watcher | None) -> Iterator[None]:
    """Send every `step` inside the block to `watcher`, which may cancel the work by raising."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def step(stage: str, done: int = 0, total: int | None = None) -> None:
    """Report that `done` of `total` parts of `stage` are finished."""
    if watcher := _watcher.get():
        watcher(stage, done, total)
