"""`evaluate`: results against the truth, paired by case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from probseg import metrics, progress
from probseg.cluster import distribute
from probseg.cohort.case_files import without_paths
from probseg.cohort.inputs import is_table
from probseg.cohort.options import EvaluationOptions
from probseg.cohort.pairing import pair_cases, path_of
from probseg.errors import InputError, collect_warnings, warn
from probseg.io import FilePath, check_output, class_names, load_labels, load_mask, read_names, write_table
from probseg.io.cases import Names
from probseg.io.stored import open_result, record_of
from probseg.io.tables import check_table_name
from probseg.metrics.classes import CONVENTIONS
from probseg.segmentation import Segmentation
from probseg.segmentation.posteriors import Posteriors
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


def _open(source: Any) -> tuple[LabelMap, Posteriors | None]:
    if isinstance(source, Segmentation):
        return source.labels, Posteriors.of(source)
    if source is None:
        raise InputError("The case failed, so it has no result; run it again.")
    if isinstance(source, Path) and record_of(source):
        return open_result(source)
    return load_labels(source, what="result"), None


def _stored(source: Any) -> Any:
    """The labels of a result; anything else as it is."""
    if source is None:
        raise InputError("Its truth is a case that failed; run that again.")
    if isinstance(source, Path) and record_of(source):
        return open_result(source)[0]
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
    labels, posteriors = _open(result)
    in_training = any(flag.code == "in_training" for flag in (posteriors.flags if posteriors else ()))
    if options.result_convention:
        labels = replace(labels, names=CONVENTIONS[options.result_convention])
    if options.result_convention or not options.calibration:
        posteriors = None
    truth = _truth(truth, labels, names)
    within = None if mask is None else load_mask(_stored(mask), labels)
    if options.unlabelled is not None:
        within = (truth.data != options.unlabelled) & (True if within is None else within)
        truth = replace(truth, data=truth.data * within)
    rows = metrics.score(labels, truth, options.distances, options.tolerance, within, posteriors)
    if len(rows) > 1 and all(row["dice"] < MISMATCH_DICE for row in rows):
        warn(
            "In some case no class overlaps its truth much; if the two sides number their classes differently, "
            "give --names, --truth-convention or --result-convention."
        )
    return [row | {"in_training": in_training} for row in rows]


def _attempt(score: Any, sources: tuple[Any, ...]) -> tuple[list[Row] | InputError, list[str]]:
    with collect_warnings() as warnings:
        try:
            return score(*sources), warnings
        except InputError as error:
            return error, warnings


def _check_table(output: FilePath, *sources: Any) -> None:
    """The tables that describe either side are inputs too, though the caller does not name them."""
    check_table_name(output)
    paths = [path for source in sources if (path := path_of(source))]
    folders = [path if path.is_dir() else path.parent for path in paths]
    tables = [folder / name for folder in folders for name in ("cases.csv", "labels.tsv", "summary.csv")]
    check_output(output, [*paths, *tables])


def evaluate(
    result: Any, truth: Any, output: FilePath | None = None, *, names: Names = None, mask: Any = None, **options: Any
) -> Evaluation:
    """Score one result, or a folder of them, against the truth.

    Args:
        result: A `Segmentation`, a result folder, or labels from any tool: a label map, a file or a folder.
        truth: Labels, a folder of them named after their cases, or a case table with a `labels` column.
        output: A table to write the rows to.
        names: The names of the truth's values, by which they pair with the result's classes.
        mask: Score only inside this mask, or inside each case's own from a folder or a table's `mask` column.
        **options: The fields of `EvaluationOptions`.
    """
    parsed = EvaluationOptions.parse(options)
    if output:
        _check_table(output, result, truth, mask)
    pairs = pair_cases(result, truth, mask)
    table = path if (path := path_of(truth)) and is_table(path) else ()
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
    if output:
        write_table(rows, output, ("id", "class"))
    return Evaluation(rows, metrics.summarise(rows), failures)
