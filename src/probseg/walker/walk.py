"""The public random walker."""

from typing import Any

import numpy as np

from probseg.errors import InputError
from probseg.segmentation import Convergence, Segmentation, provenance
from probseg.space import Image, LabelMap
from probseg.walker.classes import match_classes
from probseg.walker.inputs import read_image, read_mask, read_prior, read_seeds
from probseg.walker.options import WalkOptions


def random_walker(
    data: Any,
    seeds: Any,
    sigma: float | None = None,
    spacing: Any = None,
    channel_axis: int | None = None,
    mask: Any = None,
    prior: Any = None,
    **options: Any,
) -> Segmentation:
    """Give each voxel the class whose seeds a random walk from it most likely meets first."""
    from scipy import ndimage, sparse
    from scipy.sparse.linalg import splu

    settings = WalkOptions.parse({"sigma": sigma, **options})
    image = read_image(data, spacing, channel_axis)
    marks, allowed, guide = read_seeds(seeds, image), read_mask(mask, image), read_prior(prior, image)
    shape = image.grid.shape
    inside = marks.data >= 0 if allowed is None else allowed & (marks.data >= 0)
    used = [int(value) for value in np.unique(marks.data[marks.data > 0])]
    if not used and guide is None:
        raise InputError("There are no seeds; mark some voxels with positive values, or give a prior.")
    classes = match_classes(used, marks.names, guide.channels if guide else (), guide.labels if guide else {})
    count = len(classes.names)
    known, pull = np.zeros((*shape, count), np.float32), np.zeros((*shape, count), np.float32)
    for value, position in classes.of_seed.items():
        known[..., position] += (marks.data == value) & inside
    if guide:
        pull[..., list(classes.of_channel)] = settings.prior_weight * guide.data
    parts, _ = ndimage.label(inside)
    reached = inside & np.isin(parts, np.unique(parts[(known + pull).any(-1)]))
    index = np.arange(inside.size).reshape(shape)
    rows = image.data.reshape(inside.size, -1)
    heads, tails, squares = [], [], []
    for axis, step in enumerate(image.grid.spacing):
        head, tail = np.delete(index, -1, axis).ravel(), np.delete(index, 0, axis).ravel()
        keep = reached.ravel()[head] & reached.ravel()[tail]
        heads.append(head[keep])
        tails.append(tail[keep])
        squares.append((((rows[head[keep]].astype(float) - rows[tail[keep]]) / step) ** 2).sum(1))
    square = np.nan_to_num(np.concatenate(squares), nan=np.inf, posinf=np.inf)
    finite = square[np.isfinite(square)]
    width = settings.sigma or (
        np.minimum(finite, np.quantile(finite[finite > 0], 0.9)).mean() ** 0.5 if finite.any() else 1
    )
    edges = sparse.csr_array(
        (np.exp(-square / (2 * width**2)) + 1e-10, (np.concatenate(heads), np.concatenate(tails))), (inside.size,) * 2
    )
    edges = edges + edges.T
    free = np.flatnonzero(reached & (marks.data == 0))
    flat, pull = known.reshape(-1, count), pull.reshape(-1, count).astype(float)
    if free.size:
        system = sparse.diags_array((edges.sum(1) + pull.sum(1))[free]) - edges[free][:, free]
        factor = splu(system.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        flat[free] = factor.solve(edges[free] @ flat + pull[free]).clip(0, 1)
    known[inside & ~reached] = 1 / count
    labels = np.where(reached, np.array(list(classes.names), np.int32)[known.argmax(-1)], 0)
    return Segmentation(
        LabelMap(labels, image.grid, classes.names),
        Image(known, image.grid, tuple(classes.names.values())),
        image=image,
        measurements={"sigma": float(width)},
        convergence=Convergence(),
        provenance=provenance("walk", settings),
    )
