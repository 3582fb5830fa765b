"""Reads Hugging Face checkpoints of wav2vec 2.0 as `wav2vec2.Wav2Vec2`."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.features import bert_checkpoints, hub
from jaxmer.models import bert, wav2vec2

MODEL = "facebook/wav2vec2-base-960h"

_FILES = ("config.json", "preprocessor_config.json", "vocab.json", hub.WEIGHTS)
_RENAMED = {  # BERT's names for the transformer's weights, and one name for each other weight.
    r"^wav2vec2\.": "",
    r"(?<=\.)layers\.(\d+)\.layer_norm": r"layers.\1.attention.output.LayerNorm",
    r"\.layers\.": ".layer.",
    r"q_proj": "self.query",
    r"k_proj": "self.key",
    r"v_proj": "self.value",
    r"out_proj|feed_forward\.output_dense": "output.dense",
    r"feed_forward\.intermediate_dense": "intermediate.dense",
    r"final_layer_norm": "output.LayerNorm",
    r"layer_norm": "LayerNorm",
    r"parametrizations\.weight\.original0": "weight_g",
    r"parametrizations\.weight\.original1": "weight_v",
}
_SUPPORTED = {
    "model_type": "wav2vec2",
    "hidden_act": "gelu",
    "feat_extract_activation": "gelu",
    "add_adapter": False,
    "adapter_attn_dim": None,
}


def locate(name: str) -> Path:
    """Returns the folder of a model, given a folder or a name on the Hugging Face Hub."""
    needs = [["config.json"], ["vocab.json"]]
    return hub.locate(name, _FILES, needs, check=lambda folder: read_options(folder, name=name))


def read_options(folder: Path, dtype: str = "float32", name: str = "") -> wav2vec2.Options:
    """Returns the network's shape, or refuses a network that `wav2vec2.Wav2Vec2` is not."""
    config, inputs = storage.read_json(folder / "config.json"), folder / "preprocessor_config.json"
    refusal = "not a wav2vec 2.0 model that jaxmer reads"
    try:
        config = (storage.read_json(inputs) if inputs.exists() else {}) | config
        for key, value in (_SUPPORTED | {"sampling_rate": wav2vec2.RATE}).items():
            if config.get(key, value) != value:
                raise FileError(name or folder, refusal, f"its {key} is {config[key]}")
        transformer = bert.Options(
            width=config["hidden_size"],
            layers=config["num_hidden_layers"],
            heads=config["num_attention_heads"],
            intermediate=config["intermediate_size"],
            positions=config["num_conv_pos_embeddings"],
            window=0,
            epsilon=config["layer_norm_eps"],
            dtype=dtype,
        )
        shapes = zip(config["conv_dim"], config["conv_kernel"], config["conv_stride"], strict=True)
        return wav2vec2.Options(
            transformer,
            convolutions=tuple(shapes),
            position_groups=config["num_conv_pos_embedding_groups"],
            tokens=config["vocab_size"],
            group_norm=config["feat_extract_norm"] == "group",
            pre_norm=config["do_stable_layer_norm"],
            standardise=config.get("do_normalize", True),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise FileError(name or folder, refusal, f"in its config.json, {error!r}") from error


def read_vocabulary(folder: Path) -> tuple[dict[str, int], int]:
    """Returns the ids of the tokens that are one character, in lower case, and the blank's id."""
    config, ids = (storage.read_json(folder / name) for name in ("config.json", "vocab.json"))
    known = range(config["vocab_size"])
    if not isinstance(ids, dict) or not any(len(t) == 1 and ids[t] in known for t in ids):
        raise FileError(folder / "vocab.json", "not a vocabulary of characters")
    characters = {token.lower(): at for token, at in ids.items() if len(token) == 1 and at in known}
    return characters, config.get("pad_token_id") or 0


def read_weights(folder: Path, options: wav2vec2.Options, *, head: bool = True) -> dict[str, Any]:
    """Returns the parameters of `wav2vec2.Wav2Vec2(options)`; with `head`, its CTC head's too."""
    with bert_checkpoints.opened_weights(folder, _RENAMED) as stored:

        def dense(name: str) -> dict[str, np.ndarray]:
            weight = stored[f"{name}.weight"]  # [out, in] or [out, in, taps]
            bias = stored.get(f"{name}.bias", np.zeros(len(weight), np.float32))
            return {"kernel": weight.T.reshape(-1, len(weight)), "bias": bias}

        at = "encoder.pos_conv_embed.conv"
        direction = stored[f"{at}.weight_v"]  # Weight normalisation gives each tap a length.
        weight = direction * stored[f"{at}.weight_g"] / np.sqrt((direction**2).sum((0, 1)))
        kernel = weight.reshape(options.position_groups, -1, *weight.shape[1:]).swapaxes(1, 3)
        params = {
            "projection_norm": bert_checkpoints.norm_params(stored, "feature_projection"),
            "projection": dense("feature_projection.projection"),
            "positions": {"kernel": kernel, "bias": stored[f"{at}.bias"]},
            "norm": bert_checkpoints.norm_params(stored, "encoder"),
            **bert_checkpoints.layer_params(stored, options.transformer.layers),
        }
        params["convolutions"] = {}
        for index in range(len(options.convolutions)):
            at = f"feature_extractor.conv_layers.{index}"
            layer = dense(f"{at}.conv")
            if index == 0 or not options.group_norm:
                layer |= {
                    f"norm_{k}": v for k, v in bert_checkpoints.norm_params(stored, at).items()
                }
            params["convolutions"] |= {f"{name}_{index}": array for name, array in layer.items()}
        return params | ({"head": dense("lm_head")} if head else {})
