"""Brain extraction: a mask for a scan that came without one."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from probseg import io
from probseg.blas import one_blas_thread
from probseg.brain.head import LARGEST_BRAIN_ML, NO_BRAIN, place_in_head, zones
from probseg.brain.morphology import dilated, filled
from probseg.brain.outline import SPACING, outline
from probseg.brain.placement import POOR, SMALLEST_ML, coarse_brain, place
from probseg.brain.template import brain_share, icbm152
from probseg.errors import InputError
from probseg.progress import step
from probseg.segmentation import Flag
from probseg.space import Grid, Image, bounding_box, canonical
from probseg.space.resample import Transform, grid_at, resample

WIDEST_VIEW_MM = 700.0
FOUND, DOUBTFUL = 0.5, 0.66
"""Below the first correlation there is no brain in the head; below the second the mask is flagged."""


@dataclass(frozen=True, eq=False)
class Extraction:
    """A boolean `mask` on the image's grid, and whether the scan had been `stripped` already."""

    mask: np.ndarray
    stripped: bool
    flags: tuple[Flag, ...] = ()


def _foreground(image: Image) -> np.ndarray | None:
    """What differs from the one value that fills the background, if that is no larger than a brain."""
    sparse = image.data[::3, ::3, ::3]
    values, counts = np.unique(sparse[np.isfinite(sparse)], return_counts=True)
    if len(values) < 2:
        raise InputError("The scan has no contrast: its voxels are all equal or not finite. Check the file.")
    missing = sparse.size - counts.sum()
    background, count = (values[counts.argmax()], counts.max()) if counts.max() > missing else (np.nan, missing)
    rest = 1 - count / sparse.size
    if rest > 0.9 or rest * image.data.size * image.grid.voxel_size > 1000 * LARGEST_BRAIN_ML:
        return None
    return (image.data != background) & np.isfinite(image.data)


def _brain_shape(grid: Grid, transform: Transform) -> np.ndarray:
    return resample(brain_share(), grid, transform).data > 0.5


def _as_stripped(image: Image, foreground: np.ndarray) -> tuple[np.ndarray, bool]:
    """The foreground without stray objects, and whether the template finds it to be brain and little else."""
    box = bounding_box(foreground)
    parts, _ = ndimage.label(foreground[box])
    sizes = np.bincount(parts[foreground[box]])
    mask = np.zeros_like(foreground)
    mask[box] = filled(np.isin(parts, np.flatnonzero(sizes > 0.2 * sizes.max())))  # the hemispheres may not touch
    if np.count_nonzero(mask) * image.grid.voxel_size < 1000 * SMALLEST_ML:
        return mask, False
    brain = coarse_brain(image, mask, 3.0)
    found = place(brain, icbm152())
    beyond = ~dilated(_brain_shape(brain.grid, found.transform), 2)
    return mask, found.quality >= POOR and beyond[brain.channel("brain") > 0.5].mean() < 0.05


def _working_copy(image: Image) -> Image:
    """Upright, isotropic and finite, without hot voxels, and from 0 in the air to about 1."""
    sparse = image.data[::2, ::2, ::2]
    low, high = np.percentile(sparse[np.isfinite(sparse)], [2, 99.8]).astype(np.float32)
    values = np.clip(image.data, low, high, dtype=np.float32)
    values[np.isnan(values)] = low
    values -= low
    values /= (high - low) or 1
    upright = canonical(replace(image, data=values))
    return resample(upright, grid_at(upright.grid, SPACING), fill=None)


def _from_head(image: Image) -> Extraction:
    head = _working_copy(image)
    found = place_in_head(head)
    coarse = head.grid[::4, ::4, ::4]
    expected = _brain_shape(coarse, found.transform)
    volume = np.count_nonzero(expected) * coarse.voxel_size
    if found.quality < FOUND or volume < 1000 * SMALLEST_ML:
        raise InputError(NO_BRAIN)
    box = tuple(slice(4 * run.start, 4 * run.stop) for run in bounding_box(expected, 4))
    head = Image(head.data[box], head.grid[box])
    tissues = resample(icbm152(), head.grid, found.transform)
    brain, levels = outline(head, tissues, resample(zones(), head.grid, found.transform, fill=None))
    flags = []
    ratio = np.count_nonzero(brain) * head.grid.voxel_size / volume
    if found.quality < DOUBTFUL or not 0.85 < ratio < 1.35:
        message = f"The brain was hard to find in this head (correlation {found.quality:.2f}); look at the mask."
        flags.append(Flag("extraction", message))
    elif levels.gm > levels.wm:
        message = "The brain was extracted from a head that is not T1-weighted, which is less sure; look at the mask."
        flags.append(Flag("extraction", message))
    return Extraction(resample(Image(brain, head.grid), image.grid).data > 0.5, False, tuple(flags))


@one_blas_thread()
def brain_mask(image: io.Source) -> Extraction:
    """Find the brain, with its ventricles and sulcal CSF, in a whole head or a scan that is already stripped."""
    scan = io.load(image)
    if scan.channels or scan.grid.ndim != 3 or scan.grid.unit != "mm":
        raise InputError(f"A brain can be found only in one 3-D scan with a voxel size, not in {scan.grid}.")
    if max(scan.grid.spacing * scan.grid.shape) > WIDEST_VIEW_MM:
        raise InputError(f"The scan ({scan.grid}) is too large for a head; check its voxel size, or give a brain mask.")
    step("Finding the brain")
    if (foreground := _foreground(scan)) is None:
        return _from_head(scan)
    mask, is_brain = _as_stripped(scan, foreground)
    if is_brain:
        return Extraction(mask, True)
    try:
        return _from_head(scan)  # a child's head, or part of one, with the air set to zero
    except InputError:
        message = "No brain was recognised, so all that differs from the background was taken as one; look at the mask."
        return Extraction(mask, True, (Flag("extraction", message),))
