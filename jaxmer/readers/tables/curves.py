"""Reads valence and arousal over time: with a row for each moment, or as DEAM has, a column."""

import collections
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from jaxmer.errors import FileError
from jaxmer.music.emotions import DIMENSIONS
from jaxmer.music.songs import Curve
from jaxmer.readers import tables, times
from jaxmer.readers.tables import label_tables

TIMES: tables.Columns = {
    "time": (
        *("time", "time_s", "time_sec", "time_seconds", "seconds", "second", "t"),
        *("timestamp", "frame_time"),
    ),
    "milliseconds": ("time_ms", "ms", "milliseconds", "timestamp_ms"),
}
_SAMPLE = re.compile(r"sample(\d+)ms")

_Ratings = list[tuple[float, float, float]]  # A time, valence and arousal.


def is_over_time(table: tables.Cells) -> bool:
    """Whether its rows, or its columns, are moments. It must have been opened with `TIMES`."""
    if _sample_columns(table):
        return True
    ids = {cells["id"] for _, cells in table.records}
    timed = bool(table.present & TIMES.keys()) or {"start", "end"} & table.present == {"start"}
    # With one row for each song, a column named `time` is its length.
    return timed and table.present.issuperset(DIMENSIONS) and len(ids) < len(table.records)


def read(path: Path, columns: tables.Columns) -> dict[str, Curve]:
    """The curve of each id. Ratings of one moment, as by several raters, are averaged.

    A table in DEAM's form holds one dimension, which its file's name gives. The other is read from
    the file beside it.
    """
    table = tables.open_table(path, {**columns, **TIMES}, ("id",))
    if not table.records:
        raise FileError(path, "no rows below the header")
    ratings = _wide(path, columns) if _sample_columns(table) else _long(path, table)
    return {name: _averaged(np.array(rows)) for name, rows in ratings.items() if rows}


def _long(path: Path, table: tables.Cells) -> Mapping[str, _Ratings]:
    column = next((name for name in (*TIMES, "start") if name in table.present), None)
    if not column or not table.present.issuperset(DIMENSIONS):
        detail = "expected 'time', 'valence' and 'arousal', or columns such as 'sample_15000ms'"
        raise tables.MissingColumn(path, "missing column", detail, line=table.line)
    ratings = collections.defaultdict(list)
    for number, cells in table.records:
        if not cells["id"]:
            raise FileError(path, "no id", "every row must name its recording", line=number)
        if column == "milliseconds":
            time = label_tables.read_number(path, number, "time", cells[column]) / 1_000
        else:
            time = np.nan if (found := times.parse_time(cells[column])) is None else found
        if not 0 <= time <= times.MAX_SECONDS:
            detail = f"{cells[column]!r}; expected seconds or mm:ss.xx, within a day"
            raise FileError(path, "unreadable time", detail, line=number)
        valence, arousal = (label_tables.read_number(path, number, d, cells[d]) for d in DIMENSIONS)
        ratings[cells["id"]].append((time, valence, arousal))
    return ratings


def _wide(path: Path, columns: tables.Columns) -> Mapping[str, _Ratings]:
    either = re.compile("|".join(DIMENSIONS), re.IGNORECASE)
    beside = {file.name.casefold(): file for file in path.parent.iterdir()}
    ratings: dict[str, _Ratings] = {}
    for dimension in DIMENSIONS:
        file = beside.get(either.sub(dimension, path.name).casefold())
        if not file or not either.search(path.name):
            detail = "a column for each time needs two files, such as valence.csv and arousal.csv"
            raise FileError(path, f"no table of {dimension}", detail)
        table = tables.open_table(file, columns, ("id",))
        ratings |= {row["id"]: [] for _, row in table.records if row["id"] not in ratings}
        for time, cells in _sample_columns(table).items():
            for (number, row), cell in zip(table.records, cells, strict=True):
                if cell:
                    value = label_tables.read_number(file, number, dimension, cell)
                    pair = (value, np.nan) if dimension == DIMENSIONS[0] else (np.nan, value)
                    ratings[row["id"]].append((time, *pair))
    return ratings


def _sample_columns(table: tables.Cells) -> dict[float, list[str]]:
    return {
        int(match[1]) / 1_000: cells
        for title, cells in table.others.items()
        if (match := _SAMPLE.fullmatch(tables.heading_key(title)))
    }


def _averaged(rows: np.ndarray) -> Curve:
    moments, places = np.unique(rows[:, 0].round(3), return_inverse=True)
    return Curve(moments, means_by(places, rows[:, 1:]))


def means_by(places: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`[last place + 1, width]`: the mean of the `values` at each place, or NaN if it has none."""
    sums, counts = np.zeros((2, places.max() + 1, values.shape[1]))
    np.add.at(sums, places, np.nan_to_num(values))
    np.add.at(counts, places, ~np.isnan(values))
    return np.where(counts > 0, sums / counts.clip(1), np.nan)
