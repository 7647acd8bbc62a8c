"""Writing safely: a file appears whole or not at all, and never in the place of an input."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from probseg.errors import InputError
from probseg.io.paths import FilePath, ending

_protected: ContextVar[frozenset[tuple[int, int]]] = ContextVar("protected", default=frozenset())


def _identities(paths: Iterable[FilePath]) -> frozenset[tuple[int, int]]:
    """Device and inode, which see through links and through file systems that ignore letter case."""
    found = set()
    for path in paths:
        with suppress(OSError, RuntimeError):  # the second is for an unknown ~user
            status = Path(path).expanduser().stat()
            found.add((status.st_dev, status.st_ino))
    return frozenset(found)


@contextmanager
def protecting(inputs: Iterable[FilePath]) -> Iterator[None]:
    """Inside the block, refuse every write that would replace one of `inputs`."""
    token = _protected.set(_protected.get() | _identities(inputs))
    try:
        yield
    finally:
        _protected.reset(token)


def check_output(path: FilePath, inputs: Iterable[FilePath] = ()) -> None:
    """Refuse to write a file at `path` if something other than a file, or an input, is there."""
    if not (existing := _identities([path])):
        return
    if not Path(path).expanduser().is_file():
        raise InputError(f"{path} is a folder or a device; give the name of a file to write.")
    if existing & (_protected.get() | _identities(inputs)):
        raise InputError(f"Writing {path} would replace an input; choose another output.")


@contextmanager
def atomic(path: FilePath) -> Iterator[Path]:
    """Give a hidden path beside `path`, with its extension, that takes its place if the block succeeds."""
    target = Path(path).expanduser()
    check_output(target)
    partial = target.with_name(f".partial-{os.getpid()}-{secrets.token_hex(4)}{ending(target) or target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        partial.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}. Choose another place.") from error
    finally:
        with suppress(OSError):
            partial.unlink()
