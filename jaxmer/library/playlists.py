"""Picks the songs that a search lists, and writes them as a playlist. JAX is not imported."""

import collections
import itertools
import os
import re
import urllib.parse
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxmer import storage
from jaxmer.errors import FileError, JaxmerError
from jaxmer.library.catalogue import OUTSIDE, Catalogue
from jaxmer.library.duplicates import Fingerprint
from jaxmer.log import logger

_PATHS = ("path", "audio")
_FIELDS = (
    *("id", *_PATHS, "offset", "title", "artist", "album", "seconds"),
    *("mood", "valence", "arousal"),
)
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_AMBIGUOUS = re.compile(r"[#\s]|[^/]*:")  # Players read such a line as a comment or a URL.


class Picker:
    """Picks among some songs: only the best copy of a recording, and few songs of each artist.

    Args:
        catalogue: Their catalogue.
        keys: The songs, which the methods name by their index here.
        count: The most songs to pick.
        per_artist: The most songs of an artist.
        without: The keys of songs to leave out.
        recordings: Recordings to leave out, with their copies.

    Attributes:
        free: Whether each song can still be picked.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        keys: np.ndarray,
        count: int,
        per_artist: int | None,
        without: Iterable[int] = (),
        recordings: Iterable[Fingerprint] = (),
    ) -> None:
        for flag, value in ("count", count), ("per-artist", per_artist):
            if value is not None and value < 1:
                raise JaxmerError(f"--{flag} must be at least 1, not {value}")
        self._catalogue, self._keys = catalogue, keys
        self.count, self._per_artist = count, per_artist
        index = {key: at for at, key in enumerate(keys.tolist())}
        copies, dropped = catalogue.copies(recordings), list(without)
        for group in copies:
            listed = [key for key in group if key in index]
            dropped += listed if OUTSIDE in group else listed[1:]
        self.free = ~np.isin(keys, dropped)
        self._artists = catalogue.artists(copies) if per_artist else {}
        self._picked = collections.Counter[str]()
        self._songs: dict[str, list[int]] = collections.defaultdict(list)
        for key in self._artists.keys() & index:
            for artist in self._artists[key]:
                self._songs[artist].append(index[key])

    def pick(self, at: int) -> int:
        self.free[at] = False
        for artist in self._artists.get(self._keys[at], ()):
            self._picked[artist] += 1
            if self._picked[artist] == self._per_artist:
                self.free[self._songs[artist]] = False
        return at

    def first(self, order: Iterable[int]) -> list[int]:
        """Picks up to `count` songs, each the next in `order` that is free."""
        return list(itertools.islice((self.pick(at) for at in order if self.free[at]), self.count))

    def result(self, at: int) -> dict[str, Any]:
        """The fields that a search gives for a song."""
        song = self._catalogue.song(self._keys[at])
        fields = {name: getattr(song, name) for name in _FIELDS}
        return fields | {name: song.scores[name] for name in ("emotion", "tags")}


def finish(
    songs: list[dict[str, Any]],
    relative_to: str | Path | None,
    out: str | Path | None,
    *,
    overwrite: bool,
) -> list[dict[str, Any]]:
    """Returns a search's songs with their paths from `relative_to`, and writes them to `out`.

    A playlist's suffix keeps it from taking the place of a song or of a table.
    """
    listed = songs if relative_to is None else _relative(songs, os.path.expanduser(relative_to))
    if out:
        path = Path(os.path.expanduser(out))  # No shell expands `--flag=~`.
        if path.suffix.lower() not in (".m3u8", ".m3u"):
            raise FileError(path, "not a playlist's name", "it must end in .m3u8 or .m3u")
        storage.OutputFiles([path]).refuse(s[name] for s in songs for name in _PATHS if s[name])
        if os.path.lexists(path) and not overwrite:
            raise FileError(path, "exists already", "add --overwrite to replace it")
        playable = [song for song in listed if song["audio"]] or listed
        storage.write_bytes(path, m3u8(playable).encode())
    return listed


def _relative(songs: list[dict[str, Any]], folder: str) -> list[dict[str, Any]]:
    """Gives each path from a folder. Links are resolved only where that climbs fewer folders."""
    folder = folder or os.curdir

    def shortened(path: str) -> str:
        real = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        ways = storage.relative(path, folder), storage.relative(real, os.path.realpath(folder))
        return min(map(Path, ways), key=lambda way: way.parts.count(os.pardir)).as_posix()

    songs = [
        song | {name: shortened(song[name]) for name in _PATHS if song[name]} for song in songs
    ]
    if not os.path.isdir(folder) and all(song["path"].startswith("../") for song in songs):
        message = "Warning: %s is no folder on this machine yet. The paths start from there."
        logger.warning(message, folder)
    return songs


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
