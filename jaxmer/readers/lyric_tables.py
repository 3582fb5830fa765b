"""Reads tables of lyrics with labels, and tables that label lyric files."""

import collections
import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.music.lyrics import Lyrics, Passage
from jaxmer.readers import labels, synced, tables

COLUMNS: tables.Columns = {
    "id": ("track_id", "song_id", "song", "track", "file", "filename", "path", "id", "title"),
    "text": labels.COLUMNS["text"],
    "start": ("start", "start_time", "start_s", "start_sec", "start_seconds", "begin"),
    "end": ("end", "end_time", "end_s", "end_sec", "end_seconds", "stop"),
    "label": ("emotion", "label", "mood", "class", "sentiment", "polarity"),
    "valence": ("valence", "v"),
    "arousal": ("arousal", "a"),
    "artist": labels.COLUMNS["artist"],
    "title": ("title", "song_title"),
    "split": ("split",),
}
VALUES = ("valence", "arousal")


def read_lyric_table(
    path: Path,
    *,
    required: Sequence[str] = ("text",),
    column: str = "",
    by_name: bool = False,
    one_song: bool = False,
    headings: tables.Columns = COLUMNS,
) -> list[Lyrics]:
    """The songs of a table. Rows with one id and artist are one song; a row with no id is its own.

    `column` names the label column. Valence and arousal are read only if they are `required`.
    With `by_name`, a file such as `test.csv` holds that split. With `one_song`, rows with no id
    belong together.
    """
    columns = {**headings, "label": (column,)} if column else headings
    records = tables.read_table(path, columns, required)
    artists = {
        cells["id"]: cells["artist"]
        for _, cells in reversed(records)
        if cells["artist"] and cells["id"]
    }
    songs = collections.defaultdict(list)
    titles: dict[tuple[str, str, str], str] = {}
    for number, cells in records:
        if cells["text"] or "text" not in required:
            line = _read_row(path, number, cells, with_values="valence" in required)
            split = labels.read_split(cells["split"], path, number)
            split = split or labels.SPLITS.get(path.stem.lower(), "") * by_name
            # A song whose rows lie in two splits is kept as two, and reported as a leak later.
            key = (
                cells["id"] or (path.stem if one_song else f"{path.stem} row {number}"),
                cells["artist"] or artists.get(cells["id"], ""),
                split,
            )
            songs[key].append((number, line))
            titles.setdefault(key, cells["title"])
    if not songs:
        raise FileError(path, "no rows below the header")
    found = []
    for (name, artist, split), rows in songs.items():
        untimed = [number for number, line in rows if line.start is None]
        if 0 < len(untimed) < len(rows):
            raise FileError(
                path, "no start and end", f"other rows of {name!r} have them", line=untimed[0]
            )
        lines = sorted((line for _, line in rows), key=lambda line: line.start or 0)
        found.append(
            Lyrics(
                name, tuple(lines), titles[name, artist, split], artist, split=split, path=str(path)
            )
        )
    return found


def _read_row(path: Path, number: int, cells: dict[str, str], *, with_values: bool) -> Passage:
    start, end = times = [synced.parse_time(cells[name]) for name in ("start", "end")]
    for name, time in zip(("start", "end"), times, strict=True):
        if time is None and cells[name]:
            detail = f"{cells[name]!r}; expected seconds or mm:ss.xx, within a day"
            raise FileError(path, f"unreadable {name}", detail, line=number)
        if time is None and (cells["start"] or cells["end"]):
            raise FileError(
                path, f"no {name}", "give both a start and an end, or neither", line=number
            )
    if start is not None and end is not None and end < start:
        raise FileError(
            path, "end before start", f"{cells['end']} is before {cells['start']}", line=number
        )
    values: tuple[float, ...] = ()
    if with_values and any(cells[name] for name in VALUES):
        values = tuple(_number(path, number, name, cells[name]) for name in VALUES)
    text = " ".join(cells["text"].split())
    return Passage(text, start, end, labels.plain(cells["label"]), values, f"{path}:{number}")


def _number(path: Path, number: int, name: str, cell: str) -> float:
    try:
        value = float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise FileError(path, f"unreadable {name}", f"{cell!r} is not a number", line=number)
    return value


def apply_labels(song: Lyrics, marks: Lyrics) -> Lyrics:
    """Labels a song from its rows in a label table: all of it, or the lines centred in a span."""
    whole = [mark for mark in marks.lines if mark.start is None]
    if clash := [
        mark for mark in whole if (mark.label, mark.values) != (whole[0].label, whole[0].values)
    ]:
        raise FileError(
            clash[0].source,
            "two labels for one song",
            f"{marks.id!r}; give each a start and an end",
        )

    def labelled(line: Passage) -> Passage:
        middle = ((line.start or 0) + (line.end or 0)) / 2
        spans = (m for m in marks.lines if line.end and (m.start or 0) <= middle <= (m.end or 0))
        mark = whole[0] if whole else next(spans, line)
        return dataclasses.replace(line, label=mark.label, values=mark.values, source=mark.source)

    lines = tuple(map(labelled, song.lines))
    return dataclasses.replace(
        song, lines=lines, artist=marks.artist or song.artist, split=marks.split
    )
