import dataclasses

import hypothesis
import numpy as np
import pytest
import scipy.special
import scipy.stats
from hypothesis import strategies as st
from sklearn import metrics

from jaxmer.metrics import scores, significance
from jaxmer.metrics.predictions import Predictions, Target
from jaxmer.models import linear
from jaxmer.music import chords, keys
from jaxmer.reports import prediction_files, tables


def predictions(skill, *, size=400, seed=0):
    labels = np.random.default_rng(0).choice(3, size, p=[0.2, 0.5, 0.3])
    rng = np.random.default_rng(seed + 1)
    guesses = np.where(rng.random(size) < skill, labels, rng.integers(3, size=size))
    rows = np.arange(size)
    return Predictions(rows, rows, rows % 10, labels, np.eye(4)[guesses])  # Class 3 never occurs.


def test_scores_agree_with_scikit_learn():
    made = dataclasses.replace(predictions(0.3), folds=np.zeros(400))
    found, pair = scores.summarise(made), (made.labels, made.predicted)
    names = ("accuracy", "macro_precision", "macro_recall", "macro_f1", "kappa")
    expected = [
        metrics.accuracy_score(*pair),
        *metrics.precision_recall_fscore_support(*pair, average="macro")[:3],
        metrics.cohen_kappa_score(*pair),
    ]
    assert [found[name] for name in names] == pytest.approx(expected)
    assert found["confusion"] == metrics.confusion_matrix(*pair, labels=range(4)).tolist()


