"""The database of a catalogue, or of one of its shards. All of the catalogue's SQL is here.

Each shard has its own SQLite file and one writer. The files use a rollback journal, since a
write-ahead log does not work on a shared disk. Paths are absolute and are stored as bytes, since a
file's name need not be UTF-8. The SQL is that of SQLite 3.24, with its JSON functions.
"""

import contextlib
import dataclasses
import itertools
import json
import os
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np

from jaxmer.errors import FileError
from jaxmer.library import duplicates, layout
from jaxmer.music.songs import LEAST_GAP

if TYPE_CHECKING:
    from jaxmer.inference.predictor import Record

FORMAT = 3
INPUTS = ("audio", "lyrics")
"""The inputs that have vectors."""

UNKNOWN = "unknown"
"""The content of an entry whose scores may not be those of its files, so that none matches it."""

compact_json = json.JSONEncoder(separators=(",", ":")).encode

_PRECISION = np.dtype("<f2")
_APPLICATION = int.from_bytes(b"jxmr")
_BATCH = 1_000  # Rows that are read at once. Between batches, another job can write.
_OUTLINE = 32  # Steps.
_SONG_BITS = 24  # A song's number is its entry's, shifted by this, plus its place in the entry.
FINGERPRINTS = """
CREATE TABLE fingerprints (
    number INTEGER PRIMARY KEY REFERENCES songs ON DELETE CASCADE,
    bits BLOB, seconds REAL, bit_rate REAL)"""
_SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
CREATE TABLE state (json TEXT);
CREATE TABLE entries (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    key BLOB UNIQUE, kind TEXT, root BLOB, files BLOB, mount BLOB,
    stamp TEXT, content TEXT, sound_stamp TEXT, sound TEXT, model TEXT, vectors INT, fresh INT,
    home BLOB, chords INT DEFAULT 0, unaligned INT DEFAULT 0);
CREATE INDEX entries_by_content ON entries (content);
CREATE INDEX entries_by_sound ON entries (sound_stamp);
CREATE TABLE songs (
    number INTEGER PRIMARY KEY, entry INT REFERENCES entries ON DELETE CASCADE,
    id BLOB, path BLOB, audio BLOB, title TEXT, artist TEXT, album TEXT, seconds REAL, status TEXT,
    model TEXT, mood TEXT, valence REAL, arousal REAL, scores TEXT, outline TEXT, start REAL);
CREATE INDEX songs_by_entry ON songs (entry);
CREATE TABLE records (number INTEGER PRIMARY KEY REFERENCES songs ON DELETE CASCADE, json BLOB);
CREATE TABLE vectors (
    number INTEGER PRIMARY KEY REFERENCES songs ON DELETE CASCADE, audio BLOB, lyrics BLOB);
