"""From trained text models to the results of the lyrics job."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np
from ml_collections import ConfigDict

from jaxmer.datasets import loader, tokens
from jaxmer.datasets.dataset import Dataset
from jaxmer.errors import JaxmerError
from jaxmer.experiments import runner, scales
from jaxmer.experiments.lyrics_models import LyricsRun, trained_models
from jaxmer.log import logger
from jaxmer.metrics import scores
from jaxmer.metrics.predictions import Predictions
from jaxmer.models import linear
from jaxmer.reports import lyrics as lyrics_report
from jaxmer.reports.results import Results, Row, Scoreboard, ShadedText
from jaxmer.training import supervised

ENSEMBLE_SIZE = 3
_SCORED = ("validation", "test")
_ATTENTION_SAMPLES = 8

Scored = Mapping[str, Mapping[str, Predictions]]
"""One row's predictions, for each part of `_SCORED` and each level."""


@dataclasses.dataclass(frozen=True)
class Levels:
    """Scores a dataset's segments alone, and pooled by song."""

    dataset: Dataset

    @functools.cached_property
    def names(self) -> list[str]:
        """What is scored, the headline first. Songs lead where each has one label throughout."""
        songs = self.dataset.column("song").tolist()
        if len(set(songs)) == len(songs):
            return ["segment"]
        labelled = set(zip(songs, map(repr, self.dataset.plain()), strict=True))
        return ["song", "segment"] if len(labelled) == len(set(songs)) else ["segment", "song"]

    @functools.cached_property
    def _words(self) -> np.ndarray:
        return np.array([len(example.text.split()) or 1 for example in self.dataset.examples])

    def predictions(self, rows: np.ndarray, outputs: np.ndarray) -> dict[str, Predictions]:
        """At each level. A song's output is the mean of its segments', weighted by their words."""
        dataset, target = self.dataset, self.dataset.target
        columns = dataset.column("id"), dataset.column("group"), dataset.folds[0], dataset.labels
        ids, groups, parts, labels = (column[rows] for column in columns)
        found = Predictions(ids, groups, parts, labels, outputs, target)
        songs, words = dataset.column("song")[rows], self._words[rows]
        return {n: found.pooled(songs, words) if n == "song" else found for n in self.names}

    def selection_score(self, rows: np.ndarray, outputs: np.ndarray) -> float:
        return _selection_score(self.predictions(rows, outputs))


def _selection_score(levels: Mapping[str, Predictions]) -> float:
    """The mean over levels: a few hundred songs alone are too noisy to choose by."""
    return float(np.mean([scores.selection_score(each) for each in levels.values()]))


def evaluate(run: LyricsRun, request: runner.Request) -> Results:
    """Scores each model's best weights so far, beside the baselines."""
    if request.other is not None:
        run = dataclasses.replace(run, data=_testing_on(request.other, run.data))
    dataset, levels = run.data, Levels(run.data)
    constant = "Majority class" if dataset.target.kind == "classes" else "Training mean"
    titles = {"majority": constant, "tfidf": "TF-IDF", "ensemble": "Mean of the best three"}
    outputs, attention, stages = {}, {}, {}
    for model in trained_models(run, request.stage):
        name = model.spec.name
        logger.info("Evaluating %s.", name)
        best, inputs = run.workdir.best(name, request.step), model.inputs()
        made = {
            part: supervised.predict(model.module, best.variables, model.batches(inputs, part))[0]
            for part in _SCORED
        }
        outputs[name] = {
            part: model.objective().interpret(made[part]["logits"]) for part in _SCORED
        }
        titles[name], stages[name] = model.title, best.summary()
        if "attention" in made["test"] and not model.spec.encoder:  # That has pieces, not words.
            attention[name] = made["test"]["attention"]
    ranked = scores.ranked({name: stage["best_score"] for name, stage in stages.items()})
    members = ranked[:ENSEMBLE_SIZE] if len(ranked) >= ENSEMBLE_SIZE else []
    if members:
        outputs["ensemble"] = {p: np.mean([outputs[n][p] for n in members], 0) for p in _SCORED}
    for name in ("lyrics2vec", "bilm"):
        if run.workdir.checkpoints(name).steps:
            step, _, history = run.workdir.checkpoints(name).restore()
            stages[name] = {"step": step, "history": history}

    rows = _baselines(levels) | {
        name: {part: levels.predictions(dataset.rows(part), each[part]) for part in _SCORED}
        for name, each in outputs.items()
    }
    validation = {name: _selection_score(each["validation"]) for name, each in rows.items()}
    boards = [
        Scoreboard(
            level,
            f"{len(rows['majority']['test'][level].ids):,} test {level}s",
            {n: Row(titles[n], each["test"][level], validation[n]) for n, each in rows.items()},
            [*((name, "tfidf") for name in outputs), ("bilstm", "no_lyrics_step")],
            baselines=("majority", "tfidf"),
            highlights=[("bilstm", "no_lyrics_step")] if level == levels.names[0] else [],
        )
        for level in levels.names
    ]
    attending = next((name for name in ranked if name in attention), "")
    samples = (
        _samples(dataset, outputs[attending]["test"], attention[attending]) if attending else []
    )
    return Results(
        data=dataset.summary,
        boards=boards,
        stages=stages,
        method=lyrics_report.say("method"),
        findings=[lyrics_report.say("ensemble", members, titles)],
        sections=lyrics_report.sections(dataset.summary, titles.get(attending, ""), samples),
        extra={
            "levels": {board.name: board.to_json() for board in boards},
            "ensemble": members,
        },
    )


