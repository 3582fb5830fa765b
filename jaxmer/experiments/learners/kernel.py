"""Kernel ridge heads on a frozen audio encoder."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
import optax
from sklearn.metrics import pairwise

from jaxmer import settings
from jaxmer.datasets import splits
from jaxmer.errors import JaxmerError
from jaxmer.experiments import audio_forms
from jaxmer.experiments.learners.audio import AudioProbe
from jaxmer.experiments.learners.base import Context
from jaxmer.features import degradations
from jaxmer.metrics.predictions import Target
from jaxmer.models import audio
from jaxmer.music.songs import CURVES, TARGETS
from jaxmer.progress import progress
from jaxmer.training import calibration, kernel_ridge, objectives, supervised
from jaxmer.training.kernel_ridge import Layer

_LIMITS = {
    "kernel.components": (1, 10_000),
    "kernel.gamma": (1e-6, 1e3),
    "kernel.codec_shrinkage": (0, 1e9),
    "kernel.codec_excerpts": (1, 100_000),
}


class Ridge(NamedTuple):
    """A kernel ridge regression on some training examples.

    Attributes:
        kernel: The dual coefficients, `[examples, outputs]`.
        held_out: Each example's outputs from the fit of a cross-validation that left it out.
    """

    kernel: np.ndarray
    bias: np.ndarray
    held_out: np.ndarray
    penalty: float

    @classmethod
    def joined(cls, ridges: Sequence["Ridge"]) -> "Ridge":
        """Their outputs side by side, with the penalty of the first."""
        kernel, bias, held_out = map(np.hstack, list(zip(*ridges, strict=True))[:3])
        return cls(kernel, bias, held_out, ridges[0].penalty)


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


def _pairs(context: Context, setting: str) -> list[tuple[str, float]]:
    """A setting that lists `name=number`, or numbers alone."""
    parts = [x.rpartition("=") for x in context.config[setting].split(",") if x.strip()]
    try:
        found = [(key.strip(), float(value)) for key, _, value in parts]
    except ValueError as error:
        raise JaxmerError(f"--config.{setting} has what is no number: {error}") from error
    if not all(0 <= value < np.inf for _, value in found):
        raise JaxmerError(f"--config.{setting} must have finite numbers, none below 0")
    return found


def kernel_heads(context: Context) -> list["KernelHead"]:
    """A `KernelHead` on each of `data.forms`."""
    return [KernelHead(context, form) for form in audio_forms.names(context.config.data)]


class KernelHead(AudioProbe):
    """Kernel ridge regression of a head's labels, calibrated by cross-validation.

    All heads share the projection.
    """

    def __init__(self, context: Context, form: str) -> None:
        super().__init__(context, form)
        self.name, self.options = f"kernel_{form}".removesuffix("_mixture"), self.config.kernel
        self.against, self.highlights = ["mfcc", form], []
        settings.require(self.config, _LIMITS)
        self.penalties = [value for _, value in _pairs(context, "kernel.penalties")]
        widths = [width for width, _ in _pairs(context, "kernel.blocks")]
        _pairs(context, "kernel.corpus_weights")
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

    def corpus_weights(self, setting: str) -> np.ndarray:
        """Each example's weight, by a setting that lists `CORPUS=WEIGHT`. The default is 1."""
        corpus = self.dataset.column("corpus")
        weights = np.ones(len(corpus))
        for name, weight in _pairs(self.context, setting):
            if name not in corpus:
                raise JaxmerError(f"--config.{setting}: the run has no corpus {name!r}")
            weights[corpus == name] = weight
        return weights

    def _targets(self, objective: objectives.Objective) -> tuple[np.ndarray, np.ndarray]:
        """Every example's `[examples, names]` regression targets, or NaN, and its weight."""
        dataset, target = self.dataset, self.dataset.target
        own, weights = dataset.used, self.corpus_weights("kernel.corpus_weights")
        targets = dataset.labels.astype(float)
        if isinstance(objective, objectives.Classes):
            one_hot = np.eye(len(target.names))[dataset.labels]
            targets = np.array(dataset.shares.get("", one_hot))
            weights[own] *= np.take(objective.weights, dataset.labels[own])
        if isinstance(objective, objectives.Regression):
            targets = (targets - objective.mean) / objective.deviation
        return np.where(own[:, None], targets, np.nan), weights

    def _codec_shifts(self) -> tuple[np.ndarray, np.ndarray]:
        """The clip of each degraded excerpt, and how far its features moved, `[copies, width]`."""
        whole, rng, shifts = self.context.whole, np.random.default_rng(0), []
        assert self.spec.cached_features
        encode, hop = self.spec.cached_features(self.network.setup), self.network.hop()
        clips = rng.permutation(np.flatnonzero(whole.present["audio"]))
        clips, (worst, *others) = clips[: self.options.codec_excerpts], degradations.SEVERE
        for number, clip in enumerate(progress(clips, "Codecs")):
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
        blocks = [(int(width), share) for width, share in _pairs(self.context, "kernel.blocks")]
        if blocks and sum(width for width, _ in blocks) != features.shape[1]:
            raise JaxmerError(f"--config.kernel.blocks must have {features.shape[1]} features")
        if options.codec_shrinkage:
            clips, shifts = self.context.shared((self.name, "shifts"), self._codec_shifts)
            shifts = shifts[np.isin(clips, rows)]
        return kernel_ridge.fit_projection(
            features, options.components, options.gamma, blocks, shifts, options.codec_shrinkage
        )

    # Learning.

    def projected(self, fold: int, rows: np.ndarray | None) -> tuple[np.ndarray, Layer, np.ndarray]:
        """The training rows of all heads, the projection that they give, and their projections.

        By default, they are all those outside the fold's test part.
        """
        whole = self.context.whole
        if rows is None:
            rows = whole.only(whole.present["audio"]).rows(splits.FITTED, fold)
        key = self.name, rows.tobytes(), str(self.options)
        layer = self.context.shared(key, lambda: self._projection(rows))
        return rows, layer, self.features(self.dataset)[rows] @ layer["kernel"] + layer["bias"]

    def regress(
        self, rows: np.ndarray, support: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> Ridge:
        """Fits `[rows, outputs]` targets with `[rows]` weights. A row of NaN takes no part."""
        used = np.flatnonzero(~np.isnan(targets).all(1))
        if not weights[used].any():
            raise JaxmerError("the corpora's weights leave a kernel head nothing to learn from")
        # A label that is not known takes the mean of those that are.
        targets = np.where(np.isnan(targets), np.nanmean(targets, 0), targets)
        groups = self.dataset.column("group")[rows][used]
        inner = splits.leave_each_out(splits.cyclic_folds(groups), used)
        fitted = kernel_ridge.KernelRidge(targets.shape[1], self.penalties).fit(
            pairwise.rbf_kernel(support, gamma=1), np.column_stack([targets, weights]), used, inner
        )
        held_out = np.zeros_like(targets)
        held_out[np.concatenate([each for _, each in inner])] = fitted.held_out
        return Ridge(fitted.model["kernel"], fitted.model["bias"], held_out, fitted.penalty)

    def regress_each(
        self, rows: np.ndarray, support: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> Ridge:
        """`regress` of each column alone, with its own column of `weights`."""
        ridges = [
            self.regress(rows, support, column[:, None], own)
            for column, own in zip(targets.T, weights.T, strict=True)
        ]
        return Ridge.joined(ridges)

    def _ridge(
        self, rows: np.ndarray, support: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> Ridge:
        """Where some ratings are missing, each learns from the rows that have it."""
        missing = np.isnan(targets)
        if self.dataset.target.is_regression and (missing != missing[:, :1]).any():
            return self.regress_each(rows, support, targets, ~missing * weights[:, None])
        return self.regress(rows, support, targets, weights)

    def fit(self, fold: int, rows: np.ndarray | None = None) -> KernelWeights:  # type: ignore[override]
        """Learns from some rows, as `projected` takes them."""
        objective = self.objective(fold)
        rows, projection, support = self.projected(fold, rows)
        targets, weights = (each[rows] for each in self._targets(objective))
        targets = np.where(np.isnan(targets).all(0), 0, targets)  # What no row has is its mean.
        ridge, own = (
            self._ridge(rows, support, targets, weights),
            np.isin(rows, self.dataset.rows(splits.FITTED, fold)),
        )
        known = np.where(np.isnan(targets), np.nanmean(targets, 0), targets)[own]
        scale, shift = _calibration(objective.target, ridge.held_out[own], known, weights[own])
        found = KernelWeights(
            projection,
            support,
            scale * ridge.kernel,
            scale * ridge.bias + shift,
            scale * ridge.held_out[own] + shift,
            np.array(ridge.penalty),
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
