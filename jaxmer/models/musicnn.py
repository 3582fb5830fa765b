"""musicnn (Pons and Serra 2019), a music tagger, from the waveform to its features and tags.

Weight decay left most of the published front end's 561 filters with no weight at all. `FILTERS`
says how many are kept, which gives the same outputs for a fraction of the arithmetic.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxmer.backend import full_precision
from jaxmer.models import spectral
from jaxmer.models.conv_blocks import max_over

RATE, DFT, HOP, BANDS = 16_000, 512, 256, 96
PATCH_FRAMES = 187
"""The network was trained on patches of this many frames, which is 3 seconds."""
PATCH_SAMPLES = (PATCH_FRAMES - 1) * HOP
PATCH_SECONDS = PATCH_SAMPLES / RATE
LEVEL = 0.1
"""The root mean square that `cut` brings every recording to."""

TIMBRAL_BANDS = (38, 67)
TEMPORAL_FRAMES = (128, 64, 32)
FILTERS = {"MSD": (32, 16, 3, 7, 17), "MTT": (64, 68, 16, 16, 42)}
"""The filters of each timbral and then each temporal shape, for the two published sets of weights.

They were trained on the tags of the Million Song Dataset and of MagnaTagATune.
"""

# fmt: off
MSD_TAGS = (
    "rock", "pop", "alternative", "indie", "electronic", "female vocalists", "dance", "00s",
    "alternative rock", "jazz", "beautiful", "metal", "chillout", "male vocalists", "classic rock",
    "soul", "indie rock", "mellow", "electronica", "80s", "folk", "90s", "chill", "instrumental",
    "punk", "oldies", "blues", "hard rock", "ambient", "acoustic", "experimental",
    "female vocalist", "guitar", "hip-hop", "70s", "party", "country", "easy listening", "sexy",
    "catchy", "funk", "electro", "heavy metal", "progressive rock", "60s", "rnb", "indie pop",
    "sad", "house", "happy",
)
# fmt: on
"""The names of `Activations.tags` with the weights "MSD"."""

_BLOCK = 4_000  # Levels are measured over this many samples.
_EDGE = 0.03  # Sound begins at the first sample above this share of the level, and ends likewise.
_QUIET = 0.01  # A patch below this share of the level is a pause.
_LEAST_SAMPLED = 16  # A stride leaves this many patches or more, about 48 seconds.
_TILE = 32  # Frames. A whole patch's Toeplitz matrix would be mostly zeros.
_CPU_BATCH, _BATCH = 2, 16  # Every call has this many patches, so one shape is compiled.

_batch_norm = functools.partial(nn.BatchNorm, epsilon=1e-3)


class Activations(NamedTuple):
    """Per-patch features and tags."""

    pooled: Float[Array, "patches features"]  # Each channel's maximum and mean over time, in turn.
    hidden: Float[Array, "patches 200"]
    tags: Float[Array, "patches 50"]  # Logits.


def log_mel(audio: Float[Array, "batch samples"]) -> Float[Array, "batch frames bands"]:
    """Returns `log10(1 + 10000 * power)` in mel bands, for mono audio at `RATE`."""
    power = spectral.power(spectral.stft(audio, DFT, HOP, pad_mode="reflect"))
    return jnp.log10(1 + 10_000 * power @ spectral.mel_filters(RATE, DFT, BANDS))


def timbral_conv(
    x: Float[Array, "batch time bands"], kernel: Float[Array, "frames kernel_bands filters"]
) -> Float[Array, "shifts filters batch time"]:
    """A convolution that is padded in time alone, by a DFT across the bands.

    A circular correlation holds every unpadded output, for about a third of the multiplications.
    """
    (batch, time, bands), (taps, width, filters) = x.shape, kernel.shape
    forward, inverse = spectral.dft_matrices(bands)
    x = jnp.einsum("kcm,btm->kcbt", forward, jnp.pad(x, ((0, 0), (taps // 2, taps // 2), (0, 0))))
    x = jnp.stack([x[..., n : n + time] for n in range(taps)], 2).reshape(len(x), 2 * taps, -1)
    real, imaginary = jnp.einsum("kcm,smf->ckfs", forward[..., :width], kernel)
    spectra = jnp.block([[real, imaginary], [-imaginary, real]]) @ x
    y = inverse[: bands - width + 1] @ spectra.reshape(2 * len(x), -1)
    return y.reshape(-1, filters, batch, time)


def temporal_conv(
    x: Float[Array, "batch time bands"], kernel: Float[Array, "frames 1 filters"]
) -> Float[Array, "bands batch tiled_time filters"]:
    """A padded convolution in time, as whole tiles of `_TILE` frames times a Toeplitz matrix.

    XLA's own convolution is up to 80 times slower on a CPU with so long and thin a kernel.
    """
    (batch, time, bands), frames = x.shape, len(kernel)
    padding = (frames - 1) // 2, frames // 2 + 1 + -time % _TILE
    x = jnp.pad(x.transpose(2, 0, 1), ((0, 0), (0, 0), padding))
    tiles = spectral.frame(x, _TILE + frames, _TILE).reshape(-1, _TILE + frames)
    taps = np.arange(_TILE + frames)[:, None] - np.arange(_TILE)
    toeplitz = jnp.pad(kernel[:, 0], ((_TILE, _TILE), (0, 0)))[taps + _TILE]
    y = tiles @ toeplitz.reshape(len(taps), -1)
    return y.reshape(bands, batch, -1, kernel.shape[2])


class PooledConv(nn.Module):
    """A convolution of one channel, ReLU, batch normalisation, and the maximum over frequency.

    Outside training, what follows the convolution is monotonic in each channel. So the maximum is
    taken first, or the minimum where it decreases, and the large array is read only once.

    Attributes:
        filters: How many there are.
        size: Their frames and bands.
    """

    filters: int
    size: tuple[int, int]

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch time bands"], norm: nn.BatchNorm
    ) -> Float[Array, "batch time filters"]:
        shape = (*self.size, 1, self.filters)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape)[:, :, 0]
        bias = self.param("bias", nn.initializers.zeros, (self.filters,))
        conv, axis = (temporal_conv, 3) if self.size[1] == 1 else (timbral_conv, 1)

        def in_order(y: Array) -> Array:
            return jnp.moveaxis(y, axis - 4, -1)[..., : x.shape[1], :]

        if not norm.use_running_average:
            return max_over(norm(nn.relu(in_order(conv(x, kernel)) + bias)), 0)
        low, high = norm(jnp.outer(jnp.arange(2.0), jnp.ones_like(bias)))
        signs = jnp.where(high < low, -1, 1)
        return norm(nn.relu(signs * in_order(max_over(conv(x, signs * kernel), 0)) + bias))


class FrontEnd(nn.Module):
    """Filters shaped for timbre and for rhythm, each pooled over frequency."""

    filters: tuple[int, ...]

    @nn.compact
    def __call__(
        self, mel: Float[Array, "batch time bands"], *, train: bool
    ) -> Float[Array, "batch time channels"]:
        x = _batch_norm(not train, name="input_norm")(mel[..., None])[..., 0]
        sizes = {f"timbral_{bands}": (7, bands) for bands in TIMBRAL_BANDS}
        sizes |= {f"temporal_{frames}": (frames, 1) for frames in TEMPORAL_FRAMES}
        outputs = [
            PooledConv(filters, size, name=name)(x, _batch_norm(not train, name=f"{name}_norm"))
            for (name, size), filters in zip(sizes.items(), self.filters, strict=True)
        ]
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
    def __call__(self, x: Float[Array, "batch time channels"], *, train: bool) -> Activations:
        dropout = nn.Dropout(0.5, deterministic=not train)
        pooled = jnp.stack([max_over(x, 1), x.mean(1)], 2).reshape(len(x), -1)
        x = dropout(_batch_norm(not train, name="pooled_norm")(pooled))
        hidden = _batch_norm(not train, name="hidden_norm")(
            nn.relu(nn.Dense(200, name="hidden")(x))
        )
        return Activations(pooled, hidden, nn.Dense(50, name="tags")(dropout(hidden)))


class Musicnn(nn.Module):
    """Takes patches of mono audio at `RATE`, best of `PATCH_SAMPLES` each.

    Attributes:
        weights: The key of `FILTERS` whose variables it takes.
    """

    weights: str = "MSD"

    @nn.compact
    def __call__(
        self, audio: Float[Array, "patches samples"], *, train: bool = False
    ) -> Activations:
        x = FrontEnd(FILTERS[self.weights], name="front_end")(log_mel(audio), train=train)
        x = MidEnd(name="mid_end")(x, train=train)
        return BackEnd(name="back_end")(x, train=train)


@dataclasses.dataclass(frozen=True)
class Patches:
    """The patches that cover a recording's sound, at one level.

    Silence before, after and within the recording has no patch, so it changes no feature.

    Attributes:
        samples: The recording, in one channel at `RATE`.
        starts: Each patch's first sample.
        gain: The factor that brings the recording to `LEVEL`.
        sampled: The mask of the patches that stand for the whole recording.
    """

    samples: np.ndarray
    starts: np.ndarray
    gain: float
    sampled: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice) -> np.ndarray:
        """Returns `[patches, PATCH_SAMPLES]`. A shorter sound is repeated to fill one."""
        size = PATCH_SAMPLES
        cuts = [np.resize(self.samples[start : start + size], size) for start in self.starts[rows]]
        return np.float32(self.gain) * np.array(cuts, np.float32)

    def only(self, mask: np.ndarray) -> "Patches":
        """Some of the patches, at the same level."""
        return dataclasses.replace(self, starts=self.starts[mask], sampled=self.sampled[mask])


def cut(samples: np.ndarray, hop: float = PATCH_SECONDS, stride: int = 1) -> Patches:
    """Spreads patches evenly over the sound, about `hop` seconds apart. There is at least one.

    Of a long recording, one in `stride` is `sampled`. Its patches are then exactly `hop` apart, so
    that a copy whose fade ends a little sooner is sampled at the same places.
    """
    blocks = [samples[start : start + _BLOCK] for start in range(0, len(samples), _BLOCK)]
    peaks = np.array([np.abs(block).max() for block in blocks])
    if not peaks.any():
        return Patches(np.zeros(1, np.float32), np.zeros(1, int), 1.0, np.ones(1, bool))
    # As in ITU-R BS.1770, quiet blocks don't count, or silence would lower the level.
    powers = np.array([np.square(block, dtype=float).sum() / _BLOCK for block in blocks])
    sounding = powers[powers > 1e-5 * powers.max()]
    level = math.sqrt(sounding[sounding > 0.01 * sounding.mean()].mean())

    head, tail = np.flatnonzero(peaks > _EDGE * level)[[0, -1]]
    first = head * _BLOCK + np.flatnonzero(np.abs(blocks[head]) > _EDGE * level)[0]
    end = tail * _BLOCK + np.flatnonzero(np.abs(blocks[tail]) > _EDGE * level)[-1] + 1
    spare = max(0, end - first - PATCH_SAMPLES)
    places = np.arange(1 + math.ceil(spare / RATE / hop - 0.1))
    if (stride := max(1, min(stride, len(places) // _LEAST_SAMPLED))) > 1:
        starts = first + np.minimum(places * round(hop * RATE), spare)
    else:
        starts = first + np.linspace(0, spare, len(places), dtype=int)
    span = PATCH_SAMPLES // _BLOCK + 2
    loudness = np.array([powers[start // _BLOCK :][:span].mean() for start in starts])
    kept = loudness >= min((_QUIET * level) ** 2, loudness.max())
    sampled = places[kept] % stride == stride // 2
    return Patches(samples[:end], starts[kept], LEVEL / level, sampled | ~sampled.any())


def map_patches(function: Callable[[np.ndarray], Any], patches: Patches) -> Any:
    """Applies a compiled function to a few patches at a time, and joins its trees of arrays."""
    outputs, size = [], _CPU_BATCH if jax.default_backend() == "cpu" else _BATCH
    for start in range(0, len(patches), size):
        batch = np.resize(patches[start : start + size], (size, PATCH_SAMPLES))
        outputs.append(jax.device_get(function(batch)))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(patches)], *outputs)


def encode(weights: str, variables: Mapping[str, Any], patches: Patches) -> Activations:
    """Runs the frozen `Musicnn(weights)` on a recording's patches, and returns NumPy arrays."""
    return map_patches(functools.partial(_apply, weights, variables), patches)


@functools.partial(jax.jit, static_argnums=0)
@full_precision()
def _apply(weights: str, variables: Mapping[str, Any], audio: Array) -> Any:
    return Musicnn(weights).apply(variables, audio)
