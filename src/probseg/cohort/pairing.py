"""Which truth and which mask belong to which result."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from probseg.cohort.case_files import digests
from probseg.cohort.inputs import is_table
from probseg.cohort.naming import case_of, file_for, files_by_case
from probseg.errors import InputError, warn
from probseg.io import case_name, is_dicom_folder, read_cases
from probseg.io.records import all_records, record_path
from probseg.io.stored import record_of


def path_of(source: Any) -> Path | None:
    """The absolute path, which exists, or None for a value in memory."""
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
    path = path_of(source)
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
        path, image = path_of(result), getattr(result, "image", None)
        results = {case_of(path) if path else (image and image.name) or "case": path or result}
    path = path_of(truth)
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


def _with_masks(pairs: Mapping[str, tuple[Any, Any]], mask: Any) -> dict[str, tuple[Any, ...]]:
    if (masks := _by_case(mask, "mask", pairs)) is None:
        return {case: (*pair, path_of(mask) or mask) for case, pair in pairs.items()}
    if missing := [case for case in pairs if masks.get(case) is None]:
        raise InputError(f"{mask} has no mask for {missing[0]}; name it after the case, as in {missing[0]}_mask.")
    return {case: (*pair, masks[case]) for case, pair in pairs.items()}


def pair_cases(result: Any, truth: Any, mask: Any) -> dict[str, tuple[Any, ...]]:
    """By case: its result, truth and mask, each a path or as it was given. A case that failed is None."""
    return _with_masks(_pair(result, truth), mask)
