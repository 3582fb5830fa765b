"""launch/slurm.sh on a real Slurm, with two sets of namespaces as its nodes.

As on Debian and Ubuntu, each node takes its own name for 127.0.1.1. Their GPUs are null devices.
"""

import contextlib
import json
import os
import shlex
import shutil
import stat
import sys
import tempfile
from pathlib import Path

import pytest

from jaxmer.datasets.starter import SONGBOOK
from jaxmer.training.workdir import Workdir
from tests import ROOT
from tests.conftest import QUICK, read_csv
from tests.launching import AWKWARD, flags, installed
from tests.namespaces import Machine, connect, wait_for

pytestmark = pytest.mark.slow
NODES = {"one": "192.0.2.1", "two": "192.0.2.2"}
CONFIGURATION = """
ClusterName=test
SlurmctldHost=one(192.0.2.1)
AuthInfo=socket={folder}/munge,cred_expire=5
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/controller.log
SlurmdLogFile={folder}/%n.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
JobRequeue=0
GresTypes=gpu
NodeName=one NodeAddr=192.0.2.1 CPUs=4 Gres=gpu:4
NodeName=two NodeAddr=192.0.2.2 CPUs=4 Gres=gpu:4
PartitionName=all Nodes=ALL Default=YES
"""


class Cluster:
    def __init__(self, login, configuration):
        self._login, self._variables = login, {"SLURM_CONF": str(configuration)}

    def run(self, *args, env=os.environ):
        return self._login.run(*args, cwd=ROOT, env=env | self._variables).strip()

    def submit(self, env, output, *args):
        return self.run("sbatch", "--parsable", f"--output={output}", *args, env=env)

    def states(self, job):
        return set(self.run("squeue", "--noheader", "--states=all", "-j", job, "-o%T").split())

    def ending(self, job):
        """The last states of a job, or of all jobs of an array."""
        busy = {"PENDING", "RUNNING", "COMPLETING"}
        return wait_for(lambda: not (states := self.states(job)) & busy and states, "the job's end")


@pytest.fixture(scope="module")
def cluster():
    if not all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged"))):
        pytest.skip("needs Slurm and MUNGE: Debian's slurmctld, slurmd, slurm-client and munge")
    with contextlib.ExitStack() as stack:
        # The path of a socket must be short, and pytest's folders are not.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        one, two = machines = [stack.enter_context(Machine()) for _ in NODES]
        connect(one, two, NODES.values())
        for name, machine in zip(NODES, machines, strict=True):
            known = NODES | {name: "127.0.1.1", "localhost": "127.0.0.1"}
            (folder / name).write_text("".join(f"{at} {host}\n" for host, at in known.items()))
            machine.run("mount", "--bind", folder / name, "/etc/hosts")
            machine.run("hostname", name)
        for number in range(4):
            os.mknod(folder / f"gpu{number}", stat.S_IFCHR | 0o600, os.stat(os.devnull).st_rdev)
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-3]\n")
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
        (folder / "munge.key").write_bytes(os.urandom(128))

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed")]
        one.start("munged", "--foreground", "--force", f"--socket={folder}/munge", *files)
        wait_for((folder / "munge").exists, "MUNGE", 60)
        env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
        one.start("slurmctld", "-D", env=env)
        wait_for((folder / "state/clustername").exists, "the controller", 60)
        for machine in machines:
            machine.start("slurmd", "-D", env=env)
        found = Cluster(one, folder / "slurm.conf")
        wait_for(lambda: found.run("sinfo", "--noheader", "-o%D %t") == "2 idle", "the nodes", 60)
        yield found


def text(path):
    return path.read_text() if path.exists() else ""


@pytest.mark.parametrize(
    ("asked", "shares"),
    [
        (["--ntasks-per-node=2", "--gpus-per-node=4"], ["0,1 of 0,1,2,3", "2,3 of 0,1,2,3"]),
        (["--ntasks-per-node=3", "--gpus-per-task=1"], ["all of 0", "all of 1", "all of 2"]),
    ],
)
def test_each_task_has_gpus_of_its_own(cluster, tmp_path, asked, shares):
    gpus = "${JAX_LOCAL_DEVICE_IDS-all} of $CUDA_VISIBLE_DEVICES"
    report = f'echo "$JAXMER_PROCESS $(hostname) {gpus} $3"'
    env = installed(tmp_path, report) | {"JAX_PLATFORMS": ""}
    job = cluster.submit(env, tmp_path / "out", "--nodes=2", *asked, "launch/slurm.sh", AWKWARD)
    assert cluster.ending(job) == {"COMPLETED"}, text(tmp_path / "out")
    tasks = [f"{node} {share}" for node in NODES for share in shares]
    assert sorted(text(tmp_path / "out").splitlines()) == [
        f"{index} {task} {AWKWARD}" for index, task in enumerate(tasks)
    ]


def test_a_job_that_fails_is_not_queued_again(cluster, tmp_path):
    env = installed(tmp_path, "((JAXMER_PROCESS)) || sleep 1; exit 1")
    job = cluster.submit(env, tmp_path / "out", "--nodes=2", "--time=9", "launch/slurm.sh")
    assert cluster.ending(job) == {"FAILED"}


