"""`songs.csv` and `lines.csv`. New songs are added as they come; other changes rewrite them."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxmer.inference.predictor import Record
from jaxmer.library import ownership
from jaxmer.library.store import INPUTS, Store
from jaxmer.music.emotions import DIMENSIONS, QUADRANTS, leading_tags
from jaxmer.reports.tables import inert

_PREFIXES = {"emotions": "p_", "quadrants": "quadrant_", "tags": "tag_", "values": "value_"}


def append(store: Store, paths: Mapping[str, Path], added: Sequence[Record]) -> None:
    """Commits the store, and then writes the rows of the songs that were added to it."""
    rows = {path: _csv(_rows(table, added, _header(table, store))) for table, path in paths.items()}
    ownership.append(store, rows if added else {})


def refresh(store: Store, paths: Mapping[str, Path]) -> None:
    """Writes the tables anew if they lag behind the store, or are cut short or missing."""

    def chunks(table: str) -> Iterator[bytes]:
        yield _csv([header := _header(table, store)])
        yield from (_csv(_rows(table, [record], header)) for record in store.records())

    ownership.refresh(store, "tables", {path: chunks(table) for table, path in paths.items()})


def _header(table: str, store: Store) -> list[str]:
    """Programs may count columns, so a new one goes at the end."""
    model = store.state.model
    scores = ["emotion", "quadrant", *DIMENSIONS, *(f"p_{name}" for name in model.labels)]
    scores += [f"quadrant_{name}" for name in QUADRANTS]
    moods = ["mood", "neutral", *(f"{source}_{name}" for source in INPUTS for name in DIMENSIONS)]
    ratings = [f"value_{name}" for name in model.ratings]
    if table == "lines":
        return ["id", "line", "start", "end", "text", "chords", *scores, *moods, "reason", *ratings]
    names = ["id", "path", "title", "artist", "status", "model", "used"]
    last = ["offset", "tags", *(f"tag_{name}" for name in model.tags), *ratings]
    return [*names, *scores, "message", "audio", "album", "seconds", *moods, *last]


def _rows(table: str, records: Iterable[Record], header: Sequence[str]) -> Iterator[Iterable[Any]]:
    for record in records:
        if table == "lines":
            for number, line in enumerate(record.get("timeline", ()), 1):
                own = {"id": record["id"], "line": number, "chords": " ".join(line["chords"])}
                yield map(_flattened(line, own).get, header)
        else:
            message = record.get("error") or "; ".join(record["warnings"])
            own = {"used": " ".join(record.get("used", ())), "message": message}
            yield map(_flattened(record.get("song", {}), record | own).get, header)


def _flattened(row: Record, extra: Record) -> Record:
    """A song's or a line's fields, with the nested scores under their columns' names."""
    cells = row | extra
    for group, prefix in _PREFIXES.items():
        cells |= {prefix + name: share for name, share in (row.get(group) or {}).items()}
    quadrants = row.get("quadrants") or {}
    cells["quadrant"] = max(quadrants, key=quadrants.__getitem__, default="")
    cells["tags"] = " ".join(leading_tags(row.get("tags")))
    for source, view in (row.get("by") or {}).items():
        for name, value in view.items():
            cells[f"{source}_{name}"] = value
    return cells


def _csv(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue().encode(errors="backslashreplace")  # As JSON writes such a name.
