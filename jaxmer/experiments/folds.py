"""A dataset's folds: their stages' names, their objectives, and their pooled predictions."""

import collections
from collections.abc import Mapping

import numpy as np

from jaxmer.datasets.dataset import Dataset
from jaxmer.metrics import scores
from jaxmer.metrics.predictions import Predictions, Target
from jaxmer.reports.results import Row
from jaxmer.training import objectives, probes
from jaxmer.training.workdir import Best


def stage_name(name: str, fold: int) -> str:
    return f"{name}_fold{fold + 1}" if fold else name


def target_of(dataset: Dataset) -> Target:
    return dataset.target


def objective(dataset: Dataset, fold: int, balance: float) -> objectives.Objective:
    """The objective of a fold's training examples. `balance` is that of `objectives.fit`."""
    labels = dataset.labels[dataset.rows("train", fold)]
    return objectives.fit(target_of(dataset), labels, balance=balance)


def baseline(dataset: Dataset, fold: int) -> np.ndarray:
    """The share of each class or label, or the mean rating, among a fold's training examples."""
    labels, width = dataset.labels[dataset.rows("train", fold)], len(dataset.target.names)
    one_hot = np.eye(width)[labels] if dataset.target.kind == "classes" else labels
    return np.asarray(np.nanmean(one_hot.reshape(-1, width), 0))


def baseline_title(dataset: Dataset) -> tuple[str, str]:
    """The name and the title of the row that `baseline` gives."""
    if target_of(dataset).is_regression:
        return "mean", "Mean rating"
    return "majority", "Majority class"


def predictions(
    dataset: Dataset, rows: np.ndarray, outputs: np.ndarray, folds: np.ndarray
) -> Predictions:
    """The outputs for some examples. Ratings over time get a row for each frame, less padding.

    `folds` has an entry for every example of the dataset.
    """
    labels = dataset.labels[rows]
    if dataset.target.kind == "frame_regression":
        rated = ~np.isnan(labels).all(2)
        kept = np.logical_or.accumulate(rated[:, ::-1], 1)[:, ::-1]
        outputs = probes.like_labels(outputs, labels)[kept]
        rows, labels = np.repeat(rows, kept.sum(1)), labels[kept]
    columns = dataset.column("id"), dataset.column("group"), folds
    ids, groups, folds = (column[rows] for column in columns)
    return Predictions(ids, groups, folds, labels, outputs, target_of(dataset))


def selection_score(
    dataset: Dataset, rows: np.ndarray, outputs: np.ndarray, inner: np.ndarray | None = None
) -> float:
    """The score of one model's outputs, or of a model for each of the rows' `inner` folds."""
    folds = np.zeros(len(dataset.examples), int)
    folds[rows] = 0 if inner is None else inner
    return scores.selection_score(predictions(dataset, rows, outputs, folds))


def baseline_score(dataset: Dataset, fold: int) -> float:
    """The validation score of `baseline`."""
    rows = dataset.rows("validation", fold)
    shape = (len(rows), *dataset.labels.shape[1:-1], len(dataset.target.names))
    return selection_score(dataset, rows, np.broadcast_to(baseline(dataset, fold), shape))


def measure(
    dataset: Dataset,
    rows: np.ndarray,
    logits: np.ndarray,
    objective: objectives.Objective,
    inner: np.ndarray | None = None,
) -> dict[str, float]:
    """Validation scores. The loss decides: macro-F1 on a few dozen clips is too noisy to go by."""
    labels = dataset.labels[rows]
    loss = float(objective.losses(probes.like_labels(logits, labels), labels).mean())
    score = selection_score(dataset, rows, objective.interpret(logits), inner)
    return {"score": -loss, "loss": loss, scores.selection_metric(objective.target): score}


def validation_score(best: Best, metric: str) -> float | None:
    """The validation score that was logged for the weights that a stage kept."""
    entries = (entry for entry in best.history if entry["step"] == best.best_step)
    return next(entries, {}).get(f"validation/{metric}")


class FoldOutputs:
    """Gathers each model's outputs for the test examples, fold by fold."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._outputs: dict[str, np.ndarray] = {}
        self._validation = collections.defaultdict[str, list[float]](list)
        self.tested = np.zeros(len(dataset.examples), bool)

    def add(
        self, name: str, rows: np.ndarray, outputs: np.ndarray, validation: float | None
    ) -> None:
        """Takes the outputs for `rows`, or one output that serves for all of them."""
        target, labels = self._dataset.target, self._dataset.labels
        shape = labels.shape[:-1] if labels.ndim > 1 else labels.shape
        found = self._outputs.setdefault(name, np.zeros((*shape, len(target.names))))
        found[rows] = probes.like_labels(outputs, found) if outputs.ndim > 1 else outputs
        self.tested[rows] = True
        if validation is not None:
            self._validation[name].append(validation)

    def rows(self, titles: Mapping[str, str], among: np.ndarray | bool = True) -> dict[str, Row]:
        """A scoreboard's rows for the tested examples, or for those of them in a mask."""
        rows = np.flatnonzero(self.tested & among)
        validation = {name: float(np.mean(each)) for name, each in self._validation.items()}
        return {
            name: Row(
                title,
                predictions(
                    self._dataset, rows, self._outputs[name][rows], self._dataset.tested_in
                ),
                validation.get(name) if among is True else None,
            )
            for name, title in titles.items()
        }
