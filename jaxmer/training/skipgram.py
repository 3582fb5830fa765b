"""Trains the skip-gram under `jax.pmap`, many steps a call."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from jaxmer.errors import JaxmerError
from jaxmer.models import pairs, skipgram
from jaxmer.models.pairs import Noise, Pairs
from jaxmer.models.skipgram import Bags, Table
from jaxmer.training import optimisers
from jaxmer.training.devices import sharing

REDUCTIONS = ("capped", "sum", "mean")
_PROBE_BLOCKS = 128  # The fixed sample on which a term's loss is measured.
_AXIS = "replicas"

State = Table | dict[str, Any]
"""Under plain SGD, the table. With any other optimiser, the `table` and the `optimiser`'s state."""


def table_of(state: State) -> Table:
    return state["table"] if isinstance(state, dict) else state


@dataclasses.dataclass(frozen=True)
class Settings:
    """The paper's, where it gives them."""

    dim: int = 200
    negatives: int = 64
    negative_weight: float = 1.0
    batch_size: int = 256
    blocks: int = 4  # The pairs of a block are of one term, and share their negatives.
    contexts: int = 4  # The pairs that a drawn centre gives.
    optimiser: str = "sgd"  # As `optimisers.build` takes it. Subwords learn only by plain SGD.
    learning_rate: float = 0.01
    schedule: str = "exponential_decay(transition_steps=10_000, decay_rate=0.98, staircase=True)"
    steps: int = 1  # The length of training, for a schedule that needs it.
    reduction: str = "capped"  # One of `REDUCTIONS`: how a row's gradients in a batch combine.
    row_limit: float = 4.0  # For "capped": see `skipgram.row_weights`.
    steps_per_call: int = 250

    def make_optimiser(self) -> optax.GradientTransformation:
        """It has no clipping, since `reduction` limits the steps."""
        return optimisers.build(
            self.optimiser, self.learning_rate, schedule=self.schedule, steps=self.steps, clip=0
        )


class SkipGramTask:
    """The skip-gram for some of the four terms, as the loop sees it.

    The terms share the batch's blocks in turn, so a one-term model fills all four, and each of its
    steps is as large, and draws as many negatives, as a step of the joint model.
    """

    def __init__(
        self,
        settings: Settings,
        terms: Sequence[str],
        splits: dict[str, Pairs],
        noise: Noise,
        *,
        seed: int,
        devices: Sequence[jax.Device] | None = None,
        subwords: tuple[Bags, np.ndarray] | None = None,
    ) -> None:
        """Prepares the task.

        Args:
            settings: The sizes and the learning rate.
            terms: Which of `pairs.TERMS` to learn.
            splits: The `train` pairs, and any others on which to measure the loss.
            noise: The distribution of the negatives.
            seed: The seed of the first vectors and of the batches.
            devices: Those that train; by default, as many as share a block evenly.
            subwords: Each token's bag of rows, and the rows to start from.
        """
        self._bags = subwords[0] if subwords else None
        self._start = subwords[1] if subwords else None
        self.steps_per_call = settings.steps_per_call
        self._settings, self._splits, self._noise = settings, splits, noise
        self._terms = [pairs.TERMS.index(term) for term in terms]
        self._init_key, self._step_key = jax.random.split(jax.random.key(seed))
        centres = settings.batch_size // settings.blocks // settings.contexts
        self._devices = tuple(devices or sharing(centres))
        self._block_terms = jnp.asarray(np.resize(self._terms, settings.blocks))
        self._weights = self._row_weights()

    def _row_weights(self) -> Array:
        settings, vocabulary = self._settings, len(self._noise.before)
        size = vocabulary + (vocabulary if self._start is None else len(self._start))
        if settings.reduction != "capped":
            return jnp.full(size, 1.0 if settings.reduction == "sum" else 1 / settings.batch_size)
        samples = self._draw(jax.random.key(0), 0)
        return skipgram.row_weights(samples, size, settings.row_limit, self._bags)

    def _draw(self, key: Array, start: int) -> pairs.Batch:
        return _draw_batches(
            self._settings, key, start, self._block_terms, self._splits["train"], self._noise
        )

    def init(self) -> State:
        if self._start is not None:
            return jnp.pad(self._start, ((0, len(self._noise.before)), (0, 0)))
        table = skipgram.init(self._init_key, len(self._noise.before), self._settings.dim)
        if self._settings.optimiser == "sgd":
            return table
        first = self._settings.make_optimiser().init({"table": table})
        if not optimisers.has_rows(first, table):
            raise JaxmerError(f"{self._settings.optimiser!r} cannot update a table row by row")
        return jax.tree.map(jnp.copy, {"table": table, "optimiser": optimisers.numbered(first)})

    def advance(self, state: State, start: int, count: int) -> tuple[State, dict[str, Array]]:
        """Takes `count` steps, at most `steps_per_call`. The old state is donated."""
        return _compile(self._settings, self._devices)(
            np.arange(sum(d.process_index == jax.process_index() for d in self._devices)),
            state,
            self._draw(self._step_key, start),
            start,
            count,
            self._weights,
            self._bags,
        )

    def finished(self, state: State) -> bool:
        return False

    def evaluate(self, state: State) -> dict[str, float]:
        """The mean loss a pair, for each split and term that has pairs."""
        weight = self._settings.negative_weight
        return {
            name: float(_mean_loss(table_of(state), batch, self._bags, weight))
            for name, batch in self._probes.items()
        }

    @functools.cached_property
    def _probes(self) -> dict[str, pairs.Batch]:
        return {
            f"{split}/{pairs.TERMS[term]}": _draw_probe(
                index, self._noise, term, self._settings.negatives
            )
            for split, index in self._splits.items()
            for term in self._terms
            if index.bounds[term + 1] > index.bounds[term]
        }


