"""Reading results back: probseg's own, whole, and other methods' by their BIDS-style file names."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from probseg.errors import InputError
from probseg.io.cases import read_names
from probseg.io.guards import refusing
from probseg.io.labels import load_labels
from probseg.io.paths import FilePath, case_name, is_image
from probseg.io.records import Record, all_records, read_record, record_path
from probseg.io.sources import load
from probseg.segmentation import Convergence, Flag, Histogram, Segmentation
from probseg.space import Grid, Image, LabelMap, align

T = TypeVar("T")

_CLASS_MAP = re.compile(r"(?:(?P<case>.+?)_)?label-(?P<name>.+)_probseg")
_OWN_ENDING = re.compile(r"_(dseg|segmentation|label-.+_(probseg|posterior))$")


def _class_maps(folder: Path) -> dict[str, dict[str, Path]]:
    """Files named `<case>_label-<NAME>_probseg`, by case and name."""
    found: dict[str, dict[str, Path]] = {}
    for path in sorted(filter(is_image, folder.glob("*_probseg.*"))):
        if parts := _CLASS_MAP.fullmatch(case_name(path)):
            found.setdefault(parts["case"] or "case", {})[parts["name"]] = path
    return found


def find_results(folder: Path) -> dict[str, Path]:
    """For each finished case of a folder, a path that `load_result` opens."""
    records = all_records(folder)
    if records:
        return {case: record_path(folder, case) for case, record in records.items() if record["status"] == "ok"}
    return {case: next(iter(maps.values())) for case, maps in _class_maps(folder).items()}


def record_of(path: Path) -> tuple[Path, Record] | None:
    """The result folder and record that a file belongs to: the record itself, its labels or a class map."""
    path = path.absolute()
    if path.suffix == ".json":
        record = read_record(path)
        return (path.parents[1], record) if record else None
    for folder in path.parents[:4]:  # as deep as sub-X/ses-Y/anat
        record = read_record(record_path(folder, _OWN_ENDING.sub("", case_name(path))))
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
    return list(_siblings(path).values())


def load_result(source: FilePath, case: str | None = None) -> Segmentation:
    """A stored result, from its folder, its labels or one of its class maps. It does not hold the input image."""
    return _opened(result_path(source, case), _own, _foreign)


def load_result_labels(path: Path) -> LabelMap:
    """The named labels of a stored result, without reading its probabilities."""
    return _opened(path, _own_labels, lambda foreign: _foreign(foreign).labels)


def _opened(path: Path, own: Callable[[Path, Record], T], foreign: Callable[[Path], T]) -> T:
    if not (found := record_of(path)):
        return foreign(path)
    folder, record = found
    if record["status"] != "ok":
        raise InputError(f"The result for {record['id']} in {folder} is unfinished; run the case again.")
    with refusing(record_path(folder, record["id"]), "a probseg record"):
        return own(folder, record)


def _names(stored: Mapping[str, str]) -> dict[int, str]:
    return {int(value): name for value, name in stored.items()}


def _stack(files: Mapping[str, Path], grid: Grid, scale: Callable[[np.ndarray], np.ndarray] = np.asarray) -> Image:
    data = np.zeros((*grid.shape, len(files)), "f4", order="F")
    for index, (name, path) in enumerate(files.items()):
        values = scale(align(load(path), grid, f"map of {name}").data)
        np.copyto(data[..., index], values, where=values != 0)  # pages of zeros that are never written take no memory
    return Image(data, grid, tuple(files))


def _fraction_of_range(values: np.ndarray) -> np.ndarray:
    """Pictures store a probability of 1 as their type's largest number."""
    return values / np.float32(np.iinfo(values.dtype).max) if values.dtype.kind == "u" else values


def _own_labels(folder: Path, record: Record) -> LabelMap:
    labels = replace(load_labels(folder / record["layout"]["labels"]), names=_names(record["names"]))
    if "affine" in record["layout"]:
        labels = replace(labels, grid=replace(labels.grid, affine=np.array(record["layout"]["affine"]), unit="mm"))
    if not record["layout"].get("binary"):
        return labels
    value = max(labels.names)
    return replace(labels, data=(labels.data != 0) * np.array(value, np.min_scalar_type(value)))


def _own(folder: Path, record: Record) -> Segmentation:
    layout, labels = record["layout"], _own_labels(folder, record)
    grid = labels.grid

    def stack(files: Mapping[str, str]) -> Image:
        return _stack({name: folder / file for name, file in files.items()}, grid, _fraction_of_range)

    def further(entry: Mapping[str, Any]) -> Image | LabelMap:
        path = folder / entry["file"]
        found: Any = replace(load_labels(path), names=_names(entry["names"])) if entry["labels"] else load(path)
        return replace(found, grid=grid) if "affine" in layout and found.grid.shape == grid.shape else found

    probabilities = stack(layout["probabilities"])
    if layout.get("binary"):
        share = probabilities.data[..., 0]
        both = [1 - share if name == "background" else share for name in record["classes"]]
        probabilities = Image(np.stack(both, -1), grid, tuple(record["classes"]))
    return Segmentation(
        labels,
        probabilities,
        fractions=layout["fractions"] and stack(layout["fractions"]),
        prior=load(folder / layout["prior"]) if "prior" in layout else record["prior"],
        maps={key: further(entry) for key, entry in layout["maps"].items()},
        measurements=record["measurements"],
        tables=record["tables"],
        confidence=record["confidence"],
        histogram=record["histogram"] and Histogram(**record["histogram"]),
        convergence=Convergence(**{**record["convergence"], "trace": tuple(record["convergence"]["trace"])}),
        flags=tuple(Flag(**flag) for flag in record["flags"]),
        provenance=record["provenance"],
    )


def _siblings(path: Path) -> dict[str, Path]:
    case = _OWN_ENDING.sub("", case_name(path))
    for name, maps in _class_maps(path.parent).items():
        if path in maps.values() or name == case:
            return maps
    raise InputError(f"{path} has no class maps beside it; name them <case>_label-<NAME>_probseg.nii.gz.")


def _foreign(path: Path) -> Segmentation:
    """Another method's class maps. What they leave of 1 is background."""
    files = _siblings(path)
    first = next(iter(files.values()))
    maps = _stack(files, load(first).grid, _fraction_of_range if first.suffix == ".png" else np.asarray)
    total = maps.data.sum(-1, keepdims=True)
    if not (maps.data.min() >= -1e-3 and total.max() <= 1.02):
        raise InputError(f"The class maps beside {path} are not probabilities; scale them to sum to at most 1.")
    if "background" not in files and total.min() < 0.98:
        maps = Image(np.concatenate([np.maximum(1 - total, 0), maps.data], -1), maps.grid, ("background", *files))
    table = first.with_name(f"{_OWN_ENDING.sub('', case_name(first))}_dseg.tsv")
    known = {name: value for value, name in read_names(table).items()} if table.is_file() else {}
    if not known.keys() >= files.keys() - {"background"}:
        known = {name: value for value, name in enumerate((name for name in files if name != "background"), 1)}
    values = np.array([known.get(name, 0) for name in maps.channels])
    decided = values.astype(np.min_scalar_type(values.max()))[maps.data.argmax(-1)]
    return Segmentation(LabelMap(decided, maps.grid, dict(zip(values.tolist(), maps.channels, strict=True))), maps)
