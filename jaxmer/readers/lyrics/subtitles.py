"""Reads subtitles through pysubs2: SRT, WebVTT, SBV, ASS and TTML, told apart by content.

pysubs2 takes a line with a time that it does not know for words, or fails without saying where. So
the times are first checked and written in its own form.
"""

import itertools
import re
import xml.etree.ElementTree as ET
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pysubs2

from jaxmer.errors import FileError
from jaxmer.readers import times
from jaxmer.readers.lyrics import cleaning

MAX_CUE_LENGTH = 20_000

_TIMING = re.compile(
    rf"^[ \t]*({times.STAMP})(?:[ \t]*-{{1,2}}>[ \t]*|,(?=\d+:\d\d:\d\d\.\d+[ \t]*$))(\S*).*$",
    re.MULTILINE,
)
_WORD_TIME = re.compile(rf"<{times.STAMP}>")
_NOTE = re.compile(r"^\nNOTE\b.*(?:\n.+)*", re.MULTILINE)
_CUE_NAME = re.compile(r"(?<=\n\n).+\n(?=.*-->)")
_ASS = re.compile(r"^[ \t]*Dialogue:[^,\n]*,\s*\d+:\d", re.MULTILINE)
_TTML = re.compile(r"<(?:\w+:)?tt\s[^<>]*www\.w3\.org/[\w/]*(?:ttml|ttaf1)")
_TTML_SPACE = "{http://www.w3.org/ns/ttml}"
_UNSUNG_STYLE = re.compile(r"title|credit|staff|sign|note|transl", re.IGNORECASE)
_SOUND = re.compile(r"\((?:\w+ ){1,2}music(?: \w+)?\)|\(music \w+\)", re.IGNORECASE)
_INSTANT = 0.1  # Seconds. No line is sung in less.


class Cue(NamedTuple):
    start: float
    end: float
    rows: list[str]
    marked: str  # The text with its markup, which tells a karaoke highlight from a repeat.


def is_subtitles(text: str) -> bool:
    return bool(_TTML.search(text) or _ASS.search(text) or _TIMING.search(text))


def read_cues(text: str, path: Path) -> list[Cue]:
    """The cues in order of time, without those that only show earlier words again."""
    try:
        if _TTML.search(text):
            events = _read_ttml(text, path)
        elif _ASS.search(text):
            events = _read_ass(text)
        else:
            events = _read_srt(text, path)
    except ET.ParseError as error:
        raise FileError(path, "unreadable subtitles", str(error), line=error.position[0]) from error
    except (ValueError, TypeError, NotImplementedError, RecursionError) as error:
        raise FileError(path, "unreadable subtitles", str(error)) from error
    cues = []
    for event in sorted(events, key=lambda event: event.start):
        if event.end < event.start:
            raise FileError(path, "end before start", repr(event.plaintext[:60]))
        if len(event.text) > MAX_CUE_LENGTH:
            raise FileError(path, "cue too long", f"the limit is {MAX_CUE_LENGTH:,} characters")
        shown = _SOUND.sub("", cleaning.without_markup(event.plaintext))
        rows = [" ".join(row.split()) for row in shown.split("\n") if row.strip()]
        cues.append(Cue(max(event.start, 0) / 1000, max(event.end, 0) / 1000, rows, event.text))
    return _unrolled(_completed(cues))


def _read_srt(text: str, path: Path) -> list[pysubs2.SSAEvent]:
    """Reads SRT, WebVTT and SBV, which differ only around their times."""
    rows = []
    for number, row in enumerate(_WORD_TIME.sub("", text).split("\n"), 1):
        if timing := _TIMING.match(row):
            start, end = (
                times.parse_time(re.sub(r"^(\d+:\d+:\d+):", r"\1.", t)) for t in timing.groups()
            )
            if start is None or end is None:
                raise FileError(path, "unreadable time", repr(row.strip()), line=number)
            if end < start:
                raise FileError(path, "end before start", row.strip(), line=number)
            stamp = pysubs2.formats.SubripFormat.ms_to_timestamp
            row = f"{stamp(round(1000 * start))} --> {stamp(round(1000 * end))}"
        elif "-->" in row and row.lstrip()[0].isdigit():
            raise FileError(path, "unreadable time", repr(row.strip()), line=number)
        rows.append(row)
    text = re.sub("\n{3,}", "\n\n", "\n".join(rows))
    if text.lstrip().startswith("WEBVTT"):
        text = _CUE_NAME.sub("", _NOTE.sub("", text))
    return pysubs2.SSAFile.from_string(text, "srt", keep_html_tags=True).events


def _read_ass(text: str) -> list[pysubs2.SSAEvent]:
    """Only the events are read, since no style counts."""
    rows = re.findall(r"(?m)^[ \t]*(?:Dialogue|Comment):[^,\n]*,\s*-?\d+:.*", text)
    kind = "ssa" if "Marked=" in text else "ass"
    events = pysubs2.SSAFile.from_string("\n".join(rows), kind).events
    # Aegisub turns a karaoke line into a comment, and draws it with an event for each syllable.
    karaoke = [event for event in events if event.is_comment and event.effect == "karaoke"]
    shown = [
        event
        for event in events
        if not (event.is_comment or re.search(r"\\p[1-9]", event.text))  # The latter is a drawing.
        and not (karaoke and event.effect == "fx")
    ]
    return [e for e in karaoke + shown if not _UNSUNG_STYLE.search(e.style)] or karaoke + shown


