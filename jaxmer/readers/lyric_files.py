"""Reads a user's lyrics in whatever form they come, and finds their labels."""

import dataclasses
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.music.lyrics import Lyrics, Passage
from jaxmer.music.songs import Song
from jaxmer.readers import files, labels, lyric_tables, sheets, synced

_HEADING = re.compile(
    r"\[[^\[\]]*\]|\(?(?:pre-?)?(?:chorus|verse|bridge|intro|outro|refrain|hook)[\s\dx]*[:)]?",
    re.IGNORECASE,
)


def read_any(file: Path) -> Sequence[Song | Lyrics]:
    """The songs of a sheet, of synced lyrics or of a table."""
    if files.is_table(file):
        return lyric_tables.read_lyric_table(file)
    text = files.read_text(file)
    if synced.is_synced(text):
        return [synced.parse_synced(text, file)]
    return sheets.parse_sheet(text, str(file))


def _read(file: Path) -> Sequence[Song | Lyrics | str]:
    """Synced lyrics, a sheet's songs, or else the plain text."""
    try:
        return read_any(file)
    except FileError as error:
        if error.reason != "no chords found":
            raise
        return [files.read_text(file)]


def read_lines(file: Path) -> Sequence[Song | Lyrics]:
    """The songs of synced lyrics, of a chord sheet, of a table, or of plain text, line by line."""
    if files.is_table(file):
        return lyric_tables.read_lyric_table(file, one_song=True)
    return parse_lines(files.read_text(file), file)


def parse_lines(text: str, file: Path) -> Sequence[Song | Lyrics]:
    """The same for the text of a file that is no table. `file` names it in errors."""
    text = files.plain_text(text)
    if synced.is_synced(text):
        return [synced.parse_synced(text, file)]
    try:
        return sheets.parse_sheet(text, str(file))
    except FileError as error:
        if error.reason != "no chords found":
            raise
        return [_plain(text, file)]


def _plain(text: str, file: Path) -> Lyrics:
    rows = [" ".join(row.split()) for row in text.split("\n")]
    sung = [row for row in rows if re.search(r"\w", row) and not _HEADING.fullmatch(row)]
    if not sung:
        raise FileError(file, "no words or chords found")
    return Lyrics(file.stem, tuple(map(Passage, sung)), path=str(file))


def read_lyrics(file: Path) -> list[Lyrics]:
    """The words of the same files. A sheet or a plain text is one passage."""
    if files.is_table(file):
        return lyric_tables.read_lyric_table(file)
    songs, found = _read(file), []
    for song in songs:
        if isinstance(song, str):
            song = Lyrics(file.stem, (Passage(" ".join(song.split())),), path=str(file))
        elif isinstance(song, Song):
            song = words_of(song, file.stem if len(songs) == 1 else song.title or file.stem)
        found.append(song)
    return found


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
