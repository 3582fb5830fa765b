"""What the audio and fusion jobs train in each fold, and the one that needs only features."""

import dataclasses
from typing import Protocol

import numpy as np

from jaxmer.datasets import splits
from jaxmer.datasets.dataset import Dataset
from jaxmer.experiments import folds
from jaxmer.training import loop, probes
from jaxmer.training.objectives import Objective
from jaxmer.training.workdir import Best, Stage


class Learner(Protocol):
    """One kind of model, with one input of each of a dataset's examples."""

    def stage(self, name: str, fold: int, objective: Objective) -> Stage:
        """Trains on a fold."""

    def logits(self, best: Best, rows: np.ndarray) -> np.ndarray:
        """The logits of some examples. The weights may have been trained on another dataset."""

    def held_out(self, best: Best, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Examples outside the fold's test part, and logits from weights that never met them."""


@dataclasses.dataclass(frozen=True)
class ProbeLearner:
    """A linear probe. It learns from the training and validation parts, and cross-validates."""

    dataset: Dataset
    features: np.ndarray

    def _rows(self, fold: int) -> np.ndarray:
        return np.flatnonzero(np.isin(self.dataset.folds[fold], ("train", "validation")))

    def fit(self, fold: int, objective: Objective) -> probes.ProbeWeights:
        rows, dataset = self._rows(fold), self.dataset
        labels, groups = dataset.labels[rows], dataset.column("group")[rows]
        return probes.fit(self.features[rows], labels, groups, objective)

    def measure(self, held_out: np.ndarray, fold: int, objective: Objective) -> dict[str, float]:
        rows = self._rows(fold)
        inner = splits.cyclic_folds(self.dataset.column("group")[rows])
        return folds.measure(self.dataset, rows, held_out, objective, inner)

    def stage(self, name: str, fold: int, objective: Objective) -> Stage:
        task = probes.ProbeTask(
            lambda: self.fit(fold, objective), lambda logits: self.measure(logits, fold, objective)
        )
        return Stage(name, task, loop.Schedule(1, 1))

    def logits(self, best: Best, rows: np.ndarray) -> np.ndarray:
        return probes.ProbeWeights(**best.variables).logits(self.features[rows])

    def held_out(self, best: Best, fold: int) -> tuple[np.ndarray, np.ndarray]:
        return self._rows(fold), best.variables["held_out"]
