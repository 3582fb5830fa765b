"""scikit-learn's models of fixed features: the first paper's classifier, and the baselines."""

import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import scipy.special
import sklearn
import threadpoolctl
from sklearn import (
    base,
    exceptions,
    linear_model,
    metrics,
    multiclass,
    pipeline,
    preprocessing,
    svm,
)
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

STRENGTHS = (1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0)  # scikit-learn's C: the smaller, the stronger.


class Features(NamedTuple):
    """A row for each example, and the scaling, if any, to be fitted on the training rows."""

    matrix: Any
    scaler: base.TransformerMixin | None = None

    def split(self, train: np.ndarray, test: np.ndarray) -> tuple[Any, Any]:
        if self.scaler is None:
            return self.matrix[train], self.matrix[test]
        scaler = base.clone(self.scaler)
        return scaler.fit_transform(self.matrix[train]), scaler.transform(self.matrix[test])


def ngram_counts(documents: Sequence[Sequence[str]], longest: int) -> scipy.sparse.csr_matrix:
    """Counts of each run of up to `longest` tokens. One that no training row has gets no weight."""
    if not any(documents):
        return scipy.sparse.csr_matrix((len(documents), 1))
    vectorizer = CountVectorizer(
        tokenizer=list, preprocessor=list, token_pattern=None, ngram_range=(1, longest)
    )
    return vectorizer.fit_transform(documents).astype(np.float64)


def constant_baseline(labels: np.ndarray, width: int, rows: int) -> np.ndarray:
    """For each of `rows` examples, the labels' shares of `width` classes, or their mean."""
    if labels.ndim == 1:
        return np.tile(np.bincount(labels, minlength=width) / len(labels), (rows, 1))
    return np.tile(np.nanmean(labels, 0), (rows, 1))


def tfidf_baseline(
    texts: Sequence[Sequence[Sequence[str]]],
    labels: np.ndarray,
    validation: np.ndarray,
    width: int,
    kind: str,
) -> list[np.ndarray]:
    """A linear model of words and word pairs, tuned on the validation part.

    Args:
        texts: The words of the training, validation and test documents.
        labels: The training labels, as `Predictions.labels` holds them.
        validation: The validation labels.
        width: The number of classes, labels or values.
        kind: The kind of target.

    Returns:
        The outputs for the validation documents, and those for the test documents.
    """
    counts = ngram_counts([text for part in texts for text in part], 2)
    train, others = np.split(np.arange(counts.shape[0]), [len(labels)])
    common = np.flatnonzero(counts[train].getnnz(axis=0) >= 2)
    features = Features(
        counts[:, common] if len(common) else counts, TfidfTransformer(sublinear_tf=True)
    )
    with threadpoolctl.threadpool_limits(1):
        if kind == "classes":
            known = np.concatenate([labels, validation, [width - 1]])
            choice = choose(features, known, [(train, others[: len(validation)])], "macro_f1")
            outputs = choice.predict(features, known, train, others)
        else:
            fit = _each_label if kind == "multi_label" else _ridge
            outputs = fit(*features.split(train, others), labels, validation)
    return np.split(outputs, [len(validation)])


def _ridge(known: Any, unknown: Any, labels: np.ndarray, validation: np.ndarray) -> np.ndarray:
    """Outputs with the penalty that does best on the first rows, whose labels are `validation`."""
    fits = (linear_model.Ridge(penalty).fit(known, labels) for penalty in (0.3, 1, 3, 10, 30))
    return min(
        (np.asarray(fit.predict(unknown)) for fit in fits),
        key=lambda outputs: np.mean((outputs[: len(validation)] - validation) ** 2),
    )


