"""Several real processes, started by the launch scripts or by stand-ins for srun and gcloud."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import sounds
from conftest import QUICK

import jaxmer
from jaxmer.training.workdir import Workdir

ROOT = Path(__file__).parents[1]
AWKWARD = '--config.data.path=it\'s a "b" $HOME `x` \\ ; &'


def flags(settings):
    return [f"--config.{key}={value}" for key, value in settings.items()]


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def env(tmp_path):
    """The scripts find an installed environment, which is this one, and the stand-ins."""
    program(tmp_path / "venv/bin/python", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    program(tmp_path / "venv/bin/pip", "")
    listing = b"".join(
        (ROOT / name).read_bytes() for name in ("requirements.txt", "pyproject.toml")
    )
    checksum = subprocess.run("cksum", input=listing, capture_output=True).stdout.decode()
    (tmp_path / "venv/.installed").write_text(f"{ROOT} {checksum}")
    for name in ("srun", "scontrol", "gcloud"):
        script = shlex.join([sys.executable, str(ROOT / "tests/stand_ins.py"), name])
        program(tmp_path / "bin" / name, f'#!/bin/sh\nexec {script} "$@"\n')
    return os.environ | {
        "JAXMER_VENV": str(tmp_path / "venv"),
        "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}",
        "STAND_IN": str(tmp_path),
        "JAX_PLATFORMS": "cpu",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
        "JAXMER_HEARTBEAT": "20",
    }


def launch(env, script, *args):
    command = [ROOT / "launch" / script, *map(str, args)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.mark.parametrize("script", ["processes.sh", "slurm.sh"])
def test_a_dry_run_prints_commands_that_a_shell_reads_back(env, script):
    lines = launch(env, script, "--dry-run", AWKWARD, "").stdout.splitlines()
    assert [shlex.split(line)[-2:] for line in lines] == [[AWKWARD, ""]] * (
        1 + (script == "processes.sh")
    )


def test_a_dry_run_of_a_pod_calls_nothing(env, tmp_path):
    done = launch(
        env, "tpu.sh", "train", "--name=n", "--zone=z", "--workdir=bucket://w", AWKWARD, "--dry-run"
    )
    commands = list(map(shlex.split, done.stdout.splitlines()))
    assert [command[4] for command in commands if command[0] == "gcloud"] == [
        "create",
        "scp",
        "ssh",
        "ssh",
    ]
    assert shlex.split(commands[-1][-1].removeprefix("--command="))[-1] == AWKWARD
    assert not (tmp_path / "calls").exists()
    assert (
        "share no disk"
        in launch(env, "tpu.sh", "run", "--name=n", "--zone=z", "--workdir=w").stderr
    )


@pytest.mark.slow
def test_slurm_tasks_train_the_skip_gram_as_one_process_does(env, tmp_path):
    env |= {"SLURM_JOB_NODELIST": "node[1-2]", "JAX_NUM_CPU_DEVICES": "2"}
    workdir = tmp_path / "it's a run"
    done = launch(env, "slurm.sh", f"--port={free_port()}", f"--workdir={workdir}", *flags(QUICK))
    assert (done.returncode, done.stdout.count("Data: starter")) == (0, 1), done.stderr
    jaxmer.train(jaxmer.load_config(overrides=QUICK), tmp_path / "one")
    ours, alone = (
        Workdir(w).checkpoints("joint").restore()[1] for w in (workdir, tmp_path / "one")
    )
    np.testing.assert_allclose(ours, alone, atol=1e-5)


@pytest.mark.slow
def test_a_cnn_survives_a_killed_worker_and_matches_one_process(env, tmp_path):
    settings = sounds.TINY_CNN | {
        "data.path": sounds.class_folders(tmp_path / "songs"),
        "data.forms": "mixture",
    }
    settings |= {"train.save_seconds": 0, "train.epochs": 6, "train.learning_rate": 1e-4}
    args = [
        "--devices=2",
        "--config=configs/audio.py",
        f"--workdir={tmp_path / 'two'}",
        *flags(settings),
    ]
    run = Workdir(tmp_path / "two")
    with subprocess.Popen(
        [ROOT / "launch/processes.sh", *args], env=env, stderr=subprocess.PIPE, text=True
    ) as job:
        while not run.stages() and job.poll() is None:
            time.sleep(0.05)
        workers = {p.environ()["JAXMER_PROCESS"]: p for p in psutil.Process(job.pid).children()}
        workers["1"].send_signal(signal.SIGKILL)
        assert "lost contact" in job.communicate(timeout=120)[1]
    assert job.returncode == 1
    assert not (tmp_path / "two/metrics.json").exists()
    assert (done := launch(env, "processes.sh", *args)).returncode == 0, done.stderr

    alone = jaxmer.train(jaxmer.load_config("configs/audio.py", settings), tmp_path / "one")
    together = json.loads((tmp_path / "two/metrics.json").read_text())
    for ours, theirs in zip(
        *(m["stages"]["mixture"]["history"] for m in (together, alone)), strict=True
    ):
        assert ours == pytest.approx(theirs, abs=1e-3)
    assert together["data"]["tested"] == alone["data"]["tested"] == 4


@pytest.mark.slow
def test_a_preempted_pod_is_made_again_and_finishes_in_its_bucket(env, tmp_path):
    settings = QUICK | {"train.save_seconds": 0}
    place = ["--name=pod", "--zone=z"]
    done = launch(
        env,
        "tpu.sh",
        "train",
        *place,
        "--poll=0",
        "--spot=true",
        "--workdir=bucket://a run",
        *flags(settings),
    )
    assert done.returncode == 0, done.stderr
    assert launch(env, "tpu.sh", "delete", *place).returncode == 0
    calls = [call for call in (tmp_path / "calls").read_text().split() if call != "describe"]
    assert calls == ["create", "scp", "ssh", "ssh", "delete"] * 2
    assert done.stderr.count("chords: training from step 0") == 1
    assert (
        json.loads((tmp_path / "bucket/a run/metrics.json").read_text())["stages"]["joint"]["step"]
        == 60
    )
