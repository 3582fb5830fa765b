"""Finds a user's songs and labels them, from tables or class folders. docs/tables.md has the forms.

Whatever the inputs, the steps are the same: find the songs, read the tables' ratings, match each
rating to the song that it names, and else take the label from the song's folder.
"""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.log import logger
from jaxmer.music.songs import CLASSES, CURVES, Segment, Song
from jaxmer.readers import ancillary, artists, audio, discovery, files, folders, tables
from jaxmer.readers.lyrics import lyric_files, synced
from jaxmer.readers.tables import label_tables, labels, ratings
from jaxmer.readers.tables.labels import Wanted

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
            return _join(found, [] if own else ratings.read(root, table, wanted), root, "song")
    if audio.is_audio(root) and not root.is_dir():
        detail = "give a folder with a subfolder for each class, or a table"
        raise FileError(root, "no labels", detail)
    return _with_lyrics(recordings(root, ratings.read(root, table, wanted)))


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
                words = lyric_files.words_of_rows(label_tables.as_lyrics(song, file))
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


def recordings(root: Path, rated: Sequence[Song]) -> Found:
    """Each audio file under the folder of `root`, or named by a rating, with its labels."""
    folder = root if root.is_dir() else root.parent
    named = filter(files.exists, (folder / song.id.replace("\\", "/") for song in rated))
    sounds = dict.fromkeys([*filter(audio.is_audio, files.walk(folder)), *named])
    found = [Song(str(file), files=(file,), audio=file, source=str(file)) for file in sounds]
    return _join(found, rated, folder, "audio")


def _with_lyrics(songs: Found) -> Found:
    """Gives each recording the lyric file and sheet beside it. Of several, timed lyrics count."""
    found = list(songs)
    beside = discovery.beside(song.files[0] for song in found if isinstance(song, Song))
    for song in found:
        if isinstance(song, Song):
            texts = (f for f in beside[song.files[0]] if f.suffix.lower() in files.LYRIC_SUFFIXES)
            text = min(texts, key=lambda file: file.suffix.lower() == ".txt", default=None)
            sheets = (f for f in beside[song.files[0]] if f.suffix.lower() in files.SHEET_SUFFIXES)
            sheet = next((file for file in sheets if file != text), None)
            song = dataclasses.replace(song, lyrics=text, sheet=sheet)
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
    uses = collections.Counter(_plain(rating.id) for rating in rated)
    own: dict[int, Song] = {}
    unmatched: list[FileError] = []
    for rating in rated:
        place, name = rating.lines[0].source, repr(rating.id)
        matches = index.find(rating, by_artist=uses[_plain(rating.id)] > 1)
        if not matches:
            unmatched.append(files.NoInput(rating, f"no {kind} for this label", name))
        elif matches[1:] and kind != "lyrics":  # The copies of a lyric are dropped later.
            unmatched.append(FileError(place, "several songs have this name", name))
        elif kind == "audio":
            yield dataclasses.replace(rating, files=matches[0].files, audio=matches[0].audio)
        elif any(own.setdefault(id(song), rating) is not rating for song in matches):
            detail = f"{name}, with another artist, split or spelling"
            raise FileError(place, "id occurs twice", detail)
    for each in () if kind == "audio" and rated else found:
        if isinstance(each, FileError):
            yield each
        else:
            song = _placed(each, root, kind, by_folder=not rated)
            yield _labelled(song, own[id(each)]) if id(each) in own else song
    yield from unmatched


