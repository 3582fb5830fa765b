"""Reads Hugging Face checkpoints of BERT, DistilBERT, RoBERTa, XLM-R and MPNet as `bert.Bert`."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.features import hub
from jaxmer.models import bert

FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "vocab.txt", hub.WEIGHTS)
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


def locate(name: str) -> Path:
    """Returns the folder of an encoder, given a folder or a name on the Hugging Face Hub.

    A named model's config.json is read first, so that no weights are downloaded in vain.
    """
    needs = [["config.json"], ["tokenizer.json", "vocab.txt"]]
    return hub.locate(name, FILES, needs, check=lambda folder: read_config(folder, name))


def read_config(folder: Path, name: str = "") -> dict[str, Any]:
    """Returns the settings under BERT's names, or refuses a network that `bert.Bert` is not."""
    config = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}
    config |= {_SETTINGS.get(k, k): v for k, v in storage.read_json(folder / "config.json").items()}
    kind = [config[key] for key in ("model_type", "hidden_act", "position_embedding_type")]
    if config.get("is_decoder"):
        kind.append("decoder")
    if kind[0] not in _FAMILIES or kind[1:] != ["gelu", "absolute"] or "hidden_size" not in config:
        raise FileError(
            name or folder,
            "not a BERT, DistilBERT, RoBERTa, XLM-R or MPNet encoder",
            f"its config.json says {', '.join(map(str, kind))}",
        )
    return config


def read_options(folder: Path) -> bert.Options:
    """Returns the network's shape."""
    config = read_config(folder)
    positions = config["max_position_embeddings"] - _FAMILIES[config["model_type"]]
    return bert.Options(
        width=config["hidden_size"],
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        intermediate=config["intermediate_size"],
        positions=positions,
        window=positions,
        epsilon=config.get("layer_norm_eps", 1e-12),
        relative_buckets=config.get("relative_attention_num_buckets", 0),
    )


def read_tokenizer(folder: Path) -> hub.Tokenizer:
    """Returns the tokenizer of tokenizer.json, or else of vocab.txt."""
    try:
        if (folder / "tokenizer.json").exists():
            return hub.read_tokenizer(folder / "tokenizer.json")
        settings = folder / "tokenizer_config.json"
        lower = not settings.exists() or storage.read_json(settings).get("do_lower_case", True)
        with (folder / "vocab.txt").open(encoding="utf-8", newline="\n") as lines:
            return hub.wordpiece(map(str.rstrip, lines), lower)
    except Exception as error:  # The library raises nothing narrower.
        raise FileError(folder, "no readable tokenizer.json or vocab.txt") from error


@contextlib.contextmanager
def opened_weights(
    folder: Path, renamed: Mapping[str, str] = _RENAMED
) -> Iterator[dict[str, np.ndarray]]:
    """Gives a checkpoint's arrays in float32. To ask for one that it lacks is a `FileError`.

    Args:
        folder: The checkpoint.
        renamed: Patterns to replace in each array's name, in order.
    """
    path, stored = hub.weights_file(folder), {}
    # A mapped file would be in memory beside its copy.
    for name, value in safetensors.numpy.load_file(path, backend="pread").items():
        for theirs, ours in renamed.items():
            name = re.sub(theirs, ours, name)
        stored[name] = value.astype(np.float32, copy=False)
    try:
        yield stored
    except KeyError as error:
        raise FileError(path, "not this encoder's weights", f"it lacks {error}") from error


def norm_params(stored: Mapping[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    """Returns the parameters of the layer norm of the block with this name."""
    return {"scale": stored[f"{name}.LayerNorm.weight"], "bias": stored[f"{name}.LayerNorm.bias"]}


def layer_params(stored: Mapping[str, np.ndarray], layers: int) -> dict[str, Any]:
    """Returns the parameters of each `bert.Layer` by its name, from arrays under BERT's names."""
    params = {}
    for index in range(layers):
        at = f"encoder.layer.{index}"
        layer: dict[str, Any] = {
            "attention_norm": norm_params(stored, f"{at}.attention.output"),
            "output_norm": norm_params(stored, f"{at}.output"),
        }
        for ours, theirs in _DENSE.items():
            layer[f"{ours}_kernel"] = stored[f"{at}.{theirs}.weight"].T
            layer[f"{ours}_bias"] = stored[f"{at}.{theirs}.bias"]
        params[f"layer_{index}"] = layer
    return params


def read_weights(folder: Path, options: bert.Options) -> tuple[dict[str, Any], np.ndarray]:
    """Returns the parameters of `bert.Bert(options)`, and the token embedding table."""
    with opened_weights(folder) as stored:
        none = np.zeros((1, options.width), np.float32)  # DistilBERT and MPNet have none.
        first = _FAMILIES[read_config(folder)["model_type"]]
        params = {
            "positions": stored["embeddings.position_embeddings.weight"][first:],
            "segment": stored.get("embeddings.token_type_embeddings.weight", none)[0],
            "norm": norm_params(stored, "embeddings"),
            **layer_params(stored, options.layers),
        }
        if options.relative_buckets:
            params["relative"] = stored["encoder.relative_attention_bias.weight"]
        return params, stored["embeddings.word_embeddings.weight"]
