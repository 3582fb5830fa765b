"""Opens and upgrades catalogues.

Format 1, of 0.2.0, is a journal of JSON lines. Format 2, of 0.3.0, is a database with no tracks,
tags or acoustic fingerprints, whose `mood` is the emotion of the words wherever there are any.
"""

import contextlib
import dataclasses
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.library import duplicates, layout, ownership
from jaxmer.library import store as stores
from jaxmer.library.layout import Shard, shards_in
from jaxmer.library.store import FORMAT, UNKNOWN, Model, SourceFiles, Store
from jaxmer.music.emotions import QUADRANTS, mood_at

if TYPE_CHECKING:
    from jaxmer.inference.predictor import Record
    from jaxmer.music.songs import Song

_DAMAGED = "`jaxmer predict --overwrite` starts the catalogue again"
_FORMAT_1 = "format 1: "  # Marks the checksum of a journal's entry.
_CHECKSUMS = (  # In place of fingerprints, so that exact copies are known with no file read.
    "SELECT songs.number, expanded(sound) AS bits, seconds, 0 AS bit_rate "
    "FROM main.songs JOIN main.entries ON entry = entries.number "
    "WHERE audio NOTNULL AND seconds AND sound != ''"
)
_SCORE_AGAIN = (
    f"UPDATE entries SET content = '{UNKNOWN}' "
    "WHERE number = (SELECT entry FROM songs WHERE songs.number = ?)"
)


def open_shard(folder: Path, shard: Shard) -> Store:
    """Opens a shard of any format for reading, and leaves its files as they are."""
    if not shard.database(folder).exists():
        store = _read_journal(folder, shard, None)
        store.format = 1
        return store
    if (store := Store.open(shard.database(folder))).format == FORMAT:
        return store
    store.close()
    return _Format2.open(shard.database(folder)).with_views()


def upgrade(folder: Path, shard: Shard) -> None:
    """Brings a shard's files, if it has any, up to the current format. Its scores stay."""
    if shard.database(folder).exists():
        with _Format2.open(shard.database(folder)) as store:
            if store.format < FORMAT:
                store.upgrade()
                _adopt_pages(store, folder)
    elif shard.journal(folder).exists():
        with storage.staging(shard.database(folder)) as partial:
            with _read_journal(folder, shard, partial) as journal:
                _adopt_pages(journal, folder)
            ownership.set_aside(*shard.outputs(folder))
        ownership.set_aside(shard.journal(folder))


def as_catalogued(folder: Path, shard: Shard, model: Model) -> Model:
    """Returns `model` without its vectors, if it scored this shard before exports gave any.

    Vectors would need the model to run on every song again, which only `embed` asks for.
    """
    if shard not in shards_in(folder):
        return model
    with open_shard(folder, shard) as store:
        earlier = store.state.model
    lacks_them = earlier.name == model.name and not earlier.spaces
    return dataclasses.replace(model, spaces={}) if lacks_them else model


