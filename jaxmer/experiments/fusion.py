"""Chords, lyrics and audio: a model of each, in each fold, and their pooled opinions."""

import dataclasses
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import audio as audio_data
from jaxmer.datasets import fusion as fusion_data
from jaxmer.datasets import kept, tokens
from jaxmer.datasets.fusion import MODALITIES, FusionData
from jaxmer.errors import FileError, JaxmerError
from jaxmer.experiments import audio, fusion_results
from jaxmer.experiments.fusion_results import START, Run
from jaxmer.inference import exports, text_models
from jaxmer.log import logger
from jaxmer.models import mel
from jaxmer.reports import audio as audio_report
from jaxmer.reports import fusion as fusion_report
from jaxmer.training import hosts
from jaxmer.training.workdir import Workdir


def train(config: ConfigDict, workdir: Workdir) -> dict[str, Any]:
    settings.require(config, audio.LIMITS | {"lyrics.epochs": (1, 10_000)})
    wanted = settings.split_names(config.data.modalities)
    if not wanted or not set(wanted) <= set(MODALITIES):
        raise JaxmerError(
            f"--config.data.modalities must list some of {', '.join(MODALITIES)}, "
            f"not {config.data.modalities!r}"
        )
    start = storage.local(config.lyrics.start or exports.SHIPPED / "emotions")
    if "lyrics" in wanted and text_models.load(start).blueprint.name not in text_models.RNNS:
        raise FileError(start, "not a recurrent text model")
    workdir.check(config)
    published = "audio" in wanted and hosts.leader_first(
        lambda: audio.published_weights(config.model)
    )
    data = hosts.leader_first(lambda: fusion_data.load(config.data))
    logger.info("%s", audio_report.describe_data(data.base.summary))
    usable = _usable(data, wanted)
    run = Run(config, workdir, data, usable, audio.window(config.model, data.base))

    def prepare() -> None:
        clips = data.base.clips
        if "audio" in usable:
            rows = [
                r for r, clip in enumerate(run.sound.data.clips) if set(clip.parts) - {"", "train"}
            ]
            kept.keep(workdir.path / "audio", data.base.forms["mixture"], rows, mel.RATE)
        if "lyrics" in usable and not (workdir.path / START / "model.json").exists():
            for name in (exports.WEIGHTS, text_models.LEXICON, "model.json"):
                storage.write_bytes(workdir.path / START / name, (start / name).read_bytes())
        record = {
            "summary": data.base.summary,
            "modalities": usable,
            "window": run.window,
            "clips": list(map(vars, clips)),
            "chords": np.where(np.isnan(data.chords), None, data.chords).tolist(),  # type: ignore[call-overload]
            "has_audio": data.has_audio.tolist(),
        }
        storage.write_json(workdir.path / "data.json", record)

    with workdir.claim(config, {"clips": data.fingerprint}):
        hosts.on_leader(prepare)
        for stage, (modality, fold) in run.stages.items():
            if modality == "audio":
                audio.train_stage(run.sound, stage, published or None)
                continue
            worded = data.having("lyrics")
            run.head.train(
                stage,
                worded.targets,
                (worded.rows(fold, "train"), worded.rows(fold, "validation")),
                balance=config.train.class_weights,
                epochs=config.lyrics.epochs,
                seed=config.seed,
                start={"AttentiveRnn_0": run.start.variables["params"]["head"]["AttentiveRnn_0"]},
            )
        return hosts.on_leader(lambda: evaluate(workdir))


def _usable(data: FusionData, wanted: list[str]) -> list[str]:
    """The modalities that have clips to train on and to validate with, in every fold."""
    usable = []
    for name in filter(wanted.__contains__, MODALITIES):
        having, folds = data.having(name), range(data.base.summary["folds"])
        if all(len(having.rows(fold, part)) for fold in folds for part in ("train", "validation")):
            usable.append(name)
        else:
            hint = "; --config.data.whisper transcribes them" * (name == "lyrics")
            logger.warning("Too few clips have %s to train on%s.", name, hint)
    if not usable:
        raise JaxmerError(f"too few clips have {' or '.join(wanted)} to train on")
    return usable


def _restore(workdir: Workdir) -> Run:
    record = storage.read_json(workdir.path / "data.json")
    forms = (
        {"mixture": kept.Kept(workdir.path / "audio")} if "audio" in record["modalities"] else {}
    )
    clips = [audio_data.Clip(**clip) for clip in record["clips"]]
    base = audio_data.AudioData(clips, forms, record["summary"])
    data = FusionData(base, np.array(record["chords"], float), np.array(record["has_audio"]))
    return Run(workdir.config(), workdir, data, record["modalities"], record["window"])


def evaluate(
    workdir: Workdir,
    stage: str | None = None,
    step: int | None = None,
    other: ConfigDict | None = None,
) -> dict[str, Any]:
    """Scores each set of modalities, or one `stage`'s. Other data meets the first fold's models."""
    run = _restore(workdir)
    if stage:
        modality, fold = run.stages[workdir.trained(list(run.stages), stage)[0]]
        run, folds = dataclasses.replace(run, modalities=[modality]), [fold]
    else:
        folds = run.finished_folds()
    tested = run
    if other is not None:
        data = fusion_data.load(other, run.data.base.summary["labels"])
        audio_data.note_leaks(data.base, run.data.base)
        tested, folds = dataclasses.replace(run, data=data), folds[:1]
    return fusion_results.write(run, tested, folds, step, workdir.results(stage, step, other))


def export(workdir: Workdir, out: storage.Place, stage: str | None = None) -> None:
    """Writes the models of the first fold, or of the fold that `stage` belongs to."""
    run = _restore(workdir)
    folds = run.finished_folds()
    fold = run.stages[workdir.trained(list(run.stages), stage)[0]][1] if stage else folds[0]
    exports.begin(out)
    metrics = evaluate(workdir)
    summary, card = run.data.base.summary, fusion_report.model_card(metrics, run.config)
    about = {"data": summary["name"], "demonstration": summary["demonstration"]}
    part = "# Part of a fusion model\n\nThe folder above has the card.\n"
    record = {"model": "fusion", "members": run.modalities, "weights": run.weights(fold)}
    if "chords" in run.modalities:
        record["chords"] = vars(run.harmonist(fold))
    if "audio" in run.modalities:
        name = run.stage("audio", fold)
        run.sound.model(name, workdir.best(name)).save(out / "audio", about, part)
    if "lyrics" in run.modalities:
        words = [words for words in run.data.words if words]
        read = {
            "segment_words": int(np.percentile(list(map(len, words)), 75)),
            "english": tokens.is_english([word for text in words for word in text]),
        }
        variables = run.start.variables | workdir.best(run.stage("lyrics", fold)).variables
        text_models.TrainedModel(run.blueprint, variables).save(out / "lyrics", about | read, part)
    exports.finish(out, about | record, card)


def describe(metrics: dict[str, Any]) -> str:
    return fusion_report.text(metrics)
