"""One result into a folder, with its page and any further formats."""

import platform
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from probseg.cohort import bids
from probseg.cohort.options import OutputOptions
from probseg.cohort.summary import check_summaries, page_name, summarise_folder, thumbnail_name
from probseg.errors import InputError
from probseg.io import Case, FilePath, read_cases
from probseg.io.records import Record, labels_changed, read_record, record_path
from probseg.io.results import Content, write_result
from probseg.report import case_page, thumbnail
from probseg.segmentation import Segmentation
from probseg.space import fingerprint

EXPORT_ENDINGS = {"nrrd": "_labels.seg.nrrd", "itksnap": "_itksnap.txt", "dicom-seg": "_seg.dcm"}


@cache
def _versions() -> dict[str, str]:
    from importlib.metadata import version

    return {"python": platform.python_version()} | {name: version(name) for name in ("numpy", "scipy", "numba")}


def _exports(result: Segmentation, stem: str, kinds: Collection[str]) -> dict[str, Content]:
    files: dict[str, Content] = {
        stem + ending: result.labels for kind, ending in EXPORT_ENDINGS.items() if kind in kinds
    }
    if "fast" in kinds:
        from probseg.brain import fast_files

        files |= {f"{stem}_{key}.nii.gz": value for key, value in fast_files(result).items()}
    return files


def was_edited(folder: Path, record: Record | None) -> bool:
    """Whether someone corrected the result: through probseg, or by saving over its labels in another program."""
    if not record or record["status"] != "ok":
        return False
    labels = folder / record["layout"]["labels"]
    return labels.is_file() and bool(record["provenance"].get("edited") or labels_changed(folder, record))


def store(
    result: Segmentation, folder: Path, case: str, place: str, output: OutputOptions, run: Mapping[str, Any]
) -> Record:
    """Write all of a case's files. `place` is its subfolder in a BIDS data set, and `run` goes into its record."""
    stem = f"{place}/{case}" if place else case
    further = _exports(result, stem, output.export) | (bids.sidecars(result, stem) if place else {})
    further[page_name(case)] = case_page(result, case).encode(errors="backslashreplace")
    further[thumbnail_name(case)] = thumbnail(result)
    subject = result.image and fingerprint(result.image)
    run = {**run, "export": output.export, "subject": subject, "versions": _versions()}
    return write_result(result, folder, case, place=place, further=further, run=run, overwrite=output.overwrite)


def _check_replaceable(result: Segmentation, folder: Path, earlier: Record) -> None:
    subjects = {earlier["run"]["subject"], result.image and fingerprint(result.image)} - {None}
    edited = result.provenance.get("edited")
    if len(subjects) > 1 or not (edited or earlier["provenance"].get("method") == result.provenance.get("method")):
        held = "a result of another image or method"
    elif was_edited(folder, earlier) and not edited:
        held = "an edited result"
    else:
        return
    raise InputError(f"{folder} already holds {held} as {earlier['id']!r}; give another case name or folder.")


def save_case(result: Segmentation, folder: Path, case: str | None, **options: Any) -> None:
    """`save` without the summaries, which a loop over many cases should rewrite only once."""
    if not isinstance(result, Segmentation):
        raise InputError(f"save takes a Segmentation, not a {type(result).__name__}; see probseg.io.write_image.")
    case = case or (result.image and result.image.name) or "case"
    read_cases([Case(case, result.labels)], ())
    earlier, output, run = read_record(record_path(folder, case)), OutputOptions.parse(options), {}
    check_summaries(folder, output.overwrite)
    if earlier and earlier["status"] == "ok":
        if not output.overwrite:
            _check_replaceable(result, folder, earlier)
        if result.provenance.get("edited"):  # a correction stays the same case, in the same formats
            run, output = earlier["run"], OutputOptions.parse({"export": earlier["run"]["export"], **options})
    store(result, folder, case, (earlier or {}).get("place", ""), output, run)


def save(result: Segmentation, folder: FilePath, case: str | None = None, **options: Any) -> Path:
    """Write a result into `folder`, bring its `summary.csv` and `report.html` up to date, and return the report.

    Args:
        case: The name that the files start with; by default that of the image's file.
        **options: `export`, and `overwrite` to replace the result of another image or an edited one.
    """
    folder = Path(folder).expanduser()
    save_case(result, folder, case, **options)
    summarise_folder(folder)
    return folder / "report.html"
