"""FreeSurfer's MGH and MGZ files."""

from itertools import chain
from pathlib import Path

import numpy as np
from nibabel.freesurfer.mghformat import DATA_OFFSET, MGHImage, header_dtype

from probseg.errors import InputError, warn
from probseg.io.assembly import assemble, storable
from probseg.io.origin import Origin
from probseg.io.streams import open_bytes, read_voxels, slabs, write_blocks
from probseg.space import Image, LabelMap

_TYPES = {0: ">u1", 1: ">i4", 3: ">f4", 4: ">i2", 10: ">u2"}
_CORONAL = ((-1, 0, 0), (0, 0, -1), (0, 1, 0))


def read(path: Path) -> Image | LabelMap:
    with open_bytes(path) as file:
        if len(content := file.read(DATA_OFFSET)) < DATA_OFFSET:
            raise EOFError
        header = np.frombuffer(content, header_dtype, 1)[0]
        if header["version"] != 1 or header["type"] not in _TYPES:
            raise ValueError("its version or its type of value is unknown")
        data = read_voxels(path, file, header["dims"], np.dtype(_TYPES[header["type"]]))
    axes, centre = header["Mdc"].T.astype(float) * header["delta"], header["Pxyz_c"]
    if header["goodRASFlag"] <= 0:
        warn(f"{path} has no orientation or spacing; it is taken as FreeSurfer takes it, coronal at 1 mm.")
        axes, centre = np.transpose(_CORONAL), np.zeros(3)
    affine = np.eye(4)
    affine[:3] = np.column_stack([axes, centre - axes @ header["dims"][:3] / 2])
    return assemble(path, data, affine, Origin((path.absolute(),)))


def write(value: Image | LabelMap, path: Path) -> None:
    """The format has no place for names."""
    data = storable(value)
    data = data[:, :, None] if value.grid.ndim == 2 else data
    stored = next((kind for kind in ("u1", "i2", "i4", "f4") if np.can_cast(data.dtype, kind)), "f4")
    if not np.can_cast(data.dtype, stored) and not np.array_equal(data.astype(stored), data, equal_nan=True):
        raise InputError(f"An MGZ file cannot hold these values ({data.dtype}) as they are; write .nii.gz or .nrrd.")
    header = MGHImage(np.broadcast_to(np.zeros((), stored), data.shape), value.grid.affine).header.binaryblock
    head, foot = header[: header_dtype.itemsize], header[header_dtype.itemsize :]
    voxels = (slab.astype(">" + stored).tobytes("F") for slab in slabs(data))
    with path.open("wb") as file:
        write_blocks(file, chain([head.ljust(DATA_OFFSET, b"\0")], voxels, [foot]), compress=True)
