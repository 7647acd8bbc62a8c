"""`evaluate`: results against the truth, paired by case."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from probseg import metrics, progress
from probseg.cluster import distribute
from probseg.cohort.case_files import digests, without_paths
from probseg.cohort.inputs import is_table
from probseg.cohort.naming import case_of, file_for, files_by_case
from probseg.cohort.options import EvaluationOptions
from probseg.errors import InputError, collect_warnings, warn
from probseg.io import (
    case_name,
    class_names,
    is_dicom_folder,
    load_labels,
    load_mask,
    load_result,
    read_cases,
    read_names,
)
from probseg.io.cases import Names
from probseg.io.records import all_records, record_path
from probseg.io.stored import load_result_labels, record_of
from probseg.metrics.classes import CONVENTIONS
from probseg.segmentation import Segmentation
from probseg.space import LabelMap

Row = dict[str, Any]

MISMATCH_DICE = 0.2
"""If no class of several reaches this, the two sides probably number their classes differently."""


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


def _listed(folder: Path, role: str, known: Collection[str]) -> dict[str, Any]:
    """The labels in a result folder or in a folder of label files, by case; None for a case that failed."""
    if records := all_records(folder):
        return {case: record_path(folder, case) if found["status"] == "ok" else None for case, found in records.items()}
    by_case = files_by_case(folder, role)
    whole = {case_name(path): path for paths in by_case.values() for path in paths if case_name(path) in known}
    rest = {case: [path for path in paths if case_name(path) not in whole] for case, paths in by_case.items()}
    return whole | {case: file_for(case, rest) for case in rest if rest[case]}


def _by_case(source: Any, what: str, known: Collection[str] = ()) -> dict[str, Any] | None:
    """What a table or folder holds; None if `source` is a single label map. `known` ids keep their endings."""
    path = _path(source)
    if path and is_table(path):
        role = "mask" if what == "mask" else "labels"
        return {case.id: getattr(case, role) for case in read_cases(path, (role,))}
    if not (path and path.is_dir()) or (is_dicom_folder(path) and not all_records(path)):
        return None
    if not (found := _listed(path, "mask" if what == "mask" else "labels", known)):
        raise InputError(f"{source} holds no label files; give the {what} as a file, a folder or a case table.")
    return found


def _as_listed(results: dict[str, Any], table: Path) -> dict[str, Any]:
    """A lone result, whose file may be called `image`, under the id that the table gives the same image."""
    (source,) = results.values()
    found = record_of(source) if isinstance(source, Path) else None
    if digest := found and found[1].get("run", {}).get("inputs", {}).get("image"):
        for case in read_cases(table):
            if digests({"image": case.image})["image"] == digest:
                return {case.id: source}
    return results


def _pair(result: Any, truth: Any) -> dict[str, tuple[Any, Any]]:
    if (results := _by_case(result, "result")) is None:
        path, image = _path(result), getattr(result, "image", None)
        results = {case_of(path) if path else (image and image.name) or "case": path or result}
    path = _path(truth)
    if (truths := _by_case(truth, "truth", results)) is None:
        case = next(iter(results)) if len(results) == 1 else path and case_of(path)
        if case not in results:
            raise InputError(
                f"There are {len(results)} results but one truth; give a folder or a case table of truths."
            )
        return {str(case): (results[str(case)], path or truth)}
    if len(results) == 1 and results.keys().isdisjoint(truths) and path and is_table(path):
        results = _as_listed(results, path)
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


def _stored(source: Any) -> Any:
    """The labels of a result; anything else as it is."""
    if source is None:
        raise InputError("Its truth is a case that failed; run that again.")
    if isinstance(source, Path) and record_of(source):
        return load_result_labels(source)
    return source.labels if isinstance(source, Segmentation) else source


def _truth(source: Any, like: LabelMap, names: Mapping[int, str]) -> LabelMap:
    """The truth, named as told, else by its own file, else by a labels.tsv beside it or one folder up."""
    source = _stored(source)
    truth = load_labels(source, like, what="truth")
    if not (names or truth.names) and isinstance(source, Path):
        tables = [folder / "labels.tsv" for folder in source.parents[:2]]
        names = next((read_names(table) for table in tables if table.is_file()), {})
    return replace(truth, names={**truth.names, **names})


def _score(names: Mapping[int, str], options: EvaluationOptions, result: Any, truth: Any, mask: Any) -> list[Row]:
    prediction, in_training = _open(result, options.calibration)
    labels = prediction.labels if isinstance(prediction, Segmentation) else prediction
    if options.result_convention:
        prediction = labels = replace(labels, names=CONVENTIONS[options.result_convention])
    truth = _truth(truth, labels, names)
    within = None if mask is None else load_mask(_stored(mask), labels)
    if options.unlabelled is not None:
        within = (truth.data != options.unlabelled) & (True if within is None else within)
        truth = replace(truth, data=truth.data * within)
    rows = metrics.score(prediction, truth, options.distances, options.tolerance, within)
    if len(rows) > 1 and all(row["dice"] < MISMATCH_DICE for row in rows):
        warn(
            "In some case no class overlaps its truth much; if the two sides number their classes differently, "
            "give --names, --truth-convention or --result-convention."
        )
    return [row | {"in_training": in_training} for row in rows]


def _with_masks(pairs: Mapping[str, tuple[Any, Any]], mask: Any) -> dict[str, tuple[Any, ...]]:
    if (masks := _by_case(mask, "mask", pairs)) is None:
        return {case: (*pair, _path(mask) or mask) for case, pair in pairs.items()}
    if missing := [case for case in pairs if masks.get(case) is None]:
        raise InputError(f"{mask} has no mask for {missing[0]}; name it after the case, as in {missing[0]}_mask.")
    return {case: (*pair, masks[case]) for case, pair in pairs.items()}


def _attempt(score: Any, sources: tuple[Any, ...]) -> tuple[list[Row] | InputError, list[str]]:
    with collect_warnings() as warnings:
        try:
            return score(*sources), warnings
        except InputError as error:
            return error, warnings


def evaluate(result: Any, truth: Any, *, names: Names = None, mask: Any = None, **options: Any) -> Evaluation:
    """Score one result, or a folder of them, against the truth.

    Args:
        result: A `Segmentation`, a result folder, or labels from any tool: a label map, a file or a folder.
        truth: Labels, a folder of them named after their cases, or a case table with a `labels` column.
        names: The names of the truth's values, by which they pair with the result's classes.
        mask: Score only inside this mask, or inside each case's own from a folder or a table's `mask` column.
        **options: The fields of `EvaluationOptions`.
    """
    parsed = EvaluationOptions.parse(options)
    pairs = _with_masks(_pair(result, truth), mask)
    table = path if (path := _path(truth)) and is_table(path) else ()
    named = CONVENTIONS[parsed.truth_convention] if parsed.truth_convention else class_names(table, names)
    outcomes = distribute(partial(_attempt, partial(_score, named, parsed)), pairs.values())
    rows: list[Row] = []
    failures: dict[str, str] = {}
    warnings: set[str] = set()
    for done, (case, (outcome, noted)) in enumerate(zip(pairs, outcomes, strict=True), 1):
        roles = zip(("result", "truth", "mask"), pairs[case], strict=True)
        files = {role: source for role, source in roles if isinstance(source, Path)}
        if not isinstance(outcome, InputError):
            rows += [{"id": case, **row} for row in outcome]
        elif len(pairs) == 1:
            raise outcome
        else:
            failures[case] = without_paths(str(outcome), case, files)
        warnings.update(without_paths(warning, case, files) for warning in noted)
        progress.step(progress.CASES, done, len(pairs))
    for warning in sorted(warnings):
        warn(warning)
    if trained := sorted({row["id"] for row in rows if row["in_training"]}):
        warn(f"The model's training set held {len(trained)} of the cases, such as {trained[0]}; those scores flatter.")
    return Evaluation(rows, metrics.summarise(rows), failures)
