"""Several corpora by path, how their labels meet, and the table of each left out in turn."""

import csv

import numpy as np
import pytest
import scipy.stats
from ml_collections import ConfigDict
from sklearn import metrics as reference

import jaxmer
from benchmarks import tiny_jobs
from jaxmer.datasets import loader
from jaxmer.errors import JaxmerError
from jaxmer.experiments import cross_corpus, supervised
from jaxmer.experiments.learners.pretraining import Pretraining
from jaxmer.music.emotions import QUADRANTS
from jaxmer.training.workdir import Workdir
from tests.conftest import read_csv, write_csv
from tests.datasets.test_loader import register, song, verse  # noqa: F401
from tests.experiments.test_supervised import rows_of

WORDS = {1: ("sunshine", "racing"), -1: ("sorrow", "sleeping")}


def corpus(folder, name, kind, ends=(1, 9), size=24):
    """Words that tell the quadrant. The first two songs are by an artist of every corpus."""
    rows = []
    for n, (quadrant, signs) in zip(range(size), list(QUADRANTS.items()) * size, strict=False):
        values = np.interp(np.array(signs) * (1 - n / 100), (-1, 1), ends)
        labels = {
            "ratings": dict(zip(("valence", "arousal"), values, strict=True)),
            "quadrants": {"Quadrant": quadrant},
            "polarity": {"polarity": "positive" if signs[0] > 0 else "negative"},
        }[kind]
        text = f"{WORDS[signs[0]][0]} {WORDS[signs[1]][1]} {name}{n}"
        artist = f"{name} band {n // 2}" if n > 1 else "Ann Lee"
        rows.append({"id": n, "text": text, "artist": artist} | labels)
    return str(write_csv(folder / f"{name}.csv", rows))


def load(*paths, **changes):
    data = jaxmer.load_config("configs/lyrics.py").data.to_dict() | {"path": ",".join(paths)}
    return loader.load(ConfigDict(data | changes), ["lyrics"])


def labels_of(data, name):
    return data.labels[data.column("corpus") == name]


def test_classes_and_scales_meet_as_valence_and_arousal(tmp_path):
    paths = [corpus(tmp_path, kind, kind) for kind in ("quadrants", "polarity", "ratings")]
    data = load(*paths, corpus(tmp_path, "wide", "ratings", (0, 100)), cross_corpus=True, scale="ratings=-7:17")  # fmt: skip
    assert data.summary.name == "quadrants,polarity,ratings,wide"
    assert labels_of(data, "quadrants")[:2].tolist() == [[0.5, 0.5], [-0.5, 0.5]]
    np.testing.assert_array_equal(labels_of(data, "polarity")[:2], [[0.5, np.nan], [-0.5, np.nan]])
    np.testing.assert_allclose(labels_of(data, "ratings")[:2], [[1 / 3, 1 / 3], [-0.33, 0.33]])
    wide = labels_of(data, "wide")
    np.testing.assert_allclose([wide.min(0), wide.max(0)], [[-1, -1], [1, 1]])
    assert any("of wide" in note and "data.scale" in note for note in data.summary.notes)


def test_tables_trained_together_take_the_first_scale_or_keep_their_own_heads(tmp_path):
    first, like = corpus(tmp_path, "a", "ratings"), corpus(tmp_path, "b", "ratings", (1.2, 8.8))
    data = load(first, like, corpus(tmp_path, "c", "ratings", (0, 1)), target="regression")
    assert list(data.heads) == [""]
    assert labels_of(data, "b")[0].tolist() == [8.8, 8.8]
    np.testing.assert_allclose(labels_of(data, "c"), labels_of(data, "a"))
    assert list(load(first, corpus(tmp_path, "d", "quadrants")).heads) == ["a", "d"]


def test_a_table_joins_a_public_corpus_whose_classes_it_has(tmp_path, register):  # noqa: F811
    register("known", [song(n, f"w{n}", f"band {n}") for n in range(12)], classes=("calm", "wild"))
    for name in "ab":
        (tmp_path / name).mkdir()
        write_csv(tmp_path / name / "t.csv", [{"text": verse(name), "label": "calm"}])
    data = load(str(tmp_path / "a/t.csv"), str(tmp_path / "b/t.csv"), corpus="known")
    assert (list(data.heads), data.summary.name) == ([""], "known,a,b")
    assert data.summary.label_counts == {"calm": 8, "wild": 6}


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        (
            {"scale": "1:5"},
            "a.csv:2: rating off --config.data.scale: valence is 9, not from 1 to 5",
        ),
        ({"scale": "c=1:9"}, "none of your tables: a, b"),
        ({"scale": "9:1"}, "must be as 1:9"),
        ({"scale": "1-9"}, "must be as 1:9"),
        ({"path": "a.csv"}, "needs two corpora or more"),
        ({"path": "a.csv,a.csv"}, "a name of its own"),
        ({"path": "a.csv,no.csv"}, "no.csv: no such file"),
        ({"path": "a.csv,odd.csv"}, "odd.csv:2: unknown label.*'groovy' is not one of happy"),
        ({"labels": "a.csv"}, "a table, or nothing, for each path"),
    ],
)
def test_what_cannot_meet_is_refused(tmp_path, monkeypatch, changes, said):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "odd.csv", [{"text": "la la", "label": "groovy"}])
    paths = corpus(tmp_path, "a", "ratings"), corpus(tmp_path, "b", "quadrants")
    with pytest.raises(JaxmerError, match=said):
        load(*paths, cross_corpus=True, **changes)


