"""Any stored photograph as the 8-bit RGB that the models know."""

from dataclasses import replace

import numpy as np

from probseg.errors import InputError
from probseg.io import Source, load
from probseg.io.sources import has_grid
from probseg.space import Grid, Image

SMALLEST_SIDE = 16


def load_picture(source: Source) -> Image:
    """`load`, where a bare array's last axis of 3 or 4 holds its colours."""
    coloured = not has_grid(source) and np.ndim(source) == 3 and np.shape(source)[2] in (3, 4)
    return load(source, channel_axis=-1 if coloured else None)


def read_photograph(source: Source, pixel_mm: float | None = None) -> Image:
    """A 2-D colour or grey image. A bare array is (row, column) or (row, column, RGB)."""
    image = load_picture(source)
    if image.grid.shape[2:] == (1,):  # as DICOM stores a photograph, with its first axis across the picture
        flat = Grid.regular(image.grid.shape[1::-1])
        image = replace(image, data=image.data[:, :, 0].swapaxes(0, 1), grid=flat)
    if image.grid.ndim != 2 or len(image.channels) > 4:
        raise InputError(f"Skin segmentation needs a colour or grey photograph, not a volume ({image.grid}).")
    if min(image.grid.shape) < SMALLEST_SIDE:
        raise InputError(f"The photograph ({image.grid}) is too small; each side needs {SMALLEST_SIDE} pixels or more.")
    return image if pixel_mm is None else load(image, spacing=pixel_mm)


def eight_bit(image: Image) -> np.ndarray:
    """Contiguous RGB bytes. For other types, white is the least of 1, 255, 1023, 4095, ... that holds the values."""
    data = image.data if image.channels else image.data[..., None]
    data = data[..., :3] if data.shape[2] >= 3 else data[..., [0, 0, 0]]
    if data.dtype == np.uint8:
        return np.ascontiguousarray(data)
    low, high = float(data.min()), float(data.max())
    if not (np.isfinite([low, high]).all() and low >= -0.1 * high):
        raise InputError(f"The photograph's values run from {low:g} to {high:g}; give finite ones that start at 0.")
    white = next((level for level in (1, 255, 1023, 4095, 16383, 65535) if high <= 1.1 * level), high)
    return np.ascontiguousarray((data.astype(np.float32) * (255 / white)).round().clip(0, 255), np.uint8)
