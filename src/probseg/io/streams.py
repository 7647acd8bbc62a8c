"""Voxels to and from bytes, plain or deflated, with the first axis running fastest."""

import io
import os
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip, isal_zlib

from probseg.errors import InputError
from probseg.io.guards import MAX_TEXT_BYTES, check_size, size_text, truncated
from probseg.io.output import atomic
from probseg.io.paths import FilePath
from probseg.parallel import blocks, stream

BLOCK_BYTES = 1 << 22
MAX_DEFLATE_RATIO = 1032
_SPARE_BLOCKS = 64
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_LAST_DEFLATE_BLOCK = b"\x03\0"

Block = bytes | np.ndarray


class _Reopening(io.RawIOBase):
    """A file that is open only during each read."""

    def __init__(self, path: Path) -> None:
        self._path, self._place, self._first = path, 0, path.stat()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with self._path.open("rb") as file:
            now = os.fstat(file.fileno())
            if (now.st_size, now.st_mtime_ns) != (self._first.st_size, self._first.st_mtime_ns):
                raise InputError(f"{self._path} changed while it was being read; try again once it is written.")
            file.seek(self._place)
            count = file.readinto(buffer)
        self._place += count
        return count


def open_bytes(path: Path, hold: bool = True) -> IO[bytes]:
    """The file's content, inflated if it is gzip.

    Without `hold` it cannot seek, but does not count against the system's limit on open files, which may be 256.
    """
    with path.open("rb") as file:
        zipped = file.read(3) == _GZIP_HEADER[:3]
    if not hold:
        return igzip.open(_Reopening(path), "rb") if zipped else io.BufferedReader(_Reopening(path))
    return igzip.open(path, "rb") if zipped else path.open("rb")


def header_lines(path: Path, file: IO[bytes], is_last: Callable[[str], bool]) -> Iterator[str]:
    """The lines of a text header, leaving `file` at what follows it."""
    while line := file.readline(MAX_TEXT_BYTES):
        if file.tell() >= MAX_TEXT_BYTES:
            raise InputError(f"{path} is damaged: its header does not end. Export it again.")
        yield (text := line.decode(errors="replace").rstrip("\r\n"))
        if is_last(text):
            return


def data_file(header: Path, name: str) -> Path:
    """The file in which a detached header keeps its voxels."""
    if name.split()[:1] == ["LIST"] or ("%" in name and " " in name):
        raise InputError(f"{header} keeps each slice in a file of its own; save it as one file.")
    if not (header.parent / name).is_file():
        raise InputError(f"{header} needs {name} beside it, which is missing.")
    return header.parent / name


def check_holds(path: Path, size: int, ratio: float = 1) -> None:
    """Refuse a file that is too small for `size` bytes, even if each of its bytes inflates to `ratio`."""
    if size > (held := path.stat().st_size) * ratio:
        raise truncated(path, f"the header claims {size_text(size)} but the file has {size_text(held)}")


def read_voxels(path: Path, file: Any, shape: Sequence[int], dtype: np.dtype, skip: int = 0) -> np.ndarray:
    """The array that starts `skip` bytes on in `file`, in native byte order.

    A compressed stream is read to its end, because its checksum comes last.
    """
    size = check_size(path, shape, dtype.itemsize)
    plain = hasattr(file, "raw")
    if plain or isinstance(file, igzip.GzipFile):
        check_holds(path, file.tell() + skip + size, 1 if plain else MAX_DEFLATE_RATIO)
    if skip:
        file.seek(skip, 1)
    flat = np.empty(size, np.uint8)
    for start, stop in blocks(size, size if plain else BLOCK_BYTES):
        if file.readinto(flat[start:stop].data) < stop - start:
            raise truncated(path, f"it holds less than the {size_text(size)} that the header claims")
    if not plain and all(file.read(BLOCK_BYTES) for _ in range(_SPARE_BLOCKS)):
        raise InputError(f"{path} is damaged: it holds far more than the {size_text(size)} that the header claims.")
    values = flat.view(dtype)
    if not dtype.isnative:
        values = values.byteswap(inplace=True).view(dtype.newbyteorder("="))
    return values.reshape(tuple(shape), order="F")


def slabs(data: np.ndarray) -> Iterator[np.ndarray]:
    """Views of a few megabytes each, in the order of a file whose first axis runs fastest."""
    if data.ndim == 4:
        for channel in range(data.shape[3]):
            yield from slabs(data[..., channel])
        return
    for start, stop in blocks(data.shape[-1], max(1, BLOCK_BYTES // data[..., 0].nbytes)):
        yield data[..., start:stop]


def _bytes_of(block: Block) -> Any:
    if isinstance(block, bytes):
        return block
    little = block.dtype.newbyteorder("<")
    if block.ndim < 3 or abs(block.strides[0]) <= abs(block.strides[1]):
        return np.ascontiguousarray(block.T, little).data.cast("B")
    turned = np.empty(block.shape[::-1], little)
    for start, stop in blocks(block.shape[1], 4):  # a few planes at a time stay in the cache
        turned[:, start:stop] = block[:, start:stop].T
    return turned.data.cast("B")


def _deflate(block: Block) -> tuple[Any, bytes]:
    content = _bytes_of(block)
    deflater = isal_zlib.compressobj(1, isal_zlib.DEFLATED, -15)
    return content, deflater.compress(content) + deflater.flush(isal_zlib.Z_SYNC_FLUSH)


def write_blocks(file: IO[bytes], content: Iterable[Block], compress: bool) -> None:
    """Write `content`, as one gzip member if asked. Blocks deflate apart, so threads do not change the bytes."""
    if not compress:
        file.writelines(stream(_bytes_of, content))
        return
    file.write(_GZIP_HEADER)
    checksum = size = 0
    for plain, deflated in stream(_deflate, content):
        checksum, size = isal_zlib.crc32(plain, checksum), size + len(plain)
        file.write(deflated)
    file.write(_LAST_DEFLATE_BLOCK + struct.pack("<II", checksum, size % 2**32))


def gzip_file(source: FilePath, target: FilePath) -> None:
    """Compress `source` into `target`, atomically and in flat memory."""
    with atomic(target) as partial, Path(source).open("rb") as plain, partial.open("wb") as file:
        write_blocks(file, iter(lambda: plain.read(BLOCK_BYTES), b""), compress=True)
