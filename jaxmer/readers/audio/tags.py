"""Reads the title, artist, album and lyrics in an audio file's tags, without decoding its sound."""

import contextlib
import dataclasses
import itertools
import re
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

import tinytag

from jaxmer.errors import FileError
from jaxmer.readers.audio import decoding

# Taggers name the field in many ways: `lyrics-eng`, `UNSYNCED LYRICS`, or `USLT` as a custom one.
_LYRICS = re.compile(r"(?:(?:un)?synced[ _]?)?lyrics(?:[-_: ].*-)?(?:[-_: ]?\w{2,3})?|uslt")
_ENTRY = re.compile(r"(\[(\d+):(\d\d\.\d\d)\])([^\[]*?)(?:\n(?=\[)|\Z)")
_MAX_ARTISTS = 100
_PAUSE = 1.0  # Seconds from one syllable's start to the next, beyond which a new line starts.


@dataclasses.dataclass(frozen=True)
class Tags:
    title: str = ""
    artist: str = ""
    album: str = ""
    lyrics: tuple[str, ...] = ()  # The text of each tag that holds lyrics, plain or LRC.
    cue_sheet: str = ""


def read_tags(path: Path) -> Tags:
    """A file's tags. Those that are absent or cannot be read are empty."""
    fields = _fields(path)

    def values(*names: str) -> list[str]:
        found = (" ".join(value.split()) for name in names for value in fields.get(name, ()))
        return list(filter(None, found))

    lyrics = (text for name in fields if _LYRICS.fullmatch(name) for text in fields[name])
    return Tags(
        next(iter(values("title")), ""),
        _credit(values("artist", "artists")),
        next(iter(values("album")), ""),
        tuple(map(_in_lines, lyrics)),
        next(iter(fields.get("cuesheet", ())), ""),
    )


def _credit(names: Sequence[str]) -> str:
    """Several artists, joined. Picard writes a joint credit, and then each of its members."""
    once = {name.casefold(): name for name in reversed(names[:_MAX_ARTISTS])}
    for joint, name in once.items():
        if len(once) > 2 and all(member in joint for member in once):
            return name
    return "; ".join(once[key] for key in dict.fromkeys(map(str.casefold, names[:_MAX_ARTISTS])))


def _in_lines(text: str) -> str:
    """Joins SYLT's entries into lines, if each is a word or a syllable.

    ID3 marks the start of a line with a line feed, which tinytag drops. So a line starts at a
    capital or after a pause, where no space says that it goes on.
    """
    entries = [(60 * int(m[2]) + float(m[3]), m[1], m[4]) for m in _ENTRY.finditer(text)]
    steps = [b[0] - a[0] for a, b in itertools.pairwise(entries)]
    if len(steps) < 3 or statistics.median(steps) >= _PAUSE:
        return text
    if any(len(part.split()) > 1 or len(part) > 24 for *_, part in entries):
        return text
    spaced = any(" " in part for *_, part in entries)
    rows = [entries[0][1] + entries[0][2]]
    for step, (_, stamp, part) in zip(steps, entries[1:], strict=True):
        capital = part[:1].isupper() and not re.match(r"I\b", part) and not text.isupper()
        goes_on = part.startswith(" ") or (rows[-1].endswith(" ") and step < _PAUSE and not capital)
        if rows[-1][-1] in "\r\n" or (not goes_on and (capital or step >= _PAUSE)):
            rows.append(stamp + part)
        else:
            rows[-1] += part if spaced or not part.isascii() else f" {part}"
    return "\n".join(rows)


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
        return {name: [value] for name, value in decoder.tags.items()}
    return {}
