"""A stripped brain scan with a known truth: the ICBM152 template's anatomy, with noise and shading."""

from functools import cache

import numpy as np

from probseg import io
from probseg.errors import InputError
from probseg.io.icbm152 import icbm152_file
from probseg.space import Image, LabelMap, bounding_box
from probseg.space.resample import grid_at, resample

NAMES = {1: "GM", 2: "WM", 3: "CSF"}
MEANS = {"t1": (740, 1000, 300), "t2": (520, 390, 1000), "pd": (860, 720, 1000)}


@cache
def _fractions(spacing: float) -> Image:
    """The template's probabilities, sharpened so that most voxels hold one tissue, as in one person's brain."""
    t1, *solid = (io.load(icbm152_file(kind)) for kind in ("t1", "gm", "wm"))
    box = bounding_box(t1.data > 0, 8)
    brain = t1.data[box] > 0
    grey, white = (each.data[box][brain].astype(np.float32) / np.float32(each.data.max()) for each in solid)
    sharp = np.square(np.square(np.square([grey, white, 1.3 * np.maximum(1 - grey - white, 0)])))
    volumes = np.zeros((*brain.shape, 3), np.float32)
    volumes[brain] = (sharp / sharp.sum(0)).T
    fine = Image(volumes, t1.grid[box], tuple(NAMES.values()))
    return fine if spacing == 1 else resample(fine, grid_at(fine.grid, spacing))


def brain_phantom(
    seed: int = 0,
    *,
    contrast: str | tuple[float, float, float] = "t1",
    noise: float = 0.03,
    shading: float = 0.2,
    spacing: float = 1.0,
) -> tuple[Image, LabelMap]:
    """A scan that is 0 outside the brain, and the tissue that fills most of each voxel.

    Args:
        seed: Draws the noise and the shading; the anatomy is always the same.
        contrast: "t1", "t2", "pd", or the intensities of pure GM, WM and CSF.
        noise: The deviation of the Rician noise, as a share of the brightest tissue.
        shading: The range over the brain of a smooth field round 1.
        spacing: The voxel size in millimetres.
    """
    means = MEANS.get(contrast) if isinstance(contrast, str) else contrast
    if means is None:
        raise InputError(f"There is no contrast {contrast!r}; choose from {', '.join(MEANS)}.")
    rng, fractions = np.random.default_rng(seed), _fractions(spacing)
    brain = fractions.data.sum(-1) > 0.5
    shares = fractions.data[brain]
    places = np.argwhere(brain).astype(np.float32) * spacing
    waves = np.cos(places @ rng.normal(0, 1 / 90, (3, 3)).astype(np.float32) + rng.uniform(0, 7, 3)).sum(1)
    field = 1 + shading * ((waves - waves.min()) / np.ptp(waves) - 0.5)
    real, imaginary = noise * max(means) * rng.standard_normal((2, len(field)), np.float32)
    values, labels = np.zeros(brain.shape, np.float32), np.zeros(brain.shape, np.uint8)
    values[brain] = np.hypot(shares @ means / shares.sum(1) * field + real, imaginary)
    labels[brain] = 1 + shares.argmax(1)
    return Image(values, fractions.grid), LabelMap(labels, fractions.grid, NAMES)
