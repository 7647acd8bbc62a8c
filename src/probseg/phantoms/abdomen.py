"""Labelled CT abdomens made of ellipsoids. Each seed is another patient."""

from typing import NamedTuple

import numpy as np

from probseg.space import Grid, Image, LabelMap
from probseg.space.resample import blurred, resample

NAMES = {0: "background", 1: "liver", 2: "spleen", 3: "kidney_right", 4: "kidney_left", 5: "tumour"}
LIVER, TUMOUR = 1, 5
WIDTH, DEPTH = 320.0, 240.0


class Part(NamedTuple):
    """An ellipsoid in RAS millimetres. Its `density` in Hounsfield units rises by `uptake` with contrast."""

    centre: tuple[float, float, float]
    radii: tuple[float, float, float]
    density: float
    uptake: float = 0
    label: int = 0


PARTS = (  # later parts cover earlier ones
    Part((0, 0, 0), (146, 106, 9000), -100),  # fat under the skin
    Part((0, 0, 0), (134, 94, 9000), 45, 10),  # the wall's muscle
    Part((0, 0, 0), (122, 82, 9000), -95),
    Part((58, 0, 150), (62, 76, 125), -850),  # lungs
    Part((-58, 0, 150), (62, 76, 125), -850),
    Part((-12, 28, 125), (46, 40, 44), 40, 130),  # heart
    Part((45, 38, -150), (26, 24, 70), 25, 30),  # bowel
    Part((-35, 42, -120), (44, 24, 46), 25, 30),
    Part((82, -22, -215), (14, 46, 48), 450),  # hips
    Part((-82, -22, -215), (14, 46, 48), 450),
    Part((58, 6, 22), (60, 66, 58), 55, 50, LIVER),
    Part((4, 42, 38), (54, 28, 26), 55, 50, LIVER),
    Part((-58, 30, 2), (30, 28, 34), 10),  # stomach
    Part((-80, -30, 26), (28, 32, 40), 45, 75, 2),
    Part((58, -38, -72), (24, 23, 42), 30, 140, 3),
    Part((-58, -36, -58), (24, 23, 42), 30, 140, 4),
    Part((-12, -18, 0), (10, 10, 9000), 40, 160),  # aorta
    Part((0, -54, 0), (19, 19, 9000), 350),  # spine
)


def abdomen_phantom(
    seed: int = 0,
    *,
    spacing: float = 3.0,
    heights: tuple[float, float] = (-130.0, 110.0),
    enhancement: float = 1.0,
    tumours: int = 0,
) -> tuple[Image, LabelMap]:
    """A noisy scan in Hounsfield units, and its liver, spleen, kidneys and liver tumours.

    Args:
        heights: The field of view along the body in millimetres. The organs lie between about -120 and 90.
        enhancement: The strength of the contrast agent; 0 is a plain scan.
        tumours: How many dark, mottled tumours of 24 to 34 mm the liver holds.
    """
    rng = np.random.default_rng(seed)
    extent = np.array([WIDTH, DEPTH, heights[1] - heights[0]])
    shape = tuple(np.ceil(extent / spacing).astype(int))
    affine = np.diag([spacing, spacing, spacing, 1.0])
    affine[:3, 3] = -WIDTH / 2, -DEPTH / 2, heights[0]
    grid, build = Grid(shape, affine), rng.uniform(0.9, 1.05, 3)
    axes = np.ix_(*[(affine[axis, 3] + spacing * np.arange(shape[axis])) / build[axis] for axis in range(3)])

    def ellipsoid(centre: np.ndarray, radii: np.ndarray) -> np.ndarray:
        x, y, z = (((axis - at) / radius) ** 2 for axis, at, radius in zip(axes, centre, radii, strict=True))
        return x + y + z < 1

    density, labels = np.full(shape, -1000, np.float32), np.zeros(shape, np.uint8)
    for part in PARTS:
        varies = part.radii[2] < 1000
        inside = ellipsoid(part.centre + varies * rng.normal(0, 3, 3), part.radii * rng.normal(1, 0.05 * varies, 3))
        density[inside] = part.density + part.uptake * enhancement * rng.uniform(0.85, 1.15)
        labels[inside] = part.label
    coarse = grid[::2, ::2, ::2]
    mottle = resample(Image(rng.standard_normal(coarse.shape, np.float32), coarse), grid, fill=None).data
    for turn in rng.uniform(0, 7) + 2.4 * np.arange(tumours):
        centre = np.array([62, 6 + 32 * np.cos(turn), 22 + 26 * np.sin(turn)]) + rng.uniform(-1, 1, 3) * (16, 4, 4)
        inside = ellipsoid(centre, rng.uniform(12, 17, 3)) & (labels == LIVER)
        density[inside] += 18 * mottle[inside] - 40
        labels[inside] = TUMOUR
    scan = blurred(density, grid, 1.2) + 9 * rng.standard_normal(shape, np.float32)
    names = {value: name for value, name in NAMES.items() if tumours or value != TUMOUR}
    return Image(np.rint(scan).astype(np.int16), grid), LabelMap(labels, grid, names)
