"""Finding results and reading them back: probseg's own by their records, and other methods' by their file names."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from probseg.errors import InputError
from probseg.io.class_maps import case_of_file, maps_beside, maps_by_case, open_foreign, read_maps, stack
from probseg.io.guards import refusing
from probseg.io.labels import load_labels
from probseg.io.paths import FilePath
from probseg.io.records import Record, all_records, read_record, record_path
from probseg.io.sources import load
from probseg.segmentation import Convergence, Flag, Histogram, Segmentation
from probseg.segmentation.posteriors import Posteriors
from probseg.space import Image, LabelMap


def find_results(folder: Path) -> dict[str, Path]:
    """For each finished case of a folder, a path that `load_result` opens."""
    records = all_records(folder)
    if records:
        return {case: record_path(folder, case) for case, record in records.items() if record["status"] == "ok"}
    return {case: next(iter(maps.values())) for case, maps in maps_by_case(folder).items()}


def record_of(path: Path) -> tuple[Path, Record] | None:
    """The result folder and record that a file belongs to: the record itself, its labels or a class map."""
    path = path.absolute()
    if path.suffix == ".json":
        record = read_record(path)
        return (path.parents[1], record) if record else None
    for folder in path.parents[:4]:  # as deep as sub-X/ses-Y/anat
        record = read_record(record_path(folder, case_of_file(path)))
        if record and path.relative_to(folder).as_posix() in record["files"]:
            return folder, record
    return None


def result_path(source: FilePath, case: str | None = None) -> Path:
    """The path of `case` in a result folder, or of its only case; a file stands for itself."""
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path.")
    if not path.is_dir():
        return path
    if case and record_path(path, case).is_file():
        return record_path(path, case)
    results = find_results(path)
    if case in results or (case is None and len(results) == 1):
        return results[case or next(iter(results))]
    if case or not results:
        raise InputError(
            f"{path} holds no finished result{f' for {case}' if case else ''}; give a folder that probseg wrote, "
            "or one with files named <case>_label-<NAME>_probseg.nii.gz."
        )
    raise InputError(f"{path} holds {len(results)} cases; name one, or give the path of its labels.")


def result_files(path: Path) -> list[Path]:
    """The files that decide what `load_result(path)` returns."""
    if found := record_of(path):
        folder, record = found
        return [folder / name for name in record["files"] if not name.startswith("reports/")]
    return list(maps_beside(path).values())


def open_result(path: Path) -> tuple[LabelMap, Posteriors]:
    """A stored result's named labels, and its posteriors, which stay on disk until they are read."""
    if not (found := record_of(path)):
        return open_foreign(path)
    folder, record = found
    if record["status"] != "ok":
        raise InputError(f"The result for {record['id']} in {folder} is unfinished; run the case again.")
    with refusing(record_path(folder, record["id"]), "a probseg record"):
        layout, labels = record["layout"], _own_labels(folder, record)
        return labels, Posteriors(
            labels.grid,
            labels.names,
            tuple(record["classes"]),
            partial(read_maps, _in(folder, layout["probabilities"])),
            prior=load(folder / layout["prior"]) if "prior" in layout else record["prior"],
            flags=tuple(Flag(**flag) for flag in record["flags"]),
            provenance=record["provenance"],
        )


def load_result(source: FilePath, case: str | None = None) -> Segmentation:
    """A stored result, from its folder, its labels or one of its class maps. It does not hold the input image."""
    path = result_path(source, case)
    labels, stored = open_result(path)
    probabilities = stack(stored.read(stored.classes, labels.grid), stored.classes, labels.grid)
    result = Segmentation(labels, probabilities, prior=stored.prior, flags=stored.flags, provenance=stored.provenance)
    if not (found := record_of(path)):
        return result
    folder, record = found
    with refusing(record_path(folder, record["id"]), "a probseg record"):
        return _with_the_rest(result, folder, record)


def _in(folder: Path, files: Mapping[str, str]) -> dict[str, Path]:
    return {name: folder / file for name, file in files.items()}


def _names(stored: Mapping[str, str]) -> dict[int, str]:
    return {int(value): name for value, name in stored.items()}


def _own_labels(folder: Path, record: Record) -> LabelMap:
    labels = replace(load_labels(folder / record["layout"]["labels"]), names=_names(record["names"]))
    if "affine" in record["layout"]:
        labels = replace(labels, grid=replace(labels.grid, affine=np.array(record["layout"]["affine"]), unit="mm"))
    if not record["layout"].get("binary"):
        return labels
    value = max(labels.names)
    return replace(labels, data=(labels.data != 0) * np.array(value, np.min_scalar_type(value)))


def _with_the_rest(result: Segmentation, folder: Path, record: Record) -> Segmentation:
    layout, grid = record["layout"], result.grid
    shares = _in(folder, layout["fractions"] or {})

    def further(entry: Mapping[str, Any]) -> Image | LabelMap:
        path = folder / entry["file"]
        found: Any = replace(load_labels(path), names=_names(entry["names"])) if entry["labels"] else load(path)
        return replace(found, grid=grid) if "affine" in layout and found.grid.shape == grid.shape else found

    return replace(
        result,
        fractions=stack(read_maps(shares, list(shares), grid), list(shares), grid) if shares else None,
        maps={key: further(entry) for key, entry in layout["maps"].items()},
        measurements=record["measurements"],
        tables=record["tables"],
        confidence=record["confidence"],
        histogram=record["histogram"] and Histogram(**record["histogram"]),
        convergence=Convergence(**{**record["convergence"], "trace": tuple(record["convergence"]["trace"])}),
    )
