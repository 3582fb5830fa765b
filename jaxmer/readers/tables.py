"""Reads a table with named columns from CSV, TSV, JSON Lines or xlsx, told apart by content."""

import csv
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

Columns = Mapping[str, Sequence[str]]
"""For each column, the headings that may name it, the most fitting first."""

Record = tuple[int, dict[str, str]]
"""A line or row number, and the row's cells by column. An absent column has empty cells."""

_Rows = Iterable[tuple[int, list[str]]]


def read_table(path: Path, columns: Columns, required: Sequence[str]) -> list[Record]:
    """The rows below the header, which is the first row that names every `required` column."""
    nearest: tuple[int, list[str], list[str]] = (1, [], list(required))
    for rows in _readings(path):
        filled = ((number, cells) for number, cells in rows if any(cells))
        for number, cells in itertools.islice(filled, MAX_TITLE_ROWS):
            places = _place_columns(cells, columns)
            missing = [name for name in required if name not in places]
            if not missing:
                return list(_records(path, (number, cells), places, filled, columns))
            if not nearest[1] or len(missing) < len(nearest[2]):
                nearest = (number, cells, missing)
    number, cells, missing = nearest
    if not cells:
        raise FileError(path, "empty file")
    wanted = "; ".join(" or ".join(map(repr, columns[name])) for name in missing)
    found = ", ".join(filter(None, cells))[:200]
    raise FileError(path, "missing column", f"expected {wanted}, but found: {found}", line=number)


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]+", "_", cell.lower()).strip("_")


def _place_columns(cells: list[str], columns: Columns) -> dict[str, int]:
    headings = [_heading(cell) for cell in cells]
    return {
        column: headings.index(name)
        for column, names in columns.items()
        for name in map(_heading, reversed(names))
        if name in headings
    }


def _records(
    path: Path, header: tuple[int, list[str]], places: dict[str, int], rows: _Rows, columns: Columns
) -> Iterator[Record]:
    header_number, titles = header
    headings = [_heading(title) for title in titles]
    for place in places.values():
        if headings.count(headings[place]) > 1:
            raise FileError(path, "column occurs twice", titles[place], line=header_number)
    for number, cells in rows:
        if any(cells[len(titles) :]):
            detail = (
                f"{len(cells)} under {len(titles)} headings; quote text that holds the separator"
            )
            raise FileError(path, "too many cells", detail, line=number)
        if cells != titles:  # Files that were joined repeat their header.
            found = {name: cells[place] for name, place in places.items() if place < len(cells)}
            yield number, dict.fromkeys(columns, "") | found


def _readings(path: Path) -> Iterator[_Rows]:
    """Each way in which the file may hold a table: its worksheets, or its possible separators."""
    data = files.read_bytes(path)
    if data.startswith(b"PK\x03\x04"):
        yield from read_workbook(path)
        return
    text = files.read_text(path)
    if re.match(r'\s*(\[\s*)?\{\s*"', text):
        yield _json_rows(path, text)
    else:
        yield from (_delimited_rows(path, text, separator) for separator in ",\t;|")


def _delimited_rows(path: Path, text: str, separator: str) -> _Rows:
    # In TSV a quotation mark is just a character, unless marks enclose whole cells throughout.
    literal = separator == "\t" and any(
        cell.count('"') % 2 == 0 and not cell.endswith('"')
        for cell in re.findall(r'(?:^|\t)("[^\t\n]*)', text, re.MULTILINE)
    )
    reader = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        quoting=csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
    )
    number, width = 1, 0
    try:
        for cells in reader:
            # A quotation mark that is left open swallows the rows below it.
            swallowed = (line for cell in cells for line in cell.split("\n")[1:])
            if any(line.count(separator) >= max(2, width - 1) for line in swallowed):
                raise csv.Error("a quotation mark is not closed")
            width = max(width, len(cells))
            yield number, [cell.strip() for cell in cells]
            number = reader.line_num + 1
    except csv.Error as error:
        raise FileError(path, "unreadable row", str(error), line=number) from error


def _json_rows(path: Path, text: str) -> _Rows:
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
    rows = [(n, {_heading(name): _cell(v) for name, v in value.items()}) for n, value in objects]
    names = list(dict.fromkeys(name for _, row in rows for name in row))
    if len(names) > 1_000:
        raise FileError(path, "too many columns", "the limit is 1,000")
    return [(1, names), *((number, [row.get(name, "") for name in names]) for number, row in rows)]


def read_workbook(path: Path) -> list[list[tuple[int, list[str]]]]:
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
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError, ValueError) as error:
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
        return " ".join(map(str, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()
