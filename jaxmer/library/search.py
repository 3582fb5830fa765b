"""Searches a catalogue for similar songs and by mood, and writes playlists. JAX is not imported."""

import collections
import itertools
import math
import os
import re
import urllib.parse
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxmer import storage
from jaxmer.errors import FileError, JaxmerError
from jaxmer.library import duplicates, embeddings
from jaxmer.library.opening import Catalogue, open_catalogue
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

_FIELDS = (
    *("id", "path", "audio", "offset", "title", "artist", "album", "seconds"),
    *("mood", "valence", "arousal"),
)
_NAME = (str, os.PathLike)
_STRONGEST = 5  # A named mood lies at the mean point of this many of its strongest songs.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_AMBIGUOUS = re.compile(r"[#\s]|[^/]*:")  # Players read such a line as a comment or a URL.


def similar(
    song: "Songs",
    catalogue: str | Path,
    *,
    count: int = 10,
    by: str = "both",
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
        per_artist: How many songs each artist may have, at most.
        relative_to: The folder from which `path` and `audio` start. By default they are absolute.

    Returns:
        For each song, the fields that `playlist` gives, and `similarity`, from -1 to 1.

    Raises:
        JaxmerError: If the catalogue has no vectors, or a song has none to compare with them.
    """
    inputs, folder = embeddings.inputs_of(by), Path(catalogue)
    with _open(folder, count, per_artist) as opened:
        if not all(store.state.model.spaces for store in opened.stores):
            detail = f"`jaxmer embed MUSIC --out={folder}`, with the same --model, adds them"
            raise FileError(folder, "the catalogue has no vectors", detail)
        known, scored = _seeds(opened, song)
        seeds, query = [*known.values(), *scored], dict[str, np.ndarray]()
        present = [name for name in inputs if next(opened.vectors(name), None)]
        for seed in seeds:
            if not (having := [name for name in inputs if name in seed["vectors"]]):
                raise FileError(seed["id"], f"no {' or '.join(inputs)} that the model can compare")
            # An input that no song of the catalogue has takes no share of the mean.
            having = [name for name in having if name in present] or having
            for name in having:
                query[name] = query.get(name, 0) + seed["vectors"][name] / len(having) / len(seeds)
        keys, scores = _similarities(opened, query)
        outside = [seed["fingerprint"] for seed in scored if seed.get("fingerprint")]
        in_folders = [
            _look_up(opened, seed["id"]) for seed in scored if os.path.isfile(seed["path"])
        ]
        given = {*known, *filter(None, in_folders), -1}
        picker = _Picker(opened, keys, per_artist, opened.copies(outside), without=given)
        if not (best := picker.first(np.argsort(-scores, kind="stable"), count)):
            raise FileError(folder, f"no other song has {' or '.join(query)}")
        found = [
            _result(opened, keys[at]) | {"similarity": round(min(float(scores[at]), 1), 4)}
            for at in best
        ]
    return _relative(found, relative_to)


def _open(folder: Path, count: int, per_artist: int | None) -> AbstractContextManager[Catalogue]:
    for flag, value in ("count", count), ("per-artist", per_artist):
        if value is not None and value < 1:
            raise JaxmerError(f"--{flag} must be at least 1, not {value}")
    return open_catalogue(folder)


class _Picker:
    """Picks among some songs: only the best copy of a recording, and few songs of each artist.

    Args:
        catalogue: Their catalogue.
        keys: The songs, which the methods name by their index here.
        per_artist: The most songs of an artist, in any letter case. A duet counts for both.
        copies: From `Catalogue.copies`.
        without: The keys of songs to leave out, with their copies.

    Attributes:
        free: Whether each song can still be picked.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        keys: np.ndarray,
        per_artist: int | None,
        copies: Iterable[Sequence[int]],
        without: Iterable[int] = (),
    ) -> None:
        index, unwanted = {key: at for at, key in enumerate(keys.tolist())}, set(without)
        dropped = set(unwanted)
        for group in copies:
            listed = [key for key in group if key in index]
            dropped.update(listed[1:] if unwanted.isdisjoint(group) else listed)
        self.free = ~np.isin(keys, list(dropped))
        self._per_artist, self._picked = per_artist, collections.Counter[str]()
        self._artists: dict[int, list[str]] = collections.defaultdict(list)
        self._songs: dict[str, list[int]] = collections.defaultdict(list)
        for store in catalogue.stores if per_artist else ():
            for number, credit in store.artists():
                if (at := index.get(catalogue.key(store, number))) is not None:
                    for artist in {name.strip() for name in credit.casefold().split(";")} - {""}:
                        self._artists[at].append(artist)
                        self._songs[artist].append(at)

    def pick(self, at: int) -> int:
        self.free[at] = False
        for artist in self._artists[at]:
            self._picked[artist] += 1
            if self._picked[artist] == self._per_artist:
                self.free[self._songs[artist]] = False
        return at

    def first(self, order: Iterable[int], count: int) -> list[int]:
        """Picks up to `count` songs, each the next in `order` that is free."""
        return list(itertools.islice((self.pick(at) for at in order if self.free[at]), count))


