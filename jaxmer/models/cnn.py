"""The mel CNN (Parisi et al. 2019, section 4.2.1), from the waveform to logits."""

import functools
from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxmer.models import cpu, spectral
from jaxmer.models.conv_blocks import ConvBlock, Image
from jaxmer.models.cpu.conv_block import CpuConvBlock

RATE, DFT, HOP = 12_000, 512, 256
FLOOR_DB = -80.0
_BINS = DFT // 2 + 1
# Adam moves a weight by about its rate a step, whatever the weight's size. At the paper's rate
# that would soon bury the quiet bands under the loud ones' leakage.
_KERNEL_STEP = 1e-3
SHAPES = {  # Each block's channels, and its pool over bands and frames.
    "paper": ((64, (2, 4)), (128, (2, 4)), (128, (2, 4)), (128, (3, 5)), (64, (4, 4))),
    "compact": ((32, (2, 4)), (32, (3, 4)), (32, (2, 5)), (32, (2, 4)), (32, (4, 4))),
}

Spectrogram = Float[Array, "batch bands frames"]


@functools.cache
def _fourier_kernel() -> np.ndarray:
    basis = np.fft.rfft(np.diag(spectral.hann(DFT)))
    return np.concatenate([basis.real, basis.imag], 1).astype(np.float32)


class Mel(nn.Module):
    """A mel spectrogram as a layer (Choi, Joo and Kim 2017), in decibels below each clip's maximum.

    `trained` is "all" for the Fourier kernels and the filters, "filters" or "none". A filter's
    weights are learned as factors, so that they stay positive and within their band. Before
    training, the outputs are librosa's.
    """

    bands: int = 128
    trained: str = "all"
    kernels: str = "fast"

    @nn.compact
    def __call__(self, audio: Float[Array, "batch samples"]) -> Float[Array, "batch bands frames"]:
        fourier = None
        if self.trained == "all":
            offset = self.param("kernel_change", nn.initializers.zeros, (DFT, 2 * _BINS))
            fourier = _fourier_kernel() + _KERNEL_STEP * offset
        filters = self.variable(
            "constants", "filters", spectral.mel_filters, RATE, DFT, self.bands
        ).value
        if self.trained != "none":
            filters = filters * jnp.exp(
                self.param("log_gains", nn.initializers.zeros, filters.shape)
            )

        if cpu.is_selected(self.kernels):
            return cpu.rematerialised(
                lambda clips: (_decibels(clips, fourier, filters), ()), audio, 2 * audio.shape[1]
            )[0]
        return _decibels(audio, fourier, filters)


def _decibels(audio: Array, fourier: Array | None, filters: Array | np.ndarray) -> Array:
    """The spectrum is the product with the matrix `fourier`, or without one, the FFT."""
    # The default on an accelerator has 8 to 11 bits, and 80 dB need 14.
    product = functools.partial(jnp.matmul, precision="highest")
    if fourier is None:
        power = spectral.power(spectral.stft(audio, DFT, HOP, pad_mode="constant"))
    else:
        frames = spectral.frame(audio, DFT, HOP, pad_mode="constant")
        real, imaginary = jnp.split(product(frames, fourier), 2, 2)
        power = real**2 + imaginary**2
    decibels = 10 * jnp.log10(jnp.maximum(product(power, filters), 1e-10))
    top = jax.lax.stop_gradient(decibels.max((1, 2), keepdims=True))
    return jnp.maximum(decibels - top, FLOOR_DB).swapaxes(1, 2)


class MelCnn(nn.Module):
    """A mel spectrogram, batch normalisation of its bands, five blocks, and a dense layer.

    Attributes:
        outputs: The number of classes or ratings.
        shape: A key of `SHAPES`.
        bands: The number of mel bands.
        mel_trained: What the mel layer learns: "all", "filters" or "none".
        head: "flat" flattens the last block's output, as in the paper. "pooled" takes the mean
            and deviation over time of every block's output (Choi et al. 2017).
        dropout: The share of the dense layer's inputs that is dropped in training.
        masks: In training, up to this share of the bands, and of the frames, is hidden.
        published: Whether the blocks are compact_cnn's, which take plain decibels.
        dtype: The type that the convolutions compute in.
        kernels: One of `cpu.CHOICES`.
    """

    outputs: int
    shape: str = "paper"
    bands: int = 128
    mel_trained: str = "all"
    head: str = "flat"
    dropout: float = 0.0
    masks: float = 0.0
    published: bool = False
    dtype: str = "float32"
    kernels: str = "fast"

    @nn.compact
    def __call__(self, batch: Mapping[str, Array], *, train: bool) -> dict[str, Array]:
        x = Mel(self.bands, self.mel_trained, self.kernels)(batch["audio"])
        if not self.published:
            # With nothing to learn before it, the first convolution need pass no gradient back.
            learns = self.mel_trained != "none"
            norm = nn.BatchNorm(not train, axis=1, momentum=0.0, use_scale=learns, use_bias=learns)
            x = norm(x - FLOOR_DB / 2)
        if train and self.masks:
            x = spec_augment(self.make_rng("dropout"), x, self.masks)

        name = "pretrained" if self.published else "blocks"
        maps = Blocks(self.shape, self.dtype, self.kernels, name=name)(x, train=train)

        if self.head == "flat":
            x, start = maps[-1].reshape(len(x), -1), nn.initializers.glorot_uniform()
        else:
            norm = nn.BatchNorm(not train, momentum=0.0, use_scale=False, use_bias=False)
            x, start = norm(_statistics_over_time(maps)), nn.initializers.zeros
        x = nn.Dropout(self.dropout, deterministic=not train)(x)
        return {"logits": nn.Dense(self.outputs, kernel_init=start)(x)}


class Blocks(nn.Module):
    """The five blocks. Returns the output of each."""

    shape: str
    dtype: str
    kernels: str

    @nn.compact
    def __call__(self, x: Spectrogram, *, train: bool) -> list[Image]:
        block = CpuConvBlock if cpu.is_selected(self.kernels) else ConvBlock
        high, wide = SHAPES[self.shape][0][1]  # The spectrogram is extended to whole pools.
        x = jnp.pad(x, ((0, 0), (0, -x.shape[1] % high), (0, -x.shape[2] % wide)), "edge")
        x, maps = x[..., None], []
        for number, (channels, pool) in enumerate(SHAPES[self.shape]):
            x = block(channels, pool, self.dtype, name=f"Block_{number}")(x, train=train)
            maps.append(x)
        return maps


def _statistics_over_time(maps: list[Image]) -> Float[Array, "batch features"]:
    """Each channel is averaged over the bands. Returns the means, and then the deviations."""
    series = [x.mean(1) for x in maps]
    deviations = [jnp.sqrt(x.var(1) + 1e-4) for x in series]
    return jnp.concatenate([x.mean(1) for x in series] + deviations, 1)


def spec_augment(key: Array, x: Spectrogram, most: float) -> Spectrogram:
    """A run of bands and a run of frames become the clip's mean (Park et al. 2019).

    Each run covers a random share of its axis, up to `most`.
    """
    fill = x.mean((1, 2), keepdims=True)
    draws = jax.random.uniform(key, (2, 2, len(x), 1))
    for axis, (place, share) in zip((1, 2), draws, strict=True):
        hidden = jnp.abs(jnp.linspace(0, 1, x.shape[axis]) - place) < share * most / 2
        x = jnp.where(jnp.expand_dims(hidden, 3 - axis), fill, x)
    return x
