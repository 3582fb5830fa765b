"""Finds a user's labelled lyrics: in tables, in a folder for each class, or named by a table."""

import collections
import dataclasses
from collections.abc import Iterator
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.music.songs import Song
from jaxmer.readers import artists, files, paperwork
from jaxmer.readers.lyrics import lyric_files, synced
from jaxmer.readers.lyrics.lyric_files import plain_name
from jaxmer.readers.tables import label_tables, labels, lyric_tables
from jaxmer.readers.tables.labels import Wanted


def read(path: Path, table: Path | None, wanted: Wanted) -> Iterator[Song | FileError]:
    """The lyrics at `path`, with the labels that `table`, their own table or their folders give.

    A fault in a table is raised, since a table is the whole dataset. A fault in one file of a
    folder, or in one song's words, is yielded.
    """
    if table:
        yield from _labelled_by_table(path, table, wanted)
    elif path.is_dir():
        found = [file for file in files.walk(path) if files.is_table(file)]
        for file in found:
            yield from _read_table(file, wanted, split_by_name=True)
        for song in _read_files(path, found):
            yield song if isinstance(song, FileError) else _labelled_by_folder(song, path)
    elif not files.is_table(path) and synced.is_synced(files.read_text(path)):
        detail = "give a folder of lyrics, and a table as --config.data.labels"
        raise FileError(path, "no labels", detail)
    else:
        yield from _read_table(path, wanted, split_by_name=False)


def label_and_split(place: Path) -> tuple[str, str]:
    """From `happy/song.lrc`, `train/happy/song.lrc` or `happy/train/song.lrc`."""
    folders = [name.casefold() for name in place.parts[:-1]]
    label = next((name for name in folders if name not in labels.SPLITS), "")
    return label, next((labels.SPLITS[name] for name in folders if name in labels.SPLITS), "")


def _read_table(file: Path, wanted: Wanted, *, split_by_name: bool) -> Iterator[Song | FileError]:
    for song in label_tables.read_songs(
        file, ("text",), wanted, split_by_name=split_by_name, wordless=True
    ):
        try:
            yield lyric_files.words_of_rows(lyric_tables.rows_of(song, file))
        except FileError as error:
            yield error


def _read_files(path: Path, tables: list[Path]) -> Iterator[Song | FileError]:
    passed = {table.resolve() for table in tables}

    def read_file(file: Path) -> list[Song]:
        if file.resolve() in passed:
            return []
        if paperwork.is_paperwork(file):
            raise FileError(file, "not a song")
        return lyric_files.read_lyrics(file)

    return files.read_each(path, read_file)


def _labelled_by_folder(song: Song, root: Path) -> Song:
    place = Path(song.path).relative_to(root)
    label, split = label_and_split(place)
    lines = tuple(dataclasses.replace(line, label=label, source=song.path) for line in song.lines)
    return dataclasses.replace(
        song, id=place.with_name(song.id).as_posix(), lines=lines, split=split
    )


def _labelled_by_table(path: Path, table: Path, wanted: Wanted) -> Iterator[Song | FileError]:
    """A row names lyrics by their path, file name or title; and among namesakes, by artist."""
    rated = label_tables.read_songs(table, ("id",), wanted)
    named = collections.defaultdict(list)
    for each in rated:
        named[plain_name(each.id)].append(each)
    used = set()
    for song in _read_files(path, [table]):
        if isinstance(song, Song):
            place = Path(song.path).relative_to(path)
            beside = str(place.with_name(song.id)) if place.name else ""
            names = map(plain_name, (str(place), beside, place.name, song.id, song.title))
            found = next((named[name] for name in names if name in named), [])
            if match := _by_artist(found, song):
                used.add(id(match))
                song = dataclasses.replace(
                    song,
                    lines=lyric_tables.label_lines(song.lines, match),
                    artist=match.artist or song.artist,
                    split=match.split,
                )
        yield song
    for each in rated:
        if id(each) not in used:
            yield FileError(each.lines[0].source, "no lyrics for this label", repr(each.id))


def _by_artist(namesakes: list[Song], song: Song) -> Song | None:
    if len(namesakes) < 2:
        return namesakes[0] if namesakes else None
    key = artists.artist_key(song.artist)
    same = [each for each in namesakes if artists.artist_key(each.artist) == key]
    if not key or len(same) > 1:
        detail = f"{namesakes[1].id!r}, with another artist, split or spelling"
        raise FileError(namesakes[1].lines[0].source, "id occurs twice", detail)
    return same[0] if same else None
