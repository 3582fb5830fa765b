"""Checks and converts the array of samples that a caller gives as a song's audio."""

import numbers
from collections.abc import Iterator

import numpy as np

from jaxmer.errors import JaxmerError

RATES = (1_000, 768_000)
_MAX_CHANNELS = 16


def by_time(audio: object) -> np.ndarray:
    """A view `[samples, channels]`. The longer axis is time."""
    samples = np.asarray(audio)
    if samples.ndim == 1:
        return samples[:, None]
    return samples.T if len(samples) < samples.shape[1] else samples


def blocks(audio: object, size: int) -> Iterator[np.ndarray]:
    """The audio as float32 arrays `[size, channels]`, of which the last may be shorter."""
    samples, zero, scale = by_time(audio), 0, 1
    if samples.dtype.kind != "f":
        bits = 8 * samples.dtype.itemsize
        if bits == 64:  # No recording has 64 bits: these were Python's integers.
            bits = 16 if samples.min() >= -(2**15) and samples.max() < 2**15 else 32
        scale = 2 ** (bits - 1)
        zero = scale if samples.dtype.kind == "u" else 0
    for start in range(0, len(samples), size):
        yield (samples[start : start + size].astype(np.float32) - zero) / scale


def checked(audio: object) -> np.ndarray:
    """The audio as an array. Raises `JaxmerError` unless it holds finite samples."""
    expected = "a Song's audio must be an array of integers or floats"
    try:
        samples = np.asarray(audio)
    except (TypeError, ValueError, RuntimeError) as error:
        raise JaxmerError(f"{expected}: {error}") from error
    if samples.dtype.kind not in "iuf":
        found = samples.dtype if samples.ndim else type(audio).__name__
        raise JaxmerError(f"{expected}, not {found}")
    if not samples.size:
        raise JaxmerError("a Song's audio holds no samples")
    if samples.ndim not in (1, 2) or by_time(samples).shape[1] > _MAX_CHANNELS:
        raise JaxmerError(
            f"a Song's audio must have an axis of samples, and may have one of up to "
            f"{_MAX_CHANNELS} channels; its shape is {samples.shape}"
        )
    if not np.isfinite([samples.min(), samples.max()]).all():
        raise JaxmerError("a Song's audio holds NaN or infinity")
    return samples


def checked_rate(rate: object) -> int:
    if not isinstance(rate, numbers.Real) or not RATES[0] <= float(rate) <= RATES[1] or rate % 1:
        raise JaxmerError(
            f"a Song's audio needs its rate, a whole number of samples a second from "
            f"{RATES[0]:,} to {RATES[1]:,}, not {rate!r}"
        )
    return int(float(rate))