CREATE TABLE line_vectors (
    number INTEGER PRIMARY KEY REFERENCES songs ON DELETE CASCADE, audio BLOB, lyrics BLOB);
{FINGERPRINTS};
CREATE TABLE pages (name BLOB PRIMARY KEY, song INT REFERENCES songs ON DELETE SET NULL);
CREATE INDEX pages_by_song ON pages (song);
CREATE TABLE written (name TEXT PRIMARY KEY, size INT, checksum INT, tail BLOB);
INSERT INTO state VALUES ('');
"""
_SONG = (
    "number, id, path, audio, title, artist, album, seconds, status, model, mood, valence, "
    "arousal, start, (SELECT home FROM entries WHERE entries.number = entry), scores, outline"
)
_ENTRY = (
    "number, key, kind, root, files, mount, home, stamp, content, sound_stamp, sound, model, "
    "vectors, fresh, (SELECT count(*) FROM songs WHERE entry = entries.number), chords, unaligned"
)
_SCORED = "status != 'error'"
_WITHOUT_PAGE = (  # The page of a single song lies outside `pages/`.
    f"{_SCORED} AND NOT EXISTS "
    "(SELECT 1 FROM pages WHERE song = number AND substr(name, 1, 3) != CAST('../' AS BLOB))"
)
_UNUSABLE = (  # Faults of the disk or of the permissions, after which the file is whole.
    *(sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_NOMEM),
    *(sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED),
)


@dataclasses.dataclass(frozen=True)
class Model:
    """What scores a catalogue.

    Attributes:
        name: Ends in a checksum of the weights.
        option: The value of `--model` that loads it.
        labels: The names of its emotions.
        spaces: For each input that gets vectors, the name of the model that makes them.
        research_only: Whether its terms allow research alone, if that is known.
        tags: The names of its mood tags.
        ratings: The names of its ratings, other than valence and arousal.
    """

    name: str
    option: str
    labels: Sequence[str] = ()
    spaces: Mapping[str, str] = dataclasses.field(default_factory=dict)
    research_only: bool | None = None
    tags: Sequence[str] = ()
    ratings: Sequence[str] = ()


@dataclasses.dataclass
class State:
    """What holds for the whole store.

    Attributes:
        model: The model of the latest run. Only songs that it scored have vectors.
        pages: Whether every song has a page.
        array_inputs: The inputs of the arrays that `embed` writes; none if it has written none.
        array_lines: Whether there is also an array of the lines' vectors.
        folder: Where the catalogue was when its pages were written.
        stale: The outputs that lag behind the store, of "tables", "index" and "arrays".
    """

    model: Model
    pages: bool = False
    array_inputs: Sequence[str] = ()
    array_lines: bool = False
    folder: str = ""
    stale: Sequence[str] = ()


class SourceFiles(NamedTuple):
    """Where an entry was found, and the state of its files then.

    Attributes:
        key: Names the entry, whatever the working folder.
        kind: Whether it was found in a folder, as a named file, or in a table.
        root: That folder, the named file's folder, or the table. Format 1 did not name its tables.
        files: Its files.
        mount: The nearest mount point or symbolic link above them, if any.
        home: Where the catalogue was.
        stamp: A digest of the files' sizes and times. If it is empty, they must be read again.
        content: A checksum of what is scored. It is empty for an entry that failed.
        sound_stamp: A digest of the recording's inode, size and times.
        sound: A checksum of the recording's coded frames, which holds while `sound_stamp` does.
    """

    key: str
    kind: Literal["folder", "file", "table"]
    root: str
    files: tuple[str, ...]
    mount: str = ""
    home: str = ""
    stamp: str = ""
    content: str = ""
    sound_stamp: str = ""
    sound: str = ""


class Stored(NamedTuple):
    """An entry in the store.

    Attributes:
        number: Its place in the tables.
        source: Where it is.
        model: The name of the model that scored it.
        vectors: 0 if it has none, 1 if its songs have them, 2 if their lines also do.
        provisional: Whether it was added since the last run that ended and found the library.
        songs: How many songs it holds.
        chords: Whether it was scored with chord recognition on. Those of format 2 count as not,
            since another method recognised theirs.
        unaligned: Whether it may have lyrics to align, and was scored with alignment off.
    """

    number: int
    source: SourceFiles
    model: str
    vectors: int
    provisional: bool
    songs: int
    chords: bool = False
    unaligned: bool = False


class StoredSong(NamedTuple):
    """What searches and the catalogue's page know of a song. Its paths are absolute."""

    number: int
    id: str
    path: str
    audio: str | None
    title: str | None
    artist: str | None
    album: str | None
    seconds: float | None
    status: str
    model: str
    mood: str | None
    valence: float | None
    arousal: float | None
    offset: float | None
    home: str  # Where the catalogue was when the song was last found.
    scores: dict[str, Any]  # The record's `song`.
    outline: list[Any]  # Its moods from start to end; see `outline`.

    def seen_from(self, folder: str) -> "StoredSong":
        """The song with today's paths, if its files have moved to `folder` with the catalogue."""

        def current(path: str) -> str:
            moved = layout.carried(path, self.home, folder)
            return moved if moved != path and os.path.exists(moved) else path

        return self._replace(path=current(self.path), audio=self.audio and current(self.audio))


class Written(NamedTuple):
    """A file has `size` bytes with this CRC-32, and then as much of `tail` as was written."""

    size: int
    checksum: int
    tail: bytes = b""


