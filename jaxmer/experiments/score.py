"""Scores a finished model on labelled data, beside baselines that learn from those labels."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from sklearn import linear_model

from jaxmer import storage
from jaxmer.datasets import corpora, loader, splits, tokens
from jaxmer.datasets.dataset import Dataset
from jaxmer.datasets.summary import Summary
from jaxmer.errors import FileError, JaxmerError
from jaxmer.experiments import runner, scales, score_outputs
from jaxmer.experiments.lyrics_results import Levels
from jaxmer.experiments.score_outputs import FinishedModel
from jaxmer.metrics import scores
from jaxmer.metrics.predictions import Predictions, Target
from jaxmer.models import linear
from jaxmer.music.songs import Song
from jaxmer.readers import discovery, tables
from jaxmer.reports import pages
from jaxmer.reports.results import Results, Row, Scoreboard
from jaxmer.training.workdir import Workdir

_TARGETS = {"classes": "emotion", "multi_label": "multi_label", "regression": "valence_arousal"}
_FOLDS = 5
_BASELINES = ("majority", "tfidf")


@dataclasses.dataclass(frozen=True)
class Scored:
    """Labelled examples, and a model's outputs for them.

    Attributes:
        dataset: The examples.
        model: The model's name, with a checksum of its weights.
        outputs: A row for each example. It is NaN where the model gave no answer.
        songs: For each example, the output for its whole song, if the model read that at once.
    """

    dataset: Dataset
    model: str
    outputs: np.ndarray
    songs: np.ndarray | None = None

    @property
    def summary(self) -> Summary:
        return self.dataset.summary


def _load(config: ConfigDict, _stored: runner.Record | None) -> Scored:
    if not (config.data.path or config.data.corpus):
        raise JaxmerError("name the labelled data, with --config.data.path or --config.data.corpus")
    model = FinishedModel(config.model)
    data = _read(config.data, model)
    dataset = _with_parts_apart(_with_the_models_names(data, model))
    target = dataset.target
    rows = np.flatnonzero(np.isin(dataset.folds[0], ("validation", "test")))
    outputs, songs = np.full((len(dataset.examples), len(target.names)), np.nan), None
    if data.songs:
        sound = data.forms.get("mixture")
        clips = (
            score_outputs.of_clip(
                dataset.examples[row],
                data.songs[row],
                sound.read(row, 0, sound.lengths[row])
                if sound and data.present["audio"][row]
                else np.zeros(0),
            )
            for row in rows.tolist()
        )
        outputs[rows] = model.outputs(clips, len(rows), target)
    elif model.text_model:
        outputs[rows] = score_outputs.columns(
            model.text_model.predict(dataset.column("text")[rows]), target
        )
    else:
        texts = dataset.column("text")
        outputs[rows] = model.outputs(score_outputs.of_texts(texts[rows]), len(rows), target)
        if "song" in Levels(dataset).names:
            songs = outputs.copy()
            songs[rows] = _whole_songs(model, dataset.column("song")[rows], texts[rows], target)
    notes = [*dataset.summary.notes]
    if target.is_regression:
        scale = scales.stated(model.export.get("data", ""), outputs) if model.export else (-1, 1)
        songs = None if songs is None else scales.outputs_for(dataset, songs, scale)[0]
        outputs, note = scales.outputs_for(dataset, outputs, scale)
        notes += filter(None, [note])
    if model.export.get("data") == dataset.summary.name:
        notes.append("The model learned from data of this name. Any example it met flatters it.")
    if model.export.get("model") == "vectors" and not data.songs:
        notes.append(
            "The vectors were given words without chords. To score lines with their chords, "
            "evaluate the run that trained them, with --config.data.labels."
        )
    dataset = dataclasses.replace(
        dataset, summary=dataclasses.replace(dataset.summary, notes=notes)
    )
    return Scored(dataset, model.predictor.name, outputs, songs)


def _whole_songs(
    model: FinishedModel, songs: np.ndarray, texts: np.ndarray, target: Target
) -> np.ndarray:
    """For each segment, the output for all the words of its song."""
    names, index = np.unique(songs, return_inverse=True)
    parts: list[list[str]] = [[] for _ in names]
    for number, text in zip(index, texts, strict=True):
        parts[number].append(text)
    return model.outputs(score_outputs.of_texts(map(" ".join, parts)), len(parts), target)[index]


def _read(data: ConfigDict, model: FinishedModel) -> Any:
    """Reads the first kind of label that the data has, of those that the model can give."""
    kinds = ["classes", "multi_label", "regression"] if model.label_sets else ["regression"]
    if model.text_model:
        kinds.sort(key=model.text_model.target.kind.__ne__)
    names = list(dict.fromkeys(name for labels in model.label_sets for name in labels))
    reads = sorted(model.predictor.model.reads)
    fixed = {"classes": "", "unlabelled": "", "split_seed": 0, "folds": 1}
    missing = []
    for target in [data.target] if data.target else [_TARGETS[kind] for kind in kinds]:
        if target != "valence_arousal" and not names:
            raise JaxmerError("the model gives valence and arousal, not labels")
        options, known = (
            ConfigDict(data.to_dict() | fixed | {"target": target}),
            names or ["valence"],
        )
        try:
            if (data.input or _input(data, model)) == "lyrics":
                return loader.load(options, ["lyrics"], trained=known)
            options.modalities = ",".join(reads)
            return loader.load(options, reads, trained=known, rate=score_outputs.RATE)
        except tables.MissingColumn as error:
            missing.append(error)
    raise missing[0]


def _input(data: ConfigDict, model: FinishedModel) -> str:
    """Whether to read words alone, or whole songs as `predict` does."""
    if "lyrics" not in model.predictor.model.reads:
        return "songs"
    if data.corpus:
        has_sound = corpora.get(data.corpus, "lyrics", "recordings").kind == "recordings"
        return "songs" if has_sound and not model.text_model else "lyrics"
    root = storage.local(data.path)
    entries = (entry for entry in discovery.find([root]) if isinstance(entry, Song))
    in_files = any(discovery.has_audio(e) or (root.is_file() and not e.in_table) for e in entries)
    return "songs" if in_files else "lyrics"


def _with_the_models_names(dataset: Dataset, model: FinishedModel) -> Dataset:
    """Keeps the one set of the model's classes that the data uses, or the labels that occur."""
    target = dataset.target
    used = [name for name, count in dataset.summary.label_counts.items() if count]
    if target.kind == "regression":
        return dataset
    if target.kind == "multi_label":
        names, values = used, dataset.labels[:, [target.names.index(name) for name in used]]
    else:
        names = next((labels for labels in model.label_sets if set(used) <= set(labels)), [])
        if not names:
            sets = "; or ".join(", ".join(labels) for labels in model.label_sets)
            raise JaxmerError(f"the labels {', '.join(used)} are not all of one set: {sets}")
        if not model.export and "neutral" not in used:
            names = [name for name in names if name != "neutral"]
        values = np.array([names.index(name) for name in dataset.plain()])
    counts = {name: dataset.summary.label_counts[name] for name in names}
    return dataclasses.replace(
        dataset,
        target=Target(target.kind, names),
        labels=values,
        summary=dataclasses.replace(dataset.summary, labels=names, label_counts=counts),
    )


