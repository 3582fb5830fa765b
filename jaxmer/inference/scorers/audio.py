"""Scores a song's sound with an export of the audio job."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np
import scipy.special

from jaxmer.datasets import stretches
from jaxmer.datasets.pieces import Piece
from jaxmer.inference import audio_models, separators
from jaxmer.inference.scorers.scores import Scores
from jaxmer.metrics.predictions import Target
from jaxmer.models import mel

_CONTEXT = 10.0  # Seconds. A line is scored on at least this much of the sound around it.


@dataclasses.dataclass(frozen=True)
class AudioScorer:
    """A mel CNN. A line, or a song, is the mean of the logits of the windows that it overlaps."""

    model: audio_models.AudioModel
    reads = frozenset({"audio"})
    languages = None

    @property
    def target(self) -> Target:
        return Target("classes", self.model.blueprint.outputs)

    @functools.cached_property
    def _separator(self) -> separators.Separator:
        return separators.load()

    def score(self, pieces: Sequence[Piece]) -> list[Scores]:
        return [self._score(piece) for piece in pieces]

    def _score(self, piece: Piece) -> Scores:
        mono = piece.samples_at(mel.RATE)
        if mono is None:
            return Scores.none(piece, len(self.target.names))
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
        rows = np.full((len(piece.lines), len(self.target.names)), np.nan)
        for row, line in zip(rows, piece.lines, strict=True):
            if line.start is None or line.end is None:
                continue
            middle, half = (line.start + line.end) / 2, max(line.end - line.start, _CONTEXT) / 2
            overlap = np.minimum(ends, middle + half) - np.maximum(starts, middle - half)
            if (audible & (ends > line.start) & (starts < line.end)).any():
                row[:] = np.average(logits, 0, overlap.clip(0) * audible)
        stacked = np.vstack([logits[audible].mean(0), rows])
        return Scores(scipy.special.softmax(stacked, axis=1), self.reads)
