"""`segment`: from a brain scan to its tissues."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from probseg import io
from probseg.blas import one_blas_thread
from probseg.brain import checks, outputs, widening
from probseg.brain.options import BrainOptions
from probseg.brain.priors import TissuePriors, tissue_priors
from probseg.brain.protocol import BrainAtlas, Findings, follow_protocol, load_atlas
from probseg.brain.scan import Scan, prepare
from probseg.brain.template import TISSUES
from probseg.brain.tissues import TissueFit, fit_tissues
from probseg.brain.voxels import Rows, classify
from probseg.errors import FitError, InputError
from probseg.progress import step
from probseg.segmentation import Flag, Segmentation, provenance, training_flags
from probseg.space import Image, LabelMap, align


def _load_scan(source: io.Source) -> Image:
    image = io.load(source)
    if image.channels or image.grid.ndim != 3:
        found = f"{len(image.channels)} channels" if image.channels else "two dimensions"
        raise InputError(f"A brain scan must be one 3-D volume, but this has {found}; give further ones as channels.")
    return image


def _load_channels(image: io.Source, channels: Sequence[io.Source]) -> list[Image]:
    first = _load_scan(image)
    if first.grid.unit != "mm":
        raise InputError("The scan has no voxel size; give a file, or probseg.load(array, spacing=...).")
    further = channels if isinstance(channels, list | tuple) else [channels]
    return [first, *(align(_load_scan(each), first.grid, "channel") for each in further)]


def _brain(image: Image, mask: io.Source | None) -> tuple[np.ndarray, tuple[Flag, ...]]:
    if mask is not None:
        return io.load_mask(mask, image), ()
    from probseg.brain.extraction import brain_mask

    found = brain_mask(image)
    return found.mask, found.flags


def _locate(scan: Scan, atlas: BrainAtlas | None, priors: Mapping[str, io.Source] | None) -> TissuePriors:
    """The priors for a scan. The registration sees a lesion as an even patch, whatever its intensities are."""
    step("Registering the atlas")
    values = scan.channels[0].values
    if scan.lesion is not None:
        values = np.where(scan.lesion, np.median(values[scan.mask]), values)
    return tissue_priors(Image(values, scan.grid), scan.brain, atlas, priors)


def _findings(fit: TissueFit, shares: Rows, located: TissuePriors) -> tuple[Findings, np.ndarray]:
    if located.registration is None:
        raise FitError("The scan could not be registered, so no atlas can be learned or followed; check the mask.")
    found = Findings(fit.scan.grid, fit.scan.mask, fit.values, np.array([shares[name] for name in TISSUES]))
    return found, located.registration.transform.matrix


def study(image: Image, mask: io.Source | None, contrast: str) -> tuple[Findings, np.ndarray]:
    """What `segment` would hand to a lab's protocol for this scan, and the matrix that takes the scan to ICBM152."""
    options = BrainOptions.parse({"contrast": contrast, "deep_nuclei": False})
    scan = prepare([_load_scan(image)], _brain(image, mask)[0])
    located = _locate(scan, None, None)
    fit = fit_tissues(scan, located, options)
    posteriors, fractions = classify(fit, options)
    return _findings(fit, fractions or posteriors, located)


def _require_tissues(labels: LabelMap) -> None:
    for name in TISSUES:
        if not (labels.data == outputs.LABELS[name]).any():
            raise FitError(f"No voxel was classified as {name}; give a mask that holds all three tissues.")


def _result(
    fit: TissueFit, image: Image, located: TissuePriors, atlas: BrainAtlas | None, options: BrainOptions
) -> Segmentation:
    """A lab's protocol has no fractions, so with one the volumes and class maps follow its labels."""
    scan = fit.scan
    posteriors, fractions = classify(fit, options)
    if atlas is not None:
        followed = follow_protocol(atlas, *_findings(fit, fractions or posteriors, located))
        posteriors, fractions = dict(zip(atlas.classes, followed, strict=True)), None
    labels = outputs.label_map(scan, posteriors)
    probabilities = outputs.class_maps(scan, posteriors)
    del posteriors  # each set of rows is freed before the next volumes are made
    shares = outputs.class_maps(scan, fractions) if fractions else None
    del fractions
    return Segmentation(
        labels,
        probabilities,
        image=image,
        fractions=shares,
        maps=outputs.further_maps(fit, image),
        measurements=checks.measurements(fit, located.quality),
        histogram=checks.histogram(fit, options.partial_volume),
        convergence=fit.convergence,
    )


@one_blas_thread()
def segment(
    image: io.Source,
    mask: io.Source | None = None,
    *,
    channels: Sequence[io.Source] = (),
    lesion: io.Source | None = None,
    atlas: io.FilePath | BrainAtlas | None = None,
    priors: Mapping[str, io.Source] | None = None,
    **options: Any,
) -> Segmentation:
    """Segment a brain MR scan into GM (label 1), WM (2) and CSF (3).

    Args:
        image: A 3-D scan with a voxel size, of a whole head or a stripped brain.
        mask: The brain. Without it the brain is found in the scan.
        channels: Further contrasts of the same head, on the same grid.
        lesion: Voxels to keep out of every fit. They get the label 7 and a volume; the mask may be empty.
        atlas: A folder or atlas from `build_atlas`, whose labelling protocol the result then follows.
        priors: Your own maps for "GM", "WM" and "CSF", in the scan's space, in place of ICBM152's.
        **options: The fields of `BrainOptions`.
    """
    settings = BrainOptions.parse(options)
    if atlas is not None and priors:
        raise InputError("An atlas brings its own priors; give either the atlas or the priors.")
    learned = None if atlas is None else load_atlas(atlas)
    if learned:
        settings = settings.model_copy(update={"deep_nuclei": False})  # their places are known only in ICBM152
    images = _load_channels(image, channels)
    first = images[0]
    damaged = None if lesion is None else io.load_labels(lesion, first, what="lesion mask").data != 0
    brain, flags = _brain(first, mask)
    scan = prepare(images, brain, damaged)
    wider = None
    if mask is not None and not (learned or priors):
        wider = widening.widened(brain if damaged is None else brain | damaged, images)
    if wider is not None:
        scan = prepare(images, wider, damaged)
    located = _locate(scan, learned, priors or None)
    fit = fit_tissues(scan, located, settings)
    if wider is not None:
        fit, flags = widening.narrowed(fit, brain), (widening.WIDENED,)
    del brain, damaged, wider
    result = _result(fit, first, located, learned, settings)
    if widening.WIDENED not in flags:  # a mask that was fitted from outside may rightly lack one
        _require_tissues(result.labels)
    flags += (*located.flags, *checks.plausibility(fit, result.volumes))
    if learned is None:
        return replace(result, flags=flags, provenance=provenance("brain segment", settings))
    flags += training_flags(first, learned.trained_on)
    return replace(result, flags=flags, provenance=provenance("brain segment", settings, model=learned.digest))
