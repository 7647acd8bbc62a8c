"""Where each tissue is expected in a scan, before its intensities are fitted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from probseg import io
from probseg.atlas import Registration
from probseg.brain.placement import POOR, SMALLEST_ML, TURNED, coarse_brain, is_turned, place
from probseg.brain.template import SPACING, TISSUES, icbm152
from probseg.errors import InputError
from probseg.segmentation import Flag
from probseg.space import Grid, Image
from probseg.space.resample import resample

if TYPE_CHECKING:
    from probseg.brain.protocol import BrainAtlas

USELESS = 0.3
"""Below this quality the template says nothing about the scan."""


@dataclass(frozen=True, eq=False)
class TissuePriors:
    """GM, WM and CSF `maps` that sum to 1, on a coarse grid in the scan's own space.

    `registration` is None for a user's maps, and where no atlas could be placed; then the maps are flat, and
    `informative` is False.
    """

    maps: Image
    registration: Registration | None = None
    flags: tuple[Flag, ...] = ()
    informative: bool = True

    @property
    def quality(self) -> float | None:
        """The correlation of the scan's interior with the best mix of the atlas's tissue maps."""
        return self.registration.quality if self.registration else None

    def on(self, grid: Grid) -> Image:
        """The maps on any grid of the scan; `on(grid).data[mask]` gives a row per voxel."""
        return resample(self.maps, grid, fill=None)


def _completed(tissues: np.ndarray, grid: Grid) -> Image:
    """What GM and WM leave of a masked voxel is CSF."""
    solid = tissues[..., :2] / np.maximum(tissues[..., :2].sum(axis=-1, keepdims=True), 1)
    return Image(np.concatenate([solid, np.maximum(1 - solid.sum(axis=-1, keepdims=True), 0)], axis=-1), grid, TISSUES)


def _flat(grid: Grid, reason: str) -> TissuePriors:
    flag = Flag("no_atlas", f"{reason}, so no atlas was used and the tissues are named by their brightness alone.")
    return TissuePriors(Image(np.full((*grid.shape, 3), 1 / 3, np.float32), grid, TISSUES), None, (flag,), False)


def _own_maps(priors: Mapping[str, Any], brain: Image) -> Image:
    """A user's maps, by name. They lie in the scan's space, on any grid, in any unit that they share."""
    sources = {str(name).upper(): source for name, source in priors.items()}
    if len(sources) != len(priors) or set(sources) != set(TISSUES):
        raise InputError(f"The priors are named {', '.join(map(str, priors))}; give one map each for GM, WM and CSF.")
    maps = []
    for name in TISSUES:
        prior = io.load(sources[name])
        values = np.nan_to_num(prior.data, posinf=0, neginf=0)
        if prior.channels or prior.grid.ndim != 3 or prior.grid.unit != "mm" or values.min() < -0.05 * values.max():
            raise InputError(f"The {name} prior is not a map of probabilities; give one 3-D image with no negatives.")
        maps.append(resample(replace(prior, data=np.maximum(values, 0)), brain.grid).data)
    tissues, inside = np.stack(maps, axis=-1), brain.channel("brain") > 0.5
    total = tissues.sum(axis=-1, keepdims=True)
    if not tissues[inside].any(axis=0).all() or np.mean(total[inside] > 0) < 0.8:
        raise InputError("The priors do not cover the brain; register them to this scan first.")
    shares = np.where(total > 0, tissues / np.maximum(total, 1e-30), np.float32(1 / 3))
    for (name, one), (other, two) in combinations(zip(TISSUES, tissues[inside].T, strict=True), 2):
        if np.allclose(one / one.max(), two / two.max(), atol=1e-3):
            raise InputError(f"The {name} and {other} priors are the same map; give each tissue its own.")
    return Image(shares, brain.grid, TISSUES)


def tissue_priors(
    image: Image, mask: np.ndarray, atlas: "BrainAtlas | None" = None, priors: Mapping[str, Any] | None = None
) -> TissuePriors:
    """Register ICBM152, or a learned `atlas`, to the voxels in `mask`; or read the user's own `priors`.

    Nothing is assumed about the contrast, so the priors can tell which fitted class is which tissue.
    """
    brain = coarse_brain(image, mask, SPACING)
    if priors is not None:
        return TissuePriors(_own_maps(priors, brain))
    if np.count_nonzero(brain.channel("brain") > 0.9) * brain.grid.voxel_size < 1000 * SMALLEST_ML:
        return _flat(brain.grid, f"The mask holds less than {SMALLEST_ML:.0f} mL of solid brain")
    tissues = icbm152() if atlas is None else atlas.anatomy.template
    found = place(brain, tissues)
    if found.quality < USELESS:
        return _flat(brain.grid, f"The masked scan does not look like a brain (correlation {found.quality:.2f})")
    flags: tuple[Flag, ...] = (TURNED,) if is_turned(found) else ()
    if found.quality < POOR:
        message = f"The atlas fits this scan poorly (correlation {found.quality:.2f}); check the mask and the result."
        flags = (Flag("registration", message),)
    return TissuePriors(_completed(resample(tissues, brain.grid, found.transform).data, brain.grid), found, flags)
