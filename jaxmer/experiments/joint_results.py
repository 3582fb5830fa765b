"""From trained vectors to the results of the joint job."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfTransformer
from sklearn.preprocessing import StandardScaler

from jaxmer.datasets import joint_data, splits, tokens
from jaxmer.datasets.joint_data import JointSummary
from jaxmer.datasets.linking import Example
from jaxmer.errors import FileError, JaxmerError
from jaxmer.experiments import protocols, runner, transfer
from jaxmer.experiments.protocols import Features
from jaxmer.inference.vectors import Vectors
from jaxmer.log import logger
from jaxmer.metrics import claims, significance
from jaxmer.models import linear, pairs, skipgram
from jaxmer.models.linear import ngram_counts
from jaxmer.music import chords
from jaxmer.reports import joint as joint_report
from jaxmer.reports.results import Results, Scoreboard
from jaxmer.training.skipgram import table_of

MIN_CHORD_COUNT = 5  # The vector of a rarer token is mostly its random start.
_COMMON_WORDS = 1_000


@dataclasses.dataclass(frozen=True)
class RunData:
    """The data of a joint run.

    Attributes:
        summary: What the report says of it.
        vocabulary: Each token's count, in the order of the table's rows.
        examples: The labelled clips.
        terms: The terms of the loss that each stage trains.
        splits: The pairs to train on, and those held out. A workdir does not keep them.
        fingerprints: What the run depends on. Only training needs them.
    """

    summary: JointSummary
    vocabulary: dict[str, int]
    examples: list[Example]
    terms: dict[str, list[str]]
    splits: dict[str, pairs.Pairs] = dataclasses.field(default_factory=dict)
    fingerprints: Mapping[str, str] = dataclasses.field(default_factory=dict)


JointRun: TypeAlias = runner.Run[RunData]


def trained_vectors(
    run: JointRun, only: str | None = None, step: int | None = None
) -> tuple[dict[str, Vectors], dict[str, dict[str, Any]]]:
    """The vectors of each stage, or of `only` one, and each stage's entry in metrics.json."""
    terms, spaces, stages = run.data.terms, {}, {}
    if only and only not in terms:
        raise FileError(run.workdir.path, f"no stage {only!r}", f"it has: {', '.join(terms)}")
    for stage in [only] if only else terms:
        found, state, history = run.workdir.checkpoints(stage).restore(step)
        # A one-language stage leaves the other language's rows untrained.
        rows = {
            token: row
            for row, token in enumerate(run.data.vocabulary)
            if stage == "joint" or tokens.is_chord(token) == (stage == "chords")
        }
        matrix = np.asarray(skipgram.vectors(table_of(state)))[list(rows.values())]
        spaces[stage] = Vectors(list(rows), matrix)
        stages[stage] = {"step": found, "terms": terms[stage], "history": history}
    return spaces, stages


def evaluate(run: JointRun, request: runner.Request) -> Results:
    """Scores the latest vectors, or one stage's, on the run's labelled clips or on others."""
    spaces, stages = trained_vectors(run, request.stage, request.step)
    data = run.data if request.other is None else _with_other_labels(run.data, request)
    classes, options = data.summary.labels, run.config.eval
    models = features(data.examples, spaces) if data.examples else {}
    with_transfer = not request.stage and request.other is None and transfer.is_trained(run.workdir)
    boards: list[Scoreboard] = []
    scored = {}
    for protocol in protocols.plan(data.examples, options):
        logger.info("Evaluating by %s.", protocol.title)
        used = {n: each for n, each in models.items() if (protocol.name, n) != ("paper", "tfidf")}
        rows = protocols.cross_validate(protocol, used, data.examples, classes, options)
        if with_transfer and not boards:
            rows |= transfer.rows(run.workdir, data.examples, classes, protocol)
        boards.append(board := protocols.scoreboard(protocol, rows, headline=not boards))
        if protocol.name == "paper":
            for name in used:
                p = significance.fold_t_test(rows[name].predictions, rows["majority"].predictions)
                board.scores[name]["t_test_p"] = p
        scored[protocol.name] = board.to_json() | {"warning": protocol.warning}

    pictured: dict[str, dict[chords.Chord, np.ndarray]] = {
        stage: {
            chord: spaces[stage][str(chord)]
            for chord in chords.ALL_CHORDS
            if chord.quality != "dim" and data.vocabulary.get(str(chord), 0) >= MIN_CHORD_COUNT
        }
        for stage in ("chords", "joint")
        if stage in spaces
    }
    measured = {stage: claims.measure(vectors) for stage, vectors in pictured.items()}
    nearest = _nearest_words(spaces["joint"], data.vocabulary) if "joint" in spaces else {}
    warnings = [found["warning"] for found in scored.values() if found["warning"]]
    return Results(
        data=data.summary,
        boards=boards,
        stages=stages,
        method=joint_report.say("method", data.summary, options.select) if boards else "",
        findings=[*warnings, *joint_report.findings(data.summary, boards)],
        tables=joint_report.paper_tables(boards) if boards else [joint_report.losses(stages)],
        sections=[
            joint_report.paper_section(boards),
            joint_report.chords_section(pictured, measured, run.config),
            joint_report.words_section(nearest, data.vocabulary),
            joint_report.training_section(data.summary, stages, run.config),
            joint_report.data_section(data.summary),
        ],
        extra={"protocols": scored, "claims": measured, "nearest_words": nearest},
    )


def _with_other_labels(own: RunData, request: runner.Request) -> RunData:
    other = joint_data.load(request.other)
    if not other.examples:
        raise JaxmerError("the other data has no labels; give --config.data.labels")
    words = [word for example in other.examples for word in example.words]
    known = sum(word in own.vocabulary for word in words) / max(1, len(words))
    summary = dataclasses.replace(other.summary, corpus=own.summary.corpus, known_words=known)
    return dataclasses.replace(own, summary=summary, examples=other.examples)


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


def classifier(run: JointRun, spaces: dict[str, Vectors]) -> dict[str, Any]:
    """For an export: the headline kind of classifier, fitted on all the labelled clips."""
    space, classes = list(spaces)[-1], run.data.summary.labels
    sums = features(run.data.examples, spaces)[space]
    labels = np.array([classes.index(example.label) for example in run.data.examples])
    songs, options = np.array([example.song for example in run.data.examples]), run.config.eval
    inner = splits.inner_splits(np.arange(len(labels)), labels, songs, options.seed)
    probe = linear.Logistic(len(classes), transform=sums.transform, select=options.select)
    return {
        "space": space,
        "labels": classes,
        "weights": probe.fit(sums.matrix, labels, splits=inner).affine().tolist(),
        "english": tokens.is_english([word for each in run.data.examples for word in each.words]),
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
