"""Degradations that should not change a recording's scores: codecs, and low sample rates."""

import io
from collections.abc import Callable
from functools import partial

import av
import numpy as np
import soxr

from jaxmer.models.musicnn import PATCH_SAMPLES, RATE

_CODECS = {  # FFmpeg's encoder, its options, a container and a sample rate.
    "mp3": ("libmp3lame", {}, "mp3", 44_100),
    "aac": ("aac", {}, "adts", 44_100),
    "opus": ("libopus", {"application": "lowdelay"}, "ogg", RATE),
    "silk": ("libopus", {"application": "voip"}, "ogg", RATE),  # Opus's mode for speech.
}


def through_codec(samples: np.ndarray, codec: str, kilobits: int) -> np.ndarray:
    """Encodes mono samples at `RATE` as mp3, aac, opus or silk, and decodes them again."""
    encoder, options, container, rate = _CODECS[codec]
    samples = soxr.resample(samples / np.abs(samples).max() * 0.9, RATE, rate)
    frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
    frame.sample_rate = rate
    with av.open(file := io.BytesIO(), "w", container) as output:
        stream = output.add_stream(encoder, rate, options, layout="mono", bit_rate=1_000 * kilobits)
        assert isinstance(stream, av.AudioStream)
        output.mux([*stream.encode(frame), *stream.encode(None)])
    with av.open(io.BytesIO(file.getvalue()), "r") as coded:
        frames = list(coded.decode(audio=0))
    decoded = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    return np.asarray(soxr.resample(decoded, frames[0].sample_rate, RATE))


def at_rate(samples: np.ndarray, rate: int) -> np.ndarray:
    """What is left of samples at `RATE` in a file of a lower rate."""
    return np.asarray(soxr.resample(soxr.resample(samples, RATE, rate), rate, RATE))


def excerpt(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """About 6 seconds from a random place."""
    start = rng.integers(max(1, len(samples) - 2 * PATCH_SAMPLES))
    return samples[start : start + 2 * PATCH_SAMPLES]


SEVERE: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Opus for speech at 18 kbit/s": partial(through_codec, codec="silk", kilobits=18),
    "MP3 at 32 kbit/s": partial(through_codec, codec="mp3", kilobits=32),
    "Opus at 24 kbit/s": partial(through_codec, codec="opus", kilobits=24),
    "Sampled at 11 kHz": partial(at_rate, rate=11_025),
    "Sampled at 8 kHz": partial(at_rate, rate=8_000),
}
"""The degradations that a model is trained to ignore. The first changes music the most."""


def degraded(samples: np.ndarray, name: str) -> np.ndarray:
    """The samples after one of `SEVERE`, less what a codec adds at the end."""
    return SEVERE[name](samples)[: len(samples)]
