"""Searches a catalogue for similar songs and by mood, and writes playlists. JAX is not imported."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxmer import storage
from jaxmer.errors import FileError, JaxmerError
from jaxmer.library import embeddings
from jaxmer.library.opening import Catalogue, open_catalogue
from jaxmer.library.store import Model
from jaxmer.log import logger
from jaxmer.music.emotions import QUADRANTS

if TYPE_CHECKING:
    from jaxmer.inference.predictor import Record
    from jaxmer.readers.arguments import Songs

MoodQuery = str | Sequence[float]
"""The name of an emotion or a quadrant, or a valence and an arousal."""

_FIELDS = (
    *("id", "path", "audio", "offset", "title", "artist", "album", "seconds"),
    *("mood", "valence", "arousal"),
)
_STRONGEST = 5  # A named mood lies at the mean point of this many of its strongest songs.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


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
    with _open(folder, count) as opened:
        if not all(store.state.model.spaces for store in opened.stores):
            detail = f"`jaxmer embed MUSIC --out={folder}`, with the same --model, adds them"
            raise FileError(folder, "the catalogue has no vectors", detail)
        record: Record = {}
        if (known := _look_up(opened, song)) is not None:
            store, number = opened.find(known)
            record = store.record(number, vectors=True)
        if "vectors" not in record:
            record = _score(song, opened.model)
        query = {name: record["vectors"][name] for name in inputs if name in record["vectors"]}
        if not query:
            raise FileError(record["id"], f"no {' or '.join(inputs)} that the model can compare")
        keys, scores = _similarities(opened, query)
        order = np.argsort(-scores, kind="stable")[: count + 1]
        if not (best := [at for at in order if keys[at] != known][:count]):
            raise FileError(folder, f"no other song has {' or '.join(query)}")
        return [
            _result(opened, keys[at]) | {"similarity": round(min(float(scores[at]), 1), 4)}
            for at in best
        ]


def _open(folder: Path, count: int) -> AbstractContextManager[Catalogue]:
    if count < 1:
        raise JaxmerError(f"--count must be at least 1, not {count}")
    return open_catalogue(folder)


def _result(catalogue: Catalogue, key: int) -> dict[str, Any]:
    store, number = catalogue.find(key)
    song = store.song(number)
    return {name: getattr(song, name) for name in _FIELDS}


def _look_up(catalogue: Catalogue, song: "Songs") -> int | None:
    """The key of the song that has this id, or these files."""

    def key_of(name: str) -> int | None:
        found = [(catalogue.key(s, n), id_) for s in catalogue.stores for n, id_ in s.named(name)]
        found = [(key, id_) for key, id_ in found if id_ == name] or found
        if len({id_ for _, id_ in found}) > 1:
            raise FileError(name, "several songs", f"name one by its id, such as {found[0][1]!r}")
        return found[0][0] if found else None

    given = song if isinstance(song, list | tuple) else [song]
    keys = {key_of(os.fspath(x)) if isinstance(x, str | os.PathLike) else None for x in given}
    return keys.pop() if len(keys) == 1 else None


def _score(song: "Songs", model: Model) -> "Record":
    """The record, with vectors, of a song from outside the catalogue."""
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
    return records[0]


def _similarities(
    catalogue: Catalogue, query: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the key of each song that has an input of the query, and the song's similarity."""
    columns = []
    for name, vector in query.items():
        batches = [(keys, matrix @ vector) for keys, matrix in catalogue.vectors(name)]
        if batches:
            columns.append(tuple(map(np.concatenate, zip(*batches, strict=True))))
    keys = np.unique(np.concatenate([np.zeros(0, int), *(having for having, _ in columns)]))
    scores = np.zeros(len(keys))
    for having, cosines in columns:
        scores += cosines.mean() / len(columns)
        scores[np.searchsorted(keys, having)] += (cosines - cosines.mean()) / len(columns)
    return keys, scores


