"""Convolutions for a CPU, where multiplications take nearly all of the time.

Winograd's method and overlap-save need fewer, and have one form (Lavin and Gray 2016). The input
is cut into overlapping tiles. Fixed matrices take each tile and the kernel to a few points, where
the convolution is one matmul for each point, and a third matrix takes the result back. The fixed
matrices cost the same whatever the other side's width, so this pays only with many channels.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Image = Float[Array, "batch height width channels"]
_FOURIER_TILE = 32


def _conv2d(x: Image, kernel: Array) -> Image:
    return jax.lax.conv_general_dilated(
        x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


@jax.custom_vjp
def conv2d(x: Image, kernel: Array) -> Image:
    """A padded 3x3 convolution. XLA's kernel gradient runs at a fifth of a matmul's rate."""
    return _conv2d(x, kernel)


def _kernel_cotangent(x: Image, cotangent: Image) -> Array:
    """One product for each band: three bands of the input against three shifts of the cotangent."""
    _, bands, frames, channels = x.shape
    # Transposed once, so that any three bands lie together as the rows of a matrix.
    x = jnp.pad(x.transpose(1, 3, 0, 2).reshape(bands, channels, -1), ((1, 1), (0, 0), (0, 0)))

    def add(band: Array, total: Array) -> Array:
        inputs = jax.lax.dynamic_slice_in_dim(x, band, 3).reshape(3 * channels, -1)
        row = jnp.pad(cotangent[:, band], ((0, 0), (1, 1), (0, 0)))
        shifted = jnp.concatenate([row[:, 2 - j : 2 - j + frames] for j in range(3)], 2)
        return total + inputs @ shifted.reshape(-1, shifted.shape[2])

    zeros = jnp.zeros((3 * channels, 3 * cotangent.shape[3]), x.dtype)
    total = jax.lax.fori_loop(0, bands, add, zeros)
    return total.reshape(3, channels, 3, -1).swapaxes(1, 2)


def _conv2d_backward(saved: tuple[Image, Array], cotangent: Image) -> tuple[Image, Array]:
    x, kernel = saved
    return _conv2d(cotangent, kernel[::-1, ::-1].swapaxes(2, 3)), _kernel_cotangent(x, cotangent)


conv2d.defvjp(lambda x, kernel: (_conv2d(x, kernel), (x, kernel)), _conv2d_backward)


class _Transforms(NamedTuple):
    input_transform: Float[np.ndarray, "points tile"]
    kernel_transform: Float[np.ndarray, "points taps"]
    output_transform: Float[np.ndarray, "outputs points"]

    def convolve(
        self,
        tiles: Float[Array, "tile count channels"],
        kernel: Float[Array, "taps channels features"],
    ) -> Float[Array, "outputs count features"]:
        points = _transform(self.input_transform, tiles) @ _transform(self.kernel_transform, kernel)
        return _transform(self.output_transform, points)


def _transform(matrix: np.ndarray, x: Array) -> Array:
    """`matrix` times `x`, along its first axis.

    JAX's own gradient would transpose the large array twice, where this transposes the matrix.
    """
    matrix = matrix.astype(np.float32)
    product = jax.custom_vjp(lambda x: matrix @ x)
    product.defvjp(lambda x: (matrix @ x, None), lambda _, cotangent: (matrix.T @ cotangent,))
    return product(x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])


def _overlapping(x: Array, place: int, tile: int, overlap: int) -> Array:
    """Extends each tile, along the axis `place`, with the start of the next along `tile`."""
    own = jax.lax.slice_in_dim(x, 0, -1, axis=tile)
    following = jax.lax.slice_in_dim(x, 1, None, axis=tile)
    return jnp.concatenate([own, jax.lax.slice_in_dim(following, 0, overlap, axis=place)], place)


@functools.cache
def _winograd() -> _Transforms:
    """F(4x4, 3x3): polynomials are multiplied by their values at five points and at infinity."""

    def values(terms: int) -> np.ndarray:
        return np.vstack([np.vander([0, 1, -1, 2, -0.5], terms, True), np.eye(terms)[-1]])

    along_one_axis = np.linalg.inv(values(6)).T, values(3), values(4).T
    return _Transforms(*(np.kron(matrix, matrix) for matrix in along_one_axis))


def winograd(
    x: Image, kernel: Float[Array, "3 3 channels features"]
) -> Float[Array, "4 4 batch rows columns features"]:
    """A 3x3 convolution, padded to keep its size, with 36 products for 16 outputs and not 144.

    The height and the width must be multiples of 4. The output is left in its tiles.
    """
    batch, rows, columns, channels = len(x), x.shape[1] // 4, x.shape[2] // 4, x.shape[3]
    x = jnp.pad(x, ((0, 0), (1, 3), (1, 3), (0, 0)))
    x = x.reshape(batch, rows + 1, 4, columns + 1, 4, channels).transpose(2, 4, 0, 1, 3, 5)
    tiles = _overlapping(_overlapping(x, 0, 3, 2), 1, 4, 2).reshape(36, -1, channels)
    y = _winograd().convolve(tiles, kernel.reshape(9, channels, -1))
    return y.reshape(4, 4, batch, rows, columns, -1)


@functools.cache
def _fourier(taps: int) -> _Transforms:
    """The real DFT, with each complex product as three real ones (Gauss's trick)."""
    forward = np.fft.rfft(np.eye(_FOURIER_TILE), axis=0)
    a, b = forward.real, forward.imag
    c, d = a[:, :taps], -b[:, :taps]  # The conjugate, since a network's kernel is not reversed.
    real, imaginary = (np.fft.irfft(unit * np.eye(len(a)), axis=0) for unit in (1, 1j))
    inner = slice(1, -1)  # The first and last bins are real, and need one product.
    return _Transforms(
        np.vstack([a + b, a[inner], b[inner]]),
        np.vstack([c, (d - c)[inner], (c + d)[inner]]),
        np.hstack([real + imaginary, imaginary[:, inner], -real[:, inner]])[: len(real) - taps + 1],
    )


def overlap_save(
    x: Float[Array, "batch time channels"], kernel: Float[Array, "taps channels features"]
) -> Float[Array, "batch outputs features"]:
    """An unpadded convolution of at most 16 taps. With 8, it takes 47 products and not 200."""
    (batch, length, channels), overlap = x.shape, len(kernel) - 1
    hop = _FOURIER_TILE - overlap
    count = math.ceil((length - overlap) / hop)
    x = jnp.pad(x, ((0, 0), (0, (count + 1) * hop - length), (0, 0)))
    x = x.reshape(batch, count + 1, hop, channels).transpose(2, 0, 1, 3)
    tiles = _overlapping(x, 0, 2, overlap).reshape(_FOURIER_TILE, -1, channels)
    y = _fourier(len(kernel)).convolve(tiles, kernel)
    y = y.reshape(hop, batch, count, -1).transpose(1, 2, 0, 3)
    return y.reshape(batch, count * hop, -1)[:, : length - overlap]


def conv1d(x: Array, kernel: Array, stride: int) -> Array:
    """`wave_u_net.convolve` with the stride folded into the channels, and by DFT if quicker.

    On a CPU, the gradients of a strided convolution spend half their time multiplying zeros.
    """
    count, taps = (x.shape[1] - len(kernel)) // stride + 1, math.ceil(len(kernel) / stride)
    length = (count + taps - 1) * stride
    x = jnp.pad(x[:, :length], ((0, 0), (0, max(0, length - x.shape[1])), (0, 0)))
    kernel = jnp.pad(kernel, ((0, taps * stride - len(kernel)), (0, 0), (0, 0)))
    x, kernel = x.reshape(len(x), length // stride, -1), kernel.reshape(taps, -1, kernel.shape[2])
    # The outputs must repay the kernel's transform, and the channels that of the tiles.
    is_large = taps * len(x) * count >= 4_000 and taps * min(kernel.shape[1:]) >= 240
    if is_large and 5 <= taps <= 16 and x.dtype == jnp.float32:
        return overlap_save(x, kernel)
    return jax.lax.conv_general_dilated(
        x, kernel, (1,), "VALID", dimension_numbers=("NWC", "WIO", "NWC")
    )
