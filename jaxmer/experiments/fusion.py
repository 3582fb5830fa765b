"""Chords, lyrics and audio: a model of each, in each fold, and their pooled opinions."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import loader
from jaxmer.datasets.dataset import INPUTS, Dataset
from jaxmer.errors import FileError, JaxmerError
from jaxmer.experiments import audio_forms, audio_learners, folds, fusion_lyrics, runner, scales
from jaxmer.experiments.audio_learners import AudioInputs
from jaxmer.experiments.fusion_lyrics import LyricsInputs
from jaxmer.experiments.fusion_models import FORMS, FoldModels, Songs
from jaxmer.inference import pools
from jaxmer.inference.members import save_chords
from jaxmer.log import logger
from jaxmer.models import pooling
from jaxmer.music.songs import CLASSES, CURVES, RATINGS
from jaxmer.reports import fusion as fusion_report
from jaxmer.reports.results import Results
from jaxmer.training import optimisers
from jaxmer.training.workdir import Stage, Workdir

Run = runner.Run[Songs]

_LIMITS = audio_learners.LIMITS | {
    "data.target": (CLASSES, RATINGS, CURVES),
    "lyrics.model": fusion_lyrics.MODELS,
    "lyrics.dtype": ("float32", "bfloat16"),
    "lyrics.epochs": (1, 10_000),
    "lyrics.learning_rate": optimisers.LIMITS["train.learning_rate"],
}
_PART_CARD = "# Part of a fusion model\n\nThe folder above has the card.\n"


def _check(config: ConfigDict) -> None:
    for name, known in (("modalities", INPUTS), ("forms", tuple(FORMS.values()))):
        wanted = settings.split_names(config.data[name])
        if not wanted or not set(wanted) <= set(known):
            raise JaxmerError(
                f"--config.data.{name} must list some of {', '.join(known)}, "
                f"not {config.data[name]!r}"
            )
    if config.lyrics.start:
        fusion_lyrics.start_folder(config)
    optimisers.check(config.lyrics)
    audio_learners.check(config)


def _load(config: ConfigDict, stored: runner.Record | None) -> Songs:
    forms, rate = audio_forms.forms(config.data), audio_learners.sample_rate(config)
    inputs = settings.split_names(config.data.modalities)
    clips = loader.load(config.data, inputs, forms=forms, stored=stored, rate=rate)
    usable = _usable(clips, inputs)
    members = [name for name in usable if name != "audio"]
    members += [name for name, form in FORMS.items() if form in forms and "audio" in usable]
    clips = clips if "audio" in usable else dataclasses.replace(clips, forms={})
    audio = AudioInputs.of(config, clips.having("audio"), clips, stored["window"] if stored else 0)
    lyrics = LyricsInputs.of(config, clips.having("lyrics")) if "lyrics" in members else None
    return Songs(clips, members, audio, lyrics)


def _usable(clips: Dataset, wanted: Sequence[str]) -> list[str]:
    """The modalities that have clips to train on and to validate with, in every fold."""
    usable = []
    for name in (name for name in INPUTS if name in wanted):
        parts = clips.having(name).folds
        if all((parts == part).any(1).all() for part in ("train", "validation")):
            usable.append(name)
        else:
            hint = "; --config.data.whisper transcribes them" if name == "lyrics" else ""
            logger.warning("Too few clips have %s to train on%s.", name, hint)
    if not usable:
        raise JaxmerError(f"too few clips have {' or '.join(wanted)} to train on")
    return usable


def _load_other(run: Run, other: ConfigDict) -> Songs:
    learned, rate = run.data, run.data.audio.network.rate
    other = ConfigDict(other.to_dict() | {"forms": run.config.data.forms})
    inputs = settings.split_names(other.modalities)
    clips = loader.load(
        other, inputs, forms=audio_forms.forms(other), trained=learned.summary.labels, rate=rate
    )
    own = learned.clips
    clips = scales.ratings_for(own, clips.with_leaks_from(own))
    listens = clips.present["audio"].any() and learned.audio.forms
    clips = clips if listens else dataclasses.replace(clips, forms={})
    audio = AudioInputs.of(run.config, clips.having("audio"), clips, learned.audio.window)
    lyrics = learned.lyrics and LyricsInputs.of(
        run.config, clips.having("lyrics"), learned.lyrics.start
    )
    return Songs(clips, learned.members, audio, lyrics)


def _places(members: Sequence[str]) -> dict[str, str]:
    return {form: member for member, form in FORMS.items() if member in members}


def _store(run: Run) -> runner.Record:
    songs, folder = run.data, run.workdir.path
    songs.audio.store(folder, _places(songs.members), ["validation", "test"])
    if songs.lyrics:
        songs.lyrics.store(folder)
    return songs.clips.to_json() | {"modalities": songs.members, "window": songs.audio.window}


def _restore(workdir: Workdir, record: runner.Record) -> Songs:
    config, members, folder = workdir.config(), record["modalities"], workdir.path
    clips, places = Dataset.from_json(record), _places(members)
    audio = AudioInputs.restore(config, clips.having("audio"), record["window"], folder, places)
    if "lyrics" not in members:
        return Songs(clips, members, audio, None)
    return Songs(
        clips, members, audio, LyricsInputs.restore(config, clips.having("lyrics"), folder)
    )


def _stages(run: Run) -> Iterator[Stage]:
    for name, (member, fold) in run.data.stages.items():
        objective = folds.objective(run.data.dataset(member), fold, run.config.train.class_weights)
        yield run.data.learner(member).stage(name, fold, objective)


def _finished_folds(run: Run) -> list[int]:
    trained = run.workdir.stages()
    waiting = {fold for stage, (_, fold) in run.data.stages.items() if stage not in trained}
    if 0 in waiting:
        raise FileError(run.workdir.path, "no fold is trained yet", "name a --stage")
    return [fold for fold in range(run.data.summary.folds) if fold not in waiting]


def _named_stage(run: Run, stage: str) -> tuple[str, int]:
    return run.data.stages[run.workdir.trained(list(run.data.stages), stage)[0]]


def _models(run: Run, fold: int, step: int | None = None) -> FoldModels:
    stages = {member: name for name, (member, at) in run.data.stages.items() if at == fold}
    best = {member: run.workdir.best(name, step) for member, name in stages.items()}
    return FoldModels(run.data, fold, best, run.config.train.class_weights)


def _tfidf(songs: Songs, fold: int, constant: np.ndarray) -> tuple[np.ndarray, float]:
    """Its test outputs and validation score. A clip with no words gets the `constant`."""
    dataset, with_words = songs.clips, songs.dataset("lyrics")
    parts, outputs = ("validation", "test"), np.tile(constant, (len(dataset.examples), 1))
    for part, each in zip(parts, fusion_lyrics.tfidf_baseline(with_words, fold), strict=True):
        outputs[with_words.rows(part, fold)] = each
    validation, test = (dataset.rows(part, fold) for part in parts)
    return outputs[test], folds.selection_score(dataset, validation, outputs[validation])


def _evaluate(run: Run, request: runner.Request) -> Results:
    """Scores each set of members, or one stage's. Other data meets the first fold's models."""
    if request.stage:
        member, fold = _named_stage(run, request.stage)
        run = dataclasses.replace(run, data=dataclasses.replace(run.data, members=[member]))
    scored = [fold] if request.stage else _finished_folds(run)
    tested = run.data if request.other is None else _load_other(run, request.other)
    dataset, members = tested.clips, run.data.members
    found, weights, histories = folds.FoldOutputs(dataset), {}, dict[str, Any]()
    constant, title = folds.baseline_title(dataset)
    baselines = {constant: title}
    whole_run = tested is run.data and not request.stage
    if whole_run and "lyrics" in members and run.config.data.target != CURVES:
        baselines["tfidf"] = "TF-IDF of the lyrics"
    for fold in scored if tested is run.data else scored[:1]:
        logger.info("Evaluating fold %s.", fold + 1)
        models = _models(run, fold, request.step)
        test = dataset.rows("test", fold if tested is run.data else 0)
        found.add(constant, test, models.baseline, folds.baseline_score(run.data.clips, fold))
        if "tfidf" in baselines:
            found.add("tfidf", test, *_tfidf(tested, fold, models.baseline))
        opinions = {member: models.predict(member, tested, test)[test] for member in members}
        for names in pooling.subsets(members):
            pooled = models.pool({name: opinions[name] for name in names})
            found.add("+".join(names), test, pooled, models.validation_score(names))
        weights[f"fold{fold + 1}"] = models.rule.weights
        for member, best in models.best.items():
            histories[folds.stage_name(FORMS.get(member, member), fold)] = best.summary()

    kinds = dict.fromkeys(FORMS, run.data.audio.title) | {"chords": "Linear model"}
    kinds |= {"lyrics": run.data.lyrics.title} if run.data.lyrics else {}
    titles = baselines | fusion_report.titles(members, kinds)
    present = {member: tested.present(member) & found.tested for member in members}
    both = present.get("lyrics", False) & present.get("audio", False)
    worded = found.rows(titles, both) if (both & found.tested).any() else None
    return fusion_report.results(dataset, found.rows(titles), worded, present, weights, histories)


def _export(run: Run, out: storage.Place, stage: str | None) -> None:
    """Writes the models of the first fold, or of the fold that `stage` belongs to."""
    songs, results = run.data, _evaluate(run, runner.Request())
    models = _models(run, _named_stage(run, stage)[1] if stage else 0)
    if "chords" in songs.members:
        save_chords(
            out / "chords", songs.clips.target, models.chord_weights, run.about(), _PART_CARD
        )
    for member, best in models.best.items():
        objective = models.objective(member)
        if member in FORMS:
            model = songs.audio.model(FORMS[member], best, objective)
            model.save(out / member, run.about(), _PART_CARD)
        elif songs.lyrics:
            songs.lyrics.export(best, objective, out / member, run.about(), _PART_CARD)
    network = songs.audio.network if songs.audio.forms else None
    card = fusion_report.model_card(results, songs.members, network, run.config)
    pools.save(out, {name: name for name in songs.members}, models.rule, run.about(), card)


JOB = runner.Job[Songs](
    title="Emotion from chords, lyrics and audio",
    limits=_LIMITS,
    check=_check,
    load=_load,
    fingerprints=lambda run: run.data.clips.fingerprints,
    store=_store,
    restore=_restore,
    stages=_stages,
    evaluate=_evaluate,
    export=_export,
)
