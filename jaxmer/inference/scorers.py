"""Scores songs with the export of a training job. Each kind reads what it can, line by line."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import scipy.special

from jaxmer import storage
from jaxmer.datasets import stretches, tokens
from jaxmer.datasets.pieces import Piece
from jaxmer.errors import FileError
from jaxmer.features import harmony
from jaxmer.inference import audio_models, exports, separators, text_models, vectors
from jaxmer.models import mel, pooling
from jaxmer.models.word_counts import WordCounts
from jaxmer.music import keys
from jaxmer.music.lyrics import Lyrics, Passage

COUNTS = "counts.json"
# In words. A shorter song, or any song for a model of shorter texts, is read line by line.
_SHORTEST_SEGMENT = 25
_CONTEXT = 10.0  # Seconds. A line is scored on at least this much of the sound around it.


@dataclasses.dataclass(frozen=True)
class Scores:
    """Log-probabilities, or a regression's values. A row of NaN is no answer."""

    lines: np.ndarray  # [lines, labels]
    song: np.ndarray  # [labels]
    used: frozenset[str]  # Of "chords", "lyrics" and "audio".
    foreign: bool = False  # The lyrics were passed over for their language.
    members: "Mapping[str, Scores]" = dataclasses.field(default_factory=dict)  # Of a pool.

    @classmethod
    def none(cls, piece: Piece, width: int, *, foreign: bool = False) -> "Scores":
        rows = np.full((len(piece.lines) + 1, width), np.nan)
        return cls(rows[1:], rows[0], frozenset(), foreign)


class Scorer(Protocol):
    """An export that gives `labels` from the inputs that it `reads`."""

    @property
    def labels(self) -> Sequence[str]: ...

    @property
    def reads(self) -> frozenset[str]: ...

    def score(self, pieces: Sequence[Piece]) -> list[Scores]: ...


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    return np.asarray(scipy.special.log_softmax(logits, axis=-1))


def _readable(piece: Piece, english: bool) -> tuple[list[list[str]], bool]:
    """Each line's words, and whether the song is in another language. Foreign lines get none."""
    lines = [tokens.words(tokens.clean(line.text)) for line in piece.lines]
    if english and not tokens.is_english([word for line in lines for word in line]):
        return [[] for _ in lines], True
    return [
        line if not english or tokens.english_share(line) > 0.4 else [] for line in lines
    ], False


def _mean_of_lines(lines: np.ndarray, weights: Sequence[float]) -> np.ndarray:
    rows = np.flatnonzero(weights)
    return np.asarray(np.average(lines[rows], 0, np.array(weights)[rows]))


