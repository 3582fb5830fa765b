"""A registered text model, set up for one run of the lyrics job."""

import dataclasses
import functools
import string
from pathlib import Path
from typing import TypeAlias

import flax.linen as nn
from ml_collections import ConfigDict

from jaxmer import settings, zoo  # noqa: F401  (The zoo registers its models.)
from jaxmer.datasets.dataset import Dataset
from jaxmer.experiments import runner
from jaxmer.features.batches import Batches, Inputs
from jaxmer.models import registry
from jaxmer.training import objectives

LyricsRun: TypeAlias = runner.Run[Dataset]


@dataclasses.dataclass(frozen=True)
class Candidate:
    """One of the models that a run trains and compares."""

    run: LyricsRun
    spec: registry.ModelSpec

    @functools.cached_property
    def setup(self) -> registry.Setup:
        config, target = self.run.config, self.run.data.target
        options = ConfigDict(config.model.to_dict() | {"encoder_dtype": config.encoder.dtype})
        encoder = config.encoder[self.spec.encoder] if self.spec.encoder else ""
        folder = self.run.workdir.path
        return registry.Setup(target.names, options, folder, target.kind, encoder, cache=True)

    @functools.cached_property
    def module(self) -> nn.Module:
        return self.spec.module(self.setup)

    def objective(self, name: str = "") -> objectives.Objective:
        """The target's usual objective, which interprets the logits, or a named one to train by."""
        dataset, options = self.run.data, self.run.config.train
        return objectives.fit(
            dataset.target,
            dataset.labels[dataset.rows("train")],
            balance=options.class_weights,
            name=name,
        )

    @property
    def title(self) -> str:
        """Its name in reports, which says what it started from."""
        start, elmo = self.run.config.vectors.start, self.run.config.elmo.weights
        vectors = "own text" if start == "own" else Path(start.rpartition("#")[2]).name
        return string.Template(self.spec.title).safe_substitute(
            vectors=f"fastText ({vectors})",
            elmo=f"ELMo ({Path(elmo).stem if elmo else 'small, own text'})",
            encoder=Path(self.setup.encoder).name,
        )

    def inputs(self) -> Inputs:
        """Every segment of the run, as this model takes it."""
        texts = self.run.data.column("text").tolist()
        inputs: Inputs = self.spec.inputs(self.setup, texts)  # type: ignore[misc]
        return inputs

    def batches(self, inputs: Inputs, part: str) -> Batches:
        options, rows = self.run.config.train, self.run.data.rows(part)
        buckets = options.buckets if part == "train" else min(options.buckets, 2)
        return Batches(inputs, rows, options.batch_size, buckets=buckets, seed=self.run.config.seed)


def trained_models(run: LyricsRun, only: str | None) -> list[Candidate]:
    """The models with a checkpoint: those that the config lists, then any from earlier commands."""
    known = dict.fromkeys([*settings.split_names(run.config.models), *registry.names("text")])
    return [Candidate(run, registry.get(n, "text")) for n in run.workdir.trained(list(known), only)]
