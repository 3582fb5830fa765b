"""The learners of the audio model that ships, whose heads make one `sound_network`.

Valence, arousal and the mood tags learn from all the corpora, and give the quadrants. The corpus of
ratings and that of clusters also get a plain `KernelHead` each.
"""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import scipy.special
from sklearn import linear_model

from jaxmer import settings, storage
from jaxmer.datasets import circumplex, corpora, splits
from jaxmer.datasets.corpora import polarity
from jaxmer.datasets.dataset import Dataset, to_nullable
from jaxmer.errors import JaxmerError
from jaxmer.experiments.learners.base import Context
from jaxmer.experiments.learners.kernel import KernelHead, KernelWeights, Ridge
from jaxmer.inference import exports
from jaxmer.metrics.predictions import Predictions, Target
from jaxmer.models import audio, musicnn, sound_network
from jaxmer.music.emotions import DIMENSIONS, QUADRANTS
from jaxmer.reports import cards
from jaxmer.reports.results import Results, Row, Scoreboard
from jaxmer.zoo.musicnn import published

_LIMITS = {
    "mood.tag_prior": (0.01, 0.99),
    "mood.teacher_share": (0, 10),
    "mood.least_music": (0, 1),
    "mood.stride": (1, 10),
}
_POOLED = 2 * (sum(musicnn.FILTERS["MSD"]) + 3 * 64)  # The features before musicnn's hidden layer.


def heads(context: Context) -> KernelHead:
    """The learner of one of the run's three heads; or across corpora, of its only one."""
    config = context.config
    encoder = config.model.name, config.model.weights, config.model.descriptors
    if encoder != ("musicnn", "MSD", True):
        raise JaxmerError("mood_model needs musicnn with the weights MSD, and the descriptors")
    if "mood" not in config:
        raise JaxmerError("mood_model needs the settings of configs/shipped/audio.py")
    settings.require(config, _LIMITS)
    teachers = config.mood.musicnn_tags
    if unknown := set(" ".join(teachers.values()).split()) - set(musicnn.MSD_TAGS):
        raise JaxmerError(f"--config.mood.musicnn_tags: musicnn has no tag {min(unknown)!r}")
    if config.data.cross_corpus:
        if context.whole and context.dataset.target != Target("regression", DIMENSIONS):
            raise JaxmerError("across corpora, mood_model needs valence and arousal")
        return MoodAxes(context, "mixture")
    if context.whole and len({_role(target) for target, _ in context.whole.heads.values()}) != 3:
        raise JaxmerError("mood_model needs heads of quadrants, of ratings and of five clusters")
    is_main = not context.whole or _role(context.dataset.target) == "quadrants"
    return (MoodModel if is_main else MoodHead)(context, "mixture")


