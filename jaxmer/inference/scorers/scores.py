"""What a scorer is, and what it returns."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from jaxmer.metrics.predictions import Target
from jaxmer.music.songs import Song


@dataclasses.dataclass(frozen=True)
class Scores:
    """An export's outputs for one song.

    Attributes:
        rows: Probabilities or values, for the song and then for each line. NaN is no answer.
        used: The inputs that were scored, of "chords", "lyrics" and "audio".
        foreign: Whether the lyrics were passed over for their language.
        members: For a pool, each input's own scores.
    """

    rows: np.ndarray
    used: frozenset[str]
    foreign: bool = False
    members: "Mapping[str, Scores]" = dataclasses.field(default_factory=dict)

    @classmethod
    def none(cls, piece: Song, width: int, *, foreign: bool = False) -> "Scores":
        """No answer for the song, or for any line."""
        return cls(np.full((len(piece.lines) + 1, width), np.nan), frozenset(), foreign)


class Scorer(Protocol):
    """An export that predicts its `target` from the inputs that it `reads`."""

    @property
    def target(self) -> Target: ...

    @property
    def reads(self) -> frozenset[str]: ...

    @property
    def languages(self) -> Sequence[str] | None:
        """The ISO 639-1 codes of the lyrics that it scores, or None for any."""

    def score(self, pieces: Sequence[Song]) -> list[Scores]: ...
