"""Reads a user's lyrics in whatever form they come."""

import dataclasses
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from jaxmer.music.lyrics import Lyrics, Passage
from jaxmer.music.songs import Song
from jaxmer.readers import files, lyric_tables, sheets, synced, unsung


def read_any(file: Path) -> Sequence[Song | Lyrics]:
    """The songs of a sheet, of synced lyrics or of a table. Plain lyrics are refused."""
    if files.is_table(file):
        return lyric_tables.read_lyric_table(file)
    text = files.read_text(file)
    if synced.is_synced(text):
        return [synced.parse_synced(text, file)]
    return sheets.parse_sheet(text, str(file))


def read_lines(file: Path, names: Sequence[str] = ()) -> Sequence[Song | Lyrics]:
    """The songs of synced lyrics, of a chord sheet, of a table, or of plain text, line by line."""
    if files.is_table(file):
        return lyric_tables.read_lyric_table(file, one_song=True)
    return parse_lines(files.read_text(file), file, names)


def parse_lines(text: str, file: Path, names: Sequence[str] = ()) -> Sequence[Song | Lyrics]:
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
    bare = unsung.without_markup(text)
    # Markup may hide the breaks between an LRC's lines, but subtitles need theirs.
    for form in (text, bare):
        if synced.is_synced(form):
            return [synced.parse_synced(form, file, names)]
    if sheets.is_sheet(bare):
        return sheets.parse_sheet(bare, str(file))
    if lines := unsung.sung_lines(text, [*names, file.stem]):
        return [Lyrics(file.stem, tuple(map(Passage, lines)), path=str(file))]
    raise synced.NoWordsError(file, "no words or chords found", "nothing in it is sung")


def read_lyrics(file: Path) -> list[Lyrics]:
    """The words of the same files. A sheet or a plain text is one passage."""
    if files.is_table(file):
        return lyric_tables.read_lyric_table(file, by_line=False)
    songs, found = read_lines(file), []
    for song in songs:
        if isinstance(song, Song):
            song = words_of(song, file.stem if len(songs) == 1 else song.title or file.stem)
        elif song.lines[0].start is None:
            whole = Passage(" ".join(line.text for line in song.lines))
            song = dataclasses.replace(song, lines=(whole,))
        found.append(song)
    return found


def words_of(song: Song, name: str) -> Lyrics:
    text = " ".join(line.text for line in song.lines if line.text)
    return Lyrics(name, (Passage(text),), song.title or "", song.artist or "", path=song.path)


def plain_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/").removeprefix("./")
