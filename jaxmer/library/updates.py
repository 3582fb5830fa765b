"""Brings a catalogue up to date with its library: scans it, plans, and applies the plan."""

import contextlib
import dataclasses
import functools
import itertools
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.inference.predictor import Embed, Predictor, Record, names
from jaxmer.library import duplicates, embeddings, opening, pages, plans, scanning, tables
from jaxmer.library import store as stores
from jaxmer.library.layout import Shard, shards_in
from jaxmer.library.plans import Scoring, Step
from jaxmer.library.scanning import Scan
from jaxmer.library.store import Model, SourceFiles, Store, Stored
from jaxmer.library.summary import UpdateSummary
from jaxmer.migrations import catalogues as migrations
from jaxmer.music.emotions import DIMENSIONS
from jaxmer.music.songs import Song
from jaxmer.progress import progress
from jaxmer.readers import audio
from jaxmer.readers.discovery import has_audio

_BATCH = 64  # Steps that are planned before the first of them is applied.
_COMMIT_SECONDS = 0.5
_EMBED: tuple[Embed, ...] = (False, "song", "lines")


class _Read(NamedTuple):
    """An entry's stamps, why any of its inputs were left out, and its songs' fingerprints."""

    stamps: set[str]
    unread: list[str]
    fingerprints: list[duplicates.Fingerprint | None]


@dataclasses.dataclass(frozen=True)
class UpdateRequest:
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

    paths: Sequence[Path | Song]
    folder: Path
    model: str | None = None
    shard: Shard = dataclasses.field(default_factory=Shard)
    pages: bool = False
    array_inputs: Sequence[str] = ()
    array_lines: bool = False
    overwrite: bool = False
    prune: bool = False


def update(
    request: UpdateRequest,
    predictor: Predictor,
    on_record: Callable[[Record], None] | None,
    on_error: Callable[[Record], None],
) -> UpdateSummary | None:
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
    folder, shard, model = request.folder, request.shard, _describe(predictor, request.model)
    with opening.locked(folder, shard), Scan(request.paths, folder) as found:
        if not request.array_inputs and not request.overwrite:
            model = migrations.as_catalogued(folder, shard, model)
        _walk(found, request, model, predictor, every=bool(on_record))
        if not found.reached and not request.prune:
            for _, (record,) in predictor.predict(found.entries()):
                on_error(record)
                if on_record:
                    on_record(record)
            return None
        with opening.open_store(folder, shard, model, overwrite=request.overwrite) as store:
            found.store, run = store, _Update(request, predictor, store, found)
            steps = plans.plan(store, found, prune=request.prune, elsewhere=_other_shards(request))
            with (
                progress(total=found.pending, unit="song", disable=found.pending < 2) as bar,
                contextlib.closing(run.apply(steps)) as done,
            ):
                for step, number, failure in done:
                    bar.update(step.action != "keep")
                    if failure:
                        with bar.external_write_mode():
                            on_error(failure)
                    if on_record:
                        records = store.records(number, vectors=bool(request.array_inputs))
                        for record in [failure] if failure else records:
                            on_record(record)
            return run.finish()


def _describe(predictor: Predictor, option: str | None) -> Model:
    """The model that `--model=option` has loaded."""
    option = os.path.abspath(option) if option and os.path.isdir(option) else option or "small"
    model = predictor.model
    labels, spaces = list(model.labels), dict(model.spaces)
    rated = model.target.names if model.target and model.target.is_regression else ()
    ratings = [name for name in rated if name not in DIMENSIONS]
    return Model(model.name, option, labels, spaces, model.research_only, list(model.tags), ratings)


def _walk(
    found: Scan, request: UpdateRequest, model: Model, predictor: Predictor, *, every: bool
) -> None:
    """Walks the library before anything is written."""
    folder = request.folder
    written = list(folder.glob("*.html"))
    for shard in {request.shard, *shards_in(folder)}:
        written += shard.files(folder)
    is_known = request.shard.database(folder).exists() and not request.overwrite
    with (
        migrations.open_shard(folder, request.shard) if is_known else Store.create(None, model)
    ) as found.store:
        found.store.hold()
        lines = request.array_lines or found.store.state.array_lines
        vectors = 1 + lines if model.spaces else 0
        found.scoring = Scoring(model.name, vectors, predictor.recognises, predictor.aligner)
        found.walk(request.shard, storage.OutputFiles(written), every=every)


def _other_shards(request: UpdateRequest) -> Iterator[Stored]:
    for shard in shards_in(request.folder):
        if shard != request.shard:
            with migrations.open_shard(request.folder, shard) as store:
                yield from store.entries()


