"""A faster equal, for a CPU, of the plain LSTM recurrence in `rnn.lstm_states`.

Its backward pass is written by hand. Automatic differentiation keeps ten arrays a step, and adds to
the kernel's gradient in every step. This keeps three, and finds that gradient after the loop.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxmer.models import kernels

Gates = Float[Array, "time batch four_hidden"]
States = Float[Array, "time batch hidden"]


def _activate(gates: Array) -> Array:
    """The sigmoid of three gates and the tanh of the cell's, as one operation that vectorises."""
    scale = jnp.repeat(jnp.array([0.5, 0.5, 1.0, 0.5], gates.dtype), gates.shape[-1] // 4)
    return scale * jnp.tanh(scale * gates) + (1 - scale)


def _forward(projected: Gates, kernel: Array, reverse: bool) -> tuple[States, tuple[Array, ...]]:
    def step(state: tuple[Array, Array], inputs: Array) -> tuple[tuple[Array, Array], tuple]:
        h, before = state
        gates = _activate(inputs + h @ kernel)
        i, f, g, o = jnp.split(gates, 4, -1)
        c = f * before + i * g
        squashed = jnp.tanh(c)
        h = o * squashed
        return (h, c), (h, gates, before, squashed)

    zeros = jnp.zeros((projected.shape[1], len(kernel)), projected.dtype)
    states, *kept = jax.lax.scan(step, (zeros, zeros), projected, reverse=reverse)[1]
    return states, (kernel, states, *kept)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def recur(projected: Gates, kernel: Float[Array, "hidden four_hidden"], reverse: bool) -> States:
    """The states, from zero. The gates are in PyTorch's order: input, forget, cell, output."""
    return _forward(projected, kernel, reverse)[0]


def _backward(reverse: bool, saved: tuple[Array, ...], of_states: States) -> tuple[Gates, Array]:
    kernel, states, *kept = saved
    transposed = kernel.T

    def step(later: tuple[Array, Array], now: tuple[Array, ...]) -> tuple[tuple, Array]:
        gates, before, squashed, of_state = now
        i, f, g, o = jnp.split(gates, 4, -1)
        of_h = later[0] + of_state
        of_c = later[1] + of_h * o * (1 - squashed**2)
        of_gates = jnp.concatenate(
            [
                of_c * g * i * (1 - i),
                of_c * before * f * (1 - f),
                of_c * i * (1 - g**2),
                of_h * squashed * o * (1 - o),
            ],
            -1,
        )
        return (of_gates @ transposed, of_c * f), of_gates

    zeros = jnp.zeros_like(states[0])
    of_gates = jax.lax.scan(step, (zeros, zeros), (*kept, of_states), reverse=not reverse)[1]
    earlier = jnp.concatenate([states[1:], zeros[None]] if reverse else [zeros[None], states[:-1]])
    return of_gates, kernels.outer_sum(earlier, of_gates)


recur.defvjp(_forward, _backward)
