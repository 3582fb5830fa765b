"""The supervised job: a dataset, learners by folds, their predictions, and the results.

It serves the lyrics, audio and fusion configs and `eval --model`. `config.learners` says what is
trained and compared, and `learners/base.py` what a learner does.
"""

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import clip_examples, loader
from jaxmer.datasets.dataset import INPUTS, Dataset
from jaxmer.errors import FileError, JaxmerError
from jaxmer.experiments import audio_forms, cross_corpus, folds, learners, other_data, runner
from jaxmer.experiments.learners.base import Context, Learner
from jaxmer.log import logger
from jaxmer.metrics import scores
from jaxmer.readers import tables
from jaxmer.reports import prediction_files
from jaxmer.reports import supervised as report
from jaxmer.reports.results import Results, Row, Scoreboard
from jaxmer.training import optimisers
from jaxmer.training.workdir import Stage, Workdir

Run = runner.Run[Context]

_LIMITS = {
    **optimisers.LIMITS,
    "levels": ("song,segment", "segment,song", "segment", "song,clips", "clips,song", "clips"),
    "data.split_seed": (0, 2**31 - 1),
    "data.folds": (1, 5),
    "data.segment_seconds": (0, 86_400),
    "data.segment_words": (0, 100_000),
    "data.lag_seconds": (0, 60),
    "model.dropout": (0, 0.95),
    "train.batch_size": (1, 4_096),
    "train.pretrained_rate": (0, 100),
    "train.class_weights": (0, 1),
    **dict.fromkeys(("train.epochs", "train.patience"), (1, 10_000)),
}


# The data.


def _load(config: ConfigDict, workdir: Workdir, stored: runner.Record | None) -> Context:
    context = Context(config, workdir, collections.ChainMap({}, dict(stored or {})))
    planned = _with_parts(learners.build(context))
    datasets = (dataset for learner in planned if (dataset := learner.load()))
    context = _with_learners(context, next(datasets, None) or _read(config.data, planned, stored))
    for learner in _all_learners(context):
        if learner.features_file:
            learner.features(context.whole)
    return context


def _read(
    data: ConfigDict,
    planned: Sequence[Learner],
    stored: runner.Record | None = None,
    trained: Sequence[str] | None = None,
) -> Dataset:
    """Loads the inputs that `data.modalities` lists, or else those that the learners take."""
    taken = [name for name in INPUTS if any(name in each.inputs for each in planned)]
    inputs = settings.split_names(data.get("modalities", "")) or taken
    forms = audio_forms.forms(data) if "audio" in inputs else {}
    rate = max(learner.sample_rate for learner in planned) or clip_examples.RATE
    load = functools.partial(
        loader.load, data, forms=forms, rate=rate, trained=trained, stored=stored
    )
    if not data.get("features"):
        return load(inputs)
    if "forms" in data:
        smoothing = planned[0].config.model.smoothing_seconds
        return load(inputs or ["audio"], smoothing=smoothing)
    with contextlib.suppress(tables.MissingColumn):  # A table of ids alone will do too.
        return load(["lyrics"])
    return load(["audio"])


def _with_learners(context: Context, dataset: Dataset) -> Context:
    """Makes the learners of each head. Returns the first head's context."""
    if not context.extra_folds and (extra := _extra_folds(context.config, dataset)):
        dataset = dataclasses.replace(dataset, folds=np.vstack([dataset.folds, *extra.values()]))
        context = dataclasses.replace(context, extra_folds=list(extra))
    heads: dict[str, Context] = {}
    for name in dataset.heads:
        heads[name] = dataclasses.replace(context, whole=dataset, head=name, heads=heads)
        learners.build(heads[name])
    return next(iter(heads.values()))


def _extra_folds(config: ConfigDict, dataset: Dataset) -> dict[str, np.ndarray]:
    """By name, the folds that are trained after the run's own. A refit comes first."""
    everything = np.where(dataset.folds[0] == "test", "train", dataset.folds[0])
    found = {"refit": everything} if config.get("refit") else {}
    return found | (cross_corpus.extra_folds(dataset) if config.data.get("cross_corpus") else {})


def _with_parts(rows: Sequence[Learner]) -> list[Learner]:
    return list(dict.fromkeys(part for row in rows for part in row.with_parts()))


def _all_learners(context: Context) -> list[Learner]:
    return _with_parts([row for head in context.heads.values() for row in head.learners])


