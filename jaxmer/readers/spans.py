"""What raters said of a song, or of a stretch of it, whether it is text or sound."""

import dataclasses
from pathlib import Path

import numpy as np

from jaxmer.errors import JaxmerError
from jaxmer.music.songs import CLASSES, CURVES, Segment

DIMENSIONS = ("valence", "arousal")
OTHER_LABELS = "*"
"""Among a span's `labels`, stands for each label that they do not name."""


@dataclasses.dataclass(frozen=True)
class Wanted:
    """The labels to read from a table.

    Attributes:
        target: One of `TARGETS`.
        column: The heading of the label column, if it is not a usual one.
        names: The labels that the user named, if any.
    """

    target: str = CLASSES
    column: str = ""
    names: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True, eq=False)
class Curve:
    """Valence and arousal, `[times, 2]`, at rising `times` in seconds. NaN is no rating."""

    times: np.ndarray
    values: np.ndarray


@dataclasses.dataclass(frozen=True)
class RatedSong:
    """A song and its ratings. What is not known is empty.

    Attributes:
        spans: The rated stretches, in order.
        audio: Its recording.
        lyrics: The file of its words.
        curve: Its ratings over time.
        columns: Other labels of the whole song, which `config.data.label_column` can name.
    """

    id: str
    spans: tuple[Segment, ...]
    title: str = ""
    artist: str = ""
    split: str = ""
    language: str = ""
    audio: Path | None = None
    lyrics: Path | None = None
    curve: Curve | None = None
    columns: dict[str, str] = dataclasses.field(default_factory=dict)
    album: str = ""

    def has(self, target: str) -> bool:
        """Whether it has ratings for this one of `TARGETS`."""
        return bool(self.curve) if target == CURVES else any(s.has(target) for s in self.spans)

    def labelled_by(self, column: str) -> "RatedSong":
        """The song with the label in one of its `columns`; or with no `column`, as it is."""
        if not column:
            return self
        if column not in self.columns:
            known = ", ".join(self.columns) or "none"
            raise JaxmerError(f"the corpus has no label column {column!r}; its others are: {known}")
        spans = tuple(dataclasses.replace(span, label=self.columns[column]) for span in self.spans)
        return dataclasses.replace(self, spans=spans)
