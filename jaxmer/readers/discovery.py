"""Finds songs: files with one stem in one folder, the rows of a manifest, or a table of lyrics."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.log import logger
from jaxmer.music.songs import Segment, Song
from jaxmer.readers import ancillary, audio, files, folders, tables
from jaxmer.readers.audio import cues
from jaxmer.readers.tables import label_tables, labels

_NO_SONG = "with no song in it"
_FILES = ("audio", "sheet", "lyrics")
_PATH = re.compile(r"[\w.:/\\-]{0,255}[/\\][\w.-]+")
_COLUMNS = label_tables.COLUMNS
_RECORDING = ("audio", "audio_path", "audio_file")
_MANIFEST: tables.Columns = {
    "id": ("id", "song_id", "track_id", "song", "track", "name", *_COLUMNS["title"]),
    "audio": (*_RECORDING, "path", "file", "filename"),
    "recording": _RECORDING,  # The headings under which any cell is meant as a recording.
    "lyrics": ("lyrics", "lyrics_path", "lyrics_file", "lrc"),
    "sheet": ("sheet", "sheet_path", "sheet_file", "chord_sheet"),
    "text": ("text", "lyric_line", "lyrics_line", "line"),
    **{name: _COLUMNS[name] for name in ("start", "label", "artist", "title", "album", "split")},
}
_ROWS = {
    **_COLUMNS,
    "id": (*_MANIFEST["audio"], *_COLUMNS["id"]),
    "name": _COLUMNS["id"],  # The id of a row that has no recording.
    "audio": _MANIFEST["audio"],
    "text": (*_COLUMNS["text"], "lrc"),
}


def find(paths: Sequence[Path | Song]) -> Iterator[Song | FileError]:
    """Finds songs, one folder at a time, without decoding any recording.

    Args:
        paths: Files, folders, tables and songs in memory.

    Returns:
        Each song, and an error in place of each table, row or folder that gives none.
    """
    given: list[Path] = []
    for number, song in enumerate(paths, 1):
        if not isinstance(song, Song):
            given.append(song)
            continue
        yield from _find(given)
        given = []
        title = files.without_surrogates(song.title or "")
        name = song.id or title or f"song {number}"
        if song.id and song.in_memory:  # Its id has kept it from being checked.
            Song(audio=song.audio, rate=song.rate)
        artist, source = song.artist or "", song.source or name
        yield dataclasses.replace(song, id=name, title=title, artist=artist, source=source)
    yield from _find(given)


def has_audio(song: Song) -> bool:
    """Whether a found song has a recording, in memory or among its files."""
    return song.audio is not None or any(map(audio.is_audio, song.files))


def beside(recordings: Iterable[Path]) -> dict[Path, list[Path]]:
    """For each recording, the lyric files and sheets of its song that lie in its folder."""
    found: dict[Path, list[Path]] = {recording: [] for recording in recordings}
    for folder in {recording.parent for recording in found}:
        listing = next(files.listings(folder))
        known = (name for name in listing.names if name.lower().endswith(files.SONG_SUFFIXES))
        for group in folders.songs(folder, known):
            paths = [folder / name for name in group] if len(group) > 1 else []
            for recording in found.keys() & paths:
                texts = itertools.filterfalse(audio.is_audio, paths)
                found[recording] = [
                    t for t in texts if not ancillary.is_ancillary(t, by_name=False)
                ]
    return found


def with_lyrics(songs: Sequence[Path | Song]) -> list[Path | Song]:
    """What to `find` for alignment, which has no use for a recording alone.

    One recording and one text are a song, whatever their names. Any other recording that is named
    without its lyrics has those that lie beside it.
    """
    named = [song for song in songs if isinstance(song, Path) and not song.is_dir()]
    sounds = list(filter(audio.is_audio, named))
    if len(songs) == 2 and len(sounds) == 1:
        (sound,), (text,) = sounds, [song for song in songs if song not in sounds]
        song = Song(str(sound.with_suffix("")), files=(sound,), source=str(sound))
        if isinstance(text, Song):
            if not has_audio(text):
                return [dataclasses.replace(text, id=song.id, files=song.files, source=song.source)]
        elif text in named and not cues.is_sheet(text) and str(text.with_suffix("")) != song.id:
            return [dataclasses.replace(song, files=(sound, text))]
    unnamed = filter(set(named).isdisjoint, beside(sounds).values())
    return [*songs, *itertools.chain.from_iterable(unnamed)]


def _find(paths: Sequence[Path]) -> Iterator[Song | FileError]:
    paths = list({path.absolute(): path for path in paths}.values())
    yield from _named([path for path in paths if not path.is_dir()])
    for root in filter(Path.is_dir, paths):
        passed: collections.Counter[str] = collections.Counter()
        empty = True
        for listing in files.listings(root):
            for song in _listed(listing, passed):
                empty = False
                yield song
        if passed.total():
            kinds = ", ".join(f"{count:,} {kind}" for kind, count in (+passed).most_common())
            logger.info("%s: passed over %s: %s.", root, f"{passed.total():,}", kinds)
        if empty:
            detail = "expected audio, lyrics or sheets; name a table itself"
            yield FileError(root, "no songs", detail)


def _named(paths: Sequence[Path]) -> Iterator[Song | FileError]:
    """A file that is named is read whatever it is called, and no file beside it is."""
    paths, sheets, errors = cues.among(paths)
    yield from errors
    by_folder: dict[Path, dict[str, Path]] = collections.defaultdict(dict)
    for path in paths:
        by_folder[path.parent.absolute()][path.name] = path
    groups = [
        [named[name] for name in group]
        for folder, named in by_folder.items()
        for group in folders.songs(folder, named)
    ]
    order = {path: number for number, path in enumerate(paths)}
    unnamed = beside(group[0] for group in groups if all(map(audio.is_audio, group)))
    for group in sorted(groups, key=lambda group: order[group[0]]):
        alone = _lone_tables(group)
        if own := [file for file in group if file not in alone]:
            advice = "lies beside it and is not used; name it too, or name the folder"
            warnings = tuple(f"{file} {advice}" for file in unnamed.get(own[0], ()))
            yield from _tracks(own, sheets[own[0].parent.absolute()], warnings)
        for table in alone:
            try:
                with files.reading(table):
                    songs = list(read_table(table))
                yield from songs
            except FileError as error:
                yield error


def _listed(listing: files.Listing, passed: collections.Counter[str]) -> Iterator[Song | FileError]:
    """The songs of one folder. What is passed over is counted in `passed`, by its kind."""
    if listing.error:
        yield FileError(listing.folder, (listing.error.strerror or "cannot be read").lower())
    passed["hidden"] += listing.hidden
    known, sheets = [], cues.Albums(listing.folder, listing.names)
    for name in listing.names:
        suffix = folders.split_name(name)[1]
        if not suffix or suffix in files.SONG_SUFFIXES or suffix in files.TABLE_SUFFIXES:
            known.append(name)
        elif not sheets.recordings.get(name):
            passed[suffix if re.fullmatch(r"\.\w{1,12}", suffix) else "other"] += 1
    in_album = any(name.lower().endswith(files.AUDIO_SUFFIXES) for name in known)
    for names in folders.songs(listing.folder, known):
        group = [listing.folder / name for name in names]
        alone, by_name, song = _lone_tables(group), not any(map(audio.is_audio, group)), []
        for file in group:
            if file in alone:
                passed[file.suffix.lower()] += 1
            elif ancillary.is_ancillary(file, by_name=by_name, in_album=in_album):
                kind = next((kind for kind in passed if kind.startswith(_NO_SONG)), None)
                passed[kind or f"{_NO_SONG} (such as {file.name})"] += 1
            else:
                song.append(file)
        if song:
            yield from _tracks(song, sheets)


def _lone_tables(group: Sequence[Path]) -> list[Path]:
    """A table beside audio of its stem is that song's lyrics. Any other lists songs of its own."""
    return [] if any(map(audio.is_audio, group)) else list(filter(files.is_table, group))


