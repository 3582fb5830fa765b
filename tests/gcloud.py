"""Stands in for `gcloud compute tpus`, as the source of release 528 has it behave.

The pod is the folder `$POD`. Its workers are empty homes there, in which commands really run, with
the variables in `worker.json` alone. `states` lists what `describe` will say, the last for good.
As in gcloud, ssh sends a command again after a dropped connection, and the first worker that failed
gives the exit status. With a file `flaky`, each command's first connection drops.
"""

import concurrent.futures
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

POD = Path(os.environ["POD"])
STATES, HOMES = POD / "states", POD / "homes"
WORKER = json.loads((POD / "worker.json").read_text())
FLAGS = {
    "queued-resources create": {"node-id", "accelerator-type", "runtime-version", "spot"},
    "queued-resources describe": {"format", "verbosity"},
    "queued-resources delete": {"force", "quiet"},
    "tpu-vm scp": {"worker"},
    "tpu-vm ssh": {"worker", "command", "ssh-flag"},
}
SSH_FAILED = 255


def main(args):
    given = dict(arg[2:].partition("=")[::2] for arg in args if arg.startswith("--"))
    assert args[:2] == ["compute", "tpus"]
    assert given.keys() <= {"zone", "project", *FLAGS[" ".join(args[2:4])]}
    with (POD / "calls").open("a") as calls:
        print(action := args[3], file=calls)
    if action == "create":
        assert not STATES.exists()
        STATES.write_text("WAITING_FOR_RESOURCES\t\nACTIVE\t")
        for number in range(WORKER["count"]):
            (HOMES / str(number)).mkdir(parents=True)
    elif not STATES.exists():
        return "ERROR: (gcloud.compute.tpus) NOT_FOUND: no such resource"
    elif action == "describe":
        now, _, later = STATES.read_text().partition("\n")
        print(now)
        if later:
            STATES.write_text(later)
    elif action == "delete":
        STATES.unlink()
        shutil.rmtree(HOMES, ignore_errors=True)
    elif not HOMES.exists():
        return SSH_FAILED
    elif action == "scp":
        for home in HOMES.iterdir():
            shutil.copy(args[4], home / args[5].partition(":")[2])
    else:
        with concurrent.futures.ThreadPoolExecutor() as pool:
            statuses = pool.map(lambda home: ssh(home, given["command"]), sorted(HOMES.iterdir()))
        return next(filter(None, statuses), 0)
    return 0


def ssh(home, command):
    # Installing needs the package index. All else runs where it can reach only the emulator.
    machine = [] if command.endswith(" install") else WORKER.get("machine", [])

    def connect():
        return subprocess.Popen(
            [*machine, "sh", "-c", f"cd && {command}"],
            env=WORKER["env"] | {"HOME": str(home)},
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )

    if (POD / "flaky").exists():
        with connect() as dropped:
            with contextlib.suppress(subprocess.TimeoutExpired):
                dropped.wait(0.5)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(dropped.pid, signal.SIGHUP)
    status = connect().wait()
    return status if HOMES.exists() else SSH_FAILED


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
