"""Text models on fastText's subword vectors (Parisi et al. 2019, section 4.1)."""

import functools
from collections.abc import Sequence

from jaxmer import storage
from jaxmer.datasets import tokens
from jaxmer.features.subwords import Lexicon, SubwordInputs
from jaxmer.models import text
from jaxmer.models.registry import ModelSpec, Setup, register_model

LEXICON = "lexicon.json"


@functools.lru_cache(maxsize=4)
def lexicon(setup: Setup) -> Lexicon:
    """The words and n-grams that name the rows of the model's table."""
    return Lexicon(**storage.read_json(setup.folder / LEXICON))


def inputs(setup: Setup, texts: Sequence[str]) -> SubwordInputs:
    """The inputs of any model whose embedder is `text.Subwords`."""
    return SubwordInputs(lexicon(setup), list(map(tokens.words, texts)))


def _recurrent(cell: str, bidirectional: bool, setup: Setup) -> text.TextModel:
    hidden, dropout = setup.options.hidden, setup.options.dropout
    head = text.AttentionHead(len(setup.outputs), cell, bidirectional, hidden, dropout)
    return text.TextModel(text.Subwords(), head)


def _average(setup: Setup) -> text.TextModel:
    head = text.DenseHead(len(setup.outputs), 0, setup.options.dropout)
    return text.TextModel(text.Subwords(whole_text=True), head)


_bilstm = functools.partial(_recurrent, "lstm", True)
for _name, _title, _module in (
    ("gru", "$vectors + GRU", functools.partial(_recurrent, "gru", False)),
    ("bigru", "$vectors + BiGRU", functools.partial(_recurrent, "gru", True)),
    ("lstm", "$vectors + LSTM", functools.partial(_recurrent, "lstm", False)),
    ("bilstm", "$vectors + BiLSTM", _bilstm),
    ("average", "$vectors, averaged", _average),
):
    register_model(ModelSpec(_name, _title, _module, inputs, pretraining="lyrics2vec"))
register_model(
    ModelSpec(
        "no_lyrics_step",
        "$vectors + BiLSTM, no lyrics step",
        _bilstm,
        inputs,
        pretraining="subwords",
    )
)
