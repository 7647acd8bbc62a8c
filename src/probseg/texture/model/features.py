"""What describes a voxel: its intensity, then Haralick features of the window round it."""

from collections.abc import Sequence

import numpy as np

from probseg import texture
from probseg.space import Image

LEVELS = 32
CANDIDATES = (
    "joint_average",
    "joint_variance",
    "contrast",
    "correlation",
    "joint_entropy",
    "inverse_difference",
    "cluster_shade",
)
"""One of each family; the other Haralick features are copies or near copies of these."""
HEAVY_TAILED = frozenset(
    {"joint_variance", "difference_variance", "sum_variance", "contrast", "autocorrelation"}
    | {"cluster_tendency", "cluster_shade", "cluster_prominence"}
)
"""Powers of grey levels. Gaussians fit their inverse hyperbolic sine, a logarithm that also takes 0 and below."""


def feature_rows(
    image: Image,
    region: np.ndarray,
    features: Sequence[str],
    window: tuple[float, float],
    radius: int,
    levels: int,
) -> np.ndarray:
    """A row for each voxel of `region`, in the order of `array[region]`. Windows see only that region."""
    rows = np.empty((np.count_nonzero(region), 1 + len(features)), np.float32, order="F")
    rows[:, 0] = image.data[region]
    if features and len(rows):
        # Binned here, because `maps` takes a region that spans less than a level for a mistake in the range.
        grey = ((image.data - window[0]) * (levels / (window[1] - window[0]))).clip(0, levels - 1).astype(np.uint8)
        binned = Image(grey, image.grid)
        maps = texture.maps(binned, region, features=tuple(features), levels=levels, range=(0, levels), radius=radius)
        for column, name in enumerate(features, 1):
            values = maps.channel(name)[region]
            rows[:, column] = np.arcsinh(2 * values) if name in HEAVY_TAILED else values
    return rows
