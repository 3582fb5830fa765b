"""Searches a catalogue for similar songs and by mood. JAX is not imported."""

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxmer.errors import FileError, JaxmerError
from jaxmer.library import duplicates, embeddings, playlists
from jaxmer.library.catalogue import Catalogue
from jaxmer.library.opening import open_catalogue
from jaxmer.library.store import Model
from jaxmer.log import logger
from jaxmer.music.emotions import QUADRANTS, TAG_THRESHOLD

if TYPE_CHECKING:
    from jaxmer.inference.predictor import Record
    from jaxmer.readers.arguments import Songs

MoodQuery = str | Sequence[str] | Sequence[float]
"""The names of moods, tags or emotions, or a valence and an arousal."""

LEAST_TAGGED = 0.2
"""However rare a tag is, this share of a catalogue's tagged songs, the likeliest, has it."""

_STRONGEST = 5  # A named mood lies at the mean point of this many of its strongest songs.


def similar(
    song: "Songs",
    catalogue: str | Path,
    *,
    count: int = 10,
    by: str = "both",
    out: str | Path | None = None,
    overwrite: bool = False,
    per_artist: int | None = None,
    relative_to: str | Path | None = None,
) -> list[dict[str, Any]]:
    """Returns the songs of a catalogue that feel most like one or more songs, the nearest first.

    Similarity to a song is the mean cosine over the inputs that it has, and to several the mean of
    those. Where another song lacks an input, it counts as the catalogue's average in that. The
    given songs and their copies are left out, and a recording that occurs twice is listed once.

    Args:
        song: The id or a file of a catalogued song, which is then not read again; or the files of
            another song, or a `Song`, which is scored by the catalogue's model; or a list of those.
        catalogue: The folder that `jaxmer predict --out` or `jaxmer embed --out` wrote.
        count: How many songs to return, at most.
        by: `audio`, `lyrics` or `both`.
        out: A file that ends in `.m3u8` or `.m3u`, to write them to as a playlist.
        overwrite: Whether that file may be replaced.
        per_artist: How many songs each artist may have, at most.
        relative_to: The folder from which the paths start. By default they are absolute.

    Returns:
        For each song, the fields that `playlist` gives, and `similarity`, from -1 to 1.

    Raises:
        JaxmerError: If the catalogue has no vectors, or a song has none to compare with them.
    """
    inputs = embeddings.inputs_of(by)
    with open_catalogue(Path(os.path.expanduser(catalogue))) as opened:
        if not all(store.state.model.spaces for store in opened.stores):
            detail = f"`jaxmer embed MUSIC --out={catalogue}`, with the same --model, adds them"
            raise FileError(catalogue, "the catalogue has no vectors", detail)
        seeds, given = _seeds(opened, song)
        query = _query(opened, seeds, inputs)
        keys, scores = _similarities(opened, query)
        recordings = [seed["fingerprint"] for seed in seeds if seed["fingerprint"]]
        picker = playlists.Picker(opened, keys, count, per_artist, given, recordings)
        if not (best := picker.first(np.argsort(-scores, kind="stable"))):
            raise FileError(catalogue, f"no other song has {' or '.join(query)}")
        found = [
            picker.result(at) | {"similarity": round(min(float(scores[at]), 1), 4)} for at in best
        ]
    return playlists.finish(found, relative_to, out, overwrite=overwrite)


def _seeds(catalogue: Catalogue, songs: "Songs") -> tuple[list["Record"], set[int]]:
    """The given songs' records, with vectors and fingerprints, and the keys of those catalogued."""
    is_list = isinstance(songs, Iterable) and not isinstance(songs, str | bytes | Mapping)
    listed: Any = songs if is_list and getattr(songs, "ndim", 1) == 1 else [songs]
    keys, outside = dict[str, int | None](), []
    for song in listed:
        if isinstance(song, str | os.PathLike):
            keys[os.fspath(song)] = catalogue.look_up(os.fspath(song))
        else:
            outside.append(song)
    # A new lyric file beside a catalogued recording makes the two a song from outside.
    new = {os.path.splitext(name)[0] for name, key in keys.items() if key is None}
    known = {}
    for name, key in keys.items():
        record = {} if key is None or os.path.splitext(name)[0] in new else catalogue.record(key)
        if "vectors" in record:
            known[key] = record
        else:
            outside.append(name)
    scored = _score(outside, catalogue.model) if outside else []
    if not known and not scored:
        raise JaxmerError("give at least one song")
    in_folders = [catalogue.look_up(x["id"]) for x in scored if os.path.isfile(x["path"])]
    return [*known.values(), *scored], set(filter(None, [*known, *in_folders]))


