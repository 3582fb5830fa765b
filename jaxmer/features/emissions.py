"""The log-probability of each character in each frame of a recording, by wav2vec 2.0."""

import functools
import hashlib
import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxmer import backend, storage
from jaxmer.features import caches, hub, wav2vec2_checkpoints, weight_files
from jaxmer.models import wav2vec2
from jaxmer.readers import audio

Progress = Callable[[float, float], object]
"""Is told the seconds of the recording that are done, and its length."""

WINDOW, _OVERLAP = 550, 50  # In frames of 20 ms. The overlap is the least.
_ACCELERATOR_BATCH = 8
_CACHE_FORMAT = 1


@functools.partial(jax.jit, static_argnums=0)
def _emissions(options: wav2vec2.Options, params: Any, windows: jax.Array) -> Any:
    return wav2vec2.Wav2Vec2(options).apply({"params": params}, windows, method="emissions")


def window_starts(frames: int) -> list[int]:
    """The first frame of each of the fewest windows that cover so many frames, at even steps."""
    count = max(1, math.ceil((frames - _OVERLAP) / (WINDOW - _OVERLAP)))
    return list(map(int, np.linspace(0, max(0, frames - WINDOW), count)))


class AcousticModel:
    """A wav2vec 2.0 checkpoint with a CTC head. Its weights are read when they are first needed.

    Args:
        name: A folder, or a name on the Hugging Face Hub.
        dtype: Of the matrix products. By default, the quicker on this machine.

    Attributes:
        characters: The column of each character that it knows, in lower case.
        blank: The column of the CTC blank.
        key: Stands for its weights and settings in the cache.
    """

    def __init__(self, name: str = wav2vec2_checkpoints.MODEL, dtype: str = "") -> None:
        self.folder = folder = wav2vec2_checkpoints.locate(name)
        self.options = wav2vec2_checkpoints.read_options(folder, dtype or backend.product_dtype())
        self.characters, self.blank = wav2vec2_checkpoints.read_vocabulary(folder)
        self.frame_seconds = self.options.hop / wav2vec2.RATE
        files = (folder / "config.json", hub.weights_file(folder))
        settings = self.options.standardise, self.options.transformer.dtype
        self.key = storage.digest([*map(storage.file_digest, files), *settings])

    @functools.cached_property
    def params(self) -> Any:
        params = wav2vec2_checkpoints.read_weights(self.folder, self.options)
        return weight_files.move_to_device(params, self.options.transformer.dtype)

    def emissions(self, samples: np.ndarray, progress: Progress | None = None) -> np.ndarray:
        """Returns log-probabilities, `[frames, tokens]`, of one channel at `wav2vec2.RATE`.

        The network has one compiled shape. It runs on windows of 11 s, each cached by its samples,
        and two windows meet in the middle of their overlap. A shorter recording is looped, which
        keeps the statistics that the network normalises by.
        """
        hop, size = self.options.hop, self.options.samples(WINDOW)
        frames = max(1, self.options.frames(len(samples)))
        starts = window_starts(frames)
        edges = [0, *((a + b + WINDOW) // 2 for a, b in itertools.pairwise(starts)), frames]
        sound = samples if len(samples) >= size else np.resize(samples, size)
        rows = 1 if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH
        found = caches.cached_each(
            ["emissions", _CACHE_FORMAT, self.key],
            [sound[start * hop : start * hop + size] for start in starts],
            functools.partial(self._run, rows=rows),
            batch_size=rows,
            identify=lambda window: hashlib.sha256(window.tobytes()).hexdigest(),
        )
        kept, seconds = [], len(samples) / wav2vec2.RATE
        for window, start, (a, b) in zip(found, starts, itertools.pairwise(edges), strict=True):
            kept.append(window[a - start : b - start])
            if progress:
                progress(b / frames * seconds, seconds)
        return np.concatenate(kept, dtype=np.float32)

    def _run(self, windows: list[np.ndarray], rows: int) -> np.ndarray:
        batch = np.resize(np.stack(windows), (rows, len(windows[0])))
        silent = np.abs(batch).max(1) < audio.SILENCE
        found = np.full((rows, WINDOW, self.options.tokens), -30, np.float16)
        found[..., self.blank] = 0
        if not silent.all():
            found[~silent] = np.asarray(_emissions(self.options, self.params, batch))[~silent]
        return found[: len(windows)]
