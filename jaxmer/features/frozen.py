"""What a frozen encoder computes: features of texts, and vectors of single words."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import jax
import numpy as np
import tqdm

from jaxmer.features import caches
from jaxmer.features.batches import Arrays, pad
from jaxmer.features.encoders import Encoder, PieceInputs
from jaxmer.log import logger
from jaxmer.models import bert
from jaxmer.models.precision import full_precision

_CACHE_FORMAT = 1
_ROW, _CPU_BATCH, _BATCH = 32, 512, 16_384  # In pieces.
_WORD_VECTOR_NORM = 4.0  # About that of fastText's own vectors.


def pack(sizes: Sequence[int], length: int) -> list[list[int]]:
    """Rows of numbered items. Each item, the largest first, goes into the fullest row with room."""
    rows: list[list[int]] = []
    by_room: list[list[list[int]]] = [[] for _ in range(length + 1)]
    for item in np.argsort(sizes, kind="stable")[::-1].tolist():
        room = next((room for room in range(sizes[item], length) if by_room[room]), length)
        if room == length:
            rows.append([])
        row = rows[-1] if room == length else by_room[room].pop()
        row.append(item)
        by_room[room - sizes[item]].append(row)
    return rows


def packed(
    windows: Sequence[np.ndarray], rows: Sequence[Sequence[int]], shape: tuple[int, int]
) -> tuple[Arrays, dict[int, tuple[int, slice]]]:
    """Returns a batch for `bert.Bert` with the windows that `rows` number, and where each lies."""
    pieces, positions, mask = np.zeros((3, *shape), np.int32)
    places = {}
    for row, items in enumerate(rows):
        end = 0
        for item in items:
            size = len(windows[item])
            places[item] = place = (row, slice(end, end := end + size))
            pieces[place], positions[place], mask[place] = windows[item], range(size), 1
    return {"pieces": pieces, "positions": positions, "mask": mask > 0}, places


def states(
    options: bert.Options,
    weights: tuple,
    windows: Sequence[np.ndarray],
    layers: Sequence[int] = (),
) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each window's number and vectors. Short ones share a row, so that little is padding.

    Args:
        options: The encoder's shape.
        weights: Its parameters and its table of word pieces.
        windows: The numbers of each window's pieces.
        layers: The layers, counted from 1, whose outputs are set side by side. By default the last.
    """
    params, table = weights
    length = min(options.window, max(_ROW, 1 << (max(map(len, windows)) - 1).bit_length()))
    rows = pack(list(map(len, windows)), length)
    count = max(1, (_CPU_BATCH if jax.default_backend() == "cpu" else _BATCH) // length)
    count = min(count, 1 << (len(rows) - 1).bit_length())
    starts = range(0, len(rows), count)
    for first in tqdm.tqdm(starts, desc="Encoding", leave=False, disable=None, delay=5):
        batch, places = packed(windows, rows[first : first + count], (count, length))
        with full_precision():
            outputs = bert.hidden_states(options, params, batch | {"vectors": table})
        found = np.concatenate([outputs[n - 1] for n in layers or [options.layers]], axis=-1)
        yield from ((item, found[place]) for item, place in places.items())


def means(
    options: bert.Options, weights: tuple, windows: Sequence[np.ndarray], layers: Sequence[int]
) -> np.ndarray:
    """Returns the mean of each window's vectors, as `[windows, layers * width]`. See `states`."""
    found = np.zeros((len(windows), len(layers) * options.width), np.float32)
    for number, vectors in states(options, weights, windows, layers) if windows else ():
        found[number] = vectors.mean(0)
    return found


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
        key = ["text", _CACHE_FORMAT, encoder.fingerprint, repr(options), pooled, list(texts)]

        def build(path: Path) -> None:
            logger.info("Encoding %s texts; their features are cached.", f"{len(texts):,}")
            self.features = mapped = np.lib.format.open_memmap(path, "w+", dtype, shape)
            self._fill(encoder, options, pieces, pooled)
            mapped.flush()

        self.features = np.load(caches.ensure(caches.entry(key), build), mmap_mode="r")

    def _fill(
        self, encoder: Encoder, options: bert.Options, pieces: PieceInputs, pooled: bool
    ) -> None:
        weights = jax.device_put(encoder.weights(options))
        starts = [
            (n, s)
            for n, text in enumerate(pieces.texts)
            for s in range(0, len(text), options.window)
        ]
        windows = [pieces.texts[number][start : start + options.window] for number, start in starts]
        for window, vectors in states(options, weights, windows):
            number, start = starts[window]
            if pooled:
                self._of(number)[:] += vectors.sum(0) / pieces.counts[number]
            else:
                self._of(number)[start : start + len(vectors)] = vectors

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
