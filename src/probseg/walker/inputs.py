"""Turning what a caller passes into an image, seeds and a prior on one grid."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from probseg import io
from probseg.errors import InputError
from probseg.io.memory import numbers
from probseg.segmentation import Segmentation
from probseg.space import Grid, Image, LabelMap, align

SCIKIT_IMAGE = {
    "labels": "pass them as seeds",
    "beta": "leave it out, or give sigma = sqrt(5 * data.std() / beta) for the same weights",
    "mode": "leave it out, and note that the third argument is sigma, not beta",
    "tol": "give tolerance, the largest error in a probability",
    "return_full_prob": "the result always has .probabilities, class axis last",
}


@dataclass(frozen=True, eq=False)
class Prior:
    """Probabilities, class axis last; each channel's name or None; and the label values of the result they are from."""

    data: np.ndarray
    channels: tuple[str | None, ...]
    labels: Mapping[int, str] = field(default_factory=dict)


def refuse_foreign(spacing: Any, options: Collection[str]) -> None:
    """Translate the arguments of scikit-image's walker, whose `mode` comes where `spacing` does here."""
    for name in (*options, *(["mode"] if isinstance(spacing, str) else [])):
        if name in SCIKIT_IMAGE:
            raise InputError(f"Unlike scikit-image's walker, this one has no option {name!r}; {SCIKIT_IMAGE[name]}.")


def read_image(data: Any, seeds: Any, spacing: Any, channel_axis: int | None) -> Image:
    """As `probseg.load`, except that seeds given as an array say whether an array's last axis is spatial."""
    if isinstance(data, np.ndarray) and isinstance(seeds, np.ndarray) and channel_axis is None:
        if seeds.ndim == data.ndim - 1 >= 2:
            raise InputError(
                f"The seeds' shape is {seeds.shape} but the image's is {data.shape}; if one of its axes holds "
                "channels, name it with channel_axis."
            )
        if seeds.ndim == data.ndim == 3 and np.isscalar(spacing):
            spacing = (spacing,) * 3
        if seeds.ndim == data.ndim == 3 and spacing is None:
            return Image(io.load(data, spacing=(1, 1, 1)).data, Grid.regular(data.shape))
    return io.load(data, spacing=spacing, channel_axis=channel_axis)


def read_seeds(seeds: Any, image: Image) -> LabelMap:
    """Seeds on the image's grid; None is no seed at all."""
    if seeds is None:
        return LabelMap(np.zeros(image.grid.shape, np.uint8), image.grid)
    return io.load_labels(seeds, image, what="seed image")


def read_prior(prior: Any, image: Image, inside: np.ndarray) -> Prior | None:
    """A result or its folder, an image with a channel per class, or an array with the class axis last.

    What it holds where the walk does not go is ignored.
    """
    if prior is None:
        return None
    if isinstance(prior, str | PathLike) and Path(prior).expanduser().is_dir():
        prior = io.load_result(prior)
    if isinstance(prior, str | PathLike):
        prior = io.load(prior)
    if isinstance(prior, Segmentation):
        maps = align(prior.probabilities, image.grid, "prior")
        found = Prior(maps.data, maps.channels, prior.labels.names or {0: "background"})
    elif isinstance(prior, Image):
        found = Prior(align(prior, image.grid, "prior").data, prior.channels)
    else:
        array = numbers(prior)
        found = Prior(array, (None,) * (array.shape[-1] if array.ndim else 0))
    if found.data.shape == image.grid.shape:
        raise InputError("The prior is a single map; give one for each class, such as np.stack([1 - p, p], axis=-1).")
    if found.data.shape[:-1] != image.grid.shape or not found.channels:
        raise InputError(
            f"The prior's shape is {found.data.shape}; it needs the image's {image.grid.shape} and then a class axis."
        )
    if not _in_range(found.data):
        found = replace(found, data=np.where(inside[..., None], found.data, 0))
        if not _in_range(found.data):
            raise InputError("The prior must hold probabilities from 0 to 1, with no NaN; rescale it.")
    return found


def _in_range(probabilities: np.ndarray) -> bool:
    return bool(-1e-3 <= probabilities.min() <= probabilities.max() <= 1 + 1e-3)
