"""The commands that segment one case or many into a result folder."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from probseg import cohort
from probseg.cli.command import Command, add_file, add_output
from probseg.cli.display import emit, print_table, say
from probseg.cohort.methods import METHODS
from probseg.cohort.options import OutputOptions, SelectionOptions

MOST_SHOWN = 20
COLUMNS_SHOWN = ("id", "status", "volume_", "confidence", "diameter_")


def add_input(parser: argparse.ArgumentParser) -> None:
    add_file(parser, "input", "An image, a DICOM folder, a folder of images, a BIDS data set or a case table.", "INPUT")


def report_failures(rows: Sequence[Mapping[str, Any]]) -> int:
    """Say why cases failed, and return the exit status."""
    failed = [row for row in rows if row["status"] != "ok"]
    for row in failed[:MOST_SHOWN]:
        say(f"error: {row['id']}: {row['reason']}")
    if len(failed) > MOST_SHOWN:
        say(f"error: {len(failed) - MOST_SHOWN} more cases failed; their rows say why.")
    return int(bool(failed))


def show_run(run: "cohort.Run") -> int:
    """Print what a run found, and return the exit status."""
    if len(run.rows) <= MOST_SHOWN:
        print_table([{name: row[name] for name in row if name.startswith(COLUMNS_SHOWN)} for row in run.rows])
        for case, flags in run.flags.items():
            for flag in flags:
                say(f"warning: {case}: {flag}")
    status = report_failures(run.rows)
    flagged = sum(map(bool, run.flags.values()))
    if len(run.rows) > 1 or run.kept:
        failed = len(run.failed)
        emit(f"{len(run.rows) - failed} finished ({run.kept} from before), {flagged} flagged, {failed} failed.")
    emit(f"Report: {run.report}")
    return status


def segmenting(
    method: str,
    arguments: Callable[[argparse.ArgumentParser], object],
    prepare: Callable[[dict[str, Any]], dict[str, Any]] = dict,
) -> Command:
    """The command for one of `METHODS`. `arguments` adds its flags for files, which `prepare` may reshape."""

    def all_arguments(parser: argparse.ArgumentParser) -> None:
        add_input(parser)
        add_output(parser)
        arguments(parser)

    def run(input: Path, output: Path, **values: Any) -> int:
        return show_run(cohort.run(method, input, output, **prepare(values)))

    return Command(
        run, all_arguments, (resolve_name(METHODS[method].options), OutputOptions, SelectionOptions), "cohort"
    )
