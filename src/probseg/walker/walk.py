"""The public random walker: from the caller's image, seeds, mask and prior to a `Segmentation`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from probseg import io
from probseg.errors import InputError
from probseg.segmentation import Convergence, Flag, Segmentation, provenance
from probseg.space import Image, LabelMap, align, bounding_box
from probseg.stats import likeliest
from probseg.walker.classes import Classes, match_classes
from probseg.walker.dirichlet import Problem, solve_walk
from probseg.walker.inputs import Prior, read_image, read_prior, read_seeds, refuse_foreign
from probseg.walker.options import WalkOptions

MOST_VOXELS = 2**28
"""In the box round the mask. Edges are counted in 32 bits."""
MOST_PROBABILITIES = 2**32
"""Voxels times classes: 16 GB."""
FAINTEST = 1e-15
"""A prior that pulls less than this is no prior: beside a weight of 1 it would be lost to rounding."""

Box = tuple[slice, ...]


def random_walker(
    data: Any,
    seeds: Any = None,
    sigma: float | None = None,
    spacing: Any = None,
    channel_axis: int | None = None,
    mask: Any = None,
    prior: Any = None,
    *,
    start: Segmentation | None = None,
    **options: Any,
) -> Segmentation:
    """Give each voxel the class whose seeds a random walk from it most likely meets first.

    A step between neighbours has the weight `exp(-d**2 / (2 * sigma**2)) + 1e-10`, where `d` is the Euclidean
    difference of their channels divided by the spacing along that axis.

    Args:
        data: A 2-D or 3-D array, or anything that `probseg.load` reads.
        seeds: 0 where the class is to be found, a class's value where it is known, negative to exclude a voxel.
            May be None if there is a prior.
        sigma: In the unit of `d`. By default it is estimated from the image.
        spacing: Per axis, for an array.
        channel_axis: The axis of an array that holds channels.
        mask: The walk stays where this is not 0.
        prior: Probabilities that guide the walk: a `Segmentation` or its folder, an `Image` with named channels, or an
            array with the class axis last. Classes are matched by name where both sides have names.
        start: An earlier walk on this image. The solver starts from it, and keeps a sigma that was given to it.
        **options: The other fields of `WalkOptions`: `prior_weight` and `tolerance`.

    Returns:
        Labels with the seeds' values, and a probability per class in ascending order of value, class axis last. The
        label is 0 in excluded voxels, whose probabilities are 0, and in regions that no seed or prior reaches, whose
        probabilities are all equal.
    """
    refuse_foreign(spacing, options)
    settings = WalkOptions.parse({"sigma": _chosen_sigma(start) if sigma is None else sigma, **options})
    image = read_image(data, seeds, spacing, channel_axis)
    marks = read_seeds(seeds, image)
    inside = marks.data >= 0 if mask is None else io.load_mask(mask, image) & (marks.data >= 0)
    guide = read_prior(prior, image, inside)
    used = np.unique(marks.data[marks.data > 0]).tolist()
    _require_size(inside.size, len(used))
    classes = match_classes(used, marks.names, guide.channels if guide else (), guide.labels if guide else {})
    box = _box_round(inside)
    problem = _pose(image, marks, inside, box, classes, _pulls(guide, classes, box, settings.prior_weight))

    probabilities = np.zeros((len(classes.names), *inside.shape), np.float32)
    boxed = probabilities[(slice(None), *box)]
    guesses = _guesses(start, image, classes, box)
    width, convergence = solve_walk(problem, boxed, settings.sigma, settings.tolerance, guesses)
    labels = np.zeros(inside.shape, label_type(marks.data, max(classes.names)))
    labels[box] = np.array(list(classes.names), labels.dtype)[likeliest(boxed)] * problem.inside
    undecided = inside[box] & ~problem.inside
    if undecided.any():
        boxed[:, undecided] = 1 / len(boxed)
    return Segmentation(
        LabelMap(labels, image.grid, classes.names),
        Image(np.moveaxis(probabilities, 0, -1), image.grid, tuple(classes.names.values())),
        image=image,
        measurements={"sigma": width, "undecided_voxels": int(np.count_nonzero(undecided))},
        convergence=convergence,
        flags=tuple(_flags(problem, marks, undecided, convergence, settings.sigma)),
        provenance=provenance("walk", settings),
    )


def label_type(labels: np.ndarray, largest: int) -> np.dtype:
    """The type of the caller's `labels`, if it can hold `largest`."""
    return labels.dtype if largest <= np.iinfo(labels.dtype).max else np.dtype(np.int64)


def _require_size(voxels: int, classes: int) -> None:
    if voxels * classes > MOST_PROBABILITIES:
        raise InputError(
            f"The seeds have {classes} different values, and a probability map for each would take "
            f"{voxels * classes * 4e-9:.0f} GB; check that they are labels, or crop the image."
        )


