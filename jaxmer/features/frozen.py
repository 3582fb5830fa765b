"""What a frozen encoder computes: features of texts, and vectors of single words."""

import functools
import hashlib
import json
import os
from collections.abc import Collection, Sequence
from pathlib import Path

import jax
import numpy as np
import tqdm

from jaxmer import storage
from jaxmer.features.batches import Arrays, Batches, pad
from jaxmer.features.encoders import Encoder, PieceInputs
from jaxmer.log import logger
from jaxmer.models import bert
from jaxmer.models.rnn import masked_mean

_CACHE_FORMAT = 1
_WORD_VECTOR_NORM = 4.0  # About that of fastText's own vectors.


@functools.partial(jax.jit, static_argnums=(0, 1))
def encode(options: bert.Options, pooled: bool, weights: tuple, batch: Arrays) -> jax.Array:
    params, table = weights
    inputs = batch | {"vectors": table[batch["rows"]]}
    x, _ = bert.Bert(options).apply({"params": params}, inputs, train=False)
    return masked_mean(x, batch["mask"])[:, None] if pooled else x


def batches_of(pieces: PieceInputs) -> Batches:
    """About a thousand pieces a batch. More texts are worth compiling for more lengths."""
    count = len(pieces.lengths)
    size = int(np.clip(1024 // np.median(pieces.lengths), 1, min(256, count)))
    return Batches(pieces, np.arange(count), size, buckets=1 + min(7, count // 250))


class FrozenInputs:
    """Texts as `models.text.Given` takes them: a vector for each piece, or if `pooled`, their mean.

    With `cache`, features are kept on disk under a hash of the encoder and the texts, and mapped.
    """

    def __init__(
        self,
        encoder: Encoder,
        options: bert.Options,
        texts: Sequence[str],
        *,
        pooled: bool,
        cache: bool = True,
    ) -> None:
        pieces = PieceInputs(encoder, texts, options.window)
        self.lengths = np.ones(len(texts), int) if pooled else pieces.counts
        self._offsets = np.concatenate([[0], np.cumsum(self.lengths)])
        # Half precision is ample for a vector a piece, and there are many.
        shape, dtype = (int(self._offsets[-1]), options.width), np.float32 if pooled else np.float16
        if not cache:
            self.features: np.ndarray = np.zeros(shape, dtype)
            self._fill(encoder, options, pieces, pooled)
            return
        key = json.dumps([_CACHE_FORMAT, encoder.fingerprint, repr(options), pooled, list(texts)])
        path = (
            storage.cache_folder()
            / "features"
            / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.npy"
        )
        if not path.exists():
            logger.info("Encoding %s texts; their features are cached.", f"{len(texts):,}")
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = Path(f"{path}.{os.getpid()}.partial")
            try:
                self.features = mapped = np.lib.format.open_memmap(partial, "w+", dtype, shape)
                self._fill(encoder, options, pieces, pooled)
                mapped.flush()
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
        self.features = np.load(path, mmap_mode="r")

    def _fill(
        self, encoder: Encoder, options: bert.Options, pieces: PieceInputs, pooled: bool
    ) -> None:
        weights = jax.device_put(encoder.weights(options))
        for batch in tqdm.tqdm(batches_of(pieces), "Encoding", leave=False, disable=None):
            found = np.asarray(encode(options, pooled, weights, batch))
            for example, vectors in zip(batch["examples"][batch["real"]], found, strict=False):
                self._of(example)[:] = vectors[: self.lengths[example]]

    def _of(self, example: int) -> np.ndarray:
        return self.features[self._offsets[example] : self._offsets[example + 1]]

    def collate(self, examples: np.ndarray, length: int) -> Arrays:
        features, mask = pad([self._of(example) for example in examples], length)
        return {"features": features, "mask": mask}


def distil(encoder: Encoder, wanted: Collection[str], dim: int) -> tuple[list[str], np.ndarray]:
    """Vectors for `wanted` and the encoder's own whole words: each word encoded alone, then PCA."""
    from sklearn.decomposition import PCA  # Slow to import, and only training needs it.

    own = (
        word
        for word in encoder.tokenizer.get_vocab()
        if word.isalpha() and word.isascii() and word.islower()
    )
    words = sorted({*wanted, *own})
    encoded = np.asarray(FrozenInputs(encoder, encoder.options(), words, pooled=True).features)
    encoded = encoded / np.linalg.norm(encoded, axis=1, keepdims=True)
    vectors = PCA(min(dim, *encoded.shape), svd_solver="covariance_eigh").fit_transform(encoded)
    vectors *= _WORD_VECTOR_NORM / np.linalg.norm(vectors, axis=1).mean()
    return words, np.pad(vectors, ((0, 0), (0, dim - vectors.shape[1])))
