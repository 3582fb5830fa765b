"""`conv_blocks.ConvBlock` for a CPU: the same weights, values and gradients, in less time.

The steps run in another order than they are defined in. ELU rises, and so does the normalisation
once the sign of its scale is moved into the kernel. So pooling can come straight after the
convolution, and the rest works on an eighth of the values or fewer. The normalisation needs only
each channel's mean and variance from before the pooling, and those add up over clips. So a large
batch passes through the convolution a few clips at a time.
"""

import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxmer.models.conv_blocks import EPSILON, ConvBlock, Image, Pool, pool_cells
from jaxmer.models.cpu import convolutions, rematerialised

Moments = tuple[Array, Array]  # The mean and the variance of each channel.


def _max_and_argmax(values: list[Array]) -> tuple[Array, Array]:
    """The elementwise maximum, and which of the arrays first reaches it."""
    largest, argmax = values[0], jnp.zeros(values[0].shape, jnp.int8)
    for index, value in enumerate(values[1:], 1):
        argmax = jnp.where(value > largest, jnp.int8(index), argmax)
        largest = jnp.maximum(largest, value)
    return largest, argmax


def _pool_forward(y: Image, pool: Pool) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    cells = pool_cells(y, pool, -jnp.inf)
    largest, argmax = _max_and_argmax([cells[:, :, i, :, j] for i, j in np.ndindex(pool)])
    zeroed = pool_cells(y, pool, 0.0)
    parts = [zeroed[:, :, i, :, j] for i, j in np.ndindex(pool)]
    count = y.size // y.shape[3]
    mean = jnp.sum(sum(parts), (0, 1, 2)) / count
    square = jnp.sum(sum(part**2 for part in parts), (0, 1, 2)) / count
    return (largest, mean, square), (y, argmax)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def pool_with_moments(y: Image, pool: Pool) -> tuple[Array, ...]:
    """The max-pooled values, and each channel's mean and mean square before pooling."""
    return _pool_forward(y, pool)[0]


def _pool_backward(
    pool: Pool, saved: tuple[Array, ...], cotangents: tuple[Array, ...]
) -> tuple[Array]:
    (y, argmax), (d_largest, d_mean, d_square) = saved, cotangents
    places = np.arange(pool[0] * pool[1], dtype=np.int8).reshape(pool[0], 1, pool[1], 1)
    spread = jnp.where(argmax[:, :, None, :, None] == places, d_largest[:, :, None, :, None], 0)
    spread = spread.reshape(len(y), argmax.shape[1] * pool[0], -1, y.shape[3])
    count = y.size // y.shape[3]
    return (spread[:, : y.shape[1], : y.shape[2]] + d_mean / count + y * (2 * d_square / count),)


pool_with_moments.defvjp(_pool_forward, _pool_backward)


def pool_channels(x: Image, kernel: Array, pool: Pool, dtype: str) -> tuple[Image, Moments]:
    """The pooled convolution, and its mean and variance before the pooling."""
    y = convolutions.conv2d(x.astype(dtype), kernel.astype(dtype)).astype(jnp.float32)
    pooled, mean, square = pool_with_moments(y, pool)
    return pooled, (mean, square - mean**2)


def _suits_tiles(x: Image, pool: Pool) -> bool:
    """Whether 4x4 tiles divide the image and hold whole pools, and the channels are many."""
    return x.shape[3] >= 64 and not any(np.mod(x.shape[1:3], 4)) and not any(np.mod(4, pool))


def pool_tiles(
    x: Image, kernel: Array, pool: Pool
) -> tuple[Float[Array, "batch high wide rows columns channels"], Moments]:
    """`pool_channels` by Winograd's method, with the moments of each tile.

    All tiles are pooled at once, as the channels of one image.
    """
    tiles = convolutions.winograd(x, kernel)
    pooled, mean, square = pool_with_moments(tiles.reshape(1, 4, 4, -1), pool)
    pooled = pooled.reshape(*pooled.shape[1:3], *tiles.shape[2:])
    return jnp.moveaxis(pooled, 2, 0), (mean, square - mean**2)


def _untile(tiles: Float[Array, "batch high wide rows columns channels"]) -> Image:
    batch, high, wide, rows, columns, _ = tiles.shape
    return tiles.transpose(0, 3, 1, 4, 2, 5).reshape(batch, rows * high, columns * wide, -1)


def _pool_patches_forward(
    patches: Float[Array, "bands taps cells"], shifted: Float[Array, "places channels taps"]
) -> tuple[Array, tuple[Array, ...]]:
    def band(taps: Array) -> tuple[Array, Array]:
        products = (shifted.reshape(-1, len(taps)) @ taps).reshape(*shifted.shape[:2], -1)
        return _max_and_argmax(list(products))

    largest, argmax = jax.lax.map(band, patches)
    return largest, (patches, shifted, argmax)


@jax.custom_vjp
def _pool_patches(patches: Array, shifted: Array) -> Array:
    """The largest product over a cell's places.

    It works a band at a time, which stays in the cache, and along the cells, which vectorises.
    """
    return _pool_patches_forward(patches, shifted)[0]


