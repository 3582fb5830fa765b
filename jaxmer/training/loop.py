"""The one training loop: resume, advance, log, stop on NaN or a signal, save."""

import contextlib
import dataclasses
import functools
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

import jax
import numpy as np

from jaxmer import storage
from jaxmer.errors import JaxmerError, Stopped
from jaxmer.log import logger
from jaxmer.progress import progress
from jaxmer.training import events as event_files
from jaxmer.training import hosts
from jaxmer.training.checkpoints import Checkpoint, Checkpoints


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
    log_every: int  # Steps between evaluations.
    save_seconds: float = 60.0
    keep: int = 3  # Checkpoints.


def train(
    task: Task,
    schedule: Schedule,
    *,
    name: str,
    checkpoints: storage.Place,
    events: storage.Place,
    before_saving: Callable[[], None] = lambda: None,
) -> None:
    """Trains up to `schedule.steps`, from the latest whole checkpoint if there is one.

    Args:
        task: The model and its data.
        schedule: How long to train, and how often to log and save.
        name: The stage's name, for messages.
        checkpoints: The folder of this stage's checkpoints.
        events: The folder of its TensorBoard files.
        before_saving: Called on the leader before each save, which it can prevent by raising.

    Raises:
        Stopped: SIGTERM or Ctrl-C came, and the state has been saved.
        JaxmerError: The state or a metric is no longer finite.
    """
    store = Checkpoints(checkpoints)
    step, state, history = _resume(store) or (0, task.init(), [])
    if step >= schedule.steps:
        logger.info("%s: already trained for %s steps.", name, f"{step:,}")
        return
    if task.finished(state):
        logger.info("%s: already stopped early, at step %s.", name, f"{step:,}")
        return

    def save(step: int, state: Any) -> None:
        state = jax.device_get(state)
        _stop_unless(all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)), name, step)
        before_saving()
        log.publish()
        store.save(step, state, history, keep=schedule.keep)

    saved_at, last = time.monotonic(), False
    with (
        _catching_signals() as signals,
        event_files.Log(events if hosts.is_leader() else None, step) as log,
        progress(
            None, name, schedule.steps, initial=step, unit="step", disable=not hosts.is_leader()
        ) as bar,
    ):
        logger.info("%s: training from step %s to %s.", name, f"{step:,}", f"{schedule.steps:,}")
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
                metrics = {k: float(v) for k, v in reported.items()} | task.evaluate(state)
                _stop_unless(all(map(math.isfinite, metrics.values())), name, step)
                shown = [k for k in metrics if k.startswith(("validation", "held_out"))]
                bar.set_postfix({k: metrics[k] for k in shown}, refresh=False)
                history.append({"step": step, **metrics})
                log.add(step, metrics)
            stop, due = hosts.any_host(
                [bool(signals), time.monotonic() - saved_at >= schedule.save_seconds]
            )
            if last or stop or due:
                hosts.on_leader(functools.partial(save, step, state))
                saved_at = time.monotonic()
            if stop:
                break
    if stop or hosts.any_host([bool(signals)])[0]:  # One may have come during the last save.
        raise Stopped(
            f"{name}: saved at step {step:,}. The same command goes on from there.",
            signals[0] if signals else signal.SIGTERM,
        )


def _resume(store: Checkpoints) -> Checkpoint | None:
    """The leader chooses the checkpoint, and the others read the same one."""
    found = None

    def choose() -> int | None:
        nonlocal found
        found = store.recover()
        return found[0] if found else None

    step = hosts.on_leader(choose)
    return found or (store.restore(step) if step else None)


@contextlib.contextmanager
def _catching_signals() -> Iterator[list[int]]:
    """Lists the SIGTERMs and Ctrl-Cs that arrive. A second Ctrl-C is not held back."""
    caught: list[int] = []

    def note(number: int, _frame: Any) -> None:
        if number == signal.SIGINT and number in caught:
            raise KeyboardInterrupt
        caught.append(number)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                stack.callback(signal.signal, number, signal.signal(number, note) or signal.SIG_DFL)
        yield caught


def _stop_unless(finite: bool, name: str, step: int) -> None:
    if not finite:
        raise JaxmerError(
            f"the stage {name!r} diverged: it reached NaN or infinity by step {step:,}, "
            "and that state was not saved. Start a new run with a lower learning rate"
        )