class _Database:
    """A connection whose faults are `FileError`s. As a context manager, it closes itself."""

    def __init__(self, path: Path | None) -> None:
        self._name = path or "a temporary database"
        with self._reporting():
            self._db = sqlite3.connect(path or "", timeout=600)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        """SQLite has no checksums, so some damage shows only when a value is decoded."""
        try:
            yield
        except (sqlite3.Error, zlib.error, ValueError, TypeError, LookupError) as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _UNUSABLE:
                raise FileError(self._name, "catalogue cannot be used", str(error)) from error
            detail = f"{error}; `jaxmer predict --overwrite` starts it again"
            raise FileError(self._name, "damaged catalogue", detail) from error

    def _run(self, query: str, *values: object) -> list[Any]:
        with self._reporting():
            return self._db.execute(query, values).fetchall()

    def _scan(self, columns: str, table: str, where: str = "1") -> Iterator[list[Any]]:
        """Yields a table's rows in order, in batches. `columns` must begin with `number`."""
        query = f"SELECT {columns} FROM {table} WHERE number > ? AND ({where}) ORDER BY number"
        last = -1
        while rows := self._run(f"{query} LIMIT {_BATCH}", last):
            last = rows[-1][0]
            yield rows

    def _rows(self, columns: str, table: str, where: str = "1") -> Iterator[Any]:
        return itertools.chain.from_iterable(self._scan(columns, table, where))


