"""Reads a table whose rows rate songs or segments of them. docs/tables.md has the forms."""

import collections
import dataclasses
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.music.emotions import DIMENSIONS
from jaxmer.music.songs import CLASSES, MULTI_LABEL, RATINGS, Segment, Song
from jaxmer.readers import tables, times
from jaxmer.readers.tables import labels
from jaxmer.readers.tables.labels import Wanted

_TITLES = ("title", "song_title", "track_title", "song_name", "track_name")
COLUMNS: tables.Columns = {
    "id": (
        *("track_id", "song_id", "song", "track", "file", "filename", "path", "id"),
        *("music_id", "clip_id", *_TITLES),
    ),
    "row_id": ("id", "song_id", "track_id", "clip_id"),  # Where a file or title names the song.
    "text": ("text", "lyrics", "lyric", "lyric_line", "lyrics_line", "words", "line"),
    "start": ("start", "start_time", "start_s", "start_sec", "start_seconds", "begin"),
    "end": ("end", "end_time", "end_s", "end_sec", "end_seconds", "stop"),
    "label": (
        *("emotion", "label", "mood", "class", "sentiment", "polarity"),
        *("emotions", "labels", "moods", "quadrant"),
    ),
    "applies": ("value", "applies", "present"),
    **{
        name: (name, f"{name}_mean", f"mean_{name}", f"{name}_avg", f"avg_{name}", name[0])
        for name in DIMENSIONS
    },
    "artist": (
        *("artist", "artists", "artist_name", "artist_names", "track_artist"),
        *("song_artist", "singer", "singers", "performer", "performers", "band", "album_artist"),
        "artist_id",
    ),
    "title": _TITLES,
    "album": ("album", "album_name", "album_title"),
    "split": ("split",),
    "language": ("language", "lang"),
}
_NAMES = ("id", "artist", "title", "album")
_LINE_WORDS = 40
_LINE_BREAK = re.compile(r"\n|<br\s*/?>[ \t]*\n?", re.IGNORECASE)


