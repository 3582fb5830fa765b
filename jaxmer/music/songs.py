"""Songs and labelled clips, as every reader returns them."""

import dataclasses

from jaxmer.music.chords import Chord
from jaxmer.music.keys import Key


@dataclasses.dataclass(frozen=True, slots=True)
class Line:
    """A performed line. `chords` are as written; `cast` holds each one's cast at the same pitch."""

    text: str = ""
    chords: tuple[str, ...] = ()
    cast: tuple[Chord, ...] = ()

    @property
    def is_clip(self) -> bool:
        return bool(self.text and self.cast)


@dataclasses.dataclass(frozen=True)
class Song:
    """A song as performed, with its repeats written out."""

    lines: tuple[Line, ...]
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
    line: Line
    label: str  # Empty for a clip that was rated but has no final label.
    song: str = ""
    artist: str = ""
    key: Key | None = None
    fold: str = ""
    split: str = ""
    ratings: tuple[str, ...] = ()  # The labels of two annotators, for kappa.
