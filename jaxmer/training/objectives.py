"""What a network's logits are trained to mean, for any input.

An objective gives the loss of each example, and turns logits into probabilities or values. Its
`Target` chooses the metrics. For another loss, subclass the usual objective of its kind, override
`losses`, and list it in `OBJECTIVES`.
"""

import abc
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import optax
import scipy.special
from jaxtyping import Array, Float

from jaxmer.errors import JaxmerError
from jaxmer.features.batches import Arrays
from jaxmer.metrics.predictions import Target

Loss = Callable[[Mapping[str, Array], Mapping[str, Array]], Array]
"""From a module's outputs and its batch to the number that training lowers."""

Measure = Callable[[Arrays, np.ndarray], dict[str, float]]
"""From all validation outputs and their examples' numbers to scores. `score` is to be raised."""


@dataclasses.dataclass(frozen=True)
class Objective(abc.ABC):
    """The fields of a subclass are JSON values, since an export stores them."""

    target: Target

    @classmethod
    @abc.abstractmethod
    def fit(cls, target: Target, labels: np.ndarray, balance: float) -> Self:
        """Takes class weights or scales from the training labels. See the function `fit`."""

    @abc.abstractmethod
    def losses(self, logits: Array, truth: Array) -> Float[Array, " batch"]:
        """Each example's loss."""

    @abc.abstractmethod
    def interpret(self, logits: np.ndarray) -> np.ndarray:
        """Probabilities, or values on the labels' own scale."""

    def exported_layer(self, kernel: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A dense layer to logits as it is exported, where ratings are on their own scale."""
        return kernel, bias

    def loss(self, labels: np.ndarray) -> Loss:
        """The trainer's loss, for batches whose `examples` are rows of `labels`."""

        def mean_loss(outputs: Mapping[str, Array], batch: Mapping[str, Array]) -> Array:
            truth = jnp.asarray(labels)[batch["examples"]]
            return self.losses(outputs["logits"], truth).mean(where=batch.get("real"))

        return mean_loss

    def measure(self, labels: np.ndarray) -> Measure:
        """Stops training by the validation loss, which is steadier than a score on few examples."""

        def by_loss(outputs: Arrays, examples: np.ndarray) -> dict[str, float]:
            loss = float(self.losses(outputs["logits"], jnp.asarray(labels[examples])).mean())
            return {"score": -loss, "loss": loss}

        return by_loss


def _known_mean(losses: Array, truth: Array) -> Array:
    """Each example's mean over the labels that are not NaN, or 0 if all are."""
    known, axes = ~jnp.isnan(truth), tuple(range(1, truth.ndim))
    return losses.sum(axes, where=known) / jnp.maximum(known.sum(axes), 1)


@dataclasses.dataclass(frozen=True)
class Classes(Objective):
    """One class an example: softmax cross-entropy, times the weight of the true class.

    The truth is `[batch]` classes, or `[batch, names]` soft labels.
    """

    weights: Sequence[float] = ()

    @classmethod
    def fit(cls, target: Target, labels: np.ndarray, balance: float) -> Self:
        shares = np.eye(len(target.names))[labels] if labels.ndim == 1 else labels
        weights = shares.sum(0).clip(1) ** -float(balance)
        return cls(target, tuple((weights / (shares @ weights).mean()).tolist()))

    def losses(self, logits: Array, truth: Array) -> Array:
        if truth.ndim == logits.ndim:
            return optax.softmax_cross_entropy(logits, truth * jnp.asarray(self.weights or 1.0))
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, truth)
        return losses * jnp.asarray(self.weights)[truth] if self.weights else losses

    def interpret(self, logits: np.ndarray) -> np.ndarray:
        return np.asarray(scipy.special.softmax(logits.astype(np.float64), axis=-1))


@dataclasses.dataclass(frozen=True)
class MultiLabel(Objective):
    """Any number of labels an example: binary cross-entropy of those that are not missing."""

    positive_weights: Sequence[float] = ()

    @classmethod
    def fit(cls, target: Target, labels: np.ndarray, balance: float) -> Self:
        odds = np.nansum(1 - labels, 0).clip(1) / np.nansum(labels, 0).clip(1)
        return cls(target, tuple((odds**balance).tolist()))

    def losses(self, logits: Array, truth: Array) -> Array:
        filled = jnp.nan_to_num(truth)
        weights = 1 + filled * (jnp.asarray(self.positive_weights or 1.0) - 1)
        return _known_mean(weights * optax.sigmoid_binary_cross_entropy(logits, filled), truth)

    def interpret(self, logits: np.ndarray) -> np.ndarray:
        return np.asarray(scipy.special.expit(logits.astype(np.float64)))


