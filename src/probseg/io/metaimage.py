"""ITK's MetaImage files: `.mha`, and `.mhd` with its data beside it."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import isal_zlib

from probseg.errors import InputError
from probseg.io.assembly import LPS, assemble, completed, parse_record, record_of, storable
from probseg.io.guards import check_size
from probseg.io.origin import Origin
from probseg.io.streams import BLOCK_BYTES, MAX_DEFLATE_RATIO, check_holds, data_file, header_lines, read_voxels
from probseg.space import Image, LabelMap

_TYPES = {
    "MET_CHAR": "i1",
    "MET_UCHAR": "u1",
    "MET_SHORT": "i2",
    "MET_USHORT": "u2",
    "MET_INT": "i4",
    "MET_UINT": "u4",
    "MET_LONG": "i4",
    "MET_ULONG": "u4",
    "MET_LONG_LONG": "i8",
    "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}


class _Inflated(io.RawIOBase):
    """A zlib or gzip stream as a file."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.inflater = file, isal_zlib.decompressobj(32 + 15)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        filled = 0
        while filled < len(buffer) and not self.inflater.eof:
            deflated = self.inflater.unconsumed_tail or self.file.read(BLOCK_BYTES // 16)
            content = self.inflater.decompress(deflated, len(buffer) - filled)
            if not deflated and not content:
                raise EOFError
            buffer[filled : filled + len(content)] = content
            filled += len(content)
        return filled


def _numbers(header: Mapping[str, str], names: tuple[str, ...], default: np.ndarray) -> np.ndarray:
    """The first of a field's several names that the header uses."""
    text = next((header[name] for name in names if name in header), None)
    return default if text is None else np.array(text.split(), float)[: default.size].reshape(default.shape)


def _flag(header: Mapping[str, str], *names: str) -> bool:
    return any(header.get(name, "")[:1] in ("T", "t", "1") for name in names)


def _header(path: Path) -> tuple[dict[str, str], Path, int]:
    """The fields, and the file and offset of the voxels."""
    with path.open("rb") as file:
        lines = header_lines(path, file, lambda line: line.lstrip().startswith("ElementDataFile"))
        header = {key.strip(): text.strip() for key, _, text in (line.partition("=") for line in lines)}
        start = file.tell()
    if missing := {"DimSize", "ElementType", "ElementDataFile"} - header.keys():
        raise ValueError(f"its header has no {min(missing)}")
    name = header["ElementDataFile"]
    return (header, path, start) if name.upper() == "LOCAL" else (header, data_file(path, name), 0)


def files_of(path: Path) -> tuple[Path, Path]:
    return path, _header(path)[1]


def read(path: Path) -> Image | LabelMap:
    header, source, start = _header(path)
    shape = [int(length) for length in header["DimSize"].split()]
    ndim, components = len(shape), int(header.get("ElementNumberOfChannels", 1))
    if not 2 <= ndim <= 7 or not _flag({"BinaryData": "True"} | header, "BinaryData"):
        raise InputError(f"{path} is not a binary image of two or more dimensions; save it again with ITK.")
    data = np.moveaxis(_voxels(source, header, start, (components, *shape)), 0, -1)
    spatial = min(ndim, 3)
    axes = _numbers(header, ("TransformMatrix", "Rotation", "Orientation"), np.eye(ndim)).T
    axes = axes * _numbers(header, ("ElementSpacing", "ElementSize"), np.ones(ndim))
    position = _numbers(header, ("Offset", "Position", "Origin"), np.zeros(ndim))
    affine = LPS @ completed(axes[:spatial, :spatial], position[:spatial])
    record = parse_record(header.get("probseg", ""))
    if not record and ndim == 2 and components in (3, 4):
        record = {"channels": "RGBA"[:components]}
    origin = Origin((path.absolute(), source.absolute()))
    return assemble(path, data, affine, origin, record, spatial)


def _voxels(path: Path, header: Mapping[str, str], start: int, shape: tuple[int, ...]) -> np.ndarray:
    if (code := _TYPES.get(header["ElementType"].removesuffix("_ARRAY"))) is None:
        raise ValueError(f"its type {header['ElementType']!r} is unknown")
    dtype = np.dtype((">" if _flag(header, "BinaryDataByteOrderMSB", "ElementByteOrderMSB") else "<") + code)
    size, skip = check_size(path, shape, dtype.itemsize), int(header.get("HeaderSize", 0))
    compressed = _flag(header, "CompressedData")
    check_holds(path, start + size, MAX_DEFLATE_RATIO if compressed else 1)
    with path.open("rb") as file:
        file.seek(path.stat().st_size - size if skip < 0 and not compressed else max(skip, start))
        return read_voxels(path, _Inflated(file) if compressed else file, shape, dtype)


def write(value: Image | LabelMap, path: Path, note: Mapping[str, Any] | None) -> None:
    data, grid = storable(value), value.grid
    channels, affine = getattr(value, "channels", ()), LPS @ grid.affine
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    content = isal_zlib.compress((np.moveaxis(data, -1, 0) if channels else data).tobytes("F"), 1)
    fields = {
        "ObjectType": "Image",
        "NDims": 3,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": not np.little_endian,
        "CompressedData": True,
        "CompressedDataSize": len(content),
        "TransformMatrix": " ".join(map(repr, (affine[:3, :3] / spacing).T.ravel().tolist())),
        "Offset": " ".join(map(repr, affine[:3, 3].tolist())),
        "ElementSpacing": " ".join(map(repr, spacing.tolist())),
        "probseg": record_of(grid, channels, getattr(value, "names", None), note),
        "DimSize": " ".join(map(str, (*grid.shape, 1)[:3])),
        "ElementNumberOfChannels": len(channels) or 1,
        "ElementType": next(name for name, code in _TYPES.items() if code == data.dtype.str[1:]),
        "ElementDataFile": "LOCAL",
    }
    with path.open("wb") as file:
        file.writelines([*(f"{key} = {text}\n".encode() for key, text in fields.items() if text is not None), content])