def _testing_on(config: ConfigDict, own: Dataset) -> Dataset:
    """The run's own segments to learn from, and the test segments of other data that are new."""
    other = scales.ratings_for(own, loader.load(config, ["lyrics"], trained=own.target.names))
    known, tested = np.flatnonzero(own.folds[0] != "test"), other.rows("test")
    learned = {tokens.clean(text) for text in own.column("text")[known]}
    fresh = [row for row in tested if tokens.clean(other.examples[row].text) not in learned]
    if not fresh:
        raise JaxmerError("the run has learned from every segment of that data")
    summary = other.with_leaks_from(own).summary
    skipped = {"segment that the run learned from": len(tested) - len(fresh)}
    size = dataclasses.replace(
        summary.split_sizes["test"],
        songs=len(set(other.column("song")[fresh])),
        examples=len(fresh),
    )
    summary = dataclasses.replace(
        summary,
        split_sizes=own.summary.split_sizes | {"test": size},
        skipped=summary.skipped | (skipped if len(fresh) < len(tested) else {}),
    )
    examples = [
        *(
            dataclasses.replace(e := own.examples[row], song=f"learned/{e.song}")
            for row in known.tolist()
        ),
        *(other.examples[row] for row in fresh),
    ]
    if all(text == text.lower() for text in own.column("text")):  # The models know no capitals.
        examples = [dataclasses.replace(each, text=each.text.lower()) for each in examples]
    values = np.concatenate([own.labels[known], other.labels[fresh]])
    folds = np.hstack([own.folds[:1, known], other.folds[:1, fresh]])
    return Dataset(examples, own.target, values, folds, summary)


def _baselines(levels: Levels) -> dict[str, Scored]:
    """The majority (or the mean) and TF-IDF. For songs, both are fitted to whole songs."""
    dataset, width = levels.dataset, len(levels.dataset.target.names)
    rows = {part: dataset.rows(part) for part in ("train", *_SCORED)}
    blank = {part: levels.predictions(r, np.zeros((len(r), width))) for part, r in rows.items()}
    found: dict[str, dict[str, dict[str, Predictions]]] = {
        name: {part: {} for part in _SCORED} for name in ("majority", "tfidf")
    }
    for level in levels.names:
        owners, documents = dataset.column("song" if level == "song" else "id"), []
        for part, numbers in rows.items():
            words: dict[str, list[str]] = {name: [] for name in blank[part][level].ids}
            for row in numbers:
                words[owners[row]] += tokens.words(dataset.examples[row].text)
            documents.append(list(words.values()))
        train, validation = (blank[part][level].labels for part in ("train", "validation"))
        tfidf = linear.tfidf_baseline(documents, train, validation, width, dataset.target.kind)
        for part, outputs in zip(_SCORED, tfidf, strict=True):
            usual = linear.constant_baseline(train, width, len(outputs))
            found["majority"][part][level] = blank[part][level].with_outputs(usual)
            found["tfidf"][part][level] = blank[part][level].with_outputs(outputs)
    return dict(found)


def _samples(dataset: Dataset, outputs: np.ndarray, attention: np.ndarray) -> list[ShadedText]:
    """Test segments at even steps, right or wrong, with the attention that each word gets."""
    test, target, samples = dataset.rows("test"), dataset.target, []
    for place in np.unique(np.linspace(0, len(test) - 1, _ATTENTION_SAMPLES).astype(int)):
        truth, output, weights = dataset.labels[test[place]], outputs[place], attention[place]
        guess = f"{target.names[output.argmax()]} ({output.max():.0%})"
        if target.kind == "classes":
            label = target.names[truth]
        elif target.kind == "multi_label":
            label = ", ".join(np.array(target.names)[truth == 1]) or "none"
        else:
            label, guess = (", ".join(f"{v:.2f}" for v in values) for values in (truth, output))
        shades = (weights / max(weights.max(), 1e-9)).tolist()
        words = zip(tokens.words(dataset.examples[test[place]].text), shades, strict=False)
        samples.append(ShadedText(f"Labelled {label}; predicted {guess}", list(words)))
    return samples
