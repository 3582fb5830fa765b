"""The audio store: numbered clips at one sample rate, of which any span can be read quickly.

`decode` writes recordings into the cache. There `samples.pcm` holds them end to end, as 16-bit
samples, each block of about a second scaled to its own peak. `index.json` gives each recording's
place in that file, and those peaks. `AudioStore.save` keeps a workdir's test clips as FLAC.
"""

import dataclasses
import functools
import io
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import soundfile

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.features import caches
from jaxmer.progress import progress
from jaxmer.readers import audio

MAX_SECONDS = 4 * 3600
_BLOCK = 1 << 14  # Samples of each channel that share a peak.
_STREAM_BLOCK = 1 << 18
_PCM, _FULL_SCALE = np.dtype("<i2"), 32_767
_SAMPLES, _INDEX = "samples.pcm", "index.json"


@dataclasses.dataclass(frozen=True, eq=False)
class AudioStore:
    """Clips in memory, in the cache or in a workdir, or a view of other clips.

    Attributes:
        lengths: The samples in each clip, `[clips]`.
        read: From a clip's number, and a start and a stop within it, returns float32
            `[stop - start, channels]`.
    """

    lengths: np.ndarray
    read: Callable[[int, int, int], np.ndarray]

    @classmethod
    def of(cls, arrays: Sequence[np.ndarray]) -> "AudioStore":
        """Returns a store of arrays `[samples, channels]`."""
        return cls(np.array(list(map(len, arrays))), lambda clip, a, b: arrays[clip][a:b])

    def excerpts(self, spans: np.ndarray) -> "AudioStore":
        """Returns a view with a clip for each row of `spans`: a clip's number, a start, a stop."""

        def read(row: int, start: int, stop: int) -> np.ndarray:
            clip, offset, _ = spans[row].tolist()
            return self.read(clip, offset + start, offset + stop)

        return AudioStore(spans[:, 2] - spans[:, 1], read)

    def scaled(self, gains: np.ndarray, lengths: np.ndarray | None = None) -> "AudioStore":
        """Returns a view times `gains`, `[clips]` or `[clips, channels]`, and cut to `lengths`."""
        return AudioStore(
            self.lengths if lengths is None else lengths,
            lambda clip, a, b: self.read(clip, a, b) * np.float32(gains[clip]),
        )

    def mono(self, clip: int) -> np.ndarray:
        """Returns the first channel of a whole clip."""
        return self.read(clip, 0, int(self.lengths[clip]))[:, 0]

    def stream(self, clip: int) -> audio.Blocks:
        """Yields a whole clip, in blocks."""
        length = int(self.lengths[clip])
        for start in range(0, length, _STREAM_BLOCK):
            yield self.read(clip, start, min(start + _STREAM_BLOCK, length))

    def padded(self, clip: int, start: int, length: int) -> np.ndarray:
        """Returns `[length, channels]` that overlap a clip, with zeros before and after it."""
        first, last = max(start, 0), min(start + length, int(self.lengths[clip]))
        padding = (first - start, start + length - last), (0, 0)
        return np.pad(self.read(clip, first, last), padding)

    def looped(self, clip: int, start: int, length: int) -> np.ndarray:
        """Returns `[length]` of the first channel, which is repeated if the clip ends too soon."""
        stop = min(start + length, int(self.lengths[clip]))
        return np.resize(self.read(clip, start, stop)[:, 0], length)

    def save(self, folder: storage.Place, clips: Iterable[int], rate: int) -> None:
        """Writes some clips as FLAC, each scaled to full level, unless they are there."""
        if (folder / _INDEX).exists():
            return
        index = []
        for clip in map(int, clips):
            peak = max(map(_peak, self.stream(clip)))
            channels, data = self.read(clip, 0, 1).shape[1], io.BytesIO()
            with soundfile.SoundFile(data, "w", rate, channels, "PCM_16", format="FLAC") as file:
                for block in self.stream(clip):
                    file.write(block / peak)
            storage.write_bytes(folder / f"{clip}.flac", data.getvalue())
            index.append([clip, int(self.lengths[clip]), peak])
        storage.write_json(folder / _INDEX, index)

    @classmethod
    def load(cls, folder: storage.Place) -> "AudioStore":
        """Returns the clips that `save` wrote, under the same numbers. The others are empty."""
        local = storage.local(folder)
        clips, *columns = map(list, zip(*storage.read_json(local / _INDEX), strict=True))
        lengths, peaks = np.zeros(max(clips) + 1, int), np.zeros(max(clips) + 1)
        lengths[clips], peaks[clips] = columns

        def read(clip: int, start: int, stop: int) -> np.ndarray:
            path = local / f"{clip}.flac"
            try:
                name = storage.native_name(path)
                return soundfile.read(name, stop - start, start, None, "float32", True)[0]
            except soundfile.SoundFileError as error:
                raise FileError(path, "missing or damaged") from error

        return cls(lengths, read).scaled(peaks)


