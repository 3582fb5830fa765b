"""A model's answer for one song, in the form in which `predict` prints it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Protocol, TypedDict

import numpy as np

from jaxmer.music.songs import Song


class Point(TypedDict):
    """A place on the plane of valence and arousal."""

    valence: float | None
    arousal: float | None


class Row(TypedDict):
    """The scores of a song or of a line. What the input cannot support is None."""

    mood: str | None
    emotions: dict[str, float] | None
    neutral: float | None
    quadrants: dict[str, float] | None
    valence: float | None
    arousal: float | None
    by: dict[str, Point] | None


@dataclasses.dataclass(frozen=True)
class Answer:
    """All that a model says of one song.

    Attributes:
        rows: The song's scores, and then each line's.
        used: The inputs that were scored, of "chords", "lyrics" and "audio".
        reasons: For each input that the song has and that was not scored, why not.
        vectors: For each input that has them, unit vectors `[rows, width]`.
    """

    rows: Sequence[Row]
    used: frozenset[str]
    reasons: Mapping[str, str]
    vectors: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)


class SongModel(Protocol):
    """What `predict --model` names: the models that ship, or an export."""

    @property
    def name(self) -> str:
        """A name that ends in a checksum of the weights."""

    @property
    def labels(self) -> Sequence[str]:
        """The names under `emotions`."""

    @property
    def reads(self) -> frozenset[str]:
        """The inputs that it can score."""

    @property
    def languages(self) -> Sequence[str] | None:
        """The ISO 639-1 codes of the lyrics that it scores, or None for any."""

    @property
    def research_only(self) -> bool | None:
        """Whether its data is licensed for research alone. None if that is not known."""

    @property
    def spaces(self) -> Mapping[str, str]:
        """For each input that gets vectors, the name of the model that makes them."""

    @property
    def widths(self) -> Mapping[str, int]:
        """For each input that gets vectors, their length."""

    def is_music(self, piece: Song) -> bool:
        """False for a recording that the model takes for noise, a tone or speech."""

    def answer(self, pieces: Sequence[Song]) -> list[Answer]:
        """Returns an answer for each song."""


def row(
    *,
    emotions: dict[str, float] | None = None,
    neutral: float | None = None,
    quadrants: dict[str, float] | None = None,
    place: Point,
    by: Mapping[str, Point],
) -> Row:
    """Puts scores together, and names the mood: the likeliest emotion, or else quadrant."""
    shares = emotions or quadrants
    mood = max(shares, key=shares.__getitem__) if shares else None
    if emotions and neutral is not None and neutral > 0.5:
        mood = "neutral"
    views = {name: view for name, view in by.items() if view["valence"] is not None}
    return Row(
        mood=mood,
        emotions=emotions,
        neutral=neutral,
        quadrants=quadrants,
        valence=place["valence"],
        arousal=place["arousal"],
        by=views or None,
    )


def number(value: float) -> float | None:
    """A score as it is printed: to six places, and None for NaN."""
    return None if np.isnan(value) else round(float(value), 6)


def point(valence_arousal: np.ndarray) -> Point:
    """Names a pair of values."""
    return Point(valence=number(valence_arousal[0]), arousal=number(valence_arousal[1]))


def named(names: Sequence[str], values: np.ndarray) -> dict[str, float] | None:
    """Names a row of probabilities. A row of NaN gives None."""
    if np.isnan(values[0]):
        return None
    return dict(zip(names, values.astype(float).round(6).tolist(), strict=True))
