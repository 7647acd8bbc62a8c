"""A trained model, and its file."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from probseg.io import FilePath, read_model, write_model
from probseg.io.guards import refusing
from probseg.space import Grid, Image, LabelMap
from probseg.stats import Mixture
from probseg.texture.model.features import feature_rows
from probseg.texture.model.intensity import Scale
from probseg.texture.model.position import Exemplar
from probseg.texture.model.rings import ring_numbers

KIND, VERSION = "texture", 1
OUTLINE_STEPS = 64
"""An outline is stored in whole numbers, this many to a level."""
BLIND = 0.6
"""A recall below this is reported: the random field erases a class that wins only about half of its own voxels."""
_MIXTURE = ("weights", "means", "covariances")


@dataclass(frozen=True)
class Sampling:
    """Everything that defines a voxel's features: millimetres between voxels, and the window's radius in voxels."""

    scale: Scale
    spacing: float
    radius: int
    levels: int

    def rows(self, image: Image, region: np.ndarray, features: tuple[str, ...]) -> np.ndarray:
        return feature_rows(image, region, features, self.scale.window, self.radius, self.levels)


@dataclass(frozen=True, eq=False)
class Classifier:
    """Tells `classes` from what lies round them, their `hosts`. Both are indices into the model's classes.

    `mixtures` and `shares` (the true class priors) have the hosts first, as one. Rows are intensity and then
    `features`; if `centred`, they are measured from the hosts' median in each scan. `spread` is the hosts'
    interquartile range of intensity in a typical training case, and `recalls` the share of each class's training
    voxels that its look and its prior alone assign to it. `by_ring` replaces `shares` where masks are drawn round
    a lesion.
    """

    hosts: tuple[int, ...]
    classes: tuple[int, ...]
    features: tuple[str, ...]
    shares: tuple[float, ...]
    centred: bool
    spread: float
    recalls: tuple[float, ...]
    mixtures: tuple[Mixture, ...] = field(repr=False)
    by_ring: Sequence[Sequence[float]] = field(default=(), repr=False)

    def priors(self, region: np.ndarray) -> np.ndarray:
        """The class priors: one row, or one for each voxel of `region`."""
        return np.array(self.by_ring)[ring_numbers(region)] if self.by_ring else np.array(self.shares)


@dataclass(frozen=True, eq=False)
class Model:
    """What `train` learned. It needs none of the training files.

    Attributes:
        names: The classes by label value, in the order of their indices. The first is the background.
        organs: The classifier of the classes with a fixed place, whose atlas is `exemplars`.
        lesions: The classifiers of the classes without one.
        usual_fit: How well one training case fitted another.
        masked: Whether it has only ever seen the inside of masks.
        trained_on: The fingerprints of the training scans.
    """

    names: Mapping[int, str]
    sampling: Sampling
    organs: Classifier | None
    lesions: tuple[Classifier, ...]
    exemplars: tuple[Exemplar, ...] = field(repr=False)
    usual_fit: float
    masked: bool
    trained_on: tuple[str, ...] = field(repr=False)

    def describe(self) -> list[dict[str, Any]]:
        """A row for each class: its value, where it is looked for, its features and the size of its mixture."""
        values, names = list(self.names), list(self.names.values())

        def place(classifier: Classifier) -> str:
            return "middle_of_mask" if classifier.by_ring else "in_" + "+".join(names[i] for i in classifier.hosts)

        return [
            {
                "class": names[index],
                "value": values[index],
                "place": "atlas" if each is self.organs else place(each),
                "features": ",".join(("intensity", *each.features)),
                "components": len(mixture.weights),
            }
            for each in filter(None, (self.organs, *self.lesions))
            for index, mixture in zip(each.classes, each.mixtures[1:], strict=True)
        ]

    @property
    def blind_spots(self) -> list[str]:
        """A sentence for each class without a place that the model cannot tell from what lies round it."""
        names = list(self.names.values())
        return [
            f"The class {names[index]} looks like the tissue round it, so it is taken to fill the middle of the mask, "
            "as in every training case. Draw the mask round it alike, and check the border."
            if each.by_ring
            else f"The model finds only {recall:.0%} of the {names[index]} that it was trained on, which looks like "
            "the tissue round it; finding none means little. Train on three cases or more with a mask round each."
            for each in self.lesions
            for index, recall in zip(each.classes, each.recalls, strict=True)
            if recall < BLIND or each.by_ring
        ]

    def without_texture(self) -> "Model":
        """The same model, reading intensity alone."""

        def plain(classifier: Classifier) -> Classifier:
            return replace(classifier, features=(), mixtures=tuple(each.marginal([0]) for each in classifier.mixtures))

        return replace(self, organs=self.organs and plain(self.organs), lesions=tuple(map(plain, self.lesions)))

    def _content(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arrays: dict[str, np.ndarray] = {}
        classifiers = []
        for number, classifier in enumerate(filter(None, (self.organs, *self.lesions))):
            classifiers.append({key: value for key, value in vars(classifier).items() if key != "mixtures"})
            for index, mixture in enumerate(classifier.mixtures):
                arrays |= {f"mixture{number}_{index}_{part}": getattr(mixture, part) for part in _MIXTURE}
        for number, exemplar in enumerate(self.exemplars):
            arrays[f"outline{number}"] = np.rint(exemplar.outline.data * OUTLINE_STEPS).astype(np.uint8)
            arrays[f"labels{number}"] = exemplar.labels.data
            arrays[f"affines{number}"] = np.array([exemplar.outline.grid.affine, exemplar.labels.grid.affine])
        meta = {
            "names": list(self.names.items()),
            "sampling": asdict(self.sampling),
            "classifiers": classifiers,
            "exemplars": len(self.exemplars),
            "usual_fit": self.usual_fit,
            "masked": self.masked,
            "trained_on": self.trained_on,
        }
        return meta, arrays

    @cached_property
    def digest(self) -> str:
        """Identifies the model in a result's provenance, the same before and after saving."""
        meta, arrays = self._content()
        return hashlib.sha256(
            b"".join([json.dumps(meta).encode(), *map(np.ndarray.tobytes, arrays.values())])
        ).hexdigest()[:16]

    def save(self, path: FilePath) -> None:
        write_model(path, KIND, VERSION, *self._content())


