"""Images at the resolutions where they are compared, and the rule that pairs their channels."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from probseg.space import Grid, Image, as_image
from probseg.space.resample import grid_at, resample, smooth

SEEN = "<seen>"
"""A last channel of this name says how much of each voxel was seen; the others are already multiplied by it."""


@dataclass(frozen=True, eq=False)
class Level:
    """Finite `values` (channels last), and how much of each voxel the scan has `seen`, from 0 to 1."""

    values: np.ndarray
    seen: np.ndarray
    grid: Grid

    def stacked(self, *more: np.ndarray) -> Image:
        """The values, then any `more` channels, then `seen`: everything that one interpolation should fetch."""
        return as_image(np.concatenate([self.values, *more, self.seen[..., None]], axis=-1), self.grid)


def with_seen(image: Image) -> Image:
    """`image` with 0 for what is not finite, and a last channel that is 1 elsewhere. Averages of it stay linear.

    One that has this channel already is returned as it is, so a template can be shrunk once for many registrations.
    """
    if SEEN in image.channels:
        return image
    values = image.data.reshape(*image.grid.shape, -1)
    data = np.ones((*image.grid.shape, values.shape[-1] + 1), np.float32)
    data[..., :-1] = values
    data.reshape(-1, data.shape[-1])[np.flatnonzero(~np.isfinite(data)) // data.shape[-1]] = 0
    return Image(data, image.grid, (*(image.channels or ("",)), SEEN))


def pyramid(image: Image, spacings: Iterable[float], blur: float) -> dict[float, Level]:
    """A level per spacing, blurred by `blur` times that spacing. Unseen voxels take no part in any average."""
    current, levels = with_seen(image), {}
    for spacing in sorted(set(spacings)):
        current = resample(current, grid_at(image.grid, spacing), fill=None)
        sums = smooth(current, blur * spacing).data
        values = sums[..., :-1] / np.maximum(sums[..., -1:], 1e-6)
        levels[spacing] = Level(values, np.clip(2 * current.data[..., -1] - 1, 0, 1), current.grid)
    return levels


def partners(image: Image, template: Image) -> list[list[int]]:
    """For each channel of the image, the template's channels that may explain it: its namesake, or else all."""
    own, names = ([name for name in each.channels if name != SEEN] or [""] for each in (image, template))
    return [[names.index(name)] if name in names else list(range(len(names))) for name in own]


def gradient(values: np.ndarray) -> np.ndarray:
    """Central differences along the first three axes, which become a new last axis; 0 across a single slice."""
    out = np.zeros((*values.shape, 3), np.float32)
    for axis in range(3):
        if values.shape[axis] > 1:
            out[..., axis] = np.gradient(values, axis=axis)
    return out
