"""launch/tpu.sh, whose remote commands really run, behind a stand-in for gcloud."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests import ROOT, emulator
from tests.conftest import QUICK
from tests.launching import AWKWARD, flags, program
from tests.namespaces import wait_for

JOB = ["--workdir=gs://bucket/a run", AWKWARD]
COST = "pod costs money"


class Pod:
    def __init__(self, folder, checkout, **worker):
        self.folder, self._script, self._scripts = folder, checkout / "launch/tpu.sh", []
        (folder / "worker.json").write_text(json.dumps(worker))
        stand_in = shlex.join([sys.executable, "-IS", str(ROOT / "tests/gcloud.py")])
        program(folder / "bin/gcloud", f'exec {stand_in} "$@"')
        self._env = os.environ | {"POD": str(folder), "PATH": f"{folder}/bin:{os.defpath}"}

    def start(self, *args):
        command = [self._script, *args, "--name=pod", "--zone=z", "--poll=0"]
        command = ["env", "--default-signal=HUP", *command]  # The tests may run under nohup.
        with (self.folder / "said").open("a") as said:
            self._scripts.append(
                subprocess.Popen(
                    command, env=self._env, stdout=said, stderr=said, start_new_session=True
                )
            )
        return self._scripts[-1]

    def run(self, *args):
        return self.start(*args).wait(300)

    def read(self, name):
        return (self.folder / name).read_text() if (self.folder / name).exists() else ""

    def wait_for_jobs(self, count):
        wait_for(lambda: self.read("jobs").count("\n") >= count, "the jobs to start", 60)

    def processes(self):
        """Those that are at work in a worker's home."""
        found = psutil.process_iter(["cwd"])
        return [p for p in found if (p.info["cwd"] or "").startswith(str(self.folder.resolve()))]

    def lose(self, *states):
        """The workers go, and `describe` says these things."""
        (self.folder / "states").write_text("\n".join(states))
        (self.folder / "homes").rename(self.folder / "lost")
        self._kill_workers()
        shutil.rmtree(self.folder / "lost", ignore_errors=True)

    def _kill_workers(self):
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    def close(self):
        for script in self._scripts:
            if script.poll() is None:
                os.killpg(script.pid, signal.SIGKILL)
        self._kill_workers()


@pytest.fixture
def pod(tmp_path):
    """Two workers that install nothing. Their job runs until the file `end` gives its status."""
    if not (shutil.which("flock") and shutil.which("setsid")):
        pytest.skip("needs util-linux, as a TPU's workers have")
    checkout = tmp_path / "checkout"
    shutil.copytree(ROOT / "launch", checkout / "launch")
    for name in "jaxmer configs pyproject.toml requirements.txt README.md LICENSE".split():
        (checkout / name).touch()
    program(
        tmp_path / "job",
        f'cd {shlex.quote(str(tmp_path))}; trap "echo saved; exit 143" TERM; echo "${{@:3}}" >>jobs\n'
        'until [[ -s end ]]; do sleep 0.1; done; echo ended; exit "$(<end)"',
    )
    program(tmp_path / "uv", f"mkdir -p .venv/bin && cp {tmp_path}/job .venv/bin/python")
    program(tmp_path / "path/python3", f"mkdir -p tools/bin && cp {tmp_path}/uv tools/bin")
    worker = {"count": 2, "env": {"PATH": f"{tmp_path}/path:{os.defpath}"}}
    with contextlib.closing(Pod(tmp_path, checkout, **worker)) as found:
        yield found


def test_a_dry_run_calls_nothing(pod):
    assert pod.run("train", *JOB, "--dry-run") == 0
    commands = [c for c in map(shlex.split, pod.read("said").splitlines()) if c[0] == "gcloud"]
    assert [command[4] for command in commands] == ["create", "scp", "ssh", "ssh", "ssh"]
    assert shlex.split(commands[-2][-1].removeprefix("--command="))[-2:] == JOB
    assert pod.run("run", "--workdir=w", "--corpora=gs://b", "--config.data.path=gs://b") == 1
    assert "share no disk" in pod.read("said")
    assert not pod.read("calls")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ([], "--runtime-version=v2-alpha-tpuv5-lite"),
        (["--type=v4-32"], "--runtime-version=tpu-ubuntu2204-base"),
        (["--type=v5p-32"], "--runtime-version=v2-alpha-tpuv5"),
        (["--type=v6e-16"], "--runtime-version=v2-alpha-tpuv6e"),
        (["--type=v9-8", "--runtime=mine"], "--runtime-version=mine"),
        (["--type=v9-8"], "--runtime"),
    ],
)
def test_the_runtime_follows_the_type(pod, options, said):
    assert pod.run("create", *options, "--dry-run") == (said == "--runtime")
    assert said in pod.read("said").split()


@pytest.mark.slow
def test_the_job_outlives_its_connections_and_never_starts_twice(pod):
    (pod.folder / "flaky").touch()
    first = pod.start("train", *JOB)
    pod.wait_for_jobs(2)
    wait_for(lambda: pod.read("calls").count("ssh") == 3, "the script to follow")
    os.killpg(first.pid, signal.SIGHUP)
    assert first.wait(300) == 143
    assert "may still be running" in pod.read("said")
    assert COST in pod.read("said")

    assert pod.run("train", "--workdir=gs://bucket/other") == 1
    assert "running another job" in pod.read("said")
    second = pod.start("train", *JOB)
    wait_for(lambda: pod.read("said").count("running already") >= 2, "the script to find the job")
    (pod.folder / "end").write_text("0")
    assert (second.wait(300), pod.run("follow")) == (0, 0)
    assert pod.read("jobs").splitlines() == [" ".join(JOB)] * 2
    assert "ended" in pod.read("said")


