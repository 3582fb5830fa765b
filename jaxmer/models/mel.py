"""A mel spectrogram as a network's first layer (Choi, Joo and Kim 2017)."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxmer.models import cpu, spectral

RATE, DFT, HOP = 12_000, 512, 256
FLOOR_DB = -80.0
_BINS = DFT // 2 + 1
# Adam moves a weight by about its rate a step, whatever the weight's size. At the paper's rate
# that would soon bury the quiet bands under the loud ones' leakage.
_KERNEL_STEP = 1e-3


@functools.cache
def _fourier_kernel() -> np.ndarray:
    basis = np.fft.rfft(np.diag(spectral.hann(DFT)))
    return np.concatenate([basis.real, basis.imag], 1).astype(np.float32)


class Mel(nn.Module):
    """Decibels below each clip's maximum. Before training, these are librosa's.

    `trained` is "all" for the Fourier kernels and the filters, "filters" or "none". A filter's
    weights are learned as factors, so that they stay positive and within their band.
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
