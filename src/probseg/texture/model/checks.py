"""Reasons to doubt a prediction. Each check yields its flags."""

from collections.abc import Iterator, Mapping

import numpy as np

from probseg.segmentation import Flag, training_flags
from probseg.space import Image
from probseg.texture.model.intensity import modality_of
from probseg.texture.model.position import DOUBTFUL
from probseg.texture.model.stored import Classifier, Model

OTHER_CONTRAST = 40.0
"""An organ whose intensity is this far from the training cases', in the model's units, is flagged."""
ENOUGH_CASES = 3
"""With fewer, a model has not seen how healthy tissue differs between patients, and takes some for a lesion."""


def _unlike(reason: str) -> Flag:
    return Flag("unlike_training", f"The scan is unlike the training scans: {reason}. Check the result.")


def of_atlas(atlas: Image | None, share: float) -> Iterator[Flag]:
    """`share` is the atlas's fit over the usual one."""
    if atlas is None:
        yield _unlike("the part of the body that they show was not found, so no organ is labelled")
    elif share < DOUBTFUL:
        yield _unlike(f"the atlas fits only {share:.0%} as well as usual")


def of_scan(image: Image, not_finite: int, model: Model) -> Iterator[Flag]:
    if modality_of(image) != model.sampling.scale.modality and not model.masked:
        yield _unlike("only one of the two looks like CT in Hounsfield units")
    if not_finite:
        yield Flag("not_finite", f"{not_finite} voxels are not finite and were read as the lowest value.")
    yield from (Flag("indistinct_class", sentence) for sentence in model.blind_spots)


def of_contrast(scan: Image, beliefs: np.ndarray, model: Model, organs: Classifier) -> Iterator[Flag]:
    names, odd = list(model.names.values()), []
    for index, mixture in zip(organs.classes, organs.mixtures[1:], strict=True):
        values, usual = scan.data[beliefs[..., index] > 0.5], mixture.weights @ mixture.means[:, 0]
        if values.size and abs(values.mean() - usual) > OTHER_CONTRAST:
            odd.append(f"{names[index]} averages {values.mean():.0f} instead of {usual:.0f}")
    if odd:
        yield _unlike(", ".join(odd))


def of_hosts(values: np.ndarray, classifier: Classifier) -> Iterator[Flag]:
    """`values` are the intensities of the region in which `classifier` looked for its classes."""
    spread = np.subtract(*np.percentile(values, [75, 25]))
    if classifier.centred and not 0.4 * classifier.spread <= spread <= 2.5 * classifier.spread:
        yield _unlike(f"intensities spread over {spread:.0f} instead of {classifier.spread:.0f}")


def of_findings(image: Image, volumes: Mapping[str, float], lesions: int, model: Model) -> Iterator[Flag]:
    names = list(model.names.values())
    organs = [names[index] for index in model.organs.classes] if model.organs else []
    if absent := [name for name in organs if not volumes.get(name)]:
        yield Flag("organ_not_found", f"Not found, perhaps outside the scan: {', '.join(absent)}.")
    yield from (in_training := training_flags(image, model.trained_on))
    if lesions and not in_training and (cases := len(model.trained_on)) < ENOUGH_CASES:
        yield Flag(
            "few_training_cases",
            f"The model learned from only {'one case' if cases == 1 else f'{cases} cases'}, so it may take another "
            f"patient's healthy tissue for lesions. Check each, and train on {ENOUGH_CASES} cases or more.",
        )
