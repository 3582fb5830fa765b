"""What a model that ships says of a song, from its words, its sound or its chords."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Protocol

import numpy as np

if TYPE_CHECKING:  # Searching a catalogue needs the names below, and must not wait for JAX.
    from jaxmer.music.songs import Song

Source = Literal["lyrics", "audio", "chords"]


@dataclasses.dataclass(frozen=True)
class Mood:
    """One input's view of a song.

    Row 0 of each array is the whole song, and row n is its nth line. A row of NaN is no answer,
    and a field that the model does not give is None.

    Attributes:
        emotions: `[rows, 5]` probabilities of `EMOTIONS`, which sum to 1.
        neutral: `[rows]`, the chance that the words carry none of the five.
        quadrants: `[rows, 4]` probabilities of `QUADRANTS`.
        valence_arousal: `[rows, 2]`, from -1 to 1.
        embedding: `[rows, width]` unit vectors. Their dot product says how alike two songs feel.
        reason: Why the song has this input and yet no answer, in a sentence for the user.
    """

    emotions: np.ndarray | None = None
    neutral: np.ndarray | None = None
    quadrants: np.ndarray | None = None
    valence_arousal: np.ndarray | None = None
    embedding: np.ndarray | None = None
    reason: str = ""

    @property
    def answered(self) -> bool:
        """Whether the song got a score."""
        return self.valence_arousal is not None and not np.isnan(self.valence_arousal[0]).all()


class MoodModel(Protocol):
    """A model of one input."""

    @property
    def source(self) -> Source:
        """The input that it reads."""

    def score(self, pieces: "Sequence[Song]") -> list[Mood]:
        """Returns a mood for each song. A song without this input gets an empty `Mood()`."""