class _Format2(Store):
    """A store whose songs have no `start` or `offset`, and its entries no `home` or options."""

    def __init__(self, path: Path | None) -> None:
        def mood_of(scores: str) -> str | None:
            return _with_one_mood(row)["mood"] if (row := json.loads(scores)) else None

        def expanded(checksum: str) -> bytes:
            return hashlib.shake_128(checksum.encode()).digest(duplicates.BYTES)

        super().__init__(path)
        self._db.create_function("mood_of", 1, mood_of)
        self._db.create_function("expanded", 1, expanded)

    def with_views(self) -> Store:
        """Hides the tables behind views that have the new columns."""
        self._run(
            "CREATE TEMP VIEW songs AS SELECT number, entry, id, path, audio, title, artist, "
            "album, seconds, status, model, mood_of(scores) AS mood, valence, arousal, scores, "
            "outline, NULL AS start FROM main.songs"
        )
        self._run(f"CREATE TEMP VIEW fingerprints AS {_CHECKSUMS}")
        self._run(
            f"CREATE TEMP VIEW entries AS SELECT *, x'{os.fsencode(self.state.folder).hex()}' "
            "AS home, 0 AS chords, 1 AS unaligned FROM main.entries"
        )
        return self

    def record(self, song: int, *, vectors: bool = False) -> "Record":
        record = super().record(song, vectors=vectors)
        return record if "error" in record else _from_format_2(record)

    def _song(self, row: Sequence[Any]) -> stores.StoredSong:
        record = self.record(row[0])
        outline = stores.outline(record["timeline"])
        return super()._song(row)._replace(scores=record["song"], outline=outline)

    def upgrade(self) -> None:
        """Turns the file into format 3, in the transaction that the next `commit` ends."""
        self._run("BEGIN")
        self._run(stores.FINGERPRINTS)
        self._run(f"INSERT INTO fingerprints {_CHECKSUMS}")
        self._run("ALTER TABLE songs ADD COLUMN start REAL")
        for column in "home BLOB", "chords INT DEFAULT 0", "unaligned INT DEFAULT 1":
            self._run(f"ALTER TABLE entries ADD COLUMN {column}")
        self._run("UPDATE entries SET home = ?", os.fsencode(self.state.folder))
        self._run("PRAGMA user_version = 3")
        self.mark_stale("tables", "index")
        self.state.folder = ""  # So that the songs' pages are written again, with the new moods.
        for song in self.songs():
            self._set_record(song.number, record := self.record(song.number))
            columns = map(stores.compact_json, (song.scores, song.outline))
            query = "UPDATE songs SET mood = ?, scores = ?, outline = ? WHERE number = ?"
            self._run(query, song.scores["mood"], *columns, song.number)
            # The decoder of 0.3.0 took some whole files for damaged.
            if any(" is damaged: " in warning for warning in record["warnings"]):
                self._run(_SCORE_AGAIN, song.number)


def _from_format_2(record: "Record") -> "Record":
    """Adds the fields that records have gained. It leaves a current record as it is."""
    is_untimed = any(line["text"] and line["start"] is None for line in record["timeline"])
    unaligned = (
        {"status": "off", "reason": "the lyrics have no times", "unsung": []}
        if is_untimed and record["audio"]
        else None
    )
    return record | {
        "offset": record.get("offset"),
        "alignment": record.get("alignment", unaligned),
        "song": {"tags": None} | _with_one_mood(record["song"]),
        "timeline": [
            {"written_chords": [], "reason": None} | _with_one_mood(line)
            for line in record["timeline"]
        ],
    }


def _with_one_mood(row: "Record") -> "Record":
    """Moves the words' `mood` to `emotion`, and names the mood by the valence and the arousal."""
    if "emotion" in row:
        return row
    mood = emotion = row["mood"] if row["emotions"] else None
    if row["quadrants"] and emotion not in QUADRANTS:  # A classifier of quadrants keeps its choice.
        mood = mood_at(row["valence"], row["arousal"])
    return row | {"mood": mood, "emotion": emotion, "values": None}


def _adopt_pages(store: Store, folder: Path) -> None:
    """Lists the pages that format 1 or 2 wrote and did not list, and commits."""
    for song in store.songs():
        for name in (layout.page_name(song.id, song.path), layout.single_page_name(song.id)):
            if layout.page_path(folder, name).exists():
                store.set_page(name, song.number)
                store.state.pages |= not name.startswith("../")
    store.commit()


def _read_journal(folder: Path, shard: Shard, database: Path | None) -> Store:
    """Returns a new store, in the file `database` or else temporary, with a journal's songs."""
    header = next(_lines(journal := shard.journal(folder)), {})
    if header.get("kind") != "predictions" or not isinstance(name := header.get("model"), str):
        raise FileError(journal, "damaged", _DAMAGED, line=1)
    is_shipped = name.startswith("jaxmer 0.2.0 bundled")  # `small` succeeds those models.
    model = Model(name, "small", research_only=True) if is_shipped else Model(name, "")
    store = Store.create(database, model)
    base, roots = _layout(journal, folder)
    labels: list[str] = []
    for line in _entries(journal):
        records = [_from_format_2(_from_format_1(record, model)) for record in line["songs"]]
        first, key = records[0], line["key"]
        labels = labels or list(first["song"]["emotions"] or ())
        names = dict.fromkeys(filter(None, (first["path"], first["audio"])))
        if os.path.isabs(key):
            start = _working_folder(key, first["path"]) or base
            files = tuple(os.path.join(os.path.dirname(key), os.path.basename(n)) for n in names)
            source = SourceFiles(key, "folder", roots[Path(first["path"]).parts[0]], files)
        else:
            start = base
            source = SourceFiles(
                key, "table", "", tuple(os.path.join(base, name) for name in names)
            )
        store.put(source._replace(content=_FORMAT_1 + line["state"]), records, 0, start)
    store.confirm()
    store.state.model = dataclasses.replace(model, labels=labels)
    store.commit()
    return store


