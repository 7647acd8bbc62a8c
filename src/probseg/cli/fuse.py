"""`probseg fuse`."""

import argparse
from pathlib import Path
from typing import Any

from probseg import cohort, progress
from probseg.cli.command import Command, add_file, add_output
from probseg.cli.display import emit, print_table
from probseg.cli.segmenting import MOST_SHOWN, report_failures
from probseg.cohort.fusing import pair_results
from probseg.cohort.options import OutputOptions
from probseg.cohort.saving import save_case
from probseg.cohort.summary import summarise_folder
from probseg.cohort.task import record_failure
from probseg.errors import InputError
from probseg.io.records import record_path


def _arguments(parser: argparse.ArgumentParser) -> None:
    text = "Result folders, or another tool's folders of <case>_label-<NAME>_probseg.nii.gz; cases pair by name."
    add_file(parser, "results", text, "RESULT", nargs="+")
    add_output(parser)
    text = "A power for each result's evidence (default: 1). Let them sum to 1 for methods that make the same errors."
    parser.add_argument("--weights", nargs="+", type=float, metavar="X", help=text)


def _fuse(results: list[Path], output: Path, weights: list[float] | None = None, **options: Any) -> int:
    if any(output.resolve() == (each if each.is_dir() else each.parent).resolve() for each in results):
        raise InputError(f"{output} holds one of the results to merge; choose another output folder.")
    pairs = pair_results(results)
    rows: list[dict[str, Any]] = []
    for case, paths in pairs.items():
        try:
            fused = cohort.fuse(paths, weights)
            save_case(fused, output, case, **options)
        except InputError as error:
            if len(pairs) == 1:
                raise
            rows.append({"id": case, "status": "failed", "reason": str(error)})
        else:
            volumes = {f"volume_{name}_{fused.volume_unit}": volume for name, volume in fused.volumes.items()}
            rows.append({"id": case, "status": "ok", **volumes})
        progress.step(progress.CASES, len(rows), len(pairs))
    if all(row["status"] != "ok" for row in rows):
        raise InputError(f"{rows[0]['id']}: {rows[0]['reason']}")
    for row in rows:
        if row["status"] != "ok" and not record_path(output, row["id"]).exists():
            record_failure(output, row["id"], "Its results could not be merged; fuse this case alone to see why.")
    summarise_folder(output)
    if len(rows) <= MOST_SHOWN:
        print_table([row for row in rows if row["status"] == "ok"])
    emit(f"Report: {output / 'report.html'}")
    return report_failures(rows)


FUSE = Command(_fuse, _arguments, (OutputOptions,))