def _tuples(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()}


def _classifier(number: int, stored: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Classifier:
    mixtures = tuple(
        Mixture(*(arrays[f"mixture{number}_{index}_{part}"] for part in _MIXTURE))
        for index in range(1 + len(stored["classes"]))
    )
    return Classifier(**_tuples(stored), mixtures=mixtures)


def _exemplar(number: int, arrays: Mapping[str, np.ndarray]) -> Exemplar:
    outline, labels, affines = (arrays[f"{part}{number}"] for part in ("outline", "labels", "affines"))
    return Exemplar(
        Image(outline / np.float32(OUTLINE_STEPS), Grid(outline.shape, affines[0])),
        LabelMap(labels, Grid(labels.shape, affines[1])),
    )


def load_model(path: FilePath) -> Model:
    """Read a model that `Model.save` or `probseg texture train` wrote."""
    stored = read_model(path, KIND, VERSION)
    meta = stored.meta
    with refusing(Path(path), "a probseg texture model"):
        classifiers = [_classifier(number, each, stored.arrays) for number, each in enumerate(meta["classifiers"])]
        organs = classifiers.pop(0) if meta["exemplars"] else None
        return Model(
            dict(meta["names"]),
            Sampling(**meta["sampling"] | {"scale": Scale(**_tuples(meta["sampling"]["scale"]))}),
            organs,
            tuple(classifiers),
            tuple(_exemplar(number, stored.arrays) for number in range(meta["exemplars"])),
            meta["usual_fit"],
            meta["masked"],
            tuple(meta["trained_on"]),
        )
