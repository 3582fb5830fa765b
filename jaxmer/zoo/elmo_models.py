"""Text models on ELMo (Parisi et al. 2019, section 4.1), with its inputs and its official files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from jaxmer import storage
from jaxmer.datasets import tokens
from jaxmer.errors import FileError
from jaxmer.features.batches import Arrays, pad
from jaxmer.features.subwords import number_words
from jaxmer.models import elmo, text
from jaxmer.models.registry import ModelSpec, Setup, register_model

_START, _END = "<S>", "</S>"
OPTIONS = "elmo.json"


def read_options(path: Path) -> elmo.BilmOptions:
    """Reads the official options.json."""
    stored = storage.read_json(path)
    try:
        cnn, lstm = stored["char_cnn"], stored["lstm"]
        return elmo.BilmOptions(
            character_dim=cnn["embedding"]["dim"],
            filters=tuple((width, count) for width, count in cnn["filters"]),
            activation={"relu": "relu", "tanh": "tanh"}[cnn["activation"]],
            highways=cnn["n_highway"],
            projection=lstm["projection_dim"],
            cell=lstm["dim"],
            layers=lstm["n_layers"],
            cell_clip=lstm["cell_clip"],
            projection_clip=lstm["proj_clip"],
            skip_connections=lstm["use_skip_connections"],
            max_characters=cnn["max_characters_per_token"],
        )
    except (KeyError, TypeError, ValueError) as error:
        raise FileError(path, "not ELMo's options.json", f"at {error}") from error


def read_weights(path: Path, options: elmo.BilmOptions) -> dict[str, Any]:
    """Reads the official HDF5 file as the parameters of `elmo.BiLm`."""
    try:
        with h5py.File(path, "r") as file:

            def dense(kernel: str) -> dict[str, np.ndarray]:
                weights = file[kernel][...]
                return {
                    "kernel": weights.reshape(-1, weights.shape[-1]),
                    "bias": file[kernel.replace("/W_", "/b_")][...],
                }

            characters = {
                "embed": {"embedding": file["char_embed"][...]},
                "projection": dense("CNN_proj/W_proj"),
            }
            for index in range(len(options.filters)):
                characters[f"filter_{index}"] = dense(f"CNN/W_cnn_{index}")
            for index in range(options.highways):
                characters[f"gate_{index}"] = dense(f"CNN_high_{index}/W_carry")
                characters[f"transform_{index}"] = dense(f"CNN_high_{index}/W_transform")
            params: dict[str, Any] = {"characters": characters}
            for number, direction in enumerate(("forward", "backward")):
                for index in range(options.layers):
                    cell = file[f"RNN_{number}/RNN/MultiRNNCell/Cell{index}/LSTMCell"]
                    if cell["W_P_0"].shape != (options.cell, options.projection):
                        raise FileError(path, "ELMo weights of another size than their options say")
                    inputs, recurrent = np.split(cell["W_0"][...], 2)
                    params[f"{direction}_{index}"] = {
                        "input": {"kernel": inputs, "bias": cell["B"][...]},
                        "kernel": recurrent,
                        "projection": cell["W_P_0"][...],
                    }
            return params
    except (OSError, KeyError) as error:
        raise FileError(path, "missing, or not ELMo's weights in HDF5") from error


class CharacterInputs:
    """Texts as `elmo.BiLm` takes them. For pre-training, `ids` numbers the words to predict."""

    def __init__(
        self,
        options: elmo.BilmOptions,
        texts: Sequence[Sequence[str]],
        ids: Mapping[str, int] | None = None,
    ) -> None:
        words, self._texts = number_words([[_START, *text, _END] for text in texts])
        self.lengths = np.array([max(len(text), 3) for text in self._texts])
        self._ids = np.array([ids.get(word, 0) for word in words]) if ids else None
        marks = {_START: [elmo.SENTENCE_START], _END: [elmo.SENTENCE_END]}
        spelt = [
            [
                elmo.WORD_START,
                *marks.get(word, word.encode(errors="ignore")[: options.max_characters - 2]),
                elmo.WORD_END,
            ]
            for word in words
        ]
        # The maximum over positions is the same once the widest filter has seen only padding.
        widest = max(width for width, _ in options.filters)
        characters, mask = pad(
            list(map(np.array, spelt)), min(options.max_characters, max(map(len, spelt)) + widest)
        )
        self._characters = np.where(mask, characters, elmo.PADDING).astype(np.int32)

    def collate(self, examples: np.ndarray, length: int) -> Arrays:
        padded, mask = pad([self._texts[i] for i in examples], length)
        distinct, words = np.unique(padded, return_inverse=True)
        arrays = {"characters": self._characters[distinct], "words": words, "mask": mask}
        return arrays if self._ids is None else arrays | {"ids": self._ids[padded]}


def options(folder: storage.Place) -> elmo.BilmOptions:
    """The biLM's shape, as a workdir or an export stores it."""
    stored = storage.read_json(folder / OPTIONS)
    return elmo.BilmOptions(**stored | {"filters": tuple(map(tuple, stored["filters"]))})


def inputs(setup: Setup, texts: Sequence[str]) -> CharacterInputs:
    return CharacterInputs(options(setup.folder), list(map(tokens.words, texts)))


def _dense(setup: Setup) -> text.TextModel:
    hidden, dropout = setup.options.hidden, setup.options.dropout
    head = text.DenseHead(len(setup.outputs), hidden, dropout, sigmoid=setup.kind == "classes")
    return text.TextModel(elmo.Elmo(options(setup.folder)), head)


def _lstm(setup: Setup) -> text.TextModel:
    head = text.LstmHead(len(setup.outputs), setup.options.hidden, setup.options.dropout)
    return text.TextModel(elmo.Elmo(options(setup.folder)), head)


register_model(ModelSpec("elmo_dense", "$elmo + dense", _dense, inputs, pretraining="bilm"))
register_model(ModelSpec("elmo_lstm", "$elmo + LSTM", _lstm, inputs, pretraining="bilm"))
