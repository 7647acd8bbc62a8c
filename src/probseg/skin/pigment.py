"""A rule for the lesions that learned models take for stickers: those of one even colour, with a crisp border."""

import numpy as np

from probseg.skin.regions import main_region
from probseg.skin.views import densities


def _even_pigment(view: np.ndarray) -> np.ndarray:
    density = densities(view)
    skin = np.median(np.concatenate([density[0], density[-1], density[:, 0], density[:, -1]]), axis=0)
    red, green, blue = np.moveaxis(skin - density, -1, 0)
    region = main_region(green > 0.1, 0.5)
    if region[1:-1, 1:-1].sum() == region.sum() >= 3:
        # Melanin absorbs all three, and blue most. Bright dyes spare one of them, and ink absorbs red most.
        brown = 0.9 * np.median(red[region]) < np.median(blue[region]) < 3.5 * np.median(red[region])
        low, middle, high = np.percentile(green[region], (25, 50, 95))
        even = low > 0.93 * middle and high < 1.15 * middle
        small = region.sum() < 100  # mostly border, until it is seen closely
        if brown and middle > 0.15 and (even or small):
            return (green / middle).clip(0, 1) * region
    return np.zeros_like(green)


def even_pigment(views: np.ndarray) -> np.ndarray:
    """In each view, the cover of an evenly brown patch that lies wholly inside it."""
    return np.stack([_even_pigment(view) for view in views])
