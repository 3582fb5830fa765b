"""Probes: models of fixed features, with the one search of their regularisation.

They serve the first paper's classifier, and the TF-IDF, MFCC and chord baselines.
`training.probes` adds the probe of any `Objective`. This module does not import JAX, so worker
processes start quickly.
"""

import abc
import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse
import scipy.special
import sklearn
import threadpoolctl
from sklearn import base, exceptions, linear_model, metrics, multiclass, preprocessing, svm
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

Split = tuple[np.ndarray, np.ndarray]
"""The numbers of the rows to fit on, and of those to validate on."""

_THREADS = threadpoolctl.ThreadpoolController()


class FittedProbe(NamedTuple):
    """A probe's model, and what its search found.

    Attributes:
        score: The best score of the search, or None if there was none.
        held_out: At that point, the outputs for each split's validation rows, end to end.
    """

    probe: "Probe"
    transform: Any
    model: Any
    penalty: float
    balance: float
    score: float | None
    held_out: np.ndarray

    def predict(self, features: Any) -> np.ndarray:
        """Probabilities or values, `[rows, width]`, from raw features."""
        return self.probe.outputs(self.model, self.transform.transform(features))

    def affine(self) -> np.ndarray:
        """Of a `Logistic` with a `StandardScaler`: the logits' kernel over raw features.

        Returns:
            `[features + 1, classes]`, whose last row holds the biases.
        """
        scaler, model = self.transform, self.model
        weights = np.zeros((scaler.n_features_in_ + 1, self.probe.width))
        if len(model.classes_) > 1:
            kernel = (model.coef_ / (scaler.scale_ if scaler.with_std else 1)).T
            # With two classes, scikit-learn keeps the weights of the second alone.
            weights[:, model.classes_[-kernel.shape[1] :]] = np.vstack(
                [kernel, model.intercept_ - scaler.mean_ @ kernel]
            )
        return weights


