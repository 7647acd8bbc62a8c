"""What the names in a folder say: which files are images, and which are the masks or labels of which case."""

import re
from pathlib import Path

from probseg.errors import InputError
from probseg.io import case_name, is_dicom_folder, is_image
from probseg.io.paths import format_of
from probseg.io.records import all_records

ENDINGS = {
    "mask": "desc-brain_mask|brain_?mask|mask",
    "labels": "segmentation|d?seg|labels?|truth|gt",
    "lesion": "lesion",
    "seeds": "seeds",
    "superpixels": "superpixels",  # they come with ISIC's photographs
}
_ENDING = re.compile("(?:^|[_.-])(?:" + "|".join(f"(?P<{role}>{w})" for role, w in ENDINGS.items()) + ")$", re.I)


def images_in(folder: Path) -> list[Path]:
    """The image files and DICOM folders directly inside `folder`."""
    return [path for path in sorted(folder.iterdir()) if (is_dicom_folder(path) if path.is_dir() else is_image(path))]


def role_of(path: Path) -> str | None:
    """The key in `ENDINGS` that the name ends with."""
    found = _ENDING.search(case_name(path))
    return found.lastgroup if found else None


def case_of(path: Path) -> str:
    """The case that a file belongs to: `a_mask.nii.gz` belongs to `a`, and a bare `mask.nii.gz` to `image`."""
    return _ENDING.sub("", case_name(path)) or "image"


def is_bare(path: Path) -> bool:
    """Whether the name is just an ending, as in `mask.nii.gz`. A photograph may well be called `lesion`."""
    return bool(_ENDING.fullmatch(case_name(path))) and (role_of(path), format_of(path)) != ("lesion", "photo")


def subfolders(folder: Path) -> list[Path]:
    """Those that may each hold a case's files: not hidden ones, nor results."""
    return [path for path in sorted(folder.glob("[!.]*")) if path.is_dir() and not (path / "records").is_dir()]


def _named_files(folder: Path) -> list[tuple[str, Path]]:
    places = [folder, *folder.glob("sub-*/anat"), *folder.glob("sub-*/ses-*/anat")]
    found = [(case_of(path), path) for place in places for path in images_in(place)]
    return found or [(inner.name, path) for inner in subfolders(folder) for path in images_in(inner) if is_bare(path)]


def files_by_case(folder: Path, role: str) -> dict[str, list[Path]]:
    """A folder's files for a `role`, by case; in a result folder, the labels.

    Where some names end as the role's do, those with another role's ending never stand in for a missing one.
    """
    if finished := [record for record in all_records(folder).values() if record["status"] == "ok"]:
        return {record["id"]: [folder / record["layout"]["labels"]] for record in finished}
    named = [(case, path, role_of(path)) for case, path in _named_files(folder)]
    any_will_do = role in ENDINGS and role not in (kind for _, _, kind in named)
    found: dict[str, list[Path]] = {}
    for case, path, kind in named:
        if kind in (role, None) or (any_will_do and kind != "superpixels"):
            found.setdefault(case, []).append(path)
    return {case: list(filter(role_of, paths)) or paths for case, paths in found.items()}


def file_for(case: str, by_case: dict[str, list[Path]]) -> Path | None:
    paths = by_case.get(case) or [path for path in by_case.get(_ENDING.sub("", case), ()) if case_name(path) == case]
    if len(paths) > 1:
        raise InputError(f"Both {paths[0]} and {paths[1].name} could belong to {case}; list the files in a case table.")
    return paths[0] if paths else None
