"""From a registered template, good to a few millimetres, to the outline that the scan's intensities show."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from probseg.brain.head import NO_BRAIN
from probseg.brain.morphology import closed, dilated, eroded, filled, largest_part, spanned
from probseg.brain.placement import local_level
from probseg.errors import InputError
from probseg.space import Image, as_image
from probseg.space.resample import blurred

SPACING = 1.5
"""Of the isotropic grid that `outline` works on, in millimetres."""
DEEP = 10.0
"""What lies this many millimetres inside the template is brain, however it looks: ventricles and lesions."""
SCALP = 4.5
"""What lies this near the air, and clear of the template, is not brain."""
BRIDGE = 2.6
"""The half-width of the thickest link (dura, nerves, sinuses) that is cut between brain and head."""
SULCUS = 7.5
"""The half-width of the widest sulcus that is closed over; twice this under the vault, which has no ridges."""


@dataclass(frozen=True)
class Brightness:
    """The intensity of each tissue, in any contrast."""

    gm: float
    wm: float
    csf: float

    @property
    def window(self) -> tuple[float, float]:
        """Where the brain lies: above bone, air and dark CSF, and below fat."""
        darker = min(self.gm, self.wm)
        floor = self.csf if self.csf < darker else 0.0
        return (darker + floor) / 2, 1.3 * max(self.gm, self.wm, self.csf)


def _levels(values: np.ndarray, tissues: np.ndarray, typical: float) -> Brightness:
    """From rows of deep voxels. What is far from the brain's `typical` intensity is fluid, whatever the template says.

    The template's CSF is mostly misplaced GM, so CSF is read from the far tail.
    """
    solid = (values > 0.55 * typical) & (values < 1.8 * typical)
    if not solid.any():
        raise InputError(NO_BRAIN)
    gm, wm = (float(np.median(values[solid][share >= np.percentile(share, 80)])) for share in tissues[solid].T[:2])
    wet = values[tissues[:, 2] >= np.percentile(tissues[:, 2], 97)]
    return Brightness(gm, wm, float(np.percentile(wet, 20 if gm < wm else 80)))


def _unshaded(head: Image, tissues: Image, brain: np.ndarray, deep: np.ndarray) -> tuple[np.ndarray, Brightness]:
    """Divided by a wide local ratio of the solid tissue's intensity to what the template expects."""
    every = (slice(None, None, 2),) * 3
    values, shares, grid = head.data[every], tissues.data[every], head.grid[every]
    brain, deep, field = brain[every], deep[every], np.ones(grid.shape, np.float32)
    for _ in range(4):
        even = values / field
        typical = float(np.median(even[brain]))
        levels = _levels(even[deep], shares[deep], typical)
        low, high = sorted((levels.gm, levels.wm))
        solid = brain & (even > 0.75 * low) & (even < 1.3 * high)
        expected = levels.gm + (levels.wm - levels.gm) * shares[..., 1]
        sums = as_image(np.stack([values * solid, expected * solid], axis=-1), grid)
        field = local_level(sums, grid, 18.0)
    return head.data / local_level(sums, head.grid, 18.0), _levels((values / field)[deep], shares[deep], typical)


def _flood(
    brain: np.ndarray, other: np.ndarray, terraces: Iterable[np.ndarray], steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Grow two regions against each other, `steps` voxels into each of the terraces in turn."""
    for terrace in terraces:
        free = terrace & ~brain & ~other
        for _ in range(steps):
            other = other | (dilated(other, 1) & free)
            free &= ~other
            brain = brain | (dilated(brain, 1) & free)
            free &= ~brain
    return brain, other


def outline(head: Image, tissues: Image, zones: Image) -> tuple[np.ndarray, Brightness]:
    """The brain with its ventricles and sulci. The template's `tissues` and `zones` lie on the grid of `head`.

    Brain and head are flooded from seeds, through bright voxels first, so that they meet in the dark bone between.
    """
    expected = tissues.channel("GM") + tissues.channel("WM") + tissues.channel("CSF") > 0.5
    possible, deep = zones.channel("possible") > 0.5, eroded(expected, DEEP / SPACING)
    if np.count_nonzero(deep) < 1000:
        raise InputError(NO_BRAIN)
    values, levels = _unshaded(head, tissues, expected, deep)
    low, high = levels.window
    firm = (values > (low + min(levels.gm, levels.wm)) / 2) & (values < high) & expected & possible
    core = largest_part(eroded(firm | deep, BRIDGE / SPACING) | deep)
    skin = ~eroded(spanned(values > low), SCALP / SPACING) & ~dilated(expected, 3)
    other = ((values > low) & (skin | ~possible)) | ((values > high) & ~eroded(expected, 2))
    terraces = (values > floor for floor in np.linspace((levels.gm + levels.wm) / 2, low, 5).tolist())
    solid, other = _flood(core, other & ~core, terraces, 4)

    def rounded(mask: np.ndarray, sigma: float) -> np.ndarray:
        return blurred(mask, head.grid, sigma) > 0.5

    vault = zones.channel("vault") > 0.5
    brain = rounded(filled(closed(solid, SULCUS / SPACING) | (closed(solid, 2 * SULCUS / SPACING) & vault)), 3.0)
    brain |= dilated(solid & brain, 1) & solid  # the crowns of gyri that rounding took
    if levels.csf > levels.gm:  # bright CSF was flooded already, and with it the voxels that it shares with bone
        return largest_part(eroded(brain, 1)), levels
    fluid = (values > 0.7 * levels.csf) & (values < low)
    wet, _ = _flood(brain, other & ~brain, [fluid, fluid & vault], 1)  # little, since bone can look just the same
    return largest_part(brain | rounded(wet, 2.0)), levels
