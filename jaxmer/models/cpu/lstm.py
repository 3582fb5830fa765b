"""`rnn.lstm_states`, and the projection of its inputs, for a CPU.

The backward pass is written by hand. Automatic differentiation keeps ten arrays a step, and adds to
the kernel's gradient in every step. This keeps three, and finds that gradient after the loop.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Gates = Float[Array, "time batch four_hidden"]
States = Float[Array, "time batch hidden"]


@jax.custom_vjp
def _product(x: Array, kernel: Array) -> Array:
    """`x @ kernel` for a matrix `kernel`, whose gradient is `_kernel_cotangent`."""
    return x @ kernel


def _kernel_cotangent(x: Array, cotangent: Array) -> Array:
    """The cotangent of a product's kernel. A CPU is quicker to transpose `x` first."""
    rows = jax.lax.optimization_barrier(x.reshape(-1, x.shape[-1]).T)
    return rows @ cotangent.reshape(-1, cotangent.shape[-1])


_product.defvjp(
    lambda x, kernel: (x @ kernel, (x, kernel)),
    lambda saved, cotangent: (cotangent @ saved[1].T, _kernel_cotangent(saved[0], cotangent)),
)


def dot_general(x: Array, kernel: Array, *_dimensions: Any, **_options: Any) -> Array:
    """`x @ kernel` with a faster backward pass, as `nn.Dense` takes it."""
    return _product(x, kernel)


def _activate(gates: Array) -> Array:
    """The sigmoid of three gates and the tanh of the cell's, as one operation that vectorises."""
    scale = jnp.repeat(jnp.array([0.5, 0.5, 1.0, 0.5], gates.dtype), gates.shape[-1] // 4)
    return scale * jnp.tanh(scale * gates) + (1 - scale)


def _forward(projected: Gates, kernel: Array, reverse: bool) -> tuple[States, tuple[Array, ...]]:
    def step(state: tuple[Array, Array], inputs: Array) -> tuple[tuple[Array, Array], tuple]:
        h, c_prev = state
        gates = _activate(inputs + h @ kernel)
        i, f, g, o = jnp.split(gates, 4, -1)
        c = f * c_prev + i * g
        tanh_c = jnp.tanh(c)
        h = o * tanh_c
        return (h, c), (h, gates, c_prev, tanh_c)

    zeros = jnp.zeros((projected.shape[1], len(kernel)), projected.dtype)
    states, *activations = jax.lax.scan(step, (zeros, zeros), projected, reverse=reverse)[1]
    return states, (kernel, states, *activations)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def lstm_states(
    projected: Gates, kernel: Float[Array, "hidden four_hidden"], reverse: bool
) -> States:
    """The states, from zero. The gates are in PyTorch's order: input, forget, cell, output."""
    return _forward(projected, kernel, reverse)[0]


def _backward(reverse: bool, saved: tuple[Array, ...], d_states: States) -> tuple[Gates, Array]:
    kernel, states, *activations = saved
    transposed = kernel.T

    def step(carry: tuple[Array, Array], inputs: tuple[Array, ...]) -> tuple[tuple, Array]:
        gates, c_prev, tanh_c, d_state = inputs
        i, f, g, o = jnp.split(gates, 4, -1)
        d_h = carry[0] + d_state
        d_c = carry[1] + d_h * o * (1 - tanh_c**2)
        d_gates = jnp.concatenate(
            [
                d_c * g * i * (1 - i),
                d_c * c_prev * f * (1 - f),
                d_c * i * (1 - g**2),
                d_h * tanh_c * o * (1 - o),
            ],
            -1,
        )
        return (d_gates @ transposed, d_c * f), d_gates

    zeros = jnp.zeros_like(states[0])
    d_gates = jax.lax.scan(step, (zeros, zeros), (*activations, d_states), reverse=not reverse)[1]
    h_prev = jnp.concatenate([states[1:], zeros[None]] if reverse else [zeros[None], states[:-1]])
    return d_gates, _kernel_cotangent(h_prev, d_gates)


lstm_states.defvjp(_forward, _backward)
