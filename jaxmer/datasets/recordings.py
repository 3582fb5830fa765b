"""Audio decoded once into the cache, and read back a stretch at a time.

`samples.pcm` holds the recordings end to end, as 16-bit samples. Each block of about a second is
scaled to its own peak. `index.json` gives each recording's place in that file, and those peaks.
"""

import dataclasses
import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tqdm

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.features import caches
from jaxmer.readers import audio

MAX_SECONDS = 4 * 3600
_BLOCK = 1 << 14  # Samples of each channel that share a peak.
_PCM, _FULL_SCALE = np.dtype("<i2"), 32_767
_SAMPLES, _INDEX = "samples.pcm", "index.json"


@dataclasses.dataclass(frozen=True)
class Source:
    """How to make one recording."""

    key: str  # Stands for its content.
    blocks: Callable[[], audio.Blocks]


def open_limited(path: Path) -> audio.Sound:
    sound = audio.open_sound(path)
    if sound.seconds > MAX_SECONDS:
        raise FileError(path, "recording too long", f"the limit is {MAX_SECONDS // 3600} hours")
    return sound


class Recordings:
    """The sources' audio. One that could not be decoded has no samples, and a fault."""

    def __init__(self, sources: Sequence[Source], doing: str = "Decoding") -> None:
        entry = caches.entry(["recordings", *(source.key for source in sources)])
        self._folder = caches.ensure(entry, functools.partial(_decode, sources, doing))
        self._index = storage.read_json(self._folder / _INDEX)
        self.lengths = np.array([entry["length"] for entry in self._index])

    def fault(self, number: int) -> str | None:
        entry = self._index[number]
        silent = max(entry["peaks"], default=0) < audio.SILENCE
        return entry.get("fault") or ("silent audio" if silent else None)

    def power(self, number: int) -> np.ndarray:
        """Each channel's mean square."""
        return np.array(self._index[number]["power"])

    def read(self, number: int, start: int, stop: int) -> np.ndarray:
        """float32 `[stop - start, channels]`, for bounds within the recording."""
        entry = self._index[number]
        channels = len(entry["power"])
        offset = entry["offset"] + start * channels * _PCM.itemsize
        pcm = np.fromfile(self._folder / _SAMPLES, _PCM, (stop - start) * channels, offset=offset)
        peaks = np.array(entry["peaks"][start // _BLOCK : (stop - 1) // _BLOCK + 1], np.float32)
        gains = (peaks / _FULL_SCALE).repeat(_BLOCK)[start % _BLOCK :][: stop - start]
        return pcm.reshape(-1, channels) * gains[:, None]


def _decode(sources: Sequence[Source], doing: str, folder: Path) -> None:
    folder.mkdir()
    with (folder / _SAMPLES).open("wb") as file:
        index = [_append(s, file) for s in tqdm.tqdm(sources, doing, leave=False, disable=None)]
    storage.write_bytes(folder / _INDEX, json.dumps(index).encode())


def _append(source: Source, file: BinaryIO) -> dict[str, Any]:
    """Writes one recording's samples, and returns its entry in the index."""
    entry: dict[str, Any] = {"offset": file.tell(), "length": 0, "peaks": []}
    energy = np.zeros(1)
    try:
        for block in audio.windows(source.blocks(), _BLOCK):
            peak = max(float(np.abs(block).max()), 1e-12)
            file.write(np.rint(block * (_FULL_SCALE / peak)).astype(_PCM).tobytes())
            entry["peaks"].append(peak)
            entry["length"] += len(block)
            energy = energy + np.einsum("tc,tc->c", block, block, dtype=np.float64)
    except FileError as error:
        entry |= {"length": 0, "fault": error.reason}
    return entry | {"power": (energy / max(entry["length"], 1)).tolist()}
