"""Tests of whether one model beats another."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.stats

from jaxmer.metrics import scores
from jaxmer.metrics.predictions import Predictions


def fold_t_test(model: Predictions, baseline: Predictions) -> float | None:
    """The paper's test: one-sided and two-sample, on fold accuracies. None if it is undefined."""
    in_fold = (model.folds[:, None] == np.unique(model.folds)).astype(float)
    samples = (scores.accuracy(scores.Sample(each, in_fold)) for each in (model, baseline))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Constant samples.
        p = scipy.stats.ttest_ind(*samples, alternative="greater").pvalue
    return None if np.isnan(p) else float(p)


def same_examples(a: Predictions, b: Predictions) -> bool:
    return (
        np.array_equal(a.ids, b.ids)
        and np.array_equal(a.groups, b.groups)
        and np.array_equal(a.labels, b.labels, equal_nan=True)
    )


def compare_pairs(
    predictions: Mapping[str, Predictions], pairs: Sequence[tuple[str, str]]
) -> list[dict[str, Any]]:
    """`paired_test` for each (model, baseline) of which both are present."""
    return [
        {"model": a, "baseline": b, **paired_test([predictions[a]], [predictions[b]])}
        for a, b in pairs
        if a in predictions and b in predictions
    ]


def paired_test(
    model: Sequence[Predictions], baseline: Sequence[Predictions]
) -> dict[str, dict[str, Any]]:
    """A paired bootstrap over groups, for `scores.tested`. Each side is a mean over its runs.

    The two-sided p-value is the share of resampled differences that lie at least as far from the
    observed difference as zero does. With few groups the bootstrap is too sure of itself, so p is
    never below that of a sign test in which every group agrees.
    """
    if not all(same_examples(model[0], other) for other in (*model, *baseline)):
        raise ValueError("A paired test needs the same examples on both sides.")

    def difference(score: Callable[[Predictions], Mapping[str, Any]], name: str) -> Any:
        ours, theirs = ([score(run)[name] for run in runs] for runs in (model, baseline))
        return np.mean(ours, 0) - np.mean(theirs, 0)

    results, least = {}, 2.0 ** (1 - len(set(model[0].groups)))
    for name in scores.tested(model[0].target):
        observed, samples = difference(scores.measure, name), difference(scores.resample, name)
        extreme = np.sum(np.abs(samples - observed) >= abs(observed) - 1e-12)
        results[name] = {
            "difference": float(observed),
            "ci95": scores.interval(samples),
            "p": max(float((1 + extreme) / (1 + len(samples))), least),
        }
    return results
