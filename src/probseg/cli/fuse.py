"""`probseg fuse`."""

import argparse
from pathlib import Path
from typing import Any

from probseg import cohort
from probseg.cli.command import Command, add_file, add_output
from probseg.cli.segmenting import show_run
from probseg.cohort.options import OutputOptions


def _arguments(parser: argparse.ArgumentParser) -> None:
    text = "Result folders, or another tool's folders of <case>_label-<NAME>_probseg.nii.gz; cases pair by name."
    add_file(parser, "results", text, "RESULT", nargs="+")
    add_output(parser)
    text = "A power for each result's evidence (default: 1). Let them sum to 1 for methods that make the same errors."
    parser.add_argument("--weights", nargs="+", type=float, metavar="X", help=text)


def _fuse(results: list[Path], output: Path, **options: Any) -> int:
    return show_run(cohort.fuse_cases(results, output, **options))


FUSE = Command(_fuse, _arguments, (OutputOptions,), "cohort")
