"""`probseg brain segment`."""

import argparse
from pathlib import Path
from typing import Any

from probseg.cli.command import add_file
from probseg.cli.segmenting import segmenting
from probseg.errors import InputError


def _arguments(parser: argparse.ArgumentParser) -> None:
    add_file(parser, "--mask", "The brain mask, or a folder with one for each case (default: found in the scan).")
    add_file(
        parser, "--channel", "A further contrast on the same grid; repeat for more.", dest="channels", action="append"
    )
    add_file(parser, "--lesion", "A mask of lesions, which are kept out of the fit and given their own label.")
    add_file(parser, "--atlas", "An atlas from `probseg brain atlas` (default: ICBM152).", "DIR")
    parser.add_argument("--priors", nargs="+", metavar="NAME=FILE", help="Your own prior maps for GM, WM and CSF.")


def _named_priors(values: dict[str, Any]) -> dict[str, Any]:
    pairs = [str(pair).partition("=") for pair in values.get("priors", ())]
    if not all(name and path for name, _, path in pairs):
        raise InputError("Each prior needs its tissue's name, as in --priors GM=gm.nii.gz WM=wm.nii.gz CSF=csf.nii.gz.")
    if len({name for name, _, _ in pairs}) < len(pairs):
        raise InputError("--priors names a tissue twice; give one map each for GM, WM and CSF.")
    return values | {"priors": {name: Path(path) for name, _, path in pairs}}


SEGMENT = segmenting("brain segment", _arguments, _named_priors)
