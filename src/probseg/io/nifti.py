"""NIfTI-1, NIfTI-2 and Analyze files."""

import struct
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from probseg.errors import InputError, warn
from probseg.io import nifti_fields as fields
from probseg.io.assembly import assemble, parse_record, record_of, rescaled, storable
from probseg.io.guards import MAX_TEXT_BYTES, check_size
from probseg.io.origin import Origin, origin_of
from probseg.io.paths import case_name, ending
from probseg.io.streams import open_bytes, read_voxels, slabs, write_blocks
from probseg.space import Grid, Image, LabelMap

_COMMENT = 6
_PAIRED = {".hdr": ".img", ".img": ".hdr"}


def read(path: Path) -> Image | LabelMap:
    header_path, data_path = files_of(path)
    with open_bytes(header_path) as file:
        header = fields.parse_header(file.read(540))
        shape, dtype, colours = _layout(path, header)
        size, offset = int(header["sizeof_hdr"]), int(header["vox_offset"])
        offset = max(offset, size + 4 if header_path == data_path else 0)
        file.seek(size)
        record = _find_record(file.read(min(max(offset - size, 0), MAX_TEXT_BYTES)), _byte_order(header))
    with open_bytes(data_path) as file:
        data = read_voxels(data_path, file, (len(colours), *shape) if colours else shape, dtype, offset)
    if colours:
        data, record = np.moveaxis(data, 0, -1), {"channels": colours}
    elif np.isfinite(slope := float(header["scl_slope"])) and slope != 0:
        data = rescaled(data, slope, float(np.nan_to_num(header["scl_inter"], posinf=0, neginf=0)))
    geometry = fields.geometry_of(header)
    origin = Origin((header_path.absolute(), data_path.absolute()), nifti=geometry)
    if "analyze" in geometry and header_path != data_path:
        affine, origin = _analyze_affine(header_path, data_path), Origin(origin.files)
    else:
        affine = fields.affine_of(path, geometry, shape[:3])
    return assemble(path, data, affine, origin, record, min(len(shape), 3))


def _analyze_affine(header: Path, voxels: Path) -> np.ndarray:
    """SPM keeps an origin in the header, or a whole affine in a `.mat` file beside it. nibabel knows both."""
    from nibabel import Spm2AnalyzeImage

    matrix = header.with_name(f"{case_name(header)}.mat")
    files = Spm2AnalyzeImage.make_file_map({"header": str(header), "image": str(voxels), "mat": str(matrix)})
    if not matrix.is_file():
        warn(f"{header} is Analyze, which has no reliable left and right; {fields.ASSUMED_AXES}")
    return np.array(Spm2AnalyzeImage.from_file_map(files).affine)


def _byte_order(header: np.void) -> str:
    return header.dtype["sizeof_hdr"].str[0]


def files_of(path: Path) -> tuple[Path, Path]:
    """The header's file and the voxels' file, which for `.nii` are one."""
    own = ending(path)
    if own[:4] not in _PAIRED:
        return path, path
    stem, other = path.name[: -len(own)], _PAIRED[own[:4]]
    endings = (other + own[4:], other, other + ".gz", other.upper())
    partner = next((found for end in endings if (found := path.with_name(stem + end)).is_file()), None)
    if partner is None:
        raise InputError(f"{path} needs {stem}{other} beside it, which is missing.")
    return (path, partner) if other == ".img" else (partner, path)


def _layout(path: Path, header: np.void) -> tuple[tuple[int, ...], np.dtype, str]:
    ndim, *lengths = header["dim"].tolist()
    if not 2 <= ndim <= 7:
        raise InputError(f"{path} claims {ndim} dimensions, but an image has 2 to 7. Export it again.")
    code = int(header["datatype"])
    colours = fields.COLOUR_DATATYPES.get(code, "")
    if code not in fields.DATATYPES and not colours:
        raise InputError(f"{path} holds complex or unknown values (NIfTI datatype {code}); save the magnitude instead.")
    dtype = np.dtype(_byte_order(header) + fields.DATATYPES.get(code, "u1"))
    check_size(path, lengths[:ndim], dtype.itemsize)
    return tuple(lengths[:ndim]), dtype, colours


def _find_record(extensions: bytes, order: str) -> dict[str, Any]:
    start = 4
    while extensions[:1] != b"\0" and start + 8 <= len(extensions):
        size, code = struct.unpack_from(order + "ii", extensions, start)
        if size < 16:
            break
        if code == _COMMENT and (record := parse_record(extensions[start + 8 : start + size].rstrip(b"\0"))):
            return record
        start += size
    return {}


def nifti_header(
    grid: Grid,
    dtype: DTypeLike,
    channels: Sequence[str] = (),
    *,
    names: Mapping[int, str] | None = None,
    note: Mapping[str, Any] | None = None,
) -> bytes:
    """Everything that precedes the voxels in a `.nii` file, with the source's geometry fields if it was NIfTI.

    The voxels follow little-endian, with the first axis running fastest and the channels slowest.
    """
    kind = np.dtype(dtype)
    codes = {name: code for code, name in fields.DATATYPES.items()}
    if kind.str[1:] not in codes:
        raise InputError(f"NIfTI cannot hold values of type {kind}; convert them to integers or floats.")
    shape = (*(*grid.shape, 1)[:3], len(channels)) if channels else grid.shape
    geometry = origin_of(grid).nifti or fields.new_geometry(grid)
    size = 540 if max(shape) > np.iinfo(np.int16).max else geometry["sizeof_hdr"]
    extensions = bytes(4)
    if record := record_of(grid, channels, names, note):
        length = -(-(len(record) + 8) // 16) * 16
        extensions = struct.pack(f"<iii{length - 8}s", 1, length, _COMMENT, record.encode())
    header = np.zeros(1, fields.LAYOUTS[size].newbyteorder("<"))
    values = {name: geometry[name] for name in fields.GEOMETRY} | {
        "sizeof_hdr": size,
        "dim": (len(shape), *shape, *[1] * (7 - len(shape))),
        "datatype": codes[kind.str[1:]],
        "bitpix": 8 * kind.itemsize,
        "vox_offset": size + len(extensions),
        "scl_slope": 1,
        "magic": fields.MAGIC[size],
    }
    if channels:  # the fourth axis is no longer time
        values["pixdim"] = [*geometry["pixdim"][:4], 1, 1, 1, 1]
        values["xyzt_units"] = geometry["xyzt_units"] & fields.SPATIAL_UNIT
    for name, value in values.items():
        header[name] = value
    return header.tobytes() + extensions


def write(value: Image | LabelMap, path: Path, note: Mapping[str, Any] | None) -> None:
    data = storable(value)
    channels = getattr(value, "channels", ())
    header = nifti_header(value.grid, data.dtype, channels, names=getattr(value, "names", None), note=note)
    with path.open("wb") as file:
        write_blocks(file, chain([header], slabs(data)), compress=ending(path) == ".nii.gz")
