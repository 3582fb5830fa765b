"""A finished model as a learner, beside baselines that are cross-validated on its test labels."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from sklearn import linear_model

from jaxmer import settings, storage
from jaxmer.datasets import corpora, loader, sources, splits
from jaxmer.datasets import songs as song_loader
from jaxmer.datasets.dataset import Dataset, to_nullable
from jaxmer.errors import FileError, JaxmerError
from jaxmer.experiments import folds, other_data
from jaxmer.experiments.learners import baselines
from jaxmer.experiments.learners.base import Context, Learner
from jaxmer.inference import exports, pools, text_models
from jaxmer.inference.predictor import Predictor, Record
from jaxmer.metrics.predictions import Target
from jaxmer.music.emotions import DIMENSIONS, QUADRANTS
from jaxmer.music.songs import CURVES, RATINGS, TARGETS, Segment, Song
from jaxmer.progress import progress
from jaxmer.readers import discovery, tables
from jaxmer.readers.audio import Waveform
from jaxmer.reports import pages
from jaxmer.reports import supervised as report
from jaxmer.reports.results import Results

_TARGETS = {"classes": "emotion", "multi_label": "multi_label", "regression": RATINGS}
_LIMITS = {
    "data.target": ("", *(name for name, kind in TARGETS.items() if kind != CURVES)),
    "data.input": ("", "lyrics", "songs"),
}
_FOLDS = 5
_BASELINES = ("majority", "tfidf")
_RATE = 16_000  # Of the clips. Each model resamples them to its own rate.
_POLARITIES = ("negative", "positive")
_AT_ONCE = 32


@dataclasses.dataclass(frozen=True)
class FinishedModel:
    """A model that ships, by its name, or an export, by its folder."""

    source: str

    @functools.cached_property
    def predictor(self) -> Predictor:
        return Predictor(pools.load(self.source, reuse=False))  # Opening it cites its weights.

    @functools.cached_property
    def export(self) -> Mapping[str, Any]:
        """The export's model.json, or nothing for a model that ships."""
        folder = storage.local(self.source)
        record = exports.read(folder) if (folder / "model.json").exists() else {}
        return record if self.predictor.model.target else {}

    @functools.cached_property
    def text_model(self) -> text_models.TrainedTextModel | None:
        """An export of the lyrics job is given segments as its run gave them."""
        is_text = self.export.get("model") == "text"
        return text_models.load(storage.local(self.source)) if is_text else None

    @property
    def label_sets(self) -> list[list[str]]:
        """Each set of classes that it can tell apart."""
        labels = list(self.predictor.model.labels)
        if self.export:
            return [labels] if labels else []
        return [[*labels, "neutral"], list(QUADRANTS), [*_POLARITIES, "neutral"]]

    @property
    def ratings(self) -> Sequence[str]:
        """The names of the values that it gives."""
        target = self.predictor.model.target
        return target.names if target and target.is_regression else DIMENSIONS

    def outputs(
        self, songs: Iterable[Song], count: int, target: Target, corpus: str = ""
    ) -> np.ndarray:
        """`[count, names]` outputs, with NaN for a song that the model does not score.

        If the model has a head for the ratings of `corpus`, valence and arousal are that head's.
        """
        remaining = iter(progress(songs, "Scoring", count))
        found: list[dict[str, float]] = []
        while group := list(itertools.islice(remaining, _AT_ONCE)):
            for song, mood in zip(group, self.predictor.model.score(group), strict=True):
                found.append(_named(self.predictor.record(song, mood)))
                if (own := mood.by.get("audio", mood).ratings.get(corpus)) is not None:
                    found[-1] |= zip(DIMENSIONS, own[0].tolist(), strict=True)
        return _columns(found, target)


