"""Trains a separator of the voice, then scores it on singers that it never heard."""

import math
from typing import Any

import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import kept, remixes
from jaxmer.datasets import stems as stem_data
from jaxmer.errors import JaxmerError
from jaxmer.experiments import separation_results
from jaxmer.features.batches import Arrays
from jaxmer.inference import separators
from jaxmer.log import logger
from jaxmer.models import wave_u_net
from jaxmer.reports import separation as separation_report
from jaxmer.training import hosts, loop, supervised
from jaxmer.training.workdir import Workdir

STAGES = ("separator", "refined")
_LIMITS = {
    **dict.fromkeys(("seed", "data.split_seed"), (0, 2**31 - 1)),
    "data.rate": (4_000, 48_000),
    "data.channels": (1, 2),
    "model.frame": (0, 8_192),
    "model.levels": (1, 14),
    "model.first": (1, 2_048),
    "model.growth": (0, 512),
    **dict.fromkeys(("model.down", "model.up"), (1, 63)),
    "model.dtype": ("float32", "bfloat16"),
    **dict.fromkeys(("augment.remix", "augment.reverb", "augment.tilt"), (0, 1)),
    **dict.fromkeys(("augment.quieter_db", "augment.semitones"), (0, 24)),
    "train.loss": ("squared", "absolute"),
    "train.schedule": supervised.SCHEDULES,
    "train.outputs": (1, 2**20),
    "train.batch_size": (1, 4_096),
    **dict.fromkeys(("train.learning_rate", "train.refine_rate"), (0, math.inf)),
    **dict.fromkeys(
        ("train.steps", "train.validate_every", "train.validation_windows", "train.patience"),
        (1, 10**9),
    ),
    "train.save_seconds": (0, 10**9),
    "train.keep": (1, 10_000),
}


def _blueprint(config: ConfigDict) -> separators.Blueprint:
    return separators.Blueprint(config.data.rate, config.data.channels, **config.model)


def train(config: ConfigDict, workdir: Workdir) -> dict[str, Any]:
    settings.require(config, _LIMITS)
    if config.model.frame % 8 or not config.model.down % 2 or not config.model.up % 2:
        raise JaxmerError("model.down and model.up must be odd, and model.frame a multiple of 8")
    workdir.check(config)
    data = hosts.leader_first(lambda: stem_data.load(config.data))
    logger.info("%s", separation_report.describe_data(data.summary))
    model = wave_u_net.Errors(_blueprint(config).module())

    def prepare() -> None:
        kept.keep(workdir.path / "test", data.audio, data.rows("test"), config.data.rate)
        gains = separation_results.fit_filter(data.audio, data.rows("train"))
        record = {"summary": data.summary, "tracks": data.tracks, "filter": gains.tolist()}
        storage.write_json(workdir.path / "data.json", record)

    with workdir.claim(config, {"stems": data.fingerprint}):
        hosts.on_leader(prepare)
        for stage in STAGES[: 2 if config.train.refine_rate else 1]:
            _train_stage(config, workdir, data, model, stage)
        return hosts.on_leader(lambda: evaluate(workdir))


def _train_stage(
    config: ConfigDict,
    workdir: Workdir,
    data: stem_data.StemData,
    model: wave_u_net.Errors,
    stage: str,
) -> None:
    """The published recipe's second stage goes on from the best weights, with twice the batch."""
    options, refining = config.train, stage == "refined"
    length, outputs = model.separator.window(options.outputs)
    shape = (length, (length - outputs) // 2, options.batch_size * (2 if refining else 1))
    augmentation = remixes.Augmentation(**config.augment)
    feed = remixes.Remixes(data.audio, data.rows("train"), config.data.rate, *shape, augmentation)

    def start(key: Array) -> supervised.Variables:
        if refining:
            return workdir.best(STAGES[0]).variables
        return supervised.initialise(model, key, feed.draw(0, 0), None)

    def measure(errors: Arrays, _examples: np.ndarray) -> dict[str, float]:
        loss = float(errors[options.loss].mean())
        gain = 10 * math.log10((errors["unseparated"].sum() + 1e-12) / errors["squared"].sum())
        return {"score": -loss, "loss": loss, "gain_db": gain}

    every = min(options.validate_every, options.steps)
    rate = supervised.schedule(
        options.schedule, options.refine_rate if refining else options.learning_rate, options.steps
    )
    task = supervised.SupervisedTask(
        model,
        start,
        supervised.Objective(lambda errors, _: errors[options.loss].mean(), measure),
        feed,
        remixes.Windows(data.audio, data.rows("validation"), *shape, options.validation_windows),
        supervised.Settings(rate, every, options.patience, steps_per_call=1),
        seed=config.seed,
    )
    steps = every * math.ceil(options.steps / every)
    workdir.train(stage, task, loop.Schedule(steps, every, options.save_seconds, options.keep))


def _restore(
    workdir: Workdir, only: str | None, step: int | None = None
) -> tuple[separators.Separator, dict[str, Any]]:
    """The weights that did best on validation, and each stage's history."""
    stages = {name: workdir.best(name, step) for name in workdir.trained(STAGES, only)}
    best = max(stages.values(), key=lambda stage: stage.best_score)
    separator = separators.Separator(
        _blueprint(workdir.config()), best.variables["params"]["separator"]
    )
    return separator, {name: stage.summary() for name, stage in stages.items()}


def evaluate(
    workdir: Workdir,
    stage: str | None = None,
    step: int | None = None,
    other: ConfigDict | None = None,
) -> dict[str, Any]:
    separator, stages = _restore(workdir, stage, step)
    record = storage.read_json(workdir.path / "data.json")
    if other is None:
        data = stem_data.StemData(
            record["tracks"], kept.Kept(workdir.path / "test"), record["summary"], ""
        )
    else:
        data = stem_data.load(other, split=False)
        heard = {track["singer"] for track in record["tracks"] if track["split"] != "test"}
        data.summary["leaking_groups"] = len(heard & {track["singer"] for track in data.tracks})
    out = workdir.results(stage, step, other)
    return separation_results.write(
        workdir.config(), data, separator, np.array(record["filter"]), stages, out
    )


def export(
    workdir: Workdir, out: storage.Place, stage: str | None = None, *, small: bool = False
) -> None:
    separator, stages = _restore(workdir, stage)
    record = storage.read_json(workdir.path / "data.json")
    summary, scored = record["summary"], workdir.path / "metrics.json"
    metrics = storage.read_json(scored) if scored.exists() else {}
    if metrics.get("stages") != stages:
        metrics = evaluate(workdir, stage)
    about = {
        "data": summary["name"],
        "demonstration": summary["demonstration"],
        "singers_heard": sorted({t["singer"] for t in record["tracks"] if t["split"] != "test"}),
    }
    separators.Separator(separator.blueprint, separator.params, about).save(
        out, separation_report.model_card(metrics, workdir.config()), small=small
    )


def describe(metrics: dict[str, Any]) -> str:
    return separation_report.text(metrics)
