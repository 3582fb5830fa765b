"""A recording's frozen musicnn features, 3 seconds at a time, and their cache."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from jaxmer.features import caches
from jaxmer.models import musicnn
from jaxmer.models.precision import full_precision

PATCH_SECONDS = musicnn.PATCH_SAMPLES / musicnn.RATE
LEVEL = 0.1
"""The root mean square that every recording is brought to."""

_VERSION = 1  # Of the cached features.
_BLOCK = 4_000  # Levels are measured over this many samples.
_EDGE = 0.03  # Sound begins at the first sample above this share of the level, and ends likewise.
_QUIET = 0.01  # A patch below this share of the level is a pause.
_BATCH = 2  # Every call has this many patches, so one shape is compiled.


@dataclasses.dataclass(frozen=True)
class Patches:
    """The patches that cover a recording's sound, at one level.

    Silence before, after and within the recording has no patch, so it changes no feature.

    Attributes:
        samples: The recording, in one channel at `musicnn.RATE`.
        starts: Each patch's first sample.
        gain: The factor that brings the recording to `LEVEL`.
    """

    samples: np.ndarray
    starts: np.ndarray
    gain: float

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice) -> np.ndarray:
        """Returns `[patches, musicnn.PATCH_SAMPLES]`. A shorter sound is repeated to fill one."""
        size = musicnn.PATCH_SAMPLES
        cuts = [np.resize(self.samples[start : start + size], size) for start in self.starts[rows]]
        return np.float32(self.gain) * np.array(cuts, np.float32)


def cut(samples: np.ndarray, hop: float = PATCH_SECONDS) -> Patches:
    """Spreads patches evenly over the sound, about `hop` seconds apart. There is at least one."""
    blocks = [samples[start : start + _BLOCK] for start in range(0, len(samples), _BLOCK)]
    peaks = np.array([np.abs(block).max() for block in blocks])
    if not peaks.any():
        return Patches(np.zeros(1, np.float32), np.zeros(1, int), 1.0)
    # As in ITU-R BS.1770, quiet blocks don't count, or silence would lower the level.
    powers = np.array([np.square(block, dtype=float).sum() / _BLOCK for block in blocks])
    sounding = powers[powers > 1e-5 * powers.max()]
    level = math.sqrt(sounding[sounding > 0.01 * sounding.mean()].mean())

    head, tail = np.flatnonzero(peaks > _EDGE * level)[[0, -1]]
    first = head * _BLOCK + np.flatnonzero(np.abs(blocks[head]) > _EDGE * level)[0]
    end = tail * _BLOCK + np.flatnonzero(np.abs(blocks[tail]) > _EDGE * level)[-1] + 1
    spare = max(0, end - first - musicnn.PATCH_SAMPLES)
    starts = first + np.linspace(
        0, spare, 1 + math.ceil(spare / musicnn.RATE / hop - 0.1), dtype=int
    )
    span = musicnn.PATCH_SAMPLES // _BLOCK + 2
    loudness = np.array([powers[start // _BLOCK :][:span].mean() for start in starts])
    kept = loudness >= min((_QUIET * level) ** 2, loudness.max())
    return Patches(samples[:end], starts[kept], LEVEL / level)


def map_patches(function: Callable[[np.ndarray], Any], patches: Patches) -> Any:
    """Applies a compiled function to a few patches at a time, and joins its trees of arrays."""
    outputs = []
    for start in range(0, len(patches), _BATCH):
        batch = np.resize(patches[start : start + _BATCH], (_BATCH, musicnn.PATCH_SAMPLES))
        outputs.append(jax.device_get(function(batch)))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(patches)], *outputs)


@dataclasses.dataclass(frozen=True)
class Features:
    """`musicnn.Outputs` for each patch of a recording, with the patches' starts in seconds."""

    starts: np.ndarray
    pooled: np.ndarray
    hidden: np.ndarray
    tags: np.ndarray


class Encoder:
    """Frozen musicnn.

    Args:
        weights: "MSD" or "MTT".
        variables: The published variables of those weights.
    """

    def __init__(self, weights: str, variables: Mapping[str, Any]) -> None:
        self.weights = weights
        self._apply = functools.partial(_apply, weights, jax.device_put(variables))

    def encode(self, samples: np.ndarray, hop: float = PATCH_SECONDS) -> Features:
        """Returns the features of mono `samples` at `musicnn.RATE`, about `hop` seconds apart."""
        patches = cut(samples, hop)
        return Features(patches.starts / musicnn.RATE, *map_patches(self._apply, patches))

    def cached(
        self, key: str, read: Callable[[], np.ndarray], hop: float = PATCH_SECONDS
    ) -> Features:
        """Returns `encode(read(), hop)`, from the cache if it is there.

        Args:
            key: Names the sound, as the checksum of its file does.
            read: Returns the samples. It is called only if the cache lacks the features.
            hop: Seconds between patches.
        """
        entry = ["musicnn", _VERSION, self.weights, key, hop]
        return Features(**caches.cached(entry, lambda: vars(self.encode(read(), hop))))


@functools.partial(jax.jit, static_argnums=0)
@full_precision()
def _apply(weights: str, variables: Mapping[str, Any], audio: jax.Array) -> Any:
    return musicnn.Musicnn(weights).apply(variables, audio)
