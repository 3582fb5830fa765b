"""Turns what a Python caller passes as songs or as texts into lists, or says what is wrong."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from jaxmer.errors import JaxmerError
from jaxmer.music.songs import Song
from jaxmer.readers import files

SongLike: TypeAlias = str | os.PathLike[str] | Song
Songs: TypeAlias = SongLike | Iterable[SongLike]
"""A path or a `Song`, or any list, array or pandas Series of them."""


def songs(given: Songs) -> list[Path | Song]:
    """Returns the songs in order.

    Raises:
        JaxmerError: For a lyric or samples where a path belongs, and for any other kind of value.
    """
    if isinstance(given, Song):
        return [given]
    if isinstance(given, Mapping) or hasattr(given, "columns"):  # These iterate over their keys.
        raise JaxmerError("give one column of paths, or a list of jaxmer.Song, not a whole table")
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        return [_song(given)]
    if getattr(given, "ndim", 1) == 0:
        return [_song(given.item())]  # type: ignore[attr-defined]
    return list(map(_song, given))


def texts(given: str | Iterable[str]) -> list[str]:
    """Returns one string, or a list, array or pandas Series of them, as a list.

    Raises:
        JaxmerError: For a whole table, and for any item that is no string.
    """
    found: object = given.item() if getattr(given, "ndim", 1) == 0 else given  # type: ignore[union-attr]
    if isinstance(found, str):
        return [found]
    is_table = isinstance(found, Mapping) or getattr(found, "ndim", 1) != 1
    if is_table or isinstance(found, bytes) or not isinstance(found, Iterable):
        raise JaxmerError(
            "texts must be a string, or a list, one-dimensional array or Series of strings, "
            f"not {type(found).__name__}"
        )
    listed = list(found)
    for number, text in enumerate(listed):
        if not isinstance(text, str):
            raise JaxmerError(f"text {number} is not a string: {text!r:.60}")
    return [files.without_surrogates(str(text)) for text in listed]


def _song(given: object) -> Path | Song:
    if isinstance(given, Song):
        return given
    if not isinstance(given, str | os.PathLike):
        raise JaxmerError(
            f"a song must be a path or a jaxmer.Song, not {type(given).__name__}; "
            "for samples, give jaxmer.Song(audio=samples, rate=rate)"
        )
    name = os.fspath(given)
    if not name:
        raise JaxmerError("a song's path is empty")
    if not os.path.lexists(name) and _is_text(name):
        raise JaxmerError(
            f"no file is named {name[:40]!r}{'...' if len(name) > 40 else ''}; "
            "to score text, give jaxmer.Song(lyrics=text) or jaxmer.Song(sheet=text)"
        )
    return Path(name).expanduser() if name.startswith("~/") else Path(name)


def _is_text(name: str) -> bool:
    """Whether a name that no file has is more likely a song's words than a mistyped path."""
    parts = name.encode(errors="replace").split(b"/")
    if re.search(r"[\n\r\0]", name) or max(map(len, parts)) > 255 or len(name) > 4_000:
        return True
    return len(name.split()) > 2 and not re.search(r"/|\.\w+$", name)
