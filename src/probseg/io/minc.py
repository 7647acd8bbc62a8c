"""MINC 1 and 2, which nibabel decodes."""

import io
from pathlib import Path

import numpy as np

from probseg.io.assembly import assemble
from probseg.io.guards import MAX_VOXELS
from probseg.io.isolated import decoded
from probseg.io.memory import numbers
from probseg.io.origin import Origin
from probseg.io.streams import MAX_DEFLATE_RATIO
from probseg.space import Image, LabelMap


def read(path: Path) -> Image | LabelMap:
    [content] = map(
        io.BytesIO, decoded("minc", [(str(path), min(MAX_VOXELS, path.stat().st_size * MAX_DEFLATE_RATIO))])
    )
    affine, data = np.load(content), numbers(np.load(content))
    if data.ndim == 4:  # time runs slowest, so it comes first
        data = np.moveaxis(data, 0, -1)
    return assemble(path, data, affine, Origin((path.absolute(),)))
