"""Reads the cells that hold a label or a split, as spreadsheets write them.

Multi-label data may have a column for each emotion, a list in a cell, or a row for each.
"""

import contextlib
import dataclasses
import functools
import math
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from jaxmer.errors import FileError, JaxmerError
from jaxmer.music.emotions import DIMENSIONS
from jaxmer.music.songs import CLASSES, CURVES, OTHER_LABELS, RATINGS
from jaxmer.readers import tables

POLARITIES = {
    **dict.fromkeys(("-1", "neg"), "negative"),
    **dict.fromkeys(("0", "neu", "neither"), "neutral"),
    **dict.fromkeys(("1", "+1", "pos"), "positive"),
}
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_NO_LABEL = {mark.casefold() for mark in tables.NO_VALUE} | {"n.a.", "nil", "nat", "undefined"}

Labels = dict[str, float]

_MARKS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "x", "✓", "✔", "wahr", "vrai"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n", "falsch", "faux"), False),
}
_NO_EMOTION = ("neutral", "none")
_LARGEST = 1e15  # Its square fits in a float32.
_EMOTIONS = re.compile(
    "anger|angry|anticipation|calm|disgust|fear|happiness|happy|joy|love|relaxed|sad|sadness"
    "|surprise|trust"
)
_NO_EMOTIONS = re.compile(r"explicit|instrumental|fold|index|rater.*|annotator.*|unnamed.*")


@dataclasses.dataclass(frozen=True)
class Wanted:
    """The labels to read from a table.

    Attributes:
        target: A kind of label, of `TARGETS`.
        column: The heading of the label column, if it is not a usual one; or those of the
            `numbers`, separated by commas.
        names: The labels that the user named, if any.
    """

    target: str = CLASSES
    column: str = ""
    names: tuple[str, ...] = ()

    @property
    def is_rated(self) -> bool:
        return self.target in (RATINGS, CURVES)

    @functools.cached_property
    def numbers(self) -> tuple[str, ...]:
        """The columns of numbers: ratings, or the share of each class or label. Else nothing."""
        listed = [name for name in map(str.strip, self.column.split(",")) if name]
        if len(set(map(tables.heading_key, listed))) < len(listed):
            raise JaxmerError(f"--config.data.label_column names a column twice: {self.column!r}")
        if self.is_rated:
            return tuple(x.lower() if x.lower() in DIMENSIONS else x for x in listed) or DIMENSIONS
        return tuple(map(plain, listed)) if listed[1:] else ()


def number_key(name: str) -> str:
    """The key of one of `Wanted.numbers` in a table's records, which no other column has."""
    return f"#{name}"


def read_split(cell: str, path: Path, number: int) -> str:
    """One of `SPLITS`' parts, or nothing, from a cell on line `number` of `path`."""
    if cell and cell.lower() not in SPLITS:
        raise FileError(
            path, "unknown split", f"{cell!r} is not train, validation or test", line=number
        )
    return SPLITS.get(cell.lower(), "")


def split_among(folders: Iterable[str]) -> str:
    """The split that the first folder such as `Test` or `dev` names, if any does."""
    return next((SPLITS[name] for name in map(str.casefold, folders) if name in SPLITS), "")


def plain(cell: str) -> str:
    """A name or whole number, without what spreadsheets add to it, or a tag's category."""
    cell = tables.TAG_CATEGORY.sub("", cell)
    return re.sub(r"(?<=\d)[.,]0+$", "", cell.casefold().replace("−", "-"))


def read_label(cell: str) -> str:
    """The `plain` label, or nothing if the cell says that it has none: `NaN`, `n/a`, `?`."""
    label = plain(" ".join(cell.split()))
    return "" if label in _NO_LABEL or re.fullmatch(r"\?+|[.–—]|--+|\[\]", label) else label


def read_number(path: Path, line: int, name: str, cell: str) -> float:
    """The number in a cell, with a decimal point or comma. 45% is 0.45, and an empty cell NaN."""
    if not read_label(cell):
        return math.nan
    try:
        value = float(cell.replace(",", ".").replace("−", "-").removesuffix("%"))
    except ValueError:
        value = math.nan
    if not abs(value) < _LARGEST:
        fault = "too large" if math.isfinite(value) else "not a number"
        raise FileError(path, f"unreadable {name}", f"{cell!r} is {fault}", line=line)
    return value / 100 if cell.endswith("%") else value


