"""Trains a recurrent attention head on fixed vectors: for folds with a few hundred examples."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from jaxmer.features.batches import Arrays, Batches, Inputs
from jaxmer.models import text
from jaxmer.training import loop, supervised
from jaxmer.training.workdir import Workdir

_BATCH, _PATIENCE = 32, 3


@dataclasses.dataclass(frozen=True)
class Head:
    workdir: Workdir
    head: text.AttentionHead
    inputs: Inputs

    @property
    def _model(self) -> text.TextModel:
        return text.TextModel(text.Given(), self.head)

    def train(
        self,
        stage: str,
        targets: np.ndarray,
        rows: tuple[np.ndarray, np.ndarray],
        *,
        balance: float,
        epochs: int,
        seed: int,
        start: dict[str, Any] | None = None,
    ) -> None:
        """`rows` are those to train on and to stop by. `start` holds weights of the head."""
        train, validation = (Batches(self.inputs, r, _BATCH, buckets=0, seed=seed) for r in rows)
        counts = np.bincount(targets[rows[0]], minlength=self.head.outputs).clip(1)
        weights = counts[targets] ** -float(balance)
        weights /= weights[rows[0]].mean()

        def losses(logits: Any, examples: Any) -> Array:
            truth, weight = (jnp.asarray(array)[examples] for array in (targets, weights))
            return weight * optax.softmax_cross_entropy_with_integer_labels(logits, truth)

        def measure(outputs: Arrays, examples: np.ndarray) -> dict[str, float]:
            loss = float(losses(outputs["logits"], examples).mean())
            return {"score": -loss, "loss": loss}

        def first(key: Array) -> supervised.Variables:
            variables = supervised.initialise(self._model, key, train[0], None)
            variables["params"]["head"].update(start or {})
            return variables

        objective = supervised.Objective(
            lambda out, batch: losses(out["logits"], batch["examples"]).mean(where=batch["real"]),
            measure,
        )
        options = supervised.Settings(1e-3, len(train), _PATIENCE)
        task = supervised.SupervisedTask(
            self._model, first, objective, train, validation, options, seed=seed
        )
        self.workdir.train(stage, task, loop.Schedule(epochs * len(train), len(train), keep=1))

    def logits(self, variables: supervised.Variables, rows: np.ndarray) -> np.ndarray:
        """For `rows` in ascending order."""
        batches = Batches(self.inputs, rows, _BATCH, buckets=0)
        return np.asarray(supervised.predict(self._model, variables, batches)[0]["logits"])
