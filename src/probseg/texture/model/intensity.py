"""Reading a scan, and putting its intensities on the scale that a model was trained on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from probseg.errors import InputError
from probseg.io import load
from probseg.space import Grid, Image, sparsely
from probseg.space.resample import resample
from probseg.texture.model.grids import corners, covering, upright

OUTLINE_SPACING = 4.0
SOFT_TISSUE = (-150.0, 250.0)
"""Hounsfield units. A CT model's window holds at least this, as far as its training scans do."""
MR_WINDOW = (0.0, 450.0)


@dataclass(frozen=True)
class Scale:
    """How intensities become features.

    They are clipped to `window`. On MR, a straight line first takes two `percentiles`, the first of all voxels and
    the second of the foreground, to `targets`; these make soft-tissue contrasts about as large as on CT.
    """

    modality: str
    window: tuple[float, float]
    percentiles: tuple[float, float] = (1.0, 90.0)
    targets: tuple[float, float] = (0.0, 300.0)


def load_scan(source: Any) -> tuple[Image, int]:
    """A 3-D scan in millimetres, and how many of its voxels were not finite; they get its lowest value."""
    image = load(source)
    if image.grid.ndim != 3 or len(image.channels) > 1:
        raise InputError(f"Texture models need a 3-D scan with one channel, which the image ({image.grid}) is not.")
    if image.grid.unit != "mm":
        raise InputError(
            "Texture models work in millimetres; give the voxel size with probseg.load(array, spacing=...)."
        )
    data, missing = image.data[..., 0] if image.channels else image.data, 0
    if data.dtype.kind == "f" and not (finite := np.isfinite(data)).all():
        missing = int(finite.size - np.count_nonzero(finite))
        data = np.where(finite, data, data[finite].min() if finite.any() else 0)
    if data.min() == data.max():
        raise InputError("The scan has the same value everywhere; check the file.")
    return replace(image, data=data, channels=()), missing


def thinned(data: np.ndarray) -> np.ndarray:
    """An even sample of a volume, large enough for percentiles."""
    return data[sparsely(data.shape)]


def modality_of(image: Image) -> str:
    """Only CT has fat and air far below zero."""
    return "ct" if np.mean(thinned(image.data) < -40) > 0.005 else "mr"


def _line(image: Image, scale: Scale) -> tuple[float, float]:
    """The gain and offset that take the scan's values to the model's."""
    if scale.modality == "ct":
        return 1.0, 0.0
    sample = thinned(image.data).astype(float)
    low, top = np.percentile(sample, [scale.percentiles[0], 99.5]).tolist()
    foreground = sample[sample > low + 0.1 * (top - low)]
    high = float(np.percentile(foreground, scale.percentiles[1]) if foreground.size else image.data.max())
    gain = (scale.targets[1] - scale.targets[0]) / (high - low or 1)
    return gain, scale.targets[0] - gain * low


def _on_grid(image: Image, scale: Scale, grid: Grid, window: tuple[float, float]) -> np.ndarray:
    """Clipped before it is averaged, so that air or metal does not bleed into the tissue beside it.

    Voxels much finer than the grid's are first merged in whole blocks, so that no copy of the scan is made.
    """
    box, (gain, offset) = covering(image.grid, corners(grid), 1), _line(image, scale)
    data, source = image.data[box], image.grid[box]
    factors = np.clip(grid.spacing[0] / 2 // source.spacing, 1, source.shape).astype(int)
    merged = source.stepped((factors - 1) / 2, source.shape // factors, factors)
    total = np.zeros(merged.shape, np.float32, order="F" if abs(data.strides[0]) < abs(data.strides[2]) else "C")
    part = np.empty_like(total)
    for start in np.ndindex(*factors):
        part[:] = data[tuple(map(slice, start, merged.shape * factors, factors))]
        total += part.clip(*((end - offset) / gain for end in window), out=part)
    return resample(Image(total, merged), grid, fill=None).data * float(gain / factors.prod()) + offset


def standardised(image: Image, scale: Scale, grid: Grid) -> Image:
    """The scan on `grid`, in the model's units."""
    return Image(_on_grid(image, scale, grid, scale.window), grid)


def outline(image: Image, scale: Scale) -> Image:
    """A coarse map for registration, which changes little with the contrast phase.

    On CT, air is 0, fat 1, unenhanced soft tissue 2 and bone 3.3. In a scan that was clipped to a soft-tissue window,
    air is whatever lies at the lower end.
    """
    grid = upright(image.grid, OUTLINE_SPACING)
    if scale.modality == "ct":
        values = _on_grid(image, scale, grid, (-600, 600))
        air = min(max(-350, values.min() + 3), -110)
        levels = np.interp(values, [air, air + 3, -90, 20, 170, 300], [0, 1, 1, 2, 2.6, 3.3])
    else:
        levels = np.interp(_on_grid(image, scale, grid, MR_WINDOW), [25, 50, 300, 400], [0, 1, 2.8, 3.3])
    return Image(levels.astype(np.float32), grid)
