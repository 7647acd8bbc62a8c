"""`predict`: a model's classes in one scan, on the scan's own grid."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from probseg import progress
from probseg.errors import InputError
from probseg.io import FilePath, load_mask, load_result
from probseg.segmentation import Flag, Segmentation, provenance, training_flags
from probseg.segmentation.fusion import fuse_results, uncertainty_map
from probseg.space import Grid, Image, LabelMap, bounding_box
from probseg.space.resample import resample
from probseg.texture.model.grids import corners, covering, mask_on, upright
from probseg.texture.model.intensity import load_scan, modality_of, outline, standardised
from probseg.texture.model.lesions import classify, lesion_table
from probseg.texture.model.options import PredictOptions
from probseg.texture.model.organs import find_organs
from probseg.texture.model.position import DOUBTFUL, position_prior
from probseg.texture.model.stored import Classifier, Model, load_model

NEGLIGIBLE = 1e-3
"""Smaller probabilities become 0, so that each class takes time, memory and disk space only where it is."""
OTHER_CONTRAST = 40.0
"""An organ whose intensity is this far from the training cases', in the model's units, is flagged."""


class Found(NamedTuple):
    """Posteriors and priors on the working grid, a channel for each class of the model."""

    beliefs: np.ndarray
    prior: np.ndarray
    flags: list[Flag]


def _unlike(reason: str) -> Flag:
    return Flag("unlike_training", f"The scan is unlike the training scans: {reason}. Check the result.")


def _contrast_flags(scan: Image, beliefs: np.ndarray, model: Model, organs: Classifier) -> list[Flag]:
    names, odd = list(model.names.values()), []
    for index, mixture in zip(organs.classes, organs.mixtures[1:], strict=True):
        values, usual = scan.data[beliefs[..., index] > 0.5], mixture.weights @ mixture.means[:, 0]
        if values.size and abs(values.mean() - usual) > OTHER_CONTRAST:
            odd.append(f"{names[index]} averages {values.mean():.0f} instead of {usual:.0f}")
    return [_unlike(", ".join(odd))] if odd else []


def _split(values: np.ndarray, region: np.ndarray, classifier: Classifier, shares: np.ndarray) -> None:
    """Give each class its share of what its hosts hold in `region`."""
    rows = values[region]
    rows[:, classifier.classes] = rows[:, classifier.hosts].sum(1, keepdims=True) * shares[..., 1:]
    rows[:, classifier.hosts] *= shares[..., :1]
    values[region] = rows


def _find(scan: Image, inside: np.ndarray, atlas: Image | None, model: Model, options: PredictOptions) -> Found:
    """First the organs, then the other classes within their hosts."""
    beliefs = np.zeros((*scan.grid.shape, len(model.names)), np.float32)
    beliefs[..., 0] = 1
    prior, flags = beliefs.copy(), []
    if (organs := model.organs) and options.decision == "ml":
        _split(beliefs, inside, organs, classify(scan, inside, organs, model.sampling, options))
    elif organs and atlas is not None:
        expected = resample(atlas, scan.grid).data
        expected[..., 0] = np.maximum(1 - expected[..., 1:].sum(-1), 0)
        prior[..., [0, *organs.classes]] = expected
        beliefs[..., [0, *organs.classes]] = find_organs(scan, expected, inside, organs, model, options)
        flags += _contrast_flags(scan, beliefs, model, organs)
    for classifier in model.lesions:
        progress.step("Classifying lesions")
        if not (region := inside & (beliefs[..., classifier.hosts].sum(-1) > 0.5)).any():
            continue
        shares = classify(scan, region, classifier, model.sampling, options)
        # The shares reach past the region's border, so that no rind of host is left round a lesion that meets it.
        rind, shares = _extended(shares, region)
        _split(beliefs, rind, classifier, shares)
        where = region if classifier.by_ring else np.ones_like(region)
        _split(prior, where, classifier, classifier.priors(where))
        spread = np.subtract(*np.percentile(scan.data[region], [75, 25]))
        if classifier.centred and not 0.4 * classifier.spread <= spread <= 2.5 * classifier.spread:
            flags.append(_unlike(f"intensities spread over {spread:.0f} instead of {classifier.spread:.0f}"))
    return Found(beliefs, prior, flags)


def _extended(rows: np.ndarray, region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`region` grown by a voxel, and its rows; a new voxel copies a neighbour's."""
    from scipy import ndimage

    numbers = np.zeros(region.shape, np.int32)
    numbers[region] = np.arange(1, len(rows) + 1)
    numbers = np.where(region, numbers, ndimage.maximum_filter(numbers, 3))
    return numbers > 0, rows[numbers[numbers > 0] - 1]