def _result(catalogue: Catalogue, key: int) -> dict[str, Any]:
    store, number = catalogue.find(key)
    song = store.song(number)
    fields = {name: getattr(song, name) for name in _FIELDS}
    return fields | {name: song.scores[name] for name in ("emotion", "tags")}


def _relative(songs: list[dict[str, Any]], folder: str | Path | None) -> list[dict[str, Any]]:
    """Gives each path from a folder. Links are resolved only where that climbs fewer folders."""
    if folder is None:
        return songs
    start = os.path.abspath(os.path.expanduser(folder))  # No shell expands `--flag=~`.

    def shortened(path: str) -> str:
        real = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        ways = storage.relative(path, start), storage.relative(real, os.path.realpath(start))
        return min(map(Path, ways), key=lambda way: way.parts.count(os.pardir)).as_posix()

    songs = [s | {n: s[n] and shortened(s[n]) for n in ("path", "audio")} for s in songs]
    if not os.path.isdir(start) and all(song["path"].startswith("../") for song in songs):
        message = "Warning: %s is no folder on this machine yet. The paths start from there."
        logger.warning(message, folder)
    return songs


def _seeds(catalogue: Catalogue, songs: "Songs") -> tuple[dict[int, "Record"], list["Record"]]:
    """The records of the given songs: those of the catalogue by their keys, and the others."""
    is_list = isinstance(songs, Iterable) and not isinstance(songs, str | bytes | Mapping)
    listed: Any = songs if is_list and getattr(songs, "ndim", 1) == 1 else [songs]
    known, outside = dict[int, "Record"](), []
    given = [(song, _look_up(catalogue, song)) for song in listed]
    # A new lyric file beside a catalogued recording makes the two a song from outside.
    new = {os.path.splitext(x)[0] for x, key in given if key is None and isinstance(x, _NAME)}
    for song, key in given:
        if key is not None and os.path.splitext(song)[0] not in new:
            store, number = catalogue.find(key)
            if "vectors" in (record := store.record(number, vectors=True)):
                known[key] = record
                continue
        outside.append(song)
    scored = _score(outside, catalogue.model) if outside else []
    if not known and not scored:
        raise JaxmerError("give at least one song")
    return known, scored


