"""`songs.csv` and `lines.csv`. New songs are added as they come; other changes rewrite them."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxmer.inference.predictor import Record
from jaxmer.library import ownership
from jaxmer.library.store import INPUTS, Shard, Store
from jaxmer.music.emotions import QUADRANTS
from jaxmer.reports.tables import inert

_VIEWS = list(itertools.product(INPUTS, ("valence", "arousal")))


class Tables:
    """The tables of one store."""

    def __init__(self, store: Store, folder: Path, shard: Shard) -> None:
        self._store, self._paths = store, shard.tables(folder)
        self.songs = self._paths["songs"]
        self._added: list[Record] = []

    def add(self, records: Sequence[Record]) -> None:
        """Takes the songs of an entry that has just been added to the store."""
        self._added += records

    def commit(self) -> None:
        """Commits the store, and then writes the rows of the songs that were added."""
        labels, added, self._added = self._store.state.model.labels, self._added, []
        rows = {path: _csv(_rows(name, added, labels)) for name, path in self._paths.items()}
        ownership.append(self._store, rows if added else {})

    def refresh(self) -> None:
        """Writes the tables anew if they lag behind the store, or are cut short or missing."""
        store, labels = self._store, self._store.state.model.labels
        for name, path in self._paths.items():
            if "tables" in store.state.stale or not ownership.is_whole(store, path):
                rows = (_csv(_rows(name, [record], labels)) for record in store.records())
                ownership.replace(
                    store, path, itertools.chain([_csv([_header(name, labels)])], rows)
                )
        store.mark_written("tables")


def _header(table: str, labels: Sequence[str]) -> list[str]:
    """Programs may count columns, so a new one goes at the end."""
    scores = ["emotion", "quadrant", "valence", "arousal", *(f"p_{name}" for name in labels)]
    scores += [f"quadrant_{name}" for name in QUADRANTS]
    moods = ["mood", "neutral", *map("_".join, _VIEWS)]
    if table == "lines":
        return ["id", "line", "start", "end", "text", "chords", *scores, *moods]
    names = ["id", "path", "title", "artist", "status", "model", "used"]
    return [*names, *scores, "message", "audio", "album", "seconds", *moods, "offset"]


def _rows(table: str, records: Iterable[Record], labels: Sequence[str]) -> Iterator[list[Any]]:
    for record in records:
        if table == "lines":
            for number, line in enumerate(record.get("timeline", ()), 1):
                place = [record["id"], number, line["start"], line["end"], line["text"]]
                yield [*place, " ".join(line["chords"]), *_scores(line, labels), *_moods(line)]
        else:
            song = record.get("song", {})
            yield [
                *map(record.get, ("id", "path", "title", "artist", "status", "model")),
                " ".join(record.get("used", ())),
                *_scores(song, labels),
                record.get("error") or "; ".join(record["warnings"]),
                *map(record.get, ("audio", "album", "seconds")),
                *_moods(song),
                record.get("offset"),
            ]


def _scores(row: Mapping[str, Any], labels: Sequence[str]) -> list[Any]:
    emotions, quadrants = row.get("emotions") or {}, row.get("quadrants") or {}
    return [
        *(max(shares, key=shares.__getitem__, default="") for shares in (emotions, quadrants)),
        row.get("valence"),
        row.get("arousal"),
        *map(emotions.get, labels),
        *map(quadrants.get, QUADRANTS),
    ]


def _moods(row: Mapping[str, Any]) -> list[Any]:
    views = row.get("by") or {}
    values = [views.get(source, {}).get(name) for source, name in _VIEWS]
    return [row.get("mood"), row.get("neutral"), *values]


def _csv(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue().encode(errors="backslashreplace")  # As JSON writes such a name.
