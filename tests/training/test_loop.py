import resource
import shutil
import signal

import jax.numpy as jnp
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from jaxmer.errors import JaxmerError, Stopped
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


def test_one_flipped_bit_in_any_file_sets_the_checkpoint_aside(tmp_path, caplog):
    train(tmp_path / "whole", Adder(), 8, log_every=4, save_seconds=0)
    files = [p for p in (tmp_path / "whole/c/8").rglob("*") if p.is_file() and p.stat().st_size]
    for number, file in enumerate(files):
        copy = shutil.copytree(tmp_path / "whole", tmp_path / str(number))
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        (copy / file.relative_to(tmp_path / "whole")).write_bytes(content)
        with pytest.raises(JaxmerError, match="8: damaged checkpoint"):
            Checkpoints(copy / "c").restore(8)
    store = train(copy, task := Adder(), 8, log_every=4)
    assert (task.taken, store.restore()[1]["total"][0]) == ([4, 5, 6, 7], 28)
    assert (copy / "c/8.damaged").is_dir()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_and_stops(tmp_path, number):
    class Interrupted(Adder):
        def advance(self, state, start, count):
            if start == 4:
                signal.raise_signal(number)
            return super().advance(state, start, count)

    with pytest.raises(Stopped, match="saved at step 8"):
        train(tmp_path, Interrupted(), 50, log_every=100)
    assert train(tmp_path, Adder(), 10, log_every=100).restore()[1]["total"][0] == 45


def test_a_save_that_finds_no_room_leaves_the_earlier_ones_whole(tmp_path):
    store, state = Checkpoints(tmp_path), np.random.default_rng(0).random(50_000)
    store.save(1, state, [], keep=1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(JaxmerError, match="2: cannot save"):
            store.save(2, -state, [], keep=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    np.testing.assert_array_equal(store.restore()[1], state)


def test_half_precision_weights_are_saved(tmp_path):
    weights = np.array([1.5, -0.25, 300], jnp.bfloat16)
    Checkpoints(tmp_path).save(1, {"weights": weights}, [], keep=1)
    _, state, _ = Checkpoints(tmp_path).restore()
    np.testing.assert_array_equal(state["weights"], weights, strict=True)


def test_a_save_that_was_cut_short_does_not_count(tmp_path):
    store = train(tmp_path, Adder(), 8, log_every=4, save_seconds=0)
    shutil.rmtree(tmp_path / "c/8/record")
    assert store.steps == [4]
    assert train(tmp_path, Adder(), 8, log_every=4).restore()[1]["total"][0] == 28
