"""Reads the tables that rate recordings, each row under the name of a file.

Valence and arousal over time have a row for each moment, or as in DEAM, a column.
"""

import collections
import dataclasses
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from jaxmer.errors import FileError
from jaxmer.music.emotions import DIMENSIONS
from jaxmer.music.songs import CLASSES, CURVES, RATINGS, Curve, Segment, Song
from jaxmer.readers import files, tables, times
from jaxmer.readers.tables import label_tables, labels
from jaxmer.readers.tables.labels import Wanted

_COLUMNS: tables.Columns = {  # Of a table that rates recordings.
    **label_tables.COLUMNS,
    "id": (
        *("path", "audio", "audio_path", "audio_file", "file", "filename"),
        *label_tables.COLUMNS["id"],
    ),
    "title": ("title", "song_title", "song", "song_id", "track_id"),
    "artist": (*label_tables.COLUMNS["artist"], "actor"),
    "rater": ("rater", "rater_id", "annotator", "annotator_id", "worker_id", "participant"),
}
_ABOUT: tables.Columns = {  # A table that only says who made each recording, and for what part.
    "id": ("song_id", "id", *_COLUMNS["id"]),
    "artist": _COLUMNS["artist"],
    "title": ("song_title", "title", "track"),
    "split": ("split",),
}
_DEAM = re.compile(r"(?:static_annotations_averaged.*|valence|arousal|metadata_\d+)\.csv")

_TIMES: tables.Columns = {
    "time": (
        *("time", "time_s", "time_sec", "time_seconds", "seconds", "second", "t"),
        *("timestamp", "frame_time"),
    ),
    "milliseconds": ("time_ms", "ms", "milliseconds", "timestamp_ms"),
}
_SAMPLE = re.compile(r"sample(\d+)ms")

_Ratings = list[tuple[float, float, float]]  # A time, valence and arousal.


def read(root: Path, table: Path | None, wanted: Wanted) -> list[Song]:
    """What tables say of the songs at `root`. Only classes can do without: they have folders."""
    rated = _read_tables(table or root, root, wanted)
    if not rated and wanted.target != CLASSES:
        raise _no_table(table or root, wanted.target)
    return rated


def read_both(folder: Path) -> list[Song]:
    """A folder's ratings of valence and arousal, both of whole recordings and over time."""
    whole, moving = (
        {labels.plain(song.id): song for song in _read_tables(folder, folder, Wanted(target))}
        for target in (RATINGS, CURVES)
    )
    if not (whole or moving):
        raise _no_table(folder, RATINGS)
    for name, song in moving.items():
        whole[name] = dataclasses.replace(whole.get(name, song), curve=song.curve)
    return list(whole.values())


def _no_table(place: Path, target: str) -> FileError:
    columns = {RATINGS: "valence and arousal", CURVES: "time, valence and arousal"}
    detail = f"expected a table with the columns id, {columns.get(target, 'and labels')}"
    return tables.MissingColumn(place, "no table of labels", detail)


def _read_tables(source: Path, root: Path, wanted: Wanted) -> list[Song]:
    """The rows of a table; or of a folder's own tables, and of DEAM's at any depth.

    Artists and splits may come from other tables: those beside `source`, and those of `root`.
    """
    rated: list[Song] = []
    for file in _tables_in(source):
        try:
            rated += _read_table(file, wanted, {song.id for song in rated}, file != source)
        except tables.MissingColumn:
            if file == source:
                raise
    if rated and not any(song.artist for song in rated):
        places = [path if path.is_dir() else path.parent for path in (source, root)]
        others = dict.fromkeys(file for place in places for file in _tables_in(place))
        rated = _with_artists(rated, others, splits=wanted.target == CURVES)
    return rated


def _tables_in(source: Path) -> list[Path]:
    if not source.is_dir():
        return [source]
    return [
        file
        for file in files.walk(source)
        if files.is_table(file) and (file.parent == source or _DEAM.fullmatch(file.name))
    ]


