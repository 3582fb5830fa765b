"""The songs of a catalogue that feel like a given one."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxmer.errors import FileError, JaxmerError
from jaxmer.library import embeddings, opening
from jaxmer.library.store import Model, Store

if TYPE_CHECKING:
    from jaxmer.readers.arguments import Songs


def similar(
    song: "Songs", catalogue: str | Path, *, count: int = 10, by: str = "both"
) -> list[dict[str, Any]]:
    """Returns the songs of a catalogue that feel most like one song, the nearest first.

    Similarity is the mean cosine over the inputs that the given song has. Where another song lacks
    one of them, it counts as the catalogue's average in that input.

    Args:
        song: The id or a file of a catalogued song, which is then not read again; or the files of
            another song, or a `Song`, which is scored by the catalogue's model.
        catalogue: The folder that `jaxmer predict --out` or `jaxmer embed --out` wrote.
        count: How many songs to return, at most.
        by: `audio`, `lyrics` or `both`.

    Returns:
        For each song, its `id`, absolute `path` and `audio`, `offset`, `title`, `artist`, `album`,
        `seconds`, `mood`, `valence`, `arousal`, and `similarity`, from -1 to 1.

    Raises:
        JaxmerError: If the catalogue has no vectors, or the song has none to compare with them.
    """
    inputs, folder = embeddings.inputs_of(by), Path(catalogue)
    if count < 1:
        raise JaxmerError(f"--count must be at least 1, not {count}")
    with opening.open_catalogue(folder) as stores:
        model = stores[0].state.model
        if not all(store.state.model.spaces for store in stores):
            detail = f"`jaxmer embed MUSIC --out={folder}`, with the same --model, adds them"
            raise FileError(folder, "the catalogue has no vectors", detail)
        known = _look_up(stores, song)
        if known and "vectors" in (record := stores[known[0]].record(known[1], vectors=True)):
            vectors, name = record["vectors"], record["id"]
        else:
            vectors, name = _score(song, model)
        query = {source: vectors[source] for source in inputs if source in vectors}
        if not query:
            raise FileError(name, f"no {' or '.join(inputs)} that the model can compare")
        keys, scores = _similarities(stores, query)
        best = np.argsort(-scores, kind="stable")[: count + 1]
        found = [(divmod(int(keys[at]), len(stores))[::-1], float(scores[at])) for at in best]
        if not (found := [pair for pair in found if pair[0] != known][:count]):
            raise FileError(folder, f"no other song has {' or '.join(query)}")
        return [
            stores[store].song(number).result() | {"similarity": round(min(score, 1), 4)}
            for (store, number), score in found
        ]


def _look_up(stores: Sequence[Store], song: "Songs") -> tuple[int, int] | None:
    """The store and number of the song that has this id, or these files."""
    given = song if isinstance(song, list | tuple) else [song]
    found = {
        _find(stores, os.fspath(x)) if isinstance(x, str | os.PathLike) else None for x in given
    }
    return found.pop() if len(found) == 1 else None


def _find(stores: Sequence[Store], name: str) -> tuple[int, int] | None:
    found = [(at, song) for at, store in enumerate(stores) for song in store.named(name)]
    found = [(at, song) for at, song in found if song.id == name] or found
    if len({song.id for _, song in found}) > 1:
        raise FileError(name, "several songs", f"name one by its id, such as {found[0][1].id!r}")
    return (found[0][0], found[0][1].number) if found else None


def _score(song: "Songs", model: Model) -> tuple[Mapping[str, np.ndarray], str]:
    """The vectors and the id of a song from outside the catalogue."""
    from jaxmer.inference.predictor import Predictor  # Only this case waits for JAX.
    from jaxmer.readers import arguments, discovery

    entries = discovery.find(arguments.songs(song))
    first = next(entries, None)
    if first is None or next(entries, None):
        raise JaxmerError("give one song, of which the files share a stem and a folder")
    predictor = Predictor.load(model.option)
    if predictor.model.spaces != model.spaces:
        raise JaxmerError(
            f"the catalogue's vectors are of {model.name}, and this is {predictor.model.name}; "
            "run `jaxmer predict` on its library again"
        )
    ((_, records),) = predictor.predict([first], "song")
    if "error" in records[0]:
        raise JaxmerError(records[0]["error"])
    if len(records) > 1:
        raise FileError(records[0]["path"], "several songs", "give a file that holds one")
    return records[0]["vectors"], records[0]["id"]


def _similarities(
    stores: Sequence[Store], query: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the `_key` of each song that has an input of the query, and the song's similarity."""
    columns = []
    for name, vector in query.items():
        batches = [
            (_key(stores, at, numbers), matrix @ vector)
            for at, store in enumerate(stores)
            for numbers, matrix in store.vectors(name)
        ]
        if batches:
            columns.append(tuple(map(np.concatenate, zip(*batches, strict=True))))
    keys = np.unique(np.concatenate([np.zeros(0, int), *(having for having, _ in columns)]))
    scores = np.zeros(len(keys))
    for having, cosines in columns:
        scores += cosines.mean() / len(columns)
        scores[np.searchsorted(keys, having)] += (cosines - cosines.mean()) / len(columns)
    return keys, scores


def _key(stores: Sequence[Store], store: int, numbers: np.ndarray) -> np.ndarray:
    """Numbers that name songs across shards. `divmod` by the count of shards undoes this."""
    return numbers * len(stores) + store
