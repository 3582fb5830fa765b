"""The fusion job's models of lyrics: the paper's BiLSTM, or a probe on a sentence encoder."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer import storage
from jaxmer.datasets import tokens
from jaxmer.datasets.dataset import Dataset
from jaxmer.errors import FileError
from jaxmer.experiments import audio_learners
from jaxmer.experiments.heads import HeadOnVectors
from jaxmer.experiments.old_learners import Learner, ProbeLearner
from jaxmer.features import subwords
from jaxmer.inference import exports, text_models
from jaxmer.inference.text_models import TrainedTextModel
from jaxmer.models import linear, registry, text
from jaxmer.training.objectives import Objective
from jaxmer.training.workdir import Best, Stage
from jaxmer.zoo import encoder_models, subword_models

MODELS = ("bilstm", "passages")
_START, _FEATURES = "lyrics_start", "lyrics.safetensors"
_MAX_WORDS = 1_024


def tfidf_baseline(dataset: Dataset, fold: int) -> list[np.ndarray]:
    """Returns TF-IDF's outputs for a fold's validation clips, and those for its test clips."""
    parts = [dataset.rows(part, fold) for part in ("train", "validation", "test")]
    texts = [[tokens.words(dataset.examples[row].text) for row in rows] for rows in parts]
    target = dataset.target
    return linear.tfidf_baseline(
        texts, dataset.labels[parts[0]], dataset.labels[parts[1]], len(target.names), target.kind
    )


def start_folder(config: ConfigDict) -> Path:
    """The export whose word vectors are kept, and whose recurrent layer learns on."""
    folder = storage.local(config.lyrics.start or exports.SHIPPED / "emotions")
    module = text_models.load(folder).module
    is_recurrent = isinstance(getattr(module, "head", None), text.AttentionHead)
    if not is_recurrent or module.embedder != text.Subwords():
        raise FileError(folder, "not a recurrent text model")
    return folder


@dataclasses.dataclass(frozen=True)
class LyricsInputs:
    """A dataset's words, with either the export to `start` from or the encoder's `features`.

    A clip with no words is in no part of `dataset`.
    """

    config: ConfigDict
    dataset: Dataset
    start: Path | None = None
    features: np.ndarray | None = None

    @classmethod
    def of(cls, config: ConfigDict, dataset: Dataset, start: Path | None = None) -> "LyricsInputs":
        if config.lyrics.model == "bilstm":
            return cls(config, dataset, start or start_folder(config))
        setup = dataclasses.replace(_encoder_setup(config, dataset), cache=True)
        texts = dataset.column("text").tolist()
        return cls(config, dataset, None, encoder_models.passage_features(setup, texts))

    @property
    def title(self) -> str:
        return (
            "fastText + BiLSTM" if self.start else f"Frozen {Path(self.config.lyrics.encoder).name}"
        )

    @functools.cached_property
    def _start_model(self) -> TrainedTextModel:
        """The model to start from, with this dataset's outputs."""
        assert self.start
        model = text_models.load(self.start)
        options = ConfigDict(model.setup.options.to_dict() | {"dropout": 0.5})
        setup = dataclasses.replace(model.setup, outputs=self.dataset.target.names, options=options)
        return dataclasses.replace(model, setup=setup)

    @functools.cached_property
    def learner(self) -> Learner:
        if self.features is not None:
            return ProbeLearner(self.dataset, self.features)
        model = self._start_model
        words = [tokens.words(tokens.clean(t))[:_MAX_WORDS] for t in self.dataset.column("text")]
        lexicon, table = subword_models.lexicon(model.setup), model.variables["table"]
        head = HeadOnVectors(model.module.head, subwords.looked_up(lexicon, table, words))
        return _RecurrentLearner(self.config, self.dataset, head, model)

    def export(
        self, best: Best, objective: Objective, out: storage.Place, about: dict[str, Any], card: str
    ) -> None:
        texts = [each for each in self.dataset.column("text") if each]
        english = tokens.is_english(tokens.words(tokens.clean(" ".join(texts))))
        if self.start:
            start = self._start_model
            spec, setup, variables = start.spec, start.setup, start.variables | best.variables
            segment_words = int(np.percentile([len(each.split()) for each in texts], 75))
        else:
            spec, setup = (
                registry.get("passages", "text"),
                _encoder_setup(self.config, self.dataset),
            )
            dense = {name: best.variables[name] for name in ("kernel", "bias")}
            variables = {"params": {"head": {"Dense_0": dense}}}
            segment_words = 10_000  # It cuts a whole song into passages by itself.
        languages = ["en"] if english else None
        model = TrainedTextModel(spec, setup, objective, variables, not self.start, languages)
        model.save(out, about | {"segment_words": segment_words}, card)

    def store(self, folder: storage.Place) -> None:
        if self.features is not None:
            audio_learners.write_arrays(folder / _FEATURES, {"lyrics": self.features})
        elif self.start and not (folder / _START / "model.json").exists():
            for name in (exports.WEIGHTS, subword_models.LEXICON, "model.json"):
                storage.write_bytes(folder / _START / name, (self.start / name).read_bytes())

    @classmethod
    def restore(cls, config: ConfigDict, dataset: Dataset, folder: storage.Place) -> "LyricsInputs":
        """Reads what `store` kept."""
        if config.lyrics.model == "bilstm":
            return cls(config, dataset, storage.local(folder / _START))
        return cls(config, dataset, None, audio_learners.read_arrays(folder / _FEATURES)["lyrics"])


def _encoder_setup(config: ConfigDict, dataset: Dataset) -> registry.Setup:
    options = ConfigDict({"dropout": 0.0, "encoder_dtype": config.lyrics.dtype})
    target = dataset.target
    return registry.Setup(target.names, options, kind=target.kind, encoder=config.lyrics.encoder)


@dataclasses.dataclass(frozen=True)
class _RecurrentLearner:
    config: ConfigDict
    dataset: Dataset
    head: HeadOnVectors
    start: TrainedTextModel

    def stage(self, name: str, fold: int, objective: Objective) -> Stage:
        labels = self.dataset.labels
        if labels.ndim == 3:  # A clip's words give one answer for all of its frames.
            labels = np.ma.masked_invalid(labels).mean(1).filled(np.nan)
        return self.head.stage(
            name,
            objective,
            labels,
            (self.dataset.rows("train", fold), self.dataset.rows("validation", fold)),
            options=self.config.lyrics,
            seed=self.config.seed,
            start={"AttentiveRnn_0": self.start.variables["params"]["head"]["AttentiveRnn_0"]},
        )

    def logits(self, best: Best, rows: np.ndarray) -> np.ndarray:
        return self.head.logits(best.variables, rows)

    def held_out(self, best: Best, fold: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self.dataset.rows("validation", fold)
        return rows, self.logits(best, rows)
