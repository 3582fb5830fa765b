"""Kernel ridge heads on a frozen audio encoder, and the mood model that three of them make."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
import scipy.special
import tqdm
from sklearn.metrics import pairwise

from jaxmer import settings, storage
from jaxmer.datasets import corpora, splits
from jaxmer.datasets.corpora import polarity
from jaxmer.datasets.dataset import Dataset, to_plain
from jaxmer.errors import JaxmerError
from jaxmer.experiments import audio_forms
from jaxmer.experiments.learners.audio import AudioProbe
from jaxmer.experiments.learners.base import Context
from jaxmer.features import degradations
from jaxmer.inference import exports
from jaxmer.metrics.predictions import Predictions, Target
from jaxmer.models import audio, sound_network
from jaxmer.music.emotions import DIMENSIONS, QUADRANTS, SIGNS
from jaxmer.music.songs import CURVES, TARGETS
from jaxmer.reports import supervised as report
from jaxmer.reports.results import Results, Row, Scoreboard
from jaxmer.training import calibration, kernel_ridge, objectives, supervised
from jaxmer.training.kernel_ridge import Layer
from jaxmer.zoo import musicnn

_LIMITS = {
    "kernel.components": (1, 10_000),
    "kernel.gamma": (1e-6, 1e3),
    "kernel.codec_shrinkage": (0, 1e9),
    "kernel.codec_excerpts": (1, 100_000),
}
_SIGN_WIDTH = 0.08  # A value this near 0 is on its own side with a probability of 73%.


class KernelWeights(NamedTuple):
    """`probes.ProbeWeights` whose features are the RBF kernel of a projection.

    Attributes:
        projection: From the encoder's features.
        support: The projections of the training examples, `[examples, components]`.
        kernel: Their dual coefficients, `[examples, names]`.
    """

    projection: Layer
    support: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray
    held_out: np.ndarray
    penalty: np.ndarray

    def logits(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(audio.kernel_head(self._asdict(), features), np.float64)


def _pairs(context: Context, name: str) -> list[tuple[str, float]]:
    """A setting of `config.kernel` that lists `name=number`, or numbers alone."""
    parts = [x.rpartition("=") for x in context.config.kernel[name].split(",") if x.strip()]
    try:
        found = [(key.strip(), float(value)) for key, _, value in parts]
    except ValueError as error:
        raise JaxmerError(f"--config.kernel.{name} has what is no number: {error}") from error
    if not all(0 <= value < np.inf for _, value in found):
        raise JaxmerError(f"--config.kernel.{name} must have finite numbers, none below 0")
    return found


def kernel_heads(context: Context) -> list["KernelHead"]:
    """A `KernelHead` on each of `data.forms`."""
    return [KernelHead(context, form) for form in audio_forms.names(context.config.data)]


class KernelHead(AudioProbe):
    """Kernel ridge regression of a head's labels, calibrated by cross-validation.

    All heads share the projection. A head of quadrants, or of valence and arousal, can also learn
    from the other corpora's `values`, as `kernel.corpus_weights` says.
    """

    def __init__(self, context: Context, form: str) -> None:
        super().__init__(context, form)
        self.name, self.options = f"kernel_{form}".removesuffix("_mixture"), self.config.kernel
        self.against, self.highlights = ["mfcc", form], []
        settings.require(self.config, _LIMITS)
        self.penalties = [value for _, value in _pairs(context, "penalties")]
        widths = [width for width, _ in _pairs(context, "blocks")]
        _pairs(context, "corpus_weights")
        if min(self.penalties, default=0) <= 0 or not all(map(str.isdecimal, widths)):
            raise JaxmerError("--config.kernel needs penalties above 0, and blocks as WIDTH=SHARE")
        if not self.config.model.frozen or TARGETS.get(self.config.data.target) == CURVES:
            raise JaxmerError("a kernel head needs --config.model.frozen, and one label for a clip")
        if self.options.codec_shrinkage and self.spec.name != "musicnn":
            raise JaxmerError("--config.kernel.codec_shrinkage needs the model musicnn")

    @property
    def model_title(self) -> str:
        return f"Kernel ridge on {self.network.title}"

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
            rows = np.flatnonzero((head.folds != "").any(0))
            if head.target.names == DIMENSIONS:
                found[rows] = np.interp(head.labels[rows], _scale(head), (-1, 1))
            elif head.target.kind == "classes" and set(head.target.names) == set(QUADRANTS):
                found[rows] = _signs(head.target)[head.labels[rows]]
        return found

    def store(self) -> None:
        super().store()
        if len(self.context.heads) > 1:
            self.context.record["valence_arousal"] = to_plain(Target("regression"), self.values)

    def _targets(self, objective: objectives.Objective) -> tuple[np.ndarray, np.ndarray]:
        """Every example's `[examples, names]` regression targets, and its weight."""
        dataset, target, prefix = self.dataset, self.dataset.target, f"{self.context.head}/"
        own, corpus = (dataset.folds != "").any(0), dataset.column("corpus")
        weights = own.astype(float)
        for key, weight in _pairs(self.context, "corpus_weights"):
            head, _, name = key.rpartition("/")
            if head not in ("", *self.context.heads) or name not in corpus:
                raise JaxmerError(f"--config.kernel.corpus_weights: no HEAD/CORPUS is {key!r}")
            if key.startswith(prefix) or not head:
                weights[(corpus == name) & (own | bool(head))] = weight
        targets = dataset.labels.astype(float)
        if isinstance(objective, objectives.Classes):
            one_hot = np.eye(len(target.names))[dataset.labels]
            targets = np.array(dataset.shares.get("", one_hot))
            weights[own] *= np.take(objective.weights, dataset.labels[own])
        if (borrowed := ~own & (weights > 0)).any():
            targets[borrowed] = self._as_labels(self.values[borrowed])
        if isinstance(objective, objectives.Regression):
            targets = (targets - objective.mean) / objective.deviation
        return targets, weights

    def _as_labels(self, values: np.ndarray) -> np.ndarray:
        """Ratings on this head's scale, or the probabilities of its quadrants."""
        target = self.dataset.target
        if not np.isnan(values).any():
            if target.names == DIMENSIONS:
                return np.interp(values, (-1, 1), _scale(self.dataset))
            if set(target.names) == set(QUADRANTS):
                return scipy.special.expit(values[:, None] * _signs(target) / _SIGN_WIDTH).prod(2)
        raise JaxmerError(
            f"--config.kernel.corpus_weights: the head {self.context.head} cannot learn from "
            "another's labels; only quadrants, valence and arousal, and adjectives carry over"
        )

    def _codec_shifts(self) -> tuple[np.ndarray, np.ndarray]:
        """The clip of each degraded excerpt, and how far its features moved, `[copies, width]`."""
        whole, rng, shifts = self.context.whole, np.random.default_rng(0), []
        assert self.spec.cached_features
        encode, hop = self.spec.cached_features(self.network.setup), self.network.hop()
        clips = rng.permutation(np.flatnonzero(whole.present["audio"]))
        clips, (worst, *others) = clips[: self.options.codec_excerpts], degradations.SEVERE
        for number, clip in enumerate(tqdm.tqdm(clips, "Codecs", leave=False, disable=None)):
            key = whole.keys[self.form][clip]
            sound = whole.forms[self.form].mono(clip)
            excerpt = degradations.excerpt(sound, np.random.default_rng(list(key.encode())))
            plain = encode(f"{key} excerpt", excerpt.copy, hop)[1].mean(0)
            for name in (worst, others[number % len(others)]):
                read = functools.partial(degradations.degraded, excerpt, name)
                shifts.append(encode(f"{key} excerpt, {name}", read, hop)[1].mean(0) - plain)
        return clips.repeat(2), np.array(shifts)

    def _projection(self, rows: np.ndarray) -> Layer:
        options, features, shifts = self.options, self.features(self.dataset)[rows], None
        blocks = [(int(width), share) for width, share in _pairs(self.context, "blocks")]
        if blocks and sum(width for width, _ in blocks) != features.shape[1]:
            raise JaxmerError(f"--config.kernel.blocks must have {features.shape[1]} features")
        if options.codec_shrinkage:
            clips, shifts = self._shared("shifts", self._codec_shifts)
            shifts = shifts[np.isin(clips, rows)]
        return kernel_ridge.fit_projection(
            features, options.components, options.gamma, blocks, shifts, options.codec_shrinkage
        )

    def _shared(self, key: object, compute: Callable[[], Any]) -> Any:
        """What is the same for every head is computed once."""
        cache, key = self.context.cache, (self.name, key)
        return cache[key] if key in cache else cache.setdefault(key, compute())

    # Learning.

    def fit(self, fold: int, rows: np.ndarray | None = None) -> KernelWeights:  # type: ignore[override]
        """Learns from some rows of any head: by default, all outside the fold's test part."""
        whole, objective = self.context.whole, self.objective(fold)
        if rows is None:
            usable = np.isin(whole.folds[fold], ("train", "validation")) & whole.present["audio"]
            rows = np.flatnonzero(usable)
        projection = self._shared(
            (rows.tobytes(), str(self.options)), lambda: self._projection(rows)
        )
        support = self.features(self.dataset)[rows] @ projection["kernel"] + projection["bias"]
        targets, weights = (each[rows] for each in self._targets(objective))
        own = np.isin(rows, self._rows(fold))
        used = np.flatnonzero(own | (weights > 0))
        if not weights.any():
            raise JaxmerError("--config.kernel.corpus_weights leaves a head nothing to learn from")
        # A label that is not known takes the mean of those that are.
        targets = np.where(np.isnan(targets), np.nanmean(targets[used], 0), targets)
        inner = splits.leave_each_out(splits.cyclic_folds(whole.column("group")[rows][used]), used)
        fitted = kernel_ridge.KernelRidge(targets.shape[1], self.penalties).fit(
            pairwise.rbf_kernel(support, gamma=1), np.column_stack([targets, weights]), used, inner
        )
        held_out = np.zeros_like(targets)
        held_out[np.concatenate([each for _, each in inner])] = fitted.held_out
        scale, shift = _calibration(objective.target, held_out[used], targets[used], weights[used])
        found = KernelWeights(
            projection,
            support,
            scale * fitted.model["kernel"],
            scale * fitted.model["bias"] + shift,
            scale * held_out[own] + shift,
            np.array(fitted.penalty),
        )
        return jax.tree.map(lambda array: np.asarray(array, np.float32), found)

    def weights(self, fold: int) -> KernelWeights:  # type: ignore[override]
        return KernelWeights(**self.best(fold).variables)

    def precedence(self, fold: int) -> float:
        """A run that has a linear probe too was given this head for its export."""
        return 1.0

    def variables(self, fold: int) -> supervised.Variables:
        head = self.weights(fold)._asdict()
        del head["held_out"], head["penalty"]
        variables = self.network.first_variables(jax.random.key(self.config.seed))
        return {**variables, audio.KERNEL_HEAD: head}


