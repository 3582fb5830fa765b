"""Reads a table with named columns from CSV, TSV, JSON Lines or xlsx, told apart by content."""

import collections
import contextlib
import csv
import dataclasses
import io
import itertools
import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxmer.errors import FileError
from jaxmer.readers import files

MAX_TITLE_ROWS = 30
MAX_UNZIPPED_BYTES = 100_000_000
MAX_JSON_COLUMNS = 1_000
NO_VALUE = frozenset(
    ("NaN", "nan", "NA", "N/A", "n/a", "<NA>", "NULL", "null", "\\N", "#N/A", "#NA", "#NV", "#N/D")
) | {"#DIV/0!", "#ERROR!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}
"""What pandas, R, databases and spreadsheets write for a missing value. It reads as empty."""

TAG_CATEGORY = re.compile(r"\b(?:mood/theme|genre|instrument)---")
"""It starts each of MTG-Jamendo's tags, which have a cell each, from the last heading onwards."""

csv.field_size_limit(max(csv.field_size_limit(), files.MAX_TABLE_BYTES))

Columns = Mapping[str, Sequence[str]]
"""For each column, the headings that may name it, the most fitting first."""

Record = tuple[int, dict[str, str]]
"""A line or row number, and the row's cells by column. An absent column has empty cells."""

_Row = tuple[int, list[str]]


class MissingColumn(FileError):
    """No row of the file, which may be empty, names all the columns that were required."""


@dataclasses.dataclass(frozen=True)
class Cells:
    """The rows below a header.

    Attributes:
        line: The header's line number.
        present: The columns that were asked for and found.
        records: Those columns' cells, row by row.
        others: The cells of every other column, by its heading, in the order of `records`.
    """

    line: int
    present: frozenset[str]
    records: list[Record]
    others: dict[str, list[str]]


def read_table(path: Path, columns: Columns, required: Sequence[str]) -> list[Record]:
    """The records of `open_table`."""
    return open_table(path, columns, required).records


def open_table(
    path: Path, columns: Columns, required: Sequence[str], *, ragged: bool = False
) -> Cells:
    """Reads the table whose header is the first row that names every `required` column.

    Args:
        path: The file.
        columns: The columns to look for. Case, spaces and punctuation do not count in a heading.
        required: Those that must be there.
        ragged: Whether a row may have more cells than the header.

    Raises:
        MissingColumn: No row is such a header.
        FileError: The file or a row cannot be read.
    """
    nearest: tuple[int, list[str], list[str]] = (1, [], list(required))
    lone: tuple[_Row, Iterator[_Row]] | None = None
    faults = []
    for rows in _readings(path):
        filled: Iterator[_Row] = (row for row in rows if any(row[1]))
        top: list[_Row] = []
        try:
            top.extend(itertools.islice(filled, MAX_TITLE_ROWS))
        except FileError as error:  # Perhaps only because this is not the file's separator.
            faults.append(error)
            filled = _failing(error)
        for index, (number, cells) in enumerate(top):
            places = _place_columns(cells, columns)
            missing = [name for name in required if name not in places]
            below = itertools.chain(top[index + 1 :], filled)
            if not missing and len(set(places.values())) > 1:
                return _table(path, (number, cells), below, columns, ragged)
            if not missing:  # One heading alone may be a title, such as "Lyrics".
                lone = lone or ((number, cells), below)
            elif not nearest[1] or len(missing) < len(nearest[2]):
                nearest = (number, cells, missing)
    if lone:
        return _table(path, *lone, columns, ragged)
    number, cells, missing = nearest
    if not cells:
        raise faults[0] if faults else MissingColumn(path, "empty file")
    wanted = "; ".join(" or ".join(map(repr, columns[name][:6])) for name in missing)
    found = " ".join(", ".join(filter(None, cells))[:200].split())
    raise MissingColumn(
        path, "missing column", f"expected {wanted}, but found: {found}", line=number
    )


def heading_key(cell: str) -> str:
    """A heading without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", cell.casefold())


def _failing(error: FileError) -> Iterator[_Row]:
    yield from ()
    raise error


def _place_columns(cells: list[str], columns: Columns) -> dict[str, int]:
    headings = [heading_key(cell) for cell in cells]
    return {
        column: headings.index(name)
        for column, names in columns.items()
        for name in map(heading_key, reversed(names))
        if name in headings
    }


def _table(path: Path, header: _Row, rows: Iterable[_Row], columns: Columns, ragged: bool) -> Cells:
    line, titles = header
    places = _place_columns(titles, columns)
    uses = collections.Counter(map(heading_key, titles))
    for place in places.values():
        if uses[heading_key(titles[place])] > 1:
            raise FileError(path, "column occurs twice", titles[place], line=line)
    spare = {t: place for place, t in enumerate(titles) if t and place not in places.values()}
    table = Cells(line, frozenset(places), [], {title: [] for title in spare})
    last = max(place for place, title in enumerate(titles) if title)
    for number, cells in rows:
        if cells[last + 1 :] and TAG_CATEGORY.match(cells[last]):
            cells = [*cells[:last], ";".join(filter(None, cells[last:]))]
        if any(cells[len(titles) :]) and not ragged:
            detail = (
                f"{len(cells)} under {len(titles)} headings; quote text that holds the separator"
            )
            raise FileError(path, "too many cells", detail, line=number)
        # Files that were joined repeat their header, and a table pasted from Markdown has a fence.
        if cells == titles or cells == ["```"]:
            continue
        cells = ["" if cell in NO_VALUE else cell for cell in cells]
        cells += [""] * (len(titles) - len(cells))
        found = {name: cells[place] for name, place in places.items()}
        table.records.append((number, dict.fromkeys(columns, "") | found))
        for title, place in spare.items():
            table.others[title].append(cells[place])
    return table


def _readings(path: Path) -> Iterator[Iterable[_Row]]:
    """Each way in which the file may hold a table: its worksheets, or its possible separators."""
    data = files.read_bytes(path)
    if data.startswith(b"PK\x03\x04"):
        yield from read_workbook(path)
        return
    text = files.read_text(path)
    if re.match(r'\s*(\[\s*)?\{\s*"', text):
        yield _json_rows(path, text)
    else:
        lines = io.StringIO(text).readlines()
        yield from (_delimited_rows(path, lines, separator) for separator in ",\t;|")


def _delimited_rows(path: Path, lines: list[str], separator: str) -> Iterator[_Row]:
    # Many TSV files have no quoting: there a quotation mark is just a character.
    literal = separator == "\t" and not _well_quoted(lines, separator)
    quoting: Any = csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True)
    number = 1
    for cells in reader:
        # A quotation mark that is left open swallows the rows below it.
        if reader.line_num > number and not _well_quoted(
            lines[number - 1 : reader.line_num], separator
        ):
            raise FileError(path, "unreadable row", "a quotation mark is not closed", line=number)
        yield number, [cell.strip() for cell in cells]
        number = reader.line_num + 1


def _well_quoted(lines: Iterable[str], separator: str) -> bool:
    """Whether the CSV library, at its strictest, takes these lines. Spaces may follow a mark."""
    spaces = re.compile(f'(?<=") +(?=[{separator}]|$)')
    lines = (spaces.sub("", line) for line in lines)
    with contextlib.suppress(csv.Error):
        for _ in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            pass
        return True
    return False


def _json_rows(path: Path, text: str) -> list[_Row]:
    objects: list[tuple[int, Any]] = []
    whole = text.lstrip().startswith("[")
    for number, line in enumerate([text] if whole else text.split("\n"), 1):
        try:
            value = json.loads(line) if line.strip() else {}
        except (ValueError, RecursionError) as error:
            place = number - 1 + getattr(error, "lineno", 1)
            raise FileError(path, "invalid JSON", getattr(error, "msg", ""), line=place) from error
        objects += enumerate(value, 1) if whole else [(number, value)]
    for number, value in objects:
        if not isinstance(value, dict):
            raise FileError(path, "invalid JSON", "expected an object", line=number)
    titles = {heading_key(name): _cell(name) for _, value in objects for name in value}
    if len(titles) > MAX_JSON_COLUMNS:
        raise FileError(path, "too many columns", f"the limit is {MAX_JSON_COLUMNS:,}")
    rows = [(1, list(titles.values()))]
    for number, value in objects:
        cells = {heading_key(name): _cell(each) for name, each in value.items()}
        rows.append((number, [cells.get(key, "") for key in titles]))
    return rows


def read_workbook(path: Path) -> list[list[_Row]]:
    """The numbered rows of each worksheet. A formula with no stored value reads as its text."""
    import openpyxl  # Slow to import, and seldom needed.

    data = files.read_bytes(path)
    try:
        if (
            sum(e.file_size for e in zipfile.ZipFile(io.BytesIO(data)).infolist())
            > MAX_UNZIPPED_BYTES
        ):
            raise FileError(
                path, "file too large", f"over {MAX_UNZIPPED_BYTES / 1e6:.0f} MB unzipped"
            )
        with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
            values, formulas = (
                [_sheet_cells(sheet) for sheet in book.worksheets]
                for book in (
                    openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=stored)
                    for stored in (True, False)
                )
            )
    except FileError:
        raise
    except Exception as error:  # openpyxl passes on whatever zipfile, zlib or its parsers raise.
        raise FileError(path, "not a readable xlsx workbook", str(error)) from error
    sheets = []
    for stored, typed in zip(values, formulas, strict=True):
        width = max(map(len, stored), default=0)
        rows = (
            [
                _cell(formula if value is None else value)
                for value, formula in zip(*pair, strict=True)
            ]
            for pair in zip(stored, typed, strict=True)
        )
        sheets.append(
            [(n, row + [""] * (width - len(row))) for n, row in enumerate(rows, 1) if any(row)]
        )
    return sheets


def _sheet_cells(sheet: Any) -> list[tuple[Any, ...]]:
    sheet.reset_dimensions()  # The stated size may be wrong, or a million rows.
    return list(sheet.iter_rows(values_only=True))


def _cell(value: object) -> str:
    if isinstance(value, list):
        return files.plain_text("\n".join(map(str, value))) or "[]"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    # A workbook may hold a carriage return as the text _x000D_.
    return "" if value is None else files.plain_text(str(value).replace("_x000D_", "\r")).strip()
