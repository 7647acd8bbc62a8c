"""What a grid remembers of the file that it came from. It stays in memory: no report or model stores it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from probseg.space import Grid, Image, LabelMap


@dataclass(frozen=True, eq=False)
class Origin:
    """The `header` of a grid that was read from files.

    Attributes:
        files: Everything that was read, which no write may replace.
        affine: The grid's affine when it was read; the fields below hold only while it is unchanged.
        nifti: The header's geometry fields and version, never its text.
        slices: For DICOM, the file and frame number of each slice, in the grid's order.
        uids: For DICOM, those of the series and of its frame of reference, by which labels refer to it.
        note: The JSON that probseg stored in the file.
    """

    files: tuple[Path, ...] = ()
    affine: np.ndarray | None = None
    nifti: Mapping[str, Any] | None = None
    slices: tuple[tuple[Path, int], ...] = ()
    uids: frozenset[str] = frozenset()
    note: Mapping[str, Any] = field(default_factory=dict)


def origin_of(grid: Grid) -> Origin:
    """The part of the grid's header that still describes it."""
    if not isinstance(grid.header, Origin):
        return Origin()
    moved = grid.header.affine is None or not np.array_equal(grid.header.affine, grid.affine)
    return Origin(grid.header.files, note=grid.header.note) if moved else grid.header


def read_note(image: Image | LabelMap) -> Mapping[str, Any]:
    """The `note` that `write_image` stored in the file from which `image` was loaded, or {}."""
    return origin_of(image.grid).note
