"""Regression on any named columns, and soft labels, from the table to `predict`."""

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_collections import ConfigDict
from sklearn import metrics as reference

import jaxmer
from benchmarks import tiny_jobs
from jaxmer.datasets import loader
from jaxmer.datasets.dataset import Dataset
from jaxmer.errors import JaxmerError
from jaxmer.inference.moods import Mood
from jaxmer.metrics.predictions import Target
from jaxmer.readers.tables import label_tables, ratings
from jaxmer.readers.tables.labels import Wanted
from jaxmer.training import objectives, probes
from tests.conftest import read_csv, write_csv
from tests.experiments.test_supervised import TINY_TEXT, rows_of, text

NAMES = ("Wonder", "joyful activation", "value")
REGRESSION = {"data.target": "regression", "data.label_column": ",".join(NAMES)}


def load(path, **changes):
    data = jaxmer.load_config("configs/lyrics.py").data.to_dict() | {"path": str(path)}
    return loader.load(ConfigDict(data | changes), ["lyrics"])


def table(path, header, cells):
    rows = (f"{text(n)};{cells[n % len(cells)]}" for n in range(12))
    path.write_text("\n".join([f"text;{header}", *rows]), "utf-8")
    return path


def rated(number):
    """The words decide each rating, and every seventh song lacks the first."""
    values = np.array([(8, 0.9, -20), (2, 0.1, 40)][number % 2]) * (1 + number / 1_000)
    return dict(zip(NAMES, values, strict=True)) | ({} if number % 7 else {"Wonder": ""})


def test_columns_come_in_the_order_named_with_missing_cells_unknown(tmp_path):
    file = table(tmp_path / "t.csv", "A;B (mean);class", ["1,5;NaN;3", ";45%;4", "−2;1e1;#N/A"])
    data = load(file, target="regression", label_column="class, b mean,a")
    assert data.target == Target("regression", ("class", "b mean", "a"))
    assert data.plain()[:3] == [[3, None, 1.5], [4, 0.45, None], [None, 10, -2]]


def test_valence_arousal_is_the_regression_of_two_columns(tmp_path):
    file = table(tmp_path / "t.csv", "arousal_mean;valence_mean", ["1;2", "3;5"])
    named = load(file, target="regression", label_column="Valence,Arousal").to_json()
    assert named == load(file, target="valence_arousal").to_json()
    assert load(file, target="regression", label_column="arousal").plain()[:2] == [[1], [3]]
    with pytest.raises(JaxmerError, match=r"t.csv:2: .*valence is 2.*target=regression"):
        load(file, label_column="valence,arousal")


@pytest.mark.parametrize(
    ("target", "columns", "cells", "said"),
    [
        ("regression", "a,b", ["1;2", "2;inf"], "t.csv:3: unreadable b.*'inf' is not a number"),
        ("regression", "a,b", ["1;2", "2;1e300"], "t.csv:3: unreadable b.*too large"),
        ("regression", "a,b", ["1;2", "2;2"], "t.csv: constant column: 'b' is always 2"),
        ("regression", "a,b", ["1;", "2;"], "t.csv: constant column: 'b' is always empty"),
        ("regression", "a,c", ["1;2"], "t.csv:1: missing column: expected 'c', but found"),
        ("regression", "a,A", ["1;2"], "names a column twice"),
        ("emotion", "a,b", ["1;2", "2;-1"], "t.csv:3: not a share.*b is -1"),
        ("emotion", "a,b", ["62.5;37.5", "5.3;2"], "t.csv:3: not a share.*target=regression"),
        ("multi_label", "a,b", ["1;0,5", "1;12"], "t.csv:3: unreadable label: '12' for b"),
        ("multi_label", "", ["0.2;0,5"], "t.csv:1: columns of shares.*label_column: b"),
        ("multi_label", "a,c", ["1;0"], "t.csv:1: missing column: expected 'c'"),
    ],
)
def test_a_bad_column_is_named(tmp_path, target, columns, cells, said):
    with pytest.raises(JaxmerError, match=said):
        load(table(tmp_path / "t.csv", "a;b", cells), target=target, label_column=columns)


@settings(max_examples=25)
@given(st.lists(st.none() | st.floats(-1e9, 1e9), min_size=1, max_size=9), st.sampled_from(".,"))
def test_any_numbers_are_read_back(tmp_path_factory, values, point):
    names, file = [f"n{at}" for at in range(len(values))], tmp_path_factory.mktemp("t") / "t.csv"
    cells = ("" if value is None else repr(value).replace(".", point) for value in values)
    write_csv(file, [{"id": "x"} | dict(zip(names, cells, strict=True))])
    (song,) = label_tables.read_songs(file, ("id",), Wanted("regression", ",".join(names)))
    assert song.lines[0].values == (tuple(values) if set(values) != {None} else ())


def test_raters_and_moments_of_any_columns_are_averaged(tmp_path):
    (file := tmp_path / "t.csv").write_text("id,rater,x,y\na,1,1,\na,2,3,5\n")
    (song,) = ratings.read(tmp_path, file, Wanted("regression", "y,x"))
    assert song.lines[0].values == (5, 2)

    file.write_text("id,time,x,y\na,0,1,\na,0,3,5\na,1,4,6\n")
    (tmp_path / "x.csv").write_text("id,sample_0ms,sample_1000ms\na,2,4\n")
    (tmp_path / "y.csv").write_text("id,sample_0ms,sample_1000ms\na,5,6\n")
    for form in (file, tmp_path / "x.csv"):
        (song,) = ratings.read(tmp_path, form, Wanted("regression_over_time", "y,x"))
        assert song.curve.values.tolist() == [[5, 2], [6, 4]]