def _score(songs: "Songs", model: Model) -> list["Record"]:
    """The records, with vectors and fingerprints, of songs from outside the catalogue."""
    from jaxmer.inference.predictor import Predictor  # Only this case waits for JAX.
    from jaxmer.readers import arguments, discovery

    predictor = Predictor.load(model.option)
    if predictor.model.spaces != model.spaces:
        raise JaxmerError(
            f"the catalogue's vectors are of {model.name}, and this is {predictor.model.name}; "
            "run `jaxmer predict` on its library again"
        )
    records = []
    for entry in discovery.find(arguments.songs(songs)):
        if isinstance(entry, FileError):
            raise entry
        loaded = predictor.read(entry)
        for song, record in zip(loaded, predictor.score(loaded, "song"), strict=True):
            records.append(record | {"fingerprint": duplicates.fingerprint(song.waveform)})
    return records


def _query(
    catalogue: Catalogue, seeds: Sequence["Record"], inputs: Sequence[str]
) -> dict[str, np.ndarray]:
    """A vector for each input, whose dot products with a song's add up to the mean similarity."""
    query: dict[str, np.ndarray] = {}
    present = [name for name in inputs if next(catalogue.vectors(name), None)]
    for seed in seeds:
        if not (having := [name for name in inputs if name in seed["vectors"]]):
            raise FileError(seed["id"], f"no {' or '.join(inputs)} that the model can compare")
        # An input that no song of the catalogue has takes no share of the mean.
        having = [name for name in having if name in present] or having
        for name in having:
            query[name] = query.get(name, 0) + seed["vectors"][name] / len(having) / len(seeds)
    return query


