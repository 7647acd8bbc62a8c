"""Where in a scan a stretch of body lies. Every shift is tried, so the field of view does not matter."""

import numpy as np

from probseg.space import Image, as_image
from probseg.space.resample import Transform, resample, smooth
from probseg.texture.model.grids import upright

SPACING = 12.0
SIZES = (0.8, 0.9, 1.0, 1.12, 1.25)
TISSUES = np.array([0, 1, 2.1, 2.4, 3.3])
"""The levels of an outline at air, fat, muscle, enhanced organs and bone."""
SLACK = 10.0
"""How far, in millimetres, the same tissue lies apart in two bodies that are well aligned."""
SURPRISE = 0.15
"""The share of voxels that no other body predicts."""


def tissue_shares(outline: Image, spacing: float = SPACING) -> Image:
    """How much of each coarse voxel each tissue fills."""
    shares = np.stack([np.interp(outline.data, TISSUES, unit).astype("f4") for unit in np.eye(len(TISSUES))], -1)
    return resample(as_image(shares, outline.grid), upright(outline.grid, spacing), fill=None)


def _evidence(expected: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The log likelihood ratio of seeing each tissue at each place of the template, tissues first.

    The alternative is half chance and half "the same body at another height". Against chance alone, any stretch of
    trunk would score by its skin, and a full overlap would beat the true, partial one.
    """
    here, any_height = (
        np.log((1 - SURPRISE) * shares + SURPRISE * usual) for shares in (expected, expected.mean(2, keepdims=True))
    )
    return np.moveaxis(here - (any_height + np.log(usual)) / 2, -1, 0).astype(np.float32)


def place(scan: Image, template: Image) -> Transform:
    """The shift and scaling that best take `scan`, given as `tissue_shares`, to the outline `template`."""
    from scipy import fft

    expected = smooth(tissue_shares(template, 0.75 * SPACING), SLACK)
    usual = scan.data.mean((0, 1, 2)) + 0.01
    largest = upright(template.grid, SPACING * min(SIZES)).shape
    padded = [  # any overlap along the body, and at least half across it
        fft.next_fast_len(int(max(pair) + min(pair) * spare), True)
        for *pair, spare in zip(scan.grid.shape, largest, (0.5, 0.5, 1), strict=True)
    ]
    spectrum = fft.rfftn(np.moveaxis(scan.data, -1, 0), padded, axes=(1, 2, 3))
    tried = []
    for size in SIZES:
        grid = upright(template.grid, SPACING * size)
        evidence = _evidence(resample(expected, grid, fill=None, antialias=False).data, usual)
        scores = fft.irfftn((spectrum * fft.rfftn(evidence, padded, axes=(1, 2, 3)).conj()).sum(0), padded)
        peak = np.array(np.unravel_index(scores.argmax(), scores.shape))
        centred = np.subtract(scan.grid.shape, grid.shape) / 2
        shift = np.eye(4)
        shift[:3, 3] = np.round((peak - centred) / padded) * padded - peak
        tried.append((scores.max(), grid.affine @ shift @ np.linalg.inv(scan.grid.affine)))
    return Transform(max(tried, key=lambda each: each[0])[1])
