"""A dataset's folds and levels: from a learner's outputs to predictions and validation scores."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from jaxmer.datasets.dataset import Dataset
from jaxmer.metrics import scores
from jaxmer.metrics.predictions import Predictions
from jaxmer.models import linear
from jaxmer.training import objectives, probes

SONG, SEGMENT = "song", "segment"


def stage_name(name: str, fold: int) -> str:
    return f"{name}_fold{fold + 1}" if fold else name


def constant(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """`[names]`: the share of each class or label among some examples, or their mean rating."""
    return linear.constant_baseline(dataset.labels[rows], len(dataset.target.names))


def spread(dataset: Dataset, rows: np.ndarray, outputs: np.ndarray | None) -> np.ndarray:
    """The outputs of `rows` in an array for all examples, and any frames, with NaN elsewhere."""
    shape = (len(dataset.examples), *dataset.labels.shape[1:-1], len(dataset.target.names))
    found = np.full(shape, np.nan)
    if outputs is not None:
        found[rows] = probes.like_labels(outputs, found)
    return found


def filled(learned: Dataset, fold: int, outputs: np.ndarray) -> np.ndarray:
    """`outputs`, with the `constant` of a fold's training examples in place of NaN."""
    missing = np.isnan(outputs)
    if not missing.any():
        return outputs
    return np.where(missing, constant(learned, learned.rows("train", fold)), outputs)


def scored_labels(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """The labels of some examples. A soft label applies if its share is a half or more."""
    labels = dataset.labels[rows]
    if dataset.target.kind != "multi_label":
        return np.asarray(labels)
    return np.where(np.isnan(labels), np.nan, labels >= 0.5)


def predictions(
    dataset: Dataset, rows: np.ndarray, outputs: np.ndarray, folds: np.ndarray | None = None
) -> Predictions:
    """The outputs for some examples. Ratings over time get a row for each frame, less padding.

    `folds` says which model gave each row's output, if there were several.
    """
    labels, places = scored_labels(dataset, rows), np.arange(len(rows))
    if dataset.target.kind == "frame_regression":
        rated = ~np.isnan(labels).all(2)
        kept = np.logical_or.accumulate(rated[:, ::-1], 1)[:, ::-1]
        outputs = probes.like_labels(outputs, labels)[kept]
        places, labels = np.repeat(places, kept.sum(1)), labels[kept]
    ids, groups = (dataset.column(name)[rows[places]] for name in ("id", "group"))
    folds = np.zeros(len(rows), int) if folds is None else folds
    return Predictions(ids, groups, folds[places], labels, outputs, dataset.target)


def measure(
    dataset: Dataset,
    rows: np.ndarray,
    logits: np.ndarray,
    objective: objectives.Objective,
    inner: np.ndarray | None = None,
) -> dict[str, float]:
    """Validation scores. The loss decides: macro-F1 on a few dozen clips is too noisy to go by."""
    labels = dataset.training_labels[rows]
    loss = float(objective.losses(probes.like_labels(logits, labels), labels).mean())
    score = scores.selection_score(predictions(dataset, rows, objective.interpret(logits), inner))
    return {"score": -loss, "loss": loss, scores.selection_metric(objective.target): score}


@dataclasses.dataclass(frozen=True)
class Levels:
    """Scores a dataset's examples one by one, and pooled by song.

    Attributes:
        wanted: The config's `levels`: what the examples are called, with "song" before or after.
    """

    dataset: Dataset
    wanted: Sequence[str]

    @property
    def unit(self) -> str:
        """The examples' own level, "segment" or "clips"."""
        return next(name for name in self.wanted if name != SONG)

    @functools.cached_property
    def names(self) -> list[str]:
        """What is scored, the headline first. Songs lead only if each has one label throughout."""
        used = self.dataset.used
        songs = self.dataset.column("song")[used].tolist()
        if len(set(songs)) == len(songs) or self.dataset.frame_seconds or len(self.wanted) == 1:
            return [self.unit]
        labelled = set(zip(songs, map(bytes, self.dataset.labels[used, None]), strict=True))
        return list(self.wanted) if len(labelled) == len(set(songs)) else [self.unit, SONG]

    @property
    def selects_by_song(self) -> bool:
        """Whether songs count in the validation score."""
        return self.wanted[0] == SONG and SONG in self.names

    @functools.cached_property
    def _weights(self) -> np.ndarray:
        """In its song, a segment counts by its words, and every clip alike."""
        words = [len(text.split()) or 1 for text in self.dataset.column("text")]
        return np.array(words) if self.unit == SEGMENT else np.ones(len(words))

    def at(
        self, level: str, rows: np.ndarray, outputs: np.ndarray, folds: np.ndarray | None = None
    ) -> Predictions:
        """`predictions` at a level. A song's output is the weighted mean of its examples'."""
        found = predictions(self.dataset, rows, outputs, folds)
        songs = self.dataset.column("song")
        return found.pooled(songs[rows], self._weights[rows]) if level == SONG else found

    def selection_score(
        self, rows: np.ndarray, outputs: np.ndarray, songs: float | None = None
    ) -> float:
        """The mean over levels, since a few hundred songs alone are too noisy to choose by.

        `songs` is the score of whole songs, if it is not that of these outputs pooled.
        """
        score = scores.selection_score(self.at(self.unit, rows, outputs))
        if not self.selects_by_song:
            return score
        songs = scores.selection_score(self.at(SONG, rows, outputs)) if songs is None else songs
        return (score + songs) / 2

    @functools.cached_property
    def song_numbers(self) -> np.ndarray:
        """Each example's row in `songs`. A given split may cut a song into several."""
        keys = np.vstack([self.dataset.column("song"), self.dataset.folds]).T
        return np.unique(keys, axis=0, return_inverse=True)[1].ravel()

    def by_song(self, outputs: np.ndarray) -> Predictions:
        """The outputs and labels of all examples, pooled for each row of `songs`."""
        found = predictions(self.dataset, np.arange(len(outputs)), outputs)
        return found.pooled(self.song_numbers, self._weights)

    @functools.cached_property
    def songs(self) -> Dataset:
        """A dataset with an example for each song, which has all of its text."""
        dataset, first = self.dataset, np.unique(self.song_numbers, return_index=True)[1]
        texts: list[list[str]] = [[] for _ in first]
        for number, example in zip(self.song_numbers, dataset.examples, strict=True):
            texts[number].append(example.text)
        examples = [
            dataclasses.replace(each, id=each.song, song=str(row), text=" ".join(parts))
            for row, parts in zip(first, texts, strict=True)
            for each in [dataset.examples[row]]
        ]
        labels = self.by_song(np.zeros((len(dataset.examples), len(dataset.target.names)))).labels
        return Dataset(examples, dataset.target, labels, dataset.folds[:, first], dataset.summary)
