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
        own, part, guess = seeds == k + 1, problem.pulls[k], guesses[k] if guesses else None
        source = lattice.source(own, 0.0 if part is None else part)
        start = lattice.on_nodes(layout.flat(1 / (len(solved) + 1) if guess is None else guess)).astype(float)
        trace = solve(hierarchy, lattice.condense(source).astype(float), start, share)
        np.add(lattice.expand(start, source), own, out=out[k])
        np.clip(out[k], 0, 1, out=out[k])
        return trace

    traces = map_threads(solve_class, solved, "Walking")
    total = sum((out[k] for k in solved), np.zeros(layout.shape, np.float32))
    np.maximum(problem.inside - total, 0, out=out[last])
    if len(solved) > 1:
        out /= np.maximum(total, 1)
    rounds = zip_longest(*traces)
    trace = tuple(sum(own[-1] if now is None else now for now, own in zip(row, traces, strict=True)) for row in rounds)
    return sigma, Convergence(all(own[-1] <= share for own in traces), trace, MEASURE)
