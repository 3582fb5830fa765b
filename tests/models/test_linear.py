"""Each probe's search against scikit-learn's own."""

import numpy as np
import pytest
from sklearn import (
    decomposition,
    linear_model,
    metrics,
    model_selection,
    pipeline,
    preprocessing,
    svm,
)

from jaxmer.models import linear

RNG = np.random.default_rng(0)
CLASSES = RNG.choice(3, 300, p=[0.7, 0.2, 0.1])
FEATURES = RNG.normal(size=(300, 20)) + np.eye(20)[CLASSES]
TRAIN, VALIDATION, TEST = np.split(np.arange(300), [120, 200])
BOTH, SPLITS = np.arange(200), [(TRAIN, VALIDATION)]


def searched(transform, model, grid, scoring, labels):
    steps = pipeline.Pipeline([("transform", transform), ("fit", model)])
    grid = {f"fit__{name}": list(values) for name, values in grid.items()}
    search = model_selection.GridSearchCV(steps, grid, scoring=scoring, cv=SPLITS)
    return search.fit(FEATURES[BOTH], labels[BOTH])


@pytest.mark.parametrize("transform", [preprocessing.StandardScaler(), decomposition.PCA(8)])
def test_logistic_regression(transform):
    grid = {"C": linear.Logistic.penalties, "class_weight": [None, "balanced"]}
    search = searched(transform, linear_model.LogisticRegression(), grid, "f1_macro", CLASSES)
    found = linear.Logistic(3, transform=transform).fit(FEATURES, CLASSES, BOTH, SPLITS)
    assert found.predict(FEATURES[TEST]) == pytest.approx(search.predict_proba(FEATURES[TEST]))
    assert found.score == pytest.approx(search.best_score_)


def test_support_vector_machine():
    model, grid = svm.SVC(class_weight="balanced"), {"C": linear.Svm.penalties}
    search = searched(preprocessing.StandardScaler(), model, grid, "f1_macro", CLASSES)
    found = linear.Svm(3).fit(FEATURES, CLASSES, BOTH, SPLITS)
    margins = search.decision_function(FEATURES[TEST])
    assert np.diff(np.log(found.predict(FEATURES[TEST]))) == pytest.approx(np.diff(margins))


@pytest.mark.parametrize("width", [1, 2])
def test_ridge_regression(width):
    values = FEATURES[:, :width] + np.random.default_rng(1).normal(size=(300, width))
    grid, scoring = {"alpha": linear.Ridge.penalties}, "neg_mean_squared_error"
    search = searched("passthrough", linear_model.Ridge(), grid, scoring, values)
    expected = search.predict(FEATURES[TEST]).reshape(-1, width)
    found = linear.Ridge(width).fit(FEATURES, values, BOTH, SPLITS)
    assert found.predict(FEATURES[TEST]) == pytest.approx(expected)


def test_each_label_learns_from_the_rows_where_it_is_known():
    labels = np.stack([CLASSES == 1, np.zeros(300)], 1)
    labels[::3, 0] = np.nan
    found = linear.BinaryRelevance(2).fit(FEATURES, labels, TRAIN, SPLITS)
    rows = TRAIN[TRAIN % 3 > 0]
    model = linear_model.LogisticRegression(C=found.penalty, class_weight="balanced")
    expected = model.fit(FEATURES[rows], labels[rows, 0]).predict_proba(FEATURES[TEST])[:, 1]
    assert found.predict(FEATURES[TEST]) == pytest.approx(np.stack([expected, 0 * expected], 1))


@pytest.mark.parametrize("labels", [CLASSES, 2 * (CLASSES > 0)])
def test_the_affine_map_gives_the_probes_logits(labels):
    raw, probe = 7 * FEATURES + 3, linear.Logistic(3, transform=preprocessing.StandardScaler())
    found = probe.fit(raw, labels)
    logits, outputs = raw @ found.affine()[:-1] + found.affine()[-1], found.predict(raw)
    assert logits[:, 2] - logits[:, 0] == pytest.approx(np.log(outputs[:, 2] / outputs[:, 0]))


def test_ngrams_up_to_three():
    counts = linear.ngram_counts([["C", "G", "C", "G"], []], 3).toarray()
    assert counts.tolist() == [[2, 2, 1, 2, 1, 1], [0] * 6]  # C, C G, C G C, G, G C, G C G


@pytest.mark.parametrize("size", [1, 4, 50])
def test_the_macro_f1_of_a_search_is_exactly_that_of_scikit_learn(size):
    rng = np.random.default_rng(size)
    for truth, outputs in zip(
        rng.integers(4, size=(20, size)), rng.random((20, size, 5)), strict=True
    ):
        expected = metrics.f1_score(truth, outputs.argmax(1), average="macro")
        assert linear.class_score(truth, outputs, "macro_f1") == expected
