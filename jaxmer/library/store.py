"""The database of a catalogue, or of one of its shards. The tables and pages are made from it.

Each shard has its own SQLite file and one writer. The files use a rollback journal, since a
write-ahead log does not work on a shared disk. Paths are absolute and are stored as bytes, since a
file's name need not be UTF-8.
"""

import contextlib
import dataclasses
import itertools
import json
import os
import re
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np

from jaxmer import storage
from jaxmer.errors import FileError

if TYPE_CHECKING:
    from jaxmer.inference.timelines import Record

FORMAT = 2
INPUTS = ("audio", "lyrics")
"""The inputs that have vectors."""

PRECISION = np.dtype("<f2")
_APPLICATION = int.from_bytes(b"jxmr")
_BATCH = 1_000  # Rows that are read at once. Between batches, another job can write.
_OUTLINE = 32  # Steps.
_SONG_BITS = 24  # A song's number is its entry's, shifted by this, plus its place in the entry.
_SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
CREATE TABLE state (json TEXT);
CREATE TABLE entries (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    key BLOB UNIQUE, kind TEXT, root BLOB, files BLOB, mount BLOB,
    stamp TEXT, content TEXT, sound_stamp TEXT, sound TEXT, model TEXT, vectors INT, fresh INT);
CREATE INDEX entries_by_content ON entries (content);
CREATE INDEX entries_by_sound ON entries (sound_stamp);
CREATE TABLE songs (
    number INTEGER PRIMARY KEY, entry INT REFERENCES entries ON DELETE CASCADE,
    id BLOB, path BLOB, audio BLOB, title TEXT, artist TEXT, album TEXT, seconds REAL, status TEXT,
    model TEXT, mood TEXT, valence REAL, arousal REAL, scores TEXT, outline TEXT);
CREATE INDEX songs_by_entry ON songs (entry);
CREATE TABLE records (number INTEGER PRIMARY KEY REFERENCES songs ON DELETE CASCADE, json BLOB);
CREATE TABLE vectors (
    number INTEGER PRIMARY KEY REFERENCES songs ON DELETE CASCADE, audio BLOB, lyrics BLOB);
CREATE TABLE line_vectors (
    number INTEGER PRIMARY KEY REFERENCES songs ON DELETE CASCADE, audio BLOB, lyrics BLOB);
CREATE TABLE pages (name BLOB PRIMARY KEY, song INT REFERENCES songs ON DELETE SET NULL);
CREATE INDEX pages_by_song ON pages (song);
CREATE TABLE written (name TEXT PRIMARY KEY, size INT, checksum INT, tail BLOB);
"""


class Shard(NamedTuple):
    """Part `part` of `parts`. A catalogue that is not sharded is part 0 of 1."""

    part: int = 0
    parts: int = 1

    @property
    def suffix(self) -> str:
        """What tells apart the files of the jobs that share a folder."""
        return f"-{self.part}-of-{self.parts}" if self.parts > 1 else ""

    def database(self, folder: Path) -> Path:
        return folder / f"catalogue{self.suffix}.sqlite"

    def journal(self, folder: Path) -> Path:
        """What a catalogue of format 1 has in place of a database."""
        return folder / f".journal{self.suffix}.jsonl"


def shards_in(folder: Path) -> list[Shard]:
    """The shards that have a database or a journal in a folder."""
    pattern = re.compile(r"(?:catalogue|\.journal)(?:-(\d+)-of-(\d+))?\.\w+")
    matches = filter(None, map(pattern.fullmatch, os.listdir(folder) if folder.is_dir() else ()))
    shards = sorted({Shard(int(match[1] or 0), int(match[2] or 1)) for match in matches})
    return [s for s in shards if s.database(folder).exists() or s.journal(folder).exists()]


@dataclasses.dataclass(frozen=True)
class Model:
    """What scores a catalogue.

    Attributes:
        name: Ends in a checksum of the weights.
        option: The value of `--model` that loads it.
        labels: The names of its emotions.
        spaces: For each input that gets vectors, the name of the model that makes them.
        research_only: Whether its terms allow research alone, if that is known.
    """

    name: str
    option: str
    labels: Sequence[str] = ()
    spaces: Mapping[str, str] = dataclasses.field(default_factory=dict)
    research_only: bool | None = None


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


class Source(NamedTuple):
    """Where an entry was found, and the state of its files then.

    Attributes:
        key: Names the entry, whatever the working folder.
        kind: Whether it was found in a folder, as a named file, or in a table.
        root: That folder, the named file's folder, or the table. Format 1 did not name its tables.
        files: Its files.
        mount: The nearest mount point or symbolic link above them, if any.
        stamp: A digest of the files' sizes and times.
        content: A digest of what is scored. It is empty for an entry that failed.
        sound_stamp: A digest of the recording's inode, size and times.
        sound: The recording's fingerprint, which holds as long as `sound_stamp` does.
    """

    key: str
    kind: Literal["folder", "file", "table"]
    root: str
    files: tuple[str, ...]
    mount: str = ""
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
        fresh: Whether it was added since the last run that ended and found the library.
    """

    number: int
    source: Source
    model: str
    vectors: int
    fresh: bool


