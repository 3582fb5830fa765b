"""Scores a song with an export of the fusion job: a model of chords, and the pool of all inputs."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.special

from jaxmer.features import harmony
from jaxmer.inference.scorers.scores import Scorer, Scores
from jaxmer.metrics.predictions import Kind, Target
from jaxmer.models import pooling, value_pooling
from jaxmer.music.songs import Song

_HEARD = ("audio", "vocals")


@dataclasses.dataclass(frozen=True)
class ChordScorer:
    """A linear model of `harmony.in_context`."""

    labels: Sequence[str]
    weights: Sequence[Sequence[float]]  # The last row is the bias.
    written_only: bool = False  # Whether to pass over chords that were recognised in audio.
    kind: Kind = "classes"
    reads = frozenset({"chords"})
    languages = None

    @property
    def target(self) -> Target:
        return Target(self.kind, self.labels)

    def logits(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(features @ np.array(self.weights[:-1]) + self.weights[-1])

    def score(self, pieces: Sequence[Song]) -> list[Scores]:
        results = []
        for piece in pieces:
            song = () if self.written_only and "chords" in piece.heard else piece.chords
            rows = self.logits(harmony.in_context(piece.casts, song))
            rows = rows if self.target.is_regression else scipy.special.softmax(rows, axis=1)
            results.append(Scores(rows, self.reads if song else frozenset()))
        return results


@dataclasses.dataclass(frozen=True)
class PooledScorer:
    """Scorers with the same target. Those that give an answer are pooled."""

    members: Mapping[str, Scorer]
    weights: Mapping[str, Any]  # Those of `pooling`, or with a `mean`, of `value_pooling`.
    mean: Sequence[float] = ()  # For ratings, their mean.

    @property
    def target(self) -> Target:
        return next(iter(self.members.values())).target

    @property
    def reads(self) -> frozenset[str]:
        return frozenset().union(*(member.reads for member in self.members.values()))

    @property
    def languages(self) -> Sequence[str] | None:
        return self.members["lyrics"].languages if "lyrics" in self.members else None

    def score(self, pieces: Sequence[Song]) -> list[Scores]:
        results = []
        for each in zip(*(member.score(pieces) for member in self.members.values()), strict=True):
            members = dict(zip(self.members, each, strict=True))
            pooled = self._pool(members)
            if "vocals" in members:  # The mixture and the vocals give one view of the audio.
                heard = {name: members.pop(name) for name in self.members if name in _HEARD}
                members["audio"] = self._pool(heard)
            results.append(dataclasses.replace(pooled, members=members))
        return results

    def _pool(self, members: Mapping[str, Scores]) -> Scores:
        outputs = {name: scores.rows.astype(float) for name, scores in members.items()}
        if self.mean:
            rows = value_pooling.pool(outputs, self.weights, self.mean)
        else:
            logits = {name: np.log(each + 1e-300) for name, each in outputs.items()}
            rows = np.exp(pooling.pool(logits, self.weights))
        used = frozenset().union(*(scores.used for scores in members.values()))
        return Scores(rows, used, any(scores.foreign for scores in members.values()))