def _calibration(
    target: Target, held_out: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The scales and shifts that turn regressed probabilities into logits. Ratings stay."""
    width, is_classes = len(target.names), target.kind == "classes"
    if target.is_regression:
        return np.ones(width), np.zeros(width)

    def loss(logits: jax.Array) -> jax.Array:
        entropy = optax.softmax_cross_entropy if is_classes else optax.sigmoid_binary_cross_entropy
        return weights @ entropy(logits, targets).reshape(len(weights), -1).mean(1) / weights.sum()

    # It starts from the tangent of the logit at a half.
    scale, shift = calibration.fit(4 * held_out - 2, loss, [0] * width)
    return 4 * scale, shift - 2 * scale


def _signs(target: Target) -> np.ndarray:
    return np.array([SIGNS[list(QUADRANTS).index(name)] for name in target.names])


def _scale(head: Dataset) -> tuple[float, float]:
    """The ends of a head's ratings: those that its corpus states, or else those that occur."""
    corpus = corpora.CORPORA.get(head.column("corpus")[(head.folds != "").any(0)][0])
    return (corpus and corpus.scale) or (np.nanmin(head.labels), np.nanmax(head.labels))


class MoodModel(KernelHead):
    """The heads of quadrants, ratings and clusters as one `sound_network`, as `small` has it."""

    exports_all_heads = True

    def __init__(self, context: Context) -> None:
        super().__init__(context, "mixture")
        model = self.config.model
        if (model.name, model.weights, model.descriptors) != ("musicnn", "MSD,MTT", True):
            raise JaxmerError("mood_model needs musicnn with both its weights, and the descriptors")
        if (
            context.whole
            and len({_role(target) for target, _ in context.whole.heads.values()}) != 3
        ):
            raise JaxmerError(
                "mood_model needs heads of quadrants, of ratings and of five clusters"
            )

    @functools.cached_property
    def heads(self) -> dict[str, KernelHead]:
        """By its name in `sound_network`, the learner of each head."""
        found = (row for head in self.context.heads.values() for row in head.learners)
        return {_role(row.dataset.target): row for row in found if isinstance(row, MoodModel)}

    def joined(
        self, fold: int, weights: Mapping[str, KernelWeights] | None = None
    ) -> dict[str, Any]:
        """The variables of `sound_network.apply_heads`, by default from each head's stage."""
        weights = weights or {role: head.weights(fold) for role, head in self.heads.items()}
        layers = {role: {"kernel": w.kernel, "bias": w.bias} for role, w in weights.items()}
        order = list(map(self.heads["quadrants"].dataset.target.names.index, QUADRANTS))
        layers["quadrants"] = {name: x[..., order] for name, x in layers["quadrants"].items()}
        ratings, objective = self.heads["ratings"], self.heads["ratings"].objective(fold)
        assert isinstance(objective, objectives.Regression)
        low, high = _scale(ratings.dataset)
        layers["ratings"] = {
            "kernel": weights["ratings"].kernel * objective.deviation * 2 / (high - low),
            "bias": (objective.interpret(weights["ratings"].bias) - low) * 2 / (high - low) - 1,
        }
        share, corners = self.config.mood.corner_share, self.config.mood.corner * np.array(SIGNS)
        position = np.vstack([(1 - share) * np.eye(2), share * corners])
        layers["position"] = {"kernel": position, "bias": np.zeros(2)}
        shared = {
            "projection": weights["ratings"].projection,
            sound_network.SUPPORT: weights["ratings"].support,
        }
        return jax.tree.map(lambda array: np.asarray(array, np.float32), layers | shared)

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
        """Adds the scoreboard of the one valence and arousal that `predict` gives."""
        results = super().describe(results, tested, scored)
        trained = all(head.is_trained(fold) for head in self.heads.values() for fold in scored)
        if tested.examples is not self.dataset.examples or not trained:
            return results
        tests = {fold: tested.rows("test", fold) for fold in scored}
        found = [self.outputs(self.joined(f), rows).valence_arousal for f, rows in tests.items()]
        rows = np.concatenate(list(tests.values()))
        row = Row(self.title, self.scored(rows, np.concatenate(found), tested.tested_in[rows]))
        title = f"Valence and arousal of {len(rows):,} test clips"
        board = Scoreboard("values", title, {self.name: row})
        return dataclasses.replace(results, boards=[*results.boards, board])

    def frozen_variables(self) -> dict[str, Any]:
        """Those of musicnn, and of the music/speech classifier that `config.mood` names."""
        options = self.config.mood
        classifier = exports.load_network(options.music_classifier)
        if set(classifier.target.names) != set(sound_network.KINDS):
            raise JaxmerError(f"{options.music_classifier} is no model of the corpus sound_kinds")
        order = list(map(classifier.target.names.index, sound_network.KINDS))
        layer = classifier.variables["params"][audio.HEAD]
        layer = {name: array[..., order] for name, array in layer.items()}
        return musicnn.published() | {sound_network.MUSIC_CLASSIFIER: layer}

    def export(self, fold: int, out: storage.Place, results: Callable[[], Results] | None) -> None:
        variables, options = self.frozen_variables() | self.joined(fold), self.config.mood
        card = report.card(
            "mood_model.md",
            results,
            self.context.whole.summary,
            True,
            model=self,
            sound_kinds=corpora.get("sound_kinds"),
        )
        width = self.outputs(variables, np.zeros(1, int)).embedding.shape[1]
        record = {"model": "sound", "width": width, "least_music": options.least_music}
        exports.write_weights(out, variables)
        exports.finish(out, self.context.about | record, card)


def _role(target: Target) -> str:
    if target.names == DIMENSIONS:
        return "ratings"
    return "quadrants" if set(target.names) == set(QUADRANTS) else "clusters"
