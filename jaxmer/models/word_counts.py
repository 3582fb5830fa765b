"""A linear model of a whole song's TF-IDF, which a text model's export of format 2 may hold."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np


@dataclasses.dataclass(frozen=True)
class WordCounts:
    words: Mapping[str, Sequence[float]]  # Each word's IDF, and then its weight for each class.
    bias: Sequence[float]

    def logits(self, words: Sequence[str]) -> np.ndarray:
        counts = collections.Counter(word for word in words if word in self.words)
        if not counts:
            return np.array(self.bias)
        rows = np.array([self.words[word] for word in counts])
        values = (1 + np.log(list(counts.values()))) * rows[:, 0]
        return np.asarray(values @ rows[:, 1:] / np.linalg.norm(values) + self.bias)
