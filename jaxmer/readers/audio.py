"""Decodes audio files block by block, so that a file of any length takes the same memory."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr

from jaxmer.errors import FileError

SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".mp4", ".aif", ".aiff")
RATES = (1_000, 768_000)
SILENCE = 1e-4  # Audio whose peak is lower, -80 dB, is silent.
BLOCK = 1 << 18

Blocks = Iterator[np.ndarray]
"""Consecutive float32 arrays `[samples, channels]`."""


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


@dataclasses.dataclass(frozen=True)
class Sound:
    """An audio file whose header has been read. Its `seconds` may be an estimate."""

    path: Path
    rate: int
    channels: int
    seconds: float
    artist: str  # From its tags.
    mp4: bool

    def blocks(self, rate: int | None = None, channels: int | None = None) -> Blocks:
        """The samples at `rate`. For another number of `channels`, each gets the mean of all."""
        blocks = self._checked()
        if channels and channels != self.channels:
            blocks = (mix_down(block).repeat(channels, 1) for block in blocks)
        return resampled(blocks, self.rate, rate or self.rate)

    def mono(self, rate: int) -> np.ndarray:
        """All of it at once, in one channel."""
        return np.concatenate(list(self.blocks(rate, 1)))[:, 0]

    def _checked(self) -> Blocks:
        empty = True
        with _naming(self.path):
            for block in _mp4_blocks(self.path) if self.mp4 else _blocks(self.path):
                if not np.isfinite(block).all():
                    raise FileError(self.path, "corrupt audio", "it holds NaN or infinity")
                empty = False
                yield block
        if empty:
            raise FileError(self.path, "empty audio file")


def open_sound(path: Path) -> Sound:
    """The format is told by the content. libsndfile reads all but MP4, which PyAV reads."""
    with _naming(path):
        if not path.is_file():
            raise FileError(path, "not a readable file" if path.exists() else "no such file")
        with path.open("rb") as file:
            start = file.read(8)
            if not start:
                raise FileError(path, "empty audio file")
            file.seek(0)
            if start[4:] == b"ftyp":
                import av  # Slow to import, and seldom needed.

                with av.open(file, "r", format="mp4") as box:
                    if not box.streams.audio:
                        raise FileError(path, "corrupt audio", "it has no sound track")
                    track, seconds = box.streams.audio[0], (box.duration or 0) / av.time_base
                    artist = box.metadata.get("artist", "")
                    sound = Sound(path, track.rate, track.channels, seconds, artist, mp4=True)
            else:
                with soundfile.SoundFile(bytes(path)) as found:
                    rate, seconds = found.samplerate, found.frames / found.samplerate
                    sound = Sound(path, rate, found.channels, seconds, found.artist, mp4=False)
    if not RATES[0] <= sound.rate <= RATES[1]:
        raise FileError(path, "corrupt audio", f"its rate is {sound.rate:,} Hz")
    return sound


def fingerprint(path: Path) -> str:
    """A hash of a file's coded sound, which a new tag, a touch or a new name does not change."""
    import av

    digest = hashlib.sha256()
    with _naming(path), path.open("rb") as file, av.open(file, metadata_errors="ignore") as box:
        for packet in box.demux(box.streams.audio[0]):
            digest.update(packet)
    return digest.hexdigest()[:32]


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(path, (error.strerror or "cannot be read").lower()) from error
    except FileError:
        raise
    except Exception as error:  # The two decoders have no common error.
        detail = "expected WAV, FLAC, MP3, Ogg, Opus or M4A"
        raise FileError(path, "corrupt audio", detail) from error


class _Forwards(soundfile.SoundFile):
    """soundfile seeks after each read if it may, and in an MP3 that makes a click."""

    def seekable(self) -> bool:
        return False


def _blocks(path: Path) -> Blocks:
    with _Forwards(bytes(path)) as file:
        while len(block := file.read(BLOCK, dtype="float32", always_2d=True)):
            yield block


def _mp4_blocks(path: Path) -> Blocks:
    import av

    with path.open("rb") as file, av.open(file, "r", format="mp4") as box:
        track = box.streams.audio[0]
        planar = av.AudioResampler("fltp", track.layout, track.rate, frame_size=BLOCK)
        for frame in box.decode(track):
            yield from (block.to_ndarray().T for block in planar.resample(frame))
        yield from (block.to_ndarray().T for block in planar.resample(None))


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
