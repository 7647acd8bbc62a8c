"""Texture features of many cases in one table."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from probseg import progress
from probseg.cluster import WORKER_DIED, distribute, workers
from probseg.cohort.case_files import Files, each_path, gather_files, reason_for, without_paths
from probseg.cohort.inputs import CaseSource, find_cases
from probseg.cohort.options import ClusterOptions, SelectionOptions
from probseg.errors import collect_warnings
from probseg.io import FilePath, check_output, reading, reading_options, write_table
from probseg.io.tables import check_table_name
from probseg.texture import features
from probseg.texture.options import FeatureOptions

Rows = list[dict[str, Any]]


def _failed(case: str, reason: str) -> Rows:
    return [{"id": case, "status": "failed", "reason": reason}]


def _rows(options: Mapping[str, Any], choices: Mapping[str, Any], alone: bool, item: tuple[str, Files]) -> Rows:
    case, files = item
    try:
        with collect_warnings() as warnings, reading(**choices):
            rows = features(files["image"], files.get("mask"), **options)
    except Exception as error:
        if alone:
            raise
        return _failed(case, reason_for(error, case, files))
    noted = {"warnings": without_paths(" ".join(warnings), case, files)} if warnings else {}
    return [{"id": case, "status": "ok", **row, **noted} for row in rows]


def texture_table(
    source: CaseSource,
    table: FilePath,
    mask: FilePath | None = None,
    *,
    client: Any = None,
    threads: int | None = None,
    **options: Any,
) -> Rows:
    """Write and return `probseg.texture.features` of every case, under its `id` and `status`.

    The regions are those of the `mask`, or of a case table's `mask` column or else its `labels` column. `source`,
    `client`, `threads` and the cohort's options are as for `run`.
    """
    cluster, inputs = ClusterOptions.take(options), find_cases(source, SelectionOptions.take(options))
    FeatureOptions.parse(options)
    gathered = gather_files(inputs, ("mask",), {"mask": mask})
    for case, files in zip(inputs.cases, gathered, strict=True):
        if case.labels and "mask" not in files:
            files["mask"] = case.labels
    sources = [path for files in gathered for _, path in each_path(files)]
    check_table_name(table)
    check_output(table, [*sources, *{case.table for case in inputs.cases if case.table}])
    items = [(case.id, files) for case, files in zip(inputs.cases, gathered, strict=True)]
    work = partial(_rows, options, dict(reading_options()), inputs.kind == "image")
    rows: Rows = []
    with workers(cluster.jobs, cluster.scheduler, client, threads):
        for done, found in enumerate(distribute(work, items, lambda item: _failed(item[0], WORKER_DIED)), 1):
            rows += found
            progress.step(progress.CASES, done, len(items))
    write_table(rows, table, ("id", "status"))
    return rows
