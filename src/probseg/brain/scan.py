"""The masked voxels in the form that the fit works on, and the way back to the input's grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from probseg.errors import InputError
from probseg.space import Grid, Image, align, bounding_box, canonical

FEWEST_VOXELS = 500


def upright(image: Image) -> Image:
    """A view whose axes run to the top, front and right, so that no result depends on how a file stores them.

    In this order the usual NIfTI file is contiguous in memory.
    """
    turned = canonical(image)
    return Image(turned.data.T, turned.grid.transposed((2, 1, 0)))


@dataclass(frozen=True, eq=False)
class Channel:
    """One image's `values`, (intensity - `offset`) / `scale` inside the mask and 0 outside it."""

    values: np.ndarray
    offset: float
    scale: float


@dataclass(frozen=True, eq=False)
class Scan:
    """The `box` round the mask, cut from the `upright` form (`whole`) of the input's grid (`source`).

    Attributes:
        mask: The voxels to fit and classify, which never include those of the `lesion`.
        repaired: How many voxels were not finite, or absurd, and took their neighbours' value.
        dropped: How many such voxels had no sound neighbour, and left the mask.
    """

    source: Grid
    whole: Grid
    box: tuple[slice, ...]
    grid: Grid
    mask: np.ndarray
    lesion: np.ndarray | None
    channels: tuple[Channel, ...]
    repaired: int = 0
    dropped: int = 0

    def restored(self, data: np.ndarray, channels: tuple[str, ...] = ()) -> Image:
        """`data`, which lies on `whole` with any channels first, as an image on the input's grid."""
        return align(Image(np.moveaxis(data, 0, -1) if channels else data, self.whole, channels), self.source)

    @property
    def brain(self) -> np.ndarray:
        return self.mask if self.lesion is None else self.mask | self.lesion

    @cached_property
    def centre(self) -> np.ndarray:
        """The index of the mask's centre of mass. Unlike the box, it hardly ever moves when a few voxels change."""
        plane = self.mask.sum(0)
        counts = (np.array([np.count_nonzero(each) for each in self.mask]), plane.sum(1), plane.sum(0))
        return np.array([round(np.average(np.arange(len(each)), weights=each)) for each in counts])

    @cached_property
    def covered(self) -> np.ndarray:
        """The voxels of the mask at which every further channel has data."""
        covered = self.mask
        for channel in self.channels[1:]:
            covered = covered & (channel.values != 0)
        return covered


def _places(marked: np.ndarray) -> np.ndarray:
    return np.column_stack(np.unravel_index(np.flatnonzero(marked), marked.shape))


def _sum_around(volume: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Over the 3 x 3 x 3 voxels round each of the `places` (n x 3)."""
    sums = np.zeros(len(places))
    for step in product((-1, 0, 1), repeat=3):
        sums += volume[tuple(np.clip(places + step, 0, np.subtract(volume.shape, 1)).T)]
    return sums


def _scaled(data: np.ndarray, mask: np.ndarray, what: str) -> tuple[Channel, np.ndarray]:
    """The channel, and its unsound voxels: not finite, far outside the range, or negative and scattered."""
    rows = data[mask]
    sample = rows[:: 1 + len(rows) // 100_000].astype(float)
    sample = sample[np.isfinite(sample)]
    least, low, high = np.percentile(sample, [0.5, 10, 99]) if sample.size else (0, 0, 0)
    if not high > low:
        raise InputError(f"The {what} is constant or not finite inside the mask; check the file and the mask.")
    # A field multiplies intensities that count from zero, which those of a standardised image do not.
    offset = float(least) if low < 0 else 0.0
    scale = float(high - offset)
    values = np.zeros(mask.shape, np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        values[mask] = (rows - np.float64(offset)) / scale
    unsound = ~((values >= -1) & (values <= 1 + max(3 * (high - low) / scale, 1)))
    values[unsound] = 0
    if not offset and len(places := _places(negative := values < 0)):
        crowded = 2 * _sum_around(negative, places) > _sum_around(mask, places)
        if crowded.mean() < 0.02:  # otherwise some tissue is negative
            unsound[negative], values[negative] = True, 0
    return Channel(values, offset, scale), unsound


def _repair(values: np.ndarray, unsound: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Give unsound voxels the mean of their sound neighbours, in place. Returns the indices of those with none."""
    places = _places(unsound)
    counts = _sum_around(mask & ~unsound, places)
    values[tuple(places.T)] = _sum_around(values, places) / np.maximum(counts, 1)
    return places[counts == 0]


def _require_enough(mask: np.ndarray) -> None:
    if (count := np.count_nonzero(mask)) < FEWEST_VOXELS:
        raise InputError(
            f"The mask leaves {count} usable voxels, and three tissues need at least {FEWEST_VOXELS}; "
            "give a mask of the whole brain."
        )


def _further(data: np.ndarray, mask: np.ndarray, what: str) -> tuple[Channel, np.ndarray]:
    """A further channel, 0 where it has no data (as beyond its own field of view), and its repaired voxels."""
    seen = mask & (data != 0)
    if 2 * np.count_nonzero(seen & np.isfinite(data)) < np.count_nonzero(mask):
        raise InputError(f"The {what} is 0 or not finite in most of the brain; register it to the scan, or omit it.")
    channel, unsound = _scaled(data, seen, what)
    unsound[tuple(_repair(channel.values, unsound, seen).T)] = False
    return channel, unsound


def prepare(images: Sequence[Image], mask: np.ndarray, lesion: np.ndarray | None = None) -> Scan:
    """The voxels in `mask` of `images`, which share a grid."""
    whole = upright(Image(mask if lesion is None else mask | lesion, images[0].grid))
    box = bounding_box(whole.data)
    inside = np.array(whole.data[box], order="C")
    if lesion is not None:
        lesion = upright(Image(lesion, images[0].grid)).data[box]
        inside &= ~lesion
    _require_enough(inside)
    first, unsound = _scaled(upright(images[0]).data[box], inside, "scan")
    lost = _repair(first.values, unsound, inside)
    inside[tuple(lost.T)] = False
    _require_enough(inside)
    channels = [first]
    for number, image in enumerate(images[1:], 1):
        channel, mended = _further(upright(image).data[box], inside, f"channel {number}")
        unsound |= mended
        channels.append(channel)
    repaired = int(np.count_nonzero(unsound)) - len(lost)
    return Scan(images[0].grid, whole.grid, box, whole.grid[box], inside, lesion, tuple(channels), repaired, len(lost))
