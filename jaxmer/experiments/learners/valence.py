"""Learners of valence and arousal from their signs: a probe of chords, and a pool of inputs."""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.special

from jaxmer import storage
from jaxmer.datasets.corpora.polarity import POLARITIES
from jaxmer.datasets.dataset import Dataset, Example
from jaxmer.datasets.splits import FITTED
from jaxmer.errors import JaxmerError
from jaxmer.experiments.learners.base import Context, Learner
from jaxmer.experiments.learners.fusion import ChordModel
from jaxmer.features import harmony
from jaxmer.inference import calibration, exports, members, moods, pools
from jaxmer.inference.calibration import Calibration
from jaxmer.music.emotions import DIMENSIONS, NEUTRAL_RADIUS
from jaxmer.music.songs import Segment, Song
from jaxmer.reports import cards, prediction_files

_MARGIN = 0.05  # How far outside the range of its lines a song's value must lie to count.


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
    """A logistic regression of written chords, whose export gives a valence."""

    title, against, tolerance = "Logistic regression", ("minor",), 1e-8

    @functools.cached_property
    def dataset(self) -> Dataset:
        """Nothing is tuned, so a refit also learns from the validation part."""
        dataset = self.context.dataset.only(self.present(self.context.dataset))
        folds, refit = dataset.folds.copy(), ~(self.context.whole.folds == "test").any(1)
        folds[refit] = np.where(folds[refit] == "", "", "train")
        return dataclasses.replace(dataset, folds=folds)

    def export(self, fold: int, out: storage.Place, results: cards.Scorer) -> None:
        weights, target = self.affine(fold), self.dataset.target
        towards = dict(zip(harmony.NAMES, weights[:, 1] - weights[:, 0], strict=False))
        card = cards.render("chord_valence.md", results, self.dataset.summary, weights=towards)
        members.save_chords(out, target, weights, self.context.about, card, valence=True)


def sign_pool(context: Context) -> list[Learner]:
    """The inputs that `config.pool` names, each alone where it has a say, and then their pool."""
    if context.whole and any(
        target.kind != "multi_label" or not set(target.names) <= set(DIMENSIONS)
        for target, _ in context.whole.heads.values()
    ):
        raise JaxmerError("sign_pool needs multi_label data whose labels are valence and arousal")
    words = _Words(context, "lyrics")
    others = [_HeldOut(context, name) for name in ("audio", "chords") if context.config.pool[name]]
    rows = [each for each in (words, *others) if not context.whole or each.has_a_say]
    return [*rows, PooledSigns(context, words, others)]