def _box_round(inside: np.ndarray) -> Box:
    if not inside.any():
        raise InputError("The mask and the negative seeds leave no voxel; exclude less.")
    box = bounding_box(inside)
    if inside[box].size > MOST_VOXELS:
        raise InputError(f"The walker takes up to {MOST_VOXELS:,} voxels, not {inside[box].size:,}; crop or mask.")
    return box


def _pulls(guide: Prior | None, classes: Classes, box: Box, weight: float) -> list[np.ndarray | None]:
    pulls: list[np.ndarray | None] = [None] * len(classes.names)
    for channel, position in enumerate(classes.of_channel):
        assert guide is not None
        pull = np.multiply(guide.data[box][..., channel], weight, dtype=np.float32, order="C")
        pull *= pull >= FAINTEST
        pulls[position] = pull if pull.any() else None
    return pulls


def _pose(
    image: Image, marks: LabelMap, inside: np.ndarray, box: Box, classes: Classes, pulls: list[np.ndarray | None]
) -> Problem:
    """The problem in `box`, without the parts that hold no seed and feel no prior."""
    inside, values = np.ascontiguousarray(inside[box]), np.ascontiguousarray(marks.data[box])
    seeds = np.zeros(inside.shape, np.min_scalar_type(len(pulls)))
    for value, position in classes.of_seed.items():
        seeds += (values == value) * seeds.dtype.type(position + 1)
    seeds *= inside
    anchors = seeds > 0
    for pull in pulls:
        if pull is not None:
            anchors |= (pull > 0) & inside
    if not anchors.any():
        where = " inside the mask" if classes.of_seed else ""
        remedy = "give a prior that is not all 0" if classes.of_channel else "give a prior"
        raise InputError(f"There are no seeds{where}; mark some voxels with positive values, or {remedy}.")
    if not inside.all() and np.count_nonzero(anchors) < np.count_nonzero(inside):
        inside = connected_to(anchors, inside)
    channels = image.data[box] if image.channels else image.data[box][..., None]
    return Problem(channels, image.grid.spacing.tolist(), inside, seeds, pulls)


def connected_to(anchors: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The parts of `region`, joined through faces, that hold one of the `anchors`."""
    from scipy import ndimage

    parts, count = ndimage.label(region)
    held = np.zeros(count + 1, bool)
    held[parts[anchors & region]] = True
    return region if held[1:].all() else held[parts]


def _chosen_sigma(start: Segmentation | None) -> Any:
    """The sigma that the caller gave to an earlier walk. An estimated one may not suit this image or spacing."""
    if isinstance(start, Segmentation) and start.provenance.get("method") == "walk":
        return start.provenance["options"].get("sigma")
    return None


def _guesses(start: Segmentation | None, image: Image, classes: Classes, box: Box) -> list[np.ndarray | None] | None:
    if start is None:
        return None
    if not isinstance(start, Segmentation):
        raise InputError(f"start must be the result of an earlier walk, not {type(start).__name__}.")
    earlier = align(start.probabilities, image.grid, "earlier walk")
    return [earlier.channel(name)[box] if name in earlier.channels else None for name in classes.names.values()]


def _flags(
    problem: Problem, marks: LabelMap, undecided: np.ndarray, convergence: Convergence, sigma: float | None
) -> Iterator[Flag]:
    if not convergence.converged:
        yield Flag("not_converged", f"The solver stopped with errors of up to {convergence.trace[-1]:.2g}.")
    if count := np.count_nonzero(undecided):
        yield Flag("undecided", f"No seed reaches {count} voxels, which have the label 0; add a seed in each part.")
    if count := np.count_nonzero(marks.data > 0) - np.count_nonzero(problem.seeds):
        yield Flag("seeds_outside_mask", f"{count} seeds lie outside the mask and were ignored.")
    if len(problem.pulls) == 1:
        yield Flag("one_class", "There is only one class, so it fills the image; add seeds for the background.")
    if np.count_nonzero(problem.seeds) == np.count_nonzero(problem.inside):
        yield Flag("all_seeds", "Every voxel is a seed, so nothing was decided; leave the rest 0, or black.")
    if sigma and 0 < (float(problem.values.max()) - float(problem.values.min())) / min(problem.spacing) < sigma:
        yield Flag("no_edges", f"Sigma ({sigma:g}) exceeds the image's whole range, so no edge counts; leave it out.")
    if problem.values.dtype.kind == "f" and not np.isfinite(problem.values).all():
        count = np.count_nonzero(~np.isfinite(problem.values).all(axis=-1) & problem.inside)
        if count:
            yield Flag("not_finite", f"{count} voxels are NaN or infinite; they follow their neighbours.")
