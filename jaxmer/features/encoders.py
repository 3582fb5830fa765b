"""Pretrained BERT, DistilBERT, RoBERTa, XLM-R and MPNet encoders, by name or from a folder."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.features import hub, tokenization
from jaxmer.features.batches import Arrays, pad
from jaxmer.models import bert

Languages = Literal["english", "multilingual", "other"]

WEIGHTS = hub.WEIGHTS
FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "vocab.txt", WEIGHTS)
_DENSE = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attended": "attention.output.dense",
    "up": "intermediate.dense",
    "down": "output.dense",
}
_FAMILIES = {"bert": 0, "distilbert": 0, "roberta": 2, "xlm-roberta": 2, "mpnet": 2}
"""Each `model_type` that can be read, and the number of a text's first position in it."""

_SETTINGS = {  # BERT's names for DistilBERT's settings.
    "dim": "hidden_size",
    "hidden_dim": "intermediate_size",
    "activation": "hidden_act",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
}
_RENAMED = {  # BERT's names for parts of the names of other checkpoints' weights.
    r"^(bert|distilbert|roberta|mpnet)\.": "",
    r"^transformer": "encoder",
    r"\b(q_lin|attn\.q)\b": "self.query",
    r"\b(k_lin|attn\.k)\b": "self.key",
    r"\b(v_lin|attn\.v)\b": "self.value",
    r"\b(out_lin|attn\.o|ffn\.lin2)\b": "output.dense",
    r"ffn\.lin1": "intermediate.dense",
    r"sa_layer_norm|attention\.LayerNorm": "attention.output.LayerNorm",
    r"output_layer_norm": "output.LayerNorm",
    r"gamma$": "weight",
    r"beta$": "bias",
}
_MULTILINGUAL_PIECES = 100_000  # English vocabularies have 30,000 to 50,000.
_COMMON_ENGLISH = "because they would never know which people thought about something through"


def locate(name: str) -> Path:
    """Returns the folder of an encoder, given a folder or a name on the Hugging Face Hub.

    A named model's config.json is read first, so that no weights are downloaded in vain.
    """
    needs = [["config.json"], ["tokenizer.json", "vocab.txt"]]
    return hub.locate(name, FILES, needs, check=lambda folder: _read_config(folder, name))


def _read_config(folder: Path, name: str | Path) -> dict[str, Any]:
    """Returns the settings under BERT's names, or refuses a network that `bert.Bert` is not."""
    config = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}
    config |= {_SETTINGS.get(k, k): v for k, v in storage.read_json(folder / "config.json").items()}
    kind = [config[key] for key in ("model_type", "hidden_act", "position_embedding_type")]
    if config.get("is_decoder"):
        kind.append("decoder")
    if kind[0] not in _FAMILIES or kind[1:] != ["gelu", "absolute"] or "hidden_size" not in config:
        raise FileError(
            name,
            "not a BERT, DistilBERT, RoBERTa, XLM-R or MPNet encoder",
            f"its config.json says {', '.join(map(str, kind))}",
        )
    return config


def _bert_name(name: str) -> str:
    for theirs, ours in _RENAMED.items():
        name = re.sub(theirs, ours, name)
    return name


