"""Text models on a pretrained Transformer encoder, frozen, fine-tuned or adapted by LoRA."""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import numpy as np

from jaxmer.datasets import tokens
from jaxmer.features.batches import VectorInputs
from jaxmer.features.encoders import TextEncoder, TokenInputs
from jaxmer.models import bert, text
from jaxmer.models.registry import ModelSpec, Setup, register_model


@functools.lru_cache(maxsize=2)
def encoder(setup: Setup, layer: int = -1) -> TextEncoder:
    """The encoder that the model reads, up to `layer`."""
    return TextEncoder(setup.encoder, (layer,), dtype=setup.options.encoder_dtype)


def frozen_inputs(setup: Setup, texts: Sequence[str]) -> VectorInputs:
    """The frozen encoder's vector of each token, for the embedder `text.Given`."""
    ids = encoder(setup).tokenize(texts)
    features = encoder(setup).encode_ids(ids, pooled=False, cache=setup.cache)
    return VectorInputs.in_order(features, list(map(len, ids)))


def _mean_inputs(setup: Setup, texts: Sequence[str]) -> VectorInputs:
    """The paper's BERT row reads the mean of the second-to-last layer."""
    features = encoder(setup, -2).encode(texts, cache=setup.cache)
    return VectorInputs.in_order(features, [1] * len(texts))


def passage_features(setup: Setup, texts: Sequence[str]) -> np.ndarray:
    """Returns `[texts, width]`: the mean of the unit vectors of each text's `tokens.passages`."""
    passages = [tokens.passages(each) or [""] for each in texts]
    return encoder(setup).encode_passages(passages, normalise=True, cache=setup.cache)


def _passage_inputs(setup: Setup, texts: Sequence[str]) -> VectorInputs:
    return VectorInputs.in_order(passage_features(setup, texts), [1] * len(texts))


def _token_inputs(setup: Setup, texts: Sequence[str]) -> TokenInputs:
    return TokenInputs(encoder(setup), texts)


def _dense(setup: Setup) -> text.TextModel:
    head = text.DenseHead(len(setup.outputs), setup.options.hidden, setup.options.dropout)
    return text.TextModel(text.Given(), head)


def _bilstm(setup: Setup) -> text.TextModel:
    hidden, dropout = setup.options.hidden, setup.options.dropout
    head = text.AttentionHead(len(setup.outputs), "lstm", True, hidden, dropout)
    return text.TextModel(text.Given(), head)


def _linear(setup: Setup, embedder: nn.Module) -> text.TextModel:
    return text.TextModel(embedder, text.DenseHead(len(setup.outputs), 0, setup.options.dropout))


def _published_weights(setup: Setup) -> dict[str, Any]:
    params, table = encoder(setup).read_weights()
    return {"params": {"embedder": params}, "table": table}


def _lora(setup: Setup) -> text.TextModel:
    rank, layers = setup.options.lora_rank, setup.options.lora_layers
    return _linear(setup, bert.Lora(encoder(setup).options, rank, layers))


def _frozen_weights(setup: Setup) -> dict[str, Any]:
    params, table = encoder(setup).read_weights()
    return {"frozen": {"embedder": {"weights": {"params": params, "table": table}}}}


register_model(
    ModelSpec("lora", "$encoder + LoRA", _lora, _token_inputs, _frozen_weights, encoder="small")
)
register_model(ModelSpec("bert", "$encoder + dense", _dense, _mean_inputs, encoder="large"))
register_model(
    ModelSpec("contextual", "$encoder + BiLSTM", _bilstm, frozen_inputs, encoder="small")
)
register_model(
    ModelSpec(
        "finetune",
        "$encoder, fine-tuned",
        lambda setup: _linear(setup, bert.Bert(encoder(setup).options)),
        _token_inputs,
        _published_weights,
        encoder="small",
        fine_tunes=True,
    )
)
register_model(
    ModelSpec(
        "passages",
        "$encoder on passages",
        lambda setup: _linear(setup, text.Given()),
        _passage_inputs,
        encoder="small",
    )
)
