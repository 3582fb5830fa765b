"""musicnn (Pons and Serra 2019), a music tagger, from the waveform to its features and tags.

Weight decay left most of the published front end's 561 filters with no weight at all. `FILTERS`
says how many are kept, which gives the same outputs for a fraction of the arithmetic.
"""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxmer.models.maxima import max_over

RATE, DFT, HOP, BANDS = 16_000, 512, 256, 96
PATCH_FRAMES = 187
"""The network was trained on patches of this many frames, which is 3 seconds."""
PATCH_SAMPLES = (PATCH_FRAMES - 1) * HOP

TIMBRAL_BANDS = (38, 67)
TEMPORAL_FRAMES = (128, 64, 32)
FILTERS = {"MSD": (32, 16, 3, 7, 17), "MTT": (64, 68, 16, 16, 42)}
"""The filters of each timbral and then each temporal shape, for the two published sets of weights.

They were trained on the tags of the Million Song Dataset and of MagnaTagATune.
"""

_batch_norm = functools.partial(nn.BatchNorm, epsilon=1e-3)


class Outputs(NamedTuple):
    """What the network finds in each patch."""

    pooled: Float[Array, "patches features"]  # Each channel's maximum and mean over time, in turn.
    hidden: Float[Array, "patches 200"]
    tags: Float[Array, "patches 50"]  # Logits.


@functools.cache
def mel_filters() -> np.ndarray:
    """Slaney's triangular filters of equal area, as librosa makes them: `[bins, bands]`."""
    step = np.log(6.4) / 27  # The scale is linear up to 15 mels, or 1 kHz, and then logarithmic.
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(DFT, 1 / RATE)[:, None]
    triangles = np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre))
    return np.asarray(np.maximum(triangles, 0) * 2 / (high - low), np.float32)


def log_mel(audio: Float[Array, "batch samples"]) -> Float[Array, "batch frames bands"]:
    """Returns `log10(1 + 10000 * power)` in mel bands, for mono audio at `RATE`."""
    frames = 1 + audio.shape[1] // HOP
    hops = jnp.pad(audio, ((0, 0), (HOP, HOP)), "reflect")[:, : (frames + 1) * HOP]
    hops = hops.reshape(len(audio), -1, HOP)
    hann = np.hanning(DFT + 1)[:-1].astype(np.float32)
    spectrum = jnp.fft.rfft(jnp.concatenate([hops[:, :-1], hops[:, 1:]], 2) * hann)
    return jnp.log10(1 + 10_000 * (spectrum.real**2 + spectrum.imag**2) @ mel_filters())


class TemporalConv(nn.Module):
    """`nn.Conv(filters, (frames, 1))` of one channel, as a product with a Toeplitz matrix.

    XLA's own convolution is up to 80 times slower on a CPU with so long and thin a kernel.
    """

    filters: int
    frames: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch time bands"]
    ) -> Float[Array, "batch bands time filters"]:
        shape = (self.frames, 1, 1, self.filters)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.filters,))
        time = jnp.arange(x.shape[1])
        taps = time[:, None] - time + (self.frames - 1) // 2
        toeplitz = (
            kernel[:, 0, 0].at[taps].get(mode="fill", fill_value=0, wrap_negative_indices=False)
        )
        return jnp.einsum("bsm,stf->bmtf", x, toeplitz) + bias


class FrontEnd(nn.Module):
    """Filters shaped for timbre and for rhythm, each pooled over frequency."""

    filters: tuple[int, ...]

    @nn.compact
    def __call__(
        self, mel: Float[Array, "batch time bands"], *, train: bool
    ) -> Float[Array, "batch time channels"]:
        x = _batch_norm(not train, name="input_norm")(mel[..., None])
        outputs = []
        for bands, filters in zip(TIMBRAL_BANDS, self.filters[:2], strict=True):
            name = f"timbral_{bands}"
            y = nn.Conv(filters, (7, bands), padding=((3, 3), (0, 0)), name=name)(x)
            outputs.append(max_over(_batch_norm(not train, name=f"{name}_norm")(nn.relu(y)), 2))
        for frames, filters in zip(TEMPORAL_FRAMES, self.filters[2:], strict=True):
            name = f"temporal_{frames}"
            y = TemporalConv(filters, frames, name=name)(x[..., 0])
            outputs.append(max_over(_batch_norm(not train, name=f"{name}_norm")(nn.relu(y)), 1))
        return jnp.concatenate(outputs, 2)


class MidEnd(nn.Module):
    """Three convolutions over time. It returns its input and each one's output, side by side."""

    @nn.compact
    def __call__(self, x: Float[Array, "batch time channels"], *, train: bool) -> Array:
        outputs = [x]
        for layer in range(3):
            y = nn.relu(nn.Conv(64, (7,), name=f"layer_{layer}")(x))
            y = _batch_norm(not train, name=f"layer_{layer}_norm")(y)
            x = x + y if layer else y
            outputs.append(x)
        return jnp.concatenate(outputs, 2)


class BackEnd(nn.Module):
    """Pools over time, and then finds the tags."""

    @nn.compact
    def __call__(self, x: Float[Array, "batch time channels"], *, train: bool) -> Outputs:
        dropout = nn.Dropout(0.5, deterministic=not train)
        pooled = jnp.stack([max_over(x, 1), x.mean(1)], 2).reshape(len(x), -1)
        x = dropout(_batch_norm(not train, name="pooled_norm")(pooled))
        hidden = _batch_norm(not train, name="hidden_norm")(
            nn.relu(nn.Dense(200, name="hidden")(x))
        )
        return Outputs(pooled, hidden, nn.Dense(50, name="tags")(dropout(hidden)))


class Musicnn(nn.Module):
    """Hears patches of mono audio at `RATE`, best of `PATCH_SAMPLES` each.

    Attributes:
        weights: The key of `FILTERS` whose variables it takes.
    """

    weights: str = "MSD"

    @nn.compact
    def __call__(self, audio: Float[Array, "patches samples"], *, train: bool = False) -> Outputs:
        x = FrontEnd(FILTERS[self.weights], name="front_end")(log_mel(audio), train=train)
        x = MidEnd(name="mid_end")(x, train=train)
        return BackEnd(name="back_end")(x, train=train)
