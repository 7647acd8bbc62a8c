"""`probseg demo`."""

import argparse
from pathlib import Path

from probseg import cohort
from probseg.cli.command import Command
from probseg.cli.display import emit, print_table

FOLDER = Path("demo-output")


def _arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help=f"The folder to write (default: {FOLDER}).")


def _demo(output: Path = FOLDER) -> None:
    print_table(cohort.demo(output))
    emit(f"Report: {output.absolute() / 'report.html'}")


DEMO = Command(_demo, _arguments)
