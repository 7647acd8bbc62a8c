"""The bias field: the exponential of a polynomial in position."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander

from probseg.space import Grid

HALF_BRAIN_MM = 60.0
"""The polynomials are never narrower than a brain, so that in a small mask they cannot follow anatomy."""
STIFFNESS = 0.03


def _axes(grid: Grid, indices: list[np.ndarray], degree: int) -> list[np.ndarray]:
    """Legendre polynomials along each axis of `grid`. Beyond its ends they stay level."""
    tables = []
    for index, length, step in zip(indices, grid.shape, grid.spacing, strict=True):
        millimetres = (np.clip(index, 0, length - 1) - (length - 1) / 2) * step
        tables.append(legvander(millimetres / max(length * step / 2, HALF_BRAIN_MM), degree).astype(np.float32))
    return tables


@dataclass(frozen=True, eq=False)
class Field:
    """`coefficients[a, b, c]` of Legendre polynomials on `grid`, and the `limits` of their sum inside the brain."""

    grid: Grid
    coefficients: np.ndarray
    limits: tuple[float, float]

    def over(self, indices: list[np.ndarray] | None = None) -> np.ndarray:
        """The field at every combination of these indices along the axes; by default on the whole grid."""
        indices = indices or [np.arange(length) for length in self.grid.shape]
        first, second, third = _axes(self.grid, indices, len(self.coefficients) - 1)
        logs = second @ np.tensordot(first, self.coefficients, 1) @ third.T
        return np.exp(np.clip(logs, *self.limits, out=logs), out=logs)


@dataclass(frozen=True, eq=False)
class Basis:
    """The `powers` of each term, and its `values` (a row each) at sampled voxels, less their `means` there."""

    grid: Grid
    powers: np.ndarray
    values: np.ndarray
    means: np.ndarray

    def step(self, coefficients: np.ndarray, pulls: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The Gauss-Newton step, given each voxel's first and second derivatives by the field's logarithm."""
        penalty = STIFFNESS * len(pulls) * self.powers.sum(1) ** 2
        rooted = self.values * np.sqrt(weights, dtype=np.float32)
        gradient = self.values @ pulls.astype(np.float32) - penalty * coefficients
        return np.linalg.solve(rooted @ rooted.T + np.diag(penalty), gradient).astype(np.float32)

    def field(self, coefficients: np.ndarray) -> Field:
        """The field whose logarithm averages 0 over the sample."""
        cube = np.zeros((self.powers.max(initial=0) + 1,) * 3, np.float32)
        cube[tuple(self.powers.T)] = coefficients
        cube[0, 0, 0] = -self.means @ coefficients
        logs = coefficients @ self.values
        return Field(self.grid, cube, (1.1 * float(logs.min()), 1.1 * float(logs.max())))


def basis(grid: Grid, indices: np.ndarray, degree: int) -> Basis:
    """All terms of total degree 1 to `degree`, at the voxels `indices` (n x 3)."""
    powers = np.array([term for term in np.ndindex((degree + 1,) * 3) if 0 < sum(term) <= degree], int).reshape(-1, 3)
    first, second, third = (
        table.T[power] for table, power in zip(_axes(grid, list(indices.T), degree), powers.T, strict=True)
    )
    values = first * second * third
    means = values.mean(1)
    return Basis(grid, powers, values - means[:, None], means)
