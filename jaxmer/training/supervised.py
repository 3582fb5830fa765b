"""The jitted trainer of every Flax model: Adam, early stopping, and tables updated by rows."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from jaxmer.features.batches import Arrays, Batches

Variables = dict[str, Any]
"""A module's `params` and any `batch_stats`; and for a model with one, its embedding `table`."""

State = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Objective:
    loss: Callable[
        [Mapping[str, Array], Mapping[str, Array]], Array
    ]  # Of the outputs and the batch.
    # Of all validation outputs and their examples' numbers. Its `score` decides when to stop.
    measure: Callable[[Arrays, np.ndarray], dict[str, float]]


@dataclasses.dataclass(frozen=True)
class Settings:
    learning_rate: optax.ScalarOrSchedule
    validate_every: int
    patience: int  # Validations without a better score before training stops.
    pretrained_rate: float = 1.0  # Scales the rate of the parameters under a module "pretrained".
    clip: float = 5.0  # Of the gradient's norm.


@functools.partial(jax.jit, static_argnums=0)
def _infer(model: nn.Module, variables: Variables, batch: dict[str, Array]) -> Any:
    """A module sees no table, only the `rows` of it that the batch names, as `vectors`."""
    variables = dict(variables)
    if "table" in variables:
        batch = batch | {"vectors": variables.pop("table").at[batch["rows"]].get(mode="clip")}
    return model.apply(variables, batch, train=False)


def predict(model: nn.Module, variables: Variables, batches: Batches) -> tuple[Arrays, np.ndarray]:
    """The outputs for each example once, and the examples' numbers, in ascending order."""
    variables = jax.device_put(variables)
    parts = [
        {
            name: np.asarray(value)[batch["real"]]
            for name, value in (
                _infer(model, variables, batch) | {"examples": batch["examples"]}
            ).items()
        }
        for batch in batches
    ]
    outputs = {}
    for name in parts[0]:
        arrays = [part[name] for part in parts]
        if arrays[0].ndim == 2:  # Outputs over time differ in length from bucket to bucket.
            width = max(array.shape[1] for array in arrays)
            arrays = [np.pad(array, ((0, 0), (0, width - array.shape[1]))) for array in arrays]
        outputs[name] = np.concatenate(arrays)
    examples = outputs.pop("examples")
    order = np.argsort(examples)
    return {name: array[order] for name, array in outputs.items()}, examples[order]


def initialise(model: nn.Module, key: Array, batch: Arrays, table: np.ndarray | None) -> Variables:
    if table is not None:
        batch = batch | {"vectors": np.zeros((len(batch["rows"]), table.shape[1]), np.float32)}
    variables = dict(jax.jit(functools.partial(model.init, train=False))(key, batch))
    return variables if table is None else variables | {"table": table}


