"""wav2vec 2.0 (Baevski et al. 2020): strided convolutions of the waveform, then BERT's layers.

Each convolution is written as a matrix product, which a CPU runs faster, and can run in bfloat16.
"""

import dataclasses
import math

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxmer.models import bert
from jaxmer.models.rnn import Sequences

RATE = 16_000

Samples = Float[Array, "batch samples"]

_EPSILON = 1e-5  # Of the convolutions' norms.
_INIT = nn.initializers.normal(0.02)


@dataclasses.dataclass(frozen=True)
class Options:
    transformer: bert.Options  # Its `positions` are the taps of the positional convolution.
    convolutions: tuple[tuple[int, int, int], ...]  # The channels, taps and stride of each.
    position_groups: int
    tokens: int
    group_norm: bool = True  # After the first convolution; or else a layer norm after each.
    pre_norm: bool = False  # The "stable layer norm" of the large models.
    standardise: bool = True  # Whether each input is scaled to zero mean and unit variance.

    @property
    def hop(self) -> int:
        """The samples from one frame to the next."""
        return math.prod(stride for _, _, stride in self.convolutions)

    def samples(self, frames: int) -> int:
        """The length of the shortest input that gives so many frames."""
        for _, taps, stride in reversed(self.convolutions):
            frames = (frames - 1) * stride + taps
        return frames


def _patches(x: Array, taps: int, stride: int = 1) -> Array:
    """Each run of `taps` frames as one row: `[..., time, width]` to `[..., runs, taps * width]`."""
    last = x.shape[-2] - taps + 1
    return jnp.concatenate([x[..., tap : last + tap : stride, :] for tap in range(taps)], -1)


class Convolution(nn.Module):
    """A strided convolution with no padding. Its kernel is `[taps * inputs, channels]`."""

    channels: int
    taps: int = 1
    stride: int = 1
    dtype: str = "float32"

    @nn.compact
    def __call__(self, x: Sequences) -> Sequences:
        x = _patches(x.astype(self.dtype), self.taps, self.stride)
        kernel = self.param("kernel", _INIT, (x.shape[-1], self.channels)).astype(self.dtype)
        product = jnp.dot(x.reshape(-1, x.shape[-1]), kernel, preferred_element_type=jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (self.channels,))
        return (product + bias).reshape(*x.shape[:2], -1)


class PositionalConvolution(nn.Module):
    """A long, grouped convolution that keeps the length. Its kernel is `[groups, taps, in, out]`.

    Patches of all the taps would be 128 times the input. So one product applies each part of the
    kernel to short patches, and the parts' outputs are shifted and summed.
    """

    taps: int
    groups: int
    dtype: str = "float32"

    @nn.compact
    def __call__(self, x: Sequences) -> Sequences:
        batch, time, width = x.shape
        size, taps = width // self.groups, math.gcd(self.taps, 16)
        kernel = self.param("kernel", _INIT, (self.groups, self.taps, size, size))
        parts = kernel.reshape(self.groups, -1, taps * size, size).astype(self.dtype)
        x = jnp.pad(x.astype(self.dtype), ((0, 0), (self.taps // 2, self.taps // 2), (0, 0)))
        x = _patches(x.reshape(batch, -1, self.groups, size).transpose(2, 0, 1, 3), taps)
        y = jnp.einsum("gbti,gpio->gbtpo", x, parts, preferred_element_type=jnp.float32)
        total = sum(y[:, :, p * taps : p * taps + time, p] for p in range(parts.shape[1]))
        bias = self.param("bias", nn.initializers.zeros, (width,))
        return jnp.moveaxis(total, 0, 2).reshape(batch, time, width) + bias


class Wav2Vec2(nn.Module):
    """The encoder, and the head that CTC trained on it."""

    options: Options

    @nn.compact
    def __call__(self, audio: Samples) -> list[Sequences]:
        """Returns the output of each transformer layer, `[batch, frames, width]`."""
        options, layers = self.options, self.options.transformer
        if options.standardise:
            audio = nn.standardize(audio, epsilon=1e-7, algorithm="stable")
        x = audio[..., None]
        for index, shape in enumerate(options.convolutions):
            dtype = layers.dtype if index else "float32"  # 8 bits are too few for samples.
            x = Convolution(*shape, dtype, name=f"convolution_{index}")(x)
            if not options.group_norm:
                x = nn.LayerNorm(_EPSILON, name=f"norm_{index}")(x)
            elif index == 0:  # A group for each channel.
                x = nn.InstanceNorm(_EPSILON, name="norm_0")(x)
            x = nn.gelu(x, approximate=False)
        x = nn.LayerNorm(layers.epsilon, name="projection_norm")(x)
        x = Convolution(layers.width, dtype=layers.dtype, name="projection")(x)
        positions = PositionalConvolution(
            layers.positions, options.position_groups, layers.dtype, name="positions"
        )
        x += nn.gelu(positions(x), approximate=False)
        norm, states = nn.LayerNorm(layers.epsilon, name="norm"), []
        x = x if options.pre_norm else norm(x)
        for index in range(layers.layers):
            layer = bert.Layer(layers, options.pre_norm, name=f"layer_{index}")
            states.append(x := layer(x, jnp.zeros(()), train=False))
        return [*states[:-1], norm(x) if options.pre_norm else x]

    @nn.compact
    def emissions(self, audio: Samples) -> Float[Array, "batch frames tokens"]:
        """Returns each token's log-probability in each frame."""
        return nn.log_softmax(Convolution(self.options.tokens, name="head")(self(audio)[-1]))
