"""Decides which of the entries that a run did not find have been deleted or moved.

Scores take hours to make, so an entry is dropped only where its absence is certain. One on a disk
that is not mounted, in a folder that cannot be read, or outside the run's paths stays.
"""

import collections
import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from jaxmer.library.changes import Sources
from jaxmer.library.store import Source, Store, Stored

UNSEEN = "number NOT IN (SELECT entry FROM seen)"
"""Selects the entries that are not in the temporary table in which a run lists those it found."""


class _Moves(NamedTuple):
    """Places of which at least half the songs have turned up elsewhere.

    Attributes:
        roots: Roots whose songs have left them.
        replaced: Roots that may still hold their songs, but for which a path of this run stands:
            through a symbolic link, or as the same relative path in a copy of the working folder.
        folders: Folders whose songs have left them.
    """

    roots: set[str]
    replaced: set[str]
    folders: set[str]


@dataclasses.dataclass
class Absences:
    """Judges the entries of one store at the end of a run.

    Attributes:
        store: The store.
        sources: The run's paths.
        reached: The roots under which the run found songs, for any shard.
        unlisted: The folders that it could not list.
        other_shards: Yields the entries of the catalogue's other shards.
        prune: Whether the user has said to drop every entry whose files are not there.
        away: Set by `judge`: the run's folders in which the library seems to be missing.
    """

    store: Store
    sources: Sources
    reached: set[str]
    unlisted: Sequence[str]
    other_shards: Callable[[], Iterable[Stored]]
    prune: bool
    away: set[str] = dataclasses.field(default_factory=set)

    def judge(self) -> Iterator[tuple[Stored, bool]]:
        """Yields each entry that is missing under the run's paths, and whether it is to be dropped.

        The entries of a library that has moved to one of those paths are among them.
        """
        if not self.store.count("entries", UNSEEN):
            return
        self._list_arrivals()
        moves, folders = self._moves(), sorted(self.sources.folders)
        is_present = functools.cache(self._is_present)
        for stored in self.store.entries(UNSEEN):
            source, file = stored.source, stored.source.files[0]
            if any(_is_under(file, root) for root in self.unlisted):
                continue
            missing = _is_missing(file)
            within = next((root for root in folders if _is_under(file, root)), "")
            has_failed = not source.content  # It has no scores to lose.
            if self._has_moved(source, missing, moves) or (missing and (self.prune or has_failed)):
                yield stored, True
            elif source.kind == "table":
                is_pruned = self.prune and source.root and _is_missing(source.root)
                if is_pruned or source.root in self.reached:
                    yield stored, True
            elif within:
                # A file that is still there, and was not found, is no longer taken for a song.
                if missing or (source.kind == "folder" and os.path.exists(file)):
                    is_certain = stored.fresh or is_present(within)
                    yield stored, is_certain and not _is_unmounted(source.mount)
            elif missing and source.kind == "file" and source.root in self.reached:
                yield stored, True  # The files are named by a pattern, such as `music/*.lrc`.

    def _has_moved(self, source: Source, missing: bool, moves: _Moves) -> bool:
        """Whether an entry is elsewhere now, or was left behind by a library that is."""
        if source.root in moves.replaced:
            return True
        if source.kind == "table":
            is_unplaced = not source.root and self._has_arrived(source, in_place=True)
            return is_unplaced or source.root in moves.roots
        if not missing or source.root in moves.roots:
            return missing
        folder = os.path.dirname(source.files[0])
        return self._has_arrived(source) and (folder in moves.folders or is_there(folder))

    def _list_arrivals(self) -> None:
        """Lists what has been added lately: its content, its subfolder, and its path as typed."""
        columns = "content, inside, typed"
        self.store.db.execute(f"CREATE TEMP TABLE arrivals ({columns}, PRIMARY KEY ({columns}))")
        for stored in self.store.entries(f"fresh AND content != '' AND NOT {UNSEEN}"):
            values = [stored.source.content, _inside(stored.source), self._typed(stored)]
            self.store.db.execute("INSERT OR IGNORE INTO arrivals VALUES (?, ?, ?)", values)

    def _typed(self, stored: Stored) -> str:
        table = os.path.basename(stored.source.root) if stored.source.kind == "table" else ""
        return ascii([self.store.records(stored.number)[0]["path"], table])

    def _has_arrived(self, source: Source, *, in_place: bool = False) -> bool:
        """Whether this content has been added elsewhere; `in_place`, in the same subfolder."""
        query = "SELECT 1 FROM arrivals WHERE content = ?" + (" AND inside = ?" if in_place else "")
        values = [source.content, _inside(source)] if in_place else [source.content]
        return bool(self.store.db.execute(query, values).fetchone())

    def _moves(self) -> _Moves:
        """Lets each entry vote on whether its root and its folder have moved."""
        if not self.store.count("arrivals"):
            return _Moves(set(), set(), set())
        real = set(map(os.path.realpath, self.sources.paths))
        is_alias = functools.cache(lambda root: os.path.realpath(root) in real)
        roots, replaced, folders = (collections.Counter[str]() for _ in range(3))
        for stored in self.store.entries(f"content != '' AND ({UNSEEN} OR NOT fresh)"):
            source, root = stored.source, stored.source.root
            file = root if source.kind == "table" else source.files[0]
            has_left = self._has_arrived(source) and _is_missing(file)
            in_place = self._has_arrived(source, in_place=True)
            is_replaced = in_place and (is_alias(root) or self._is_retyped(stored))
            roots[root] += 1 if has_left and in_place else -1
            replaced[root] += 1 if is_replaced else -1
            folders[os.path.dirname(source.files[0])] += 1 if has_left else -1
        moves = _Moves(
            *({n for n, lead in v.items() if lead >= 0} for v in (roots, replaced, folders))
        )
        for names in moves.roots, moves.replaced:
            names -= {"", *self.sources.paths, *self.reached}
        return moves

    def _is_retyped(self, stored: Stored) -> bool:
        """Whether the path that named this entry now names a copy, from another working folder."""
        values = stored.source.content, _inside(stored.source), self._typed(stored)
        return bool(self.store.count("arrivals", "(content, inside, typed) = (?, ?, ?)", *values))

    def _is_present(self, root: str) -> bool:
        """Whether a song of an earlier run is still under a folder, perhaps by another name.

        A mount point with no disk may hold a stray file, so a new song alone proves nothing.
        """

        def shows_it(stored: Stored) -> bool:
            source, earlier = stored.source, stored.source.content and not stored.fresh
            return bool(earlier and _is_under(source.files[0], root)) and (
                os.path.exists(source.files[0]) or self._has_arrived(source)
            )

        if any(map(shows_it, self.store.entries())) or any(map(shows_it, self.other_shards())):
            return True
        self.away.add(root)
        return False

    def settle(self) -> None:
        """Ends the run: what it added is no longer fresh, unless the library was away."""
        for stored in self.store.entries("fresh") if self.away else ():
            if not any(_is_under(stored.source.files[0], root) for root in self.away):
                self.store.db.execute(
                    "UPDATE entries SET fresh = 0 WHERE number = ?", [stored.number]
                )
        if not self.away:
            self.store.db.execute("UPDATE entries SET fresh = 0 WHERE fresh")


def is_there(folder: str) -> bool:
    """Whether a folder can be read and holds anything. A mount point with no disk is empty."""
    try:
        with os.scandir(folder) as listing:
            return any(listing)
    except OSError:
        return False


def is_out_of_reach(files: Sequence[str]) -> bool:
    """Whether one of these files is missing together with all that was beside it."""
    return any(not os.path.exists(file) and not is_there(os.path.dirname(file)) for file in files)


def _is_missing(file: str) -> bool:
    """A file that cannot be looked at, for want of permission or a network, is not missing."""
    try:
        os.stat(file)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _is_unmounted(mount: str) -> bool:
    """Whether what was a mount point is one no longer, or a link to a folder leads nowhere."""
    if os.path.islink(mount):
        return not is_there(mount)
    return bool(mount) and not os.path.ismount(mount)


def _is_under(path: str, folder: str) -> bool:
    return path.startswith(os.path.join(folder, ""))


def _inside(source: Source) -> bytes:
    """An entry's folder within its root. That of a table's row is no folder's name."""
    if source.kind == "table":
        return b"\0"
    return os.fsencode(os.path.dirname(source.files[0]).removeprefix(source.root))
