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

_WRITERS = {".nii.gz": "nifti", ".nii": "nifti"} | dict.fromkeys(FORMATS["photo"], "photos")


def write_image(value: Image | LabelMap, path: FilePath, *, note: Mapping[str, Any] | None = None) -> None:
    """Write atomically, and never over the file that the grid was read from.

    NIfTI and NRRD keep channel names, label names and `note`, a little JSON that `read_note` gives back.
    """
    target = Path(path)
    if not isinstance(value, Image | LabelMap):
        raise InputError(f"write_image takes an Image or a LabelMap, not a {type(value).__name__}; see probseg.load.")
    if (kind := _WRITERS.get(ending(target))) is None:
        raise InputError(f"Cannot write {target}: the name must end in one of {', '.join(_WRITERS)}.")
    check_output(target, origin_of(value.grid).files)
    writer = import_module(f"probseg.io.{kind}")
    with atomic(target) as partial:
        writer.write(value, partial, *([note] if kind in ("nifti", "nrrd") else []))
