"""`probseg texture train`, `predict`, `validate` and `search`."""

import argparse
from pathlib import Path
from typing import Any

from probseg import cohort, texture
from probseg.cli.command import Command, add_cases, add_file, add_names, add_output
from probseg.cli.display import emit, print_table
from probseg.cli.segmenting import segmenting
from probseg.io import check_output
from probseg.texture.model.options import TrainOptions, ValidateOptions

MASKS = "a file, or a folder of them named after their cases"


def _train_arguments(parser: argparse.ArgumentParser) -> None:
    add_cases(parser)
    add_output(parser, "MODEL", "The model file to write.")
    add_names(parser)


def _train(cases: Path, output: Path, **options: Any) -> None:
    check_output(output)
    model = texture.train(cases, **options)
    model.save(output)
    print_table(model.describe())
    emit(f"Model: {output} ({model.sampling.scale.modality.upper()}, works at {model.sampling.spacing} mm)")


def _predict_arguments(parser: argparse.ArgumentParser) -> None:
    add_file(parser, "--model", "A model from `probseg texture train`.", "MODEL")
    add_file(parser, "--mask", f"Label only inside this mask: {MASKS}.")
    add_file(parser, "--prior", "Another method's result folder, to merge by Bayes' rule.", "DIR")


def _validate_arguments(parser: argparse.ArgumentParser) -> None:
    add_cases(parser)
    add_output(parser)
    add_names(parser)


def _validate(cases: Path, output: Path, **options: Any) -> None:
    print_table(cohort.validate(cases, output, **options).summary)
    emit(f"Scores: {output.absolute() / 'validation.csv'}\nReport: {output.absolute() / 'report.html'}")


TRAIN = Command(_train, _train_arguments, (TrainOptions,), "cases")
PREDICT = segmenting("texture predict", _predict_arguments)
VALIDATE = Command(_validate, _validate_arguments, (ValidateOptions,), "cases")
SEARCH = segmenting("texture search", lambda parser: add_file(parser, "--mask", f"The organ to search in: {MASKS}."))
