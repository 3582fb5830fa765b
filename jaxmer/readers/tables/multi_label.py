"""Reads several emotions for one row: a column for each, a list in a cell, or a row for each."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.music.songs import OTHER_LABELS
from jaxmer.readers import tables
from jaxmer.readers.tables import labels
from jaxmer.readers.tables.labels import Wanted

Labels = dict[str, bool]

_MARKS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "x", "✓", "✔", "wahr", "vrai"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n", "falsch", "faux"), False),
}
_NO_EMOTION = ("neutral", "none")
_EMOTIONS = re.compile(
    "anger|angry|anticipation|calm|disgust|fear|happiness|happy|joy|love|relaxed|sad|sadness"
    "|surprise|trust"
)
_NO_EMOTIONS = re.compile(r"explicit|instrumental|fold|index|rater.*|annotator.*|unnamed.*")


def read(path: Path, table: tables.Cells, wanted: Wanted) -> list[Labels]:
    """For each record, the emotions that it rates. It says nothing of the others.

    Columns of 0 and 1 are read in preference to a label column, unless `wanted` names that.
    """
    columns = {} if wanted.column else emotion_columns(table, wanted.names)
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
    parts = re.split(r"""[,;|/+&\n\[\]{}()"']| and """, labels.plain(cell))
    return [label for part in parts if (label := labels.read_label(part))]


def emotion_columns(table: tables.Cells, names: Sequence[str] = ()) -> dict[str, list[str]]:
    """The columns that `names` name, or that hold only marks such as 0 and 1, by their labels."""
    columns = {labels.plain(title): cells for title, cells in table.others.items()}
    if names and all(name in columns for name in names):
        return {name: columns[name] for name in names}
    return {
        name: cells
        for name, cells in columns.items()
        if (marks := set(map(_plain_mark, set(cells))) - {""})
        and (marks <= _MARKS.keys() or _EMOTIONS.fullmatch(name))
        and not _NO_EMOTIONS.fullmatch(name)
    }


def _from_columns(path: Path, table: tables.Cells, columns: dict[str, list[str]]) -> list[Labels]:
    marks = [
        {name: _mark(path, number, name, cells[row]) for name, cells in columns.items()}
        for row, (number, _) in enumerate(table.records)
    ]
    # Where nothing says no, the table ticks what applies, and an empty cell is a no.
    ticked = not any(mark is False for row in marks for mark in row.values())
    return [
        {
            name: bool(mark)
            for name, mark in row.items()
            if (ticked or mark is not None) and name not in _NO_EMOTION
        }
        for row in marks
    ]


def _mark(path: Path, number: int, name: str, cell: str) -> bool | None:
    mark = _plain_mark(cell)
    if mark and mark not in _MARKS:
        detail = f"{cell!r} for {name}; expected 1, 0, or nothing if it is not known"
        raise FileError(path, "unreadable label", detail, line=number)
    return _MARKS.get(mark)


def _plain_mark(cell: str) -> str:
    """NumPy writes 1 as 1.000000000000000000e+00."""
    return labels.read_label(re.sub(r"(?<=\d)[eE][+-]?0+$", "", cell))


def _spaced(name: str, known: Collection[str]) -> list[str]:
    """`joy fear` is two labels if each is known as one. `very sad` is one."""
    words = name.split()
    return words if all(w in known or _EMOTIONS.fullmatch(w) for w in words) else [name]
