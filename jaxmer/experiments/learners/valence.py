"""Learners of valence and arousal from their signs: a probe of chords, and a pool of inputs."""

import dataclasses
import functools
from collections.abc import Callable, Mapping

import numpy as np
import scipy.special

from jaxmer import storage
from jaxmer.datasets.corpora.polarity import POLARITIES
from jaxmer.datasets.dataset import Dataset, Example
from jaxmer.errors import JaxmerError
from jaxmer.experiments.learners.base import Context, Learner
from jaxmer.experiments.learners.fusion import ChordModel
from jaxmer.features import harmony
from jaxmer.inference import exports, members, pools
from jaxmer.music.emotions import DIMENSIONS
from jaxmer.reports import prediction_files
from jaxmer.reports import supervised as report
from jaxmer.reports.results import Results


def chord_valence(context: Context) -> list[Learner]:
    """`ChordValence`, after its baseline."""
    if context.whole and context.dataset.target.names != POLARITIES:
        raise JaxmerError(f"chord_valence needs the classes {' and '.join(POLARITIES)}")
    return [_MinorShare(context), ChordValence(context)]


class _MinorShare(ChordModel):
    name, title, is_baseline = "minor", "Share of minor chords", True

    def predict(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        minor = self.features(dataset)[rows, harmony.NAMES.index("minor")]
        return np.column_stack([minor, 1 - minor])


class ChordValence(ChordModel):
    """A logistic regression of written chords, whose export gives P(positive) - P(negative)."""

    title, against, tolerance = "Logistic regression", ("minor",), 1e-8

    @functools.cached_property
    def dataset(self) -> Dataset:
        """Nothing is tuned, so a refit also learns from the validation part."""
        dataset = self.context.dataset.having("chords")
        folds, refit = dataset.folds.copy(), slice(dataset.summary.folds, None)
        folds[refit] = np.where(folds[refit] == "", "", "train")
        return dataclasses.replace(dataset, folds=folds)

    def export(self, fold: int, out: storage.Place, results: Callable[[], Results] | None) -> None:
        weights, target = self.affine(fold), self.dataset.target
        towards = dict(zip(harmony.NAMES, weights[:, 1] - weights[:, 0], strict=False))
        card = report.card("chord_valence.md", results, self.dataset.summary, weights=towards)
        options = {"written_only": True, "valence": True}
        members.save_chords(out, target, weights, self.context.about, card, **options)


def sign_pool(context: Context) -> list[Learner]:
    """The inputs that `config.pool` names, each alone where it has a say, and then their pool."""
    if context.whole and any(
        target.kind != "multi_label" or not set(target.names) <= set(DIMENSIONS)
        for target, _ in context.whole.heads.values()
    ):
        raise JaxmerError("sign_pool needs multi_label data whose labels are valence and arousal")
    others = (_HeldOut(context, name) for name in ("audio", "chords") if context.config.pool[name])
    inputs = [_Words(context, "lyrics"), *others]
    rows = [each for each in inputs if not context.whole or each.has_a_say]
    return [*rows, PooledSigns(context, inputs)]


class _Input(Learner):
    """Valence and arousal `[examples, 2]` from a model that was trained elsewhere, or NaN."""

    is_baseline, features_file = True, "values"

    def __init__(self, context: Context, name: str) -> None:
        super().__init__(context)
        self.name, self.title, self.source = name, name.capitalize(), self.config.pool[name]

    @property
    def has_a_say(self) -> bool:
        """Whether it scores any example of this head."""
        own = (self.dataset.folds != "").any(0)
        return not np.isnan(self.features(self.dataset)[own]).all()

    def fingerprints(self) -> Mapping[str, str]:
        values = np.nan_to_num(self.features(self.dataset), nan=9).round(2)
        return {f"values of {self.name}": storage.digest(values.tolist())}

    def predict(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        return (1 + self.features(dataset)[rows][:, _columns(dataset)]) / 2


class _Words(_Input):
    inputs = ("lyrics",)

    def encode(self, dataset: Dataset) -> np.ndarray:
        found = exports.load_network(self.source).predict(dataset.column("text").tolist())
        return np.column_stack([found.valence, found.arousal]).astype(float)


class _HeldOut(_Input):
    """Another run's test predictions, of the signs or of `POLARITIES`, for the same songs."""

    def encode(self, dataset: Dataset) -> np.ndarray:
        def key(example: Example) -> tuple[str, str]:
            return example.song.rpartition("/")[2], example.artist

        file = storage.place(self.source)
        *_, found = prediction_files.read(file).values()
        values = 2 * found.outputs - 1
        if found.target.names == POLARITIES:
            values = np.column_stack([values[:, 1], np.full(len(values), np.nan)])
        elif (found.target.kind, found.target.names) != ("multi_label", DIMENSIONS):
            raise JaxmerError(f"{file} predicts neither polarity nor the signs of both values")
        examples = Dataset.from_json(storage.read_json(file.parent / "data.json")).examples
        keys = {example.id: key(example) for example in examples}
        known = {keys[name]: row for name, row in zip(found.ids, values, strict=True)}
        if not known.keys() & set(map(key, dataset.examples)):
            raise JaxmerError(f"{file} has none of this run's songs")
        return np.array([known.get(key(each), (np.nan, np.nan)) for each in dataset.examples])


class PooledSigns(Learner):
    """`pools.SignPool` of its parts, fitted on the labels of all heads."""

    name, title, exports_all_heads = "pool", "Pooled", True

    def __init__(self, context: Context, inputs: list[_Input]) -> None:
        super().__init__(context)
        self.parts, self.against = inputs, [each.name for each in inputs]

    def _opinions(self, dataset: Dataset, rows: np.ndarray) -> pools.Opinions:
        return {part.name: part.features(dataset)[rows] for part in self.parts}

    def rule(self, fold: int, parts: tuple[str, ...] = ("train", "validation")) -> pools.SignPool:
        """The weights that some parts of a fold give."""
        whole = self.context.whole
        signs = np.full((len(whole.examples), len(DIMENSIONS)), np.nan)
        for head in map(whole.head, whole.heads):
            own = np.flatnonzero(np.isin(head.folds[fold], parts))
            signs[own[:, None], _columns(head)] = head.labels[own]
        return pools.SignPool.fit(self._opinions(whole, np.arange(len(signs))), signs)

    def predict(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        return self._probabilities(self.rule(fold), dataset, rows)

    def held_out(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self.dataset.rows("validation", fold)
        return rows, self._probabilities(self.rule(fold, ("train",)), self.dataset, rows)

    def _probabilities(
        self, rule: pools.SignPool, dataset: Dataset, rows: np.ndarray
    ) -> np.ndarray:
        log_odds = rule.log_odds(self._opinions(dataset, rows))
        return np.asarray(scipy.special.expit(log_odds[:, _columns(dataset)]))

    def export(self, fold: int, out: storage.Place, results: Callable[[], Results] | None) -> None:
        rule, options = self.rule(fold), self.config.pool
        folders = {name: options.exports[name] for name in rule.weights}
        card = report.card("sign_pool.md", results, self.context.whole.summary, True, rule=rule)
        pools.save(out, folders, rule, self.context.about, card)


def _columns(dataset: Dataset) -> list[int]:
    return [DIMENSIONS.index(name) for name in dataset.target.names]
