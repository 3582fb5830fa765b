"""Significance tests: of one model against another, and of the first paper's claims on chords."""

import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.stats
from sklearn.metrics import pairwise

from jaxmer.metrics import scores
from jaxmer.metrics.predictions import Predictions
from jaxmer.music import keys
from jaxmer.music.chords import Chord

LEVEL = 0.05
"""A difference is significant if its p-value is below this."""

PERMUTATIONS = 9_999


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
    model: Sequence[Predictions], baseline: Sequence[Predictions], names: Sequence[str] = ()
) -> dict[str, dict[str, Any]]:
    """Tests some scores, by a paired bootstrap over groups.

    Args:
        model: The predictions of one or more runs, whose scores are averaged.
        baseline: The same for the other side, on the same examples.
        names: The scores. By default, those of `scores.tested`.

    Returns:
        For each score that is defined, what `difference_test` gives.
    """
    if not all(same_examples(model[0], other) for other in (*model, *baseline)):
        raise ValueError("A paired test needs the same examples on both sides.")

    def difference(score: Callable[[Predictions], Mapping[str, Any]], name: str) -> Any:
        ours, theirs = ([score(run)[name] for run in runs] for runs in (model, baseline))
        return np.mean(ours, 0) - np.mean(theirs, 0)

    target, groups = model[0].target, len(set(model[0].groups))
    limit, defined = np.inf if target.is_regression else 1.0, scores.measure(model[0])
    return {
        name: difference_test(
            difference(scores.measure, name), difference(scores.resample, name), groups, limit
        )
        for name in names or scores.tested(target)
        if name in defined
    }


def difference_test(
    observed: float, draws: np.ndarray, groups: int, limit: float = np.inf
) -> dict[str, Any]:
    """A two-sided t-test with the bootstrap's standard error, and the interval that inverts it.

    With few groups the bootstrap is too sure of itself. So the test has `groups - 1` degrees of
    freedom, and p is never below that of a sign test in which every group agrees. Where that
    keeps zero from being rejected, with five groups or fewer, the interval reaches to zero.

    Args:
        observed: The difference between two scores.
        draws: `[draws]`, that difference in each resample of the groups.
        groups: The number of groups.
        limit: The largest size that a difference can have.

    Returns:
        `difference`, `p`, and `ci95`, which excludes zero exactly when `p < LEVEL`.
    """
    observed, freedom = round(float(observed), 12), max(groups - 1, 1)
    error = max(float(np.nanstd(draws)) * np.sqrt(groups / freedom), 1e-15)
    p = max(2 * scipy.stats.t.sf(abs(observed) / error, freedom), 2.0 ** (1 - groups))
    margin = scipy.stats.t.isf(LEVEL / 2, freedom) * error
    low, high = np.clip([observed - margin, observed + margin], -limit, limit).tolist()
    if p >= LEVEL:
        low, high = min(low, 0.0), max(high, 0.0)
    return {"difference": observed, "ci95": [low, high], "p": float(p)}


def chord_claims(vectors: Mapping[Chord, np.ndarray]) -> dict[str, dict[str, Any] | None]:
    """Tests each claim about chords in the key of C. A claim with too few chords gets None.

    A claim names some pairs of chords, and its statistic is their mean cosine similarity. Chance
    is the same statistic when the names are shuffled: for relatives, among the minor chords; for
    a cluster, among all chords.
    """
    chords = list(vectors)
    relatives = [
        (index, chords.index(minor))
        for index, chord in enumerate(chords)
        if chord.quality == "maj" and (minor := Chord((chord.root + 9) % 12, "min")) in vectors
    ]
    clusters = {
        "sevenths": [chord.quality == "7" for chord in chords],
        "outside": [chord not in keys.SCALE_CHORDS for chord in chords],
        "inside": [chord in keys.SCALE_CHORDS for chord in chords],
    }
    found: dict[str, dict[str, Any] | None] = dict.fromkeys(("relatives", *clusters))
    matrix = np.array(list(vectors.values()), np.float64)
    if len(relatives) > 1:
        found["relatives"] = _permutation_test(matrix, relatives, [b for _, b in relatives])
    for name, members in clusters.items():
        if 1 < sum(members) < len(chords):
            pairs = list(itertools.combinations(np.flatnonzero(members).tolist(), 2))
            found[name] = _permutation_test(matrix, pairs, range(len(chords)))
    return found


def _permutation_test(
    vectors: np.ndarray, pairs: Sequence[tuple[int, int]], movable: Sequence[int]
) -> dict[str, Any]:
    similarity, (first, second) = pairwise.cosine_similarity(vectors), np.array(pairs).T
    names = np.tile(np.arange(len(similarity)), (PERMUTATIONS, 1))
    names[:, movable] = np.random.default_rng(0).permuted(names[:, movable], axis=1)
    observed = similarity[first, second].mean()
    shuffled = similarity[names[:, first], names[:, second]].mean(1)
    return {
        "pairs": len(pairs),
        "similarity": float(observed),
        "chance": float(shuffled.mean()),
        "p": float((1 + np.sum(shuffled >= observed - 1e-12)) / (1 + PERMUTATIONS)),
    }
