"""The data of the lyrics job: labelled segments of songs, split by song and artist."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from ml_collections import ConfigDict

from jaxmer.datasets import lyrics_data


@dataclasses.dataclass(frozen=True)
class Segment:
    id: str
    song: str
    group: str  # Joins the songs of one artist, and the copies of one text.
    split: str
    text: str  # Cleaned.
    start: float | None
    end: float | None
    target: str | Sequence[float]  # A class, or valence and arousal.


@dataclasses.dataclass(frozen=True)
class LyricsData:
    segments: list[Segment]
    unlabelled: list[str]  # More text to learn from, by no artist or song of validation or test.
    summary: dict[str, Any]

    known: Any

    def fingerprints(self) -> dict[str, str]:
        return dict(self.known)


def load(data: ConfigDict, trained_on: Sequence[str] = ()) -> LyricsData:
    """TRANSITIONAL: the old form of `lyrics_data.load`."""
    found = lyrics_data.load(data, trained_on or None)
    made = found.dataset
    rows = zip(made.examples, made.folds[0].tolist(), made.target.plain(), strict=True)
    segments = [
        Segment(e.id, e.song, e.group, p, e.text.lower(), e.start, e.end, t) for e, p, t in rows
    ]
    summary = made.summary.to_json() | {"regression": made.target.kind == "regression"}
    for size in summary["split_sizes"].values():
        size["segments"] = size["examples"]
    return LyricsData(segments, list(found.unlabelled), summary, found.fingerprints)
