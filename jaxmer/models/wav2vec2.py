"""wav2vec 2.0 (Baevski et al. 2020): strided convolutions of the waveform, then BERT's layers.

Each convolution is written as a matrix product, which a CPU runs faster, and can run in bfloat16.
"""

import dataclasses
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxmer.backend import full_precision
from jaxmer.models import bert
from jaxmer.models.rnn import Sequences

RATE = 16_000

Samples = Float[Array, "batch samples"]

_EPSILON = 1e-5  # Of the convolutions' norms.
_BLOCK = 50  # Frames.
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

    def frames(self, samples: int) -> int:
        return (samples - self.samples(1)) // self.hop + 1


def _patches(x: Array, taps: int, stride: int = 1) -> Array:
    """Each run of `taps` frames as one row: `[..., time, width]` to `[..., runs, taps * width]`."""
    last = x.shape[-2] - taps + 1
    return jnp.concatenate([x[..., tap : last + tap : stride, :] for tap in range(taps)], -1)


def _product(x: Array, kernel: Array, dtype: str) -> Array:
    flat = x.reshape(-1, x.shape[-1]).astype(dtype)
    product = jnp.dot(flat, kernel.astype(dtype), preferred_element_type=jnp.float32)
    return product.reshape(*x.shape[:-1], -1)


class FeatureEncoder(nn.Module):
    """The strided convolutions. Each kernel is `[taps * inputs, channels]`.

    Their first output is 100 times the size of the audio, so they run on a second at a time. The
    group norm's statistics over the whole input follow from the covariance of its patches.
    """

    options: Options

    @nn.compact
    def __call__(self, audio: Samples) -> Sequences:
        options, layers, inputs = self.options, [], 1
        for index, (channels, taps, _) in enumerate(options.convolutions):
            shapes = {"kernel": (taps * inputs, channels), "bias": (channels,)}
            if index == 0 or not options.group_norm:
                shapes |= {"norm_scale": (channels,), "norm_bias": (channels,)}
            layers.append({k: self.param(f"{k}_{index}", _INIT, v) for k, v in shapes.items()})
            inputs = channels
        if options.group_norm:  # A group for each channel.
            first, patches = layers[0], _patches(audio[..., None], *options.convolutions[0][1:])
            mean = patches.mean(1, keepdims=True)
            with full_precision():
                covariance = (patches - mean).mT @ (patches - mean) / patches.shape[1]
                variance = (covariance @ first["kernel"] * first["kernel"]).sum(1, keepdims=True)
                statistics = mean @ first["kernel"] + first["bias"], jnp.maximum(variance, 0)

        def encode(start: Array) -> Array:
            x = jax.lax.dynamic_slice_in_dim(padded, start, options.samples(_BLOCK), 1)[..., None]
            for index, (_, taps, stride) in enumerate(options.convolutions):
                layer = layers[index]
                dtype = options.transformer.dtype if index else "float32"  # Samples need more bits.
                x = _product(_patches(x.astype(dtype), taps, stride), layer["kernel"], dtype)
                x += layer["bias"]
                if "norm_scale" in layer:
                    mean, variance = statistics if options.group_norm else (None, None)
                    x = nn.standardize(x, mean=mean, variance=variance, epsilon=_EPSILON)
                    x = x * layer["norm_scale"] + layer["norm_bias"]
                x = nn.gelu(x, approximate=False)
            return x

        frames = options.frames(audio.shape[1])
        padded = jnp.pad(audio, ((0, 0), (0, _BLOCK * options.hop)))
        blocks = jax.lax.map(encode, jnp.arange(0, frames, _BLOCK) * options.hop)
        return blocks.swapaxes(0, 1).reshape(len(audio), -1, inputs)[:, :frames]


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
            audio = nn.standardize(audio - audio.mean(-1, keepdims=True), epsilon=1e-7)
        x = FeatureEncoder(options, name="convolutions")(audio)
        x = nn.LayerNorm(layers.epsilon, name="projection_norm")(x)
        x = nn.Dense(layers.width, name="projection")(x)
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
        return nn.log_softmax(nn.Dense(self.options.tokens, name="head")(self(audio)[-1]))
