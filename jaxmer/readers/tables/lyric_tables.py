"""Reads the lyrics in a table, and gives lyrics the labels of a table's rows."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.music.songs import Segment, Song
from jaxmer.readers.tables import label_tables


def read_lyric_table(path: Path, *, one_song: bool = False) -> list[Song]:
    """The songs of a table, as `label_tables.read_songs` finds them, each as `rows_of` it."""
    songs = label_tables.read_songs(path, ("text",), one_song=one_song)
    return [rows_of(song, path) for song in songs]


def rows_of(song: Song, path: Path) -> Song:
    """A passage for each row. One with no times is its cell, for `lyric_files.parse_rows`."""
    rows = list(song.lines)
    if rows[0].start is not None:
        rows = [dataclasses.replace(row, text=" ".join(row.text.split())) for row in rows]
    return Song(
        song.id, tuple(rows), song.title, song.artist, None, song.split, str(path), song.language
    )


def whole_span(song: Song) -> Segment | None:
    """The one span that rates all of the song, unless its spans have times."""
    whole = [span for span in song.lines if span.start is None]
    rated = [span for span in whole if any(span.rating)] or whole
    if clash := [span for span in rated if span.rating != rated[0].rating]:
        detail = f"{song.id!r}; give each a start and an end"
        raise FileError(clash[0].source, "two labels for one song", detail)
    return rated[0] if rated else None


def label_lines(lines: Sequence[Segment], song: Song) -> tuple[Segment, ...]:
    """Gives all lines the song's label, or each line that of the span in which it is centred."""
    whole, rows = whole_span(song), {row.source: row for row in song.lines if song.is_timed}

    def labelled(line: Segment) -> Segment:
        middle = ((line.start or 0) + (line.end or 0)) / 2
        around = (s for s in song.lines if line.end and (s.start or 0) <= middle <= (s.end or 0))
        if not (span := whole or rows.get(line.source) or next(around, None)):
            return line
        return dataclasses.replace(
            line, label=span.label, labels=span.labels, values=span.values, source=span.source
        )

    return tuple(map(labelled, lines))
