"""Affine registration on one level, by Gauss-Newton steps on a multiple correlation.

Each channel of the image is regressed on its partners in the template, at the template's voxels. The cost is the mean
unexplained share of the variance, plus a penalty on strain. The regression is solved anew at every step, so neither
the unit nor the contrast of the image matters.
"""

from dataclasses import dataclass

import numpy as np

from probseg.atlas.pyramid import Level, gradient
from probseg.space import Image
from probseg.space.resample import mapped_indices, sample

MOST_POINTS = 12_000
FEWEST_POINTS = 30


@dataclass(frozen=True, eq=False)
class Problem:
    """The template's `points` (n x 4, in millimetres about `centre`), with their features, and the image to sample."""

    points: np.ndarray
    centre: np.ndarray
    features: np.ndarray
    weights: np.ndarray
    image: Image
    partners: list[list[int]]
    full_overlap: float
    spacing: float


@dataclass(frozen=True, eq=False)
class Pose:
    """A `matrix` from the template to the image, how well it fits, and the Gauss-Newton system there."""

    matrix: np.ndarray
    quality: float
    overlap: float
    cost: float
    slope: np.ndarray
    curvature: np.ndarray


def prepare(image: Level, template: Level, partners: list[list[int]], spacing: float) -> Problem:
    """Everything about a level that does not depend on the pose."""
    used = np.flatnonzero(template.seen)
    if len(used) > MOST_POINTS:
        used = np.sort(np.random.default_rng(0).choice(used, MOST_POINTS, replace=False))
    world = mapped_indices(template.grid, template.grid.affine)[used]
    centre = np.eye(4)
    centre[:3, 3] = world.mean(axis=0)
    weights = template.seen.ravel()[used]
    # Complete overlap is that of the smaller of the two, so that a short scan can lie wholly inside a long template.
    size_ratio = image.seen.sum() * image.grid.voxel_size / (template.seen.sum() * template.grid.voxel_size)
    return Problem(
        np.column_stack([world - centre[:3, 3], np.ones(len(used))]),
        centre,
        template.values.reshape(template.seen.size, -1)[used],
        weights,
        image.stacked(gradient(image.values).reshape(*image.grid.shape, -1)),
        partners,
        float(weights.sum() * min(size_ratio, 1)),
        spacing,
    )


def _regress(columns: np.ndarray, weights: np.ndarray, features: int) -> tuple[float, np.ndarray, np.ndarray]:
    """The correlation of a channel with its features, and half the slope and curvature of 1 - R^2.

    The rows of `columns` are the features, the channel, and its twelve derivatives. With one feature the correlation
    keeps its sign, and a negative one is pushed upwards.
    """
    means = columns @ weights / weights.sum()
    centred = (columns - means[:, None]) * np.sqrt(weights)
    gram = centred @ centred.T
    total, own = gram[features:, features:], gram[:features, :features]
    if total[0, 0] <= 1e-10 * weights.sum() * means[features] ** 2 or not own.any():
        return 0.0, np.zeros(12), np.zeros((12, 12))
    cross = gram[:features, features:]
    left = (total - cross.T @ np.linalg.solve(own + 1e-7 * np.trace(own) * np.eye(features), cross)) / total[0, 0]
    growth = total[0, 1:] / total[0, 0]  # of the channel's own spread, which the correlation ignores
    slope = left[0, 1:] - left[0, 0] * growth
    mixed = np.outer(left[0, 1:], growth)
    curvature = left[1:, 1:] - mixed - mixed.T + left[0, 0] * np.outer(growth, growth)
    sign = -1.0 if features == 1 and cross[0, 0] < 0 else 1.0
    return sign * float(np.sqrt(max(1 - left[0, 0], 0))), sign * slope, curvature


def _strain(linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Green's strain of `linear`, flattened, and its derivatives by the twelve entries of D in `linear @ (I + D)`."""
    metric = linear.T @ linear
    half = np.einsum("ai,bj->abij", metric, np.eye(3, 4))
    return ((metric - np.eye(3)) / 2).ravel(), ((half + half.transpose(1, 0, 2, 3)) / 2).reshape(9, 12)


def evaluate(problem: Problem, matrix: np.ndarray, start: np.ndarray, stiffness: float) -> Pose:
    """The fit at `matrix`. Strain is measured from `start`."""
    to_index = (np.linalg.inv(problem.image.grid.affine) @ matrix @ problem.centre)[:3]
    found = sample(problem.image, problem.points @ to_index.T)
    weights = (problem.weights * found[:, -1]).astype(float)
    if np.count_nonzero(weights) < FEWEST_POINTS:
        return Pose(matrix, 0.0, 0.0, np.inf, np.zeros(12), np.eye(12))
    count, fits = len(problem.partners), []
    for channel, partners in enumerate(problem.partners):
        columns = np.empty((len(partners) + 13, len(found)))
        columns[:-13], columns[-13] = problem.features[:, partners].T, found[:, channel]
        slopes = to_index[:, :3].T @ found[:, count + 3 * channel : count + 3 * channel + 3].T
        np.multiply(slopes[:, None], problem.points.T, out=columns[-12:].reshape(3, 4, -1))
        fits.append(_regress(columns, weights, len(partners)))
    correlations, slopes, curvatures = map(np.array, zip(*fits, strict=True))
    strain, change = _strain(np.linalg.solve(start[:3, :3], matrix[:3, :3]))
    return Pose(
        matrix,
        max(float(correlations.mean()), 0.0),
        min(float(weights.sum()) / problem.full_overlap, 1.0),
        float(1 - np.mean(correlations * np.abs(correlations)) + stiffness * strain @ strain),
        slopes.mean(axis=0) + stiffness * strain @ change,
        curvatures.mean(axis=0) + stiffness * change.T @ change,
    )


def descend(problem: Problem, matrix: np.ndarray, start: np.ndarray, stiffness: float, steps: int) -> Pose:
    """The best pose within `steps` trial steps of `matrix`."""
    pose, gain = evaluate(problem, matrix, start, stiffness), 1.5
    lever = np.tile(np.sqrt(np.mean(problem.points**2, axis=0)) + 1e-3, 3)  # millimetres moved per unit of D
    for _ in range(steps):
        curvature = pose.curvature / np.outer(lever, lever)
        damping = 1e-3 * np.trace(curvature) / 12 + 1e-12
        move = -gain * np.linalg.solve(curvature + damping * np.eye(12), pose.slope / lever)
        length = float(np.linalg.norm(move))
        if length < 0.01 * problem.spacing:
            break
        shorten = min(1.0, problem.spacing / length)
        update = np.eye(4)
        update[:3] += (shorten * move / lever).reshape(3, 4)
        moved = pose.matrix @ problem.centre @ update @ np.linalg.inv(problem.centre)
        trial = evaluate(problem, moved, start, stiffness)
        # What the template cannot explain adds curvature but no slope, so a plain step falls short: lengthen it.
        pose, gain = (trial, min(1.5 * gain, 6.0)) if trial.cost < pose.cost else (pose, gain * shorten / 3)
    return pose