def _fingerprints(run: Run) -> dict[str, str]:
    own = (learner.fingerprints() for learner in _all_learners(run.data))
    return dict(collections.ChainMap(dict(run.data.whole.fingerprints), *map(dict, own)))


def _store(run: Run) -> runner.Record:
    context, files = run.data, collections.defaultdict[str, dict[str, np.ndarray]](dict)
    for learner in _all_learners(context):
        learner.store()
    for (file, key), array in context.features.items():
        files[file][key] = array
    for file, arrays in files.items():
        run.workdir.write_arrays(file, arrays)
    tested_folds = context.whole.folds[: context.summary.folds]
    tested = dataclasses.replace(context.whole, folds=tested_folds)
    prediction_files.write_folds(run.workdir.path / "folds.csv", tested)
    return {**tested.to_json(), **context.record.maps[0]}


def _restore(workdir: Workdir, record: runner.Record) -> Context:
    context = Context(workdir.config(), workdir, collections.ChainMap({}, dict(record)))
    return _with_learners(dataclasses.replace(context, restored=True), Dataset.from_json(record))


# Training.


def _staged(context: Context) -> Iterator[tuple[Learner, int]]:
    """Each learner that trains, in each fold, in the order of training."""
    for fold in range(len(context.whole.folds)):
        for learner in _all_learners(context):
            if learner.has_stages and (learner.context.is_first_head or not learner.multi_task):
                yield learner, fold


def _stages(run: Run) -> Iterator[Stage]:
    for learner, fold in _staged(run.data):
        yield from learner.stages(fold)


def _first_fold(context: Context, stage: str | None) -> int:
    """The fold of a stage, or by default the first. It refuses a run with no such checkpoint."""
    known = {learner.stage_name(fold): fold for learner, fold in _staged(context)}
    if known or stage:
        context.workdir.trained(list(known), stage)
    return known[stage] if stage else 0


# Evaluating.


def _evaluate(run: Run, request: runner.Request) -> Results:
    """Scores the models that have checkpoints so far, beside the baselines."""
    context = _with_learners(dataclasses.replace(run.data, request=request), run.data.whole)
    first, by_head = _first_fold(context, request.stage), {}
    for name, head in context.heads.items():
        only_tested = len(context.heads) > 1 and not len(head.dataset.rows("train"))
        if only_tested or not (rows := _trained_rows(head, first)):
            continue
        if request.other is not None:  # It meets one fold's models, of one head.
            names = head.dataset.target.names
            other = _read(request.other, _with_parts(head.learners), trained=names)
            other = other.head(next(iter(other.heads)))
            learned = dataclasses.replace(head.dataset, folds=head.dataset.folds[[first]])
            other = other_data.for_testing(other, learned, is_text=head.is_text)
            return _results(rows, other, {first: other.rows("test")})
        # While a run is under way, a fold counts once it has every model that the first has.
        later = () if request.stage else range(1, context.summary.folds)
        done = [first, *(fold for fold in later if all(row.is_trained(fold) for row in rows))]
        if tests := {fold: test for fold in done if len(test := head.dataset.rows("test", fold))}:
            by_head[name] = _results(rows, head.dataset, tests)
            if context.config.data.get("cross_corpus") and not request.stage:
                boards = cross_corpus.boards(rows)
                by_head[name] = report.across_corpora(by_head[name], boards)
    if not by_head:
        raise FileError(run.workdir.path, "has no trained model with test examples")
    return report.of_heads(by_head)


def _trained_rows(context: Context, fold: int) -> list[Learner]:
    """The requested models that can be scored, and the baselines of the inputs that they take."""
    request, rows = context.request, context.learners
    forms = settings.split_names((request.other or context.config.data).get("forms", ""))
    models = [row for row in rows if not row.is_baseline]
    if not models:
        return rows
    trained = [
        model
        for model in models
        if model.is_trained(fold) and (not request.stage or model.is_stage(request.stage, fold))
    ]
    models = [each for each in trained if all(p.form in ("", *forms) for p in each.with_parts())]
    if trained and not models:
        known = dict.fromkeys(part.form for part in _with_parts(trained) if part.form)
        raise JaxmerError(f"--config.data.forms must name one of {', '.join(known)}")
    takers = models if request.stage else _with_parts(models)
    taken = {(name, each.form) for each in takers for name in each.inputs}
    if context.whole.feature_files:  # They may be of any input.
        taken |= {(name, form) for name in INPUTS for form in ("", *forms)}
    baselines = [
        row for row in rows if row.is_baseline and taken >= {(n, row.form) for n in row.inputs}
    ]
    return [row for row in rows if row in models or row in baselines] if models else []


