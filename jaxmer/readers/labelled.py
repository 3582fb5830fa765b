"""Finds a user's songs and labels them, from tables or class folders. docs/tables.md has the forms.

Whatever the inputs, the steps are the same: find the songs, read the tables' ratings, match each
rating to the song that it names, and else take the label from the song's folder.
"""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxmer.errors import FileError
from jaxmer.log import logger
from jaxmer.music.songs import CLASSES, CURVES, RATINGS, Segment, Song
from jaxmer.readers import ancillary, artists, audio, discovery, files, folders, tables
from jaxmer.readers.lyrics import lyric_files, synced
from jaxmer.readers.tables import curves, label_tables, labels, lyric_tables
from jaxmer.readers.tables.labels import Wanted

_COLUMNS: tables.Columns = {  # Of a table that rates recordings.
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
    "id": ("song_id", "id", *_COLUMNS["id"]),
    "artist": _COLUMNS["artist"],
    "title": ("song_title", "title", "track"),
    "split": ("split",),
}
_DEAM = re.compile(r"(?:static_annotations_averaged.*|valence|arousal|metadata_\d+)\.csv")

Found = Iterator[Song | FileError]


def read(root: Path, table: Path | None, wanted: Wanted, only: str = "") -> Found:
    """The songs at `root`, with the labels that `table`, their own table or their folders give.

    Args:
        root: A folder, a table of lyrics or of ratings, or a manifest.
        table: A table of ratings, or a folder of them.
        wanted: The labels to read.
        only: "lyrics" or "audio", to take each file of that kind as a song. By default, songs are
            found as `predict` finds them, with any of lyrics, a sheet and a recording.

    Returns:
        Songs whose `lines` are their labelled segments, of which there is at least one, and an
        error for each file, row or label that gives no song. Only lyrics alone have been parsed:
        the lines of any other song are rows of a table, or one segment for all of it.

    Raises:
        FileError: For a fault in a table, since a table is the whole dataset.
    """
    if only == "lyrics":
        rated = label_tables.read_songs(table, ("id",), wanted) if table else []
        return _join(list(_find_lyrics(root, table, wanted)), rated, root, only)
    if not only and (root.is_dir() or table or wanted.target != CURVES):
        found = list(_whole_recordings(discovery.find([root])))
        if not any(isinstance(each, tables.MissingColumn) for each in found):
            songs = [each for each in found if isinstance(each, Song)]
            own = not (table or root.is_dir() or wanted.column) and wanted.target == CLASSES
            own = own and (not songs or any(song.has(CLASSES) for song in songs))
            return _join(found, [] if own else _ratings(root, table, wanted), root, "song")
    if audio.is_audio(root) and not root.is_dir():
        detail = "give a folder with a subfolder for each class, or a table"
        raise FileError(root, "no labels", detail)
    return _with_lyrics(_recordings(root, _ratings(root, table, wanted)))


def read_rated(folder: Path) -> Found:
    """The recordings of a folder, with valence and arousal both as a whole and over time."""
    whole, moving = (
        {labels.plain(song.id): song for song in _read_tables(folder, folder, Wanted(target))}
        for target in (RATINGS, CURVES)
    )
    if not (whole or moving):
        raise _no_table(folder, RATINGS)
    for name, song in moving.items():
        whole[name] = dataclasses.replace(whole.get(name, song), curve=song.curve)
    return _recordings(folder, list(whole.values()))


def _find_lyrics(root: Path, table: Path | None, wanted: Wanted) -> Found:
    """The words in each file. Unless `table` labels them, tables hold their own labels."""
    if table:
        own = []
    elif root.is_dir():
        own = list(filter(files.is_table, files.walk(root)))
    elif not files.is_table(root) and synced.is_synced(files.read_text(root)):
        detail = "give a folder of lyrics, and a table as --config.data.labels"
        raise FileError(root, "no labels", detail)
    else:
        own = [root]
    for file in own:
        for song in label_tables.read_songs(
            file, ("text",), wanted, split_by_name=file != root, wordless=True
        ):
            try:
                words = lyric_files.words_of_rows(lyric_tables.rows_of(song, file))
                yield dataclasses.replace(words, files=(file,))
            except FileError as error:
                yield error
    passed = {file.resolve() for file in ([table] if table else own)}

    def read_file(file: Path) -> list[Song]:
        if file.resolve() in passed:
            return []
        if ancillary.is_ancillary(file):
            raise FileError(file, "not a song")
        return lyric_files.read_lyrics(file)

    yield from files.read_each(root, read_file)