def _named(record: Record) -> dict[str, float]:
    """A song's scores under every name that a label may have."""
    song = record["song"]
    felt = 1 - (song["neutral"] or 0)
    named = {name: song[name] for name in ("valence", "arousal", "neutral")}
    if song["valence"] is not None:
        shares = (1 - song["valence"]) / 2, (1 + song["valence"]) / 2
        named |= {name: felt * share for name, share in zip(_POLARITIES, shares, strict=True)}
    named |= (song["quadrants"] or {}) | (song["values"] or {})
    return named | {name: felt * share for name, share in (song["emotions"] or {}).items()}


def _columns(found: Sequence[Mapping[str, float]], target: Target) -> np.ndarray:
    """The target's columns of some named scores. The probabilities of classes sum to 1."""
    rows = np.array([[each.get(name) for name in target.names] for each in found], float)
    if np.isnan(rows).any(1).all():
        raise JaxmerError(
            f"the model gives no {', '.join(target.names)} for any example. It may need another "
            "input, language or kind of label; `jaxmer predict` shows what it makes of a song"
        )
    if target.kind == "classes":
        rows /= np.maximum(rows.sum(1, keepdims=True), 1e-30)
    return rows


def _of_texts(texts: Iterable[str]) -> Iterator[Song]:
    for text in texts:
        yield from song_loader.load(Song("", (Segment(text),)))


def _of_clip(dataset: Dataset, row: int) -> Song:
    """The part of a song that an example labels: its lines, their chords, and its sound."""
    example, song, waveform = dataset.examples[row], dataset.songs[row], None
    start, end = example.start or 0.0, example.end or np.inf
    inside = [
        Segment(line.text, cast=line.cast)
        for line in song.lines
        if line.start is None or start <= (line.start + (line.end or line.start)) / 2 <= end
    ]
    is_whole = len(inside) == len(song.lines)
    chords = song.chords if is_whole else tuple(line.cast for line in inside if line.cast)
    if example.text and not any(line.text for line in inside):  # Whisper heard it.
        inside.append(Segment(example.text))
    if dataset.present["audio"][row] and (sound := dataset.forms.get("mixture")):
        waveform = Waveform(Song(audio=sound.read(row, 0, sound.lengths[row]), rate=_RATE))
    lines = tuple(inside)
    return dataclasses.replace(song, lines=lines, written=(), chords=chords, waveform=waveform)


def with_baselines(context: Context) -> list[Learner]:
    """The config's `model`, after the rows that learn from the data that it is tested on."""
    settings.require(context.config, _LIMITS)
    if context.request.stage or context.request.other is not None:
        raise FileError(context.workdir.path, "holds no model", "use --model with a new --workdir")
    model = Finished(context)
    if context.whole is None:
        return [model]
    dataset, rows = context.dataset, list[Learner]([_TestMajority(context)])
    if len(set(dataset.column("group")[dataset.rows("test")])) >= 2 * _FOLDS:
        rows += [_Tfidf(context)] if dataset.present["lyrics"].any() else []
        rows += [_Rescaled(context, model)] if dataset.target.is_regression else []
    (rows[-1] if isinstance(rows[-1], _Rescaled) else model).highlights = _BASELINES
    return [*rows, model]


