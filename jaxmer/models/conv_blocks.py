"""The CNN's block: a 3x3 convolution, batch normalisation, ELU and max-pooling.

The steps run in another order than they are defined in, with the same result. ELU rises, and so
does the normalisation once the sign of its scale is moved into the kernel. So pooling can come
straight after the convolution, and the rest works on an eighth of the values or fewer.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Image = Float[Array, "batch bands frames channels"]
Pool = tuple[int, int]
EPSILON = 1e-5


def _convolve(x: Image, kernel: Array) -> Image:
    return jax.lax.conv_general_dilated(
        x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


@jax.custom_vjp
def convolve(x: Image, kernel: Array) -> Image:
    """On a CPU, XLA's own gradient of the kernel runs at a fifth of the rate of a product."""
    return _convolve(x, kernel)


def _kernel_gradient(x: Image, change: Image) -> Array:
    """One product for each band: three bands of the input against three shifts of the change."""
    x = jnp.pad(x, ((0, 0), (1, 1), (0, 0), (0, 0)))
    frames = x.shape[2]

    def add(band: Array, total: Array) -> Array:
        inputs = jnp.concatenate([x[:, band + i] for i in range(3)], 2)
        row = jnp.pad(change[:, band], ((0, 0), (1, 1), (0, 0)))
        shifted = jnp.concatenate([row[:, 2 - j : 2 - j + frames] for j in range(3)], 2)
        return total + jnp.einsum("btc,btk->ck", inputs, shifted)

    zeros = jnp.zeros((3 * x.shape[3], 3 * change.shape[3]), x.dtype)
    total = jax.lax.fori_loop(0, change.shape[1], add, zeros)
    return total.reshape(3, x.shape[3], 3, -1).swapaxes(1, 2)


def _convolve_backward(saved: tuple[Image, Array], change: Image) -> tuple[Image, Array]:
    x, kernel = saved
    return _convolve(change, kernel[::-1, ::-1].swapaxes(2, 3)), jax.lax.platform_dependent(
        x,
        change,
        cpu=_kernel_gradient,
        default=lambda x, change: jax.vjp(functools.partial(_convolve, x), kernel)[1](change)[0],
    )


convolve.defvjp(lambda x, kernel: (_convolve(x, kernel), (x, kernel)), _convolve_backward)


def _first_largest(values: list[Array]) -> tuple[Array, Array]:
    """The elementwise maximum, and which of the arrays first reaches it."""
    largest, which = values[0], jnp.zeros(values[0].shape, jnp.int8)
    for index, value in enumerate(values[1:], 1):
        which = jnp.where(value > largest, jnp.int8(index), which)
        largest = jnp.maximum(largest, value)
    return largest, which


