"""A probabilistic atlas: the mean of registered cases, and how often each class lay at each place."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from probseg.atlas.pyramid import with_seen
from probseg.atlas.registration import Registration, Search, register
from probseg.atlas.warp import invert
from probseg.errors import FitError, InputError
from probseg.progress import step
from probseg.space import Grid, Image, LabelMap
from probseg.space.resample import Transform, grid_at, resample

Starts = Callable[[Image, Image], Sequence[np.ndarray]]
Cases = Sequence[tuple[Image, LabelMap]]


@dataclass(frozen=True, eq=False)
class Atlas:
    """A `template` to register (NaN where no case reached) and, on its grid, a map of `probabilities` per class.

    What the probabilities leave of 1 is background.
    """

    template: Image
    probabilities: Image

    def priors(self, grid: Grid, registration: Registration) -> Image:
        """The class probabilities on a grid of the registered scan; 0 beyond the atlas."""
        return resample(self.probabilities, grid, registration.transform)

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
    shares = [resample(Image(labels.data == value, labels.grid), grid, fill=None).data for value in names]
    return Image(np.stack(shares, axis=-1), grid, tuple(names.values()))


def _covering(placed: Iterable[tuple[Grid, np.ndarray]], spacing: float) -> Grid:
    """An upright grid round every grid, each moved by its matrix."""
    corners = [
        (matrix @ grid.affine @ [*corner, 1])[:3]
        for grid, matrix in placed
        for corner in product(*[(0, length - 1) for length in grid.shape])
    ]
    affine = np.diag([spacing, spacing, spacing, 1.0])
    affine[:3, 3] = np.min(corners, axis=0)
    return Grid(tuple(np.round(np.ptp(corners, axis=0) / spacing).astype(int) + 1), affine)


def _mean(sums: np.ndarray, unseen: float) -> np.ndarray:
    """Channels divided by the last, which counts the cases."""
    return np.where(sums[..., -1:] > 0.5, sums[..., :-1] / np.maximum(sums[..., -1:], 0.5), np.float32(unseen))


def _average(
    cases: Cases, names: Mapping[int, str], grid: Grid, place: Callable[[int, Image], Transform], ignore: int | None
) -> Atlas:
    """One pass over the cases, holding one at a time."""
    looks = classes = np.zeros((), np.float32)
    for number in range(len(cases)):
        step("Averaging the atlas", number, len(cases))
        image, labels = cases[number]
        back = invert(place(number, image), grid)
        looks = looks + resample(with_seen(image), grid, back).data
        coarse = grid_at(labels.grid, np.maximum(labels.grid.spacing, grid.spacing[0]))
        shares = with_seen(class_shares(labels, names, coarse))
        if ignore is not None:
            shares.data[..., -1] -= class_shares(labels, {ignore: ""}, coarse).data[..., 0]
        classes = classes + resample(shares, grid, back).data
    template = _mean(looks, np.nan).reshape(grid.shape + image.data.shape[3:])
    return Atlas(Image(template, grid, image.channels), Image(_mean(classes, 0), grid, tuple(names.values())))


def build_atlas(
    cases: Cases,
    names: Mapping[int, str],
    *,
    spacing: float,
    search: Search | None = None,
    starts: Starts | None = None,
    reference: Image | None = None,
    rounds: int = 1,
    unlabelled: int | None = None,
) -> Atlas:
    """Average labelled cases at `spacing` millimetres. `cases` may load on demand: only one is held at a time.

    The cases are registered affinely to `reference` (by default the first case) and averaged, on a grid that covers
    the reference or else all of them. Then, `rounds` times, they are registered to the average and averaged again.
    `starts(image, template)` gives the guesses for the first registration. Voxels of the value `unlabelled` count
    for no class, nor for the background.
    """
    if not len(cases) or not names:
        raise InputError("An atlas needs at least one case and one labelled class; check the table and its labels.")
    search = search or Search()
    target = cases[0][0] if reference is None else reference
    placed = []
    for number in range(len(cases)):
        step("Aligning the cases", number, len(cases))
        image = cases[number][0]
        found = register(image, target, replace(search, warp_spacings=()), starts=starts and starts(image, target))
        if not found.overlap:
            raise FitError(f"Case {number + 1} could not be aligned with the others; check that they show one region.")
        placed.append((image.grid, found.transform.matrix))
    grid = _covering(placed if reference is None else [(reference.grid, np.eye(4))], spacing)
    atlas = _average(cases, names, grid, lambda number, _: Transform(placed[number][1]), unlabelled)

    def refine(number: int, image: Image) -> Transform:
        return register(image, atlas.template, search, starts=[placed[number][1]]).transform

    for _ in range(rounds):
        atlas = _average(cases, names, grid, refine, unlabelled)
    return atlas
