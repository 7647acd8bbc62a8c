"""A result's class maps, a slab at a time. Fusing and scoring then never hold a stored result whole."""

import math
import mmap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from probseg.parallel import blocks
from probseg.segmentation.result import Flag, Segmentation
from probseg.space import Grid, Image, align

SLAB_VOXELS = 1 << 18

Slabs = Iterator[Sequence[np.ndarray]]
"""For each of a grid's `slab_ranges`, an array per class."""


def slab_ranges(grid: Grid) -> list[slice]:
    """Runs of the last axis that hold about `SLAB_VOXELS` each, in the order of a NIfTI file."""
    depth = max(1, SLAB_VOXELS // math.prod(grid.shape[:-1]))
    return [slice(start, stop) for start, stop in blocks(grid.shape[-1], depth)]


def sparse_zeros(shape: Sequence[int], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Zeros in F order that take memory only where they are written. NumPy's own come in pages of many slices."""
    try:
        memory = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError from error
    return np.frombuffer(memory, dtype).reshape(shape, order="F")


def put_sparsely(target: np.ndarray, values: np.ndarray) -> None:
    """Copy into `sparse_zeros`, leaving unwritten what stays 0."""
    if (present := values != 0).any():
        np.copyto(target, values, where=present)


@dataclass(frozen=True, eq=False)
class Posteriors:
    """The parts of a `Segmentation` that say what it believes, and the names of its label values.

    `read(classes, grid)` gives the maps of some of the `classes` on any grid that `grid` aligns to.
    """

    grid: Grid
    names: Mapping[int, str]
    classes: tuple[str, ...]
    read: Callable[[Sequence[str], Grid], Slabs]
    image: Image | None = None
    prior: Mapping[str, float] | Image | None = None
    flags: tuple[Flag, ...] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, result: Segmentation) -> Self:
        maps = result.probabilities

        def read(classes: Sequence[str], grid: Grid) -> Slabs:
            aligned = align(maps, grid, "result")
            return ([aligned.channel(name)[..., part] for name in classes] for part in slab_ranges(grid))

        stated = result.image, result.prior, result.flags, result.provenance
        return cls(maps.grid, result.labels.names, maps.channels, read, *stated)
