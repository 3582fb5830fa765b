"""Kills training at random moments, and checks that the same command then ends with the same bits.

    python -m benchmarks.kills [--kills=50]

The jobs save after every few steps, so that a kill may fall inside a save. They take turns: the
skip-gram, and a recurrent model that stops early. They end before the report, which would take most
of the kills. The exit status is 1 if any run differs.
"""

import contextlib
import importlib
import json
import multiprocessing
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from absl import app, flags

from benchmarks.rounds import timed
from jaxmer import main as command_line

_KILLS = flags.DEFINE_integer("kills", 50, "Runs to kill, once each.", lower_bound=1)
_JOBS = {
    "joint": "model.dim=16 train.steps=80 train.log_every=20 eval.folds=2",
    "lyrics": "vectors.dim=8 vectors.buckets=100 vectors.passes=0 model.hidden=8 train.buckets=1 "
    "train.learning_rate=0.02 train.patience=2",
}


def _train(job: str, workdir: Path) -> None:
    options = [*_JOBS[job].split(), "train.save_seconds=0", "cpu_threads=1"]
    args = [f"--config=configs/{job}.py", f"--workdir={workdir}"]
    with (
        open(os.devnull, "w") as nowhere,
        contextlib.redirect_stdout(nowhere),
        contextlib.redirect_stderr(nowhere),
        mock.patch(f"jaxmer.experiments.{job}.evaluate", side_effect=lambda _: os._exit(0)),
    ):
        os._exit(command_line.main([*args, *(f"--config.{option}" for option in options)]))


def _run(job: str, workdir: Path, kill_after: float | None = None) -> int | None:
    """The exit status. A forked process need not import anything, so that time goes to training."""
    process = multiprocessing.get_context("fork").Process(target=_train, args=(job, workdir))
    process.start()
    process.join(kill_after)
    process.kill()
    process.join()
    return process.exitcode


def _outcome(workdir: Path) -> dict[str, object]:
    """The checksum of each stage's last state, and its history."""
    found: dict[str, object] = {}
    for stage in (workdir / "checkpoints").iterdir():
        last = max(stage.glob("*/record/metadata"), key=lambda path: int(path.parts[-3]))
        record = json.loads(last.read_text())
        found[stage.name] = [last.parts[-3], record["sha256"], record["history"]]
    return found


def main(_: list[str]) -> int:
    for job in _JOBS:
        importlib.import_module(f"jaxmer.experiments.{job}")
    rng, same, in_saves, killed = np.random.default_rng(0), 0, 0, 0
    with tempfile.TemporaryDirectory() as folder:
        whole = {}
        for job in _JOBS:
            _run(job, Path(folder, f"{job}-warming"))
            seconds, _status = timed(lambda: _run(job, Path(folder, job)))  # noqa: B023
            whole[job] = seconds, _outcome(Path(folder, job))
        while killed < _KILLS.value:
            job, workdir = list(_JOBS)[killed % len(_JOBS)], Path(folder, "killed")
            shutil.rmtree(workdir, ignore_errors=True)
            moment = rng.uniform(0, whole[job][0])
            if _run(job, workdir, moment) == 0:
                continue  # It ended first.
            killed += 1
            saving = any(
                not (s / "record/metadata").exists() for s in workdir.glob("checkpoints/*/*")
            )
            equal = _run(job, workdir) == 0 and _outcome(workdir) == whole[job][1]
            same, in_saves = same + equal, in_saves + saving
            print(
                f"{job}, killed at {moment:.2f} s: {'same' if equal else 'DIFFERENT'}", flush=True
            )
    print(
        f"{same} of {killed} ended as the unbroken run did; {in_saves} were killed inside a save."
    )
    return int(same < killed)


if __name__ == "__main__":
    app.run(main)
