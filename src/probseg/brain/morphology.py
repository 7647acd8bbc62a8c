"""Binary morphology with true balls on an isotropic grid. Radii are in voxels."""

import numpy as np
from scipy import ndimage


def squared_distance(mask: np.ndarray, limit: float) -> np.ndarray:
    """To the nearest voxel of `mask`: exact up to `limit`, and more than `limit` squared beyond it.

    Whole-array minima of short integers are many times quicker than an unbounded distance transform.
    """
    reach = int(limit)
    far = (reach + 1) ** 2
    best = (~mask).astype(np.min_scalar_type(2 * far), order="C") * far
    for axis in range(mask.ndim):
        before, after = np.moveaxis(best.copy(), axis, 0), np.moveaxis(best, axis, 0)
        for shift in range(1, reach + 1):
            np.minimum(after[shift:], before[:-shift] + shift**2, out=after[shift:])
            np.minimum(after[:-shift], before[shift:] + shift**2, out=after[:-shift])
    return best


def dilated(mask: np.ndarray, radius: float) -> np.ndarray:
    if int(radius**2) != 1:
        return squared_distance(mask, radius) <= int(radius**2)
    grown = mask.copy()
    for axis in range(mask.ndim):  # six neighbours, which floods ask for over and over
        before, after = mask.swapaxes(0, axis), grown.swapaxes(0, axis)
        after[1:] |= before[:-1]
        after[:-1] |= before[1:]
    return grown


def eroded(mask: np.ndarray, radius: float) -> np.ndarray:
    """The array's border does not erode."""
    return ~dilated(~mask, radius)


def closed(mask: np.ndarray, radius: float) -> np.ndarray:
    """`mask` with every gap that the ball cannot enter, as if the array went on empty."""
    margin = int(radius) + 1
    return eroded(dilated(np.pad(mask, margin), radius), radius)[(slice(margin, -margin),) * mask.ndim]


def largest_part(mask: np.ndarray) -> np.ndarray:
    parts, count = ndimage.label(mask)
    return parts == np.bincount(parts[mask]).argmax() if count else mask


def filled(mask: np.ndarray) -> np.ndarray:
    """`mask` with its cavities."""
    parts, _ = ndimage.label(np.pad(~mask, 1, constant_values=True))
    return (parts != parts.flat[0])[(slice(1, -1),) * mask.ndim]


def spanned(mask: np.ndarray, axes: int = 1) -> np.ndarray:
    """What lies between two voxels of `mask` along this many `axes`. Unlike `filled`, it needs no closed shell."""
    between = np.zeros_like(mask, np.uint8)
    for axis in range(mask.ndim):
        ahead = np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis)
        between += np.logical_or.accumulate(mask, axis) & ahead
    return between >= axes
