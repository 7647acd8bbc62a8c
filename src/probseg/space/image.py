"""Values on a grid. They do not read, plot or transform themselves."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from probseg.errors import InputError
from probseg.space.grid import Grid


@dataclass(frozen=True, eq=False)
class _OnGrid:
    data: np.ndarray = field(repr=False)
    grid: Grid

    def _require_shape(self, shape: tuple[int, ...]) -> None:
        if self.data.shape != shape:
            raise InputError(f"The array's shape is {self.data.shape}, but its grid and channels need {shape}.")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.data, dtype=dtype, copy=copy)


@dataclass(frozen=True, eq=False)
class Image(_OnGrid):
    """Intensities, in any memory order. With `channels`, `data` has one more axis than the grid, the last.

    `name` is the case's name, from the file that it was read from.
    """

    channels: tuple[str, ...] = ()
    name: str = field(default="", kw_only=True)

    def __post_init__(self) -> None:
        self._require_shape(self.grid.shape + ((len(self.channels),) if self.channels else ()))

    def channel(self, name: str) -> np.ndarray:
        """The values of one named channel."""
        if name not in self.channels:
            raise InputError(f"There is no channel {name!r}; the image has {', '.join(self.channels) or 'none'}.")
        return self.data[..., self.channels.index(name)]


@dataclass(frozen=True, eq=False)
class LabelMap(_OnGrid):
    """Integers that stand for classes, and the names of those that have one."""

    names: Mapping[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._require_shape(self.grid.shape)
        if self.data.dtype.kind not in "iu":
            raise InputError(f"Labels must be integers, not {self.data.dtype}; probseg.load_labels converts them.")


def as_image(values: np.ndarray, grid: Grid) -> Image:
    """`values` on `grid`, with numbered channels if they have a further axis."""
    return Image(values, grid, tuple(map(str, range(values.shape[-1]))) if values.ndim > grid.ndim else ())


def sparsely(shape: tuple[int, ...], count: int = 64) -> tuple[slice, ...]:
    """The slices of an even sample, with `count` voxels or up to twice that along each axis that has so many."""
    return tuple(slice(None, None, max(1, length // count)) for length in shape)


def fingerprint(image: Image) -> str:
    """A short digest of the voxels, by which a model recognises its training cases without keeping their names."""
    sample = image.data[sparsely(image.data.shape, 64)]
    digest = hashlib.sha256(repr(image.data.shape).encode())
    digest.update(np.ascontiguousarray(sample, "<f4").tobytes())
    return digest.hexdigest()[:16]
