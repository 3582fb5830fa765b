"""What an encoder computes for passages of text, kept on disk so that each is encoded once."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np

from jaxmer.features import caches, frozen
from jaxmer.inference.lyrics_model_encoders import Loaded
from jaxmer.models import bert

_AT_ONCE = 2_000  # Passages. An interrupted build loses no more than these.


def encode(encoder: Loaded, passages: Sequence[str]) -> np.ndarray:
    """Returns the features that `encoder.features` gives, but computed in half precision."""
    options = dataclasses.replace(encoder.options, dtype="bfloat16")

    def compute(new: list[str]) -> np.ndarray:
        means = frozen.means(options, halved(encoder), encoder.windows(new), encoder.layers)
        return means.astype(np.float16)

    key = ["passages", encoder.fingerprint, *encoder.layers]
    rows = caches.cached_each(key, passages, compute, batch_size=_AT_ONCE)
    return np.array(list(rows), np.float32).reshape(-1, encoder.width)


def halved(encoder: Loaded) -> tuple[bert.Params, jax.Array]:
    """Returns an encoder's weights, with its kernels in bfloat16."""

    def halve(path: jax.tree_util.KeyPath, array: jax.Array) -> jax.Array:
        return array.astype("bfloat16") if "kernel" in jax.tree_util.keystr(path) else array

    return jax.tree.map_with_path(halve, encoder.weights)