def _recordings(root: Path, rated: Sequence[Song]) -> Found:
    """Each audio file under the folder of `root`, or named by a rating, with its labels."""
    folder = root if root.is_dir() else root.parent
    named = filter(files.exists, (folder / song.id.replace("\\", "/") for song in rated))
    sounds = dict.fromkeys([*filter(audio.is_audio, files.walk(folder)), *named])
    found = [Song(str(file), files=(file,), audio=file, source=str(file)) for file in sounds]
    return _join(found, rated, folder, "audio")


def _with_lyrics(songs: Found) -> Found:
    """Gives each recording the lyric file beside it, a timed one if it has several."""
    found = list(songs)
    beside = discovery.beside(song.files[0] for song in found if isinstance(song, Song))
    for song in found:
        if isinstance(song, Song):
            texts = (f for f in beside[song.files[0]] if f.suffix.lower() in files.LYRIC_SUFFIXES)
            text = min(texts, key=lambda file: file.suffix.lower() == ".txt", default=None)
            song = dataclasses.replace(song, lyrics=text)
        yield song


def _whole_recordings(found: Iterable[Song | FileError]) -> Found:
    """Labels name files, so an album in one file is one song."""
    for _, run in itertools.groupby(found, lambda s: isinstance(s, Song) and s.span and s.files):
        first, *others = run
        if isinstance(first, Song) and first.span:
            logger.warning("%s: its cue sheet is not used; it is read as one song.", first.source)
            name = first.id.rpartition(" #")[0]
            yield dataclasses.replace(first, id=name, title=first.album, span=None)
        else:
            yield from (first, *others)


def _join(found: Sequence[Song | FileError], rated: Sequence[Song], root: Path, kind: str) -> Found:
    """Labels songs by the ratings that name them, or with no ratings, by their folders.

    Recordings come in the order of their ratings and under those names, and one that has no rating
    is left out. Other songs come as they were found.
    """
    index = _Index(root if root.is_dir() else root.parent, found if rated else ())
    ratings = collections.defaultdict(list)
    unmatched = []
    for rating in rated:
        matches = index.find(rating)
        if kind != "lyrics":  # Each file of one lyric is labelled, and copies are dropped later.
            matches = [song for song in matches if _same_artist(song, rating)] or matches
        if not matches or (len(matches) > 1 and kind != "lyrics"):
            reason = "several songs have this name" if matches else f"no {kind} for this label"
            unmatched.append((rating, reason))
        elif kind == "audio":
            song = matches[0]
            yield dataclasses.replace(
                rating, files=song.files, audio=song.audio, source=song.source
            )
        else:
            for song in matches:
                ratings[id(song)].append(rating)
    used = set()
    for each in () if kind == "audio" and rated else found:
        if isinstance(each, FileError):
            yield each
        elif match := _by_artist(ratings[id(each)], each):
            used.add(id(match))
            yield _labelled(_placed(each, root, kind, by_folder=False), match)
        else:
            yield _placed(each, root, kind, by_folder=not rated)
    passed = {id(r): r for rows in ratings.values() for r in rows if id(r) not in used}
    unmatched += [(rating, f"no {kind} for this label") for rating in passed.values()]
    yield from (FileError(r.lines[0].source, reason, repr(r.id)) for r, reason in unmatched)


class _Index:
    """Finds the songs that a row names: by a path or name, with or without its suffix, or title."""

    def __init__(self, root: Path, found: Iterable[Song | FileError]) -> None:
        self._root = root
        self._songs: dict[tuple[str, object], dict[int, Song]] = collections.defaultdict(dict)
        for song in found:
            for key in self._keys(song) if isinstance(song, Song) else ():
                self._songs[key][id(song)] = song  # type: ignore[assignment]

    def _keys(self, song: Song) -> Iterator[tuple[str, object]]:
        yield from (("row", song.source), ("title", _plain(song.title)))
        yield ("id", song.id) if song.files else ("name", _plain(song.id))
        for file in song.files or [Path(song.path)]:
            place = file.relative_to(self._root) if file.is_relative_to(self._root) else file
            stem = file.stem if song.files else song.id  # A songbook's songs go by their titles.
            yield "file", file
            for name in (place.as_posix(), (place.parent / stem).as_posix(), file.name, stem):
                yield "name", _plain(name)
            if file.stem.isdecimal():  # A spreadsheet drops the zeros of 007.
                yield "number", file.stem.lstrip("0")

    def find(self, rating: Song) -> list[Song]:
        """Those that the most exact of these ways finds."""
        keys = [
            ("row", rating.lines[0].source),
            ("id", rating.id),
            ("file", self._root / rating.id.replace("\\", "/")),
            ("name", _plain(rating.id)),
            ("number", labels.plain(rating.id).lstrip("0")),
            ("title", _plain(rating.id)),
        ]
        return next((list(self._songs[key].values()) for key in keys if key in self._songs), [])


