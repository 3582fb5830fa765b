"""A dense layer on a frozen sentence encoder's mean over a text's passages."""

from collections.abc import Sequence

import numpy as np

from jaxmer.datasets import tokens
from jaxmer.features.batches import VectorInputs
from jaxmer.features.frozen import FrozenInputs
from jaxmer.models import text
from jaxmer.models.registry import ModelSpec, Setup, register_model
from jaxmer.zoo import encoder_models


def features(setup: Setup, texts: Sequence[str]) -> np.ndarray:
    """A row for each text: the mean of the unit vectors of its `tokens.passages`."""
    passages = [tokens.passages(each) or [""] for each in texts]
    encoder = encoder_models.encoder(setup)
    options = encoder.options(dtype=setup.options.encoder_dtype)
    flat = [passage for each in passages for passage in each]
    found = np.asarray(
        FrozenInputs(encoder, options, flat, pooled=True, cache=setup.cache).features
    )
    found = found / np.linalg.norm(found, axis=1, keepdims=True).clip(1e-9)
    ends = np.cumsum(list(map(len, passages)))
    return np.stack([rows.mean(0) for rows in np.split(found, ends[:-1])])


def _inputs(setup: Setup, texts: Sequence[str]) -> VectorInputs:
    return VectorInputs(features(setup, texts), list(np.arange(len(texts))[:, None]))


def _module(setup: Setup) -> text.TextModel:
    head = text.DenseHead(len(setup.outputs), 0, setup.options.dropout)
    return text.TextModel(text.Given(), head)


register_model(ModelSpec("passages", "$encoder on passages", _module, _inputs, encoder="small"))
