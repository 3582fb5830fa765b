"""Stands in for `srun`, `scontrol` and `gcloud`, and starts real workers on this machine.

gcloud accepts only the flags that its documentation lists. Its first pod is preempted.
"""

import argparse
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

HOME = Path(os.environ["STAND_IN"])
WORKERS = range(2)


def scontrol(args):
    assert args[:2] == ["show", "hostnames"]
    print("127.0.0.1\nnever-reached")


def srun(args):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--distribution", choices=["block"])
    parser.add_argument("--kill-on-bad-exit")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    ranks = [os.environ | {"SLURM_NTASKS": "2", "SLURM_PROCID": str(rank)} for rank in WORKERS]
    tasks = [subprocess.Popen(parser.parse_args(args).command, env=env) for env in ranks]
    return max([abs(task.wait()) for task in tasks])


def gcloud(args):
    documented = {
        "queued-resources create": "node-id accelerator-type runtime-version spot",
        "queued-resources describe": "format verbosity",
        "queued-resources delete": "force quiet",
        "tpu-vm scp": "worker",
        "tpu-vm ssh": "worker command",
    }
    given = dict(arg[2:].partition("=")[::2] for arg in args if arg.startswith("--"))
    assert args[:2] == ["compute", "tpus"]
    assert given.keys() <= {"zone", "project", *documented[" ".join(args[2:4])].split()}
    with (HOME / "calls").open("a") as calls:
        print(action := args[3], file=calls)
    state = HOME / "state"
    if action == "create":
        assert not state.exists()
        state.write_text("PROVISIONING")
    elif not state.exists():
        return "ERROR: (gcloud.compute.tpus) NOT_FOUND: no such resource"
    elif action == "describe":
        print(now := state.read_text())
        state.write_text({"PROVISIONING": "ACTIVE", "SUSPENDING": "SUSPENDED"}.get(now, now))
    elif action == "delete":
        state.unlink()
        shutil.rmtree(HOME / "workers")
    elif action == "scp":
        for worker in WORKERS:
            (HOME / f"workers/{worker}").mkdir(parents=True)
            shutil.copy(args[4], HOME / f"workers/{worker}" / args[5].partition(":")[2])
    else:
        return ssh(given["command"], state)
    return 0


def ssh(command, state):
    """In place of installing, a worker's python3 makes a .venv that leads to the tests' own."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    python = f'#!/bin/sh\nshift 2\nexec "{sys.executable}" "{Path(__file__).with_name("bucket.py")}" "$@"\n'
    (HOME / "python").write_text(python)
    (HOME / "python").chmod(0o755)
    installing = 'python3() { mkdir -p .venv/bin && cp "$STAND_IN/python" .venv/bin/; }; '
    job = {"JAXMER_COORDINATOR": address, "JAXMER_PROCESSES": "2"}
    workers = [
        subprocess.Popen(
            ["sh", "-c", installing + command],
            cwd=HOME / f"workers/{worker}",
            env=os.environ | job | {"JAXMER_PROCESS": str(worker), "PYTHONPATH": "."},
        )
        for worker in WORKERS
    ]
    while workers[0].poll() is None and not (HOME / "preempted").exists():
        if any(HOME.glob("bucket/*/checkpoints/*/*/record/metadata")):
            (HOME / "preempted").touch()
            state.write_text("SUSPENDING")
            for worker in workers:
                worker.kill()
        time.sleep(0.05)
    return max([abs(worker.wait()) for worker in workers])


if __name__ == "__main__":
    sys.exit({"srun": srun, "scontrol": scontrol, "gcloud": gcloud}[sys.argv[1]](sys.argv[2:]))
