"""NRRD files, attached or detached. pynrrd parses the header; the voxels go through probseg's own checks."""

import bz2
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nrrd
import numpy as np
from isal import igzip

from probseg.errors import InputError, warn
from probseg.io.assembly import LPS, assemble, completed, parse_record, record_of, storable
from probseg.io.guards import check_size, truncated
from probseg.io.origin import Origin
from probseg.io.paths import ending
from probseg.io.slicer import read_segments, segment_fields
from probseg.io.streams import check_holds, data_file, header_lines, read_voxels, slabs, write_blocks
from probseg.space import Image, LabelMap

_TYPES = {
    "i1": ("int8", "signed char", "int8_t"),
    "u1": ("uint8", "uchar", "unsigned char", "uint8_t"),
    "i2": ("int16", "short", "short int", "signed short", "signed short int", "int16_t"),
    "u2": ("uint16", "ushort", "unsigned short", "unsigned short int", "uint16_t"),
    "i4": ("int32", "int", "signed int", "int32_t"),
    "u4": ("uint32", "uint", "unsigned int", "uint32_t"),
    "i8": ("int64", "longlong", "long long", "long long int", "signed long long", "signed long long int", "int64_t"),
    "u8": ("uint64", "ulonglong", "unsigned long long", "unsigned long long int", "uint64_t"),
    "f4": ("float",),
    "f8": ("double",),
}
_SIGNS = {"ras": (1, 1, 1), "las": (-1, 1, 1), "lps": (-1, -1, 1)}
_MILLIMETRES = {"m": 1000, "cm": 10, "um": 1e-3, "µm": 1e-3, "micron": 1e-3, "microns": 1e-3, "nm": 1e-6}
_COLOURS = {"rgb-color": "RGB", "rgba-color": "RGBA", "3-color": "RGB", "4-color": "RGBA"}
_SPATIAL_KINDS = ("domain", "space", "???", "none")


def _header(path: Path) -> tuple[dict[str, Any], Path, int]:
    """The fields, and the file and offset of the voxels."""
    with path.open("rb") as file:
        header = nrrd.read_header(list(header_lines(path, file, lambda line: not line)))
        start = file.tell()
    if missing := {"type", "sizes", "encoding"} - header.keys():
        raise ValueError(f"its header has no {min(missing)}")
    detached = header.get("data file", header.get("datafile"))
    return (header, data_file(path, detached), 0) if detached else (header, path, start)


def files_of(path: Path) -> tuple[Path, Path]:
    return path, _header(path)[1]


def read(path: Path) -> Image | LabelMap:
    header, source, start = _header(path)
    data = _voxels(source, header, start)
    spatial, affine = _geometry(path, header, data.ndim)
    others = [axis for axis in range(data.ndim) if axis not in spatial]
    data = data.transpose(*spatial, *others)
    origin, record = Origin((path.absolute(), source.absolute())), parse_record(header.get("probseg", ""))
    if "Segment0_ID" in header or "Segment0_Name" in header:
        layers = data.reshape(*data.shape[: len(spatial)], -1, order="F")
        grid = assemble(path, layers[..., 0], affine, origin, record).grid
        return read_segments(path, header, layers.reshape(*grid.shape, -1, order="F"), grid)
    if len(others) == 1 and not record:
        record = {"channels": _COLOURS.get(header.get("kinds", [""] * data.ndim)[others[0]].lower(), "")}
    return assemble(path, data, affine, origin, record, len(spatial))


