"""A probabilistic atlas: the mean of registered cases, and how often each class lay at each place."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from probseg.atlas.pyramid import with_seen
from probseg.atlas.registration import Search, register
from probseg.atlas.warp import invert
from probseg.errors import InputError
from probseg.progress import step
from probseg.space import Grid, Image, LabelMap
from probseg.space.resample import resample


@dataclass(frozen=True, eq=False)
class Atlas:
    """A `template` to register (NaN where no case reached) and, on its grid, a map of `probabilities` per class.

    What the probabilities leave of 1 is background.
    """

    template: Image
    probabilities: Image

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The JSON and the arrays, all named `atlas...`, that a model file needs to hold this atlas."""
        meta = {
            "affine": self.template.grid.affine.tolist(),
            "channels": list(self.template.channels),
            "classes": list(self.probabilities.channels),
        }
        return {"atlas": meta}, {"atlas_template": self.template.data, "atlas_probabilities": self.probabilities.data}

    @classmethod
    def restore(cls, meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Atlas":
        """The opposite of `stored`. Other entries are ignored."""
        try:
            own, template = meta["atlas"], arrays["atlas_template"]
            grid = Grid(template.shape[:3], own["affine"])
            probabilities = Image(arrays["atlas_probabilities"], grid, tuple(own["classes"]))
            return cls(Image(template, grid, tuple(own["channels"])), probabilities)
        except (KeyError, TypeError) as error:
            raise InputError(f"The model's atlas is incomplete ({error}); train the model again.") from None


def class_shares(labels: LabelMap, names: Mapping[int, str], grid: Grid) -> Image:
    """The share of each voxel of `grid` that each named class fills."""
    shares = [resample(Image(labels.data == value, labels.grid), grid).data for value in names]
    return Image(np.stack(shares, axis=-1), grid, tuple(names.values()))


def _mean(sums: np.ndarray, unseen: float) -> np.ndarray:
    """Channels divided by the last, which counts the cases."""
    return np.where(sums[..., -1:] > 0.5, sums[..., :-1] / np.maximum(sums[..., -1:], 0.5), np.float32(unseen))


def build_atlas(
    load: Callable[[int], tuple[Image, LabelMap]],
    starts: Sequence[np.ndarray],
    names: Mapping[int, str],
    reference: Image,
    search: Search,
    *,
    rounds: int = 2,
    unlabelled: int | None = None,
) -> Atlas:
    """Average labelled cases on the grid of `reference`, holding one at a time.

    The first round registers them to `reference`, and each later one to the average before it.

    Args:
        load: Gives the case of that number. Its image has the channels of `reference`.
        starts: For each case, a guess at the matrix that takes it to the reference.
        unlabelled: Voxels of this value count for no class, nor for the background.
    """
    grid, template = reference.grid, reference
    for done in range(rounds):
        looks = classes = np.zeros((), np.float32)
        for number, start in enumerate(starts):
            step("Averaging the atlas", done * len(starts) + number, rounds * len(starts))
            image, labels = load(number)
            back = invert(register(image, template, search, starts=[start]).transform, grid)
            looks = looks + resample(with_seen(image), grid, back).data
            shares = with_seen(class_shares(labels, names, image.grid))
            if unlabelled is not None:
                shares.data[..., -1] -= class_shares(labels, {unlabelled: ""}, image.grid).data[..., 0]
            classes = classes + resample(shares, grid, back).data
        template = replace(reference, data=_mean(looks, np.nan).reshape(reference.data.shape))
    return Atlas(template, Image(_mean(classes, 0), grid, tuple(names.values())))