def _read(predictor: Predictor, reads: dict[int, _Read], entry: Song) -> list[Song]:
    """Reads an entry for the model, and notes in `reads` what state it was in."""
    before, songs = scanning.stamp(entry), predictor.read(entry)
    stamps, unread = {before, scanning.stamp(entry)}, list(map(str, songs[0].unread))
    reads[id(entry)] = _Read(stamps, unread, [duplicates.fingerprint(s.waveform) for s in songs])
    return songs


def _checked(
    source: SourceFiles, entry: Song, songs: Sequence[Song], again: _Read | None
) -> SourceFiles:
    """The checksum stands for the scores only if both were made from the same files.

    Args:
        source: The entry, with its checksum.
        entry: The entry, which has just been scored or has reused another's scores.
        songs: What the checksum was made of.
        again: The entry's state when it was read for the model, if it was.
    """
    first = {source.stamp}, list(map(str, songs[0].unread if songs else ()))
    if (
        not source.content
        or scanning.stamp(entry) != source.stamp
        or (again and again[:2] != first)
    ):
        return source._replace(stamp="", content=stores.UNKNOWN, sound_stamp="", sound="")
    # A file that could not be read may be mended with no change to its times.
    return source._replace(stamp="") if songs[0].unread else source


class _Update:
    """Applies a plan to a store, and writes what is made from the store."""

    def __init__(
        self, request: UpdateRequest, predictor: Predictor, store: Store, found: Scan
    ) -> None:
        self._request, self._predictor, self._store, self._found = request, predictor, store, found
        self._tables = request.shard.tables(request.folder)
        self._added: list[Record] = []  # The new songs that are not yet in the tables.
        self._summary = UpdateSummary(store.state.model)
        self._away: set[str] = set()  # The run's folders in which the library seems to be missing.
        state = store.state
        if request.pages and not state.pages:
            state.pages = True
            store.mark_stale("index")
        if request.array_inputs:
            wanted = list(request.array_inputs), request.array_lines or state.array_lines
            if wanted != (list(state.array_inputs), state.array_lines):
                state.array_inputs, state.array_lines = wanted
                store.mark_stale("arrays")
        tables.refresh(store, self._tables)

    def apply(
        self, steps: Iterable[Step]
    ) -> Generator[tuple[Step, int, Record | None], None, None]:
        """Yields the step of each entry that was found, its number, and any record of failure."""
        is_whole, committed = True, time.monotonic()  # Whether no step is half done.
        try:
            for step, entry, records in self._with_records(iter(steps)):
                is_whole = False
                result = self._write(step, entry, records) if entry else None
                if not entry:
                    self._remove(step)
                is_costly = step.action == "score" and isinstance(entry, Song) and has_audio(entry)
                if is_costly or time.monotonic() - committed > _COMMIT_SECONDS:
                    self._commit()
                    committed = time.monotonic()
                is_whole = True
                if result:
                    yield step, *result
        finally:
            if is_whole:
                self._commit()

    def _commit(self) -> None:
        added, self._added = self._added, []
        tables.append(self._store, self._tables, added)

    def _with_records(
        self, steps: Iterator[Step]
    ) -> Iterator[tuple[Step, Song | FileError | None, list[Record]]]:
        """Adds to each step its entry, if that was found, and its new records, if it gets any."""
        embed = _EMBED[self._found.scoring.vectors]
        while batch := list(itertools.islice(steps, _BATCH)):
            ready = []
            for step in batch:  # Before any is written, since two songs may have swapped names.
                entry, songs = self._found.open.pop(step.source.key, (None, list[Song]()))
                ready.append((step, entry, songs, step.origin and self._reused(step.origin, songs)))
            wanted = [entry for step, entry, *_ in ready if entry and step.action == "score"]
            reads: dict[int, _Read] = {}
            scored = self._predictor.predict(
                wanted, embed, functools.partial(_read, self._predictor, reads)
            )
            for step, entry, songs, reused in ready:
                records = next(scored)[1] if step.action == "score" else reused or []
                source, read = step.source, reads.get(id(entry))
                if read:
                    pairs = zip(records, read.fingerprints, strict=True)
                    records = [record | {"fingerprint": taken} for record, taken in pairs]
                if isinstance(entry, Song) and records:
                    source = _checked(source, entry, songs, read)
                yield step._replace(source=source), entry, records

    def _reused(self, origin: Stored, songs: Sequence[Song]) -> list[Record]:
        """The scores of `origin`, with the names, paths and reader's warnings of `songs`."""
        files = [os.path.basename(file) for file in origin.source.files]
        sound = next((f"{name} is " for name in files if audio.is_audio(Path(name))), None)
        records = list(self._store.records(origin.number, vectors=True))
        for record, song in zip(records, songs, strict=True):
            warnings = list(song.warnings)
            for warning in record["warnings"]:
                if sound and sound in warning:  # The decoder's, such as "a.mp3 is damaged".
                    warnings.append(f"{song.recording} is {warning.partition(sound)[2]}")
                elif not any(name in warning for name in files):  # The model's.
                    warnings.append(warning)
            record |= names(song) | ({} if record["audio"] else {"audio": None})
            record["warnings"] = list(dict.fromkeys(warnings))
        return records

    def _write(
        self, step: Step, entry: Song | FileError, records: list[Record]
    ) -> tuple[int, Record | None]:
        """Stores an entry that was found. Returns its number, and its record if it has failed."""
        store, source, stored = self._store, step.source, step.stored
        if records and "error" in records[0]:
            self._write_failure(source, stored, records[0] | {"model": store.state.model.name})
            return 0, records[0]
        outcome = self._outcome(step, records)
        self._summary.scored += len(records) if step.action == "score" else 0
        if stored and outcome == "unchanged":
            self._summary.counts[outcome] += stored.songs
            if source != stored.source:
                store.locate(source, stored.model, stored.vectors)
            return stored.number, None
        self._found.set_outcome(source.key, outcome, [record["id"] for record in records])
        made = step.origin or self._found.scoring
        number = self._put(source, stored, records, made.vectors)
        unaligned = any((x["alignment"] or {}).get("status") == "off" for x in records)
        store.set_options(number, chords=made.chords, unaligned=unaligned)
        if not store.state.pages and records[0]["audio"]:  # Otherwise its own page has it noted.
            self._summary.note_link(records[0]["audio"])
        return number, None

    def _outcome(self, step: Step, records: Sequence[Record]) -> str:
        if not (stored := step.stored) or not stored.source.content:
            return "added"
        if not self._found.scoring.is_met_by(stored):
            return "scored again"
        if stored.source.content != step.source.content:
            return "changed"
        if not records or (
            list(self._store.records(stored.number)) == list(map(stores.without_vectors, records))
            and stored.source.files == step.source.files
        ):
            return "unchanged"
        return "retagged" if step.origin else "changed"

    def _write_failure(self, source: SourceFiles, stored: Stored | None, record: Record) -> None:
        """A failure gets a row, unless it only says that a recording, disk or path is missing."""
        self._summary.failed += 1
        is_away = any(
            audio.is_audio(Path(file)) or not scanning.is_there(os.path.dirname(file))
            for file in itertools.filterfalse(os.path.exists, source.files)
        )
        if not stored:
            is_needed = source.files[0] not in self._found.paths or os.path.isfile(source.files[0])
        elif stored.source.content:
            is_needed = self._request.prune or not is_away
        else:
            is_needed = list(self._store.records(stored.number)) != [record]
        if is_needed:
            self._put(source._replace(content=""), stored, [record], 0)

    def _put(
        self, source: SourceFiles, stored: Stored | None, records: Sequence[Record], vectors: int
    ) -> int:
        if stored:
            self._store.mark_stale("tables")
        else:
            self._added += records
        return self._store.put(source, records, vectors)

    def _remove(self, step: Step) -> None:
        """Applies the step of an entry that was not found."""
        stored, content = step.stored, step.source.content
        assert stored
        if step.action == "away":
            self._away.add(self._found.within(step.source.files[0]))
        if step.action != "drop":
            self._summary.missing += stored.songs
            return
        if content and not self._found.mark_moved(content):
            for record in self._store.records(stored.number):
                self._summary.note("dropped", record["id"])
        self._store.drop(stored.number)

    def finish(self) -> UpdateSummary:
        """Ends a run whose plan has been applied: writes the tables, the arrays and the pages."""
        request, store, found, summary = self._request, self._store, self._found, self._summary
        folder, overwrite = request.folder, request.overwrite
        store.confirm(but_under=list(self._away))
        tables.refresh(store, self._tables)
        arrays = embeddings.refresh(store, folder, request.shard, self._predictor)
        summary.counts["unchanged"] += found.unchanged
        for outcome, name in found.outcomes():
            summary.note(outcome, name)
        summary.moods, summary.files = store.counts("mood"), [self._tables["songs"], *arrays]
        pages.refresh(store, folder, summary.note_link)
        single = store.entry(found.first) if found.count == 1 and not summary.failed else None
        if single and single.songs == 1:
            song = store.song(store.songs_of(single.number)[0])
            summary.single = store.record(song.number)
            summary.files.append(pages.write_single(store, song, folder, overwrite=overwrite))
        summary.files += (index := pages.refresh_index(store, folder, request.shard, overwrite))
        if not index:  # A lone song's page holds its sound as MP3.
            summary.unplayable.clear()
        opening.warn_of_other_models(store)
        return summary
