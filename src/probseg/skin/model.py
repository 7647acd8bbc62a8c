"""A trained skin model and its file."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from probseg.errors import InputError
from probseg.io import FilePath, read_model, write_model
from probseg.skin.lda import SIGMAS, lda_probability
from probseg.skin.locate import Classifier
from probseg.skin.network import Weights, filter_shapes, network_probability
from probseg.skin.views import CHANNELS

SHIPPED = Path(__file__).with_name("isic2017.model")

FORMAT = 1
"""Format 1 stands for today's `views.channels`, `lda.filter_bank` and network. To change one is to add a format."""


@dataclass(frozen=True, eq=False)
class Model:
    """The discriminant's coefficients, the network's weights if it has any, and how they were learned.

    Attributes:
        trained_on: Fingerprints of the training photographs, which hold no name and no picture.
    """

    lda: np.ndarray = field(repr=False)
    weights: Weights = field(repr=False)
    trained_on: tuple[str, ...] = field(repr=False)
    provenance: Mapping[str, Any]

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        return {"lda": self.lda.astype("<f4"), **{name: self.weights[name].astype("<f2") for name in self.weights}}

    @cached_property
    def digest(self) -> str:
        """A short digest of all that decides a prediction."""
        return hashlib.sha256(b"".join(self._arrays[name].tobytes() for name in sorted(self._arrays))).hexdigest()[:16]

    def classifier(self, kind: str | None = None) -> Classifier:
        """The classifier of that kind; by default the network, if there is one."""
        if kind == "network" and not self.weights:
            raise InputError("This model holds only the discriminant; use the classifier 'lda', or train a network.")
        if kind == "lda" or not self.weights:
            return partial(lda_probability, self.lda)
        return partial(network_probability, self.weights)

    def save(self, path: FilePath) -> None:
        """Write the model as one file of JSON and arrays."""
        write_model(path, "skin", FORMAT, {"provenance": self.provenance, "trained_on": self.trained_on}, self._arrays)


def _read(path: FilePath) -> Model:
    stored = read_model(path, "skin", FORMAT)
    arrays, meta = stored.arrays, stored.meta
    expected: dict[str, tuple[int, ...]] = {"lda": (2 * len(SIGMAS) * CHANNELS + 1,)}
    if len(arrays) > 1:
        for name, shape in filter_shapes(CHANNELS).items():
            expected |= {name: shape, f"{name}_bias": shape[-1:]}
    if not (
        {name: values.shape for name, values in arrays.items()} == expected
        and all(values.dtype.kind == "f" and np.isfinite(values).all() for values in arrays.values())
        and isinstance(meta.get("trained_on"), list)
        and isinstance(meta.get("provenance"), dict)
    ):
        raise InputError(f"{path} is a damaged skin model; copy it again, or train it again.")
    weights = {name: values.astype(np.float32) for name, values in arrays.items()}
    return Model(weights.pop("lda"), weights, tuple(meta["trained_on"]), meta["provenance"])


@cache
def _shipped() -> Model:
    return _read(SHIPPED)


def load_model(path: FilePath | Model | None = None) -> Model:
    """The model in a file; by default the one that ships with probseg."""
    return path if isinstance(path, Model) else _shipped() if path is None else _read(path)
