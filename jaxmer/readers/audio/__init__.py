"""Reads audio block by block, in constant memory; or as a `Waveform`, which holds all of it."""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import soxr

from jaxmer.errors import FileError
from jaxmer.log import logger
from jaxmer.music import samples
from jaxmer.music.songs import Song
from jaxmer.readers import files
from jaxmer.readers.audio import decoding, tags, workers

SILENCE = 1e-4  # Audio whose peak is lower, -80 dB, is silent.
_OPUS_RATES = (8_000, 12_000, 16_000, 24_000)

Blocks = Iterator[np.ndarray]
"""Consecutive float32 arrays `[samples, channels]`."""

MAX_SECONDS = 3_600
_HELD_RATE = 16_000  # No model that comes with jaxmer needs more. An hour takes 230 MB.


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in files.AUDIO_SUFFIXES


@dataclasses.dataclass(frozen=True)
class Sound:
    """An audio file whose header has been read."""

    path: Path
    rate: int
    channels: int
    stated_seconds: float  # Quick to know, but far off for some MP3s.
    bit_rate: float  # In bits a second: as the header states it, or else that of the whole file.
    container: str  # FFmpeg's names, such as "mov" and "alac".
    codec: str

    @functools.cached_property
    def seconds(self) -> float:
        """The length, to a few tenths of a second if the file is whole. It is not decoded."""
        return sum(_seconds(self.path, link) for link in decoding.links(self.path))

    @property
    def artist(self) -> str:
        return tags.read_tags(self.path).artist

    def blocks(
        self,
        rate: int | None = None,
        channels: int | None = None,
        warn: Callable[[str], None] = logger.warning,
        span: tuple[float, float | None] | None = None,
    ) -> Blocks:
        """Decodes the file.

        Args:
            rate: The rate to resample to; by default, the file's own.
            channels: If this is not the file's own number, each channel gets the mix of all.
            warn: Is told how much was lost, after the last block of a damaged file.
            span: The start and end, in seconds, of the part to decode; by default, all of it.

        Raises:
            FileError: If the file holds no sound that can be decoded.
        """
        start, end = (span[0], span[1] or math.inf) if span else (0, math.inf)
        damage, unread = decoding.Damage(0, 0), 0
        for link in decoding.links(self.path):
            seconds = _seconds(self.path, link) if link and span else math.inf
            if start < seconds and end > 0:
                unread += 1
                with _skipping(link), decoding.opened(self.path, link) as decoder:
                    decoded = decoder.blocks(max(0, start), end)
                    for own_rate, run in itertools.groupby(decoded, lambda block: block.rate):
                        blocks = (self._fitted(x.samples, channels or self.channels) for x in run)
                        yield from resampled(blocks, own_rate, rate or self.rate)
                    damage, unread = damage + decoder.damage, unread - 1
            if span:
                start, end = start - seconds, end - seconds
        if not damage.whole:
            raise FileError(self.path, "empty audio file")
        if damage.lost:
            warn(f"{self.path} is damaged: {damage}")
        if unread:
            warn(f"{self.path} is damaged: {unread} of its chained streams cannot be read")

    def mono(self, rate: int) -> np.ndarray:
        """All of it at once, in one channel."""
        return joined(self.blocks(rate, 1))

    def _fitted(self, block: np.ndarray, channels: int) -> np.ndarray:
        if not np.isfinite(block).all():
            raise FileError(self.path, "corrupt audio", "it holds NaN or infinity")
        return block if block.shape[1] == channels else mix_down(block).repeat(channels, 1)


def _skipping(link: slice | None) -> contextlib.AbstractContextManager[None]:
    """A chain goes on past a link that cannot be read, such as the cut end of a radio stream."""
    return contextlib.suppress(FileError) if link else contextlib.nullcontext()


def _seconds(path: Path, link: slice | None) -> float:
    with _skipping(link), decoding.opened(path, link) as decoder:
        return decoder.count_seconds()
    return 0


def open_sound(path: Path) -> Sound:
    """Reads a file's header. The format is told by the content."""
    with decoding.opened(path) as decoder:
        codec = decoder.track.codec_context
        rate = codec.rate
        if codec.name == "opus":  # It always decodes at 48 kHz, but notes the rate of its source.
            source = int.from_bytes((codec.extradata or b"")[12:16], "little")
            rate = next((each for each in _OPUS_RATES if 0 < source <= each), rate)
        seconds = decoder.stated_seconds
        bit_rate = codec.bit_rate or 8 * path.stat().st_size / (seconds or math.inf)
        names = decoder.format, codec.codec.canonical_name
        sound = Sound(path, rate, codec.layout.nb_channels, seconds, bit_rate, *names)
    if not samples.RATES[0] <= sound.rate <= samples.RATES[1]:
        raise FileError(path, "corrupt audio", f"its rate is {sound.rate:,} Hz")
    return sound