class Finished(Learner):
    """A model that ships, or an export. It is run as the data is read, and its outputs are kept.

    The run's record has its `model`, a name with a checksum of the weights; its `outputs`, with
    null where it gave no answer; and if it read whole songs at once, those outputs as `songs`.
    """

    name, against = "model", _BASELINES

    def __init__(self, context: Context, outputs: np.ndarray | None = None) -> None:
        super().__init__(context)
        self.title, self.method = context.record.get("model", ""), report.say("score")
        self._given = outputs

    def load(self) -> Dataset:
        data = self.config.data
        if not (data.path or data.corpus):
            raise JaxmerError(
                "name the labelled data, with --config.data.path or --config.data.corpus"
            )
        model = FinishedModel(self.config.model)
        if len((dataset := _read(data, model)).heads) > 1:
            raise JaxmerError("these corpora differ in their labels; score on one at a time")
        dataset = _with_the_models_names(dataset, model)
        by_song = folds.SONG in folds.Levels(dataset, self.config.levels.split(",")).names
        outputs = _outputs(model, dataset, by_song=by_song)
        if dataset.target.is_regression:
            source = model.export.get("data", "")
            scale = other_data.stated(source, outputs["outputs"]) if model.export else (-1, 1)
            scale = tuple(model.export.get("scale", ())) or scale
            scaled = {
                k: other_data.outputs_for(dataset, each, scale) for k, each in outputs.items()
            }
            outputs = {key: each for key, (each, _) in scaled.items()}
            dataset = dataset.with_notes(scaled["outputs"][1])
        notes = pages.paragraphs("supervised", "score_notes", model.export, dataset)
        plain = {key: to_nullable(each) for key, each in outputs.items()}
        self.context.record.update({"model": model.predictor.model.name, "songs": None} | plain)
        return dataclasses.replace(dataset.with_notes(*notes), fingerprints={})

    def fingerprints(self) -> dict[str, str]:
        return {"weights": self.title, "examples": self.dataset.summary.examples_fingerprint}

    def _stored(self, key: str) -> np.ndarray:
        """Where the model gave no answer, it gets the constant one."""
        found = np.array(self.context.record[key], float)
        constant = folds.constant(self.dataset, np.arange(len(found)))
        return np.where(np.isnan(found).any(1, keepdims=True), constant, found)

    @functools.cached_property
    def outputs(self) -> np.ndarray:
        """`[examples, names]`."""
        return self._stored("outputs") if self._given is None else self._given

    def predict(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.outputs[rows])

    @functools.cached_property
    def for_songs(self) -> "Finished":
        outputs = self._stored("songs") if self.context.record["songs"] else self.outputs
        return Finished(self.context.songs, self.context.levels.by_song(outputs).outputs)

    def describe(self, results: Results, tested: Dataset, scored: Sequence[int]) -> Results:
        outputs = np.array(self.context.record["outputs"], float)[tested.rows("test")]
        unanswered = int(np.isnan(outputs).any(1).sum())
        said = pages.paragraphs("supervised", "score_findings", results.boards[0], unanswered)
        results = dataclasses.replace(results, title="A finished model on labelled data")
        return results.extended(findings=said, extra={"model": self.title})


