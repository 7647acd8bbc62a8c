"""`probseg info` and `probseg convert`."""

import argparse
import json
from pathlib import Path
from typing import Any

from probseg import io
from probseg.cli.command import Command, add_file, add_names, add_output
from probseg.cli.display import emit
from probseg.errors import InputError


def _add_input(parser: argparse.ArgumentParser) -> None:
    add_file(parser, "file", "An image, labels, or a DICOM folder.")
    text = "The image that labels belong to. They are put on its grid; RTSTRUCT and writing DICOM SEG need it."
    add_file(parser, "--reference", text, "IMAGE")


def _info_arguments(parser: argparse.ArgumentParser) -> None:
    _add_input(parser)
    parser.add_argument("--json", dest="as_json", action="store_true", help="Print JSON.")


def _text(value: Any, key: str = "") -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}={_text(each)}" for name, each in value.items())
    if isinstance(value, list):
        between = {"shape": " x ", "spacing": " x ", "affine": "\n" + " " * 13, "channels": ", "}.get(key, " ")
        return between.join(map(_text, value))
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def _info(file: Path, reference: Path | None = None, as_json: bool = False) -> None:
    described = io.describe(io.load_labels(file, io.load(reference)) if reference else io.load_as_stored(file))
    lines = (f"{key:13}{_text(value, key)}" for key, value in described.items() if value is not None)
    emit(json.dumps(described) if as_json else "\n".join(lines))


def _convert_arguments(parser: argparse.ArgumentParser) -> None:
    _add_input(parser)
    add_output(
        parser,
        "FILE",
        "Its extension sets the format: .nii.gz, .nii, .nrrd, .mha, .mgz, .png, .tif, .bmp or .jpg; "
        "for labels also .seg.nrrd (Slicer), .dcm (DICOM SEG) or .txt (ITK-SNAP's names and colours).",
    )
    add_names(parser)
    parser.add_argument("--channel", metavar="NAME", help="Write only this one of the image's named channels.")


def _convert(
    file: Path, output: Path, reference: Path | None = None, names: list[str] | None = None, channel: str | None = None
) -> None:
    from probseg.io.stored import record_of
    from probseg.space import Image

    only_labels = io.holds_labels(output)
    io.check_output(output, io.source_files(file))
    if output.exists() and (owner := record_of(output)):
        raise InputError(f"{output} is part of the result for {owner[1]['id']}; choose another output.")
    if output.suffix.lower() == ".dcm" and not reference:
        raise InputError(
            "The only DICOM that probseg writes is a SEG: give labels, and their source series with --reference FOLDER."
        )
    source: Any = file
    if channel:
        image = io.load(file)
        source = Image(image.channel(channel), image.grid)
    if only_labels or reference or names:
        value: Any = io.load_labels(source, io.load(reference) if reference else None, names=io.class_names((), names))
    else:
        value = io.load_as_stored(source)
    io.write_image(value, output, note=io.read_note(value))


INFO = Command(_info, _info_arguments, work="none")
CONVERT = Command(_convert, _convert_arguments)
