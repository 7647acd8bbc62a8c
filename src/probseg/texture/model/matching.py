"""Registering one body to another by block matching.

Organs lie centimetres apart from one patient to the next, further than a gradient reaches. So each block of voxels
tries every move within a range, and the blocks are then drawn towards a smooth field.
"""

from typing import NamedTuple

import numpy as np

from probseg.atlas.pyramid import gradient, pyramid
from probseg.atlas.warp import AXES, deform
from probseg.compiled import kernel
from probseg.space import Grid, Image
from probseg.space.resample import Transform, blurred, mapped_indices, resample, sample
from probseg.texture.model.grids import corners, covering, upright

BLOCK = 4
"""Voxels along each edge of a block."""
WIDTH = 4
"""Numbers in a voxel's descriptor."""
LAYER = BLOCK * BLOCK * WIDTH
"""Numbers in one layer of a block."""
FAINT = 0.12
"""A step in an outline, per voxel, that counts as half an edge."""
SOFTNESS = 0.02
"""Moves whose costs differ by less than this are about equally likely."""
RIGIDITY = 300.0
"""In square millimetres: blocks that span less than this along an axis cannot stretch it."""


class Stage(NamedTuple):
    """`reach` is in voxels and `smoothness` in blocks; without a smoothness the field is affine."""

    spacing: float
    reach: int
    pulls: tuple[float, ...]
    smoothness: float | None


STAGES = (
    Stage(10.0, 4, (0.001, 0.003, 0.01, 0.03), None),
    Stage(7.0, 4, (0.0005, 0.002, 0.006), 0.7),
    Stage(5.0, 3, (0.0005, 0.002, 0.006), 0.6),
)
POLISH_SPACING, POLISH_STEPS = 5.0, 8


def describe(outline: np.ndarray) -> np.ndarray:
    """The direction of the edge at each voxel, which hardly depends on its contrast, and the voxel's level."""
    slopes = gradient(outline)
    slopes /= np.sqrt(np.einsum("...a,...a->...", slopes, slopes) + FAINT**2)[..., None]
    return np.concatenate([slopes, outline[..., None]], -1)


