"""The CNN's block: a 3x3 convolution, batch normalisation, ELU and max-pooling."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Image = Float[Array, "batch bands frames channels"]
Pool = tuple[int, int]
EPSILON = 1e-5


class ConvBlock(nn.Module):
    """One block. Its `batch_stats` are the latest training batch's; the trainer averages them.

    Attributes:
        channels: The number of filters.
        pool: The size of a pool, in bands and frames. The last pools may be partly empty.
        dtype: The type that the convolution computes in.
    """

    channels: int
    pool: Pool
    dtype: str = "float32"

    @nn.compact
    def __call__(self, x: Image, *, train: bool) -> Image:
        he_normal = nn.initializers.he_normal()
        conv = nn.Conv(
            self.channels, (3, 3), use_bias=False, kernel_init=he_normal, dtype=self.dtype
        )
        norm = nn.BatchNorm(use_running_average=not train, momentum=0.0, epsilon=EPSILON)
        for layer in (conv, norm):
            nn.share_scope(self, layer)  # The weights are the block's own, as in `CpuConvBlock`.

        x = conv(x).astype(jnp.float32)
        x = norm(x)
        x = nn.elu(x)
        x = pool_cells(x, self.pool, fill=-jnp.inf)
        return max_over(max_over(x, 4), 2)


def pool_cells(x: Image, pool: Pool, fill: float) -> Array:
    """`x` as `[batch, bands, pool[0], frames, pool[1], channels]`, padded at the far edges."""
    padding = [(0, 0), (0, -x.shape[1] % pool[0]), (0, -x.shape[2] % pool[1]), (0, 0)]
    x = jnp.pad(x, padding, constant_values=fill)
    return x.reshape(len(x), -1, pool[0], x.shape[2] // pool[1], pool[1], x.shape[3])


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
    (x,), (tangent,) = primals, tangents
    chosen = jax.nn.one_hot(x.argmax(axis), x.shape[axis], dtype=bool, axis=axis)
    return max_over(x, axis), jnp.where(chosen, tangent, 0).sum(axis)
