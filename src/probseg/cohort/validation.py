"""`validate`: how a texture model does on patients that it was not trained on, and what texture adds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from probseg import metrics, progress, texture
from probseg.cluster import distribute
from probseg.cohort.saving import save_case
from probseg.cohort.summary import SUMMARIES, check_summaries, summarise_folder
from probseg.errors import InputError, warn
from probseg.io import Case, FilePath, check_output, class_names, read_cases, write_table
from probseg.io.cases import Names
from probseg.io.results import in_the_way
from probseg.segmentation import Segmentation
from probseg.space import LabelMap
from probseg.texture.model.options import PredictOptions, TrainOptions, ValidateOptions
from probseg.texture.model.survey import load_case, naming

Row = dict[str, Any]
SCORES = ("dice", "hd95_mm", "calibration_error")
TABLES = ("validation.csv", "validation_summary.csv")


@dataclass(frozen=True)
class Validation:
    """`rows` has every score by case, class and model; `summary` has each class's means, with and without texture."""

    rows: Sequence[Row]
    summary: Sequence[Row]


def make_folds(cases: Sequence[Case], count: int, seed: int) -> list[list[Case]]:
    """Up to `count` folds of nearly equal size. A group stays together, and a case with no group is its own."""
    groups: dict[tuple[bool, str], list[Case]] = {}
    for case in cases:
        groups.setdefault((case.group is None, case.id if case.group is None else case.group), []).append(case)
    if len(groups) < 2:
        raise InputError("Validation needs two patients or more; add cases, or check the group column.")
    members = list(groups.values())
    folds: list[list[Case]] = [[] for _ in range(min(count, len(groups)))]
    for number in sorted(np.random.default_rng(seed).permutation(len(members)), key=lambda each: -len(members[each])):
        min(folds, key=len).extend(members[number])
    return folds


def _scores(result: Segmentation, truth: LabelMap, mask: np.ndarray | None, unlabelled: int | None) -> list[Row]:
    """Only labelled voxels count. A class that the fold never saw is missed; one absent on both sides has no row."""
    within = mask
    if unlabelled is not None:
        within = (truth.data != unlabelled) & (True if mask is None else mask)
    present = np.unique(truth.data[(truth.data != 0) & (True if within is None else within)]).tolist()
    names = {value: truth.names.get(value, str(value)) for value in present} | dict(result.labels.names)
    named = replace(result, labels=replace(result.labels, names=names))
    rows = metrics.score(named, replace(truth, names=names), within=within)
    shown = {names[value] for value in present} | {name for name, volume in result.volumes.items() if volume}
    return [row for row in rows if row["class"] in shown]


def _run_fold(
    cases: Sequence[Case], names: Mapping[int, str], options: ValidateOptions, output: Path | None, fold: Sequence[Case]
) -> list[Row]:
    training, predicting = (
        {key: getattr(options, key) for key in kind.model_fields} for kind in (TrainOptions, PredictOptions)
    )
    held_out = {case.id for case in fold}
    model = texture.train([case for case in cases if case.id not in held_out], names, **training)
    rows = []
    for case in fold:
        image, truth, mask = load_case(case, names)
        for kind, variant in (("texture", model), ("no_texture", model.without_texture()))[not options.texture :]:
            with naming(case):
                result = texture.predict(image, variant, mask, **predicting)
            if output and (kind == "texture") == options.texture:
                save_case(result, output, case.id, overwrite=options.overwrite)
            seen = any(flag.code == "in_training" for flag in result.flags)
            scores = _scores(result, truth, mask, options.unlabelled)
            rows += [{"id": case.id, "model": kind, **row, "in_training": seen} for row in scores]
    return rows


def _summarise(rows: Sequence[Row]) -> list[Row]:
    summary: dict[str, Row] = {
        name: {"class": name, "cases": 0} for name in dict.fromkeys(row["class"] for row in rows)
    }
    for kind in dict.fromkeys(row["model"] for row in rows):
        for each in metrics.summarise([row for row in rows if row["model"] == kind]):
            if each["score"] in SCORES:
                line = summary[each["class"]]
                line[each["score"] + ("" if kind == rows[0]["model"] else f"_{kind}")] = each["mean"]
                line["cases"] = max(line["cases"], each["cases"])
    return list(summary.values())


def _check_folder(folder: Path, cases: Sequence[Case], overwrite: bool) -> None:
    """Before any training. A lone `validation.csv` is someone else's, most likely a list of cases."""
    check_summaries(folder, overwrite)
    for name in (*TABLES, *SUMMARIES):
        check_output(folder / name, {case.table for case in cases if case.table})
    found = [folder / name for name in TABLES if (folder / name).exists()]
    if found and not overwrite and not (len(found) == len(TABLES) and (folder / "records").is_dir()):
        raise in_the_way(found[0])


def validate(
    cases: FilePath | Iterable[Case], output: FilePath | None = None, *, names: Names = None, **options: Any
) -> Validation:
    """Cross-validate `texture.train` and `texture.predict`, beside the same models without their texture features.

    Args:
        cases: A case table, or `probseg.io.Case`s. Cases with the same `group` are never split between folds.
        output: A folder for the held-out results, their report, `validation.csv` and `validation_summary.csv`.
        names: Class names by label value; by default those in `labels.tsv` beside the table.
        **options: The fields of `ValidateOptions`, which include those for training and prediction.
    """
    settings, listed = ValidateOptions.parse(options), read_cases(cases)
    folds = make_folds(listed, settings.folds, settings.seed)
    folder = None if output is None else Path(output).expanduser().absolute()
    if folder:
        _check_folder(folder, listed, settings.overwrite)
    rows = []
    run = partial(_run_fold, listed, class_names(listed, names), settings, folder)
    for number, scored in enumerate(distribute(run, folds), 1):
        rows += [{"id": row["id"], "fold": number, **row} for row in scored]
        progress.step(progress.CASES, sum(map(len, folds[:number])), len(listed))
    if copies := sorted({row["id"] for row in rows if row["in_training"]}):
        warn(
            f"{len(copies)} scans, such as {copies[0]}, are copies of one in another fold; give copies the same group."
        )
    order = {case.id: number for number, case in enumerate(listed)}
    rows.sort(key=lambda row: order[row["id"]])
    validation = Validation(rows, _summarise(rows))
    if folder:
        summarise_folder(folder)
        for name, table in zip(TABLES, (validation.rows, validation.summary), strict=True):
            write_table(table, folder / name)
    return validation
