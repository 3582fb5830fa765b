"""The one record of a model's results. Every score, test and table is computed from it."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Predictions:
    """A row for each tested example.

    For classes, `labels` index the columns of `probabilities`. For regression, `labels` holds the
    true values, `[examples, targets]`, and `probabilities` the predicted ones.
    """

    ids: np.ndarray
    groups: np.ndarray  # Examples of one group, such as a song, are not independent.
    folds: np.ndarray
    labels: np.ndarray
    probabilities: np.ndarray

    @property
    def predicted(self) -> np.ndarray:
        return np.asarray(self.probabilities.argmax(1))

    @property
    def is_regression(self) -> bool:
        return self.labels.ndim == 2

    def tallies(self, by: np.ndarray) -> np.ndarray:
        """What scores are computed from, summed for each distinct value of `by`.

        For classes, counts `[values, true, predicted]`. For regression, `[values, targets, 4]`:
        the count, and the sums of the truth, of its square and of the squared error.
        """
        distinct, index = np.unique(by, return_inverse=True)
        width = self.probabilities.shape[1]
        sums = np.zeros((len(distinct), width, 4 if self.is_regression else width))
        if self.is_regression:
            truth = self.labels
            terms = [np.ones_like(truth), truth, truth**2, (truth - self.probabilities) ** 2]
            np.add.at(sums, index, np.stack(terms, -1))
        else:
            np.add.at(sums, (index, self.labels, self.predicted), 1)
        return sums

    def total(self) -> np.ndarray:
        return np.asarray(self.tallies(self.groups).sum(0))

    def pooled(self, by: np.ndarray, weights: np.ndarray) -> "Predictions":
        """A row for each value of `by`: the weighted mean prediction, and the weightiest label."""
        names, first, index = np.unique(by, return_index=True, return_inverse=True)

        def mean(rows: np.ndarray) -> np.ndarray:
            sums = np.zeros((len(names), rows.shape[1]))
            np.add.at(sums, index, rows * weights[:, None])
            return np.asarray(sums / np.bincount(index, weights)[:, None])

        if self.is_regression:
            labels = mean(self.labels)
        else:
            labels = mean(np.eye(self.probabilities.shape[1])[self.labels]).argmax(1)
        return Predictions(
            names, self.groups[first], self.folds[first], labels, mean(self.probabilities)
        )
