"""`load`: anything that stands for an image, as an `Image`."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from probseg.errors import InputError
from probseg.io import memory
from probseg.io.guards import refusing
from probseg.io.paths import FilePath, case_name, ending, format_of, is_dicom_file
from probseg.space import Grid, Image, LabelMap

Source = Any
"""A path, an `Image` or `LabelMap`, a nibabel, SimpleITK or Pillow image, or an array."""

_KINDS = {"nifti": "NIfTI", "mgh": "MGH", "minc": "MINC", "nrrd": "NRRD", "metaimage": "MetaImage", "dicom": "DICOM"}


def load(source: Source, *, spacing: memory.Spacing = None, channel_axis: int | None = None, **options: Any) -> Image:
    """Read an image from a file, a DICOM folder, another library's image or an array.

    Args:
        source: What to read. Values keep their stored type unless the file rescales them.
        spacing: Millimetres per voxel along each axis, for an array or a photograph, which have no scale.
        channel_axis: The axis of an array that holds channels; other sources say so themselves.
        **options: The fields of `ReadOptions`: `series`, `volume`, `segment` and `resample_slices`.
    """
    if not has_grid(source):
        return memory.from_array(source, spacing, channel_axis)
    with applying(options):
        image = read(source)
    if isinstance(image, LabelMap):
        image = Image(image.data, image.grid)
    if isinstance(source, str | os.PathLike):
        image = replace(image, name=case_name(source))
    if spacing is None:
        return image
    scaled = Grid.regular(image.grid.shape, spacing)  # type: ignore[arg-type]
    if image.grid.unit == "px":
        return replace(image, grid=replace(scaled, header=image.grid.header))
    if not np.allclose(scaled.spacing, image.grid.spacing, rtol=1e-3):
        raise InputError(f"The spacing {spacing} contradicts the image's own ({image.grid}); leave it out.")
    return image


def load_as_stored(source: Source, **options: Any) -> Image | LabelMap:
    """As `load`, but a file that names its labels or segments gives a `LabelMap`."""
    with applying(options):
        return read(source)


def source_files(path: FilePath) -> list[Path]:
    """The files whose bytes decide an image: a header with its data, and otherwise `path` itself."""
    path = Path(path).expanduser()
    if ending(path).removesuffix(".gz") not in (".hdr", ".img", ".mhd", ".nhdr", ".seg.nhdr") or is_dicom_file(path):
        return [path]
    with refusing(path, "a valid header"):
        return list(import_module(f"probseg.io.{format_of(path)}").files_of(path))


def has_grid(source: Source) -> bool:
    """Whether `source` brings its own geometry, as all but a bare array do."""
    return isinstance(source, str | os.PathLike | Image | LabelMap) or memory.library_of(source) is not None


def applying(options: dict[str, Any]) -> AbstractContextManager[None]:
    if not options:
        return nullcontext()
    from probseg.io.options import reading

    return reading(**options)


def read(source: Source, as_labels: bool = False, like: Grid | None = None) -> Image | LabelMap:
    """A source that has a grid, as a `LabelMap` if it says that it is one. Contours are drawn on `like`."""
    if isinstance(source, Image | LabelMap):
        return source
    if library := memory.library_of(source):
        with refusing(Path(f"The {library} image"), "complete"):
            return memory.from_library(source, as_labels, like)
    path = Path(source).expanduser()
    with refusing(path, "an image"):
        kind = _kind(path)
    with refusing(path, f"a valid {_KINDS.get(kind, 'image')} file"), np.errstate(all="ignore"):
        if kind == "photo":
            return import_module("probseg.io.photos").read(path, as_labels)
        if kind == "dicom":
            return import_module("probseg.io.dicom.reader").read(path, like)
        return import_module(f"probseg.io.{kind}").read(path)


def _kind(path: Path) -> str:
    if path.is_dir():
        return "dicom"
    if path.stat().st_size == 0 or not path.is_file():
        raise InputError(f"{path} is empty or not a regular file; copy or export it again.")
    if kind := "dicom" if path.name.upper() == "DICOMDIR" or is_dicom_file(path) else format_of(path):
        return kind
    raise InputError(
        f"{path} is not an image that probseg reads: NIfTI, Analyze, MGZ, MINC, NRRD, MHA, DICOM, JPEG, PNG, BMP "
        "or TIFF. Check its extension."
    )
