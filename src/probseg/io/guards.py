"""Limits on what is read, and one wording for files that cannot be."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from probseg.errors import InputError, ProbsegError

MAX_VOXELS = 2**31
MAX_BYTES = 32 * 10**9
MAX_PIXELS = 150 * 10**6
MAX_TEXT_BYTES = 64 * 10**6


def size_text(count: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.3g} {unit}"
    return f"{count:.0f} bytes"


def check_size(path: Path, shape: Sequence[int], itemsize: int) -> int:
    """The bytes that an array of `shape` needs, if that is within the limits."""
    lengths = [int(length) for length in shape]
    text = " x ".join(map(str, lengths))
    if not lengths or min(lengths) < 1:
        raise InputError(f"{path} is damaged: its header gives the size as {text or 'nothing'}. Export it again.")
    size = math.prod(lengths) * itemsize
    if math.prod(sorted(lengths)[-3:]) > MAX_VOXELS or size > MAX_BYTES:
        raise InputError(
            f"{path}: the header claims {size_text(size)} ({text}), over the limit of {MAX_VOXELS:,} voxels a volume "
            f"and {size_text(MAX_BYTES)} a file. If the file is not damaged, crop or split it."
        )
    return size


def truncated(path: Path, detail: str = "") -> InputError:
    return InputError(f"{path} is a truncated file{detail and ': '}{detail}. Copy or export it again.")


@contextmanager
def ignoring_warnings(modules: str) -> Iterator[None]:
    """Silence the libraries that match the pattern. probseg makes its own checks, and theirs quote patient details."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=modules)
        yield


@contextmanager
def refusing(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a parser raises on a bad file into an `InputError` that names the file."""
    try:
        yield
    except InputError as error:
        if path.name in str(error):
            raise
        raise InputError(f"{path}: {error}") from None
    except (ProbsegError, Warning):
        raise
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or path} does not exist; check the path.") from None
    except (PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}.") from None
    except MemoryError:
        raise InputError(f"{path}: the header claims more than fits in memory; crop it, or export it again.") from None
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:160].rstrip(".")
        if isinstance(error, EOFError) or "truncated" in cause.lower():
            raise truncated(path) from error
        if "crc" in cause.lower() or "checksum" in cause.lower():
            raise InputError(
                f"{path} is damaged: {'gzip ' if path.suffix.endswith('gz') else ''}checksum mismatch. Copy it again."
            ) from error
        raise InputError(f"{path} is damaged or is not {kind} ({cause}). Export it again.") from error


def read_text(path: Path) -> str:
    """A table or settings file, which is UTF-8 with or without a byte-order mark."""
    with refusing(path, "text"):
        path = path.expanduser()
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path} is over the limit of {size_text(MAX_TEXT_BYTES)} for a table or settings file.")
        try:
            return path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text; save it as UTF-8 (in a spreadsheet, 'CSV UTF-8').") from None
