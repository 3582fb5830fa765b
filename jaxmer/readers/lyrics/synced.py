"""Reads synchronized lyrics: LRC, subtitles and UltraStar charts, told apart by content."""

import itertools
import re
import statistics
from collections.abc import Sequence
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.music.songs import Segment, Song
from jaxmer.readers import times
from jaxmer.readers.lyrics import cleaning, subtitles, translations, ultrastar

_LAST_LINE_SECONDS = 5.0

_STAMP = re.compile(rf"\[\s*({times.STAMP})\s*\]")
_WORD_STAMP = re.compile(rf"<\s*({times.STAMP})\s*>")
_TAG = re.compile(r"^[ \t]*\[([a-z]+) ?:([^\]\n]*)\]", re.IGNORECASE | re.MULTILINE)


class NoWordsError(FileError):
    """A lyric in which nothing is sung, such as the one that a site gives for an instrumental."""


def is_synced(text: str) -> bool:
    """Whether the text is LRC, subtitles or a chart."""
    if subtitles.is_subtitles(text) or ultrastar.is_chart(text):
        return True
    stamped = re.search(
        rf"^[ \t]*(?:\[[a-z]+:[^\]\n]*\][ \t]*)*{_STAMP.pattern}", text, re.MULTILINE
    )
    # A chord sheet may mark a section or two with a time, but has brackets of other kinds too.
    chords = len(re.findall(r"\[[A-G][#b]?(?:m|maj|sus)?\d?\]", text))
    return bool(stamped and len(_STAMP.findall(text)) > chords)


def parse_synced(text: str, path: Path, names: Sequence[str] = ()) -> Song:
    """The sung lines in a text for which `is_synced` holds.

    Args:
        text: LRC, subtitles or a chart.
        path: Names the song, and the file in errors.
        names: The song's title and artist, if they are known, so that a caption can be left out.

    Raises:
        NoWordsError: If no line is sung.
        FileError: If a time cannot be read.
    """
    tags: dict[str, str] = {}
    if ultrastar.is_chart(text):
        lines, tags = ultrastar.parse_chart(text, path)
    elif subtitles.is_subtitles(text):
        lines = _read_subtitles(text, path, [*names, path.stem])
    else:
        tags = {name.lower(): value.strip() for name, value in _TAG.findall(text)}
        names = [*names, path.stem, tags.get("ti", ""), tags.get("ar", "")]
        lines = _read_lrc(text, path, tags.get("offset", ""), names)
    if not lines:
        raise NoWordsError(path, "no sung lines")
    duration = times.parse_time(tags.get("length", ""))
    return Song(
        path.stem, tuple(lines), tags.get("ti", ""), tags.get("ar", ""), duration, path=str(path)
    )


def _read_subtitles(text: str, path: Path, names: Sequence[str]) -> list[Segment]:
    cues = subtitles.read_cues(text, path)
    rows = iter(cleaning.sung([row for cue in cues for row in cue.rows], names))
    lines = (
        Segment("\n".join(filter(None, itertools.islice(rows, len(cue.rows)))), cue.start, cue.end)
        for cue in cues
    )
    return translations.originals([line for line in dict.fromkeys(lines) if line.text])


def _read_lrc(text: str, path: Path, offset: str, names: Sequence[str]) -> list[Segment]:
    """A line ends at the next stamp, be that a line's, a blank's or its own closing one."""
    if not re.fullmatch(r"(?:[+-]?\s*\d{1,9}(?:\.\d+)?\s*(?:ms)?)?", offset):
        raise FileError(path, "unreadable offset", f"{offset!r}; expected milliseconds")
    shift = float(re.sub(r"ms|\s", "", offset) or 0) / 1000  # Positive shows lines sooner.

    def seconds(stamp: str, number: int) -> float:
        # Some editors write the fraction after a colon: 01:12:50.
        found = times.parse_time(re.sub(r"^(\d+:\d+):(\d+)$", r"\1.\2", stamp))
        if found is None:
            raise FileError(path, "unreadable time", repr(stamp), line=number)
        return max(0.0, round(found - shift, 6))

    # A break within a line leaves the rest of it with no stamp, so it becomes a space.
    rows = (cleaning.without_markup(row).replace("\n", " ") for row in text.split("\n"))
    events: list[Segment] = []  # Only a line with a closing stamp has an end yet.
    for number, row in enumerate(rows, 1):
        for stamps, rest in _stamped_parts(row):
            starts = [seconds(stamp, number) for stamp in stamps]
            closing = re.search(rf"{_WORD_STAMP.pattern}$", rest.rstrip()[-24:])
            length = seconds(closing[1], number) - starts[0] if closing else 0
            words = _WORD_STAMP.sub("", rest)
            events += [Segment(words, t, t + length if length > 0 else None) for t in starts]
    events.sort(key=lambda event: event.start or 0)
    texts = cleaning.sung([event.text for event in events], names)
    stamped = [Segment(text, x.start, x.end) for text, x in zip(texts, events, strict=True)]
    lines = translations.originals([line for line in dict.fromkeys(stamped) if line.text])
    # A translation's stamp ends no line.
    ends = {line.start or 0 for line in lines} | {x.start or 0 for x in stamped if not x.text}
    following = dict(itertools.pairwise(sorted(ends)))
    starts = [line.start or 0 for line in lines]
    lengths = [following[start] - start for start in starts if start in following]
    typical = statistics.median(lengths) if lengths else _LAST_LINE_SECONDS
    return [
        Segment(line.text, start, round(line.end or following.get(start, start + typical), 6))
        for line, start in zip(lines, starts, strict=True)
    ]


def _stamped_parts(row: str) -> list[tuple[list[str], str]]:
    """Each run of stamps in a row, with the text after it.

    A row may hold several lines whose breaks were lost, or one line with a stamp on each word.
    """
    fields = _STAMP.split(row)[1:]
    parts: list[tuple[list[str], str]] = []
    stamps = []
    for index, (stamp, rest) in enumerate(zip(fields[::2], fields[1::2], strict=True)):
        stamps.append(stamp)
        if rest.strip() or 2 * index + 2 == len(fields):
            parts.append((stamps, rest))
            stamps = []
    if len(parts) > 1 and all(
        len(stamps) == 1 and len(rest.split()) <= 1 for stamps, rest in parts
    ):
        return [(parts[0][0], "".join(f"<{stamps[0]}>{rest}" for stamps, rest in parts))]
    return parts
