"""The audio front end: frames, the short-time Fourier transform, and mel and chroma filter banks.

The transforms take NumPy or JAX arrays, and return the same kind. The conventions are librosa's,
but for time coming before frequency. This module imports neither JAX nor librosa.
"""

import functools
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import scipy.fft

Array = TypeVar("Array", bound=Any)


@functools.cache
def hann(size: int) -> np.ndarray:
    """Returns the periodic Hann window."""
    return np.hanning(size + 1)[:-1].astype(np.float32)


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