def made_up(kind, size=60):
    """Outputs with ties, in groups of six, and with a tenth of the labels missing."""
    rng = np.random.default_rng(0)
    labels = rng.normal(size=(size, 2))
    outputs = (labels + rng.normal(0.3, 1, size=(size, 2))).round(1)
    if kind == "classes":
        labels, outputs = labels.argmax(1), scipy.special.softmax(outputs, axis=1)
    else:
        if kind == "multi_label":
            labels, outputs = (labels > 0.4).astype(float), scipy.special.expit(outputs)
        labels[rng.random((size, 2)) < 0.1] = np.nan
    groups = (np.arange(size) // 6).astype(str)
    ids = groups if kind == "frame_regression" else np.arange(size).astype(str)
    return Predictions(
        ids, groups, np.full(size, "test"), labels, outputs, Target(kind, ["a", "=b"])
    )


def reference(made):
    if made.target.kind == "classes":
        pair = np.eye(2)[made.labels], made.outputs
        return {
            "auc": metrics.roc_auc_score(*pair),
            "pr_auc": metrics.average_precision_score(*pair),
        }
    known = ~np.isnan(made.labels)
    pairs = [(made.labels[rows, n], made.outputs[rows, n]) for n, rows in enumerate(known.T)]
    truth, outputs = pairs[0]
    if made.target.kind == "multi_label":
        return {
            "auc_a": metrics.roc_auc_score(truth, outputs),
            "auc": np.mean([metrics.roc_auc_score(*pair) for pair in pairs]),
            "pr_auc_a": metrics.average_precision_score(truth, outputs),
            "pr_auc": np.mean([metrics.average_precision_score(*pair) for pair in pairs]),
            "macro_f1": np.mean([metrics.f1_score(t, o > 0.5) for t, o in pairs]),
            "micro_f1": metrics.f1_score(made.labels[known], made.outputs[known] > 0.5),
        }
    spread = truth.var() + outputs.var() + (truth.mean() - outputs.mean()) ** 2
    return {
        "r2": np.mean([metrics.r2_score(*pair) for pair in pairs]),
        "rmse_a": metrics.root_mean_squared_error(truth, outputs),
        "pearson_a": scipy.stats.pearsonr(truth, outputs).statistic,
        "ccc_a": 2 * np.cov(truth, outputs, bias=True)[0, 1] / spread,
    }


@pytest.mark.parametrize("kind", scores.METRICS)
def test_each_kind_of_target_agrees_with_references_whole_and_in_a_resample(kind):
    made = made_up(kind)
    expected = reference(made)
    assert {name: scores.measure(made)[name] for name in expected} == pytest.approx(expected)

    rng, groups = np.random.default_rng(0), np.unique(made.groups)
    _, second = (groups[rng.integers(len(groups), size=len(groups))] for _ in range(2))
    drawn = made.select(np.concatenate([np.flatnonzero(made.groups == g) for g in second]))
    found = {name: scores.resample(made)[name][1] for name in expected}
    assert found == pytest.approx(reference(drawn))


def in_folds(kind):
    """Three folds, of 10, 20 and 30 groups."""
    return dataclasses.replace(made_up(kind, 360), folds=np.repeat(["1", "2", "3"], [60, 120, 180]))


@pytest.mark.parametrize("kind", scores.METRICS)
def test_ranks_and_correlations_are_weighted_means_over_folds_also_in_a_resample(kind):
    def expected(made):
        folds = [made.select(made.folds == fold) for fold in "123"]
        labelled = [np.sum(~np.isnan(f.labels.reshape(len(f.ids), -1)[:, 0])) for f in folds]
        found, each = reference(made), list(map(reference, folds))
        if kind == "classes":
            for values, fold in zip(each, folds, strict=True):
                values["kappa"] = metrics.cohen_kappa_score(fold.labels, fold.predicted)
        elif kind == "multi_label":
            del found["auc"], found["pr_auc"]
        means = ("auc", "pr_auc", "kappa")
        means = means if kind == "classes" else ("auc_a", "pr_auc_a", "pearson_a", "ccc_a")
        return found | {
            name: np.average([values[name] for values in each], weights=labelled)
            for name in means
            if name in each[0]
        }

    made = in_folds(kind)
    whole = expected(made)
    assert {name: scores.measure(made)[name] for name in whole} == pytest.approx(whole)
    groups = np.unique(made.groups)
    first = groups[np.random.default_rng(0).integers(len(groups), size=len(groups))]
    drawn = made.select(np.concatenate([np.flatnonzero(made.groups == g) for g in first]))
    assert {n: scores.resample(made)[n][0] for n in whole} == pytest.approx(expected(drawn))


@pytest.mark.parametrize("kind", scores.METRICS)
def test_a_constant_that_each_fold_learns_scores_chance_in_every_resample(kind):
    made = in_folds(kind)
    for fold in "123":
        test = made.folds == fold
        made.outputs[test] = linear.constant_baseline(made.labels[~test], 2)
    found = scores.summarise(made)
    chance = {"auc": 0.5, "kappa": 0, "pearson": 0, "ccc": 0}
    for name in chance.keys() & found.keys():
        assert [found[name], *found[f"{name}_ci95"]] == pytest.approx([chance[name]] * 3, abs=1e-9)
    pooled = reference(made)
    assert pooled["auc"] < 0.5 if "auc" in pooled else pooled["pearson_a"] < 0


def test_folds_of_one_class_each_give_no_auc():
    made = made_up("classes")
    found = scores.summarise(dataclasses.replace(made, folds=made.labels))
    assert ("auc" in found, found["accuracy"]) == (False, scores.measure(made)["accuracy"])


def test_r_within_a_song_is_the_mean_of_each_songs_r():
    made = made_up("frame_regression")
    each = [reference(made.select(made.ids == name))["pearson_a"] for name in set(made.ids)]
    assert scores.measure(made)["pearson_within_a"] == pytest.approx(np.mean(each))


def test_a_label_that_no_example_has_gets_no_auc_and_stays_out_of_the_mean():
    made = made_up("multi_label")
    made.labels[:, 1] = 0
    found = scores.summarise(made)
    assert (found["auc"], "auc_=b" in found) == (found["auc_a"], False)
    assert (found["pr_auc"], "pr_auc_=b" in found) == (found["pr_auc_a"], False)


def test_the_pr_auc_of_a_constant_is_the_share_of_positives():
    made = made_up("multi_label")
    found = scores.summarise(made.with_outputs(np.full_like(made.outputs, 0.3)))
    assert found["pr_auc"] == pytest.approx(np.nanmean(made.labels, 0).mean())
    assert found["pr_auc_ci95"][0] < found["pr_auc"] < found["pr_auc_ci95"][1]


@pytest.mark.parametrize("kind", scores.METRICS)
def test_predictions_come_back_from_their_file(tmp_path, kind):
    made = made_up(kind)
    prediction_files.write(tmp_path / "p.csv", {"m": made}, "mine")
    np.testing.assert_equal(vars(prediction_files.read(tmp_path / "p.csv")["m"]), vars(made))


def test_the_interval_is_binomial_for_single_examples_and_ignores_copies_within_a_group():
    made = predictions(0.3)
    exact = scipy.stats.binomtest(int((made.labels == made.predicted).sum()), 400).proportion_ci()
    interval = scores.summarise(made)["accuracy_ci95"]
    assert interval == pytest.approx(list(exact), abs=0.006)
    copied = made.select(np.arange(400).repeat(5))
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
    assert found["p"] == pytest.approx(scipy.stats.ttest_rel(*right).pvalue, abs=0.01)
    assert found["ci95"] == pytest.approx(
        list(scipy.stats.ttest_rel(*right).confidence_interval()), abs=0.003
    )
    assert significance.paired_test([a], [a])["macro_f1"]["p"] == 1
    in_three = [dataclasses.replace(p, groups=p.ids % 3) for p in (predictions(1), b)]
    assert significance.paired_test(in_three[:1], in_three[1:])["accuracy"]["p"] == 0.25
    with pytest.raises(ValueError, match="same examples"):
        significance.paired_test([a], [predictions(0.3, size=300)])


@hypothesis.settings(max_examples=60, deadline=None, derandomize=True)
@hypothesis.given(st.sampled_from(list(scores.METRICS)), st.integers(1, 14), st.integers(0, 999))
def test_an_interval_excludes_zero_exactly_when_p_is_below_the_level(kind, groups, seed):
    rng, made = np.random.default_rng(seed), made_up(kind)
    a = dataclasses.replace(made, groups=np.arange(60) % groups, folds=np.arange(60) % groups % 2)
    b = a.with_outputs(np.where(rng.random((60, 1)) < rng.random(), a.outputs[::-1], a.outputs))
    for test in significance.paired_test([a], [b]).values():
        low, high = test["ci95"]
        assert low <= test["difference"] <= high
        assert (
            (low > 0 or high < 0)
            == (test["p"] < 0.05)
            == (tables.p_value(test["p"]) < "0.050" or test["p"] < 0.001)
        )
        assert test["p"] >= 2.0 ** (1 - groups)


@pytest.mark.parametrize("groups", [3, 6, 10, 40])
def test_a_mean_over_few_groups_gets_students_p_or_else_the_sign_tests(groups):
    rng = np.random.default_rng(0)
    drawn = rng.integers(groups, size=(20_000, groups))
    sign_test = scipy.stats.binomtest(groups, groups).pvalue
    for each in rng.normal(0.5, size=(20, groups)):
        found = significance.difference_test(each.mean(), each[drawn].mean(1), groups)
        expected = max(scipy.stats.ttest_1samp(each, 0).pvalue, sign_test)
        assert found["p"] == pytest.approx(expected, abs=0.005)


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

    assert significance.chord_claims(noise)[planted]["p"] > 0.01
    found = significance.chord_claims(
        {chord: vector + pull(chord) for chord, vector in noise.items()}
    )[planted]
    assert found["p"] < 0.001
    assert found["similarity"] == pytest.approx(0.8, abs=0.1)  # 4 / (4 + 1)


def test_only_pr_aucs_interval_is_corrected_for_the_bias_of_its_resamples():
    rows, target = np.arange(200), Target("multi_label", map(str, range(30)))

    def tested(seed):
        rng = np.random.default_rng(seed)
        labels = (rng.random((200, 30)) < 0.06).astype(float)
        outputs = labels + rng.normal(size=labels.shape)
        return Predictions(rows, rows, rows % 5, labels, outputs, target)

    made = tested(0)
    draws, found = scores.resample(made), scores.summarise(made)
    assert np.quantile(draws["pr_auc"], 0.1) > found["pr_auc"]
    low, high = found["pr_auc_ci95"]
    assert (low + high) / 2 == pytest.approx(found["pr_auc"], abs=0.005)
    assert high - low == pytest.approx(np.ptp(np.quantile(draws["pr_auc"], [0.025, 0.975])))
    assert low < np.mean([scores.measure(tested(seed))["pr_auc"] for seed in range(1, 9)]) < high
    for name in "auc", "macro_f1":
        assert found[f"{name}_ci95"] == np.quantile(draws[name], [0.025, 0.975]).tolist()
