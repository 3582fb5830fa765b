"""From trained text models to metrics.json, the predictions and the report."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer import storage
from jaxmer.datasets import tokens
from jaxmer.datasets.lyrics import LyricsData, Segment
from jaxmer.errors import JaxmerError
from jaxmer.features.batches import Batches, Inputs
from jaxmer.inference.text_models import RNNS, Blueprint
from jaxmer.log import logger
from jaxmer.metrics import scores, significance
from jaxmer.metrics.predictions import Predictions, Target
from jaxmer.models import linear
from jaxmer.reports import lyrics as lyrics_report
from jaxmer.reports import prediction_files
from jaxmer.training import supervised
from jaxmer.training.workdir import Workdir
from jaxmer.version import __version__

ENSEMBLE_SIZE = 3
_ATTENTION_SAMPLES = 8


@dataclasses.dataclass(frozen=True)
class Run:
    """A run's data, as its models and scores need it."""

    config: ConfigDict
    workdir: Workdir
    summary: dict[str, Any]
    segments: list[Segment]

    @functools.cached_property
    def texts(self) -> list[str]:
        return [segment.text for segment in self.segments]

    @functools.cached_property
    def targets(self) -> np.ndarray:
        if self.summary["regression"]:
            return np.array([segment.target for segment in self.segments])
        return np.array([self.summary["labels"].index(segment.target) for segment in self.segments])

    @functools.cached_property
    def columns(self) -> dict[str, np.ndarray]:
        columns = {
            name: np.array([getattr(s, name) for s in self.segments])
            for name in ("id", "song", "group", "split")
        }
        return columns | {"words": np.array([len(text.split()) for text in self.texts])}

    @functools.cached_property
    def levels(self) -> list[str]:
        """What is scored, the headline first: songs lead where a song has one label throughout."""
        songs = len(set(self.columns["song"]))
        if songs == len(self.segments):
            return ["segment"]
        uniform = len({(segment.song, repr(segment.target)) for segment in self.segments}) == songs
        return ["song", "segment"] if uniform else ["segment", "song"]

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.columns["split"] == split)

    def batches(self, inputs: Inputs, split: str) -> Batches:
        options = self.config.train
        buckets = options.buckets if split == "train" else min(options.buckets, 2)
        return Batches(
            inputs, self.rows(split), options.batch_size, buckets=buckets, seed=self.config.seed
        )

    def testing(self, other: LyricsData) -> "Run":
        """This run with the test segments of other data, less any that it learned from."""
        known = [segment for segment in self.segments if segment.split != "test"]
        texts = {segment.text for segment in known}
        tested = [segment for segment in other.segments if segment.split == "test"]
        fresh = [segment for segment in tested if segment.text not in texts]
        if not fresh:
            raise JaxmerError("the run has learned from every segment of that data")
        skipped = {"segment that the run learned from": len(tested) - len(fresh)}
        # A group is named for its first artist or song, and then numbered.
        ours, theirs = ({s.group.rpartition(" #")[0] for s in part} for part in (known, fresh))
        size = {"songs": len({segment.song for segment in fresh}), "segments": len(fresh)}
        summary = other.summary | {
            "split_sizes": self.summary["split_sizes"] | {"test": size},
            "leaking_groups": sum(" row " not in name for name in ours & theirs),
            "skipped": other.summary["skipped"] | (skipped if len(fresh) < len(tested) else {}),
        }
        known = [dataclasses.replace(s, song=f"learned/{s.song}") for s in known]
        return dataclasses.replace(self, summary=summary, segments=known + fresh)

    def about(self) -> dict[str, Any]:
        """What an export records of the data: `predict` gives it texts like these."""
        rows = self.rows("train")
        sample = [
            word
            for row in rows[:: 1 + len(rows) // 1_000]
            for word in tokens.words(self.texts[row])
        ]
        return {
            "data": self.summary["name"],
            "demonstration": self.summary["demonstration"],
            "segment_words": int(np.percentile(self.columns["words"][rows], 75)),
            "english": tokens.is_english(sample),
        }

    def blueprint(self, name: str) -> Blueprint:
        config, scaling = self.config, []
        if self.summary["regression"]:
            values = self.targets[self.rows("train")]
            scaling = [values.mean(0).tolist(), np.maximum(values.std(0), 1e-6).tolist()]
        encoder = config.encoder.large if name == "bert" else config.encoder.small
        model = config.model
        return Blueprint(
            name,
            self.workdir.path,
            self.summary["labels"],
            model.hidden,
            model.dropout,
            encoder,
            config.encoder.dtype,
            scaling,
        )

    def predictions(self, rows: np.ndarray, outputs: np.ndarray) -> Predictions:
        ids, groups, parts = (self.columns[name][rows] for name in ("id", "group", "split"))
        target = Target(
            "regression" if self.summary["regression"] else "classes", self.summary["labels"]
        )
        return Predictions(ids, groups, parts, self.targets[rows], outputs, target)

    def at_level(self, level: str, rows: np.ndarray, found: Predictions) -> Predictions:
        """A song's prediction is the mean of its segments', weighted by their words."""
        return (
            found.pooled(self.columns["song"][rows], self.columns["words"][rows])
            if level == "song"
            else found
        )

    def merit(self, rows: np.ndarray, found: Predictions) -> float:
        """The mean over levels: a few hundred songs alone are too noisy to stop by."""
        return float(
            np.mean([scores.merit(self.at_level(level, rows, found)) for level in self.levels])
        )


def write(run: Run, names: Sequence[str], step: int | None, out: storage.Place) -> dict[str, Any]:
    """Scores the named models on the test split, writes into `out`, and returns the metrics."""
    test = run.rows("test")
    outputs, attention = {}, {}
    stages: dict[str, dict[str, Any]] = {}
    for name in names:
        logger.info("Evaluating %s.", name)
        best, blueprint = run.workdir.best(name, step), run.blueprint(name)
        made, _ = supervised.predict(
            blueprint.module(), best.variables, run.batches(blueprint.inputs(run.texts), "test")
        )
        outputs[name] = blueprint.interpret(made["logits"])
        stages[name] = best.summary()
        if name in RNNS:
            attention[name] = made["attention"]
    ranked = sorted(names, key=lambda name: -stages[name]["best_score"])
    members = ranked[:ENSEMBLE_SIZE] if len(ranked) >= ENSEMBLE_SIZE else []
    if members:
        outputs["ensemble"] = np.mean([outputs[name] for name in members], axis=0)
    for stage in ("lyrics2vec", "bilm"):
        if run.workdir.checkpoints(stage).steps:
            found, _, history = run.workdir.checkpoints(stage).restore()
            stages[stage] = {"step": found, "history": history}

    levels: dict[str, Any] = {}
    for level in run.levels:
        predictions = _baselines(run, level) | {
            name: run.at_level(level, test, run.predictions(test, values))
            for name, values in outputs.items()
        }
        table = f"predictions-{level}.csv" if levels else "predictions.csv"
        prediction_files.write(out / table, predictions, run.summary["labels"], run.summary)
        tested = [(name, "tfidf") for name in outputs] + [("bilstm", "no_lyrics_step")]
        levels[level] = {
            "examples": len(predictions["majority"].ids),
            "results": {name: scores.summarise(each) for name, each in predictions.items()},
            "comparisons": significance.compare_pairs(predictions, tested),
        }
    metrics = {
        "experiment": "lyrics",
        "jaxmer": __version__,
        "data": run.summary,
        "headline": run.levels[0],
        "results": levels[run.levels[0]]["results"],
        "levels": levels,
        "titles": lyrics_report.titles(run.config, run.summary),
        "best_on_validation": ranked[0],
        "ensemble": members,
        "stages": stages,
    }
    storage.write_json(out / "metrics.json", metrics)
    shown = next((name for name in ranked if name in attention), None)
    samples = _attention_samples(run, outputs[shown], attention[shown]) if shown else []
    with storage.replacing(out / "report.html") as file:
        file.write(lyrics_report.page(metrics, run.config, shown, samples))
    logger.info("Report: %s", out / "report.html")
    return metrics


def _baselines(run: Run, level: str) -> dict[str, Predictions]:
    """The majority (or the mean) and TF-IDF. For songs, both are fitted to whole songs."""
    texts, truths = [], []
    for split in ("train", "validation", "test"):
        rows = run.rows(split)
        truth = run.at_level(
            level, rows, run.predictions(rows, np.zeros((len(rows), len(run.summary["labels"]))))
        )
        words: dict[str, list[str]] = {name: [] for name in truth.ids}
        for row, name in zip(
            rows, run.columns["song" if level == "song" else "id"][rows], strict=True
        ):
            words[name] += tokens.words(run.texts[row])
        texts.append([words[name] for name in truth.ids])
        truths.append(truth)
    train, _, test = truths
    if test.target.is_regression:
        usual = train.labels.mean(0)
    else:
        usual = np.bincount(train.labels, minlength=test.outputs.shape[1]) / len(train.labels)
    return {
        "majority": dataclasses.replace(test, outputs=np.tile(usual, (len(test.ids), 1))),
        "tfidf": dataclasses.replace(
            test,
            outputs=linear.tfidf_baseline(texts, train.labels, truths[1].labels, len(usual)),
        ),
    }


def _attention_samples(
    run: Run, outputs: np.ndarray, attention: np.ndarray
) -> list[dict[str, Any]]:
    """Test segments at even steps, right or wrong, with each word's weight."""
    test, names, samples = run.rows("test"), run.summary["labels"], []
    for place in np.unique(np.linspace(0, len(test) - 1, _ATTENTION_SAMPLES).astype(int)):
        segment, weights = run.segments[test[place]], attention[place]
        if run.summary["regression"]:
            truth, guess = (
                ", ".join(f"{value:.2f}" for value in values)
                for values in (segment.target, outputs[place])
            )
        else:
            truth, guess = (
                str(segment.target),
                f"{names[outputs[place].argmax()]} ({outputs[place].max():.0%})",
            )
        shades = (weights / max(weights.max(), 1e-9)).tolist()
        samples.append(
            {
                "label": truth,
                "predicted": guess,
                "words": list(zip(tokens.words(segment.text), shades, strict=False)),
            }
        )
    return samples