@dataclasses.dataclass(frozen=True)
class TextScorer:
    """A text model. A song is the mean of its segments' logits, or of its lines' probabilities."""

    model: text_models.TrainedModel
    english: bool = True
    segment_words: int = 0
    calibration: Mapping[str, Sequence[float]] = dataclasses.field(default_factory=dict)
    counts: WordCounts | None = None  # Its logits are added to the segments'.
    reads = frozenset({"lyrics"})

    @property
    def labels(self) -> Sequence[str]:
        return self.model.blueprint.outputs

    def calibrated(self, logits: np.ndarray, level: str) -> np.ndarray:
        if self.model.blueprint.scaling:
            return self.model.blueprint.interpret(logits)
        scale, *bias = self.calibration.get(level, (1, 0))
        return _log_softmax(scale * logits.astype(np.float64) + bias)

    def counted(self, texts: Sequence[str]) -> np.ndarray | float:
        words = tokens.words(tokens.clean(" ".join(texts)))
        return self.counts.logits(words) if self.counts else 0.0

    def segments(self, text: str) -> list[str]:
        if min(self.segment_words, len(text.split())) < _SHORTEST_SEGMENT:
            return []
        return [
            part.text for part in Lyrics("", (Passage(text),)).segments(words=self.segment_words)
        ]

    def score(self, pieces: Sequence[Piece]) -> list[Scores]:
        read = [_readable(piece, self.english) for piece in pieces]
        lines = [
            [line.text for line, found in zip(piece.lines, words, strict=True) if found]
            for piece, (words, _) in zip(pieces, read, strict=True)
        ]
        segments = [self.segments(" ".join(texts)) if texts else [] for texts in lines]
        distinct = list(dict.fromkeys(text for texts in (*lines, *segments) for text in texts))
        logits = dict(zip(distinct, self.model.logits(distinct) if distinct else (), strict=True))
        results = []
        for piece, (words, foreign), texts, parts in zip(
            pieces, read, lines, segments, strict=True
        ):
            result = Scores.none(piece, len(self.labels), foreign=foreign)
            if texts:
                counts, rows = list(map(len, words)), result.lines
                rows[np.flatnonzero(counts)] = self.calibrated(
                    np.array([logits[text] for text in texts]), "line"
                )
                if parts:
                    mean = np.mean([logits[text] for text in parts], 0)
                    song = self.calibrated(mean + self.counted(parts), "song")
                elif self.model.blueprint.scaling:
                    song = _mean_of_lines(rows, counts)
                else:
                    song = np.log(_mean_of_lines(np.exp(rows), counts))
                result = Scores(rows, song, self.reads)
            results.append(result)
        return results


@dataclasses.dataclass(frozen=True)
class AudioScorer:
    """A mel CNN. A line, or a song, is the mean of the logits of the windows that it overlaps."""

    model: audio_models.AudioModel
    reads = frozenset({"audio"})

    @property
    def labels(self) -> Sequence[str]:
        return self.model.blueprint.outputs

    @functools.cached_property
    def _separator(self) -> separators.Separator:
        return separators.load()

    def score(self, pieces: Sequence[Piece]) -> list[Scores]:
        return [self._score(piece) for piece in pieces]

    def _score(self, piece: Piece) -> Scores:
        mono = piece.samples_at(mel.RATE)
        if mono is None:
            return Scores.none(piece, len(self.labels))
        samples, size = mono[:, None], self.model.blueprint.window
        if self.model.blueprint.form != "mixture":
            parts = self._separator.separate([samples], mel.RATE)
            samples = np.concatenate([voice for voice, _ in parts])
        size = min(size, len(samples))
        starts = np.linspace(0, len(samples) - size, math.ceil(len(samples) / size)).astype(int)
        windows = [samples[start : start + size] for start in starts]
        # The network does not hear loudness, and would take a fading hiss for music.
        levels = np.array([window.std() for window in windows])
        audible = levels >= 0.02 * levels.max()
        logits = self.model.logits(stretches.InMemory(windows), np.arange(len(windows)), 16)
        starts, ends = starts / mel.RATE, (starts + size) / mel.RATE
        rows = np.full((len(piece.lines), len(self.labels)), np.nan)
        for row, line in zip(rows, piece.lines, strict=True):
            if line.start is None or line.end is None:
                continue
            middle, half = (line.start + line.end) / 2, max(line.end - line.start, _CONTEXT) / 2
            overlap = np.minimum(ends, middle + half) - np.maximum(starts, middle - half)
            if (audible & (ends > line.start) & (starts < line.end)).any():
                row[:] = np.average(logits, 0, overlap.clip(0) * audible)
        return Scores(_log_softmax(rows), _log_softmax(logits[audible].mean(0)), self.reads)


