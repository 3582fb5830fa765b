"""Pretrained BERT and DistilBERT encoders, from a Hugging Face name or a folder."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import tokenizers

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.features import hub
from jaxmer.features.batches import Arrays, pad
from jaxmer.models import bert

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
_DISTILLED = {  # BERT's names for DistilBERT's settings and weights.
    **{"dim": "hidden_size", "hidden_dim": "intermediate_size", "activation": "hidden_act"},
    **{"n_layers": "num_hidden_layers", "n_heads": "num_attention_heads"},
    **{"q_lin": "self.query", "k_lin": "self.key", "v_lin": "self.value"},
    **{"out_lin": "output.dense", "ffn.lin1": "intermediate.dense", "ffn.lin2": "output.dense"},
    **{"sa_layer_norm": "attention.output.LayerNorm", "output_layer_norm": "output.LayerNorm"},
    "transformer": "encoder",
}
_PARTS = re.compile(r"\w+_lin|ffn\.lin\d|\w+_layer_norm|^transformer")


def locate(name: str) -> Path:
    return hub.locate(name, FILES, [["config.json"], ["tokenizer.json", "vocab.txt"]])


@dataclasses.dataclass(frozen=True)
class Encoder:
    folder: Path

    def options(self, *, drop_layers: int = 0, dtype: str = "float32") -> bert.Options:
        config = storage.read_json(self.folder / "config.json")
        if config.get("model_type") == "distilbert":
            config = {_DISTILLED.get(k, k): v for k, v in config.items()} | {"model_type": "bert"}
        kind = [
            config.get(key, usual)
            for key, usual in (
                ("model_type", "bert"),
                ("hidden_act", "gelu"),
                ("position_embedding_type", "absolute"),
            )
        ]
        if kind != ["bert", "gelu", "absolute"] or "hidden_size" not in config:
            raise FileError(
                self.folder,
                "not a BERT encoder",
                f"its config.json says {', '.join(map(str, kind))}",
            )
        positions = config["max_position_embeddings"]
        return bert.Options(
            width=config["hidden_size"],
            layers=config["num_hidden_layers"] - drop_layers,
            heads=config["num_attention_heads"],
            intermediate=config["intermediate_size"],
            positions=positions,
            window=positions,
            epsilon=config.get("layer_norm_eps", 1e-12),
            dtype=dtype,
        )

    @functools.cached_property
    def tokenizer(self) -> Any:
        try:
            if (self.folder / "tokenizer.json").exists():
                tokenizer: Any = tokenizers.Tokenizer.from_file(str(self.folder / "tokenizer.json"))
            else:
                settings = self.folder / "tokenizer_config.json"
                lower = not settings.exists() or storage.read_json(settings).get(
                    "do_lower_case", True
                )
                tokenizer = tokenizers.BertWordPieceTokenizer(
                    str(self.folder / "vocab.txt"), lowercase=lower
                )
        except Exception as error:  # The library raises nothing narrower.
            raise FileError(self.folder, "no readable tokenizer.json or vocab.txt") from error
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer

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
                _PARTS.sub(lambda part: _DISTILLED[part[0]], name.split("bert.")[-1])
                .replace(".gamma", ".weight")
                .replace(".beta", ".bias"): value.astype(np.float32)
                for name, value in safetensors.numpy.load_file(self.folder / WEIGHTS).items()
            }

            def norm(name: str) -> dict[str, np.ndarray]:
                return {
                    "scale": stored[f"{name}.LayerNorm.weight"],
                    "bias": stored[f"{name}.LayerNorm.bias"],
                }

            none = np.zeros((1, options.width), np.float32)  # DistilBERT has no segments.
            params = {
                "positions": stored["embeddings.position_embeddings.weight"],
                "segment": stored.get("embeddings.token_type_embeddings.weight", none)[0],
                "norm": norm("embeddings"),
            }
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
                self.folder / WEIGHTS, "missing, or not BERT's weights", detail
            ) from error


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