def _tracks(own: Sequence[Path], sheets: cues.Albums, warnings: tuple[str, ...] = ()) -> list[Song]:
    """The song of these files, or each track of an album. A bad cue sheet costs only the split."""
    source = str(own[0])
    name = source.removesuffix(own[0].suffix)
    song = Song(name, files=tuple(own), source=source, warnings=warnings)
    recording = next(filter(audio.is_audio, own), None)
    try:
        with files.reading(song.source):
            tracks = sheets.tracks(recording) if recording else []
    except FileError as error:
        return [dataclasses.replace(song, warnings=(*warnings, str(error)))]
    split = cues.is_split(tracks)
    return [
        dataclasses.replace(
            song,
            id=f"{song.id} #{track.number:02}" if split else song.id,
            title=track.title or (f"Track {track.number:02}" if split else ""),
            artist=track.artist,
            album=track.album,
            warnings=(*warnings, *track.warnings),
            span=(track.start, track.end) if split else None,
        )
        for track in tracks
    ] or [song]


def read_table(path: Path) -> Iterator[Song | FileError]:
    """A manifest has a row for each song. Any other table may have a row for each line.

    Both name files relative to themselves, and a cell of lyrics holds a file's name or the words.
    """
    records = _file_rows(path)
    lyrics = [cells["lyrics"] for _, cells in records if cells["lyrics"]]
    has_words = 2 * sum(_names_a_file(path, cell) for cell in lyrics) < len(lyrics)
    has_words = has_words or not records or any(cells["text"] for _, cells in records)
    if not (has_words or any(cells["start"] for _, cells in records)):
        yield from _read_manifest(path, records)
        return
    rows = {f"{path}:{number}": cells for number, cells in records}
    needed = ("text",) if has_words else ("id", "start")
    for song in label_tables.read_songs(path, needed, columns=_ROWS, one_song=None, wordless=True):
        first = song.lines[0]
        cells = rows.get(first.source) or dict.fromkeys(_MANIFEST, "")
        sound = cells["recording"] or cells["audio"] or song.id
        sound = sound if cells["recording"] or audio.is_audio(Path(sound)) else ""
        words = label_tables.as_lyrics(song, path)
        if named := cells["lyrics"] if _names_a_file(path, cells["lyrics"]) else "":
            blank = tuple(dataclasses.replace(row, text="") for row in words.lines)
            words = words if cells["text"] else dataclasses.replace(words, lines=blank)
        own = _beside_table(path, [sound, cells["sheet"], named])
        yield dataclasses.replace(words, files=(path, *own), source=first.source)


