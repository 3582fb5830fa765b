"""The two records that all of jaxmer passes around: a `Song`, and the `Segment`s that it holds.

A song goes through three states, and each fills in more of the same record:

    found     `readers.discovery.find`   where it is: `files`, and what a table says of it
    labelled  `readers.labelled.read`    the same, with its ratings as `lines` or a `curve`
    loaded    `datasets.songs.load`      what it holds: `lines`, `chords` and a `waveform`

A parser of one lyric file or chord sheet gives a `Song` too, with only its `lines` and names.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from jaxmer.errors import FileError, JaxmerError
from jaxmer.music import samples
from jaxmer.music.chords import Chord, TimedChord
from jaxmer.music.keys import Key

if TYPE_CHECKING:
    from jaxmer.readers.audio import Waveform

CLASSES, MULTI_LABEL = "emotion", "multi_label"
RATINGS, CURVES = "regression", "regression_over_time"
TARGETS = {
    **{kind: kind for kind in (CLASSES, MULTI_LABEL, RATINGS, CURVES)},
    "valence_arousal": RATINGS,
    "valence_arousal_over_time": CURVES,
}
"""The choices of `config.data.target`, each with its kind of label."""

LEAST_GAP = 2.0
"""Seconds. A shorter time between two lines is a breath, through which their moods are drawn."""

OTHER_LABELS = "*"
"""Among a segment's `labels`, stands for each label that they do not name."""

SEGMENT_SECONDS = 30.0


@dataclasses.dataclass(frozen=True, slots=True)
class Segment:
    """A part of a song: a sung line, a run of lines, or a clip. What is not known is empty.

    Attributes:
        text: The words that are sung in it.
        start: Its start in seconds. A labelled segment with no times stands for the whole song.
        end: Its end in seconds.
        label: Its one class.
        values: Its ratings, by default valence and arousal, with None for a missing one. Or if its
            class is a soft label, each class's share.
        source: The file and line that gave its label, for messages.
        labels: Of multi-label data: each emotion that was rated, and 0, 1 or a probability.
        frames: Its ratings at even steps from `start`, `[frames, names]`.
        chords: Its chords, as a sheet writes them.
        cast: Its chords, each cast to one of the model's four qualities at the same pitch.
    """

    text: str = ""
    start: float | None = None
    end: float | None = None
    label: str = ""
    values: tuple[float | None, ...] = ()
    source: str = ""
    labels: tuple[tuple[str, float], ...] = ()
    frames: np.ndarray | None = dataclasses.field(default=None, compare=False)
    chords: tuple[str, ...] = ()
    cast: tuple[Chord, ...] = ()

    @property
    def is_clip(self) -> bool:
        """Whether it has both words and chords, as an example of the joint job must."""
        return bool(self.text and self.cast)

    @property
    def rating(self) -> tuple[object, ...]:
        """Equal for segments that were rated alike."""
        return self.label, self.labels, self.values

    def has(self, target: str) -> bool:
        """Whether it can be an example of this one of `TARGETS`."""
        if target == CURVES:
            return self.frames is not None
        return bool({CLASSES: self.label, MULTI_LABEL: self.labels, RATINGS: self.values}[target])


@dataclasses.dataclass(frozen=True, eq=False)
class Curve:
    """Ratings, `[times, names]`, at rising `times` in seconds. NaN is no rating."""

    times: np.ndarray
    values: np.ndarray


