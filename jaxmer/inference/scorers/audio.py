"""Scores a song's sound with an export of the audio job."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from jaxmer.inference import audio_models, separators
from jaxmer.inference.scorers.scores import Scores
from jaxmer.metrics.predictions import Target
from jaxmer.music.songs import Song

_CONTEXT = 10.0  # Seconds. A line is scored on at least this much of the sound around it.
_AUDIBLE = 0.02  # A window counts if it has this share of the loudest one's level.


@dataclasses.dataclass(frozen=True)
class AudioScorer:
    """A line, or a song, gets the mean of the logits of the windows that it overlaps."""

    model: audio_models.AudioModel
    reads = frozenset({"audio"})
    languages = None

    @property
    def target(self) -> Target:
        return self.model.target

    @functools.cached_property
    def _separator(self) -> separators.Separator:
        return separators.load()

    def score(self, pieces: Sequence[Song]) -> list[Scores]:
        return [self._score(piece) for piece in pieces]

    def _score(self, piece: Song) -> Scores:
        model, samples = self.model, piece.samples_at(self.model.rate)
        if samples is None:
            return Scores.none(piece, len(self.target.names))
        if model.form != "mixture":
            parts = self._separator.separate([samples[:, None]], model.rate)
            samples = np.concatenate([voice[:, 0] for voice, _ in parts])
        found = model.logits_over_time(samples)
        # A network that does not hear loudness would take a fading hiss for music.
        bounds = np.rint(model.rate * np.stack([found.starts, found.ends], 1)).astype(int)
        levels = np.array(
            [samples[start : end + 1].std() for start, end in bounds.clip(0, len(samples) - 1)]
        )
        audible = levels >= _AUDIBLE * levels.max()

        over_time = self.target.kind == "frame_regression"
        context = 2 * model.setup.options.smoothing_seconds if over_time else _CONTEXT
        rows = np.full((len(piece.lines), len(self.target.names)), np.nan)
        for row, line in zip(rows, piece.lines, strict=True):
            if line.start is None or line.end is None:
                continue
            middle, half = (line.start + line.end) / 2, max(line.end - line.start, context) / 2
            overlap = np.minimum(found.ends, middle + half) - np.maximum(
                found.starts, middle - half
            )
            if (audible & (found.ends > line.start) & (found.starts < line.end)).any():
                row[:] = np.average(found.values, 0, overlap.clip(0) * audible)
        logits = np.vstack([found.values[audible].mean(0), rows])
        return Scores(model.objective.interpret(logits), self.reads)
