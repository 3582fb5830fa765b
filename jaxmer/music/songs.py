"""Songs and labelled clips, as every reader returns them."""

import dataclasses
from typing import TYPE_CHECKING

from jaxmer.music.chords import Chord
from jaxmer.music.keys import Key

if TYPE_CHECKING:
    import numpy as np

CLASSES, MULTI_LABEL = "emotion", "multi_label"
RATINGS, CURVES = "valence_arousal", "valence_arousal_over_time"
TARGETS = (CLASSES, MULTI_LABEL, RATINGS, CURVES)
"""The kinds of label, which are the choices of `config.data.target`."""


@dataclasses.dataclass(frozen=True, slots=True)
class Segment:
    """A part of a song: a sung line, a run of lines, or a clip. What is not known is empty.

    Attributes:
        text: The words that are sung in it.
        start: Its start in seconds. A labelled segment with no times stands for the whole song.
        end: Its end in seconds.
        label: Its one class.
        values: Its valence and arousal.
        source: The file and line that gave its label, for messages.
        labels: Of multi-label data: each emotion that was rated, and whether it applies.
        frames: Its valence and arousal at even steps from `start`, `[frames, 2]`.
        chords: Its chords, as a sheet writes them.
        cast: Its chords, each cast to one of the model's four qualities at the same pitch.
    """

    text: str = ""
    start: float | None = None
    end: float | None = None
    label: str = ""
    values: tuple[float, ...] = ()
    source: str = ""
    labels: tuple[tuple[str, bool], ...] = ()
    frames: "np.ndarray | None" = dataclasses.field(default=None, compare=False)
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


@dataclasses.dataclass(frozen=True)
class Song:
    """A song as performed, with its repeats written out."""

    lines: tuple[Segment, ...]
    title: str | None = None
    artist: str | None = None
    declared_key: Key | None = None
    path: str = ""
    warnings: tuple[str, ...] = ()

    @property
    def progression(self) -> list[tuple[Chord, ...]]:
        """The cast chords of each line that has any."""
        return [line.cast for line in self.lines if line.cast]


@dataclasses.dataclass(frozen=True)
class LabelledClip:
    """A line with an emotion label, and whatever else its source says of it."""

    id: str
    line: Segment
    label: str  # Empty for a clip that was rated but has no final label.
    song: str = ""
    artist: str = ""
    key: Key | None = None
    fold: str = ""
    split: str = ""
    ratings: tuple[str, ...] = ()  # The labels of two annotators, for kappa.
