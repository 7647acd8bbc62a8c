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
    try:
        described = io.describe(io.load_labels(file, io.load(reference)) if reference else io.load_as_stored(file))
    except InputError as error:  # notes quote the files' free text, which only this command shows
        raise InputError("\n".join([str(error), *getattr(error, "__notes__", ())])) from error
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


INFO = Command(_info, _info_arguments, work="none")
CONVERT = Command(io.convert, _convert_arguments)