def read_songs(
    path: Path,
    required: Sequence[str],
    wanted: Wanted | None = None,
    *,
    columns: tables.Columns = COLUMNS,
    split_by_name: bool = False,
    one_song: bool | None = False,
    wordless: bool = False,
) -> list[Song]:
    """The songs of a table. Rows with one id, artist and album are one song.

    A row with no id is a song of its own.

    Args:
        path: The table.
        required: The columns that it must have, besides those of the labels. If `text` is one,
            rows with no text are passed over.
        wanted: The labels that it must have. With none, a label column is read if it is there.
        columns: The headings to look for.
        split_by_name: Whether a file such as `test.csv` holds that split.
        one_song: Whether rows with no id belong together. With None they do, unless a cell that
            has no times holds a whole lyric.
        wordless: Whether a song none of whose rows has text is kept, with its first row.

    Returns:
        Songs with a segment for each row. A segment's text keeps the line breaks of its cell.
    """
    target = wanted.target if wanted else ""
    numbers = wanted.numbers if wanted else ()
    if wanted and wanted.column and not numbers:
        columns = {**columns, "label": (wanted.column,)}
    elif target == MULTI_LABEL:
        columns = {**columns, "label": (*columns["label"], "tags")}
    needed = [*map(labels.number_key, numbers)] or ["label"] * (target == CLASSES)
    table = _open(path, with_numbers(columns, numbers), required, needed)
    several = (
        labels.read_multi_label(path, table, wanted) if wanted and target == MULTI_LABEL else None
    )
    for _, cells in table.records:
        cells["id"] = cells["id"] or cells.get("name", "")
        cells.update({name: " ".join(cells[name].split()) for name in _NAMES})
    upwards = [cells for _, cells in reversed(table.records) if cells["id"]]
    artists = {c["id"]: c["artist"] for c in upwards if c["artist"]}
    # A row that is a line may leave the album to its song's first row. A whole lyric may not.
    albums = {c["id"]: c["album"] for c in upwards if c["album"] and not _is_whole_lyric(c)}
    named_split = labels.SPLITS.get(path.stem.lower(), "") if split_by_name else ""
    if one_song is None:
        one_song = not any(_is_whole_lyric(c) or c.get("audio") for _, c in table.records)

    rows = collections.defaultdict(list)
    firsts: dict[tuple[str, str, str, str], dict[str, str]] = {}
    unnamed: dict[str, str] = {}
    for row, (number, cells) in enumerate(table.records):
        segment = _read_segment(path, number, cells, () if several else numbers)
        if numbers and target == CLASSES:
            segment = _with_shares(segment, numbers)
        if "text" in required and not (segment.text or wordless):
            continue
        name = cells["id"] or f"{path.stem} row {number}"
        if several:
            segment = dataclasses.replace(
                segment, label="", labels=tuple(sorted(several[row].items()))
            )
            name = cells["id"] or unnamed.setdefault(segment.text, name)
        elif one_song and not cells["id"]:
            name = path.stem
        # A song whose rows lie in two splits is kept as two, and reported as a leak later.
        split = labels.read_split(cells["split"], path, number) or named_split
        album = cells["album"] or albums.get(cells["id"], "")
        key = (name, cells["artist"] or artists.get(cells["id"], ""), album, split)
        rows[key].append(segment)
        firsts.setdefault(key, cells)
    if not rows:
        raise FileError(path, "no rows below the header")

    songs, ids = [], distinct_ids(key[:3] for key in rows)
    for (name, artist, album, split), segments in rows.items():
        if "text" in required:
            segments = [segment for segment in segments if segment.text] or segments[:1]
        untimed = [segment for segment in segments if segment.start is None]
        if 0 < len(untimed) < len(segments):
            detail = f"other rows of {name!r} have them"
            raise FileError(untimed[0].source, "no start and end", detail)
        ordered = sorted(
            _joined(segments) if several else segments, key=lambda segment: segment.start or 0
        )
        cells = firsts[name, artist, album, split]
        name = ids[name, artist, album] if "text" in required else name  # Else it names a file.
        about = {"split": split, "language": cells["language"], "album": album}
        is_another = cells["row_id"] not in ("", name) and not ordered[1:]
        about["columns"] = {"id": cells["row_id"]} if is_another else {}  # type: ignore[assignment]
        songs.append(Song(name, tuple(ordered), cells["title"], artist, **about))  # type: ignore[arg-type]
    return songs


def read_lyrics(path: Path, *, one_song: bool = False) -> list[Song]:
    """The songs of a table that must have words, each `as_lyrics`."""
    return [as_lyrics(song, path) for song in read_songs(path, ("text",), one_song=one_song)]


def as_lyrics(song: Song, path: Path) -> Song:
    """A row with times is one line. Any other keeps its cell, for `lyric_files.parse_rows`."""
    rows = song.lines
    if song.is_timed:
        rows = tuple(dataclasses.replace(row, text=" ".join(row.text.split())) for row in rows)
    return dataclasses.replace(song, lines=rows, path=str(path))


def distinct_ids(songs: Iterable[tuple[str, str, str]]) -> dict[tuple[str, str, str], str]:
    """The id for each id, artist and album: `Intro (Tide)` if the artist has another `Intro`."""
    keys = set(songs)
    namesakes = collections.Counter(key[:2] for key in keys)
    return {
        (name, artist, album): f"{name} ({album})"
        if album and namesakes[name, artist] > 1
        else name
        for name, artist, album in keys
    }


def with_numbers(columns: tables.Columns, names: Sequence[str]) -> tables.Columns:
    """Adds columns of numbers, each under its `number_key`. Their headings mean nothing else."""
    taken = set(map(tables.heading_key, names))
    others = {k: [x for x in v if tables.heading_key(x) not in taken] for k, v in columns.items()}
    own = {labels.number_key(x): COLUMNS[x] if x in DIMENSIONS else (x,) for x in names}
    return others | own


