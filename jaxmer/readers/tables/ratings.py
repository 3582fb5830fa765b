"""Reads the tables that rate recordings, each row under the name of a file.

Ratings over time have a row for each moment, or as in DEAM, a column.
"""

import collections
import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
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

_Ratings = list[list[float]]  # Rows of a time, and then each rating.


def read(root: Path, table: Path | None, wanted: Wanted) -> list[Song]:
    """What tables say of the songs at `root`. Only classes can do without: they have folders."""
    rated = _read_tables(table or root, root, wanted)
    if not rated and (wanted.target != CLASSES or wanted.numbers):
        raise _no_table(table or root, wanted)
    return rated


def read_both(folder: Path) -> list[Song]:
    """A folder's ratings of valence and arousal, both of whole recordings and over time."""
    whole, moving = (
        {labels.plain(song.id): song for song in _read_tables(folder, folder, Wanted(target))}
        for target in (RATINGS, CURVES)
    )
    if not (whole or moving):
        raise _no_table(folder, Wanted(RATINGS))
    for name, song in moving.items():
        whole[name] = dataclasses.replace(whole.get(name, song), curve=song.curve)
    return list(whole.values())


def _no_table(place: Path, wanted: Wanted) -> FileError:
    columns = list(wanted.numbers) or ["labels"]
    *first, last = ["id", *["time"] * (wanted.target == CURVES), *columns]
    detail = f"expected a table with the columns {', '.join(first)} and {last}"
    return tables.MissingColumn(place, "no table of labels", detail)


def _read_tables(source: Path, root: Path, wanted: Wanted) -> list[Song]:
    """The rows of a table; or of a folder's own tables, and of DEAM's at any depth.

    Artists and splits may come from other tables: those beside `source`, and those of `root`.
    """
    rated: list[Song] = []
    faults = []
    for file in _tables_in(source):
        try:
            rated += _read_table(file, wanted, {song.id for song in rated}, file != source)
        except tables.MissingColumn as error:
            faults.append(error)
    if faults and not rated and (not source.is_dir() or (wanted.column and wanted.numbers)):
        raise faults[0]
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
    if wanted.is_rated:
        table = _open_timed(file, wanted.numbers, ragged=True)
        over_time = _is_over_time(table, wanted.numbers)
        if wanted.target == CURVES and (over_time or not in_folder):
            return [
                Song(name, (Segment(source=str(file)),), curve=curve)
                for name, curve in _read_curves(file, wanted.numbers).items()
                if name not in seen  # DEAM's two files each lead to both.
            ]
        if wanted.target == CURVES or over_time:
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
        dataclasses.replace(rows[0], values=label_tables.known_values(mean))
        for rows in alike.values()
        for mean in means_by(np.zeros(len(rows), int), np.array([s.values for s in rows], float))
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


def _open_timed(path: Path, names: Sequence[str], *, ragged: bool = False) -> tables.Cells:
    columns = label_tables.with_numbers({**_COLUMNS, **_TIMES}, names)
    return tables.open_table(path, columns, ("id",), ragged=ragged)


def _absent(table: tables.Cells, names: Sequence[str]) -> list[str]:
    return [name for name in names if labels.number_key(name) not in table.present]


def _is_over_time(table: tables.Cells, names: Sequence[str]) -> bool:
    """Whether its rows, or its columns, are moments. It must come from `_open_timed`."""
    if _sample_columns(table):
        return True
    ids = {cells["id"] for _, cells in table.records}
    timed = bool(table.present & _TIMES.keys()) or {"start", "end"} & table.present == {"start"}
    # With one row for each song, a column named `time` is its length.
    return timed and not _absent(table, names) and len(ids) < len(table.records)


def _read_curves(path: Path, names: Sequence[str]) -> dict[str, Curve]:
    """The curve of each id. Ratings of one moment, as by several raters, are averaged.

    A table in DEAM's form holds one dimension, which its file's name gives. The others are read
    from the files beside it.
    """
    table = _open_timed(path, names)
    if not table.records:
        raise FileError(path, "no rows below the header")
    ratings = _wide(path, names) if _sample_columns(table) else _long(path, table, names)
    return {name: _averaged(np.array(rows)) for name, rows in ratings.items() if rows}


def _long(path: Path, table: tables.Cells, names: Sequence[str]) -> Mapping[str, _Ratings]:
    column = next((name for name in (*_TIMES, "start") if name in table.present), None)
    if (absent := _absent(table, names)) or not column:
        expected = ", ".join(map(repr, absent if column else ["time", *absent]))
        detail = f"expected {expected}, or columns such as 'sample_15000ms'"
        raise tables.MissingColumn(path, "missing column", detail, line=table.line)
    ratings = collections.defaultdict(list)
    for number, cells in table.records:
        if not cells["id"]:
            raise FileError(path, "no id", "every row must name its recording", line=number)
        if column == "milliseconds":
            time = labels.read_number(path, number, "time", cells[column]) / 1_000
        else:
            time = np.nan if (found := times.parse_time(cells[column])) is None else found
        if not 0 <= time <= times.MAX_SECONDS:
            detail = f"{cells[column]!r}; expected seconds or mm:ss.xx, within a day"
            raise FileError(path, "unreadable time", detail, line=number)
        values = (labels.read_number(path, number, x, cells[labels.number_key(x)]) for x in names)
        ratings[cells["id"]].append([time, *values])
    return ratings


def _wide(path: Path, names: Sequence[str]) -> Mapping[str, _Ratings]:
    known = sorted({*names, *DIMENSIONS}, key=len, reverse=True)
    either = re.compile("|".join(map(re.escape, known)), re.IGNORECASE)
    beside = {file.name.casefold(): file for file in path.parent.iterdir()}
    ratings: dict[str, _Ratings] = {}
    for dimension in names:
        file = beside.get(f"{dimension.join(either.split(path.stem))}{path.suffix}".casefold())
        if not file or not either.search(path.stem):
            detail = "a column for each time needs a file for each rating, such as valence.csv"
            raise FileError(path, f"no table of {dimension}", detail)
        table = tables.open_table(file, _COLUMNS, ("id",))
        ratings |= {row["id"]: [] for _, row in table.records if row["id"] not in ratings}
        for time, cells in _sample_columns(table).items():
            for (number, row), cell in zip(table.records, cells, strict=True):
                if cell:
                    value = labels.read_number(file, number, dimension, cell)
                    values = (value if name == dimension else np.nan for name in names)
                    ratings[row["id"]].append([time, *values])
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
