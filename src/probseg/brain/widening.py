"""Masks that may lack a tissue. Three levels would split the other two, so the fit takes in what lies round them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from probseg.brain.morphology import dilated, eroded, spanned
from probseg.brain.scan import upright
from probseg.brain.tissues import NAMING_ML, TissueFit
from probseg.errors import InputError
from probseg.segmentation import Flag
from probseg.space import Image

HOLLOW = 0.02
"""Masks of whole brains, even less a tumour, enclose under 1% of unlike voxels; those of GM and WM, 4% or more."""
WIDENED = Flag(
    "partial_mask",
    "The mask holds only part of the brain, so the tissues were fitted to more of the scan and labelled in the mask.",
)


def _brain_round(mask: np.ndarray, image: Image, least: float) -> np.ndarray | None:
    """The brain that `mask` lies in, if the scan shows one of `least` voxels or more beyond doubt."""
    from probseg.brain.extraction import brain_mask

    try:
        found = brain_mask(image)
    except InputError:
        return None
    return None if found.flags or np.count_nonzero(found.mask) < least or found.mask[mask].mean() < 0.5 else found.mask


def _is_hollow(mask: np.ndarray, image: Image) -> bool:
    """Whether the mask encloses much that is thin, and darker or brighter than all of its own, as sulci are.

    A thick hole does not count: it may be a tumour that was cut out to keep it from the fit.
    """
    sparse = tuple(slice(None, None, max(1, round(3 / step))) for step in image.grid.spacing)
    inside, values = mask[sparse], image.data[sparse]
    holes = spanned(inside, axes=3) & ~inside
    thin = holes & ~dilated(eroded(holes, 2), 3)
    own, enclosed = values[inside & np.isfinite(values)], values[thin & (values != 0)]
    if len(enclosed) <= HOLLOW * len(own) or not own.size:
        return False
    low, high = np.percentile(own.astype(float), [1, 99])
    return len(enclosed[(enclosed < low) | (enclosed > high)]) > HOLLOW * len(own)


def widened(mask: np.ndarray, images: Sequence[Image]) -> np.ndarray | None:
    """What to fit to in place of a small or hollow `mask`; None if it serves as it is, or the scan shows no more."""
    least = 1000 * NAMING_ML / images[0].grid.voxel_size
    small = np.count_nonzero(mask) < least
    if not (mask.size > 2 * least if small else _is_hollow(mask, images[0])):
        return None
    more = _brain_round(mask, images[0], 2 * least)
    if more is None:
        if small:
            return None
        more = spanned(mask, axes=3)
    seen = np.logical_and.reduce([more, *(np.abs(image.data) > 0 for image in images)])
    return mask | seen if 2 * np.count_nonzero(seen) > np.count_nonzero(more) else None


def narrowed(fit: TissueFit, mask: np.ndarray) -> TissueFit:
    """The same model, for the voxels of `mask` alone. It lies on the input's grid."""
    scan = fit.scan
    inside = scan.mask & upright(Image(mask, scan.source)).data[scan.box]
    return replace(fit, scan=replace(scan, mask=inside), values=fit.values[inside[scan.mask]])