@dataclasses.dataclass(frozen=True)
class Probe(abc.ABC):
    """A kind of model, and the grid on which to tune it. A subclass gives the loss and its solver.

    Unlike `GridSearchCV`, the search scores the pooled outputs of all splits, since a rare class
    is missing from some, and it can warm-start along the regularisation path.

    Attributes:
        width: The number of classes, labels or values.
        penalties: Values of the solver's regularisation parameter. A tie goes to the earlier.
        balances: Powers of inverse frequency by which to weight the classes.
        transform: A scikit-learn transformer, such as a scaler or PCA, fitted on training rows.
    """

    width: int
    penalties: Sequence[float] = (1.0,)
    balances: Sequence[float] = (0,)
    transform: Any = None

    warm_start: ClassVar[bool] = False  # Each fit of the search starts from the one before.
    early_stopping: ClassVar[bool] = False  # The search ends once the score stops rising.

    @abc.abstractmethod
    def solve(
        self, x: Any, y: np.ndarray, rows: np.ndarray, penalty: float, balance: float, start: Any
    ) -> Any:
        """The model of some rows of features `x` and labels `y`. `start` is a model, or None."""

    @abc.abstractmethod
    def outputs(self, model: Any, x: Any) -> np.ndarray:
        """A model's outputs, `[rows, width]`, for transformed features."""

    @abc.abstractmethod
    def score(self, truth: np.ndarray, outputs: np.ndarray) -> float:
        """What the search maximises."""

    def validate(self, model: Any, x: Any) -> np.ndarray:
        """The outputs that the search scores."""
        return self.outputs(model, x)

    def fit(
        self,
        features: Any,
        labels: np.ndarray,
        train: np.ndarray | None = None,
        splits: Sequence[Split] = (),
    ) -> FittedProbe:
        """Searches the grid on `splits`, and fits the best point on `train`.

        Args:
            features: `[examples, features]`, dense or sparse.
            labels: Every example's, as `Predictions.labels` holds them.
            train: The rows of the final fit. By default, all.
            splits: One held-out split, or the folds of a cross-validation. With none, the fit
                takes the penalty nearest to scikit-learn's default of 1, and the first balance.
        """
        train = np.arange(len(labels)) if train is None else train
        with (
            _THREADS.limit(limits=1),  # The products are small.
            sklearn.config_context(assume_finite=True, skip_parameter_validation=True),
            # With no penalty, separable data has no optimum to converge to.
            warnings.catch_warnings(action="ignore", category=exceptions.ConvergenceWarning),
        ):
            if not splits:
                penalty = min(self.penalties, key=lambda value: abs(np.log(value)))
                best = FittedProbe(self, None, None, penalty, self.balances[0], None, labels[:0])
            else:
                best = self._search(features, labels, splits)
                if not self.warm_start and np.array_equal(splits[0][0], train):
                    return best
            transform, x = self._transformed(features, train)
            start = best.model if self.early_stopping else None
            model = self.solve(x, labels, train, best.penalty, best.balance, start)
        return best._replace(transform=transform, model=model)

    def _transformed(self, features: Any, rows: np.ndarray) -> tuple[Any, Any]:
        if self.transform is None:
            return preprocessing.FunctionTransformer(), features
        transform = base.clone(self.transform).fit(features[rows])
        return transform, transform.transform(features)

    def _search(self, features: Any, labels: np.ndarray, splits: Sequence[Split]) -> FittedProbe:
        """The best point, with the first split's model: after early stopping, its last."""
        transforms, xs = zip(*(self._transformed(features, a) for a, _ in splits), strict=True)
        truth = np.concatenate([labels[rows] for _, rows in splits])
        trials: dict[tuple[float, int], FittedProbe] = {}
        for balance in self.balances:
            models = [None] * len(splits)
            for rank, penalty in enumerate(self.penalties):
                outputs = []
                for n, (x, (train, validation)) in enumerate(zip(xs, splits, strict=True)):
                    models[n] = self.solve(x, labels, train, penalty, balance, models[n])
                    outputs.append(self.validate(models[n], x[validation]))
                score = self.score(truth, held_out := np.concatenate(outputs))
                if self.early_stopping and trials and score <= max(trials)[0]:
                    return trials[max(trials)]._replace(model=models[0])
                trial = FittedProbe(
                    self, transforms[0], models[0], penalty, balance, score, held_out
                )
                trials.setdefault((score, -rank), trial)
        return trials[max(trials)]


class _OneClass(NamedTuple):
    """The classifier of training rows that all have one class."""

    classes_: np.ndarray

    def predict_proba(self, x: Any) -> np.ndarray:
        return np.ones((x.shape[0], 1))


@dataclasses.dataclass(frozen=True)
class Logistic(Probe):
    """Multinomial logistic regression. The penalties are scikit-learn's `C`.

    Attributes:
        select: The score of the search, as `class_score` names it.
        tolerance: Of the solver.
    """

    penalties: Sequence[float] = (1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0)
    balances: Sequence[float] = (0, 1)
    select: str = "macro_f1"
    tolerance: float = 1e-4

    warm_start: ClassVar[bool] = True

    def estimator(self, penalty: float, weights: dict[int, float], start: Any) -> Any:
        """The scikit-learn classifier to fit."""
        if start is not None:
            return start.set_params(C=penalty, warm_start=True, max_iter=100)
        return linear_model.LogisticRegression(
            C=penalty, class_weight=weights, tol=self.tolerance, max_iter=1_000
        )

    def solve(
        self, x: Any, y: np.ndarray, rows: np.ndarray, penalty: float, balance: float, start: Any
    ) -> Any:
        classes, counts = np.unique(y[rows], return_counts=True)
        if len(classes) < 2:
            return _OneClass(classes)
        weights = dict(zip(classes, (counts.mean() / counts) ** balance, strict=True))
        return self.estimator(penalty, weights, start).fit(x[rows], y[rows])

    def outputs(self, model: Any, x: Any) -> np.ndarray:
        probabilities = np.zeros((x.shape[0], self.width))
        with np.errstate(invalid="ignore"):
            probabilities[:, model.classes_] = model.predict_proba(x)
        # One against the rest, each model may be sure its class is absent: take the least sure.
        if (lost := np.flatnonzero(~np.isclose(probabilities.sum(1), 1))).size:
            probabilities[lost] = np.eye(self.width)[model.predict(x[lost])]
        return probabilities

    def score(self, truth: np.ndarray, outputs: np.ndarray) -> float:
        return class_score(truth, outputs, self.select)