def _pool_patches_backward(saved: tuple[Array, ...], d_largest: Array) -> tuple[Array, Array]:
    patches, shifted, argmax = saved
    places, flat = np.arange(len(shifted), dtype=np.int8), shifted.reshape(-1, shifted.shape[2])

    def band(total: Array, row: tuple[Array, ...]) -> tuple[Array, Array]:
        taps, chosen, cotangent = row
        spread = jnp.where(chosen == places[:, None, None], cotangent, 0).reshape(len(flat), -1)
        return total + spread @ taps.T, flat.T @ spread

    d_flat, d_patches = jax.lax.scan(band, jnp.zeros_like(flat), (patches, argmax, d_largest))
    return d_patches, d_flat.reshape(shifted.shape)


_pool_patches.defvjp(_pool_patches_forward, _pool_patches_backward)


def _patches(x: Image, pool: Pool) -> Float[Array, "bands taps cells"]:
    """Of one channel that divides into pools, the inputs on which each pooled cell depends."""
    (high, wide), rows, columns = pool, x.shape[1] // pool[0], x.shape[2] // pool[1]
    padded = jnp.pad(x[..., 0], ((0, 0), (1, high - 1), (1, wide - 1)))
    cells = padded.reshape(len(x), rows + 1, high, columns + 1, wide).transpose(1, 2, 4, 0, 3)
    cells = jnp.concatenate([cells[..., :-1], cells[:, :, :2, :, 1:]], 2)
    cells = cells.reshape(rows + 1, -1, len(x) * columns)
    return jnp.concatenate([cells[:-1], cells[1:, : 2 * (wide + 2)]], 1)


def _shifted(kernel: Array, pool: Pool) -> Float[Array, "places channels taps"]:
    """The kernel at each place of a pool, as weights of a patch."""
    copies = [
        jnp.pad(kernel[:, :, 0], ((i, pool[0] - 1 - i), (j, pool[1] - 1 - j), (0, 0)))
        for i, j in np.ndindex(pool)
    ]
    return jnp.stack(copies).reshape(len(copies), -1, kernel.shape[3]).swapaxes(1, 2)


def pool_one_channel(x: Image, kernel: Array, pool: Pool) -> Image:
    """The pooled convolution. Its output before pooling, the largest array by far, is not held."""
    largest = _pool_patches(_patches(x, pool), _shifted(kernel, pool))
    return largest.reshape(*largest.shape[:2], len(x), -1).transpose(2, 0, 3, 1)


def moments_of_one_channel(x: Image, kernel: Array, pool: Pool) -> Moments:
    """The convolution's mean and variance, from those of the patches."""
    # Centred, since decibels lie far from zero, and a variance from raw moments would be coarse.
    level = jax.lax.stop_gradient(x.mean())
    patches, shifted = _patches(x, pool) - level, _shifted(kernel, pool)
    gram = (patches @ patches.swapaxes(1, 2)).sum(0)
    mean = jnp.einsum("pkn,n->k", shifted, patches.sum((0, 2))) / x.size
    square = jnp.einsum("pkm,mn,pkn->k", shifted, gram, shifted) / x.size
    return mean + level * kernel.sum((0, 1, 2)), square - mean**2


@jax.custom_jvp
def _elu(x: Array) -> Array:
    """`nn.elu`, whose slope is found from its output. That is one array to hold, and not three."""
    return jnp.where(x > 0, x, jnp.exp(x) - 1)


_elu.defjvps(lambda tangent, y, _: tangent * (jnp.minimum(y, 0) + 1))


class CpuConvBlock(ConvBlock):
    """An equal of `ConvBlock`. A checkpoint of either loads into the other."""

    @nn.compact
    def __call__(self, x: Image, *, train: bool) -> Image:
        kernel = self.param(
            "kernel", nn.initializers.he_normal(), (3, 3, x.shape[3], self.channels)
        )
        scale = self.param("scale", nn.initializers.ones, (self.channels,))
        bias = self.param("bias", nn.initializers.zeros, (self.channels,))
        mean = self.variable("batch_stats", "mean", jnp.zeros, self.channels)
        variance = self.variable("batch_stats", "var", jnp.ones, self.channels)

        sign = jnp.where(scale < 0, -1.0, 1.0)
        kernel, values = kernel * sign, x.shape[1] * x.shape[2] * self.channels

        def update_stats(batch_mean: Array, batch_variance: Array) -> None:
            if train and not self.is_initializing():
                mean.value, variance.value = sign * batch_mean, jnp.maximum(batch_variance, 0)

        def activate(pooled: Image) -> Image:
            gain = sign * scale * jax.lax.rsqrt(variance.value + EPSILON)
            return _elu(pooled * gain + (bias - sign * mean.value * gain))

        if x.shape[3] == 1 and not any(np.mod(x.shape[1:3], self.pool)):
            update_stats(*moments_of_one_channel(x, kernel, self.pool))
            return rematerialised(
                lambda clips: (activate(pool_one_channel(clips, kernel, self.pool)), ()),
                x,
                values // math.prod(self.pool),
            )[0]
        if self.dtype == "float32" and _suits_tiles(x, self.pool):
            tiles, (means, variances) = rematerialised(
                lambda clips: pool_tiles(clips, kernel, self.pool), x, values
            )
            pooled = _untile(tiles)
        else:
            pooled, (means, variances) = rematerialised(
                lambda clips: pool_channels(clips, kernel, self.pool, self.dtype), x, values
            )
        means, variances = (each.reshape(-1, self.channels) for each in (means, variances))
        update_stats(means.mean(0), variances.mean(0) + means.var(0))
        return activate(pooled)