def _results(rows: Sequence[Learner], tested: Dataset, tests: Mapping[int, np.ndarray]) -> Results:
    """One head's results. `tests` has, for each fold, the examples that its models score."""
    levels = folds.Levels(tested, rows[0].context.levels.wanted)
    by_level: dict[str, dict[str, Row]] = {level: {} for level in levels.names}
    for learner in rows:
        logger.info("Evaluating %s.", learner.name)
        found = {level: learner.predictions(levels, level, tests) for level in by_level}
        known = [score for fold in tests if (score := learner.validation_score(fold)) is not None]
        validation = float(np.mean(known)) if known else None
        for level, board in by_level.items():
            board[learner.name] = Row(learner.title, found[level], validation)
    stages = {
        name: history
        for fold in tests
        for part in _with_parts(rows)
        if part.is_trained(fold)
        for name, history in part.histories(fold).items()
    }
    boards = [_board(level, found, rows, tested) for level, found in by_level.items()]
    boards[1:] = [dataclasses.replace(board, highlights=[]) for board in boards[1:]]
    inputs = {name for part in _with_parts(rows) for name in part.inputs}
    results = Results(
        title=report.say("title", [name for name in INPUTS if name in inputs]),
        data=tested.summary,
        boards=boards,
        stages=stages,
        method=" ".join(dict.fromkeys(each.method for each in rows if each.method)),
        extra={"levels": {board.name: board.to_json() for board in boards}},
    )
    for learner in rows:
        results = learner.describe(results, tested, list(tests))
    return results


def _board(
    level: str, found: Mapping[str, Row], rows: Sequence[Learner], tested: Dataset
) -> Scoreboard:
    """One level's scoreboard, with the tests that its learners ask for."""
    is_clip = level == "clips" or (tested.summary.seconds and level == folds.SEGMENT)
    count = len(set(found[rows[0].name].predictions.ids))
    return Scoreboard(
        level,
        f"{count:,} test {'clip' if is_clip else level}s",
        found,
        [(each.name, other) for each in rows for other in each.against],
        baselines=[each.name for each in rows if each.is_baseline],
        highlights=[(each.name, other) for each in rows for other in each.highlights],
    )


# Exporting.


def _export(run: Run, out: storage.Place, stage: str | None) -> None:
    """Writes the model of the first fold, of the refit, or of `stage`. Other heads go under it."""
    context, tested = run.data, range(run.data.summary.folds)
    fold = _first_fold(context, stage)
    fold = len(tested) if context.config.get("refit") and not stage else fold
    is_across = fold >= len(tested) and context.extra_folds[fold - len(tested)] != "refit"
    if is_across:
        context = _with_learners(context, cross_corpus.described_by(context.whole, fold))
    models = [model for head in context.heads.values() if (model := _exported(head, fold, stage))]
    if not models:
        raise FileError(run.workdir.path, "no fold is trained yet")
    first, *others = models
    if context.whole.feature_files:
        logger.warning(
            "An export runs no code, so it cannot make the features of --config.data.features. "
            "This one holds: %s.",
            first.title,
        )
    alone = first.has_stages and not first.parts and fold in tested
    request = runner.Request(first.stage_name(fold) if alone and not others else None)
    request = runner.Request(stage) if is_across else request
    results = functools.cache(lambda: _evaluate(run, request))
    first.export(fold, out, results)
    for model in () if first.exports_all_heads else others:
        model.export(fold, out / "heads" / model.context.head, results)


def _exported(context: Context, fold: int, stage: str | None) -> Learner | None:
    """Of the models with most parts that hold the stage, the trained one that takes precedence."""
    models = [
        model
        for model in context.learners
        if not model.is_baseline and not (model.parts and model.precedence(fold) is None)
        if not stage or any(part.is_stage(stage, fold) for part in model.with_parts())
    ]
    most = max((len(model.with_parts()) for model in models), default=0)
    largest = (model for model in models if len(model.with_parts()) == most)
    ranks = {model: model.precedence(fold) for model in largest if model.is_trained(fold)}
    return next(iter(scores.ranked(ranks)), None)


JOB = runner.Job[Context](
    title="Emotion",
    limits=_LIMITS,
    load=_load,
    fingerprints=_fingerprints,
    store=_store,
    restore=_restore,
    stages=_stages,
    evaluate=_evaluate,
    export=_export,
)
