"""A labelled dataset, be it of text or of sound: its examples, their target, and the folds."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from jaxmer.datasets import splits, tokens
from jaxmer.datasets.audio_store import AudioStore
from jaxmer.datasets.summary import Size, Summary
from jaxmer.metrics.predictions import Target
from jaxmer.migrations import workdirs as migrations
from jaxmer.music.songs import Song
from jaxmer.readers.artists import artist_key

INPUTS = ("chords", "lyrics", "audio")


@dataclasses.dataclass(frozen=True)
class Example:
    """A segment of lyrics or a clip of sound. Times are in seconds.

    `group` joins the examples that must lie on one side of a split: those of one artist, and the
    copies of one song. `path` is the recording, if there is one, and `corpus` is empty for a user's
    own data.
    """

    id: str
    song: str
    group: str
    artist: str = ""
    text: str = ""
    path: str = ""
    start: float | None = None
    end: float | None = None
    language: str = ""
    corpus: str = ""


def to_nullable(values: np.ndarray) -> list[Any]:
    """An array as JSON's nested lists, with None for NaN."""
    return np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]


def to_plain(target: Target, labels: np.ndarray) -> list[Any]:
    """Each example's label as a JSON value: its class's name, or lists. What is unknown is None."""
    if target.kind == "classes":
        return [target.names[label] if label >= 0 else None for label in labels]
    return to_nullable(labels)


def from_plain(target: Target, plain: Sequence[Any]) -> np.ndarray:
    """The reverse of `to_plain`."""
    if target.kind == "classes":
        numbers = {None: -1} | {name: number for number, name in enumerate(target.names)}
        return np.array([numbers[name] for name in plain], int)
    return np.array(plain, float)


def count_labels(target: Target, labels: np.ndarray) -> dict[str, int]:
    """How many examples have each class or label. Regression has no counts."""
    if target.is_regression:
        return {}
    marks = labels[:, None] == np.arange(len(target.names)) if labels.ndim == 1 else labels >= 0.5
    return dict(zip(target.names, marks.sum(0).tolist(), strict=True))


def is_labelled(target: Target, labels: np.ndarray) -> np.ndarray:
    """`[examples]`: whether any part of each example's label is known."""
    if target.kind == "classes":
        return labels >= 0
    return np.asarray(~np.isnan(labels.reshape(len(labels), -1)).all(1))


