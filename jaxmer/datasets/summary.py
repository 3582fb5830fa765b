"""What a report says of a run's data."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from jaxmer.log import printable
from jaxmer.migrations import workdirs as migrations
from jaxmer.music.songs import Segment, Song


@dataclasses.dataclass(frozen=True)
class Size:
    """Of one part of a split."""

    songs: int = 0
    examples: int = 0
    seconds: float = 0.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Summary:
    """The `data` of `metrics.json`.

    Attributes:
        demonstration: Whether this is the starter songbook, whose scores mean nothing.
        groups: The sets of songs that a split keeps whole.
        target: The kind of `Target`, or nothing for stems.
        labels: The target's names.
        label_counts: The examples that have each label.
        scale: The ends of the ratings, if they are stated.
        categorical: The corpora whose ratings stand for their classes.
        examples_fingerprint: Equal for runs that can be compared example by example.
        split: "given", or what it keeps whole, as in "by artist".
        split_sizes: Of the parts of the first fold.
        leaking_groups: The groups that lie in several parts.
        seconds: Of sound.
        durations: For timed lyrics, figures on the lengths of each kind of segment.
        skipped: What was left out, counted by reason.
        sources: The name, licence and citation of each public corpus.
        research_only: Whether the terms of one of them allow no other use.
        notes: Sentences for the report, such as which recordings were found to be one.
    """

    name: str
    demonstration: bool = False
    examples: int
    songs: int
    groups: int
    target: str = ""
    labels: list[str] = dataclasses.field(default_factory=list)
    label_counts: dict[str, int] = dataclasses.field(default_factory=dict)
    scale: list[float] | None = None
    categorical: list[str] = dataclasses.field(default_factory=list)
    examples_fingerprint: str = ""
    split: str
    folds: int = 1
    split_sizes: dict[str, Size]
    leaking_groups: int = 0
    seconds: float = 0.0
    durations: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)
    skipped: dict[str, int] = dataclasses.field(default_factory=dict)
    sources: list[dict[str, str]] = dataclasses.field(default_factory=list)
    research_only: bool = False
    notes: list[str] = dataclasses.field(default_factory=list)

    def describe(self) -> str:
        """One line: the data's size, its split, and what was skipped."""
        sizes = [
            f"{size.examples:,} {part}" for part, size in self.split_sizes.items() if size.examples
        ]
        songs, examples = ("recordings", "clips") if self.seconds else ("songs", "segments")
        split = "as given" if self.split == "given" else self.split
        folds = f", in the first of {self.folds} folds" if self.folds > 1 else ""
        said = f"{self.songs:,} {songs}; {examples} split {split}: {', '.join(sizes)}{folds}"
        if not self.target:
            said = f"{self.groups:,} singers; songs: {', '.join(sizes)}"
        return printable(f"Data: {self.name}; {said}.{skipped_sentence(self.skipped)}")

    @property
    def about(self) -> dict[str, Any]:
        """What every export's model.json says of the data that it learned from."""
        terms = {"demonstration": self.demonstration, "research_only": self.research_only}
        return {"data": self.name, **terms} | ({"scale": self.scale} if self.scale else {})

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        """Reads `to_json`."""
        record = migrations.upgrade_summary(record)
        names = {field.name for field in dataclasses.fields(cls)} & record.keys()
        sizes = {part: Size(**size) for part, size in record["split_sizes"].items()}
        return cls(**{name: record[name] for name in names - {"split_sizes"}}, split_sizes=sizes)


def durations(songs: Sequence[Song], cut: Sequence[Segment]) -> dict[str, dict[str, float]]:
    """Table 2 of Parisi et al. (2019), in seconds, and the same for our segments."""
    kinds: dict[str, Any] = {
        "synch": [line for song in songs for line in song.lines],
        "intro": [song.intro for song in songs],
        "outro": [song.outro for song in songs],
    }
    kinds = {"all": list(itertools.chain(*kinds.values())), **kinds, "segment": cut}
    figures: dict[str, Any] = {"count": len, "min": min, "max": max, "mean": np.mean, "std": np.std}
    table = {}
    for kind, spans in kinds.items():
        if seconds := [span.end - span.start for span in spans if span and span.start is not None]:
            table[kind] = {name: float(figure(seconds)) for name, figure in figures.items()}
            table[kind] |= {f"p{share}": float(np.percentile(seconds, share)) for share in (70, 90)}
    return table


def skipped_sentence(skipped: Mapping[str, int]) -> str:
    listed = ", ".join(f"{count:,} ({reason})" for reason, count in skipped.items())
    return f" Skipped: {listed}." if skipped else ""
