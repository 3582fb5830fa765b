"""The pages of a catalogue: one for each song, and `index.html` for them all."""

import base64
import collections
import itertools
import math
import os
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.library import layout, opening, ownership, search
from jaxmer.library.catalogue import Catalogue
from jaxmer.library.store import INPUTS, Store, StoredSong, compact_json
from jaxmer.log import logger
from jaxmer.music.emotions import QUADRANTS, TAG_THRESHOLD
from jaxmer.progress import progress
from jaxmer.reports import pages, timeline

VECTOR_BYTES = 16_000_000
"""The room for vectors in `index.html`, as int8. Beyond it, they are made shorter."""

_ERRORS = 200  # So many are spelled out on the page.
_DATA = "<!-- data -->"
_ADVICE = "move it away, or add --overwrite"


def write_single(store: Store, song: StoredSong, folder: Path, *, overwrite: bool) -> Path:
    """Writes the page of a run's one song, beside the tables. It lasts while that song does."""
    name = layout.single_page_name(song.id)
    path = layout.page_path(folder, name)
    if ownership.is_foreign(store, path) and not overwrite:
        raise FileError(path, "exists already", _ADVICE)
    store.set_page(name, song.number)
    store.commit()
    _write_song(store, song, path, embed=store.count() == 1)
    if song.audio and store.count() > 1:
        logger.info("%s links to its recording. For a page to send, use a new --out.", path)
    return path


def refresh(store: Store, folder: Path, on_link: Callable[[str], None] | None = None) -> None:
    """Deletes the pages of songs that have changed or gone, and writes those that are wanted.

    `on_link` is called with the recording of each page that is written.
    """
    here = os.path.abspath(folder)
    has_moved = store.state.folder != here  # Links to the audio are relative.
    for name, number in store.pages():
        path = layout.page_path(folder, name)
        if number is None or (has_moved and path.parent != folder) or not path.exists():
            ownership.remove_page(store, folder, name)
    if has_moved:
        store.state.folder = here
        store.mark_stale("index")
    if store.state.pages:
        with progress(None, "Pages", store.count(without_page=True), unit="page", delay=1) as bar:
            for done, song in enumerate(store.songs(without_page=True)):
                path = layout.page_path(folder, layout.page_name(song.id, song.path))
                back, now = f"../index.html#{urllib.parse.quote(path.stem)}", song.seen_from(here)
                _write_song(store, now, path, embed=False, back=back)
                store.set_page(path.name, song.number)
                if on_link and now.audio:
                    on_link(now.audio)
                bar.update()
                if done % 100 == 0:
                    store.commit()
    store.commit()


def _write(store: Store, path: Path, parts: Iterable[str]) -> None:
    ownership.replace(store, path, (part.encode(errors="replace") for part in parts))


def _write_song(store: Store, song: StoredSong, path: Path, *, embed: bool, back: str = "") -> None:
    record = store.record(song.number) | {"audio": song.audio}
    _write(store, path, [timeline.page(record, path, embed=embed, back=back)])


def refresh_index(store: Store, folder: Path, shard: layout.Shard, overwrite: bool) -> list[Path]:
    """Writes the page of all the shards that have this one's model. Returns it, if there is one."""
    path = folder / "index.html"
    if ownership.is_foreign(store, path) and not overwrite:
        logger.warning("Warning: %s is not this catalogue's page, and stays; %s.", path, _ADVICE)
        return []
    if not (path.exists() or store.state.pages or shard.parts > 1 or store.count() > 1):
        return []
    if "index" in store.state.stale or not path.exists():
        with storage.locked(folder / ".lock-folder"), opening.open_shards(folder) as shards:
            alike = [each for each in shards if each.state.model.name == store.state.model.name]
            _write(store, path, _index(Catalogue(folder, alike), shard.parts))
        store.mark_written("index")
    return [path]


