"""Lyrics with times and labels, and their segments (Parisi et al. 2019, section 3)."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

from jaxmer.music.songs import Segment

Passage = Segment

SEGMENT_SECONDS = 30.0


@dataclasses.dataclass(frozen=True)
class Lyrics:
    """One song. Either all of its lines have times, and are in order, or none has."""

    id: str
    lines: tuple[Segment, ...]
    title: str = ""
    artist: str = ""
    duration: float | None = None
    split: str = ""
    path: str = ""
    language: str = ""

    @property
    def intro(self) -> Segment | None:
        """The time before the first line."""
        start = self.lines[0].start
        return Segment("", 0.0, start) if start else None

    @property
    def outro(self) -> Segment | None:
        """The time after the last line, if the song's length is known."""
        end = max(line.end or 0 for line in self.lines)
        return Segment("", end, self.duration) if end and (self.duration or 0) > end else None

    def segments(self, seconds: float = SEGMENT_SECONDS, words: int = 0) -> list[Segment]:
        """Runs of whole lines with one label, each closed as near to `seconds` long as it can be.

        A line with no times is a segment, or if it has more than `words` words, several even ones.
        """
        if self.lines[0].start is None:
            return [part for line in self.lines for part in _cut(line, words)]
        runs = itertools.groupby(self.lines, lambda line: (line.label, line.values, line.labels))
        return [segment for _, run in runs for segment in _gather(list(run), seconds)]


def _gather(lines: Sequence[Segment], seconds: float) -> Iterator[Segment]:
    first = 0
    start, end = lines[0].start or 0.0, lines[0].end or 0.0
    for index, line in enumerate(lines[1:], 1):
        longer = max(end, line.end or 0.0)
        if abs(longer - start - seconds) > abs(end - start - seconds):
            yield _join(lines[first:index], end)
            first, start, longer = index, line.start or 0.0, line.end or 0.0
        end = longer
    yield _join(lines[first:], end)


def _join(lines: Sequence[Segment], end: float) -> Segment:
    return dataclasses.replace(lines[0], text=" ".join(line.text for line in lines), end=end)


def _cut(line: Segment, limit: int) -> list[Segment]:
    words = line.text.split()
    parts = math.ceil(len(words) / limit) if limit else 1
    if parts <= 1:
        return [line]
    edges = itertools.pairwise(len(words) * part // parts for part in range(parts + 1))
    return [dataclasses.replace(line, text=" ".join(words[a:b])) for a, b in edges]
