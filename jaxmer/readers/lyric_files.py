"""Reads a user's lyrics in whatever form they come, and finds their labels."""

import dataclasses
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.music.lyrics import Lyrics, Passage
from jaxmer.music.songs import Song
from jaxmer.readers import files, labels, lyric_tables, sheets, synced


def read_any(path: Path) -> Iterator[Song | Lyrics | FileError]:
    """Every sheet, synced lyric and table under `path`, with an error for each other file."""

    def read(file: Path) -> Sequence[Song | Lyrics]:
        if files.is_table(file):
            return lyric_tables.read_lyric_table(file)
        text = files.read_text(file)
        return (
            [synced.parse_synced(text, file)]
            if synced.is_synced(text)
            else sheets.parse_sheet(text, str(file))
        )

    return files.read_each(path, read)


def read_lyrics(file: Path) -> list[Lyrics]:
    """The words of synced lyrics, of a chord sheet, of a table, or of plain text."""
    if files.is_table(file):
        return lyric_tables.read_lyric_table(file)
    text = files.read_text(file)
    if synced.is_synced(text):
        return [synced.parse_synced(text, file)]
    try:
        songs = sheets.parse_sheet(text, str(file))
    except FileError as error:
        if error.reason != "no chords found":
            raise
        return [Lyrics(file.stem, (Passage(" ".join(text.split())),), path=str(file))]
    return [
        words_of(song, file.stem if len(songs) == 1 else song.title or file.stem) for song in songs
    ]


def words_of(song: Song, name: str) -> Lyrics:
    text = " ".join(line.text for line in song.lines if line.text)
    return Lyrics(name, (Passage(text),), song.title or "", song.artist or "", path=song.path)


def read_labelled(
    path: Path, table: Path | None, *, targets: Sequence[str], column: str
) -> Iterator[Lyrics | FileError]:
    """Lyrics with labels: from the table that holds them, from `table`, or from their folders.

    `targets` are the columns that must be there. A fault in a table stops the reading, since a
    table is the whole dataset; a fault in one file of a folder does not.
    """

    def read_table(file: Path) -> list[Lyrics]:
        return lyric_tables.read_lyric_table(
            file, required=("text", *targets), column=column, by_name=path.is_dir()
        )

    if not table and not path.is_dir():
        if not files.is_table(path) and synced.is_synced(files.read_text(path)):
            raise FileError(
                path, "no labels", "give a folder of lyrics, and a table as --config.data.labels"
            )
        yield from read_table(path)
        return
    if not table:
        found = [file for file in files.walk(path) if files.is_table(file)]
        for file in found:
            yield from read_table(file)
        for song in files.read_each(path, lambda file: [] if file in found else read_lyrics(file)):
            yield song if isinstance(song, FileError) else label_by_folder(song, path)
        return
    marks: dict[str, Lyrics] = {}
    for mark in lyric_tables.read_lyric_table(table, required=("id", *targets), column=column):
        if marks.setdefault(plain_name(mark.id), mark) is not mark:
            raise FileError(
                mark.lines[0].source,
                "id occurs twice",
                f"{mark.id!r}, with another artist, split or spelling",
            )
    unused = dict(marks)
    for song in files.read_each(
        path, lambda file: [] if file.resolve() == table.resolve() else read_lyrics(file)
    ):
        if isinstance(song, Lyrics):
            place = Path(song.path).relative_to(path)
            names = map(
                plain_name,
                (
                    str(place),
                    str(place.with_name(song.id)) if place.name else "",
                    place.name,
                    song.id,
                    song.title,
                ),
            )
            if name := next((name for name in names if name in marks), None):
                unused.pop(name, None)
                song = lyric_tables.apply_labels(song, marks[name])
        yield song
    for mark in unused.values():
        yield FileError(mark.lines[0].source, "no lyrics for this label", repr(mark.id))


def plain_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/").removeprefix("./")


def label_by_folder(song: Lyrics, root: Path) -> Lyrics:
    """Reads `happy/song.lrc`, `train/happy/song.lrc` or `happy/train/song.lrc`."""
    place = Path(song.path).relative_to(root)
    folders = [name.casefold() for name in place.parts[:-1]]
    label = next((name for name in folders if name not in labels.SPLITS), "")
    split = next((labels.SPLITS[name] for name in folders if name in labels.SPLITS), "")
    lines = tuple(dataclasses.replace(line, label=label, source=song.path) for line in song.lines)
    return dataclasses.replace(
        song, id=place.with_name(song.id).as_posix(), lines=lines, split=split
    )