class _TestMajority(baselines.Majority):
    """The best constant for the test labels."""

    other_title = "Mean label"

    def predict(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        return np.tile(folds.constant(self.dataset, self.dataset.rows("test")), (len(rows), 1))


class _CrossValidated(Learner):
    """Learns from the test part too, and scores each fifth of its groups by a fit without it."""

    @functools.cached_property
    def inner(self) -> np.ndarray:
        """Each example's fifth, or -1 outside the test part."""
        found, test = np.full(len(self.dataset.examples), -1), self.dataset.rows("test")
        groups = self.dataset.column("group")[test]
        found[test] = splits.grouped_folds(np.zeros(len(test)), groups, _FOLDS, self.config.seed)
        return found

    def tested_in(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.inner[rows], str)

    def fit_predict(self, rows: np.ndarray, fifth: int) -> np.ndarray:
        """The outputs for `rows`, a fifth or the validation part, from a fit on other rows."""
        raise NotImplementedError

    def predict(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        outputs, inner = np.zeros((len(rows), len(dataset.target.names))), self.inner[rows]
        for fifth in np.unique(inner):
            outputs[inner == fifth] = self.fit_predict(rows[inner == fifth], fifth)
        return outputs


class _Tfidf(_CrossValidated):
    name, title, is_baseline, refits_on_songs = "tfidf", "TF-IDF, cross-validated", True, True

    def fit_predict(self, rows: np.ndarray, fifth: int) -> np.ndarray:
        tuning = np.flatnonzero(self.inner == (fifth + 1) % _FOLDS)
        train = np.setdiff1d(np.arange(len(self.inner)), [*rows, *tuning])
        texts = self.dataset.column("text")[rows].tolist()
        return baselines.tfidf_outputs(self.dataset, train, tuning, texts)[1]


class _Rescaled(_CrossValidated):
    """The model's values, each through a line that is fitted to the ratings."""

    name, title, against = "rescaled", "The model, fitted to your scale", _BASELINES

    def __init__(self, context: Context, model: Finished) -> None:
        super().__init__(context)
        self._model = model

    def fit_predict(self, rows: np.ndarray, fifth: int) -> np.ndarray:
        known = np.setdiff1d(self.dataset.rows("test"), rows)
        columns = zip(self._model.outputs.T[..., None], self.dataset.labels.T, strict=True)
        line = linear_model.LinearRegression()
        rated = ((x, y, known[~np.isnan(y[known])]) for x, y in columns)
        found = (
            line.fit(x[r], y[r]).predict(x[rows]) if len(r) else x[rows, 0] for x, y, r in rated
        )
        return np.stack(list(found), 1)

    @functools.cached_property
    def for_songs(self) -> Learner:
        return _Rescaled(self.context.songs, self._model.for_songs)


def _outputs(model: FinishedModel, dataset: Dataset, *, by_song: bool) -> dict[str, np.ndarray]:
    """The `outputs` of the examples that are scored, and any of their whole `songs`."""
    rows = dataset.rows(("validation", "test"))
    target, texts = dataset.target, dataset.column("text")[rows]
    if dataset.songs:
        clips = (_of_clip(dataset, row) for row in rows.tolist())
        found = {"outputs": model.outputs(clips, len(rows), target, dataset.summary.name)}
    elif model.text_model:
        found = {"outputs": _columns(model.text_model.predict(texts), target)}
    else:
        found = {"outputs": model.outputs(_of_texts(texts), len(rows), target)}
        if by_song:
            levels = folds.Levels(dataset, [folds.SEGMENT])
            numbers, index = np.unique(levels.song_numbers[rows], return_inverse=True)
            songs = _of_texts(levels.songs.column("text")[numbers])
            found["songs"] = model.outputs(songs, len(numbers), target)[index]
    return {key: folds.spread(dataset, rows, each) for key, each in found.items()}


def _read(data: ConfigDict, model: FinishedModel) -> Dataset:
    """Reads the first kind of label that the data has, of those that the model can give."""
    kinds = ["classes", "multi_label", "regression"] if model.label_sets else ["regression"]
    if (corpus := corpora.CORPORA.get(data.corpus)) and corpus.scale and not corpus.classes:
        kinds = ["regression"]
    if model.text_model:
        kinds.sort(key=model.text_model.target.kind.__ne__)
    names = list(dict.fromkeys(name for labels in model.label_sets for name in labels))
    reads = sorted(model.predictor.model.reads)
    fixed = {"classes": "", "unlabelled": "", "split_seed": 0, "folds": 1}
    missing = []
    for target in [data.target] if data.target else [_TARGETS[kind] for kind in kinds]:
        options, known = ConfigDict(data.to_dict() | fixed | {"target": target}), names
        if TARGETS[target] == RATINGS:
            known = list(model.ratings)
            options.label_column = data.label_column or ",".join(known)
        elif not names:
            raise JaxmerError(f"the model gives {' and '.join(model.ratings)}, not labels")
        try:
            if (data.input or _input(data, model)) == "lyrics":
                return loader.load(options, ["lyrics"], trained=known)
            options.modalities = ",".join(reads)
            options.recognise = model.predictor.recognises
            return loader.load(options, reads, trained=known, rate=_RATE)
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
    root = storage.local(sources.listed(data.path)[0])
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
    dataset = dataset.with_summary(labels=names, label_counts=counts)
    return dataclasses.replace(dataset, target=Target(target.kind, names), labels=values)
