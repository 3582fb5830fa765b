"""What a report says: the best row on validation, each test in words, and ratings' other_data."""

import dataclasses
import json
import shutil

import numpy as np
import pytest

import jaxmer
from jaxmer.datasets import corpora, remixes
from jaxmer.datasets.audio_store import AudioStore
from jaxmer.datasets.dataset import Dataset
from jaxmer.experiments import other_data
from jaxmer.experiments.separation import filter_gain
from jaxmer.metrics.predictions import Predictions, Target
from jaxmer.reports import findings
from jaxmer.reports.results import Results, Row, Scoreboard
from tests import STORED
from tests.conftest import read_csv, write_csv

VALUES = STORED / "2/lyrics-more/values"


def rated(corpus="", values=None):
    """The stored run's dataset, as if from a public corpus or with other ratings."""
    found = Dataset.from_json(json.loads((VALUES / "data.json").read_text()))
    if corpus:
        credit = [corpora.get(corpus).credit]
        summary = dataclasses.replace(found.summary, name=corpus, sources=credit)
        found = dataclasses.replace(found, summary=summary)
    if values is not None:
        found = dataclasses.replace(found, labels=values)
    return found


def said(wrong, validation):
    """The findings for a baseline and two models, each wrong on its first so many of 200 rows."""
    ids, rows = np.arange(200), {}
    for name, count, score in zip(("tfidf", "gru", "bert"), wrong, validation, strict=True):
        outputs = np.eye(2)[(ids + (ids < count)) % 2]
        found = Predictions(ids, ids, 0 * ids, ids % 2, outputs, Target("classes", "ab"))
        rows[name] = Row(name.upper(), found, score)
    board = Scoreboard("clips", "200 clips", rows, baselines=["tfidf"])
    return findings.of(Results(data=rated().summary, boards=[board]))


def test_a_baseline_that_is_best_on_validation_is_named_with_the_best_model():
    best, test = said((20, 0, 80), (0.172, 0.1, 0.139))
    assert best.startswith("Best on validation (Macro-F1): TFIDF, with 17.2. That is a baseline")
    assert best.endswith("The best model is BERT, with 13.9.")
    assert 'lower for "BERT" than for "TFIDF": 60.0 against 90.0, a difference of -30.0' in test


@pytest.mark.parametrize(
    ("wrong", "words"), [(0, "is higher for"), (18, "does not differ"), (22, "does not differ")]
)
def test_a_difference_is_worded_by_its_sign_and_significance(wrong, words):
    best, test = said((20, wrong, 80), (0.5, 0.7, None))
    assert best == (
        "Best on validation (Macro-F1): GRU, with 70.0. "
        "Not ranked, for lack of a validation score: BERT."
    )
    assert words in test


@pytest.mark.parametrize(
    "name", [pytest.param("2/joint", marks=pytest.mark.slow), "2/lyrics", "1/audio", "1/fusion"]
)
def test_each_job_ranks_all_its_rows_and_compare_agrees(tmp_path, name):
    found = jaxmer.evaluate(workdir := shutil.copytree(STORED / name, tmp_path / "w"))
    validation, best = found["validation"], found["best_on_validation"]
    assert (validation.keys(), validation[best]) == (
        found["results"].keys(),
        max(validation.values()),
    )
    assert f"Best on validation (Macro-F1): {found['titles'][best]}, " in jaxmer.describe(found)
    assert jaxmer.compare(workdir).title.endswith(f"Best on validation: w:{best}")


def test_export_writes_a_model_and_says_that_a_baseline_did_better(tmp_path, cli):
    jaxmer.evaluate(workdir := shutil.copytree(STORED / "2/lyrics", tmp_path / "w"))
    status, _, err = cli("export", f"--workdir={workdir}", f"--out={tmp_path / 'e'}")
    assert (status, "The baseline tfidf did best on validation" in err) == (0, True)
    assert (tmp_path / "e/README.md").read_text().startswith("# fastText (own text) + GRU")


def test_the_fixed_filter_gets_a_validation_gain():
    noises = AudioStore.of([np.random.default_rng(0).normal(size=(40_000, 2)).astype(np.float32)])
    windows = remixes.validation_windows(noises, np.array([0]), 12_000, 1_000, 3, 4)
    # Half of two equal noises has half the error of their sum.
    found = filter_gain(windows, 1_000, np.full(513, 0.5))
    assert found == pytest.approx(10 * np.log10(2), abs=0.1)


def test_stated_scales_are_mapped():
    learned = rated("deam", np.array([[2.0, 8.0], [6.0, 4.0]]))
    other = rated("emobank", np.array([[1.0, 3.0], [5.0, 2.0]]))
    found = other_data.ratings_for(learned, other)
    assert found.labels.tolist() == [[1, 5], [9, 3]]
    assert "from 1 to 5" in found.summary.notes[-1]
    outputs, note = other_data.outputs_for(learned, np.array([[-1, 0.5]]), (-1, 1))
    assert (outputs.tolist(), "from 1 to 9" in note) == ([[1, 7]], True)
    assert other_data.of_dataset(rated("deam", np.array([[[-0.5, 0.3]]]))) is None  # Over time.


def on_other_ratings(tmp_path, times, plus):
    rows = [
        {"text": f"new line {n} of the night", "valence": valence, "arousal": arousal}
        for n, (valence, arousal) in enumerate(rated().labels * times + plus)
    ]
    table = write_csv(tmp_path / "t.csv", rows)
    return jaxmer.evaluate(shutil.copytree(VALUES, tmp_path / "w"), overrides={"data.path": table})


@pytest.mark.parametrize(("times", "plus"), [(4, 5), (100, 0), (0.01, 0), (1, 3)])
def test_a_run_refuses_ratings_that_are_plainly_on_another_scale(tmp_path, times, plus):
    with pytest.raises(jaxmer.JaxmerError, match="seem to lie on another scale"):
        on_other_ratings(tmp_path, times, plus)


def test_a_run_says_that_it_takes_other_ratings_to_be_on_its_own_scale(tmp_path):
    assert "not both stated" in jaxmer.describe(on_other_ratings(tmp_path, 1, 0.1))


def test_a_finished_model_on_another_scale_is_explained_and_fitted(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        {
            "text": f"line {n} of the {word}",
            "valence": rng.uniform(1, 9),
            "arousal": rng.uniform(1, 9),
        }
        | {"split": "validation" if n < 10 else "test"}
        for n, word in enumerate(["night", "water", "sun"] * 15)
    ]
    found = jaxmer.evaluate(
        tmp_path / "w",
        model=VALUES.with_name("values-export"),
        overrides={"data.path": write_csv(tmp_path / "t.csv", rows)},
    )
    assert "measure that difference and not the model" in jaxmer.describe(found)
    assert found["validation"].keys() == {"majority", "tfidf", "rescaled", "model"}
    assert found["results"]["model"]["r2"] < -3 < -0.5 < found["results"]["rescaled"]["r2"]
    folds = {(row["model"], row["fold"]) for row in read_csv(tmp_path / "w/predictions.csv")}
    assert [sum(row == name for row, _ in folds) for name in found["results"]] == [1, 5, 5, 1]
