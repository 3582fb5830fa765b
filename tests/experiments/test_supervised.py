"""The supervised job: learners of one's own, levels, the refit, and several heads."""

import json

import jax.numpy as jnp
import numpy as np
import pytest
import soundfile
from sklearn import metrics as reference

import jaxmer
from jaxmer.datasets import corpora
from jaxmer.experiments import learners
from jaxmer.metrics.predictions import Target
from jaxmer.music.songs import Segment, Song
from jaxmer.training import objectives
from tests import sounds
from tests.conftest import read_csv, write_csv

MOODS = ("glad", "sad")
WORDS = ("sunshine laughter dancing", "sorrow crying alone")
TINY_TEXT = {"vectors.dim": 8, "vectors.buckets": 100, "vectors.passes": 0.0, "model.hidden": 8}
TINY_TEXT |= {"train.buckets": 1, "train.learning_rate": 0.05, "train.epochs": 12}
TINY_CNN = {"model.seconds": 0.5, "model.bands": 16, "data.forms": "mixture", "model.masks": 0.0}
TINY_CNN |= {"train.batch_size": 4, "train.epochs": 2, "train.validate_every": 1}


class Nearest(learners.Learner):
    """The class of the training text whose length is nearest. Its export is its training ids."""

    name, title, inputs, features_file = "nearest", "Nearest length", ("lyrics",), "lengths"

    def encode(self, dataset):
        return np.array([len(text) for text in dataset.column("text")])

    def predict(self, fold, dataset, rows):
        train = self.dataset.rows("train", fold)
        distances = abs(self.features(dataset)[rows, None] - self.features(self.dataset)[train])
        return np.eye(2)[self.dataset.labels[train[distances.argmin(1)]]]

    def export(self, fold, out, results):
        ids = self.dataset.column("id")[self.dataset.rows("train", fold)].tolist()
        out.mkdir()
        (out / "ids.json").write_text(json.dumps(ids))


def text(number):
    return f"{WORDS[number % 2]} verse{number:02}"


def rows_of(file, model):
    return [row for row in read_csv(file) if row["model"] == model]


@pytest.fixture
def two_corpora(tmp_path, monkeypatch):
    """`moods` has classes and `rated` has ratings, of other songs by the same artists."""
    monkeypatch.setenv("JAXMER_CORPORA", str(tmp_path))
    rng = np.random.default_rng(0)

    def add(kind):
        for name, fields in (("moods", {"classes": MOODS}), ("rated", {"scale": (-1, 1)})):
            songs = []
            for n in range(30):
                sign = 1 - 2 * (n % 2)
                values = {"values": tuple(rng.normal((0.6 * sign, -0.4 * sign), 0.05))}
                label = {"label": MOODS[n % 2]} if name == "moods" else values
                line = Segment(f"{text(n)} {name}" if kind == "lyrics" else "", **label)
                tone = sounds.tone(rng.uniform(0.8, 1.2) * (3_000, 300)[n % 2], 1)
                noisy = tone + rng.normal(0, 0.02, tone.shape)
                file = sounds.write(tmp_path / name / f"{n}.wav", noisy)
                audio = file if kind == "recordings" else None
                songs.append(Song(f"{name}{n}", (line,), artist=f"Band {n // 2}", audio=audio))
            corpora.register(kind, name=name, **fields)(lambda _, songs=songs: songs)

    yield add
    for name in ("moods", "rated"):
        corpora.CORPORA.pop(name, None)


def test_a_config_names_a_learner_of_ones_own_and_refits_it_for_export(tmp_path):
    learners.register_learner("nearest", Nearest)
    table = [{"id": n, "text": text(n), "label": MOODS[n % 2], "artist": n} for n in range(30)]
    write_csv(tmp_path / "t.csv", table)
    changes = {"data.path": tmp_path / "t.csv", "learners": "majority,nearest", "refit": True}
    found = jaxmer.train(jaxmer.load_config("configs/lyrics.py", changes), tmp_path / "w")
    assert (list(found["results"]), found["baselines"]) == (["majority", "nearest"], ["majority"])
    assert found["results"]["nearest"]["accuracy"] == found["validation"]["nearest"] == 1

    (tmp_path / "t.csv").unlink()
    assert jaxmer.evaluate(tmp_path / "w")["results"] == found["results"]
    jaxmer.export(tmp_path / "w", tmp_path / "model")
    parts = {e["id"]: e["parts"] for e in json.loads((tmp_path / "w/data.json").read_text())["examples"]}  # fmt: skip
    learned = json.loads((tmp_path / "model/ids.json").read_text())
    assert set(learned) == {name for name, (part,) in parts.items() if part != "validation"}
    assert ["test"] in parts.values()


def test_an_unknown_learner_and_a_taken_name_are_refused(tmp_path):
    with pytest.raises(jaxmer.JaxmerError, match=r"learners must list some of majority.*'svm'"):
        jaxmer.train(jaxmer.load_config("configs/audio.py", {"learners": "svm"}), tmp_path)
    with pytest.raises(jaxmer.JaxmerError, match="jaxmer has a learner 'tfidf'"):
        learners.register_learner("tfidf", Nearest)


