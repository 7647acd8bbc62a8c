"""A grounded graph Laplacian, and the kernels that sweep over one.

Weights are single precision, since a relative error in a weight moves the solution by no more than that. Sums of them
and all vectors are double, since a weight of 1e-10 must still count beside a weight of 1.
"""

from typing import NamedTuple

import numpy as np

from probseg.compiled import kernel

FAST = {"contract", "arcp", "nsz"}


class Graph(NamedTuple):
    """The matrix diag(ground + row sums of W) - W, with each edge of W stored once, at its lower node.

    Node `i` has the edges `starts[i]` up to `starts[i + 1]`. Indices are unsigned, which spares Numba a test for
    negative ones. `ground` is each node's weight to the fixed values: seeds and prior.
    """

    starts: np.ndarray
    ends: np.ndarray
    weights: np.ndarray
    ground: np.ndarray

    @property
    def size(self) -> int:
        return len(self.ground)

    @property
    def edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.starts, self.ends, self.weights


@kernel
def add_degrees(starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, diagonal: np.ndarray) -> None:
    """Add each edge's weight to both of its nodes."""
    for i in range(len(diagonal)):
        total = diagonal[i]
        for edge in range(starts[i], starts[i + 1]):
            total += weights[edge]
            diagonal[ends[edge]] += weights[edge]
        diagonal[i] = total


@kernel(fastmath=FAST)
def multiply(
    starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, ground: np.ndarray, x: np.ndarray, out: np.ndarray
) -> float:
    """`out` = A x; returns x' A x. Summing flows along edges keeps rounding in proportion to the flows, not to x."""
    for i in range(len(ground)):
        out[i] = ground[i] * x[i]
    energy = 0.0
    for i in range(len(ground)):
        here, total = x[i], out[i]
        for edge in range(starts[i], starts[i + 1]):
            j = ends[edge]
            flow = weights[edge] * (here - x[j])
            total += flow
            out[j] -= flow
        out[i] = total
        energy += here * total
    return energy


@kernel(fastmath=FAST)
def sweep_down(
    starts: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    inverse: np.ndarray,
    parents: np.ndarray,
    rhs: np.ndarray,
    x: np.ndarray,
    work: np.ndarray,
    coarse_rhs: np.ndarray,
) -> None:
    """One backward Gauss-Seidel sweep from zero into `x`; its residual is summed by parent into `coarse_rhs`."""
    for back in range(len(inverse)):
        i = np.uint32(len(inverse) - 1 - back)
        total, first, stop = rhs[i], starts[i], starts[i + 1]
        for done in range(stop - first):  # the nearest neighbour last, since its value has only just been found
            at = np.uint64(stop) - np.uint64(1) - np.uint64(done)
            total += weights[at] * x[ends[at]]
        total *= inverse[i]
        x[i], work[i] = total, 0.0
        for edge in range(first, stop):
            work[ends[edge]] += weights[edge] * total
    for parent in range(len(coarse_rhs)):
        coarse_rhs[parent] = 0.0
    for node in range(len(inverse)):
        coarse_rhs[parents[node]] += work[node]


@kernel(fastmath=FAST)
def sweep_up(
    starts: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    inverse: np.ndarray,
    parents: np.ndarray,
    rhs: np.ndarray,
    x: np.ndarray,
    work: np.ndarray,
    coarse_x: np.ndarray,
) -> None:
    """Add each parent's correction to `x`, then one forward Gauss-Seidel sweep, whose changes are left in `work`."""
    for i in range(len(inverse)):
        x[i] += coarse_x[parents[i]]
        work[i] = rhs[i]
    for i in range(len(inverse)):
        total = 0.0
        for edge in range(starts[i], starts[i + 1]):
            total += weights[edge] * x[ends[edge]]
        total = (total + work[i]) * inverse[i]
        x[i], work[i] = total, total - x[i]
        for edge in range(starts[i], starts[i + 1]):
            work[ends[edge]] += weights[edge] * total


@kernel(fastmath=FAST)
def remainder(
    starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, changes: np.ndarray, step: float, rhs: np.ndarray
) -> None:
    """`rhs` -= step A x, for the `x` and the `changes` that `sweep_up` just left: half the work of a product."""
    for i in range(len(starts) - 1):
        total = 0.0
        for edge in range(starts[i], starts[i + 1]):
            total += weights[edge] * changes[ends[edge]]
        rhs[i] += step * (total - rhs[i])