def _read_manifest(path: Path, records: Sequence[tables.Record]) -> Iterator[Song | FileError]:
    keys = []
    for _, cells in records:
        file = next((cells[kind].replace("\\", "/") for kind in _FILES if cells[kind]), "")
        keys.append((" ".join(cells["id"].split()) or file, cells["artist"], cells["album"]))
    ids = label_tables.distinct_ids(keys)
    seen: dict[tuple[str, str, str], int] = {}
    for key, (number, cells) in zip(keys, records, strict=True):
        source = f"{path}:{number}"
        has_words = cells["lyrics"] and not _names_a_file(path, cells["lyrics"])
        words = cells.pop("lyrics") if has_words else ""
        row = Segment(words, label=labels.read_label(cells["label"]), source=source)
        named = _beside_table(path, [cells.get(kind, "") for kind in _FILES])
        if (named or words) and seen.setdefault(key, number) != number:
            detail = f"{key[0]!r} is also on line {seen[key]}"
            yield FileError(path, "id occurs twice", detail, line=number)
        else:
            song = Song(
                ids[key],
                (row,),
                files=(path, *named) if words else named,
                path=str(path) if words else "",
                artist=cells["artist"],
                split=labels.read_split(cells["split"], path, number),
                source=source,
                title=cells["title"],
                album=cells["album"],
            )
            lacking = files.NoInput(song, "no files", "give audio, lyrics or a sheet")
            yield song if named or words else lacking


def _file_rows(path: Path) -> list[tables.Record]:
    """The table's rows, if it has a column that may name files."""
    for required in [*(("id", kind) for kind in _FILES), *((kind,) for kind in _FILES)]:
        try:
            records = tables.read_table(path, _MANIFEST, required)
        except tables.MissingColumn:
            continue
        if not records:
            raise FileError(path, "no rows below the header")
        return records
    return []


def _names_a_file(table: Path, cell: str) -> bool:
    """Whether a cell of lyrics is a path, though perhaps a mistyped one, and not the words."""
    if "\n" in cell:
        return False
    known = cell.lower().endswith((*files.SONG_SUFFIXES, *files.TABLE_SUFFIXES))
    return known or bool(_PATH.fullmatch(cell)) or files.exists(table.parent / cell)


def _beside_table(table: Path, cells: Iterable[str]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(table.parent / cell.replace("\\", "/") for cell in cells if cell))
