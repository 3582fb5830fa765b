"""A linear model of a whole song's TF-IDF, in which words with like vectors get like weights."""

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence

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


def fit(
    songs: Sequence[Sequence[str]], labels: np.ndarray, look_up: Callable[[list[str]], np.ndarray]
) -> WordCounts:
    """Fits TF-IDF beside its projection on word vectors, and folds both into one weight a word."""
    import scipy.sparse  # These are slow to import, and only training needs them.
    from sklearn import feature_extraction, linear_model

    counter = feature_extraction.text.TfidfVectorizer(analyzer=list, min_df=2, sublinear_tf=True)
    values, words = counter.fit_transform(songs), list(counter.get_feature_names_out())
    vectors = look_up(words)
    vectors = vectors / np.linalg.norm(values @ vectors, axis=1).mean()
    model = linear_model.LogisticRegression(class_weight="balanced", max_iter=1_000)
    model.fit(scipy.sparse.hstack([values, values @ vectors]).tocsr(), labels)
    own, shared = np.split(model.coef_.T, [len(words)])
    rows = np.column_stack([counter.idf_, own + vectors @ shared]).round(3)
    return WordCounts(dict(zip(words, rows.tolist(), strict=True)), model.intercept_.tolist())
