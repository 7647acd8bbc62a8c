"""`probseg brain atlas`."""

import argparse
from pathlib import Path
from typing import Any

from probseg.brain.learning_options import AtlasOptions
from probseg.cli.command import Command, add_cases, add_names, add_output
from probseg.cli.display import emit
from probseg.errors import InputError


def _arguments(parser: argparse.ArgumentParser) -> None:
    add_cases(parser)
    add_output(parser, text="The folder for the atlas.")
    add_names(parser)


def _learn(cases: Path, output: Path, **options: Any) -> None:
    from probseg.brain.learning import build_atlas

    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file, but the atlas needs a folder; choose another name.")
    build_atlas(cases, **options).save(output)
    emit(f"Atlas: {output}")


ATLAS = Command(_learn, _arguments, (AtlasOptions,), "cases")
