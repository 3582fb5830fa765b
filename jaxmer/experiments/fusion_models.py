"""The fusion job's inputs, and one fold's models of them with the weights that pool them."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.preprocessing import StandardScaler

from jaxmer.datasets.dataset import Dataset
from jaxmer.datasets.summary import Summary
from jaxmer.experiments import folds
from jaxmer.experiments.audio_learners import AudioInputs
from jaxmer.experiments.fusion_lyrics import LyricsInputs
from jaxmer.experiments.old_learners import Learner, ProbeLearner
from jaxmer.models import linear, pooling
from jaxmer.training import probes
from jaxmer.training.objectives import Objective, Regression
from jaxmer.training.workdir import Best

FORMS = {"audio": "mixture", "vocals": "vocals"}
"""The members that listen, and the form that each hears."""


@dataclasses.dataclass(frozen=True)
class Songs:
    """The job's data.

    Attributes:
        members: Those of "chords", "lyrics", "audio" and "vocals" that get a model.
    """

    clips: Dataset
    members: Sequence[str]
    audio: AudioInputs
    lyrics: LyricsInputs | None

    @property
    def summary(self) -> Summary:
        return self.clips.summary

    @property
    def stages(self) -> dict[str, tuple[str, int]]:
        """Each stage's member and fold. A form's stage has the audio job's name for it."""
        return {
            folds.stage_name(FORMS.get(member, member), fold): (member, fold)
            for fold in range(self.summary.folds)
            for member in self.members
            if member != "chords"  # Their linear model is fitted whenever it is needed.
        }

    def present(self, member: str) -> np.ndarray:
        """Which clips have the member's input."""
        return self.clips.present["audio" if member in FORMS else member]

    def dataset(self, member: str) -> Dataset:
        return self.clips.only(self.present(member))

    def learner(self, member: str) -> Learner:
        if member in FORMS:
            return self.audio.learner(FORMS[member])
        assert self.lyrics
        return self.lyrics.learner


@dataclasses.dataclass(frozen=True)
class FoldModels:
    """An opinion is a member's logits for classes, and its values for ratings.

    Attributes:
        best: The weights of each member but the chords.
        balance: The config's `train.class_weights`.
    """

    songs: Songs
    fold: int
    best: Mapping[str, Best]
    balance: float

    def objective(self, member: str) -> Objective:
        return folds.objective(self.songs.dataset(member), self.fold, self.balance)

    @functools.cached_property
    def baseline(self) -> np.ndarray:
        return folds.baseline(self.songs.clips, self.fold)

    @functools.cached_property
    def chord_weights(self) -> np.ndarray:
        """The matrix from a clip's chord features to its opinion, with a last row of biases.

        It is fitted on the training part alone, so that the validation part can weigh it.
        """
        dataset, features = self.songs.dataset("chords"), self.songs.clips.chords
        assert features is not None
        rows, objective = dataset.rows("train", self.fold), self.objective("chords")
        if isinstance(objective, Regression):
            training = dataset.only(dataset.folds[self.fold] == "train")
            probe = ProbeLearner(training, features).fit(self.fold, objective)
            weights = np.vstack(
                [probe.kernel * objective.deviation, objective.interpret(probe.bias)]
            )
        else:
            labels, classes = dataset.labels[rows], len(dataset.target.names)
            # Shares are not scaled: a rare one would get a vast weight.
            logistic = linear.Logistic(classes, [1], [self.balance], StandardScaler(with_std=False))
            weights = logistic.fit(features[rows], labels).affine()
        return np.asarray(weights.round(5))

    def _spread(self, songs: Songs, rows: np.ndarray, opinions: np.ndarray) -> np.ndarray:
        """Opinions of some clips, in an array for all, which is NaN for the others."""
        target = songs.clips.target
        frames = songs.clips.labels.shape[1:-1]
        found = np.full((len(songs.clips.labels), *frames, len(target.names)), np.nan)
        if len(rows):
            found[rows] = probes.like_labels(opinions, found)
        return found

    def _opinions(self, member: str, logits: np.ndarray) -> np.ndarray:
        objective = self.objective(member)
        return objective.interpret(logits) if objective.target.is_regression else logits

    def predict(self, member: str, songs: Songs, rows: np.ndarray) -> np.ndarray:
        """A member's opinions of those of `rows` that have its input, among NaN for other clips."""
        rows, found = rows[songs.present(member)[rows]], np.zeros(0)
        if member == "chords":
            assert songs.clips.chords is not None
            found = songs.clips.chords[rows] @ self.chord_weights[:-1] + self.chord_weights[-1]
        elif len(rows):
            found = self._opinions(member, songs.learner(member).logits(self.best[member], rows))
        return self._spread(songs, rows, found)

    @functools.cached_property
    def held_out(self) -> dict[str, np.ndarray]:
        """Each member's opinions of clips outside the test part that it did not learn from."""
        songs, found = self.songs, {}
        for member in songs.members:
            if member == "chords":
                rows = songs.clips.rows("validation", self.fold)
                found[member] = self.predict(member, songs, rows)
            else:
                rows, logits = songs.learner(member).held_out(self.best[member], self.fold)
                found[member] = self._spread(songs, rows, self._opinions(member, logits))
        return found

    @functools.cached_property
    def rule(self) -> pooling.Rule:
        """The weights that pool each set of members."""
        target = self.songs.clips.target
        if target.kind == "classes":
            return pooling.LogOpinionPool.fit(self.held_out, self.songs.clips.labels)
        return pooling.LinearPool.fit(
            self.held_out, self.songs.clips.labels, self.baseline.tolist()
        )

    def pool(self, opinions: Mapping[str, np.ndarray]) -> np.ndarray:
        """Probabilities or values. A clip of which no member has an opinion gets the baseline."""
        pooled = self.rule.pool(opinions)
        if isinstance(self.rule, pooling.LogOpinionPool):
            pooled = np.exp(pooled)
        return np.where(np.isnan(pooled), self.baseline, pooled)

    def validation_score(self, members: Sequence[str]) -> float:
        """The score of a set of members, on the clips that every member has held out."""
        dataset = self.songs.clips
        usable = np.isin(dataset.folds[self.fold], ("train", "validation"))
        for member, found in self.held_out.items():
            usable &= ~np.isnan(found.reshape(len(found), -1)[:, 0]) | ~self.songs.present(member)
        rows = np.flatnonzero(usable)
        pooled = self.pool({member: self.held_out[member][rows] for member in members})
        return folds.selection_score(dataset, rows, pooled)
