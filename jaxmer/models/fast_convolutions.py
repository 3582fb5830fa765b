"""Convolutions with fewer multiplications, for a CPU, where those take nearly all of the time.

Both have one form (Lavin and Gray 2016). The input is cut into overlapping tiles. Fixed matrices
take each tile and the kernel to a few points, where the convolution is one product of matrices for
each point, and a third matrix takes the result back. The fixed matrices cost the same whatever the
other side's width, so this pays only with many channels.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_FOURIER_TILE = 32


class _Transforms(NamedTuple):
    of_inputs: Float[np.ndarray, "points tile"]
    of_kernel: Float[np.ndarray, "points taps"]
    to_outputs: Float[np.ndarray, "outputs points"]

    def convolve(
        self,
        tiles: Float[Array, "tile count channels"],
        kernel: Float[Array, "taps channels features"],
    ) -> Float[Array, "outputs count features"]:
        points = _transform(self.of_inputs, tiles) @ _transform(self.of_kernel, kernel)
        return _transform(self.to_outputs, points)


def _transform(matrix: np.ndarray, x: Array) -> Array:
    """`matrix` times `x`, along its first axis.

    JAX's own gradient would transpose the large array twice, where this transposes the matrix.
    """
    matrix = matrix.astype(np.float32)
    product = jax.custom_vjp(lambda x: matrix @ x)
    product.defvjp(lambda x: (matrix @ x, None), lambda _, change: (matrix.T @ change,))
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
    x: Float[Array, "batch height width channels"], kernel: Float[Array, "3 3 channels features"]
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
