"""The frozen features of all that the audio model learns from, through the cache."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

from jaxmer import storage
from jaxmer.features import caches, mfcc
from jaxmer.models import descriptors, musicnn, sound_network
from jaxmer.readers import audio
from jaxmer.zoo import musicnn as zoo_musicnn

_describe = jax.jit(
    lambda sound: {"harmony": descriptors.harmony(sound), "pulse": descriptors.pulse(sound)}
)


def decode(path: Path) -> np.ndarray:
    return audio.open_sound(path).mono(musicnn.RATE)


def mfccs(path: Path) -> np.ndarray:
    """The baseline's features."""
    key = ["mfcc", storage.file_digest(path)]
    return caches.cached(key, lambda: mfcc.summarise([decode(path)[:, None]], musicnn.RATE))


class Extractor:
    """Gives `sound_network.features` for each patch of a sound.

    Attributes:
        variables: Those of musicnn, for each set of weights.
        widths: Of each part of the features.
    """

    def __init__(self) -> None:
        self.variables, self._musicnn = zoo_musicnn.published(), zoo_musicnn.frozen_features()
        patch = np.zeros((1, musicnn.PATCH_SAMPLES), np.float32)
        parts = jax.eval_shape(sound_network.features, self.variables, patch)
        self.widths = [part.shape[1] for part in parts]

    def of_file(self, path: Path) -> np.ndarray:
        return self._cached(storage.file_digest(path), functools.cache(lambda: decode(path)))

    def of_samples(self, samples: np.ndarray) -> np.ndarray:
        samples = np.asarray(samples, np.float32)
        return self._cached(hashlib.sha256(samples.tobytes()).hexdigest(), lambda: samples)

    def _cached(self, key: str, read: Callable[[], np.ndarray]) -> np.ndarray:
        _, found = self._musicnn(key, read, musicnn.PATCH_SECONDS)
        described = caches.cached(
            ["descriptors", key],
            lambda: musicnn.map_patches(_describe, musicnn.cut(read())),
        )
        return np.concatenate([found, described["harmony"], described["pulse"]], 1)
