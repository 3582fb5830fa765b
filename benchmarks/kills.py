"""Kills training at random moments, and checks that the same command then ends with the same bits.

    python -m benchmarks.kills [JOB...] [--kills=300] [--seed=0]

The jobs take turns, and save after every few steps. Every third kill falls inside a save, and the
others at any time. The runs end before the report, which would take most of the kills. The exit
status is 1 if any run differs.
"""

import contextlib
import dataclasses
import importlib
import json
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from absl import app, flags

from benchmarks import tiny_jobs
from jaxmer import main as command_line
from jaxmer.training.checkpoints import Checkpoints

_KILLS = flags.DEFINE_integer("kills", 300, "Runs to kill, once each.", lower_bound=1)
_SEED = flags.DEFINE_integer("seed", 0, "The seed of the moments.")
_FORK = multiprocessing.get_context("fork")  # The child need not import anything.


class _Run:
    """A job that has been started in a process of its own, which tells when it saves."""

    def __init__(self, args: list[str], workdir: Path) -> None:
        self._workdir, self._began = workdir, time.monotonic()
        self._saves_begun, self._saves_ended = (_FORK.RawValue("i", 0) for _ in range(2))
        self._saving_seconds = _FORK.RawValue("d", 0)
        self._process = _FORK.Process(target=self._train, args=([*args, f"--workdir={workdir}"],))
        self._process.start()

    def _train(self, args: list[str]) -> None:
        save = Checkpoints.save

        def counted_save(*args: Any, **kwargs: Any) -> None:
            self._saves_begun.value += 1
            began = time.monotonic()
            save(*args, **kwargs)
            self._saving_seconds.value += time.monotonic() - began
            self._saves_ended.value += 1

        with (
            self._workdir.with_suffix(".log").open("w", buffering=1) as log,
            contextlib.redirect_stderr(log),
            mock.patch.object(Checkpoints, "save", counted_save),
            mock.patch("jaxmer.experiments.runner.evaluate", side_effect=lambda _: os._exit(0)),
        ):
            os._exit(command_line.main(args))

    def kill(self, delay: float, saves: int = 0) -> bool:
        """Kills it `delay` seconds after that many saves have begun, unless it has ended."""
        while self._saves_begun.value < saves and self._process.is_alive():
            time.sleep(0.005)
        self._process.join(delay)
        self._process.kill()
        self._process.join()
        return self._process.exitcode != 0

    @property
    def is_saving(self) -> bool:
        return self._saves_begun.value > self._saves_ended.value

    def finish(self) -> "_Ending":
        self._process.join()
        if self._process.exitcode:
            print(self._workdir.with_suffix(".log").read_text(), file=sys.stderr)
            return _Ending({})
        stages = {}
        for stage in (self._workdir / "checkpoints").iterdir():
            last = max(stage.glob("*/record/metadata"), key=lambda path: int(path.parts[-3]))
            record = json.loads(last.read_text())
            stages[stage.name] = last.parts[-3], record["sha256"], record["history"]
        seconds = time.monotonic() - self._began
        return _Ending(stages, seconds, self._saves_ended.value, self._saving_seconds.value)


@dataclasses.dataclass(frozen=True)
class _Ending:
    """`stages` has each one's last step, the checksum of its state, and its history."""

    stages: dict[str, tuple[str, str, Any]]
    seconds: float = 0.0
    saves: int = 0
    saving_seconds: float = 0.0


def _kill(
    args: list[str], workdir: Path, whole: _Ending, in_save: bool, rng: np.random.Generator
) -> bool:
    """Starts new runs until one is killed as asked. Returns whether that one was saving."""
    while True:
        shutil.rmtree(workdir, ignore_errors=True)
        run = _Run(args, workdir)
        if in_save:
            delay = rng.uniform(0, whole.saving_seconds / whole.saves)
            killed = run.kill(delay, int(rng.integers(whole.saves)) + 1) and run.is_saving
        else:
            killed = run.kill(rng.uniform(0, whole.seconds))
        if killed:
            return run.is_saving


def main(argv: list[str]) -> int:
    rng, same, in_saves = np.random.default_rng(_SEED.value), 0, 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tiny = tiny_jobs.prepare(folder)
        if not set(jobs := argv[1:] or list(tiny)) <= tiny.keys():
            raise app.UsageError(f"the jobs are {', '.join(tiny)}")
        commands, unbroken = {}, {}
        importlib.import_module("librosa.filters")  # Or each child would spend a second on it.
        for job in jobs:
            module = job if job in ("joint", "separation") else "learners.fusion"
            importlib.import_module(f"jaxmer.experiments.{module}")
            changes = tiny[job] | {"train.save_seconds": 0, "cpu_threads": 1}
            commands[job] = [f"--config=configs/{job}.py"]
            commands[job] += [f"--config.{key}={value}" for key, value in changes.items()]
            for turn in ("compiling", "timed"):
                unbroken[job] = _Run(commands[job], folder / f"{job}-{turn}").finish()
                if not unbroken[job].stages:
                    return 1

        for number in range(_KILLS.value):
            turn_number, place = divmod(number, len(jobs))
            job, workdir = jobs[place], folder / "killed"
            aimed = (turn_number + place) % 3 == 0
            saving = _kill(commands[job], workdir, unbroken[job], aimed, rng)
            equal = _Run(commands[job], workdir).finish().stages == unbroken[job].stages
            same, in_saves = same + equal, in_saves + saving
            moment = "inside a save" if saving else "outside a save"
            print(f"{job}, killed {moment}: {'same' if equal else 'DIFFERENT'}", flush=True)
    print(f"{same} of {_KILLS.value} ended as the unbroken run did; {in_saves} died inside a save.")
    return int(same < _KILLS.value)


if __name__ == "__main__":
    app.run(main)
