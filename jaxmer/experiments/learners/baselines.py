"""The learners that need no network: the constant, TF-IDF, and a linear probe of any features."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxmer.datasets import splits, tokens
from jaxmer.datasets.dataset import Dataset
from jaxmer.experiments import folds
from jaxmer.experiments.learners.base import Context, Learner, memoized
from jaxmer.metrics import scores
from jaxmer.models import linear
from jaxmer.music.songs import CURVES, TARGETS
from jaxmer.training import loop, probes
from jaxmer.training.workdir import Stage


class Majority(Learner):
    """Gives every example the share of each class or label in training, or the mean rating."""

    name, is_baseline, refits_on_songs = "majority", True, True
    other_title = "Training mean"

    @property
    def title(self) -> str:  # type: ignore[override]
        return "Majority class" if self.dataset.target.kind == "classes" else self.other_title

    def predict(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        constant = folds.constant(self.dataset, self.dataset.rows("train", fold))
        return np.tile(constant, (len(rows), 1))


def constant(context: Context) -> Learner:
    """`Majority`, whose row is named "mean" for ratings."""
    return (_Mean if context.whole and context.dataset.target.is_regression else Majority)(context)


class _Mean(Majority):
    name, other_title = "mean", "Mean rating"


def tfidf_outputs(
    dataset: Dataset, train: np.ndarray, validation: np.ndarray, texts: Sequence[str]
) -> list[np.ndarray]:
    """Learns from the `train` rows. Returns the outputs for the `validation` rows, and `texts`."""
    parts = dataset.column("text")[train], dataset.column("text")[validation], texts
    words, target = [list(map(tokens.words, part)) for part in parts], dataset.target
    labels = folds.scored_labels(dataset, train), folds.scored_labels(dataset, validation)
    return linear.tfidf_baseline(words, *labels, len(target.names), target.kind)


class Tfidf(Learner):
    """A linear model of words and word pairs, tuned on the validation part."""

    name, inputs, is_baseline, refits_on_songs = "tfidf", ("lyrics",), True, True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.title = "TF-IDF of the lyrics" if "modalities" in self.config.data else "TF-IDF"
        self._validated: dict[int, np.ndarray] = {}

    def predict(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        train, validation = (self.dataset.rows(part, fold) for part in ("train", "validation"))
        texts = dataset.column("text")[rows].tolist()
        self._validated[fold], outputs = tfidf_outputs(self.dataset, train, validation, texts)
        return outputs

    def held_out(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        if fold not in self._validated:
            return super().held_out(fold)
        return self.dataset.rows("validation", fold), self._validated[fold]


def tfidf(context: Context) -> list[Learner]:
    """`Tfidf`, unless the run reads no lyrics, or its ratings vary within an example."""
    data = context.config.data
    wanted = "lyrics" in data.get("modalities", "lyrics") and TARGETS.get(data.target) != CURVES
    return [Tfidf(context)] if wanted else []


class LinearProbe(Learner):
    """A dense layer on `features`. It learns outside the test part, and cross-validates there."""

    has_stages = True

    def fit(self, fold: int) -> probes.ProbeWeights:
        rows, dataset = self.dataset.rows(splits.FITTED, fold), self.dataset
        labels, groups = dataset.training_labels[rows], dataset.column("group")[rows]
        return probes.fit(self.features(dataset)[rows], labels, groups, self.objective(fold))

    def _measure(self, fold: int, probe: probes.ProbeWeights) -> dict[str, float]:
        rows = self.dataset.rows(splits.FITTED, fold)
        inner = splits.cyclic_folds(self.dataset.column("group")[rows])
        return folds.measure(self.dataset, rows, probe.held_out, self.objective(fold), inner)

    def _validated(self, fold: int) -> tuple[dict[str, Any], dict[str, float]]:
        probe = self.fit(fold)
        return probe._asdict(), self._measure(fold, probe)

    def stages(self, fold: int) -> Iterator[Stage]:
        task = probes.ClosedForm(functools.partial(self._validated, fold))
        yield Stage(self.stage_name(fold), task, loop.Schedule(1, 1))

    @memoized
    def weights(self, fold: int) -> probes.ProbeWeights:
        """Those of its stage, if it has one."""
        return (
            probes.ProbeWeights(**self.best(fold).variables) if self.has_stages else self.fit(fold)
        )

    def dense_layer(self, fold: int) -> dict[str, np.ndarray]:
        """The weights as the parameters of a Flax `Dense`."""
        return {"kernel": self.weights(fold).kernel, "bias": self.weights(fold).bias}

    def predict(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        logits = self.weights(fold).logits(self.features(dataset)[rows])
        return self.objective(fold).interpret(logits)

    def held_out(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        outputs = self.objective(fold).interpret(self.weights(fold).held_out)
        return self.dataset.rows(splits.FITTED, fold), outputs

    def validation_score(self, fold: int) -> float:
        metric = scores.selection_metric(self.dataset.target)
        return self._measure(fold, self.weights(fold))[metric]
