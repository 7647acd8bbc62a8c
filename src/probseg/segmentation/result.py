"""What a method found, and how far to trust it. Saving, scoring, reports and cohorts know only this."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from probseg.options import Options
from probseg.space import Grid, Image, LabelMap, fingerprint, sparsely
from probseg.version import __version__

BACKGROUND = "background"
"""The name of the channel for label 0."""


@dataclass(frozen=True)
class Flag:
    """A reason to look at a case: a stable snake-case `code`, and a sentence for the reader."""

    code: str
    message: str


@dataclass(frozen=True)
class Convergence:
    """Whether an iteration met its stopping rule, and the watched quantity (`measure`) after each round."""

    converged: bool = True
    trace: tuple[float, ...] = ()
    measure: str = ""


@dataclass(frozen=True)
class Histogram:
    """The observed density of some `quantity` at the bins' `centres`, and each fitted class's share of it."""

    quantity: str
    centres: Sequence[float]
    observed: Sequence[float]
    fitted: Mapping[str, Sequence[float]]


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Labels and probabilities on the input's grid. Classes are matched by name, never by position.

    Attributes:
        labels: The decision. 0 is background, outside the mask, or undecided.
        probabilities: Posteriors, a channel per class, named as in `labels.names`; a channel for label 0 is named
            "background". They sum to 1, or to 0 where nothing was classified.
        image: What was segmented, for display.
        fractions: The share of each voxel that each class fills. These are not posteriors, and are never fused.
        prior: The class priors inside the posteriors, by name or as maps, so that fusion counts them once.
        maps: Further images, by the ending of their file name, such as "desc-brain_mask" or "bias".
        measurements: Further columns of `summary.csv`, with the unit in the name.
        tables: Further tables, such as a row per lesion, by the ending of their file name.
        confidence: From 0 to 1, where the method has an estimate of its own quality.
    """

    labels: LabelMap
    probabilities: Image
    image: Image | None = None
    fractions: Image | None = None
    prior: Mapping[str, float] | Image | None = None
    maps: Mapping[str, Image | LabelMap] = field(default_factory=dict)
    measurements: Mapping[str, float | int | bool | str] = field(default_factory=dict)
    tables: Mapping[str, Sequence[Mapping[str, Any]]] = field(default_factory=dict)
    confidence: float | None = None
    histogram: Histogram | None = field(default=None, repr=False)
    convergence: Convergence = Convergence()
    flags: tuple[Flag, ...] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)

    @property
    def grid(self) -> Grid:
        return self.labels.grid

    @property
    def volume_unit(self) -> str:
        """The unit of `volumes`: "ml" for a scan, "mm2" for a 2-D image with a scale, else "px"."""
        return _volume_unit(self.grid)

    @cached_property
    def volumes(self) -> dict[str, float]:
        """The size of each named class, from its fractions where it has them and otherwise from the labels."""
        return volumes_of(self.labels, self.fractions)

    @cached_property
    def uncertainty(self) -> float:
        """The mean probability that a labelled voxel's likeliest class is wrong, on an even sample of voxels."""
        sample = sparsely(self.grid.shape)
        rows = self.probabilities.data[sample][self.labels.data[sample] != 0]
        return float(1 - rows.max(-1).mean()) if rows.size else 0.0

    def _repr_html_(self) -> str:
        from probseg.report import notebook_view

        return notebook_view(self)


def _volume_unit(grid: Grid) -> str:
    return "px" if grid.unit == "px" else "ml" if grid.ndim == 3 else "mm2"


def volumes_of(labels: LabelMap, fractions: Image | None = None) -> dict[str, float]:
    size = labels.grid.voxel_size / (1000 if _volume_unit(labels.grid) == "ml" else 1)
    volumes = {}
    for value, name in labels.names.items():
        if fractions is not None and name in fractions.channels:
            volumes[name] = float(fractions.channel(name).sum(dtype=float)) * size
        elif value != 0:
            volumes[name] = int(np.count_nonzero(labels.data == value)) * size
    return volumes


def provenance(method: str, options: Options | None = None, **more: Any) -> dict[str, Any]:
    """How a result was made, as JSON. `method` is the command's words, such as "brain segment"."""
    settings = options.model_dump(mode="json") if options else {}
    return {"method": method, "version": __version__, "options": settings, **more}


def training_flags(image: Image, trained_on: Collection[str]) -> tuple[Flag, ...]:
    """A flag if `image` is among the fingerprints of a model's training cases."""
    if fingerprint(image) not in trained_on:
        return ()
    return (Flag("in_training", "The model was trained on this case, so a score on it is too optimistic."),)
