"""Scores a song with an export of the fusion job: a model of chords, and the pool of all inputs."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import scipy.special

from jaxmer.datasets.pieces import Piece
from jaxmer.features import harmony
from jaxmer.inference.scorers.scores import Scorer, Scores
from jaxmer.metrics.predictions import Target
from jaxmer.models import pooling


@dataclasses.dataclass(frozen=True)
class ChordScorer:
    """A linear model of `harmony.in_context`."""

    labels: Sequence[str]
    weights: Sequence[Sequence[float]]  # The last row is the bias.
    written_only: bool = False  # Whether to pass over chords that were recognised in audio.
    reads = frozenset({"chords"})
    languages = None

    @property
    def target(self) -> Target:
        return Target("classes", self.labels)

    def logits(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(features @ np.array(self.weights[:-1]) + self.weights[-1])

    def score(self, pieces: Sequence[Piece]) -> list[Scores]:
        results = []
        for piece in pieces:
            song = () if self.written_only and "chords" in piece.heard else piece.chords
            rows = scipy.special.softmax(self.logits(harmony.in_context(piece.casts, song)), axis=1)
            results.append(Scores(rows, self.reads if song else frozenset()))
        return results


@dataclasses.dataclass(frozen=True)
class PooledScorer:
    """Scorers with the same target. Those that give an answer are pooled."""

    members: Mapping[str, Scorer]
    weights: pooling.Weights

    @property
    def target(self) -> Target:
        return next(iter(self.members.values())).target

    @property
    def reads(self) -> frozenset[str]:
        return frozenset().union(*(member.reads for member in self.members.values()))

    @property
    def languages(self) -> Sequence[str] | None:
        return self.members["lyrics"].languages if "lyrics" in self.members else None

    def score(self, pieces: Sequence[Piece]) -> list[Scores]:
        results = []
        for each in zip(*(member.score(pieces) for member in self.members.values()), strict=True):
            members = dict(zip(self.members, each, strict=True))
            logits = {name: np.log(s.rows.astype(float) + 1e-300) for name, s in members.items()}
            rows = np.exp(pooling.pool(logits, self.weights))
            used = frozenset().union(*(scores.used for scores in each))
            results.append(Scores(rows, used, any(scores.foreign for scores in each), members))
        return results
