"""A trained text model: its predictions, its pure function, and its exported form."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import scipy.special
from jaxtyping import Array
from ml_collections import ConfigDict

from jaxmer import storage
from jaxmer.datasets import tokens
from jaxmer.errors import FileError, JaxmerError
from jaxmer.features import encoders, subwords
from jaxmer.features.batches import WHOLE, Batches, Inputs
from jaxmer.features.elmo import CharacterInputs
from jaxmer.features.frozen import FrozenInputs
from jaxmer.features.subwords import Lexicon, SubwordInputs, looked_up
from jaxmer.inference import exports, vectors
from jaxmer.metrics.predictions import Target
from jaxmer.models import bert, elmo, registry, text
from jaxmer.training import objectives, supervised
from jaxmer.zoo import elmo_models, encoder_models, subword_models

_BATCH = 32
_MAX_CHARACTERS = 100_000


@dataclasses.dataclass(frozen=True, eq=False)
class TrainedTextModel:
    """A text model with its weights, as `jaxmer.load_model` returns it.

    Attributes:
        spec: Its entry in the registry.
        setup: What its module is built from.
        objective: What its logits mean.
        variables: Its weights, as `apply` takes them.
        cased: Whether it learned from text with capitals. If not, it is given lower case.
        learned_languages: The codes of its training texts' languages, or None if unknown.
    """

    spec: registry.ModelSpec
    setup: registry.Setup
    objective: objectives.Objective
    variables: supervised.Variables
    cased: bool = False
    learned_languages: Sequence[str] | None = ("en",)

    @property
    def target(self) -> Target:
        """The kind of its outputs, and their names in the order of the logits."""
        return self.objective.target

    @property
    def languages(self) -> Sequence[str] | None:
        """The languages that it reads, or None for any, as with a multilingual encoder."""
        if self.spec.encoder and encoder_models.encoder(self.setup).languages == "multilingual":
            return None
        return self.learned_languages

    @functools.cached_property
    def module(self) -> nn.Module:
        return self.spec.module(self.setup)

    def predict(self, texts: str | Iterable[str]) -> list[dict[str, float]]:
        """Scores texts.

        Args:
            texts: One text, or a list, array or pandas Series of them.

        Returns:
            For each text, the probability of each class or label, or its valence and arousal.

        Raises:
            JaxmerError: Something given is not text, or has over 100,000 characters.
        """
        rows = self.objective.interpret(self.logits(texts)).tolist()
        return [dict(zip(self.target.names, row, strict=True)) for row in rows]

    def logits(self, texts: str | Iterable[str]) -> np.ndarray:
        """The logits `[texts, outputs]`, computed in batches."""
        prepared = self._prepared(texts)
        if not prepared:
            return np.zeros((0, len(self.target.names)), np.float32)
        module, variables, rows = self.module, dict(self.variables), np.arange(len(prepared))
        if isinstance(module, text.TextModel) and module.embedder == text.Subwords():
            # With its words looked up here, it meets few shapes, and compiles once for any texts.
            lexicon, words = subword_models.lexicon(self.setup), list(map(tokens.words, prepared))
            inputs = subwords.looked_up(lexicon, variables.pop("table"), words)
            module = module.clone(embedder=text.Given())
            batches = Batches(inputs, rows, _BATCH, buckets=0)
        else:
            batches = Batches(self._inputs(prepared), rows, min(_BATCH, len(rows)), buckets=2)
        return supervised.predict(module, variables, batches)[0]["logits"]

    def encode(self, texts: str | Iterable[str]) -> dict[str, np.ndarray]:
        """Turns texts into the inputs of `apply`: arrays whose first axis is the texts."""
        prepared = self._prepared(texts)
        if not prepared:
            raise JaxmerError("there is no text to encode")
        singles = Batches(self._inputs(prepared), np.arange(len(prepared)), 1, buckets=1)
        batches = sorted(singles, key=lambda batch: batch["examples"][0])
        return {
            name: np.stack([batch[name] if name in WHOLE else batch[name][0] for batch in batches])
            for name in batches[0]
            if name not in ("examples", "real")
        }

    def apply(self, variables: supervised.Variables, inputs: Mapping[str, Any]) -> Array:
        """The logits, as a pure function that `jax.jit`, `jax.grad` and `jax.vmap` take.

        Args:
            variables: `self.variables`, or a tree of the same shapes.
            inputs: What `encode` returns, or one text's row of each of its arrays.

        Returns:
            Logits `[texts, outputs]`, or `[outputs]` for one text's row. `objective.interpret`
            turns them into what `predict` gives.
        """
        if not isinstance(inputs, Mapping) or "mask" not in inputs:
            raise JaxmerError("apply takes the inputs that encode(texts) returns")
        if inputs["mask"].ndim > 1:
            return jax.vmap(self.apply, (None, 0))(variables, inputs)
        batch = {
            name: jax.numpy.asarray(array if name in WHOLE else array[None])
            for name, array in inputs.items()
        }
        return supervised.infer(self.module, variables, batch)["logits"][0]

    def _prepared(self, texts: Any) -> list[str]:
        if isinstance(texts, np.ndarray):
            texts = texts.tolist()
        if isinstance(texts, str):
            texts = [texts]
        is_table = isinstance(texts, Mapping) or getattr(texts, "ndim", 1) != 1
        if is_table or not isinstance(texts, Iterable) or isinstance(texts, bytes):
            raise JaxmerError(f"expected a text or a list of texts, not {type(texts).__name__}")
        prepared = []
        for number, each in enumerate(texts):
            if not isinstance(each, str):
                raise JaxmerError(f"item {number} is not text but {repr(each)[:60]}")
            if len(each) > _MAX_CHARACTERS:
                raise JaxmerError(f"text {number} has over {_MAX_CHARACTERS:,} characters")
            prepared.append(tokens.tidy(each) if self.cased else tokens.clean(each))
        return prepared

    def _inputs(self, texts: Sequence[str]) -> Inputs:
        inputs: Inputs = self.spec.inputs(self.setup, texts)  # type: ignore[misc]
        return inputs

    def save(
        self, folder: storage.Place, about: Mapping[str, Any], card: str, *, small: bool = False
    ) -> None:
        """Writes the weights and all else that `load` needs, a frozen encoder included.

        If `small`, large weights are stored as bytes, and a table has no rows for n-grams.
        """
        spec, variables = self.spec, self.variables
        exports.begin(folder)
        if spec.encoder:
            encoder = encoder_models.encoder(self.setup).folder
            for name in encoders.FILES:
                if (encoder / name).exists() and not (spec.fine_tunes and name == encoders.WEIGHTS):
                    storage.write_bytes(folder / "encoder" / name, (encoder / name).read_bytes())
        if spec.pretraining == "bilm":
            name = elmo_models.OPTIONS
            storage.write_bytes(folder / name, (self.setup.folder / name).read_bytes())
        elif spec.pretraining:
            lexicon = subword_models.lexicon(self.setup)
            table = lexicon.vectors(lexicon.words, variables["table"])
            if small:
                lexicon = subwords.Lexicon(lexicon.words, [], 0)
                variables = variables | {"table": table}
            else:
                vectors.Vectors(lexicon.words, table).write_text(folder / "words.vec")
            storage.write_json(folder / subword_models.LEXICON, dataclasses.asdict(lexicon))
        exports.write_weights(folder, variables, small=small)
        record = {
            "model": "text",
            "name": spec.name,
            "defined_in": spec.defined_in,
            "options": self.setup.options.to_dict(),
            "objective": objectives.to_json(self.objective),
            "cased": self.cased,
            "languages": self.languages,
            "english": list(self.languages or ()) == ["en"],  # TRANSITIONAL
        }
        exports.finish(folder, {**about, **record}, card)

    @property
    def blueprint(self) -> "Blueprint":  # TRANSITIONAL
        options, objective = self.setup.options, self.objective
        regression = isinstance(objective, objectives.Regression)
        return Blueprint(
            self.spec.name,
            self.setup.folder,
            list(self.target.names),
            options.hidden,
            options.dropout,
            self.setup.encoder,
            options.encoder_dtype,
            [objective.mean, objective.deviation] if regression else (),  # type: ignore[attr-defined]
        )


def _migrated(record: Mapping[str, Any]) -> dict[str, Any]:
    """Before format 3, a text model's settings were under `blueprint`."""
    old = record["blueprint"]
    scaling = dict(zip(("mean", "deviation"), old["scaling"], strict=False))
    target = {"kind": "regression" if scaling else "classes", "names": old["outputs"]}
    return {
        "name": old["name"],
        "defined_in": "",
        "options": {
            "hidden": old["hidden"],
            "dropout": old["dropout"],
            "encoder_dtype": old["dtype"],
        },
        "objective": {"target": target, **scaling},
        "cased": False,
        "languages": ["en"] if record.get("english", True) else None,
    }


def load(folder: Path) -> TrainedTextModel:
    """Reads an export of the lyrics job. A model from outside jaxmer must be registered already."""
    record = exports.read(folder, "text")
    try:
        record = _migrated(record) if "blueprint" in record else record
        spec = registry.get(record["name"], "text", record["defined_in"])
        objective = objectives.from_json(record["objective"])
        names, kind = objective.target.names, objective.target.kind
        encoder = str((folder / "encoder").resolve())
        setup = registry.Setup(names, ConfigDict(record["options"]), folder, kind, encoder)
        variables = exports.read_weights(folder)
        return TrainedTextModel(
            spec, setup, objective, variables, record["cased"], record["languages"]
        )
    except (KeyError, TypeError) as error:
        raise FileError(folder / "model.json", "damaged") from error


# TRANSITIONAL: all below.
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
