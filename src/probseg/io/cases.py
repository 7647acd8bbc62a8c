"""Case tables, checked whole before any work starts, and the names of their classes."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from probseg.errors import InputError
from probseg.io.paths import FilePath
from probseg.io.tables import numbered_rows

_FILES = ("image", "labels", "mask")
_COLUMNS = ("id", *_FILES, "group")
_SHOWN_PROBLEMS = 5
Names = Mapping[int, str] | FilePath | Sequence[str] | None


@dataclass(frozen=True)
class Case:
    """One row of a case table. In Python, `image`, `labels` and `mask` may be anything that `load` takes.

    Attributes:
        group: Cases of one group, such as a patient, stay together in a fold.
        extra: The table's further columns.
        table: The table that listed the case, if one did.
    """

    id: str
    image: Any
    labels: Any = None
    mask: Any = None
    group: str | None = None
    extra: Mapping[str, str] = field(default_factory=dict)
    table: Path | None = field(default=None, compare=False, repr=False)


def read_cases(source: FilePath | Iterable[Case], need: Collection[str] = ("labels",)) -> tuple[Case, ...]:
    """The cases of a table (or of a folder's `cases.csv`), each with a usable id, an image and all of `need`.

    Paths are relative to the table. Every file must exist; none is opened.
    """
    if isinstance(source, str | os.PathLike):
        table = _table(source)
        rows = numbered_rows(table, list(dict.fromkeys(("id", "image", *need))), _COLUMNS)
        where, cases = str(table), [(f"line {line}", _case(table.absolute(), row)) for line, row in rows]
    else:
        where, cases = "The list of cases", [(f"case {index}", case) for index, case in enumerate(source, 1)]
    if not cases:
        raise InputError(f"{where} holds no cases; add a row for each.")
    seen: dict[str, str] = {}
    problems = [f"{place}: {problem}" for place, case in cases for problem in _problems(case, need, place, seen)]
    if problems:
        more = f"; and {len(problems) - _SHOWN_PROBLEMS} more" if len(problems) > _SHOWN_PROBLEMS else ""
        raise InputError(f"{where} needs correcting: {'; '.join(problems[:_SHOWN_PROBLEMS])}{more}.")
    return tuple(case for _, case in cases)


def _table(source: FilePath) -> Path:
    path = Path(source).expanduser()
    return path / "cases.csv" if path.is_dir() else path


def _case(table: Path, row: dict[str, str]) -> Case:
    image, labels, mask = (_beside(table, row.get(column, "")) for column in _FILES)
    extra = {name: cell for name, cell in row.items() if name not in _COLUMNS}
    case_id, group = (row.get(column, "").replace("\N{NO-BREAK SPACE}", " ") for column in ("id", "group"))
    return Case(case_id, image, labels, mask, group or None, extra, table)


def cell_path(case: Case, column: str) -> Path | None:
    """The file that one of the case's further columns names, in any letter case, or None if the cell is empty."""
    cell = next((cell for name, cell in case.extra.items() if name.lower() == column.lower()), "")
    return _beside(case.table or Path("cases.csv"), str(cell))


def _exists(path: FilePath) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (Path.exists raises on a name that is too long)


def _beside(table: Path, cell: str) -> Path | None:
    """The file that a cell names, also if it was typed on Windows. R and pandas spell an empty cell in words."""
    if not cell or cell.lower() in ("na", "n/a", "nan", "none", "null"):
        return None
    typed = table.parent / os.path.expanduser(cell)  # noqa: PTH111 (Path.expanduser raises on an unknown user)
    forward = table.parent / cell.replace("\\", "/")
    return forward if forward != typed and not _exists(typed) and _exists(forward) else typed


def _problems(case: Case, need: Collection[str], place: str, seen: dict[str, str]) -> list[str]:
    if not isinstance(case, Case):
        return [f"it is a {type(case).__name__}, not a probseg.io.Case"]
    problems = []
    key = unicodedata.normalize("NFC", str(case.id)).casefold()
    if not isinstance(case.id, str) or not case.id.strip(". "):
        problems.append("it needs an id, as text")
    elif re.search(r"[/\\\x00-\x1f]", case.id) or len(case.id.encode(errors="replace")) > 160:
        problems.append(
            f"the id {case.id[:40]!r} names output files, so it must be short, with no slash or control character"
        )
    elif seen.setdefault(key, place) != place:
        problems.append(f"the id {case.id!r} repeats that of {seen[key]} (letter case does not count)")
    for column in dict.fromkeys((*_FILES, *need)):
        value = getattr(case, column) if column in _COLUMNS else case.extra.get(column) or None
        if value is None and column in ("image", *need):
            problems.append(f"{column} is empty")
        elif column in _FILES and isinstance(value, str | os.PathLike) and not _exists(value):
            problems.append(f"{column} {value} does not exist")
    return problems


def _checked_names(pairs: Iterable[tuple[str, Any, Any]]) -> dict[int, str]:
    names: dict[int, str] = {}
    taken = set()
    for where, value, name in pairs:
        whole, name = re.fullmatch(r"([+-]?\d{1,9})([.,]0{1,2})?", str(value).strip()), " ".join(str(name).split())
        if not whole or not name or min(name) < " ":
            raise InputError(
                f"{where}: a class needs a whole number and a name, such as 1=liver, not {value}={name!r}."
            )
        if int(whole[1]) in names or name.casefold() in taken:
            raise InputError(f"{where}: {value}={name} repeats a value or a name; give each class its own.")
        names[int(whole[1])] = name
        taken.add(name.casefold())
    return names


def read_names(path: FilePath) -> dict[int, str]:
    """Class names by value, from a table with the columns `index` and `name`."""
    rows = numbered_rows(Path(path), ("index", "name"))
    return _checked_names((f"{path}, line {line}", row["index"], row["name"]) for line, row in rows)


def class_names(cases: FilePath | Iterable[Case], names: Names = None) -> dict[int, str]:
    """`names` (a mapping, a file or "1=liver" strings), else those of `labels.tsv` beside the table, else {}."""
    if isinstance(names, Mapping) and names:
        return _checked_names(("names", value, name) for value, name in names.items())
    if names:
        given: list[Any] = [names] if isinstance(names, str | os.PathLike) else list(names)
        if len(given) == 1 and (_exists(given[0]) or "=" not in str(given[0])):
            if not (listed := read_names(given[0])):
                raise InputError(f"{given[0]} names no classes; add a row for each, under index and name.")
            return listed
        parts = [part for each in given for part in re.split(r",(?=\s*\d+\s*=)", str(each))]
        return _checked_names(("names", value, name) for value, _, name in (part.partition("=") for part in parts))
    tables = [_table(cases)] if isinstance(cases, str | os.PathLike) else (case.table for case in cases if case.table)
    beside = next((table.with_name("labels.tsv") for table in tables), None)
    return read_names(beside) if beside and beside.is_file() else {}
