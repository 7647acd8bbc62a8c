"""`probseg evaluate`."""

import argparse
from pathlib import Path
from typing import Any

from probseg import cohort
from probseg.cli.command import Command, add_file, add_names
from probseg.cli.display import emit, print_table
from probseg.cli.segmenting import MOST_SHOWN, report_failures
from probseg.cohort.options import EvaluationOptions


def _arguments(parser: argparse.ArgumentParser) -> None:
    add_file(parser, "result", "A result folder, or labels from any tool: a file or a folder.", "RESULT")
    add_file(parser, "truth", "Labels, a folder of them named after their cases, or a case table.", "TRUTH")
    parser.add_argument("-o", "--output", type=Path, metavar="TABLE", help="Also write every row to this table.")
    add_file(parser, "--mask", "Score only inside this mask: a file, or a folder or case table with one for each case.")
    add_names(parser)


def _evaluate(result: Path, truth: Path, **options: Any) -> int:
    scores = cohort.evaluate(result, truth, **options)
    cases = len({row["id"] for row in scores.rows})
    if 0 < cases <= MOST_SHOWN:
        print_table(scores.rows)
    if cases > 1:
        emit("\nOver all cases (low and high bound the mean's 95% interval):")
        print_table(scores.summary)
    return report_failures([{"id": case, "status": "failed", "reason": why} for case, why in scores.failures.items()])


EVALUATE = Command(_evaluate, _arguments, (EvaluationOptions,), "cases")
