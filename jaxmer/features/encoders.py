"""The text encoder: a pretrained Transformer, optionally with LoRA adapters, and its features."""

import dataclasses
import functools
import hashlib
import itertools
import json
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxmer import storage
from jaxmer.backend import full_precision
from jaxmer.errors import JaxmerError
from jaxmer.features import bert_checkpoints, caches, hub, weight_files
from jaxmer.features.batches import Arrays, pad
from jaxmer.features.weight_files import WEIGHTS
from jaxmer.log import logger
from jaxmer.models import bert
from jaxmer.progress import progress

BUILT_IN = "built-in"
"""The name of the int8 trunk that comes with jaxmer, which is all-MiniLM-L6-v2's."""

BUILT_IN_FOLDER = Path(__file__).parents[1] / "inference" / "shipped" / "open" / "trunk"

_OPTIONS, _VOCABULARY = "options.json", "vocabulary.json"  # Of an int8 trunk.
_MULTILINGUAL_TOKENS = 100_000  # English vocabularies have 30,000 to 50,000.
_ROW, _CPU_BATCH, _BATCH = 32, 512, 16_384  # In tokens.
_WORD_VECTOR_NORM = 4.0  # About that of fastText's own vectors.


@dataclasses.dataclass(frozen=True, eq=False)
class TextEncoder:
    """A frozen BERT, DistilBERT, RoBERTa, XLM-R or MPNet. Its files are read on first use.

    Attributes:
        name: `BUILT_IN`, a name on the Hugging Face Hub, or the folder of a checkpoint or of an
            int8 trunk that `quantise` wrote.
        layers: Those whose outputs, concatenated, are the features. They count from 1, and -1 is
            the last. No layer above them is loaded.
        adapters: LoRA matrices, as `bert.hidden_states` takes them.
        max_tokens: The length at which a text is truncated. With 0, a text longer than the
            encoder's window is read whole, in several windows.
        dtype: Of the matrix products.
    """

    name: str
    layers: Sequence[int] = (-1,)
    adapters: bert.Params = dataclasses.field(default_factory=dict)
    max_tokens: int = 0
    dtype: str = "float32"

    def __post_init__(self) -> None:
        ships = self.name in (BUILT_IN, str(BUILT_IN_FOLDER))
        hub.use("sentence-transformers/all-MiniLM-L6-v2" if ships else self.name)

    @functools.cached_property
    def folder(self) -> Path:
        """Where its files are. A named model is downloaded if the Hub's cache lacks it."""
        return BUILT_IN_FOLDER if self.name == BUILT_IN else bert_checkpoints.locate(self.name)

    @property
    def is_int8(self) -> bool:
        return (self.folder / _OPTIONS).exists() and (self.folder / _VOCABULARY).exists()

    @property
    def files(self) -> list[Path]:
        """All that a copy of its folder needs."""
        names = (_OPTIONS, _VOCABULARY, WEIGHTS) if self.is_int8 else bert_checkpoints.FILES
        return [self.folder / name for name in names if (self.folder / name).exists()]

    @functools.cached_property
    def _whole(self) -> bert.Options:
        if self.is_int8:
            return bert.Options(**storage.read_json(self.folder / _OPTIONS))
        return bert_checkpoints.read_options(self.folder)

    @functools.cached_property
    def layer_numbers(self) -> list[int]:
        """`layers`, all counted from 1."""
        depth = self._whole.layers
        if not self.layers or not all(0 < abs(layer) <= depth for layer in self.layers):
            raise JaxmerError(f"{self.name} has layers 1 to {depth}, not {list(self.layers)}")
        return [layer % (depth + 1) for layer in self.layers]

    @functools.cached_property
    def options(self) -> bert.Options:
        """The network's shape, up to the highest of `layers`."""
        return dataclasses.replace(self._whole, layers=max(self.layer_numbers), dtype=self.dtype)

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.layers) * self.options.width

    @property
    def multilingual(self) -> bool:
        """Inferred from the size of the vocabulary, since a checkpoint does not say."""
        config = {} if self.is_int8 else bert_checkpoints.read_config(self.folder)
        return bool(config.get("vocab_size", 0) >= _MULTILINGUAL_TOKENS)

    @functools.cached_property
    def tokenizer(self) -> hub.Tokenizer:
        """It lowers the case itself if the model is uncased, so give it text as written."""
        if self.is_int8:
            return hub.wordpiece(storage.read_json(self.folder / _VOCABULARY))
        return bert_checkpoints.read_tokenizer(self.folder)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A checksum of its files, which workdirs and exports store. It leaves out the adapters."""
        if self.is_int8:
            return storage.file_digest(self.folder / WEIGHTS)
        digests = "".join(map(storage.file_digest, self.files))
        return hashlib.sha256(bytes.fromhex(digests)).hexdigest()

    def read_weights(self) -> tuple[dict[str, Any], np.ndarray]:
        """Returns the parameters of `bert.Bert`, adapters merged in, and the embedding table."""
        if self.is_int8:
            params = weight_files.read_weights(self.folder)
            table = params.pop("table")
            for unused in range(self.options.layers, self._whole.layers):
                del params[f"layer_{unused}"]
        else:
            params, table = bert_checkpoints.read_weights(self.folder, self.options)
        for layer, adapters in self.adapters.items():
            for name, adapter in adapters.items():
                a, b = (np.asarray(adapter[key], np.float32) for key in "ab")
                params[layer][f"{name}_kernel"] += a @ b
        return params, table

    @functools.cached_property
    def weights(self) -> dict[str, Any]:
        """`params` and `table` on the device, with the kernels in `dtype`."""
        weights = dict(zip(("params", "table"), self.read_weights(), strict=True))
        return weight_files.move_to_device(weights, self.dtype)

    def tokenize(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Returns each text's token ids: its windows end to end, each between special tokens."""
        room = min(self.max_tokens or self.options.window, self.options.window) - 2
        first, last = self.tokenizer.encode("").ids
        found = []
        for encoding in self.tokenizer.encode_batch(list(texts), add_special_tokens=False):
            ids = encoding.ids[:room] if self.max_tokens else encoding.ids
            windows = [[first, *ids[at : at + room], last] for at in range(0, len(ids) or 1, room)]
            found.append(np.concatenate(windows, dtype=np.int32))
        return found

    def encode_ids(
        self, ids: Sequence[np.ndarray], *, pooled: bool = True, cache: bool = False
    ) -> np.ndarray:
        """Computes the features of tokenised texts.

        Args:
            ids: From `tokenize`.
            pooled: Whether to average over each text's tokens.
            cache: Whether to keep the features on disk, and map them from there.

        Returns:
            `[texts, width]` if pooled. Otherwise `[tokens, width]`, in float16.
        """
        offsets = np.cumsum([0, *(1 if pooled else len(each) for each in ids)])
        shape, dtype = (int(offsets[-1]), self.width), np.float32 if pooled else np.float16

        def fill(features: np.ndarray) -> np.ndarray:
            for text, start, states in self._states(ids):
                if pooled:
                    features[text] += states.sum(0) / len(ids[text])
                else:
                    features[offsets[text] + start :][: len(states)] = states
            return features

        def build(path: Path) -> None:
            logger.info("Encoding %s texts; their features are cached.", f"{len(ids):,}")
            fill(mapped := np.lib.format.open_memmap(path, "w+", dtype, shape))
            mapped.flush()

        if not cache:
            return fill(np.zeros(shape, dtype))
        digest = hashlib.sha256()
        for array in (*jax.tree.leaves(self.adapters), list(map(len, ids)), *ids):
            digest.update(np.asarray(array).tobytes())
        key = [self.fingerprint, repr(self.options), self.layer_numbers, pooled, digest.hexdigest()]
        features: np.ndarray = np.load(caches.ensure(caches.entry(["text", *key]), build), "r")
        return features

    def encode(self, texts: Sequence[str], *, cache: bool = False) -> np.ndarray:
        """Returns the mean-pooled features of texts, `[texts, width]`. See `encode_ids`."""
        return self.encode_ids(self.tokenize(texts), cache=cache)

    def encode_passages(
        self, texts: Sequence[Sequence[str]], *, normalise: bool = False, cache: bool = False
    ) -> np.ndarray:
        """Returns `[texts, width]`: the mean of the features of each text's passages.

        A passage that recurs is encoded once. `normalise` first scales each to unit length.
        """
        distinct = dict.fromkeys(passage for text in texts for passage in text)
        rows = {passage: row for row, passage in enumerate(distinct)}
        features = self.encode(list(rows), cache=cache)
        if normalise:
            features = features / np.linalg.norm(features, axis=1, keepdims=True).clip(1e-9)
        return np.stack([features[[rows[passage] for passage in text]].mean(0) for text in texts])

    def _states(self, ids: Sequence[np.ndarray]) -> Iterator[tuple[int, int, np.ndarray]]:
        """Yields each window's text, its start there, and its `[tokens, width]` features."""
        size = self.options.window
        starts = [(text, at) for text, each in enumerate(ids) for at in range(0, len(each), size)]
        windows = [ids[text][at : at + size] for text, at in starts]
        sizes = list(map(len, windows))
        length = min(size, max(_ROW, 1 << (max(sizes, default=1) - 1).bit_length()))
        rows = pack(sizes, length)
        count = max(1, (_CPU_BATCH if jax.default_backend() == "cpu" else _BATCH) // length)
        count = min(count, 1 << (len(rows) - 1).bit_length())
        firsts = range(0, len(rows), count)

        def dispatch(first: int) -> tuple[list[jax.Array], dict[int, tuple[int, slice]]]:
            batch, places = packed(windows, rows[first : first + count], (count, length))
            with full_precision():
                states = bert.hidden_states(self.options, self.weights, batch)
            return [states[layer - 1] for layer in self.layer_numbers], places

        # The device computes the next batch while this one is fetched and pooled.
        shown = progress(firsts, "Encoding", delay=5)
        batches = itertools.chain(map(dispatch, shown), [([], {})])
        for (states, places), _ in itertools.pairwise(batches):
            found = np.concatenate(states, axis=-1)
            yield from ((*starts[item], found[place]) for item, place in places.items())

    def quantise(self, folder: Path) -> "TextEncoder":
        """Writes an uncased English BERT as an int8 trunk of `max_tokens` positions; returns that.

        Tokens in other scripts, unused ones and numbers of three digits or more are left out.
        """
        window = min(self.max_tokens or self.options.window, self.options.window)
        options = dataclasses.replace(self._whole, positions=window, window=window)
        params, table = bert_checkpoints.read_weights(self.folder, options)
        ids = self.tokenizer.get_vocab()
        kept = [
            token
            for token in sorted(ids, key=ids.get)
            if token.isascii() and not re.fullmatch(r"\[unused\d+\]|(##)?\d{3,}", token)
        ]
        params["positions"] = params["positions"][:window]
        params["table"] = table[[ids[token] for token in kept]]
        weight_files.write_weights(folder, params, small=True)
        storage.write_json(folder / _OPTIONS, dataclasses.asdict(options))
        storage.write_bytes(folder / _VOCABULARY, json.dumps(kept, separators=(",", ":")).encode())
        return dataclasses.replace(self, name=str(folder))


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


class TokenInputs:
    """Texts as `bert.Bert` takes them. A long one is padded to a whole number of windows."""

    def __init__(self, encoder: TextEncoder, texts: Sequence[str]) -> None:
        self._ids, window = encoder.tokenize(texts), encoder.options.window
        counts = np.array([len(each) for each in self._ids])
        self.lengths = np.where(counts > window, -(-counts // window) * window, counts)

    def collate(self, examples: np.ndarray, length: int) -> Arrays:
        padded, mask = pad([self._ids[i] for i in examples], length)
        rows, pieces = np.unique(padded, return_inverse=True)
        return {"rows": rows, "pieces": pieces, "mask": mask}


def distil(encoder: TextEncoder, wanted: Collection[str], dim: int) -> tuple[list[str], np.ndarray]:
    """Vectors for `wanted` and the encoder's own whole words: each word encoded alone, then PCA."""
    from sklearn.decomposition import PCA  # Slow to import, and only training needs it.

    own = (
        word
        for word in encoder.tokenizer.get_vocab()
        if word.isalpha() and word.isascii() and word.islower()
    )
    words = sorted({*wanted, *own})
    encoded = encoder.encode(words, cache=True)
    encoded = encoded / np.linalg.norm(encoded, axis=1, keepdims=True)
    vectors = PCA(min(dim, *encoded.shape), svd_solver="covariance_eigh").fit_transform(encoded)
    vectors *= _WORD_VECTOR_NORM / np.linalg.norm(vectors, axis=1).mean()
    return words, np.pad(vectors, ((0, 0), (0, dim - vectors.shape[1])))
