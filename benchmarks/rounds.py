"""What both sides of a benchmark report. This file imports neither JAX nor PyTorch.

A side is a function of a folder that yields rounds, of which the first warms up. Ours runs first,
and may leave files in the folder for the peer.
"""

import dataclasses
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True)
class Round:
    seconds: float
    work: float  # Pairs, examples or lines.
    loss: float  # Shows that both sides learn, or compute, the same.
    flops: float = 0.0  # Of the round's products and convolutions.
    waiting: float | None = None  # The share of a step spent waiting for input.


def timed(work: Callable[[], _T]) -> tuple[float, _T]:
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def held_out_loss(probe: list, centres: np.ndarray, contexts: np.ndarray, noise: float) -> float:
    """The paper's loss, with 64 negatives, of vectors that were trained against `noise` of them.

    Training against k lowers every score by log k (Levy and Goldberg 2014). That is undone.
    """
    u, v, z = map(np.array, probe)
    shift = np.log(noise / z.shape[1])
    positive = np.logaddexp(0, -shift - np.sum(centres[u] * contexts[v], -1))
    negative = np.logaddexp(0, shift + centres[u] @ contexts[z].swapaxes(1, 2))
    return float(np.mean(positive + np.sum(negative, -1, where=v[..., None] != z[:, None])))
