"""Brings a catalogue up to date with its library, scoring only what has changed."""

import array
import contextlib
import dataclasses
import itertools
import os
import time
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, MutableSequence, Sequence
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.inference.timelines import Embed, Predictor, Record
from jaxmer.library import absences, changes, embeddings, opening, pages, reading
from jaxmer.library import store as stores
from jaxmer.library.changes import Examined, Sources
from jaxmer.library.store import Shard, Source, Store, Stored
from jaxmer.library.summary import Summary, progress
from jaxmer.library.tables import Tables
from jaxmer.overwriting import Outputs
from jaxmer.readers import catalogue
from jaxmer.readers.catalogue import Entry

_BATCH = 64  # Entries that are examined together, and of which the changed ones are then scored.
_REMEMBERED = 1_000  # Changed entries that the first walk holds, so as to spare a second.
_COMMIT_SECONDS = 0.5
_EMBED: tuple[Embed, ...] = (False, "song", "lines")


@dataclasses.dataclass(frozen=True)
class Request:
    """One run of `predict --out` or `embed --out`.

    Attributes:
        paths: The songs' files, folders and tables.
        folder: The catalogue.
        model: The value of `--model`.
        shard: The part to do.
        pages: Whether every song gets a page, now and in later runs.
        array_inputs: The inputs whose vectors are written as arrays, now and in later runs.
        array_lines: Whether the lines' vectors are among those.
        overwrite: Whether to start again.
        prune: Whether to drop every song whose files are not there, wherever they were.
    """

    paths: Sequence[Path]
    folder: Path
    model: str | None = None
    shard: Shard = dataclasses.field(default_factory=Shard)
    pages: bool = False
    array_inputs: Sequence[str] = ()
    array_lines: bool = False
    overwrite: bool = False
    prune: bool = False


def in_shard(entry: Entry | FileError, shard: Shard) -> bool:
    """Depends on the song's name alone, so that added songs move no other to another shard."""
    name = Path(entry.id).name if isinstance(entry, Entry) else str(entry)
    return zlib.crc32(name.encode(errors="replace")) % shard.parts == shard.part


def update(
    request: Request,
    predictor: Predictor,
    on_record: Callable[[Record], None] | None,
    on_error: Callable[[Record], None],
) -> Summary | None:
    """Scores what is new or changed, drops what is gone, and writes the tables and pages.

    Args:
        request: What to do.
        predictor: The model that `request.model` names.
        on_record: Called with each song's record, in order, whether it is new or not. With
            `request.array_inputs`, the records have their vectors.
        on_error: Called with the record of each song that fails.

    Returns:
        What was done, or None if the paths lead to no song, in which case nothing is changed.

    Raises:
        FileError: If the catalogue does not fit the request, or one of its files is an input.
    """
    folder, shard = request.folder, request.shard
    model, sources = opening.describe(predictor, request.model), Sources(request.paths)
    with opening.locked(folder, shard):
        survey = _survey(request, sources, model)
        entries: Iterable[Entry | FileError] = _walk_again(request)
        if not survey.reached and not request.prune:
            for _, (record,) in predictor.predict(entries):
                on_error(record)
                if on_record:
                    on_record(record)
            return None
        with opening.open_store(folder, shard, model, overwrite=request.overwrite) as store:
            run = _Run(request, predictor, store, sources)
            if not on_record and survey.pending == len(survey.first_pending):
                run.pass_over(survey.current)
                entries = survey.first_pending
            bar = progress(survey.pending, "song")
            with bar, contextlib.closing(run.follow(entries, bar.update)) as done:
                for number, failure in done:
                    if failure:
                        with bar.external_write_mode():
                            on_error(failure)
                    if on_record and failure:
                        on_record(failure)
                    elif on_record:
                        for record in store.records(number, vectors=bool(request.array_inputs)):
                            on_record(record)
            return run.finish(survey)


def _walk_again(request: Request) -> Iterator[Entry | FileError]:
    found = catalogue.find(request.paths, ignore=request.folder, quiet=True)
    return (entry for entry in found if in_shard(entry, request.shard))


@dataclasses.dataclass
class _Survey:
    """What a first walk through the library shows, before anything is written.

    Attributes:
        found: How many entries there are, in all shards.
        reached: The roots that gave songs, for any shard.
        unlisted: The folders that could not be listed.
        current: The numbers of this shard's entries that are as the store has them.
        pending: How many of this shard's entries must be read.
        first_pending: The first of those. If they are all, no second walk is needed.
    """

    found: int = 0
    reached: set[str] = dataclasses.field(default_factory=set)
    unlisted: list[str] = dataclasses.field(default_factory=list)
    current: MutableSequence[int] = dataclasses.field(default_factory=lambda: array.array("q"))
    pending: int = 0
    first_pending: list[Entry | FileError] = dataclasses.field(default_factory=list)


