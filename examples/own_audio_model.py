"""An audio model of your own: three convolutions over a spectrogram. Copy this file anywhere.

    jaxmer --config=own_audio_model.py --workdir=runs/mine     # trains, and resumes
    jaxmer eval --workdir=runs/mine
    jaxmer compare runs/mine
    jaxmer export --workdir=runs/mine --out=my-model
    jaxmer predict song.mp3 --model=my-model --import=own_audio_model.py

It takes every setting and preset of configs/audio.py, such as --config.data.path=music/.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

import jaxmer
from jaxmer.models.audio import EncoderWithHead
from jaxmer.models.registry import ModelSpec, Setup, register_model


class SpectrogramEncoder(nn.Module):
    filters: int

    @nn.compact
    def __call__(self, audio: jax.Array, *, train: bool) -> jax.Array:
        _, _, spectrum = jax.scipy.signal.stft(audio, nperseg=256)  # [windows, bins, frames]
        x = jnp.log(1e-8 + spectrum.real**2 + spectrum.imag**2).swapaxes(1, 2)
        x = nn.LayerNorm(reduction_axes=(1, 2))(x)
        for _ in range(3):
            x = nn.gelu(nn.Conv(self.filters, 5, strides=2)(x))
        return x  # [windows, frames, features]


def build(setup: Setup) -> EncoderWithHead:
    return EncoderWithHead.of(SpectrogramEncoder(setup.options.filters), setup)


register_model(ModelSpec("spectrogram_cnn", "Spectrogram CNN", build, sample_rate=8_000))


def get_config(presets: str = "") -> ConfigDict:
    config = jaxmer.load_config(f"configs/audio.py:{presets}")
    config.model.name = "spectrogram_cnn"  # The model to train.
    config.data.forms = "mixture"  # The forms of each clip that get a model.
    config.train.optimiser = "adamw(weight_decay=0.01)"  # Any optimiser of optax.
    with config.unlocked():
        config.model.filters = 32  # The filters of each convolution.
    return config