class OneVsRest(Logistic):
    """The classifier of Greer et al. 2019: a logistic regression for each class, unregularised."""

    def estimator(self, penalty: float, weights: dict[int, float], start: Any) -> Any:
        return multiclass.OneVsRestClassifier(super().estimator(np.inf, {}, None))


@dataclasses.dataclass(frozen=True)
class Svm(Logistic):
    """An RBF support vector machine. Its outputs are the softmax of its margins."""

    penalties: Sequence[float] = (0.3, 1, 3, 10, 30)
    balances: Sequence[float] = (1,)
    transform: Any = dataclasses.field(default_factory=preprocessing.StandardScaler)

    warm_start: ClassVar[bool] = False

    def estimator(self, penalty: float, weights: dict[int, float], start: Any) -> Any:
        return svm.SVC(C=penalty, class_weight=weights)

    def outputs(self, model: Any, x: Any) -> np.ndarray:
        if isinstance(model, _OneClass):
            return super().outputs(model, x)
        margins, outputs = model.decision_function(x), np.zeros((x.shape[0], self.width))
        margins = margins if margins.ndim == 2 else np.outer(margins, [-1, 1])
        outputs[:, model.classes_] = scipy.special.softmax(margins, axis=1)
        return outputs

    def validate(self, model: Any, x: Any) -> np.ndarray:
        """The winners of the one-against-one vote, one-hot."""
        if isinstance(model, _OneClass):
            return super().outputs(model, x)
        return np.asarray(np.eye(self.width)[model.predict(x)])


@dataclasses.dataclass(frozen=True)
class BinaryRelevance(Probe):
    """A logistic regression for each label, on the rows where it is known. Tuned by mean AUC."""

    penalties: Sequence[float] = (1.0, 0.1, 10.0)
    balances: Sequence[float] = (1,)

    def solve(
        self, x: Any, y: np.ndarray, rows: np.ndarray, penalty: float, balance: float, start: Any
    ) -> Any:
        return [
            Logistic(2).solve(x, column, rows[known[rows]], penalty, balance, None)
            for column, known in zip(np.nan_to_num(y.T).astype(int), ~np.isnan(y.T), strict=True)
        ]

    def outputs(self, model: Any, x: Any) -> np.ndarray:
        return np.stack([Logistic(2).outputs(each, x)[:, 1] for each in model], 1)

    def score(self, truth: np.ndarray, outputs: np.ndarray) -> float:
        return sum(
            metrics.roc_auc_score(labels[~np.isnan(labels)], values[~np.isnan(labels)])
            for labels, values in zip(truth.T, outputs.T, strict=True)
            if 0 in labels and 1 in labels
        ) / len(truth.T)


@dataclasses.dataclass(frozen=True)
class Ridge(Probe):
    """Ridge regression of each value, on the rows where it is known. Tuned by squared error.

    The penalties are scikit-learn's `alpha`. A value that no row has is predicted as 0.
    """

    penalties: Sequence[float] = (0.3, 1, 3, 10, 30)

    def solve(
        self, x: Any, y: np.ndarray, rows: np.ndarray, penalty: float, balance: float, start: Any
    ) -> Any:
        values = y[rows].reshape(len(rows), -1)
        return [
            linear_model.Ridge(penalty).fit(x[rows[known]], column[known]) if known.any() else None
            for column, known in zip(values.T, ~np.isnan(values.T), strict=True)
        ]

    def outputs(self, model: Any, x: Any) -> np.ndarray:
        return np.stack([each.predict(x) if each else np.zeros(x.shape[0]) for each in model], 1)

    def score(self, truth: np.ndarray, outputs: np.ndarray) -> float:
        return -float(np.nanmean((outputs - truth) ** 2))


