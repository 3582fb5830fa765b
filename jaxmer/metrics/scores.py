"""Every metric, with its bootstrap interval.

To add a metric, write a function of a `Sample` and list it in `METRICS`. It then appears in
metrics.json with its interval, and in the tables if it is `shown`.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import scipy.sparse
import threadpoolctl
from sklearn import metrics

from jaxmer.metrics.predictions import Kind, Predictions, Target

Key = TypeVar("Key")

RESAMPLES = 2_000
_WEIGHTS_AT_ONCE = 2**21


@dataclasses.dataclass(frozen=True)
class Sample:
    """Many resamples of the same predictions, so that a metric scores them all at once.

    Attributes:
        predictions: What is scored.
        weights: `[rows, draws]`, how many times each draw holds each row.
    """

    predictions: Predictions
    weights: np.ndarray

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Each draw's sum `[draws, names]` of `[rows, names]` values, where there are labels."""
        return np.asarray(self.weights.T @ np.where(np.isnan(self.truth), 0.0, values))

    def mean(self, values: np.ndarray) -> np.ndarray:
        return _ratio(self.sum(values), self.counts)

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """Each draw's number of labelled rows, `[draws, names]`."""
        return self.sum(np.ones_like(self.truth))

    @functools.cached_property
    def folds(self) -> list["Sample"]:
        """The same draws of each fold's rows alone."""
        found = self.predictions
        masks = (found.folds == fold for fold in np.unique(found.folds))
        return [Sample(found.select(rows), self.weights[rows]) for rows in masks]

    @functools.cached_property
    def truth(self) -> np.ndarray:
        """`[rows, names]` labels. A class is a row of zeros with a one."""
        found = self.predictions
        if found.target.kind == "classes":
            return np.asarray(np.eye(found.outputs.shape[1])[found.labels])
        return found.labels

    @functools.cached_property
    def confusion(self) -> np.ndarray:
        """For classes, the counts `[draws, true, predicted]`."""
        rows, classes = self.predictions.outputs.shape
        cells = self.predictions.labels * classes + self.predictions.predicted
        members = scipy.sparse.csr_array(
            (np.ones(rows), (cells, np.arange(rows))), (classes**2, rows)
        )
        return np.asarray((members @ self.weights).T.reshape(-1, classes, classes))

    @functools.cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The variances of the truth and of the outputs, their covariance, and the mean error."""
        centre = np.nan_to_num(self.truth).mean(0)  # Keeps large values from cancelling.
        truth, outputs = self.truth - centre, self.predictions.outputs - centre
        true_mean, output_mean = self.mean(truth), self.mean(outputs)
        return (
            self.mean(truth**2) - true_mean**2,
            self.mean(outputs**2) - output_mean**2,
            self.mean(truth * outputs) - true_mean * output_mean,
            output_mean - true_mean,
        )


def _ratio(part: np.ndarray, whole: np.ndarray, undefined: float = 0.0) -> np.ndarray:
    defined = whole > 1e-12
    return np.where(defined, part / np.where(defined, whole, 1), undefined)


def _hits(confusion: np.ndarray) -> np.ndarray:
    return np.diagonal(confusion, axis1=1, axis2=2)


def _macro(per_class: np.ndarray, confusion: np.ndarray) -> np.ndarray:
    """The mean over the classes that occur or are predicted, as scikit-learn takes it."""
    return np.asarray(per_class.mean(1, where=confusion.sum(1) + confusion.sum(2) > 0))


def _mean_of_defined(values: np.ndarray, undefined: float = 0.0) -> np.ndarray:
    return _ratio(np.nansum(values, 1), (~np.isnan(values)).sum(1), undefined)


def within_folds(compute: Callable[[Sample], np.ndarray]) -> Callable[[Sample], np.ndarray]:
    """Makes a metric the mean of its values in each fold, weighted by their labelled rows.

    A metric that compares rows with each other needs this. Each fold has its own model, which
    leans towards the labels that its test rows lack, so over pooled folds even a constant scores
    below chance. A fold whose labels are all alike is left out, and if all are, the score is NaN.
    """

    def mean_over_folds(sample: Sample) -> np.ndarray:
        if (sample.predictions.folds == sample.predictions.folds[0]).all():
            return compute(sample)
        with np.errstate(invalid="ignore"):  # A draw may hold no row of a fold.
            values = np.nan_to_num([compute(fold) for fold in sample.folds])
        sizes = np.array([fold.counts * (fold.moments[0] > 1e-12) for fold in sample.folds])
        sizes = sizes if values.ndim == sizes.ndim else sizes.max(-1)
        return _ratio((values * sizes).sum(0), sizes.sum(0), np.nan)

    return mean_over_folds


def accuracy(sample: Sample) -> np.ndarray:
    return _ratio(_hits(sample.confusion).sum(1), sample.confusion.sum((1, 2)))


def macro_precision(sample: Sample) -> np.ndarray:
    return _macro(_ratio(_hits(sample.confusion), sample.confusion.sum(1)), sample.confusion)


def macro_recall(sample: Sample) -> np.ndarray:
    return _macro(_ratio(_hits(sample.confusion), sample.confusion.sum(2)), sample.confusion)


def macro_f1(sample: Sample) -> np.ndarray:
    confusion = sample.confusion
    return _macro(_ratio(2 * _hits(confusion), confusion.sum(1) + confusion.sum(2)), confusion)


def kappa(sample: Sample) -> np.ndarray:
    """Cohen's kappa between the labels and the predictions."""
    confusion = sample.confusion
    chance = (confusion.sum(1) * confusion.sum(2)).sum(1) / confusion.sum((1, 2)) ** 2
    return _ratio(accuracy(sample) - chance, 1 - chance)


