"""A labelled dataset, be it of text or of sound: its examples, their target, and the folds."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from jaxmer.datasets.summary import Summary
from jaxmer.readers.artists import artist_key

Kind = Literal["classes", "multi_label", "regression", "frame_regression"]

GROUPING = 2
"""The version of the rules that group songs. A run that an older one split keeps its split."""


@dataclasses.dataclass(frozen=True)
class Example:
    """A segment of lyrics or a clip of sound. Times are in seconds.

    `group` joins the examples that must lie on one side of a split: those of one artist, and the
    copies of one song. `path` is the recording, if there is one.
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


@dataclasses.dataclass(frozen=True, eq=False)
class Target:
    """What a model learns to give for each example. NaN is not known, and is left out of a loss.

    | kind | values |
    |---|---|
    | classes | `[examples]`, indices into `names` |
    | multi_label | `[examples, names]`, 0 or 1 |
    | regression | `[examples, names]`, on the data's own scale |
    | frame_regression | `[examples, frames, names]`, one each `frame_seconds` from its start |
    """

    kind: Kind
    names: tuple[str, ...]
    values: np.ndarray
    frame_seconds: float = 0.0

    def plain(self) -> list[Any]:
        """Each example's target as a JSON value: its class's name, or lists with None for NaN."""
        if self.kind == "classes":
            return [self.names[value] for value in self.values]
        return np.where(np.isnan(self.values), None, self.values).tolist()  # type: ignore[call-overload]

    @classmethod
    def of(
        cls, kind: Kind, names: Sequence[str], plain: Sequence[Any], frame_seconds: float = 0.0
    ) -> "Target":
        """The reverse of `plain`."""
        if kind == "classes":
            numbers = {name: number for number, name in enumerate(names)}
            return cls(kind, tuple(names), np.array([numbers[name] for name in plain], int))
        return cls(kind, tuple(names), np.array(plain, float), frame_seconds)


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """`folds` is `[folds, examples]`: "train", "validation", "test", or empty for none of them."""

    examples: Sequence[Example]
    target: Target
    folds: np.ndarray
    summary: Summary
    grouping: int = GROUPING

    def rows(self, part: str, fold: int = 0) -> np.ndarray:
        """The numbers of the examples in one part of a fold."""
        return np.flatnonzero(self.folds[fold] == part)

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

    def with_leaks_from(self, learned: "Dataset") -> "Dataset":
        """Counts in the summary the artists and files that a model of `learned` has met."""
        met = [learned.examples[row] for row in np.flatnonzero(learned.folds[0] != "test").tolist()]
        ours, theirs = (
            {artist_key(example.artist) or example.path for example in examples} - {""}
            for examples in ([self.examples[row] for row in self.rows("test")], met)
        )
        summary = dataclasses.replace(self.summary, leaking_groups=len(ours & theirs))
        return dataclasses.replace(self, summary=summary)

    def to_json(self) -> dict[str, Any]:
        """What a workdir keeps of it."""
        rows = zip(self.examples, self.target.plain(), self.folds.T.tolist(), strict=True)
        return {
            "summary": self.summary.to_json(),
            "grouping": self.grouping,
            "frame_seconds": self.target.frame_seconds,
            "examples": [vars(each) | {"target": t, "parts": parts} for each, t, parts in rows],
        }

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Dataset":
        """Reads `to_json`, or the segments or clips that releases up to 0.2.0 stored."""
        if "segments" in record:
            rows = [row | {"parts": [row["split"]]} for row in record["segments"]]
            for row in rows if record["summary"]["split"] != "by song" else ():
                name = row["group"].rpartition(" #")[0]  # That of its first artist, or else song.
                row["artist"] = "" if name == row["song"] else name
        elif "clips" in record:
            rows = [row | {"target": row["label"]} for row in record["clips"]]
        else:
            rows = record["examples"]
        fields = {field.name for field in dataclasses.fields(Example)}
        summary = Summary.from_json(record["summary"])
        return cls(
            [Example(**{name: row[name] for name in fields & row.keys()}) for row in rows],
            Target.of(
                summary.target,  # type: ignore[arg-type]
                summary.labels,
                [row["target"] for row in rows],
                record.get("frame_seconds", 0.0),
            ),
            np.array([row["parts"] for row in rows]).T,
            summary,
            record.get("grouping", 1),
        )


def split_by_older_rules(stored: Mapping[str, Any] | None) -> bool:
    """Whether a workdir's `data.json` holds a split that today's grouping might not give."""
    return stored is not None and stored.get("grouping", 1) < GROUPING
