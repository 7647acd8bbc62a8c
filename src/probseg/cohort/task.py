"""One case of a cohort, from deciding whether it needs doing to its files or its reason for failing."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from probseg.cohort.case_files import Files, digests, each_path, reason_for, without_paths
from probseg.cohort.methods import METHODS
from probseg.cohort.options import OutputOptions
from probseg.cohort.saving import store, was_edited
from probseg.errors import InputError, collect_warnings
from probseg.io import load_result, protecting, reading
from probseg.io.records import failure_path, is_finished, read_record, record_failure, record_path
from probseg.io.results import stage_of
from probseg.segmentation import Flag
from probseg.version import __version__


class OccupiedError(InputError):
    """The folder holds other work under a case's name. That stops a run, since no case is at fault."""


@dataclass(frozen=True)
class Job:
    """What the cases of a run share. `settings` is all of it that can change a result, defaults filled in."""

    method: str
    folder: Path
    options: Mapping[str, Any]
    reading: Mapping[str, Any]
    models: Mapping[str, tuple[Path, str]]
    output: OutputOptions
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class Task:
    """One case. `run` goes into its record: digests of its inputs and of their place, never their paths."""

    job: Job
    case: str
    place: str
    files: Files
    run: Mapping[str, Any]


def _short_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def _locations(image: Path, folder: Path) -> list[str]:
    """Where an image is, in two ways: one outlasts moving the results, the other moving the whole study.

    A link is not followed, since git-annex points it elsewhere when the content changes.
    """
    place = image.resolve() if image.is_dir() else image.parent.resolve() / image.name
    ways = [str(place), os.path.relpath(place, folder.resolve()) if place.drive == folder.drive else str(place)]
    return list(map(_short_digest, ways))


def plan(job: Job, case: str, place: str, files: Files, named_by_file: bool) -> Task | None:
    """The task, or None if the folder has the case's result from the same inputs and settings, or an edited one."""
    inputs = digests(files)
    run = {"inputs": inputs, "key": _short_digest([inputs, job.settings, place])}
    run["locations"] = _locations(files["image"], job.folder)
    task = Task(job, case, place, files, run)
    try:
        earlier = read_record(record_path(job.folder, case))
    except InputError:
        if not job.output.overwrite:
            raise
        record_path(job.folder, case).unlink()
        return task
    if not earlier or earlier["status"] != "ok":
        return task
    same_image = earlier["run"].get("inputs", {}).get("image") == inputs["image"]
    same_place = not set(run["locations"]).isdisjoint(earlier["run"].get("locations", ()))
    same_case = same_image or same_place or not named_by_file
    edited = was_edited(job.folder, earlier)
    if not (same_case and earlier["provenance"].get("method") == job.method) and (edited or not job.output.overwrite):
        raise OccupiedError(
            f"The output folder already holds the result of another image or method as {case!r}; choose another "
            f"folder, or give the cases ids in a table{'' if edited else ', or replace it with --overwrite'}."
        )
    if edited and not same_image:
        raise InputError(
            f"The image of {case!r} has changed, but its result was edited; move its labels away to redo it."
        )
    unchanged = earlier["run"].get("key") == run["key"] and is_finished(job.folder, earlier)
    if edited or (unchanged and not job.output.overwrite):
        failure_path(job.folder, case).unlink(missing_ok=True)
        with suppress(OSError):  # a run that was killed just as the case finished leaves it, empty
            stage_of(job.folder, case).rmdir()
        return None
    return task


@lru_cache(maxsize=2)
def load_model(loader: str, path: Path, _digest: str) -> Any:
    """Once per process, and again if the file changes."""
    return resolve_name(loader)(path)


def perform(task: Task) -> None:
    """Segment and store the case. Readers' warnings become flags, where the report shows them."""
    job, method = task.job, METHODS[task.job.method]
    if job.settings["version"] != __version__:
        raise InputError(f"A worker has probseg {__version__}, not {job.settings['version']}; install the same on all.")
    arguments = {name: load_model(method.models[name], *model) for name, model in job.models.items()} | task.files
    with collect_warnings() as warnings, reading(**job.reading):
        if "prior" in arguments:
            arguments["prior"] = load_result(arguments["prior"])
        result = resolve_name(method.function)(arguments.pop("image"), **arguments, **job.options)
    flags = (Flag("input_warning", without_paths(warning, task.case, task.files)) for warning in warnings)
    with protecting(path for _, path in each_path(task.files)), reading(**job.reading):
        if not was_edited(job.folder, read_record(record_path(job.folder, task.case))):  # while it was computed
            store(
                replace(result, flags=(*flags, *result.flags)), job.folder, task.case, task.place, job.output, task.run
            )


def attempt(task: Task) -> None:
    """`perform`, with any failure recorded as this case's alone."""
    try:
        perform(task)
    except Exception as error:
        record_failure(task.job.folder, task.case, reason_for(error, task.case, task.files, task.job.folder))