def _voxels(path: Path, header: Mapping[str, Any], start: int) -> np.ndarray:
    code = next((code for code, names in _TYPES.items() if header["type"].lower() in names), None)
    if code is None:
        raise ValueError(f"its type {header['type']!r} is unknown")
    encoding, shape = header["encoding"].lower(), header["sizes"].tolist()
    dtype = np.dtype({"little": "<", "big": ">"}[header.get("endian", "little")] + code)
    size, skip = check_size(path, shape, dtype.itemsize), header.get("byte skip", header.get("byteskip", 0))
    with path.open("rb") as file:
        file.seek(start)
        for _ in range(min(header.get("line skip", header.get("lineskip", 0)), path.stat().st_size)):
            file.readline()
        if encoding == "raw":
            check_holds(path, file.tell() + size)
            return read_voxels(path, file, shape, dtype, path.stat().st_size - size - file.tell() if skip < 0 else skip)
        if encoding in ("ascii", "text", "txt"):
            values = np.array(file.read()[skip:].replace(b",", b" ").split()).astype(code)
            if values.size < size // dtype.itemsize:
                raise truncated(path)
            return values.reshape(shape, order="F")
        if encoding not in ("gzip", "gz", "bzip2", "bz2") or skip < 0:
            raise InputError(f"{path} has the encoding {encoding!r}, which probseg does not read; save it as gzip.")
        with igzip.open(file) if encoding.startswith("g") else bz2.open(file) as inflated:
            return read_voxels(path, inflated, shape, dtype, skip)


def _geometry(path: Path, header: Mapping[str, Any], ndim: int) -> tuple[list[int], np.ndarray]:
    """Which axes are spatial, and the affine of those."""
    kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * ndim)]
    spatial = [axis for axis in range(ndim) if kinds[axis] in _SPATIAL_KINDS][:3]
    if "space directions" in header:
        directions = np.array(header["space directions"], float)[:, :3]
        spatial = [axis for axis in range(ndim) if np.nan_to_num(directions[axis]).any()][:3]
        axes = directions[spatial].T
    else:
        axes = np.diag(np.nan_to_num(np.array(header.get("spacings", np.ones(ndim)), float)[spatial], nan=1))
    if len(spatial) < 2:
        raise InputError(f"{path} has fewer than two spatial axes, so it is not an image.")
    words = header.get("space", "").lower().removesuffix("-time").split("-")
    space = words[0][:3] if len(words) == 1 else "".join(word[:1] for word in words)
    if space not in _SIGNS and len(spatial) == 3:
        warn(f"{path} names no anatomical space, so left and right are not reliable; it is taken as LPS, as in ITK.")
    unit = (header.get("space units") or [header.get("units", [""] * ndim)[spatial[0]]])[0]
    affine = completed(axes, np.nan_to_num(header.get("space origin", np.zeros(3))[:3]), _MILLIMETRES.get(unit, 1))
    return spatial, np.diag([*_SIGNS.get(space, _SIGNS["lps"]), 1]) @ affine


def _vector(values: np.ndarray) -> str:
    return "(" + ",".join(repr(float(value) + 0.0) for value in values) + ")"


def write(value: Image | LabelMap, path: Path, note: Mapping[str, Any] | None) -> None:
    """A 2-D image is written as one slice, since ITK and Slicer need an axis for each dimension of space."""
    data, grid = storable(value), value.grid
    channels, affine = getattr(value, "channels", ()), LPS @ grid.affine
    fields = {
        "type": _TYPES[data.dtype.str[1:]][0],
        "dimension": 3 + bool(channels),
        "space": "left-posterior-superior",
        "sizes": " ".join(map(str, (*grid.shape, 1)[:3] + data.shape[grid.ndim :])),
        "space directions": " ".join(map(_vector, affine[:3, :3].T)) + " none" * bool(channels),
        "kinds": "domain domain domain" + " list" * bool(channels),
        "endian": "little",
        "encoding": "gzip",
        "space origin": _vector(affine[:3, 3]),
    }
    own = {"probseg": record_of(grid, channels, getattr(value, "names", None), note)}
    if isinstance(value, LabelMap) and ending(path) == ".seg.nrrd":
        own = {"probseg": record_of(grid, note=note)} | segment_fields(value)
    lines = [f"{key}: {text}" for key, text in fields.items()] + [f"{key}:={text}" for key, text in own.items() if text]
    with path.open("wb") as file:
        file.write("\n".join(["NRRD0004", *lines, "\n"]).encode(errors="replace"))
        write_blocks(file, slabs(data), compress=True)
