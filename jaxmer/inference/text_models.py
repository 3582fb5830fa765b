"""The text models by name: each one's module and inputs, and its exported form."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np
import scipy.special

from jaxmer import storage
from jaxmer.datasets import tokens
from jaxmer.features import encoders
from jaxmer.features.batches import Batches, Inputs
from jaxmer.features.elmo import CharacterInputs
from jaxmer.features.frozen import FrozenInputs
from jaxmer.features.subwords import Lexicon, SubwordInputs, looked_up
from jaxmer.inference import exports, vectors
from jaxmer.models import bert, elmo, text
from jaxmer.training import supervised

RNNS = {
    "gru": ("gru", False),
    "bigru": ("gru", True),
    "lstm": ("lstm", False),
    "bilstm": ("lstm", True),
    "no_lyrics_step": ("lstm", True),
}
SUBWORD_MODELS = (*RNNS, "average")
ELMO_MODELS = ("elmo_dense", "elmo_lstm")
ENCODER_MODELS = ("bert", "contextual", "finetune")
MODELS = (*SUBWORD_MODELS, *ELMO_MODELS, *ENCODER_MODELS)
LEXICON, ELMO_OPTIONS = "lexicon.json", "elmo.json"


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """All but the weights. `folder` holds the lexicon or ELMo's options, if the model has them."""

    name: str
    folder: storage.Place
    outputs: Sequence[str]
    hidden: int
    dropout: float
    encoder: str = ""  # A name on the Hub, or a folder.
    dtype: str = "float32"
    scaling: Sequence[Sequence[float]] = ()  # For regression, the targets' means and deviations.

    @functools.cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon(**storage.read_json(self.folder / LEXICON))

    def elmo_options(self) -> elmo.Options:
        stored = storage.read_json(self.folder / ELMO_OPTIONS)
        return elmo.Options(**stored | {"filters": tuple(map(tuple, stored["filters"]))})

    def open_encoder(self) -> tuple[encoders.Encoder, bert.Options]:
        """The paper's BERT row reads the second-to-last layer."""
        encoder = encoders.Encoder(encoders.locate(self.encoder))
        return encoder, encoder.options(drop_layers=int(self.name == "bert"), dtype=self.dtype)

    def module(self) -> nn.Module:
        count, hidden, dropout = len(self.outputs), self.hidden, self.dropout
        if self.name in RNNS:
            return text.TextModel(
                text.Subwords(), text.AttentionHead(count, *RNNS[self.name], hidden, dropout)
            )
        match self.name:
            case "average":
                return text.TextModel(
                    text.Subwords(whole_text=True), text.DenseHead(count, 0, dropout)
                )
            case "elmo_dense":
                head = text.DenseHead(count, hidden, dropout, sigmoid=not self.scaling)
                return text.TextModel(elmo.Elmo(self.elmo_options()), head)
            case "elmo_lstm":
                return text.TextModel(
                    elmo.Elmo(self.elmo_options()), text.LstmHead(count, hidden, dropout)
                )
            case "bert":
                return text.TextModel(text.Given(), text.DenseHead(count, hidden, dropout))
            case "contextual":
                return text.TextModel(
                    text.Given(), text.AttentionHead(count, "lstm", True, hidden, dropout)
                )
        return text.TextModel(bert.Bert(self.open_encoder()[1]), text.DenseHead(count, 0, dropout))

    def inputs(self, texts: Sequence[str], *, cache: bool = True) -> Inputs:
        """`texts` have been through `tokens.clean`."""
        if self.name in SUBWORD_MODELS:
            return SubwordInputs(self.lexicon, list(map(tokens.words, texts)))
        if self.name in ELMO_MODELS:
            return CharacterInputs(self.elmo_options(), list(map(tokens.words, texts)))
        encoder, options = self.open_encoder()
        if self.name == "finetune":
            return encoders.PieceInputs(encoder, texts, options.window)
        return FrozenInputs(encoder, options, texts, pooled=self.name == "bert", cache=cache)

    def interpret(self, logits: np.ndarray) -> np.ndarray:
        """Probabilities; or for regression, values on the labels' own scale."""
        logits = logits.astype(np.float64)
        if self.scaling:
            return np.asarray(self.scaling[0] + logits * self.scaling[1])
        return np.asarray(scipy.special.softmax(logits, axis=1))


