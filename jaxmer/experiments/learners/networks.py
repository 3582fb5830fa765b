"""Flax networks as learners, their ensemble, and the one place that builds a `Trainer`."""

import dataclasses
import functools
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from ml_collections import ConfigDict

from jaxmer.datasets.dataset import Dataset, is_labelled
from jaxmer.errors import JaxmerError
from jaxmer.experiments.learners.base import Context, Learner
from jaxmer.features.batches import Arrays, Batches, Inputs
from jaxmer.metrics import scores
from jaxmer.models import text
from jaxmer.reports import supervised as report
from jaxmer.reports.results import Results
from jaxmer.training import loop, objectives, optimisers, supervised
from jaxmer.training.objectives import Objective
from jaxmer.training.workdir import Stage

_BATCH, _PATIENCE = 32, 3  # Of a head on fixed vectors.

_ENSEMBLE_SIZE = 3

Scores = dict[str, float]


def trainer_stage(name: str, options: ConfigDict, *, steps: int, every: int, **task: Any) -> Stage:
    """A stage that trains a network.

    Args:
        name: The stage's name.
        options: What `optimisers.from_config` takes, and any `save_seconds` and `keep`.
        steps: The length of the learning rate's schedule. Training goes on to the next validation.
        every: The steps between validations.
        **task: The other attributes of `supervised.Trainer`.
    """
    optimiser = optimisers.from_config(options, steps)
    trainer = supervised.Trainer(optimiser=optimiser, validate_every=every, **task)
    saving = options.get("save_seconds", loop.Schedule.save_seconds), options.get("keep", 1)
    return Stage(name, trainer, loop.Schedule(steps + -steps % every, every, *saving))


class Network(Learner):
    """A learner whose heads share a trunk: one module gives the logits of all, side by side."""

    has_stages = multi_task = True

    @functools.cached_property
    def training_set(self) -> Dataset:
        """The examples of all heads that have its inputs."""
        return self.context.whole.only(self.present(self.context.whole))

    @functools.cached_property
    def columns(self) -> dict[str, slice]:
        """Where each head's logits lie among the module's."""
        heads = self.context.whole.heads
        return dict(zip(heads, objectives.columns([t for t, _ in heads.values()]), strict=True))

    @property
    def output_names(self) -> tuple[str, ...]:
        """A name for each of the module's logits."""
        return tuple(n for target, _ in self.context.whole.heads.values() for n in target.names)

    def _objectives(self, fold: int, name: str) -> list[Objective]:
        balance = self.config.train.class_weights
        return [
            objectives.fit(d.target, labels, balance=balance, name=name)
            for d in map(self.training_set.head, self.columns)
            for labels in [d.training_labels[d.rows("train", fold)]]
        ]

    def training_objective(self, fold: int) -> tuple[Objective, np.ndarray]:
        """What the module learns by, and every example's labels as that takes them."""
        found = self._objectives(fold, self.config.train.get("objective", ""))
        labels = [self.context.whole.head(name).training_labels for name in self.columns]
        if len(found) == 1:
            return found[0], labels[0]
        if any(each.ndim == 3 for each in labels):
            raise JaxmerError("a network cannot learn ratings over time beside other labels")
        return objectives.MultiTask.of(found, labels)

    def measure(
        self, fold: int, of_head: Callable[[Context, np.ndarray, np.ndarray, Objective], Scores]
    ) -> Callable[[np.ndarray, np.ndarray], Scores]:
        """Makes the function from validation rows and their logits to scores.

        `of_head` scores one head, from its context, rows, logits and objective. With several
        heads, each has its scores under its name, and `score` and `loss` are their means.
        """
        fitted = self._objectives(fold, self.config.train.get("objective", ""))

        def measure(rows: np.ndarray, logits: np.ndarray) -> Scores:
            found = {}
            for (name, head), objective in zip(self.context.heads.items(), fitted, strict=True):
                if (known := is_labelled(head.dataset.target, head.dataset.labels[rows])).any():
                    own = logits[known][..., self.columns[name]]
                    found[name] = of_head(head, rows[known], own, objective)
            if len(fitted) == 1:
                return found[self.context.head]
            means = {k: statistics.fmean(e[k] for e in found.values()) for k in ("score", "loss")}
            return means | {f"{n}/{k}": v for n, each in found.items() for k, v in each.items()}

        return measure

    def interpret(self, fold: int, logits: np.ndarray) -> np.ndarray:
        """This head's probabilities or values, from the module's logits."""
        return self.objective(fold).interpret(logits[..., self.columns[self.context.head]])

    def head_variables(self, fold: int, module: nn.Module, batch: Arrays) -> supervised.Variables:
        """The best weights, cut to fit a `module` that has this head's outputs alone."""
        variables, own = self.best(fold).variables, self.columns[self.context.head]
        if len(self.columns) == 1:
            return variables
        table = {name: variables[name] for name in variables.keys() & {"table"}}
        start = functools.partial(supervised.initialise, module)
        shapes = jax.eval_shape(lambda key: start(key, batch, table), jax.random.key(0))

        def cut(array: np.ndarray, like: jax.ShapeDtypeStruct) -> np.ndarray:
            sizes = zip(array.shape, like.shape, strict=True)
            return array[tuple(slice(None) if have == want else own for have, want in sizes)]

        return dict(jax.tree.map(cut, variables, shapes))