@dataclasses.dataclass(frozen=True)
class Signal:
    """A recording that is yet to be decoded, or a form of one, such as its separated voice.

    Attributes:
        path: Its file, for messages.
        key: Stands for its content.
        blocks: Decodes it at a sample rate.
    """

    path: Path
    key: str
    blocks: Callable[[int], audio.Blocks]

    @classmethod
    def of(cls, sound: audio.Sound) -> "Signal":
        """Returns a file's signal, mixed to one channel."""
        blocks = functools.partial(sound.blocks, channels=1)
        return cls(sound.path, storage.file_digest(sound.path), blocks)


def open_limited(path: Path) -> audio.Sound:
    """Opens a recording, and refuses one of more than `MAX_SECONDS`."""
    sound = audio.open_sound(path)
    if sound.seconds > MAX_SECONDS:
        raise FileError(path, "recording too long", f"the limit is {MAX_SECONDS // 3600} hours")
    return sound


class Decoded(NamedTuple):
    """Decoded recordings.

    Attributes:
        store: A clip for each. One that could not be decoded is empty.
        faults: For each, why it could not be decoded, or "silent audio", or None.
        powers: For each, its channels' mean squares.
    """

    store: AudioStore
    faults: list[str | None]
    powers: list[np.ndarray]


def decode(signals: Sequence[Signal | None], rate: int, title: str = "Decoding") -> Decoded:
    """Decodes signals at `rate` into the cache, unless they are there. None gives an empty clip."""

    def build(folder: Path) -> None:
        folder.mkdir()
        with (folder / _SAMPLES).open("wb") as file:
            shown = progress(signals, title)
            entries = [_append(signal, rate, file) for signal in shown]
        storage.write_bytes(folder / _INDEX, json.dumps(entries).encode())

    key = ["recordings", rate, *(signal and signal.key for signal in signals)]
    folder = caches.ensure(caches.entry(key), build)
    index = storage.read_json(folder / _INDEX)

    def read(clip: int, start: int, stop: int) -> np.ndarray:
        entry = index[clip]
        channels = len(entry["power"])
        offset = entry["offset"] + start * channels * _PCM.itemsize
        pcm = np.fromfile(folder / _SAMPLES, _PCM, (stop - start) * channels, offset=offset)
        peaks = np.array(entry["peaks"][start // _BLOCK : (stop - 1) // _BLOCK + 1], np.float32)
        gains = (peaks / _FULL_SCALE).repeat(_BLOCK)[start % _BLOCK :][: stop - start]
        return pcm.reshape(-1, channels) * gains[:, None]

    store = AudioStore(np.array([entry["length"] for entry in index]), read)
    return Decoded(store, [e["fault"] for e in index], [np.array(e["power"]) for e in index])


def _append(signal: Signal | None, rate: int, file: BinaryIO) -> dict[str, Any]:
    """Writes one recording's samples, and returns its entry in the index."""
    offset, length, peaks, energy = file.tell(), 0, [], np.zeros(1)
    try:
        for block in audio.windows(signal.blocks(rate), _BLOCK) if signal else ():
            peaks.append(_peak(block))
            file.write(np.rint(block * (_FULL_SCALE / peaks[-1])).astype(_PCM).tobytes())
            length += len(block)
            energy = energy + np.einsum("tc,tc->c", block, block, dtype=np.float64)
        fault = "silent audio" if max(peaks, default=0) < audio.SILENCE else None
    except FileError as error:
        length, fault = 0, error.reason
    power = (energy / max(length, 1)).tolist()
    return {"offset": offset, "length": length, "peaks": peaks, "power": power, "fault": fault}


def _peak(block: np.ndarray) -> float:
    return max(float(np.abs(block).max()), 1e-12)
