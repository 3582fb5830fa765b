"""Turns what a Python caller passes as clips into waveforms, or says what is wrong."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxmer.errors import JaxmerError
from jaxmer.music.songs import Song
from jaxmer.readers.audio import Waveform

Clip: TypeAlias = ArrayLike | os.PathLike[str]
"""The path of a recording, or samples as `jaxmer.Song` takes them."""

_MOST_CHANNELS = 16  # An array with longer rows holds clips, and not the channels of one.


def listed(clips: Any) -> list[Any]:
    """A list of clips, an array with a row for each, or one clip, as a list."""
    if isinstance(clips, np.ndarray | jax.Array) and clips.dtype != object:
        one = clips.ndim < 2 or (clips.ndim == 2 and clips.shape[1] <= _MOST_CHANNELS)
        return [clips] if one else list(clips)
    if isinstance(clips, str | bytes | Mapping) or not isinstance(clips, Iterable):
        return [clips]
    each = list(clips)
    return [each] if each and isinstance(each[0], int | float | np.number) else each


def waveform(clip: Clip, rate: int | None, model_rate: int) -> Waveform:
    """One clip's sound. Samples with no `rate` are at `model_rate`, and a file states its own."""
    if clip is None:
        raise JaxmerError("expected samples or a path, not None")
    if isinstance(clip, str | os.PathLike):
        found = Waveform(Path(clip))
    else:
        found = Waveform(Song(audio=clip, rate=model_rate if rate is None else rate))
    if not len(found.at(model_rate)):
        raise JaxmerError(f"the clip is shorter than one sample at {model_rate:,} Hz")
    return found
