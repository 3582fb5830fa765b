"""The names under which docs/extending.md has a corpus of recordings yield its songs.

Each makes a record of `music.songs`, from arguments in another order.
"""

from typing import Any

from jaxmer.music.songs import Curve, Segment, Song

__all__ = ["Curve", "RatedSong", "Span"]

_SPAN = ("start", "end", "label", "labels", "values", "frames", "text", "source")
_SONG = ("title", "artist", "split", "language", "audio", "lyrics", "curve", "columns", "album")


def Span(*values: Any, **named: Any) -> Segment:
    """A rated segment in seconds, or with no times, all of a song."""
    return Segment(**dict(zip(_SPAN, values, strict=False)), **named)


def RatedSong(id: str, spans: tuple[Segment, ...], *values: Any, **named: Any) -> Song:
    """A song whose `lines` are its rated segments."""
    return Song(id, spans, **dict(zip(_SONG, values, strict=False)), **named)
