"""A whole recording in memory, decoded once and resampled for each model that listens to it."""

from pathlib import Path

import numpy as np

from jaxmer.errors import FileError
from jaxmer.music import samples
from jaxmer.music.songs import Song
from jaxmer.readers import audio
from jaxmer.readers.audio.decoding import BLOCK

MAX_SECONDS = 3_600
_HELD_RATE = 16_000  # No model that comes with jaxmer needs more. An hour takes 230 MB.


class Waveform:
    """One channel of a `Song`'s sound, of a file's, or of a file's between the times of `span`.

    Attributes:
        seconds: The length of what was decoded.
        warnings: What to tell the user, if the file is damaged.
    """

    def __init__(self, source: Path | Song, span: tuple[float, float | None] | None = None) -> None:
        self._span = span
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
                blocks = [held[i : i + BLOCK] for i in range(0, len(held), BLOCK)]
                # Resampling twice must give as many samples as resampling once.
                blocks.append(np.zeros((2, 1), np.float32))
                joined = audio.joined(audio.resampled(blocks, self._held_rate, rate))
                self._by_rate[rate] = joined[: int(self.seconds * rate + 0.5)]
        return self._by_rate[rate]

    @property
    def is_silent(self) -> bool:
        held = self._by_rate[self._held_rate]
        return bool(max(held.max(initial=0), -held.min(initial=0)) < audio.SILENCE)

    def _decode(self, rate: int) -> np.ndarray:
        return audio.joined(audio.resampled(self._mono(), self._own_rate, rate))

    def _mono(self) -> audio.Blocks:
        self.warnings: list[str] = []
        detail = f"the limit is {MAX_SECONDS // 60} minutes"
        too_long = FileError(self._name, "recording too long", detail)
        if isinstance(self._source, Song):
            blocks: audio.Blocks = map(audio.mix_down, samples.blocks(self._source.audio, BLOCK))
        elif not self._span and self._source.stated_seconds > MAX_SECONDS < self._source.seconds:
            raise too_long
        else:
            blocks = self._source.blocks(channels=1, warn=self.warnings.append, span=self._span)
        length = 0
        for block in blocks:
            if (length := length + len(block)) > (MAX_SECONDS + 1) * self._own_rate:
                raise too_long
            yield block
        self.seconds = length / self._own_rate
