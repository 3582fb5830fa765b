"""Objectives and optimisers, against NumPy, scikit-learn and optax itself."""

import jax
import numpy as np
import optax
import pytest
from sklearn import metrics
from sklearn.utils import class_weight

from jaxmer.errors import JaxmerError
from jaxmer.metrics.predictions import Target
from jaxmer.training import objectives, optimisers

LOGITS = np.random.default_rng(0).normal(size=(5, 2)).astype(np.float32)
NAN = np.nan


def loss(objective, labels, logits=LOGITS):
    return objective.loss(labels)({"logits": logits}, {"examples": np.arange(len(labels))})


def test_balanced_classes_are_weighted_as_scikit_learn_weights_them():
    labels = np.array([0, 0, 0, 0, 1])
    objective = objectives.fit(Target("classes", "ab"), labels, balance=1)
    weights = class_weight.compute_sample_weight("balanced", labels)
    expected = metrics.log_loss(labels, objective.interpret(LOGITS), sample_weight=weights)
    assert loss(objective, labels) == pytest.approx(expected, rel=1e-5)


def test_a_missing_label_has_no_loss_and_no_gradient():
    labels = np.array([[1, NAN], [0, NAN], [NAN, 1], [NAN, 0], [NAN, NAN]])
    objective, known = objectives.fit(Target("multi_label", "ab"), labels), ~np.isnan(labels)
    expected = metrics.log_loss(labels[known], objective.interpret(LOGITS)[known]) * 4 / 5
    assert loss(objective, labels) == pytest.approx(expected, rel=1e-5)
    gradient = jax.grad(lambda logits: loss(objective, labels, logits))(LOGITS)
    np.testing.assert_array_equal(gradient != 0, known)


def test_frames_are_standardised_and_unrated_ones_passed_over():
    labels = np.array([[[1, 10], [3, 30], [NAN, NAN]]])
    objective = objectives.fit(Target("frame_regression", "va"), labels)
    logits = np.array([[[-1, -1], [1, 3], [9, 9]]], np.float32)
    assert loss(objective, labels, logits) == pytest.approx(2**2 / 4)
    stored = objectives.from_json(objectives.to_json(objective))
    np.testing.assert_allclose(stored.interpret(logits)[0, :2], [[1, 10], [3, 50]])


def test_an_added_objective_is_found_by_name_for_its_own_kind_of_target(monkeypatch):
    class Doubled(objectives.Classes):
        def losses(self, logits, truth):
            return 2 * super().losses(logits, truth)

    monkeypatch.setitem(objectives.OBJECTIVES, "doubled", Doubled)
    labels = np.array([0, 0, 1, 0, 1])
    objective = objectives.fit(Target("classes", "ab"), labels, name="doubled")
    expected = 2 * metrics.log_loss(labels, objective.interpret(LOGITS))
    assert loss(objective, labels) == pytest.approx(expected, rel=1e-5)
    with pytest.raises(JaxmerError, match="no objective 'doubled' for these labels"):
        objectives.fit(Target("regression", "ab"), LOGITS, name="doubled")


def steps(optimiser):
    params = {"pretrained": {"w": np.ones(2, np.float32)}, "w": np.ones(2, np.float32)}
    state = optimiser.init(params)
    for _ in range(3):
        updates, state = optimiser.update(params, state, params)
        params = optax.apply_updates(params, updates)
    return params


def test_an_optimiser_and_a_schedule_are_those_of_optax():
    schedule = "warmup_cosine_decay_schedule(warmup_steps=1)"
    ours = optimisers.build("AdamW(weight_decay=0.5)", 0.1, schedule=schedule, steps=4)
    theirs = optax.adamw(optax.warmup_cosine_decay_schedule(0, 0.1, 1, 4), weight_decay=0.5)
    jax.tree.map(np.testing.assert_allclose, steps(ours), steps(theirs))


@pytest.mark.parametrize("share", [0, 0.5])
def test_pretrained_parts_learn_at_their_share_of_the_rate(share):
    found = steps(optimisers.build("sgd", 0.1, pretrained_rate=share))
    assert found["w"][0] == pytest.approx(0.9**3)
    assert found["pretrained"]["w"][0] == pytest.approx((1 - 0.1 * share) ** 3)


@pytest.mark.parametrize(
    ("name", "schedule", "message"),
    [
        ("adma", "constant", "unknown optimiser 'adma'"),
        ("adam(decay=1)", "constant", "cannot make the optimiser.*decay"),
        ("adam(b1=print(1))", "constant", "cannot read the optimiser"),
        ("adam(0.9)", "constant", r"write it as adam\(argument=value\)"),
        ("constant_schedule", "constant", "is no optimiser"),
        ("adam", "exponential_decay", "cannot make the schedule.*decay_rate"),
        ("adam", "", "unknown schedule"),
    ],
)
def test_what_cannot_be_built_is_named(name, schedule, message):
    with pytest.raises(JaxmerError, match=message):
        optimisers.build(name, 0.1, schedule=schedule)
