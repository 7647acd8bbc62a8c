"""`evaluate`: results against the truth, paired by case."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from probseg import metrics, progress
from probseg.cluster import distribute
from probseg.cohort.inputs import case_of, file_for, files_by_case, is_table
from probseg.cohort.options import EvaluationOptions
from probseg.errors import InputError, collect_warnings, warn
from probseg.io import class_names, is_dicom_folder, load_labels, load_mask, load_result, read_cases, read_names
from probseg.io.cases import Names
from probseg.io.records import all_records, record_path
from probseg.io.stored import load_result_labels, record_of
from probseg.metrics.classes import CONVENTIONS
from probseg.segmentation import Segmentation
from probseg.space import LabelMap

Row = dict[str, Any]


@dataclass(frozen=True)
class Evaluation:
    """A row per case and class; their means with intervals; and why any case could not be scored, by id."""

    rows: Sequence[Row]
    summary: Sequence[Row]
    failures: Mapping[str, str]


def _path(source: Any) -> Path | None:
    if not isinstance(source, str | os.PathLike):
        return None
    if not (path := Path(source).expanduser().absolute()).exists():
        raise InputError(f"{source} does not exist; check the path.")
    return path


def _listed(folder: Path) -> dict[str, Any]:
    """The labels in a result folder or in a folder of label files, by case; None for a case that failed."""
    if records := all_records(folder):
        return {case: record_path(folder, case) if found["status"] == "ok" else None for case, found in records.items()}
    by_case = files_by_case(folder)
    return {case: file_for(case, by_case) for case in by_case}


def _by_case(source: Any, what: str) -> dict[str, Any] | None:
    """What a table or folder holds; None if `source` is a single label map."""
    path = _path(source)
    if path and is_table(path):
        return {case.id: case.labels for case in read_cases(path)}
    if not (path and path.is_dir()) or (is_dicom_folder(path) and not all_records(path)):
        return None
    if not (found := _listed(path)):
        raise InputError(f"{source} holds no label files; give the {what} as a file, a folder or a case table.")
    return found


def _pair(result: Any, truth: Any) -> dict[str, tuple[Any, Any]]:
    results, truths = _by_case(result, "result"), _by_case(truth, "truth")
    if results is None:
        path, image = _path(result), getattr(result, "image", None)
        results = {case_of(path) if path else (image and image.name) or "case": path or result}
    if truths is None:
        path = _path(truth)
        case = next(iter(results)) if len(results) == 1 else path and case_of(path)
        if case not in results:
            raise InputError(
                f"There are {len(results)} results but one truth; give a folder or a case table of truths."
            )
        return {str(case): (results[str(case)], path or truth)}
    if not (shared := [case for case in truths if case in results]):
        raise InputError(
            f"No result has the name of a truth (such as {next(iter(results))!r} and {next(iter(truths))!r}); "
            "name the files after their cases, or give a case table."
        )
    for side, cases in (("results have no truth", results), ("truths have no result", truths)):
        if alone := sorted(cases.keys() - set(shared)):
            warn(f"{len(alone)} {side} and are not scored, such as {alone[0]}.")
    return {case: (results[case], truths[case]) for case in shared}


def _open(source: Any, calibration: bool) -> tuple[Segmentation | LabelMap, bool]:
    """The result, and whether its model was trained on it."""
    if isinstance(source, Segmentation):
        return source if calibration else source.labels, any(flag.code == "in_training" for flag in source.flags)
    if source is None:
        raise InputError("The case failed, so it has no result; run it again.")
    if isinstance(source, Path) and (found := record_of(source)):
        opened = load_result(source) if calibration else load_result_labels(source)
        return opened, any(flag["code"] == "in_training" for flag in found[1]["flags"])
    return load_labels(source, what="result"), False


def _truth(source: Any, like: LabelMap, names: Mapping[int, str]) -> LabelMap:
    """The truth, named as told, else by its own file, else by a labels.tsv beside it or one folder up."""
    if isinstance(source, Path) and record_of(source):
        source = load_result_labels(source)
    truth = load_labels(source.labels if isinstance(source, Segmentation) else source, like, what="truth")
    if not (names or truth.names) and isinstance(source, Path):
        tables = [folder / "labels.tsv" for folder in source.parents[:2]]
        names = next((read_names(table) for table in tables if table.is_file()), {})
    return replace(truth, names={**truth.names, **names})


def _score(names: Mapping[int, str], mask: Any, options: EvaluationOptions, result: Any, truth: Any) -> list[Row]:
    prediction, in_training = _open(result, options.calibration)
    labels = prediction.labels if isinstance(prediction, Segmentation) else prediction
    if options.result_convention:
        prediction = labels = replace(labels, names=CONVENTIONS[options.result_convention])
    truth = _truth(truth, labels, names)
    within = None if mask is None else load_mask(mask, labels)
    if options.unlabelled is not None:
        within = (truth.data != options.unlabelled) & (True if within is None else within)
        truth = replace(truth, data=truth.data * within)
    rows = metrics.score(prediction, truth, options.distances, options.tolerance, within)
    return [row | {"in_training": in_training} for row in rows]


def _attempt(score: Any, pair: tuple[Any, Any]) -> tuple[list[Row] | InputError, list[str]]:
    with collect_warnings() as warnings:
        try:
            return score(*pair), warnings
        except InputError as error:
            return error, warnings


def evaluate(result: Any, truth: Any, *, names: Names = None, mask: Any = None, **options: Any) -> Evaluation:
    """Score one result, or a folder of them, against the truth.

    Args:
        result: A `Segmentation`, a result folder, or labels from any tool: a label map, a file or a folder.
        truth: Labels, a folder of them named after their cases, or a case table with a `labels` column.
        names: The names of the truth's values, by which they pair with the result's classes.
        mask: Score only inside this mask.
        **options: The fields of `EvaluationOptions`.
    """
    parsed = EvaluationOptions.parse(options)
    pairs = _pair(result, truth)
    table = path if (path := _path(truth)) and is_table(path) else ()
    named = CONVENTIONS[parsed.truth_convention] if parsed.truth_convention else class_names(table, names)
    outcomes = distribute(partial(_attempt, partial(_score, named, mask, parsed)), pairs.values())
    rows: list[Row] = []
    failures, warnings = {}, set()
    for done, (case, (outcome, noted)) in enumerate(zip(pairs, outcomes, strict=True), 1):
        if not isinstance(outcome, InputError):
            rows += [{"id": case, **row} for row in outcome]
        elif len(pairs) == 1:
            raise outcome
        else:
            failures[case] = str(outcome)
        warnings.update(noted)
        progress.step("Cases", done, len(pairs))
    for warning in sorted(warnings):
        warn(warning)
    if trained := sorted({row["id"] for row in rows if row["in_training"]}):
        warn(f"The model's training set held {len(trained)} of the cases, such as {trained[0]}; those scores flatter.")
    return Evaluation(rows, metrics.summarise(rows), failures)
