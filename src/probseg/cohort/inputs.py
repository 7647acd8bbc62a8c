"""What `INPUT` stands for: one image, a DICOM folder, a folder of images, a BIDS data set or a case table."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from probseg.cohort import bids
from probseg.cohort.naming import case_of, images_in, is_bare, subfolders
from probseg.cohort.options import SelectionOptions
from probseg.errors import InputError, warn
from probseg.io import Case, FilePath, case_name, is_dicom_folder, read_cases

TABLES = (".csv", ".tsv", ".txt")

CaseSource = FilePath | Iterable[Case | FilePath]


@dataclass(frozen=True)
class Inputs:
    cases: tuple[Case, ...]
    kind: Literal["image", "folder", "bids", "table"]


def is_table(path: Path) -> bool:
    """A case table, or a folder with one called cases.csv."""
    return (path / "cases.csv").is_file() if path.is_dir() else path.suffix.lower() in TABLES


def _without_companions(paths: list[Path]) -> list[Path]:
    names = set(map(case_name, paths))
    companions = {p for p in paths if is_bare(p) or (case_of(p) != case_name(p) and case_of(p) in names)}
    return [path for path in paths if path not in companions]


def _subfolder_cases(folder: Path) -> list[Case]:
    """A case for each subfolder, if each holds one image and they all call it the same."""
    held = {inner: paths for inner in subfolders(folder) if (paths := _without_companions(images_in(inner)))}
    if len({path.name for paths in held.values() for path in paths}) == 1:
        return [Case(inner.name, paths[0]) for inner, paths in held.items()]
    remedy = f"give a folder that does, such as {next(iter(held))}, or" if held else "give an image or"
    raise InputError(f"{folder} holds no images; {remedy} a case table with the columns id and image.")


def _folder_cases(folder: Path, outputs: Collection[Path]) -> list[Case]:
    home = folder.resolve()
    paths = [path for path in images_in(folder) if home / path.name not in outputs]
    if not (images := _without_companions(paths)):
        return _subfolder_cases(folder)
    if left := len(paths) - len(images):
        warn(f"Left out as cases: files named as masks or labels ({left}), which --mask or a case table can pair.")
    seen: dict[str, Path] = {}
    for path in images:
        if (first := seen.setdefault(case_name(path).casefold(), path)) != path:
            raise InputError(
                f"{first.name} and {path.name} in {folder} would be the same case; move one, or use a case table."
            )
    return [Case(case_name(path), path) for path in images]


def _find(source: CaseSource, selection: SelectionOptions, suffix: str | None, outputs: Collection[Path]) -> Inputs:
    if not isinstance(source, str | os.PathLike):
        given = list(source)
        cases = [Case(case_name(each), each) if isinstance(each, str | os.PathLike) else each for each in given]
        return Inputs(read_cases(cases, ()), "table" if cases == given else "folder")
    path = Path(source).expanduser().absolute()
    if not path.exists():
        raise InputError(f"{source} does not exist; check the path.")
    if path.is_dir() and bids.is_bids(path):
        images = bids.find_images(path, selection.suffix or suffix, selection.participant_label)
        return Inputs(read_cases(images, ()), "bids")
    if is_table(path):
        return Inputs(read_cases(path, ()), "table")
    if path.is_dir() and not is_dicom_folder(path):
        return Inputs(read_cases(_folder_cases(path, outputs), ()), "folder")
    return Inputs((Case(case_name(path), path),), "image")


def find_cases(
    source: CaseSource, selection: SelectionOptions, suffix: str | None = None, outputs: Collection[Path] = ()
) -> Inputs:
    """The cases of `source`. `suffix` is the method's usual kind of BIDS image; resolved `outputs` are not cases."""
    inputs = _find(source, selection, suffix, outputs)
    if inputs.kind != "bids" and (selection.participant_label or selection.suffix):
        raise InputError("A participant label or suffix needs a BIDS data set, with sub-*/anat folders; leave it out.")
    number, parts = selection.part or (1, 1)
    return Inputs(inputs.cases[number - 1 :: parts], inputs.kind)