def _on_scan(beliefs: Image, grid: Grid, mask: np.ndarray | None, names: Mapping[int, str]) -> tuple[LabelMap, Image]:
    """Labels and probabilities on the scan's grid. Interpolating before deciding gives smooth borders."""
    values = list(names)
    probabilities = np.zeros((*grid.shape, len(names)), np.float32, order="F")
    labels = np.full(grid.shape, values[0], np.result_type(*map(np.min_scalar_type, (min(values), max(values)))), "F")
    maps = np.moveaxis(probabilities, -1, 0)
    maps[0] = 1
    boxes = {}
    for index in range(1, len(names)):
        if (present := beliefs.data[..., index] > NEGLIGIBLE).any():
            inner = bounding_box(present, 1)
            source = Image((beliefs.data[..., index] * present)[inner], beliefs.grid[inner])
            boxes[index] = box = covering(grid, corners(source.grid), 1)
            reversed_axes = Grid(grid[box].shape[::-1], grid[box].affine[:, [2, 1, 0, 3]])  # fills memory in order
            share = resample(source, reversed_axes, fill=None).data.T
            maps[index][box] = share
            maps[0][box] -= share
    for index, box in boxes.items():
        np.maximum(maps[0][box], 0, out=maps[0][box])
        wins = maps[index][box] > maps[0][box]
        for other in boxes.keys() - {index}:
            wins &= maps[index][box] >= maps[other][box]
        np.copyto(labels[box], values[index], where=wins)
    if mask is not None:
        labels *= mask
        for index, box in [(0, (slice(None),) * 3), *boxes.items()]:
            maps[index][box] *= mask[box]
        if values[0] == 0:
            maps[0] += ~mask
    return LabelMap(labels, grid, names), Image(probabilities, grid, tuple(names.values()))


def _locate(image: Image, model: Model, options: PredictOptions) -> tuple[Image | None, float | None, list[Flag]]:
    """The registered atlas, its fit as a share of the usual fit, and what to say about it."""
    if not model.organs or options.decision == "ml":
        return None, None, []
    body = outline(image, model.sampling.scale)
    atlas, fit = position_prior(body, model.exemplars, len(model.organs.mixtures), model.usual_fit)
    share = float(np.clip(fit / max(model.usual_fit, 1e-6), 0, 1))
    if atlas is None:
        return None, share, [_unlike("the part of the body that they show was not found, so no organ is labelled")]
    return atlas, share, [_unlike(f"the atlas fits only {share:.0%} as well as usual")] if share < DOUBTFUL else []


def _working_grid(image: Image, mask: np.ndarray | None, atlas: Image | None, model: Model, everywhere: bool) -> Grid:
    """The part of the scan that can hold a class."""
    grid = image.grid if mask is None else image.grid[bounding_box(mask)]
    if everywhere or any(classifier.hosts == (0,) for classifier in model.lesions):
        return upright(grid, model.sampling.spacing)
    if atlas is None:
        return upright(grid[(slice(1),) * 3], model.sampling.spacing)
    return upright(grid[covering(grid, corners(atlas.grid))], model.sampling.spacing)


def _missing(result: Segmentation, model: Model) -> list[Flag]:
    names = list(model.names.values())
    absent = [
        names[index] for index in (model.organs.classes if model.organs else ()) if not result.volumes.get(names[index])
    ]
    return [Flag("organ_not_found", f"Not found, perhaps outside the scan: {', '.join(absent)}.")] if absent else []


def predict(
    image: Any, model: Model | FilePath, mask: Any = None, *, prior: Any = None, **options: Any
) -> Segmentation:
    """Find a model's classes in a scan.

    Args:
        image: A 3-D scan, as `probseg.load` takes it.
        model: What `train` returned, or its file.
        mask: Label only inside this mask. A model that was trained inside masks needs one.
        prior: Another method's result, or its folder, to merge by Bayes' rule.
        **options: The fields of `PredictOptions`.
    """
    settings = PredictOptions.parse(options)
    model = model if isinstance(model, Model) else load_model(model)
    if model.masked and mask is None:
        raise InputError("The model was trained inside masks and knows nothing outside them; give a mask.")
    image, not_finite = load_scan(image)
    mask = None if mask is None else load_mask(mask, image)
    if not isinstance(prior, Segmentation | str | os.PathLike | None):
        raise InputError(f"The prior must be a result or its folder, not a {type(prior).__name__}.")
    other = prior if prior is None or isinstance(prior, Segmentation) else load_result(prior)
    atlas, confidence, flags = _locate(image, model, settings)
    grid = _working_grid(image, mask, atlas, model, everywhere=settings.decision == "ml")
    scan = standardised(image, model.sampling.scale, grid)
    found = _find(scan, mask_on(mask, image.grid, grid), atlas, model, settings)
    channels = tuple(model.names.values())
    progress.step("Resampling")
    result = Segmentation(
        *_on_scan(Image(found.beliefs, grid, channels), image.grid, mask, model.names),
        image=image,
        prior=None if settings.decision == "ml" else Image(found.prior, grid, channels),
        confidence=confidence,
    )
    hosts = {
        channels[index]: [channels[host] for host in classifier.hosts]
        for classifier in model.lesions
        for index in classifier.classes
    }
    lesions = list(hosts)
    if other is not None:
        result = replace(result, provenance={"hosts": hosts})
        result = replace(fuse_results([result, other]), confidence=confidence)
    if modality_of(image) != model.sampling.scale.modality and not model.masked:
        flags.append(_unlike("only one of the two looks like CT in Hounsfield units"))
    if not_finite:
        flags.append(Flag("not_finite", f"{not_finite} voxels are not finite and were read as the lowest value."))
    flags += [Flag("indistinct_class", sentence) for sentence in model.blind_spots]
    table = lesion_table(result.labels, result.probabilities, lesions)
    flags += [*found.flags, *_missing(result, model), *training_flags(image, model.trained_on), *result.flags]
    return replace(
        result,
        maps=result.maps or {"uncertainty": uncertainty_map(result.probabilities)},
        measurements={"lesions": len(table)} if lesions else {},
        tables={"lesions": table} if table else {},
        flags=tuple(dict.fromkeys(flags)),
        provenance=provenance("texture predict", settings, model=model.digest, lesion_classes=lesions, hosts=hosts),
    )