@kernel
def _column(descriptors: np.ndarray, x: int, y: int, out: np.ndarray) -> None:
    """Copy the column of blocks at (x, y) so that a block at any height in it is one run of numbers."""
    for across in range(BLOCK * BLOCK):
        row = descriptors[x + across // BLOCK, y + across % BLOCK]
        for z in range(len(row) // WIDTH):
            for number in range(WIDTH):
                out[np.uint64(z * LAYER + across * WIDTH + number)] = row[np.uint64(z * WIDTH + number)]


@kernel(fastmath=True)
def block_costs(fixed: np.ndarray, moving: np.ndarray, moves: int, out: np.ndarray) -> None:
    """The mean absolute difference of each block under each move. The descriptors are flattened into the third axis."""
    own, other = np.empty(fixed.shape[2] * BLOCK**2, np.float32), np.empty(moving.shape[2] * BLOCK**2, np.float32)
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            _column(fixed, i * BLOCK, j * BLOCK, own)
            for sideways in range(moves * moves):
                _column(moving, i * BLOCK + sideways // moves, j * BLOCK + sideways % moves, other)
                for k in range(out.shape[2]):
                    for up in range(moves):
                        here, there = np.uint64(k * BLOCK * LAYER), np.uint64((k * BLOCK + up) * LAYER)
                        total = np.float32(0)
                        for n in range(BLOCK * LAYER):
                            total += abs(own[here + np.uint64(n)] - other[there + np.uint64(n)])
                        out[i, j, k, sideways * moves + up] = total / BLOCK**3


def shared(grid: Grid, template: Grid, transform: Transform, margin: int) -> tuple[slice, ...]:
    """The box of a scan's grid that the template covers."""
    return covering(grid, corners(template) @ np.linalg.inv(transform.matrix).T, margin)


def _costs(scan: Image, template: Image, focus: Grid, transform: Transform, stage: Stage) -> tuple[np.ndarray, Grid]:
    """The cost of every move of every block, and the grid of the blocks."""
    grid = upright(scan.grid, stage.spacing)
    grid = grid[shared(grid, focus if stage.smoothness else template.grid, transform, 1)]
    count = -(-np.array(grid.shape) // BLOCK)
    grid = grid.stepped((grid.shape - count * BLOCK) / 2, count * BLOCK)
    wider = grid.stepped(-stage.reach, count * BLOCK + 2 * stage.reach)
    fixed = describe(resample(scan, grid, fill=None).data)
    moving = describe(resample(template, wider, transform, fill=None).data)
    moves = 2 * stage.reach + 1
    costs = np.empty((*count, moves**3), np.float32)
    block_costs(fixed.reshape(*grid.shape[:2], -1), moving.reshape(*wider.shape[:2], -1), moves, costs)
    blocks = grid.stepped((BLOCK - 1) / 2, count, BLOCK)
    return blurred(costs, blocks, 0.6 * BLOCK * stage.spacing), blocks


def _affine_fit(points: np.ndarray, moves: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The 4 x 4 matrix that takes `points` nearest to `points + moves`."""
    centre = np.average(points, 0, weights)
    design = np.c_[points - centre, np.ones(len(points))]
    weighted = design.T * (weights / weights.sum())
    fitted = np.linalg.solve(weighted @ design + np.diag([RIGIDITY] * 3 + [0]), weighted @ moves)
    matrix = np.eye(4)
    matrix[:3] += np.c_[fitted[:3].T, fitted[3] - centre @ fitted[:3]]
    return matrix


def _match(scan: Image, template: Image, focus: Grid, transform: Transform, stage: Stage) -> Transform:
    costs, blocks = _costs(scan, template, focus, transform, stage)
    options = np.indices((2 * stage.reach + 1,) * 3, np.float32).reshape(3, -1).T - stage.reach
    weights = (costs.mean(-1) - costs.min(-1) + 1e-3)[..., None]  # a featureless block has no say
    points = mapped_indices(blocks, blocks.affine)
    field = np.zeros((*blocks.shape, 3), np.float32)  # in voxels
    for pull in stage.pulls:
        energy = costs + pull * ((options**2).sum(1) - 2 * field @ options.T)
        odds = np.exp(np.maximum((energy.min(-1, keepdims=True) - energy) / SOFTNESS, -30))
        wanted = odds @ options / odds.sum(-1, keepdims=True)
        if stage.smoothness is None:
            matrix = _affine_fit(points, wanted.reshape(-1, 3) * stage.spacing, weights.ravel())
            field[:] = (mapped_indices(blocks, matrix @ blocks.affine) - points).reshape(field.shape) / stage.spacing
        else:
            width = stage.smoothness * BLOCK * stage.spacing
            field = blurred(wanted * weights, blocks, width) / blurred(weights, blocks, width)
    if stage.smoothness is None:
        return Transform(transform.matrix @ matrix)
    field *= stage.spacing
    if (earlier := transform.displacement) is not None:
        reached = np.c_[points + field.reshape(-1, 3), np.ones(len(points))] @ np.linalg.inv(earlier.grid.affine).T
        field += sample(earlier, reached[:, :3], None).reshape(field.shape)
    return Transform(transform.matrix, Image(field, blocks, AXES))


def match(scan: Image, template: Image, focus: Grid, start: Transform) -> Transform:
    """The deformation from one outline to another, from a `start` that is right to a few centimetres.

    The affine stage compares all of the template, and the others only its part `focus`.
    """
    transform = start
    for stage in STAGES:
        transform = _match(scan, template, focus, transform, stage)
    box = shared(scan.grid, focus, transform, 2)
    levels = [
        pyramid(outline, [POLISH_SPACING], 0)[POLISH_SPACING]
        for outline in (Image(scan.data[box], scan.grid[box]), template)
    ]
    return deform(levels[0], levels[1], [[0]], transform, 1.0, POLISH_STEPS)