def _survey(request: Request, sources: Sources, model: stores.Model) -> _Survey:
    folder, survey = request.folder, _Survey()
    every = {request.shard, *stores.shards_in(folder)}
    written = [path for shard in every for path in opening.outputs(folder, shard)]
    written += [path for shard in every for path in (shard.database(folder), shard.journal(folder))]
    outputs = Outputs([*written, *folder.glob("*.html")])
    outputs.refuse(request.paths)
    database = request.shard.database(folder)
    known = database.exists() and not request.overwrite
    with Store.open(database) if known else Store.create(None, model) as store:
        store.db.execute("BEGIN")  # One lock for all the lookups.
        vectors = _vectors(request, store.state, model)
        for entry in catalogue.find(request.paths, ignore=folder):
            survey.found += 1
            source = sources.of(entry)
            if isinstance(entry, Entry):
                outputs.refuse(entry.files)
                if source.stamp or source.kind == "table":
                    survey.reached.add(source.root)
            elif os.path.isdir(entry.path) and not os.access(entry.path, os.R_OK):
                survey.unlisted.append(source.files[0])
            if not in_shard(entry, request.shard):
                continue
            stored = store.entry(source.key)
            if stored and changes.is_current(stored, source, model.name, vectors):
                survey.current.append(stored.number)
                continue
            survey.pending += 1
            if survey.pending <= _REMEMBERED:
                survey.first_pending.append(entry)
    return survey


def _vectors(request: Request, state: stores.State, model: stores.Model) -> int:
    """Which vectors the store is to hold; see `Stored`."""
    if not model.spaces:
        return 0
    return 2 if request.array_lines or state.array_lines else 1


@dataclasses.dataclass
class _Item:
    """An entry on its way through a run.

    Attributes:
        entry: The entry.
        source: Where it is now.
        stored: What the store has under its key.
        examined: None if its files are as they were.
    """

    entry: Entry | FileError
    source: Source
    stored: Stored | None
    examined: Examined | None


