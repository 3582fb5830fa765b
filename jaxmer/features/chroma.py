"""Recognises chords: chroma of the bass and of the rest, matched to templates, then Viterbi."""

from typing import NamedTuple

import librosa
import numpy as np
import scipy.ndimage

from jaxmer.music.chords import ALL_CHORDS, Chord
from jaxmer.music.synthesiser import INTERVALS

RATE = 12_000
_DFT, _HOP = 4_096, 1_024
_NOTES = np.arange(33, 93)  # MIDI numbers, from A1.
_PARTS = 3  # Bands a semitone, for finding the tuning.
_HARMONICS = ((0, 1.0), (7, 0.12))  # Where a note's overtones fall, and how strongly.
_RARITY = {"maj": 0.0, "min": 0.0, "7": 0.025, "dim": 0.05}  # Taken off a template's match.
_BASS, _NO_CHORD, _SHARPNESS, _STAY = 0.25, 0.3, 6.0, 0.98


class Span(NamedTuple):
    start: float
    end: float
    chord: Chord


def _templates() -> np.ndarray:
    """`[chords, 12]`, centred and of unit length."""
    templates = np.zeros((len(ALL_CHORDS), 12))
    for row, chord in zip(templates, ALL_CHORDS, strict=True):
        for step in INTERVALS[chord.quality]:
            for offset, strength in _HARMONICS:
                row[(chord.root + step + offset) % 12] += strength
    return librosa.util.normalize(templates - templates.mean(1, keepdims=True), norm=2, axis=1)


def _semitones(samples: np.ndarray) -> np.ndarray:
    """`[notes, frames]`: the spectrum's peaks above their surroundings, at the song's tuning."""
    padded = librosa.util.fix_length(samples, size=max(len(samples), _DFT))
    spectrum = np.abs(librosa.stft(padded, n_fft=_DFT, hop_length=_HOP))[: _DFT // 6]
    peaks = np.maximum(spectrum - scipy.ndimage.uniform_filter1d(spectrum, 17, axis=0), 0)
    centres = librosa.midi_to_hz(_NOTES[:, None] + (np.arange(_PARTS) - 1) / _PARTS)[..., None]
    hertz = librosa.fft_frequencies(sr=RATE, n_fft=_DFT)[: len(spectrum)]
    widths = np.maximum(0.026 * centres, hertz[1])
    bands = np.maximum(1 - np.abs(hertz - centres) / widths, 0).astype(np.float32) @ peaks
    return np.asarray(bands[:, bands.sum((0, 2)).argmax()])


def matches(samples: np.ndarray) -> np.ndarray:
    """How well each chord, and last of all none, fits each frame: `[49, frames]`."""
    notes = _semitones(samples)
    level = np.sqrt((notes**2).sum(0))
    notes = scipy.ndimage.uniform_filter1d((notes / (level + 1e-9)) ** 0.6, 5, axis=1)
    fold = np.arange(12)[:, None] == _NOTES % 12
    treble = (fold * np.interp(_NOTES, [40, 52, 72, 96], [0, 1, 1, 0])) @ notes
    bass = (fold * np.interp(_NOTES, [45, 57], [1, 0])) @ notes
    # Noise has an even chroma, which the second term keeps from matching anything.
    shape = treble - treble.mean(0)
    shape /= np.linalg.norm(shape, axis=0) + 0.3 * np.linalg.norm(treble, axis=0) + 1e-9
    bass = (bass - bass.mean(0)) / (np.linalg.norm(bass, axis=0) + 0.5)
    fit = _templates() @ shape + _BASS * bass[[chord.root for chord in ALL_CHORDS]]
    fit -= np.array([_RARITY[chord.quality] for chord in ALL_CHORDS])[:, None]
    fit *= level > max(0.01 * np.percentile(level, 90), 1e-2)
    return np.vstack([fit, np.full(len(level), _NO_CHORD)])


def recognise(samples: np.ndarray) -> list[Span]:
    """The chords in one channel at `RATE`. Silence and noise are left out."""
    fit = matches(samples)
    transitions = librosa.sequence.transition_loop(len(fit), _STAY)
    path = librosa.sequence.viterbi(np.exp(_SHARPNESS * (fit - fit.max(0))), transitions)
    starts = np.flatnonzero(np.diff(path.astype(int), prepend=-1))
    times = np.clip((np.append(starts, len(path)) - 0.5) * _HOP, 0, len(samples)) / RATE
    return [
        Span(round(float(start), 2), round(float(end), 2), ALL_CHORDS[state])
        for start, end, state in zip(times, times[1:], path[starts], strict=False)
        if state < len(ALL_CHORDS)
    ]
