"""The few fields that place an ordinary slice, skimmed from its file. pydicom reads everything else.

Importing pydicom, and its parsing of every field, take longer than the rest of reading a series.
"""

import mmap
import struct
from pathlib import Path
from typing import Any

UNDEFINED_LENGTH = 0xFFFFFFFF
IMPLICIT, EXPLICIT = "1.2.840.10008.1.2", "1.2.840.10008.1.2.1"
_COMPRESSED = ("1.2.840.10008.1.2.4.", "1.2.840.10008.1.2.5")
_TEXT = {
    0x0002_0010: "TransferSyntaxUID",
    0x0008_0008: "ImageType",
    0x0008_0060: "Modality",
    0x0008_103E: "SeriesDescription",
    0x0018_0050: "SliceThickness",
    0x0018_0086: "EchoNumbers",
    0x0018_0088: "SpacingBetweenSlices",
    0x0018_1164: "ImagerPixelSpacing",
    0x0020_000E: "SeriesInstanceUID",
    0x0020_0011: "SeriesNumber",
    0x0020_0012: "AcquisitionNumber",
    0x0020_0013: "InstanceNumber",
    0x0020_0032: "ImagePositionPatient",
    0x0020_0037: "ImageOrientationPatient",
    0x0020_0052: "FrameOfReferenceUID",
    0x0020_0100: "TemporalPositionIdentifier",
    0x0028_0004: "PhotometricInterpretation",
    0x0028_0008: "NumberOfFrames",
    0x0028_0030: "PixelSpacing",
    0x0028_1052: "RescaleIntercept",
    0x0028_1053: "RescaleSlope",
}
_WORDS = {
    0x0028_0002: "SamplesPerPixel",
    0x0028_0010: "Rows",
    0x0028_0011: "Columns",
    0x0028_0100: "BitsAllocated",
    0x0028_0101: "BitsStored",
    0x0028_0103: "PixelRepresentation",
}
_NOT_ORDINARY = (0x0028_3000, 0x3004_000E, 0x5200_9229, 0x5200_9230)  # value tables, doses and functional groups
_LONG_TYPES = {b"OB", b"OD", b"OF", b"OL", b"OV", b"OW", b"SQ", b"SV", b"UC", b"UN", b"UR", b"UT", b"UV"}
_PIXELS, _ENDS = 0x7FE0_0010, (0xFFFE_E00D, 0xFFFE_E0DD)
_EXPLICIT_HEAD, _LENGTH = struct.Struct("<HH2sH"), struct.Struct("<I")


def skim(path: Path) -> dict[str, Any] | None:
    """The fields by keyword, with "pixels" as (offset, length); None for all but one whole, little-endian slice."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            fields = _fields(content) if content[128:132] == b"DICM" else None
    except (struct.error, ValueError, OSError, RecursionError):
        return None
    if not fields or not fields.keys() >= set(_WORDS.values()) or fields.get("NumberOfFrames", "1") != "1":
        return None
    syntax = fields.get("TransferSyntaxUID", "")
    known = syntax in (IMPLICIT, EXPLICIT) or syntax.startswith(_COMPRESSED)
    return fields if known and fields.get("Modality") != "SEG" else None


def _element(content: mmap.mmap, at: int, explicit: bool) -> tuple[int, int, int, bool]:
    """The tag, the offset and length of the value, and whether what is nested in it states its types."""
    group, number, kind, length = _EXPLICIT_HEAD.unpack_from(content, at)
    if group == 0xFFFE or not (explicit or group == 2):
        return group << 16 | number, at + 8, _LENGTH.unpack_from(content, at + 4)[0], explicit
    if kind in _LONG_TYPES:
        return group << 16 | number, at + 12, _LENGTH.unpack_from(content, at + 8)[0], kind != b"UN"
    if not (kind.isalpha() and kind.isupper()):
        raise ValueError("not the transfer syntax that the file states")
    return group << 16 | number, at + 8, length, explicit


def _after(content: mmap.mmap, at: int, length: int, explicit: bool) -> int:
    """Where a value ends: one of undefined length, at its delimiter."""
    if length != UNDEFINED_LENGTH:
        return at + length
    while True:
        tag, at, length, nested = _element(content, at, explicit)
        if tag in _ENDS:
            return at
        at = _after(content, at, length, nested)


def _fields(content: mmap.mmap) -> dict[str, Any] | None:
    fields: dict[str, Any] = {}
    at, explicit, last = 132, True, -1
    while True:
        tag, start, length, nested = _element(content, at, explicit)
        at = _after(content, start, length, nested)
        if tag <= last or tag in _NOT_ORDINARY:
            return None
        if tag == _PIXELS:
            return fields | {"pixels": (start, length)}
        if name := _TEXT.get(tag):
            fields[name] = content[start:at].decode("ascii").strip(" \0")
            explicit = fields.get("TransferSyntaxUID") != IMPLICIT
        elif name := _WORDS.get(tag):
            [fields[name]] = struct.unpack("<H", content[start:at])
        last = tag
