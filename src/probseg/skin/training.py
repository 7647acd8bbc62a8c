"""A model from pairs of photographs and masks."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from probseg.blas import one_blas_thread
from probseg.cluster import distribute
from probseg.errors import InputError
from probseg.io import Case, FilePath, load_labels, load_mask, read_cases
from probseg.progress import step
from probseg.segmentation import provenance
from probseg.skin.augment import Example, example, training_views
from probseg.skin.descent import RATE, descend
from probseg.skin.lda import fit_lda
from probseg.skin.model import Model, load_model
from probseg.skin.network import Weights, initial_weights
from probseg.skin.options import TrainOptions
from probseg.skin.photograph import eight_bit, read_photograph
from probseg.skin.views import CHANNELS
from probseg.space import fingerprint


def _prepared(unlabelled: int | None, case: Case) -> tuple[Example, str]:
    try:
        image = read_photograph(case.image)
        labels = load_labels(case.labels, image).data
        known = np.ones(labels.shape, bool) if case.mask is None else load_mask(case.mask, image)
        if unlabelled is not None:
            known &= labels != unlabelled
        values = labels[known & (labels != 0)]
        if values.size and values.min() != values.max():
            raise InputError(
                f"its labels hold several values ({values.min()} to {values.max()}); mark skin with 0 and the lesion "
                "with one other value, and name any value to ignore as unlabelled."
            )
        return example(eight_bit(image), known & (labels != 0), known), fingerprint(image)
    except InputError as error:
        raise InputError(f"Case {case.id}: {error}") from None


@one_blas_thread()
def train(cases: FilePath | Iterable[Case], *, start: FilePath | Model | None = None, **options: Any) -> Model:
    """Learn a model from a case table, whose labels are 0 for skin and one other value for the lesion.

    Args:
        start: A model whose network is trained further, or "shipped". With a few dozen cases that is much better
            than starting from nothing.
        **options: The fields of `TrainOptions`.
    """
    settings = TrainOptions.parse(options)
    earlier = None if start is None else load_model(None if str(start) == "shipped" else start)
    if earlier and not (earlier.weights and settings.classifier == "network"):
        raise InputError("Only a network can be trained further; leave out start, or give a model that has one.")
    listed = read_cases(cases)
    examples, seen = [], set(earlier.trained_on if earlier else ())
    for prepared, mark in distribute(partial(_prepared, settings.unlabelled), listed):
        examples.append(prepared)
        seen.add(mark)
        step("Reading", len(examples), len(listed))
    if not any(case.mask[..., 0].any() for case in examples):
        raise InputError("No training mask marks a lesion; 0 is skin and any other value lesion.")
    rng = np.random.default_rng(settings.seed)
    weights: Weights = {}
    lda = fit_lda(training_views(examples, min(200 + 2 * len(examples), 1500), rng), rng)
    if settings.classifier == "network":
        steps = settings.steps or min(150 + len(examples), 3000)
        first, rate = (earlier.weights, RATE / 4) if earlier else (initial_weights(CHANNELS, rng), RATE)
        weights = descend(first, examples, steps, settings.seed, rate)
    as_stored = {name: values.astype(np.float16).astype(np.float32) for name, values in weights.items()}
    made = provenance("skin train", settings, cases=len(examples), start=earlier.digest if earlier else None)
    return Model(lda, as_stored, tuple(sorted(seen)), made)