def test_no_artist_or_copy_of_the_corpus_left_out_is_learned(tmp_path):
    paths = [corpus(tmp_path, name, "quadrants") for name in "abc"]
    for name in "ab":
        rows = read_csv(tmp_path / f"{name}.csv")
        write_csv(tmp_path / f"{name}.csv", [*rows[:-1], rows[-1] | {"text": "one line for both"}])
    data = load(*paths, cross_corpus=True)
    assert data.target.kind == "classes"
    folds, songs = cross_corpus.extra_folds(data), data.column("song")
    assert set(songs[folds["without_a"] == "test"]) == {f"a/{n}" for n in range(24)}
    learned = set(songs[np.isin(folds["without_a"], ("train", "validation"))])
    assert learned == {f"b/{n}" for n in range(2, 22)} | {f"c/{n}" for n in range(2, 24)}
    assert set(data.column("corpus")[folds["within_b"] != ""]) == {"b"}


def test_the_table_has_true_scores_that_the_left_out_labels_do_not_shape(tmp_path):
    paths = [corpus(tmp_path, kind, kind, size=40) for kind in ("quadrants", "polarity", "ratings")]
    options = {"data.path": ",".join(paths), "learners": "majority,tfidf"}
    config, run = jaxmer.load_config("configs/lyrics.py:cross_corpus", options), tmp_path / "run"
    found = jaxmer.train(config, run)["cross_corpus"]

    def columns(run, name, *keys):
        rows = rows_of(run / f"predictions-{name}-left_out.csv", "tfidf")
        return [[float(row[key]) for row in rows] for key in keys]

    rated = found["ratings"]["left_out"]
    expected = scipy.stats.pearsonr(*columns(run, "ratings", "arousal", "predicted_arousal"))[0]
    assert (rated["results"]["tfidf"]["pearson_arousal"], rated["examples"]) == (pytest.approx(expected), 40)  # fmt: skip
    signs = found["polarity"]["left_out"]["results"]["tfidf"]
    expected = reference.roc_auc_score(*columns(run, "polarity", "true_valence", "p_valence"))
    assert (signs["auc_valence"], "auc_arousal" in signs) == (pytest.approx(expected), False)
    assert expected > 0.9

    header, *rows = csv.reader((run / "cross_corpus.csv").read_text("utf-8").splitlines())
    assert header == ["Corpus", "Score", "Model", "Within it", "All corpora", "Left out"]
    assert rows[0][:3] + rows[0][-1:] == ["quadrants", "AUC valence", "Training mean", "50.0 [50.0, 50.0]"]  # fmt: skip
    assert len(rows) == 10
    assert "ratings & Pearson's r arousal & TF-IDF &" in (run / "cross_corpus.tex").read_text("utf-8")  # fmt: skip
    assert "Across corpora" in (run / "report.html").read_text("utf-8")

    rows = read_csv(tmp_path / "ratings.csv")
    others = np.random.default_rng(0).normal(size=40)
    write_csv(tmp_path / "ratings.csv", [x | {"valence": y} for x, y in zip(rows, others, strict=True)])  # fmt: skip
    jaxmer.train(config, tmp_path / "again")
    before, after = (columns(x, "ratings", "predicted_valence") for x in (run, tmp_path / "again"))
    assert before == after


def test_vectors_are_pretrained_anew_without_each_corpus(tmp_path):
    paths = corpus(tmp_path, "a", "quadrants"), corpus(tmp_path, "b", "ratings")
    config = jaxmer.load_config("configs/lyrics.py:cross_corpus", {"data.path": ",".join(paths)})
    context = supervised.JOB.load(config, Workdir(tmp_path / "run"), None)
    fold = 1 + context.extra_folds.index("without_a")
    texts = Pretraining(context, ["lyrics2vec"]).in_fold(fold).train
    assert {words[-1][0] for words in texts} == {"b"}


