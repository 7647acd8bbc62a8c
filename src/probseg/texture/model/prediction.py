"""`predict`: a model's classes in one scan, on the scan's own grid."""

import os
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from probseg import progress
from probseg.blas import one_blas_thread
from probseg.errors import InputError
from probseg.io import FilePath, load_mask, load_result
from probseg.segmentation import Flag, Segmentation, provenance
from probseg.segmentation.fusion import fuse_results, uncertainty_map
from probseg.space import Grid, Image, bounding_box
from probseg.space.resample import resample
from probseg.texture.model import checks
from probseg.texture.model.grids import corners, covering, mask_on, upright
from probseg.texture.model.intensity import load_scan, outline, standardised
from probseg.texture.model.lesions import classify, extended, share_out
from probseg.texture.model.measuring import lesion_table
from probseg.texture.model.options import PredictOptions
from probseg.texture.model.organs import find_organs
from probseg.texture.model.position import position_prior
from probseg.texture.model.stored import Model, load_model
from probseg.texture.model.upsampling import on_scan


class Found(NamedTuple):
    """Posteriors and priors on the working grid, a channel for each class of the model."""

    beliefs: np.ndarray
    prior: np.ndarray
    flags: list[Flag]


def _find(scan: Image, inside: np.ndarray, atlas: Image | None, model: Model, options: PredictOptions) -> Found:
    """First the organs, then the other classes within their hosts."""
    beliefs = np.zeros((*scan.grid.shape, len(model.names)), np.float32)
    beliefs[..., 0] = 1
    prior, flags = beliefs.copy(), list[Flag]()
    if (organs := model.organs) and options.decision == "ml":
        share_out(beliefs, inside, organs, classify(scan, inside, organs, model.sampling, options))
    elif organs and atlas is not None:
        expected = resample(atlas, scan.grid).data
        expected[..., 0] = np.maximum(1 - expected[..., 1:].sum(-1), 0)
        prior[..., [0, *organs.classes]] = expected
        beliefs[..., [0, *organs.classes]] = find_organs(scan, expected, inside, organs, model, options)
        flags += checks.of_contrast(scan, beliefs, model, organs)
    for classifier in model.lesions:
        progress.step("Classifying lesions")
        if not (region := inside & (beliefs[..., classifier.hosts].sum(-1) > 0.5)).any():
            continue
        shares = classify(scan, region, classifier, model.sampling, options)
        # The shares reach past the region's border, so that no rind of host is left round a lesion that meets it.
        rind, shares = extended(shares, region)
        share_out(beliefs, rind, classifier, shares)
        where = region if classifier.by_ring else np.ones_like(region)
        share_out(prior, where, classifier, classifier.priors(where))
        flags += checks.of_hosts(scan.data[region], classifier)
    return Found(beliefs, prior, flags)


def _locate(image: Image, model: Model, options: PredictOptions) -> tuple[Image | None, float | None, list[Flag]]:
    """The registered atlas, its fit as a share of the usual fit, and what to say about it."""
    if not model.organs or options.decision == "ml":
        return None, None, []
    body = outline(image, model.sampling.scale)
    atlas, fit = position_prior(body, model.exemplars, len(model.organs.mixtures), model.usual_fit)
    share = float(np.clip(fit / max(model.usual_fit, 1e-6), 0, 1))
    return atlas, share, list(checks.of_atlas(atlas, share))


def _working_grid(image: Image, mask: np.ndarray | None, atlas: Image | None, model: Model, everywhere: bool) -> Grid:
    """The part of the scan that can hold a class."""
    grid = image.grid if mask is None else image.grid[bounding_box(mask)]
    if everywhere or any(classifier.hosts == (0,) for classifier in model.lesions):
        return upright(grid, model.sampling.spacing)
    if atlas is None:
        return upright(grid[(slice(1),) * 3], model.sampling.spacing)
    return upright(grid[covering(grid, corners(atlas.grid))], model.sampling.spacing)


def _other_result(prior: Any) -> Segmentation | None:
    if not isinstance(prior, Segmentation | str | os.PathLike | None):
        raise InputError(f"The prior must be a result or its folder, not a {type(prior).__name__}.")
    return prior if prior is None or isinstance(prior, Segmentation) else load_result(prior)


def _hosts(model: Model) -> dict[str, list[str]]:
    """For each class without a place, the classes that it is looked for in."""
    names = list(model.names.values())
    return {names[index]: [names[host] for host in each.hosts] for each in model.lesions for index in each.classes}


@one_blas_thread()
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
    other = _other_result(prior)
    atlas, confidence, flags = _locate(image, model, settings)
    grid = _working_grid(image, mask, atlas, model, everywhere=settings.decision == "ml")
    scan = standardised(image, model.sampling.scale, grid)
    found = _find(scan, mask_on(mask, image.grid, grid), atlas, model, settings)
    channels = tuple(model.names.values())
    progress.step("Resampling")
    result = Segmentation(
        *on_scan(Image(found.beliefs, grid, channels), image.grid, mask, model.names),
        image=image,
        prior=None if settings.decision == "ml" else Image(found.prior, grid, channels),
        confidence=confidence,
    )
    hosts = _hosts(model)
    lesions = list(hosts)
    if other is not None:
        result = replace(result, provenance={"hosts": hosts})
        result = replace(fuse_results([result, other]), confidence=confidence)
    table = lesion_table(result.labels, result.probabilities, lesions)
    flags += [*checks.of_scan(image, not_finite, model), *found.flags]
    flags += [*checks.of_findings(image, result.volumes, len(table), model), *result.flags]
    return replace(
        result,
        maps=result.maps or {"uncertainty": uncertainty_map(result.probabilities)},
        measurements={"lesions": len(table)} if lesions else {},
        tables={"lesions": table} if table else {},
        flags=tuple(dict.fromkeys(flags)),
        provenance=provenance("texture predict", settings, model=model.digest, lesion_classes=lesions, hosts=hosts),
    )
