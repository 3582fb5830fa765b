"""Recognises chords in audio with crema's network, and decodes them with Viterbi.

The decoding is librosa's, written in NumPy, since librosa compiles when it is first used.
"""

import functools
import itertools
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
import scipy.ndimage

from jaxmer import backend, provenance
from jaxmer.features import weight_files
from jaxmer.models import crema
from jaxmer.music import chords
from jaxmer.music.chords import TimedChord

RATE = crema.RATE
WEIGHTS = Path(__file__).with_name("crema")

# In frames. Each length is compiled once. The GRUs remember for minutes, so the longest holds most
# songs whole; a longer recording is read in windows that overlap by twice the context.
_WINDOWS, _CONTEXT = (512, 1_024, 2_048, 4_096), 256
_IN_TUNE = 10  # Cents. A recording this near to A440 is read as the original reads it.
_LAG = 3  # Frames this far apart share no samples, from C4 up.


@functools.cache
def _network() -> Callable[[np.ndarray, np.ndarray], jax.Array]:
    stored = weight_files.read_weights(WEIGHTS)
    variables = jax.device_put(jax.tree.map(lambda x: x.astype(np.float32), stored))
    return functools.partial(jax.jit(backend.full_precision()(crema.Crema().apply)), variables)


def tuning(magnitudes: np.ndarray) -> float:
    """Returns the cents from A440, -50 to 50, of the magnitudes that `crema.cqt` gives.

    It is the circular mean of where in its semitone each bin lies, weighted by its magnitude.
    """
    parts = crema.BINS // 12
    totals = magnitudes[:, crema.BINS :].sum(0, float).reshape(-1, parts).sum(0)
    return float(np.angle(totals @ np.exp(2j * np.pi * np.arange(parts) / parts)) * 50 / np.pi)


def is_pitched(x: np.ndarray) -> bool:
    """Whether the peaks of `crema.harmonic_decibels` last, as those of notes do and noise's do not.

    The network finds chords in noise. This tests the autocorrelation in time of the spectrum's
    fine structure from C4 to C7, which for noise is 0 with a deviation near `0.1 / sqrt(frames)`.
    """
    levels = x[:, 3 * crema.BINS :, 0]
    peaks = levels - scipy.ndimage.uniform_filter1d(levels, 9)
    pairs = peaks[_LAG:] * peaks[:-_LAG]
    correlation = pairs.sum(dtype=float) / (np.square(peaks[_LAG:]).sum(dtype=float) + 1)
    return bool(correlation > 0.01 + 0.4 / np.sqrt(max(len(pairs), 1)))


def log_probabilities(samples: np.ndarray) -> np.ndarray:
    """Returns `[frames, 170]`, of `crema.LABELS`, for one channel at `RATE`.

    A recording that is out of tune is read at its own tuning. One with no notes, such as silence,
    noise, or a clip of under 0.4 s, has no frames.
    """
    provenance.use("crema")
    magnitudes = crema.cqt(samples)
    if len(magnitudes) <= _LAG or not is_pitched(x := crema.harmonic_decibels(magnitudes)):
        return np.zeros((0, len(crema.LABELS)), np.float32)
    if abs(cents := tuning(magnitudes)) > _IN_TUNE:
        x = crema.harmonic_decibels(crema.cqt(samples, cents))
    found = []
    for start in range(0, max(len(x) - 2 * _CONTEXT, 1), _WINDOWS[-1] - 2 * _CONTEXT):
        window = x[start : start + _WINDOWS[-1]]
        size = next(size for size in _WINDOWS if size >= len(window))
        padded = np.pad(window, [(0, size - len(window)), (0, 0), (0, 0)])
        (scores,) = np.asarray(_network()(padded[None], np.arange(size)[None] < len(window)))
        end = len(window) if start + len(window) == len(x) else -_CONTEXT
        found.append(scores[_CONTEXT if start else 0 : end])
    return np.concatenate(found)


def viterbi(scores: np.ndarray, stay: float) -> np.ndarray:
    """The likeliest state in each frame.

    Args:
        scores: Log-likelihoods, `[frames, states]`.
        stay: The probability of a self-transition. All other transitions are equally likely, so
            a path either stays or comes from the best state of the frame before.
    """
    penalty = np.log(stay) - np.log((1 - stay) / (scores.shape[1] - 1))
    totals = scores.astype(float)
    for before, now in itertools.pairwise(totals):
        now += np.maximum(before, before.max() - penalty)
    path = totals.argmax(1)
    stays = totals > totals.max(1, keepdims=True) - penalty
    for frame in reversed(range(len(path) - 1)):
        if stays[frame, path[frame + 1]]:
            path[frame] = path[frame + 1]
    return np.asarray(path)


def timed_chords(path: np.ndarray, seconds: float) -> list[TimedChord]:
    """Casts each frame's index in `crema.LABELS` to one of our 48 chords, and joins equal ones.

    Frames with no chord, or an unknown one, are left out. The last frame lasts until `seconds`.
    """
    found, first = [], 0
    for chord, run in itertools.groupby(chords.cast(crema.LABELS[state]) for state in path):
        last = first + len(list(run))
        end = last * crema.HOP / RATE if last < len(path) else seconds
        if chord:
            found.append(TimedChord(round(first * crema.HOP / RATE, 2), round(end, 2), chord))
        first = last
    return found


def recognise(samples: np.ndarray) -> list[TimedChord]:
    """Returns the chords in one channel at `RATE`."""
    path = viterbi(log_probabilities(samples), crema.SELF_TRANSITION)
    return timed_chords(path, len(samples) / RATE)