def test_sigterm_before_the_first_stage_ends_the_tasks_and_queues_the_job_again(cluster, tmp_path):
    """The signal is the one of `sbatch --signal=TERM`. A job that is then cancelled stays so."""
    program = (
        "import time; from jaxmer.training import hosts; "
        "hosts.join(); print('joined', flush=True); time.sleep(900)"
    )
    env = installed(tmp_path, f"exec {shlex.join([sys.executable, '-c', program])}")
    out = tmp_path / "out"
    job = cluster.submit(
        env, out, "--nodes=2", "--requeue", "--open-mode=append", "--wrap=launch/slurm.sh"
    )
    wait_for(lambda: text(out).count("joined") == 2, "both tasks to join")
    installed(tmp_path, "echo again; exec sleep 900")
    cluster.run("scancel", "--signal=TERM", job)
    wait_for(lambda: text(out).count("again\n") == 2, "the job to start again", 100)
    cluster.run("scancel", job)
    assert cluster.ending(job) == {"CANCELLED"}
    assert text(out).count("Queueing job") == 1


@pytest.mark.parametrize(
    ("array", "options", "shards"),
    [("1-3", [], ["0/3", "1/3", "2/3"]), ("2,5", ["--shards=8"], ["2/8", "5/8"]), ("2,5", [], [])],
)
def test_each_job_of_an_array_gets_its_shard(cluster, tmp_path, array, options, shards):
    env, out = installed(tmp_path, 'echo "${@:3}"'), tmp_path / "out"
    job = cluster.submit(env, out, f"--array={array}", "launch/slurm.sh", "predict", "x", *options)
    if shards:
        assert cluster.ending(job) == {"COMPLETED"}
        assert sorted(text(out).splitlines()) == [f"predict x --shard={s}" for s in shards]
    else:
        assert cluster.ending(job) == {"FAILED"}
        assert "--shards=N" in text(out)


def test_an_array_scores_every_song_once(cluster, tmp_path):
    (tmp_path / "music").mkdir()
    for sheet in sorted((SONGBOOK / "sheets").iterdir())[:6]:
        shutil.copy(sheet, tmp_path / "music")
    args = ["predict", tmp_path / "music", f"--out={tmp_path / 'results'}"]
    out = tmp_path / "out"
    job = cluster.submit(installed(tmp_path), out, "--array=0-1", "launch/slurm.sh", *args)
    assert cluster.ending(job) == {"COMPLETED"}, text(out)
    parts = [read_csv(tmp_path / f"results/songs-{part}-of-2.csv") for part in (0, 1)]
    ids = [row["id"] for part in parts for row in part]
    assert len(ids) == len(set(ids)) == 6


@pytest.fixture(scope="module")
def sweep(cluster, tmp_path_factory):
    """The workdirs of an array that trains two seeds, each in one process with two devices."""
    folder = tmp_path_factory.mktemp("sweep")
    env = installed(folder) | {"JAX_NUM_CPU_DEVICES": "2"}
    args = ["sweep", "--config=configs/joint.py", "--grid=seed=0,1", f"--workdir={folder / 'w'}"]
    job = cluster.submit(env, folder / "%a", "--array=0-1", "launch/slurm.sh", *args, *flags(QUICK))
    assert cluster.ending(job) == {"COMPLETED"}, text(folder / "0") + text(folder / "1")
    assert [text(folder / n).count("joint: training from step 0") for n in "01"] == [1, 1]
    runs = [Workdir(path.parent) for path in folder.glob("w/*/metrics.json")]
    return {run.config().seed: run for run in runs}


def test_an_array_shares_out_a_sweep(sweep):
    assert sorted(sweep) == [0, 1]


SLOW_AT_FIRST = """
import os, runpy, time
from jaxmer.training import loop

get_config = runpy.run_path("configs/joint.py")["get_config"]
if "SLURM_RESTART_COUNT" not in os.environ:

    def wait_for_a_signal(self, step, metrics):
        print("waiting", flush=True)
        os.system("exec sleep 900")

    loop.event_files.Log.add = wait_for_a_signal
"""


def test_a_job_at_its_time_limit_saves_and_ends_with_the_bits_of_an_unbroken_run(
    cluster, sweep, tmp_path
):
    (tmp_path / "joint.py").write_text(SLOW_AT_FIRST)
    workdir, out = tmp_path / "it's a run", tmp_path / "out"
    args = ["--poll=1", f"--config={tmp_path / 'joint.py'}", f"--workdir={workdir}", *flags(QUICK)]
    job = cluster.submit(
        installed(tmp_path), out, "--nodes=2", "--time=1-0", "launch/slurm.sh", *args
    )
    ran = {"PENDING", "RUNNING"}
    wait_for(lambda: text(out).count("waiting") == 2 or cluster.states(job) - ran, "training")
    elapsed = cluster.run("squeue", "--noheader", "-j", job, "-o%M")
    cluster.run("scontrol", "update", f"job={job}", f"TimeLimit={int(elapsed[:-3]) + 3}")
    wait_for(lambda: "Queueing job" in text(out) or cluster.states(job) - ran, "the limit")
    cluster.run("scontrol", "update", f"job={job}", "TimeLimit=60")

    assert cluster.ending(job) == {"COMPLETED"}, text(out)
    assert "Devices: 2 x cpu, in 2 processes." in text(out)
    assert "chords: saved at step 20" in text(out)
    assert "chords: training from step 20" in text(out)
    for stage in ("chords", "lyrics", "joint"):
        ours, unbroken = (
            run.checkpoints(stage).restore()[1] for run in (Workdir(workdir), sweep[0])
        )
        assert ours.tobytes() == unbroken.tobytes()
    ours, unbroken = (
        json.loads((w / "metrics.json").read_text()) for w in (workdir, sweep[0].path)
    )
    assert ours["results"] == unbroken["results"]