class MoodAxes(KernelHead):
    """`MoodModel`'s regressions of valence and arousal, before they are calibrated."""

    def _ridge(
        self, rows: np.ndarray, support: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> Ridge:
        """A corpus of weight 0 counts if a fold has no other."""
        each = _axis_weights(self)[rows]
        each = np.where((each * ~np.isnan(targets)).any(0), each, 1)
        return self.regress_each(rows, support, targets, each)


def _axis_weights(head: KernelHead) -> np.ndarray:
    """`[examples, 2]`: each one's weight in the regression of valence, and in that of arousal."""
    return np.column_stack([head.corpus_weights(f"mood.{name}_weights") for name in DIMENSIONS])


class MoodHead(KernelHead):
    """A head of the mood model, which also scores the whole model on its own corpus."""

    exports_all_heads = True

    @functools.cached_property
    def heads(self) -> dict[str, "MoodHead"]:
        """The learners of "quadrants", "ratings" and "clusters"."""
        found = (row for head in self.context.heads.values() for row in head.learners)
        return {_role(row.dataset.target): row for row in found if isinstance(row, MoodHead)}

    # What it learns from.

    @functools.cached_property
    def values(self) -> np.ndarray:
        """`[examples, 2]`: the valence and arousal of any head's labels, from -1 to 1, or NaN."""
        if (stored := self.context.record.get("valence_arousal")) is not None:
            return np.array(stored, float)
        whole = self.context.whole
        known = polarity.adjectives_by_path() if "mirex_like" in whole.column("corpus") else {}
        found = np.array([known.get(path, (np.nan, np.nan)) for path in whole.column("path")])
        for head in map(whole.head, whole.heads):
            rows = np.flatnonzero(head.used)
            if _role(head.target) == "ratings":
                found[rows] = circumplex.rescaled(head.labels[rows], _scale(head), circumplex.SCALE)
            elif _role(head.target) == "quadrants":
                points = np.array([circumplex.POINTS[name] for name in head.target.names])
                found[rows] = points[head.labels[rows]]
        return found

    @functools.cached_property
    def mood_words(self) -> list[list[str]]:
        """Each example's mood words. Those of the ratings have none."""
        if (stored := self.context.record.get("mood_words")) is not None:
            return list(stored)
        known = polarity.mood_words_by_path()
        return [known.get(path, []) for path in self.dataset.column("path")]

    @functools.cached_property
    def tags(self) -> dict[str, np.ndarray]:
        """For each tag that occurs, `[examples]`: whether a clip has one of its source words.

        It is NaN throughout a corpus in which no clip has any.
        """
        corpus, found = self.dataset.column("corpus"), {}
        for tag, sources in self.config.mood.tags.items():
            has = np.array([not set(sources.split()).isdisjoint(each) for each in self.mood_words])
            if has.any():
                found[tag] = np.where(np.isin(corpus, corpus[has]), has, np.nan)
        return found

    def store(self) -> None:
        super().store()
        self.context.record["valence_arousal"] = to_nullable(self.values)
        self.context.record["mood_words"] = self.mood_words

    # The whole model.

    def joined(
        self, fold: int, weights: Mapping[str, KernelWeights] | None = None
    ) -> dict[str, Any]:
        """The variables of `sound_network.apply_heads`, by default from each head's stage."""
        weights = weights or {role: head.weights(fold) for role, head in self.heads.items()}
        main, ratings, clusters = (weights[role] for role in ("quadrants", "ratings", "clusters"))
        objective = self.heads["ratings"].objective(fold)
        kernel, bias = objective.exported_layer(ratings.kernel, ratings.bias)
        low, high = _scale(self.heads["ratings"].dataset)
        layers = {
            "projection": main.projection,
            sound_network.SUPPORT: main.support,
            "signs": {"kernel": main.kernel[:, :2], "bias": main.bias[:2]},
            "tags": {"kernel": main.kernel[:, 2:], "bias": main.bias[2:]},
            "clusters": {"kernel": clusters.kernel, "bias": clusters.bias},
            "ratings": {
                "kernel": kernel * 2 / (high - low),
                "bias": (bias - low) * 2 / (high - low) - 1,
            },
        }
        return jax.tree.map(lambda array: np.asarray(array, np.float32), layers)

    def outputs(self, variables: Mapping[str, Any], rows: np.ndarray) -> sound_network.Outputs:
        """All that the `joined` variables give for some of the run's own clips."""
        x = sound_network.dense(variables["projection"], self.features(self.dataset)[rows])
        return jax.device_get(jax.jit(sound_network.apply_heads)(variables, x))

    def scored(self, rows: np.ndarray, found: np.ndarray, folds: np.ndarray) -> Predictions:
        """Valence and arousal, against this head's ratings or else the signs of its labels."""
        ids, groups = (self.dataset.column(name)[rows] for name in ("id", "group"))
        if self.dataset.target.is_regression:
            labels, target = self.values[rows], Target("regression", DIMENSIONS)
        else:
            labels, target = polarity.signs(self.values[rows]), Target("multi_label", DIMENSIONS)
            found = (1 + found) / 2
        return Predictions(ids, groups, folds, labels, found, target)

    def describe(self, results: Results, tested: Dataset, scored: Sequence[int]) -> Results:
        """Adds the scoreboards of the valence, arousal and tags that `predict` gives."""
        results = super().describe(results, tested, scored)
        trained = all(head.is_trained(fold) for head in self.heads.values() for fold in scored)
        if tested.examples is not self.dataset.examples or not trained:
            return results
        tests = {fold: tested.rows("test", fold) for fold in scored}
        parts = [self.outputs(self.joined(fold), rows) for fold, rows in tests.items()]
        found = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
        rows = np.concatenate(list(tests.values()))
        named = np.concatenate([self.tested_in(fold, tested, own) for fold, own in tests.items()])
        values = self.scored(rows, found.valence_arousal, named)
        title = f"Valence and arousal of {len(rows):,} test clips"
        boards = [Scoreboard("values", title, {self.name: Row(self.title, values)})]
        labels = np.column_stack(list(self.tags.values()))[rows]
        if (known := (labels == 1).any(0)).any():
            target = Target("multi_label", np.array(list(self.tags))[known].tolist())
            tags = dataclasses.replace(
                values, labels=labels[:, known], outputs=found.tags[:, known], target=target
            )
            title = f"{known.sum()} mood tags of {len(rows):,} test clips"
            boards.append(Scoreboard("tags", title, {self.name: Row(self.title, tags)}))
        return dataclasses.replace(results, boards=[*results.boards, *boards])

    # Exporting.

    def frozen_variables(self) -> dict[str, Any]:
        """Those of musicnn, and of the music/speech classifier that `config.mood` names."""
        folder, model = self.config.mood.music_classifier, self.config.model
        classifier = exports.load_network(folder)
        if set(classifier.target.names) != set(sound_network.KINDS):
            raise JaxmerError(f"{folder} is no model of the corpus sound_kinds")
        if any(classifier.setup.options[key] != model[key] for key in ("weights", "descriptors")):
            raise JaxmerError(f"{folder} has another encoder; train configs/shipped/music.py again")
        order = list(map(classifier.target.names.index, sound_network.KINDS))
        layer = classifier.variables["params"][audio.HEAD]
        layer = {name: array[..., order] for name, array in layer.items()}
        return published([model.weights]) | {sound_network.MUSIC_CLASSIFIER: layer}

    def tag_slopes(self, found: sound_network.Outputs) -> np.ndarray:
        """`[tags, 2]`: the regression of the tags' log-odds on valence and arousal.

        `found` is for all clips. A pool moves the tags along these slopes, so that words count too.
        """
        rows = np.flatnonzero(list(map(bool, self.mood_words)))
        log_odds = scipy.special.logit(found.tags[rows].astype(float).clip(1e-6, 1 - 1e-6))
        line = linear_model.LinearRegression().fit(found.valence_arousal[rows], log_odds)
        return np.asarray(line.coef_, float)

    @property
    def export_record(self) -> dict[str, Any]:
        """What `SoundModel` reads in model.json."""
        options = {name: self.config.mood[name] for name in ("least_music", "stride")}
        return {"tags": list(self.tags), "ratings": self.heads["ratings"].context.head, **options}

    def export(self, fold: int, out: storage.Place, results: cards.Scorer) -> None:
        variables = self.frozen_variables() | self.joined(fold)
        notice, summary = self.spec.notice(self.network.setup), self.context.whole.summary
        text = cards.of_mood_model(results, summary, self.config.mood, list(self.tags), notice)
        found = self.outputs(variables, np.arange(len(self.mood_words)))
        record = {"model": "sound", "width": found.embedding.shape[1], **self.export_record}
        record["tag_slopes"] = self.tag_slopes(found).round(3).tolist()
        exports.write_weights(out, variables)
        exports.finish(out, self.context.about | record, text)


class MoodModel(MoodHead):
    """The head of quadrants, which are the products of two signs' probabilities.

    Its weights give the log-odds of a positive valence, of a positive arousal, and of each tag.
    Each is a logistic regression of ridge regressions' held-out outputs, and so is itself linear in
    the kernel.
    """

    def _tag_targets(self, rows: np.ndarray) -> np.ndarray:
        """`[rows, tags]`: the labels less their corpus's rate, and a share of musicnn's logits."""
        options, corpus = self.config.mood, self.dataset.column("corpus")[rows]
        targets = np.nan_to_num(np.column_stack(list(self.tags.values()))[rows])
        for name in np.unique(corpus):
            targets[corpus == name] -= targets[corpus == name].mean(0)
        has_words = np.array([bool(self.mood_words[row]) for row in rows])
        targets /= targets[has_words].std(0) + 1e-6
        kernel = published(["MSD"])["MSD"]["params"]["back_end"]["tags"]["kernel"]
        logits = self.features(self.dataset)[rows, _POOLED : _POOLED + len(kernel)] @ kernel
        for column, tag in zip(targets.T, self.tags, strict=True):
            if names := options.musicnn_tags.get(tag, "").split():
                teacher = logits[:, list(map(musicnn.MSD_TAGS.index, names))].mean(1)
                column += options.teacher_share * (teacher - teacher.mean()) / teacher.std()
        return np.where(has_words[:, None], targets, np.nan)

    def _at_prior(self, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Weights under which `mood.tag_prior` of each corpus has a tag. A positive's is 1."""
        corpus, prior = self.dataset.column("corpus")[rows], self.config.mood.tag_prior
        weights = (labels == 1).astype(float)
        for name in np.unique(corpus):
            positive, negative = ((corpus == name) & (labels == value) for value in (1, 0))
            weights[negative] = (1 - prior) / prior * positive.sum() / max(negative.sum(), 1)
        return weights

    def fit(self, fold: int, rows: np.ndarray | None = None) -> KernelWeights:  # type: ignore[override]
        rows, projection, support = self.projected(fold, rows)
        values, by_axis = self.values[rows], _axis_weights(self)[rows]
        by_tag = self.corpus_weights("mood.tag_weights")[rows]
        axes = self.regress_each(rows, support, values, by_axis)
        tags = self.regress(rows, support, self._tag_targets(rows), by_tag)
        kernel, bias, held_out, penalty = Ridge.joined([axes, tags])

        # Platt scaling of the signs. A tag's own regression is stacked with valence and arousal.
        mixing, shift = np.zeros((len(bias), len(bias))), np.zeros(len(bias))
        for at, axis in enumerate(values.T):
            weights = by_axis[:, at] * (np.abs(axis) > 0)
            mixing[[at], at], shift[at] = _logistic(held_out[:, [at]], axis > 0, weights)
        for at, labels in enumerate(self.tags.values(), 2):
            inputs, weights = [0, 1, at], self._at_prior(labels[rows], rows)
            mixing[inputs, at], shift[at] = _logistic(
                held_out[:, inputs], labels[rows] == 1, weights
            )

        own = np.isin(rows, self.dataset.rows(splits.FITTED, fold))
        found = KernelWeights(
            projection,
            support,
            kernel @ mixing,
            bias @ mixing + shift,
            self._quadrant_logits(held_out[own] @ mixing + shift),
            np.array(penalty),
        )
        return jax.tree.map(lambda array: np.asarray(array, np.float32), found)

    def _quadrant_logits(self, log_odds: np.ndarray) -> np.ndarray:
        order = list(map(list(QUADRANTS).index, self.dataset.target.names))
        return sound_network.quadrant_logits(log_odds[:, :2])[:, order]

    def predict(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        log_odds = self.weights(fold).logits(self.features(dataset)[rows])
        return np.asarray(scipy.special.softmax(self._quadrant_logits(log_odds), 1))


def _logistic(
    inputs: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """The coefficients and intercept of a logistic regression; zeros if it has only one class."""
    if len(set(truth[weights > 0])) < 2:
        return np.zeros(inputs.shape[1]), 0.0
    model = linear_model.LogisticRegression(C=100).fit(inputs, truth, weights)
    return model.coef_[0], model.intercept_[0]


def _role(target: Target) -> str:
    if target.names == DIMENSIONS:
        return "ratings"
    return "quadrants" if set(target.names) == set(QUADRANTS) else "clusters"


def _scale(head: Dataset) -> tuple[float, float]:
    """The ends of a head's ratings: those that its corpus states, or else those that occur."""
    corpus = corpora.CORPORA.get(head.column("corpus")[head.used][0])
    return (corpus and corpus.scale) or (np.nanmin(head.labels), np.nanmax(head.labels))
