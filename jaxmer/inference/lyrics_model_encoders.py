"""The encoders under a lyrics model: those from the Hub, and the one that comes with jaxmer."""

import abc
import dataclasses
import functools
import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxmer import storage
from jaxmer.features import encoders, frozen, tokenization
from jaxmer.inference import exports
from jaxmer.models import bert

WINDOW = 128
"""The most word pieces that are read of a passage. One in English has about 60."""

BUILT_IN = "built-in"
TRUNK = Path("open") / "trunk"
"""Where the built-in encoder lies, from the folder that holds the three sizes."""

_OPTIONS, _VOCABULARY = "options.json", "vocabulary.json"


class Loaded(abc.ABC):
    """An encoder, whose files are read when they are first needed.

    Attributes:
        name: Its name on the Hub, or `BUILT_IN`.
        layers: The layers, counted from 1, whose mean vectors are a passage's features.
        adapters: Low-rank changes to its kernels, as `bert.hidden_states` takes them.
    """

    def __init__(
        self, name: str, layers: Sequence[int], adapters: bert.Params | None = None
    ) -> None:
        self.name, self.layers, self.adapters = name, tuple(layers), adapters or {}

    @property
    @abc.abstractmethod
    def options(self) -> bert.Options: ...

    @property
    @abc.abstractmethod
    def tokenizer(self) -> tokenization.Tokenizer: ...

    @abc.abstractmethod
    def with_adapters(self, adapters: bert.Params) -> "Loaded":
        """Returns the same encoder with other adapters."""

    @abc.abstractmethod
    def _read_weights(self) -> tuple[dict[str, Any], np.ndarray]: ...

    @abc.abstractmethod
    def _checksum_files(self) -> str: ...

    @functools.cached_property
    def weights(self) -> tuple[bert.Params, jax.Array]:
        """The parameters of `bert.Bert` with the adapters merged in, and the word pieces' table."""
        params, table = self._read_weights()
        for layer, adapters in self.adapters.items():
            for name, adapter in adapters.items():
                a, b = (np.asarray(adapter[key], np.float32) for key in "ab")
                params[layer][f"{name}_kernel"] += a @ b
        return jax.device_put((params, table))

    @functools.cached_property
    def fingerprint(self) -> str:
        """A checksum of its files and its adapters."""
        if not self.adapters:
            return self._checksum_files()
        digest = hashlib.sha256(self._checksum_files().encode())
        for array in jax.tree.leaves(self.adapters):
            digest.update(np.asarray(array).tobytes())
        return digest.hexdigest()

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.layers) * self.options.width

    def windows(self, passages: Sequence[str]) -> list[np.ndarray]:
        """Returns the numbers of each passage's word pieces."""
        return encoders.first_windows(self.tokenizer, passages, min(WINDOW, self.options.window))

    def features(self, passages: Sequence[str]) -> np.ndarray:
        """Returns `[passages, width]`."""
        return frozen.means(self.options, self.weights, self.windows(passages), self.layers)


class FromHub(Loaded):
    """An encoder that is downloaded by name."""

    @functools.cached_property
    def _files(self) -> encoders.Encoder:
        return encoders.Encoder(encoders.locate(self.name))

    @functools.cached_property
    def options(self) -> bert.Options:
        return self._files.options()

    @property
    def tokenizer(self) -> tokenization.Tokenizer:
        return self._files.tokenizer

    def with_adapters(self, adapters: bert.Params) -> "FromHub":
        return FromHub(self.name, self.layers, adapters)

    def _read_weights(self) -> tuple[dict[str, Any], np.ndarray]:
        return self._files.weights(self.options)

    def _checksum_files(self) -> str:
        return self._files.fingerprint


class BuiltIn(Loaded):
    """The encoder that comes with jaxmer: a frozen trunk, and one size's adapters.

    Args:
        trunk: A folder that `write_trunk` made.
        layers: See `Loaded`.
        adapters: See `Loaded`.
    """

    def __init__(
        self, trunk: Path, layers: Sequence[int] = (), adapters: bert.Params | None = None
    ) -> None:
        super().__init__(BUILT_IN, layers, adapters)
        self.trunk = trunk

    @functools.cached_property
    def options(self) -> bert.Options:
        return bert.Options(**storage.read_json(self.trunk / _OPTIONS))

    @functools.cached_property
    def tokenizer(self) -> tokenization.Tokenizer:
        return tokenization.wordpiece(storage.read_json(self.trunk / _VOCABULARY))

    def with_adapters(self, adapters: bert.Params) -> "BuiltIn":
        return BuiltIn(self.trunk, self.layers, adapters)

    def _read_weights(self) -> tuple[dict[str, Any], np.ndarray]:
        params = exports.read_weights(self.trunk)
        return params, params.pop("table")

    def _checksum_files(self) -> str:
        return storage.file_digest(self.trunk / exports.WEIGHTS)


def in_bytes(adapters: bert.Params) -> dict[str, Any]:
    """Returns adapters for `exports.write_weights`: a byte a weight, and a scale for each rank."""
    return {
        layer: {
            name: exports.as_bytes("a", each["a"], 0) | exports.as_bytes("b", each["b"], 1)
            for name, each in dense.items()
        }
        for layer, dense in adapters.items()
    }


def write_trunk(source: str, folder: Path) -> None:
    """Stores an uncased English BERT in a byte a weight, with only the pieces that English needs.

    Pieces in other scripts, unused ones and numbers of three digits or more are left out.
    """
    files = encoders.Encoder(encoders.locate(source))
    options = dataclasses.replace(files.options(), positions=WINDOW, window=WINDOW)
    params, table = files.weights(options)
    numbers = files.tokenizer.get_vocab()
    pieces = [
        piece
        for piece in sorted(numbers, key=numbers.get)
        if piece.isascii() and not re.fullmatch(r"\[unused\d+\]|(##)?\d{3,}", piece)
    ]
    params["positions"] = params["positions"][:WINDOW]
    params["table"] = table[[numbers[piece] for piece in pieces]]
    exports.write_weights(folder, params, small=True)
    storage.write_json(folder / _OPTIONS, dataclasses.asdict(options))
    storage.write_bytes(folder / _VOCABULARY, json.dumps(pieces, separators=(",", ":")).encode())
