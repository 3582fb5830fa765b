"""Test audio kept in a workdir as FLAC, so that a run can be evaluated with nothing else."""

import io
from collections.abc import Iterable

import numpy as np
import soundfile

from jaxmer import storage
from jaxmer.datasets import stretches
from jaxmer.errors import FileError

_INDEX = "index.json"


def store(folder: storage.Place, sound: stretches.Audio, numbers: Iterable[int], rate: int) -> None:
    """Writes the numbered stretches, each scaled to full level, unless they are there."""
    if (folder / _INDEX).exists():
        return
    index = []
    for number in map(int, numbers):
        peak = max(max(float(np.abs(b).max()), 1e-12) for b in stretches.stream(sound, number))
        channels, data = sound.read(number, 0, 1).shape[1], io.BytesIO()
        with soundfile.SoundFile(data, "w", rate, channels, "PCM_16", format="FLAC") as file:
            for block in stretches.stream(sound, number):
                file.write(block / peak)
        storage.write_bytes(folder / f"{number}.flac", data.getvalue())
        index.append([number, int(sound.lengths[number]), peak])
    storage.write_json(folder / _INDEX, index)


class StoredAudio:
    """What `store` wrote, under the same numbers. The others have no samples."""

    def __init__(self, folder: storage.Place) -> None:
        self._folder = storage.local(folder)
        index = storage.read_json(self._folder / _INDEX)
        self._peaks = {number: peak for number, _, peak in index}
        self.lengths = np.zeros(max(self._peaks) + 1, int)
        self.lengths[list(self._peaks)] = [length for _, length, _ in index]

    def read(self, number: int, start: int, stop: int) -> np.ndarray:
        path = self._folder / f"{number}.flac"
        try:
            name = storage.native_name(path)
            samples, _ = soundfile.read(name, stop - start, start, None, "float32", True)
        except soundfile.SoundFileError as error:
            raise FileError(path, "missing or damaged") from error
        return np.asarray(samples * np.float32(self._peaks[number]))
