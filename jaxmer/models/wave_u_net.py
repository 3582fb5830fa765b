"""Separators of the voice: Wave-U-Net (Stoller, Ewert and Dixon 2018), and the same on frames.

No convolution pads, so an output sample depends only on real input. Windows that start a multiple
of `stride` apart therefore join without a seam.
"""

import functools
import math
from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxmer.models import cpu, spectral
from jaxmer.models.cpu import convolutions

Signal = Float[Array, "batch time channels"]
_SLOPE = 0.2


def interpolate(x: Signal) -> Signal:
    """Puts the mean between each two neighbours: n samples become 2n - 1."""
    between = (x + jnp.roll(x, -1, 1)) / 2
    return jnp.stack([x, between], 2).reshape(len(x), -1, x.shape[2])[:, :-1]


def centre(x: Array, length: int) -> Array:
    """The middle `length` steps of time."""
    return jax.lax.dynamic_slice_in_dim(x, (x.shape[1] - length) // 2, length, 1)


def convolve(x: Signal, kernel: Float[Array, "size channels features"], stride: int) -> Signal:
    """A convolution with no padding."""
    layout = ("NWC", "WIO", "NWC")
    return jax.lax.conv_general_dilated(x, kernel, (stride,), "VALID", dimension_numbers=layout)


class Conv(nn.Module):
    """An unpadded convolution and a leaky ReLU. One set of weights serves any stride."""

    features: int
    size: int
    dtype: str
    kernels: str

    @nn.compact
    def __call__(self, x: Signal, stride: int = 1) -> Signal:
        shape = (self.size, x.shape[2], self.features)
        kernel = self.param("kernel", nn.initializers.glorot_uniform(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        conv = convolutions.conv1d if cpu.is_selected(self.kernels) else convolve
        y = conv(x.astype(self.dtype), kernel.astype(self.dtype), stride)
        return nn.leaky_relu(y.astype(jnp.float32) + bias, _SLOPE)


class UNet(nn.Module):
    """Convolves and decimates on the way down; interpolates, joins and convolves on the way up.

    Attributes:
        levels: How often the signal is decimated.
        first: The filters of the first level.
        growth: The filters that each further level adds.
        down: The size of a kernel on the way down.
        up: The size of a kernel on the way up.
        dtype: The type that the convolutions compute in.
        kernels: One of `cpu.CHOICES`.
    """

    levels: int = 12
    first: int = 24
    growth: int = 24
    down: int = 15
    up: int = 5
    dtype: str = "float32"
    kernels: str = "fast"

    @nn.nowrap
    def window(self, outputs: int) -> tuple[int, int]:
        """The lengths of input and output of the least window with `outputs` or more."""
        middle = outputs
        for _ in range(self.levels):
            middle = math.ceil((middle + self.up) / 2)
        inputs, outputs = middle + self.down - 1, middle
        for _ in range(self.levels):
            inputs, outputs = 2 * inputs + self.down - 2, 2 * outputs - self.up
        return inputs, outputs

    @nn.compact
    def __call__(self, x: Signal) -> Signal:
        conv = functools.partial(Conv, dtype=self.dtype, kernels=self.kernels)
        widths = [self.first + level * self.growth for level in range(self.levels + 1)]
        downs = [conv(width, self.down) for width in widths]
        ups = [conv(width, self.up) for width in reversed(widths[:-1])]
        return (_u_net if self.kernels == "plain" else _pruned_u_net)(downs, ups, x)


def _u_net(downs: list[Conv], ups: list[Conv], x: Signal) -> Signal:
    skips = []
    for conv in downs[:-1]:
        x = conv(x)
        skips.append(x)
        x = x[:, ::2]
    x = downs[-1](x)
    for conv in ups:
        x = interpolate(x)
        x = conv(jnp.concatenate([centre(skips.pop(), x.shape[1]), x], 2))
    return x


def _pruned_u_net(downs: list[Conv], ups: list[Conv], x: Signal) -> Signal:
    """`_u_net` without the outputs that it throws away, which saves work on any device.

    Of a level's convolution, only every other output goes down, and only the middle ones go across.
    """
    levels = []
    for conv in downs[:-1]:
        levels.append((conv, x))
        x = conv(x, stride=2)
    x = downs[-1](x)
    for conv in ups:
        x = interpolate(x)
        down, inputs = levels.pop()
        skip = down(centre(inputs, x.shape[1] + down.size - 1))
        x = conv(jnp.concatenate([skip, x], 2))
    return x


class WaveUNet(nn.Module):
    """From the mixture to the voice. The accompaniment is the mixture minus the voice."""

    net: UNet

    @property
    def stride(self) -> int:
        return int(2**self.net.levels)

    @nn.nowrap
    def window(self, outputs: int) -> tuple[int, int]:
        return self.net.window(outputs)

    @nn.compact
    def __call__(self, mixture: Signal) -> Signal:
        x = self.net(mixture)
        x = jnp.concatenate([centre(mixture, x.shape[1]), x], 2)
        return jnp.tanh(nn.Dense(mixture.shape[2], kernel_init=nn.initializers.glorot_uniform())(x))


class FrameUNet(nn.Module):
    """A Wave-U-Net whose outer levels are a fixed Fourier transform, and whose output is a mask.

    The learned levels run once a frame, not once a sample, and need not learn a filter bank first.
    Each frame is scaled by its own level, so louder input gives the same output, louder.
    """

    net: UNet
    frame: int = 1024

    @property
    def stride(self) -> int:
        return int(self.frame // 4 * 2**self.net.levels)

    @nn.nowrap
    def window(self, outputs: int) -> tuple[int, int]:
        hop = self.frame // 4
        inputs, outputs = self.net.window(math.ceil(outputs / hop) + 3)
        return (inputs + 3) * hop, (outputs - 3) * hop

    @nn.compact
    def __call__(self, mixture: Signal) -> Signal:
        batch, _, channels = mixture.shape
        hop = self.frame // 4
        spectrum = spectral.stft(
            mixture.swapaxes(1, 2).reshape(batch * channels, -1), self.frame, hop
        )
        power = spectral.power(spectrum)
        features = jnp.log1p(10 * jnp.sqrt(power / (power.mean(2, keepdims=True) + 1e-12))) - 1

        x = self.net(nn.LayerNorm()(nn.Dense(self.net.first, dtype=self.net.dtype)(features)))
        logits = nn.Dense(power.shape[2], dtype=self.net.dtype)(nn.LayerNorm()(x))
        count = x.shape[1]
        # A bin's own level tells a peak from its flanks more exactly than the narrow net can.
        own = self.param("own", nn.initializers.zeros, (power.shape[2],)) * centre(features, count)
        masked = nn.sigmoid(logits + own) * centre(spectrum, count)
        return spectral.istft(masked, hop).reshape(batch, channels, -1).swapaxes(1, 2)


Separator = WaveUNet | FrameUNet


class Errors(nn.Module):
    """Separates the sum of `stems` (the voice's channels, then the rest's), and measures errors."""

    separator: Separator

    def __call__(self, batch: Mapping[str, Array], *, train: bool) -> dict[str, Array]:
        voice, rest = jnp.split(batch["stems"], 2, axis=2)
        found = self.separator(voice + rest)
        error = found - centre(voice, found.shape[1])
        return {
            "squared": jnp.mean(error**2, (1, 2)),
            "absolute": jnp.mean(jnp.abs(error), (1, 2)),
            "unseparated": jnp.mean(centre(rest, found.shape[1]) ** 2, (1, 2)),
        }
