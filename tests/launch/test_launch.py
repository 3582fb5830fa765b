"""The scripts that install jaxmer for a machine, and start several real processes on it."""

import json
import os
import shlex
import signal
import subprocess
import time

import psutil
import pytest

import jaxmer
from jaxmer.training.workdir import Workdir
from tests import ROOT, sounds
from tests.launching import AWKWARD, flags, installed, launch, program


@pytest.fixture
def env(tmp_path):
    return installed(tmp_path)


def with_gpus(folder, nvidia_smi):
    """A machine with this script for `nvidia-smi`, whose Python only prints its arguments."""
    program(folder / "bin/nvidia-smi", nvidia_smi)
    env = installed(folder, 'echo "$@"') | {"PATH": f"{folder}/bin:{os.defpath}"}
    return {k: v for k, v in env.items() if k not in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES")}


@pytest.mark.parametrize(
    ("nvidia_smi", "extra", "warning"),
    [
        ("echo 580.65.06, 9.0", "[cuda]", ""),
        ("echo 595.10, 12.0", "[cuda]", ""),
        ("echo 570.124.04, 8.9", "[cuda12]", ""),
        ("echo 580.65.06, 8.6; echo 580.65.06, 7.0", "[cuda12]", ""),
        ("echo 470.256.02, 3.7", "", "JAX needs driver 525"),
        ("echo No devices were found; exit 6", "", "No devices were found"),
    ],
)
def test_the_installation_suits_the_gpu(tmp_path, nvidia_smi, extra, warning):
    env = with_gpus(tmp_path, nvidia_smi)
    (tmp_path / "venv/.installed").unlink()
    first, second = (launch(env, "local.sh", "--version") for _ in range(2))
    assert first.stderr.endswith(f"--editable {ROOT}{extra}\n")
    assert (warning in first.stderr, "warning" in first.stderr) == (True, bool(warning))
    assert (second.stdout, "pip" in second.stderr) == ("-m jaxmer.main --version\n", False)


def test_another_gpu_gets_its_cuda_in_place_of_the_last_ones(tmp_path):
    for driver, dropped in (("570.1", None), ("580.1", 12), ("570.1", 13)):
        said = launch(with_gpus(tmp_path, f"echo {driver}, 8.0"), "local.sh").stderr
        assert (f"--yes jax-cuda{dropped}-plugin" in said) == bool(dropped)


def test_processes_share_out_the_gpus(tmp_path):
    env = with_gpus(tmp_path, "seq 0 3")
    lines = launch(env, "processes.sh", "--dry-run").stdout.splitlines()
    assert [line.split("JAX_LOCAL_DEVICE_IDS=")[1][:4] for line in lines] == ["0,1 ", "2,3 "]
    refused = launch(env, "processes.sh", "--dry-run", "--processes=3")
    assert (refused.returncode, "equal shares of its 4 GPUs" in refused.stderr) == (1, True)


@pytest.mark.parametrize(("script", "commands"), [("processes.sh", 2), ("slurm.sh", 1)])
def test_a_dry_run_prints_commands_that_a_shell_reads_back(env, script, commands):
    lines = launch(env, script, "--dry-run", AWKWARD, "").stdout.splitlines()
    assert [shlex.split(line)[-2:] for line in lines] == [[AWKWARD, ""]] * commands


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
        errors = job.communicate(timeout=120)[1]
    # A death during a save fails no collective, so JAX aborts the job when the heartbeat runs out.
    aborted = job.returncode == 128 + signal.SIGABRT and "stopped sending heartbeats" in errors
    assert aborted or (job.returncode == 1 and "lost contact" in errors), errors
    assert not (tmp_path / "two/metrics.json").exists()
    assert (done := launch(env, "processes.sh", *args)).returncode == 0, done.stderr

    alone = jaxmer.train(jaxmer.load_config("configs/audio.py", settings), tmp_path / "one")
    together = json.loads((tmp_path / "two/metrics.json").read_text())
    for ours, theirs in zip(
        *(m["stages"]["mixture"]["history"] for m in (together, alone)), strict=True
    ):
        assert ours == pytest.approx(theirs, abs=1e-3)
    assert [m["data"]["split_sizes"]["test"]["examples"] for m in (together, alone)] == [4, 4]
