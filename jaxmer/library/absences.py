"""Decides which of the entries that a run did not find have been deleted or moved.

Scores take hours to make, so an entry is dropped only where its absence is certain. One on a disk
that is not mounted, in a folder that cannot be read, or outside the run's paths stays.
"""

import collections
import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from jaxmer.library.changes import Sources
from jaxmer.library.store import Source, Store, Stored

UNSEEN = "number NOT IN (SELECT entry FROM seen)"
"""Selects the entries that are not in the temporary table in which a run lists those it found."""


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
        moved_roots, moved_folders = self._moves()
        folders = sorted(self.sources.folders)
        is_present = functools.cache(self._is_present)
        for stored in self.store.entries(UNSEEN):
            source, file = stored.source, stored.source.files[0]
            if any(_is_under(file, root) for root in self.unlisted):
                continue
            folder, missing = os.path.dirname(file), _is_missing(file)
            within = next((root for root in folders if _is_under(file, root)), "")
            is_left = missing or source.kind == "table"
            has_moved = source.root in moved_roots and (is_left or moved_roots[source.root])
            if source.kind == "table":
                has_moved |= not source.root and self._has_arrived(source, in_place=True)
            elif missing and self._has_arrived(source):
                has_moved |= folder in moved_folders or is_there(folder)
            has_failed = not source.content  # It has no scores to lose.
            if has_moved or (missing and (self.prune or has_failed)):
                yield stored, True
            elif source.kind == "table":
                if source.root in self.reached:
                    yield stored, True
            elif within:
                # A file that is still there, and was not found, is no longer taken for a song.
                if missing or (source.kind == "folder" and os.path.exists(file)):
                    yield stored, is_present(within) and not _is_unmounted(source.mount)
            elif missing and source.kind == "file" and folder in self.reached:
                yield stored, True  # The files are named by a pattern, such as `music/*.lrc`.

    def _list_arrivals(self) -> None:
        """Lists what has been added lately, each entry with its folder within its root."""
        self.store.db.execute(
            "CREATE TEMP TABLE arrivals (content, inside, PRIMARY KEY (content, inside))"
        )
        for stored in self.store.entries(f"fresh AND content != '' AND NOT {UNSEEN}"):
            values = [stored.source.content, _inside(stored.source)]
            self.store.db.execute("INSERT OR IGNORE INTO arrivals VALUES (?, ?)", values)

    def _has_arrived(self, source: Source, *, in_place: bool = False) -> bool:
        """Whether this content has been added elsewhere; `in_place`, in the same subfolder."""
        query = "SELECT 1 FROM arrivals WHERE content = ?" + (" AND inside = ?" if in_place else "")
        values = [source.content, _inside(source)] if in_place else [source.content]
        return bool(self.store.db.execute(query, values).fetchone())

    def _moves(self) -> tuple[dict[str, bool], set[str]]:
        """Finds the roots and folders of which at least half the songs have moved.

        Returns:
            Those roots, each with whether it is only another name for a path of this run, as
            through a symbolic link; and those folders.
        """
        if not self.store.count("arrivals"):
            return {}, set()
        real = set(map(os.path.realpath, self.sources.paths))
        is_alias = functools.cache(
            lambda root: root not in self.sources.paths and os.path.realpath(root) in real
        )
        roots, folders = collections.Counter[str](), collections.Counter[str]()
        for stored in self.store.entries(f"content != '' AND ({UNSEEN} OR NOT fresh)"):
            source = stored.source
            file = source.root if source.kind == "table" else source.files[0]
            left = self._has_arrived(source) and (is_alias(source.root) or _is_missing(file))
            roots[source.root] += 1 if left and self._has_arrived(source, in_place=True) else -1
            folders[os.path.dirname(source.files[0])] += 1 if left else -1
        moved = {root for root, lead in roots.items() if root and lead >= 0} - self.sources.paths
        return (
            {root: is_alias(root) for root in moved},
            {folder for folder, lead in folders.items() if lead >= 0},
        )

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
