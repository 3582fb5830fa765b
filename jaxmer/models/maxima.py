"""Max-pooling along an axis, with a gradient that is safe on any device."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def max_over(x: Array, axis: int) -> Array:
    """`x.max(axis)`, whose gradient goes to the first largest value, as in PyTorch's pooling.

    JAX's own gradient looks for the values that equal the maximum. If XLA computes `x` again with
    other rounding, none does, and the gradient is NaN. That of `nn.max_pool` does not compile in
    XLA's deterministic GPU mode.
    """
    return x.max(axis)


@max_over.defjvp
def _max_over_jvp(axis: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (x,), (change,) = primals, tangents
    chosen = jax.nn.one_hot(x.argmax(axis), x.shape[axis], dtype=bool, axis=axis)
    return max_over(x, axis), jnp.where(chosen, change, 0).sum(axis)
