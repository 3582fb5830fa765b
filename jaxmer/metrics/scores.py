"""Scores and their intervals.

A score is a function of `Predictions.tallies`, such as confusion matrices `[..., true, predicted]`,
so that thousands of resamples are scored at once.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn import metrics

from jaxmer.metrics.predictions import Predictions

RESAMPLES = 2_000

Score = Callable[[np.ndarray], np.ndarray]


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.asarray(part / np.where(whole > 0, whole, 1))


def _hits(confusion: np.ndarray) -> np.ndarray:
    return np.diagonal(confusion, axis1=-2, axis2=-1)


def _macro(per_class: np.ndarray, confusion: np.ndarray) -> np.ndarray:
    """The mean over the classes that occur or are predicted, as scikit-learn takes it."""
    return np.asarray(per_class.mean(-1, where=confusion.sum(-1) + confusion.sum(-2) > 0))


def accuracy(confusion: np.ndarray) -> np.ndarray:
    return _ratio(_hits(confusion).sum(-1), confusion.sum((-2, -1)))


def macro_precision(confusion: np.ndarray) -> np.ndarray:
    return _macro(_ratio(_hits(confusion), confusion.sum(-2)), confusion)


def macro_recall(confusion: np.ndarray) -> np.ndarray:
    return _macro(_ratio(_hits(confusion), confusion.sum(-1)), confusion)


def macro_f1(confusion: np.ndarray) -> np.ndarray:
    return _macro(_ratio(2 * _hits(confusion), confusion.sum(-2) + confusion.sum(-1)), confusion)


def kappa(confusion: np.ndarray) -> np.ndarray:
    """Cohen's kappa between the labels and the predictions."""
    chance = (confusion.sum(-1) * confusion.sum(-2)).sum(-1) / confusion.sum((-2, -1)) ** 2
    return _ratio(accuracy(confusion) - chance, 1 - chance)


def _r2(sums: np.ndarray) -> np.ndarray:
    count, truth, squares, errors = np.moveaxis(sums, -1, 0)
    spread = squares - truth**2 / count
    return np.where(spread > 1e-9, 1 - _ratio(errors, spread), 0.0)


REGRESSION_SCORES: dict[str, Score] = {
    "r2_valence": lambda sums: _r2(sums)[..., 0],
    "r2_arousal": lambda sums: _r2(sums)[..., 1],
    "r2": lambda sums: _r2(sums).mean(-1),
}
SCORES: dict[str, Score] = {
    score.__name__: score for score in (accuracy, macro_precision, macro_recall, macro_f1, kappa)
}


def compared(predictions: Predictions) -> dict[str, Score]:
    """The two scores by which models are compared."""
    if predictions.is_regression:
        return {name: REGRESSION_SCORES[name] for name in ("r2_valence", "r2_arousal")}
    return {"macro_f1": macro_f1, "accuracy": accuracy}


def merit(predictions: Predictions) -> float:
    """The one score by which models are chosen on validation data: macro-F1, or mean R²."""
    return float(
        (REGRESSION_SCORES["r2"] if predictions.is_regression else macro_f1)(predictions.total())
    )


def resample(predictions: Predictions) -> np.ndarray:
    """The tallies of a bootstrap over groups, `[RESAMPLES, ...]`.

    The draws depend only on the groups, so those of two models on the same examples are paired.
    """
    by_group = predictions.tallies(predictions.groups)
    size = len(by_group)
    rng = np.random.default_rng(0)
    flat = by_group.reshape(size, -1)
    draws = [
        np.bincount(rng.integers(size, size=size), minlength=size) @ flat for _ in range(RESAMPLES)
    ]
    return np.reshape(draws, (RESAMPLES, *by_group.shape[1:]))


def interval(samples: np.ndarray) -> list[float]:
    return [float(bound) for bound in np.quantile(samples, [0.025, 0.975])]


def summarise(predictions: Predictions) -> dict[str, Any]:
    """Every score over all folds' predictions, each with its 95% interval."""
    total = predictions.total()
    samples = resample(predictions)
    summary: dict[str, Any] = {}
    for name, score in (REGRESSION_SCORES if predictions.is_regression else SCORES).items():
        summary |= {name: float(score(total)), f"{name}_ci95": interval(score(samples))}
    return (
        summary
        if predictions.is_regression
        else summary | {"confusion": total.astype(int).tolist()}
    )


def calibration_error(predictions: Predictions, weights: np.ndarray | None = None) -> float:
    """The mean gap between confidence and accuracy, in ten bins (Guo et al. 2017)."""
    confidence = predictions.probabilities.max(1)
    weights = np.ones(len(confidence)) if weights is None else weights
    gaps = weights * (confidence - (predictions.predicted == predictions.labels))
    return float(np.abs(np.bincount((10 * confidence).astype(int), gaps)).sum() / weights.sum())


def auc(values: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    """The chance that a true example has the higher value, with an interval over examples."""
    draws = np.random.default_rng(0).integers(len(values), size=(RESAMPLES // 4, len(values)))
    samples = np.array([metrics.roc_auc_score(truth[rows], values[rows]) for rows in draws])
    return {"auc": float(metrics.roc_auc_score(truth, values)), "auc_ci95": interval(samples)}


def by_class(predictions: Predictions, names: Sequence[str]) -> dict[str, dict[str, float]]:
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