class _Run:
    """One pass through a library, with the store open."""

    def __init__(
        self, request: Request, predictor: Predictor, store: Store, sources: Sources
    ) -> None:
        self._request, self._predictor = request, predictor
        self._store, self._sources = store, sources
        self._tables = Tables(store, request.folder, request.shard)
        self._vectors = _vectors(request, store.state, store.state.model)
        self._summary = Summary(store.state.model)
        self._committed = time.monotonic()
        state = store.state
        if request.pages and not state.pages:
            state.pages = True
            store.mark_stale("index")
        if request.array_inputs:
            wanted = list(request.array_inputs), request.array_lines or state.array_lines
            if wanted != (list(state.array_inputs), state.array_lines):
                state.array_inputs, state.array_lines = wanted
                store.mark_stale("arrays")
        self._tables.refresh()
        store.db.executescript(
            "CREATE TEMP TABLE seen (entry INTEGER PRIMARY KEY, outcome TEXT, content TEXT);"
            "CREATE INDEX seen_by_outcome ON seen (outcome, content);"
        )

    def pass_over(self, numbers: Iterable[int]) -> None:
        """Notes that these entries were found as the store has them."""
        query = "INSERT OR IGNORE INTO seen VALUES (?, 'unchanged', '')"
        self._store.db.executemany(query, zip(numbers))

    def follow(
        self, entries: Iterable[Entry | FileError], advance: Callable[[], object]
    ) -> Generator[tuple[int, Record | None], None, None]:
        """Yields each entry's number once it is up to date, and its record if it has failed."""
        whole = True  # Whether every entry in the open transaction is whole.
        try:
            for item, scored in self._scored(iter(entries)):
                whole = False
                result = self._keep(item, scored)
                is_dear = scored and isinstance(item.entry, Entry) and item.entry.has_audio
                if is_dear or time.monotonic() - self._committed > _COMMIT_SECONDS:
                    self._commit()
                whole = True
                if item.examined:
                    advance()
                yield result
        finally:
            if whole:
                self._commit()

    def _commit(self) -> None:
        self._tables.commit()
        self._committed = time.monotonic()

    def _scored(
        self, entries: Iterator[Entry | FileError]
    ) -> Iterator[tuple[_Item, list[Record] | None]]:
        """Yields each entry once, in order, with its records if it needed scoring."""
        while batch := list(itertools.islice(entries, _BATCH)):
            items = {item.source.key: item for item in map(self._item, batch) if item}
            changed = {
                key: item.entry
                for key, item in items.items()
                if item.examined and not item.examined.records
            }
            results = self._predictor.predict(changed.values(), _EMBED[self._vectors])
            for key, item in items.items():
                yield item, next(results)[1] if key in changed else None

    def _item(self, entry: Entry | FileError) -> _Item | None:
        """None for an entry that this run has met already, under another of its paths."""
        store, source = self._store, self._sources.of(entry)
        stored = store.entry(source.key)
        if stored and store.count("seen", "entry = ?", stored.number):
            return None
        if isinstance(entry, FileError):
            return _Item(entry, source, stored, Examined(source))
        if (whole := changes.with_known_files(entry, source, stored)) is not entry:
            entry, source = whole, self._sources.of(whole)
        if changes.is_current(stored, source, store.state.model.name, self._vectors):
            return _Item(entry, source, stored, None)
        return _Item(entry, source, stored, changes.examine(store, entry, source, self._vectors))

    def _keep(self, item: _Item, scored: list[Record] | None) -> tuple[int, Record | None]:
        """Stores an entry's result. Returns its number, and its record if it has failed."""
        store, stored, examined = self._store, item.stored, item.examined
        if scored and "error" in scored[0]:
            return self._keep_failure(item, scored[0]), scored[0]
        if not examined:
            assert stored
            number, outcome, content = stored.number, "unchanged", stored.source.content
        else:
            records, content = scored or examined.records, examined.source.content
            vectors = self._vectors if scored else examined.vectors
            assert records
            outcome = self._outcome(item, records)
            if outcome == "unchanged" and not scored:
                number = store.locate(examined.source, records[0]["model"], vectors)
            else:
                number = self._put(item, examined.source, records, vectors)
            self._summary.scored += len(scored or ())
        self._see(number, outcome, content)
        return number, None

    def _outcome(self, item: _Item, records: Sequence[Record]) -> str:
        assert item.examined
        stored = item.stored and self._store.entry(item.source.key)  # Examining may update it.
        if not stored or not stored.source.content:
            return "added"
        if stored.model != records[0]["model"] or stored.vectors < self._vectors:
            return "scored again"
        if stored.source.content != item.examined.source.content:
            return "changed"
        is_same = self._store.records(stored.number) == list(map(stores.without_vectors, records))
        return "unchanged" if is_same and stored.source.files == item.source.files else "retagged"

    def _keep_failure(self, item: _Item, record: Record) -> int:
        """A failure gets a row, unless it only says that a disk or a path of the run is missing."""
        source, stored = item.source, item.stored
        record = record | {"model": self._store.state.model.name}
        self._summary.failed += 1
        if stored and stored.source.content and absences.is_out_of_reach(source.files):
            self._see(stored.number, "failed", "")
            return stored.number
        if (
            not stored
            and source.files[0] in self._sources.paths
            and not os.path.isfile(source.files[0])
        ):
            return -1
        if stored and self._store.records(stored.number) == [record]:
            number = stored.number
        else:
            number = self._put(item, source, [record], 0)
        self._see(number, "failed", "")
        return number

    def _put(self, item: _Item, source: Source, records: Sequence[Record], vectors: int) -> int:
        if not item.stored:
            self._tables.add(records)
        return self._store.put(source, records, vectors)

    def _see(self, number: int, outcome: str, content: str) -> None:
        self._store.db.execute("INSERT INTO seen VALUES (?, ?, ?)", [number, outcome, content])

    def finish(self, survey: _Survey) -> Summary:
        """Drops what is gone, and writes what is made from the store."""
        request, store, summary = self._request, self._store, self._summary
        self._drop_absent(survey)
        self._tables.refresh()
        arrays = embeddings.refresh(store, request.folder, request.shard, self._predictor)
        query = "SELECT outcome, id FROM seen JOIN songs USING (entry) WHERE outcome != 'failed'"
        for outcome, name in store.db.execute(f"{query} ORDER BY number"):
            summary.note(outcome, os.fsdecode(name))
        query = (
            "SELECT mood, count(*) FROM songs WHERE status != 'error' GROUP BY 1 ORDER BY 2 DESC"
        )
        summary.moods = dict(store.db.execute(query))
        summary.files = [self._tables.songs, *arrays]
        pages.refresh(store, request.folder)
        first = store.db.execute("SELECT entry FROM seen WHERE outcome != 'failed'").fetchone()
        if survey.found == 1 and first and len(records := store.records(first[0])) == 1:
            summary.single = records[0]
            is_alone = store.count("songs") == 1
            options = {"embed": is_alone, "overwrite": request.overwrite}
            summary.files.append(pages.write_single(records[0], request.folder, **options))
        summary.files += pages.refresh_index(
            store, request.folder, request.shard, request.overwrite
        )
        reading.warn_of_other_models(store)
        return summary

    def _drop_absent(self, survey: _Survey) -> None:
        store, summary = self._store, self._summary
        judge = absences.Absences(
            store, self._sources, survey.reached, survey.unlisted, self._others, self._request.prune
        )
        store.db.execute("CREATE TEMP TABLE gone (entry INTEGER PRIMARY KEY)")
        for stored, is_gone in judge.judge():
            if is_gone:
                store.db.execute("INSERT INTO gone VALUES (?)", [stored.number])
            else:
                summary.missing += 1
        arrival = "SELECT entry FROM seen WHERE outcome = 'added' AND content = ? LIMIT 1"
        for stored in store.entries("number IN (SELECT entry FROM gone)"):
            content = stored.source.content
            query = f"UPDATE seen SET outcome = 'moved' WHERE entry = ({arrival})"
            if content and not store.db.execute(query, [content]).rowcount:
                for record in store.records(stored.number):
                    summary.note("dropped", record["id"])
            store.drop(stored.number)
        judge.settle()
        store.commit()

    def _others(self) -> Iterator[Stored]:
        """The entries of the other shards."""
        for shard in stores.shards_in(self._request.folder):
            if shard != self._request.shard:
                with reading.open_shard(self._request.folder, shard) as store:
                    yield from store.entries()
