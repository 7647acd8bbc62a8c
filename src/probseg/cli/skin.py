"""`probseg skin segment` and `probseg skin train`."""

import argparse
from pathlib import Path
from typing import Any

from probseg import skin
from probseg.cli.command import Command, add_cases, add_file, add_output
from probseg.cli.display import emit
from probseg.cli.segmenting import segmenting
from probseg.io import check_output
from probseg.skin.options import TrainOptions


def _segment_arguments(parser: argparse.ArgumentParser) -> None:
    add_file(parser, "--model", "A model from `probseg skin train` (default: the one that ships).", "MODEL")
    add_file(
        parser,
        "--seeds",
        "Corrective scribbles on black: 1 (or pure red) on the lesion, 2 (or pure green) on the skin. "
        "For many photographs, a folder of them with the photographs' names.",
    )


def _train_arguments(parser: argparse.ArgumentParser) -> None:
    add_cases(parser)
    add_output(parser, "MODEL", "The model file to write.")
    add_file(parser, "--start", "A model to train further, or the word 'shipped'; best with few cases.", "MODEL")


def _train(cases: Path, output: Path, **options: Any) -> None:
    check_output(output)
    skin.train(cases, **options).save(output)
    emit(f"Model: {output}")


SEGMENT = segmenting("skin segment", _segment_arguments)
TRAIN = Command(_train, _train_arguments, (TrainOptions,), "cases")
