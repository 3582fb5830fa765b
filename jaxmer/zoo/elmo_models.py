"""Text models on ELMo (Parisi et al. 2019, section 4.1)."""

from collections.abc import Sequence

from jaxmer import storage
from jaxmer.datasets import tokens
from jaxmer.features.elmo import CharacterInputs
from jaxmer.models import elmo, text
from jaxmer.models.registry import ModelSpec, Setup, register_model

OPTIONS = "elmo.json"


def options(folder: storage.Place) -> elmo.Options:
    """The biLM's shape, as a workdir or an export stores it."""
    stored = storage.read_json(folder / OPTIONS)
    return elmo.Options(**stored | {"filters": tuple(map(tuple, stored["filters"]))})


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
