"""The interface of every model that scores songs, and the record of its predictions."""

import abc
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxmer.inference import exports
from jaxmer.metrics.predictions import Target
from jaxmer.music.emotions import DIMENSIONS, EMOTIONS, LOG_ODDS_SCALE, QUADRANTS, SIGNS
from jaxmer.music.songs import Song

INPUTS = ("chords", "lyrics", "audio")

PLACES = 6
"""The decimal places of a score in a record."""

FOREIGN_LINE = "the words were taken for another language"


@dataclasses.dataclass(frozen=True)
class Mood:
    """A model's per-segment predictions for one song.

    Row 0 of each array is the whole song, and row n is its nth line. A row of NaN is no answer,
    and a field that the model does not give is None.

    Attributes:
        emotions: `[rows, labels]` probabilities of the model's `labels`.
        neutral: `[rows]`, the probability that the words carry none of those.
        quadrants: `[rows, 4]` probabilities of `QUADRANTS`.
        valence_arousal: `[rows, 2]`, from -1 to 1 or on the scale of the model's ratings.
        embedding: `[rows, width]` unit vectors. Their dot product says how alike two songs feel.
        reason: Why the song has this input and yet no answer, in a sentence for the user.
        outputs: `[rows, names]` probabilities or values of the model's `target`.
        values: Of a regression, the `[rows]` predictions of each rating, by its name.
        tags: The whole song's probability of each mood tag, such as "calm".
        ratings: By the name of a rated corpus, `[rows, 2]` valence and arousal from a head that
            follows that corpus's own raters, from -1 to 1.
        by: Of a model that reads several inputs, its predictions from each.
        songness: Of a shipped lyrics model, `[rows]`: 0 for a text read as a line, 1 as a song.
        unscored: By row, why a line has this input and yet no answer, in a sentence for the user.
    """

    emotions: np.ndarray | None = None
    neutral: np.ndarray | None = None
    quadrants: np.ndarray | None = None
    valence_arousal: np.ndarray | None = None
    embedding: np.ndarray | None = None
    reason: str = ""
    outputs: np.ndarray | None = None
    tags: Mapping[str, float] = dataclasses.field(default_factory=dict)
    ratings: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    by: Mapping[str, "Mood"] = dataclasses.field(default_factory=dict)
    values: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    songness: np.ndarray | None = None
    unscored: Mapping[int, str] = dataclasses.field(default_factory=dict)

    @property
    def answered(self) -> bool:
        """Whether the song got a score."""
        scores = (self.outputs, self.valence_arousal)
        return any(rows is not None and not np.isnan(rows[0]).all() for rows in scores)

    def without(self, rows: np.ndarray, reason: str) -> "Mood":
        """The same predictions with no answer for some rows, which are `unscored` for a reason."""

        def blanked(field: Any) -> Any:
            if isinstance(field, Mapping):
                return {name: blanked(value) for name, value in field.items()}
            if isinstance(field, np.ndarray):
                field = field.copy()
                field[rows] = np.nan
            return field

        unscored = {**self.unscored, **dict.fromkeys(rows.tolist(), reason)}
        return Mood(**blanked(vars(self)) | {"unscored": unscored})

    def rounded(self) -> "Mood":
        """Rounds the quadrants, valence and arousal to `PLACES`, so that they agree.

        Each row has one likeliest quadrant, and its valence and arousal have that quadrant's signs.
        The mean of four classes' signs can lie in another quadrant than their mode. It then moves
        to the nearest point of the likeliest, so that a classifier's own choice stands.
        """
        if self.quadrants is None or self.valence_arousal is None:
            return self
        step, likeliest = 10.0**-PLACES, self.quadrants.argmax(1)
        shares = self.quadrants.astype(float).round(PLACES)
        ceiling = shares.max(1, keepdims=True) - step * (np.arange(4) != likeliest[:, None])
        signs, values = np.array(SIGNS)[likeliest], self.valence_arousal.astype(float)
        values = np.where(
            np.isnan(ceiling[:, :1]), values, signs * np.maximum(signs * values, step)
        )
        return dataclasses.replace(
            self,
            quadrants=np.minimum(shares, ceiling).round(PLACES),
            valence_arousal=values.round(PLACES),
        )

    @classmethod
    def of(cls, target: Target, outputs: np.ndarray, vectors: np.ndarray | None = None) -> "Mood":
        """Reads a target's `[rows, names]` outputs by their names, and normalises the vectors.

        Classes and labels are `emotions`. If they are the four quadrants, they also give valence
        and arousal, as the means of the quadrants' signs.
        """

        def columns(names: Sequence[str]) -> np.ndarray:
            return outputs[:, [target.names.index(name) for name in names]]

        mood = cls(embedding=None if vectors is None else unit(vectors), outputs=outputs)
        if target.is_regression:
            named = dict(zip(target.names, outputs.T, strict=True))
            pair = np.stack([named.get(name, outputs[:, 0] * np.nan) for name in DIMENSIONS], 1)
            has_either = named.keys() & DIMENSIONS
            return dataclasses.replace(
                mood, values=named, valence_arousal=pair if has_either else None
            )
        mood = dataclasses.replace(mood, emotions=columns(labels_of(target)))
        if target.kind != "classes" or set(target.names) != set(QUADRANTS):
            return mood
        shares = columns(list(QUADRANTS))
        values = np.clip(shares @ SIGNS, -1, 1)
        return dataclasses.replace(mood, quadrants=shares, valence_arousal=values)


