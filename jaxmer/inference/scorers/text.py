"""Scores a song's words with an export of the lyrics job or of the joint job."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import scipy.special

from jaxmer.datasets import spelling, tokens
from jaxmer.inference import text_models, vectors
from jaxmer.inference.scorers.scores import Scores
from jaxmer.metrics.predictions import Target
from jaxmer.models.word_counts import WordCounts
from jaxmer.music import keys
from jaxmer.music.songs import Segment, Song

# In words. A shorter song, or any song for a model of shorter texts, is read line by line.
_SHORTEST_SEGMENT = 25


def _readable(piece: Song, languages: Sequence[str] | None) -> tuple[list[list[str]], bool]:
    """Each line's words, and whether the song is in another language. Foreign lines get none.

    Only English can be told from other languages, so any other model reads all that it is given.
    """
    texts = [tokens.clean(line.text) for line in piece.lines]
    if list(languages or ()) != ["en"]:
        return list(map(tokens.words, texts)), False
    lines = [tokens.words(spelling.without_censored(spelling.restored(text))) for text in texts]
    if not tokens.is_english([word for line in lines for word in line]):
        return [[] for _ in lines], True
    return [line if tokens.english_share(line) > 0.4 else [] for line in lines], False


def _mean_of_lines(lines: np.ndarray, weights: Sequence[float]) -> np.ndarray:
    rows = np.flatnonzero(weights)
    return np.asarray(np.average(lines[rows], 0, np.array(weights)[rows]))


@dataclasses.dataclass(frozen=True)
class TextScorer:
    """A text model. A song is the mean of its segments' logits, or of its lines' outputs.

    Attributes:
        model: The network.
        segment_words: The length of the texts that it learned from.
        calibration: For "line" and "song", a scale of the logits and then each class's bias.
        counts: A model whose logits are added to the segments'.
    """

    model: text_models.TrainedTextModel
    segment_words: int = 0
    calibration: Mapping[str, Sequence[float]] = dataclasses.field(default_factory=dict)
    counts: WordCounts | None = None
    reads = frozenset({"lyrics"})

    @property
    def target(self) -> Target:
        return self.model.target

    @property
    def languages(self) -> Sequence[str] | None:
        return self.model.languages

    def score(self, pieces: Sequence[Song]) -> list[Scores]:
        languages = self.languages
        read = [_readable(piece, languages) for piece in pieces]
        lines = [
            [line.text for line, found in zip(piece.lines, words, strict=True) if found]
            for piece, (words, _) in zip(pieces, read, strict=True)
        ]
        segments = [self._segments(" ".join(texts)) for texts in lines]
        distinct = list(dict.fromkeys(text for texts in (*lines, *segments) for text in texts))
        logits = dict(zip(distinct, self.model.logits(distinct), strict=True))
        results = []
        for piece, (words, foreign), texts, parts in zip(
            pieces, read, lines, segments, strict=True
        ):
            result = Scores.none(piece, len(self.target.names), foreign=foreign)
            if texts:
                lengths, rows = list(map(len, words)), result.rows
                line_logits = np.array([logits[text] for text in texts])
                rows[1 + np.flatnonzero(lengths)] = self._outputs(line_logits, "line")
                if parts:
                    mean = np.mean([logits[text] for text in parts], 0)
                    rows[0] = self._outputs(mean + self._counted(parts), "song")
                else:
                    rows[0] = _mean_of_lines(rows[1:], lengths)
                result = Scores(rows, self.reads)
            results.append(result)
        return results

    def _outputs(self, logits: np.ndarray, level: str) -> np.ndarray:
        scale, *bias = self.calibration.get(level, (1, 0))
        return self.model.objective.interpret(scale * logits.astype(np.float64) + bias)

    def _counted(self, texts: Sequence[str]) -> np.ndarray | float:
        words = tokens.words(tokens.clean(" ".join(texts)))
        return self.counts.logits(words) if self.counts else 0.0

    def _segments(self, text: str) -> list[str]:
        if min(self.segment_words, len(text.split())) < _SHORTEST_SEGMENT:
            return []
        parts = Song("", (Segment(text),)).segments(words=self.segment_words)
        return [part.text for part in parts]


@dataclasses.dataclass(frozen=True)
class VectorScorer:
    """The first paper's model: a linear classifier of the sum of a line's vectors."""

    space: vectors.Vectors
    labels: Sequence[str]
    weights: Sequence[Sequence[float]]  # The last row is the bias.
    english: bool
    reads = frozenset({"chords", "lyrics"})

    @property
    def target(self) -> Target:
        return Target("classes", self.labels)

    @property
    def languages(self) -> Sequence[str] | None:
        return ["en"] if self.english else None

    def score(self, pieces: Sequence[Song]) -> list[Scores]:
        return [self._score(piece) for piece in pieces]

    def _score(self, piece: Song) -> Scores:
        words, foreign = _readable(piece, self.languages)
        key = keys.signature(piece.chords) if piece.chords else keys.Key(0, "maj")
        lines = [
            [token for token in (*line, *tokens.chords(cast, key)) if token in self.space]
            for line, cast in zip(words, piece.casts, strict=True)
        ]
        if not any(lines):
            return Scores.none(piece, len(self.labels), foreign=foreign)
        sums = np.array([self.space.embed(line) for line in lines])
        rows = scipy.special.softmax(sums @ np.array(self.weights[:-1]) + self.weights[-1], axis=1)
        rows[[not line for line in lines]] = np.nan
        used = {"chords" if tokens.is_chord(t) else "lyrics" for line in lines for t in line}
        song = _mean_of_lines(rows, list(map(len, lines)))
        return Scores(np.vstack([song, rows]), frozenset(used), foreign)