def read_multi_label(path: Path, table: tables.Cells, wanted: Wanted) -> list[Labels]:
    """For each record, the emotions that it rates. It says nothing of the others.

    Columns of 0 and 1 are read in preference to a label column, unless `wanted` names that.
    """
    named = {name: [row[number_key(name)] for _, row in table.records] for name in wanted.numbers}
    columns = named if wanted.column else emotion_columns(table, wanted.names)
    if not (wanted.column or wanted.names):
        shares = [title for title, cells in table.others.items() if _are_shares(cells)]
        found = [title for title in shares if plain(title) in columns]
        if found != shares and (found or not (columns or "label" in table.present)):
            detail = f"name the labels' own in --config.data.label_column: {', '.join(shares)}"
            raise tables.MissingColumn(path, "columns of shares", detail, line=table.line)
    if len(columns) > 1 or (columns and "label" not in table.present):
        return _from_columns(path, table, columns)
    if "label" not in table.present:
        expected = repr(wanted.column or "labels")
        detail = f"expected {expected}, or a column of 0 and 1 for each emotion"
        raise tables.MissingColumn(path, "missing column", detail, line=table.line)
    listed = [split_list(cells["label"]) for _, cells in table.records]
    known = {name for names in listed for name in names}
    rows = []
    for names, (number, cells) in zip(listed, table.records, strict=True):
        names = [word for name in names for word in _spaced(name, known)]
        emotions = [name for name in names if name not in _NO_EMOTION]
        if "applies" in table.present and emotions:
            mark = _mark(path, number, emotions[0], cells["applies"])
            rows.append({} if mark is None else dict.fromkeys(emotions, mark))
        elif names or cells["label"] == "[]":
            rows.append(dict.fromkeys(emotions, True) | {OTHER_LABELS: False})
        else:
            rows.append({})
    return rows


def split_list(cell: str) -> list[str]:
    """The labels in `joy; fear`, `joy|fear`, `['joy', 'fear']` and their like."""
    parts = re.split(r"""[,;|/+&\n\[\]{}()"']| and """, plain(cell))
    return [label for part in parts if (label := read_label(part))]


def emotion_columns(table: tables.Cells, names: Sequence[str] = ()) -> dict[str, list[str]]:
    """The columns that `names` name, or that hold only marks such as 0 and 1, by their labels."""
    columns = {plain(title): cells for title, cells in table.others.items()}
    if names and all(name in columns for name in names):
        return {name: columns[name] for name in names}
    return {
        name: cells
        for name, cells in columns.items()
        if (marks := set(map(_plain_mark, set(cells))) - {""})
        and (marks <= _MARKS.keys() or _EMOTIONS.fullmatch(name))
        and not _NO_EMOTIONS.fullmatch(name)
    }


def _are_shares(cells: Iterable[str]) -> bool:
    others = set(map(_plain_mark, set(cells))) - {"", *_MARKS}
    return bool(others) and all(re.fullmatch(r"0?[.,]\d+|[\d.,]+ ?%", cell) for cell in others)


def _from_columns(path: Path, table: tables.Cells, columns: dict[str, list[str]]) -> list[Labels]:
    marks = [
        {name: _mark(path, number, name, cells[row]) for name, cells in columns.items()}
        for row, (number, _) in enumerate(table.records)
    ]
    # Where nothing says no, the table ticks what applies, and an empty cell is a no.
    ticked = all(mark in (None, 1) for row in marks for mark in row.values())
    return [
        {
            name: mark or False
            for name, mark in row.items()
            if (ticked or mark is not None) and name not in _NO_EMOTION
        }
        for row in marks
    ]


def _mark(path: Path, number: int, name: str, cell: str) -> float | None:
    """Yes or no, or a soft label: the share of listeners who said yes."""
    if not (mark := _plain_mark(cell)) or mark in _MARKS:
        return _MARKS.get(mark)
    with contextlib.suppress(FileError):
        if 0 <= (share := read_number(path, number, name, cell)) <= 1:
            return share
    detail = f"{cell!r} for {name}; expected 1, 0, a share between, or nothing if it is not known"
    raise FileError(path, "unreadable label", detail, line=number)


def _plain_mark(cell: str) -> str:
    """NumPy writes 1 as 1.000000000000000000e+00."""
    return read_label(re.sub(r"(?<=\d)[eE][+-]?0+$", "", cell))


def _spaced(name: str, known: Collection[str]) -> list[str]:
    """`joy fear` is two labels if each is known as one. `very sad` is one."""
    words = name.split()
    return words if all(w in known or _EMOTIONS.fullmatch(w) for w in words) else [name]
