"""The jitted trainer of every Flax model: any optax optimiser on a mesh, with early stopping."""

import concurrent.futures
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import flax.traverse_util
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Array

from jaxmer.backend import full_precision, readers
from jaxmer.errors import JaxmerError
from jaxmer.features.batches import Arrays, Feed, LazyRows, Sweep
from jaxmer.migrations import workdirs as migrations
from jaxmer.training import devices, optimisers
from jaxmer.training.objectives import Loss, Measure

Variables = dict[str, Any]
"""A module's `params` and any `batch_stats`, `frozen` weights or embedding `table`."""

State = dict[str, Any]
"""`live` has the variables and the optimiser's state, `best` the variables that scored best on
validation, and `progress` the counts of early stopping."""


def _look_up(variables: Variables, batch: Mapping[str, Array]) -> tuple[Variables, Arrays]:
    """A module sees no table, only the `rows` of it that the batch names, as `vectors`."""
    variables, inputs = dict(variables), dict(batch)
    if "table" in variables:
        table = jnp.asarray(variables.pop("table"))
        inputs["vectors"] = table.at[batch["rows"]].get(mode="clip")
    return variables, inputs


@full_precision()
def infer(
    model: nn.Module, variables: Variables, batch: Mapping[str, Array], embedding: bool = False
) -> Any:
    """The module's outputs for one batch, without dropout. It is a pure function.

    With `embedding`, its `logits` are `[..., outputs + width]`. Each row is followed by the input
    of the last `nn.Dense` that has a row for each of them, or if there is none, by itself again.
    """
    inputs: list[Array] = []

    def record(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        if isinstance(context.module, nn.Dense) and context.method_name == "__call__":
            inputs.extend(args[:1])
        return call(*args, **kwargs)

    with nn.intercept_methods(record):
        outputs: Any = model.apply(*_look_up(variables, batch), train=False)
    if not embedding:
        return outputs
    logits = outputs["logits"]
    features = next((x for x in inputs[::-1] if x.shape[:-1] == logits.shape[:-1]), logits)
    return {"logits": jnp.concatenate([logits, features], -1, dtype=jnp.float32)}


@functools.cache
def _compiled(mesh: Mesh) -> Callable[..., Any]:
    return jax.jit(infer, static_argnums=(0, 3), out_shardings=devices.everywhere(mesh))


def predict(
    model: nn.Module,
    variables: Variables,
    batches: Sweep,
    mesh: Mesh | None = None,
    *,
    embedding: bool = False,
) -> tuple[Arrays, np.ndarray]:
    """The outputs for each example once, and the examples' numbers, in ascending order.

    Without a `mesh`, only this process's devices take part. `embedding` is that of `infer`.
    """
    mesh = mesh or devices.mesh(batches.batch_size, local=True)
    variables = devices.replicate(variables, mesh)
    parts = []
    for batch in batches:
        made = _compiled(mesh)(model, variables, devices.shard(batch, mesh), embedding)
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


def initialise(
    model: nn.Module, key: Array, batch: Arrays, *first_weights: Mapping[str, Any]
) -> Variables:
    """Random variables, with `first_weights` in their place wherever those trees have a leaf."""
    given: dict[tuple[str, ...], Any] = {}
    for tree in first_weights:
        given |= flax.traverse_util.flatten_dict(dict(tree))
    batch = {
        name: np.zeros(array.shape, np.float32) if isinstance(array, LazyRows) else array
        for name, array in batch.items()
    }
    if ("table",) in given:
        batch["vectors"] = np.zeros((len(batch["rows"]), given["table",].shape[1]), np.float32)
    random = flax.traverse_util.flatten_dict(
        jax.jit(functools.partial(model.init, train=False))(key, batch)
    )
    for path, value in given.items():
        fits = path in random and (random[path].shape == np.shape(value) or path[0] == "frozen")
        if path != ("table",) and not fits:
            raise JaxmerError(
                f"the model has no weight {'/'.join(path)} of shape {np.shape(value)}, "
                "which its first weights give"
            )
    return flax.traverse_util.unflatten_dict(random | given)


def _learned(variables: Variables) -> Variables:
    return {name: variables[name] for name in ("params", "table") if name in variables}


@dataclasses.dataclass(kw_only=True, eq=False)
class Trainer:
    """A model and its data, as the training loop sees them.

    Attributes:
        model: Called as `model(batch, train=...)`. It returns a dict of arrays.
        start: Makes the first variables from a key. It is not called when a run resumes.
        loss: What training lowers.
        measure: Scores the validation outputs. Its `score` picks the weights that are kept.
        train: The training batches.
        validation: The validation batches.
        optimiser: Any optax transformation, such as one of `optimisers.build`.
        validate_every: Steps between validations.
        patience: Validations without a better score before training stops.
        seed: Of the first weights, the batches and dropout.
        steps_per_call: A signal is answered, and a save made, between calls.
        calibration_batches: Before each validation, batch statistics are set to their mean over
            this many training batches. A running mean lags when an epoch has few steps.
        lazy_table: Whether a step reads and writes only the batch's rows of the embedding table
            and of their optimiser state. Otherwise every row moves, as any other parameter does.
    """

    model: nn.Module
    start: Callable[[Array], Variables]
    loss: Loss
    measure: Measure
    train: Feed
    validation: Sweep
    optimiser: optax.GradientTransformation
    validate_every: int
    patience: int
    seed: int
    steps_per_call: int = 10
    calibration_batches: int = 0
    lazy_table: bool = True

    def __post_init__(self) -> None:
        self._init_key, self._step_key = jax.random.split(jax.random.key(self.seed))
        self._mesh = devices.mesh(self.train.batch_size)
        everywhere = devices.everywhere(self._mesh)
        self._step = jax.jit(self._update, donate_argnums=0, out_shardings=everywhere)
        self._statistics = jax.jit(self._batch_statistics, out_shardings=everywhere)
        self._readers = 1 if jax.default_backend() == "cpu" else readers()
        self._reader = concurrent.futures.ThreadPoolExecutor(self._readers)
        self._ahead: dict[int, concurrent.futures.Future[dict[str, Array]]] = {}

    def init(self) -> State:
        variables = jax.tree.map(np.array, self.start(self._init_key))
        first = jax.jit(self.optimiser.init)(_learned(variables))
        lazy = self.lazy_table and "table" in variables
        if lazy and not optimisers.has_rows(first, variables["table"]):
            raise JaxmerError(
                "this optimiser cannot update a table row by row; "
                "add --config.train.lazy_table=False"
            )
        live = {"variables": variables, "optimiser": optimisers.numbered(first)}
        progress = {"best_score": -1e30, "best_step": 0, "stale": 0, "loss": 0.0, "steps": 0}
        return {
            "live": jax.tree.map(jnp.array, live),
            "best": variables,
            "progress": {name: np.array(value, np.float64) for name, value in progress.items()},
        }

    def _update(self, live: State, batch: dict[str, Array], step: Array) -> tuple[State, Array]:
        variables = live["variables"]
        learned = _learned(variables)
        rows = batch["rows"] if self.lazy_table and "table" in variables else None

        def loss(learned: Variables) -> tuple[Array, Variables]:
            if rows is not None:
                used, inputs = variables | learned, dict(batch)
                inputs["vectors"] = used.pop("table")
            else:
                used, inputs = _look_up(variables | learned, batch)
            rngs = {"dropout": jax.random.fold_in(self._step_key, step)}
            outputs, statistics = self.model.apply(
                used, inputs, train=True, rngs=rngs, mutable=["batch_stats"]
            )
            return self.loss(outputs, batch), dict(statistics)

        touched = optimisers.take_rows(learned, rows)
        (value, statistics), gradient = jax.value_and_grad(loss, has_aux=True)(touched)
        line_search = {"value": value, "grad": gradient, "value_fn": lambda x: loss(x)[0]}
        learned, moments = optimisers.update(
            self.optimiser, learned, live["optimiser"], gradient, rows, **line_search
        )
        return {"variables": variables | learned | statistics, "optimiser": moments}, value

    def _batch_statistics(self, variables: Variables, batch: dict[str, Array]) -> Any:
        rngs = {"dropout": self._step_key}
        used, inputs = _look_up(variables, batch)
        return self.model.apply(used, inputs, train=True, rngs=rngs, mutable="batch_stats")[1]

    def _load(self, step: int) -> dict[str, Array]:
        return devices.shard(self.train.draw(self.seed, step), self._mesh)

    def _batch(self, step: int) -> dict[str, Array]:
        """Other threads read the next steps' batches while this one is computed."""
        batch = self._ahead[step].result() if step in self._ahead else self._load(step)
        self._ahead = {
            later: self._ahead.get(later) or self._reader.submit(self._load, later)
            for later in range(step + 1, step + 1 + self._readers)
        }
        return batch

    def _calibrated(self, variables: Variables) -> Variables:
        found = [
            jax.device_get(self._statistics(variables, self._load(step)))
            for step in range(self.calibration_batches)
        ]
        return variables | jax.tree.map(lambda *x: np.mean(x, 0), *found) if found else variables

    def advance(self, state: State, start: int, count: int) -> tuple[State, dict[str, float]]:
        """Validates, and reports, only at multiples of `validate_every`: no call may cross one."""
        live = migrations.live_state(state["live"], self.optimiser.init, start)
        live = devices.replicate(live, self._mesh)
        best, progress = state["best"], dict(state["progress"])
        losses = []
        for step in range(start, start + count):
            live, loss = self._step(live, self._batch(step), step)
            losses.append(loss)
        for loss in losses:
            progress.update(loss=progress["loss"] + float(loss), steps=progress["steps"] + 1)

        reported = {}
        if (start + count) % self.validate_every == 0:
            variables = self._calibrated(live["variables"])
            measured = self.measure(*predict(self.model, variables, self.validation, self._mesh))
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
        return bool(state["progress"]["stale"] >= self.patience)