class Rows(list[dict[str, float]]):
    """What every network's `predict` returns: the scores of each text or clip, by their names.

    A score's column is an attribute too, as an array: `rows.valence[0] == rows[0]["valence"]`.
    """

    @classmethod
    def of(cls, names: Sequence[str], table: ArrayLike, **arrays: np.ndarray) -> "Rows":
        """Takes `[items, names]` scores, and any further attributes."""
        table = np.reshape(table, (-1, len(names)))
        rows = cls(dict(zip(names, row, strict=True)) for row in table.tolist())
        columns = zip(names, table.T, strict=True)  # A label such as "pop" must hide no method.
        vars(rows).update({name: x for name, x in columns if not hasattr(cls, name)} | arrays)
        return rows


def labels_of(target: Target) -> Sequence[str]:
    """The names of `Mood.emotions` for a target. The five `EMOTIONS` keep their usual order."""
    if target.is_regression:
        return ()
    return EMOTIONS if set(target.names) == set(EMOTIONS) else target.names


def from_log_odds(log_odds: np.ndarray) -> np.ndarray:
    """Valence or arousal on the shipped models' scale, from the log-odds of a positive sign."""
    return np.asarray(np.tanh(log_odds / LOG_ODDS_SCALE))


def positive(values: np.ndarray) -> np.ndarray:
    """The probability of a positive sign, for values that `from_log_odds` gave."""
    return np.asarray((1 + values) ** 2 / (2 + 2 * values**2))


def is_signed(objective: Any) -> bool:
    """Whether a regression learned valence and arousal on both sides of 0, unlike 1 to 9 or 0 to 1.

    Exports state no scale, so the rule is that each mean lies within a standard deviation of 0.
    """
    if not objective.target.is_regression:
        return False
    moments = zip(objective.target.names, objective.mean, objective.deviation, strict=True)
    return set(DIMENSIONS) <= {name for name, mean, deviation in moments if abs(mean) < deviation}


def quadrants(values: np.ndarray) -> np.ndarray:
    """Probabilities `[rows, 4]` from such values `[rows, 2]`, with the two signs independent."""
    return np.asarray(positive(values[:, None] * SIGNS).prod(-1))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scales each row to length 1. A row of zeros has no direction, and becomes NaN."""
    with np.errstate(invalid="ignore"):
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def overlaps(spans: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The seconds `[spans, windows]` that `[spans, 2]` share with windows. NaN shares none."""
    shared = np.minimum(spans[:, 1:], ends) - np.maximum(spans[:, :1], starts)
    return np.maximum(np.nan_to_num(shared), 0)


def spans_of(song: Song) -> np.ndarray:
    """The start and end of each line in seconds, `[lines, 2]`, with NaN if it has no times."""
    return np.array([(line.start, line.end) for line in song.lines], float).reshape(-1, 2)


class SongModel(abc.ABC):
    """An export that scores songs: a model of its inputs, or a pool of such models.

    Args:
        folder: The export.
        record: Its model.json.

    Attributes:
        reads: The `INPUTS` that it can score.
        target: What `Mood.outputs` holds, or None if it gives only the named fields.
        languages: The ISO 639-1 codes of the lyrics that it scores, or None for any.
        research_only: Whether its data is licensed for research alone. None if that is not known.
        embeds: The inputs for which it gives vectors.
        signed: Whether it is a regression that `is_signed`, so that its signs name a mood.
    """

    reads: Sequence[str]
    target: Target | None = None
    languages: Sequence[str] | None = None
    embeds: Sequence[str] = ()
    signed: bool = False

    def __init__(self, folder: Path, record: Mapping[str, Any]) -> None:
        self.folder, self.record = folder, record
        self.research_only: bool | None = record.get("research_only")

    @abc.abstractmethod
    def score(self, songs: Sequence[Song]) -> list[Mood]:
        """Returns a mood for each song. One that lacks the inputs gets an empty `Mood()`.

        The whole of an aligned song is scored on its `written` lines, as it is without alignment.
        """

    def prepare(self, song: Song) -> None:  # noqa: B027  (Most models have nothing to prepare.)
        """Does ahead of `score` the work on a recording that does not depend on its lines.

        It is optional, and several threads may call it at once. Its result lasts as long as the
        song's waveform.
        """

    def is_music(self, song: Song) -> bool:
        """False for a recording that the model takes for noise, a tone or speech."""
        return True

    @property
    def reads_recognised_chords(self) -> bool:
        """Whether it scores the chords that are recognised in a recording with no sheet."""
        return "chords" in self.reads and not self.record.get("written_only")

    @property
    def labels(self) -> Sequence[str]:
        """The names of `Mood.emotions`."""
        return labels_of(self.target) if self.target else ()

    @property
    def tags(self) -> Sequence[str]:
        """The names of `Mood.tags`."""
        return tuple(self.record.get("tags", ()))

    @property
    def folders(self) -> Sequence[Path]:
        """The folders that hold its weights."""
        return [self.folder]

    @functools.cached_property
    def name(self) -> str:
        """Its folder's name, with a checksum of its weights."""
        return exports.name(self.folder.resolve().name, self.folders)

    @property
    def spaces(self) -> Mapping[str, str]:
        """For each input that gets vectors, the name of the model that makes them."""
        return dict.fromkeys(self.embeds, self.name)

    @functools.cached_property
    def widths(self) -> Mapping[str, int]:
        """For each input that gets vectors, their length."""
        return {name: self._width(name) for name in self.embeds}

    def _width(self, name: str) -> int:
        return int(self.record["width"])