def class_score(truth: np.ndarray, probabilities: np.ndarray, select: str) -> float:
    """The "macro_f1" or the "accuracy" of the likeliest classes, or the mean of "both"."""
    guess, width = probabilities.argmax(1), probabilities.shape[1]
    # A search calls this at every point, where scikit-learn's checks would cost more than the sums.
    hits = np.bincount(truth[truth == guess], minlength=width)
    sizes = np.bincount(np.append(truth, guess), minlength=width)
    f1 = 2 * hits[sizes > 0] / sizes[sizes > 0]
    found = {"accuracy": np.mean(truth == guess), "macro_f1": f1.mean()}
    return float(found.get(select, sum(found.values()) / 2))


class FoldResult(NamedTuple):
    """A classifier's probabilities for a fold's test rows, and its validation macro-F1."""

    probabilities: np.ndarray
    validation: float | None


class Fold(NamedTuple):
    """Of a nested cross-validation: the rows to train on and to test, and the splits to tune on."""

    train: np.ndarray
    test: np.ndarray
    inner: Sequence[Split]

    def score(self, labels: np.ndarray, held_out: np.ndarray, select: str) -> float:
        """`class_score` of outputs for the validation rows of `inner`, end to end."""
        return class_score(np.hstack([labels[b] for _, b in self.inner]), held_out, select)

    def result(self, labels: np.ndarray, outputs: np.ndarray, held_out: np.ndarray) -> FoldResult:
        """From the outputs for the test rows, and those that `score` takes."""
        return FoldResult(outputs, self.score(labels, held_out, "macro_f1") if self.inner else None)

    def fit(self, probe: Probe, features: Any, labels: np.ndarray) -> FoldResult:
        """Tunes a classifier, trains it, and tests it."""
        fitted = probe.fit(features, labels, self.train, self.inner)
        return self.result(labels, fitted.predict(features[self.test]), fitted.held_out)

    def majority(self, labels: np.ndarray) -> FoldResult:
        """The result of giving every row the shares of the classes in training."""
        sizes = len(self.test), sum(len(rows) for _, rows in self.inner)
        shares = constant_baseline(labels[self.train], labels.max() + 1)
        return self.result(labels, *(np.tile(shares, (size, 1)) for size in sizes))


def constant_baseline(labels: np.ndarray, width: int) -> np.ndarray:
    """`[width]`: the share of each class or label, or the mean rating; 0 if none is known."""
    values = np.eye(width)[labels] if labels.ndim == 1 else labels.reshape(-1, width)
    return np.asarray(np.nansum(values, 0) / (~np.isnan(values)).sum(0).clip(1))


def ngram_counts(documents: Sequence[Sequence[str]], longest: int) -> scipy.sparse.csr_matrix:
    """Counts of each run of up to `longest` tokens. One that no training row has gets no weight."""
    if not any(documents):
        return scipy.sparse.csr_matrix((len(documents), 1))
    vectorizer = CountVectorizer(
        tokenizer=list, preprocessor=list, token_pattern=None, ngram_range=(1, longest)
    )
    return vectorizer.fit_transform(documents).astype(np.float64)


def tfidf_baseline(
    texts: Sequence[Sequence[Sequence[str]]],
    labels: np.ndarray,
    validation: np.ndarray,
    width: int,
    kind: str,
) -> list[np.ndarray]:
    """A probe of the words and word pairs in two training documents or more.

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
    counts = counts[:, common] if len(common) else counts
    kinds: dict[str, type[Probe]] = {"classes": Logistic, "multi_label": BinaryRelevance}
    probe = kinds.get(kind, Ridge)(width, transform=TfidfTransformer(sublinear_tf=True))
    split = train, others[: len(validation)]
    fitted = probe.fit(counts, np.concatenate([labels, validation]), train, [split])
    return np.split(fitted.predict(counts[others]), [len(validation)])
