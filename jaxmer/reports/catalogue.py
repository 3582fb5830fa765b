"""The folder that `predict --out` writes, a song at a time, and from which it can go on.

A hidden journal has a line for each finished entry. The tables follow from it, so after an
interruption they are checked against it and written again.
"""

import contextlib
import csv
import io
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.inference.timelines import Record
from jaxmer.readers.catalogue import Entry
from jaxmer.reports import tables, timeline

FORMAT = 1
_ADVICE = "give --out another folder, or add --overwrite to start again"


class Catalogue(contextlib.ExitStack):
    def __init__(
        self, folder: Path, model: str, labels: Sequence[str], *, part: str, overwrite: bool
    ) -> None:
        """`part` tells apart the files of jobs that share the folder."""
        super().__init__()
        if folder.parts[:1] == ("gs:",) or folder.is_file():
            raise FileError(folder, "not a local folder")
        self._folder, self._model, self._labels, self._overwrite = folder, model, labels, overwrite
        self._journal = folder / f".journal{part}.jsonl"
        self._tables = {name: folder / f"{name}{part}.csv" for name in ("songs", "lines")}
        self._done: dict[str, tuple[str, int]] = {}  # An entry's state, and place in the journal.
        try:
            self.enter_context(storage.locked(folder / f".lock{part}", wait=False))
        except BlockingIOError as error:
            raise FileError(folder, "in use by another job") from error
        try:
            self._resume()
        except BaseException:
            self.close()
            raise
        paths = {"journal": self._journal, **self._tables}
        self._files = {name: self.enter_context(path.open("ab")) for name, path in paths.items()}

    def _entries(self) -> Iterator[tuple[bytes, dict[str, Any]]]:
        """The journal's whole lines, below its header."""
        if not self._journal.exists():
            return
        with self._journal.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    found = json.loads(line) if line.endswith(b"\n") else None
                except ValueError as error:
                    raise FileError(self._journal, "damaged", _ADVICE, line=number) from error
                if number == 1 and found != self._header:
                    detail = f"{(found or {}).get('model')}; {_ADVICE}"
                    raise FileError(self._folder, "holds the results of another model", detail)
                if number > 1 and found:
                    yield line, found

    @property
    def _header(self) -> dict[str, Any]:
        return {"kind": "predictions", "format": FORMAT, "model": self._model}

    def _rows(self, name: str, records: Sequence[Record] | None) -> bytes:
        """A table's rows for these songs; or for None, its header."""
        rows = [timeline.headers(self._labels)[name]] if records is None else []
        for record in records or ():
            rows += [row for table, row in timeline.rows(record, self._labels) if table == name]
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            [tables.inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
        )
        return text.getvalue().encode(errors="replace")

    def _resume(self) -> None:
        """Refuses tables that the journal did not write. Failed songs are dropped, to try again."""
        for path in (*self._tables.values(), self._journal) if self._overwrite else ():
            path.unlink(missing_ok=True)
        for name, path in self._tables.items():
            if path.exists():
                with path.open("rb") as file:
                    same = (header := self._rows(name, None)).startswith(file.read(len(header)))
                    for _, entry in self._entries():
                        rows = self._rows(name, entry["songs"])
                        same &= rows.startswith(file.read(len(rows)))
                    if not same or file.read(1):
                        raise FileError(path, "not as this job left it", _ADVICE)
        with storage.staging(self._journal) as partial, partial.open("wb") as journal:
            journal.write(json.dumps(self._header).encode() + b"\n")
            for line, entry in self._entries():
                if entry["songs"][0]["status"] != "error":
                    self._done[entry["key"]] = (entry["state"], journal.tell())
                    journal.write(line)
            for path in self._tables.values():
                path.unlink(missing_ok=True)  # First, so that none is ever ahead of the journal.
        for name, path in self._tables.items():
            with path.open("wb") as table:
                table.write(self._rows(name, None))
                table.writelines(self._rows(name, entry["songs"]) for _, entry in self._entries())

    def has(self, entry: Entry) -> bool:
        return _key(entry) in self._done

    def earlier(self, entry: Entry) -> list[Record]:
        """The results that are there already. Raises if the song's files have changed since."""
        state, place = self._done[_key(entry)]
        if state != _state(entry):
            raise FileError(entry.source, "changed since its result was written", _ADVICE)
        with self._journal.open("rb") as file:
            file.seek(place)
            return list(json.loads(file.readline())["songs"])

    def add(self, entry: Entry | FileError, records: list[Record]) -> None:
        known = {"key": _key(entry), "state": _state(entry)} if isinstance(entry, Entry) else {}
        records = [record | {"model": record.get("model", self._model)} for record in records]
        parts = {"journal": json.dumps(known | {"songs": records}).encode() + b"\n"}
        parts |= {name: self._rows(name, records) for name in self._tables}
        for name, data in parts.items():
            self._files[name].write(data)
            self._files[name].flush()

    def write_page(self, record: Record, *, alone: bool) -> Path:
        """A song's page, unless it is there. Among several, a checksum keeps like names apart."""
        name = re.sub(r"[^\w .-]", "_", Path(record["id"]).name)[:60].strip(". ") or "song"
        mark = storage.digest([record["id"], os.path.abspath(record["path"])])[:8]
        path = self._folder / (f"{name}.html" if alone else f"pages/{name}-{mark}.html")
        signature = f"<!-- {storage.digest([mark, self._model])} -->\n"
        if path.exists() and not self._overwrite:
            if path.read_bytes().endswith(signature.encode()):
                return path
            raise FileError(path, "exists already", _ADVICE)
        page = timeline.page(record, path, embed=alone) + signature
        storage.write_bytes(path, page.encode(errors="replace"))
        return path


def _key(entry: Entry) -> str:
    """An entry is known by its name and its place, whatever the working folder."""
    if entry.source == str(entry.files[0]):
        return os.path.abspath(entry.id)
    return storage.digest(
        [entry.id, entry.artist, os.path.abspath(entry.source.rpartition(":")[0])]
    )


def _state(entry: Entry) -> str:
    if entry.lyrics:
        rows: list[Any] = [(line.text, line.start, line.end) for line in entry.lyrics.lines]
    else:
        rows = []
    for file in entry.files[bool(entry.lyrics) :]:
        rows.append(
            (file.name, (s := file.stat()).st_size, s.st_mtime_ns) if os.path.isfile(file) else None
        )
    return storage.digest(rows)
