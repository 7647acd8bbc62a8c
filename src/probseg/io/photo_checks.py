"""Pillow paints in whatever a picture's header claims and its data lacks. These checks notice."""

import io
import struct
from pathlib import Path
from typing import Any

import PIL.Image
from isal import isal_zlib

from probseg.io.guards import truncated
from probseg.io.streams import check_holds

JPEG = ("JPEG", "MPO")
_PNG_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
_PIECE = 1 << 14
_END_OF_JPEG = b"\xff\xd9"


def load_whole(path: Path, picture: Any) -> None:
    """Decode `picture`, or refuse it if the file holds fewer pixels than its header claims."""
    pixels = picture.width * picture.height
    if picture.format in JPEG:
        check_holds(path, pixels, 64 * 8)  # each 8 x 8 block takes at least a bit
    covered = sum((right - left) * (low - top) for _, (left, top, right, low), *_ in picture.tile)
    if (picture.format == "TIFF" and covered < pixels) or (picture.format == "PNG" and _png_is_short(path)):
        raise truncated(path, "it holds fewer pixels than its header claims")
    picture.load()
    if picture.format in JPEG and _jpeg_is_short(path, picture):
        raise truncated(path, "it holds fewer pixels than its header claims")


def _png_is_short(path: Path) -> bool:
    content = path.read_bytes()
    width, height, depth, colour = struct.unpack_from(">IIBB", content, 16)
    missing = height * (1 + -(-width * depth * _PNG_SAMPLES[colour] // 8))
    inflater, start = isal_zlib.decompressobj(), 8
    while missing > 0 and not inflater.eof and start + 8 < len(content):
        size, name = struct.unpack_from(">I4s", content, start)
        chunk, start = content[start + 8 : start + 8 + size] if name == b"IDAT" else b"", start + 12 + size
        for at in range(0, len(chunk), _PIECE):
            missing -= len(inflater.decompress(chunk[at : at + _PIECE])) if missing > 0 else 0
    return missing > 0


def _jpeg_is_short(path: Path, picture: Any) -> bool:
    """Missing blocks come out mid-grey, and change if more data follows; a whole picture ignores more data."""
    corner = picture.crop((picture.width - 1, picture.height - 1, *picture.size))
    if any(abs(value - 128) > 8 for value in corner.tobytes()):
        return False
    body, _, rest = path.read_bytes().rpartition(_END_OF_JPEG)
    with PIL.Image.open(io.BytesIO(body + bytes(range(1, 255)) + _END_OF_JPEG + rest)) as longer:
        return longer.tobytes() != picture.tobytes()
