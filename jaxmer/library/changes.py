"""Tells whether a song has changed, and finds the scores of one that has only moved or been tagged.

Sizes and times say that files are as they were. Where these differ, the words, the chords and a
fingerprint of the sound say whether anything that is scored has changed.
"""

import dataclasses
import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxmer import storage
from jaxmer.datasets import pieces
from jaxmer.datasets.pieces import Piece
from jaxmer.errors import FileError
from jaxmer.inference.timelines import Record
from jaxmer.library import migration
from jaxmer.library.store import Source, Store, Stored
from jaxmer.readers import audio
from jaxmer.readers.catalogue import Entry


class Sources:
    """Says where each entry of one run was found.

    Attributes:
        paths: The absolute paths that the run was given.
        folders: Those that are folders.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = set(map(os.path.abspath, paths))
        self.folders = set(filter(os.path.isdir, self.paths))
        self._outermost = functools.lru_cache(64)(self._find_outermost)
        self._mount = functools.lru_cache(64)(self._find_mount)

    def of(self, entry: Entry | FileError) -> Source:
        """An entry's place and stamp. A bad row of a table is an entry too."""
        if isinstance(entry, FileError):
            file = os.path.abspath(entry.path)
            root = self._outermost(file)
            key = storage.digest([file, str(entry).removeprefix(entry.path)])
            return Source(key, "folder" if root else "table", root or file, (file,))
        files = tuple(map(os.path.abspath, entry.files))
        folder = os.path.dirname(files[0])
        mount, stamp = self._mount(folder), _stamp(entry)
        if entry.source != str(entry.files[0]):
            table = os.path.abspath(re.sub(r":\d+$", "", entry.source))
            key = storage.digest([entry.id, entry.artist, table])
            return Source(key, "table", table, files, mount, stamp)
        key, root = os.path.abspath(entry.id), self._outermost(folder)
        return Source(key, "folder" if root else "file", root or folder, files, mount, stamp)

    def _find_outermost(self, folder: str) -> str:
        above = map(str, [*reversed(Path(folder).parents), folder])
        return next((place for place in above if place in self.folders), "")

    def _find_mount(self, folder: str) -> str:
        parent = os.path.dirname(folder)
        if parent == folder:
            return ""
        return folder if os.path.ismount(folder) or os.path.islink(folder) else self._mount(parent)


def _stamp(entry: Entry) -> str:
    """Some taggers keep a file's size and time of modification. They cannot keep its `ctime`."""
    facts: list[Any] = [entry.title, entry.album]
    if entry.lyrics:
        facts += [entry.lyrics.title, [(x.text, x.start, x.end) for x in entry.lyrics.lines]]
    try:
        for file in entry.files[bool(entry.lyrics) :]:
            status = os.stat(file)
            facts += [file.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    except (OSError, ValueError):
        return ""
    return storage.digest(facts)


def is_current(stored: Stored | None, source: Source, model: str, vectors: int) -> bool:
    """Whether the store has an entry as it is now, scored by this model with these vectors."""
    return bool(
        stored
        and stored.source.content
        and (stored.source.stamp, stored.source.files) == (source.stamp, source.files)
        and stored.model == model
        and stored.vectors >= vectors
    )


def with_known_files(entry: Entry, source: Source, stored: Stored | None) -> Entry:
    """Naming one file of a catalogued song does not take the song's other files from it."""
    if not stored or source.kind != "file":
        return entry
    names = [os.path.basename(file) for file in stored.source.files if os.path.isfile(file)]
    known = [entry.files[0].with_name(name) for name in names]
    files = tuple(dict.fromkeys([*known, *entry.files]))
    if files == entry.files:
        return entry
    return dataclasses.replace(entry, files=files, source=str(files[0]), warnings=())


@dataclasses.dataclass(frozen=True)
class Examined:
    """An entry whose words and tags have been read.

    Attributes:
        source: With the digest of its content, unless it cannot be read.
        records: Its records with their vectors, if the store has the scores of that content.
        vectors: Which vectors those have; see `Stored`.
    """

    source: Source
    records: list[Record] | None = None
    vectors: int = 0


def examine(store: Store, entry: Entry, source: Source, vectors: int) -> Examined:
    """Reads an entry without decoding it, and looks in the store for its scores and vectors."""
    try:
        songs = pieces.read(entry, decode=False)
        source = _with_content(store, source, songs)
        migration.recognise(store, entry, songs, source.content)
    except (FileError, OSError):
        return Examined(source)  # Scoring it gives the error.
    twin = store.twin(source.content, vectors)
    if not twin:
        return Examined(source)
    records = store.records(twin.number, vectors=True)
    return Examined(source, list(map(_renamed, records, songs)), twin.vectors)


def _with_content(store: Store, source: Source, songs: Sequence[Piece]) -> Source:
    if recording := songs[0].recording:
        status = recording.stat()
        stamp = storage.digest(
            [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        )
        sound = store.sound(stamp) or audio.fingerprint(recording)
        source = source._replace(sound_stamp=stamp, sound=sound)
    scored = [
        (
            [(line.text, line.start, line.end) for line in song.lines],
            [list(map(str, cast)) for cast in (*song.casts, *song.chords)],
        )
        for song in songs
    ]
    return source._replace(content=storage.digest([len(source.files), source.sound, scored]))


def _renamed(record: Record, song: Piece) -> Record:
    """The scores of `record`, under the names and paths of `song`."""
    old, new = (os.path.splitext(path)[0] + "." for path in (record["path"], song.path))
    mention = re.compile(rf"(?<!\S){re.escape(old)}")
    warnings = [mention.sub(lambda _: new, warning) for warning in record["warnings"]]
    return record | {
        "id": song.entry.id,
        "path": song.path,
        "audio": record["audio"] and str(song.recording),
        "title": song.title or None,
        "artist": song.artist or None,
        "album": song.album or None,
        "warnings": warnings,
    }
