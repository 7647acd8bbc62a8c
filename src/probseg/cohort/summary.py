"""What a result folder says as a whole: `summary.csv`, `report.html` and `methods.txt`, all from its records."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from probseg.cohort import bids
from probseg.cohort.methods import METHODS
from probseg.errors import InputError
from probseg.io import write_table
from probseg.io.records import Record, all_records, is_finished, labels_changed, record_path, write_text
from probseg.io.results import in_the_way, writing_to
from probseg.io.stored import open_result
from probseg.report import cohort_page
from probseg.segmentation.result import volumes_of

SUMMARIES = ("summary.csv", "report.html", "methods.txt")
UNFINISHED = "Its files are incomplete; run it again (if it was edited, move its labels away first)."
UNREADABLE = "Its labels were changed and cannot be read; mend them, or delete them and run it again."
REPAINTED = {
    "code": "edited",
    "message": "Its labels were changed in another program. The volumes count the new labels; "
    "the pictures and class maps are from before.",
}


@dataclass(frozen=True)
class Run:
    """The rows of `summary.csv` for this run's cases, their flags' messages by id, and how many were done before."""

    rows: Sequence[Mapping[str, Any]]
    flags: Mapping[str, Sequence[str]]
    kept: int
    report: Path

    @classmethod
    def of(cls, records: Sequence[Record], folder: Path, kept: int = 0) -> Self:
        flags = {record["id"]: [flag["message"] for flag in record.get("flags", ())] for record in records}
        return cls([row_of(record) for record in records], flags, kept, folder / "report.html")

    @property
    def failed(self) -> list[Mapping[str, Any]]:
        return [row for row in self.rows if row["status"] != "ok"]


def check_summaries(folder: Path, overwrite: bool) -> None:
    """Refuse a folder in which the summaries would replace files that probseg did not write."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give a folder for the results.")
    for name in SUMMARIES:
        if not overwrite and (folder / name).exists() and not (folder / "records").is_dir():
            raise in_the_way(folder / name)


def page_name(case: str) -> str:
    return f"reports/{case}.html"


def thumbnail_name(case: str) -> str:
    return f"reports/{case}.jpg"


def row_of(record: Record) -> dict[str, Any]:
    """A case's row of `summary.csv`."""
    row = {"id": record["id"], "status": record["status"], "reason": record.get("reason", "")}
    if record["status"] != "ok":
        return row | {"reason": row["reason"] or UNFINISHED}
    row["flags"] = " ".join(dict.fromkeys(flag["code"] for flag in record["flags"]))
    row |= {f"volume_{name}_{record['volume_unit']}": volume for name, volume in record["volumes"].items()}
    row |= {name: record[name] for name in ("confidence", "uncertainty") if record[name] is not None}
    row |= {name: value for name, value in record["measurements"].items() if name not in row}
    return row | ({"edited": True} if record["provenance"].get("edited") else {})


def way_of(record: Record) -> str:
    """How a finished case was made, as JSON."""
    return json.dumps([record["provenance"].get(key) for key in ("method", "version", "options", "model")])


def methods_text(finished: Collection[Record]) -> str:
    """A paragraph for each distinct way in which the results were made, then the papers to cite."""
    ways = Counter(map(way_of, finished))
    paragraphs, papers = [], set()
    for way, count in ways.most_common():
        name, version, options, model = json.loads(way)
        method = METHODS.get(name)
        settings = ", ".join(f"{key} = {json.dumps(value)}" for key, value in (options or {}).items())
        paragraphs.append(
            f"{method.text if method else 'Images were segmented'}, using probseg {version} "
            f"({name}; {count} image{'s' * (count > 1)}{f'; model {model}' if model else ''})."
            + (f" Options: {settings}." if settings else "")
        )
        if method:
            papers.add(method.paper)
    if edited := sum(bool(record["provenance"].get("edited")) for record in finished):
        paragraphs.append(f"{edited} of the results were then corrected interactively.")
    return "\n\n".join([*paragraphs, *(f"probseg extends the method of: {paper}" for paper in sorted(papers))])


def _natural_order(record: Record) -> list[Any]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", record["id"]))]


def summarise_folder(folder: Path) -> dict[str, Record]:
    """Rewrite the folder's summaries, and return its records by id. A lock lets the tasks of a job array all do so."""
    from filelock import FileLock

    with writing_to(folder):
        (folder / "records").mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "records" / ".lock"):
            return _summarise(folder)


def _as_on_disk(folder: Path, record: Record) -> Record:
    """The record, unless its files say otherwise. Figures about labels that were since replaced are dropped."""
    if record["status"] != "ok":
        return record
    if not is_finished(folder, record):
        return record | {"status": "unfinished"}
    try:
        if not labels_changed(folder, record):
            return record
        volumes = volumes_of(open_result(record_path(folder, record["id"]))[0])
    except InputError:
        return record | {"status": "unfinished", "reason": UNREADABLE}
    changes = {"flags": [*record["flags"], REPAINTED], "provenance": record["provenance"] | {"edited": True}}
    return record | changes | {"volumes": volumes, "measurements": {}, "confidence": None, "uncertainty": None}


def _summarise(folder: Path) -> dict[str, Record]:
    records = sorted((_as_on_disk(folder, record) for record in all_records(folder).values()), key=_natural_order)
    finished = {record["id"]: record for record in records if record["status"] == "ok"}
    rows = [row_of(record) for record in records]
    methods = methods_text(finished.values())
    write_table(rows, folder / "summary.csv", ("id", "status"))
    write_text(folder / "methods.txt", methods + "\n")
    if len(rows) == len(finished) == 1 and REPAINTED not in records[0]["flags"]:
        page: Iterable[str] = (folder / page_name(records[0]["id"])).read_text("utf-8")
    else:
        thumbnails = {case: folder / thumbnail_name(case) for case in finished}
        flags = {case: record["flags"] for case, record in finished.items()}
        page = cohort_page(rows, flags, thumbnails, methods)
    write_text(folder / "report.html", page)
    if placed := [record for record in finished.values() if record["place"]]:
        bids.describe_derivatives(folder, {key: name for record in placed for key, name in record["names"].items()})
    return {record["id"]: record for record in records}