def label_auc(sample: Sample) -> np.ndarray:
    """For each label, the chance that an example with it outscores one without. Ties count half."""
    columns = []
    for truth, outputs in zip(sample.truth.T, sample.predictions.outputs.T, strict=True):
        positive, negative = np.flatnonzero(truth == 1), np.flatnonzero(truth == 0)
        negative = negative[np.argsort(outputs[negative])]
        below = np.zeros((len(negative) + 1, sample.weights.shape[1]))
        np.cumsum(sample.weights[negative], 0, out=below[1:])
        lower, not_higher = (
            below[np.searchsorted(outputs[negative], outputs[positive], side)]
            for side in ("left", "right")
        )
        weights = sample.weights[positive]
        wins = np.einsum("rd,rd->d", weights, lower + not_higher) / 2
        columns.append(_ratio(wins, weights.sum(0) * below[-1], np.nan))
    return np.stack(columns, 1)


def mean_auc(sample: Sample) -> np.ndarray:
    """The mean over classes of the AUC of each against the rest."""
    return _mean_of_defined(label_auc(sample), 0.5)


def label_pr_auc(sample: Sample) -> np.ndarray:
    """For each label, the average precision: the mean precision at each positive's own score.

    As in scikit-learn, it is not interpolated, and tied examples share a threshold. Like AUC, it is
    NaN unless the label has both positive and negative examples.
    """

    def at_least(outputs: np.ndarray, rows: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        """`[thresholds, draws]`: the weight of those `rows` whose output reaches each."""
        rows = rows[np.argsort(-outputs[rows])]
        reached = np.searchsorted(-outputs[rows], -thresholds, "right")
        return np.asarray(np.cumsum(sample.weights[rows], 0)[reached - 1])

    columns = []
    for truth, outputs in zip(sample.truth.T, sample.predictions.outputs.T, strict=True):
        positive, known = np.flatnonzero(truth == 1), np.flatnonzero(~np.isnan(truth))
        hits, retrieved = (at_least(outputs, rows, outputs[positive]) for rows in (positive, known))
        weights = sample.weights[positive]
        positives = weights.sum(0) * ((truth == 0) @ sample.weights > 0)
        columns.append(_ratio((weights * _ratio(hits, retrieved)).sum(0), positives, np.nan))
    return np.stack(columns, 1)


def mean_pr_auc(sample: Sample) -> np.ndarray:
    """The mean over classes of the average precision of each against the rest."""
    return _mean_of_defined(label_pr_auc(sample))


def _label_counts(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    given = sample.predictions.outputs > 0.5
    return 2 * sample.sum(given * sample.truth), sample.sum(given + sample.truth)


def label_macro_f1(sample: Sample) -> np.ndarray:
    """The mean F1 of the labels. A label is predicted where its probability is above a half."""
    return _mean_of_defined(_ratio(*_label_counts(sample), np.nan))


def label_micro_f1(sample: Sample) -> np.ndarray:
    hits, total = _label_counts(sample)
    return _ratio(hits.sum(1), total.sum(1))


def rmse(sample: Sample) -> np.ndarray:
    return np.sqrt(sample.mean((sample.truth - sample.predictions.outputs) ** 2))


def r2(sample: Sample) -> np.ndarray:
    """R². Like RMSE it sums each row's own error, so folds are pooled.

    Within folds it would be set against each test fold's own mean, which no model can know.
    """
    return 1 - _ratio(rmse(sample) ** 2, sample.moments[0], 1.0)


def pearson(sample: Sample) -> np.ndarray:
    """Pearson's r. It is 0 where the truth or the outputs are constant."""
    truth, outputs, covariance, _ = sample.moments
    varies = (truth > 1e-12) & (outputs > 1e-12)
    return _ratio(covariance, np.sqrt(np.where(varies, truth * outputs, 0)))


def ccc(sample: Sample) -> np.ndarray:
    """The concordance correlation coefficient (Lin 1989)."""
    truth, outputs, covariance, bias = sample.moments
    return _ratio(2 * covariance, truth + outputs + bias**2)


def by_example(found: Predictions) -> Sample:
    """A "draw" for each example, in the order of their ids, that holds its frames alone."""
    index = np.unique(found.ids, return_inverse=True)[1]
    members: Any = scipy.sparse.csr_array((np.ones(len(index)), (np.arange(len(index)), index)))
    return Sample(found, members)


def pearson_within(sample: Sample) -> np.ndarray:
    """The mean over examples of Pearson's r along the frames, where the truth varies."""
    examples = by_example(sample.predictions)
    weights = sample.weights[np.unique(sample.predictions.ids, return_index=True)[1]].T
    return _ratio(weights @ pearson(examples), weights @ (examples.moments[0] > 1e-12))


@dataclasses.dataclass(frozen=True)
class Metric:
    """One way to score predictions.

    Attributes:
        title: Its name in a table.
        compute: Returns `[draws]` scores, or `[draws, names]` if it is `per_name`.
        per_name: Whether it scores each label or value, as in `r2_valence`. Under its own name
            it is then their mean.
        shown: Whether the main table has a column for it. The report has the others in a second.
        percent: Whether tables give it times 100.
        chance: Its mean where it is defined for no name.
        biased: Whether it is a share whose resamples lie to one side of it.
    """

    title: str
    compute: Callable[[Sample], np.ndarray]
    per_name: bool = False
    shown: bool = True
    percent: bool = True
    chance: float = 0.0
    biased: bool = False

    def ci95(self, score: float, samples: np.ndarray) -> list[float]:
        """The `interval` of a score's draws, less their median bias if the metric is `biased`.

        Average precision is higher the fewer distinct examples there are, and a draw has only 63%
        of them. So every draw of a mean over rare labels can lie above the score.
        """
        if self.biased:
            samples = np.clip(samples - (np.nanmedian(samples) - score), 0, 1)
        return interval(samples)


_REGRESSION = {
    "r2": Metric("R²", r2, per_name=True),
    "pearson": Metric("Pearson's r", within_folds(pearson), per_name=True),
    "ccc": Metric("CCC", within_folds(ccc), per_name=True),
    "rmse": Metric("RMSE", rmse, per_name=True, percent=False),
}
METRICS: dict[Kind, dict[str, Metric]] = {
    "classes": {
        "macro_f1": Metric("Macro-F1", macro_f1),
        "accuracy": Metric("Accuracy", accuracy),
        "macro_precision": Metric("Precision", macro_precision, shown=False),
        "macro_recall": Metric("Recall", macro_recall, shown=False),
        "kappa": Metric("Kappa", within_folds(kappa), shown=False),
        "auc": Metric("AUC", within_folds(mean_auc)),
        "pr_auc": Metric("PR-AUC", within_folds(mean_pr_auc), shown=False, biased=True),
    },
    "multi_label": {
        "auc": Metric("AUC", within_folds(label_auc), per_name=True, chance=0.5),
        "pr_auc": Metric("PR-AUC", within_folds(label_pr_auc), per_name=True, biased=True),
        "macro_f1": Metric("Macro-F1", label_macro_f1),
        "micro_f1": Metric("Micro-F1", label_micro_f1),
    },
    "regression": _REGRESSION,
    "frame_regression": _REGRESSION
    | {"pearson_within": Metric("r within a song", pearson_within, per_name=True)},
}
"""The metrics of each kind of target. The first is the one by which models are selected."""


def columns(target: Target) -> dict[str, Metric]:
    """The name of every score of this target, with a `Metric` that gives its title."""
    found = {}
    for key, metric in METRICS[target.kind].items():
        found[key] = metric
        for name in target.names if metric.per_name else ():
            found[f"{key}_{name}"] = dataclasses.replace(metric, title=f"{metric.title} {name}")
    return found


def selection_metric(target: Target) -> str:
    """The score that selects models on validation data: macro-F1, mean AUC or mean R²."""
    return next(iter(METRICS[target.kind]))


def ranked(validation: Mapping[Key, float | None]) -> list[Key]:
    """The rows that have a validation score, the best first. A tie goes to the earlier row."""
    known = {row: score for row, score in validation.items() if score is not None}
    return sorted(known, key=lambda row: -known[row])


def tested(target: Target) -> list[str]:
    """The scores on which two models are tested against each other."""
    if target.is_regression:
        return [f"r2_{name}" for name in target.names]
    return ["macro_f1", "accuracy"] if target.kind == "classes" else ["auc", "pr_auc", "macro_f1"]


def _score(sample: Sample) -> dict[str, np.ndarray]:
    target, found = sample.predictions.target, {}
    for key, metric in METRICS[target.kind].items():
        values = metric.compute(sample)
        if metric.per_name and target.is_regression:
            values = np.where(sample.counts > 0, values, np.nan)
        found[key] = _mean_of_defined(values, metric.chance) if metric.per_name else values
        if metric.per_name:
            found |= {f"{key}_{name}": values[:, n] for n, name in enumerate(target.names)}
    return found


def _whole(predictions: Predictions) -> Sample:
    return Sample(predictions, np.ones((len(predictions.ids), 1)))


def measure(predictions: Predictions) -> dict[str, float]:
    """Every score that is defined.

    A label that no example has, or all have, gets no AUC, and a column with no rating no score.
    """
    found = _score(_whole(predictions))
    return {name: float(value[0]) for name, value in found.items() if not np.isnan(value[0])}


def selection_score(predictions: Predictions) -> float:
    return measure(predictions)[selection_metric(predictions.target)]


def bootstrap(groups: np.ndarray) -> Iterator[np.ndarray]:
    """`RESAMPLES` draws of whole groups, in batches of `[rows, draws]` counts of each row.

    The draws depend only on the groups, so those of two models on the same examples are paired.
    """
    distinct, index = np.unique(groups, return_inverse=True)
    size, rng = len(distinct), np.random.default_rng(0)
    at_once = max(1, _WEIGHTS_AT_ONCE // len(index))
    for first in range(0, RESAMPLES, at_once):
        count = min(at_once, RESAMPLES - first)
        drawn = rng.integers(size, size=(count, size)) * count + np.arange(count)[:, None]
        counts = np.bincount(drawn.ravel(), minlength=size * count).reshape(size, count)
        yield counts.astype(float)[index]


@functools.lru_cache(maxsize=32)
@threadpoolctl.threadpool_limits.wrap(limits=1)  # The products are thin.
def resample(predictions: Predictions) -> dict[str, np.ndarray]:
    """Every score in each draw of `bootstrap`."""
    parts = [_score(Sample(predictions, weights)) for weights in bootstrap(predictions.groups)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def interval(samples: np.ndarray) -> list[float]:
    """The central 95% of the draws in which a score is defined."""
    return [float(bound) for bound in np.nanquantile(samples, [0.025, 0.975])]


def summarise(predictions: Predictions) -> dict[str, Any]:
    """A model's entry in metrics.json: each score, its `_ci95`, and for classes, `confusion`."""
    samples, measured = resample(predictions), columns(predictions.target)
    summary: dict[str, Any] = {}
    for name, value in measure(predictions).items():
        summary |= {name: value, f"{name}_ci95": measured[name].ci95(value, samples[name])}
    if predictions.target.kind == "classes":
        summary["confusion"] = _whole(predictions).confusion[0].astype(int).tolist()
    return summary


def by_class(predictions: Predictions, names: Sequence[str]) -> dict[str, dict[str, float]]:
    """Each class's precision, recall, F1 and count."""
    found = metrics.precision_recall_fscore_support(
        predictions.labels, predictions.predicted, labels=range(len(names)), zero_division=0
    )
    return {
        name: {"precision": float(p), "recall": float(r), "f1": float(f), "count": int(count)}
        for name, p, r, f, count in zip(names, *found, strict=True)
    }


def agreement(ratings: Sequence[Sequence[str]], classes: Sequence[str]) -> dict[str, float] | None:
    """Cohen's kappa between two annotators. The weighted forms take `classes` as ordered."""
    if len({rating for pair in ratings for rating in pair}) < 2:
        return None
    first, second = zip(*ratings, strict=True)
    return {
        "rated": len(ratings),
        "disagreements": sum(a != b for a, b in ratings),
        **{
            weights or "unweighted": float(
                metrics.cohen_kappa_score(first, second, labels=classes, weights=weights)
            )
            for weights in (None, "linear", "quadratic")
        },
    }
