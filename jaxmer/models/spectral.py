"""The audio front end: frames, the Fourier and constant-Q transforms, and filter banks.

The transforms take NumPy or JAX arrays, and return the same kind. The conventions are librosa's,
but for time coming before frequency. This module imports neither JAX nor librosa.
"""

import functools
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import scipy.fft
import soxr

Array = TypeVar("Array", bound=Any)

_CQT_FRAMES = 1_024  # Transformed at a time.


@functools.cache
def hann(size: int) -> np.ndarray:
    """Returns the periodic Hann window."""
    return np.hanning(size + 1)[:-1].astype(np.float32)


@functools.cache
def dft_matrices(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns `rfft` as `[bins, 2, size]` and `irfft` as `[size, bins * 2]`, real parts first."""
    forward = np.fft.rfft(np.eye(size), axis=0)
    inverse = [np.fft.irfft(unit * np.eye(len(forward)), size, axis=0) for unit in (1, 1j)]
    return (
        np.stack([forward.real, forward.imag], 1).astype(np.float32),
        np.stack(inverse, 2).reshape(size, -1).astype(np.float32),
    )


def frame(x: Array, size: int, hop: int, *, pad_mode: str | None = None) -> Array:
    """Cuts `[..., samples]` into `[..., frames, size]`.

    Args:
        x: The signal.
        size: The samples in a frame. For a JAX array, it must be a multiple of `hop`.
        hop: The samples from one frame to the next.
        pad_mode: A mode of `np.pad`, with which frame `n` is centred on sample `n * hop`. Without
            one it starts there.
    """
    xp = x.__array_namespace__()
    if pad_mode:
        x = xp.pad(x, [(0, 0)] * (x.ndim - 1) + [(size // 2, size // 2)], pad_mode)
    if xp is np:
        return np.lib.stride_tricks.sliding_window_view(x, size, -1)[..., ::hop, :]  # type: ignore[return-value]
    hops = x[..., : x.shape[-1] // hop * hop].reshape(*x.shape[:-1], -1, hop)
    count = hops.shape[-2] - size // hop + 1
    return xp.concatenate([hops[..., n : n + count, :] for n in range(size // hop)], -1)


def stft(
    x: Array, size: int, hop: int, *, pad_mode: str | None = None, window: np.ndarray | None = None
) -> Array:
    """Returns the complex spectra `[..., frames, size // 2 + 1]` of `frame`, by default Hann's."""
    fft = scipy.fft if isinstance(x, np.ndarray) else x.__array_namespace__().fft
    return fft.rfft(
        frame(x, size, hop, pad_mode=pad_mode) * (hann(size) if window is None else window)
    )


def istft(spectra: Array, hop: int) -> Array:
    """Inverts `stft` by overlap-add, for a hop that divides the frame into three parts or more.

    Returns:
        `[..., samples]`, without the `size - hop` samples at each end that fewer frames cover.
    """
    frames = spectra.__array_namespace__().fft.irfft(spectra)
    count, size = frames.shape[-2:]
    parts = size // hop
    # The squared Hann windows that overlap at a sample have a mean of 3/8.
    hops = (frames * hann(size) / (3 / 8 * parts)).reshape(*frames.shape[:-1], parts, hop)
    summed: Any = sum(hops[..., parts - 1 - n : count - n, n, :] for n in range(parts))
    return summed.reshape(*frames.shape[:-2], -1)


def cqt(
    samples: np.ndarray, rate: int, hop: int, lowest: float, octaves: int, bins: int
) -> np.ndarray:
    """Returns constant-Q magnitudes `[frames, octaves * bins]`, in NumPy alone.

    One bank of filters serves every octave, as the signal is halved in rate from each to the next
    below (Schörkhuber and Klapuri 2010). The frames are centred, with zeros beyond the ends.

    Args:
        samples: One channel.
        rate: Its rate, of which the highest bin may reach 0.4.
        hop: The samples from one frame to the next: a multiple of `2 ** (octaves - 1)`.
        lowest: The first bin's frequency, in hertz.
        octaves: How many there are.
        bins: The bins in an octave.
    """
    filters = _cqt_filters(lowest * 2 ** (octaves - 1) / rate, bins)
    found = np.empty((len(samples) // hop + 1, octaves, bins), np.float32)
    for down in range(octaves):
        samples = soxr.resample(samples, 2, 1) if down else samples
        frames = frame(samples, len(filters), hop >> down, pad_mode="constant")[: len(found)]
        for first in range(0, len(found), _CQT_FRAMES):
            block = slice(first, first + _CQT_FRAMES)
            parts = np.ascontiguousarray(frames[block]) @ filters
            found[block, -1 - down] = np.abs(parts.view(np.complex64)) * 2 ** (down / 2)
    return found.reshape(len(found), -1)


def _cqt_filters(lowest: float, bins: int) -> np.ndarray:
    """One octave's filters `[samples, bins * 2]`, as pairs of real and imaginary parts.

    `lowest` is in cycles a sample. They are made as librosa makes them: at twice the rate, and
    without the weakest 1% of each one's spectrum. Both show in the leakage, 40 dB below a peak.
    """
    centres = lowest / 2 * 2 ** (np.arange(bins) / bins)
    lengths = (2 ** (2 / bins) + 1) / (2 ** (2 / bins) - 1) / centres
    size = 2 ** int(np.ceil(np.log2(lengths[0])))
    waves = np.zeros((bins, size), complex)
    for wave, centre, length in zip(waves, centres, lengths, strict=True):
        times = np.arange(-length // 2, length // 2)
        window, start = np.hanning(len(times) + 1)[:-1], (size - len(times)) // 2
        window *= np.sqrt(length / 2) / window.sum()
        wave[start : start + len(times)] = window * np.exp(2j * np.pi * centre * times)
    spectra = scipy.fft.fft(waves)[:, : size // 2 + 1]
    levels = np.sort(np.abs(spectra))
    weakest = (levels.cumsum(1) < 0.01 * levels.sum(1, keepdims=True)).sum(1)
    spectra *= np.abs(spectra) >= levels[range(bins), weakest, None]
    taps = scipy.fft.fft(spectra[:, : size // 2]) / (size // 2)
    return np.ascontiguousarray(taps.T, np.complex64).view(np.float32)


def power(spectra: Array) -> Array:
    """Returns the squared magnitudes."""
    return spectra.real**2 + spectra.imag**2


@functools.cache
def mel_filters(rate: int, size: int, bands: int) -> np.ndarray:
    """Returns Slaney's triangular filters of equal area, `[size // 2 + 1, bands]`.

    Raises:
        ValueError: If the bands are so many that one holds no bin.
    """
    step = np.log(6.4) / 27  # The scale is linear up to 15 mels, or 1 kHz, and then logarithmic.
    mels = np.linspace(0, 15 + np.log(rate / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(size, 1 / rate)[:, None]
    triangles = np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre))
    if (triangles.max(0) <= 0).any():
        raise ValueError(f"{bands} mel bands are too many for frames of {size} samples")
    return np.asarray(np.maximum(triangles, 0) * 2 / (high - low), np.float32)


def pitch_filters(rate: int, size: int, bins: int, pitches: np.ndarray) -> np.ndarray:
    """Returns a triangular filter for each MIDI pitch, `[bins, pitches]`, of the lowest `bins`."""
    centres, step = 440 * 2 ** ((pitches - 69) / 12), rate / size
    distances = np.abs(step * np.arange(bins)[:, None] - centres)
    widths = np.maximum(0.026 * centres, step)  # Nearly half a semitone, and a bin at least.
    return np.asarray(np.maximum(1 - distances / widths, 0), np.float32)


def chroma_filters(pitches: np.ndarray, register: Sequence[float], classes: int = 12) -> np.ndarray:
    """Returns the matrix `[pitches, classes]` that folds pitches into chroma, from C.

    Args:
        pitches: MIDI numbers.
        register: The four pitches at which the weight starts to rise, reaches 1, starts to fall,
            and reaches 0.
        classes: The bins in an octave.
    """
    members = np.rint(pitches * classes / 12)[:, None] % classes == np.arange(classes)
    return np.asarray(members * np.interp(pitches, register, [0, 1, 1, 0])[:, None])


def standardise(chroma: Array, damping: float) -> Array:
    """Centres `[..., classes]`, and gives it unit length unless it is nearly flat, as noise is.

    Args:
        chroma: Profiles of pitch classes.
        damping: The share of a profile's own length that is added to the divisor.
    """
    centred = chroma - chroma.mean(-1, keepdims=True)
    spread, length = ((x**2).sum(-1, keepdims=True) ** 0.5 for x in (centred, chroma))
    return centred / (spread + damping * length + 1e-6)
