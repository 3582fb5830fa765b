"""Adapters, distillation, shares and calibration, in a user's own lyrics runs."""

import numpy as np
import pytest

import jaxmer
from jaxmer.errors import JaxmerError
from jaxmer.experiments.learners import affect
from jaxmer.inference import exports, lyrics_model
from tests.conftest import write_csv

pytestmark = pytest.mark.slow


def exclusive_or(folder, labels=("sadness", "joy"), language="en"):
    """A text has the second label if it has just one of two letters: no linear head can tell."""
    rng, rows = np.random.default_rng(0), []
    for number, (a, b) in enumerate(rng.integers(2, size=(500, 2))):
        text = " ".join(["ab"[a], "cd"[b], *rng.choice(list("uvwxyz"), 3)])
        rows.append(
            {"song": f"song {number}", "text": text, "label": labels[a ^ b], "language": language}
        )
    write_csv(folder / "mine.csv", rows)
    return rows


def train(config, folder, name, changes):
    changes = {"data.path": folder / "mine.csv", "learners": "majority,text_models"} | changes
    metrics = jaxmer.train(jaxmer.load_config(f"configs/{config}", changes), folder / name)
    jaxmer.export(folder / name, folder / name / "export")
    return metrics["results"], folder / name / "export"


def test_open_ships_with_the_calibration_that_its_config_fits():
    assert jaxmer.load_config("configs/shipped/open.py").affect.scale_line_arousal
    fitted = affect.line_arousal(lyrics_model.load("open"))
    shipped = exports.read(exports.SHIPPED / "open")["calibration"]
    assert shipped["line"][1] > 1.2
    for name, pair in shipped.items():
        assert getattr(fitted, name) == pytest.approx(pair, abs=2e-3)


def test_the_affect_model_learns_through_its_adapters(tmp_path, tiny_bert):
    rows = exclusive_or(tmp_path)
    changes = {"learners": "affect", "encoder.small": tiny_bert, "affect.layers": "2"}
    changes |= {"affect.draws": 30_000, "train.learning_rate": 0.03, "affect.head.steps": 100}
    frozen, _ = train("affect.py", tmp_path, "frozen", changes | {"model.lora_rank": 0})
    changes |= {"model.lora_rank": 4, "affect.scale_line_arousal": True}
    tuned, export = train("affect.py", tmp_path, "tuned", changes)
    assert exports.read(export)["calibration"]["line"][1] != 1
    assert frozen["affect"]["accuracy"] < 0.8 < 0.97 < tuned["affect"]["accuracy"]
    texts = [lyrics_model.Text((row["text"],), english=True) for row in rows]
    found = lyrics_model.load(export).score_texts(texts)
    assert np.mean((found.valence > 0) == [row["label"] == "joy" for row in rows]) > 0.97


def test_a_user_s_run_chooses_adapters_distillation_and_calibration(tmp_path, tiny_bert):
    changes = {"encoder.small": tiny_bert, "model.lora_rank": 4, "model.dropout": 0.0}
    changes |= {"train.learning_rate": 0.02, "train.epochs": 25, "train.patience": 25}
    exclusive_or(tmp_path, ("wild", "calm"), "zz")
    scores, teacher = train("lyrics.py:lora", tmp_path, "teacher", changes)
    assert scores["lora"]["accuracy"] > 0.97

    # The student's own labels are all but random, so what it knows is the teacher's.
    rows = exclusive_or(tmp_path, ("wild", "calm"), "zz")
    truth = [row["label"] for row in rows]
    for number, row in enumerate(rows):
        row["split"] = ("train", "train", "train", "validation", "test")[number % 5]
        row["label"] = ("wild", "calm")[number % 2] if row["split"] == "train" else row["label"]
    write_csv(tmp_path / "mine.csv", rows)
    changes |= {"distillation.teacher": teacher, "distillation.weight": 0.7}
    changes |= {"learners": "text_models,calibrated"}
    scores, student = train("lyrics.py:lora", tmp_path, "student", changes)
    assert scores["lora"]["accuracy"] > 0.95

    # The random labels make it too unsure, and calibration mends that.
    texts, labels = [row["text"] for row in rows[4::5]], truth[4::5]
    raw = jaxmer.load_model(student / "lora").predict(texts)
    songs = jaxmer.predict([jaxmer.Song(lyrics=text) for text in texts], model=student)
    calibrated = [song["song"]["emotions"] for song in songs]
    before, after = (
        np.mean([each[label] for each, label in zip(found, labels, strict=True)])
        for found in (raw, calibrated)
    )
    assert before < 0.9
    assert after > before + 0.03


def test_labels_that_the_affect_model_lacks_are_refused(tmp_path):
    exclusive_or(tmp_path, ("wild", "calm"))
    with pytest.raises(JaxmerError, match=r"not know calm, wild.*lyrics.py:lora"):
        train("affect.py", tmp_path, "w", {"learners": "affect"})
