"""Recognises chords: chroma of the bass and of the rest, matched to templates, then Viterbi.

The decoding is librosa's, written in NumPy, since librosa compiles when it is first used.
"""

import itertools
from collections.abc import Iterator

import numpy as np
import scipy.ndimage

from jaxmer.models import spectral
from jaxmer.music.chords import ALL_CHORDS, TimedChord
from jaxmer.music.synthesiser import INTERVALS

RATE = 12_000
_DFT, _HOP = 4_096, 1_024
_BINS = _DFT // 6  # Up to 2 kHz.
_FRAMES = 64  # Transformed at a time.
_NOTES = np.arange(33, 93)  # MIDI numbers, from A1.
_PARTS = 3  # Bands a semitone, for finding the tuning.
_HARMONICS = ((0, 1.0), (7, 0.12))  # Where a note's overtones fall, and how strongly.
_RARITY = {"maj": 0.0, "min": 0.0, "7": 0.025, "dim": 0.05}  # Taken off a template's match.
_BASS, _NO_CHORD, _SHARPNESS, _STAY = 0.25, 0.3, 6.0, 0.98


def _templates() -> np.ndarray:
    """`[chords, 12]`, centred and of unit length."""
    templates = np.zeros((len(ALL_CHORDS), 12))
    for row, chord in zip(templates, ALL_CHORDS, strict=True):
        for step in INTERVALS[chord.quality]:
            for offset, strength in _HARMONICS:
                row[(chord.root + step + offset) % 12] += strength
    templates -= templates.mean(1, keepdims=True)
    return np.asarray(templates / np.linalg.norm(templates, axis=1, keepdims=True))


_TEMPLATES = _templates()
_PITCHES = (_NOTES[:, None] + (np.arange(_PARTS) - 1) / _PARTS).ravel()
_FILTERS = spectral.pitch_filters(RATE, _DFT, _BINS, _PITCHES)


def spectra(samples: np.ndarray) -> Iterator[np.ndarray]:
    """The magnitudes of centred frames, in blocks `[frames, bins]`."""
    count = max(len(samples), _DFT) // _HOP + 1
    for first in range(0, count, _FRAMES):
        start = first * _HOP - _DFT // 2
        size = (min(_FRAMES, count - first) - 1) * _HOP + _DFT
        part, before = samples[max(start, 0) : start + size], max(-start, 0)
        padded = np.pad(part, (before, size - before - len(part)))
        yield np.abs(spectral.stft(padded, _DFT, _HOP)[:, :_BINS])


def _semitones(samples: np.ndarray) -> np.ndarray:
    """`[frames, notes]`: the spectrum's peaks above their surroundings, at the song's tuning."""
    peaks = (np.maximum(x - scipy.ndimage.uniform_filter1d(x, 17), 0) for x in spectra(samples))
    bands = np.concatenate([x @ _FILTERS for x in peaks]).reshape(-1, len(_NOTES), _PARTS)
    return np.asarray(bands[..., bands.sum((0, 1), float).argmax()])


def matches(samples: np.ndarray) -> np.ndarray:
    """How well each chord, and last of all none, fits each frame: `[49, frames]`."""
    notes = _semitones(samples)
    level = np.linalg.norm(notes, axis=1, keepdims=True)
    notes = scipy.ndimage.uniform_filter1d((notes / (level + 1e-9)) ** 0.6, 5, axis=0)
    treble = notes @ spectral.chroma_filters(_NOTES, (40, 52, 72, 96))
    bass = notes @ spectral.chroma_filters(_NOTES, (0, 1, 45, 57))
    bass = (bass - bass.mean(1, keepdims=True)) / (np.linalg.norm(bass, axis=1)[:, None] + 0.5)
    fit = spectral.standardise(treble, damping=0.3) @ _TEMPLATES.T
    fit += _BASS * bass[:, [chord.root for chord in ALL_CHORDS]]
    fit -= [_RARITY[chord.quality] for chord in ALL_CHORDS]
    fit *= level > max(0.01 * np.percentile(level, 90), 1e-2)
    return np.vstack([fit.T, np.full(len(level), _NO_CHORD)])


def viterbi(scores: np.ndarray, stay: float) -> np.ndarray:
    """The likeliest state in each frame.

    Args:
        scores: Log-likelihoods, `[states, frames]`.
        stay: The probability of a self-transition. All other transitions are equally likely, so
            a path either stays or comes from the best state of the frame before.
    """
    penalty = np.log(stay) - np.log((1 - stay) / (len(scores) - 1))
    totals = scores.T.copy()
    for before, now in itertools.pairwise(totals):
        now += np.maximum(before, before.max() - penalty)
    path = totals.argmax(1)
    stays = totals > totals.max(1, keepdims=True) - penalty
    for frame in reversed(range(len(path) - 1)):
        if stays[frame, path[frame + 1]]:
            path[frame] = path[frame + 1]
    return np.asarray(path)


def recognise(samples: np.ndarray) -> list[TimedChord]:
    """The chords in one channel at `RATE`. Silence and noise are left out."""
    fit = matches(samples)
    path = viterbi(_SHARPNESS * fit, _STAY)
    starts = np.flatnonzero(np.diff(path, prepend=-1))
    times = np.clip((np.append(starts, len(path)) - 0.5) * _HOP, 0, len(samples)) / RATE
    return [
        TimedChord(round(float(start), 2), round(float(end), 2), ALL_CHORDS[state])
        for start, end, state in zip(times, times[1:], path[starts], strict=False)
        if state < len(ALL_CHORDS)
    ]
