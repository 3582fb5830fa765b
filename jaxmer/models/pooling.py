"""Logarithmic opinion pooling: a weighted sum of several models' log-probabilities.

Each set of models has its own weights, so that the pool is calibrated whichever are missing.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import scipy.special

Opinions = Mapping[str, np.ndarray]
"""Each model's logits `[examples, classes]`, with a row of NaN where it has no input."""

Weights = Mapping[str, Sequence[float]]
"""For a set of models, as `chords+audio`, the weight of each. By default all are 1."""

_PRIOR = 4.0  # How firmly a weight is held near 1, against a sum of log-likelihoods.


def subsets(names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    for size in range(1, len(names) + 1):
        yield from itertools.combinations(names, size)


def pool(opinions: Opinions, weights: Weights) -> np.ndarray:
    """Log-probabilities, or NaN where no model has an opinion."""
    present = {name: ~np.isnan(logits[:, 0]) for name, logits in opinions.items()}
    pooled = np.full(next(iter(opinions.values())).shape, np.nan)
    for names in subsets(list(opinions)):
        rows = np.all([has == (name in names) for name, has in present.items()], 0)
        scales = weights.get("+".join(names), [1] * len(names))
        pooled[rows] = sum(w * opinions[name][rows] for w, name in zip(scales, names, strict=True))
    return np.asarray(scipy.special.log_softmax(pooled, axis=1))


def fit(opinions: Opinions, labels: np.ndarray) -> dict[str, list[float]]:
    """Each set's weights, from the examples on which all of its models have an opinion."""
    weights = {}
    for names in subsets(list(opinions)):
        logits = np.array([opinions[name] for name in names])
        rows = ~np.isnan(logits).any((0, 2))
        weights["+".join(names)] = _fit(logits[:, rows], labels[rows])
    return weights


def _fit(logits: np.ndarray, labels: np.ndarray) -> list[float]:
    import scipy.optimize  # Slow to import, and only training needs it.

    def loss(weights: np.ndarray) -> float:
        found = scipy.special.log_softmax(np.tensordot(weights, logits, 1), axis=1)
        return _PRIOR / 2 * np.sum((weights - 1) ** 2) - found[range(len(labels)), labels].sum()

    start, bounds = np.ones(len(logits)), [(0, None)] * len(logits)
    return scipy.optimize.minimize(loss, start, bounds=bounds).x.round(4).tolist()
