"""Audio that is read a stretch at a time, wherever it lies."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from jaxmer.readers import audio

_BLOCK = 1 << 18


class Audio(Protocol):
    """Numbered stretches of sound at one rate."""

    @property
    def lengths(self) -> np.ndarray: ...

    def read(self, number: int, start: int, stop: int) -> np.ndarray:
        """float32 `[stop - start, channels]`, for bounds within the stretch."""


@dataclasses.dataclass(frozen=True)
class Excerpts:
    """Stretches of other audio. Each row of `spans` is its number, the start and the stop."""

    whole: Audio
    spans: np.ndarray

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        return self.spans[:, 2] - self.spans[:, 1]

    def read(self, number: int, start: int, stop: int) -> np.ndarray:
        recording, offset, _ = self.spans[number].tolist()
        return self.whole.read(recording, offset + start, offset + stop)


@dataclasses.dataclass(frozen=True)
class InMemory:
    arrays: Sequence[np.ndarray]

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        return np.array([len(array) for array in self.arrays])

    def read(self, number: int, start: int, stop: int) -> np.ndarray:
        return self.arrays[number][start:stop]


@dataclasses.dataclass(frozen=True)
class Scaled:
    """Other audio, with each stretch times its gain, and cut to its length."""

    whole: Audio
    gains: np.ndarray
    lengths: np.ndarray

    def read(self, number: int, start: int, stop: int) -> np.ndarray:
        return self.whole.read(number, start, stop) * np.float32(self.gains[number])


def padded(sound: Audio, number: int, start: int, length: int) -> np.ndarray:
    """`length` samples that overlap the stretch, with silence before and after it."""
    first, last = max(start, 0), min(start + length, int(sound.lengths[number]))
    return np.pad(sound.read(number, first, last), ((first - start, start + length - last), (0, 0)))


def stream(sound: Audio, number: int) -> audio.Blocks:
    length = int(sound.lengths[number])
    for start in range(0, length, _BLOCK):
        yield sound.read(number, start, min(start + _BLOCK, length))


def mono(sound: Audio, number: int) -> np.ndarray:
    """The whole stretch's first channel."""
    return sound.read(number, 0, int(sound.lengths[number]))[:, 0]