class _Index:
    """Finds the songs that a row names: by a path or name, with or without its suffix, or title."""

    def __init__(self, root: Path, found: Iterable[Song | FileError]) -> None:
        self._root = root
        self._songs: dict[tuple[str, object], dict[int, Song]] = collections.defaultdict(dict)
        for song in found:
            if isinstance(song, Song):
                for key in self._keys(song):
                    self._songs[key][id(song)] = song

    def _keys(self, song: Song) -> Iterator[tuple[str, object]]:
        yield from (("row", song.source), ("title", _plain(song.title)))
        yield ("id", song.id) if song.files else ("name", _plain(song.id))
        for file in song.files or [Path(song.path)]:
            place = file.relative_to(self._root) if file.is_relative_to(self._root) else file
            stem = file.stem if song.files else song.id  # A songbook's songs go by their titles.
            yield "file", file
            for name in (place.as_posix(), (place.parent / stem).as_posix(), file.name, stem):
                yield "name", _plain(name)
            if file.stem.endswith(".low"):  # MTG-Jamendo's small MP3s share the others' tables.
                yield "name", _plain(place.with_stem(file.stem.removesuffix(".low")).as_posix())
            if file.stem.isdecimal():  # A spreadsheet drops the zeros of 007.
                yield "number", file.stem.lstrip("0")

    def find(self, rating: Song, *, by_artist: bool) -> list[Song]:
        """Those that the most exact way finds; if `by_artist`, none that is another artist's."""
        allowed = ("", artists.artist_key(rating.artist))
        keys = [
            ("row", rating.lines[0].source),
            ("id", rating.id),
            ("file", self._root / rating.id.replace("\\", "/")),
            ("name", _plain(rating.id)),
            ("number", labels.plain(rating.id).lstrip("0")),
            ("title", _plain(rating.id)),
        ]
        for key in keys:
            songs = self._songs.get(key, {}).values()
            if kept := [
                s for s in songs if not by_artist or artists.artist_key(s.artist) in allowed
            ]:
                return kept
        return []


def _plain(name: str) -> str:
    return folders.plain_name(name).replace("\\", "/").removeprefix("./")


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
        split=labels.split_among(names),
    )


def _labelled(song: Song, rating: Song) -> Song | FileError:
    """A song that has its words has the rating on their lines; any other takes its segments."""
    try:
        lines = label_lines(song.lines, rating) if song.path else rating.lines
    except FileError as error:
        if not song.in_table:
            raise
        return error
    artist, split = rating.artist or song.artist, rating.split or song.split
    return dataclasses.replace(song, lines=lines, artist=artist, split=split, curve=rating.curve)


def whole_rating(song: Song) -> Segment | None:
    """The one segment that rates all of the song, unless its segments have times."""
    whole = [segment for segment in song.lines if segment.start is None]
    rated = [segment for segment in whole if any(segment.rating)] or whole
    if clash := [segment for segment in rated if segment.rating != rated[0].rating]:
        detail = f"{song.id!r}; give each a start and an end"
        raise FileError(clash[0].source, "two labels for one song", detail)
    return rated[0] if rated else None


def label_lines(lines: Sequence[Segment], song: Song) -> tuple[Segment, ...]:
    """Gives all lines the song's label, or each line that of the segment in which it is centred."""
    whole, rows = whole_rating(song), {row.source: row for row in song.lines if song.is_timed}

    def labelled(line: Segment) -> Segment:
        middle = ((line.start or 0) + (line.end or 0)) / 2
        around = (s for s in song.lines if line.end and (s.start or 0) <= middle <= (s.end or 0))
        if not (segment := whole or rows.get(line.source) or next(around, None)):
            return line
        return dataclasses.replace(
            line,
            label=segment.label,
            labels=segment.labels,
            values=segment.values,
            source=segment.source,
        )

    return tuple(map(labelled, lines))


def lyrics_of(song: Song) -> Iterator[Song]:
    """The `lyrics` that a corpus gives a song, as a file or as plain words, with its labels."""
    if isinstance(song.lyrics, Path):
        with files.reading(song.lyrics):
            texts = lyric_files.read_lyrics(song.lyrics)
    else:
        texts = [Song(song.id, (Segment(song.lyrics),))] if song.lyrics else []
    for text in texts:
        lines = label_lines(text.lines, song)
        about = song.title, song.artist, text.duration, song.split
        yield Song(song.id, lines, *about, columns=song.columns)
