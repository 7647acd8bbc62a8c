"""The NIfTI-1 and NIfTI-2 headers, and the geometry that they hold.

The layouts are spelt out here because importing nibabel takes longer than reading a scan.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from probseg.errors import warn
from probseg.space import Grid

_FIELDS: dict[str, tuple[Any, ...]] = {  # name: (NIfTI-1 offset, type, NIfTI-2 offset, type)
    "sizeof_hdr": (0, "i4", 0, "i4"),
    "dim": (40, "8i2", 16, "8i8"),
    "datatype": (70, "i2", 12, "i2"),
    "bitpix": (72, "i2", 14, "i2"),
    "pixdim": (76, "8f4", 104, "8f8"),
    "vox_offset": (108, "f4", 168, "i8"),
    "scl_slope": (112, "f4", 176, "f8"),
    "scl_inter": (116, "f4", 184, "f8"),
    "xyzt_units": (123, "u1", 500, "i4"),
    "qform_code": (252, "i2", 344, "i4"),
    "sform_code": (254, "i2", 348, "i4"),
    "quatern": (256, "3f4", 352, "3f8"),
    "qoffset": (268, "3f4", 376, "3f8"),
    "srow": (280, "(3,4)f4", 400, "(3,4)f8"),
    "magic": (344, "S4", 4, "S8"),
}
LAYOUTS = {
    size: np.dtype(
        {
            "names": list(_FIELDS),
            "offsets": [field[column] for field in _FIELDS.values()],
            "formats": [field[column + 1] for field in _FIELDS.values()],
            "itemsize": size,
        }
    )
    for size, column in ((348, 0), (540, 2))
}
MAGIC = {348: b"n+1", 540: b"n+2\0\r\n\x1a\n"}
DATATYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
COLOUR_DATATYPES = {128: "RGB", 2304: "RGBA"}
GEOMETRY = ("sizeof_hdr", "pixdim", "xyzt_units", "qform_code", "sform_code", "quatern", "qoffset", "srow")
ASSUMED_AXES = "its axes are taken to run to the left, front and top."
SPATIAL_UNIT = 7
"""The bits of `xyzt_units` that are not about time."""
_MILLIMETRES = {1: 1000.0, 3: 0.001}  # per metre and per micrometre; an unknown unit is taken as millimetres


def parse_header(content: bytes) -> np.void:
    """The fields of either version, in either byte order."""
    for order, sign in (("little", "<"), ("big", ">")):
        size = int.from_bytes(content[:4], order)  # type: ignore[arg-type]
        if size in LAYOUTS:
            if len(content) < size:
                raise EOFError
            return np.frombuffer(content, LAYOUTS[size].newbyteorder(sign), 1)[0]  # type: ignore[arg-type]
    raise ValueError("it has no NIfTI header")


def geometry_of(header: np.void) -> dict[str, Any]:
    """The fields that place the voxels. An Analyze header uses those bytes for other things."""
    geometry = {name: header[name].tolist() for name in GEOMETRY}
    if not header["magic"].startswith((b"n+", b"ni")):
        geometry.update({name: np.zeros_like(header[name]).tolist() for name in GEOMETRY[2:]}, analyze=True)
    return geometry


def _steps(geometry: Mapping[str, Any]) -> np.ndarray:
    steps = np.abs(geometry["pixdim"][1:4])
    return np.where(steps > 0, steps, 1.0)


def _qform(geometry: Mapping[str, Any]) -> np.ndarray:
    vector = np.array(geometry["quatern"])
    rest = 1 - vector @ vector
    if rest < 1e-7:  # a half turn, whose rounding the standard's reference code removes in the same way
        rest, vector = 0.0, vector / np.linalg.norm(vector)
    cross = np.cross(np.eye(3), vector)
    rotation = np.eye(3) + 2 * np.sqrt(rest) * cross + 2 * cross @ cross
    steps = _steps(geometry) * (1, 1, -1 if geometry["pixdim"][0] < 0 else 1)
    return np.column_stack([rotation * steps, geometry["qoffset"]])


def millimetres_per_unit(geometry: Mapping[str, Any]) -> float:
    return _MILLIMETRES.get(geometry["xyzt_units"] & SPATIAL_UNIT, 1.0)


def affine_of(path: Path | str, geometry: Mapping[str, Any], shape: tuple[int, ...]) -> np.ndarray:
    """The sform if there is one, else the qform, in millimetres, with a warning where the header is at odds."""
    ndim = len(shape)
    if geometry["sform_code"] > 0:
        rows = np.array(geometry["srow"])
        _warn_of_conflict(path, geometry, rows, ndim)
    elif geometry["qform_code"] > 0:
        rows = _qform(geometry)
    else:
        steps = _steps(geometry) * (-1, 1, 1)
        rows = np.column_stack([np.diag(steps), -steps * (np.array((*shape, 1)[:3]) - 1) / 2])
        warn(f"{path} has no orientation, and so no left and right (qform_code = sform_code = 0); {ASSUMED_AXES}")
    if (geometry["sform_code"] <= 0) and not all(geometry["pixdim"][1 : ndim + 1]):
        warn(f"{path} gives a voxel size of 0, which is taken as 1; sizes and volumes may be wrong.")
    if ndim == 2 and not rows[:, 2].any():
        rows[:, 2] = np.cross(rows[:, 0], rows[:, 1])
    return np.vstack([rows * millimetres_per_unit(geometry), (0, 0, 0, 1)])


def _warn_of_conflict(path: Path | str, geometry: Mapping[str, Any], sform: np.ndarray, ndim: int) -> None:
    steps = np.linalg.norm(sform[:, :ndim], axis=0)
    if geometry["qform_code"] > 0:
        qform = _qform(geometry)
        # A qform cannot hold shear, so its axes may lean a little from those of the sform that it stands for.
        cosines = (sform[:, :ndim] / steps * qform[:, :ndim] / _steps(geometry)[:ndim]).sum(axis=0)
        shear = np.abs((sform[:, :ndim] / steps).T @ (sform[:, :ndim] / steps) - np.eye(ndim)).max()
        apart = np.linalg.norm(sform[:, 3] - qform[:, 3])
        if cosines.min() < np.cos(shear + 0.01) or apart > 0.1 * steps.min():
            flipped = np.linalg.det(sform[:, :3]) * np.linalg.det(qform[:, :3]) < 0
            warn(
                f"{path}: the qform and sform disagree{', also on left and right' if flipped else ''}. "
                "probseg follows the sform; other tools may place this image elsewhere."
            )
            return
    if not np.allclose(steps, _steps(geometry)[:ndim], rtol=0.01):
        stated, used = (" x ".join(f"{step:.4g}" for step in each) for each in (_steps(geometry)[:ndim], steps))
        warn(f"{path}: pixdim gives a spacing of {stated} but the sform {used}; probseg follows the sform.")


def new_geometry(grid: Grid) -> dict[str, Any]:
    """Fields for a grid that came from elsewhere. A sheared grid gets no qform, since none could agree."""
    steps = np.linalg.norm(grid.affine[:3, :3], axis=0)
    handed = float(np.sign(np.linalg.det(grid.affine[:3, :3])))
    rotation = grid.affine[:3, :3] / steps * (1, 1, handed)
    # The unit quaternion (x, y, z, w) of a rotation is the leading eigenvector of this symmetric matrix.
    twist = (rotation - rotation.T)[(2, 0, 1), (1, 2, 0)]
    trace = np.trace(rotation)
    matrix = np.block([[rotation + rotation.T - trace * np.eye(3), twist[:, None]], [twist, trace]])
    quaternion = np.linalg.eigh(matrix)[1][:, -1]
    return {
        "sizeof_hdr": 348,
        "pixdim": [handed, *steps, 1, 1, 1, 1],
        "xyzt_units": 2 if grid.unit == "mm" else 0,
        "qform_code": int(np.allclose(rotation.T @ rotation, np.eye(3), atol=1e-4)),
        "sform_code": 1,
        "quatern": quaternion[:3] * (-1 if quaternion[3] < 0 else 1) + 0.0,
        "qoffset": grid.affine[:3, 3],
        "srow": grid.affine[:3],
    }