@dataclasses.dataclass(frozen=True)
class Song:
    """A song. Wherever the path of a song is taken, so is a `Song` that you hold in memory.

    To make one, give any of `lyrics`, `sheet` and `audio`, by keyword. `jaxmer.read` returns
    songs with their `lines`. What is not known is empty.

    Args:
        lyrics: The text of a lyric file: plain words, LRC or subtitles.
        sheet: The text of a chord sheet.
        audio: Samples, as `[samples]`, `[samples, channels]` or `[channels, samples]`. Floats have
            a full scale of 1, and integers that of their type. The array is not copied.
        rate: The samples a second of `audio`.
        title: The song's title, which is also its `id` in results.
        artist: Its artist.

    Raises:
        JaxmerError: If a value is of the wrong kind, or there are no lyrics, sheet or audio.
    """

    id: str = ""
    # As performed, with repeats written out. Either all have times, and are in order, or none has.
    # Before the song is loaded, they are its rows in a table, or its rated segments.
    lines: tuple[Segment, ...] = ()
    title: str = ""
    artist: str = ""
    duration: float | None = None  # In seconds, if a lyric file states it.
    split: str = ""  # "train", "validation" or "test", if the data says.
    path: str = ""  # The file that `lines` come from.
    language: str = ""

    _: dataclasses.KW_ONLY
    album: str = ""
    declared_key: Key | None = None

    # Where it is. In a song that has an id, `lyrics`, `sheet` and `audio` may be paths.
    lyrics: str | Path | None = None
    sheet: str | Path | None = None
    audio: ArrayLike | Path | None = dataclasses.field(default=None, repr=False, compare=False)
    rate: int | None = None
    files: tuple[Path, ...] = ()  # Of any kind. A table that holds its lines comes first.
    source: str = ""  # The file and line that list it, for messages.
    # A cue sheet's track: its start and end in the recording, in seconds. None is the file's end.
    span: tuple[float, float | None] | None = None

    # Labels that belong to no segment.
    curve: Curve | None = None
    # Further cells of its row, such as the labels that `config.data.label_column` can name.
    columns: Mapping[str, str] = dataclasses.field(default_factory=dict, hash=False)

    # What loading adds.
    chords: tuple[tuple[Chord, ...], ...] = ()  # All its sheet's by line, or else `recognised`.
    recognised: tuple[TimedChord, ...] = ()
    waveform: "Waveform | None" = None
    heard: tuple[str, ...] = ()  # Which of "chords" and "lyrics" come from the audio.
    written: tuple[Segment, ...] = ()  # If its lyrics were aligned: the `lines` that it had before.
    untranscribed: str = ""  # The language of singing that Whisper was not to transcribe.
    warnings: tuple[str, ...] = ()
    unread: tuple[FileError, ...] = ()  # Why inputs were left out. They are among `warnings` too.

    # Stands for `audio` in `==`, under which an array equals only itself.
    _audio_key: object = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        # Whatever jaxmer has found or parsed has one of these, so `replace` checks nothing again.
        if not (self.id or self.lines or self.path):
            self._check()
        object.__setattr__(self, "_audio_key", id(self.audio) if self.in_memory else self.audio)

    def _check(self) -> None:
        for name in ("lyrics", "sheet", "title", "artist"):
            if not isinstance(value := getattr(self, name), str | None):
                raise JaxmerError(f"a Song's {name} must be text, not {type(value).__name__}")
        if self.audio is not None:
            object.__setattr__(self, "audio", samples.checked(self.audio))
            object.__setattr__(self, "rate", samples.checked_rate(self.rate))
        elif self.rate is not None:
            raise JaxmerError("a Song has a rate but no audio")
        elif not f"{self.lyrics or ''}{self.sheet or ''}".strip():
            raise JaxmerError("a Song needs lyrics, a sheet or audio")

    @property
    def in_table(self) -> bool:
        """Of a found song: whether its `lines` are rows of the table that is its first file."""
        return bool(self.path and self.files)

    @property
    def own_files(self) -> tuple[Path, ...]:
        """Of a found song: all its files, but for a table that holds its lines."""
        listed = self.files[self.in_table :]
        named = (self.audio, self.lyrics, self.sheet)
        return (*listed, *(x for x in named if isinstance(x, Path) and x not in listed))

    @property
    def recording(self) -> Path | None:
        """Its `audio`, if that is a file."""
        return self.audio if isinstance(self.audio, Path) else None

    @property
    def in_memory(self) -> bool:
        """Whether its `audio` is an array."""
        return not isinstance(self.audio, Path | None)

    @property
    def has_words(self) -> bool:
        return any(line.text for line in self.lines)

    @property
    def has_chords(self) -> bool:
        return bool(self.chords) or any(line.cast for line in self.lines)

    @property
    def is_timed(self) -> bool:
        return bool(self.lines) and self.lines[0].start is not None

    @property
    def can_be_aligned(self) -> bool:
        """Of a loaded song: whether it has a recording, and words with no times."""
        return bool(self.waveform) and self.has_words and not self.is_timed

    def has(self, target: str) -> bool:
        """Whether it has ratings for this one of `TARGETS`."""
        return bool(self.curve) if target == CURVES else any(x.has(target) for x in self.lines)

    @property
    def ratings(self) -> frozenset[tuple[object, ...]]:
        """The distinct ratings of its lines."""
        return frozenset(line.rating for line in self.lines)

    @property
    def casts(self) -> list[tuple[Chord, ...]]:
        """The cast chords of each line."""
        return [line.cast for line in self.lines]

    @property
    def progression(self) -> list[tuple[Chord, ...]]:
        """The cast chords of the whole song, in rows of which none is empty."""
        return list(self.chords) or [line.cast for line in self.lines if line.cast]

    @property
    def seconds(self) -> float | None:
        """The length of the recording, or else the end of the last timed line, or else None."""
        if self.waveform:
            return round(self.waveform.seconds, 2)
        return max((line.end for line in self.lines if line.end is not None), default=None)

    def samples_at(self, rate: int) -> np.ndarray | None:
        """The sound as one channel of float32, or None if none is loaded. Do not write to it."""
        return self.waveform.at(rate) if self.waveform else None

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

        These are the segments of Parisi et al. (2019, section 3). A line with no times is a
        segment, or if it has more than `words` words, several even ones.
        """
        if not self.is_timed:
            return [part for line in self.lines for part in _cut(line, words)]
        runs = itertools.groupby(self.lines, lambda line: line.rating)
        return [segment for _, run in runs for segment in _gather(list(run), seconds)]

    def labelled_by(self, column: str) -> "Song":
        """The song with the label in one of its `columns`; or with no `column`, as it is."""
        if not column:
            return self
        if column not in self.columns:
            known = ", ".join(self.columns) or "none"
            raise JaxmerError(f"the corpus has no label column {column!r}; its others are: {known}")
        lines = tuple(dataclasses.replace(line, label=self.columns[column]) for line in self.lines)
        return dataclasses.replace(self, lines=lines)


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
    text = " ".join(line.text for line in lines)
    chords = tuple(symbol for line in lines for symbol in line.chords)
    cast = tuple(chord for line in lines for chord in line.cast)
    return dataclasses.replace(lines[0], text=text, end=end, chords=chords, cast=cast)


def _cut(line: Segment, limit: int) -> list[Segment]:
    words = line.text.split()
    parts = math.ceil(len(words) / limit) if limit else 1
    if parts <= 1:
        return [line]
    edges = itertools.pairwise(len(words) * part // parts for part in range(parts + 1))
    return [dataclasses.replace(line, text=" ".join(words[a:b])) for a, b in edges]
