"""Fitting the tissue model to a masked scan."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from probseg.brain.contrast import ASCENDING, Contrast, observed_contrast, stated_contrast
from probseg.brain.denoise import denoised, noise_level
from probseg.brain.lattice import Lattice, even_sample, lay_lattice, thinning
from probseg.brain.levels import Levels
from probseg.brain.nuclei import template_lean
from probseg.brain.options import BrainOptions
from probseg.brain.placement import POOR
from probseg.brain.priors import TissuePriors
from probseg.brain.rounds import alternate
from probseg.brain.scan import Scan
from probseg.brain.shading import Shading, fit_shading
from probseg.errors import FitError
from probseg.progress import step
from probseg.segmentation import Convergence, Flag
from probseg.space import Grid, Image
from probseg.space.resample import grid_at, resample

CELL_MM = 4.0
SAMPLE_VOXELS = 20_000
PRIOR_FLOOR = np.float32(0.02)
NAMING_ML = 250.0
"""Some part of the atlas resembles almost any smaller block of voxels."""
DOUBTFUL_BLUR = 0.2
NOISE_LEFT = 0.55
"""At most this share of the noise's deviation is left after denoising."""

DISAGREES = Flag(
    "contrast",
    "The atlas suggests another contrast than the one assumed, but fits too loosely to decide, so GM and WM may be "
    "swapped; look at the result, and state the contrast.",
)
MISLEADS = Flag(
    "no_atlas", "The tissues do not lie where the atlas expects them, so they are named by their brightness alone."
)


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


@dataclass(frozen=True, eq=False)
class _Start:
    """The first stage's outcome. `guidance` holds each tissue's prior and the lean in every cell, channels last."""

    contrast: Contrast
    guidance: np.ndarray
    lattice: Lattice
    shading: Shading


def _first_stage(
    scan: Scan, volumes: list[np.ndarray], contrast: Contrast, rows: np.ndarray, guidance: Image, options: BrainOptions
) -> _Start:
    lattice = lay_lattice(scan, volumes, rows, Image(guidance.channel("lean"), guidance.grid), options.partial_volume)
    shading = fit_shading(even_sample(scan, lattice.voxels, SAMPLE_VOXELS), scan.grid, contrast.sign, options)
    return _Start(contrast, guidance.data, lattice, shading)


def _without_atlas(
    scan: Scan, volumes: list[np.ndarray], options: BrainOptions, flags: tuple[Flag, ...] = ()
) -> _Start:
    contrast, cells = replace(stated_contrast(options.contrast), flags=flags), grid_at(scan.grid, CELL_MM)
    rows = np.ones((3, np.count_nonzero(scan.mask[thinning(scan)])), np.float32)
    flat = np.tile(np.array([1, 1, 1, 0], np.float32), (*cells.shape, 1))
    return _first_stage(scan, volumes, contrast, rows, Image(flat, cells, (*ASCENDING, "lean")), options)


def _with_atlas(scan: Scan, volumes: list[np.ndarray], priors: TissuePriors, options: BrainOptions) -> _Start:
    """An atlas may always confirm a contrast. It names one only in much of a brain, and overrules only if it fits."""
    thinned, cells = thinning(scan), grid_at(scan.grid, CELL_MM)
    maps, mask = priors.on(scan.grid[thinned]), scan.mask[thinned]
    rows = {name: maps.channel(name)[mask] + PRIOR_FLOOR for name in ASCENDING}
    values = scan.channels[0].values[thinned][mask]
    contrast = observed_contrast(values, np.array(list(rows.values())) * (values != 0), options.contrast)
    assumed, registration = stated_contrast(options.contrast), priors.registration
    large = np.count_nonzero(scan.mask) * scan.grid.voxel_size > 1000 * NAMING_ML
    fits = registration is None or (large and registration.quality >= POOR)
    agrees = (contrast.sign, contrast.tissues) == (assumed.sign, assumed.tissues)
    if not (agrees or fits or (large and options.contrast == "auto")):
        return _without_atlas(scan, volumes, options, (DISAGREES,))
    lean = np.zeros(cells.shape, np.float32)
    if options.deep_nuclei and registration and fits and contrast.tissues == ASCENDING:
        lean = resample(template_lean(), cells, registration.transform, antialias=False).data
    coarse = priors.on(cells)
    guidance = np.stack([*(coarse.channel(name) + PRIOR_FLOOR for name in contrast.tissues), lean], axis=-1)
    ordered = np.array([rows[name] for name in contrast.tissues])
    return _first_stage(scan, volumes, contrast, ordered, Image(guidance, cells, (*contrast.tissues, "lean")), options)


