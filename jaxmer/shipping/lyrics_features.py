"""What an encoder computes for passages of text, kept on disk so that each is encoded once."""

import contextlib
import dataclasses
import itertools
import sqlite3
from collections.abc import Sequence

import jax
import numpy as np

from jaxmer import storage
from jaxmer.features import frozen
from jaxmer.inference.lyrics_model_encoders import Loaded
from jaxmer.log import logger

_AT_ONCE = 500  # Passages. An interrupted build loses no more than these.


def encode(encoder: Loaded, passages: Sequence[str]) -> np.ndarray:
    """Returns the features that `encoder.features` gives, but computed in half precision.

    The cache holds every layer, so that a model may choose others without encoding again.
    """
    options = dataclasses.replace(encoder.options, dtype="bfloat16")
    path = storage.cache_folder() / "passages" / f"{encoder.fingerprint[:32]}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(path, timeout=600)) as cache:
        cache.execute("CREATE TABLE IF NOT EXISTS means (passage TEXT PRIMARY KEY, layers BLOB)")
        known = set(itertools.chain(*cache.execute("SELECT passage FROM means")))
        if new := [passage for passage in dict.fromkeys(passages) if passage not in known]:
            logger.info("Encoding %s passages with %s.", f"{len(new):,}", encoder.name)
            weights = jax.tree.map_with_path(_halved, encoder.weights)
        for start in range(0, len(new), _AT_ONCE):
            some = new[start : start + _AT_ONCE]
            windows = encoder.windows(some)
            found = frozen.means(options, weights, windows, range(1, options.layers + 1))
            with cache:
                rows = zip(some, map(np.ndarray.tobytes, found.astype(np.float16)), strict=True)
                cache.executemany("INSERT OR REPLACE INTO means VALUES (?, ?)", rows)
        features = np.empty((len(passages), len(encoder.layers), options.width), np.float32)
        for row, passage in zip(features, passages, strict=True):
            (stored,) = cache.execute("SELECT layers FROM means WHERE passage = ?", [passage])
            layers = np.frombuffer(stored[0], np.float16).reshape(options.layers, -1)
            row[:] = layers[np.subtract(encoder.layers, 1)]
    return features.reshape(len(passages), encoder.width)


def _halved(path: jax.tree_util.KeyPath, array: jax.Array) -> jax.Array:
    return array.astype("bfloat16") if "kernel" in jax.tree_util.keystr(path) else array
