"""From intensities to grey levels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from probseg.compiled import kernel
from probseg.errors import InputError, warn
from probseg.texture.options import DEFAULT_LEVELS, MAX_LEVELS, MatrixOptions

SAMPLE = 1024  # voxels kept from each block, by which the spread of the bulk is judged
TAIL = 0.001  # the share at each end that is not the bulk
SLIVER = 0.25  # of a bin
FEWEST_JUDGED = 10  # so few voxels may well share a level


@dataclass(frozen=True)
class Binning:
    """`levels` equal bins over [low, high), numbered from 1. Values beyond either end join the outer bins."""

    low: float
    high: float
    levels: int
    width: float | None = None  # where the width was chosen, and not the number of levels

    def apply(self, values: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """The level of each value, and 0 where it is not finite or is outside `mask`."""
        scale, span = (1.0, self.width) if self.width else (float(self.levels), self.high - self.low or math.inf)
        inside = np.ones(values.shape, bool) if mask is None else np.array(mask, bool, order="C")
        out = np.empty(values.shape, np.uint16)
        exact = np.array(values, np.float64, order="C")
        _quantise(exact.ravel(), inside.ravel(), self.low, scale, span, self.levels, out.ravel())
        return out


@kernel
def _quantise(
    values: np.ndarray, inside: np.ndarray, low: float, scale: float, span: float, levels: int, out: np.ndarray
) -> None:
    for n in range(values.size):
        # Multiplying first keeps a whole number that lies on an edge exactly on it.
        position = min(max((values[n] - low) * scale / span, 0.0), levels - 1.0)
        out[n] = np.int32(position) + 1 if inside[n] & (abs(values[n]) < np.inf) else 0


@dataclass(frozen=True)
class Survey:
    """What binning must know of some voxels: the extremes, count and a sample of the finite ones."""

    lowest: float = math.inf
    highest: float = -math.inf
    count: int = 0
    skipped: int = 0
    sample: Any = ()


def survey(values: np.ndarray, mask: np.ndarray | None = None) -> Survey:
    chosen = values.ravel("K") if mask is None else values[mask]
    given = chosen.size
    if chosen.dtype.kind == "f":
        chosen = chosen[np.isfinite(chosen)]
    if not chosen.size:
        return Survey(skipped=given)
    sample = chosen[:: chosen.size // SAMPLE | 1].astype(float)
    return Survey(float(chosen.min()), float(chosen.max()), chosen.size, given - chosen.size, sample)


def combine(parts: Sequence[Survey]) -> Survey:
    """The survey of all `parts` together, which must hold a finite voxel."""
    count, skipped = sum(part.count for part in parts), sum(part.skipped for part in parts)
    if not count:
        raise InputError("There is no finite voxel to take texture from; check the image and the mask.")
    if skipped:
        warn(f"{skipped} voxels are not finite, and are treated as outside the mask.")
    sample = np.concatenate([part.sample for part in parts])
    return Survey(min(part.lowest for part in parts), max(part.highest for part in parts), count, skipped, sample)


def choose(options: MatrixOptions, found: Survey, floor: float | None = None) -> Binning:
    """The bins for the voxels surveyed. Without a range, those of fixed width start at `floor` if there is one."""
    low, high = options.range or (found.lowest, found.highest)
    if not (width := options.bin_width):
        return Binning(low, high, options.levels or DEFAULT_LEVELS)
    if options.binning == "pyradiomics":
        low -= low % width
    elif floor is not None and not options.range:
        low = floor
    spans = min((high - low) / width, 1e15)
    levels = math.ceil(spans - 1e-9) if options.range else math.floor(spans) + 1
    if levels > MAX_LEVELS:
        raise InputError(
            f"A bin width of {width:g} cuts {low:g} to {high:g} into {levels} levels, but the limit is {MAX_LEVELS}; "
            "choose a greater bin width, a narrower range or a number of levels."
        )
    if options.range and levels < 2:
        raise InputError(f"A bin width of {width:g} leaves one level from {low:g} to {high:g}; choose a smaller one.")
    return Binning(low, low + levels * width, levels, width)


class Complaint(NamedTuple):
    text: str  # the cause and the remedy
    grave: bool = True  # an error, and not just a warning


def _tells_apart(binning: Binning, found: Survey) -> bool:
    """Whether the voxels fill several levels, and not just because an edge cuts through a sliver of the range."""
    ends = np.clip([found.lowest, found.highest], binning.low, binning.high)
    first, last = binning.apply(ends)
    return bool(first < last and ends[1] - ends[0] >= SLIVER * (binning.high - binning.low) / binning.levels)


def complaint(binning: Binning, found: Survey, options: MatrixOptions) -> Complaint | None:
    """What is wrong, if the bins all but erase the differences between the voxels surveyed."""
    if found.count < FEWEST_JUDGED or found.lowest == found.highest:
        return None
    sample = np.sort(found.sample)
    tail = int(TAIL * sample.size)
    low, high = sample[tail], sample[-1 - tail]
    if low == high:
        low, high = found.lowest, found.highest
    width = (binning.high - binning.low) / binning.levels
    if min(high, binning.high) - max(low, binning.low) >= width * (1 - 1e-9):
        return None
    if options.range and (high - low >= width or not binning.width):
        cause = f"the range {binning.low:g} to {binning.high:g} in {binning.levels} levels"
        remedy = "choose a range that fits them, or give a mask round what matters"
    elif binning.width:
        cause, remedy = f"a bin width of {binning.width:g}", "choose a smaller bin width, or a number of levels"
    else:
        cause, remedy = f"outliers that stretch the range to {binning.low:g} to {binning.high:g}", "give a range"
    text = f"Nearly all intensities lie from {low:g} to {high:g}, and almost no levels are left by {cause}; {remedy}."
    # A range is fixed to compare scans, and some of them will be even, or hold one small bright object.
    return Complaint(text, grave=not (options.range and _tells_apart(binning, found)))
