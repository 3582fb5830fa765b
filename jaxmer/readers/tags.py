"""Reads the title, artist, album and lyrics in an audio file's tags, without decoding its sound."""

import contextlib
import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import tinytag

from jaxmer.errors import FileError
from jaxmer.readers import decoding

# Taggers name the field in many ways: `lyrics-eng`, `UNSYNCED LYRICS`, or `USLT` as a custom one.
_LYRICS = re.compile(r"(?:(?:un)?synced[ _]?)?lyrics(?:[-_: ].*-)?(?:[-_: ]?\w{2,3})?|uslt")


@dataclasses.dataclass(frozen=True)
class Tags:
    title: str = ""
    artist: str = ""
    album: str = ""
    lyrics: tuple[str, ...] = ()  # The text of each tag that holds lyrics, plain or LRC.


def read_tags(path: Path) -> Tags:
    """A file's tags. Those that are absent or cannot be read are empty."""
    fields = _fields(path)

    def first(*names: str) -> str:
        values = (" ".join(value.split()) for name in names for value in fields.get(name, ()))
        return next(filter(None, values), "")

    lyrics = (text for name in fields if _LYRICS.fullmatch(name) for text in fields[name])
    return Tags(first("title"), first("artist", "artists"), first("album"), tuple(lyrics))


def _fields(path: Path) -> Mapping[str, Sequence[str]]:
    """The values of each tag, by its name in lower case."""
    if not path.is_file():
        return {}
    # Given a name, tinytag would trust its suffix over the file's content.
    with contextlib.suppress(tinytag.TinyTagException, OSError), path.open("rb") as file:
        found = tinytag.TinyTag.get(file_obj=file, duration=False).as_dict()
        return {name.lower(): values for name, values in found.items() if isinstance(values, list)}
    # tinytag does not know WebM, nor the APE tags of WavPack and Monkey's Audio.
    with contextlib.suppress(FileError), decoding.opened(path) as decoder:
        given = decoder.track.metadata | decoder.container.metadata
        return {name.lower(): [value] for name, value in given.items()}
    return {}