def _similarities(
    catalogue: Catalogue, query: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the key of each song that has an input of the query, and its dot products' sum."""
    columns = []
    for name, vector in query.items():
        batches = [(keys, matrix @ vector) for keys, matrix in catalogue.vectors(name)]
        if batches:
            columns.append(tuple(map(np.concatenate, zip(*batches, strict=True))))
    keys = np.unique(np.concatenate([np.zeros(0, int), *(having for having, _ in columns)]))
    scores = np.zeros(len(keys))
    for having, cosines in columns:
        scores += cosines.mean()
        scores[np.searchsorted(keys, having)] += cosines - cosines.mean()
    return keys, scores


def playlist(
    catalogue: str | Path,
    *,
    mood: MoodQuery,
    to: MoodQuery | None = None,
    count: int = 25,
    out: str | Path | None = None,
    overwrite: bool = False,
    per_artist: int | None = None,
    relative_to: str | Path | None = None,
) -> list[dict[str, Any]]:
    """Returns songs of a catalogue by their mood. No song is read again.

    Songs with no recording are left out, unless the catalogue has no recording at all. A recording
    that it has twice is listed once, by the best of the copies that fit.

    Args:
        catalogue: The folder that `jaxmer predict --out` wrote.
        mood: A mood, a tag or an emotion, or several as a list or with commas, for the songs that
            have them all, the strongest first; or a pair of valence and arousal, for the songs that
            are nearest to it. A name such as `happy` is the mood if it stands alone, and the tag in
            a list or as `tag:happy`.
        to: A second such value. The songs then lead from `mood` to this, by even steps.
        count: How many songs to return, at most.
        out: A file that ends in `.m3u8` or `.m3u`, to write the playlist to.
        overwrite: Whether that file may be replaced.
        per_artist: How many songs each artist may have, at most.
        relative_to: The folder from which the paths start. By default they are absolute.

    Returns:
        For each song in order, its `id`, `path`, `audio`, `offset`, `title`, `artist`, `album`,
        `seconds`, `mood`, `valence`, `arousal`, `emotion` and `tags`.

    Raises:
        JaxmerError: If the mood is unknown, or no song has it.
    """
    with open_catalogue(Path(os.path.expanduser(catalogue))) as opened:
        if not opened.has_audio:
            logger.warning("Warning: the catalogue has no recordings, so its texts are listed.")
        names = _names(mood) if to is None else []
        keys, points = _select(opened, names, placed=not names)
        picker = playlists.Picker(opened, keys, count, per_artist)
        if names:
            picked = picker.first(range(len(keys)))
        elif not len(keys):
            raise FileError(catalogue, "no song has a valence and an arousal")
        elif to is None:
            distances = _distances(points, _point(opened, mood))
            picked = picker.first(np.argsort(distances, kind="stable"))
        else:
            picked = _transition(points, _point(opened, mood), _point(opened, to), picker)
        found = list(map(picker.result, picked))
    return playlists.finish(found, relative_to, out, overwrite=overwrite)


def _names(mood: MoodQuery) -> list[str]:
    """The names in a query, or none if it is a point."""
    if isinstance(mood, str):
        return [mood]
    names = [name for name in mood if isinstance(name, str)]
    if names and len(names) == len(mood):
        return names
    if names or len(mood) != 2 or not np.isfinite(mood).all():
        raise JaxmerError(f"a point is a valence and an arousal, as in (0.5, -0.2), not {mood!r}")
    return []


def _select(
    catalogue: Catalogue, names: Sequence[str], *, placed: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The songs that have all of some moods, tags and emotions, by the product of their strengths.

    Returns:
        Their keys, and their valence and arousal, `[songs, 2]`, which only `placed` requires.
    """
    moods = _resolve(catalogue.model, names)
    keys, scores = catalogue.mood_scores(moods)
    points, strengths = np.hsplit(scores, [2])
    fits = np.isfinite(scores if placed else strengths).all(1)
    tags = strengths[:, [at for at, (kind, _) in enumerate(moods) if kind == "tag"]]
    if tags.size and fits.any():
        means = tags.prod(1) ** (1 / tags.shape[1])
        ranked = -np.sort(-means[np.isfinite(means)])
        fits &= means >= min(TAG_THRESHOLD, ranked[math.ceil(LEAST_TAGGED * len(ranked)) - 1])
    if moods and not fits.any():
        wanted = " and ".join(f"the {kind} {name}" for kind, name in moods)
        raise JaxmerError(f"no song that the playlist could hold has {wanted}")
    order = np.argsort(-strengths.prod(1), kind="stable")
    return keys[order[fits[order]]], points[order[fits[order]]]


def _resolve(model: Model, given: Sequence[str]) -> list[tuple[str, str]]:
    """The kind of each name, and its spelling in the catalogue. Commas part several names."""
    moods = [name for name in (*QUADRANTS, "neutral") if name not in model.labels]
    kinds = {"mood": moods, "emotion": model.labels, "tag": model.tags}
    pairs = [(kind, name) for kind, names in kinds.items() for name in names]
    table = {name.casefold(): (kind, name) for kind, name in reversed(pairs)}
    table |= {f"{kind}:{name}".casefold(): (kind, name) for kind, name in pairs}
    names: dict[str, str] = {}
    for text in given:
        parts = [text] if text.casefold() in table else re.findall(r"[^,\s][^,]*", text) or [text]
        names |= {part.strip().casefold(): part.strip() for part in parts}
    if len(names) > 1:  # A song has one mood, but many tags.
        table |= {name.casefold(): ("tag", name) for name in model.tags}
    for name in names:
        if name not in table:
            known = "; ".join(f"{kind}s: {', '.join(each)}" for kind, each in kinds.items() if each)
            advice = (
                ". The catalogue has no tags, such as calm: to add them, run `jaxmer predict "
                "MUSIC --out=CATALOGUE` again, with a model that gives them, as the default does"
            )
            raise JaxmerError(
                f"unknown mood {names[name]!r}; known {known}{'' if model.tags else advice}"
            )
    return list(dict.fromkeys(table[name] for name in names))


def _point(catalogue: Catalogue, mood: MoodQuery) -> np.ndarray:
    if names := _names(mood):
        return np.asarray(_select(catalogue, names, placed=True)[1][:_STRONGEST].mean(0))
    return np.array(mood, float)


def _distances(points: np.ndarray, point: np.ndarray) -> np.ndarray:
    return np.asarray(np.hypot(points[:, 0] - point[0], points[:, 1] - point[1]))


def _transition(
    points: np.ndarray, start: np.ndarray, end: np.ndarray, picker: playlists.Picker
) -> list[int]:
    """The song nearest to each of some even steps, of those that are free, along the way.

    The way runs between the songs that are nearest to its ends, which may lie beyond all songs.
    """
    start, end = (points[_distances(points, point).argmin()] for point in (start, end))
    steps, chosen = np.linspace(start, end, min(picker.count, picker.free.sum())), []
    # The ends choose first, and then ever finer steps, as a cap may leave too few songs for all.
    inner = sorted(range(1, len(steps) - 1), key=lambda at: -(at & -at))
    for step in steps[list(dict.fromkeys([0, len(steps) - 1, *inner]))]:
        if picker.free.any():
            distances = np.where(picker.free, _distances(points, step), np.inf)
            chosen.append(picker.pick(int(distances.argmin())))
    return sorted(chosen, key=lambda at: points[at] @ (end - start))