class _Input(Learner):
    """Valence and arousal `[examples, 2]` from a model that was trained elsewhere, or NaN."""

    is_baseline, features_file = True, "values"

    def __init__(self, context: Context, name: str) -> None:
        super().__init__(context)
        self.name, self.title, self.source = name, name.capitalize(), self.config.pool[name]

    @property
    def has_a_say(self) -> bool:
        """Whether it scores any example of this head."""
        return not np.isnan(self.features(self.dataset)[self.dataset.used]).all()

    def fingerprints(self) -> Mapping[str, str]:
        values = np.nan_to_num(self.features(self.dataset), nan=9).round(2)
        return {f"values of {self.name}": storage.digest(values.tolist())}

    def values(self, fold: int, dataset: Dataset, parts: Sequence[str] = FITTED) -> np.ndarray:
        """`[examples, 2]`, after any calibration on some parts of a fold."""
        return self.features(dataset)

    def predict(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        return moods.positive(self.values(fold, dataset)[rows][:, _columns(dataset)])


class _Words(_Input):
    """Its features, `[examples, rows, 4]`, are the `evidence` of each song and its lines."""

    inputs = ("lyrics",)

    def encode(self, dataset: Dataset) -> np.ndarray:
        texts = dataset.column("text").tolist()
        long = np.random.default_rng(0).permutation([n for n, x in enumerate(texts) if "\n" in x])
        lined = set(long[: self.config.pool.songs_with_lines])
        lines = (text.splitlines() if n in lined else [text] for n, text in enumerate(texts))
        songs = [Song("", tuple(map(Segment, each))) for each in lines]
        network = exports.load_network(self.source)
        each = map(calibration.evidence, network.score(songs, cache=True))
        rows = [x if len(song.lines) > 1 else x[:1] for song, x in zip(songs, each, strict=True)]
        return calibration.stacked(rows)

    def fitted(self, fold: int, parts: Sequence[str] = FITTED) -> Calibration:
        """The calibration that some parts of a fold give."""
        signs = _signs(self.context.whole, fold, parts)
        known = ~np.isnan(signs).all(1)
        return Calibration.fit(self.features(self.context.whole)[known], signs[known])

    def values(self, fold: int, dataset: Dataset, parts: Sequence[str] = FITTED) -> np.ndarray:
        return self.fitted(fold, parts).values(self.features(dataset)[:, 0])


class _HeldOut(_Input):
    """Another run's test predictions, of the signs or of `POLARITIES`, for the same songs."""

    def encode(self, dataset: Dataset) -> np.ndarray:
        def key(example: Example) -> tuple[str, str]:
            return example.song.rpartition("/")[2], example.artist

        file = storage.place(self.source)
        *_, found = prediction_files.read(file).values()
        values = 2 * found.outputs - 1
        if found.target.names == POLARITIES:
            valence = moods.from_log_odds(scipy.special.logit(found.outputs[:, 1]))
            values = np.column_stack([valence, np.full(len(values), np.nan)])
        elif (found.target.kind, found.target.names) != ("multi_label", DIMENSIONS):
            raise JaxmerError(f"{file} predicts neither polarity nor the signs of both values")
        examples = Dataset.from_json(storage.read_json(file.parent / "data.json")).examples
        keys = {example.id: key(example) for example in examples}
        known = {keys[name]: row for name, row in zip(found.ids, values, strict=True)}
        if not known.keys() & set(map(key, dataset.examples)):
            raise JaxmerError(f"{file} has none of this run's songs")
        return np.array([known.get(key(each), (np.nan, np.nan)) for each in dataset.examples])


class PooledSigns(Learner):
    """`pools.SignPool` of the calibrated words and other inputs, fitted on all heads' labels."""

    name, title, exports_all_heads = "pool", "Pooled", True

    def __init__(self, context: Context, words: _Words, others: Sequence[_Input]) -> None:
        super().__init__(context)
        self._words, self._inputs = words, [words, *others]
        self.parts, self.against = self._inputs, [each.name for each in self._inputs]

    def _opinions(self, fold: int, dataset: Dataset, parts: Sequence[str]) -> pools.Opinions:
        return {each.name: each.values(fold, dataset, parts) for each in self._inputs}

    def rule(self, fold: int, parts: Sequence[str] = FITTED) -> pools.SignPool:
        """The weights that some parts of a fold give, within `pool.words_of_arousal`."""
        whole, most = self.context.whole, self.config.pool.words_of_arousal
        fitted = pools.SignPool.fit(self._opinions(fold, whole, parts), _signs(whole, fold, parts))
        weights = {name: list(pair) for name, pair in fitted.weights.items()}
        if (sound := weights.get("audio", (0, 0))[1]) and most < 1:
            weights["lyrics"][1] = min(weights["lyrics"][1], round(sound * most / (1 - most), 4))
        return pools.SignPool(weights)

    def predict(
        self, fold: int, dataset: Dataset, rows: np.ndarray, parts: Sequence[str] = FITTED
    ) -> np.ndarray:
        values = self.rule(fold, parts).pool(self._opinions(fold, dataset, parts))
        return moods.positive(np.nan_to_num(values[rows][:, _columns(dataset)]))

    def held_out(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self.dataset.rows("validation", fold)
        return rows, self.predict(fold, self.dataset, rows, ("train",))

    def export(self, fold: int, out: storage.Place, results: cards.Scorer) -> None:
        rule, options, words = self.rule(fold), self.config.pool, self._words.fitted(fold)
        folders = {name: options.exports[name] for name in rule.weights}
        shown = {"rule": rule, "words": words, "most": options.words_of_arousal, "margin": _MARGIN}
        shown |= self._checks()
        card = cards.render("sign_pool.md", results, self.context.whole.summary, True, **shown)
        about = self.context.about | {"calibration": dataclasses.asdict(words)}
        pools.save(out, folders, rule, about, card)

    def _checks(self) -> dict[str, Any]:
        """For the card: how the inputs' scales agree, on each example in the fold that tests it."""
        whole, tested = self.context.whole, collections.defaultdict(list)
        for fold in range(whole.summary.folds):
            signs = _signs(whole, fold, ("test",))
            opinions = self._opinions(fold, whole, FITTED)
            lines = self._words.fitted(fold).values(self._words.features(whole)[:, 1:])
            found = {**opinions, "pooled": self.rule(fold).pool(opinions), "lines": lines}
            for name, values in found.items():
                tested[name].append(values[~np.isnan(signs).all(1)])
        return _measures({name: np.concatenate(parts) for name, parts in tested.items()})


def _measures(found: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The `spreads` of each input and of lines, and for `counts`, `[songs]` booleans by name."""
    words, lines, pooled = found["lyrics"], found["lines"], found["pooled"]
    sound = found.get("audio", np.full_like(words, np.nan))
    heard, lined = ~np.isnan(sound + words).any(1), ~np.isnan(lines).all((1, 2))
    low, high = (f(lines[lined], 1) if lined.any() else 0 for f in (np.nanmin, np.nanmax))
    strength = np.abs(sound[heard, 1])
    clear = strength >= (np.median(strength) if heard.any() else 0)
    counts = {
        "outside": ((words[lined] < low - _MARGIN) | (words[lined] > high + _MARGIN)).any(1),
        "reversed": (sound * pooled < 0)[heard, 1][clear],
        "neutral": np.hypot(*pooled[heard].T) < NEUTRAL_RADIUS,
    }
    scored = {
        "Words of songs": words[heard],
        "Words of lines": lines.reshape(-1, 2),
        "Sound": sound,
        "Chords": found.get("chords", sound[:0]),
        "Words and sound, pooled": pooled[heard],
    }
    spreads = {
        name: np.ma.masked_invalid(x).std(0).tolist() for name, x in scored.items() if len(x)
    }
    return {"counts": counts, "spreads": spreads}


def _signs(whole: Dataset, fold: int, parts: Sequence[str]) -> np.ndarray:
    """The labels `[examples, 2]` of all heads in some parts of a fold, with NaN elsewhere."""
    signs = np.full((len(whole.examples), len(DIMENSIONS)), np.nan)
    for head in map(whole.head, whole.heads):
        own = head.rows(parts, fold)
        signs[own[:, None], _columns(head)] = head.labels[own]
    return signs


def _columns(dataset: Dataset) -> list[int]:
    return [DIMENSIONS.index(name) for name in dataset.target.names]
