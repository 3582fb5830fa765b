"""A whole recording in memory, decoded once and resampled for each model that listens to it."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from jaxmer.errors import FileError
from jaxmer.readers import audio, memory

MAX_SECONDS = 3_600
_HELD_RATE = 16_000  # No model that comes with jaxmer needs more. An hour takes 230 MB.


class Waveform:
    """One channel of a file's sound, or of a `Song`'s.

    Attributes:
        seconds: The length of what was decoded.
        warnings: What to tell the user, if the file is damaged.
    """

    def __init__(self, source: Path | memory.Song) -> None:
        self._source = audio.open_sound(source) if isinstance(source, Path) else source
        self._name = str(source) if isinstance(source, Path) else source.title or "a Song"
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
                blocks = [held[i : i + audio.BLOCK] for i in range(0, len(held), audio.BLOCK)]
                # Resampling twice must give as many samples as resampling once.
                blocks.append(np.zeros((2, 1), np.float32))
                samples = _joined(audio.resampled(blocks, self._held_rate, rate))
                self._by_rate[rate] = samples[: int(self.seconds * rate + 0.5)]
        return self._by_rate[rate]

    @property
    def is_silent(self) -> bool:
        samples = self._by_rate[self._held_rate]
        return bool(max(samples.max(initial=0), -samples.min(initial=0)) < audio.SILENCE)

    def _decode(self, rate: int) -> np.ndarray:
        return _joined(audio.resampled(self._mono(), self._own_rate, rate))

    def _mono(self) -> audio.Blocks:
        self.warnings: list[str] = []
        if isinstance(self._source, memory.Song):
            blocks = self._source.blocks(audio.BLOCK)
        else:
            blocks = self._source.blocks()
        length = 0
        for block in blocks:
            if (length := length + len(block)) > MAX_SECONDS * self._own_rate:
                detail = f"the limit is {MAX_SECONDS // 60} minutes"
                raise FileError(self._name, "recording too long", detail)
            yield audio.mix_down(block)
        self.seconds = length / self._own_rate


def _joined(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Like `np.concatenate`, which would hold all the samples twice."""
    samples = bytearray()
    for block in blocks:
        samples += block.tobytes()
    return np.frombuffer(samples, np.float32)
