"""What `INPUT` stands for: one image, a DICOM folder, a folder of images, a BIDS data set or a case table."""

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from probseg.cohort import bids
from probseg.cohort.options import SelectionOptions
from probseg.errors import InputError, warn
from probseg.io import Case, FilePath, case_name, is_dicom_folder, is_image, read_cases
from probseg.io.records import all_records

TABLES = (".csv", ".tsv", ".txt")
_COMPANION = re.compile(
    r"[_.-](desc-brain_mask|brain_?mask|segmentation|superpixels|d?seg|labels?|mask|truth|gt|lesion|seeds)$", re.I
)

CaseSource = FilePath | Iterable[Case]


@dataclass(frozen=True)
class Inputs:
    cases: tuple[Case, ...]
    kind: Literal["image", "folder", "bids", "table"]


def is_table(path: Path) -> bool:
    """A case table, or a folder with one called cases.csv."""
    return (path / "cases.csv").is_file() if path.is_dir() else path.suffix.lower() in TABLES


def images_in(folder: Path) -> list[Path]:
    """The image files and DICOM folders directly inside `folder`."""
    return [path for path in sorted(folder.iterdir()) if (is_dicom_folder(path) if path.is_dir() else is_image(path))]


def case_of(path: Path) -> str:
    """The case that a mask or label file belongs to: `a_mask.nii.gz` belongs to `a`."""
    return _COMPANION.sub("", case_name(path))


def files_by_case(folder: Path) -> dict[str, list[Path]]:
    """A folder's masks or labels by case. If a case has files with and without such an ending, those with it."""
    if finished := [record for record in all_records(folder).values() if record["status"] == "ok"]:
        return {record["id"]: [folder / record["layout"]["labels"]] for record in finished}
    found: dict[str, list[Path]] = {}
    for path in images_in(folder):
        found.setdefault(case_of(path), []).append(path)
    return {case: [p for p in paths if case_name(p) != case] or paths for case, paths in found.items()}


def file_for(case: str, by_case: dict[str, list[Path]]) -> Path | None:
    paths = by_case.get(case) or [path for path in by_case.get(_COMPANION.sub("", case), ()) if case_name(path) == case]
    if len(paths) > 1:
        raise InputError(f"Both {paths[0]} and {paths[1].name} could belong to {case}; list the files in a case table.")
    return paths[0] if paths else None


def _folder_cases(folder: Path, outputs: Collection[Path]) -> list[Case]:
    paths = [path for path in images_in(folder) if path not in outputs]
    if not paths:
        inner = next((path for path in sorted(folder.iterdir()) if path.is_dir() and images_in(path)), None)
        remedy = f"give a folder that does, such as {inner}, or" if inner else "give an image or"
        raise InputError(f"{folder} holds no images; {remedy} a case table with the columns id and image.")
    names = set(map(case_name, paths))
    companions = {path for path in paths if case_of(path) != case_name(path) and case_of(path) in names}
    if companions:
        warn(f"Left out {len(companions)} files that are named as masks of other images; a case table can pair them.")
    return [Case(case_name(path), path) for path in paths if path not in companions]


def _find(source: CaseSource, selection: SelectionOptions, suffix: str | None, outputs: Collection[Path]) -> Inputs:
    if not isinstance(source, str | os.PathLike):
        return Inputs(read_cases(source, ()), "table")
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
    """The cases of `source`. `suffix` is the method's usual kind of BIDS image; earlier `outputs` are not cases."""
    inputs = _find(source, selection, suffix, outputs)
    if inputs.kind != "bids" and (selection.participant_label or selection.suffix):
        raise InputError("A participant label or suffix needs a BIDS data set, with sub-*/anat folders; leave it out.")
    number, parts = selection.part or (1, 1)
    return Inputs(inputs.cases[number - 1 :: parts], inputs.kind)
