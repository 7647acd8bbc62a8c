"""Which voxels make up a region, and their intensities: labels, resampling and re-segmentation, as IBSI orders them."""

import numpy as np

from probseg.errors import InputError
from probseg.space import Grid
from probseg.space.resample import grid_at
from probseg.texture.geometry import per_axis
from probseg.texture.options import FeatureOptions
from probseg.texture.plan import Box

SPLINE_MARGIN = 16  # voxels, beyond which a value's weight in a cubic spline is under 1e-9
MAX_RESAMPLED = 1 << 28


def select(
    values: np.ndarray, labels: np.ndarray, label: int, box: Box, grid: Grid, options: FeatureOptions
) -> tuple[np.ndarray, np.ndarray]:
    """The intensities in a box round one label, and which of them count."""
    if options.resample:
        values, inside = _resampled(values, labels, label, box, grid, options)
    else:
        values, inside = values[box], labels[box] == label
    if options.resegment:
        inside &= ~((values < np.float64(options.resegment[0])) | (values > np.float64(options.resegment[1])))
    if options.outliers and (kept := values[inside & np.isfinite(values)].astype(float)).size:
        inside &= ~(np.abs(values - kept.mean()) > options.outliers * kept.std())
    return values, inside


def _resampled(
    values: np.ndarray, labels: np.ndarray, label: int, box: Box, grid: Grid, options: FeatureOptions
) -> tuple[np.ndarray, np.ndarray]:
    """The part round `box` of the grid that shares the whole image's centre, so that all regions lie on one grid."""
    from scipy import ndimage

    if grid.unit != "mm":
        raise InputError("The image has no spacing, so it cannot be resampled in millimetres; leave out resample.")
    spacing = per_axis(options.resample or (), grid, "resample")
    steps = np.where(spacing > 0, spacing / grid.spacing, 1)
    start, stop = np.array([(part.start, part.stop) for part in box]).T
    if np.log2(np.maximum((stop - start + 1) / steps, 1)).sum() > np.log2(MAX_RESAMPLED):
        raise InputError(f"Resampling label {label} gives over {MAX_RESAMPLED:,} voxels; choose a coarser spacing.")
    target = grid_at(grid, steps * grid.spacing)
    shift = (np.subtract(grid.shape, 1) - np.subtract(target.shape, 1) * steps) / 2
    first = np.clip(np.floor((start - 1 - shift) / steps), 0, np.subtract(target.shape, 1))
    shape = np.clip(np.ceil((stop - shift) / steps) + 1, 1, target.shape) - first
    cubic = options.interpolation == "cubic"
    margin = np.ceil(steps).astype(int) + 2 + SPLINE_MARGIN * cubic
    corner = np.maximum(start - margin, 0)
    read = tuple(map(slice, corner, stop + margin))

    def interpolate(source: np.ndarray, order: int) -> np.ndarray:
        offset = first * steps + shift - corner
        return ndimage.affine_transform(source, steps, offset, tuple(shape.astype(int)), float, order, "nearest")

    source = values[read].astype(float)
    missing = ~np.isfinite(source)
    if missing.any():  # any ordinary value will do, since the voxels that it touches are dropped
        source[missing] = 0 if missing.all() else np.median(source[~missing])
    result = interpolate(source, 3 if cubic else 1)
    if options.rounding and (source == np.rint(source))[~missing].all():
        np.rint(result, out=result)
    if missing.any():
        result[interpolate(missing.view(np.uint8), 1) > 0] = np.nan
    return result, interpolate((labels[read] == label).view(np.uint8), 1) >= 0.5 - 1e-9