def measure(
    examples: Sequence[Example], target: Target, labels: np.ndarray, folds: np.ndarray
) -> dict[str, Any]:
    """The fields of a `Summary` that can be counted."""
    sizes = {}
    for part in splits.PARTS:
        members = [examples[row] for row in np.flatnonzero(folds[0] == part).tolist()]
        seconds = sum((each.end or 0) - (each.start or 0) for each in members if each.path)
        sizes[part] = Size(len({each.song for each in members}), len(members), float(seconds))
    return {
        "examples": len(examples),
        "songs": len({each.song for each in examples}),
        "groups": len({each.group for each in examples}),
        "target": target.kind,
        "labels": list(target.names),
        "label_counts": count_labels(target, labels),
        "folds": len(folds),
        "split_sizes": sizes,
        "leaking_groups": splits.straddling([each.group for each in examples], folds[0].tolist()),
        "seconds": sum(size.seconds for size in sizes.values()),
    }


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled examples in folds, with their inputs: any of chords, lyrics and audio.

    | `target.kind` | `labels` | Unknown |
    |---|---|---|
    | classes | `[examples]`, indices into `target.names` | -1 |
    | multi_label | `[examples, names]`, 0 or 1, or a probability | NaN |
    | regression | `[examples, names]`, on the data's own scale | NaN |
    | frame_regression | `[examples, frames, names]`, one each `frame_seconds` | NaN |

    Attributes:
        folds: `[folds, examples]`: "train", "validation", "test", or empty for none of them.
        several_heads: The `heads`, if the corpora differ in their kind or names of label.
            `target` and `labels` are then those of the first.
        shares: For each head of classes that has soft labels, `[examples, names]` that sum to 1.
            Its `labels`, by which it is scored, are the likeliest classes.
        chords: `[examples, features]` of `harmony.in_context`, NaN where there are no chords;
            or None if they were not read.
        has_audio: `[examples]`, or None if all have it or none has.
        features: Those of `data.features`, by name: `[examples, width]`, or for ratings over time
            `[examples, frames, width]`. An example that has none has NaN.
        feature_files: For each of those names, the digest of each of its files, by path.
        forms: The examples' audio in each form, such as "mixture". One with none has no samples.
        keys: For each form and example, what stands for its audio in a cache.
        songs: Each example's song as it was loaded, without its waveform, if chords were read.
        unlabelled: More text to learn from, by no artist or song of validation or test.
        fingerprints: What a run depends on, each named so that a difference can be reported.
    """

    examples: Sequence[Example]
    target: Target
    labels: np.ndarray
    folds: np.ndarray
    summary: Summary
    _: dataclasses.KW_ONLY
    frame_seconds: float = 0.0
    several_heads: Mapping[str, tuple[Target, np.ndarray]] = dataclasses.field(default_factory=dict)
    shares: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    chords: np.ndarray | None = None
    has_audio: np.ndarray | None = None
    features: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    feature_files: Mapping[str, Mapping[str, str]] = dataclasses.field(default_factory=dict)
    forms: Mapping[str, AudioStore] = dataclasses.field(default_factory=dict)
    keys: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    songs: Sequence[Song] = ()
    unlabelled: Sequence[str] = ()
    fingerprints: Mapping[str, str] = dataclasses.field(default_factory=dict)
    grouping: int = migrations.GROUPING

    @property
    def heads(self) -> Mapping[str, tuple[Target, np.ndarray]]:
        """The target and labels of each head, named for its corpora. A lone head has no name."""
        return self.several_heads or {"": (self.target, self.labels)}

    def head(self, name: str) -> "Dataset":
        """The dataset of one head. The examples that it has no label for are in no fold."""
        if not self.several_heads:
            return self
        target, labels = self.heads[name]
        rows = np.flatnonzero(is_labelled(target, labels))
        own = [self.examples[row] for row in rows.tolist()]
        counted = measure(own, target, labels[rows], self.folds[:, rows])
        counted["name"] = name.replace("+", ",")
        return dataclasses.replace(
            self.only(is_labelled(target, labels)).with_summary(**counted),
            target=target,
            labels=labels,
            frame_seconds=self.frame_seconds if target.kind == "frame_regression" else 0.0,
            several_heads={},
            shares={"": self.shares[name]} if name in self.shares else {},
        )

    @property
    def training_labels(self) -> np.ndarray:
        """What a loss takes: the soft labels of its classes if it has any, or else `labels`."""
        return self.shares.get(next(iter(self.heads)), self.labels)

    def plain(self) -> list[Any]:
        """Each example's label as a JSON value."""
        return to_plain(self.target, self.labels)

    def plain_heads(self) -> list[Any]:
        """As `plain`; but with several heads or soft labels, each example has a list of all."""
        plain = [to_plain(*head) for head in self.heads.values()]
        plain += [to_nullable(self.shares[name]) for name in sorted(self.shares)]
        return list(zip(*plain, strict=True)) if plain[1:] else plain[0]

    @functools.cached_property
    def words(self) -> list[list[str]]:
        """Each example's text, cleaned and cut into words."""
        return [tokens.words(tokens.clean(example.text)) for example in self.examples]

    @functools.cached_property
    def present(self) -> dict[str, np.ndarray]:
        """For each of `INPUTS`, `[examples]`: which have it."""
        nothing = np.zeros(len(self.examples), bool)
        return {
            "chords": nothing if self.chords is None else ~np.isnan(self.chords[:, 0]),
            "lyrics": np.array(list(map(bool, self.words))),
            "audio": self.column("path") != "" if self.has_audio is None else self.has_audio,
        }

    @functools.cached_property
    def used(self) -> np.ndarray:
        """`[examples]`: which are in some part of some fold."""
        return np.asarray((self.folds != "").any(0))

    def rows(self, part: str | Sequence[str], fold: int = 0) -> np.ndarray:
        """The numbers of the examples in one part of a fold, or in any of several."""
        return np.flatnonzero(np.isin(self.folds[fold], part))

    def column(self, field: str) -> np.ndarray:
        """One field of `Example`, for all of them."""
        if field not in self._columns:
            values = [getattr(example, field) for example in self.examples]
            self._columns[field] = np.array(values, object if field == "text" else None)
        return self._columns[field]

    @functools.cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        return {}

    @functools.cached_property
    def tested_in(self) -> np.ndarray:
        """For each example, the fold that tests it, counted from "1"; or nothing."""
        tested = self.folds == "test"
        return np.where(tested.any(0), (tested.argmax(0) + 1).astype(str), "")

    def only(self, mask: np.ndarray) -> "Dataset":
        """The same examples, with those outside the mask in no part of any fold."""
        return dataclasses.replace(self, folds=np.where(mask, self.folds, ""))

    def with_summary(self, **changes: Any) -> Self:
        """The same data, with some fields of its summary changed."""
        return dataclasses.replace(self, summary=dataclasses.replace(self.summary, **changes))

    def with_notes(self, *notes: str) -> Self:
        """The same data, with more sentences for the report. Empty ones are left out."""
        return self.with_summary(notes=[*self.summary.notes, *filter(None, notes)])

    def with_leaks_from(self, learned: "Dataset") -> "Dataset":
        """Counts in the summary the artists and files that a model of `learned` has met."""
        met = [learned.examples[row] for row in np.flatnonzero(learned.folds[0] != "test").tolist()]
        ours, theirs = (
            {artist_key(example.artist) or example.path for example in examples} - {""}
            for examples in ([self.examples[row] for row in self.rows("test")], met)
        )
        return self.with_summary(leaking_groups=len(ours & theirs))

    def to_json(self) -> dict[str, Any]:
        """What a workdir keeps of it: all but the audio, features, songs and unlabelled text."""
        rows = zip(self.examples, self.plain(), self.folds.T.tolist(), strict=True)
        record: dict[str, Any] = {
            "summary": self.summary.to_json(),
            "grouping": self.grouping,
            "frame_seconds": self.frame_seconds,
            "examples": [vars(each) | {"target": t, "parts": parts} for each, t, parts in rows],
        }
        if self.several_heads:
            record["heads"] = {
                name: dataclasses.asdict(target) | {"labels": to_plain(target, labels)}
                for name, (target, labels) in self.heads.items()
            }
        if self.shares:
            record["shares"] = {name: to_nullable(each) for name, each in self.shares.items()}
        if self.feature_files:
            record["feature_files"] = self.feature_files
        if self.chords is not None:
            record["chords"] = to_nullable(self.chords)
            record["has_audio"] = self.present["audio"].tolist()
        return record

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Dataset":
        """Reads `to_json`."""
        record = migrations.upgrade(record)
        rows = record["examples"]
        fields = {field.name for field in dataclasses.fields(Example)}
        summary = Summary.from_json(record["summary"])
        target = Target(summary.target, summary.labels)  # type: ignore[arg-type]
        heads = {
            name: (each := Target(head["kind"], head["names"]), from_plain(each, head["labels"]))
            for name, head in record.get("heads", {}).items()
        }
        return cls(
            [Example(**{name: row[name] for name in fields & row.keys()}) for row in rows],
            target,
            from_plain(target, [row["target"] for row in rows]),
            np.array([row["parts"] for row in rows]).T,
            summary,
            frame_seconds=record["frame_seconds"],
            several_heads=heads,
            shares={name: np.array(rows, float) for name, rows in record.get("shares", {}).items()},
            chords=np.array(record["chords"], float) if "chords" in record else None,
            has_audio=np.array(record["has_audio"]) if "has_audio" in record else None,
            feature_files=record.get("feature_files", {}),
            grouping=record["grouping"],
        )