def fingerprint(path: Path) -> str:
    """A hash of a file's coded sound, which a new tag, a touch or a new name does not change.

    The file is read but not decoded. The same recording in another codec has another hash.
    """
    with decoding.opened(path) as decoder:
        codec = decoder.track.codec_context
        digest = hashlib.sha256(f"{codec.rate} {codec.channels}".encode())
    for link in decoding.links(path):
        with _skipping(link), decoding.opened(path, link) as decoder:
            for data in decoder.coded_sound():
                digest.update(data)
    return digest.hexdigest()[:32]


def joined(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """One array from blocks of one channel. `np.concatenate` would hold them all twice."""
    data = bytearray()
    for block in blocks:
        data += block.tobytes()
    return np.frombuffer(data, np.float32)


def mix_down(block: np.ndarray) -> np.ndarray:
    """The mean of the channels, `[samples, 1]`. Channels that would cancel are first inverted."""
    channels = block.shape[1]
    if channels == 1:
        return block
    products, signs = np.vecdot(block.T[:, None], block.T), np.ones(channels, np.float32)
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


class Waveform:
    """One channel of a `Song`'s sound, of a file's, or of a file's between the times of `span`.

    Attributes:
        seconds: The length of what was decoded.
        bit_rate: The file's, in bits a second, or 0 for samples in memory.
        warnings: What to tell the user, if the file is damaged.
    """

    def __init__(self, source: Path | Song, span: tuple[float, float | None] | None = None) -> None:
        self._span = span
        self._source = open_sound(source) if isinstance(source, Path) else source
        self.warnings: list[str] = []
        self.bit_rate = self._source.bit_rate if isinstance(self._source, Sound) else 0
        self._own_rate = self._source.rate or 0
        self._held_rate = min(self._own_rate, _HELD_RATE)
        self._by_rate = {self._held_rate: self._decode(self._held_rate)}

    def at(self, rate: int) -> np.ndarray:
        """The samples as float32. Only a rate above 16 kHz may need the file to be read again."""
        if rate not in self._by_rate:
            if rate > self._held_rate < self._own_rate:
                self._by_rate[rate] = self._decode(rate)
            else:
                held = self._by_rate[self._held_rate][:, None]
                blocks = [held[i : i + decoding.BLOCK] for i in range(0, len(held), decoding.BLOCK)]
                # Resampling twice must give as many samples as resampling once.
                blocks.append(np.zeros((2, 1), np.float32))
                whole = joined(resampled(blocks, self._held_rate, rate))
                self._by_rate[rate] = whole[: int(self.seconds * rate + 0.5)]
        return self._by_rate[rate]

    def levels(self, seconds: float) -> np.ndarray:
        """The standard deviation of the samples in each block of about that length."""
        held, size = self._by_rate[self._held_rate], round(seconds * self._held_rate)
        blocks = held[: max(len(held) // size, 1) * size].reshape(-1, min(size, len(held)))
        return np.concatenate(
            [blocks[at : at + 1_024].std(1) for at in range(0, len(blocks), 1_024)]
        )

    @property
    def is_silent(self) -> bool:
        held = self._by_rate[self._held_rate]
        return bool(max(held.max(initial=0), -held.min(initial=0)) < SILENCE)

    def _decode(self, rate: int) -> np.ndarray:
        if isinstance(source := self._source, Song):
            blocks = map(mix_down, samples.blocks(source.audio, decoding.BLOCK))
            found, self.seconds = _whole(blocks, self._own_rate, rate, source.title or "a Song")
        else:
            found, facts = workers.call(_decode_file, str(source.path), rate, self._span)
            self.seconds, self.warnings = facts
        return found


def _decode_file(name: str, rate: int, span: tuple[float, float | None] | None) -> workers.Decoded:
    """One channel of a file, with its seconds and warnings."""
    sound, warnings = open_sound(Path(name)), list[str]()
    if not span and sound.stated_seconds > MAX_SECONDS < sound.seconds:
        raise _too_long(name)
    blocks = sound.blocks(channels=1, warn=warnings.append, span=span)
    found, seconds = _whole(blocks, sound.rate, rate, name)
    return found, (seconds, warnings)


def _whole(blocks: Blocks, before: int, after: int, name: str) -> tuple[np.ndarray, float]:
    """Resamples and joins blocks of one channel. Also returns their seconds."""
    length = 0

    def counted() -> Blocks:
        nonlocal length
        for block in blocks:
            if (length := length + len(block)) > (MAX_SECONDS + 1) * before:
                raise _too_long(name)
            yield block

    return joined(resampled(counted(), before, after)), length / before


def _too_long(name: str) -> FileError:
    return FileError(name, "recording too long", f"the limit is {MAX_SECONDS // 60} minutes")
