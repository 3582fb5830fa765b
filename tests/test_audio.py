"""The audio and fusion jobs, end to end."""

import json
import shutil

import numpy as np
import pytest
import sounds
from conftest import read_csv, write_csv
from sklearn import metrics as reference

import jaxmer
from jaxmer.readers import audio
from jaxmer.training.workdir import Workdir

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audio")
    changes = sounds.TINY_CNN | {"data.path": sounds.class_folders(folder / "songs")}
    return folder, jaxmer.train(jaxmer.load_config("configs/audio.py", changes), folder / "w")


def test_both_forms_are_scored_and_compared(trained):
    folder, metrics = trained
    assert list(metrics["results"]) == ["majority", "mfcc", "mfcc_vocals", "mixture", "vocals"]
    assert metrics["results"]["mixture"]["macro_f1"] == 1
    assert ("vocals", "mixture") in [(t["model"], t["baseline"]) for t in metrics["comparisons"]]
    rows = [row for row in read_csv(folder / "w/predictions.csv") if row["model"] == "vocals"]
    expected = reference.f1_score(
        *zip(*((r["label"], r["predicted"]) for r in rows), strict=True), average="macro"
    )
    assert metrics["results"]["vocals"]["macro_f1"] == pytest.approx(expected)
    assert "That vocals help" in (folder / "w/report.html").read_text()


def test_eval_on_other_data_leaves_the_runs_scores(trained, tmp_path, cli):
    workdir = shutil.copytree(trained[0] / "w", tmp_path / "moved")
    sounds.write(tmp_path / "new/low/x.wav", sounds.tone(300))
    before = (workdir / "metrics.json").read_bytes()
    status, out, _ = cli(
        "eval", f"--workdir={workdir}", "--stage=mixture", f"--config.data.path={tmp_path / 'new'}"
    )
    assert (status, "1 test clips" in out) == (0, True)
    assert (workdir / "metrics.json").read_bytes() == before


def test_an_export_predicts_as_the_run_did(trained, tmp_path):
    folder = trained[0]
    jaxmer.export(folder / "w", tmp_path / "model")
    row = next(row for row in read_csv(folder / "w/predictions.csv") if row["model"] == "mixture")
    song = folder / "songs" / f"{row['id'].removesuffix('/1')}.wav"
    expected = pytest.approx({name: float(row[f"p_{name}"]) for name in ("high", "low")}, abs=0.01)
    assert jaxmer.load_model(tmp_path / "model").predict([audio.open_sound(song).mono(12_000)]) == [
        expected
    ]
    (record,) = jaxmer.predict(song, model=tmp_path / "model")
    assert (record["song"]["emotions"], record["song"]["valence"]) == (expected, None)


def test_fusion_has_the_audio_jobs_folds_and_network(trained, tmp_path):
    changes = sounds.TINY_CNN | {"data.path": trained[0] / "songs", "data.modalities": "audio"}
    jaxmer.train(jaxmer.load_config("configs/fusion.py", changes), tmp_path)
    assert (
        Workdir(tmp_path).best("mixture").history
        == Workdir(trained[0] / "w").best("mixture").history
    )


def test_fusion_learns_from_each_modality_and_predicts_with_any_missing(tmp_path):
    rows = []
    for n in range(40):
        label, words, played, hertz = [
            ("up", "happy sunshine and laughter", "C F G", 3_000),
            ("down", "crying alone in sorrow", "Am Dm Em", 300),
        ][n % 2]
        sounds.write(tmp_path / f"{n}.wav", sounds.tone(hertz + n))
        (tmp_path / f"{n}.txt").write_text(f"{words} {n}\n")
        (tmp_path / f"{n}.cho").write_text(f"{played}\n")
        files = {"audio": f"{n}.wav", "lyrics": f"{n}.txt", "sheet": f"{n}.cho"}
        files |= {list(files)[n % 3]: ""} if n % 5 == 0 else {}
        rows.append({"id": n, **files, "label": label, "artist": f"band {n // 2}"})
    changes = {"data.path": write_csv(tmp_path / "songs.csv", rows), "lyrics.epochs": 8}
    metrics = jaxmer.train(
        jaxmer.load_config("configs/fusion.py", sounds.TINY_CNN | changes), tmp_path / "w"
    )
    assert len(metrics["results"]) == 8
    assert metrics["results"]["chords+lyrics+audio"]["macro_f1"] == 1
    assert all(
        metrics["results"][name]["accuracy"] >= 0.75 for name in ("chords", "lyrics", "audio")
    )
    assert jaxmer.evaluate(tmp_path / "w")["results"] == metrics["results"]
    assert list(jaxmer.evaluate(tmp_path / "w", stage="lyrics")["results"]) == [
        "majority",
        "lyrics",
    ]

    jaxmer.export(tmp_path / "w", tmp_path / "model")
    tested = [row for row in read_csv(tmp_path / "w/predictions.csv") if int(row["id"][:-2]) % 5]
    for name, suffixes in {
        "chords": ["cho"],
        "lyrics": ["txt"],
        "chords+lyrics+audio": ["cho", "txt", "wav"],
    }.items():
        row = next(row for row in tested if row["model"] == name)
        (record,) = jaxmer.predict(
            [tmp_path / f"{row['id'][:-2]}.{s}" for s in suffixes], model=tmp_path / "model"
        )
        assert record["used"] == name.split("+")
        assert record["song"]["emotions"]["up"] == pytest.approx(float(row["p_up"]), abs=0.01)
    assert json.loads((tmp_path / "model/model.json").read_text())["format"] == 2


def test_the_published_weights_load(corpus):
    from jaxmer.experiments import audio as experiment

    corpus("compact_cnn")
    blocks = experiment.published_weights(jaxmer.load_config("configs/audio.py:pretrained").model)
    assert [np.shape(block["kernel"]) for block in blocks.values()] == [(3, 3, 1, 32)] + [
        (3, 3, 32, 32)
    ] * 4