def _plain(name: str) -> str:
    return folders.plain_name(name).replace("\\", "/").removeprefix("./")


def _same_artist(one: Song, other: Song) -> bool:
    return artists.artist_key(one.artist) == artists.artist_key(other.artist)


def _by_artist(namesakes: Sequence[Song], song: Song) -> Song | None:
    """Of the ratings that name a song, its own."""
    if len(namesakes) < 2:
        return namesakes[0] if namesakes else None
    same = [each for each in namesakes if _same_artist(each, song)]
    if not artists.artist_key(song.artist) or len(same) > 1:
        detail = f"{namesakes[1].id!r}, with another artist, split or spelling"
        raise FileError(namesakes[1].lines[0].source, "id occurs twice", detail)
    return same[0] if same else None


def _placed(song: Song, root: Path, kind: str, *, by_folder: bool) -> Song:
    """Names a song by its place under `root`, where its folders may give its label and split.

    They may be `happy/song.lrc`, `train/happy/song.lrc` or `happy/train/song.lrc`.
    """
    if song.in_table or (kind == "lyrics" and not by_folder):
        return song
    lines = song.lines or (Segment(source=song.source),)
    if not root.is_dir():  # A manifest's label counts only if no other table was asked for.
        return dataclasses.replace(
            song, lines=lines if by_folder else (Segment(source=song.source),)
        )
    file = song.files[0] if song.files else Path(song.path)
    place = file.relative_to(root)
    names = [name.casefold() for name in place.parts[:-1]] if by_folder else []
    label = next((name for name in names if name not in labels.SPLITS), "")
    return dataclasses.replace(
        song,
        id=(place.parent / (file.stem if song.files else song.id)).as_posix(),
        lines=tuple(dataclasses.replace(line, label=label, source=str(file)) for line in lines),
        split=next((labels.SPLITS[name] for name in names if name in labels.SPLITS), ""),
    )


def _labelled(song: Song, rating: Song) -> Song | FileError:
    """A song that has its words has the rating on their lines; any other takes its segments."""
    try:
        lines = lyric_tables.label_lines(song.lines, rating) if song.path else rating.lines
    except FileError as error:
        if not song.in_table:
            raise
        return error
    artist, split = rating.artist or song.artist, rating.split or song.split
    return dataclasses.replace(song, lines=lines, artist=artist, split=split, curve=rating.curve)


def _ratings(root: Path, table: Path | None, wanted: Wanted) -> list[Song]:
    """What tables say of the songs at `root`. Only classes can do without: they have folders."""
    rated = _read_tables(table or root, root, wanted)
    if not rated and wanted.target != CLASSES:
        raise _no_table(table or root, wanted.target)
    return rated


def _no_table(place: Path, target: str) -> FileError:
    columns = {RATINGS: "valence and arousal", CURVES: "time, valence and arousal"}
    detail = f"expected a table with the columns id, {columns.get(target, 'and labels')}"
    return tables.MissingColumn(place, "no table of labels", detail)


def _read_tables(source: Path, root: Path, wanted: Wanted) -> list[Song]:
    """The rows of a table; or of a folder's own tables, and of DEAM's at any depth.

    Artists and splits may come from other tables: those beside `source`, and those of `root`.
    """
    rated: list[Song] = []
    for file in _tables_in(source):
        try:
            rated += _read_table(file, wanted, {song.id for song in rated}, file != source)
        except tables.MissingColumn:
            if file == source:
                raise
    if rated and not any(song.artist for song in rated):
        places = [path if path.is_dir() else path.parent for path in (source, root)]
        others = dict.fromkeys(file for place in places for file in _tables_in(place))
        rated = _with_artists(rated, others, splits=wanted.target == CURVES)
    return rated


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
        table = tables.open_table(file, {**_COLUMNS, **curves.TIMES}, ("id",), ragged=True)
        if wanted.target == CURVES and (curves.is_over_time(table) or not in_folder):
            return [
                Song(name, (Segment(source=str(file)),), curve=curve)
                for name, curve in curves.read(file, _COLUMNS).items()
                if name not in seen  # DEAM's two files each lead to both.
            ]
        if wanted.target == CURVES or curves.is_over_time(table):
            detail = f"it rates moments; set --config.data.target={CURVES}"
            raise tables.MissingColumn(file, "no ratings of whole clips", detail)
        by_rater = "rater" in table.present
    else:
        by_rater = False
    songs = label_tables.read_songs(
        file, ("id",), wanted, columns=_COLUMNS, split_by_name=in_folder
    )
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
