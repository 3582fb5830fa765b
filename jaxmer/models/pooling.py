"""Rules that pool several models' opinions into one, whichever of the models are missing."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import scipy.special

from jaxmer.music.emotions import SIGNS

Opinions = Mapping[str, np.ndarray]
"""Each model's outputs `[examples, ..., names]`, which are NaN where it has no input."""

_PRIOR = 4.0  # Equal weights count for as much as this many examples.
_LEAST_SHARE = 0.05  # Of the larger weight of a pair, so that every model has some say.


def subsets(names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Yields each set of one or more of `names`, the smallest first."""
    for size in range(1, len(names) + 1):
        yield from itertools.combinations(names, size)


def _weighted_sum(opinions: Opinions, weights: Mapping[str, Sequence]) -> np.ndarray:
    """Each entry is summed with the weights of the set of models that give it, or else is NaN."""
    total = np.full(next(iter(opinions.values())).shape, np.nan)
    for names in subsets(list(opinions)):
        given = np.all([np.isnan(x) != (name in names) for name, x in opinions.items()], 0)
        scales = zip(np.array(weights["+".join(names)]), names, strict=True)
        total[given] = np.sum([scale * opinions[name] for scale, name in scales], 0)[given]
    return total


@dataclasses.dataclass(frozen=True)
class LogOpinionPool:
    """Logarithmic opinion pooling of classes (Genest and Zidek 1986): a weighted sum of logits.

    Attributes:
        weights: For each set of models, as `chords+audio`, the weight of each. Since each set has
            its own, the pool is calibrated whichever models are missing.
    """

    weights: Mapping[str, Sequence[float]]

    def pool(self, opinions: Opinions) -> np.ndarray:
        """From logits, gives log-probabilities `[examples, classes]`, or NaN if there are none."""
        return np.asarray(scipy.special.log_softmax(_weighted_sum(opinions, self.weights), axis=1))

    @classmethod
    def fit(cls, opinions: Opinions, labels: np.ndarray) -> "LogOpinionPool":
        """Maximises each set's likelihood on the examples that all of its models score."""
        import scipy.optimize  # Slow to import, and only training needs it.

        def loss(weights: np.ndarray, logits: np.ndarray, truth: np.ndarray) -> float:
            found = scipy.special.log_softmax(np.tensordot(weights, logits, 1), axis=1)
            return _PRIOR / 2 * np.sum((weights - 1) ** 2) - found[range(len(truth)), truth].sum()

        weights = {}
        for names in subsets(list(opinions)):
            logits = np.array([opinions[name] for name in names])
            rows, bounds = ~np.isnan(logits).any((0, 2)), [(0, None)] * len(names)
            data = logits[:, rows], labels[rows]
            best = scipy.optimize.minimize(loss, np.ones(len(names)), data, bounds=bounds)
            weights["+".join(names)] = best.x.round(4).tolist()
        return cls(weights)


@dataclasses.dataclass(frozen=True)
class LinearPool:
    """Stacked regression (Breiman 1996): the mean rating, plus the models' weighted deviations.

    Attributes:
        weights: For each set of models, as `lyrics+audio`, each model's weight for each value.
        mean: The mean of each value in training.
    """

    weights: Mapping[str, Sequence[Sequence[float]]]
    mean: Sequence[float]

    def pool(self, opinions: Opinions) -> np.ndarray:
        """Returns the pooled values, or NaN where no model has an opinion."""
        deviations = {name: values - self.mean for name, values in opinions.items()}
        return np.asarray(_weighted_sum(deviations, self.weights) + self.mean)

    @classmethod
    def fit(cls, opinions: Opinions, labels: np.ndarray, mean: Sequence[float]) -> "LinearPool":
        """Non-negative least squares for each set and value, shrunk towards a plain average."""
        import scipy.optimize  # Slow to import, and only training needs it.

        weights = {}
        for names in subsets(list(opinions)):
            count, columns = len(names), []
            tables = np.stack([*(opinions[name] for name in names), labels], -1)
            for at, centre in enumerate(mean):
                table = (tables[..., at, :] - centre).reshape(-1, count + 1)
                table = table[~np.isnan(table).any(1)] * np.sqrt(len(labels) / len(table))
                strength = np.sqrt(_PRIOR) * np.nanstd(labels[..., at]) + 1e-9
                prior = strength * np.hstack([np.eye(count), np.ones((count, 1)) / count])
                rows = np.vstack([table, prior])
                columns.append(scipy.optimize.nnls(rows[:, :-1], rows[:, -1])[0])
            weights["+".join(names)] = np.transpose(columns).round(4).tolist()
        return cls(weights, mean)


@dataclasses.dataclass(frozen=True)
class SignPool:
    """Pools valence and arousal from -1 to 1, by a logistic regression of each one's sign.

    The models need share no other labels, and one may give valence alone.

    Attributes:
        weights: For each model, the log-odds of a positive sign that a unit of its valence adds,
            and those that a unit of its arousal adds.
    """

    weights: Mapping[str, Sequence[float]]

    def pool(self, opinions: Opinions) -> np.ndarray:
        """Returns the weighted means `[examples, 2]`, or NaN where no model has an opinion."""
        totals = sum(~np.isnan(x) * self.weights[name] for name, x in opinions.items())
        with np.errstate(invalid="ignore"):
            return np.asarray(self.log_odds(opinions) / totals)

    def quadrants(self, opinions: Opinions) -> np.ndarray:
        """Probabilities `[examples, 4]` from the two signs, so that they agree with `pool`."""
        shares = scipy.special.expit(self.log_odds(opinions)[:, None] * SIGNS).prod(-1)
        return np.where(np.isnan(self.pool(opinions)).any(1, keepdims=True), np.nan, shares)

    def log_odds(self, opinions: Opinions) -> np.ndarray:
        """Of a positive valence and of a positive arousal, `[examples, 2]`."""
        return np.asarray(sum(np.nan_to_num(x) * self.weights[n] for n, x in opinions.items()))

    @classmethod
    def fit(cls, opinions: Opinions, signs: np.ndarray) -> "SignPool":
        """Weighs each model against the first, on the examples that the two of them score.

        No example need have all the models: each pair is scaled to the first pair's weight of the
        first model. A model that scores no example on an axis has a weight of 0 there.

        Args:
            opinions: Each model's valence and arousal, `[examples, 2]`.
            signs: Of the true values: 1 for positive, 0 for negative, or NaN.
        """
        from sklearn.linear_model import LogisticRegression  # Only training needs it.

        first, *others = opinions
        weights = {name: [0.0, 0.0] for name in opinions}
        for axis, other in itertools.product(range(2), others):
            table = np.column_stack([x[:, axis] for x in (opinions[first], opinions[other], signs)])
            table = table[~np.isnan(table).any(1)]
            if len(set(table[:, 2])) == 2:
                # With no bias, a value of 0 means even odds.
                model = LogisticRegression(C=10, fit_intercept=False, class_weight="balanced")
                pair = model.fit(table[:, :2], table[:, 2]).coef_[0]
                pair = np.maximum(pair, _LEAST_SHARE * np.abs(pair).max())
                weights[first][axis] = weights[first][axis] or pair[0]
                weights[other][axis] = weights[first][axis] * pair[1] / pair[0]
        weights[first] = [weight or 1.0 for weight in weights[first]]
        return cls({name: np.round(pair, 4).tolist() for name, pair in weights.items()})


Rule = LogOpinionPool | LinearPool | SignPool
RULES: dict[str, type[Rule]] = {
    "log_opinion": LogOpinionPool,
    "linear": LinearPool,
    "signs": SignPool,
}
"""The rules, by the names that an export gives them."""
