"""Greer et al. 2019: trains chord, lyric and joint vectors, then scores and exports them."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfTransformer
from sklearn.preprocessing import StandardScaler

from jaxmer import storage
from jaxmer.datasets import joint_data, splits, tokens
from jaxmer.datasets.joint_data import JointData
from jaxmer.datasets.parallel import Lines
from jaxmer.errors import FileError, JaxmerError
from jaxmer.experiments import protocols, runner, transfer
from jaxmer.experiments.protocols import Models
from jaxmer.inference import vectors
from jaxmer.inference.vectors import Vectors
from jaxmer.log import logger
from jaxmer.metrics import significance
from jaxmer.models import linear, pairs, skipgram
from jaxmer.music import chords
from jaxmer.reports import joint as joint_report
from jaxmer.reports.results import Results, Scoreboard
from jaxmer.training import loop, optimisers
from jaxmer.training.skipgram import REDUCTIONS, Settings, SkipGramTask, table_of
from jaxmer.training.workdir import Stage, Workdir

STAGES = {"chords": ("mono_c",), "lyrics": ("mono_w",), "joint": pairs.TERMS}
_ROUND_PAIRS = 256_000  # Steps are rounded up to whole rounds: a thousand at the paper's batch.
_MIN_ROUNDS, _MIN_STEPS = 2, 500  # Whatever the corpus, the loss takes about this long to settle.
_LOG_POINTS = 20
_PAIRS_PER_CALL = 64_000
_LIMITS = {
    "data.held_out": (0, 0.5),
    "data.min_count": (1, math.inf),
    "model.dim": (2, 4_096),
    "model.negatives": (1, 1_024),
    **dict.fromkeys(("model.word_window", "model.chord_window"), (1, 100)),
    "train.batch_size": (4, 65_536),
    "train.blocks": (4, 4_096),
    "train.contexts": (1, 64),
    **dict.fromkeys(("train.learning_rate", "transfer.learning_rate"), (1e-9, math.inf)),
    "train.decay": (1e-9, 1),
    "train.reduction": REDUCTIONS,
    **dict.fromkeys(("train.row_limit", "model.negative_weight"), (0.001, 10**9)),
    **dict.fromkeys(("train.steps", "train.decay_steps", "train.log_every"), (0, 10**9)),
    "train.passes": (0, 10_000),
    "eval.folds": (2, 1_000),
    "eval.seed": (0, 2**31 - 1),
    **dict.fromkeys(("transfer.lines", "transfer.epochs"), (1, 10**6)),
    "eval.select": ("macro_f1", "accuracy"),
}
_MIN_CHORD_COUNT = 5  # The vector of a rarer token is mostly its random start.
_COMMON_WORDS = 1_000
_BASELINES = ("majority", "tfidf", "chord_ngrams", "lyric_ngrams")
_COMPARISONS = (
    *(("joint", other) for other in ("chords", "lyrics", "tfidf")),
    ("chosen", "joint"),
    ("transfer_song", "transfer"),
)

Run = runner.Run[JointData]


def _check(config: ConfigDict) -> None:
    if config.train.blocks % len(pairs.TERMS):
        raise JaxmerError("--config.train.blocks must be a multiple of 4, the number of terms")
    if config.train.batch_size % config.train.blocks:
        raise JaxmerError(f"--config.train.batch_size must be a multiple of {config.train.blocks}")
    plan(config, 0)[0].make_optimiser()
    optimisers.check(config.transfer)


def _load(config: ConfigDict, _workdir: Workdir, stored: runner.Record | None) -> JointData:
    data = joint_data.load(config.data, stored=stored)
    protocols.plan(data, config.eval)  # Labels that cannot be scored fail before training.
    if config.transfer.encoders:
        transfer.require(config, data)
    parts = {"train": data.corpus.train, "held_out": data.corpus.held_out}
    indexed = {name: _index(lines, config.model) for name, lines in parts.items()}
    sizes = _sizes(indexed["train"])
    # A term can lack pairs: MONO_C does if no line has two chords.
    kept = {stage: [term for term in terms if sizes[term]] for stage, terms in STAGES.items()}
    terms = {stage: terms for stage, terms in kept.items() if terms}
    return dataclasses.replace(data, terms=terms, pairs=indexed)


def _sizes(indexed: pairs.Pairs) -> dict[str, int]:
    return dict(zip(pairs.TERMS, np.diff(indexed.bounds).tolist(), strict=True))


def _store(run: Run) -> runner.Record:
    storage.write_json(run.workdir.path / "vocabulary.json", run.data.vocabulary)
    return run.data.to_json()


def _restore(workdir: Workdir, record: runner.Record) -> JointData:
    return joint_data.restore(record, storage.read_json(workdir.path / "vocabulary.json"))


def _stages(run: Run) -> Iterator[Stage]:
    config, data = run.config, run.data
    noise = pairs.index_noise(np.array(list(data.vocabulary.values())), data.corpus.num_chords)
    for stage, terms in data.terms.items():
        options, steps = plan(config, sum(_sizes(data.pairs["train"])[term] for term in terms))
        log_every = config.train.log_every or math.ceil(steps / _LOG_POINTS)
        yield Stage(
            stage,
            SkipGramTask(options, terms, data.pairs, noise, seed=config.seed),
            loop.Schedule(steps, log_every, config.train.save_seconds, config.train.keep),
        )
    if config.transfer.encoders:
        spaces, _ = _trained_vectors(run)
        yield from transfer.stages(run.workdir, data, [*spaces.values()][-1])


def plan(config: ConfigDict, size: int) -> tuple[Settings, int]:
    """The settings and the steps of a stage with `size` pairs."""
    train = config.train
    unit = math.ceil(_ROUND_PAIRS / train.batch_size)
    rounds = math.ceil(train.passes * size / train.batch_size / unit)
    steps = train.steps or max(_MIN_STEPS, unit * max(_MIN_ROUNDS, rounds))
    staircase = (
        f"exponential_decay(transition_steps={train.decay_steps or math.ceil(steps / 5)}, "
        f"decay_rate={train.decay}, staircase=True)"
    )
    same = ("batch_size", "blocks", "optimiser", "learning_rate", "reduction", "row_limit")
    options = Settings(
        dim=config.model.dim,
        negatives=config.model.negatives,
        negative_weight=config.model.negative_weight,
        contexts=math.gcd(train.contexts, train.batch_size // train.blocks),
        schedule=staircase if train.schedule == "staircase" else train.schedule,
        steps=1 if train.schedule == "staircase" else steps,  # Then one compiled step serves all.
        steps_per_call=min(250, max(10, _PAIRS_PER_CALL // train.batch_size)),
        **{name: train[name] for name in same},
    )
    return options, steps


def _index(lines: Lines, model: ConfigDict) -> pairs.Pairs:
    try:
        return pairs.index_pairs(
            lines.words,
            lines.chords,
            word_window=model.word_window,
            chord_window=model.chord_window,
            songs=lines.songs if model.chords_cross_lines else None,
        )
    except OverflowError as error:
        raise JaxmerError(f"the corpus is too large: {error}") from error


def _trained_vectors(
    run: Run, only: str | None = None, step: int | None = None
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


def _evaluate(run: Run, request: runner.Request) -> Results:
    """Scores the latest vectors, or one stage's, on the run's labelled clips or on others."""
    spaces, stages = _trained_vectors(run, request.stage, request.step)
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
            if chord.quality != "dim" and data.vocabulary.get(str(chord), 0) >= _MIN_CHORD_COUNT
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
    return dataclasses.replace(other.with_summary(**sheets), vocabulary=own.vocabulary)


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


def _classifier(run: Run, spaces: dict[str, Vectors]) -> dict[str, Any]:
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
        if tokens.is_chord(token) and count >= _MIN_CHORD_COUNT
    }


def _export(run: Run, out: storage.Place, stage: str | None) -> None:
    spaces, stages = _trained_vectors(run, stage)
    steps = {name: found["step"] for name, found in stages.items()}
    about = run.data.summary.about | {"model": "vectors", "steps": steps}
    if run.data.examples:
        about["classifier"] = _classifier(run, spaces)
    vectors.save(out, spaces, about, joint_report.model_card(run.data.summary, run.config, stages))


JOB = runner.Job[JointData](
    title="Shared vectors of chords and lyrics",
    limits=_LIMITS,
    check=_check,
    load=_load,
    fingerprints=lambda run: run.data.fingerprints,
    store=_store,
    restore=_restore,
    stages=_stages,
    evaluate=_evaluate,
    export=_export,
)
