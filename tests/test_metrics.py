import dataclasses

import numpy as np
import pytest
import scipy.stats
from sklearn import metrics

from jaxmer.metrics import claims, scores, significance
from jaxmer.metrics.predictions import Predictions
from jaxmer.music import chords, keys


def predictions(skill, *, size=400, seed=0):
    labels = np.random.default_rng(0).choice(3, size, p=[0.2, 0.5, 0.3])
    rng = np.random.default_rng(seed + 1)
    guesses = np.where(rng.random(size) < skill, labels, rng.integers(3, size=size))
    rows = np.arange(size)
    return Predictions(rows, rows, rows % 10, labels, np.eye(4)[guesses])  # Class 3 never occurs.


def test_scores_agree_with_scikit_learn():
    made = predictions(0.3)
    found, pair = scores.summarise(made), (made.labels, made.predicted)
    expected = [
        metrics.accuracy_score(*pair),
        *metrics.precision_recall_fscore_support(*pair, average="macro")[:3],
        metrics.cohen_kappa_score(*pair),
    ]
    assert [found[name] for name in scores.SCORES] == pytest.approx(expected)
    assert found["confusion"] == metrics.confusion_matrix(*pair, labels=range(4)).tolist()


def test_the_interval_is_binomial_for_single_examples_and_ignores_copies_within_a_group():
    made = predictions(0.3)
    exact = scipy.stats.binomtest(int((made.labels == made.predicted).sum()), 400).proportion_ci()
    interval = scores.summarise(made)["accuracy_ci95"]
    assert interval == pytest.approx(list(exact), abs=0.006)
    copied = Predictions(*(np.repeat(column, 5, axis=0) for column in dataclasses.astuple(made)))
    assert scores.summarise(copied)["accuracy_ci95"] == pytest.approx(interval)


def test_the_papers_t_test():
    a, b = predictions(0.3), predictions(0.2, seed=1)
    x, y = (
        np.array([(p.labels == p.predicted)[p.folds == fold].mean() for fold in range(10)])
        for p in (a, b)
    )
    t = (x.mean() - y.mean()) / np.sqrt((x.var(ddof=1) + y.var(ddof=1)) / 10)
    assert significance.fold_t_test(a, b) == pytest.approx(scipy.stats.t.sf(t, 18))


def test_the_paired_bootstrap_agrees_with_a_paired_t_test():
    a, b = predictions(0.3), predictions(0.24, seed=1)
    right = [(p.labels == p.predicted).astype(float) for p in (a, b)]
    found = significance.paired_test([a], [b])["accuracy"]
    assert found["difference"] == pytest.approx(right[0].mean() - right[1].mean())
    assert found["p"] == pytest.approx(scipy.stats.ttest_rel(*right).pvalue, abs=0.04)
    assert significance.paired_test([a], [a])["macro_f1"]["p"] == 1
    with pytest.raises(ValueError, match="same examples"):
        significance.paired_test([a], [predictions(0.3, size=300)])


def test_weighted_kappa_follows_the_order_of_the_classes():
    ratings = [("low", "low"), ("mid", "mid"), ("high", "high"), ("low", "high")]
    found = scores.agreement(ratings, ["low", "mid", "high"])
    # Disagreement against chance: 2/4 against 16/16 linear, and 4/4 against 26/16 quadratic.
    assert (found["disagreements"], found["linear"], found["quadratic"]) == pytest.approx(
        (1, 0.5, 1 - 16 / 26)
    )


@pytest.mark.parametrize("planted", ["relatives", "sevenths", "outside", "inside"])
def test_a_claim_holds_where_it_is_planted_and_not_in_noise(planted):
    rng = np.random.default_rng(3)
    noise = {chord: rng.normal(size=50) for chord in chords.ALL_CHORDS if chord.quality != "dim"}
    pulls = 2 * rng.normal(size=(12, 50))

    def pull(chord):
        if planted == "relatives":
            return pulls[(chord.root + 3 * (chord.quality == "min")) % 12]
        inside = chord in keys.SCALE_CHORDS
        return (
            pulls[0]
            * {"sevenths": chord.quality == "7", "outside": not inside, "inside": inside}[planted]
        )

    assert claims.measure(noise)[planted]["p"] > 0.01
    found = claims.measure({chord: vector + pull(chord) for chord, vector in noise.items()})[
        planted
    ]
    assert found["p"] < 0.001
    assert found["similarity"] == pytest.approx(0.8, abs=0.1)  # 4 / (4 + 1)