@dataclasses.dataclass(frozen=True)
class TrainedModel:
    blueprint: Blueprint
    variables: supervised.Variables

    def logits(self, texts: Sequence[str]) -> np.ndarray:
        """A recurrent model meets only a few shapes, so that it compiles once for any texts."""
        blueprint, cleaned = self.blueprint, list(map(tokens.clean, texts))
        model: Any = blueprint.module()
        variables, rows = dict(self.variables), np.arange(len(texts))
        if blueprint.name in RNNS:
            words = list(map(tokens.words, cleaned))
            inputs = looked_up(blueprint.lexicon, variables.pop("table"), words)
            model, batches = (
                model.clone(embedder=text.Given()),
                Batches(inputs, rows, 32, buckets=0),
            )
        else:
            size = min(32, len(texts))
            batches = Batches(blueprint.inputs(cleaned, cache=False), rows, size, buckets=2)
        return supervised.predict(model, variables, batches)[0]["logits"]

    def predict(self, texts: Sequence[str]) -> list[dict[str, float]]:
        """For each text, each class's probability, or its valence and arousal."""
        rows = self.blueprint.interpret(self.logits(texts)).tolist() if texts else []
        return [dict(zip(self.blueprint.outputs, row, strict=True)) for row in rows]

    def save_small(self, folder: storage.Place) -> "TrainedModel":
        """Writes a recurrent model with a row for each known word and none for n-grams, in bytes.

        Returns it as it will load. `describe` completes the export.
        """
        lexicon = self.blueprint.lexicon
        exports.begin(folder)
        table = lexicon.vectors(lexicon.words, self.variables["table"])
        exports.write_weights(folder, self.variables | {"table": table}, small=True)
        storage.write_json(folder / LEXICON, dataclasses.asdict(Lexicon(lexicon.words, [], 0)))
        local = storage.local(folder)
        return TrainedModel(
            dataclasses.replace(self.blueprint, folder=local), exports.read_weights(local)
        )

    def save(self, folder: storage.Place, about: Mapping[str, Any], card: str) -> None:
        """Writes the weights and all else that `load` needs, a frozen encoder included."""
        blueprint = self.blueprint
        exports.begin(folder)
        exports.write_weights(folder, self.variables)
        if blueprint.name in ENCODER_MODELS:
            source = encoders.locate(blueprint.encoder)
            unused = encoders.WEIGHTS if blueprint.name == "finetune" else ""
            for name in encoders.FILES:
                if name != unused and (source / name).exists():
                    storage.write_bytes(folder / "encoder" / name, (source / name).read_bytes())
        else:
            name = ELMO_OPTIONS if blueprint.name in ELMO_MODELS else LEXICON
            storage.write_bytes(folder / name, (blueprint.folder / name).read_bytes())
        if blueprint.name in SUBWORD_MODELS:
            lexicon = blueprint.lexicon
            words = vectors.Vectors(
                lexicon.words, lexicon.vectors(lexicon.words, self.variables["table"])
            )
            words.write_text(folder / "words.vec")
        self.describe(folder, about, card)

    def describe(self, folder: storage.Place, about: Mapping[str, Any], card: str) -> None:
        fields = dataclasses.asdict(self.blueprint)
        del fields["folder"], fields["encoder"]
        exports.finish(folder, {**about, "model": "text", "blueprint": fields}, card)


def load(folder: Path) -> TrainedModel:
    fields = exports.read(folder, "text")["blueprint"]
    blueprint = Blueprint(folder=folder, encoder=str((folder / "encoder").resolve()), **fields)
    return TrainedModel(blueprint, exports.read_weights(folder))
