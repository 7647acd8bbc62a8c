"""A result folder's records: `records/<case>.json` says which files a case has, and whether they are finished."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from probseg.errors import InputError
from probseg.io.guards import read_text, refusing
from probseg.io.output import atomic

FORMAT = 1
Record = dict[str, Any]


def record_path(folder: Path, case: str) -> Path:
    return folder / "records" / f"{case}.json"


def failure_path(folder: Path, case: str) -> Path:
    """Failures are kept apart, so that one never costs an earlier result its record."""
    return folder / "records" / "failed" / f"{case}.json"


def write_text(path: Path, text: str | Iterable[str]) -> None:
    with atomic(path) as partial, partial.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines([text] if isinstance(text, str) else text)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, default=lambda value: value.tolist()) + "\n")


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    write_json(path, {"format": FORMAT, **record})


def failed_record(case: str, reason: str) -> Record:
    return {"id": case, "status": "failed", "reason": reason, "files": []}


def record_failure(folder: Path, case: str, reason: str) -> None:
    write_record(failure_path(folder, case), failed_record(case, reason))


def read_record(path: Path) -> Record | None:
    """The record, or None if there is none."""
    if not path.is_file():
        return None
    with refusing(path, "a probseg record"):
        record = json.loads(read_text(path))
        if record["format"] > FORMAT:
            raise InputError(f"{path} has result format {record['format']}, newer than this release; upgrade probseg.")
        for name in record["files"]:  # these are opened and replaced, so they must not lead out of the folder
            if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts or "\\" in name:
                raise ValueError(f"it lists {name}, outside its folder")
        return {**record, "id": path.stem, "status": record["status"]}


def all_records(folder: Path) -> dict[str, Record]:
    """Every case's record by id, less its long lists. A failure stands in for the result that it could not replace."""
    return {record["id"]: record for place in ("records", "records/failed") for record in _records_in(folder / place)}


def _records_in(folder: Path) -> Iterator[Record]:
    for path in sorted(folder.glob("*.json")):
        try:
            if not path.name.startswith((".partial-", "._")) and (record := read_record(path)):
                yield {key: value for key, value in record.items() if key not in ("histogram", "tables")}
        except InputError as error:
            yield failed_record(path.stem, str(error).replace(str(path), "Its record"))


def is_finished(folder: Path, record: Record | None) -> bool:
    return record is not None and record["status"] == "ok" and all((folder / f).is_file() for f in record["files"])


def labels_changed(folder: Path, record: Record) -> bool:
    """Whether another program has saved over a finished case's labels."""
    return digest_of(folder / record["layout"]["labels"]) != record["labels_digest"]


def digest_of(path: Path) -> str:
    """The SHA-256 of a file; for a folder, that of its files' sorted digests, whatever they are called."""
    with refusing(path, "readable"):
        if path.is_dir():
            files = (file for file in path.rglob("[!.]*") if file.is_file())
            return hashlib.sha256("".join(sorted(map(digest_of, files))).encode()).hexdigest()
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
