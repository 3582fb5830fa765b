"""`data.cross_corpus`: the folds that leave each corpus out or keep within it, and their scores."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from jaxmer.datasets import splits
from jaxmer.datasets.corpora import CORPORA, polarity
from jaxmer.datasets.dataset import Dataset, measure
from jaxmer.errors import JaxmerError
from jaxmer.experiments import folds
from jaxmer.experiments.learners.base import Learner
from jaxmer.metrics.predictions import Predictions, Target
from jaxmer.reports.results import Row, Scoreboard

_VALIDATION = 1 / 8  # Of what lies outside the test part, as in a split of 70, 10 and 20.


def extra_folds(dataset: Dataset) -> dict[str, np.ndarray]:
    """Each example's part in each fold that is trained beside the run's own, by the fold's name.

    `without_C` tests all of the corpus C, and learns from the other corpora, less every group of
    artists and duplicates that has a song in C. `within_C` has C's test examples of one of the
    run's own folds, and learns from the rest of C. No label has a say in the former.
    """
    corpus, groups = dataset.column("corpus"), dataset.column("group")
    own = dataset.folds[: dataset.summary.folds]
    used = (own != "").any(0)
    learnable = used & np.isin(corpus, corpus[(own == "train").any(0)])

    def parts(name: str, test: np.ndarray, learn: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(learn & ~np.isin(groups, groups[test]))
        if len(set(groups[rows])) < 2:
            raise JaxmerError(
                f"too few artists or songs to train on {name.replace('_', ' ', 1)}, once those "
                "that it is tested on are taken out"
            )
        found = np.where(test, "test", "").astype(object)
        held_out = splits.hold_out(groups[rows].tolist(), np.ones(len(rows)), _VALIDATION)
        found[rows] = np.where(held_out, "validation", "train")
        return found.astype(str)

    found = {}
    for name in _tested_corpora(dataset):
        inside = used & (corpus == name)
        for fold, test in _own_tests(dataset, name).items() if learnable[inside].any() else ():
            key = folds.stage_name(f"within_{name}", fold)
            found[key] = parts(key, test, inside)
        found[f"without_{name}"] = parts(f"without_{name}", inside, learnable & (corpus != name))
    return found


def described_by(dataset: Dataset, fold: int) -> Dataset:
    """The dataset, summarised for an export by the corpora and sizes of one of `extra_folds`."""
    name = ",".join(dict.fromkeys(dataset.column("corpus")[dataset.rows("train", fold)].tolist()))
    counted = measure(dataset.examples, dataset.target, dataset.labels, dataset.folds[[fold]])
    return dataset.with_summary(name=name, split_sizes=counted["split_sizes"])


def _tested_corpora(dataset: Dataset) -> list[str]:
    """All but those that a model labelled. A small one may have no test example in few folds."""
    names = dict.fromkeys(dataset.column("corpus").tolist())
    return [name for name in names if not (name in CORPORA and CORPORA[name].model_labelled)]


def _own_tests(dataset: Dataset, corpus: str) -> dict[int, np.ndarray]:
    """For the run's own folds, masks of a corpus's test examples. A given split counts once."""
    tests = (dataset.folds[: dataset.summary.folds] == "test") & (
        dataset.column("corpus") == corpus
    )
    first = np.unique(tests, axis=0, return_index=True)[1]
    return {fold: tests[fold] for fold in sorted(first.tolist()) if tests[fold].any()}


def boards(rows: Sequence[Learner]) -> dict[str, dict[str, Scoreboard]]:
    """For each corpus, its scoreboards "within", "all" and "left_out", of those that are trained.

    `rows` are the learners of the run's one head.
    """
    context = rows[0].context
    dataset, found = context.dataset, {}
    numbers = {name: n for n, name in enumerate(context.extra_folds, dataset.summary.folds)}
    for name in _tested_corpora(dataset):
        own = {fold: np.flatnonzero(test) for fold, test in _own_tests(dataset, name).items()}
        within = (numbers.get(folds.stage_name(f"within_{name}", fold)) for fold in own)
        conditions = {
            "within": {n: dataset.rows("test", n) for n in within if n is not None},
            "all": own,
            "left_out": {(n := numbers[f"without_{name}"]): dataset.rows("test", n)},
        }
        found[name] = {
            condition: board
            for condition, tests in conditions.items()
            if tests and all(row.is_trained(fold) for row in rows for fold in tests)
            for board in _board(name, condition, rows, tests)
        }
    return found


def _board(
    corpus: str, condition: str, rows: Sequence[Learner], tests: Mapping[int, np.ndarray]
) -> Iterator[Scoreboard]:
    """Scores the ratings that were both learned and tested. It yields nothing if none were."""
    dataset, levels = rows[0].context.dataset, rows[0].context.levels
    level = folds.Levels(dataset.only(dataset.column("corpus") == corpus), levels.wanted).names[0]
    columns = np.ones(len(dataset.target.names), bool)
    if dataset.target.is_regression:
        learned = (dataset.rows("train", fold) for fold in tests)
        for some in (np.concatenate(list(tests.values())), *learned):
            columns &= ~np.isnan(dataset.labels[some]).reshape(-1, len(columns)).all(0)
    if not columns.any():
        return

    def row(learner: Learner) -> Row:
        found = learner.predictions(levels, level, tests)
        is_signs = corpus in dataset.summary.categorical
        return Row(learner.title, _scored(found, columns, is_signs=is_signs))

    found = {learner.name: row(learner) for learner in rows}
    pairs = [(each.name, other) for each in rows for other in each.against]
    yield Scoreboard(f"{corpus}-{condition}", corpus, found, pairs, shown=False)


def _scored(found: Predictions, columns: np.ndarray, *, is_signs: bool) -> Predictions:
    """Keeps some columns of ratings. Those that stand for classes are scored by their signs."""
    if not found.target.is_regression:
        return found
    names = np.array(found.target.names)[columns].tolist()
    labels, outputs, kind = found.labels[:, columns], found.outputs[:, columns], found.target.kind
    if is_signs:
        labels, outputs, kind = polarity.signs(labels), (1 + outputs) / 2, "multi_label"
    return dataclasses.replace(found, labels=labels, outputs=outputs, target=Target(kind, names))