def _each_label(known: Any, unknown: Any, labels: np.ndarray, validation: np.ndarray) -> np.ndarray:
    """As `_ridge`, with a logistic regression for each label, on the rows that it is known for."""

    def fit(strength: float, column: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(~np.isnan(column))
        model = Choice(0, 1, strength).model(truth := column[rows].astype(int), max_iter=1_000)
        return _fit_predict(model, known[rows], truth, unknown, 2)[:, 1]

    def mean_auc(outputs: np.ndarray) -> float:
        pairs = zip(validation.T, outputs[: len(validation)].T, strict=True)
        return sum(
            metrics.roc_auc_score(truth[~np.isnan(truth)], values[~np.isnan(truth)])
            for truth, values in pairs
            if 0 in truth and 1 in truth
        ) / len(labels.T)

    tried = (np.stack([fit(c, column) for column in labels.T], 1) for c in (1.0, 0.1, 10.0))
    return max(tried, key=mean_auc)


def svm_baseline(
    features: np.ndarray,
    labels: np.ndarray,
    train: np.ndarray,
    validation: np.ndarray,
    unknown: np.ndarray,
) -> np.ndarray:
    """An RBF machine with the penalty that does best on `validation`. Its margins, as shares."""
    fits = [
        pipeline.make_pipeline(
            preprocessing.StandardScaler(), svm.SVC(C=c, class_weight="balanced")
        ).fit(features[train], labels[train])
        for c in (0.3, 1, 3, 10, 30)
    ]
    best = max(
        fits,
        key=lambda fit: metrics.f1_score(
            labels[validation], fit.predict(features[validation]), average="macro"
        ),
    )
    margins = best.decision_function(unknown)
    return np.asarray(
        scipy.special.softmax(margins if margins.ndim == 2 else np.outer(margins, [-1, 1]), axis=1)
    )


def unregularised(
    features: Features, labels: np.ndarray, train: np.ndarray, test: np.ndarray
) -> np.ndarray:
    """The paper's classifier: one against the rest, on the raw features. Returns probabilities."""
    model = multiclass.OneVsRestClassifier(
        linear_model.LogisticRegression(C=np.inf, max_iter=1_000)
    )
    return _fit_predict(
        model, features.matrix[train], labels[train], features.matrix[test], labels.max() + 1
    )


class Choice(NamedTuple):
    """The settings of a multinomial logistic regression."""

    score: float  # On validation data.
    balance: float  # The power of inverse frequency by which classes are weighted.
    strength: float
    macro_f1: float | None = None  # On validation data, whatever `score` measures.

    def model(self, labels: np.ndarray, **options: Any) -> linear_model.LogisticRegression:
        found, counts = np.unique(labels, return_counts=True)
        weights = dict(zip(found, (counts.mean() / counts) ** self.balance, strict=True))
        return linear_model.LogisticRegression(C=self.strength, class_weight=weights, **options)

    def predict(
        self, features: Features, labels: np.ndarray, train: np.ndarray, test: np.ndarray
    ) -> np.ndarray:
        known, unknown = features.split(train, test)
        model = self.model(labels[train], max_iter=1_000)
        return _fit_predict(model, known, labels[train], unknown, labels.max() + 1)

    def affine(
        self, matrix: np.ndarray, labels: np.ndarray, classes: int, *, scaled: bool = True
    ) -> np.ndarray:
        """The weights of the raw features, and a last row of biases.

        Shares should not be `scaled`: a rare one would get a vast weight.
        """
        weights = np.zeros((matrix.shape[1] + 1, classes))
        if len(set(labels)) > 1:
            scaler = preprocessing.StandardScaler(with_std=scaled).fit(matrix)
            model = self.model(labels, max_iter=1_000).fit(scaler.transform(matrix), labels)
            slopes = (model.coef_ / (scaler.scale_ if scaled else 1)).T
            # With two classes, scikit-learn keeps the weights of the second alone.
            weights[:, model.classes_[-slopes.shape[1] :]] = np.vstack(
                [slopes, model.intercept_ - scaler.mean_ @ slopes]
            )
        return weights


def selection_score(truth: np.ndarray, guess: np.ndarray, select: str) -> float:
    """`select` is "macro_f1", "accuracy" or "both", their mean."""
    found = {
        "accuracy": metrics.accuracy_score(truth, guess),
        "macro_f1": metrics.f1_score(truth, guess, average="macro"),
    }
    return float(found.get(select, sum(found.values()) / 2))


def choose(
    features: Features,
    labels: np.ndarray,
    inner: Sequence[tuple[np.ndarray, np.ndarray]],
    select: str,
    balances: Sequence[float] = (0, 1),
) -> Choice:
    """The penalty and class weights of the multinomial regression that scores best on `inner`.

    A tie goes to the stronger penalty.
    """
    if not inner:
        return Choice(0, 0, 1.0)  # With too few groups for inner splits, scikit-learn's default.
    truth = np.concatenate([labels[rows] for _, rows in inner])
    paths = [_path(*features.split(a, b), labels[a], labels.max() + 1, balances) for a, b in inner]
    guesses = np.concatenate(list(map(list, paths)), axis=1)
    choices = [
        Choice(selection_score(truth, guess, select), *point)
        for guess, point in zip(guesses, itertools.product(balances, STRENGTHS), strict=True)
    ]
    best = max(choices, key=lambda choice: (choice.score, -choice.strength))
    return best._replace(macro_f1=selection_score(truth, guesses[choices.index(best)], "macro_f1"))


class FoldResult(NamedTuple):
    probabilities: np.ndarray  # Of the fold's test examples.
    validation: float | None  # The macro-F1 on its inner folds.


def fit_fold(
    models: Mapping[str, Features],
    labels: np.ndarray,
    classes: int,
    train: np.ndarray,
    test: np.ndarray,
    inner: Sequence[tuple[np.ndarray, np.ndarray]],
    *,
    select: str,
) -> dict[str, FoldResult]:
    """The majority, and each model tuned for the score `select`; with none, `unregularised`."""
    shares, score = constant_baseline(labels[train], classes, len(test)), None
    if inner and select:
        truth = np.concatenate([labels[rows] for _, rows in inner])
        score = selection_score(truth, np.full(len(truth), shares[0].argmax()), "macro_f1")
    found = {"majority": FoldResult(shares, score)}
    with (
        threadpoolctl.threadpool_limits(1),  # The products are small.
        sklearn.config_context(assume_finite=True, skip_parameter_validation=True),
    ):
        for name, features in models.items():
            if select:
                choice = choose(features, labels, inner, select)
                outputs = choice.predict(features, labels, train, test)
                found[name] = FoldResult(outputs, choice.macro_f1)
            else:
                found[name] = FoldResult(unregularised(features, labels, train, test), None)
    return found


def _path(
    known: Any, unknown: Any, labels: np.ndarray, classes: int, balances: Sequence[float]
) -> Iterator[np.ndarray]:
    """Predicted classes along the grid. Each fit starts from the one before."""
    for balance in balances:
        model = Choice(0, balance, 1).model(labels, warm_start=True)
        for strength in STRENGTHS:
            model.C = strength
            yield _fit_predict(model, known, labels, unknown, classes).argmax(1)


def _fit_predict(
    model: Any, known: Any, labels: np.ndarray, unknown: Any, classes: int
) -> np.ndarray:
    if len(np.unique(labels)) < 2:
        return constant_baseline(labels, classes, unknown.shape[0])
    # With no penalty, separable data has no optimum to converge to.
    with warnings.catch_warnings(action="ignore", category=exceptions.ConvergenceWarning):
        model.fit(known, labels)
    probabilities = np.zeros((unknown.shape[0], classes))
    with np.errstate(invalid="ignore"):
        probabilities[:, model.classes_] = model.predict_proba(unknown)
    # Where every class's own model is sure that it is absent, take the least sure.
    if (lost := np.flatnonzero(~np.isclose(probabilities.sum(1), 1))).size:
        probabilities[lost] = np.eye(classes)[model.predict(unknown[lost])]
    return probabilities
