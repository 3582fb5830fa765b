"""The one record of a model's results. Every score, test and table is computed from it."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

import numpy as np

Kind = Literal["classes", "multi_label", "regression", "frame_regression"]


@dataclasses.dataclass(frozen=True)
class Target:
    """What a model predicts: the kind of label, and the names of its classes, labels or values."""

    kind: Kind
    names: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", tuple(self.names))

    @property
    def is_regression(self) -> bool:
        return self.kind in ("regression", "frame_regression")


@dataclasses.dataclass(frozen=True, eq=False)
class Predictions:
    """A row for each tested example, or with `frame_regression`, for each frame of one.

    Attributes:
        ids: The examples' names. The frames of an example share its name, and are in order.
        groups: Examples of one group, such as an artist, are resampled together.
        folds: The fold or split in which each was tested. Rows that one model scored share a
            fold, since AUC and correlations compare only the rows of a fold with each other.
        labels: For classes, `[rows]` numbers of the true classes. Otherwise `[rows, names]`
            true values, or 0 and 1 for `multi_label`, with NaN where a label is missing.
        outputs: `[rows, names]` probabilities, or predicted values.
        target: What the labels mean.
    """

    ids: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    labels: np.ndarray
    outputs: np.ndarray
    target: Target = Target("classes")

    @property
    def predicted(self) -> np.ndarray:
        """For classes, the number of each row's likeliest class."""
        return np.asarray(self.outputs.argmax(1))

    def with_outputs(self, outputs: np.ndarray) -> "Predictions":
        """Another model's predictions for the same examples."""
        return dataclasses.replace(self, outputs=outputs)

    def select(self, rows: np.ndarray) -> "Predictions":
        """The predictions of some rows, given as numbers or as a mask."""
        columns = (self.ids, self.groups, self.folds, self.labels, self.outputs)
        ids, groups, folds, labels, outputs = (column[rows] for column in columns)
        return Predictions(ids, groups, folds, labels, outputs, self.target)

    def pooled(self, by: np.ndarray, weights: np.ndarray) -> "Predictions":
        """A row for each distinct value of `by`, such as a song, with the weighted mean output.

        Its class is the one with most weight, its values are the weighted mean, and it has each
        of several labels that any of its rows has.
        """
        names, first, index = np.unique(by, return_index=True, return_inverse=True)

        def mean(rows: np.ndarray) -> np.ndarray:
            sums, totals = np.zeros((2, len(names), rows.shape[1]))
            np.add.at(sums, index, np.nan_to_num(rows) * weights[:, None])
            np.add.at(totals, index, ~np.isnan(rows) * weights[:, None])
            return np.asarray(sums / np.where(totals > 0, totals, np.nan))

        if self.target.kind == "classes":
            labels = mean(np.eye(self.outputs.shape[1])[self.labels]).argmax(1)
        elif self.target.kind == "multi_label":
            labels = np.ceil(mean(self.labels))
        else:
            labels = mean(self.labels)
        return Predictions(
            names, self.groups[first], self.folds[first], labels, mean(self.outputs), self.target
        )
