"""The one record of a model's results. Every score, test and table is computed from it."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Predictions:
    """A row for each tested example. `labels` index the columns of `probabilities`."""

    ids: np.ndarray
    groups: np.ndarray  # Examples of one group, such as a song, are not independent.
    folds: np.ndarray
    labels: np.ndarray
    probabilities: np.ndarray

    @property
    def predicted(self) -> np.ndarray:
        return np.asarray(self.probabilities.argmax(1))

    def confusions(self, by: np.ndarray) -> np.ndarray:
        """Counts, `[distinct values of by, true class, predicted class]`."""
        distinct, index = np.unique(by, return_inverse=True)
        classes = self.probabilities.shape[1]
        counts = np.zeros((len(distinct), classes, classes))
        np.add.at(counts, (index, self.labels, self.predicted), 1)
        return counts
