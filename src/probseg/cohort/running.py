"""`run`: one method over one case or many, into one folder."""

from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from probseg import progress
from probseg.cluster import WORKER_DIED, distribute, workers
from probseg.cohort import bids
from probseg.cohort.case_files import existing, gather_files, reason_for
from probseg.cohort.inputs import CaseSource, Inputs, find_cases
from probseg.cohort.methods import METHODS, Method
from probseg.cohort.options import ClusterOptions, OutputOptions, SelectionOptions
from probseg.cohort.summary import SUMMARIES, Run, check_summaries, summarise_folder, way_of
from probseg.cohort.task import Job, OccupiedError, Task, attempt, load_model, perform, plan
from probseg.errors import InputError, warn
from probseg.io import FilePath, check_output, reading_options
from probseg.io.paths import format_of
from probseg.io.records import all_records, digest_of, record_failure
from probseg.io.results import writing_to
from probseg.version import __version__

BIDS_SUFFIXES = {"t1": "T1w", "t2": "T2w", "pd": "PDw"}


def _shipped_models(method: Method) -> list[Path]:
    """Those in the method's package, which can be trained again without the version changing."""
    return sorted(Path(str(resources.files(method.function.partition(":")[0]))).glob("*.model"))


def _job(name: str, folder: Path, output: OutputOptions, arguments: Mapping[str, Any]) -> Job:
    """Options and models are checked here, once, so that a wrong one stops the run rather than failing every case."""
    method = METHODS[name]
    options = {key: value for key, value in arguments.items() if key not in (*method.files, *method.models)}
    parsed = resolve_name(method.options).parse(options)
    paths = {key: existing(key, arguments[key]) for key in method.models if arguments.get(key) is not None}
    models = {key: (path, digest_of(path)) for key, path in paths.items()}
    for key, model in models.items():
        load_model(method.models[key], *model)
    if "fast" in output.export and name != "brain segment":
        raise InputError("FAST's files hold brain tissues; export them only from brain segment.")
    reading = dict(reading_options())
    settings = {"version": __version__, "method": name, "options": parsed.model_dump(mode="json"), "reading": reading}
    settings |= {"models": {key: digest for key, (_, digest) in models.items()}, "export": sorted(output.export)}
    settings["shipped"] = [digest_of(path) for path in _shipped_models(method) if not models]
    return Job(name, folder, options, reading, models, output, settings)


def _check_folder(folder: Path, inputs: Inputs, overwrite: bool) -> None:
    if inputs.kind == "bids":
        bids.check_derivatives_folder(folder)
    for name in SUMMARIES:
        check_output(folder / name, {case.table for case in inputs.cases if case.table})
    check_summaries(folder, overwrite)


def _plan_all(job: Job, inputs: Inputs, arguments: Mapping[str, Any]) -> tuple[list[Task], int]:
    """The tasks to do, and how many cases need none."""
    method = METHODS[job.method]
    gathered = gather_files(inputs, method.files, arguments)
    for case, files in zip(inputs.cases, gathered, strict=True):
        if missing := [name for name in method.needs if name not in files and name not in job.models]:
            raise InputError(f"{job.method} needs a {missing[0]} for {case.id}; give --{missing[0]}.")
    if "dicom-seg" in job.output.export and any(format_of(f["image"]) not in (None, "dicom") for f in gathered):
        raise InputError("DICOM SEG refers to a DICOM series, so it can be exported only for DICOM images.")
    tasks, kept, refused = [], 0, {}
    for done, (case, files) in enumerate(zip(inputs.cases, gathered, strict=True), 1):
        place = case.extra["place"] if inputs.kind == "bids" else ""
        try:
            task = plan(job, case.id, place, files, inputs.kind != "table")
        except InputError as error:
            if inputs.kind == "image" or isinstance(error, OccupiedError):
                raise
            refused[case.id] = reason_for(error, case.id, files, job.folder)
            continue
        tasks += [task] if task else []
        kept += task is None
        progress.step("Checking inputs", done, len(gathered))
    for case_id, reason in refused.items():
        record_failure(job.folder, case_id, reason)
    return tasks, kept


def _perform_all(tasks: Sequence[Task], folder: Path) -> None:
    """The summaries go first: if the run is killed, they would describe results that it has replaced."""

    def lost(task: Task) -> None:
        record_failure(folder, task.case, WORKER_DIED)

    with writing_to(folder):
        for name in SUMMARIES:
            (folder / name).unlink(missing_ok=True)
    progress.step(progress.CASES, 0, len(tasks))
    for done, _ in enumerate(distribute(attempt, tasks, lost), 1):
        progress.step(progress.CASES, done, len(tasks))


def run(
    method: str,
    source: CaseSource,
    folder: FilePath,
    *,
    client: Any = None,
    threads: int | None = None,
    **arguments: Any,
) -> Run:
    """Run a method on every case of `source`, skipping those that `folder` already holds unchanged.

    Of many cases, a bad one fails alone, with the reason in its row. A single image raises instead.

    Args:
        method: The command's words: "brain segment", "texture predict", "texture search", "skin segment" or "walk".
        source: An image, a DICOM folder, a folder of images, a BIDS data set, a case table, or paths or `Case`s.
        client: A Dask client to run on, in place of `jobs` or `scheduler`.
        threads: Threads for each case.
        **arguments: The method's files, as paths, and its options; and the fields of `ClusterOptions`,
            `SelectionOptions` and `OutputOptions`.
    """
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}; choose among {', '.join(map(repr, METHODS))}.")
    cluster, selection = ClusterOptions.take(arguments), SelectionOptions.take(arguments)
    folder = Path(folder).expanduser().absolute()
    job = _job(method, folder, OutputOptions.take(arguments), arguments)
    suffix = BIDS_SUFFIXES.get(job.settings["options"].get("contrast"), "T1w") if method == "brain segment" else None
    home = folder.resolve()
    in_place = isinstance(source, str | Path) and Path(source).expanduser().resolve() == home
    outputs = [home / name for record in all_records(folder).values() for name in record["files"]] if in_place else []
    inputs = find_cases(source, selection, suffix, {home, *outputs})
    _check_folder(folder, inputs, job.output.overwrite)
    tasks, kept = _plan_all(job, inputs, arguments)
    if tasks:
        with workers(cluster.jobs, cluster.scheduler, client, threads):
            if inputs.kind == "image":
                list(distribute(perform, tasks))
            else:
                _perform_all(tasks, folder)
    stored = summarise_folder(folder)
    if len({way_of(record) for record in stored.values() if record["status"] == "ok"}) > 1:
        warn("The folder now mixes results of different options, models or versions; methods.txt lists them.")
    return Run.of([stored[case.id] for case in inputs.cases], folder, kept)
