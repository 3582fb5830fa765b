"""TRANSITIONAL: the old form of `stem_data`, until its callers have moved."""

import dataclasses
from typing import Any

import numpy as np

from jaxmer.datasets import stem_data

CORPORA = ("mir1k", "musdb18")
LEVEL = stem_data.LEVEL


@dataclasses.dataclass(frozen=True)
class StemData:
    tracks: Any
    audio: Any
    summary: Any
    fingerprint: str

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero([track["split"] == split for track in self.tracks])


def load(data: Any, *, split: bool = True) -> StemData:
    found = stem_data.load(data, split=split)
    record = found.to_json()
    for part, size in record["summary"]["split_sizes"].items():
        size["singers"] = sorted({t.singer for t in found.tracks if t.split == part})
    return StemData(record["tracks"], found.audio, record["summary"], found.fingerprints["stems"])
