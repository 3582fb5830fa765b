"""The one training loop: resume, advance, log, stop on NaN, save."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import tensorboardX
import tqdm

from jaxmer.errors import JaxmerError
from jaxmer.log import logger
from jaxmer.training.checkpoints import Checkpoints, History


class Task(Protocol):
    """A model and its data. The state is a tree of arrays that holds all that resuming needs."""

    steps_per_call: int

    def init(self) -> Any: ...

    def advance(self, state: Any, start: int, count: int) -> tuple[Any, Mapping[str, Any]]:
        """Takes steps `start` to `start + count`. How a run is cut into calls must not matter."""

    def evaluate(self, state: Any) -> dict[str, float]: ...

    def finished(self, state: Any) -> bool:
        """Whether to stop early."""


@dataclasses.dataclass(frozen=True)
class Schedule:
    steps: int
    log_every: int
    save_seconds: float = 60.0
    keep: int = 3


def train(task: Task, schedule: Schedule, *, name: str, checkpoints: Path, events: Path) -> None:
    """Trains up to `schedule.steps`, from the latest checkpoint if there is one."""
    store = Checkpoints(checkpoints, keep=schedule.keep)
    if store.steps and store.steps[-1] >= schedule.steps:
        logger.info("%s: already trained for %s steps.", name, f"{store.steps[-1]:,}")
        return
    history: History
    step, state, history = store.restore() if store.steps else (0, task.init(), [])
    if task.finished(state):
        logger.info("%s: already stopped early, at step %s.", name, f"{step:,}")
        return
    logger.info("%s: training from step %s to %s.", name, f"{step:,}", f"{schedule.steps:,}")
    saved_at = time.monotonic()
    # Event files are named by the second. The suffix keeps a quick restart from overwriting one.
    writer = tensorboardX.SummaryWriter(
        str(events), purge_step=step + 1, filename_suffix=f".{step:010}"
    )
    with (
        contextlib.closing(writer),
        tqdm.tqdm(
            desc=name, initial=step, total=schedule.steps, unit="step", leave=False, disable=None
        ) as bar,
    ):
        last = False
        while not last:
            count = min(
                task.steps_per_call,
                schedule.steps - step,
                schedule.log_every - step % schedule.log_every,
            )
            state, reported = jax.block_until_ready(task.advance(state, step, count))
            step += count
            bar.update(count)
            last = step == schedule.steps or task.finished(state)
            if last or step % schedule.log_every == 0:
                metrics = {key: float(value) for key, value in reported.items()} | task.evaluate(
                    state
                )
                _stop_unless(all(map(math.isfinite, metrics.values())), name, step)
                bar.set_postfix(
                    {k: v for k, v in metrics.items() if k.startswith(("validation", "held_out"))}
                )
                history.append({"step": step, **metrics})
                for key, value in metrics.items():
                    writer.add_scalar(key, value, step)
            if last or time.monotonic() - saved_at >= schedule.save_seconds:
                _stop_unless(
                    all(jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(state)), name, step
                )
                store.save(step, state, history)
                saved_at = time.monotonic()


def _stop_unless(finite: bool, name: str, step: int) -> None:
    if not finite:
        raise JaxmerError(
            f"the stage {name!r} diverged: it reached NaN or infinity by step {step:,}, "
            "and that state was not saved. Start a new run with a lower learning rate"
        )
