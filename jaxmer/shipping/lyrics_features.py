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
from jaxmer.models import bert

_AT_ONCE = 2_000  # Passages. An interrupted build loses no more than these.


def encode(encoder: Loaded, passages: Sequence[str]) -> np.ndarray:
    """Returns the features that `encoder.features` gives, but computed in half precision."""
    options = dataclasses.replace(encoder.options, dtype="bfloat16")
    name = "-".join(map(str, [encoder.fingerprint[:32], *encoder.layers]))
    path = storage.cache_folder() / "passages" / f"{name}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(path, timeout=600)) as cache:
        cache.execute("CREATE TABLE IF NOT EXISTS means (passage TEXT PRIMARY KEY, layers BLOB)")
        known = set(itertools.chain(*cache.execute("SELECT passage FROM means")))
        if new := [passage for passage in dict.fromkeys(passages) if passage not in known]:
            logger.info("Encoding %s passages with %s.", f"{len(new):,}", encoder.name)
            weights = halved(encoder)
        for start in range(0, len(new), _AT_ONCE):
            some = new[start : start + _AT_ONCE]
            windows = encoder.windows(some)
            found = frozen.means(options, weights, windows, encoder.layers)
            with cache:
                rows = zip(some, map(np.ndarray.tobytes, found.astype(np.float16)), strict=True)
                cache.executemany("INSERT OR REPLACE INTO means VALUES (?, ?)", rows)
        features = np.empty((len(passages), encoder.width), np.float32)
        for row, passage in zip(features, passages, strict=True):
            (stored,) = cache.execute("SELECT layers FROM means WHERE passage = ?", [passage])
            row[:] = np.frombuffer(stored[0], np.float16)
    return features


def halved(encoder: Loaded) -> tuple[bert.Params, jax.Array]:
    """Returns an encoder's weights, with its kernels in bfloat16."""

    def halve(path: jax.tree_util.KeyPath, array: jax.Array) -> jax.Array:
        return array.astype("bfloat16") if "kernel" in jax.tree_util.keystr(path) else array

    return jax.tree.map_with_path(halve, encoder.weights)
