"""Parisi et al. 2019, text: trains each model that the config lists, then scores and exports."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import loader, tokens
from jaxmer.datasets.dataset import Dataset
from jaxmer.errors import JaxmerError
from jaxmer.experiments import lyrics_results, runner
from jaxmer.experiments.lyrics_models import Candidate, LyricsRun, trained_models
from jaxmer.experiments.lyrics_pretraining import Pretraining
from jaxmer.features import downloads
from jaxmer.features.batches import Arrays
from jaxmer.inference.text_models import TrainedTextModel
from jaxmer.metrics import scores
from jaxmer.models import registry
from jaxmer.reports import lyrics as lyrics_report
from jaxmer.training import hosts, loop, optimisers, supervised
from jaxmer.training.workdir import Stage
from jaxmer.zoo import encoder_models

_LIMITS = {
    **optimisers.LIMITS,
    "data.split_seed": (0, 2**31 - 1),
    "data.target": ("emotion", "multi_label", "valence_arousal"),
    "data.split": ("given", "grouped"),
    "data.segment_seconds": (0, 86_400),
    "data.segment_words": (0, 100_000),
    **dict.fromkeys(("model.hidden", "vectors.dim", "train.batch_size"), (1, 4_096)),
    "model.dropout": (0, 0.95),
    "vectors.buckets": (0, 10**7),
    "vectors.passes": (0, 1_000),
    "elmo.vocabulary": (1, 10**6),
    "elmo.tuning_rate": (0, 1),
    "encoder.dtype": ("float32", "bfloat16"),
    **{f"{part}.learning_rate": (1e-9, math.inf) for part in ("finetune", "vectors", "elmo")},
    **dict.fromkeys(("train.epochs", "elmo.epochs", "finetune.epochs"), (1, 10_000)),
    **dict.fromkeys(("train.patience", "train.buckets"), (1, 10_000)),
    "train.class_weights": (0, 1),
}
_MAX_STEPS_UNVALIDATED = 360


def _specs(config: ConfigDict) -> list[registry.ModelSpec]:
    return [registry.get(name, "text") for name in settings.split_names(config.models)]


def _check(config: ConfigDict) -> None:
    if not _specs(config):
        raise JaxmerError(f"--config.models must list some of {', '.join(registry.names('text'))}")
    if config.elmo.weights and not config.elmo.options:
        raise JaxmerError("--config.elmo.weights needs --config.elmo.options")
    for spec in _specs(config):
        optimisers.check(_training(config, spec))
    optimisers.check(config.elmo)


def _training(config: ConfigDict, spec: registry.ModelSpec) -> ConfigDict:
    """The `train` section, with `finetune` laid over it for a model that trains its encoder."""
    own = config.finetune.to_dict() if spec.fine_tunes else {}
    tuning = {"pretrained_rate": config.elmo.tuning_rate} if spec.pretraining == "bilm" else {}
    return ConfigDict(config.train.to_dict() | own | tuning)


def _fingerprints(run: LyricsRun) -> dict[str, str]:
    """Covers the pretrained weights too, so that one that cannot be had fails before training."""
    found = dict(run.data.fingerprints)
    for spec in _specs(run.config):
        setup = Candidate(run, spec).setup
        if spec.encoder:
            encoder = encoder_models.encoder(setup)
            found[f"weights of {spec.name}'s encoder"] = encoder.fingerprint[:16]
        if spec.pretraining == "bilm" and run.config.elmo.weights:
            file = downloads.locate(run.config.elmo.weights)
            found["weights of ELMo"] = storage.file_digest(file)[:16]
    return found


def _stages(run: LyricsRun) -> Iterator[Stage]:
    specs, pretraining = _specs(run.config), Pretraining(run)
    yield from pretraining.stages({spec.pretraining for spec in specs})
    for spec in specs:
        yield _stage(Candidate(run, spec), pretraining)


def _stage(model: Candidate, pretraining: Pretraining) -> Stage:
    run, spec, objective = model.run, model.spec, model.objective(model.run.config.train.objective)
    options, dataset = _training(run.config, spec), run.data
    inputs = hosts.leader_first(model.inputs)
    train, validation = (model.batches(inputs, part) for part in ("train", "validation"))
    levels, by_loss = lyrics_results.Levels(dataset), objective.measure(dataset.labels)

    def start(key: Array) -> supervised.Variables:
        prepared = pretraining.first_weights(spec.pretraining)
        first = spec.first_weights(model.setup)
        return supervised.initialise(model.module, key, train[0], prepared, first)

    def measure(outputs: Arrays, examples: np.ndarray) -> dict[str, float]:
        score = levels.selection_score(examples, objective.interpret(outputs["logits"]))
        return by_loss(outputs, examples) | {"score": score}

    # Long epochs are validated several times, and the patience is counted in epochs.
    checks = math.ceil(len(train) / _MAX_STEPS_UNVALIDATED) * (2 if spec.fine_tunes else 1)
    every = math.ceil(len(train) / checks)
    steps = every * checks * options.epochs
    trainer = supervised.Trainer(
        model=model.module,
        start=start,
        loss=objective.loss(dataset.labels),
        measure=measure,
        train=train,
        validation=validation,
        optimiser=optimisers.from_config(options, steps),
        validate_every=every,
        patience=options.patience * checks,
        seed=run.config.seed,
        lazy_table=options.lazy_table,
    )
    schedule = loop.Schedule(steps, every, options.save_seconds, options.keep)
    return Stage(spec.name, trainer, schedule)


def export(run: LyricsRun, out: storage.Place, stage: str | None, *, small: bool = False) -> None:
    """Writes one model: by default, the best of them on validation. `small` stores int8."""
    found = [(model, run.workdir.best(model.spec.name)) for model in trained_models(run, stage)]
    model, best = found[scores.ranked({n: best.best_score for n, (_, best) in enumerate(found)})[0]]
    dataset, rows = run.data, run.data.rows("train")
    texts = dataset.column("text")[rows]
    languages = sorted(set(dataset.column("language")[rows].tolist()) - {""})
    if not languages and tokens.is_english(tokens.words(" ".join(texts[:: 1 + len(rows) // 999]))):
        languages = ["en"]
    trained = TrainedTextModel(
        model.spec,
        dataclasses.replace(model.setup, cache=False),
        model.objective(),
        best.variables,
        cased=any(text != text.lower() for text in texts),
        learned_languages=languages or None,
    )
    # `predict` cuts a song into segments as long as those that the model learned from.
    about: dict[str, Any] = {
        "segment_words": int(np.percentile([len(t.split()) for t in texts], 75))
    }
    card = lyrics_report.model_card(model.title, trained, run.config, dataset.summary, best)
    trained.save(out, run.about() | about, card, small=small)


JOB = runner.Job[Dataset](
    title="Emotion from lyrics",
    limits=_LIMITS,
    check=_check,
    load=lambda config, stored: loader.load(config.data, ["lyrics"], stored=stored),
    fingerprints=_fingerprints,
    store=lambda run: run.data.to_json(),
    restore=lambda _, record: Dataset.from_json(record),
    stages=_stages,
    evaluate=lyrics_results.evaluate,
    export=export,
)
