"""Chooses songs of a catalogue by mood, and writes them as M3U8."""

import functools
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxmer import storage
from jaxmer.errors import FileError, JaxmerError
from jaxmer.library import opening
from jaxmer.library.store import Store
from jaxmer.log import logger
from jaxmer.music.emotions import QUADRANTS

Mood = str | Sequence[float]
"""The name of an emotion or a quadrant, or a valence and an arousal."""

_STRONGEST = 5  # A named mood lies at the mean place of this many of its strongest songs.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class _Candidates(NamedTuple):
    """Songs, as parallel arrays."""

    stores: np.ndarray
    numbers: np.ndarray
    places: np.ndarray  # [songs, 2]: valence and arousal, or NaN.


def playlist(
    catalogue: str | Path,
    *,
    mood: Mood,
    to: Mood | None = None,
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
    if count < 1:
        raise JaxmerError(f"--count must be at least 1, not {count}")
    with opening.open_catalogue(Path(catalogue)) as stores:
        audio_only = any(store.has_audio() for store in stores)
        if not audio_only:
            logger.warning("Warning: the catalogue has no recordings, so its texts are listed.")
        select = functools.partial(_select, stores, audio_only)
        if to is None and isinstance(mood, str):
            songs = select(mood, placed=False)
            order = np.arange(len(songs.numbers))[:count]
        else:
            songs = select(None, placed=True)
            if not len(songs.numbers):
                raise FileError(catalogue, "no song has a valence and an arousal")
            start = _place(select, mood)
            if to is None:
                order = np.argsort(_distances(songs.places, start), kind="stable")[:count]
            else:
                order = _path(songs.places, start, _place(select, to), count)
        chosen = [stores[songs.stores[at]].song(int(songs.numbers[at])).result() for at in order]
    if out:
        write(chosen, Path(out), overwrite=overwrite)
    return chosen


def _select(
    stores: Sequence[Store], audio_only: bool, name: str | None, *, placed: bool
) -> _Candidates:
    """The songs of which `name` is the likeliest mood, the strongest first; or for None, all.

    With `placed`, a song must have a valence and an arousal.
    """
    group, mood = ("", "") if name is None else _known(stores[0].state.model.labels, name)
    found = [store.places(audio_only=audio_only, group=group, mood=mood) for store in stores]
    table, owners = np.concatenate(found), np.repeat(np.arange(len(stores)), list(map(len, found)))
    needed = np.array([True, placed, placed, bool(mood)])
    order = np.argsort(-table[:, 3], kind="stable")
    order = order[np.isfinite(table[order][:, needed]).all(1)]
    if mood and not len(order):
        raise JaxmerError(f"no song that the playlist could hold has the mood {mood}")
    return _Candidates(owners[order], table[order, 0].astype(int), table[order, 1:3])


def _known(labels: Sequence[str], name: str) -> tuple[str, str]:
    """The group of scores that a mood belongs to, and its name there."""
    groups = {"neutral": "neutral"} | dict.fromkeys(QUADRANTS, "quadrants")
    groups |= dict.fromkeys(labels, "emotions")
    for mood, group in groups.items():
        if mood.casefold() == name.strip().casefold():
            return group, mood
    known = ", ".join(dict.fromkeys([*labels, *groups]))
    raise JaxmerError(f"unknown mood {name!r}; known: {known}")


def _place(select: Callable[..., _Candidates], mood: Mood) -> np.ndarray:
    if isinstance(mood, str):
        return np.asarray(select(mood, placed=True).places[:_STRONGEST].mean(0))
    if len(mood) != 2 or not all(map(math.isfinite, mood)):
        raise JaxmerError(f"a place is a valence and an arousal, as in (0.5, -0.2), not {mood!r}")
    return np.array(mood, float)


def _distances(places: np.ndarray, point: np.ndarray) -> np.ndarray:
    return np.asarray(np.hypot(places[:, 0] - point[0], places[:, 1] - point[1]))


def _path(places: np.ndarray, start: np.ndarray, end: np.ndarray, count: int) -> np.ndarray:
    """The song nearest to each of `count` even steps, none twice, in order along the way.

    The way runs between the songs that are nearest to its ends, which may lie beyond all songs.
    """
    start, end = (places[_distances(places, point).argmin()] for point in (start, end))
    steps = np.linspace(start, end, min(count, len(places)))
    free, chosen = places.copy(), []
    for step in [steps[0], *steps[:0:-1]]:  # The ends choose first.
        chosen.append(nearest := _distances(free, step).argmin())
        free[nearest] = np.inf
    return np.array(chosen)[np.argsort(places[chosen] @ (end - start), kind="stable")]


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


def write(songs: Sequence[Mapping[str, Any]], path: Path, *, overwrite: bool) -> None:
    """Writes a playlist. Its suffix keeps it from taking the place of a song or of a table."""
    if path.suffix.lower() not in (".m3u8", ".m3u"):
        raise FileError(path, "not a playlist's name", "it must end in .m3u8 or .m3u")
    files = (song[name] for song in songs for name in ("path", "audio") if song[name])
    storage.OutputFiles([path]).refuse(files)
    if os.path.lexists(path) and not overwrite:
        raise FileError(path, "exists already", "add --overwrite to replace it")
    storage.write_bytes(path, m3u8(songs).encode())
