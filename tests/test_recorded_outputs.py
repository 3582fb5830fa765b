"""Each job, trained anew on small inputs, and `predict` give the outputs that are on record.

These guard a refactoring: other tests check that the values are right. After a change that is
meant to move them, run this file with JAXMER_RECORD=1, and read the difference.
"""

import json
import os
import re

import flax.traverse_util
import numpy as np
import pytest

import jaxmer
from benchmarks import tiny_jobs
from jaxmer.datasets.starter import SONGBOOK
from tests import TESTS, sounds
from tests.conftest import read_csv, write_csv

RECORDED, SONG = TESTS / "recorded", TESTS / "stored/2/song"
EXAMPLE = [TESTS.parent / "examples" / f"open-water.{suffix}" for suffix in ("opus", "lrc")]
WORDS = "sun rain night road fire water heart stone light dance cry home gone star wind".split()

SHORT = {"train.epochs": 2}
RATED, CURVES = {"data.path": "rated.csv"}, {"data.path": "clips", "data.labels": "curves.csv"}
JOBS = {
    "joint": ("joint.py", {}),
    "lyrics": ("lyrics.py:bilstm,average,gru", SHORT | {"data.path": "lines.csv"}),
    "lyrics-multi-label": ("lyrics.py:average,multi_label", SHORT | {"data.path": "tagged.csv"}),
    "lyrics-encoder": (
        "lyrics.py:contextual,passages,finetune",
        SHORT | {"data.path": "words.csv", "data.target": "valence_arousal"},
    ),
    "audio": ("audio.py", {"data.folds": 2}),
    "audio-probe": ("audio.py:musicnn,valence_arousal", RATED | {"model.weights": "MSD"}),
    "audio-over-time": ("audio.py:over_time", CURVES | {"data.lag_seconds": 0.0}),
    "fusion": ("fusion.py", {}),
    "fusion-ratings": ("fusion.py:valence_arousal,passages", RATED),
    "separation": ("separation.py", {}),
}
SCORED = {
    "score-lyrics": {"data.path": "words.csv", "data.target": "valence_arousal"},
    "score-songs": {"data.path": "songs.csv"},
}


def check(name, found):
    file = RECORDED / f"{name}.json"
    flat = {
        key: round(value, 4) if isinstance(value, float) else value
        for key, value in flax.traverse_util.flatten_dict(found, sep=" ").items()
    }
    if os.environ.get("JAXMER_RECORD"):
        file.write_text(json.dumps(flat, indent=0) + "\n", encoding="utf-8")
    expected = json.loads(file.read_text(encoding="utf-8"))
    assert {key: flat.get(key) for key in expected} == pytest.approx(expected, abs=5e-3)


def predictions(workdir, per_model=12):
    """Some of each model's test predictions, and how many it has."""
    by_model = {}
    for row in read_csv(workdir / "predictions.csv"):
        outputs = {k: float(v) for k, v in row.items() if re.match("p_|predicted_", k)}
        by_model.setdefault(row["model"], []).append({"id": row["id"], **outputs})
    return {
        model: {"rows": len(rows)}
        | {str(n): rows[n] for n in range(0, len(rows), -(-len(rows) // per_model))}
        for model, rows in by_model.items()
    }


def scores(song):
    """A song's scores, and those of its first lines."""
    lines = {str(n): line for n, line in enumerate(song["timeline"][:3])}
    for line in lines.values():
        line |= {name: " ".join(line[name]) for name in ("chords", "written_chords")}
    used = {"used": " ".join(song["used"]), "lines": len(song["timeline"])}
    return {"status": song["status"], "song": song["song"], **used, **lines}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A folder of tiny data for every job, and the settings that make each job tiny."""
    folder, rng = tmp_path_factory.mktemp("recorded"), np.random.default_rng(1)
    tiny = tiny_jobs.prepare(folder)
    songs, rated, words, tagged, curves = read_csv(folder / "songs.csv"), [], [], [], []
    for song in songs:
        sign, name = 1 if song["label"] == "glad" else -1, song["id"]
        values = dict(zip(("valence", "arousal"), rng.normal(0.4 * sign, 0.1, 2), strict=True))
        line = {"id": name, "artist": song["artist"]}
        line["text"] = " ".join([*rng.choice(WORDS, 6), "happy" if sign > 0 else "sorrow"])
        rated.append({key: value for key, value in song.items() if key != "label"} | values)
        words.append(line | values)
        tagged.append(line | {"label": "joy|trust" if sign > 0 else "sadness"})
        sounds.write(folder / f"clips/{name}.wav", sounds.tone(rng.uniform(300, 3_000), 1.5))
        curves += [{"id": name, "time": at / 4} | values for at in range(6)]
        song["label"] = "happy" if sign > 0 else "sad"
    tables = {"songs": songs, "rated": rated, "words": words, "tagged": tagged, "curves": curves}
    lines = read_csv(SONGBOOK / "lines.csv")
    titles = list(dict.fromkeys(line["song"] for line in lines))[:12]
    tables["lines"] = [
        {"song": line["song"], "text": line["text"], "label": ("calm", "wild")[number % 2]}
        for number, title in enumerate(titles)
        for line in lines
        if line["song"] == title
    ]
    for name, rows in tables.items():
        write_csv(folder / f"{name}.csv", rows)
    return folder, tiny


@pytest.mark.slow
@pytest.mark.parametrize("name", JOBS)
def test_a_job_and_its_export(name, data, corpus, tiny_bert, tmp_path, monkeypatch):
    (folder, tiny), (config, changes) = data, JOBS[name]
    monkeypatch.chdir(folder)
    if "musicnn" in config:
        corpus("musicnn")
    encoders = {
        "lyrics-encoder": {"encoder.small": tiny_bert, "encoder.large": tiny_bert},
        "fusion-ratings": {"lyrics.encoder": tiny_bert},
    }
    changes = tiny[config.partition(".")[0]] | changes | encoders.get(name, {})
    metrics = jaxmer.train(jaxmer.load_config(f"configs/{config}", changes), tmp_path / "w")
    if name == "separation":
        check(name, {row: each["vocals_sdr"] / 10 for row, each in metrics["results"].items()})
        return
    jaxmer.export(tmp_path / "w", tmp_path / "model")
    (song,) = jaxmer.predict(SONG, model=tmp_path / "model", transcribe=False)
    check(name, {"test": predictions(tmp_path / "w"), "export": scores(song)})


@pytest.mark.slow
@pytest.mark.parametrize("name", SCORED)
def test_scoring_a_finished_model(name, data, tmp_path, monkeypatch):
    monkeypatch.chdir(data[0])
    jaxmer.evaluate(tmp_path, model="small", overrides=SCORED[name])
    check(name, predictions(tmp_path))


@pytest.mark.parametrize("model", ["small", "open"])
def test_predict(model):
    inputs = {
        "song": EXAMPLE,
        "recording": EXAMPLE[0],
        "sheet": min((SONGBOOK / "sheets").iterdir()),
        "words": jaxmer.Song(lyrics="I miss you and I cry\nWe laugh and dance all day"),
        "foreign": jaxmer.Song(lyrics="La lluvia cae sobre los tejados vacíos de mi pueblo"),
    }
    found = {
        name: scores(*jaxmer.predict(paths, model=model, transcribe=False))
        for name, paths in inputs.items()
    }
    (embedded,) = jaxmer.embed(EXAMPLE, model=model)
    vector = {str(n): float(value) for n, value in enumerate(embedded["embedding"][::20])}
    check(f"predict-{model}", found | {"space": str(embedded["space"]), "vector": vector})
