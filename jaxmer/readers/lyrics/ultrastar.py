"""Reads UltraStar karaoke charts, which give the beat of each sung syllable."""

import contextlib
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.music.songs import Segment
from jaxmer.readers import files

_HEADER = re.compile(r"^[ \t]*#[ \t]*(\w+)[ \t]*:(.*)", re.MULTILINE)
_BEAT = r"(-?\d{1,9})"
# A note's kind, start, length, pitch and syllable. A second space before it starts a word.
_NOTE = re.compile(
    rf"^[ \t]*[:*FRG][ \t]*{_BEAT}[ \t]+{_BEAT}[ \t]+-?\d+(?:[ \t](.*))?$", re.MULTILINE
)
_BREAK = re.compile(rf"-\s*{_BEAT}?(?:\s+{_BEAT})?")
_VOICE = re.compile(r"P\s*\d")


def is_chart(text: str) -> bool:
    return bool(_HEADER.search(text) and _NOTE.search(text))


def parse_chart(text: str, path: Path) -> tuple[list[Segment], dict[str, str]]:
    """A chart's lines in order of time, and its title and artist under LRC's names for them.

    A line that both voices of a duet sing is given once.

    Raises:
        FileError: If the tempo, the gap or a note cannot be read.
    """
    header = _header(text)
    beat = 15 / _number(header, "bpm", path, above=0)  # A chart's beat is a quarter of the tempo's.
    gap = _number(header, "gap", path) / 1000 if header.get("gap") else 0.0
    lines: dict[tuple[float, str], Segment] = {}
    for notes in _phrases(text, path, relative=header.get("relative", "").lower() == "yes"):
        # A tilde, or a dash alone, holds the vowel over another note.
        sung = "".join(part.replace("-", "") if part.strip() == "-" else part for *_, part in notes)
        if words := " ".join(sung.replace("~", "").split()):
            beats = notes[0][0], max(end for _, end, _ in notes)
            start, end = (max(0.0, round(gap + beat * each, 3)) for each in beats)
            lines.setdefault((start, words), Segment(words, start, end))
    names = {"ti": header.get("title", ""), "ar": header.get("artist", "")}
    return sorted(lines.values(), key=lambda line: line.start or 0), names


def _header(text: str) -> dict[str, str]:
    return {name.lower(): value.strip() for name, value in _HEADER.findall(text)}


def _number(header: dict[str, str], name: str, path: Path, above: float = -math.inf) -> float:
    with contextlib.suppress(ValueError):
        if above < (number := float(header.get(name, "").replace(",", "."))) < math.inf:
            return number
    raise FileError(path, "unreadable chart", f"#{name.upper()} is {header.get(name, '')!r}")


def _phrases(text: str, path: Path, relative: bool) -> Iterator[list[tuple[int, int, str]]]:
    """Each line's syllables, after the beats on which they start and end."""
    notes: list[tuple[int, int, str]] = []
    origin = 0  # In a relative chart, beats count from here, and each line break moves it on.
    for number, row in enumerate(text.split("\n"), 1):
        bare = row.strip()
        if note := _NOTE.match(row):
            start = origin + int(note[1])
            notes.append((start, start + max(0, int(note[2])), note[3] or ""))
        elif (pause := _BREAK.match(bare)) or _VOICE.fullmatch(bare):
            yield notes
            notes, origin = [], origin + int(pause[2] or pause[1] or 0) if pause and relative else 0
        elif bare.upper() in ("E", "END"):
            break
        elif re.match(r"[:*FRGB]\s*-?\d", bare):  # `B` changes the tempo, which games now refuse.
            raise FileError(path, "unreadable chart", repr(bare[:80]), line=number)
    yield notes


def header_of(path: Path) -> dict[str, str]:
    """A chart's header fields. Empty for any other text, of which only the start is read."""
    with contextlib.suppress(OSError, FileError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                start = file.read(64)
            if start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"#"):
                return _header(text) if is_chart(text := files.read_text(path)) else {}
    return {}
