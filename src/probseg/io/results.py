"""Writing one case's result: all of its files or none, and never over files that are not its own."""

import hashlib
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from probseg.errors import InputError
from probseg.io.export import write_image
from probseg.io.origin import origin_of
from probseg.io.output import check_output
from probseg.io.paths import ending
from probseg.io.records import Record, digest_of, failure_path, read_record, record_path, write_record
from probseg.io.tables import write_table
from probseg.parallel import map_threads
from probseg.segmentation import Segmentation
from probseg.segmentation.result import BACKGROUND
from probseg.space import Grid, Image, LabelMap

Content = Image | LabelMap | Sequence[Mapping[str, Any]] | bytes


def _is_photograph(result: Segmentation) -> bool:
    """A photograph stays one when it is given a scale."""
    return result.grid.ndim == 2 and (result.grid.unit == "px" or result.provenance.get("method") == "skin segment")


def _file_names(classes: Iterable[str]) -> dict[str, str]:
    """Each class's name as it can stand in a file name on any system, and unlike the others."""
    names: dict[str, str] = {}
    for name in classes:
        safe = re.sub(r"[^\w+-]+", "_", name)[:40]
        while safe.casefold() in map(str.casefold, names.values()):
            safe += "2"
        names[name] = safe
    return names


class _Files(dict[str, Content]):
    """What goes into each file. Adding returns the name, for the record."""

    def add(self, name: str, content: Content) -> str:
        self[name] = content
        return name

    def add_channels(self, image: Image, stem: str, suffix: str) -> dict[str, str]:
        return {
            name: self.add(f"{stem}_label-{safe}_{suffix}.nii.gz", Image(image.channel(name), image.grid))
            for name, safe in _file_names(image.channels).items()
        }


def _scan_files(files: _Files, result: Segmentation, stem: str) -> dict[str, Any]:
    """BIDS names. Other tools expect fractions in `probseg` files, so posteriors then get a name of their own."""
    fractions = result.fractions
    files.add(f"{stem}_dseg.tsv", [{"index": value, "name": name} for value, name in result.labels.names.items()])
    return {
        "labels": files.add(f"{stem}_dseg.nii.gz", result.labels),
        "probabilities": files.add_channels(result.probabilities, stem, "posterior" if fractions else "probseg"),
        "fractions": files.add_channels(fractions, stem, "probseg") if fractions else None,
    }


def _quantised(values: np.ndarray, dtype: type[np.unsignedinteger]) -> np.ndarray:
    scaled = values * np.float32(np.iinfo(dtype).max)
    scaled += 0.5
    return scaled.astype(dtype)


def _photograph_files(files: _Files, result: Segmentation, case: str) -> dict[str, Any]:
    """One class against background is ISIC's mask of 0 and 255, and one 8-bit probability; else values are kept."""
    labels, grid, names = result.labels, result.grid, _file_names(result.probabilities.channels)
    classes = [value for value in labels.names if value != 0]
    binary = len(classes) == 1 and set(names) == {BACKGROUND, labels.names[classes[0]]}
    if binary:
        labels = LabelMap((labels.data != 0).view(np.uint8) * np.uint8(255), grid)
    probabilities = {
        name: files.add(
            f"probabilities/{case}_label-{safe}_probseg.png",
            Image(_quantised(result.probabilities.channel(name), np.uint8 if binary else np.uint16), grid),
        )
        for name, safe in names.items()
        if not (binary and name == BACKGROUND)
    }
    mask = f"masks/{case}_segmentation.{'png' if binary or max(classes, default=0) < 2**16 else 'tif'}"
    layout = {"labels": files.add(mask, labels), "probabilities": probabilities, "fractions": None, "binary": binary}
    return layout | ({"affine": grid.affine} if grid.unit == "mm" else {})  # a picture's file has no scale


def _lay_out(result: Segmentation, case: str, stem: str) -> tuple[_Files, dict[str, Any]]:
    files, photograph = _Files(), _is_photograph(result)
    layout = _photograph_files(files, result, case) if photograph else _scan_files(files, result, stem)
    stem = f"maps/{case}" if photograph else stem
    layout["maps"] = {}
    for key, value in result.maps.items():
        is_labels = isinstance(value, LabelMap)
        kind = "png" if photograph and value.data.dtype == np.uint8 else "nii.gz"
        names = value.names if isinstance(value, LabelMap) else None
        layout["maps"][key] = {"file": files.add(f"{stem}_{key}.{kind}", value), "labels": is_labels, "names": names}
    for key, rows in result.tables.items():
        files.add(f"{stem}_{key}.csv", rows)
    if isinstance(result.prior, Image):
        layout["prior"] = files.add(f"{stem}_prior.nii.gz", result.prior)
    return files, layout