class Ensemble(Learner):
    """The mean output of the three best on validation, of the models named before it."""

    name, title, against = "ensemble", "Mean of the best three", ("tfidf",)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.parts = [row for row in context.learners if row.has_stages]

    def members(self, fold: int) -> list[Learner]:
        trained = {part: part.best(fold).best_score for part in self.parts if part.is_trained(fold)}
        return scores.ranked(trained)[:_ENSEMBLE_SIZE]

    def is_trained(self, fold: int) -> bool:
        trained = sum(part.is_trained(fold) for part in self.parts)
        return trained >= _ENSEMBLE_SIZE and not self.context.request.stage

    def predict(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        dataset = self.context.dataset if dataset is self.dataset else dataset  # To reuse outputs.
        outputs = [member.predict_for_all(fold, dataset, rows) for member in self.members(fold)]
        return np.asarray(np.mean(outputs, 0)[rows])

    def precedence(self, fold: int) -> None:
        return None

    def describe(self, results: Results, tested: Dataset, scored: Sequence[int]) -> Results:
        members = self.members(scored[0])
        names = [member.name for member in members]
        said = report.say("ensemble", names, members[0].title)
        return results.extended(findings=[said], extra={"ensemble": names})


@dataclasses.dataclass(frozen=True)
class HeadOnVectors:
    """One of the heads of `models.text`, on fixed vectors: for a few hundred examples."""

    head: nn.Module
    inputs: Inputs

    @property
    def module(self) -> text.TextModel:
        return text.TextModel(text.Given(), self.head)

    def batches(self, rows: np.ndarray, seed: int = 0) -> Batches:
        return Batches(self.inputs, rows, _BATCH, buckets=0, seed=seed)

    def stage(
        self,
        name: str,
        objective: Objective,
        labels: np.ndarray,
        rows: tuple[np.ndarray, np.ndarray],
        *,
        options: ConfigDict,
        seed: int,
        start: dict[str, Any] | None = None,
    ) -> Stage:
        """Trains the head, and stops by the validation loss.

        Args:
            name: The stage's name.
            objective: What the logits are to mean.
            labels: The label of every example of the inputs.
            rows: The examples to train on, and those to stop by.
            options: The most `epochs`, and what `optimisers.from_config` takes.
            seed: Of the first weights, the batches and dropout.
            start: Some first weights of the head.
        """
        train, validation = (self.batches(each, seed) for each in rows)
        first = {"params": {"head": start or {}}}
        return trainer_stage(
            name,
            options,
            steps=options.epochs * len(train),
            every=len(train),
            model=self.module,
            start=lambda key: supervised.initialise(self.module, key, train[0], first),
            loss=objective.loss(labels),
            measure=objective.measure(labels),
            train=train,
            validation=validation,
            patience=_PATIENCE,
            seed=seed,
        )

    def logits(self, variables: supervised.Variables, rows: np.ndarray) -> np.ndarray:
        """The logits of `rows`, which must be in ascending order."""
        outputs, _ = supervised.predict(self.module, variables, self.batches(rows))
        return np.asarray(outputs["logits"])
