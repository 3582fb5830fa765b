"""`eval --model`: a finished model on the user's labels."""

import json

import numpy as np
import pytest
import scipy.stats
from sklearn import metrics

import jaxmer
from tests import STORED, sounds
from tests.conftest import read_csv, write_csv

LINES = {
    "joy": "I am so happy, dancing in the sun|What a wonderful day|We laugh and smile together"
    "|You make me glad to be alive|Celebrate, the good times are here|I love this sweet morning",
    "sadness": "I cry alone and miss you|My heart is broken and I grieve|Tears of sorrow fall"
    "|So lonely since you died|Nothing but sadness is left|I weep beside your grave",
}


def score(model, path, workdir):
    return jaxmer.evaluate(workdir, model=model, overrides={"data.path": path})


def lines(**columns):
    rows = [(label, text) for label, texts in LINES.items() for text in texts.split("|")]
    return [
        {"text": text} | {k: make(label) for k, make in columns.items()} for label, text in rows
    ]


def model_rows(workdir):
    return [row for row in read_csv(workdir / "predictions.csv") if row["model"] == "model"]


@pytest.mark.slow
def test_an_export_is_scored_on_its_own_predictions_and_compared(tmp_path):
    export = STORED / "2/lyrics-export"
    rows = lines(label={"joy": "positive", "sadness": "negative"}.get)
    found = score(export, write_csv(tmp_path / "t.csv", rows), tmp_path / "w")
    guesses = [
        max(p, key=p.get) for p in jaxmer.load_model(export).predict(r["text"] for r in rows)
    ]
    expected = metrics.accuracy_score([row["label"] for row in rows], guesses)
    assert found["results"]["model"]["accuracy"] == pytest.approx(expected)
    assert list(found["results"]) == ["majority", "tfidf", "model"]
    assert len(jaxmer.compare([tmp_path / "w"]).rows) == 3

    unknown = write_csv(tmp_path / "u.csv", lines(label=str))
    with pytest.raises(jaxmer.JaxmerError, match=r"u\.csv:2: unknown label.*'joy'"):
        score(export, unknown, tmp_path / "other")


@pytest.mark.slow
def test_the_default_model_is_scored_on_classes_labels_and_values(tmp_path):
    table = write_csv(tmp_path / "classes.csv", lines(emotion=str))
    found = score("small", table, tmp_path / "classes")
    assert found["results"]["model"]["accuracy"] > 0.8
    (song,) = jaxmer.predict(jaxmer.Song(lyrics=lines()[0]["text"]))
    first = model_rows(tmp_path / "classes")[0]
    assert float(first["p_joy"]) == pytest.approx(song["song"]["emotions"]["joy"], abs=1e-3)
    table.unlink()
    assert jaxmer.evaluate(tmp_path / "classes")["results"] == found["results"]

    marks = {name: lambda label, name=name: int(label == name) for name in LINES}
    found = score("small", write_csv(tmp_path / "m.csv", lines(**marks)), tmp_path / "labels")
    assert (found["data"]["target"], found["results"]["model"]["auc"] > 0.9) == (
        "multi_label",
        True,
    )

    rows = lines(valence={"joy": 8, "sadness": 2}.get, arousal={"joy": 7, "sadness": 3}.get)
    results = score("small", write_csv(tmp_path / "v.csv", rows), tmp_path / "values")["results"]
    pairs = [
        [float(r[c]) for r in model_rows(tmp_path / "values")]
        for c in ("valence", "predicted_valence")
    ]
    assert results["model"]["pearson_valence"] == pytest.approx(
        scipy.stats.pearsonr(*pairs).statistic
    )
    assert results["model"]["r2_valence"] < 0 < results["rescaled"]["r2_valence"]


@pytest.mark.slow
def test_an_audio_export_is_scored_on_class_folders_as_predict_hears_them(tmp_path):
    sounds.class_folders(tmp_path / "data")
    export = STORED / "2/audio-export"
    score(export, tmp_path / "data", tmp_path / "w")
    predicted = jaxmer.predict(tmp_path / "data", model=export, transcribe=False)
    np.testing.assert_allclose(
        sorted(float(row["p_high"]) for row in model_rows(tmp_path / "w")),
        sorted(song["song"]["emotions"]["high"] for song in predicted),
        atol=0.02,
    )


@pytest.mark.slow
def test_only_the_test_rows_of_a_song_that_the_split_cuts_are_scored(tmp_path):
    rows = [
        row | {"id": f"song {n // 2}", "split": ("train", "test")[n % 2]}
        for n, row in enumerate(lines(label={"joy": "positive", "sadness": "negative"}.get))
    ]
    export = STORED / "2/lyrics-export"
    score(export, write_csv(tmp_path / "t.csv", rows), tmp_path / "w")
    expected = jaxmer.load_model(export).predict(row["text"] for row in rows[1::2])
    found = [float(row["p_positive"]) for row in model_rows(tmp_path / "w")]
    assert found == pytest.approx([each["positive"] for each in expected], abs=1e-5)


def test_a_changed_score_is_announced_and_the_earlier_one_kept(tmp_path):
    rows = lines(label={"joy": "positive", "sadness": "negative"}.get)
    found = score(
        STORED / "2/lyrics-export", write_csv(tmp_path / "t.csv", rows[3:9]), tmp_path / "w"
    )
    assert "These scores differ" not in jaxmer.describe(found)
    found["results"]["majority"]["accuracy"] = 0.399
    (tmp_path / "w/metrics.json").write_text(json.dumps(found))
    assert "accuracy of majority, from 0.3990 to 0.5000" in jaxmer.describe(
        jaxmer.evaluate(tmp_path / "w")
    )
    (kept,) = (tmp_path / "w/evaluations").glob("earlier-*/metrics.json")
    assert json.loads(kept.read_text()) == found
