"""Tuned CPU kernels. Each has the weights, values and gradients of a plain block in `models`.

The plain block defines the model, and is what a GPU or TPU runs. A model's `kernels` field chooses.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
from jaxtyping import Array

CHOICES = ("fast", "plain")
_HELD_VALUES = 1 << 24  # The largest intermediate array that is held for the backward pass.


def is_selected(kernels: str) -> bool:
    """Whether to use the kernels that help only on a CPU. A GPU or TPU never gets them."""
    return kernels == "fast" and jax.default_backend() == "cpu"


def rematerialised(
    function: Callable[[Array], tuple[Array, Any]], batch: Array, values: int
) -> tuple[Array, Any]:
    """Calls `function` on a batch without holding large arrays for the backward pass.

    A large batch is worked on in chunks of one example for each device, and the backward pass
    computes each chunk again. `jax.checkpoint` alone saves nothing on a CPU, where XLA merges the
    two computations.

    Args:
        function: Takes some examples. Returns a row for each, and any statistics of them all.
        batch: The examples.
        values: The size of the largest array that `function` makes for one example.

    Returns:
        The rows of all examples, and the statistics stacked over chunks of equal size.
    """
    if len(batch) * values <= _HELD_VALUES:
        rows, statistics = function(batch)
        return rows, jax.tree.map(lambda x: x[None], statistics)
    chunks = batch.reshape(math.gcd(len(batch), jax.device_count()), -1, *batch.shape[1:])
    rows, statistics = jax.lax.map(jax.checkpoint(function), chunks.swapaxes(0, 1))
    return rows.swapaxes(0, 1).reshape(len(batch), *rows.shape[2:]), statistics
