"""Audio decoded once into TFDS records of about a second, and read back a stretch at a time."""

import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
import tqdm

from jaxmer import storage
from jaxmer.datasets import records
from jaxmer.errors import FileError
from jaxmer.readers import audio

MAX_SECONDS = 4 * 3600
_BLOCK = 1 << 14  # Samples of each channel in a record.
_SHARD = 1 << 24  # TFDS holds a shard in memory while it writes it.


@dataclasses.dataclass(frozen=True)
class Source:
    """How to make one recording."""

    key: str  # Stands for its content.
    samples: float  # About how many it has, over all channels.
    blocks: Callable[[], audio.Blocks]


def open_limited(path: Path) -> audio.Sound:
    sound = audio.open_sound(path)
    if sound.seconds > MAX_SECONDS:
        raise FileError(path, "recording too long", f"the limit is {MAX_SECONDS // 3600} hours")
    return sound


class _Builder(
    records.CachedBuilder, tfds.core.dataset_builder.ShardBasedBuilder, skip_registration=True
):  # type: ignore[call-arg]
    """A record is 16-bit samples as shares of their peak. The metadata indexes the records."""

    name = "recordings"

    def __init__(self, sources: Sequence[Source], doing: str) -> None:
        self._sources, self._doing, self._written = sources, doing, 0
        super().__init__(storage.digest([source.key for source in sources]))

    def _info(self) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict({"samples": np.bytes_, "peak": np.float32}),
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
        )

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Callable[[], Any]]]:
        self.info.metadata["index"] = []
        bar = tqdm.tqdm(desc=self._doing, total=len(self._sources), leave=False, disable=None)
        shards = np.cumsum([source.samples for source in self._sources]) // _SHARD
        return {
            "train": [
                functools.partial(self._shard, np.flatnonzero(shards == shard), bar)
                for shard in np.unique(shards)
            ]
        }

    def _shard(self, numbers: np.ndarray, bar: tqdm.tqdm) -> Iterator[tuple[int, dict[str, Any]]]:
        def record(block: np.ndarray) -> tuple[int, dict[str, Any]]:
            self._written += 1
            peak = max(float(np.abs(block).max()), 1e-12)
            samples = np.rint(block * (32_767 / peak)).astype("<i2")
            return self._written, {"samples": samples.tobytes(), "peak": peak}

        yield record(np.zeros(1))  # A shard of unreadable files alone must not be empty.
        for number in numbers:
            entry: dict[str, Any] = {"first": self._written, "length": 0, "peak": 0.0}
            energy = np.zeros(1)
            try:
                for block in audio.windows(self._sources[number].blocks(), _BLOCK):
                    yield (made := record(block))
                    entry["length"] += len(block)
                    energy = energy + np.einsum("tc,tc->c", block, block, dtype=np.float64)
                    entry["peak"] = max(entry["peak"], made[1]["peak"])
            except FileError as error:
                entry |= {"length": 0, "fault": error.reason}
            entry["power"] = (energy / max(entry["length"], 1)).tolist()
            self.info.metadata["index"].append(entry)
            bar.update()


class Recordings:
    """The sources' audio. One that could not be decoded has no samples, and a fault."""

    def __init__(self, sources: Sequence[Source], doing: str = "Decoding") -> None:
        builder = _Builder(sources, doing)
        builder.download_and_prepare()
        self._index = builder.info.metadata["index"]
        self._records, self._lock = builder.as_data_source("train"), threading.Lock()
        self.lengths = np.array([entry["length"] for entry in self._index])

    def fault(self, number: int) -> str | None:
        entry = self._index[number]
        return entry.get("fault") or ("silent audio" if entry["peak"] < audio.SILENCE else None)

    def power(self, number: int) -> np.ndarray:
        """Each channel's mean square."""
        return np.array(self._index[number]["power"])

    def read(self, number: int, start: int, stop: int) -> np.ndarray:
        entry = self._index[number]
        with self._lock:
            blocks = [
                self._records[entry["first"] + block]
                for block in range(start // _BLOCK, (stop - 1) // _BLOCK + 1)
            ]
        samples = np.concatenate(
            [np.frombuffer(r["samples"], "<i2") * np.float32(r["peak"] / 32_767) for r in blocks]
        )
        return samples.reshape(-1, len(entry["power"]))[start % _BLOCK :][: stop - start]
