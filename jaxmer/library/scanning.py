"""Walks a library once, and tells a plan what the disk holds.

Sizes and times say that files are as they were. Where these differ, the words, the chords and a
fingerprint of the sound say whether anything that is scored has changed.
"""

import dataclasses
import functools
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jaxmer import storage
from jaxmer.datasets import songs as song_loader
from jaxmer.datasets import spelling
from jaxmer.errors import FileError
from jaxmer.library import plans
from jaxmer.library.layout import Shard
from jaxmer.library.plans import Absence, Scoring
from jaxmer.library.store import Ledger, SourceFiles, Store
from jaxmer.migrations import catalogues as migrations
from jaxmer.music.songs import Song
from jaxmer.readers import audio, discovery
from jaxmer.version import __version__

_PACKED = ("id", "title", "artist", "album", "source", "span", "warnings")


def in_shard(entry: Song | FileError, shard: Shard) -> bool:
    """Depends on the song's name alone, so that added songs move no other to another shard."""
    name = Path(entry.id).name if isinstance(entry, Song) else str(entry)
    return zlib.crc32(name.encode(errors="replace")) % shard.parts == shard.part


def stamp(entry: Song) -> str:
    """A digest of all that is known of an entry without opening it; empty if a file is missing.

    Some taggers keep a file's size and time of modification. They cannot keep its `ctime`. The
    version is part of it, since a new release may read the same file otherwise.
    """
    facts: list[Any] = [__version__, entry.title, entry.artist, entry.album]
    facts += [entry.lyrics or "", entry.span]
    if entry.in_table:
        facts += [entry.title, [(x.text, x.start, x.end) for x in entry.lines]]
    try:
        for file in entry.own_files:
            status = os.stat(file)
            facts += [file.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    except (OSError, ValueError):
        return ""
    return storage.digest([*facts, entry.warnings])


class Scan(Ledger):
    """The entries that lie under a run's paths. Those of its shard are in the ledger.

    Attributes:
        paths: The absolute paths that the run was given.
        store: What is known of them from earlier runs. The caller sets it.
        scoring: How they are to be scored. The caller sets it.
        reached: The roots that gave songs, for any shard.
        count: How many entries there are, in all shards.
        first: The key of the first.
        pending: How many of this shard's entries are not as the store has them.
        unchanged: How many songs are in the entries that `sources` leaves out.
        open: By key, each entry that `sources` has yielded and its songs, until the caller pops it.
    """

    store: Store
    scoring: Scoring

    def __init__(self, songs: Sequence[Path | Song], folder: Path) -> None:
        super().__init__()
        paths = [path for x in songs for path in (x.files if isinstance(x, Song) else [x])]
        self.paths = set(map(os.path.abspath, paths))
        self.reached: set[str] = set()
        self.count, self.first, self.pending, self.unchanged = 0, "", 0, 0
        self.open: dict[str, tuple[Song | FileError, list[Song]]] = {}
        self._given, self._home = songs, os.path.abspath(folder)
        self._folders = set(filter(os.path.isdir, self.paths))
        self._real = set(map(os.path.realpath, self.paths))
        self._unlisted: set[str] = set()
        self._held: list[Song | FileError] = []  # Errors, and the lyrics of tables.
        self._mount = functools.lru_cache(64)(self._find_mount)
        self._outermost = functools.lru_cache(64)(self._find_outermost)
        self._fingerprint = functools.lru_cache(1)(lambda path, _: audio.fingerprint(path))

    def walk(self, shard: Shard, outputs: storage.OutputFiles, *, every: bool) -> None:
        """Lists the library. Unless `every`, `sources` will leave out the entries that are current.

        Raises:
            FileError: If a song's file is one of `outputs`.
        """
        outputs.refuse(path for path in self._given if isinstance(path, Path))
        for entry in discovery.find(self._given):
            source = self._source(entry)
            self.count, self.first = self.count + 1, self.first or source.key
            if isinstance(entry, Song):
                outputs.refuse(entry.files)
                if source.stamp or source.kind == "table":
                    self.reached.add(source.root)
            elif os.path.isdir(entry.path) and not os.access(entry.path, os.R_OK):
                self._unlisted.add(source.files[0])
            if not in_shard(entry, shard):
                continue
            stored = self.store.entry(source.key)
            is_current = plans.is_current(stored, source, self.scoring)
            is_here = stored and not stored.provisional and stored.source.home == self._home
            is_settled = is_current and is_here and not every
            file = _main_file(source) if source.kind != "table" else ""
            if self.add(source.key, file, None if is_settled else self._packed(entry)):
                self.pending += not is_current
                self.unchanged += stored.songs if stored and is_settled else 0

    def entries(self) -> Iterator[Song | FileError]:
        """The entries that `walk` set aside for `sources`."""
        for value in self.values():
            if isinstance(value, int):
                yield self._held[value]
            else:
                value |= {name: tuple(x) for name, x in value.items() if isinstance(x, list)}
                yield Song(**value | {"files": tuple(map(Path, value["files"]))})

    def sources(self) -> Iterator[SourceFiles]:
        """Yields those entries as they are now, with their content unless they cannot be read."""
        for entry in self.entries():
            source, songs = self._source(entry), list[Song]()
            stored = self.store.entry(source.key)
            if stored and source.kind == "file" and isinstance(entry, Song):
                entry = _with_files(entry, stored.source.files)
                source = self._source(entry)
            if stored and plans.is_current(stored, source, self.scoring):
                source = stored.source._replace(home=self._home)
            elif isinstance(entry, Song):
                source, songs = self._read(entry, source)
            if source.content and (not stored or stored.provisional or not stored.source.content):
                folder = plans.subfolder(source, source.root)
                self.add_arrival(source.key, source.content, folder)
            self.open[source.key] = entry, songs
            yield source

    def within(self, file: str) -> str:
        """The outermost of the run's folders that holds a file, if any does."""
        return self._outermost(os.path.dirname(file))

    def absence(self, source: SourceFiles) -> Absence:
        """Looks for a stored entry that the run did not find."""
        file, is_row = source.files[0], source.kind == "table"
        if self._unlisted and not self._unlisted.isdisjoint(map(str, Path(file).parents)):
            return Absence()
        is_passed_over = source.kind == "folder" or self.has(_main_file(source), "file")
        place, is_copied = source.root if is_row else file, False
        if source.home and source.home != self._home:
            copy = os.path.normpath(os.path.join(self._home, storage.relative(place, source.home)))
            is_copied = copy in self.paths or bool(self.within(copy))
        is_linked = os.path.realpath(source.root) in self._real and source.root not in self.paths
        return Absence(
            missing=is_missing(file),
            passed_over=is_passed_over and os.path.exists(file),
            root_missing=bool(source.root) and is_missing(source.root),
            folder_is_there=is_there(os.path.dirname(file)),
            out_of_reach=_is_unmounted(source.mount),
            superseded=bool(source.root) and (is_copied or is_linked),
        )

    def _packed(self, entry: Song | FileError) -> Any:
        """An entry as JSON; or if a table has put it in memory anyway, its place in `_held`."""
        if isinstance(entry, Song) and not entry.in_table:
            named = {name: getattr(entry, name) for name in _PACKED}
            return named | {"files": list(map(str, entry.files))}
        self._held.append(entry)
        return len(self._held) - 1

    def _source(self, entry: Song | FileError) -> SourceFiles:
        """An entry's place and stamp. A bad row of a table is an entry too."""
        if isinstance(entry, FileError):
            file = os.path.abspath(entry.path)
            root = self._outermost(file)
            key = storage.digest([file, str(entry).removeprefix(entry.path)])
            return SourceFiles(key, "folder" if root else "table", root or file, (file,))
        files = tuple(map(os.path.abspath, entry.files))
        folder = os.path.dirname(files[0])
        facts = files, self._mount(folder), self._home, stamp(entry)
        if entry.source != str(entry.files[0]):
            table = os.path.abspath(re.sub(r":\d+$", "", entry.source))
            return SourceFiles(
                storage.digest([entry.id, entry.artist, table]), "table", table, *facts
            )
        key, root = os.path.abspath(entry.id), self._outermost(folder)
        return SourceFiles(key, "folder" if root else "file", root or folder, *facts)

    def _read(self, entry: Song, source: SourceFiles) -> tuple[SourceFiles, list[Song]]:
        """Reads an entry without decoding it, and adds its checksums to `source`."""
        try:
            songs = song_loader.load(entry, decode=False)
            if recording := songs[0].recording:
                status = recording.stat()
                times = status.st_mtime_ns, status.st_ctime_ns
                key = storage.digest([status.st_ino, status.st_size, *times])
                sound = self.store.sound(key) or self._fingerprint(recording, key)
                source = source._replace(sound_stamp=key, sound=sound)
        except (FileError, OSError):
            return source, []  # Scoring it gives the error.
        source = source._replace(content=_checksum(source, songs))
        migrations.recognise(self.store, entry, songs, source)
        return source, songs

    def _find_outermost(self, folder: str) -> str:
        above = map(str, [*reversed(Path(folder).parents), folder])
        return next((place for place in above if place in self._folders), "")

    def _find_mount(self, folder: str) -> str:
        parent = os.path.dirname(folder)
        if parent == folder:
            return ""
        return folder if os.path.ismount(folder) or os.path.islink(folder) else self._mount(parent)


def _checksum(source: SourceFiles, songs: Sequence[Song]) -> str:
    """Of all that the model gets. What most songs lack comes last, so theirs is as in 0.3.0."""
    scored = [
        (
            [(line.text, line.start, line.end) for line in song.lines],
            [list(map(str, cast)) for cast in (*song.casts, *song.chords)],
        )
        for song in songs
    ]
    texts = [line.text for song in songs for line in song.lines]
    respelled = [new for text in texts if (new := spelling.restored(text)) != text]
    span = songs[0].span or ()
    return storage.digest([len(source.files), source.sound, scored, *span, *respelled])


def is_there(folder: str) -> bool:
    """Whether a folder can be read and holds anything. A mount point with no disk is empty."""
    try:
        with os.scandir(folder) as listing:
            return any(listing)
    except OSError:
        return False


def is_missing(file: str) -> bool:
    """A file that cannot be looked at, for want of permission or a network, is not missing."""
    try:
        os.stat(file)
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _is_unmounted(mount: str) -> bool:
    """Whether what was a mount point is one no longer, or a link to a folder leads nowhere."""
    if os.path.islink(mount):
        return not is_there(mount)
    return bool(mount) and not os.path.ismount(mount)


def _main_file(source: SourceFiles) -> str:
    return next((file for file in source.files if audio.is_audio(Path(file))), source.files[0])


def _with_files(entry: Song, stored: Sequence[str]) -> Song:
    """Naming one file of a catalogued song does not take the song's other files from it."""
    known = [entry.files[0].with_name(os.path.basename(f)) for f in stored if os.path.isfile(f)]
    files = tuple(dict.fromkeys([*known, *entry.files]))
    if files == entry.files:
        return entry
    return dataclasses.replace(entry, files=files, source=str(files[0]), warnings=())
