"""Reads the tables that rate recordings, each row under the name of a file."""

import collections
import dataclasses
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from jaxmer.errors import FileError
from jaxmer.music.songs import CLASSES, CURVES, RATINGS, Segment, Song
from jaxmer.readers import files, tables
from jaxmer.readers.tables import curves, label_tables, labels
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
    if wanted.target in (RATINGS, CURVES):
        table = tables.open_table(file, {**_COLUMNS, **curves.TIMES}, ("id",), ragged=True)
        if wanted.target == CURVES and (curves.is_over_time(table) or not in_folder):
            return [
                Song(name, (Segment(source=str(file)),), curve=curve)
                for name, curve in curves.read(file, _COLUMNS).items()
                if name not in seen  # DEAM's two files each lead to both.
            ]
        if wanted.target == CURVES or curves.is_over_time(table):
            detail = f"it rates moments; set --config.data.target={CURVES}"
            raise tables.MissingColumn(file, "no ratings of whole clips", detail)
        by_rater = "rater" in table.present
    else:
        by_rater = False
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