def _with_parts_apart(dataset: Dataset) -> Dataset:
    """A given split may cut through a song. Its test segments are then a song of their own."""
    examples = [
        example if part == "test" else dataclasses.replace(example, song=f"{part}/{example.song}")
        for example, part in zip(dataset.examples, dataset.folds[0], strict=True)
    ]
    return dataclasses.replace(dataset, examples=examples)


def _store(run: runner.Run[Scored]) -> runner.Record:
    def plain(rows: np.ndarray | None) -> Any:
        return rows if rows is None else np.where(np.isnan(rows), None, rows).tolist()  # type: ignore[call-overload]

    data = run.data
    found = {"model": data.model, "outputs": plain(data.outputs), "songs": plain(data.songs)}
    return data.dataset.to_json() | found


def _restore(_workdir: Workdir, record: runner.Record) -> Scored:
    outputs, songs = (record[key] and np.array(record[key], float) for key in ("outputs", "songs"))
    return Scored(Dataset.from_json(record), record["model"], outputs, songs)


def _evaluate(run: runner.Run[Scored], request: runner.Request) -> Results:
    if request.stage or request.other is not None:
        raise FileError(run.workdir.path, "holds no model", "use --model with a new --workdir")
    data, dataset, levels = run.data, run.data.dataset, Levels(run.data.dataset)
    rows, width = np.arange(len(dataset.examples)), len(dataset.target.names)
    usual = linear.constant_baseline(dataset.labels, width, len(rows))
    unanswered = np.isnan(data.outputs).any(1)
    found = levels.predictions(rows, np.where(unanswered[:, None], usual, data.outputs))
    if data.songs is not None:
        whole = np.where(np.isnan(data.songs).any(1, keepdims=True), usual, data.songs)
        found["song"] = levels.predictions(rows, whole)["song"]
    boards: list[Scoreboard] = []
    for level, everything in found.items():
        words: dict[str, list[str]] = {name: [] for name in everything.ids}
        for example in dataset.examples:
            words[example.song if level == "song" else example.id] += tokens.words(example.text)
        made = _baselines(everything, list(words.values()), run.config.seed)
        made["model"] = _row(data.model, everything)
        unit = "clip" if dataset.summary.seconds and level == "segment" else level
        pairs = [(a, b) for a in ("model", "rescaled") for b in _BASELINES]
        judged = "rescaled" if "rescaled" in made else "model"
        boards.append(
            Scoreboard(
                level,
                f"{len(made['model'].predictions.ids):,} test {unit}s",
                made,
                pairs,
                baselines=_BASELINES,
                highlights=[] if boards else [(judged, name) for name in _BASELINES],
            )
        )
    return Results(
        data=dataset.summary,
        boards=boards,
        method=pages.say("score", "method"),
        findings=pages.paragraphs(
            "score", "findings", boards[0], int(unanswered[dataset.rows("test")].sum())
        ),
        extra={"model": data.model, "levels": {board.name: board.to_json() for board in boards}},
    )


