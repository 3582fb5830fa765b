"""The shards of a catalogue, read as one. JAX is not imported."""

import collections
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxmer.errors import FileError
from jaxmer.library import duplicates, layout
from jaxmer.library.store import Store, StoredSong
from jaxmer.readers import artists

if TYPE_CHECKING:
    from jaxmer.inference.predictor import Record

OUTSIDE = -1
"""The key of any recording that is not in the catalogue."""


class Catalogue:
    """The open stores of a folder. A song's key names it across them."""

    def __init__(self, folder: Path, stores: Sequence[Store]) -> None:
        self.folder, self.stores = os.path.abspath(folder), stores
        self.model = stores[0].state.model

    @functools.cached_property
    def has_audio(self) -> bool:
        return any(store.has_audio() for store in self.stores)

    def key(self, store: Store, numbers: Any) -> Any:
        """The key of a store's song, or the keys for an array of its songs' numbers."""
        return numbers * len(self.stores) + self.stores.index(store)

    def song(self, key: int) -> StoredSong:
        number, at = divmod(int(key), len(self.stores))
        return self.stores[at].song(number).seen_from(self.folder)

    def record(self, key: int) -> "Record":
        """A song's record, with any vectors."""
        number, at = divmod(key, len(self.stores))
        return self.stores[at].record(number, vectors=True)

    def look_up(self, name: str) -> int | None:
        """The key of the song that has this id, or else this file.

        Raises:
            FileError: If the file holds several songs.
        """
        now, found = [os.path.abspath(name), os.path.realpath(name)], dict[str, int]()
        for store in self.stores:
            before = layout.carried(now[0], self.folder, store.state.folder)
            for number, song in store.named(name, [*now, before]):
                found.setdefault(song, self.key(store, number))
        if name not in found and len(found) > 1:
            raise FileError(name, "several songs", f"name one by its id, such as {min(found)!r}")
        return found.get(name, next(iter(found.values()), None))

    def mood_scores(self, moods: Sequence[tuple[str, str]]) -> tuple[np.ndarray, np.ndarray]:
        """The keys of the songs that a playlist can hold, and the rest of `Store.mood_scores`."""
        found = {s: s.mood_scores(moods, audio_only=self.has_audio) for s in self.stores}
        keys = [self.key(store, rows[:, 0].astype(int)) for store, rows in found.items()]
        return np.concatenate(keys), np.concatenate(list(found.values()))[:, 1:]

    def vectors(self, name: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields batches of the songs that have a vector of one input: keys, and vectors."""
        for store in self.stores:
            for numbers, matrix in store.vectors(name):
                yield self.key(store, numbers), matrix

    def copies(self, outside: Iterable[duplicates.Fingerprint] = ()) -> list[list[int]]:
        """For each recording that occurs more than once, its songs' keys, the best copy first.

        Args:
            outside: Further recordings to look for. Each has the key `OUTSIDE`.
        """
        batches = [np.array([(OUTSIDE, *each) for each in outside], duplicates.ROW)]
        for store in self.stores:
            for batch in store.fingerprints():
                batch["key"] = self.key(store, batch["key"])
                batches.append(batch)
        rows = np.concatenate(batches)
        del batches
        firsts = duplicates.groups(rows)
        twice = np.flatnonzero(np.bincount(firsts)[firsts] > 1)
        found = collections.defaultdict(list)
        for at in twice[np.lexsort((rows["key"][twice], -rows["bit_rate"][twice]))]:
            found[firsts[at]].append(int(rows["key"][at]))
        return list(found.values())

    def artists(self, copies: Iterable[Sequence[int]]) -> dict[int, set[str]]:
        """The keys of each song's artists, by `artists.links`. Copies share all of theirs."""
        credited = {self.key(s, n): text.split(";") for s in self.stores for n, text in s.artists()}
        names = list({name for each in credited.values() for name in each})
        links = dict(zip(names, artists.links(names), strict=True))
        found = {key: {x for name in each for x in links[name]} for key, each in credited.items()}
        for group in copies:
            shared = {x for key in group for x in found.get(key, ())}
            found |= dict.fromkeys(group, shared)
        return found
