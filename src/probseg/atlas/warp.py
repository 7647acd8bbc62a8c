"""Deformable registration on one level: small smooth steps, composed one after another, in the manner of demons."""

from dataclasses import replace

import numpy as np

from probseg.atlas.pyramid import Level, gradient
from probseg.parallel import map_blocks
from probseg.space import Grid, Image, as_image
from probseg.space.resample import BLOCK, Transform, blurred, grid_at, mapped_indices, resample, sample, smooth

AXES = ("x", "y", "z")
LONGEST_STEP = 0.6
"""In voxels. A smooth step this short cannot fold."""
SHADING = 6.0
"""In voxels. Residuals wider than this are shading or contrast, not misplacement."""


def _predict(image: Level, features: np.ndarray, weights: np.ndarray, partners: list[list[int]]) -> np.ndarray:
    """The template's features mixed, by least squares, to look like each channel of the image."""
    count, total = features.shape[1], max(float(weights.sum()), 1e-6)
    columns = np.hstack([features, image.values.reshape(len(features), -1)])
    means = weights @ columns / total
    columns -= means
    gram = (columns.T @ (columns * weights[:, None])).astype(float)
    mix = np.zeros((count, len(partners)), np.float32)
    for channel, own in enumerate(partners):
        mix[own, channel] = np.linalg.lstsq(gram[np.ix_(own, own)], gram[own, count + channel], rcond=1e-4)[0]
    return (columns[:, :count] @ mix + means[count:]).reshape(image.values.shape)


def _local_mean(values: np.ndarray, weights: np.ndarray, grid: Grid) -> np.ndarray:
    sums = np.concatenate([values * weights, weights], axis=-1)
    coarse = resample(as_image(sums, grid), grid_at(grid, grid.spacing * 4), fill=None)
    sums = smooth(coarse, SHADING * grid.spacing[0]).data
    return resample(as_image(sums[..., :-1] / np.maximum(sums[..., -1:], 1e-3), coarse.grid), grid, fill=None).data


def _step(image: Level, predicted: np.ndarray, weights: np.ndarray, smoothness: float) -> np.ndarray:
    """The move of each voxel that lessens the residual round it, with the curvature taken as isotropic."""
    residual = image.values - predicted
    residual -= _local_mean(residual, weights, image.grid)
    slopes = gradient(image.values + predicted) / 2
    sums = np.empty((*image.grid.shape, 4), np.float32)
    sums[..., :3] = np.einsum("...c,...ca->...a", residual, slopes)
    sums[..., 3] = (
        np.einsum("...ca,...ca->...", slopes, slopes) / 2 + np.einsum("...c,...c->...", residual, residual) / 4
    )
    sums = blurred(sums * weights, image.grid, 1.5 * smoothness * image.grid.spacing[0])
    move = sums[..., :3] / (sums[..., 3:] + 0.1 * sums[..., 3].mean() + 1e-12)
    return move / np.sqrt(1 + np.einsum("...a,...a->...", move, move) / LONGEST_STEP**2)[..., None]


def deform(
    image: Level, template: Level, partners: list[list[int]], transform: Transform, smoothness: float, steps: int
) -> Transform:
    """`transform` (image to template) with a better displacement, which lies on the level's grid."""
    grid, axes = image.grid, image.grid.affine[:3, :3]
    moves = np.zeros((*grid.shape, 3), np.float32)  # in voxels
    if transform.displacement is not None:
        moves[:] = resample(transform.displacement, grid, fill=None).data @ np.linalg.inv(axes).T
    spread = image.values[image.seen > 0].std(axis=0, dtype=float).astype(np.float32)
    image = replace(image, values=image.values / np.where(spread > 0, spread, np.inf))
    to_template = np.linalg.inv(template.grid.affine) @ transform.matrix @ grid.affine
    here, there = mapped_indices(grid, np.eye(4)), mapped_indices(grid, to_template)
    source = template.stacked()
    for _ in range(steps):
        found = sample(source, there + moves.reshape(-1, 3) @ to_template[:3, :3].T.astype(np.float32), None)
        weights = found[:, -1] * image.seen.ravel()
        predicted = _predict(image, found[:, :-1], weights, partners)
        step = _step(image, predicted, weights.reshape(*grid.shape, 1), smoothness)
        step += sample(Image(moves, grid, AXES), here + step.reshape(-1, 3), None).reshape(step.shape)
        moves = blurred(step, grid, 0.5 * smoothness * grid.spacing[0])
    return Transform(transform.matrix, Image(moves @ axes.T.astype(np.float32), grid, AXES))


def invert(transform: Transform, grid: Grid) -> Transform:
    """The opposite transform. Its displacement, if it needs one, lies on `grid`, in the source's space."""
    back = np.linalg.inv(transform.matrix)
    moves = transform.displacement
    if moves is None:
        return Transform(back)
    to_voxels = np.linalg.inv(moves.grid.affine)
    in_voxels = replace(moves, data=(moves.data @ to_voxels[:3, :3].T).astype(np.float32))
    to_millimetres = (transform.matrix @ moves.grid.affine)[:3, :3].T.astype(np.float32)
    out = np.empty((int(np.prod(grid.shape)), 3), np.float32)

    def solve(start: int, stop: int) -> None:
        goal = mapped_indices(grid, to_voxels @ back @ grid.affine, start, stop)
        shift = -sample(in_voxels, goal, None)
        for _ in range(10):  # shift = -moves(goal + shift), damped so that it also converges where the warp stretches
            shift -= 0.6 * (shift + sample(in_voxels, goal + shift, None))
        out[start:stop] = shift @ to_millimetres

    map_blocks(solve, len(out), BLOCK)
    return Transform(back, Image(out.reshape(*grid.shape, 3), grid, AXES))