def _read_ttml(text: str, path: Path) -> list[pysubs2.SSAEvent]:
    """Gives pysubs2 the paragraphs alone, each with its absolute times in milliseconds."""
    root = ET.fromstring(text.strip())
    for element in root.iter():
        element.tag = _TTML_SPACE + _local(element.tag)
        element.attrib = {_local(name): value for name, value in element.attrib.items()}
        if element.get("role") in ("x-translation", "x-roman") or element.get("ruby") == "text":
            element.text, element[:] = "", []
        elif element.get("role") == "x-bg":  # Backing vocals follow with no space.
            element.text = f" {element.text or ''}"
    flat = ET.Element(f"{_TTML_SPACE}tt")
    division = ET.SubElement(ET.SubElement(flat, f"{_TTML_SPACE}body"), f"{_TTML_SPACE}div")
    # Against the standard, Apple Music counts a line's times from the song's start.
    relative = "music.apple.com" not in text and "itunes.apple.com" not in text
    for paragraph, offset in _paragraphs(root, root, 0.0, relative):
        timed = [each for each in paragraph.iter() if "end" in each.attrib or "dur" in each.attrib]
        if not timed:
            raise FileError(path, "unreadable time", "a paragraph has no end")
        start = _ttml_time(paragraph.get("begin") or timed[0].get("begin", "0"), root)
        last = paragraph if timed[0] is paragraph else timed[-1]
        if "end" in last.attrib:
            end = _ttml_time(last.attrib["end"], root)
        else:
            end = _ttml_time(last.get("begin", "0"), root) + _ttml_time(last.attrib["dur"], root)
        begin, stop = (f"{round(1000 * (offset + time))}ms" for time in (start, end))
        paragraph.attrib = {"begin": begin, "end": stop}
        division.append(paragraph)
    return pysubs2.SSAFile.from_string(ET.tostring(flat, "unicode"), "ttml").events


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _paragraphs(
    parent: ET.Element, root: ET.Element, offset: float, relative: bool
) -> Iterator[tuple[ET.Element, float]]:
    """Each paragraph below an element, with the time that its own times count from."""
    for child in parent:
        if _local(child.tag) == "p":
            yield child, offset
        elif _local(child.tag) in ("body", "div"):
            begin = _ttml_time(child.get("begin", "0"), root) if relative else 0
            yield from _paragraphs(child, root, offset + begin, relative)


def _ttml_time(text: str, root: ET.Element) -> float:
    """Seconds from a clock time, which may end in frames, or from a count of some unit."""
    frame, tick = (
        1 / max(float(root.get(k, v)), 1) for k, v in (("frameRate", 30), ("tickRate", 1))
    )
    units = {"h": 3600, "m": 60, "s": 1, "ms": 0.001, "f": frame, "t": tick}
    if count := re.fullmatch(r"(\d{1,18}(?:\.\d+)?)(h|ms?|s|f|t)", text.strip()):
        return float(count[1]) * units[count[2]]
    clock = re.fullmatch(r"(\d+:\d+:\d+):(\d{1,3})", text.strip())
    seconds = times.parse_time(clock[1] if clock else text)
    if seconds is None:
        raise ValueError(f"{text!r} is no time")
    return seconds + int(clock[2]) * frame if clock else seconds


def _touch(before: Cue, after: Cue) -> bool:
    return after.start - before.end < _INSTANT


def _completed(cues: Sequence[Cue]) -> list[Cue]:
    """Joins the cues in which one line grows word by word, or has one word after another lit."""

    def grows(before: Cue, after: Cue) -> bool:
        old, new = " ".join(before.rows), " ".join(after.rows)
        return _touch(before, after) and bool(old) and new.startswith(old) and new != old

    def lights(before: Cue, after: Cue) -> bool:
        marked = any(re.search(r"\w\W*[<{].*\w", cue.marked) for cue in (before, after))
        same = before.rows == after.rows and before.marked != after.marked
        return same and marked and _touch(before, after)

    within_a_row = (len(a.rows) == len(b.rows) and grows(a, b) for a, b in itertools.pairwise(cues))
    growing = sum(within_a_row) >= max(2, 0.4 * len(cues))
    joined: list[Cue] = []
    for cue in cues:
        if joined and (lights(joined[-1], cue) or (growing and grows(joined[-1], cue))):
            cue = cue._replace(start=joined.pop().start)
        joined.append(cue)
    return joined


def _unrolled(cues: Sequence[Cue]) -> list[Cue]:
    """Leaves each row in the cue where it first shows.

    Rolling captions keep a row on the screen while the next comes in below it. A song also repeats
    its lines, so rows are dropped only in a file where most cues of several rows start that way,
    or where a row is held by a cue too short to read, as YouTube does between two lines.
    """

    def carried(before: Cue, after: Cue) -> int:
        """How many rows roll on. Of several rows, the last is always new."""
        most = min(len(before.rows), max(len(after.rows) - 1, 1), 4) if _touch(before, after) else 0
        return next((n for n in range(most, 0, -1) if before.rows[-n:] == after.rows[:n]), 0)

    counts = [0, *itertools.starmap(carried, itertools.pairwise(cues))][: len(cues)]
    several = [count for count, cue in zip(counts[1:], cues[1:], strict=True) if len(cue.rows) > 1]
    held = any(n and cue.end - cue.start < _INSTANT for n, cue in zip(counts, cues, strict=True))
    if not held and 2 * sum(map(bool, several)) <= len(several):
        return list(cues)
    return [cue._replace(rows=cue.rows[n:]) for n, cue in zip(counts, cues, strict=True)]