class Song(NamedTuple):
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
    scores: str  # The record's `song`, as JSON.
    outline: str  # Its moods from start to end; see `_outline`.

    @property
    def name(self) -> str:
        """Its title, or else the last part of its id."""
        return self.title or (os.path.basename(self.id) or self.id)

    def result(self) -> dict[str, Any]:
        """The song as `similar` and `playlist` return it."""
        fields = ("id", "path", "audio", "title", "artist", "album", "seconds")
        return {name: getattr(self, name) for name in (*fields, "mood", "valence", "arousal")}


class Store(contextlib.AbstractContextManager["Store"]):
    """An open database. As a context manager, it closes itself and words SQLite's errors.

    Attributes:
        path: Its file.
        db: The connection.
        state: Saved by `commit`.
    """

    def __init__(self, path: Path, db: sqlite3.Connection, state: State) -> None:
        self.path, self.db, self.state = path, db, state
        db.execute("PRAGMA foreign_keys = ON")

    @classmethod
    def create(cls, path: Path | None, model: Model) -> Self:
        """Starts an empty store. With no path, it is gone once it is closed."""
        db = sqlite3.connect(path or "")
        db.executescript(f"{_SCHEMA} INSERT INTO state VALUES ('');")
        store = cls(path or Path(), db, State(model))
        store.commit()
        return store

    @classmethod
    def open(cls, path: Path) -> Self:
        """Raises `FileError` if the file is damaged, another program's, or a newer jaxmer's."""
        with _worded(path), contextlib.ExitStack() as cleanup:
            db = sqlite3.connect(path, timeout=600)
            cleanup.callback(db.close)
            if db.execute("PRAGMA application_id").fetchone() != (_APPLICATION,):
                raise FileError(path, "not a jaxmer catalogue")
            if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                detail = f"its format is {version}, and this jaxmer reads up to {FORMAT}"
                raise FileError(path, "catalogue from a newer jaxmer", detail)
            state = json.loads(db.execute("SELECT json FROM state").fetchone()[0])
            cleanup.pop_all()
        return cls(path, db, State(**state | {"model": Model(**state["model"])}))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.db.close()
        if isinstance(error, sqlite3.DatabaseError):
            with _worded(self.path):
                raise error

    def commit(self) -> None:
        state = json.dumps(dataclasses.asdict(self.state))
        self.db.execute("UPDATE state SET json = ?1 WHERE json != ?1", [state])
        self.db.commit()

    def mark_stale(self, *outputs: str) -> None:
        self.state.stale = sorted({*self.state.stale, *outputs})

    def mark_written(self, output: str) -> None:
        self.state.stale = [name for name in self.state.stale if name != output]
        self.commit()

    def scan(self, table: str, columns: str = "*", where: str = "1") -> Iterator[list[Any]]:
        """Yields a table's rows in order, in batches. `columns` must begin with `number`."""
        query = f"SELECT {columns} FROM {table} WHERE number > ? AND ({where}) ORDER BY number"
        last = -1
        while rows := self.db.execute(f"{query} LIMIT {_BATCH}", [last]).fetchall():
            last = rows[-1][0]
            yield rows

    def count(self, table: str, where: str = "1", *values: object) -> int:
        return int(
            self.db.execute(f"SELECT count(*) FROM {table} WHERE {where}", values).fetchone()[0]
        )

    def entry(self, key: str) -> Stored | None:
        row = self.db.execute("SELECT * FROM entries WHERE key = ?", [os.fsencode(key)]).fetchone()
        return _stored(row) if row else None

    def entries(self, where: str = "1") -> Iterator[Stored]:
        return (_stored(row) for rows in self.scan("entries", where=where) for row in rows)

    def twin(self, content: str, vectors: int) -> Stored | None:
        """An entry with this content that the present model has scored."""
        query = "SELECT * FROM entries WHERE content = ? AND model = ? AND vectors >= ?"
        row = self.db.execute(query, [content, self.state.model.name, vectors]).fetchone()
        return _stored(row) if row else None

    def sound(self, sound_stamp: str) -> str:
        """The fingerprint of a recording, if it was taken when the file had this stamp."""
        query = "SELECT sound FROM entries WHERE sound_stamp = ? AND sound != ''"
        row = self.db.execute(query, [sound_stamp]).fetchone()
        return str(row[0]) if row else ""

    def songs(self, where: str = "status != 'error'") -> Iterator[Song]:
        columns = ", ".join(Song._fields)
        return (_song(row) for rows in self.scan("songs", columns, where) for row in rows)

    def song(self, number: int) -> Song:
        return next(self.songs(f"number = {number:d}"))

    def vectors(self, name: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields batches of the songs that have a vector of one input: numbers, and vectors."""
        for rows in self.scan("vectors", f"number, {name}", f"{name} IS NOT NULL"):
            numbers, data = zip(*rows, strict=True)
            matrix = np.frombuffer(b"".join(data), PRECISION).reshape(len(rows), -1)
            yield np.array(numbers), matrix.astype(np.float32)

    def record(self, song: int, *, vectors: bool = False) -> "Record":
        (data,) = self.db.execute("SELECT json FROM records WHERE number = ?", [song]).fetchone()
        record = dict(json.loads(zlib.decompress(data)))
        if vectors:
            self._attach("vectors", song, [record])
            self._attach("line_vectors", song, record.get("timeline", ()))
        return record

    def all_records(self) -> Iterator["Record"]:
        for rows in self.scan("records"):
            yield from (json.loads(zlib.decompress(data)) for _, data in rows)

    def records(self, entry: int, *, vectors: bool = False) -> list["Record"]:
        """An entry's records as `put` took them, with their vectors if these are asked for."""
        query = "SELECT number FROM songs WHERE entry = ? ORDER BY number"
        songs = self.db.execute(query, [entry]).fetchall()
        return [self.record(song, vectors=vectors) for (song,) in songs]

    def _attach(self, table: str, song: int, rows: Sequence["Record"]) -> None:
        query = f"SELECT audio, lyrics FROM {table} WHERE number = ?"
        if found := self.db.execute(query, [song]).fetchone():
            matrices = {
                name: np.frombuffer(data, PRECISION).reshape(len(rows), -1).astype(np.float32)
                for name, data in zip(INPUTS, found, strict=True)
                if data
            }
            for at, row in enumerate(rows):
                row["vectors"] = {name: m[at] for name, m in matrices.items() if m[at].any()}

    def locate(self, source: Source, model: str, vectors: int) -> int:
        """Adds an entry, or updates the one with its key. Returns its number."""
        values = {**source._asdict(), "files": "\0".join(source.files)}
        values |= {name: os.fsencode(values[name]) for name in ("key", "root", "files", "mount")}
        values |= {"model": model, "vectors": vectors}
        changes = [f"{name} = :{name}" for name in values if name not in ("key", "kind", "root")]
        self.db.execute(
            f"INSERT INTO entries ({', '.join(values)}, fresh) VALUES (:{', :'.join(values)}, 1) "
            f"ON CONFLICT (key) DO UPDATE SET {', '.join(changes)}, "
            "root = iif(length(root), root, :root)",
            values,
        )
        return int(
            self.db.execute("SELECT number FROM entries WHERE key = :key", values).fetchone()[0]
        )

    def put(self, source: Source, records: Sequence["Record"], vectors: int, base: str = "") -> int:
        """Stores an entry's records in place of any that it had, and returns its number.

        Args:
            source: The entry.
            records: Its songs' records, with any vectors.
            vectors: Which vectors were asked for; see `Stored`.
            base: The folder from which the records' paths start, if not the working folder.
        """
        entry = self.locate(source, records[0]["model"], vectors)
        if self.db.execute("DELETE FROM songs WHERE entry = ?", [entry]).rowcount:
            self.mark_stale("tables")
        self.mark_stale("index", "arrays")
        for number, record in enumerate(records, entry << _SONG_BITS):
            row = (number, entry, *_columns(record, base))
            self.db.execute(f"INSERT INTO songs VALUES ({', '.join('?' * len(row))})", row)
            text = json.dumps(without_vectors(record))
            self.db.execute(
                "INSERT INTO records VALUES (?, ?)", [number, zlib.compress(text.encode())]
            )
            for table, rows in ("vectors", [record]), ("line_vectors", record.get("timeline")):
                if rows and "vectors" in rows[0]:
                    blobs = [_packed(rows, name) for name in INPUTS]
                    self.db.execute(f"INSERT INTO {table} VALUES (?, ?, ?)", [number, *blobs])
        return entry

    def drop(self, entry: int | None) -> None:
        """Deletes an entry with its songs, or for None, every entry."""
        which = "" if entry is None else f"WHERE number = {entry:d}"
        self.db.execute(f"DELETE FROM entries {which}")
        self.mark_stale("tables", "index", "arrays")

    def use(self, model: Model) -> None:
        """Makes this the store's model. Another model's vectors go, and its scores stay."""
        if model.name != self.state.model.name:
            self.db.execute("DELETE FROM vectors")
            self.db.execute("DELETE FROM line_vectors")
            self.db.execute("UPDATE entries SET vectors = 0")
            self.mark_stale("tables", "index", "arrays")
        self.state.model = model


def without_vectors(record: "Record") -> "Record":
    """A record as `predict` prints it."""
    plain = {name: value for name, value in record.items() if name != "vectors"}
    if "timeline" in plain:
        plain["timeline"] = list(map(without_vectors, plain["timeline"]))
    return plain


@contextlib.contextmanager
def _worded(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:  # Locked, read-only, or on a full disk.
        raise FileError(path, "catalogue cannot be used", str(error)) from error
    except sqlite3.DatabaseError as error:
        detail = f"{error}; `jaxmer predict --overwrite` starts it again"
        raise FileError(path, "damaged catalogue", detail) from error


def _stored(row: Sequence[Any]) -> Stored:
    number, key, kind, root, files, mount, *digests, model, vectors, fresh = row
    names = tuple(os.fsdecode(files).split("\0"))
    source = Source(os.fsdecode(key), kind, os.fsdecode(root), names, os.fsdecode(mount), *digests)
    return Stored(number, source, model, vectors, bool(fresh))


def _song(row: Sequence[Any]) -> Song:
    number, name, path, audio, *rest = row
    return Song(number, os.fsdecode(name), os.fsdecode(path), audio and os.fsdecode(audio), *rest)


def _columns(record: "Record", base: str) -> list[Any]:
    """A record as the fields of a `Song`, after its number."""
    scores = record.get("song", {})
    paths = [record.get(name) for name in ("path", "audio")]
    names = [record.get(name) for name in ("title", "artist", "album")]
    return [
        os.fsencode(record["id"]),
        *(path and os.fsencode(os.path.abspath(os.path.join(base, path))) for path in paths),
        *(name and name.encode(errors="replace").decode() for name in names),
        *map(record.get, ("seconds", "status", "model")),
        *map(scores.get, ("mood", "valence", "arousal")),
        json.dumps(scores, separators=(",", ":")),
        _outline(record.get("timeline", ())),
    ]


def _outline(lines: Sequence["Record"]) -> str:
    """The moods at even steps through a song, as JSON: pairs of a mood and its steps.

    The steps are of time if the lines have times, or else of lines.
    """
    if not lines:
        return "[]"
    timed = lines[0]["start"] is not None
    starts = [line["start"] for line in lines] if timed else list(range(len(lines)))
    length = (lines[-1]["end"] or starts[-1]) if timed else len(lines)
    steps = (np.arange(_OUTLINE) + 0.5) / _OUTLINE * length
    chosen = np.searchsorted(starts, steps, "right") - 1
    moods = [lines[at]["mood"] if at >= 0 else None for at in chosen]
    runs = [(mood, len(list(run))) for mood, run in itertools.groupby(moods)]
    return json.dumps(runs, separators=(",", ":"))


def _packed(rows: Sequence["Record"], name: str) -> bytes | None:
    """The rows' vectors of one input as a matrix, with zeros where a row has none."""
    vectors = [row["vectors"].get(name) for row in rows]
    some = next((vector for vector in vectors if vector is not None), None)
    if some is None:
        return None
    return np.array([0 * some if v is None else v for v in vectors], PRECISION).tobytes()


def page_name(song: str, path: str) -> str:
    """The name of a song's page among others, from its id and its absolute path."""
    return f"{page_stem(song)}-{storage.digest([song, path])[:8]}.html"


def page_stem(song: str) -> str:
    """A song's id as a file's name, well within the 255 bytes that file systems allow."""
    name = re.sub(r"[^\w .-]", "_", Path(song).name)[:60]
    return name.encode()[:150].decode(errors="ignore").strip(". ") or "song"
