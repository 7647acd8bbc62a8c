"""The walker's linear problem on plain arrays: one solve per class, all on one hierarchy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from probseg.parallel import map_threads
from probseg.segmentation import Convergence
from probseg.walker.lattice import Lattice, Layout
from probseg.walker.multigrid import build_hierarchy, solve
from probseg.walker.weights import differences, image_sigma, to_weights, working_unit

MEASURE = "estimated largest error in a probability"


@dataclass(frozen=True, eq=False)
class Problem:
    """A walk in a box of any number of axes.

    Attributes:
        values: Intensities, channels last.
        inside: Where the walk may go. Each connected part must hold a seed or feel the prior.
        seeds: For each voxel 0 if it is free or outside, else 1 + the position of its class.
        pulls: For each class, the prior times its weight, or None.
    """

    values: np.ndarray
    spacing: Sequence[float]
    inside: np.ndarray
    seeds: np.ndarray
    pulls: Sequence[np.ndarray | None]


def _complete(out: np.ndarray, solved: Sequence[int], last: int, inside: np.ndarray) -> None:
    """Give the `last` class what the others leave of 1, and scale them down where their errors add up to more."""
    left = out[last]
    left += inside
    for k in solved:
        left -= out[k]
    if len(solved) > 1:
        out /= 1 - np.minimum(left, 0)
    np.maximum(left, 0, out=left)


def solve_walk(
    problem: Problem,
    out: np.ndarray,
    sigma: float | None,
    tolerance: float,
    guesses: Sequence[np.ndarray | None] | None = None,
    estimate: Callable[[np.ndarray, Layout], float] = image_sigma,
) -> tuple[float, Convergence]:
    """Fill the zeros of `out` (class axis first) with the probabilities. Returns the sigma used, and how it went.

    Without a `sigma`, `estimate` finds one from the differences. `guesses` are probabilities to start from, by class.
    """
    layout, seeds = Layout(problem.inside.shape), problem.seeds
    unit = working_unit(problem.values)
    weights = differences(problem.values, unit, problem.spacing, problem.inside, layout)
    sigma = sigma or unit * estimate(weights, layout)
    pull = sum((part for part in problem.pulls if part is not None), 0.0)
    lattice = Lattice.build(layout, to_weights(weights, sigma / unit), problem.inside & (seeds == 0), pull)
    hierarchy = build_hierarchy(lattice.graph(lattice.condense(lattice.source(seeds > 0, pull))))
    *solved, last = (k for k, part in enumerate(problem.pulls) if part is not None or (seeds == k + 1).any())
    share = tolerance / max(len(solved), 1)  # the last class is 1 minus the others, and so inherits all their errors

    def solve_class(k: int) -> list[float]:
        part, guess = problem.pulls[k], guesses[k] if guesses else None

        def source() -> np.ndarray:  # made twice, since the solve is when memory peaks
            return lattice.source(seeds == k + 1, 0.0 if part is None else part)

        start = np.empty(hierarchy.graph.size)
        start[:] = 1 / (len(solved) + 1) if guess is None else lattice.on_nodes(layout.flat(guess))
        trace = solve(hierarchy, lattice.condense(source()).astype(float), start, share)
        np.add(lattice.expand(start, source()), seeds == k + 1, out=out[k])
        np.clip(out[k], 0, 1, out=out[k])
        return trace

    traces = map_threads(solve_class, solved, "Walking")
    _complete(out, solved, last, problem.inside)
    rounds = zip_longest(*traces)
    trace = tuple(sum(own[-1] if now is None else now for now, own in zip(row, traces, strict=True)) for row in rounds)
    return sigma, Convergence(all(own[-1] <= share for own in traces), trace, MEASURE)
