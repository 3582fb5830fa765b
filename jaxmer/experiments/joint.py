"""Greer et al. 2019: trains chord, lyric and joint vectors, then scores and exports them."""

import dataclasses
import math
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import joint as joint_data
from jaxmer.datasets import tokens
from jaxmer.datasets.examples import Example
from jaxmer.datasets.parallel import Clips
from jaxmer.errors import FileError, JaxmerError
from jaxmer.experiments import joint_results, protocols, transfer
from jaxmer.inference import vectors
from jaxmer.log import logger
from jaxmer.models import pairs, skipgram
from jaxmer.reports import joint as joint_report
from jaxmer.training import hosts, loop
from jaxmer.training.skipgram import REDUCTIONS, Settings, SkipGramTask
from jaxmer.training.workdir import Workdir

STAGES = {"chords": ("mono_c",), "lyrics": ("mono_w",), "joint": pairs.TERMS}
_ROUND_PAIRS = 256_000  # Steps are rounded up to whole rounds: a thousand at the paper's batch.
_MIN_ROUNDS, _MIN_STEPS = 2, 500  # Whatever the corpus, the loss takes about this long to settle.
_LOG_POINTS = 20
_PAIRS_PER_CALL = 64_000
_LIMITS = {
    **dict.fromkeys(("seed", "eval.seed"), (0, 2**31 - 1)),
    "data.held_out": (0, 0.5),
    "data.min_count": (1, math.inf),
    "model.dim": (2, 4_096),
    "model.negatives": (1, 1_024),
    **dict.fromkeys(("model.word_window", "model.chord_window"), (1, 100)),
    "train.batch_size": (4, 65_536),
    "train.blocks": (4, 4_096),
    "train.contexts": (1, 64),
    "train.learning_rate": (1e-9, math.inf),
    "train.decay": (1e-9, 1),
    "train.reduction": REDUCTIONS,
    **dict.fromkeys(("train.row_limit", "model.negative_weight"), (0.001, 10**9)),
    "train.keep": (1, 10**9),
    **dict.fromkeys(
        ("train.steps", "train.decay_steps", "train.log_every", "train.save_seconds"), (0, 10**9)
    ),
    "train.passes": (0, 10_000),
    "eval.folds": (2, 1_000),
    "eval.select": ("macro_f1", "accuracy"),
}


def train(config: ConfigDict, workdir: Workdir) -> dict[str, Any]:
    settings.require(config, _LIMITS)
    if config.train.blocks % len(pairs.TERMS):
        raise JaxmerError("--config.train.blocks must be a multiple of 4, the number of terms")
    if config.train.batch_size % config.train.blocks:
        raise JaxmerError(f"--config.train.batch_size must be a multiple of {config.train.blocks}")
    workdir.check(config)
    data = hosts.leader_first(lambda: joint_data.load(config.data))
    protocols.plan(data.examples, config.eval)  # Labels that cannot be scored fail before training.
    if config.transfer.encoders:
        hosts.leader_first(lambda: transfer.require(config, data))
    corpus = data.corpus
    logger.info("%s", joint_report.describe_data(data.summary))
    splits = {
        "train": _index(corpus.train, config.model),
        "held_out": _index(corpus.held_out, config.model),
    }
    noise = pairs.index_noise(np.array(list(corpus.vocabulary.values())), corpus.num_chords)
    sizes = dict(zip(pairs.TERMS, np.diff(splits["train"].bounds).tolist(), strict=True))
    # A term can lack pairs: MONO_C does if no line has two chords.
    stages = {
        stage: kept
        for stage, terms in STAGES.items()
        if (kept := [term for term in terms if sizes[term]])
    }

    with workdir.claim(config, data.fingerprints()):
        workdir.write_json("vocabulary.json", corpus.vocabulary)
        examples = [dataclasses.asdict(example) for example in data.examples]
        workdir.write_json(
            "data.json",
            {"summary": data.summary, "stages": stages, "examples": examples},
        )
        for stage, terms in stages.items():
            options, steps = plan(config, sum(sizes[term] for term in terms))
            log_every = config.train.log_every or math.ceil(steps / _LOG_POINTS)
            workdir.train(
                stage,
                SkipGramTask(options, terms, splits, noise, seed=config.seed),
                loop.Schedule(steps, log_every, config.train.save_seconds, config.train.keep),
            )
        if config.transfer.encoders:
            space = _restore(workdir).spaces[list(stages)[-1]]
            transfer.train(workdir, data, space)
        return hosts.on_leader(lambda: evaluate(workdir))


