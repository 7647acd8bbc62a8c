"""Conjugate gradients on a grounded graph, preconditioned by a multigrid cycle, and stopped by the error."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from probseg.compiled import kernel
from probseg.progress import step
from probseg.walker.coarsen import coarsen
from probseg.walker.graph import FAST, Graph, add_degrees, multiply, remainder, sweep_down, sweep_up

DIRECT = 90
"""A graph this small is inverted outright."""
FIRST, SECOND = 1.2, 2.2
"""Step lengths of the two visits to each coarse level. Together they scale an eigenvalue t of that level's cycle to
1 - (1 - 1.2 t)(1 - 2.2 t), which stays within (0, 1.1] for t in (0, 1.1], so the whole cycle is positive definite.
They are fixed, because lengths chosen by energy would ignore regions that hang on by weights of 1e-10."""
SAFETY = 5.0
"""The error is taken to be at least this multiple of the last correction."""
MOST_ITERATIONS = 300


class Level(NamedTuple):
    """A graph's edges, the inverse of its diagonal, and each node's place on the next level."""

    starts: np.ndarray
    ends: np.ndarray
    weights: np.ndarray
    inverse: np.ndarray
    parents: np.ndarray


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """A graph, ever coarser copies of it (the graph itself first), and the inverse matrix of the coarsest."""

    graph: Graph
    levels: tuple[Level, ...]
    bottom: np.ndarray


def build_hierarchy(graph: Graph) -> Hierarchy:
    """Every connected part of `graph` must have some ground."""
    levels, coarse = [], graph
    while True:
        diagonal = coarse.ground.astype(float)
        add_degrees(*coarse.edges, diagonal)
        if coarse.size <= DIRECT:
            break
        edges = coarse.edges
        parents, coarse = coarsen(coarse, diagonal)
        levels.append(Level(*edges, np.reciprocal(diagonal, out=diagonal), parents))
    dense = np.zeros((coarse.size, coarse.size))
    np.add.at(dense, (np.repeat(np.arange(coarse.size), np.diff(coarse.starts)), coarse.ends), coarse.weights)
    return Hierarchy(graph, tuple(levels), _invert(dense, coarse.ground.astype(float)))


@kernel
def _factorise(weights: np.ndarray, ground: np.ndarray) -> None:
    """Eliminate node after node from an upper triangle of weights, leaving the pivots in `ground`.

    A pivot is the sum of what its node still has, never a difference, so no range of weights loses digits.
    """
    size = len(ground)
    for i in range(size):
        pivot = ground[i]
        for j in range(i + 1, size):
            pivot += weights[i, j]
        for j in range(i + 1, size):
            share = weights[i, j] / pivot
            ground[j] += share * ground[i]
            for k in range(j + 1, size):
                weights[j, k] += share * weights[i, k]
            weights[i, j] = share
        ground[i] = pivot


def _invert(weights: np.ndarray, ground: np.ndarray) -> np.ndarray:
    _factorise(weights, ground)
    spread = np.linalg.inv(np.eye(len(ground)) - weights)
    return spread / ground @ spread.T


@kernel(fastmath=FAST)
def _blend(x: np.ndarray, scale: float, y: np.ndarray, factor: float) -> None:
    for i in range(len(x)):
        x[i] = scale * x[i] + factor * y[i]


@kernel(fastmath=FAST | {"reassoc"})
def _dot(x: np.ndarray, y: np.ndarray) -> float:
    """Unlike BLAS's, its rounding does not depend on a thread count."""
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


def _largest(x: np.ndarray) -> float:
    return float(max(x.max(initial=0), -x.min(initial=0)))


def workspace(hierarchy: Hierarchy) -> list[tuple[np.ndarray, ...]]:
    """Four vectors for each coarse level. Their last entry stands for the nodes that were left out."""
    sizes = [len(level.inverse) for level in hierarchy.levels] + [len(hierarchy.bottom)]
    return [tuple(np.zeros((4, size + 1))) for size in sizes[1:]]


def cycle(
    hierarchy: Hierarchy,
    space: list[tuple[np.ndarray, ...]],
    rhs: np.ndarray,
    x: np.ndarray,
    work: np.ndarray,
    depth: int = 0,
) -> None:
    """`x` = B `rhs`, where the symmetric B is close to the inverse of the matrix at `depth`."""
    levels = hierarchy.levels
    if depth == len(levels):
        size = len(hierarchy.bottom)
        np.dot(hierarchy.bottom, rhs[:size], out=x[:size])
        return
    coarse_rhs, first, second, coarse_work = space[depth]
    sweep_down(*levels[depth], rhs, x, work, coarse_rhs)
    cycle(hierarchy, space, coarse_rhs, first, coarse_work, depth + 1)
    if depth + 1 < len(levels):
        remainder(*levels[depth + 1][:3], coarse_work, FIRST, coarse_rhs)
        cycle(hierarchy, space, coarse_rhs, second, coarse_work, depth + 1)
        _blend(first, FIRST, second, SECOND)
    sweep_up(*levels[depth], rhs, x, work, first)


def solve(hierarchy: Hierarchy, rhs: np.ndarray, x: np.ndarray, tolerance: float) -> list[float]:
    """Improve `x` in place until its largest error is estimated within `tolerance`; returns each round's estimate.

    The cycle turns a residual into a correction in units of probability, equally well where all weights are tiny, so
    the correction measures the error where the residual cannot. It falls short by at most the cycle's least
    eigenvalue, which long steps of conjugate gradients reveal. `rhs` is overwritten.
    """
    graph, space = hierarchy.graph, workspace(hierarchy)
    correction, direction, work = np.zeros((3, graph.size))
    multiply(*graph, x, work)
    _blend(rhs, 1.0, work, -1.0)
    trace: list[float] = []
    last, longest = np.inf, 1.0
    while len(trace) < MOST_ITERATIONS and (not trace or trace[-1] > tolerance):
        step("Walking")
        cycle(hierarchy, space, rhs, correction, work)
        product = _dot(rhs, correction)
        _blend(direction, product / last, correction, 1.0)
        energy = multiply(*graph, direction, work)
        length = product / energy if product > 0 and energy > 0 else 0.0
        _blend(x, 1.0, direction, length)
        _blend(rhs, 1.0, work, -length)
        last, longest = product if length else np.inf, max(longest, length)
        trace.append(max(SAFETY, longest**2) * max(_largest(correction), length * _largest(direction)))
    return trace
