"""`probseg texture maps` and `probseg texture features`."""

import argparse
from pathlib import Path
from typing import Any

from probseg import cohort, texture
from probseg.cli.command import Command, add_file, add_output
from probseg.cli.display import emit, say
from probseg.cli.segmenting import MOST_SHOWN, add_input, report_failures
from probseg.cohort.options import SelectionOptions
from probseg.texture.options import FeatureOptions, MapFileOptions


def _maps_arguments(parser: argparse.ArgumentParser) -> None:
    add_file(parser, "image", "An image file or a DICOM folder.", "IMAGE")
    add_output(parser, "FILE", "The file for the maps: .nii, .nii.gz or .zarr.")
    add_file(parser, "--mask", "Compute only inside this mask, and clip windows to it.")


def _maps(image: Path, output: Path, **options: Any) -> None:
    for path in texture.write_maps(image, output, **options):
        emit(f"Maps: {path}")


def _features_arguments(parser: argparse.ArgumentParser) -> None:
    add_input(parser)
    add_output(parser, "TABLE", "The table to write: .csv or .tsv.")
    add_file(parser, "--mask", "Labels, each of which is a region; or a folder with a file for each case.")


def _features(input: Path, output: Path, **options: Any) -> int:
    rows = cohort.texture_table(input, output, **options)
    warned = {row["id"]: row["warnings"] for row in rows if row.get("warnings")}
    for case, text in list(warned.items())[:MOST_SHOWN]:
        say(f"warning: {case}: {text}")
    status = report_failures(rows)
    if len(statuses := {row["id"]: row["status"] for row in rows}) > 1:
        finished = list(statuses.values()).count("ok")
        emit(f"{finished} finished, {len(statuses) - finished} failed.")
    emit(f"Table: {output}")
    return status


MAPS = Command(_maps, _maps_arguments, (MapFileOptions,))
FEATURES = Command(_features, _features_arguments, (FeatureOptions, SelectionOptions), "cohort")
