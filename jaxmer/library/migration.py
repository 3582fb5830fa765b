"""Reads the catalogues of earlier releases. Format 1, of 0.2.0, is a journal of JSON lines."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.library.store import UNKNOWN, Model, Shard, Source, Store

if TYPE_CHECKING:
    from jaxmer.inference.predictor import Record
    from jaxmer.music.songs import Song

_DAMAGED = "`jaxmer predict --overwrite` starts the catalogue again"


def model_of(journal: Path) -> Model:
    """The model in a journal's header. The models of 0.2.0 are succeeded by `small`."""
    header = next(_lines(journal), {})
    if header.get("kind") != "predictions" or not isinstance(name := header.get("model"), str):
        raise FileError(journal, "damaged", _DAMAGED, line=1)
    if name.startswith("jaxmer 0.2.0 bundled"):
        return Model(name, "small", research_only=True)
    return Model(name, "")


def read(folder: Path, shard: Shard, database: Path | None) -> Store:
    """Returns a new store, in the file `database` or else temporary, with a journal's songs."""
    journal = shard.journal(folder)
    model = model_of(journal)
    store = Store.create(database, model)
    base, roots = _layout(journal, folder)
    labels: list[str] = []
    for line in _entries(journal):
        records = [_upgraded(record, model) for record in line["songs"]]
        first, key = records[0], line["key"]
        labels = labels or list(first["song"]["emotions"] or ())
        names = dict.fromkeys(filter(None, (first["path"], first["audio"])))
        if os.path.isabs(key):
            start = _working_folder(key, first["path"]) or base
            files = tuple(os.path.join(os.path.dirname(key), os.path.basename(n)) for n in names)
            source = Source(key, "folder", roots[_top(first["path"])], files)
        else:
            start = base
            source = Source(key, "table", "", tuple(os.path.join(base, name) for name in names))
        store.put(source._replace(content=_marked(line["state"])), records, 0, start)
    store.confirm()
    store.state.model = Model(model.name, model.option, labels, research_only=model.research_only)
    store.commit()
    return store


def upgrade(store: Store) -> None:
    """Brings a store of format 2 up to date. Its decoder took some whole files for damaged."""
    store.upgrade()
    for entry in store.entries():
        warnings = (w for record in store.records(entry.number) for w in record.get("warnings", ()))
        if any(" is damaged: " in warning for warning in warnings):
            store.locate(entry.source._replace(content=UNKNOWN), entry.model, entry.vectors)


def recognise(store: Store, entry: "Song", songs: Sequence["Song"], source: Source) -> None:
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
    unchecked = [] if entry.span else list(store.with_content(_marked(storage.digest(rows))))
    if (own := store.entry(source.key)) and own.source.content == source.content:
        unchecked.append(own)
    for stored in unchecked:
        is_right = texts == list(map(_read_lines, store.records(stored.number)))
        if (content := source.content if is_right else UNKNOWN) != stored.source.content:
            store.locate(stored.source._replace(content=content), stored.model, stored.vectors)


def _read_lines(record: "Record") -> list[str]:
    lines = [] if "lyrics" in record["heard"] else record["timeline"]
    return [line["text"] for line in lines if line["text"]]


def _marked(state: str) -> str:
    return f"format 1: {state}"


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
            place = os.path.dirname(key)
            roots[_top(path)] = os.path.commonpath([roots.get(_top(path), place), place])
    nearby = (Path.cwd(), *folder.absolute().parents)
    return base or str(next((p for p in nearby if os.path.exists(p / sample)), Path.cwd())), roots


def _top(path: str) -> str:
    return Path(path).parts[0]


def _working_folder(key: str, path: str) -> str:
    """A folder from which the relative `path` leads to the folder of `key`; none if absolute."""
    if os.path.isabs(path):
        return ""
    place = Path(key).parent
    for part in reversed(Path(os.path.normpath(path)).parent.parts):
        place = place / "unknown" if part == ".." else place.parent
    return str(place)


def _upgraded(record: "Record", model: Model) -> "Record":
    """Adds the fields that records have gained. The scores stay as they are."""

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