@pytest.mark.slow
def test_a_job_that_is_stopped_saves_and_stays_stopped(pod):
    script = pod.start("train", *JOB)
    pod.wait_for_jobs(2)
    assert (pod.run("stop"), script.wait(300)) == (0, 1)
    assert (pod.read("said").count("saved"), pod.read("jobs").count("\n")) == (2, 2)
    assert "the job was stopped" in pod.read("said")


@pytest.mark.slow
@pytest.mark.parametrize("broken", ["job", "uv"])
def test_a_failure_says_that_the_pod_still_costs_money(pod, broken):
    program(pod.folder / broken, "echo broken; exit 255")
    assert pod.run("train", *JOB) == 1
    *_, error, last = pod.read("said").splitlines()
    assert ("was not preempted" in error, COST in last) == (True, True)
    assert pod.read("calls").split().count("scp") == 1


@pytest.mark.slow
@pytest.mark.parametrize("notice", [False, True])
def test_a_preemption_that_is_reported_late_is_waited_for(pod, notice):
    """With notice, the jobs get SIGTERM while the workers still answer."""
    script = pod.start("train", *JOB)
    pod.wait_for_jobs(2)
    if notice:
        for home in (pod.folder / "homes").iterdir():
            os.kill(int((home / "jaxmer-job/pid").read_text()), signal.SIGTERM)
        wait_for(lambda: "Waiting to hear" in pod.read("said"), "the script to wait")
    pod.lose(*["ACTIVE\t"] * 3, "SUSPENDING\tSERVICE", "SUSPENDED\tSERVICE")
    pod.wait_for_jobs(4)
    (pod.folder / "end").write_text("0")
    assert script.wait(300) == 0
    calls = [call for call in pod.read("calls").split() if call in ("create", "delete")]
    assert (calls, pod.read("jobs").count("\n")) == (["create", "delete", "create"], 4)


@pytest.mark.slow
def test_a_pod_that_its_user_deletes_is_not_made_again(pod):
    script = pod.start("train", *JOB)
    pod.wait_for_jobs(2)
    pod.lose("SUSPENDING\tUSER")
    assert (script.wait(300), pod.read("calls").count("create")) == (1, 1)


def find_python(version):
    on_path = [Path(folder, f"python{version}") for folder in os.get_exec_path()]
    for path in [*Path.home().glob(f".pyenv/versions/{version}.*/bin/python"), *on_path]:
        if (
            path.exists()
            and not subprocess.run([path, "-m", "pip", "-V"], capture_output=True).returncode
        ):
            return path
    pytest.skip(f"needs Python {version} with pip, on the PATH or from pyenv")


@pytest.mark.slow
def test_a_bare_worker_installs_trains_in_a_bucket_and_resumes_after_a_preemption(tmp_path):
    """Its Python is 3.10, as on the TPU runtimes. uv is shown a 3.12, which it would download.

    All is installed but libtpu, the chips' driver, which some package indexes lack.
    """
    (tmp_path / "overrides.txt").write_text("libtpu; sys_platform == 'none'")
    for name, version in (("python3", "3.10"), ("python3.12", "3.12")):
        program(tmp_path / "path" / name, f'exec {shlex.quote(str(find_python(version)))} "$@"')
    of_the_index = ("PIP_", "UV_", "SSL_CERT_", "HTTP_PROXY", "HTTPS_PROXY")
    env = {
        name: value for name, value in os.environ.items() if name.upper().startswith(of_the_index)
    }
    env |= emulator.VARIABLES | {
        "PATH": f"{tmp_path}/path:{os.defpath}",
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_OVERRIDE": str(tmp_path / "overrides.txt"),
        "UV_CACHE_DIR": os.environ.get("UV_CACHE_DIR", str(tmp_path / "uv")),
        "PYTHONPYCACHEPREFIX": str(tmp_path / "bytecode"),
        "JAX_PLATFORMS": "cpu",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
        # These take the place of the TPU's metadata.
        "JAXMER_COORDINATOR": "127.0.0.1:1234",
        "JAXMER_PROCESSES": "1",
        "JAXMER_PROCESS": "0",
    }
    with (
        emulator.machine() as machine,
        contextlib.closing(Pod(tmp_path, ROOT, count=1, env=env, machine=machine.command())) as pod,
    ):
        script = pod.start("train", "--spot=true", "--workdir=gs://bucket/a run", *flags(QUICK))
        wait_for(lambda: "lyrics: training" in pod.read("said") or script.poll(), "a save", 900)
        assert script.poll() is None, pod.read("said")
        assert list(tmp_path.glob("homes/0/jaxmer-job/code/.venv/lib/python3.12/*/jaxlib"))
        pod.lose("ACTIVE\t", "SUSPENDED\tSERVICE")
        assert script.wait(900) == 0, pod.read("said")
        assert "chords: already trained for 60 steps" in pod.read("said")
        address = "http://127.0.0.1:9023/bucket/a%20run/metrics.json"
        fetch = f"import urllib.request as r; print(r.urlopen({address!r}).read().decode())"
        assert json.loads(machine.run(sys.executable, "-c", fetch))["stages"]["joint"]["step"] == 60
        assert pod.run("delete") == 0
    assert pod.read("said").count(COST) == 1