def recognise(store: Store, entry: "Song", songs: Sequence["Song"], source: SourceFiles) -> None:
    """Corrects the checksums of entries from earlier releases, once their files are read again.

    Format 1 knew files by their names, sizes and times. Format 2 gave a song another's scores if
    its file changed during a run. Either keeps its scores only if it has the words that are read.
    """
    rows: list[Any] = [(x.text, x.start, x.end) for x in entry.lines] if entry.in_table else []
    with contextlib.suppress(OSError):
        for file in entry.own_files:
            status = file.stat()
            rows.append((file.name, status.st_size, status.st_mtime_ns))
    texts = [[line.text for line in song.lines if line.text] for song in songs]
    unchecked = [] if entry.span else list(store.with_content(_FORMAT_1 + storage.digest(rows)))
    if (own := store.entry(source.key)) and own.source.content == source.content:
        unchecked.append(own)
    for stored in unchecked:
        is_right = texts == [
            [line["text"] for line in x["timeline"] if line["text"] and "lyrics" not in x["heard"]]
            for x in store.records(stored.number)
        ]
        if (content := source.content if is_right else UNKNOWN) != stored.source.content:
            store.locate(stored.source._replace(content=content), stored.model, stored.vectors)
    if songs[0].recording and not entry.span:
        _add_fingerprint(store, source.content, songs[0].recording)


def _add_fingerprint(store: Store, content: str, recording: Path) -> None:
    """Gives one to the songs of an earlier format that will not be scored again."""
    from jaxmer.readers import audio  # Searches do not wait for FFmpeg.

    for stored in store.with_content(content):
        known = store.fingerprint(song := store.songs_of(stored.number)[0])
        if stored.model == store.state.model.name and not (known and known.bit_rate):
            with contextlib.suppress(FileError):  # It was scored from its words alone.
                store.set_fingerprint(song, duplicates.fingerprint(audio.Waveform(recording)))


def _lines(journal: Path) -> Iterator[dict[str, Any]]:
    """The whole lines. An interruption may have cut the last one short."""
    with journal.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                yield from [dict(json.loads(line))] if line.endswith(b"\n") else []
            except (ValueError, TypeError) as error:
                raise FileError(journal, "damaged", _DAMAGED, line=number) from error


def _entries(journal: Path) -> Iterator[dict[str, Any]]:
    """The entries that were scored. Those that failed were always tried again."""
    return (line for line in _lines(journal) if "key" in line and "song" in line["songs"][0])


def _layout(journal: Path, folder: Path) -> tuple[str, dict[str, str]]:
    """Works out what a journal does not say, from its absolute keys and its paths as typed.

    Returns:
        The working folder of the run, and for the first part of each path, the deepest folder that
        holds all the songs under it.
    """
    base, roots, sample = "", dict[str, str](), ""
    for line in _entries(journal):
        key, path = line["key"], line["songs"][0]["path"]
        sample = sample or path
        if os.path.isabs(key):
            base = base or _working_folder(key, path)
            top, place = Path(path).parts[0], os.path.dirname(key)
            roots[top] = os.path.commonpath([roots.get(top, place), place])
    nearby = (Path.cwd(), *folder.absolute().parents)
    return base or str(next((p for p in nearby if os.path.exists(p / sample)), Path.cwd())), roots


def _working_folder(key: str, path: str) -> str:
    """A folder from which the relative `path` leads to the folder of `key`; none if absolute."""
    if os.path.isabs(path):
        return ""
    place = Path(key).parent
    for part in reversed(Path(os.path.normpath(path)).parent.parts):
        place = place / "unknown" if part == ".." else place.parent
    return str(place)


def _from_format_1(record: "Record", model: Model) -> "Record":
    """Adds the fields that format 2 gained. The scores stay as they are."""

    def completed(row: "Record") -> "Record":
        shares = row["emotions"] or row["quadrants"]
        return row | {"mood": shares and max(shares, key=shares.get), "neutral": None, "by": None}

    return record | {
        "album": None,
        "seconds": record["timeline"][-1]["end"],
        "research_only": model.research_only,
        "song": completed(record["song"]),
        "timeline": list(map(completed, record["timeline"])),
    }