@dataclasses.dataclass(frozen=True)
class Regression(Objective):
    """The squared error of standardised values, `[batch, names]` or `[batch, frames, names]`."""

    mean: Sequence[float]
    deviation: Sequence[float]

    @classmethod
    def fit(cls, target: Target, labels: np.ndarray, balance: float) -> Self:
        values = labels.reshape(-1, len(target.names))
        values = np.where(np.isnan(values).all(0), 0, values)  # A column that nobody rated.
        deviation = np.maximum(np.nanstd(values, 0), 1e-6)
        return cls(target, tuple(np.nanmean(values, 0).tolist()), tuple(deviation.tolist()))

    def losses(self, logits: Array, truth: Array) -> Array:
        standard = (truth - jnp.asarray(self.mean)) / jnp.asarray(self.deviation)
        return _known_mean(optax.squared_error(logits, jnp.nan_to_num(standard)), truth)

    def interpret(self, logits: np.ndarray) -> np.ndarray:
        return np.asarray(self.mean + logits.astype(np.float64) * self.deviation)

    def exported_layer(self, kernel: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return kernel * self.deviation, self.interpret(bias)


def columns(targets: Sequence[Target]) -> list[slice]:
    """Where each target's logits lie when those of all stand side by side."""
    edges = itertools.accumulate((len(target.names) for target in targets), initial=0)
    return list(itertools.starmap(slice, itertools.pairwise(edges)))


@dataclasses.dataclass(frozen=True)
class MultiTask(Objective):
    """Hard parameter sharing (Caruana 1997): the sum of the losses of an example's heads.

    The heads' logits stand side by side, and so do their labels, with classes one-hot and NaN for
    what is unknown.

    Attributes:
        hard: For each head, whether it takes the numbers of classes.
    """

    heads: Sequence[Objective]
    hard: Sequence[bool]

    @classmethod
    def of(
        cls, heads: Sequence[Objective], labels: Sequence[np.ndarray]
    ) -> tuple[Self, np.ndarray]:
        """The objective, and the `[examples, logits]` labels that it takes."""
        blocks = [
            np.where(each[:, None] < 0, np.nan, np.eye(len(head.target.names))[each])
            if each.ndim == 1
            else each
            for head, each in zip(heads, labels, strict=True)
        ]
        names = [name for head in heads for name in head.target.names]
        hard = tuple(each.ndim == 1 for each in labels)
        return cls(Target("multi_label", names), tuple(heads), hard), np.hstack(blocks)

    @classmethod
    def fit(cls, target: Target, labels: np.ndarray, balance: float) -> Self:
        raise TypeError("fit each head's objective, and join them with MultiTask.of")

    def _by_head(self) -> Iterator[tuple[Objective, slice]]:
        return zip(self.heads, columns([head.target for head in self.heads]), strict=True)

    def losses(self, logits: Array, truth: Array) -> Array:
        total = jnp.zeros(len(truth))
        for (head, own), hard in zip(self._by_head(), self.hard, strict=True):
            labels, known = truth[:, own], ~jnp.isnan(truth[:, own]).all(1)
            labels = jnp.nan_to_num(labels) if head.target.kind == "classes" else labels
            losses = head.losses(logits[:, own], labels.argmax(1) if hard else labels)
            total += jnp.where(known, losses, 0)
        return total

    def interpret(self, logits: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [head.interpret(logits[..., own]) for head, own in self._by_head()], -1
        )


OBJECTIVES: dict[str, type[Objective]] = {
    "classes": Classes,
    "multi_label": MultiLabel,
    "regression": Regression,
    "frame_regression": Regression,
}
"""Each kind of target's usual objective is under that kind's name."""


def fit(target: Target, labels: np.ndarray, *, balance: float = 0.0, name: str = "") -> Objective:
    """The objective for these training labels.

    Args:
        target: The kind of label, and the names.
        labels: The training labels, as `Predictions.labels` holds them.
        balance: The power of inverse frequency by which classes are weighted, from 0 to 1.
        name: A key of `OBJECTIVES`. By default, the target's kind.
    """
    usual = OBJECTIVES[target.kind]
    fitting = [key for key, objective in OBJECTIVES.items() if issubclass(objective, usual)]
    if name and name not in fitting:
        raise JaxmerError(f"no objective {name!r} for these labels; known: {', '.join(fitting)}")
    return OBJECTIVES[name or target.kind].fit(target, labels, balance)


def to_json(objective: Objective) -> dict[str, Any]:
    """What an export needs to interpret logits: the fields of the target's usual objective."""
    usual = {field.name for field in dataclasses.fields(OBJECTIVES[objective.target.kind])}
    return {name: value for name, value in dataclasses.asdict(objective).items() if name in usual}


def from_json(record: Mapping[str, Any]) -> Objective:
    target = Target(**record["target"])
    fields = {name: tuple(value) for name, value in record.items() if name != "target"}
    return OBJECTIVES[target.kind](target, **fields)
