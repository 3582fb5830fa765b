"""The learners of lyrics: each registered text model, and the two that suit a few hundred songs."""

import dataclasses
import functools
import math
import string
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import sampling, tokens
from jaxmer.datasets.dataset import Dataset
from jaxmer.errors import FileError, JaxmerError
from jaxmer.experiments.learners import distillation
from jaxmer.experiments.learners.base import Context, Learner, memoized
from jaxmer.experiments.learners.baselines import LinearProbe
from jaxmer.experiments.learners.networks import HeadOnVectors, Network, trainer_stage
from jaxmer.experiments.learners.pretraining import Pretraining
from jaxmer.features import downloads, subwords
from jaxmer.features.batches import Batches, Inputs
from jaxmer.inference import exports, text_models
from jaxmer.inference.text_models import TrainedTextModel
from jaxmer.metrics import scores
from jaxmer.models import registry, text
from jaxmer.reports import cards
from jaxmer.reports import supervised as report
from jaxmer.reports.results import Results
from jaxmer.training import hosts, optimisers, supervised
from jaxmer.training.objectives import Objective
from jaxmer.training.workdir import Stage
from jaxmer.zoo import encoder_models, subword_models

_DTYPES = ("float32", "bfloat16")
_LIMITS = {
    **dict.fromkeys(("model.hidden", "vectors.dim"), (1, 4_096)),
    "model.lora_rank": (1, 1_024),
    "model.lora_layers": (1, 1_024),
    "distillation.weight": (0, 1),
    "vectors.buckets": (0, 10**7),
    "vectors.passes": (0, 1_000),
    "elmo.vocabulary": (1, 10**6),
    "elmo.tuning_rate": (0, 1),
    "encoder.dtype": _DTYPES,
    **{f"{part}.learning_rate": (1e-9, math.inf) for part in ("finetune", "vectors", "elmo")},
    **dict.fromkeys(("elmo.epochs", "finetune.epochs", "train.buckets"), (1, 10_000)),
}
_SONG_LIMITS = {
    "lyrics.model": ("bilstm", "passages"),
    "lyrics.dtype": _DTYPES,
    "lyrics.epochs": (1, 10_000),
    "lyrics.learning_rate": (1e-9, math.inf),
}
_MAX_STEPS_UNVALIDATED = 360
_MAX_WORDS = 1_024
_START = "lyrics_start"


def models(context: Context) -> list["TextNetwork"]:
    """Those of `config.models`. A finished run has too any that an earlier command trained."""
    config, names = context.config, settings.split_names(context.config.models)
    settings.require(config, _LIMITS)
    if not names:
        raise JaxmerError(f"--config.models must list some of {', '.join(registry.names('text'))}")
    if config.elmo.weights and not config.elmo.options:
        raise JaxmerError("--config.elmo.weights needs --config.elmo.options")
    optimisers.check(config.elmo)
    if context.restored:
        names += [
            name for name in registry.names("text") if context.workdir.checkpoints(name).steps
        ]
    specs = [registry.get(name, "text") for name in dict.fromkeys(names)]
    pretraining = Pretraining(context, {spec.pretraining for spec in specs})
    return [TextNetwork(context, spec, pretraining) for spec in specs]


def song_model(context: Context) -> Learner:
    """The model that the config's `lyrics` section names."""
    settings.require(context.config, _SONG_LIMITS)
    optimisers.check(context.config.lyrics)
    return (TransferredRnn if context.config.lyrics.model == "bilstm" else PassageProbe)(context)