def _start(scan: Scan, volumes: list[np.ndarray], priors: TissuePriors, options: BrainOptions) -> _Start:
    """From the atlas, unless the tissues then come out blurred and are far sharper without it."""
    if not priors.informative:
        return _without_atlas(scan, volumes, options)
    guided = _with_atlas(scan, volumes, priors, options)
    if (blur := guided.shading.levels.blur.max()) < DOUBTFUL_BLUR:
        return guided
    with suppress(FitError):
        free = _without_atlas(scan, volumes, options, (MISLEADS,))
        if free.shading.levels.blur.max() < blur / 2:
            return free
    return guided


def _unevenness(levels: Levels, noise: float, grid: Grid) -> float:
    """From 0 to 1: how far GM and WM vary beyond what noise and large voxels explain.

    Where they do not, intensity needs no help from anatomy.
    """
    excess = (
        levels.blur[1] ** 2 - (noise / np.diff(levels.means.ravel())[1]) ** 2 - 0.006 * max(np.cbrt(grid.voxel_size), 1)
    )
    return float(np.clip(excess / 0.015, 0, 1))


def _require_peaks(values: np.ndarray, levels: Levels) -> None:
    """In a small mask that lacks a tissue, three levels split the other two, so valleys do not separate them.

    The scarcer end, usually CSF, need not be a peak.
    """
    means = np.sort(levels.means.ravel())
    places, width = np.interp(np.arange(5) / 2, range(3), means), np.diff(means).min() / 4
    counts = [np.count_nonzero(np.abs(values - place) < width) for place in places]
    _, below, middle, above, common = counts if counts[0] < counts[-1] else counts[::-1]
    if middle < max(below, above) or common < above:
        raise FitError("The mask is too small to show three distinct tissues; give a mask of the whole brain.")


def fit_tissues(scan: Scan, priors: TissuePriors, options: BrainOptions) -> TissueFit:
    """With `options.deep_nuclei`, a registration in `priors` must be one to ICBM152."""
    step("Estimating noise")
    noises, volumes = [], []
    for number, channel in enumerate(scan.channels):
        seen = channel.values != 0 if number else scan.mask
        noises.append(noise_level(channel.values, seen, scan.grid.spacing))
        volumes.append(denoised(channel.values, seen, scan.grid, noises[-1]) if options.denoise else channel.values)
    step("Estimating the bias field")
    start = _start(scan, volumes, priors, options)
    lattice, shading, cells = start.lattice, start.shading, start.lattice.cells.grid
    corrected = shading.corrected(volumes)
    noise = noises[0]
    if len(volumes) > 1:  # channels may share their noise
        combined = np.tensordot(shading.direction, [channel.values for channel in scan.channels], 1)
        noise = noise_level(combined, scan.covered, scan.grid.spacing)
        if (lacking := scan.mask & ~scan.covered).any():
            corrected[lacking] = shading.from_first(volumes[0], lacking)
    unevenness = _unevenness(shading.levels, noise * (NOISE_LEFT if options.denoise else 1), scan.grid)
    local = alternate(corrected[tuple(lattice.voxels.indices.T)], lattice, shading.levels, unevenness, options)
    fields = np.concatenate([local.means.T.reshape(*cells.shape, 3), start.guidance], axis=-1)
    fields[..., -1] *= unevenness
    values = corrected[scan.mask]
    if not priors.informative and values.size * scan.grid.voxel_size < 1000 * NAMING_ML:
        _require_peaks(values, local.overall)
    return TissueFit(scan, start.contrast, shading, values, local.overall, noise, cells, fields, local.convergence)