def _index(catalogue: Catalogue, parts: int) -> Iterator[str]:
    """The page in parts, so that the songs are never all in memory."""
    shards, model, copies = catalogue.stores, catalogue.model, catalogue.copies()
    scored = sum((collections.Counter(s.counts("model")) for s in shards), collections.Counter())
    head, foot = pages.render(
        "catalogue.html",
        title=Path(catalogue.folder).resolve().name,
        model=timeline.model_and_terms(model.name, model.research_only),
        failed=sum(store.count() for store in shards) - scored.total(),
        errors=list(itertools.islice((e for store in shards for e in store.errors()), _ERRORS)),
        other_model=scored.total() - scored[model.name],
        absent_shards=parts - len(shards),
        settings={
            "labels": model.labels,
            "quadrants": list(QUADRANTS),
            "tags": model.tags,
            "tagThreshold": TAG_THRESHOLD,
            "leastTagged": search.LEAST_TAGGED,
            "colours": timeline.colours(model.labels),
            "folder": _url(catalogue.folder),
            "copies": copies,
        },
        nonce=os.urandom(12).hex(),
    ).split(_DATA)
    yield head
    yield '<script type="application/json" id="songs">[null'
    artists = catalogue.artists(copies)
    for store in shards:
        for song in store.songs():
            key = catalogue.key(store, song.number)
            fields = [key, sorted(artists.get(key, ())), *_song(song, store, catalogue)]
            yield ",\n" + compact_json(fields).replace("<", "\\u003c")
    yield "]</script>\n"
    for name in INPUTS:
        yield from _vectors(catalogue, name)
    yield foot


def _url(path: str) -> str:
    return Path(path).as_uri().removeprefix("file://")


def _song(song: StoredSong, store: Store, catalogue: Catalogue) -> list[Any]:
    """A song in the order in which `catalogue.js` reads it. Only the page rounds its scores."""
    scores, audio = song.scores, song.seen_from(catalogue.folder).audio
    is_lacking = song.status != "ok" or (catalogue.has_audio and not audio)
    views = {name: list(view.values()) for name, view in (scores["by"] or {}).items()}
    return [
        layout.page_name(song.id, song.path).removesuffix(".html"),
        store.state.pages,
        song.title or os.path.basename(song.id) or song.id,
        song.artist or "",
        song.album or "",
        song.seconds,
        audio and _url(audio),
        song.mood,
        *(scores[name] for name in ("valence", "arousal", "neutral")),
        scores["emotions"] and [scores["emotions"][name] for name in store.state.model.labels],
        scores["quadrants"] and [scores["quadrants"][name] for name in QUADRANTS],
        views,
        song.outline,
        song.offset,
        scores["emotion"],
        # In millionths, as stored. A song of an earlier model may lack some.
        scores["tags"] and [round(1e6 * scores["tags"].get(n, 0)) for n in store.state.model.tags],
        store.record(song.number)["warnings"] if is_lacking else [],
    ]


def _vectors(catalogue: Catalogue, name: str) -> Iterator[str]:
    """One input's vectors, in blocks of base64: the songs' keys as float64, then the int8 vectors.

    Each vector is scaled to fill that range, and the page makes it a unit vector again.
    """
    shards = catalogue.stores
    size = sum(math.prod(store.vector_shape(source)) for store in shards for source in INPUTS)
    full = max(store.vector_shape(name)[1] for store in shards)
    width, axes = min(full, max(8, full * VECTOR_BYTES // max(size, 1))), None
    if width < full:  # Uncentred principal components best keep the dot products.
        moments = sum(matrix.T @ matrix for _, matrix in catalogue.vectors(name))
        axes = np.linalg.eigh(moments).eigenvectors[:, -width:]
    for keys, matrix in catalogue.vectors(name):
        matrix = matrix if axes is None else matrix @ axes
        scaled = 127 * matrix / np.maximum(np.abs(matrix).max(1, keepdims=True), 1e-9)
        data = keys.astype("<f8").tobytes() + scaled.round().astype("i1").tobytes()
        yield f'<script type="text/plain" data-vectors="{name}" data-width="{width}">'
        yield f"{base64.b64encode(data).decode()}</script>\n"