def playlist(
    catalogue: str | Path,
    *,
    mood: MoodQuery,
    to: MoodQuery | None = None,
    count: int = 25,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """Returns songs of a catalogue by their mood. No song is read again.

    Songs with no recording are left out, unless the catalogue has no recording at all.

    Args:
        catalogue: The folder that `jaxmer predict --out` wrote.
        mood: An emotion, `neutral` or a quadrant, for the songs that have it, the strongest first;
            or a pair of valence and arousal, for the songs that are nearest to it.
        to: A second name or pair. The songs then lead from `mood` to this, by even steps.
        count: How many songs to return, at most.
        out: A file that ends in `.m3u8` or `.m3u`, to write the playlist to.
        overwrite: Whether that file may be replaced.

    Returns:
        For each song in order, its `id`, absolute `path` and `audio`, `offset`, `title`,
        `artist`, `album`, `seconds`, `mood`, `valence` and `arousal`.

    Raises:
        JaxmerError: If the mood is unknown, or no song has it.
    """
    with _open(Path(catalogue), count) as opened:
        if not opened.has_audio:
            logger.warning("Warning: the catalogue has no recordings, so its texts are listed.")
        if to is None and isinstance(mood, str):
            keys = _select(opened, mood, placed=False)[0][:count]
        else:
            keys, points = _select(opened, None, placed=True)
            if not len(keys):
                raise FileError(catalogue, "no song has a valence and an arousal")
            start = _point(opened, mood)
            if to is None:
                keys = keys[np.argsort(_distances(points, start), kind="stable")[:count]]
            else:
                keys = keys[_path(points, start, _point(opened, to), count)]
        chosen = [_result(opened, key) for key in keys]
    if out:
        write_playlist(chosen, Path(out), overwrite=overwrite)
    return chosen


def _select(
    catalogue: Catalogue, name: str | None, *, placed: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The songs of which `name` is the likeliest mood, the strongest first; or for None, all.

    Returns:
        Their keys, and their valence and arousal, `[songs, 2]`, which only `placed` requires.
    """
    group, mood = ("", "") if name is None else _known(catalogue.model.labels, name)
    audio_only = catalogue.has_audio
    found = {s: s.places(audio_only=audio_only, group=group, mood=mood) for s in catalogue.stores}
    keys = np.concatenate([catalogue.key(s, rows[:, 0].astype(int)) for s, rows in found.items()])
    table, needed = np.concatenate(list(found.values())), [True, placed, placed, bool(mood)]
    order = np.argsort(-table[:, 3], kind="stable")
    order = order[np.isfinite(table[order][:, needed]).all(1)]
    if mood and not len(order):
        raise JaxmerError(f"no song that the playlist could hold has the mood {mood}")
    return keys[order], table[order, 1:3]


def _known(labels: Sequence[str], name: str) -> tuple[str, str]:
    """The group of scores that a mood belongs to, and its name there."""
    groups = {"neutral": "neutral"} | dict.fromkeys(QUADRANTS, "quadrants")
    groups |= dict.fromkeys(labels, "emotions")
    for mood, group in groups.items():
        if mood.casefold() == name.strip().casefold():
            return group, mood
    known = ", ".join(dict.fromkeys([*labels, *groups]))
    raise JaxmerError(f"unknown mood {name!r}; known: {known}")


def _point(catalogue: Catalogue, mood: MoodQuery) -> np.ndarray:
    if isinstance(mood, str):
        return np.asarray(_select(catalogue, mood, placed=True)[1][:_STRONGEST].mean(0))
    if len(mood) != 2 or not all(map(math.isfinite, mood)):
        raise JaxmerError(f"a place is a valence and an arousal, as in (0.5, -0.2), not {mood!r}")
    return np.array(mood, float)


def _distances(points: np.ndarray, point: np.ndarray) -> np.ndarray:
    return np.asarray(np.hypot(points[:, 0] - point[0], points[:, 1] - point[1]))


def _path(points: np.ndarray, start: np.ndarray, end: np.ndarray, count: int) -> np.ndarray:
    """The song nearest to each of `count` even steps, none twice, in order along the way.

    The way runs between the songs that are nearest to its ends, which may lie beyond all songs.
    """
    start, end = (points[_distances(points, point).argmin()] for point in (start, end))
    steps = np.linspace(start, end, min(count, len(points)))
    free, chosen = points.copy(), []
    for step in [steps[0], *steps[:0:-1]]:  # The ends choose first.
        chosen.append(nearest := _distances(free, step).argmin())
        free[nearest] = np.inf
    return np.array(chosen)[np.argsort(points[chosen] @ (end - start), kind="stable")]


def m3u8(songs: Sequence[Mapping[str, Any]]) -> str:
    """An extended M3U playlist. A title stays on its line, and an odd path becomes a URL."""
    lines = ["#EXTM3U"]
    for song in songs:
        title = song["title"] or os.path.basename(song["id"])
        title = " - ".join(filter(None, (song["artist"], title)))
        path = song["audio"] or song["path"]
        lines.append(f"#EXTINF:{round(song['seconds'] or -1)},{_UNSAFE.sub(' ', title)}")
        if (start := song.get("offset")) is not None:  # One track of a longer recording.
            lines.append(f"#EXTVLCOPT:start-time={start:.2f}")
            lines.append(f"#EXTVLCOPT:stop-time={start + song['seconds']:.2f}")
        lines.append(Path(path).as_uri() if _UNSAFE.search(path) else path)
    return "\n".join(lines) + "\n"


def write_playlist(songs: Sequence[Mapping[str, Any]], path: Path, *, overwrite: bool) -> None:
    """Writes a playlist. Its suffix keeps it from taking the place of a song or of a table."""
    if path.suffix.lower() not in (".m3u8", ".m3u"):
        raise FileError(path, "not a playlist's name", "it must end in .m3u8 or .m3u")
    files = (song[name] for song in songs for name in ("path", "audio") if song[name])
    storage.OutputFiles([path]).refuse(files)
    if os.path.lexists(path) and not overwrite:
        raise FileError(path, "exists already", "add --overwrite to replace it")
    storage.write_bytes(path, m3u8(songs).encode())
