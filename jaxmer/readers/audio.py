"""Reads audio files block by block, so that a file of any length takes the same memory."""

import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import soxr

from jaxmer.errors import FileError
from jaxmer.log import logger
from jaxmer.readers import decoding, files, tags
from jaxmer.readers.memory import RATES

SILENCE = 1e-4  # Audio whose peak is lower, -80 dB, is silent.
_OPUS_RATES = (8_000, 12_000, 16_000, 24_000)

Blocks = Iterator[np.ndarray]
"""Consecutive float32 arrays `[samples, channels]`."""


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in files.AUDIO_SUFFIXES


@dataclasses.dataclass(frozen=True)
class Sound:
    """An audio file whose header has been read."""

    path: Path
    rate: int
    channels: int
    stated_seconds: float  # Quick to know, but far off for some MP3s.

    @functools.cached_property
    def seconds(self) -> float:
        """The length, to a few tenths of a second if the file is whole. It is not decoded."""
        with decoding.opened(self.path) as decoder:
            return decoder.count_seconds()

    @property
    def artist(self) -> str:
        return tags.read_tags(self.path).artist

    def blocks(
        self,
        rate: int | None = None,
        channels: int | None = None,
        warn: Callable[[str], None] = logger.warning,
    ) -> Blocks:
        """Decodes the whole file.

        Args:
            rate: The rate to resample to; by default, the file's own.
            channels: If this is not the file's own number, each channel gets the mix of all.
            warn: Is told how much was lost, after the last block of a damaged file.

        Raises:
            FileError: If the file holds no sound that can be decoded.
        """
        empty = True
        with decoding.opened(self.path) as decoder:
            for own_rate, run in itertools.groupby(decoder.blocks(), lambda block: block.rate):
                empty = False
                blocks = (self._fitted(block.samples, channels or self.channels) for block in run)
                yield from resampled(blocks, own_rate, rate or self.rate)
        if empty:
            raise FileError(self.path, "empty audio file")
        if decoder.damage:
            warn(f"{self.path} is damaged: {decoder.damage}")

    def mono(self, rate: int) -> np.ndarray:
        """All of it at once, in one channel."""
        return joined(self.blocks(rate, 1))

    def _fitted(self, block: np.ndarray, channels: int) -> np.ndarray:
        if not np.isfinite(block).all():
            raise FileError(self.path, "corrupt audio", "it holds NaN or infinity")
        return block if block.shape[1] == channels else mix_down(block).repeat(channels, 1)


def open_sound(path: Path) -> Sound:
    """Reads a file's header. The format is told by the content."""
    with decoding.opened(path) as decoder:
        codec = decoder.track.codec_context
        rate = codec.rate
        if codec.name == "opus":  # It always decodes at 48 kHz, but notes the rate of its source.
            source = int.from_bytes((codec.extradata or b"")[12:16], "little")
            rate = next((each for each in _OPUS_RATES if 0 < source <= each), rate)
        sound = Sound(path, rate, codec.layout.nb_channels, decoder.stated_seconds)
    if not RATES[0] <= sound.rate <= RATES[1]:
        raise FileError(path, "corrupt audio", f"its rate is {sound.rate:,} Hz")
    return sound


def fingerprint(path: Path) -> str:
    """A hash of a file's coded sound, which a new tag, a touch or a new name does not change.

    The file is read but not decoded. The same recording in another codec has another hash.
    """
    with decoding.opened(path) as decoder:
        digest = hashlib.sha256(f"{decoder.track.rate} {decoder.track.channels}".encode())
        for data in decoder.coded_sound():
            digest.update(data)
    return digest.hexdigest()[:32]


def joined(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """One array from blocks of one channel. `np.concatenate` would hold them all twice."""
    samples = bytearray()
    for block in blocks:
        samples += block.tobytes()
    return np.frombuffer(samples, np.float32)


def mix_down(block: np.ndarray) -> np.ndarray:
    """The mean of the channels, `[samples, 1]`. Channels that would cancel are first inverted."""
    channels = block.shape[1]
    if channels == 1:
        return block
    products, signs = block.T @ block, np.ones(channels, np.float32)
    if products.sum() < 0.5 * products.trace():  # For two, a correlation below -0.5.
        signs[products[products.diagonal().argmax()] < 0] = -1
    return (block @ (signs * signs[0] / channels))[:, None]


def resampled(blocks: Iterable[np.ndarray], before: int, after: int) -> Blocks:
    if before == after:
        yield from blocks
        return
    stream = None
    for block in blocks:
        stream = stream or soxr.ResampleStream(before, after, block.shape[1])
        yield stream.resample_chunk(np.ascontiguousarray(block))
    if stream:
        yield stream.resample_chunk(np.zeros_like(block[:0]), last=True)


def windows(blocks: Iterable[np.ndarray], size: int, hop: int | None = None) -> Blocks:
    """Windows of `size` samples, `hop` apart, and then any samples past the last one's hop."""
    held: list[np.ndarray] = []
    for block in blocks:
        held.append(block)
        if sum(map(len, held)) >= size:
            rest = np.concatenate(held)
            while len(rest) >= size:
                yield rest[:size]
                rest = rest[hop or size :]
            held = [rest]
    if sum(map(len, held)):
        yield np.concatenate(held)
