"""The model that ships for chords: valence from a sheet's harmony."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxmer.datasets.pieces import Piece
from jaxmer.features import harmony
from jaxmer.inference import exports
from jaxmer.inference.moods import Mood, Source
from jaxmer.music import keys
from jaxmer.music.chords import Chord


def features(casts: Sequence[Sequence[Chord]], song: keys.Progression) -> np.ndarray:
    """Describes a song's harmony by `harmony.NAMES`.

    A line has few chords, so its row is the mean of its own facts and its song's.

    Args:
        casts: Each line's chords.
        song: All the song's chords, line by line.

    Returns:
        A row for the song, and then one for each line. A line with no chords gets NaN.
    """
    found = harmony.describe([[chord for line in song for chord in line], *casts], song)
    return np.asarray((found + found[0]) / 2)


@dataclasses.dataclass(frozen=True)
class ChordModel:
    """A logistic regression of positive against negative lines. It says nothing of arousal."""

    weights: Sequence[float]  # One for each feature, and then the bias.
    source: Source = "chords"

    def valence(self, rows: np.ndarray) -> np.ndarray:
        """P(positive) - P(negative) for rows of `features`."""
        return np.asarray(np.tanh((rows @ self.weights[:-1] + self.weights[-1]) / 2))

    def score(self, pieces: Sequence[Piece]) -> list[Mood]:
        """Returns a mood for each song. Chords that were recognised in audio are passed over."""
        return [self._score(piece) for piece in pieces]

    def _score(self, piece: Piece) -> Mood:
        if not piece.chords or "chords" in piece.heard:
            return Mood()
        valence = self.valence(features(piece.casts, piece.chords))
        return Mood(valence_arousal=np.column_stack([valence, np.full_like(valence, np.nan)]))


def load(folder: Path = exports.SHIPPED / "chords") -> ChordModel:
    """Reads the model that ships, or one that `jaxmer rebuild` wrote."""
    return ChordModel(exports.read(folder, "chords")["weights"])
