"""What every side of a benchmark reports. This file imports neither JAX nor PyTorch.

A side is a function of a folder that yields rounds, of which the first also compiles. It finds its
work in the folder, where `benchmarks.inputs` has left it.
"""

import dataclasses
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

_T = TypeVar("_T")


class Time(NamedTuple):
    """Seconds on the clock, and of CPU time in all threads and finished child processes."""

    wall: float
    cpu: float

    @classmethod
    def now(cls) -> "Time":
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return cls(time.time(), time.process_time() + children.ru_utime + children.ru_stime)

    def since(self, earlier: "Time") -> "Time":
        return Time(self.wall - earlier.wall, self.cpu - earlier.cpu)


class Span(NamedTuple):
    began: Time
    ended: Time


@dataclasses.dataclass(frozen=True)
class Round:
    span: Span
    work: float  # Pairs, examples, lines or seconds of sound.
    loss: float  # Shows that both sides learn, or compute, the same.
    flops: float = 0.0  # Of the round's products and convolutions.


def measured(work: Callable[[], _T]) -> tuple[Span, _T]:
    began, result = Time.now(), work()
    return Span(began, Time.now()), result


def timed(work: Callable[[], _T]) -> tuple[float, _T]:
    """The seconds that `work` takes on the clock, and its result."""
    span, result = measured(work)
    return span.ended.since(span.began).wall, result


def held_out_loss(probe: list, centres: np.ndarray, contexts: np.ndarray, noise: float) -> float:
    """The paper's loss, with 64 negatives, of vectors that were trained against `noise` of them.

    Training against k lowers every score by log k (Levy and Goldberg 2014). That is undone.
    """
    shift, losses = np.log(noise / len(probe[2][0])), []
    for u, v, z in zip(*map(np.array, probe), strict=True):
        positive = np.logaddexp(0, -shift - np.sum(centres[u] * contexts[v], -1))
        negative = np.logaddexp(0, shift + centres[u] @ contexts[z].T)
        losses.append(positive + np.sum(negative, -1, where=v[:, None] != z))
    return float(np.mean(losses))


class Cost(NamedTuple):
    """Of a process: seconds on the clock and of CPU time, peak memory, and what it printed."""

    wall: float
    cpu: float
    megabytes: float
    output: str


def run_python(arguments: Sequence[str], folder: Path | None = None, **env: object) -> Cost:
    """Runs Python in `folder`, with this checkout and further variables. Exits if it fails."""
    env = {"PYTHONPATH": Path(__file__).resolve().parents[1], **env}
    variables = os.environ | {name: str(value) for name, value in env.items()}
    with tempfile.TemporaryFile("w+", encoding="utf-8") as output:
        job = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, env=variables, stdout=output
        )
        seconds, (_, status, usage) = timed(lambda: os.wait4(job.pid, 0))
        if status:
            sys.exit(f"error: python {shlex.join(arguments)} failed")
        output.seek(0)
        return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read())


def run_jaxmer(arguments: list[str], cache: Path) -> list[str]:
    """Runs a command in a process of its own. Returns its seconds, CPU seconds and peak MB."""
    cost = run_python(["-m", "jaxmer.main", *arguments], JAXMER_CACHE=cache)
    return [f"{value:,.0f}" for value in cost[:3]]