def test_votes_become_shares_and_the_likeliest_class_is_scored(tmp_path):
    file = table(tmp_path / "t.csv", "Glad;Sad;Odd", ["3;1;", "1;6;1"])
    data = Dataset.from_json(load(file, label_column="Glad,Sad,Odd").to_json())
    assert data.plain()[:2] == ["glad", "sad"]
    assert data.training_labels[:2].tolist() == [[0.75, 0.25, 0], [0.125, 0.75, 0.125]]

    file = table(tmp_path / "t.csv", "a;b", ["0,7;", "20%;0.4"])
    assert load(file, target="multi_label", label_column="a,b").plain()[:2] == [[0.7, None], [0.2, 0.4]]  # fmt: skip


def test_a_probe_of_soft_labels_gives_the_shares():
    shares, side = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]), np.arange(20) % 2
    objective = objectives.fit(Target("classes", "abc"), shares[side])
    probe = probes.fit(np.eye(2)[side], shares[side], np.arange(20), objective)
    np.testing.assert_allclose(objective.interpret(probe.logits(np.eye(2))), shares, atol=0.01)

    joined, labels = objectives.MultiTask.of([objective] * 2, [shares, np.array([2, -1])])
    logs = scipy.special.log_softmax([1.0, 2.0, 4.0])
    found = joined.losses(jnp.array([[1.0, 2, 4] * 2] * 2), jnp.asarray(labels))
    np.testing.assert_allclose(found, -(shares @ logs) - [logs[2], 0], rtol=1e-5)


def test_arousal_alone_keeps_its_place_in_a_mood():
    mood = Mood.of(Target("regression", ("power", "arousal")), np.array([[3.0, 0.5]]))
    np.testing.assert_array_equal(mood.valence_arousal, [[np.nan, 0.5]])
    assert Mood.of(Target("regression", ["power"]), np.ones((1, 1))).valence_arousal is None


@pytest.mark.slow
def test_named_ratings_go_from_a_table_to_predict_and_eval(tmp_path, cli):
    file = write_csv(tmp_path / "t.csv", [{"text": text(n)} | rated(n) for n in range(60)])
    run, export = tmp_path / "run", tmp_path / "export"
    options = TINY_TEXT | REGRESSION | {"data.path": file}
    metrics = jaxmer.train(jaxmer.load_config("configs/lyrics.py:average", options), run)
    for model in ("tfidf", "average"):
        rows = [row for row in rows_of(run / "predictions.csv", model) if row["Wonder"]]
        truth, guess = ([float(row[key]) for row in rows] for key in ("Wonder", "predicted_Wonder"))
        assert metrics["results"][model]["r2_Wonder"] == pytest.approx(reference.r2_score(truth, guess))  # fmt: skip
        assert metrics["results"][model]["r2"] > 0.7
    assert "R² joyful activation" in cli("compare", run)[1]

    jaxmer.export(run, export)
    (song := tmp_path / "song.txt").write_text(text(1))
    (record,) = jaxmer.predict(song, model=export)
    assert record["song"]["values"] == pytest.approx(rated(1), rel=0.5, abs=0.2)
    assert record["song"]["valence"] is None
    assert "joyful activation +0." in cli("predict", song, f"--model={export}")[1]

    assert cli("predict", song, f"--model={export}", f"--out={tmp_path / 'c'}")[0] == 0
    for name, scored in ("songs", record["song"]), ("lines", record["timeline"][0]):
        row = read_csv(tmp_path / "c" / f"{name}.csv")[0]
        assert {x: float(row[f"value_{x}"]) for x in NAMES} == pytest.approx(scored["values"])

    flags = (f"--model={export}", f"--config.data.path={file}", f"--workdir={tmp_path / 'e'}")
    assert cli("eval", *flags)[0] == 0
    assert set(NAMES) < set(read_csv(tmp_path / "e" / "predictions.csv")[0])


@pytest.mark.slow
def test_fusion_learns_named_ratings_with_missing_cells(tmp_path):
    options = (
        tiny_jobs.prepare(tmp_path)["fusion"] | REGRESSION | {"data.modalities": "chords,audio"}
    )
    songs = tmp_path / "songs.csv"
    write_csv(songs, [row | rated(n) for n, row in enumerate(read_csv(songs))])
    metrics = jaxmer.train(jaxmer.load_config("configs/fusion.py", options), tmp_path / "run")
    assert metrics["results"]["chords+audio"]["r2_value"] > 0.5
    jaxmer.export(tmp_path / "run", tmp_path / "export")
    glad, sad = (
        next(iter(jaxmer.predict([tmp_path / f"{n}.{x}" for x in ("wav", "txt", "cho")], model=tmp_path / "export")))["song"]["values"]
        for n in (2, 3)
    )  # fmt: skip
    assert (glad["Wonder"] > sad["Wonder"], glad["value"] < sad["value"]) == (True, True)
