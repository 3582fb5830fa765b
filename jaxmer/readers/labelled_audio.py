"""Finds a user's labelled recordings: in a folder for each class, or named by tables."""

import collections
import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxmer.errors import FileError
from jaxmer.music.songs import CLASSES, CURVES, RATINGS, Segment, Song
from jaxmer.readers import audio, catalogue, files, labelled_lyrics, tables
from jaxmer.readers.lyrics import lyric_files
from jaxmer.readers.tables import curves, label_tables, labels
from jaxmer.readers.tables.labels import Wanted

COLUMNS: tables.Columns = {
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
    "id": ("song_id", "id", *COLUMNS["id"]),
    "artist": COLUMNS["artist"],
    "title": ("song_title", "title", "track"),
    "split": ("split",),
}
_DEAM = re.compile(r"(?:static_annotations_averaged.*|valence|arousal|metadata_\d+)\.csv")

Found = Iterator[Song | FileError]


def read(path: Path, table: Path | None, wanted: Wanted) -> Found:
    """The recordings at `path`, each with its labels, and an error for each row that has none.

    Args:
        path: A table, or a folder that `table`, the tables in it or its subfolders label.
        table: A table, or a folder of them.
        wanted: The labels to read.
    """
    if audio.is_audio(path) and not path.is_dir():
        detail = "give a folder with a subfolder for each class, or a table"
        raise FileError(path, "no labels", detail)
    root = path if path.is_dir() else path.parent
    sounds = list(filter(audio.is_audio, files.walk(root)))
    if rated := read_tables(table or path, wanted, also=path):
        songs = _with_audio(rated, root, sounds)
    elif wanted.target == CLASSES:
        songs = (_labelled_by_folder(file, root) for file in sounds)
    else:
        raise no_table(table or path, wanted)
    found = list(songs)
    beside = catalogue.beside(s.recording for s in found if isinstance(s, Song) and s.recording)
    for song in found:
        if isinstance(song, Song) and song.recording:
            texts = [f for f in beside[song.recording] if f.suffix.lower() in files.LYRIC_SUFFIXES]
            texts.sort(key=lambda file: file.suffix.lower() == ".txt")  # Timed ones first.
            song = dataclasses.replace(song, lyrics=next(iter(texts), None))
        yield song


def read_rated(folder: Path) -> Found:
    """The recordings of a folder, with valence and arousal both as a whole and over time."""
    whole, moving = (
        {labels.plain(song.id): song for song in read_tables(folder, Wanted(target))}
        for target in (RATINGS, CURVES)
    )
    if not (whole or moving):
        raise no_table(folder, Wanted(RATINGS))
    for name, song in moving.items():
        whole[name] = dataclasses.replace(whole.get(name, song), curve=song.curve)
    return _with_audio(
        list(whole.values()), folder, list(filter(audio.is_audio, files.walk(folder)))
    )


def read_tables(source: Path, wanted: Wanted, *, also: Path | None = None) -> list[Song]:
    """The rows of a table; or of a folder's own tables, and of DEAM's at any depth.

    Artists and splits may come from other tables: those beside `source`, and those of `also`.
    """
    rated: list[Song] = []
    for file in _tables_in(source):
        try:
            rated += _read_table(file, wanted, {song.id for song in rated}, file != source)
        except tables.MissingColumn:
            if file == source:
                raise
    if rated and not any(song.artist for song in rated):
        folders = [p if p.is_dir() else p.parent for p in (source, also or source)]
        others = dict.fromkeys(file for folder in folders for file in _tables_in(folder))
        rated = _with_artists(rated, others, splits=wanted.target == CURVES)
    return rated


def no_table(place: Path, wanted: Wanted) -> FileError:
    columns = {RATINGS: "valence and arousal", CURVES: "time, valence and arousal"}
    detail = f"expected a table with the columns id, {columns.get(wanted.target, 'and labels')}"
    return tables.MissingColumn(place, "no table of labels", detail)


class Names:
    """Finds the file that a row names by its path or its name, with or without the suffix."""

    def __init__(self, root: Path, listed: Iterable[Path]) -> None:
        self._root = root
        self._files = collections.defaultdict(set)
        for file in listed:
            place = file.relative_to(root) if file.is_relative_to(root) else file
            for name in (place.as_posix(), place.with_suffix("").as_posix(), file.name, file.stem):
                self._files[lyric_files.plain_name(name)].add(file)
            if file.stem.isdecimal():  # A spreadsheet drops the zeros of 007.
                self._files[f"number {file.stem.lstrip('0')}"].add(file)

    def find(self, name: str) -> set[Path]:
        exact = self._root / name.replace("\\", "/")
        if files.exists(exact):
            return {exact}
        number = f"number {labels.plain(name).lstrip('0')}"
        return self._files.get(lyric_files.plain_name(name)) or self._files.get(number, set())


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
        table = tables.open_table(file, {**COLUMNS, **curves.TIMES}, ("id",), ragged=True)
        if wanted.target == CURVES and (curves.is_over_time(table) or not in_folder):
            return [
                Song(name, (Segment(source=str(file)),), curve=curve)
                for name, curve in curves.read(file, COLUMNS).items()
                if name not in seen  # DEAM's two files each lead to both.
            ]
        if wanted.target == CURVES or curves.is_over_time(table):
            detail = f"it rates moments; set --config.data.target={CURVES}"
            raise tables.MissingColumn(file, "no ratings of whole clips", detail)
        by_rater = "rater" in table.present
    else:
        by_rater = False
    songs = label_tables.read_songs(file, ("id",), wanted, columns=COLUMNS, split_by_name=in_folder)
    return list(map(_mean_of_raters, songs)) if by_rater else songs


def _mean_of_raters(song: Song) -> Song:
    alike = collections.defaultdict(list)
    for span in song.lines:
        if span.values:
            alike[span.start, span.end].append(span)
    spans = tuple(
        dataclasses.replace(rows[0], values=tuple(np.mean([s.values for s in rows], 0).tolist()))
        for rows in alike.values()
    )
    return dataclasses.replace(song, lines=spans or song.lines)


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


def _labelled_by_folder(file: Path, root: Path) -> Song:
    place = file.relative_to(root)
    label, split = labelled_lyrics.label_and_split(place)
    span = Segment(label=label, source=str(file))
    return Song(place.with_suffix("").as_posix(), (span,), split=split, audio=file)


def _with_audio(rated: Sequence[Song], root: Path, sounds: list[Path]) -> Found:
    names = Names(root, sounds)
    for song in rated:
        if len(found := names.find(song.id)) == 1:
            yield dataclasses.replace(song, audio=min(found))
        else:
            reason = "several audio files have this name" if found else "no audio for this label"
            yield FileError(song.lines[0].source, reason, repr(song.id))
