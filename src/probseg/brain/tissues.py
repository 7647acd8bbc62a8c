"""Fitting the tissue model to a masked scan."""

from dataclasses import dataclass

import numpy as np

from probseg.brain.contrast import ASCENDING, Contrast, observed_contrast, stated_contrast
from probseg.brain.denoise import denoised, noise_level
from probseg.brain.lattice import lay_lattice, thinning
from probseg.brain.levels import Levels
from probseg.brain.nuclei import template_lean
from probseg.brain.options import BrainOptions
from probseg.brain.placement import POOR
from probseg.brain.priors import TissuePriors
from probseg.brain.rounds import alternate
from probseg.brain.scan import Scan
from probseg.brain.shading import Shading, fit_shading
from probseg.progress import step
from probseg.segmentation import Convergence
from probseg.space import Grid, Image
from probseg.space.resample import grid_at, resample

CELL_MM = 4.0
SAMPLE_VOXELS = 20_000
PRIOR_FLOOR = np.float32(0.02)


@dataclass(frozen=True, eq=False)
class TissueFit:
    """The model of one scan. Tissues are in the order of `contrast.tissues`.

    Attributes:
        values: The denoised, corrected intensity at each voxel of the mask, which `levels` and `noise` refer to.
        fields: On the grid `cells`, each tissue's local mean, each one's prior, and the lean; channels last.
    """

    scan: Scan
    contrast: Contrast
    shading: Shading
    values: np.ndarray
    levels: Levels
    noise: float
    cells: Grid
    fields: np.ndarray
    convergence: Convergence


def _named(scan: Scan, priors: TissuePriors, stated: str) -> tuple[Contrast, np.ndarray | None]:
    """The contrast, and the priors on the lattice in its order; None if they cannot be used.

    An atlas that fits poorly may confirm the stated contrast, but not overrule it.
    """
    assumed, thinned = stated_contrast(stated), thinning(scan)
    if not priors.informative:
        return assumed, None
    maps, mask = priors.on(scan.grid[thinned]), scan.mask[thinned]
    rows = {name: maps.channel(name)[mask] + PRIOR_FLOOR for name in ASCENDING}
    values = scan.channels[0].values[thinned][mask]
    observed = observed_contrast(values, np.array(list(rows.values())) * (values != 0), stated)
    agrees = (observed.sign, observed.tissues) == (assumed.sign, assumed.tissues)
    if priors.quality is not None and priors.quality < POOR and not agrees:
        return assumed, None
    return observed, np.array([rows[name] for name in observed.tissues])


def _lean(priors: TissuePriors, cells: Grid, wanted: bool) -> Image:
    if not wanted or priors.registration is None or priors.registration.quality < POOR:
        return Image(np.zeros(cells.shape, np.float32), cells)
    return resample(template_lean(), cells, priors.registration.transform, antialias=False)


def _unevenness(levels: Levels, noise: float) -> float:
    """From 0 to 1: how far GM and WM vary beyond noise. Where they do not, intensity needs no help from anatomy."""
    excess = levels.blur[1] ** 2 - (noise / np.diff(levels.means.ravel())[1]) ** 2 - 0.005
    return float(np.clip(excess / 0.015, 0, 1))


def fit_tissues(scan: Scan, priors: TissuePriors, options: BrainOptions) -> TissueFit:
    """With `options.deep_nuclei`, a registration in `priors` must be one to ICBM152."""
    step("Estimating noise")
    noises = [noise_level(channel.values, scan.mask, scan.grid.spacing) for channel in scan.channels]
    volumes = [
        denoised(channel.values, scan.mask, scan.grid, noise) if options.denoise else channel.values
        for channel, noise in zip(scan.channels, noises, strict=True)
    ]
    step("Estimating the bias field")
    contrast, rows = _named(scan, priors, options.contrast)
    cells = grid_at(scan.grid, CELL_MM)
    if rows is None:
        rows = np.ones((3, np.count_nonzero(scan.mask[thinning(scan)])), np.float32)
        expected = np.ones((*cells.shape, 3), np.float32)
    else:
        expected = np.stack(list(map(priors.on(cells).channel, contrast.tissues)), axis=-1) + PRIOR_FLOOR
    lean = _lean(priors, cells, options.deep_nuclei and contrast.tissues == ASCENDING)
    lattice = lay_lattice(scan, volumes, rows, lean, options.partial_volume)
    chosen = np.sort(np.random.default_rng(0).permutation(rows.shape[1])[:SAMPLE_VOXELS])
    shading = fit_shading(lattice.voxels.take(chosen), scan.grid, contrast.sign, options)
    corrected = shading.corrected(volumes)
    noise = float(np.linalg.norm(noises * shading.direction))
    unevenness = _unevenness(shading.levels, noise * (0.7 if options.denoise else 1))
    local = alternate(corrected[tuple(lattice.voxels.indices.T)], lattice, shading.levels, unevenness, options)
    fields = np.concatenate([local.means.T.reshape(expected.shape), expected, unevenness * lean.data[..., None]], -1)
    return TissueFit(
        scan, contrast, shading, corrected[scan.mask], local.overall, noise, cells, fields, local.convergence
    )