def _cells(y: Image, pool: Pool, fill: float) -> Array:
    """`[batch, bands, pool[0], frames, pool[1], channels]`, padded at the far edges."""
    y = jnp.pad(
        y,
        [(0, 0), (0, -y.shape[1] % pool[0]), (0, -y.shape[2] % pool[1]), (0, 0)],
        constant_values=fill,
    )
    return y.reshape(len(y), -1, pool[0], y.shape[2] // pool[1], pool[1], y.shape[3])


def _pool_forward(y: Image, pool: Pool) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    cells = _cells(y, pool, -jnp.inf)
    largest, which = _first_largest([cells[:, :, i, :, j] for i, j in np.ndindex(pool)])
    zeroed = _cells(y, pool, 0.0)
    parts = [zeroed[:, :, i, :, j] for i, j in np.ndindex(pool)]
    count = y.size // y.shape[3]
    mean = jnp.sum(sum(parts), (0, 1, 2)) / count
    square = jnp.sum(sum(part**2 for part in parts), (0, 1, 2)) / count
    return (largest, mean, square), (y, which)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def pool_with_moments(y: Image, pool: Pool) -> tuple[Array, ...]:
    """The max-pooled values, and each channel's mean and mean square before pooling."""
    return _pool_forward(y, pool)[0]


def _pool_backward(
    pool: Pool, saved: tuple[Array, ...], changes: tuple[Array, ...]
) -> tuple[Array]:
    (y, which), (of_largest, of_mean, of_square) = saved, changes
    places = np.arange(pool[0] * pool[1], dtype=np.int8).reshape(pool[0], 1, pool[1], 1)
    spread = jnp.where(which[:, :, None, :, None] == places, of_largest[:, :, None, :, None], 0)
    spread = spread.reshape(len(y), which.shape[1] * pool[0], -1, y.shape[3])
    count = y.size // y.shape[3]
    return (spread[:, : y.shape[1], : y.shape[2]] + of_mean / count + y * (2 * of_square / count),)


pool_with_moments.defvjp(_pool_forward, _pool_backward)


def _pool_patches_forward(
    patches: Float[Array, "bands taps cells"], kernels: Float[Array, "places channels taps"]
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    def band(taps: Array) -> tuple[Array, ...]:
        products = (kernels.reshape(-1, len(taps)) @ taps).reshape(*kernels.shape[:2], -1)
        return *_first_largest(list(products)), taps @ taps.T

    largest, which, gram = jax.lax.map(band, patches)
    return (largest, gram.sum(0)), (patches, kernels, which)


@jax.custom_vjp
def _pool_patches(patches: Array, kernels: Array) -> tuple[Array, ...]:
    """The largest product over a cell's places, and the Gram matrix of the taps.

    It works a band at a time, which stays in the cache, and along the cells, which vectorises.
    """
    return _pool_patches_forward(patches, kernels)[0]


def _pool_patches_backward(
    saved: tuple[Array, ...], changes: tuple[Array, ...]
) -> tuple[Array, Array]:
    (patches, kernels, which), (of_largest, of_gram) = saved, changes
    places, flat = np.arange(len(kernels), dtype=np.int8), kernels.reshape(-1, kernels.shape[2])

    def band(total: Array, row: tuple[Array, ...]) -> tuple[Array, Array]:
        taps, chosen, change = row
        spread = jnp.where(chosen == places[:, None, None], change, 0).reshape(len(flat), -1)
        return total + spread @ taps.T, flat.T @ spread + (of_gram + of_gram.T) @ taps

    of_flat, of_patches = jax.lax.scan(band, jnp.zeros_like(flat), (patches, which, of_largest))
    return of_patches, of_flat.reshape(kernels.shape)


_pool_patches.defvjp(_pool_patches_forward, _pool_patches_backward)


def pool_one_channel(x: Image, kernel: Array, pool: Pool) -> tuple[Array, ...]:
    """The pooled convolution, and its mean and variance, of one channel that divides into pools.

    The convolution's output, the network's largest array by far, is never held. Each pooled cell
    depends on a small patch of the input, and the moments on those of the patches.
    """
    (high, wide), rows, columns = pool, x.shape[1] // pool[0], x.shape[2] // pool[1]
    padded = jnp.pad(x[..., 0], ((0, 0), (1, high - 1), (1, wide - 1)))
    cells = padded.reshape(len(x), rows + 1, high, columns + 1, wide).transpose(1, 2, 4, 0, 3)
    cells = jnp.concatenate([cells[..., :-1], cells[:, :, :2, :, 1:]], 2)
    cells = cells.reshape(rows + 1, -1, len(x) * columns)
    patches = jnp.concatenate([cells[:-1], cells[1:, : 2 * (wide + 2)]], 1)
    kernels = jnp.stack(
        [
            jnp.pad(kernel[:, :, 0], ((i, high - 1 - i), (j, wide - 1 - j), (0, 0)))
            .reshape(patches.shape[1], -1)
            .T
            for i, j in np.ndindex(pool)
        ]
    )
    # Centred, since decibels lie far from zero, and a variance from raw moments would be coarse.
    level = jax.lax.stop_gradient(x.mean())
    largest, gram = _pool_patches(patches - level, kernels)
    mean = jnp.einsum("pkn,n->k", kernels, (patches - level).sum((0, 2))) / x.size
    variance = (
        jnp.einsum("pkm,mn,pkn->k", kernels, gram, kernels, precision="highest") / x.size - mean**2
    )
    offset = level * kernel.sum((0, 1, 2))
    largest = largest.reshape(rows, -1, len(x), columns).transpose(2, 0, 3, 1)
    return largest + offset, mean + offset, variance


class Block(nn.Module):
    """`batch_stats` are those of the latest training batch. The trainer averages them."""

    channels: int
    pool: Pool
    dtype: str = "float32"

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
        if x.shape[3] == 1:
            pooled, first, second = pool_one_channel(x, kernel * sign, self.pool)
        else:
            y = convolve(x.astype(self.dtype), (kernel * sign).astype(self.dtype))
            pooled, first, second = pool_with_moments(y.astype(jnp.float32), self.pool)
            second -= first**2
        if train:
            mean.value, variance.value = sign * first, jnp.maximum(second, 0)
        normal = (pooled - sign * mean.value) * jax.lax.rsqrt(variance.value + EPSILON)
        return nn.elu(sign * scale * normal + bias)
