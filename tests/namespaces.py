"""Machines for tests: sets of Linux namespaces that have no name and no network but their own."""

import contextlib
import shutil
import subprocess
import time

import psutil
import pytest

_UNSHARE = ["unshare", "--net", "--uts", "--mount-proc", "--pid", "--fork", "--kill-child"]


def wait_for(condition, what, seconds=600):
    """Returns the condition's first true value. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.5)
    return found


class Machine(contextlib.ExitStack):
    """It has only loopback. Closing it ends every process in it."""

    def __init__(self):
        super().__init__()
        if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
            pytest.skip("needs util-linux and iproute2")
        if subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
            pytest.skip("needs the right to make namespaces, which root has")
        # The first process reaps orphans, and ends with its input, should the tests be killed.
        first = subprocess.Popen(
            [*_UNSHARE, "bash", "-c", "echo; read"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._started = []
        self.callback(lambda: [process.wait() for process in self._started])
        self.enter_context(first)
        first.stdout.readline()
        self.pid = psutil.Process(first.pid).children()[0].pid
        self.run("ip", "link", "set", "lo", "up")

    def command(self, *args, cwd="/"):
        """The command line that runs `args` on this machine."""
        inside = ["--net", "--uts", "--mount", "--pid", f"--wd={cwd}"]
        return ["nsenter", f"--target={self.pid}", *inside, *map(str, args)]

    def run(self, *args, cwd="/", env=None):
        done = subprocess.run(self.command(*args, cwd=cwd), env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def start(self, *args, env=None):
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self._started.append(subprocess.Popen(self.command(*args), env=env, **quiet))


def connect(one, other, addresses):
    """Lays a cable between two machines. Neither of its ends is ever on the real one."""
    cable = ["eth0", "type", "veth", "peer", "name", "eth0", "netns", str(other.pid)]
    subprocess.run(
        ["nsenter", f"--target={one.pid}", "--net", "ip", "link", "add", *cable], check=True
    )
    for machine, address in zip((one, other), addresses, strict=True):
        machine.run("ip", "address", "add", f"{address}/24", "dev", "eth0")
        machine.run("ip", "link", "set", "eth0", "up")
