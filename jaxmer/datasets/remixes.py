"""Batches for a separator: random remixes to train on, and fixed windows to validate."""

import dataclasses

import numpy as np
import scipy.signal
import soxr

from jaxmer.datasets.audio_store import AudioStore
from jaxmer.datasets.crops import Windows
from jaxmer.features.batches import Arrays, LazyRows


@dataclasses.dataclass(frozen=True)
class Augmentation:
    remix: float = 0.0  # The share of examples whose accompaniment is from elsewhere.
    quieter_db: float = 0.0  # Each stem is turned down by up to this.
    semitones: float = 0.0  # Each is played up to this much faster or slower.
    tilt: float = 0.0  # Each is made brighter or duller by a filter 1 + a/z, with |a| up to this.
    reverb: float = 0.0  # The share of voices that get a room.


@dataclasses.dataclass(frozen=True)
class Remixes:
    """Windows of `length` samples, of which all but a `margin` at each end lies in a song."""

    stems: AudioStore
    songs: np.ndarray
    rate: int
    length: int
    margin: int
    batch_size: int
    augmentation: Augmentation

    def draw(self, seed: int, step: int) -> Arrays:
        def row(number: int) -> np.ndarray:
            return self._example(np.random.default_rng([seed, step, number]))

        channels = self.stems.read(self.songs[0], 0, 1).shape[1]
        return {"stems": LazyRows((self.batch_size, self.length, channels), row)}

    def _example(self, rng: np.random.Generator) -> np.ndarray:
        options = self.augmentation
        if rng.random() < options.remix:
            voice, rest = self._window(rng, 0), self._window(rng, 1)
        else:
            voice, rest = np.hsplit(self._window(rng, None), 2)
        if rng.random() < options.reverb:
            decay = np.exp(-np.linspace(0, 6, int(self.rate * rng.uniform(0.2, 1.2))))
            room = rng.standard_normal(len(decay)) * decay
            room *= rng.uniform(0.1, 0.7) / np.sqrt(np.sum(room**2))
            room[0] = 1
            voice = scipy.signal.fftconvolve(voice, room[:, None].astype(np.float32))[: self.length]
        return np.concatenate([self._coloured(rng, stem) for stem in (voice, rest)], 1)

    def _window(self, rng: np.random.Generator, stem: int | None) -> np.ndarray:
        """A random window at a random speed: of the voice (0), the accompaniment (1) or both."""
        lengths = self.stems.lengths[self.songs]
        song = rng.choice(self.songs, p=lengths / lengths.sum())
        speed = 2 ** (rng.uniform(-1, 1) * self.augmentation.semitones / 12)
        needed = int(self.length * speed) + 4
        start = rng.integers(max(1, self.stems.lengths[song] - needed + 2 * self.margin))
        window = self.stems.padded(song, int(start) - self.margin, needed)
        window = window if stem is None else np.hsplit(window, 2)[stem]
        return (window if speed == 1 else soxr.resample(window, speed, 1, "QQ"))[: self.length]

    def _coloured(self, rng: np.random.Generator, stem: np.ndarray) -> np.ndarray:
        tilt = rng.uniform(-1, 1) * self.augmentation.tilt
        tilted = stem + np.float32(tilt) * np.pad(stem[:-1], ((1, 0), (0, 0)))
        level = np.sqrt((np.mean(stem**2) + 1e-12) / (np.mean(tilted**2) + 1e-12))
        return tilted * np.float32(
            level * 10 ** (-rng.random() * self.augmentation.quieter_db / 20)
        )


def validation_windows(
    stems: AudioStore, songs: np.ndarray, length: int, margin: int, batch_size: int, most: int
) -> Windows:
    """Returns up to `most` windows at even steps through the songs, as they were mixed."""
    steps = (range(0, stems.lengths[song], length - 2 * margin) for song in songs)
    places = np.array([(s, start) for s, row in zip(songs, steps, strict=True) for start in row])
    chosen = places[np.unique(np.linspace(0, len(places) - 1, most).astype(int))]
    return Windows(
        stems, chosen[:, 0], list(chosen[:, 1:] - margin), length, batch_size, stems=True
    )
