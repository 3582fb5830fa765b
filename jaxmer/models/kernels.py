"""The choice between a block's plain form and a faster equal, which has the same weights."""

import math
from collections.abc import Callable
from typing import Any

import jax
from jaxtyping import Array

CHOICES = ("fast", "plain")
_HELD_VALUES = 1 << 24  # The largest intermediate array that is held for the backward pass.


def for_cpu(kernels: str) -> bool:
    """Whether to use the kernels that help only on a CPU. A GPU or TPU never gets them."""
    return kernels == "fast" and jax.default_backend() == "cpu"


@jax.custom_vjp
def product(x: Array, kernel: Array) -> Array:
    """`x @ kernel` for a matrix `kernel`, whose gradient is `outer_sum`."""
    return x @ kernel


def outer_sum(x: Array, change: Array) -> Array:
    """The gradient of a product's kernel. A CPU is quicker to transpose `x` first."""
    rows = jax.lax.optimization_barrier(x.reshape(-1, x.shape[-1]).T)
    return rows @ change.reshape(-1, change.shape[-1])


product.defvjp(
    lambda x, kernel: (x @ kernel, (x, kernel)),
    lambda saved, change: (change @ saved[1].T, outer_sum(saved[0], change)),
)


def dot_general(x: Array, kernel: Array, *_dimensions: Any, **_options: Any) -> Array:
    """`product`, as `nn.Dense` takes it."""
    return product(x, kernel)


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
