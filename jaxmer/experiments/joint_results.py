"""From trained vectors to metrics.json, the predictions and the report."""

import dataclasses
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfTransformer
from sklearn.preprocessing import StandardScaler

from jaxmer import storage
from jaxmer.datasets import tokens
from jaxmer.datasets.examples import Example
from jaxmer.experiments import protocols, transfer
from jaxmer.inference.vectors import Vectors
from jaxmer.log import logger
from jaxmer.metrics import claims
from jaxmer.models import linear
from jaxmer.models.linear import Features, ngram_counts
from jaxmer.music import chords
from jaxmer.reports import joint as joint_report
from jaxmer.reports import prediction_files
from jaxmer.training.workdir import Workdir
from jaxmer.version import __version__

# The vector of a rarer token is mostly its random start.
MIN_CHORD_COUNT = 5
_COMMON_WORDS = 1_000


@dataclasses.dataclass(frozen=True)
class Run:
    config: ConfigDict
    summary: dict[str, Any]
    vocabulary: dict[str, int]
    examples: list[Example]
    spaces: dict[str, Vectors]
    stages: dict[str, dict[str, Any]]


def write(run: Run, out: storage.Place, further: Workdir | None = None) -> dict[str, Any]:
    """Evaluates a run, writes its results into `out`, and returns its metrics.

    `further` is the workdir of a run with the rows of `transfer`, for the headline protocol.
    """
    classes = run.summary["labels"]
    models = features(run.examples, run.spaces) if run.examples else {}
    scored: dict[str, dict[str, Any]] = {}
    for protocol in protocols.plan(run.examples, run.config.eval):
        logger.info("Evaluating by %s.", protocol.title)
        rows = {
            name: each
            for name, each in models.items()
            if (protocol.name, name) != ("paper", "tfidf")
        }
        predictions = protocols.cross_validate(
            protocol, rows, run.examples, classes, run.config.eval
        )
        if further and not scored:
            found = transfer.predict(further, run.examples, classes, protocol)
            predictions |= {
                name: dataclasses.replace(predictions["majority"], outputs=probabilities)
                for name, probabilities in found.items()
            }
        name = f"predictions-{protocol.name}.csv" if scored else "predictions.csv"
        prediction_files.write(out / name, predictions, classes, run.summary)
        scored[protocol.name] = protocols.summarise(protocol, predictions)

    pictured: dict[str, dict[chords.Chord, np.ndarray]] = {
        stage: {
            chord: run.spaces[stage][str(chord)]
            for chord in chords.ALL_CHORDS
            if chord.quality != "dim" and run.vocabulary.get(str(chord), 0) >= MIN_CHORD_COUNT
        }
        for stage in ("chords", "joint")
        if stage in run.spaces
    }
    headline = next(iter(scored), None)
    metrics = {
        "experiment": "joint",
        "jaxmer": __version__,
        "data": run.summary,
        "headline": headline,
        "results": scored[headline]["results"] if headline else {},
        "protocols": scored,
        "stages": run.stages,
        "claims": {stage: claims.measure(vectors) for stage, vectors in pictured.items()},
        "nearest_words": _nearest_words(run.spaces["joint"], run.vocabulary)
        if "joint" in run.spaces
        else {},
    }
    storage.write_json(out / "metrics.json", metrics)
    with storage.replacing(out / "report.html") as file:
        file.write(joint_report.page(metrics, run.config, pictured, run.vocabulary))
    logger.info("Report: %s", out / "report.html")
    return metrics


def features(examples: list[Example], spaces: dict[str, Vectors]) -> dict[str, Features]:
    """The paper's rows, and TF-IDF of words and chords as the simple baseline."""
    clips = [example.words + example.chords for example in examples]
    content = [[word for word in example.words if not _is_stop_word(word)] for example in examples]
    return {
        "tfidf": Features(ngram_counts(clips, 1), TfidfTransformer()),
        "chord_ngrams": Features(ngram_counts([example.chords for example in examples], 3)),
        "lyric_ngrams": Features(ngram_counts(content, 3)),
        **{
            stage: Features(
                np.array([space.embed(clip) for clip in clips], np.float64), StandardScaler()
            )
            for stage, space in spaces.items()
        },
    }


def classifier(run: Run) -> dict[str, Any]:
    """For an export: the headline kind of classifier, fitted on all the labelled clips."""
    space, classes = list(run.spaces)[-1], run.summary["labels"]
    sums = features(run.examples, run.spaces)[space]
    labels = np.array([classes.index(example.label) for example in run.examples])
    songs, options = np.array([example.song for example in run.examples]), run.config.eval
    inner = protocols.inner_splits(np.arange(len(labels)), labels, songs, options.seed)
    choice = linear.choose(sums, labels, inner, options.select)
    return {
        "space": space,
        "labels": classes,
        "weights": choice.affine(sums.matrix, labels, len(classes)).tolist(),
        "english": tokens.is_english([word for each in run.examples for word in each.words]),
    }


def _is_stop_word(word: str) -> bool:
    return word.endswith("n't") or word.partition("'")[0] in ENGLISH_STOP_WORDS


def _nearest_words(space: Vectors, vocabulary: dict[str, int]) -> dict[str, list[str]]:
    """Among common words only: rare ones all lie close together, and near every rare chord."""
    words = [
        token for token in vocabulary if not tokens.is_chord(token) and not _is_stop_word(token)
    ]
    return {
        token: [word for word, _ in space.nearest(token, 8, among=words[:_COMMON_WORDS])]
        for token, count in vocabulary.items()
        if tokens.is_chord(token) and count >= MIN_CHORD_COUNT
    }