def _row(title: str, found: Predictions, folds: np.ndarray | None = None) -> Row:
    """The row of outputs for all parts. `folds` are the test rows', if each had its own fit."""
    tested, checked = (found.select(found.folds == part) for part in ("test", "validation"))
    tested = tested if folds is None else dataclasses.replace(tested, folds=folds.astype(str))
    return Row(title, tested, scores.selection_score(checked) if len(checked.ids) else None)


def _baselines(found: Predictions, words: Sequence[Sequence[str]], seed: int) -> dict[str, Row]:
    """Rows that learn from these labels, each scored on examples that it did not learn from."""
    tested, checked = found.folds == "test", found.folds == "validation"
    (size, width), kind, labels = found.outputs.shape, found.target.kind, found.labels
    constant = found.with_outputs(linear.constant_baseline(labels[tested], width, size))
    rows = {"majority": _row("Majority class" if kind == "classes" else "Mean label", constant)}
    if len(set(found.groups[tested])) < 2 * _FOLDS:
        return rows
    folds = np.full(size, -1)
    folds[tested] = splits.grouped_folds(np.zeros(tested.sum()), found.groups[tested], _FOLDS, seed)
    # The examples that each fit scores, and those that it tunes on.
    fits = [(folds == fold, folds == (fold + 1) % _FOLDS) for fold in range(_FOLDS)]
    fits += [(checked, folds == 0)] if checked.any() else []
    titles = {"tfidf": "TF-IDF, cross-validated"} if any(words) else {}
    titles |= {"rescaled": "The model, fitted to your scale"} if kind == "regression" else {}
    outputs = {name: np.zeros((size, width)) for name in titles}
    for scored, tuning in fits:
        if "tfidf" in outputs:
            parts = ~(scored | tuning), tuning, scored
            texts = [list(itertools.compress(words, part)) for part in parts]
            outputs["tfidf"][scored] = linear.tfidf_baseline(
                texts, labels[parts[0]], labels[tuning], width, kind
            )[1]
        for column in range(width) if "rescaled" in outputs else ():
            values, known = found.outputs[:, [column]], tested & ~scored
            line = linear_model.LinearRegression().fit(values[known], labels[known, column])
            outputs["rescaled"][scored, column] = line.predict(values[scored])
    return rows | {
        name: _row(titles[name], found.with_outputs(each), folds[tested])
        for name, each in outputs.items()
    }


def _refuse_export(run: runner.Run[Scored], _out: storage.Place, _stage: str | None) -> None:
    raise FileError(run.workdir.path, "holds no model", f"it has the scores of {run.data.model}")


def _fingerprints(run: runner.Run[Scored]) -> Mapping[str, str]:
    return {"weights": run.data.model, "examples": run.data.summary.examples_fingerprint}


JOB = runner.Job[Scored](
    title="A finished model on labelled data",
    limits={
        "data.target": ("", *_TARGETS.values()),
        "data.input": ("", "lyrics", "songs"),
        "data.split": ("given", "grouped"),
        "data.segment_seconds": (0, 86_400),
        "data.segment_words": (0, 100_000),
    },
    load=_load,
    fingerprints=_fingerprints,
    store=_store,
    restore=_restore,
    stages=lambda _: (),
    evaluate=_evaluate,
    export=_refuse_export,
)
