"""Brings a lyrics model's songs and lines to the scale that all the inputs of a pool share."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxmer.features import batches
from jaxmer.inference import moods
from jaxmer.inference.moods import Mood
from jaxmer.models import lyrics_heads
from jaxmer.music.emotions import SIGNS

_LEAST_SLOPE = 0.05  # A slope of 0 or less would lose or reverse the model's quadrants.


def evidence(mood: Mood) -> np.ndarray:
    """What `Calibration` reads of a lyrics model's mood, `[rows, 4]`, with NaN for no answer.

    The first two columns are max-marginal log-odds: the likeliest quadrant with a positive valence,
    or arousal, against the likeliest with a negative one. Unlike the marginals, they always have
    the signs of the likeliest quadrant. Then come the chance of any emotion, and the `songness`.
    """
    if mood.quadrants is None or mood.neutral is None or mood.songness is None:
        return np.full((1, 4), np.nan)
    logits, signs = np.log(mood.quadrants.astype(float) + 1e-30)[..., None], np.array(SIGNS)
    positive, negative = (np.where(signs == sign, logits, -np.inf).max(1) for sign in (1, -1))
    songness = np.where(np.isnan(mood.neutral), np.nan, mood.songness)
    return np.column_stack([positive - negative, 1 - mood.neutral, songness])


def stacked(each: Sequence[np.ndarray]) -> np.ndarray:
    """The `evidence` of several songs as `[songs, rows, 4]`, padded with NaN."""
    padded, mask = batches.pad(each, max(map(len, each)))
    return np.where(mask[..., None], padded, np.nan)


@dataclasses.dataclass(frozen=True)
class Calibration:
    """Platt scaling of `evidence`, shrunk towards 0 by the chance that the words carry no emotion.

    Each attribute has a number for valence and one for arousal.

    Attributes:
        song: The slope of a song's log-odds. It has no bias, so songs keep their quadrants.
        line: The slope of a line's.
        line_bias: What is then added to a line's.
    """

    song: Sequence[float] = (1.0, 1.0)
    line: Sequence[float] = (1.0, 1.0)
    line_bias: Sequence[float] = (0.0, 0.0)

    def values(self, found: np.ndarray) -> np.ndarray:
        """Valence and arousal `[..., 2]`, from `evidence`."""
        return moods.from_log_odds(self._log_odds(found))

    def _log_odds(self, found: np.ndarray) -> np.ndarray:
        odds, felt, songness = found[..., :2], found[..., 2:3], found[..., 3]
        of_lines, of_songs = odds * self.line + self.line_bias, odds * self.song
        return np.asarray(felt * lyrics_heads.blend(of_lines, of_songs, songness))

    def apply(self, mood: Mood) -> Mood:
        """A lyrics model's mood, with its valence, arousal and quadrants calibrated."""
        if mood.songness is None:
            return mood
        values = self.values(evidence(mood))
        return dataclasses.replace(mood, valence_arousal=values, quadrants=moods.quadrants(values))

    @classmethod
    def fit(cls, found: np.ndarray, signs: np.ndarray) -> "Calibration":
        """Fits songs to their signs by logistic regression, and lines to their songs.

        No corpus rates the arousal of lines, so their log-odds are given their songs' mean and mean
        absolute deviation, which suits their heavy tails. What the data cannot tell stays as it is.

        Args:
            found: `[songs, rows, 4]`, the `stacked` evidence of each song and its lines.
            signs: `[songs, 2]` of the true values: 1 for positive, 0 for negative, or NaN.
        """
        from sklearn.linear_model import LogisticRegression  # Only training needs it.

        is_song = found[:, 0, 3] == 1
        found, signs, slopes = found[is_song], signs[is_song], np.ones(2)
        songs = cls()._log_odds(found[:, 0])
        for axis, known in enumerate(~np.isnan(signs.T)):
            if len(set(signs[known, axis])) == 2:
                model = LogisticRegression(C=10, fit_intercept=False, class_weight="balanced")
                model.fit(songs[known, axis : axis + 1], signs[known, axis])
                slopes[axis] = max(model.coef_[0, 0], _LEAST_SLOPE)
        is_line = found[:, 1:, 3] == 0
        lines, songs = found[:, 1:][is_line], (slopes * songs)[is_line.any(1)]
        if len(songs) < 2:
            return cls(slopes.round(4).tolist())
        odds, felt = lines[:, :2], lines[:, 2]
        centre = np.average(odds, 0, felt)
        spread = np.abs(felt[:, None] * (odds - centre)).mean(0)
        line = np.abs(songs - songs.mean(0)).mean(0) / spread
        bias = songs.mean(0) / felt.mean() - line * centre
        return cls(*np.round([slopes, line, bias], 4).tolist())
