"""The jitted trainer of every Flax model: Adam on a mesh, early stopping, and lazy tables."""

import concurrent.futures
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Array

from jaxmer.features.batches import Arrays, Feed, LazyRows, Sweep
from jaxmer.training import devices

Variables = dict[str, Any]
"""A module's `params` and any `batch_stats`; and for a model with one, its embedding `table`."""

State = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Objective:
    # Of the outputs and the batch.
    loss: Callable[[Mapping[str, Array], Mapping[str, Array]], Array]
    # Of all validation outputs and their examples' numbers. Its `score` decides when to stop.
    measure: Callable[[Arrays, np.ndarray], dict[str, float]]


@dataclasses.dataclass(frozen=True)
class Settings:
    learning_rate: optax.ScalarOrSchedule
    validate_every: int
    patience: int  # Validations without a better score before training stops.
    pretrained_rate: float = 1.0  # Scales the rate of the parameters under a module "pretrained".
    clip: float = 5.0  # Of the gradient's norm.
    steps_per_call: int = 10  # A signal is answered, and a save made, between calls.
    # Before each validation, batch statistics are set to their mean over this many training
    # batches. A running mean lags behind the weights when an epoch has few steps.
    calibration_batches: int = 0


SCHEDULES = ("constant", "cosine")


def schedule(kind: str, peak: float, steps: int) -> optax.ScalarOrSchedule:
    """A cosine rises for a twentieth of the steps, and ends at a hundredth of its peak."""
    if kind == "constant":
        return peak
    return optax.warmup_cosine_decay_schedule(peak / 100, peak, steps // 20, steps, peak / 100)


def infer(model: nn.Module, variables: Variables, batch: dict[str, Array]) -> Any:
    """A module sees no table, only the `rows` of it that the batch names, as `vectors`."""
    variables = dict(variables)
    if "table" in variables:
        batch = batch | {"vectors": variables.pop("table").at[batch["rows"]].get(mode="clip")}
    return model.apply(variables, batch, train=False)


@functools.cache
def _compiled(mesh: Mesh) -> Callable[..., Any]:
    return jax.jit(infer, static_argnums=0, out_shardings=devices.everywhere(mesh))


def predict(
    model: nn.Module, variables: Variables, batches: Sweep, mesh: Mesh | None = None
) -> tuple[Arrays, np.ndarray]:
    """The outputs for each example once, and the examples' numbers, in ascending order.

    Without a `mesh`, only this process's devices take part.
    """
    mesh = mesh or devices.mesh(batches.batch_size, local=True)
    variables = devices.replicate(variables, mesh)
    parts = []
    for batch in batches:
        made = _compiled(mesh)(model, variables, devices.shard(batch, mesh))
        made["examples"] = batch["examples"]
        parts.append({name: np.asarray(value)[batch["real"]] for name, value in made.items()})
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
    batch = {
        name: np.zeros(array.shape, np.float32) if isinstance(array, LazyRows) else array
        for name, array in batch.items()
    }
    if table is not None:
        batch = batch | {"vectors": np.zeros((len(batch["rows"]), table.shape[1]), np.float32)}
    variables = dict(jax.jit(functools.partial(model.init, train=False))(key, batch))
    return variables if table is None else variables | {"table": table}


class SupervisedTask:
    """A model and its data, as the training loop sees them.

    A table is updated by lazy Adam: a step reads and writes only the batch's rows, and their
    moments. The state keeps the variables that scored best on validation under `best`.
    """

    def __init__(
        self,
        model: nn.Module,
        start: Callable[[Array], Variables],
        objective: Objective,
        train: Feed,
        validation: Sweep,
        settings: Settings,
        *,
        seed: int,
    ) -> None:
        """`start` makes the first variables from a key. It is not called when a run resumes."""
        self._model, self._start, self._objective = model, start, objective
        self._settings, self.steps_per_call = settings, settings.steps_per_call
        self._train, self._validation, self._seed = train, validation, seed
        self._init_key, self._step_key = jax.random.split(jax.random.key(seed))
        self._mesh = devices.mesh(train.batch_size)
        everywhere = devices.everywhere(self._mesh)
        self._step = jax.jit(self._update, donate_argnums=0, out_shardings=everywhere)
        self._statistics = jax.jit(self._batch_statistics, out_shardings=everywhere)
        self._reader = concurrent.futures.ThreadPoolExecutor(1)
        self._ahead: dict[int, concurrent.futures.Future[dict[str, Array]]] = {}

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

    def _batch_statistics(self, variables: Variables, batch: dict[str, Array]) -> Any:
        rngs = {"dropout": self._step_key}
        return self._model.apply(variables, batch, train=True, rngs=rngs, mutable="batch_stats")[1]

    def _load(self, step: int) -> dict[str, Array]:
        return devices.shard(self._train.draw(self._seed, step), self._mesh)

    def _batch(self, step: int) -> dict[str, Array]:
        """Another thread reads the next step's batch while this one is computed."""
        batch = self._ahead[step].result() if step in self._ahead else self._load(step)
        self._ahead = {step + 1: self._reader.submit(self._load, step + 1)}
        return batch

    def _calibrated(self, variables: Variables) -> Variables:
        found = [
            jax.device_get(self._statistics(variables, self._load(step)))
            for step in range(self._settings.calibration_batches)
        ]
        return variables | jax.tree.map(lambda *x: np.mean(x, 0), *found) if found else variables

    def advance(self, state: State, start: int, count: int) -> tuple[State, dict[str, float]]:
        """Validates, and reports, only at multiples of `validate_every`: no call may cross one."""
        live = devices.replicate(state["live"], self._mesh)
        best, progress = state["best"], dict(state["progress"])
        losses = []
        for step in range(start, start + count):
            live, loss = self._step(live, self._batch(step), step)
            losses.append(loss)
        for loss in losses:
            progress.update(loss=progress["loss"] + float(loss), steps=progress["steps"] + 1)

        reported = {}
        if (start + count) % self._settings.validate_every == 0:
            variables = self._calibrated(live["variables"])
            measured = self._objective.measure(
                *predict(self._model, variables, self._validation, self._mesh)
            )
            reported = {f"validation/{name}": value for name, value in measured.items()}
            reported["train/loss"] = float(progress["loss"] / progress["steps"])
            progress.update(loss=0, steps=0, stale=progress["stale"] + 1)
            if measured["score"] > progress["best_score"]:
                best = jax.tree.map(np.array, variables)
                progress.update(best_score=measured["score"], best_step=start + count, stale=0)
        progress = {name: np.array(value, np.float64) for name, value in progress.items()}
        return {"live": live, "best": best, "progress": progress}, reported

    def evaluate(self, state: State) -> dict[str, float]:
        return {"best_step": float(state["progress"]["best_step"])}

    def finished(self, state: State) -> bool:
        return bool(state["progress"]["stale"] >= self._settings.patience)
