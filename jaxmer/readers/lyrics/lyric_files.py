"""Reads a user's lyrics in whatever form they come."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.log import logger
from jaxmer.music.songs import Segment, Song
from jaxmer.readers import files, sheets
from jaxmer.readers.lyrics import cleaning, synced
from jaxmer.readers.tables import label_tables


def read_any(file: Path) -> Sequence[Song]:
    """The songs of a sheet, of synced lyrics or of a table. Plain lyrics are refused."""
    if files.is_table(file):
        return _read_table(file, parse_rows)
    text = files.read_text(file)
    if synced.is_synced(text):
        return [synced.parse_synced(text, file)]
    return sheets.parse_sheet(text, str(file))


def read_lines(file: Path, names: Sequence[str] = ()) -> Sequence[Song]:
    """The songs of synced lyrics, of a chord sheet, of a table, or of plain text, line by line."""
    if files.is_table(file):
        return _read_table(file, lambda rows: parse_rows(rows, names), one_song=True)
    return parse_lines(files.read_text(file), file, names)


def parse_lines(text: str, file: Path, names: Sequence[str] = ()) -> Sequence[Song]:
    """The songs in the text of synced lyrics, a chord sheet or plain lyrics, line by line.

    Args:
        text: What a file, a tag or a caller holds.
        file: Names the song, and the text in errors.
        names: The song's title and artist, if they are known, so that a caption can be left out.

    Raises:
        synced.NoWordsError: If nothing in it is sung or played.
        FileError: If it is malformed.
    """
    text = files.plain_text(text)
    if not text.strip():
        raise synced.NoWordsError(file, "empty file")
    bare = cleaning.without_markup(text)
    # Markup may hide the breaks between an LRC's lines, but subtitles need theirs.
    for form in (text, bare):
        if synced.is_synced(form):
            return [synced.parse_synced(form, file, names)]
    if sheets.is_sheet(bare):
        return sheets.parse_sheet(bare, str(file))
    if lines := cleaning.sung_lines(text, [*names, file.stem]):
        return [Song(file.stem, tuple(map(Segment, lines)), path=str(file))]
    raise synced.NoWordsError(file, "no words or chords found", "nothing in it is sung")


def read_lyrics(file: Path) -> list[Song]:
    """The words of the same files. A sheet or a plain text is one segment."""
    if files.is_table(file):
        return _read_table(file, lambda rows: [words_of_rows(rows)])
    songs = read_lines(file)
    names = [(song.title if songs[1:] else "") or file.stem for song in songs]
    return [s if s.is_timed else words_of(s, name) for s, name in zip(songs, names, strict=True)]


def _read_table(
    file: Path, parse: Callable[[Song], Sequence[Song]], *, one_song: bool = False
) -> list[Song]:
    """The songs of a table whose words can be read. One warning tells of the others."""
    songs: list[Song] = []
    faults = []
    for rows in label_tables.read_lyrics(file, one_song=one_song):
        try:
            songs += parse(rows)
        except FileError as error:
            faults.append(error)
    if not songs:
        raise faults[0]
    if faults:
        logger.warning("Songs left out: %s. The first is %s", len(faults), faults[0])
    return songs


def parse_rows(rows: Song, names: Sequence[str] = ()) -> Sequence[Song]:
    """Reads one song's rows of a table as `parse_lines` reads a file. Lines keep their row's label.

    Rows with times are lines already. Any other may hold a line, or a whole lyric in any form.
    """
    first, names = rows.lines[0], [*names, rows.title, rows.artist]
    place = Path(first.source or rows.path)
    if not (text := "\n".join(row.text for row in rows.lines)).strip():
        raise synced.NoWordsError(place, "no words or chords found")
    found = parse_lines(text, place, names)
    # A cell of one line and no words, such as "Am" or "A", is likelier a word than a sheet.
    is_word = "\n" not in text and not found[0].has_words
    if rows.is_timed or is_word:
        return [rows]
    if len(rows.ratings) > 1:
        lines = (dataclasses.replace(row, text=x) for row in rows.lines for x in _sung(row, names))
        return [dataclasses.replace(rows, lines=tuple(lines) or rows.lines)]
    if (song := found[0]).has_chords or len(found) > 1:
        return [dataclasses.replace(sheet, path=rows.path) for sheet in found]
    lines = (dataclasses.replace(first, text=x.text, start=x.start, end=x.end) for x in song.lines)
    title, artist = rows.title or song.title, rows.artist or song.artist
    timed = dataclasses.replace(rows, lines=tuple(lines), duration=song.duration)
    return [dataclasses.replace(timed, title=title, artist=artist)]


def words_of_rows(rows: Song) -> Song:
    """The words of the same rows. Each row is one segment, unless it holds timed lyrics."""
    song = parse_rows(rows)[0]
    if song.is_timed:
        return song
    if len(rows.lines) == 1:
        texts = [" ".join(line.text for line in song.lines if line.text)]
    else:
        texts = [" ".join(_sung(row, [rows.title, rows.artist])) for row in rows.lines]
    lines = (dataclasses.replace(row, text=x) for row, x in zip(rows.lines, texts, strict=True))
    return dataclasses.replace(rows, lines=tuple(lines))


def _sung(row: Segment, names: Sequence[str]) -> list[str]:
    """The sung lines of a cell. One plain line of a song is not classified without the others."""
    if "\n" not in row.text and not synced.is_synced(row.text):
        return cleaning.sung_lines(row.text) or [row.text]
    try:
        songs = parse_lines(row.text, Path(row.source), names)
    except synced.NoWordsError:
        return []
    return [line.text for song in songs for line in song.lines if line.text]


def words_of(song: Song, name: str) -> Song:
    """All its words as one segment, under the id `name`."""
    text = " ".join(line.text for line in song.lines if line.text)
    return Song(name, (Segment(text),), song.title, song.artist, path=song.path)
