"""What probseg raises and warns. Each message is one sentence or two: the cause, then the remedy."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


class ProbsegError(Exception):
    """A failure that the message explains, so that no traceback is needed."""


class InputError(ProbsegError, ValueError):
    """A file, array or option cannot be used. The command line exits with 2."""


class FitError(ProbsegError, RuntimeError):
    """The input was readable but no model could be fitted to it. The command line exits with 1."""


class ProbsegWarning(UserWarning):
    """Something about an input that the user should know, though the work can go on."""


def _callers_level() -> int:
    """The `stacklevel` at which `warn` names the user's own line, past probseg and its decorators."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("probseg", "contextlib"):
        frame, level = frame.f_back, level + 1
    return level


def warn(message: str) -> None:
    """Issue a `ProbsegWarning`, or hand it to the enclosing `collect_warnings`."""
    collected = _collected.get()
    if collected is None:
        warnings.warn(message, ProbsegWarning, stacklevel=_callers_level())
    elif message not in collected:
        collected.append(message)


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Gather the warnings of this block. `warnings.catch_warnings` would mix up cases that share a process."""
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