class Store(_Database):
    """An open catalogue, or one of its shards.

    Attributes:
        state: Saved by `commit`.
        format: That of its file. `migrations.catalogues` opens and upgrades the older ones.
    """

    state: State
    format: int

    @classmethod
    def create(cls, path: Path | None, model: Model) -> Self:
        """Starts an empty store. With no path, it is gone once it is closed."""
        store = cls(path)
        with store._reporting():
            store._db.executescript(f"{_SCHEMA} PRAGMA foreign_keys = ON")
        store.state, store.format = State(model), FORMAT
        store.commit()
        return store

    @classmethod
    def open(cls, path: Path) -> Self:
        """Raises `FileError` if the file is damaged, another program's, or a newer jaxmer's."""
        with contextlib.ExitStack() as cleanup, (store := cls(path))._reporting():
            cleanup.push(store)
            if store._run("PRAGMA application_id") != [(_APPLICATION,)]:
                raise FileError(path, "not a jaxmer catalogue")
            ((store.format,),) = store._run("PRAGMA user_version")
            if store.format > FORMAT:
                detail = f"its format is {store.format}, and this jaxmer reads up to {FORMAT}"
                raise FileError(path, "catalogue from a newer jaxmer", detail)
            if store.format == FORMAT:  # A table or column that is missing shows before any work.
                store._run(f"SELECT {_ENTRY} FROM entries LIMIT 0")
                store._run("SELECT bits FROM fingerprints LIMIT 0")
            state = json.loads(store._run("SELECT json FROM state")[0][0])
            store.state = State(**state | {"model": Model(**state["model"])})
            store._run("PRAGMA foreign_keys = ON")
            cleanup.pop_all()
        return store

    def commit(self) -> None:
        state = json.dumps(dataclasses.asdict(self.state))
        self._run("UPDATE state SET json = ?1 WHERE json != ?1", state)
        with self._reporting():
            self._db.commit()

    def mark_stale(self, *outputs: str) -> None:
        self.state.stale = sorted({*self.state.stale, *outputs})

    def mark_written(self, output: str) -> None:
        self.state.stale = [name for name in self.state.stale if name != output]
        self.commit()

    def use(self, model: Model) -> None:
        """Makes this the store's model. Another model's vectors go, and its scores stay."""
        if model.name != self.state.model.name:
            self._run("DELETE FROM vectors")
            self._run("DELETE FROM line_vectors")
            self._run("UPDATE entries SET vectors = 0")
            self.mark_stale("tables", "index", "arrays")
        self.state.model = model

    def hold(self) -> None:
        """Takes one lock for many lookups, until the store is committed or closed."""
        self._run("BEGIN")

    def entry(self, key: str) -> Stored | None:
        rows = self._run(f"SELECT {_ENTRY} FROM entries WHERE key = ?", os.fsencode(key))
        return self._stored(rows[0]) if rows else None

    def entries(self) -> Iterator[Stored]:
        return map(self._stored, self._rows(_ENTRY, "entries"))

    def with_content(self, content: str) -> Iterator[Stored]:
        """The entries with this checksum, those with the most vectors first."""
        query = f"SELECT {_ENTRY} FROM entries WHERE content = ? ORDER BY vectors DESC LIMIT 100"
        return map(self._stored, self._run(query, content))

    def sound(self, sound_stamp: str) -> str:
        """The checksum of a recording, if it was taken when the file had this stamp."""
        query = "SELECT sound FROM entries WHERE sound_stamp = ? AND sound != '' LIMIT 1"
        return next((sound for (sound,) in self._run(query, sound_stamp)), "")

    def locate(self, source: SourceFiles, model: str, vectors: int) -> int:
        """Adds an entry, or updates the one with its key. Returns its number."""
        values = {**source._asdict(), "files": "\0".join(source.files)}
        values |= {n: os.fsencode(values[n]) for n in ("key", "root", "files", "mount", "home")}
        values |= {"model": model, "vectors": vectors}
        changes = [f"{n} = excluded.{n}" for n in values if n not in ("key", "kind", "root")]
        self._run(
            f"INSERT INTO entries ({', '.join(values)}, fresh) VALUES ({'?, ' * len(values)} 1) "
            f"ON CONFLICT (key) DO UPDATE SET {', '.join(changes)}, "
            "root = CASE WHEN length(root) THEN root ELSE excluded.root END",
            *values.values(),
        )
        return int(self._run("SELECT number FROM entries WHERE key = ?", values["key"])[0][0])

    def set_options(self, entry: int, *, chords: bool, unaligned: bool) -> None:
        """Sets those fields of an entry's `Stored`."""
        query = "UPDATE entries SET chords = ?, unaligned = ? WHERE number = ?"
        self._run(query, chords, unaligned, entry)

    def put(
        self, source: SourceFiles, records: Sequence["Record"], vectors: int, base: str = ""
    ) -> int:
        """Stores an entry's records in place of any that it had, and returns its number.

        Args:
            source: The entry.
            records: Its songs' records, with any `vectors` and `fingerprint`.
            vectors: Which vectors were asked for; see `Stored`.
            base: The folder from which the records' paths start, if not the working folder.
        """
        entry = self.locate(source, records[0]["model"], vectors)
        self._run("DELETE FROM songs WHERE entry = ?", entry)
        self.mark_stale("index", "arrays")
        for number, record in enumerate(records, entry << _SONG_BITS):
            row = (number, entry, *_columns(record, base))
            self._run(f"INSERT INTO songs VALUES ({', '.join('?' * len(row))})", *row)
            self._set_record(number, record)
            self.set_fingerprint(number, record.get("fingerprint"))
            for table, rows in ("vectors", [record]), ("line_vectors", record.get("timeline")):
                if rows and "vectors" in rows[0]:
                    blobs = [_stacked(rows, name) for name in INPUTS]
                    self._run(f"INSERT INTO {table} VALUES (?, ?, ?)", number, *blobs)
        return entry

    def drop(self, entry: int) -> None:
        """Deletes an entry with its songs."""
        self._run("DELETE FROM entries WHERE number = ?", entry)
        self.mark_stale("tables", "index", "arrays")

    def confirm(self, but_under: Sequence[str] = ()) -> None:
        """Makes the provisional entries permanent, but for those under some folders."""
        folders = tuple(os.fsencode(os.path.join(folder, "")) for folder in but_under)
        for number, files in self._rows("number, files", "entries", "fresh"):
            if not files.startswith(folders):
                self._run("UPDATE entries SET fresh = 0 WHERE number = ?", number)

    def songs(self, *, without_page: bool = False) -> Iterator[StoredSong]:
        """The songs that did not fail, in the order of the tables."""
        where = _WITHOUT_PAGE if without_page else _SCORED
        return map(self._song, self._rows(_SONG, "songs", where))

    def errors(self) -> Iterator[str]:
        """Why each entry that failed could not be read."""
        return (self.record(n)["error"] for (n,) in self._rows("number", "songs", f"NOT {_SCORED}"))

    def song(self, number: int) -> StoredSong:
        return self._song(self._run(f"SELECT {_SONG} FROM songs WHERE number = ?", number)[0])

    def songs_of(self, entry: int) -> list[int]:
        """The numbers of an entry's songs."""
        query = "SELECT number FROM songs WHERE entry = ? ORDER BY number"
        return [number for (number,) in self._run(query, entry)]

    def named(self, name: str, files: Sequence[str]) -> list[tuple[int, str]]:
        """The numbers and ids of up to two songs that have this id, or else one of these files."""
        query = f"SELECT number, id FROM songs WHERE {_SCORED} AND"
        paths, marks = list(map(os.fsencode, files)), ", ".join("?" * len(files))
        rows = self._run(f"{query} id = ? LIMIT 2", os.fsencode(name)) or self._run(
            f"{query} (path IN ({marks}) OR audio IN ({marks})) LIMIT 2", *paths, *paths
        )
        with self._reporting():
            return [(number, os.fsdecode(song)) for number, song in rows]

    def count(self, *, without_page: bool = False) -> int:
        """How many songs there are, with those that failed; or how many need a page."""
        where = _WITHOUT_PAGE if without_page else "1"
        return int(self._run(f"SELECT count(*) FROM songs WHERE {where}")[0][0])

    def counts(self, column: Literal["mood", "model"]) -> dict[Any, int]:
        """How many of the songs that did not fail have each value, the commonest first."""
        query = f"SELECT {column}, count(*) FROM songs WHERE {_SCORED} GROUP BY 1 ORDER BY 2 DESC"
        return dict(self._run(query))

    def has_audio(self) -> bool:
        return bool(self._run("SELECT 1 FROM songs WHERE audio NOTNULL LIMIT 1"))

    def mood_scores(self, moods: Sequence[tuple[str, str]], *, audio_only: bool) -> np.ndarray:
        """Each song's number, valence, arousal and strength in each mood, `[songs, 3 + moods]`.

        Args:
            moods: Pairs of a kind, which is "mood", "emotion" or "tag", and a name. The strength is
                NaN unless the mood is the song's, the emotion its likeliest, or it has tags.
            audio_only: Whether to leave out the songs that have no recording.
        """
        neutral = "json_extract(scores, '$.neutral')"
        quadrant = "(SELECT max(value) FROM json_each(scores, '$.quadrants'))"
        emotion = (
            "(SELECT CASE key WHEN ? THEN max(value) END FROM json_each(scores, '$.emotions'))"
        )
        strengths = {
            "mood": "CASE WHEN mood IS NOT ? THEN NULL WHEN mood = 'neutral' "
            f"THEN ifnull(1 - {quadrant}, {neutral}) ELSE {quadrant} END",
            "emotion": f"{emotion} * (1 - ifnull({neutral}, 0))",
            "tag": "json_extract(scores, '$.tags.' || json_quote(?))",
        }
        columns = ["number", "valence", "arousal", *(strengths[kind] for kind, _ in moods)]
        where = "audio NOTNULL" if audio_only else _SCORED
        query = f"SELECT {', '.join(columns)} FROM songs WHERE {where} ORDER BY number"
        with self._reporting():
            rows = self._run(query, *(name for _, name in moods))
            return np.array(rows, float).reshape(-1, len(columns))

    def vectors(self, name: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields batches of the songs that have a vector of one input: numbers, and vectors."""
        for rows in self._scan(f"number, {name}", "vectors", f"{name} NOTNULL"):
            numbers, data = zip(*rows, strict=True)
            yield np.array(numbers), self._matrix(data, len(rows))

    def fingerprint(self, song: int) -> duplicates.Fingerprint | None:
        rows = self._run("SELECT bits, seconds, bit_rate FROM fingerprints WHERE number = ?", song)
        return duplicates.Fingerprint(*rows[0]) if rows else None

    def set_fingerprint(self, song: int, fingerprint: duplicates.Fingerprint | None) -> None:
        if fingerprint:
            self._run("REPLACE INTO fingerprints VALUES (?, ?, ?, ?)", song, *fingerprint)
            self.mark_stale("index")

    def fingerprints(self) -> Iterator[np.ndarray]:
        """Yields batches of the songs that have a fingerprint, as arrays of `duplicates.ROW`."""
        for rows in self._scan("number, bits, seconds, bit_rate", "fingerprints"):
            with self._reporting():
                batch = np.array(rows, duplicates.ROW)
            yield batch

    def artists(self) -> Iterator[tuple[int, str]]:
        """The number and the artist of each song that has one."""
        return self._rows("number, artist", "songs", "artist != ''")

    def vector_shape(self, name: str) -> tuple[int, int]:
        """How many songs have a vector of one input, and its width."""
        ((count, size),) = self._run(f"SELECT count({name}), max(length({name})) FROM vectors")
        return count, (size or 0) // _PRECISION.itemsize

    def record(self, song: int, *, vectors: bool = False) -> "Record":
        with self._reporting():
            ((data,),) = self._run("SELECT json FROM records WHERE number = ?", song)
            record = dict(json.loads(zlib.decompress(data)))
        if vectors:
            self._attach("vectors", song, [record])
            self._attach("line_vectors", song, record.get("timeline", ()))
            record["fingerprint"] = self.fingerprint(song)
        return record

    def records(self, entry: int | None = None, *, vectors: bool = False) -> Iterator["Record"]:
        """The records of one entry, or of all, as `put` took them."""
        every = (number for (number,) in self._rows("number", "songs"))
        return (self.record(n, vectors=vectors) for n in (self.songs_of(entry) if entry else every))

    def pages(self) -> Iterator[tuple[str, int | None]]:
        """Each page's path from `pages/`, and its song, or None if that has changed or gone."""
        rows = self._rows("rowid AS number, name, song", "pages")
        return ((os.fsdecode(name), song) for _, name, song in rows)

    def set_page(self, name: str, song: int | None) -> None:
        self._run("REPLACE INTO pages VALUES (?, ?)", os.fsencode(name), song)

    def forget_page(self, name: str) -> None:
        self._run("DELETE FROM pages WHERE name = ?", os.fsencode(name))

    def written(self, name: str) -> Written | None:
        rows = self._run("SELECT size, checksum, tail FROM written WHERE name = ?", name)
        return Written(*rows[0]) if rows else None

    def set_written(self, name: str, written: Written) -> None:
        self._run("REPLACE INTO written VALUES (?, ?, ?, ?)", name, *written)

    def _set_record(self, song: int, record: "Record") -> None:
        data = zlib.compress(json.dumps(without_vectors(record)).encode())
        self._run("REPLACE INTO records VALUES (?, ?)", song, data)

    def _attach(self, table: str, song: int, rows: Sequence["Record"]) -> None:
        for blobs in self._run(f"SELECT audio, lyrics FROM {table} WHERE number = ?", song):
            named = zip(INPUTS, blobs, strict=True)
            matrices = {name: self._matrix([data], len(rows)) for name, data in named if data}
            for at, row in enumerate(rows):
                row["vectors"] = {name: m[at] for name, m in matrices.items() if m[at].any()}

    def _matrix(self, data: Sequence[bytes], rows: int) -> np.ndarray:
        with self._reporting():
            return np.frombuffer(b"".join(data), _PRECISION).reshape(rows, -1).astype(np.float32)

    def _stored(self, row: Sequence[Any]) -> Stored:
        number, key, kind, *places = row[:7]
        with self._reporting():
            key, root, files, mount, home = map(os.fsdecode, (key, *places))
        source = SourceFiles(key, kind, root, tuple(files.split("\0")), mount, home, *row[7:11])
        return Stored(number, source, *row[11:])

    def _song(self, row: Sequence[Any]) -> StoredSong:
        with self._reporting():
            names = [name and os.fsdecode(name) for name in row[1:4]]
            home, scores, steps = os.fsdecode(row[14]), *map(json.loads, row[15:])
        return StoredSong._make([row[0], *names, *row[4:14], home, scores, steps])


class Ledger(_Database):
    """The entries that one run has found. It is a temporary file, so that memory stays flat."""

    def __init__(self) -> None:
        super().__init__(None)
        self._db.executescript(
            """
            CREATE TABLE found (
                number INTEGER PRIMARY KEY, key BLOB UNIQUE, file BLOB, json TEXT,
                content TEXT, folder BLOB, outcome TEXT, ids TEXT);
            CREATE INDEX found_by_file ON found (file);
            CREATE INDEX found_by_content ON found (content, outcome) WHERE content NOTNULL;
            """
        )

    def add(self, key: str, file: str, value: Any) -> bool:
        """Notes an entry, with a JSON value or None for `values`. Returns whether it is new."""
        row = os.fsencode(key), os.fsencode(file), None if value is None else json.dumps(value)
        before = self._db.total_changes
        self._run("INSERT OR IGNORE INTO found (key, file, json) VALUES (?, ?, ?)", *row)
        return self._db.total_changes > before

    def values(self) -> Iterator[Any]:
        return (json.loads(text) for _, text in self._rows("number, json", "found", "json NOTNULL"))

    def has(self, value: str, column: Literal["key", "file"] = "key") -> bool:
        """Whether an entry with this key, or this main file, was found."""
        query = f"SELECT 1 FROM found WHERE {column} = ? LIMIT 1"
        return bool(self._run(query, os.fsencode(value)))

    def add_arrival(self, key: str, content: str, folder: str) -> None:
        """Notes the content and the subfolder of an entry that is new to the catalogue."""
        query = "UPDATE found SET content = ?, folder = ? WHERE key = ?"
        self._run(query, content, os.fsencode(folder), os.fsencode(key))

    def has_arrival(self, content: str, ending: str = "") -> bool:
        """Whether a new entry has this content, in a folder whose path ends so."""
        query = "SELECT 1 FROM found WHERE content = ? AND (?2 = x'' OR substr(folder, -?3) = ?2)"
        data = os.fsencode(ending)
        return bool(self._run(f"{query} LIMIT 1", content, data, len(data)))

    def set_outcome(self, key: str, outcome: str, ids: Sequence[str]) -> None:
        query = "UPDATE found SET outcome = ?, ids = ? WHERE key = ?"
        self._run(query, outcome, json.dumps(ids), os.fsencode(key))

    def mark_moved(self, content: str) -> bool:
        """Turns the outcome of one added entry with this content to "moved", if there is one."""
        query = "SELECT number FROM found WHERE content = ? AND outcome = 'added' LIMIT 1"
        for (number,) in (rows := self._run(query, content)):
            self._run("UPDATE found SET outcome = 'moved' WHERE number = ?", number)
        return bool(rows)

    def outcomes(self) -> Iterator[tuple[str, str]]:
        """Each song's outcome and id, in the order in which they were found."""
        rows = self._rows("number, outcome, ids", "found", "outcome NOTNULL")
        return ((outcome, song) for _, outcome, ids in rows for song in json.loads(ids))


def without_vectors(record: "Record") -> "Record":
    """A record as `predict` prints it."""
    plain = {name: x for name, x in record.items() if name not in ("vectors", "fingerprint")}
    if "timeline" in plain:
        plain["timeline"] = list(map(without_vectors, plain["timeline"]))
    return plain


def _columns(record: "Record", base: str) -> list[Any]:
    """A record as a row of `songs`, after its number and its entry's."""
    scores = record.get("song", {})
    paths = [record.get(name) for name in ("path", "audio")]
    names = [record.get(name) for name in ("title", "artist", "album")]
    return [
        os.fsencode(record["id"]),
        *(path and os.fsencode(os.path.abspath(os.path.join(base, path))) for path in paths),
        *(name and name.encode(errors="replace").decode() for name in names),
        *map(record.get, ("seconds", "status", "model")),
        *map(scores.get, ("mood", "valence", "arousal")),
        compact_json(scores),
        compact_json(outline(record.get("timeline", ()))),
        record.get("offset"),
    ]


def outline(lines: Sequence["Record"]) -> list[tuple[str | None, int]]:
    """The moods at even steps through a song, as pairs of a mood and its steps.

    The steps are of time if the lines have times, or else of lines. A gap has no mood.
    """
    if not lines:
        return []
    timed = lines[0]["start"] is not None
    starts = [line["start"] for line in lines] if timed else list(range(len(lines)))
    length = (lines[-1]["end"] or starts[-1]) if timed else len(lines)
    steps = (np.arange(_OUTLINE) + 0.5) / _OUTLINE * length
    chosen = np.searchsorted(starts, steps, "right") - 1
    if timed:
        ends = np.array([line["end"] for line in lines], float)
        is_before_gap = np.array([*starts[1:], length]) - ends >= LEAST_GAP
        chosen[is_before_gap[chosen] & (steps >= ends[chosen])] = -1
    moods = [lines[at]["mood"] if at >= 0 else None for at in chosen]
    return [(mood, len(list(run))) for mood, run in itertools.groupby(moods)]


def _stacked(rows: Sequence["Record"], name: str) -> bytes | None:
    """The rows' vectors of one input as a matrix, with zeros where a row has none."""
    vectors = [row["vectors"].get(name) for row in rows]
    some = next((vector for vector in vectors if vector is not None), None)
    if some is None:
        return None
    return np.array([0 * some if v is None else v for v in vectors], _PRECISION).tobytes()
