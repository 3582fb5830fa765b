"""The joint job from the command line, on a user's own files."""

import csv
import io
import json
import shutil
import subprocess
import sys

import gensim
import numpy as np
import pytest
from sklearn import metrics

import jaxmer
from jaxmer.training.checkpoints import Checkpoints
from jaxmer.training.workdir import Workdir
from tests.conftest import QUICK, QUICK_FLAGS, read_csv, write_csv

MODELS = ["majority", "tfidf", "chord_ngrams", "lyric_ngrams", "chords", "lyrics", "joint"]
HOSTILE = "<script>alert(1)</script>"


def config_for(folder, **more):
    paths = {"data.path": folder / "sheets", "data.labels": folder / "labels.csv"}
    return jaxmer.load_config("configs/joint.py", QUICK | paths | more)


@pytest.fixture(scope="module")
def run(own_data, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("runs") / "first"
    jaxmer.train(config_for(own_data), workdir)
    return workdir


def load(path):
    return json.loads(path.read_text("utf-8"))


def test_the_metrics_follow_from_the_predictions(run, own_data):
    found, rows = load(run / "metrics.json"), read_csv(run / "predictions.csv")
    assert (found["data"]["examples"], found["data"]["groups"]) == (
        len(read_csv(own_data / "labels.csv")),
        12,
    )
    assert list(found["results"]) == MODELS
    assert list(found["protocols"]["paper"]["results"]) == [
        name for name in MODELS if name != "tfidf"
    ]
    for model, result in found["results"].items():
        pair = [
            [row[column] for row in rows if row["model"] == model]
            for column in ("label", "predicted")
        ]
        assert result["accuracy"] == pytest.approx(metrics.accuracy_score(*pair))
        assert result["macro_f1"] == pytest.approx(metrics.f1_score(*pair, average="macro"))
    assert len({(row["group"], row["fold"]) for row in rows}) == 12
    first, *_, last = found["stages"]["joint"]["history"]
    assert all(
        last[f"held_out/{term}"] < first[f"held_out/{term}"] for term in ("mono_w", "cross_cw")
    )
    assert (run / "report.html").read_text("utf-8").count("<figure>") == 4


@pytest.mark.slow
def test_eval_rebuilds_everything_from_a_moved_workdir(run, tmp_path, cli):
    moved = shutil.copytree(
        run, tmp_path / "moved", ignore=shutil.ignore_patterns("*.html", "*.csv", "metrics.json")
    )
    status, out, _ = cli("eval", f"--workdir={moved}")
    assert (status, out) == (0, jaxmer.describe(load(run / "metrics.json")) + "\n")
    for name in ("metrics.json", "predictions.csv", "report.html"):
        assert (moved / name).read_bytes() == (run / name).read_bytes()
    assert cli("eval", f"--workdir={moved}", "--stage=chords", "--step=60")[0] == 0
    assert list(load(moved / "evaluations/chords-60/metrics.json")["stages"]) == ["chords"]
    assert "kept: 60" in cli("eval", f"--workdir={moved}", "--stage=chords", "--step=7")[2]


def test_more_steps_continue_to_the_same_bits(run, own_data, tmp_path):
    jaxmer.train(config_for(own_data, **{"train.steps": 25}), tmp_path / "w")
    jaxmer.train(config_for(shutil.copytree(own_data, tmp_path / "elsewhere")), tmp_path / "w")
    assert Checkpoints(tmp_path / "w/checkpoints/joint").steps == [25, 60]
    resumed, unbroken = (
        Checkpoints(w / "checkpoints/joint").restore()[1] for w in (tmp_path / "w", run)
    )
    np.testing.assert_array_equal(resumed, unbroken)


def test_another_run_is_refused_with_the_difference_named(run, own_data, tmp_path):
    before = (run / "config.json").read_bytes()
    with pytest.raises(jaxmer.JaxmerError, match=r"model\.dim was 16 and is now 8"):
        jaxmer.train(config_for(own_data, **{"model.dim": 8}), run)
    edited = shutil.copytree(own_data, tmp_path / "edited")
    write_csv(edited / "labels.csv", read_csv(edited / "labels.csv")[1:])
    with pytest.raises(jaxmer.JaxmerError, match="the labels were"):
        jaxmer.train(config_for(edited), run)
    with pytest.raises(jaxmer.JaxmerError, match="already holds other files"):
        jaxmer.train(config_for(own_data), edited)
    workdir = Workdir(run)
    with (
        workdir.claim(workdir.config(), workdir.record()["data"]),
        pytest.raises(jaxmer.JaxmerError, match="in use"),
    ):
        jaxmer.train(config_for(own_data), run)
    assert json.loads(before) == load(run / "config.json")


def test_gensim_loads_the_export(run, tmp_path, cli):
    assert cli("export", f"--workdir={run}", f"--out={tmp_path}")[0] == 0
    table = Checkpoints(run / "checkpoints/joint").restore()[1]
    loaded = {
        name: gensim.models.KeyedVectors.load_word2vec_format(tmp_path / f"{name}.vec")
        for name in ("joint", "chords", "lyrics")
    }
    np.testing.assert_array_equal(loaded["joint"].vectors, table[: len(table) // 2])
    assert (
        loaded["chords"].index_to_key + loaded["lyrics"].index_to_key
        == loaded["joint"].index_to_key
    )
    ours = jaxmer.load_vectors(tmp_path, "lyrics")
    assert [word for word, _ in ours.nearest("the", 3)] == [
        word for word, _ in loaded["lyrics"].most_similar("the", topn=3)
    ]
    np.testing.assert_allclose(
        ours.embed(["the", "unheard-of", "a"]), loaded["lyrics"]["the"] + loaded["lyrics"]["a"]
    )
    assert "already holds" in cli("export", f"--workdir={run}", f"--out={tmp_path}")[2]


def test_an_export_predicts_with_the_runs_kind_of_classifier(run, own_data, tmp_path):
    jaxmer.export(run, tmp_path)
    found = {
        line["text"]: line["emotions"]
        for song in jaxmer.predict(own_data / "sheets", model=tmp_path)
        for line in song["timeline"]
    }
    examples, space = load(run / "data.json")["examples"], jaxmer.load_vectors(tmp_path)
    weights = np.array(load(tmp_path / "model.json")["classifier"]["weights"])
    first = examples[0]
    odds = np.exp(space.embed(first["words"] + first["chords"]) @ weights[:-1] + weights[-1])
    assert list(found[first["text"]].values()) == pytest.approx(odds / odds.sum(), abs=1e-4)


@pytest.mark.slow
def test_transfer_adds_its_rows_and_evaluates_without_the_encoder(
    own_data, tiny_bert, corpus, tmp_path
):
    corpus("poem_sentiment")
    encoder = shutil.copytree(tiny_bert, tmp_path / "encoder")
    more = {
        "transfer.encoders": str(encoder),
        "transfer.corpora": "poem_sentiment",
        "transfer.lines": 20,
    }
    results = jaxmer.train(config_for(own_data, **more), tmp_path / "w")["results"]
    assert list(results)[len(MODELS) :] == [
        "recurrent",
        "contextual",
        "song",
        "transfer",
        "transfer_song",
        "mean",
        "chosen",
    ]
    assert results["transfer"]["macro_f1"] > results["majority"]["macro_f1"] + 0.1
    shutil.rmtree(encoder)
    assert jaxmer.evaluate(tmp_path / "w")["results"] == results


@pytest.mark.slow
def test_compare_pools_seeds_and_pairs_runs(run, own_data, tmp_path, cli):
    second = jaxmer.train(config_for(own_data, seed=1), tmp_path / "second")
    other = jaxmer.train(config_for(own_data, **{"model.word_window": 1}), tmp_path / "a_b")
    _, out, _ = cli("compare", run, tmp_path / "second", tmp_path / "a_b", "--format=csv")
    rows = {(row[0], row[1]): row for row in csv.reader(io.StringIO(out))}
    seeds = [
        100 * each["results"]["joint"]["macro_f1"] for each in (load(run / "metrics.json"), second)
    ]
    assert list(map(float, rows["first", "joint"][2:5])) == pytest.approx(
        [2, np.mean(seeds), np.std(seeds, ddof=1)], abs=0.051
    )
    gain = 100 * other["results"]["joint"]["macro_f1"] - np.mean(seeds)
    assert float(rows["a_b", "joint"][9]) == pytest.approx(gain, abs=0.051)
    assert rows["a_b", "majority"][9:11] == ["+0.0", "1.000"]
    assert (
        rf"a\_b & {other['titles']['joint']} &"
        in cli("compare", run, tmp_path / "a_b", "--format=latex")[1]
    )


def test_users_text_stays_text_and_bad_files_are_skipped(own_data, tmp_path, cli):
    folder = shutil.copytree(own_data / "sheets", tmp_path / "sheets")
    (folder / "<img src=x>.txt").write_text("G\nla x99999\n")
    renamed = {"positive": HOSTILE, "negative": "=$A$1", "neutral": "neutral"}
    rows = [
        row | {"id": "=SUM(A1)", "polarity": renamed[row["polarity"]]}
        for row in read_csv(own_data / "labels.csv")
    ]
    labels = write_csv(folder / "labels.csv", rows)
    flags = [
        f"--config.data.path={folder}",
        f"--config.data.labels={labels}",
        f"--config.data.classes={','.join(renamed.values())}",
    ]
    status, out, err = cli(*QUICK_FLAGS, *flags, f"--workdir={tmp_path / 'w'}")
    assert status == 0
    assert "<img src=x>.txt:2: repeat count too large" in err
    assert "Skipped: 1 (repeat count too large)." in out
    page = (tmp_path / "w/report.html").read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "<img src=x" not in page
    assert not [
        cell
        for row in read_csv(tmp_path / "w/predictions.csv")
        for cell in row.values()
        if cell.startswith("=")
    ]
    assert cli("compare", tmp_path / "w")[0] == 0


@pytest.mark.parametrize(
    ("sheet", "stages"), [("G D\nLamps along the wall\n" * 9, 3), ("G\nLamps\n", 1)]
)
def test_the_smallest_corpus_with_no_labels(tmp_path, monkeypatch, cli, sheet, stages):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "song.txt").write_text(sheet)
    status, out, _ = cli(
        "--config.data.path", "song.txt", "--config=configs/joint.py", *QUICK_FLAGS
    )
    assert status == 0
    assert "No labels were given" in out
    (workdir,) = (tmp_path / "runs").iterdir()
    assert len(load(workdir / "metrics.json")["stages"]) == stages


@pytest.mark.slow
def test_labels_alone_are_enough(own_data, tmp_path):
    found = jaxmer.train(config_for(own_data, **{"data.path": ""}), tmp_path)
    assert (found["data"]["name"], found["data"]["corpus"]["songs"], found["data"]["groups"]) == (
        "labels.csv",
        12,
        12,
    )


def test_divergence_is_a_clear_error(own_data, tmp_path):
    with pytest.raises(jaxmer.JaxmerError, match="diverged"):
        jaxmer.train(config_for(own_data, **{"train.learning_rate": 1e6}), tmp_path)


@pytest.mark.slow
def test_the_default_job_is_offline_quiet_and_called_a_demonstration(tmp_path):
    program = """
import sys
def refuse(event, args):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print("NETWORK", file=sys.stderr)
        raise OSError
sys.addaudithook(refuse)
class NotInstalled:
    def find_spec(name, *_):
        if name == "torch":  # tensorboardX imports it if it can.
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, NotInstalled)
from jaxmer.main import main
assert main(["--workdir=w", *sys.argv[1:]]) == main(["export", "--workdir=w", "--out=e"]) == 0
assert "tensorflow" not in sys.modules
"""
    done = subprocess.run(
        [sys.executable, "-c", program, *QUICK_FLAGS], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    ours = "Data", "Devices", "chords", "lyrics", "joint", "Evaluating", "Report", "The baseline"
    assert all(line.startswith(ours) for line in done.stderr.splitlines()), done.stderr
    assert "demonstration" in done.stdout
    for name in ("w/report.html", "w/predictions.csv", "e/README.md"):
        assert "demonstration" in (tmp_path / name).read_text("utf-8")
    assert load(tmp_path / "w/metrics.json")["data"]["demonstration"]


@pytest.mark.slow
def test_the_main_job_on_the_authors_data(corpus, tmp_path):
    corpus("greer")
    command = [sys.executable, "-m", "jaxmer.main", "--config=configs/joint.py:greer"]
    subprocess.run(command, cwd=tmp_path, check=True)
    found = load(tmp_path / "runs/joint-greer/metrics.json")
    assert list(found["protocols"]) == ["song", "artist", "paper"]
    assert found["results"]["majority"]["accuracy"] == pytest.approx(514 / 929)
    assert found["results"]["joint"]["macro_f1_ci95"][0] > 1 / 3


def test_a_run_with_another_optimiser_resumes_with_its_state(own_data, tmp_path):
    adam = {"train.optimiser": "adam", "train.schedule": "constant", "data.labels": ""}
    for folder, steps in (("whole", 60), ("resumed", 20), ("resumed", 60)):
        jaxmer.train(config_for(own_data, **adam, **{"train.steps": steps}), tmp_path / folder)
    whole, resumed = (
        Workdir(tmp_path / name).checkpoints("joint").restore()[1] for name in ("whole", "resumed")
    )
    np.testing.assert_equal(resumed, whole)
    assert whole["optimiser"]["00000"] == 60  # Adam's count of steps.
    jaxmer.export(tmp_path / "resumed", tmp_path / "model")
    vectors = jaxmer.load_vectors(tmp_path / "model").matrix
    np.testing.assert_allclose(vectors, whole["table"][: len(vectors)], atol=1e-6)
