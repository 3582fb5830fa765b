"""Gives each thread of a pool a process of its own, in which it decodes.

PyAV gives up the GIL and takes it back four times for each packet. So two threads decode MP3s no
quicker than one, and two processes twice as quickly. `multiprocessing` would run the caller's
script again in each, or fork JAX's threads. A worker here ends with its pool, or with its parent.
"""

import concurrent.futures
import contextlib
import json
import math
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jaxmer.errors import JaxmerError

Decoded = tuple[np.ndarray, Any]
"""Samples in float32, and facts about them that JSON can hold."""

START_SECONDS = 0.2
"""About what starting a worker costs. A thread starts one when it has decoded for as long."""


class _Thread(threading.local):
    """What `call` knows of its thread. One that is in no `pool` never gets a worker."""

    seconds_left = math.inf
    worker: Any = None
    workers: contextlib.ExitStack


_thread = _Thread()


@contextlib.contextmanager
def pool(threads: int) -> Iterator[concurrent.futures.ThreadPoolExecutor]:
    """A pool in whose threads `call` uses workers."""
    with contextlib.ExitStack() as workers:

        def begin() -> None:
            _thread.workers, _thread.seconds_left = workers, START_SECONDS

        with concurrent.futures.ThreadPoolExecutor(threads, initializer=begin) as executor:
            yield executor


def call(function: Callable[..., Decoded], *arguments: Any) -> Decoded:
    """Returns `function(*arguments)`, for a function of this package and arguments of JSON's types.

    What a worker cannot do is done in the calling thread, so any error is raised there.
    """
    if _thread.seconds_left <= 0:
        try:
            if found := _ask([os.getcwd(), function.__module__, function.__name__, arguments]):
                return found
        except (OSError, ValueError):
            _thread.seconds_left = math.inf
    began, found = time.thread_time(), function(*arguments)
    _thread.seconds_left -= time.thread_time() - began
    return found


def _ask(request: list[Any]) -> Decoded | None:
    if not _thread.worker:
        _thread.worker = _thread.workers.enter_context(_start())
    worker: Any = _thread.worker
    os.write(worker.stdin.fileno(), f"{json.dumps(request)}\n".encode())
    if not (answer := json.loads(worker.stdout.readline())):
        return None
    samples = np.empty(answer["length"], np.float32)
    if worker.stdout.readinto(samples) < samples.nbytes:
        raise BrokenPipeError
    return samples, answer["facts"]


def _start() -> subprocess.Popen[bytes]:
    paths = os.pathsep.join(map(str, filter(None, sys.path)))  # Not the working folder.
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"},
    )


def serve() -> None:
    """Answers each line of standard input with a line of JSON, and then the samples."""
    for line in sys.stdin:
        sys.stdout.buffer.writelines(_answer(*json.loads(line)))
        sys.stdout.buffer.flush()


def _answer(folder: str, module: str, name: str, arguments: list[Any]) -> list[Any]:
    os.chdir(folder)
    try:
        samples, facts = getattr(sys.modules[module], name)(*arguments)
    except JaxmerError:
        return [b"null\n"]
    return [f"{json.dumps({'length': len(samples), 'facts': facts})}\n".encode(), samples]
