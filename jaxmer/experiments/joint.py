"""Greer et al. 2019: trains chord, lyric and joint vectors, then scores and exports them."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np
from ml_collections import ConfigDict

from jaxmer import storage
from jaxmer.datasets import joint_data
from jaxmer.datasets.joint_data import JointData
from jaxmer.datasets.parallel import Lines
from jaxmer.errors import JaxmerError
from jaxmer.experiments import joint_results, protocols, runner, transfer
from jaxmer.experiments.joint_results import JointRun
from jaxmer.inference import vectors
from jaxmer.models import pairs
from jaxmer.reports import joint as joint_report
from jaxmer.training import loop, optimisers
from jaxmer.training.skipgram import REDUCTIONS, Settings, SkipGramTask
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


def _store(run: JointRun) -> runner.Record:
    storage.write_json(run.workdir.path / "vocabulary.json", run.data.vocabulary)
    return run.data.to_json()


def _restore(workdir: Workdir, record: runner.Record) -> JointData:
    return joint_data.restore(record, storage.read_json(workdir.path / "vocabulary.json"))


def _stages(run: JointRun) -> Iterator[Stage]:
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
        spaces, _ = joint_results.trained_vectors(run)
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


def _export(run: JointRun, out: storage.Place, stage: str | None) -> None:
    spaces, stages = joint_results.trained_vectors(run, stage)
    steps = {name: found["step"] for name, found in stages.items()}
    about = run.about() | {"model": "vectors", "steps": steps}
    if run.data.examples:
        about["classifier"] = joint_results.classifier(run, spaces)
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
    evaluate=joint_results.evaluate,
    export=_export,
)
