"""A faster equal, for a CPU, of the plain LSTM recurrence in `rnn.lstm_states`.

Its backward pass is written by hand. Automatic differentiation keeps ten arrays a step, and adds to
the kernel's gradient in every step. This keeps two, and finds that gradient after the loop.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Gates = Float[Array, "time batch four_hidden"]
States = Float[Array, "time batch hidden"]


def _activate(gates: Array) -> list[Array]:
    i, f, g, o = jnp.split(gates, 4, -1)
    i, f, o = (0.5 + 0.5 * jnp.tanh(0.5 * gate) for gate in (i, f, o))  # The sigmoid.
    return [i, f, jnp.tanh(g), o]


def _forward(projected: Gates, kernel: Array, reverse: bool) -> tuple[States, tuple[Array, ...]]:
    def step(state: tuple[Array, Array], inputs: Array) -> tuple[tuple[Array, Array], tuple]:
        h, before = state
        gates = inputs + h @ kernel
        i, f, g, o = _activate(gates)
        c = f * before + i * g
        h = o * jnp.tanh(c)
        return (h, c), (h, gates, before)

    zeros = jnp.zeros((projected.shape[1], len(kernel)), projected.dtype)
    states, gates, cells = jax.lax.scan(step, (zeros, zeros), projected, reverse=reverse)[1]
    return states, (kernel, states, gates, cells)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def recur(projected: Gates, kernel: Float[Array, "hidden four_hidden"], reverse: bool) -> States:
    """The states, from zero. The gates are in PyTorch's order: input, forget, cell, output."""
    return _forward(projected, kernel, reverse)[0]


def _backward(reverse: bool, saved: tuple[Array, ...], of_states: States) -> tuple[Gates, Array]:
    kernel, states, gates, cells = saved
    transposed = kernel.T

    def step(later: tuple[Array, Array], now: tuple[Array, ...]) -> tuple[tuple, Array]:
        (i, f, g, o), before = _activate(now[0]), now[1]
        squashed = jnp.tanh(f * before + i * g)
        of_h = later[0] + now[2]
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
    of_gates = jax.lax.scan(step, (zeros, zeros), (gates, cells, of_states), reverse=not reverse)[1]
    earlier = jnp.concatenate(
        [states[1:], zeros[None]] if reverse else [zeros[None], states[:-1]]
    ).reshape(-1, len(kernel))
    # A CPU is quicker to transpose the small operand than to multiply it as it lies.
    return of_gates, jax.lax.optimization_barrier(earlier.T) @ of_gates.reshape(len(earlier), -1)


recur.defvjp(_forward, _backward)
