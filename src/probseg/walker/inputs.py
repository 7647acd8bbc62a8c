"""Turning what a caller passes into an image, seeds and a prior on one grid."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from probseg import io
from probseg.errors import InputError
from probseg.segmentation import Segmentation
from probseg.space import Grid, Image, LabelMap, align


@dataclass(frozen=True, eq=False)
class Prior:
    """Probabilities, class axis last; each channel's name or None; and the label values of the result they are from."""

    data: np.ndarray
    channels: tuple[str | None, ...]
    labels: Mapping[int, str] = field(default_factory=dict)


def read_image(data: Any, seeds: Any, spacing: Any, channel_axis: int | None) -> Image:
    """As `probseg.load`, except that seeds given as an array say whether an array's last axis is spatial."""
    if isinstance(data, np.ndarray) and isinstance(seeds, np.ndarray) and channel_axis is None:
        if seeds.ndim == data.ndim - 1 >= 2:
            raise InputError(
                f"The seeds' shape is {seeds.shape} but the image's is {data.shape}; if one of its axes holds "
                "channels, name it with channel_axis."
            )
        if seeds.ndim == data.ndim == 3 and spacing is None:
            return Image(io.load(data, spacing=(1, 1, 1)).data, Grid.regular(data.shape))
    return io.load(data, spacing=spacing, channel_axis=channel_axis)


def read_seeds(seeds: Any, image: Image) -> LabelMap:
    """Seeds on the image's grid; None is no seed at all."""
    if seeds is None:
        return LabelMap(np.zeros(image.grid.shape, np.uint8), image.grid)
    return io.load_labels(seeds, image, what="seed image")


def read_prior(prior: Any, image: Image) -> Prior | None:
    """A result, a saved result's folder, an image with a channel per class, or an array with the class axis last."""
    if prior is None:
        return None
    if isinstance(prior, str | PathLike) and Path(prior).is_dir():
        prior = io.load_result(prior)
    if isinstance(prior, str | PathLike):
        prior = io.load(prior)
    if isinstance(prior, Segmentation):
        maps = align(prior.probabilities, image.grid, "prior")
        found = Prior(maps.data, maps.channels, prior.labels.names or {0: "background"})
    elif isinstance(prior, Image):
        found = Prior(align(prior, image.grid, "prior").data, prior.channels)
    else:
        array = np.asarray(prior)
        found = Prior(array, (None,) * (array.shape[-1] if array.ndim else 0))
    if found.data.shape[:-1] != image.grid.shape or not found.channels:
        raise InputError(
            f"The prior's shape is {found.data.shape}; it needs the image's {image.grid.shape} and then a class axis."
        )
    if found.data.dtype.kind not in "biuf" or not -1e-3 <= found.data.min() <= found.data.max() <= 1 + 1e-3:
        raise InputError("The prior must hold probabilities from 0 to 1, with no NaN; rescale it.")
    return found
