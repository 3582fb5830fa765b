import jax.numpy as jnp
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from jaxmer.errors import JaxmerError
from jaxmer.training import loop
from jaxmer.training.checkpoints import Checkpoints


class Adder:
    """Adds up the numbers of its steps, and turns to NaN at `fails_at`."""

    steps_per_call = 4

    def __init__(self, fails_at=-1):
        self.fails_at, self.taken = fails_at, []

    def init(self):
        return {"total": jnp.zeros(2)}

    def advance(self, state, start, count):
        steps = range(start, start + count)
        self.taken += steps
        return {"total": state["total"] + (np.nan if self.fails_at in steps else sum(steps))}, {}

    def finished(self, state):
        return False

    def evaluate(self, state):
        return {"total": float(state["total"][0])}


def train(folder, task, steps, **schedule):
    loop.train(
        task,
        loop.Schedule(steps, **schedule),
        name="sum",
        checkpoints=folder / "c",
        events=folder / "e",
    )
    return Checkpoints(folder / "c")


def test_logs_saves_and_resumes(tmp_path):
    train(tmp_path, Adder(), 10, log_every=5)
    store = train(tmp_path, task := Adder(), 17, log_every=5, save_seconds=0, keep=2)
    assert task.taken == list(range(10, 17))
    assert store.steps == [15, 17]
    step, state, history = store.restore()
    assert (step, state["total"].tolist()) == (17, [136, 136])
    expected = [(5, 10), (10, 45), (15, 105), (17, 136)]
    assert [(entry["step"], entry["total"]) for entry in history] == expected
    events = EventAccumulator(str(tmp_path / "e")).Reload().Scalars("total")
    assert [(event.step, event.value) for event in events] == expected
    train(tmp_path, task := Adder(), 17, log_every=5)
    assert task.taken == []


@pytest.mark.parametrize("log_every", [4, 100])
def test_nan_stops_training_and_is_never_saved(tmp_path, log_every):
    with pytest.raises(JaxmerError, match=r"'sum' diverged.* step 12"):
        train(tmp_path, Adder(fails_at=9), 50, log_every=log_every, save_seconds=0)
    assert Checkpoints(tmp_path / "c").steps == [4, 8]


def test_damage_is_named(tmp_path):
    Checkpoints(tmp_path, keep=1).save(1, np.random.default_rng(0).random(5000), [])
    largest = max(
        (path for path in tmp_path.rglob("*") if path.is_file()),
        key=lambda path: path.stat().st_size,
    )
    content = bytearray(largest.read_bytes())
    content[len(content) // 2] ^= 1
    largest.write_bytes(content)
    with pytest.raises(JaxmerError, match="1: damaged checkpoint"):
        Checkpoints(tmp_path).restore()
