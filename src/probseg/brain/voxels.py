"""Applying a fitted model to every voxel of the mask, a few slices at a time."""

import numpy as np

from probseg.brain import decision
from probseg.brain.decision import Surroundings
from probseg.brain.lattice import in_cells
from probseg.brain.options import BrainOptions
from probseg.brain.tissues import TissueFit
from probseg.compiled import kernel
from probseg.parallel import map_blocks
from probseg.stats.mrf import neighbours

_SLAB_VOXELS = 60_000

Rows = dict[str, np.ndarray]
"""By class, a value for each voxel of the mask."""


@kernel(fastmath=True)
def _expand(out: np.ndarray, fields: np.ndarray, mask: np.ndarray, cells: np.ndarray, parts: np.ndarray) -> None:
    """Interpolate `fields` at the mask's voxels. Index i lies `parts[axis, i]` past cell `cells[axis, i]`."""
    length, channels = fields.shape[2], fields.shape[3]
    line, row = np.empty(length * channels, np.float32), 0
    for x in range(mask.shape[0]):
        for y in range(mask.shape[1]):
            i, j, u, v = cells[0, x], cells[1, y], parts[0, x], parts[1, y]
            a, b = fields[i, j].ravel(), fields[i, j + 1].ravel()
            c, d = fields[i + 1, j].ravel(), fields[i + 1, j + 1].ravel()
            for n in range(len(line)):
                near = a[n] + v * (b[n] - a[n])
                line[n] = near + u * (c[n] + v * (d[n] - c[n]) - near)
            for z in range(mask.shape[2]):
                if mask[x, y, z]:
                    at, w = cells[2, z] * channels, parts[2, z]
                    for k in range(channels):
                        out[k, row] = line[at + k] + w * (line[at + channels + k] - line[at + k])
                    row += 1


def classify(fit: TissueFit, options: BrainOptions) -> tuple[Rows, Rows | None]:
    """The posteriors and, if mixtures are modelled, the fractions."""
    mask, tissues, mixed = fit.scan.mask, fit.contrast.tissues, options.partial_volume
    ends = np.cumsum([0, *map(np.count_nonzero, mask)])
    scale, shift = in_cells(fit.scan.grid, fit.cells)
    fields = np.pad(fit.fields, [(0, 1)] * 3 + [(0, 0)], mode="edge")
    scores, fractions = np.empty((ends[-1], 3), np.float32), np.empty((3, ends[-1] * mixed), np.float32)

    def slab(start: int, stop: int) -> None:
        rows, indices = slice(ends[start], ends[stop]), np.add.outer(np.arange(max(mask.shape)), (start, 0, 0))
        parts, cells = np.modf(np.clip(indices * scale + shift, 0, np.subtract(fit.cells.shape, 1)).T)
        here = np.empty((fields.shape[3], rows.stop - rows.start), np.float32)
        _expand(here, fields, mask[start:stop], cells.astype(np.intp, "C"), parts.astype(np.float32, "C"))
        around = Surroundings(here[:3], here[3:6], here[6])
        values = around.tamed(fit.values[rows], fit.levels)
        scores[rows] = decision.log_scores(values, around, fit.levels, mixed)
        if mixed:
            fractions[:, rows] = decision.fractions(values, around, fit.levels)

    map_blocks(slab, len(mask), 1 + _SLAB_VOXELS // mask[0].size, "Classifying")
    posteriors = decision.relax(scores, neighbours(mask, fit.scan.grid.spacing), options)
    return dict(zip(tissues, posteriors.T, strict=True)), dict(zip(tissues, fractions, strict=True)) if mixed else None
