"""Reads chord sheets: chords over lyrics, ChordPro and OnSong. docs/sheets.md states the rules."""

import dataclasses
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.music import chords, keys
from jaxmer.music.songs import Segment, Song
from jaxmer.readers import files
from jaxmer.readers.sheets import repeats
from jaxmer.readers.sheets.lexer import Kind, SheetRow, read_rows

MAX_LINE_LENGTH = 2_000
MAX_LINES = 500_000
RECOGNISED = "{x_chords: recognised}"  # Marks a sheet that `align` made from a recording.


def read_sheet(path: Path) -> list[Song]:
    """The songs of one file. Raises `FileError` if it holds none."""
    return parse_sheet(files.read_text(path), str(path))


def read_sheets(path: Path) -> Iterator[Song | FileError]:
    """The songs of a file or folder, and an error in place of each file that cannot be read."""
    return files.read_each(path, read_sheet)


def parse_sheet(text: str, path: str = "<text>") -> list[Song]:
    """The songs in the text of a sheet. `path` names it in errors."""
    if not text.strip():
        raise FileError(path, "empty file")
    too_many = FileError(path, "too many lines", f"the limit is {MAX_LINES:,}, repeats included")
    lines = text.split("\n")
    if len(lines) > MAX_LINES:
        raise too_many
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE_LENGTH:
            detail = f"the limit is {MAX_LINE_LENGTH:,} characters"
            raise FileError(path, "line too long", detail, line=number)
    songs = []
    performed = 0
    for rows in _split_songs(list(read_rows(lines))):
        songs.append(_read_song(rows, path))
        if (performed := performed + len(songs[-1].lines)) > MAX_LINES:
            raise too_many
    if not any(song.progression for song in songs):
        raise FileError(
            path, "no chords found", "expected chords above the lyrics or in [brackets]"
        )
    heard = ("chords",) if RECOGNISED in lines else ()
    return [dataclasses.replace(song, heard=heard) for song in songs if song.lines]


def is_sheet(text: str) -> bool:
    """Whether it has chords enough. One `A` or `(B)` among the many lines of a lyric is a word."""
    symbols: set[str] = set()
    lines = with_chords = 0
    for row in _short_rows(text):
        symbols.update(row.chords)
        if len(symbols) > 2 or (len(symbols) == 2 and row.kind is Kind.COMPLETE and "[" in text):
            return True
        lines, with_chords = lines + bool(row.text), with_chords + bool(row.chords)
    return 10 * with_chords > lines


def count_clips(text: str, most: int) -> int:
    """About how many lines have chords and words, counting no further than `most`."""
    pairs = itertools.pairwise(_short_rows(f"\n{text}"))
    clips = (row for above, row in pairs if row.text and (row.chords or above.chords))
    return len(list(itertools.islice(clips, most)))


def _short_rows(text: str) -> Iterator[SheetRow]:
    return read_rows([line[:MAX_LINE_LENGTH] for line in text.split("\n", MAX_LINES)])


def _split_songs(rows: list[SheetRow]) -> Iterator[list[SheetRow]]:
    """Cuts at `{new_song}`, and wherever a header follows music."""
    start = 0
    has_music = False
    for index, row in enumerate(rows):
        if row.kind is Kind.NEW_SONG:
            yield [*rows[start:index], SheetRow(Kind.FIELD, row.number, row.text, name="title")]
            start, has_music = index + 1, False
        elif has_music and _starts_header(rows, index):
            yield rows[start:index]
            start, has_music = index, False
        has_music |= bool(row.chords)
    yield rows[start:]


def _starts_header(rows: list[SheetRow], index: int) -> bool:
    """Whether a title is here: a field, or one or two bare lines above `Key:` or `Artist:`."""
    if rows[index].kind is not Kind.FIELD and rows[index - 1].kind is not Kind.BLANK:
        return False
    ahead = list(
        itertools.takewhile(lambda row: row.kind is not Kind.BLANK, rows[index : index + 4])
    )
    fields = list(itertools.takewhile(lambda row: row.kind is Kind.FIELD, ahead))
    if any(row.name == "title" for row in fields):
        return True
    if rows[index - 1].kind is not Kind.BLANK or any(row.kind is Kind.NEW_SONG for row in ahead):
        return False
    bare = len(list(itertools.takewhile(lambda row: row.kind is Kind.LYRIC, ahead)))
    return bare in (1, 2) and any(row.name in ("key", "artist") for row in ahead[bare : bare + 2])


def performed_rows(rows: list[SheetRow]) -> list[SheetRow]:
    """The rows of one song as they are played: without its header, and with repeats written out."""
    return repeats.perform(_split_header(rows)[1], "")[0]


def _split_header(rows: list[SheetRow]) -> tuple[dict[str, SheetRow], list[SheetRow]]:
    """The first row of each field, a bare title and subtitle included; and the other rows."""
    fields: dict[str, SheetRow] = {}
    for row in rows:
        if row.kind is Kind.FIELD and row.text:
            fields.setdefault(row.name, row)
    header = _bare_header(rows, titled="title" in fields)
    body = [row for row in rows if row.kind is not Kind.FIELD and row not in header]
    return dict(zip(("title", "subtitle"), header, strict=False)) | fields, body


def _read_song(rows: list[SheetRow], path: str) -> Song:
    fields, body = _split_header(rows)
    named = {name: row.text for name, row in fields.items()}
    performed, warnings = repeats.perform(body, path)
    key = keys.parse_key(named.get("key", ""))
    if "key" in named and not key:
        warnings.append(f"line {fields['key'].number}: cannot read the key {named['key']!r}")
    german = chords.is_german({symbol for row in performed for symbol in row.chords})
    lines = tuple(
        Segment(row.text, chords=row.chords, cast=chords.cast_all(row.chords, german=german))
        for row in performed
        if row.text or row.chords
    )
    if not any(line.is_clip for line in lines):
        warnings.append("no line has both chords and lyrics")
    artist = named.get("artist") or _artist_in(named.get("subtitle", ""))
    title = named.get("title", "")
    return Song("", lines, title, artist, path=path, declared_key=key, warnings=tuple(warnings))


def _bare_header(rows: list[SheetRow], *, titled: bool) -> list[SheetRow]:
    """The unmarked title and artist lines at the top of a song, as OnSong and plain text have."""
    if titled:
        return []
    top = list(itertools.dropwhile(lambda row: row.kind is Kind.BLANK, rows))
    bare = list(itertools.takewhile(lambda row: row.kind is Kind.LYRIC, top))
    if not bare or len(bare) == len(top):
        return []
    after = top[len(bare)].kind
    if after in (Kind.CHORDS, Kind.COMPLETE):  # A sung line, unless it is capitalised as a title.
        titled_words = all(word[0].isupper() for word in bare[0].text.split() if len(word) > 3)
        return bare if len(bare) <= 2 and titled_words else []
    return bare if len(bare) <= 2 or after is Kind.FIELD else []


def _artist_in(subtitle: str) -> str:
    """The name in a subtitle such as `Written by Someone, 1958` or `artist: Someone; key: C`."""
    name = re.sub(r"^.*?(?:\bby\b|artist:)\s*", "", subtitle, flags=re.IGNORECASE)
    name = re.split(r"[,;()]|\s-\s?|\b\d{4}\b|\bwriters?:", name.lstrip("( "))[0].strip()
    return name if name and ":" not in name else ""
