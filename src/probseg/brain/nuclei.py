"""Where brightness misleads, as capsules in the ICBM152 template's coordinates.

Myelin makes the thalamus and basal ganglia almost as bright as WM. The brain stem is darker than other WM, and
where it or the corpus callosum meets CSF, mixed voxels look like GM although there is none.
"""

from functools import cache

import numpy as np

from probseg.space import Grid, Image
from probseg.space.resample import mapped_indices

EDGE_MM = 3.0
# The ends of each capsule's axis on the right side, its radius, and its lean: towards WM if positive, else GM.
CAPSULES = (
    ((8, -10, 7), (15, -25, 6), 9, -1.0),  # thalamus
    ((23, 6, 1), (28, -10, 2), 7, -1.0),  # putamen
    ((17, 0, -2), (22, -8, -1), 5, -1.0),  # pallidum
    ((6, -10, -6), (8, -18, -10), 8, -1.0),  # subthalamic and red nuclei, substantia nigra
    ((3, -32, -8), (4, -30, -25), 8, 1.0),  # dorsal midbrain
    ((4, -26, -32), (4, -30, -36), 16, 1.0),  # pons
    ((0, -36, -45), (0, -46, -80), 12, 1.0),  # medulla
    ((0, 20, 12), (0, 0, 22), 9, 0.7),  # corpus callosum and septum
    ((0, 0, 22), (0, -30, 20), 9, 0.7),
    ((8, 5, 28), (14, -30, 28), 7, 0.7),  # roof of the lateral ventricle
    ((14, -30, 28), (28, -48, 12), 8, 0.7),
)


@cache
def template_lean() -> Image:
    """From -1, where tissue is GM whatever its brightness, to 1, where it is WM; 0 in most of the brain."""
    affine = np.diag([3.0, 3.0, 3.0, 1.0])
    affine[:3, 3] = 0, -63, -96
    points = mapped_indices(Grid((15, 33, 47), affine), affine)
    leans = []
    for start, end, radius, lean in CAPSULES:
        axis, offsets = np.subtract(end, start), points - start
        along = np.clip(offsets @ axis / (axis @ axis), 0, 1)
        distance = np.linalg.norm(offsets - along[:, None] * axis, axis=1)
        leans.append(lean * np.clip((radius - distance) / EDGE_MM + 0.5, 0, 1))
    right = (np.max(leans, axis=0) + np.min(leans, axis=0)).reshape(15, 33, 47).astype(np.float32)
    both = np.concatenate([right[:0:-1], right])
    affine[0, 3] = -3.0 * (len(right) - 1)
    return Image(both, Grid(both.shape, affine))