@pytest.mark.slow
def test_arousal_is_not_scored_after_learning_only_polarity(tmp_path):
    paths = corpus(tmp_path, "a", "polarity"), corpus(tmp_path, "b", "ratings")
    options = {"data.path": ",".join(paths), "learners": "tfidf"}
    config, run = jaxmer.load_config("configs/lyrics.py:cross_corpus", options), tmp_path / "run"
    found = jaxmer.train(config, run)["cross_corpus"]["b"]
    assert "r2_arousal" in found["within"]["results"]["tfidf"]
    assert "r2_arousal" not in found["left_out"]["results"]["tfidf"]
    other = jaxmer.evaluate(run, overrides={"data.path": corpus(tmp_path, "c", "quadrants")})
    assert other["results"]["tfidf"]["pearson_valence"] > 0.9
    other = jaxmer.evaluate(run, overrides={"data.path": corpus(tmp_path, "d", "polarity")})
    scored = other["results"]["tfidf"]
    assert (scored["r2"], "r2_arousal" in scored) == (scored["r2_valence"], False)


@pytest.mark.slow
def test_a_model_without_a_corpus_is_evaluated_and_exported_as_itself(tmp_path):
    paths = corpus(tmp_path, "a", "ratings"), corpus(tmp_path, "b", "ratings", (0, 100))
    rng = np.random.default_rng(0)
    for name in "ab":
        np.savez(tmp_path / name, ids=range(24), x=rng.normal(np.tile(np.eye(4), (6, 1)), 0.4))
    features = f"x={tmp_path / 'a.npz'},x={tmp_path / 'b.npz'}"
    options = {"data.path": ",".join(paths), "data.features": features, "learners": "majority"}
    config, run = jaxmer.load_config("configs/lyrics.py:cross_corpus", options), tmp_path / "run"
    table = jaxmer.train(config, run)["cross_corpus"]["a"]["left_out"]["results"]["x"]
    alone = jaxmer.evaluate(run, stage="x_without_a")["results"]["x"]
    assert alone["pearson_valence"] == pytest.approx(table["pearson_valence"])
    other = {"data.path": paths[0], "data.features": tmp_path / "a.npz"}
    again = jaxmer.evaluate(run, stage="x_without_a", overrides=other)["results"]["x"]
    assert again["pearson_valence"] == pytest.approx(table["pearson_valence"])

    jaxmer.export(run, tmp_path / "export", stage="x_without_a")
    card = (tmp_path / "export/README.md").read_text("utf-8")
    assert "Trained on b, split" in card
    assert f"{100 * table['pearson_valence']:.1f} [" in card


@pytest.mark.slow
def test_a_given_split_beside_folds_is_scored_by_the_first_folds_model(tmp_path):
    paths, found = [corpus(tmp_path, name, "ratings") for name in "ab"], []
    rows = read_csv(tmp_path / "a.csv")[2:]
    write_csv(tmp_path / "a.csv", [x | {"split": ["train", "test"][n > 13]} for n, x in enumerate(rows)])  # fmt: skip
    options = {"data.path": ",".join(paths), "data.target": "regression"}
    ids = [f"{name}/{n}" for name in "ab" for n in range(24)]
    np.savez(tmp_path / "x.npz", ids=ids, x=np.random.default_rng(0).normal(size=(48, 2)))
    options["data.features"] = tmp_path / "x.npz"
    for folds in 2, 3:
        config = jaxmer.load_config("configs/audio.py", options | {"data.folds": folds})
        jaxmer.train(config, run := tmp_path / str(folds))
        found.append([x for x in read_csv(run / "predictions.csv") if x["id"].startswith("a/")])
    assert found[0] == found[1]
    assert [row["fold"] for row in found[0]] == ["1"] * 16


@pytest.mark.slow
def test_chords_are_fused_across_manifests_of_polarity_and_ratings(tmp_path):
    options = tiny_jobs.prepare(tmp_path)["fusion"] | {"data.modalities": "chords"}
    rows = [{"id": x["id"], "sheet": x["sheet"], "artist": x["artist"]} for x in read_csv(tmp_path / "songs.csv")]  # fmt: skip
    write_csv(tmp_path / "a.csv", [x | {"label": ("positive", "negative")[n % 2]} for n, x in enumerate(rows[:10])])  # fmt: skip
    write_csv(tmp_path / "b.csv", [x | {"valence": 8 - n % 2 * 5, "arousal": n} for n, x in enumerate(rows[10:])])  # fmt: skip
    options |= {"data.path": f"{tmp_path / 'a.csv'},{tmp_path / 'b.csv'}", "data.folds": 2}
    config = jaxmer.load_config("configs/fusion.py:cross_corpus", options)
    found = jaxmer.train(config, tmp_path / "run")["cross_corpus"]
    assert found["a"]["left_out"]["results"]["chords"]["auc_valence"] == 1
    assert found["b"]["left_out"]["results"]["chords"]["pearson_valence"] > 0.99