def test_the_multi_task_loss_is_that_of_the_head_that_labels_each_example():
    classes = objectives.Classes(Target("classes", MOODS))
    values = objectives.Regression(Target("regression", ["valence"]), (1.0,), (2.0,))
    labels = [np.array([1, -1, 0]), np.array([[np.nan], [5.0], [1.0]])]
    objective, truth = objectives.MultiTask.of([classes, values], labels)
    logits = jnp.array([[0, np.log(3), 9], [9, -9, 0.5], [0, 0, 1]])
    expected = [-np.log(3 / 4), (0.5 - 2) ** 2, np.log(2) + 1]
    assert objective.losses(logits, jnp.asarray(truth)).tolist() == pytest.approx(expected)
    assert objective.interpret(np.asarray(logits))[0] == pytest.approx([0.25, 0.75, 19])


@pytest.mark.slow
def test_two_kinds_of_label_share_a_text_network_and_each_has_a_board(two_corpora, tmp_path):
    two_corpora("lyrics")
    changes, work = TINY_TEXT | {"data.corpus": "moods,rated"}, tmp_path / "w"
    found = jaxmer.train(jaxmer.load_config("configs/lyrics.py:average", changes), work)
    assert [each.name for each in (work / "checkpoints").iterdir()] == ["average"]
    assert found["heads"]["moods"]["results"]["average"]["accuracy"] == 1
    rated = rows_of(work / "predictions-rated-segment.csv", "average")
    truth, outputs = (
        [float(row[key]) for row in rated] for key in ("valence", "predicted_valence")
    )
    r2 = found["heads"]["rated"]["results"]["average"]["r2_valence"]
    assert r2 == pytest.approx(reference.r2_score(truth, outputs), abs=1e-4)
    assert r2 > 0.5

    jaxmer.export(work, tmp_path / "model")
    for folder, name, row, key, column in (
        ("model", "moods", rows_of(work / "predictions.csv", "average")[0], "sad", "p_sad"),
        ("model/heads/rated", "rated", rated[0], "valence", "predicted_valence"),
    ):
        number = int(row["id"].removeprefix(name).split("/")[0])
        (scored,) = jaxmer.load_model(tmp_path / folder).predict([f"{text(number)} {name}"])
        assert scored[key] == pytest.approx(float(row[column]), abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("config", ["audio", "fusion"])
def test_two_kinds_of_label_share_an_audio_network(config, two_corpora, tmp_path):
    two_corpora("recordings")
    changes, work = TINY_CNN | {"data.corpus": "moods,rated"}, tmp_path / "w"
    changes |= {"data.modalities": "audio"} if config == "fusion" else {"refit": True}
    found = jaxmer.train(jaxmer.load_config(f"configs/{config}.py", changes), work)
    stages = sorted(each.name for each in (work / "checkpoints").iterdir())
    assert stages == (["mixture", "mixture_refit"] if config == "audio" else ["mixture"])
    rows = ["mfcc", "mixture"] if config == "audio" else ["audio"]
    assert {name: list(head["validation"]) for name, head in found["heads"].items()} == {
        "moods": ["majority", *rows],
        "rated": ["mean", *rows],
    }
    if config == "fusion":
        jaxmer.export(work, tmp_path / "model")
        (song,) = jaxmer.predict(tmp_path / "rated/0.wav", model=tmp_path / "model/heads/rated")
        assert -2 < song["song"]["valence"] < 2
        return
    jaxmer.export(work, tmp_path / "model", stage="mixture")
    row = rows_of(work / "predictions-rated-clips.csv", "mixture")[0]
    examples = json.loads((work / "data.json").read_text())["examples"]
    clip, rate = soundfile.read(next(e["path"] for e in examples if e["id"] == row["id"]))
    (scored,) = jaxmer.load_model(tmp_path / "model/heads/rated").predict([clip], rate)
    assert scored["arousal"] == pytest.approx(float(row["predicted_arousal"]), abs=5e-3)


def test_clips_are_scored_by_song_too(tmp_path):
    rng, table = np.random.default_rng(0), []
    for n in range(20):
        tone = sounds.tone(rng.uniform(0.8, 1.2) * (3_000, 300)[n % 2], 2)
        sounds.write(tmp_path / f"{n}.wav", tone + rng.normal(0, 0.02, tone.shape))
        clip = {"audio": f"{n}.wav", "label": MOODS[n % 2], "artist": f"Band {n}"}
        table += [clip | {"start": at, "end": at + 1} for at in range(2)]
    write_csv(tmp_path / "t.csv", table)
    changes = {
        "data.path": tmp_path / "t.csv",
        "data.forms": "mixture",
        "data.segment_seconds": 1.0,
    }
    changes |= {"learners": "constant,mfcc", "levels": "clips,song"}
    jaxmer.train(jaxmer.load_config("configs/audio.py", changes), tmp_path / "w")
    clips, songs = (
        [float(row["p_sad"]) for row in rows_of(tmp_path / "w" / name, "mfcc")]
        for name in ("predictions.csv", "predictions-song.csv")
    )
    assert sorted(songs) == pytest.approx(sorted(np.reshape(clips, (-1, 2)).mean(1)), abs=1e-4)