class SupervisedTask:
    """A model and its data, as the training loop sees them.

    A table is updated by lazy Adam: a step reads and writes only the batch's rows, and their
    moments. The state keeps the variables that scored best on validation under `best`.
    """

    steps_per_call = 10

    def __init__(
        self,
        model: nn.Module,
        start: Callable[[Array], Variables],
        objective: Objective,
        train: Batches,
        validation: Batches,
        settings: Settings,
        *,
        seed: int,
    ) -> None:
        """`start` makes the first variables from a key. It is not called when a run resumes."""
        self._model, self._start, self._objective, self._settings = (
            model,
            start,
            objective,
            settings,
        )
        self._train, self._validation, self._seed = train, validation, seed
        self._init_key, self._step_key = jax.random.split(jax.random.key(seed))
        self._step = jax.jit(self._update, donate_argnums=0)

    def init(self) -> State:
        variables = jax.tree.map(jnp.array, self._start(self._init_key))
        learned = {name: variables[name] for name in ("params", "table") if name in variables}
        moments = {name: jax.tree.map(jnp.zeros_like, learned) for name in ("mu", "nu")}
        progress = {"best_score": -1e30, "best_step": 0, "stale": 0, "loss": 0.0, "steps": 0}
        return {
            "live": {"variables": variables, **moments},
            "best": jax.tree.map(np.array, variables),
            "progress": {name: np.array(value, np.float64) for name, value in progress.items()},
        }

    def _update(self, live: State, batch: dict[str, Array], step: Array) -> tuple[State, Array]:
        settings, variables = self._settings, live["variables"]

        def take(tree: dict[str, Any]) -> dict[str, Any]:
            rows = (
                {"table": tree["table"].at[batch["rows"]].get(mode="clip")}
                if "table" in tree
                else {}
            )
            return {"params": tree["params"], **rows}

        def put(tree: dict[str, Any], part: dict[str, Any]) -> dict[str, Any]:
            rows = (
                {"table": tree["table"].at[batch["rows"]].set(part["table"], mode="drop")}
                if "table" in tree
                else {}
            )
            return tree | part | rows

        def loss(learned: dict[str, Any]) -> tuple[Array, dict[str, Any]]:
            used = {name: value for name, value in (variables | learned).items() if name != "table"}
            inputs = batch | ({"vectors": learned["table"]} if "table" in learned else {})
            rngs = {"dropout": jax.random.fold_in(self._step_key, step)}
            outputs, statistics = self._model.apply(
                used, inputs, train=True, rngs=rngs, mutable=["batch_stats"]
            )
            return self._objective.loss(outputs, batch), dict(statistics)

        learned = take(variables)
        (value, statistics), gradient = jax.value_and_grad(loss, has_aux=True)(learned)
        gradient, _ = optax.clip_by_global_norm(settings.clip).update(gradient, optax.EmptyState())
        adam: Any = optax.ScaleByAdamState(step, take(live["mu"]), take(live["nu"]))
        direction, adam = optax.scale_by_adam().update(gradient, adam)
        rate = (
            settings.learning_rate(step)
            if callable(settings.learning_rate)
            else settings.learning_rate
        )

        def descend(path: Any, old: Array, change: Array) -> Array:
            scale = settings.pretrained_rate if "pretrained" in jax.tree_util.keystr(path) else 1
            return old - rate * scale * change

        variables = put(variables, jax.tree.map_with_path(descend, learned, direction)) | statistics
        return {
            "variables": variables,
            "mu": put(live["mu"], adam.mu),
            "nu": put(live["nu"], adam.nu),
        }, value

    def advance(self, state: State, start: int, count: int) -> tuple[State, dict[str, float]]:
        """Validates, and reports, only at multiples of `validate_every`: no call may cross one."""
        live, best, progress = jax.device_put(state["live"]), state["best"], dict(state["progress"])
        losses = []
        for step in range(start, start + count):
            epoch, place = divmod(step, len(self._train))
            order = np.random.default_rng([self._seed, epoch]).permutation(len(self._train))
            live, loss = self._step(live, self._train[order[place]], step)
            losses.append(loss)
        for loss in losses:
            progress.update(loss=progress["loss"] + float(loss), steps=progress["steps"] + 1)

        reported = {}
        if (start + count) % self._settings.validate_every == 0:
            measured = self._objective.measure(
                *predict(self._model, live["variables"], self._validation)
            )
            reported = {f"validation/{name}": value for name, value in measured.items()}
            reported["train/loss"] = float(progress["loss"] / progress["steps"])
            progress.update(loss=0, steps=0, stale=progress["stale"] + 1)
            if measured["score"] > progress["best_score"]:
                best = jax.tree.map(np.array, live["variables"])
                progress.update(best_score=measured["score"], best_step=start + count, stale=0)
        progress = {name: np.array(value, np.float64) for name, value in progress.items()}
        return {"live": live, "best": best, "progress": progress}, reported

    def evaluate(self, state: State) -> dict[str, float]:
        return {"best_step": float(state["progress"]["best_step"])}

    def finished(self, state: State) -> bool:
        return bool(state["progress"]["stale"] >= self._settings.patience)
