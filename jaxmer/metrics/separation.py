"""Scores of a separation, by BSS Eval (Vincent, Gribonval and Févotte 2006)."""

import warnings
from typing import Any, NamedTuple

import mir_eval.separation
import numpy as np

from jaxmer.metrics import scores, significance
from jaxmer.readers.audio.stems import STEMS

SEGMENT_SECONDS = 8  # A song is scored in even segments, about as long as MIR-1K's own clips.
ESTIMATES = ("mixture", "filter", "model")
_WORST_DB = -60.0


def sdr(truth: np.ndarray, estimate: np.ndarray) -> float:
    """The source-to-distortion ratio in dB, of the mean over channels. Silence scores worst."""
    if not estimate.mean(1).any():
        return _WORST_DB
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # See pyproject.toml.
        found = mir_eval.separation.bss_eval_sources(
            truth.mean(1, np.float64), estimate.mean(1, np.float64), compute_permutation=False
        )
    return float(found[0][0])


class SegmentScores(NamedTuple):
    """A row for each segment of the test songs. `sdrs` is `[rows, ESTIMATES, STEMS]`, in dB."""

    songs: np.ndarray
    singers: np.ndarray
    seconds: np.ndarray
    sdrs: np.ndarray

    def select(self, rows: np.ndarray) -> "SegmentScores":
        return SegmentScores(*(column[rows] for column in self))

    def summarise(self, estimate: str) -> dict[str, Any]:
        """For each source, the SDR and its gain over the mixture's (GNSDR), each with `_ci95`."""
        found, ours = dict[str, Any](), self.sdrs[:, ESTIMATES.index(estimate)]
        for source, own, mixed in zip(STEMS, ours.T, self.sdrs[:, 0].T, strict=True):
            for name, values in ((f"{source}_sdr", own), (f"{source}_gnsdr", own - mixed)):
                mean, draws = self._mean(values)
                found |= {name: mean, f"{name}_ci95": scores.interval(draws)}
        return found

    def paired_test(self, model: str, baseline: str) -> dict[str, Any]:
        """`significance.difference_test` of two estimates' SDR of the vocals."""
        ours, theirs = (self.sdrs[:, ESTIMATES.index(name), 0] for name in (model, baseline))
        return significance.difference_test(*self._mean(ours - theirs), len(set(self.songs)))

    def _mean(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """The mean weighted by length, and the same in each bootstrap draw of whole songs."""
        total = values * self.seconds
        draws = [total @ each / (self.seconds @ each) for each in scores.bootstrap(self.songs)]
        return float(total.sum() / self.seconds.sum()), np.concatenate(draws)
