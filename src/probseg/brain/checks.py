"""What a reader needs in order to trust a brain result: flags, measurements and the fitted histogram."""

from collections.abc import Iterator, Mapping

import numpy as np

from probseg.brain.contrast import ASCENDING
from probseg.brain.tissues import TissueFit
from probseg.segmentation import Flag, Histogram

USUAL_SHARES = {"GM": (0.3, 0.72), "WM": (0.18, 0.55), "CSF": (0.005, 0.45)}
"""Of the mask, from a child's brain in a tight mask to a shrunken one in a generous mask."""
WIDEST_FIELD = 2.5
MOST_BLUR = 0.45
MOST_ML = 2300.0
"""Hardly any skull holds more, even when scaled to a template."""


def _field_range(fit: TissueFit) -> tuple[float, float]:
    low, high = np.exp(fit.shading.fields[0].limits)
    return float(low), float(high)


def plausibility(fit: TissueFit, volumes: Mapping[str, float]) -> Iterator[Flag]:
    """The reasons to doubt the fit."""
    scan, tissues = fit.scan, fit.contrast.tissues
    yield from fit.contrast.flags
    if scan.repaired or scan.dropped:
        message = f"{scan.repaired + scan.dropped} voxels in the mask were not finite, negative or far too bright"
        fate = (
            f"{scan.dropped} had no sound neighbour and got no label"
            if scan.dropped
            else "they follow their neighbours"
        )
        yield Flag("bad_voxels", f"{message}; {fate}.")
    if (lacking := 1 - np.count_nonzero(scan.covered) / np.count_nonzero(scan.mask)) > 0.01:
        message = f"A further channel has no data in {lacking:.0%} of the brain, which the first alone labels."
        yield Flag("channel_coverage", message)
    for lower, upper, blur in zip(tissues, tissues[1:], fit.levels.blur, strict=False):
        if blur > MOST_BLUR:
            yield Flag(
                "low_contrast", f"{lower} and {upper} differ little in intensity, so their border is unreliable."
            )
    total = sum(volumes.get(name, 0) for name in ASCENDING)
    if total > MOST_ML:
        yield Flag("brain_volume", f"{total:.0f} mL is too much for a brain; check the mask and the voxel size.")
    for name, (least, most) in USUAL_SHARES.items():
        if not least <= (share := volumes.get(name, 0) / total) <= most:
            message = f"{name} is {share:.1%} of the brain, where {least:.1%} to {most:.0%} is usual; check the mask."
            yield Flag("tissue_fractions", message)
    low, high = _field_range(fit)
    if high > WIDEST_FIELD * low:
        yield Flag("bias_range", f"The bias field runs from {low:.2f} to {high:.2f}; look at the corrected image.")
    if not (fit.shading.converged and fit.convergence.converged):
        what = "labels" if fit.shading.converged else "tissue means and the bias field"
        yield Flag("convergence", f"The {what} were still changing when the fit stopped; look at the result.")


def _original(fit: TissueFit) -> tuple[float, float]:
    """The factor and offset that take `fit.values` back to the scan's unit. A sum of channels has none."""
    first, *others = fit.scan.channels
    return (1.0, 0.0) if others else (fit.contrast.sign * first.scale, first.offset)


def measurements(fit: TissueFit, atlas_quality: float | None) -> dict[str, float | int | bool | str]:
    """Columns for the summary."""
    low, high = _field_range(fit)
    means = dict(zip(fit.contrast.tissues, fit.levels.means.ravel().tolist(), strict=True))
    return {
        "contrast": fit.contrast.name,
        "noise_to_contrast": round(fit.noise / abs(means["WM"] - means["GM"]), 3),
        "bias_min": round(low, 3),
        "bias_max": round(high, 3),
        "bad_voxels": fit.scan.repaired + fit.scan.dropped,
    } | ({} if atlas_quality is None else {"atlas_correlation": round(atlas_quality, 3)})


def histogram(fit: TissueFit, mixed: bool, bins: int = 96) -> Histogram:
    """The corrected intensities beside the model's densities, each weighted by EM on the bins."""
    values = fit.values[:: 1 + len(fit.values) // 200_000]
    observed, edges = np.histogram(values, bins, tuple(np.percentile(values, [0.05, 99.95])), density=True)
    centres = (edges[1:] + edges[:-1]) / 2
    levels = fit.shading.levels if mixed else fit.levels  # the later level of CSF places a border, and is no peak
    parts = levels.densities(centres, mixed).astype(float) + 1e-30
    densities = parts
    for _ in range(30):
        parts = densities * (parts / parts.sum(0) @ observed / observed.sum())[:, None]
    fitted = dict(zip(fit.contrast.tissues, parts, strict=False)) | ({"mixed": parts[3:].sum(0)} if mixed else {})
    factor, offset = _original(fit)
    ascending = slice(None, None, int(np.sign(factor)))
    return Histogram(
        "corrected intensity" if len(fit.scan.channels) == 1 else "combined intensity",
        (centres * factor + offset)[ascending].tolist(),
        (observed / abs(factor))[ascending].tolist(),
        {name: (part / abs(factor))[ascending].tolist() for name, part in fitted.items()},
    )
