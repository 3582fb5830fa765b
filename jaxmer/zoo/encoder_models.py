"""Text models on a pretrained Transformer encoder, frozen or fine-tuned."""

import functools
from collections.abc import Sequence
from typing import Any

from jaxmer.features import encoders
from jaxmer.features.frozen import FrozenInputs
from jaxmer.models import bert, text
from jaxmer.models.registry import ModelSpec, Setup, register_model


@functools.lru_cache(maxsize=4)
def encoder(setup: Setup) -> encoders.Encoder:
    """The encoder that the model reads. One that is named is downloaded on first use."""
    return encoders.Encoder(encoders.locate(setup.encoder))


def _options(setup: Setup, drop_layers: int = 0) -> bert.Options:
    return encoder(setup).options(drop_layers=drop_layers, dtype=setup.options.encoder_dtype)


def frozen_inputs(setup: Setup, texts: Sequence[str]) -> FrozenInputs:
    """The frozen encoder's vector of each word piece, for the embedder `text.Given`."""
    return FrozenInputs(encoder(setup), _options(setup), texts, pooled=False, cache=setup.cache)


def _mean_inputs(setup: Setup, texts: Sequence[str]) -> FrozenInputs:
    """The paper's BERT row reads the mean of the second-to-last layer."""
    return FrozenInputs(encoder(setup), _options(setup, 1), texts, pooled=True, cache=setup.cache)


def _dense(setup: Setup) -> text.TextModel:
    head = text.DenseHead(len(setup.outputs), setup.options.hidden, setup.options.dropout)
    return text.TextModel(text.Given(), head)


def _bilstm(setup: Setup) -> text.TextModel:
    hidden, dropout = setup.options.hidden, setup.options.dropout
    head = text.AttentionHead(len(setup.outputs), "lstm", True, hidden, dropout)
    return text.TextModel(text.Given(), head)


def _whole(setup: Setup) -> text.TextModel:
    head = text.DenseHead(len(setup.outputs), 0, setup.options.dropout)
    return text.TextModel(bert.Bert(_options(setup)), head)


def _piece_inputs(setup: Setup, texts: Sequence[str]) -> encoders.PieceInputs:
    return encoders.PieceInputs(encoder(setup), texts, _options(setup).window)


def _published_weights(setup: Setup) -> dict[str, Any]:
    params, table = encoder(setup).weights(_options(setup))
    return {"params": {"embedder": params}, "table": table}


register_model(ModelSpec("bert", "$encoder + dense", _dense, _mean_inputs, encoder="large"))
register_model(
    ModelSpec("contextual", "$encoder + BiLSTM", _bilstm, frozen_inputs, encoder="small")
)
register_model(
    ModelSpec(
        "finetune",
        "$encoder, fine-tuned",
        _whole,
        _piece_inputs,
        _published_weights,
        encoder="small",
        fine_tunes=True,
    )
)
