"""Reads the title, artist, album and lyrics in an audio file's tags, without decoding its sound."""

import dataclasses
from pathlib import Path

import tinytag


@dataclasses.dataclass(frozen=True)
class Tags:
    title: str = ""
    artist: str = ""
    album: str = ""
    lyrics: tuple[str, ...] = ()  # The text of each tag that holds lyrics, plain or LRC.


def read_tags(path: Path) -> Tags:
    """A file's tags. Those that are absent or cannot be read are empty."""
    try:
        tags = tinytag.TinyTag.get(path, duration=False)
    except (tinytag.TinyTagException, OSError):
        return Tags()
    lyrics = tuple(tags.other.get("lyrics", ()))
    return Tags(tags.title or "", tags.artist or "", tags.album or "", lyrics)