def _describe(result: Segmentation) -> dict[str, Any]:
    return {
        "names": dict(result.labels.names),
        "classes": result.probabilities.channels,
        "unit": result.grid.unit,
        "volumes": result.volumes,
        "volume_unit": result.volume_unit,
        "confidence": result.confidence,
        "uncertainty": result.uncertainty,
        "measurements": dict(result.measurements),
        "tables": dict(result.tables),
        "prior": dict(result.prior) if isinstance(result.prior, Mapping) else None,
        "histogram": result.histogram and vars(result.histogram),
        "convergence": vars(result.convergence),
        "flags": [vars(flag) for flag in result.flags],
        "provenance": dict(result.provenance),
    }


def _write(content: Content, path: Path) -> None:
    if isinstance(content, Image | LabelMap):
        write_image(content, path)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        write_table(content, path)


def in_the_way(path: Path, whole: str = "an earlier result") -> InputError:
    return InputError(
        f"{path} exists and is not part of {whole}; choose another output folder, or allow it with --overwrite."
    )


def _check_places(folder: Path, names: Iterable[str], earlier: Record | None, overwrite: bool, grid: Grid) -> None:
    own = set(earlier["files"] if earlier else ())
    reopened = {(folder / name).resolve() for name in own}  # a result that was loaded may be saved in its place
    inputs = [path for path in origin_of(grid).files if path.resolve() not in reopened]
    for name in own | set(names):
        check_output(folder / name, inputs)
        if not overwrite and name not in own and (folder / name).exists():
            raise in_the_way(folder / name, "this case's earlier result")


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Turn a full disk or a refused permission into an error that names the folder."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror or error}. Choose another place.") from error


def stage_of(folder: Path, case: str) -> Path:
    """Where a case's files are written first, and so all that a killed run can leave behind."""
    return folder / f".partial-{hashlib.sha256(case.encode(errors='replace')).hexdigest()[:12]}"


def _put_record(record: Record, stage: Path, path: Path) -> None:
    write_record(stage / "record.json", record)
    path.parent.mkdir(exist_ok=True)
    (stage / "record.json").replace(path)


def write_result(
    result: Segmentation,
    folder: Path,
    case: str,
    *,
    place: str = "",
    further: Mapping[str, Content] | None = None,
    run: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Record:
    """Write a case's files, in the subfolder `place` and with `further` ones by name, and return its record.

    Everything is first written under meaningless names. The record then says "unfinished" while the files move in,
    labels last, so a run that is killed leaves nothing that looks finished and the next knows which files are its.
    """
    files, layout = _lay_out(result, case, f"{place}/{case}" if place else case)
    files.update(further or {})
    path = record_path(folder, case)
    earlier = read_record(path)
    _check_places(folder, files, earlier, overwrite, result.grid)
    stage = stage_of(folder, case)
    order = sorted(files, key=lambda name: name == layout["labels"])
    staged = {name: stage / f"{index}{ending(name) or Path(name).suffix}" for index, name in enumerate(order)}
    record = {"id": case, "status": "ok", "files": order, "place": place, "layout": layout, **_describe(result)}
    try:
        with writing_to(folder):
            stage.mkdir(parents=True, exist_ok=True)
            map_threads(lambda name: _write(files[name], staged[name]), order, "Writing")
            record |= {"labels_digest": digest_of(staged[layout["labels"]]), "run": dict(run or {})}
            old = earlier["files"] if earlier else []
            _put_record({"id": case, "status": "unfinished", "files": [*order, *old]}, stage, path)
            for name in reversed(old):
                (folder / name).unlink(missing_ok=True)
            for name in order:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                staged[name].replace(folder / name)
            _put_record(record, stage, path)
            failure_path(folder, case).unlink(missing_ok=True)
    finally:
        shutil.rmtree(stage, ignore_errors=True)
    return record
