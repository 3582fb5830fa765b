"""Trains a head on fixed vectors: for folds with a few hundred examples."""

import dataclasses
from typing import Any

import flax.linen as nn
import numpy as np
from ml_collections import ConfigDict

from jaxmer.features.batches import Batches, Inputs
from jaxmer.models import text
from jaxmer.training import loop, objectives, optimisers, supervised
from jaxmer.training.workdir import Stage

_BATCH, _PATIENCE = 32, 3


@dataclasses.dataclass(frozen=True)
class HeadOnVectors:
    """One of the heads of `models.text`, on inputs that `text.Given` takes."""

    head: nn.Module
    inputs: Inputs

    @property
    def _model(self) -> text.TextModel:
        return text.TextModel(text.Given(), self.head)

    def stage(
        self,
        name: str,
        objective: objectives.Objective,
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
        train, validation = (Batches(self.inputs, r, _BATCH, buckets=0, seed=seed) for r in rows)
        first, steps = {"params": {"head": start or {}}}, options.epochs * len(train)
        trainer = supervised.Trainer(
            model=self._model,
            start=lambda key: supervised.initialise(self._model, key, train[0], first),
            loss=objective.loss(labels),
            measure=objective.measure(labels),
            train=train,
            validation=validation,
            optimiser=optimisers.from_config(options, steps),
            validate_every=len(train),
            patience=_PATIENCE,
            seed=seed,
        )
        return Stage(name, trainer, loop.Schedule(steps, len(train), keep=1))

    def logits(self, variables: supervised.Variables, rows: np.ndarray) -> np.ndarray:
        """The logits of `rows`, which must be in ascending order."""
        batches = Batches(self.inputs, rows, _BATCH, buckets=0)
        return np.asarray(supervised.predict(self._model, variables, batches)[0]["logits"])
