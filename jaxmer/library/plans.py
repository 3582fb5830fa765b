"""Decides what an update does, from what is stored and what was found. It touches no file.

Scores take hours to make, so an entry is dropped only where its absence is certain. One on a disk
that is not mounted, in a folder that cannot be read, or outside the run's paths stays.
"""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from jaxmer.library.store import SourceFiles, Store, Stored

if TYPE_CHECKING:
    from jaxmer.library.scanning import Scan


class Scoring(NamedTuple):
    """The model's name, and the vectors, chords and times that the catalogue is to hold.

    See `Stored`. `aligner` is the predictor's.
    """

    model: str
    vectors: int
    chords: bool = False
    aligner: Callable[[], object] = lambda: None

    def is_met_by(self, stored: Stored) -> bool:
        lacks_chords = self.chords and stored.source.sound and not stored.chords
        if stored.model != self.model or stored.vectors < self.vectors or lacks_chords:
            return False
        return not (stored.unaligned and stored.source.sound and self.aligner())


class Absence(NamedTuple):
    """What the disk shows of a stored entry that the run did not find.

    Attributes:
        missing: Its file is certainly not there. One that cannot be looked at is not missing.
        passed_over: Its file is there, and the run took it for no song, or for another.
        root_missing: The folder or table in which it was found is not there.
        folder_is_there: Its folder can be read and holds something, unlike a bare mount point.
        out_of_reach: It lay on a disk that is not mounted now.
        superseded: A path of the run stands for its place: as a link to it, or as a copy that was
            made together with the catalogue.
    """

    missing: bool = False
    passed_over: bool = False
    root_missing: bool = False
    folder_is_there: bool = False
    out_of_reach: bool = False
    superseded: bool = False


class Step(NamedTuple):
    """What to do with one entry.

    Attributes:
        action: "keep" its records; "reuse" those of `origin` under its own names; "score" it;
            "drop" it; or keep it although it is missing, since its disk is "unmounted" or all of
            its library is "away".
        source: The entry.
        stored: What the catalogue has under its key.
        origin: An entry with the same content, which may be `stored`.
    """

    action: Literal["keep", "reuse", "score", "drop", "unmounted", "away"]
    source: SourceFiles
    stored: Stored | None
    origin: Stored | None = None


def plan(
    stored: Store, found: "Scan", *, prune: bool = False, elsewhere: Iterable[Stored] = ()
) -> Iterator[Step]:
    """Yields the steps that bring a catalogue up to date: first for what was found, then the rest.

    The steps come one by one, so that they can be applied before the whole library has been read.

    Args:
        stored: The catalogue, or one shard.
        found: Its library.
        prune: Whether to drop every entry whose files are missing, wherever they were.
        elsewhere: The entries of the other shards, which can show that a library is not away.
    """
    for source in found.sources():
        earlier = stored.entry(source.key)
        if is_current(earlier, source, found.scoring):
            yield Step("keep", source, earlier)
            continue
        own = [earlier] if earlier and earlier.source.content == source.content else []
        alike = [*own, *stored.with_content(source.content)] if source.content else []
        origin = next(filter(found.scoring.is_met_by, alike), None)
        yield Step("reuse" if origin else "score", source, earlier, origin)
    if all(found.has(entry.source.key) for entry in stored.entries()):
        return
    moved = _moved(stored, found)
    present = _present(stored.entries(), found) | _present(elsewhere, found)
    for entry in stored.entries():
        if not found.has(entry.source.key):
            yield from _absent(entry, found, moved, present, prune)


def is_current(stored: Stored | None, source: SourceFiles, scoring: Scoring) -> bool:
    """Whether an entry's files are as they were when it was scored as it should be."""
    return bool(
        stored
        and stored.source.content
        and source.stamp
        and (stored.source.stamp, stored.source.files) == (source.stamp, source.files)
        and scoring.is_met_by(stored)
    )


def subfolder(source: SourceFiles, place: str) -> str:
    """The path from a folder above an entry to the entry's own, with a leading separator."""
    if source.kind == "table":
        return "\0"  # No folder has this name.
    return os.path.dirname(source.files[0]).removeprefix(place.rstrip(os.sep))


def _absent(
    entry: Stored, found: "Scan", moved: set[str], present: set[str], prune: bool
) -> Iterator[Step]:
    source = entry.source
    absence, within = found.absence(source), found.within(source.files[0])
    is_row, folder = source.kind == "table", os.path.dirname(source.files[0])
    if is_row:
        is_unnamed = not source.root and found.has_arrival(source.content, subfolder(source, ""))
        is_gone = source.root in found.reached or (prune and absence.root_missing) or is_unnamed
        has_moved = source.root in moved
    else:
        # Files that are named by a pattern, such as `music/*.lrc`, have no folder among the paths.
        is_named = source.kind == "file" and source.root in found.reached and not within
        is_gone = is_named and (absence.missing or absence.passed_over)
        has_left = absence.missing or absence.superseded
        is_followed = folder in moved or (absence.missing and absence.folder_is_there)
        has_arrived = is_followed and found.has_arrival(source.content)
        has_moved = has_left and (source.root in moved or has_arrived)
    if is_gone or has_moved or (absence.missing and (prune or not source.content)):
        yield Step("drop", source, entry)
    elif within and not is_row and (absence.missing or absence.passed_over):
        if within not in present and not entry.provisional:
            yield Step("away", source, entry)
        else:
            yield Step("unmounted" if absence.out_of_reach else "drop", source, entry)


def _moved(stored: Store, found: "Scan") -> set[str]:
    """The roots and folders of which at least half the songs have turned up under another path."""
    lead = collections.Counter[str]()
    for entry in stored.entries():
        source, is_found = entry.source, found.has(entry.source.key)
        if not source.content or (is_found and entry.provisional):
            continue
        is_row, has_left = source.kind == "table", False
        if not is_found and found.has_arrival(source.content):
            absence = found.absence(source)
            has_left = absence.superseded or (absence.root_missing if is_row else absence.missing)
        for place in {source.root} if is_row else {source.root, os.path.dirname(source.files[0])}:
            has_moved = has_left and found.has_arrival(source.content, subfolder(source, place))
            lead[place] += 1 if has_moved else -1
    moved = {place for place, votes in lead.items() if votes >= 0}
    return moved - {"", *found.paths, *found.reached}


def _present(entries: Iterable[Stored], found: "Scan") -> set[str]:
    """The run's folders that still hold a song of an earlier run, perhaps by another name.

    A mount point with no disk may hold a stray file, so a new song alone proves nothing.
    """
    present = {""}
    for entry in entries:
        source = entry.source
        within = found.within(source.files[0])
        if within not in present and source.content and not entry.provisional:
            is_found = found.has(source.key) or found.has_arrival(source.content)
            if is_found or not found.absence(source).missing:
                present.add(within)
    return present
