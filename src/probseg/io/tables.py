"""Tables, as spreadsheets save them and open them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from probseg.errors import InputError
from probseg.io.guards import read_text
from probseg.io.output import atomic
from probseg.io.paths import FilePath, is_image

_DELIMITERS = ",;\t|"
_END = "\uffff"  # no character; a quotation mark that is left open swallows it
_TITLE_ROWS = 50
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_NUMBER = re.compile(r"-(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def _rows(path: Path, text: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(f"{text}\n{_END}"), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                raise csv.Error("a quoted cell runs on to the end of the file")
            if any(cells := [_unquoted(cell.strip()) for cell in cells]):
                yield reader.line_num, cells
    except csv.Error as error:
        if strict:
            raise InputError(f"{path}, line {reader.line_num}: {error}; check its quotation marks.") from None


def _unquoted(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _find_header(path: Path, text: str, need: Collection[str]) -> tuple[str, int]:
    """The delimiter and the line at which a row names every needed column."""
    best: list[str] = []
    for delimiter in _DELIMITERS:
        for line, cells in islice(_rows(path, text, delimiter, strict=False), _TITLE_ROWS):
            if set(need) <= {cell.lower() for cell in cells}:
                return delimiter, line
            best = max(best, cells, key=lambda row: (sum(cell.lower() in need for cell in row), len(row)))
    missing = [name for name in need if name not in map(str.lower, best)]
    raise InputError(f"{path} has no column {' or '.join(map(repr, missing))}; its header must name {', '.join(need)}.")


def numbered_rows(path: Path, need: Collection[str], known: Collection[str] = ()) -> list[tuple[int, dict[str, str]]]:
    """Each row under the header, with its line. The `need`ed and `known` columns may be in any letter case."""
    text = read_text(path)
    delimiter, first = _find_header(path, text, need)
    (_, spelt), *body = (row for row in _rows(path, text, delimiter, strict=True) if row[0] >= first)
    columns = [name.lower() if name.lower() in {*need, *known} else name for name in spelt]
    if repeated := [name for name, count in Counter(columns).items() if name and count > 1]:
        raise InputError(f"{path} has more than one column {min(repeated)!r}; rename or remove one.")
    rows = []
    for line, cells in body:
        if any(cells[len(columns) :]):
            raise InputError(
                f"{path}, line {line}, has more cells than the header; quote any that holds {delimiter!r}."
            )
        if cells != spelt:  # tables that were joined end to end repeat their header
            cells += [""] * (len(columns) - len(cells))
            rows.append((line, {name: cell for name, cell in zip(columns, cells, strict=False) if name}))
    return rows


def read_table(path: FilePath, need: Collection[str] = ("id",)) -> list[dict[str, str]]:
    """The rows of a CSV or TSV table, as text. The header is the first row that names all of `need`."""
    return [row for _, row in numbered_rows(Path(path), need)]


def _cell(value: Any) -> str:
    if value is None:
        return ""
    text = str(value)
    is_text = not hasattr(value, "__float__")
    return "'" + text if is_text and _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def check_table_name(path: FilePath) -> None:
    """Refuse a name that promises another format than text."""
    if Path(path).suffix.lower() in (".xlsx", ".xls", ".ods", ".json", ".parquet", ".gz") or is_image(path):
        raise InputError(f"Cannot write {path}: tables are plain text, so end the name in .csv or .tsv.")


def write_table(rows: Iterable[Mapping[str, Any]], path: FilePath, columns: Iterable[str] = ()) -> None:
    """Write CSV, or TSV if the name says so: `columns`, then the rows' other keys as they first appear.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table` takes off again.
    """
    check_table_name(path)
    rows = list(rows)
    names = list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
    with atomic(path) as partial, partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if partial.suffix.lower() == ".tsv" else ",", lineterminator="\n")
        writer.writerow(map(_cell, names))
        writer.writerows([_cell(row.get(name)) for name in names] for row in rows)