@dataclasses.dataclass(frozen=True)
class ChordScorer:
    """A linear model of `harmony.in_context`."""

    labels: Sequence[str]
    weights: Sequence[Sequence[float]]  # The last row is the bias.
    written_only: bool = False  # Whether to pass over chords that were heard.
    reads = frozenset({"chords"})

    def logits(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(features @ np.array(self.weights[:-1]) + self.weights[-1])

    def score(self, pieces: Sequence[Piece]) -> list[Scores]:
        results = []
        for piece in pieces:
            song = () if self.written_only and "chords" in piece.heard else piece.chords
            rows = _log_softmax(self.logits(harmony.in_context(piece.casts, song)))
            results.append(Scores(rows[1:], rows[0], self.reads if song else frozenset()))
        return results


@dataclasses.dataclass(frozen=True)
class VectorScorer:
    """The first paper's model: a linear classifier of the sum of a line's vectors."""

    space: vectors.Vectors
    labels: Sequence[str]
    weights: Sequence[Sequence[float]]  # The last row is the bias.
    english: bool
    reads = frozenset({"chords", "lyrics"})

    def score(self, pieces: Sequence[Piece]) -> list[Scores]:
        return [self._score(piece) for piece in pieces]

    def _score(self, piece: Piece) -> Scores:
        words, foreign = _readable(piece, self.english)
        key = keys.signature(piece.chords) if piece.chords else keys.Key(0, "maj")
        lines = [
            [token for token in (*line, *tokens.chords(cast, key)) if token in self.space]
            for line, cast in zip(words, piece.casts, strict=True)
        ]
        if not any(lines):
            return Scores.none(piece, len(self.labels), foreign=foreign)
        sums = np.array([self.space.embed(line) for line in lines])
        rows = _log_softmax(sums @ np.array(self.weights[:-1]) + self.weights[-1])
        rows[[not line for line in lines]] = np.nan
        used = {"chords" if tokens.is_chord(t) else "lyrics" for line in lines for t in line}
        song = np.log(_mean_of_lines(np.exp(rows), list(map(len, lines))))
        return Scores(rows, song, frozenset(used), foreign)


@dataclasses.dataclass(frozen=True)
class PooledScorer:
    """Scorers with the same labels. Those that give an answer are pooled."""

    members: Mapping[str, Scorer]
    weights: pooling.Weights

    @property
    def labels(self) -> Sequence[str]:
        return next(iter(self.members.values())).labels

    @property
    def reads(self) -> frozenset[str]:
        return frozenset().union(*(member.reads for member in self.members.values()))

    def score(self, pieces: Sequence[Piece]) -> list[Scores]:
        results = []
        for each in zip(*(member.score(pieces) for member in self.members.values()), strict=True):
            stacked = (np.vstack([result.song, result.lines]) for result in each)
            rows = pooling.pool(dict(zip(self.members, stacked, strict=True)), self.weights)
            used = frozenset().union(*(result.used for result in each))
            foreign = any(result.foreign for result in each)
            members = dict(zip(self.members, each, strict=True))
            results.append(Scores(rows[1:], rows[0], used, foreign, members))
        return results


def load(folder: Path) -> Scorer:
    """Reads an export of any job that predicts emotion."""
    record: dict[str, Any] = exports.read(folder)
    try:
        match record.get("model"):
            case "text":
                names = record.keys() & {"english", "segment_words", "calibration"}
                options = {name: record[name] for name in names}
                if record.get("counts"):
                    options["counts"] = WordCounts(**storage.read_json(folder / COUNTS))
                return TextScorer(text_models.load(folder), **options)
            case "audio":
                return AudioScorer(audio_models.load(folder))
            case "vectors" if "classifier" in record:
                classifier = dict(record["classifier"])
                return VectorScorer(vectors.load(folder, classifier.pop("space")), **classifier)
            case "fusion":
                members = {
                    name: ChordScorer(**record["chords"])
                    if name == "chords"
                    else load(folder / name)
                    for name in record["members"]
                }
                return PooledScorer(members, record["weights"])
            case "vectors":
                detail = "export a run that had labels, with this release"
                raise FileError(folder, "vectors with no classifier", detail)
    except (KeyError, TypeError) as error:
        raise FileError(folder / "model.json", "damaged") from error
    raise FileError(folder, "not a model of emotion", "a separator is for `jaxmer separate`")