def _open(
    path: Path, columns: tables.Columns, required: Sequence[str], needed: Sequence[str]
) -> tables.Cells:
    """Where a table has labels of another kind than those `needed`, the error says which."""
    try:
        return tables.open_table(path, columns, (*required, *needed))
    except tables.MissingColumn as error:
        if "label" not in needed:
            raise
        try:
            table = tables.open_table(path, columns, required)
        except FileError:
            raise error from None
        if table.present.issuperset(DIMENSIONS):
            detail = "for its valence and arousal, set --config.data.target=valence_arousal"
        elif "tags" in map(tables.heading_key, table.others):
            detail = f"for its tags, set --config.data.target={MULTI_LABEL}"
        elif len(labels.emotion_columns(table)) > 1:
            detail = f"for its columns of emotions, set --config.data.target={MULTI_LABEL}"
        else:
            raise
        detail = f"expected {columns['label'][0]!r}; {detail}"
        raise tables.MissingColumn(path, "missing column", detail, line=table.line) from error


def _is_whole_lyric(cells: dict[str, str]) -> bool:
    several_lines = _LINE_BREAK.search(cells["text"]) or len(cells["text"].split()) > _LINE_WORDS
    return bool(several_lines) and not cells["start"]


def _read_segment(
    path: Path, number: int, cells: dict[str, str], numbers: Sequence[str]
) -> Segment:
    start, end = (_read_time(path, number, name, cells) for name in ("start", "end"))
    if start is not None and end is not None and end < start:
        detail = f"{cells['end']} is before {cells['start']}"
        raise FileError(path, "end before start", detail, line=number)
    values = [labels.read_number(path, number, x, cells[labels.number_key(x)]) for x in numbers]
    # Subtitles need their blank lines, and a sheet its spaces.
    text = _LINE_BREAK.sub("\n", cells["text"]).strip()
    return Segment(
        start=start,
        end=end,
        label=labels.read_label(cells["label"].replace("\n", ";")),
        values=known_values(values),
        text=text if "\n" in text else " ".join(text.split()),
        source=f"{path}:{number}",
    )


def known_values(values: Iterable[float]) -> tuple[float | None, ...]:
    """As `Segment.values`: with None for NaN, or nothing if all are."""
    found = tuple(None if math.isnan(value) else float(value) for value in values)
    return found if set(found) != {None} else ()


def _with_shares(segment: Segment, classes: Sequence[str]) -> Segment:
    """Reads its values as the votes for each class. Its label is the first with the most."""
    votes = dict(zip(classes, (value or 0.0 for value in segment.values), strict=False))
    total = sum(votes.values())
    for name, count in votes.items():
        is_mean = count > 1 and count % 1 and abs(total - 100) > 1  # Or else it is a percentage.
        if count < 0 or is_mean or name in DIMENSIONS:
            detail = f"{name} is {count:g}; to learn ratings, set --config.data.target={RATINGS}"
            raise FileError(segment.source, "not a share or a count of votes", detail)
    if not total:
        return dataclasses.replace(segment, label="", values=())
    shares = tuple(count / total for count in votes.values())
    return dataclasses.replace(segment, label=max(votes, key=votes.__getitem__), values=shares)


def _read_time(path: Path, number: int, name: str, cells: dict[str, str]) -> float | None:
    if not (cells["start"] or cells["end"]):
        return None
    if not cells[name]:
        raise FileError(path, f"no {name}", "give both a start and an end, or neither", line=number)
    if (time := times.parse_time(cells[name])) is None:
        detail = f"{cells[name]!r}; expected seconds or mm:ss.xx, within a day"
        raise FileError(path, f"unreadable {name}", detail, line=number)
    return time


def _joined(segments: Sequence[Segment]) -> Iterator[Segment]:
    """Rows with the same words and times are one segment, with each label that any one gives."""
    alike = collections.defaultdict(list)
    for segment in segments:
        alike[segment.text, segment.start, segment.end].append(segment)
    for rows in alike.values():
        marks = dict(sorted(mark for row in rows for mark in row.labels))
        yield dataclasses.replace(rows[0], labels=tuple(marks.items()))
