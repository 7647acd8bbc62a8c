"""`convert`: an image or labels from one file into another."""

from pathlib import Path
from typing import Any

from probseg.errors import InputError
from probseg.io.cases import Names, class_names
from probseg.io.export import holds_labels, write_image
from probseg.io.labels import load_labels
from probseg.io.origin import read_note
from probseg.io.output import check_output
from probseg.io.paths import FilePath
from probseg.io.sources import Source, load, load_as_stored, source_files
from probseg.io.stored import record_of
from probseg.space import Image


def convert(
    file: FilePath, output: FilePath, *, reference: Source = None, names: Names = None, channel: str | None = None
) -> None:
    """Write `file` in the format that the name of `output` asks for, never over an input or a result.

    Args:
        reference: The image that labels belong to. They are put on its grid; RTSTRUCT and writing DICOM SEG need it.
        names: The names of the labels' values.
        channel: Write only this one of the image's named channels.
    """
    output = Path(output).expanduser()
    only_labels = holds_labels(output)
    check_output(output, source_files(file))
    if output.exists() and (owner := record_of(output)):
        raise InputError(f"{output} is part of the result for {owner[1]['id']}; choose another output.")
    if output.suffix.lower() == ".dcm" and reference is None:
        raise InputError(
            "The only DICOM that probseg writes is a SEG: give labels, and their source series with --reference FOLDER."
        )
    source: Any = file
    if channel:
        image = load(file)
        source = Image(image.channel(channel), image.grid)
    if only_labels or reference is not None or names:
        value: Any = load_labels(source, None if reference is None else load(reference), names=class_names((), names))
    else:
        value = load_as_stored(source)
    write_image(value, output, note=read_note(value))