def _save(
    learner: Learner,
    model: TrainedTextModel,
    out: storage.Place,
    card: Callable[[TrainedTextModel], str],
    words: int = 0,
) -> None:
    """Exports a model. `predict` cuts a song into segments of `words`: by default, its own."""
    dataset, rows = learner.dataset, learner.dataset.rows("train")
    texts = dataset.column("text")[rows]
    languages = sorted(set(dataset.column("language")[rows].tolist()) - {""})
    sample = tokens.clean(" ".join(texts[:: 1 + len(rows) // 999]))
    languages = languages or (["en"] if tokens.is_english(tokens.words(sample)) else [])
    words = words or int(np.percentile([len(each.split()) for each in texts], 75))
    model = dataclasses.replace(model, learned_languages=languages or None)
    about = learner.context.about | {"segment_words": words}
    model.save(out, about, card(model), small=learner.config.get("int8", False))


class TextNetwork(Network):
    """A registered text model, trained on segments of lyrics."""

    inputs, against = ("lyrics",), ("tfidf",)

    def __init__(
        self, context: Context, spec: registry.ModelSpec, pretraining: Pretraining
    ) -> None:
        super().__init__(context)
        self.name, self.spec, self._pretraining = spec.name, spec, pretraining
        self.method = report.say("lyrics")
        self.highlights = ["no_lyrics_step"] if spec.name == "bilstm" else []
        self._attention: dict[bytes, np.ndarray] = {}
        # The `train` section, with `finetune` laid over it for a model that trains its encoder.
        own = self.config.finetune.to_dict() if spec.fine_tunes else {}
        if spec.pretraining == "bilm":
            own["pretrained_rate"] = self.config.elmo.tuning_rate
        self._options = ConfigDict(self.config.train.to_dict() | own)
        optimisers.check(self._options)
        corpora = settings.split_names(self.config.data.corpus)
        self._shares = sampling.parse(self._options.shares, "train.shares", corpora)

    @functools.cached_property
    def setup(self) -> registry.Setup:
        config, kind, folder = self.config, self.dataset.target.kind, self.context.workdir.path
        options = ConfigDict(config.model.to_dict() | {"encoder_dtype": config.encoder.dtype})
        encoder = config.encoder[self.spec.encoder] if self.spec.encoder else ""
        return registry.Setup(self.output_names, options, folder, kind, encoder, cache=True)

    @property
    def title(self) -> str:  # type: ignore[override]
        """It says what the model started from."""
        start, elmo = self.config.vectors.start, self.config.elmo.weights
        vectors = "own text" if start == "own" else Path(start.rpartition("#")[2]).name
        return string.Template(self.spec.title).safe_substitute(
            vectors=f"fastText ({vectors})",
            elmo=f"ELMo ({Path(elmo).stem if elmo else 'small, own text'})",
            encoder=Path(self.setup.encoder).name,
        )

    def fingerprints(self) -> dict[str, str]:
        found = distillation.fingerprints(self.context)
        if self.spec.encoder:
            encoder = encoder_models.encoder(self.setup)
            found[f"weights of {self.name}'s encoder"] = encoder.fingerprint[:16]
        if self.spec.pretraining == "bilm" and (file := self.config.elmo.weights):
            found["weights of ELMo"] = storage.file_digest(downloads.locate(file))[:16]
        return found

    @functools.cached_property
    def _cased(self) -> bool:
        texts = self.training_set.column("text")[self.training_set.rows("train")]
        return any(each != each.lower() for each in texts)

    def _inputs(self, dataset: Dataset) -> Inputs:
        """Every segment as this model takes it. Only the last that were asked for are kept."""
        cache, key = self.context.cache, (self.spec, dataset.examples)
        kept = cache.get("text inputs")
        if not (kept and all(a is b for a, b in zip(kept[0], key, strict=True))):
            texts = dataset.column("text").tolist()
            if dataset.examples is not self.dataset.examples and not self._cased:
                texts = [each.lower() for each in texts]
            cache.pop("text inputs", None)
            cache["text inputs"] = key, self.spec.inputs(self.setup, texts)  # type: ignore[misc]
        inputs: Inputs = cache["text inputs"][1]
        return inputs

    def _batches(self, inputs: Inputs, rows: np.ndarray, buckets: float = 2) -> Batches:
        options, seed = self._options, self.config.seed
        buckets = int(min(options.buckets, buckets))
        return Batches(inputs, rows, options.batch_size, buckets=buckets, seed=seed)

    def stages(self, fold: int) -> Iterator[Stage]:
        pretraining = self._pretraining.in_fold(fold)
        yield from pretraining.stages()
        options, spec, dataset = self._options, self.spec, self.training_set
        inputs, module = hosts.leader_first(lambda: self._inputs(dataset)), spec.module(self.setup)
        rows, corpora = dataset.rows("train", fold), dataset.column("corpus")
        if self._shares:
            rows = rows[sampling.draw(corpora[rows], self._shares, len(rows), self.config.seed)]
        train = self._batches(inputs, rows, math.inf)
        (objective, labels), measure = self.training_objective(fold), self.measure(fold, _measure)
        heads = dict(zip(self.columns, self._objectives(fold, ""), strict=True))

        def start(key: Array) -> supervised.Variables:
            first = pretraining.first_weights(spec.pretraining), spec.first_weights(self.setup)
            return supervised.initialise(module, key, train[0], *first)

        # Long epochs are validated several times, and the patience is counted in epochs.
        checks = math.ceil(len(train) / _MAX_STEPS_UNVALIDATED) * (2 if spec.fine_tunes else 1)
        every = math.ceil(len(train) / checks)
        yield trainer_stage(
            self.stage_name(fold),
            options,
            steps=every * checks * options.epochs,
            every=every,
            model=module,
            start=start,
            loss=distillation.loss(self.context, fold, objective.loss(labels), heads),
            measure=lambda outputs, rows: measure(rows, outputs["logits"]),
            train=train,
            validation=self._batches(inputs, dataset.rows("validation", fold)),
            patience=options.patience * checks,
            seed=self.config.seed,
            lazy_table=options.lazy_table,
        )

    def histories(self, fold: int) -> dict[str, Any]:
        return super().histories(fold) | self._pretraining.histories

    def predict(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        module, batches = self.spec.module(self.setup), self._batches(self._inputs(dataset), rows)
        outputs, _ = supervised.predict(module, self.best(fold).variables, batches)
        if "attention" in outputs and not self.spec.encoder:  # That has WordPieces, not words.
            self._attention.setdefault(rows.tobytes(), outputs["attention"])
        return self.interpret(fold, np.asarray(outputs["logits"]))

    def held_out(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self.dataset.rows("validation", fold)
        return rows, self.predict_for_all(fold, self.context.dataset, rows)[rows]

    def precedence(self, fold: int) -> float:
        return self.best(fold).best_score

    def describe(self, results: Results, tested: Dataset, scored: Sequence[int]) -> Results:
        """The first text model adds the paper's tables, and the attention of the best with any."""
        texts, fold = self.peers(TextNetwork, results), scored[0]
        if self is not texts[0]:
            return results
        test = tested.rows("test", fold if tested is self.context.dataset else 0)
        attending = {e: e.precedence(fold) for e in texts if test.tobytes() in e._attention}
        sections = report.paper_table(tested.summary)
        for best in scores.ranked(attending)[:1]:
            outputs, weights = best.predict_for_all(fold, tested, test), best._attention
            sections.append(
                report.attention(best.title, tested, test, outputs[test], weights[test.tobytes()])
            )
        return results.extended(sections=[*sections, report.segments(tested.summary)])

    def export(self, fold: int, out: storage.Place, results: cards.Scorer) -> None:
        setup = dataclasses.replace(self.setup, outputs=self.dataset.target.names, cache=False)
        variables = self.best(fold).variables
        if len(self.columns) > 1:
            batch = self._batches(self._inputs(self.dataset), self.dataset.rows("train"))[0]
            variables = self.head_variables(fold, self.spec.module(setup), batch)
        model = TrainedTextModel(self.spec, setup, self.objective(fold), variables, self._cased)
        data, score = self.dataset.summary, self.precedence(fold)
        card = functools.partial(
            cards.of_text_model, self.title, config=self.config, data=data, score=score
        )
        _save(self, model, out, card)


def _measure(
    head: Context, rows: np.ndarray, logits: np.ndarray, objective: Objective
) -> dict[str, float]:
    loss = objective.measure(head.dataset.training_labels)({"logits": logits}, rows)
    return loss | {"score": head.levels.selection_score(rows, objective.interpret(logits))}


class TransferredRnn(Network):
    """The paper's BiLSTM. It keeps an export's word vectors, and its recurrent layer learns on."""

    name, title, inputs = "lyrics", "fastText + BiLSTM", ("lyrics",)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        given = self.config.lyrics.start or exports.SHIPPED / "emotions"
        self._folder = context.workdir.path / _START if context.restored else given
        if self.config.lyrics.start and context.whole is None:
            self._model(("a", "b"))

    @functools.cached_property
    def _start(self) -> TrainedTextModel:
        model = text_models.load(folder := storage.local(self._folder))
        is_recurrent = isinstance(getattr(model.module, "head", None), text.AttentionHead)
        if not is_recurrent or model.module.embedder != text.Subwords():
            raise FileError(folder, "not a recurrent text model")
        return model

    def _model(self, outputs: Sequence[str]) -> TrainedTextModel:
        """The model to start from, with these outputs."""
        options = ConfigDict(self._start.setup.options.to_dict() | {"dropout": 0.5})
        setup = dataclasses.replace(self._start.setup, outputs=outputs, options=options)
        return dataclasses.replace(self._start, setup=setup)

    @memoized
    def _vectors(self, dataset: Dataset) -> Inputs:
        lexicon, table = subword_models.lexicon(self._start.setup), self._start.variables["table"]
        return subwords.looked_up(lexicon, table, [words[:_MAX_WORDS] for words in dataset.words])

    def _head(self, dataset: Dataset, outputs: Sequence[str] = ()) -> HeadOnVectors:
        dataset = self.dataset if dataset.examples is self.dataset.examples else dataset
        module = self._model(outputs or self.output_names).module
        return HeadOnVectors(module.head, self._vectors(dataset))

    def store(self) -> None:
        copy, start = self.context.workdir.path / _START, storage.local(self._folder)
        if not (copy / "model.json").exists():
            for name in (exports.WEIGHTS, subword_models.LEXICON, "model.json"):
                storage.write_bytes(copy / name, (start / name).read_bytes())

    def stages(self, fold: int) -> Iterator[Stage]:
        (objective, labels), dataset = self.training_objective(fold), self.training_set
        if labels.ndim == 3:  # A clip's words give one answer for all of its frames.
            labels = np.ma.masked_invalid(labels).mean(1).filled(np.nan)
        yield self._head(dataset).stage(
            self.stage_name(fold),
            objective,
            labels,
            (dataset.rows("train", fold), dataset.rows("validation", fold)),
            options=self.config.lyrics,
            seed=self.config.seed,
            start={"AttentiveRnn_0": self._start.variables["params"]["head"]["AttentiveRnn_0"]},
        )

    def predict(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        return self.interpret(fold, self._head(dataset).logits(self.best(fold).variables, rows))

    def export(self, fold: int, out: storage.Place, results: cards.Scorer) -> None:
        names = self.dataset.target.names
        start, head = self._model(names), self._head(self.dataset, names)
        batch = head.batches(self.dataset.rows("train")[:1])[0]
        variables = start.variables | self.head_variables(fold, head.module, batch)
        model = TrainedTextModel(start.spec, start.setup, self.objective(fold), variables, False)
        _save(self, model, out, lambda _: cards.PART_CARD)


class PassageProbe(LinearProbe):
    """A linear probe of a frozen sentence encoder's mean over a song's passages."""

    name, inputs, features_file = "lyrics", ("lyrics",), "lyrics"

    @property
    def title(self) -> str:  # type: ignore[override]
        return f"Frozen {Path(self.config.lyrics.encoder).name}"

    @property
    def _setup(self) -> registry.Setup:
        options = ConfigDict({"dropout": 0.0, "encoder_dtype": self.config.lyrics.dtype})
        target, encoder = self.dataset.target, self.config.lyrics.encoder
        return registry.Setup(target.names, options, kind=target.kind, encoder=encoder)

    def encode(self, dataset: Dataset) -> np.ndarray:
        setup = dataclasses.replace(self._setup, cache=True)
        return encoder_models.passage_features(setup, dataset.column("text").tolist())

    def export(self, fold: int, out: storage.Place, results: cards.Scorer) -> None:
        spec, head = registry.get("passages", "text"), {"Dense_0": self.dense_layer(fold)}
        variables = {"params": {"head": head}}
        model = TrainedTextModel(spec, self._setup, self.objective(fold), variables, True)
        # It cuts a whole song into passages by itself.
        _save(self, model, out, lambda _: cards.PART_CARD, words=10_000)
