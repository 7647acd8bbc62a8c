"""A smooth random body that can be drawn through any transform, so that the truth is exact."""

import numpy as np
from scipy.spatial.transform import Rotation

from probseg.space import Grid, Image

CENTRES = np.random.default_rng(0).uniform(-38, 38, (60, 3))


def centred(shape=(40, 40, 40), spacing=3.0):
    affine = np.diag([spacing] * 3 + [1.0])
    affine[:3, 3] = -spacing * (np.array(shape) - 1) / 2
    return Grid(shape, affine)


def world(grid):
    return apply(grid.affine, np.moveaxis(np.indices(grid.shape), 0, -1))


def apply(matrix, points):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def body(points, centres=CENTRES):
    return sum(np.exp(-((points - centre) ** 2).sum(-1) / 98) for centre in centres)


def drawn(grid, matrix=None):
    return Image(body(apply(np.eye(4) if matrix is None else matrix, world(grid))), grid)


def random_affine(seed):
    rng, matrix = np.random.default_rng(seed), np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(rng.uniform(-0.15, 0.15, 3)).as_matrix() * rng.uniform(0.92, 1.08, 3)
    matrix[:3, 3] = rng.uniform(-8, 8, 3)
    return matrix


def ripple(points, phase=0.0):
    return 4 * np.sin(points[..., [1, 2, 0]] / 16 + phase)


def error(found, truth):
    """The largest disagreement of two matrices inside the body, in millimetres."""
    return np.linalg.norm(apply(found, CENTRES) - apply(truth, CENTRES), axis=1).max()