def _read_table(file: Path, wanted: Wanted, seen: set[str], in_folder: bool) -> list[Song]:
    by_rater = False
    if wanted.target in (RATINGS, CURVES):
        table = tables.open_table(file, {**_COLUMNS, **_TIMES}, ("id",), ragged=True)
        if wanted.target == CURVES and (_is_over_time(table) or not in_folder):
            return [
                Song(name, (Segment(source=str(file)),), curve=curve)
                for name, curve in _read_curves(file).items()
                if name not in seen  # DEAM's two files each lead to both.
            ]
        if wanted.target == CURVES or _is_over_time(table):
            detail = f"it rates moments; set --config.data.target={CURVES}"
            raise tables.MissingColumn(file, "no ratings of whole clips", detail)
        by_rater = "rater" in table.present
    songs = label_tables.read_songs(
        file, ("id",), wanted, columns=_COLUMNS, split_by_name=in_folder
    )
    return list(map(_mean_of_raters, songs)) if by_rater else songs


def _mean_of_raters(song: Song) -> Song:
    alike = collections.defaultdict(list)
    for segment in song.lines:
        if segment.values:
            alike[segment.start, segment.end].append(segment)
    segments = tuple(
        dataclasses.replace(rows[0], values=tuple(np.mean([s.values for s in rows], 0).tolist()))
        for rows in alike.values()
    )
    return dataclasses.replace(song, lines=segments or song.lines)


def _with_artists(songs: list[Song], others: Iterable[Path], splits: bool) -> list[Song]:
    about: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for file in others:
        try:
            records = tables.open_table(file, _ABOUT, ("id",), ragged=True).records
        except FileError:  # It is not one that the user named.
            continue
        for number, cells in records:
            found = {name: " ".join(cells[name].split()) for name in ("artist", "title")}
            if splits:
                found["split"] = labels.read_split(cells["split"], file, number)
            about[labels.plain(cells["id"])] |= {name: cell for name, cell in found.items() if cell}
    return [dataclasses.replace(song, **about[labels.plain(song.id)]) for song in songs]  # type: ignore[arg-type]


def _is_over_time(table: tables.Cells) -> bool:
    """Whether its rows, or its columns, are moments. It must have been opened with `_TIMES`."""
    if _sample_columns(table):
        return True
    ids = {cells["id"] for _, cells in table.records}
    timed = bool(table.present & _TIMES.keys()) or {"start", "end"} & table.present == {"start"}
    # With one row for each song, a column named `time` is its length.
    return timed and table.present.issuperset(DIMENSIONS) and len(ids) < len(table.records)


def _read_curves(path: Path) -> dict[str, Curve]:
    """The curve of each id. Ratings of one moment, as by several raters, are averaged.

    A table in DEAM's form holds one dimension, which its file's name gives. The other is read from
    the file beside it.
    """
    table = tables.open_table(path, {**_COLUMNS, **_TIMES}, ("id",))
    if not table.records:
        raise FileError(path, "no rows below the header")
    ratings = _wide(path) if _sample_columns(table) else _long(path, table)
    return {name: _averaged(np.array(rows)) for name, rows in ratings.items() if rows}


def _long(path: Path, table: tables.Cells) -> Mapping[str, _Ratings]:
    column = next((name for name in (*_TIMES, "start") if name in table.present), None)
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


def _wide(path: Path) -> Mapping[str, _Ratings]:
    either = re.compile("|".join(DIMENSIONS), re.IGNORECASE)
    beside = {file.name.casefold(): file for file in path.parent.iterdir()}
    ratings: dict[str, _Ratings] = {}
    for dimension in DIMENSIONS:
        file = beside.get(either.sub(dimension, path.name).casefold())
        if not file or not either.search(path.name):
            detail = "a column for each time needs two files, such as valence.csv and arousal.csv"
            raise FileError(path, f"no table of {dimension}", detail)
        table = tables.open_table(file, _COLUMNS, ("id",))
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
