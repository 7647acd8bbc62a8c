"""All that is settled before the first block of a map is computed, and the computing of one block."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from probseg import io
from probseg.errors import InputError, warn
from probseg.parallel import blocks, map_threads
from probseg.segmentation import provenance
from probseg.space import Grid, Image, bounding_box
from probseg.texture.binning import Binning, Survey, choose, combine, complaint, survey
from probseg.texture.bundles import most_pairs
from probseg.texture.formulas import recipe
from probseg.texture.geometry import as_zyx, window
from probseg.texture.options import MapOptions
from probseg.texture.sweep import Window, sweep

Box = tuple[slice, ...]

BLOCK_VOXELS = 1 << 17
LONGEST_ROW = 1024


@dataclass(frozen=True)
class Plan:
    """Arrays and boxes here are ordered (z, y, x), and maps (feature, z, y, x)."""

    options: MapOptions
    binning: Binning
    window: Window

    def fill(self, values: np.ndarray, mask: np.ndarray | None, box: Box, out: np.ndarray, origin: Any = 0) -> None:
        """Write the maps of `box` into the zeros of `out`, whose first voxel is the voxel `origin` of `values`."""
        start, stop = np.array([(part.start, part.stop) for part in box]).T
        if mask is not None:
            if not mask[box].any():
                return
            start, stop = start + np.array([(part.start, part.stop) for part in bounding_box(mask[box])]).T
        first = np.maximum(start - self.window.radius, 0)
        read = tuple(map(slice, first, stop + self.window.radius))
        levels = self.binning.apply(values[read], None if mask is None else mask[read])
        sweep(levels, start - first, stop - start, self.window, out, start - origin)

    def compute(self, values: np.ndarray, mask: np.ndarray | None, box: Box) -> np.ndarray:
        """The maps of `box` alone."""
        out = np.zeros((len(self.options.features), *(part.stop - part.start for part in box)), np.float32)
        self.fill(values, mask, box, out, [part.start for part in box])
        return out

    def record(self, features: tuple[str, ...]) -> dict[str, Any]:
        """How the maps of `features` were made. Its options, with the range now fixed, give these bins on any image."""
        bins = self.binning
        fixed: dict[str, Any] = {"features": features, "binning": "ibsi", "levels": None if bins.width else bins.levels}
        # A constant image has no range, and any that starts at its value puts it in the first bin.
        fixed["range"] = (bins.low, bins.high if bins.high > bins.low else bins.low + 1)
        return provenance("texture maps", self.options.model_copy(update=fixed))


def block_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """Whole rows where they are not very long, and enough of them that each is a run of a NIfTI file."""
    length = min(shape[2], LONGEST_ROW)
    height = min(shape[1], 16 * max(1, BLOCK_VOXELS // (16 * length * min(shape[0], 4))))
    return min(shape[0], 4 * max(1, BLOCK_VOXELS // (4 * length * height))), height, length


def boxes(shape: tuple[int, ...]) -> list[Box]:
    cuts = [[slice(*run) for run in blocks(*axis)] for axis in zip(shape, block_shape(shape), strict=True)]
    return list(product(*cuts))


def make_plan(options: MapOptions, grid: Grid, parts: list[Survey] | None) -> Plan:
    """`parts` survey the voxels in the mask. They may be left out only if the options fix the range."""
    found = Survey() if parts is None else combine(parts)
    binning = choose(options, found)
    if problem := complaint(binning, found, options):
        if problem.grave:
            raise InputError(problem.text)
        warn(problem.text)
    radius, offsets = window(options, grid)
    merged = options.aggregate == "merged"
    tables = recipe(options.features, binning.levels, options.symmetric, most_pairs(radius, offsets, merged))
    return Plan(options, binning, Window(radius, offsets, merged, tables, _lone(options, binning.levels)))


def _lone(options: MapOptions, levels: int) -> np.ndarray:
    """Per level, the features of a voxel paired with itself, which are those of a flat window; for level 0, zeros."""
    none, count = np.zeros(3, np.int64), len(options.features)
    tables = recipe(options.features, levels, options.symmetric)
    itself = Window(none, none[None], True, tables, np.zeros((levels + 1, count), np.float32))
    out = np.zeros((count, 1, levels + 1, 1), np.float32)
    sweep(np.arange(levels + 1).reshape(1, -1, 1), none, np.array(out.shape[1:]), itself, out, none)
    return out[:, 0, :, 0].T.copy()


def _luma(colours: np.ndarray) -> np.ndarray:
    red, green, blue = (colours[..., channel] for channel in range(3))
    if np.array_equal(red, green) and np.array_equal(blue, green):
        return green
    warn("The image is in colour, so texture is taken from its brightness, 0.299 R + 0.587 G + 0.114 B.")
    luma = colours[..., :3] @ np.array([299.0, 587.0, 114.0]) / 1000
    return luma if colours.dtype.kind == "f" else np.floor(luma + 0.5)


def one_channel(source: io.Source) -> Image:
    """The image without a channel axis. A colour photograph gives its luma."""
    image = io.load(source)
    if len(image.channels) == 1 or image.channels == ("L", "A"):
        return replace(image, data=image.data[..., 0], channels=())
    if image.channels in (("R", "G", "B"), ("R", "G", "B", "A")):
        return replace(image, data=_luma(image.data), channels=())
    if image.channels:
        raise InputError(
            f"Texture is taken from one channel, but the image has {', '.join(image.channels)}; "
            "write one channel to a file of its own, or pass image.channel(name)."
        )
    return image


def prepare(source: io.Source, mask: io.Source | None, options: MapOptions) -> tuple[Image, Any, Plan]:
    """The image, its mask as (z, y, x) or None, and the plan."""
    image = one_channel(source)
    window(options, image.grid)
    values = as_zyx(image.data)
    inside = None if mask is None else as_zyx(io.load_mask(mask, image))
    parts = map_threads(lambda box: survey(values[box], None if inside is None else inside[box]), boxes(values.shape))
    return image, inside, make_plan(options, image.grid, parts)
