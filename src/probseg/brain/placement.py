"""Finding a brain template's place in a masked scan, whatever its contrast, size or stated orientation."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations, product

import numpy as np

from probseg.atlas import Registration, Search, centre_of_mass, register
from probseg.segmentation import Flag
from probseg.space import Grid, Image, bounding_box, canonical
from probseg.space.resample import grid_at, mapped_indices, resample, smooth

SURE = 0.7
"""A registration this good is not worth repeating from other starts."""
POOR = 0.58
"""Real brains correlate with the template by 0.74 to 0.9, and back to front by up to 0.52."""
SMALLEST_ML = 200.0
"""Less of a brain than this fits somewhere in the template by chance."""
ENLARGED = 1.08
"""The template is this much larger, along each axis, than a typical adult brain."""

TURNED = Flag(
    "orientation",
    "The brain does not lie as the scan's header says, so left and right cannot be trusted; check the header.",
)


def pitched(degrees: float) -> np.ndarray:
    """A nod of the head, the one rotation that varies much between scans."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])


def quarter_turns() -> list[np.ndarray]:
    """The 24 ways in which a header can misname the axes, apart from swapping left and right."""
    turns = [np.diag(signs)[list(order)] for order in permutations(range(3)) for signs in product((1, -1), repeat=3)]
    return [turn for turn in turns if np.linalg.det(turn) > 0]


def joining(linear: np.ndarray, here: np.ndarray, there: np.ndarray) -> np.ndarray:
    """The 4 x 4 matrix with this linear part that takes the point `here` to `there`."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = linear, there - linear @ here
    return matrix


def is_turned(registration: Registration) -> bool:
    """Whether the template's front or top lies nearer to another of the scan's axes than to its own."""
    linear = registration.transform.matrix[:3, :3]
    return bool((np.diag(linear) < 0.6 * np.linalg.norm(linear, axis=1)).any())


def roomy_grid(grid: Grid, spacing: float) -> Grid:
    """`grid` at another spacing, with 12 mm more on every side, so that a brain cut to its box has an outline."""
    coarse, margin = grid_at(grid, spacing), round(12 / spacing)
    return coarse.stepped(-margin, np.add(coarse.shape, 2 * margin))


def coarse_brain(image: Image, mask: np.ndarray, spacing: float) -> Image:
    """Two channels on an upright grid round the mask: the share of "brain", and "intensity" times that share.

    Intensity runs from 0 to 1 between the brain's 1st and 99th percentiles, so no unit or hot voxel matters.
    """
    box = bounding_box(mask)
    values, inside = image.data[box], mask[box] & np.isfinite(image.data[box])
    low, high = np.percentile(values[inside], [1, 99]).astype(np.float32) if inside.any() else (0, 1)
    scaled = np.where(inside, (np.clip(values, low, high, dtype=np.float32) - low) / ((high - low) or 1), 0)
    brain, intensity = (canonical(Image(each, image.grid[box])) for each in (inside, scaled))
    grid = roomy_grid(brain.grid, spacing)
    return Image(np.stack([resample(each, grid).data for each in (brain, intensity)], -1), grid, ("brain", "intensity"))


def local_level(sums: Image, grid: Grid, sigma: float) -> np.ndarray:
    """On `grid`, the ratio of the two channels of `sums` after a wide blur. Far from both, their overall ratio."""
    coarse = resample(sums, grid_at(sums.grid, 8.0), fill=None)
    blurred = smooth(coarse, sigma).data + 1e-3 * coarse.data.mean(axis=(0, 1, 2)) + 1e-20
    return resample(Image(blurred[..., 0] / blurred[..., 1], coarse.grid), grid, fill=None).data


def _interior(brain: Image) -> Image:
    """The intensity without its widest shading, and unseen outside the mask, which may be tight or generous."""
    share, intensity = brain.channel("brain"), brain.channel("intensity")
    level = local_level(replace(brain, data=brain.data[..., ::-1]), brain.grid, 30.0)
    return Image(np.where(share > 0.9, (intensity / np.maximum(share, 0.9) + 0.2) / (level + 0.2), np.nan), brain.grid)


def _offsets(tissues: Image) -> np.ndarray:
    """Places in the template, 25 mm apart, where the centre of part of a brain could lie."""
    inside = resample(tissues, grid_at(tissues.grid, 25.0))
    return mapped_indices(inside.grid, inside.grid.affine)[inside.data.sum(axis=-1).ravel() > 0.9]


def place(brain: Image, tissues: Image) -> Registration:
    """Register tissue maps to a `coarse_brain`, deformably if it is whole.

    Any blob's outline fits well, so `quality` is that of the interior alone. If it is low, the header may misname the
    axes or the mask may hold only part of a brain. Both are tried.
    """
    tissues = resample(tissues, grid_at(tissues.grid, 4.0))
    whole = tissues.data.sum(axis=-1, keepdims=True)
    outlined = Image(np.concatenate([whole, tissues.data], axis=-1), tissues.grid, ("brain", *tissues.channels))
    inner, intensity = replace(tissues, data=np.where(whole > 0.01, tissues.data, np.nan)), _interior(brain)
    brain = resample(brain, grid_at(brain.grid, 4.0))
    size = (whole.sum() * tissues.grid.voxel_size / (brain.channel("brain").sum() * brain.grid.voxel_size)) ** (1 / 3)
    here, there = centre_of_mass(brain), centre_of_mass(outlined)

    def as_whole(turns: Sequence[np.ndarray]) -> Registration:
        rough = register(brain, outlined, Search((10.0,)), starts=[joining(size * turn, here, there) for turn in turns])
        return register(intensity, inner, Search((4.0,), stiffness=5.0), starts=[rough.transform.matrix])

    def better(other: Registration, found: Registration) -> bool:
        return other.quality > max(found.quality + 0.05, POOR)

    found = as_whole([pitched(degrees) for degrees in (0, -25, 25)])
    if found.quality < SURE:
        turned = as_whole(quarter_turns())
        found = turned if better(turned, found) else found
    if found.quality < SURE and size > 1.2:
        starts = [joining(ENLARGED * np.eye(3), here, offset) for offset in _offsets(tissues)]
        part = register(intensity, inner, Search((8.0, 4.0), stiffness=2.0), starts=starts)
        if better(part, found):
            return part
    warped = register(brain, outlined, Search((6.0,), (4.0,), warp_steps=6), starts=[found.transform.matrix])
    return replace(warped, quality=found.quality)
