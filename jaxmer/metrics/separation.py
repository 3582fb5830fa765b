"""Scores of a separation, by BSS Eval (Vincent, Gribonval and Févotte 2006)."""

import warnings
from collections.abc import Sequence
from typing import Any

import mir_eval.separation
import numpy as np

from jaxmer.metrics import scores, significance

PIECE_SECONDS = 8  # A song is scored in even pieces, about as long as MIR-1K's own clips.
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


def global_mean(values: np.ndarray, seconds: np.ndarray, songs: Sequence[str]) -> tuple[float, Any]:
    """The mean weighted by length, as in GNSDR, and its 95% interval from resampling songs."""
    mean, draws = _resampled(values, seconds, songs)
    return mean, scores.interval(draws)


def paired_test(gains: np.ndarray, seconds: np.ndarray, songs: Sequence[str]) -> dict[str, Any]:
    """`significance.difference_test` of the `global_mean` of each piece's difference in dB."""
    return significance.difference_test(*_resampled(gains, seconds, songs), len(set(songs)))


def _resampled(
    values: np.ndarray, seconds: np.ndarray, songs: Sequence[str]
) -> tuple[float, np.ndarray]:
    _, index = np.unique(songs, return_inverse=True)
    sums, weights = np.bincount(index, values * seconds), np.bincount(index, seconds)
    draws = np.random.default_rng(0).integers(len(sums), size=(scores.RESAMPLES, len(sums)))
    return float(sums.sum() / weights.sum()), sums[draws].sum(1) / weights[draws].sum(1)