@dataclasses.dataclass(frozen=True)
class Encoder:
    """A folder with an encoder's config.json, tokenizer and weights."""

    folder: Path

    @functools.cached_property
    def _config(self) -> dict[str, Any]:
        return _read_config(self.folder, self.folder)

    def options(self, *, drop_layers: int = 0, dtype: str = "float32") -> bert.Options:
        """Returns the network's shape, less its last `drop_layers` layers."""
        config = self._config
        positions = config["max_position_embeddings"] - _FAMILIES[config["model_type"]]
        return bert.Options(
            width=config["hidden_size"],
            layers=config["num_hidden_layers"] - drop_layers,
            heads=config["num_attention_heads"],
            intermediate=config["intermediate_size"],
            positions=positions,
            window=positions,
            epsilon=config.get("layer_norm_eps", 1e-12),
            dtype=dtype,
            relative_buckets=config.get("relative_attention_num_buckets", 0),
        )

    @functools.cached_property
    def languages(self) -> Languages:
        """What it reads, judged by its vocabulary, since a checkpoint does not say.

        A vocabulary of ordinary size is English if it has common English words whole, and
        otherwise belongs to some other language.
        """
        if self._config.get("vocab_size", 0) >= _MULTILINGUAL_PIECES:
            return "multilingual"
        pieces = self.tokenizer.encode(_COMMON_ENGLISH, add_special_tokens=False)
        return "english" if len(pieces) == len(_COMMON_ENGLISH.split()) else "other"

    @functools.cached_property
    def tokenizer(self) -> tokenization.Tokenizer:
        """It lowers the case itself if the model is uncased, so give it text as written."""
        try:
            if (self.folder / "tokenizer.json").exists():
                return tokenization.load(self.folder / "tokenizer.json")
            settings = self.folder / "tokenizer_config.json"
            lower = not settings.exists() or storage.read_json(settings).get("do_lower_case", True)
            with (self.folder / "vocab.txt").open(encoding="utf-8", newline="\n") as lines:
                return tokenization.wordpiece(map(str.rstrip, lines), lower)
        except Exception as error:  # The library raises nothing narrower.
            raise FileError(self.folder, "no readable tokenizer.json or vocab.txt") from error

    @functools.cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for name in FILES:
            if (self.folder / name).exists():
                with (self.folder / name).open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def weights(self, options: bert.Options) -> tuple[dict[str, Any], np.ndarray]:
        """The parameters of `bert.Bert`, and the table of word pieces."""
        try:
            stored = {
                _bert_name(name): value.astype(np.float32, copy=False)
                for name, value in safetensors.numpy.load_file(self.folder / WEIGHTS).items()
            }

            def norm(name: str) -> dict[str, np.ndarray]:
                return {
                    "scale": stored[f"{name}.LayerNorm.weight"],
                    "bias": stored[f"{name}.LayerNorm.bias"],
                }

            none = np.zeros((1, options.width), np.float32)  # DistilBERT and MPNet have none.
            first = _FAMILIES[self._config["model_type"]]
            params = {
                "positions": stored["embeddings.position_embeddings.weight"][first:],
                "segment": stored.get("embeddings.token_type_embeddings.weight", none)[0],
                "norm": norm("embeddings"),
            }
            if options.relative_buckets:
                params["relative"] = stored["encoder.relative_attention_bias.weight"]
            for index in range(options.layers):
                at = f"encoder.layer.{index}"
                params[f"layer_{index}"] = {
                    "attention_norm": norm(f"{at}.attention.output"),
                    "output_norm": norm(f"{at}.output"),
                    **{
                        f"{ours}_kernel": stored[f"{at}.{theirs}.weight"].T
                        for ours, theirs in _DENSE.items()
                    },
                    **{
                        f"{ours}_bias": stored[f"{at}.{theirs}.bias"]
                        for ours, theirs in _DENSE.items()
                    },
                }
            return params, stored["embeddings.word_embeddings.weight"]
        except (OSError, KeyError, safetensors.SafetensorError) as error:
            detail = "pickled weights (.bin) are never loaded"
            raise FileError(
                self.folder / WEIGHTS, "missing, or not this encoder's weights", detail
            ) from error


def first_windows(
    tokenizer: tokenization.Tokenizer, texts: Sequence[str], window: int
) -> list[np.ndarray]:
    """Returns the numbers of each text's pieces with its two marks, cut off to fit `window`."""
    encoded = (encoding.ids for encoding in tokenizer.encode_batch(list(texts)))
    return [np.array([*ids[:-1][: window - 1], ids[-1]], np.int32) for ids in encoded]


class PieceInputs:
    """Texts as `bert.Bert` takes them. A long text becomes several windows, each with its marks."""

    def __init__(self, encoder: Encoder, texts: Sequence[str], window: int) -> None:
        self._window = window
        first, last = encoder.tokenizer.encode("").ids
        self.texts = []
        for encoding in encoder.tokenizer.encode_batch(list(texts), add_special_tokens=False):
            ids = encoding.ids
            starts = range(0, len(ids) or 1, window - 2)
            self.texts.append(
                np.array(
                    [i for s in starts for i in (first, *ids[s : s + window - 2], last)], np.int32
                )
            )
        self.counts = np.array([len(text) for text in self.texts])
        self.lengths = np.where(
            self.counts > window, -(-self.counts // window) * window, self.counts
        )

    def collate(self, examples: np.ndarray, length: int) -> Arrays:
        padded, mask = pad([self.texts[i] for i in examples], length)
        rows, pieces = np.unique(padded, return_inverse=True)
        return {"rows": rows, "pieces": pieces, "mask": mask}
