"""From trained vectors to the results of the joint job."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from ml_collections import ConfigDict
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfTransformer
from sklearn.preprocessing import StandardScaler

from jaxmer.datasets import joint_data, splits, tokens
from jaxmer.datasets.joint_data import JointData
from jaxmer.errors import FileError, JaxmerError
from jaxmer.experiments import protocols, runner, transfer
from jaxmer.experiments.protocols import Models
from jaxmer.inference.vectors import Vectors
from jaxmer.log import logger
from jaxmer.metrics import significance
from jaxmer.models import linear, skipgram
from jaxmer.music import chords
from jaxmer.reports import joint as joint_report
from jaxmer.reports.results import Results, Scoreboard
from jaxmer.training.skipgram import table_of

MIN_CHORD_COUNT = 5  # The vector of a rarer token is mostly its random start.
_COMMON_WORDS = 1_000
_BASELINES = ("majority", "tfidf", "chord_ngrams", "lyric_ngrams")
_COMPARISONS = (
    *(("joint", other) for other in ("chords", "lyrics", "tfidf")),
    ("chosen", "joint"),
    ("transfer_song", "transfer"),
)

JointRun: TypeAlias = runner.Run[JointData]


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
    data = run.data if request.other is None else _with_other_labels(run.data, request.other)
    options, models = run.config.eval, _models(data, spaces, run.config.eval.select)
    with_transfer = not request.stage and request.other is None and transfer.is_trained(run.workdir)
    boards: list[Scoreboard] = []
    scored = {}
    for protocol in protocols.plan(data, options):
        logger.info("Evaluating by %s.", protocol.title)
        if protocol.name == "paper":
            board = _paper_board(protocol, models, data)
        else:
            rows = protocols.cross_validate(protocol, models, data, options.seed)
            if with_transfer and not boards:
                rows |= transfer.rows(run.workdir, data, protocol)
            tests = [*((name, "majority") for name in rows if name != "majority"), *_COMPARISONS]
            chief = [] if boards else [("joint", "majority", "accuracy"), ("joint", "tfidf")]
            title = protocol.title[0].upper() + protocol.title[1:]
            board = Scoreboard(
                protocol.name, title, rows, tests, baselines=_BASELINES, highlights=chief
            )
        boards.append(board)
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
    measured = {stage: significance.chord_claims(vectors) for stage, vectors in pictured.items()}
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


def _paper_board(protocol: protocols.Protocol, models: Models, data: JointData) -> Scoreboard:
    """The paper's classifier on the raw features, with its own table and its own test."""
    probe = linear.OneVsRest(len(data.target.names))
    used = {name: (probe, features) for name, (_, features) in models.items() if name != "tfidf"}
    rows = protocols.cross_validate(protocol, used, data, seed=0)
    board = Scoreboard("paper", protocol.title.capitalize(), rows, shown=False)
    for name in used:
        p = significance.fold_t_test(rows[name].predictions, rows["majority"].predictions)
        board.scores[name]["t_test_p"] = p
    return board


def _with_other_labels(own: JointData, section: ConfigDict) -> JointData:
    other = joint_data.load(section)
    if not other.examples:
        raise JaxmerError("the other data has no labels; give --config.data.labels")
    known = joint_data.coverage(other.examples, own.vocabulary)
    sheets = {"corpus": own.summary.corpus, "skipped": own.summary.skipped, "known_words": known}
    summary = dataclasses.replace(other.summary, **sheets)  # type: ignore[arg-type]
    return dataclasses.replace(other, summary=summary, vocabulary=own.vocabulary)


def _models(data: JointData, spaces: dict[str, Vectors], select: str) -> Models:
    """The probe and the features of each of the paper's rows, and of TF-IDF."""
    probe = functools.partial(linear.Logistic, len(data.target.names), select=select)
    clips = [clip.words + clip.chords for clip in data.examples]
    content = [[word for word in clip.words if not _is_stop_word(word)] for clip in data.examples]
    sums = {stage: np.array(list(map(s.embed, clips)), np.float64) for stage, s in spaces.items()}
    return {
        "tfidf": (probe(transform=TfidfTransformer()), linear.ngram_counts(clips, 1)),
        "chord_ngrams": (probe(), linear.ngram_counts([clip.chords for clip in data.examples], 3)),
        "lyric_ngrams": (probe(), linear.ngram_counts(content, 3)),
        **{stage: (probe(transform=StandardScaler()), each) for stage, each in sums.items()},
    }


def classifier(run: JointRun, spaces: dict[str, Vectors]) -> dict[str, Any]:
    """For an export: the headline kind of classifier, fitted on all the labelled clips."""
    space, data, options = list(spaces)[-1], run.data, run.config.eval
    probe, sums = _models(data, spaces, options.select)[space]
    rows = np.arange(len(data.labels))
    inner = splits.inner_splits(rows, data.labels, data.column("song"), options.seed)
    return {
        "space": space,
        "labels": data.summary.labels,
        "weights": probe.fit(sums, data.labels, rows, inner).affine().tolist(),
        "english": tokens.is_english([word for clip in data.examples for word in clip.words]),
    }


def _is_stop_word(word: str) -> bool:
    return word.endswith("n't") or word.partition("'")[0] in ENGLISH_STOP_WORDS


def _nearest_words(space: Vectors, vocabulary: Mapping[str, int]) -> dict[str, list[str]]:
    """Among common words only: rare ones all lie close together, and near every rare chord."""
    words = [
        token for token in vocabulary if not tokens.is_chord(token) and not _is_stop_word(token)
    ]
    return {
        token: [word for word, _ in space.nearest(token, 8, among=words[:_COMMON_WORDS])]
        for token, count in vocabulary.items()
        if tokens.is_chord(token) and count >= MIN_CHORD_COUNT
    }
