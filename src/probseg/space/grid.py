"""The geometry of an image."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from probseg.errors import InputError

Unit = Literal["mm", "px"]


@dataclass(frozen=True, eq=False)
class Grid:
    """A 2-D or 3-D lattice. `affine` (4 x 4) takes a voxel's index to RAS millimetres, or to pixels.

    A 2-D grid's third index is 0. `header` is what the file said beyond the affine (form codes, DICOM references),
    kept so that results are written as their source was; only `probseg.io` looks inside it.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    unit: Unit = "mm"
    header: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        affine = np.array(self.affine, float)
        if len(self.shape) not in (2, 3) or min(self.shape) < 1:
            raise InputError(f"An image needs two or three spatial axes, none empty, but the shape is {self.shape}.")
        if affine.shape != (4, 4) or not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
            raise InputError("The image's affine is not an invertible 4 x 4 matrix; check its spacing and orientation.")
        affine.flags.writeable = False
        object.__setattr__(self, "affine", affine)
        object.__setattr__(self, "shape", tuple(int(length) for length in self.shape))

    @classmethod
    def regular(cls, shape: Sequence[int], spacing: Sequence[float] | float | None = None) -> "Grid":
        """An axis-aligned grid at the origin: in millimetres if `spacing` is given, else in pixels."""
        try:
            steps = np.asarray(1.0 if spacing is None else spacing, float).ravel()
        except (TypeError, ValueError):
            steps = np.empty(0)
        if steps.size not in (1, len(shape)) or not (steps > 0).all():
            raise InputError(f"The spacing must be one positive number per axis ({len(shape)}), not {spacing}.")
        diagonal = np.ones(4)
        diagonal[: min(len(shape), 3)] = steps[:3]
        return cls(tuple(shape), np.diag(diagonal), "px" if spacing is None else "mm")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def spacing(self) -> np.ndarray:
        """The distance between neighbours along each axis."""
        return np.linalg.norm(self.affine[:3, : self.ndim], axis=0)

    @property
    def voxel_size(self) -> float:
        """A voxel's volume, or a pixel's area, right also on a sheared grid."""
        axes = self.affine[:3, : self.ndim]
        return float(np.sqrt(np.linalg.det(axes.T @ axes)))

    def stepped(self, start: ArrayLike, shape: ArrayLike, step: ArrayLike = 1) -> "Grid":
        """The grid of `shape` whose first voxel is at the index `start` of this one, and whose next are `step` apart.

        All three may differ by axis. The new grid may overhang this one, or lie between its voxels.
        """
        to_parent = np.eye(4)
        to_parent[range(self.ndim), range(self.ndim)], to_parent[: self.ndim, 3] = step, start
        return Grid(tuple(np.asarray(shape, int)), self.affine @ to_parent, self.unit)

    def transposed(self, order: Sequence[int]) -> "Grid":
        """The grid of `data.transpose(order)`."""
        return Grid(
            tuple(self.shape[axis] for axis in order), self.affine[:, [*order, *range(self.ndim, 4)]], self.unit
        )

    def __getitem__(self, region: tuple[slice, ...]) -> "Grid":
        """The grid of `data[region]`, for one slice per axis; steps may be greater than 1 or negative."""
        runs = [range(length)[part] for length, part in zip(self.shape, region, strict=True)]
        return self.stepped([run.start for run in runs], [len(run) for run in runs], [run.step for run in runs])

    def __str__(self) -> str:
        steps = " x ".join(f"{step:.4g}" for step in self.spacing)
        return " x ".join(map(str, self.shape)) + (" pixels" if self.unit == "px" else f" at {steps} mm")
