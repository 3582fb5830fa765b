"""Pools several models' ratings: the mean rating, plus a weighted sum of their distances from it.

As in `pooling`, each set of models has its own weights. Each value, such as valence, has too.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from jaxmer.models.pooling import subsets

Opinions = Mapping[str, np.ndarray]
"""Each model's values `[examples, ..., names]`, which are NaN where it has no input."""

Weights = Mapping[str, Sequence[Sequence[float]]]
"""For a set of models, as `lyrics+audio`, each model's weight for each value."""

_PRIOR = 4.0  # A plain average counts for as much as this many examples.


def pool(opinions: Opinions, weights: Weights, mean: Sequence[float]) -> np.ndarray:
    """The pooled values, or NaN where no model has an opinion."""
    pooled = np.full(next(iter(opinions.values())).shape, np.nan)
    for names in subsets(list(opinions)):
        known = np.all([np.isnan(x) != (name in names) for name, x in opinions.items()], 0)
        scales = zip(np.array(weights["+".join(names)]), names, strict=True)
        distances = np.sum([w * (opinions[name] - mean) for w, name in scales], 0)
        pooled[known] = (distances + mean)[known]
    return pooled


def fit(opinions: Opinions, labels: np.ndarray, mean: Sequence[float]) -> Weights:
    """Each set's weights, by least squares with no negative weight, held towards an average."""
    import scipy.optimize  # Slow to import, and only training needs it.

    weights = {}
    for names in subsets(list(opinions)):
        columns = []
        for at, centre in enumerate(mean):
            table = np.stack([*(opinions[name] for name in names), labels], -1)[..., at, :] - centre
            table = table.reshape(-1, len(names) + 1)
            table = table[~np.isnan(table).any(1)] * np.sqrt(len(labels) / len(table))
            firmness = np.sqrt(_PRIOR) * np.nanstd(labels[..., at]) + 1e-9
            prior = firmness * np.hstack(
                [np.eye(len(names)), np.ones((len(names), 1)) / len(names)]
            )
            rows = np.vstack([table, prior])
            columns.append(scipy.optimize.nnls(rows[:, :-1], rows[:, -1])[0])
        weights["+".join(names)] = np.transpose(columns).round(4).tolist()
    return weights
