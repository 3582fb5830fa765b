"""A song that a program holds in memory, which is read as the same content in files would be."""

import dataclasses
import numbers
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from jaxmer.errors import JaxmerError

RATES = (1_000, 768_000)
_MAX_CHANNELS = 16


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Song:
    """A song in memory. Wherever the path of a song is taken, so is a `Song`.

    Args:
        lyrics: The text of a lyric file: plain words, LRC or subtitles.
        sheet: The text of a chord sheet.
        audio: Samples, as `[samples]`, `[samples, channels]` or `[channels, samples]`. Floats have
            a full scale of 1, and integers that of their type. The array is not copied.
        rate: The samples a second of `audio`.
        title: The song's title, which is also its `id` in results.
        artist: Its artist.

    Raises:
        JaxmerError: If a value is of the wrong kind, or there are no lyrics, sheet or audio.
    """

    lyrics: str | None = None
    sheet: str | None = None
    audio: ArrayLike | None = dataclasses.field(default=None, repr=False)
    rate: int | None = None
    title: str | None = None
    artist: str | None = None

    def __post_init__(self) -> None:
        for name in ("lyrics", "sheet", "title", "artist"):
            if not isinstance(value := getattr(self, name), str | None):
                raise JaxmerError(f"a Song's {name} must be text, not {type(value).__name__}")
        if self.audio is not None:
            object.__setattr__(self, "audio", _checked_samples(self.audio))
            object.__setattr__(self, "rate", _checked_rate(self.rate))
        elif self.rate is not None:
            raise JaxmerError("a Song has a rate but no audio")
        elif not (self.lyrics or "").strip() and not (self.sheet or "").strip():
            raise JaxmerError("a Song needs lyrics, a sheet or audio")

    @property
    def samples(self) -> np.ndarray:
        """The audio as a view `[samples, channels]`."""
        return _by_time(np.asarray(self.audio))

    def blocks(self, size: int) -> Iterator[np.ndarray]:
        """The audio as float32 arrays `[size, channels]`, of which the last may be shorter."""
        samples, zero, scale = self.samples, 0, 1
        if samples.dtype.kind != "f":
            bits = 8 * samples.dtype.itemsize
            if bits == 64:  # No recording has 64 bits: these were Python's integers.
                bits = 16 if samples.min() >= -(2**15) and samples.max() < 2**15 else 32
            scale = 2 ** (bits - 1)
            zero = scale if samples.dtype.kind == "u" else 0
        for start in range(0, len(samples), size):
            yield (samples[start : start + size].astype(np.float32) - zero) / scale


def _by_time(samples: np.ndarray) -> np.ndarray:
    """A view `[samples, channels]`. The longer axis is time."""
    if samples.ndim == 1:
        return samples[:, None]
    return samples.T if len(samples) < samples.shape[1] else samples


def _checked_samples(audio: ArrayLike) -> np.ndarray:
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
    if samples.ndim not in (1, 2) or _by_time(samples).shape[1] > _MAX_CHANNELS:
        raise JaxmerError(
            f"a Song's audio must have an axis of samples, and may have one of up to "
            f"{_MAX_CHANNELS} channels; its shape is {samples.shape}"
        )
    if not np.isfinite([samples.min(), samples.max()]).all():
        raise JaxmerError("a Song's audio holds NaN or infinity")
    return samples


def _checked_rate(rate: object) -> int:
    if not isinstance(rate, numbers.Real) or not RATES[0] <= float(rate) <= RATES[1] or rate % 1:
        raise JaxmerError(
            f"a Song's audio needs its rate, a whole number of samples a second from "
            f"{RATES[0]:,} to {RATES[1]:,}, not {rate!r}"
        )
    return int(float(rate))
