"""Reads synchronized lyrics: LRC, SRT and WebVTT, told apart by content."""

import html
import itertools
import re
import statistics
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.music.lyrics import Lyrics, Passage

MAX_SECONDS = 24 * 3600
_LAST_LINE_SECONDS = 5.0

_TIME = r"\d{1,4}:\d{1,2}(?:[.,:]\d{1,3}){0,2}"
_STAMP = re.compile(rf"\[\s*({_TIME})\s*\]")
_WORD_STAMP = re.compile(rf"<\s*({_TIME})\s*>")
_TAG = re.compile(r"^[ \t]*\[([a-z]+) ?:([^\]\n]*)\]", re.IGNORECASE | re.MULTILINE)
_CUE = re.compile(rf"^[ \t]*({_TIME})[ \t]*-{{1,2}}>[ \t]*(\S*).*$", re.MULTILINE)
_CUE_MARKUP = re.compile(
    rf"</?(?:[biuscv]|font|lang|ruby|rt)\b[^<>]{{0,200}}>|\{{\\[^{{}}]{{0,200}}\}}|<{_TIME}>",
    re.IGNORECASE,
)


def is_synced(text: str) -> bool:
    stamped = re.search(rf"^[ \t]*{_STAMP.pattern}", text, re.MULTILINE)
    # A chord sheet may mark a section or two with a time, but has brackets of other kinds too.
    chords = len(re.findall(r"\[[A-G][#b]?(?:m|maj|sus)?\d?\]", text))
    return bool(_CUE.search(text) or (stamped and len(_STAMP.findall(text)) > chords))


def parse_time(text: str) -> float | None:
    """Seconds from `12.5`, `12,5`, `01:12.50` or `0:01:12,500`. None if it is no time."""
    match = re.fullmatch(
        r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?"
        r"(\d{1,9}(?:[.,]\d*)?(?:e[+-]?\d{1,2})?|\.\d+) ?(?:s|secs?)?",
        text.strip().lower(),
    )
    if not match:
        return None
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    total = round(3600 * hours + 60 * minutes + seconds, 6)
    return total if total <= MAX_SECONDS else None


def parse_synced(text: str, path: Path) -> Lyrics:
    """The song in the text of a file for which `is_synced` holds."""
    tags: dict[str, str] = {}
    if _CUE.search(text):
        lines = _read_cues(text, path)
    else:
        tags = {name.lower(): value.strip() for name, value in _TAG.findall(text)}
        lines = _read_lrc(text, path, tags.get("offset", ""))
    if not lines:
        raise FileError(path, "no sung lines")
    lines.sort(key=lambda line: line.start or 0)
    duration = parse_time(tags.get("length", ""))
    return Lyrics(
        path.stem, tuple(lines), tags.get("ti", ""), tags.get("ar", ""), duration, path=str(path)
    )


def _sung(text: str) -> str:
    """A line without its notes and escapes; empty if it is only a mark such as `(instrumental)`."""
    text = " ".join(re.sub(r"[♪♫]|\\(?=['\"])", "", text).split())
    mark = re.fullmatch(
        r"\[[^\[\]]*\]|[(（]\W*(?:instrumental|music|chorus|intro|outro|solo)\W*",
        text,
        re.IGNORECASE,
    )
    return text if not mark and any(letter.isalnum() for letter in text) else ""


def _read_lrc(text: str, path: Path, offset: str) -> list[Passage]:
    """A line ends at the next stamp, be that a line's, a blank's or its own closing one."""
    if not re.fullmatch(r"(?:[+-]?\s*\d{1,9}(?:\.\d+)?\s*(?:ms)?)?", offset):
        raise FileError(path, "unreadable offset", f"{offset!r}; expected milliseconds")
    shift = float(re.sub(r"ms|\s", "", offset) or 0) / 1000  # Positive shows lines sooner.

    def seconds(stamp: str, number: int) -> float:
        # Some editors write the fraction after a colon: 01:12:50.
        found = parse_time(re.sub(r"^(\d+:\d+):(\d+)$", r"\1.\2", stamp))
        if found is None:
            raise FileError(path, "unreadable time", repr(stamp), line=number)
        return max(0.0, round(found - shift, 6))

    events: list[tuple[float, str, float | None]] = []  # Start, words, and length if it is given.
    for number, row in enumerate(text.split("\n"), 1):
        for stamps, rest in _stamped_parts(row):
            starts = [seconds(stamp, number) for stamp in stamps]
            closing = re.search(rf"{_WORD_STAMP.pattern}$", rest.rstrip()[-24:])
            length = seconds(closing[1], number) - starts[0] if closing else None
            events += [(start, _sung(_WORD_STAMP.sub("", rest)), length) for start in starts]
    times = sorted({start for start, _, _ in events})
    following = dict(itertools.pairwise(times))
    lengths = [
        following[start] - start for start, words, _ in events if words and start in following
    ]
    typical = statistics.median(lengths) if lengths else _LAST_LINE_SECONDS
    return [
        Passage(
            words,
            start,
            round(
                start + length if length and length > 0 else following.get(start, start + typical),
                6,
            ),
        )
        for start, words, length in dict.fromkeys(events)
        if words
    ]


def _stamped_parts(row: str) -> list[tuple[list[str], str]]:
    """Each run of stamps in a row, with the text after it.

    A row may hold several lines whose breaks were lost, or one line with a stamp on each word.
    """
    pieces = _STAMP.split(row)[1:]
    parts: list[tuple[list[str], str]] = []
    stamps = []
    for index, (stamp, rest) in enumerate(zip(pieces[::2], pieces[1::2], strict=True)):
        stamps.append(stamp)
        if rest.strip() or 2 * index + 2 == len(pieces):
            parts.append((stamps, rest))
            stamps = []
    if len(parts) > 1 and all(
        len(stamps) == 1 and len(rest.split()) <= 1 for stamps, rest in parts
    ):
        return [(parts[0][0], "".join(f"<{stamps[0]}>{rest}" for stamps, rest in parts))]
    return parts


def _read_cues(text: str, path: Path) -> list[Passage]:
    """Reads SRT and WebVTT, naming the line of any cue that is wrong."""
    rows = text.split("\n")
    cues = [(index, match) for index, row in enumerate(rows) if (match := _CUE.match(row))]
    lines = []
    for (index, cue), (stop, _) in itertools.pairwise([*cues, (len(rows), cues[0][1])]):
        start, end = (parse_time(re.sub(r"^(\d+:\d+:\d+):", r"\1.", time)) for time in cue.groups())
        if start is None or end is None:
            raise FileError(path, "unreadable time", repr(cue[0].strip()), line=index + 1)
        if end < start:
            raise FileError(path, "end before start", cue[0].strip(), line=index + 1)
        body = [row.strip() for row in rows[index + 1 : stop]]
        for number, row in enumerate(body, index + 2):
            if "-->" in row and row[0].isdigit():
                raise FileError(path, "unreadable time", repr(row), line=number)
        # The words end at a blank row. What follows is a note, or the next cue's number.
        words = list(itertools.takewhile(bool, itertools.dropwhile(lambda row: not row, body)))
        if (
            stop < len(rows)
            and words
            and words[-1].isdigit()
            and len(words) == sum(map(bool, body))
            and (body[-1] or not body[0])
        ):
            words.pop()
        if sung := _sung(html.unescape(_CUE_MARKUP.sub("", " ".join(words)))):
            lines.append(Passage(sung, start, end))
    return lines
