"""Turning what a caller passes into an image, seeds and a prior on one grid."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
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


def read_image(data: Any, spacing: Any, channel_axis: int | None) -> Image:
    """An array as it is, with no guess at its axes; anything else as `probseg.load` reads it."""
    if not isinstance(data, np.ndarray | list):
        if channel_axis is not None and channel_axis != -1:
            raise InputError("channel_axis is for plain arrays; a file or an Image says where its channels are.")
        if not isinstance(data, Image):
            return io.load(data, spacing=spacing)
        return data if spacing is None else replace(data, grid=Grid.regular(data.grid.shape, spacing))
    array = np.asarray(data)
    if array.dtype.kind not in "biuf":
        raise InputError(f"The image must hold real numbers, not {array.dtype}.")
    if channel_axis is None:
        return Image(array, Grid.regular(array.shape, spacing))
    if not -array.ndim <= channel_axis < array.ndim or not array.shape[channel_axis]:
        raise InputError(f"channel_axis is {channel_axis}, but an array of shape {array.shape} has no channels there.")
    array = np.moveaxis(array, channel_axis, -1)
    return Image(array, Grid.regular(array.shape[:-1], spacing), tuple(map(str, range(array.shape[-1]))))


def read_seeds(seeds: Any, image: Image) -> LabelMap:
    """Seeds on the image's grid; None is no seed at all."""
    if seeds is None:
        return LabelMap(np.zeros(image.grid.shape, np.int8), image.grid)
    if isinstance(seeds, LabelMap):
        return align(seeds, image.grid, "seed image")
    if not isinstance(seeds, np.ndarray):
        return io.load_labels(seeds, image, what="seed image")
    if seeds.shape != image.grid.shape:
        remedy = "set channel_axis" if seeds.ndim == image.data.ndim - 1 else "give one seed value per voxel"
        raise InputError(f"The seeds' shape is {seeds.shape} but the image's is {image.grid.shape}; {remedy}.")
    return LabelMap(seeds, image.grid) if seeds.dtype.kind in "iu" else io.load_labels(seeds, image, what="seed image")


def read_mask(mask: Any, image: Image) -> np.ndarray | None:
    """Where the walk may go; None is everywhere."""
    if mask is None:
        return None
    if isinstance(mask, np.ndarray) and mask.dtype == bool and mask.shape == image.grid.shape and mask.any():
        return mask
    return io.load_mask(mask, image)


def read_prior(prior: Any, image: Image) -> Prior | None:
    """A result, a saved result's folder, an image with a channel per class, or an array with the class axis last."""
    if prior is None:
        return None
    if isinstance(prior, str | PathLike) and Path(prior).is_dir():
        prior = io.load_result(prior)
    if isinstance(prior, Segmentation):
        maps = align(prior.probabilities, image.grid, "prior")
        found = Prior(maps.data, maps.channels, prior.labels.names or {0: "background"})
    elif isinstance(prior, Image):
        found = Prior(align(prior, image.grid, "prior").data, prior.channels)
    else:
        array = np.asarray(
            prior if isinstance(prior, np.ndarray | list) else align(io.load(prior), image.grid, "prior")
        )
        found = Prior(array, (None,) * (array.shape[-1] if array.ndim else 0))
    if found.data.shape[:-1] != image.grid.shape or not found.channels:
        raise InputError(
            f"The prior's shape is {found.data.shape}; it needs the image's {image.grid.shape} and then a class axis."
        )
    if found.data.dtype.kind not in "biuf" or not -1e-3 <= found.data.min() <= found.data.max() <= 1 + 1e-3:
        raise InputError("The prior must hold probabilities from 0 to 1, with no NaN; rescale it.")
    return found
