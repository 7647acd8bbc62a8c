"""The ICBM152 2009a tissue maps, read from the files that nilearn ships."""

from functools import cache

import numpy as np

from probseg import io
from probseg.io.icbm152 import icbm152_file
from probseg.space import Image
from probseg.space.resample import grid_at, resample

TISSUES = ("GM", "WM", "CSF")
SPACING = 2.0


@cache
def icbm152() -> Image:
    """The share of each 2 mm voxel that is GM, WM and CSF; their sum is the brain.

    There is no map of CSF: it is what GM and WM leave of the skull-stripped T1.
    """
    t1, grey, white = (io.load(icbm152_file(kind)) for kind in ("t1", "gm", "wm"))
    grid = grid_at(t1.grid, SPACING)
    brain = resample(Image(t1.data > 0, t1.grid), grid).data
    gm, wm = (resample(each, grid).data / np.float32(each.data.max()) for each in (grey, white))
    tissues = np.stack([gm, wm, np.maximum(brain - gm - wm, 0)], axis=-1)
    return Image(tissues, grid, TISSUES)


@cache
def brain_share() -> Image:
    """The share of each voxel of `icbm152` that is brain."""
    tissues = icbm152()
    return Image(tissues.channel("GM") + tissues.channel("WM") + tissues.channel("CSF"), tissues.grid)