# Drawing is exact at any level of optimisation, and at the highest it takes seconds to compile.
@functools.partial(
    jax.jit, static_argnames="settings", compiler_options={"xla_backend_optimization_level": 1}
)
def _draw_batches(
    settings: Settings, key: Array, start: Array, terms: Array, index: Pairs, noise: Noise
) -> pairs.Batch:
    """One call's batches. Each depends on the key and its step alone, whatever the devices."""

    def draw(step: Array) -> pairs.Batch:
        size = settings.batch_size // settings.blocks
        return pairs.draw(
            jax.random.fold_in(key, step),
            index,
            noise,
            terms,
            size=size,
            negatives=settings.negatives,
            contexts=settings.contexts,
        )

    return jax.vmap(draw)(start + jnp.arange(settings.steps_per_call))


def _optimiser_step(
    settings: Settings, state: dict[str, Any], batch: pairs.Batch, weights: Array, axis: str | None
) -> dict[str, Any]:
    """A step of any optimiser, which reads and writes only the batch's rows."""
    optimiser, learned = settings.make_optimiser(), {"table": state["table"]}
    rows, gradient = skipgram.sparse_gradient(
        state["table"], batch, weights, axis, settings.negative_weight
    )
    try:
        learned, moments = optimisers.update(
            optimiser, learned, state["optimiser"], {"table": gradient}, rows
        )
    except TypeError as error:  # It asks for the loss, to search along a line.
        raise JaxmerError(f"{settings.optimiser!r} cannot update a table row by row") from error
    return learned | {"optimiser": moments}


@functools.cache
def _compile(
    settings: Settings, devices: tuple[jax.Device, ...]
) -> Callable[..., tuple[State, dict[str, Array]]]:
    schedule = optimisers.make_schedule(settings.schedule, settings.learning_rate, settings.steps)
    axis = _AXIS if len(devices) > 1 else None  # Alone, a collective is only a copy.

    def advance(
        _replica: Array,
        state: State,
        batches: pairs.Batch,
        start: Array,
        count: Array,
        weights: Array,
        bags: Bags | None,
    ) -> tuple[State, dict[str, Array]]:
        def step(i: Array, state: State) -> State:
            batch = jax.tree.map(lambda ids: ids[i], batches)
            if isinstance(state, dict):
                return _optimiser_step(settings, state, batch, weights, axis)
            rate, noise = jnp.asarray(schedule(start + i)), settings.negative_weight
            return skipgram.sgd_step(state, batch, rate, weights, axis, bags, noise)

        state = jax.lax.fori_loop(0, count, step, state)
        return state, {"learning_rate": jnp.asarray(schedule(start + count - 1))}

    # Across hosts pmap lays the table out anew in each call, and a donated one is lost on the way.
    donated = (1,) if len({device.process_index for device in devices}) == 1 else ()
    return jax.pmap(
        advance,
        _AXIS,
        in_axes=(0, *[None] * 6),
        out_axes=None,
        donate_argnums=donated,
        devices=devices,
    )


@functools.partial(
    jax.jit, static_argnames="negatives", compiler_options={"xla_backend_optimization_level": 0}
)
def _draw_probe(index: Pairs, noise: Noise, term: int, negatives: int) -> pairs.Batch:
    terms = jnp.full(_PROBE_BLOCKS, term)
    return pairs.draw(jax.random.key(0), index, noise, terms, size=64, negatives=negatives)


@functools.partial(jax.jit, static_argnames="negative_weight")
def _mean_loss(
    table: Table, batch: pairs.Batch, bags: Bags | None, negative_weight: float
) -> Array:
    """Takes one block at a time, since all of them may hold more rows than the table has."""
    blocks = jax.tree.map(lambda ids: ids[:, None], batch)
    return jax.lax.map(
        lambda block: skipgram.losses(table, block, bags, negative_weight), blocks
    ).mean()
