"""A trained text model: its predictions, its pure function, and its exported form."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from jaxmer import storage
from jaxmer.datasets import tokens
from jaxmer.errors import JaxmerError
from jaxmer.features import subwords
from jaxmer.features.batches import WHOLE, Batches, Inputs
from jaxmer.inference import exports, vectors
from jaxmer.inference.moods import Rows
from jaxmer.metrics.predictions import Target
from jaxmer.models import registry, text
from jaxmer.readers import arguments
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
        if self.spec.encoder and encoder_models.encoder(self.setup).multilingual:
            return None
        return self.learned_languages

    @functools.cached_property
    def module(self) -> nn.Module:
        return self.spec.module(self.setup)

    def predict(self, texts: str | Iterable[str]) -> Rows:
        """Scores texts.

        Args:
            texts: One text, or a list, array or pandas Series of them.

        Returns:
            For each text, the probability of each class or label, or its valence and arousal.

        Raises:
            JaxmerError: Something given is not text, or has over 100,000 characters.
        """
        return Rows.of(self.target.names, self.objective.interpret(self.logits(texts)))

    def logits(self, texts: str | Iterable[str], *, embedding: bool = False) -> np.ndarray:
        """The logits `[texts, outputs]`; with `embedding`, `[texts, outputs + width]`."""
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
        return supervised.predict(module, variables, batches, embedding=embedding)[0]["logits"]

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

    def _prepared(self, texts: str | Iterable[str]) -> list[str]:
        prepared = []
        for number, each in enumerate(arguments.texts(texts)):
            if len(each) > _MAX_CHARACTERS:
                raise JaxmerError(f"text {number} has over {_MAX_CHARACTERS:,} characters")
            prepared.append(tokens.tidy(each) if self.cased else tokens.clean(each))
        return prepared

    def _inputs(self, texts: Sequence[str]) -> Inputs:
        return self.spec.inputs(self.setup, texts)  # type: ignore[misc]

    def save(
        self, folder: storage.Place, about: Mapping[str, Any], card: str, *, small: bool = False
    ) -> None:
        """Writes the weights and all else that `load` needs, a frozen encoder included.

        If `small`, large weights are stored in int8, and a table has no rows for n-grams.
        """
        spec, variables = self.spec, self.variables
        exports.begin(folder)
        if spec.encoder:
            has_weights = spec.fine_tunes or "frozen" in variables
            for file in encoder_models.encoder(self.setup).files:
                if not (has_weights and file.name == exports.WEIGHTS):
                    storage.write_bytes(folder / "encoder" / file.name, file.read_bytes())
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
        }
        exports.finish(folder, {**about, **record}, card)


def load(folder: Path) -> TrainedTextModel:
    """Reads an export of the lyrics job. A model from outside jaxmer must be registered already."""
    record = exports.read(folder, "text")
    with exports.reading(folder):
        spec = registry.get(record["name"], "text", record["defined_in"])
        objective = objectives.from_json(record["objective"])
        names, kind = objective.target.names, objective.target.kind
        encoder = str((folder / "encoder").resolve())
        setup = registry.Setup(names, ConfigDict(record["options"]), folder, kind, encoder)
        variables = exports.read_weights(folder)
        return TrainedTextModel(
            spec, setup, objective, variables, record["cased"], record["languages"]
        )
