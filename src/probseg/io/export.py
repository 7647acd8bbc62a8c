"""`write_image`: an image or labels, in the format that the file's name asks for."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from probseg.errors import InputError
from probseg.io.origin import origin_of
from probseg.io.output import atomic, check_output
from probseg.io.paths import FORMATS, FilePath, ending
from probseg.space import Image, LabelMap

_WRITERS = {
    ".nii.gz": "nifti",
    ".nii": "nifti",
    ".nrrd": "nrrd",
    ".seg.nrrd": "nrrd",
    ".mha": "metaimage",
    ".mgz": "mgh",
    ".dcm": "dicom.seg_writer",
    ".txt": "colours",
    ".label": "colours",
    **dict.fromkeys(FORMATS["photo"], "photos"),
}
_WITH_NOTE = ("nifti", "nrrd", "metaimage")
_LABELS_ONLY = (".seg.nrrd", ".dcm", ".txt", ".label")


def written_as(path: FilePath) -> str:
    """The extension that decides how `path` is written, if probseg writes such files."""
    kind = ending(path) or Path(path).suffix.lower()
    if kind not in _WRITERS:
        raise InputError(f"Cannot write {path}: the name must end in one of {', '.join(_WRITERS)}.")
    return kind


def holds_labels(path: FilePath) -> bool:
    """Whether a file of this name can hold nothing but labels."""
    return written_as(path) in _LABELS_ONLY


def write_image(value: Image | LabelMap, path: FilePath, *, note: Mapping[str, Any] | None = None) -> None:
    """Write atomically, and never over a file that the grid was read from.

    NIfTI, NRRD and MHA keep channel names, label names and `note`, a little JSON that `read_note` gives back.
    Labels also go to Slicer's `.seg.nrrd`, to DICOM SEG (`.dcm`) and to ITK-SNAP's label descriptions (`.txt`).
    """
    if not isinstance(value, Image | LabelMap):
        raise InputError(f"write_image takes an Image or a LabelMap, not a {type(value).__name__}; see probseg.load.")
    if holds_labels(path) and not isinstance(value, LabelMap):
        raise InputError(f"{path} can hold only labels; read them with probseg.load_labels, or write .nii.gz.")
    check_output(path, origin_of(value.grid).files)
    writer = _WRITERS[written_as(path)]
    with atomic(path) as partial:
        import_module(f"probseg.io.{writer}").write(value, partial, *([note] if writer in _WITH_NOTE else []))