def plan(config: ConfigDict, size: int) -> tuple[Settings, int]:
    """The settings and the steps of a stage with `size` pairs."""
    train = config.train
    unit = math.ceil(_ROUND_PAIRS / train.batch_size)
    rounds = math.ceil(train.passes * size / train.batch_size / unit)
    steps = train.steps or max(_MIN_STEPS, unit * max(_MIN_ROUNDS, rounds))
    same = ("batch_size", "blocks", "learning_rate", "decay", "reduction", "row_limit")
    options = Settings(
        dim=config.model.dim,
        negatives=config.model.negatives,
        negative_weight=config.model.negative_weight,
        contexts=math.gcd(train.contexts, train.batch_size // train.blocks),
        decay_steps=train.decay_steps or math.ceil(steps / 5),
        steps_per_call=min(250, max(10, _PAIRS_PER_CALL // train.batch_size)),
        **{name: train[name] for name in same},
    )
    return options, steps


def _index(clips: Clips, model: ConfigDict) -> pairs.Pairs:
    try:
        return pairs.index_pairs(
            clips.words,
            clips.chords,
            word_window=model.word_window,
            chord_window=model.chord_window,
            songs=clips.songs if model.chords_cross_lines else None,
        )
    except OverflowError as error:
        raise JaxmerError(f"the corpus is too large: {error}") from error


def evaluate(
    workdir: Workdir,
    stage: str | None = None,
    step: int | None = None,
    other: ConfigDict | None = None,
) -> dict[str, Any]:
    """Scores the latest vectors, or one `stage`'s, on the run's labelled clips or `other` ones."""
    run = _restore(workdir, stage, step)
    if other is not None:
        data = joint_data.load(other)
        if not data.examples:
            raise JaxmerError("the other data has no labels; give --config.data.labels")
        words = [word for example in data.examples for word in example.words]
        known = sum(word in run.vocabulary for word in words) / max(1, len(words))
        summary = data.summary | {"corpus": run.summary["corpus"], "known_words": known}
        run = dataclasses.replace(run, summary=summary, examples=data.examples)
    whole = not stage and other is None and transfer.is_trained(workdir)
    return joint_results.write(run, workdir.results(stage, step, other), workdir if whole else None)


def export(workdir: Workdir, out: storage.Place, stage: str | None = None) -> None:
    run = _restore(workdir, stage)
    steps = {stage: entry["step"] for stage, entry in run.stages.items()}
    about = {
        "model": "vectors",
        "data": run.summary["name"],
        "demonstration": run.summary["demonstration"],
        "steps": steps,
        **({"classifier": joint_results.classifier(run)} if run.examples else {}),
    }
    vectors.save(
        out, run.spaces, about, joint_report.model_card(run.summary, run.config, run.stages)
    )


def _restore(
    workdir: Workdir, only: str | None = None, step: int | None = None
) -> joint_results.Run:
    config = workdir.config()
    vocabulary, data = (
        storage.read_json(workdir.path / name) for name in ("vocabulary.json", "data.json")
    )
    if only and only not in data["stages"]:
        raise FileError(workdir.path, f"no stage {only!r}", f"it has: {', '.join(data['stages'])}")
    spaces, stages = {}, {}
    for stage in [only] if only else data["stages"]:
        found, table, history = workdir.checkpoints(stage).restore(step)
        # A one-language stage leaves the other language's rows untrained.
        rows = {
            token: row
            for row, token in enumerate(vocabulary)
            if stage == "joint" or tokens.is_chord(token) == (stage == "chords")
        }
        spaces[stage] = vectors.Vectors(
            list(rows), np.asarray(skipgram.vectors(table))[list(rows.values())]
        )
        stages[stage] = {"step": found, "terms": data["stages"][stage], "history": history}
    examples = [Example(**example) for example in data["examples"]]
    return joint_results.Run(config, data["summary"], vocabulary, examples, spaces, stages)


def describe(metrics: dict[str, Any]) -> str:
    return joint_report.text(metrics)
