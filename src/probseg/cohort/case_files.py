"""The further files of each case, such as its mask, and digests of all that it is computed from."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from probseg.cohort.inputs import Inputs
from probseg.cohort.naming import ENDINGS, case_of, file_for, files_by_case
from probseg.errors import InputError, ProbsegError, warn
from probseg.io import Case, case_name, cell_path, is_dicom_folder, source_files
from probseg.io.records import digest_of
from probseg.io.stored import find_results, result_files, result_path

Files = dict[str, Any]
"""By parameter: a path, or a tuple or mapping of paths."""

OPTIONAL = ("lesion", "seeds")
"""A folder of these need not have a file for every case."""


def existing(name: str, value: Any) -> Any:
    """`value` with absolute paths, since workers may run in another folder, all of which exist."""
    if isinstance(value, Mapping):
        return {key: existing(name, each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return tuple(existing(name, each) for each in value)
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"A cohort takes {name} as a path, not a {type(value).__name__}; save it to a file first.")
    if not (path := Path(value).expanduser().absolute()).exists():
        raise InputError(f"The {name} {value} does not exist; check the path.")
    return path


def _from_table(case: Case, name: str) -> Any:
    if name == "mask":
        return case.mask
    columns = [column for column in case.extra if column.lower().startswith("channel" if name == "channels" else name)]
    paths = [path for column in columns if name in ("channels", column.lower()) and (path := cell_path(case, column))]
    return (tuple(paths) if name == "channels" else paths[0]) if paths else None


def gather_files(inputs: Inputs, names: Sequence[str], given: Mapping[str, Any]) -> list[Files]:
    """For each case, its image and its files for the parameters `names`, all checked before any work starts.

    A table's cell comes before an argument. An argument that is a folder holds a file or result for each case.
    """
    listing, results = cache(files_by_case), cache(find_results)

    def own(case: Case, name: str, value: Any, listed: bool) -> Any:
        if isinstance(value, tuple):
            return tuple(own(case, name, each, listed) for each in value)
        if not isinstance(value, Path) or not value.is_dir():
            return value
        if name == "prior":
            return results(value).get(case.id) or result_path(
                value, None if listed or len(inputs.cases) == 1 else case.id
            )
        if (path := file_for(case.id, listing(value, name))) and path.resolve() != Path(case.image).resolve():
            return path
        if is_dicom_folder(value) and not results(value) and (listed or len(inputs.cases) == 1):
            return value
        if name not in OPTIONAL or len(inputs.cases) == 1:
            example = f"{case.id}_{name}" if name in ENDINGS else case.id
            raise InputError(f"{value} has no {name} for {case.id}; name the file after the case, as in {example}.")
        return None

    arguments = {name: existing(name, given[name]) for name in names if given.get(name)}

    def files_of(case: Case) -> Files:
        files = {"image": existing("image", case.image)}
        for name in names:
            cell = _from_table(case, name)
            if value := own(case, name, existing(name, cell) if cell else arguments.get(name), bool(cell)):
                files[name] = value
        return files

    gathered = [files_of(case) for case in inputs.cases]
    for name in arguments:
        if gathered and not any(name in files for files in gathered):
            warn(f"No file in {arguments[name].name} is named after one of the cases, so none has its {name}.")
    return gathered


def each_path(files: Files) -> Iterator[tuple[str, Path]]:
    for name, value in files.items():
        if isinstance(value, Path):
            yield name, value
        else:
            for key, path in value.items() if isinstance(value, Mapping) else enumerate(value, 1):
                yield f"{name} {key}", path


def digests(files: Files) -> dict[str, str]:
    """By role: the SHA-256 of the input, or of its files' digests in a row if it has several."""
    found = {}
    for role, path in each_path(files):
        parts = [digest_of(file) for file in (result_files(path) if role == "prior" else source_files(path))]
        found[role] = parts[0] if len(parts) == 1 else hashlib.sha256("".join(parts).encode()).hexdigest()
    return found


def _members(path: Path) -> list[Path]:
    """The other files that a message about `path` may name."""
    try:
        return list(path.rglob("*")) if path.is_dir() else source_files(path)
    except (InputError, OSError):
        return []


def without_paths(message: str, case: str, files: Files, output: Path | None = None) -> str:
    """A message fit for a report: folder and file names can identify a patient whom the case's id does not."""
    paths = dict(each_path(files))
    shown = {f"{path.parent}{os.sep}": "" for path in paths.values()}
    shown |= {str(output): "<output>"} if output else {}
    for role, path in paths.items():
        name = path.name if case in (case_name(path), case_of(path)) else f"<{role}>"
        for each, word in [*((member, f"<a file of {role}>") for member in _members(path)), (path, name)]:
            shown[str(each)] = word
            if not each.name.isdigit() and each.name not in (role, *ENDINGS):  # those would match the sentence itself
                shown[each.name] = word
    found = sorted((text for text in shown if text in message), key=len, reverse=True)
    whole = (re.escape(text) + r"(?!\w)" * (not text.endswith(os.sep)) for text in found)
    return re.sub(rf"(?<![\w/])(?:{'|'.join(whole)})", lambda match: shown[match[0]], message) if found else message


def reason_for(error: Exception, case: str, files: Files, output: Path | None = None) -> str:
    """Why a case failed, for its row, with no path to its files or to the `output` folder."""
    if isinstance(error, MemoryError):
        return "There was not enough memory; use fewer jobs or a larger machine."
    text = str(error) if isinstance(error, ProbsegError) else f"Unexpected {type(error).__name__}: {error}"
    return without_paths(text, case, files, output)
