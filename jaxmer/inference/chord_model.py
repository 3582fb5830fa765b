"""The model that ships for chords: valence from a sheet's harmony."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxmer.features import harmony
from jaxmer.inference import exports
from jaxmer.inference.moods import Mood, Source
from jaxmer.music.songs import Song


@dataclasses.dataclass(frozen=True)
class ChordModel:
    """A logistic regression of positive against negative lines. It says nothing of arousal."""

    weights: Sequence[float]  # One for each feature, and then the bias.
    source: Source = "chords"

    def valence(self, rows: np.ndarray) -> np.ndarray:
        """P(positive) - P(negative) for rows of `harmony.in_context`."""
        return np.asarray(np.tanh((rows @ self.weights[:-1] + self.weights[-1]) / 2))

    def score(self, pieces: Sequence[Song]) -> list[Mood]:
        """Returns a mood for each song. Chords that were recognised in audio are passed over."""
        return [self._score(piece) for piece in pieces]

    def _score(self, piece: Song) -> Mood:
        if not piece.chords or "chords" in piece.heard:
            return Mood()
        valence = self.valence(harmony.in_context(piece.casts, piece.chords))
        return Mood(valence_arousal=np.column_stack([valence, np.full_like(valence, np.nan)]))


def load(folder: Path = exports.SHIPPED / "chords") -> ChordModel:
    """Reads the model that ships, or one that `jaxmer rebuild` wrote."""
    return ChordModel(exports.read(folder, "chords")["weights"])
