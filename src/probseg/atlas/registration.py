"""Finding where a template lies in a scan: from several starts, from coarse to fine, affinely and then deformably."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from probseg.atlas import affine
from probseg.atlas.pyramid import Level, partners, pyramid
from probseg.atlas.warp import deform
from probseg.errors import InputError
from probseg.parallel import map_threads
from probseg.space import Image
from probseg.space.resample import Transform

FINALISTS = 3
"""How many starts are followed to convergence, after a few steps from each."""


@dataclass(frozen=True)
class Search:
    """How to register.

    Attributes:
        spacings: The resolutions of the affine levels in millimetres, coarsest first. There must be one at least.
        warp_spacings: Those of the deformable levels; none for an affine registration.
        stiffness: The cost of stretching and shearing away from the start. 0.1 is loose and 10 nearly rigid.
        smoothness: The width of the warp's regularisation, in voxels of each level.
        warp_steps: The number of steps on each deformable level.
    """

    spacings: tuple[float, ...] = (8.0, 4.0)
    warp_spacings: tuple[float, ...] = ()
    stiffness: float = 0.2
    smoothness: float = 1.0
    warp_steps: int = 12


@dataclass(frozen=True, eq=False)
class Registration:
    """`transform` takes the scan's millimetres to the template's.

    `quality` is the mean correlation of the scan's channels with the template after the affine part, and `overlap`
    is the share of the smaller of the two that lies in the other. Both run from 0 to 1.
    """

    transform: Transform
    quality: float
    overlap: float


def centre_of_mass(image: Image) -> np.ndarray:
    """In millimetres, with each voxel weighed by how far its first channel lies above that channel's least value."""
    values = image.data[..., 0] if image.channels else image.data
    finite = np.isfinite(values)
    mass = np.where(finite, values - np.float32(values[finite].min()), 0)
    mass = mass if mass.any() else finite
    profiles = [mass.sum(axis=tuple({0, 1, 2} - {axis}), dtype=float) for axis in range(3)]
    index = [profile @ np.arange(len(profile)) / profile.sum() for profile in profiles]
    return (image.grid.affine @ [*index, 1])[:3]


def _levels(image: Image, spacings: Sequence[float], blur: float, what: str) -> dict[float, Level]:
    if image.grid.ndim != 3 or image.grid.unit != "mm":
        raise InputError(f"The {what} ({image.grid}) cannot be registered; give a 3-D scan with a voxel size.")
    levels = pyramid(image, spacings, blur)
    if not all(level.seen.any() for level in levels.values()):
        raise InputError(f"The {what} has too few finite voxels to be registered; check the file.")
    return levels


def _merit(pose: affine.Pose) -> float:
    """A sliver of overlap correlates well too easily, so it has to explain more."""
    return (1 - pose.cost) * pose.overlap**0.25 if pose.overlap else -np.inf


def _best_start(problem: affine.Problem, starts: list[np.ndarray], stiffness: float) -> tuple[np.ndarray, affine.Pose]:
    """Nearly rigid at first, since a free affine map can squeeze a wrong start into a fair fit."""
    tried = map_threads(lambda start: (start, affine.descend(problem, start, start, 10 * stiffness, 6)), starts)
    finalists = sorted(tried, key=lambda each: -_merit(each[1]))[:FINALISTS]
    finished = [(start, affine.descend(problem, pose.matrix, start, stiffness, 25)) for start, pose in finalists]
    return max(finished, key=lambda each: _merit(each[1]))


def register(
    image: Image, template: Image, search: Search | None = None, *, starts: Sequence[np.ndarray] | None = None
) -> Registration:
    """Register `template` to `image`, comparing them only where both are finite.

    A channel of the image is correlated with the template's channel of the same name. One with no namesake is
    compared with the best linear mix of all the template's channels, so that tissue maps fit any contrast.
    `starts` are guesses at the 4 x 4 matrix from the image to the template; by default the centres of mass are joined.
    """
    search, pairs = search or Search(), partners(image, template)
    moving, fixed = _levels(image, search.spacings, 0.5, "image"), _levels(template, search.spacings, 0.5, "template")
    if starts is None:
        starts = [np.eye(4)]
        starts[0][:3, 3] = centre_of_mass(template) - centre_of_mass(image)
    coarsest, *finer = (affine.prepare(moving[each], fixed[each], pairs, each) for each in search.spacings)
    start, pose = _best_start(coarsest, [np.linalg.inv(matrix) for matrix in starts], search.stiffness)
    for problem in finer:
        pose = affine.descend(problem, pose.matrix, start, search.stiffness, 20)
    transform = Transform(np.linalg.inv(pose.matrix))
    if search.warp_spacings and pose.overlap:
        moving = _levels(image, search.warp_spacings, 0.0, "image")
        fixed = _levels(template, search.warp_spacings, 0.0, "template")
        for spacing in search.warp_spacings:
            transform = deform(moving[spacing], fixed[spacing], pairs, transform, search.smoothness, search.warp_steps)
    return Registration(transform, pose.quality, pose.overlap)
