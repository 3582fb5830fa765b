"""Parisi et al. 2019, text: trains each model that the config lists, then scores and exports."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import lyrics as lyrics_data
from jaxmer.datasets import tokens
from jaxmer.errors import JaxmerError
from jaxmer.experiments import lyrics_results
from jaxmer.experiments.lyrics_pretraining import Pretraining
from jaxmer.experiments.lyrics_results import Run
from jaxmer.features import downloads
from jaxmer.features.batches import Arrays
from jaxmer.inference import text_models
from jaxmer.inference.text_models import ELMO_MODELS, ENCODER_MODELS, MODELS, SUBWORD_MODELS
from jaxmer.log import logger
from jaxmer.reports import lyrics as lyrics_report
from jaxmer.training import hosts, loop, supervised
from jaxmer.training.workdir import Workdir

_LIMITS = {
    **dict.fromkeys(("seed", "data.split_seed"), (0, 2**31 - 1)),
    "data.target": ("emotion", "valence_arousal"),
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
    **dict.fromkeys(
        ("train.learning_rate", "finetune.learning_rate", "vectors.learning_rate"), (1e-9, math.inf)
    ),
    **dict.fromkeys(
        (
            "train.epochs",
            "train.patience",
            "train.keep",
            "train.buckets",
            "elmo.epochs",
            "finetune.epochs",
        ),
        (1, 10_000),
    ),
    "train.class_weights": (0, 1),
    "train.save_seconds": (0, 10**9),
}
_MAX_STEPS_UNVALIDATED = 360


def train(config: ConfigDict, workdir: Workdir) -> dict[str, Any]:
    settings.require(config, _LIMITS)
    asked = settings.split_names(config.models)
    if not asked or not set(asked) <= set(MODELS):
        raise JaxmerError(
            f"--config.models must list some of {', '.join(MODELS)}, not {config.models!r}"
        )
    if config.elmo.weights and not config.elmo.options:
        raise JaxmerError("--config.elmo.weights needs --config.elmo.options")
    workdir.check(config)
    data = hosts.leader_first(lambda: lyrics_data.load(config.data))
    logger.info("%s", lyrics_report.describe_data(data.summary))
    run = Run(config, workdir, data.summary, data.segments)
    fingerprints = data.fingerprints() | hosts.leader_first(lambda: _pretrained(run, asked))
    words = [tokens.words(text) for text in (*run.texts, *data.unlabelled)]
    learn_from = [*run.rows("train"), *range(len(run.texts), len(words))]
    pretraining = Pretraining(
        config,
        workdir,
        [words[row] for row in learn_from],
        [words[row] for row in run.rows("validation")],
        frozenset(word for text in words for word in text),
    )
    with workdir.claim(config, fingerprints):
        workdir.write_json(
            "data.json",
            {"summary": data.summary, "segments": list(map(vars, data.segments))},
        )
        if set(asked) & set(SUBWORD_MODELS):
            hosts.on_leader(pretraining.prepare_subwords)
            if config.vectors.passes and set(asked) & set(SUBWORD_MODELS) != {"no_lyrics_step"}:
                pretraining.train_lyrics2vec()
        if set(asked) & set(ELMO_MODELS):
            pretraining.prepare_bilm()
        for name in asked:
            _train_model(run, name, pretraining)
        return hosts.on_leader(lambda: evaluate(workdir))


def _pretrained(run: Run, asked: list[str]) -> dict[str, str]:
    """Fingerprints of the weights that the models read. One that cannot be had fails here."""
    found = {
        f"weights of {name}'s encoder": run.blueprint(name).open_encoder()[0].fingerprint[:16]
        for name in asked
        if name in ENCODER_MODELS
    }
    if run.config.elmo.weights and set(asked) & set(ELMO_MODELS):
        found["weights of ELMo"] = storage.file_digest(downloads.locate(run.config.elmo.weights))[
            :16
        ]
    return found


def _train_model(run: Run, name: str, pretraining: Pretraining) -> None:
    config, blueprint = run.config, run.blueprint(name)
    model, inputs = blueprint.module(), hosts.leader_first(lambda: blueprint.inputs(run.texts))
    train, validation = (run.batches(inputs, part) for part in ("train", "validation"))

    def start(key: Array) -> supervised.Variables:
        table, embedder = None, {}
        if name in SUBWORD_MODELS:
            table = pretraining.subword_table(trained=name != "no_lyrics_step")
        elif name in ELMO_MODELS:
            embedder = {"pretrained": pretraining.bilm_weights(blueprint.elmo_options())}
        elif name == "finetune":
            encoder, options = blueprint.open_encoder()
            embedder, table = encoder.weights(options)
        variables = supervised.initialise(model, key, train[0], table)
        if embedder:
            variables["params"]["embedder"].update(embedder)
        return variables

    # Long epochs are validated several times, and the patience is counted in epochs.
    checks = math.ceil(len(train) / _MAX_STEPS_UNVALIDATED)
    if name == "finetune":
        checks *= 2
    every = math.ceil(len(train) / checks)
    steps = every * checks * (config.finetune.epochs if name == "finetune" else config.train.epochs)
    rate = config.train.learning_rate
    if name == "finetune":
        peak, warm = config.finetune.learning_rate, math.ceil(steps / 10)
        rate = optax.join_schedules(
            [
                optax.linear_schedule(0, peak, warm),
                optax.linear_schedule(peak, 0, steps - warm + 1),
            ],
            [warm],
        )
    options = supervised.Settings(
        rate, every, config.train.patience * checks, config.elmo.tuning_rate
    )
    task = supervised.SupervisedTask(
        model, start, _objective(run, blueprint), train, validation, options, seed=config.seed
    )
    run.workdir.train(
        name, task, loop.Schedule(steps, every, config.train.save_seconds, config.train.keep)
    )


def _objective(run: Run, blueprint: text_models.Blueprint) -> supervised.Objective:
    """Cross-entropy, or the squared error of standardised values."""
    targets, weights = run.targets, np.ones(len(run.targets))
    if blueprint.scaling:
        targets = (targets - blueprint.scaling[0]) / blueprint.scaling[1]
    else:
        weights = (
            np.bincount(targets[run.rows("train")])[targets] ** -run.config.train.class_weights
        )
        weights /= weights[run.rows("train")].mean()

    def losses(logits: Any, examples: Any) -> Array:
        truth, weight = (jnp.asarray(array)[examples] for array in (targets, weights))
        if blueprint.scaling:
            return optax.squared_error(logits, truth).mean(-1)
        return weight * optax.softmax_cross_entropy_with_integer_labels(logits, truth)

    def measure(outputs: Arrays, examples: np.ndarray) -> dict[str, float]:
        found = run.predictions(examples, blueprint.interpret(outputs["logits"]))
        return {
            "score": run.merit(examples, found),
            "loss": float(losses(outputs["logits"], examples).mean()),
        }

    return supervised.Objective(
        lambda outputs, batch: losses(outputs["logits"], batch["examples"]).mean(
            where=batch["real"]
        ),
        measure,
    )


def restore(workdir: Workdir) -> Run:
    config, data = workdir.config(), storage.read_json(workdir.path / "data.json")
    return Run(
        config, workdir, data["summary"], [lyrics_data.Segment(**row) for row in data["segments"]]
    )


def evaluate(
    workdir: Workdir,
    stage: str | None = None,
    step: int | None = None,
    other: ConfigDict | None = None,
) -> dict[str, Any]:
    """Scores each model's best weights so far, or one `stage`'s, on the test split or `other`."""
    run, names = restore(workdir), workdir.trained(MODELS, stage)
    if other is not None:
        run = run.testing(lyrics_data.load(other, run.summary["labels"]))
    return lyrics_results.write(run, names, step, workdir.results(stage, step, other))


def export(workdir: Workdir, out: storage.Place, stage: str | None = None) -> None:
    """Writes one model: by default, the one that scored best on validation."""
    run = restore(workdir)
    name = max(workdir.trained(MODELS, stage), key=lambda name: workdir.best(name).best_score)
    best = workdir.best(name)
    card = lyrics_report.model_card(name, run.config, run.summary, best.best_score)
    text_models.TrainedModel(run.blueprint(name), best.variables).save(out, run.about(), card)


def describe(metrics: dict[str, Any]) -> str:
    return lyrics_report.text(metrics)