def _look_up(catalogue: Catalogue, song: object) -> int | None:
    """The key of the song that has this id, or this file."""
    if not isinstance(song, _NAME):
        return None
    name = os.fspath(song)
    found = [(catalogue.key(s, n), id_) for s in catalogue.stores for n, id_ in s.named(name)]
    found = [(key, id_) for key, id_ in found if id_ == name] or found
    if len({id_ for _, id_ in found}) > 1:
        raise FileError(name, "several songs", f"name one by its id, such as {found[0][1]!r}")
    return found[0][0] if found else None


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
        relative_to: The folder from which the paths start, in the results and in `out`. By default
            they are absolute.

    Returns:
        For each song in order, its `id`, `path`, `audio`, `offset`, `title`, `artist`, `album`,
        `seconds`, `mood`, `valence`, `arousal`, `emotion` and `tags`.

    Raises:
        JaxmerError: If the mood is unknown, or no song has it.
    """
    with _open(Path(catalogue), count, per_artist) as opened:
        if not opened.has_audio:
            logger.warning("Warning: the catalogue has no recordings, so its texts are listed.")
        names = _names(mood) if to is None else []
        keys, points = _select(opened, names, placed=not names)
        picker = _Picker(opened, keys, per_artist, opened.copies())
        if names:
            picked = picker.first(range(len(keys)), count)
        elif not len(keys):
            raise FileError(catalogue, "no song has a valence and an arousal")
        elif to is None:
            distances = _distances(points, _point(opened, mood))
            picked = picker.first(np.argsort(distances, kind="stable"), count)
        else:
            picked = _path(points, _point(opened, mood), _point(opened, to), count, picker)
        chosen = _relative([_result(opened, key) for key in keys[picked]], relative_to)
    if out:
        write_playlist(chosen, Path(out), overwrite=overwrite, start=relative_to)
    return chosen


def _names(mood: MoodQuery) -> list[str]:
    """The names in a query, or none if it is a point."""
    if isinstance(mood, str):
        return [mood]
    names = [name for name in mood if isinstance(name, str)]
    if names and len(names) == len(mood):
        return names
    if names or len(mood) != 2 or not np.isfinite(mood).all():
        raise JaxmerError(f"a place is a valence and an arousal, as in (0.5, -0.2), not {mood!r}")
    return []


def _select(
    catalogue: Catalogue, names: Sequence[str], *, placed: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The songs that have all of some moods, tags and emotions, by the product of their strengths.

    Returns:
        Their keys, and their valence and arousal, `[songs, 2]`, which only `placed` requires.
    """
    moods = _known(catalogue.model, names)
    found = {s: s.places(moods, audio_only=catalogue.has_audio) for s in catalogue.stores}
    keys = np.concatenate([catalogue.key(s, rows[:, 0].astype(int)) for s, rows in found.items()])
    _, points, strengths = np.hsplit(np.concatenate(list(found.values())), [1, 3])
    fits = np.isfinite(np.hstack([points, strengths]) if placed else strengths).all(1)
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


def _known(model: Model, given: Sequence[str]) -> list[tuple[str, str]]:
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


def _path(
    points: np.ndarray, start: np.ndarray, end: np.ndarray, count: int, picker: _Picker
) -> list[int]:
    """The song nearest to each of `count` even steps, of those that are free, along the way.

    The way runs between the songs that are nearest to its ends, which may lie beyond all songs.
    """
    start, end = (points[_distances(points, point).argmin()] for point in (start, end))
    steps, chosen = np.linspace(start, end, min(count, picker.free.sum())), []
    # The ends choose first, and then ever finer steps, as a cap may leave too few songs for all.
    inner = sorted(range(1, len(steps) - 1), key=lambda at: -(at & -at))
    for step in steps[list(dict.fromkeys([0, len(steps) - 1, *inner]))]:
        if picker.free.any():
            distances = np.where(picker.free, _distances(points, step), np.inf)
            chosen.append(picker.pick(int(distances.argmin())))
    return sorted(chosen, key=lambda at: points[at] @ (end - start))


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
        if _UNSAFE.search(path):
            is_absolute = os.path.isabs(path)
            path = Path(path).as_uri() if is_absolute else urllib.parse.quote(os.fsencode(path))
        elif _AMBIGUOUS.match(path) and not os.path.isabs(path):
            path = f"./{path}"
        lines.append(path)
    return "\n".join(lines) + "\n"


def write_playlist(
    songs: Sequence[Mapping[str, Any]],
    path: Path,
    *,
    overwrite: bool,
    start: str | Path | None = None,
) -> None:
    """Writes a playlist, of songs whose paths are absolute or from the folder `start`.

    Its suffix keeps it from taking the place of a song or of a table.
    """
    if path.suffix.lower() not in (".m3u8", ".m3u"):
        raise FileError(path, "not a playlist's name", "it must end in .m3u8 or .m3u")
    files = (Path(start or "", s[name]) for s in songs for name in ("path", "audio") if s[name])
    storage.OutputFiles([path]).refuse(files)
    if os.path.lexists(path) and not overwrite:
        raise FileError(path, "exists already", "add --overwrite to replace it")
    storage.write_bytes(path, m3u8(songs).encode())
