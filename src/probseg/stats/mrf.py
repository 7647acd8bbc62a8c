"""The Potts Markov random field on the voxels of a mask.

Values are rows, one per voxel in the order of `array[mask]`, with a column per class. A labelling `z` has the energy

    - sum_i scores[i, z_i] - strength * sum_{i~j} w_ij [z_i == z_j]

over pairs of voxels that share a face. `w` is 1 along the finest axis and falls as 1 / spacing along the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from probseg.compiled import kernel
from probseg.parallel import map_blocks

_SLAB = 8


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Each voxel's row (-1 outside the mask and on a border one voxel wide), and the weight along each axis."""

    rows: np.ndarray = field(repr=False)
    weights: np.ndarray


def neighbours(mask: np.ndarray, spacing: Sequence[float] | np.ndarray) -> Neighbours:
    """The neighbourhood of a 2-D or 3-D mask."""
    steps = np.asarray(spacing, float)
    inside = mask.reshape(mask.shape + (1,) * (3 - mask.ndim))
    rows = np.full(np.add(inside.shape, 2), -1, np.int32)
    rows[1:-1, 1:-1, 1:-1][inside] = np.arange(np.count_nonzero(inside), dtype=np.int32)
    weights = np.zeros(3, np.float32)
    weights[: mask.ndim] = steps.min() / steps
    return Neighbours(rows, weights)


@kernel(fastmath={"contract", "afn", "arcp"})
def _update(
    beliefs: np.ndarray,
    scores: np.ndarray,
    rows: np.ndarray,
    pulls: np.ndarray,
    hard: bool,
    colour: int,
    start: int,
    stop: int,
) -> None:
    """Set the beliefs of one checkerboard colour, in slabs `start` to `stop`, from those of the other colour."""
    classes = scores.shape[1]
    total = np.empty(classes, np.float32)
    for x in range(start + 1, stop + 1):
        for y in range(1, rows.shape[1] - 1):
            for z in range(1 + (x + y + colour) % 2, rows.shape[2] - 1, 2):
                row = rows[x, y, z]
                if row < 0:
                    continue
                # Row -1 of the beliefs is all zero, so neighbours outside the mask need no branch.
                a, b, c = rows[x - 1, y, z], rows[x, y - 1, z], rows[x, y, z - 1]
                d, e, f = rows[x + 1, y, z], rows[x, y + 1, z], rows[x, y, z + 1]
                best, top = 0, np.float32(-np.inf)
                for k in range(classes):
                    total[k] = (
                        scores[row, k]
                        + pulls[0] * (beliefs[a, k] + beliefs[d, k])
                        + pulls[1] * (beliefs[b, k] + beliefs[e, k])
                        + pulls[2] * (beliefs[c, k] + beliefs[f, k])
                    )
                    if total[k] > top:
                        best, top = k, total[k]
                norm = np.float32(0)
                for k in range(classes):
                    if k == best:
                        total[k] = 1
                    elif hard or total[k] < top - np.float32(30):
                        total[k] = 0
                    else:
                        total[k] = np.exp(total[k] - top)
                    norm += total[k]
                for k in range(classes):
                    beliefs[row, k] = total[k] / norm


def _relax(
    scores: np.ndarray, hood: Neighbours, strength: float, sweeps: int, start: np.ndarray | None, hard: bool
) -> np.ndarray:
    scores = np.ascontiguousarray(scores, np.float32)
    beliefs = np.zeros((len(scores) + 1, scores.shape[1]), np.float32)

    def sweep(pull: float) -> None:
        pulls = hood.weights * np.float32(pull)
        for colour in (0, 1):
            map_blocks(
                lambda low, high: _update(beliefs, scores, hood.rows, pulls, hard, colour, low, high),  # noqa: B023
                len(hood.rows) - 2,
                _SLAB,
            )

    if start is None:
        sweep(0)
    else:
        beliefs[:-1] = start
    for _ in range(sweeps):
        sweep(strength)
    return beliefs[:-1]


def mean_field(
    scores: np.ndarray, hood: Neighbours, strength: float, sweeps: int = 5, start: np.ndarray | None = None
) -> np.ndarray:
    """Approximate posteriors from log `scores`, starting at the posteriors `start` or at those of the scores alone.

    A score may be minus infinity, but not all of a row's.
    """
    return _relax(scores, hood, strength, sweeps, start, hard=False)


def icm(
    scores: np.ndarray, hood: Neighbours, strength: float, sweeps: int = 5, start: np.ndarray | None = None
) -> np.ndarray:
    """Labels by iterated conditional modes, as rows with a single 1. No sweep raises the energy.

    It starts at `start`, an earlier result, or at each row's best score.
    """
    return _relax(scores, hood, strength, sweeps, start, hard=True)
