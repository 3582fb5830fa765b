"""Harmony and pulse in a patch of audio, as numbers that are the same in every key.

musicnn's spectrum is too coarse to tell a major chord from a minor one, and few of its filters
for rhythm have any weights. These descriptors supply both. They have nothing to learn.
"""

import itertools

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxmer.models import musicnn, spectral

_DFT, _HOP = 4_096, 1_024
_BINS = 700  # Of the spectrum, up to 2.7 kHz.
_CLASSES = 36  # Pitch classes, three a semitone, so that the tuning does not matter.
_PITCHES = np.arange(3 * 40, 3 * 100) / 3  # MIDI numbers.
_CHORDS = (
    *((0, 4, 7), (0, 3, 7), (0, 3, 6), (0, 5, 7), (0, 4, 8), (0, 7), (0,)),
    *((0, 4, 7, 10), (0, 4, 7, 11), (0, 3, 7, 10)),
)
_SCALES = ((0, 2, 4, 5, 7, 9, 11), (0, 2, 4, 7, 9), (0, 2, 3, 5, 7, 8, 11))
_KEY_PROFILES = (  # Major and minor (Krumhansl and Kessler 1982).
    (6.35, 2.23, 3.48, 2.33, 4.38, 4.09, 2.52, 5.19, 2.39, 3.66, 2.29, 2.88),
    (6.33, 2.68, 3.52, 5.38, 2.60, 3.53, 2.54, 4.75, 3.98, 2.69, 3.34, 3.17),
)
_PERIODS = (5, 9, 13, 18, 24, 31, 40, 52, 68, 90, 125)  # In mel frames: from 80 ms to 2 s.


def chroma(audio: Float[Array, "batch samples"]) -> Float[Array, "batch frames 36"]:
    """The strength of each pitch class from C, in the spectrum's peaks above their surroundings."""
    spectrum = jnp.abs(spectral.stft(audio, _DFT, _HOP, window=np.hanning(_DFT))[..., :_BINS])
    bins = jnp.arange(_BINS)
    peaks = jnp.maximum(spectrum - spectrum @ (jnp.abs(bins[:, None] - bins) <= 9) / 19, 0)

    pitches = peaks @ spectral.pitch_filters(musicnn.RATE, _DFT, _BINS, _PITCHES)
    pitches = jnp.sqrt(pitches / (jnp.linalg.norm(pitches, axis=2, keepdims=True) + 1e-3) + 1e-9)
    return pitches @ spectral.chroma_filters(_PITCHES, (40, 52, 84, 100), _CLASSES)


def harmony(audio: Float[Array, "batch samples"]) -> Float[Array, "batch features"]:
    """The chords and intervals of each moment and of the whole patch, and how fast they change."""
    frames = chroma(audio)
    smoothed = sum((frames[:, n : n - 4 : 2] for n in range(4)), start=jnp.zeros(()))
    moments = spectral.standardise(smoothed, damping=0.3)
    whole = spectral.standardise(frames.mean(1), damping=0.1)
    chords, scales = ([np.isin(np.arange(12), n) for n in sets] for sets in (_CHORDS, _SCALES))
    shapes = spectral.standardise(frames, damping=0.0)
    steadiness = [(shapes[:, n:] * shapes[:, :-n]).sum(2).mean(1) for n in (1, 2, 4, 8, 16, 28)]
    parts = [
        _best_fits(moments, np.array(chords)).mean(1),
        _intervals(moments).mean(1),
        _best_fits(whole, np.array(chords)),
        _best_fits(whole, np.array([*_KEY_PROFILES, *scales])),
        _intervals(whole),
        jnp.stack(steadiness, 1),
    ]
    return jnp.concatenate(parts, 1)


def pulse(audio: Float[Array, "batch samples"]) -> Float[Array, "batch features"]:
    """How regularly onsets recur, in four bands of frequency and ten ranges of period."""
    rises = jnp.maximum(jnp.diff(musicnn.log_mel(audio), axis=1), 0)
    onsets = rises.reshape(*rises.shape[:2], 4, -1).mean(3).swapaxes(1, 2)
    spectrum = jnp.fft.rfft(onsets - onsets.mean(2, keepdims=True), 2 * onsets.shape[2])
    lags = jnp.fft.irfft(spectral.power(spectrum))
    lags /= lags[..., :1] + 0.05  # A band that is all but empty has no pulse.
    ranges = itertools.pairwise(_PERIODS)
    return jnp.concatenate([lags[..., low:high].max(2) for low, high in ranges], 1)


def _best_fits(shape: Array, templates: np.ndarray) -> Array:
    """Each `[12]` template's match at its best root, and the first's lead over the second."""
    spread = np.zeros((len(templates), _CLASSES))
    spread[:, ::3] = templates - templates.mean(1, keepdims=True)
    spread /= np.linalg.norm(spread, axis=1, keepdims=True)
    rotations = np.stack([np.roll(spread, root, 1) for root in range(_CLASSES)])
    fits = jnp.einsum("...c,rtc->...rt", shape, rotations).max(-2)
    return jnp.concatenate([fits, fits[..., :1] - fits[..., 1:2]], -1)


def _intervals(shape: Array) -> Array:
    """How much there is of the unison, a third of a semitone, and 1 to 6 semitones."""
    rolled = shape[..., (np.arange(_CLASSES) + np.c_[[0, 1, 3, 6, 9, 12, 15, 18]]) % _CLASSES]
    return (shape[..., None, :] * rolled).sum(-1)
