"""The audio and fusion jobs, end to end."""

import html
import json
import re
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
from sklearn import metrics as reference

import jaxmer
from jaxmer import zoo  # noqa: F401
from jaxmer.models import registry
from jaxmer.readers import audio
from jaxmer.training.workdir import Workdir
from jaxmer.zoo.musicnn import read_variables
from tests import ROOT, TESTS, sounds
from tests.conftest import read_csv, write_csv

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
    page = html.unescape((folder / "w/report.html").read_text())
    assert re.search(r'separated vocals" (and|than for) "[^"]*, mixture"', page)
    assert "Best on validation" in page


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
    assert list(metrics["results"])[:3] == ["majority", "tfidf", "chords"]
    assert len(metrics["results"]) == 9
    assert metrics["results"]["chords+lyrics+audio"]["macro_f1"] == 1
    assert all(
        metrics["results"][name]["accuracy"] >= 0.75
        for name in ("tfidf", "chords", "lyrics", "audio")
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


def rated_tones(folder, *, lag=0.0):
    """Tones that glide. Valence is their pitch, and arousal their level of noise, `lag` s before."""
    rng, times, clips, frames = np.random.default_rng(0), np.arange(64_000) / 16_000, [], []
    for n in range(20):
        pitch, noise = rng.uniform(-0.5, 0.5, (2, 1)) + 0.4 * np.sin(
            1.5 * times + rng.uniform(0, 7, (2, 1))
        )
        phase = 2 * np.pi * np.cumsum(1_000 * 2**pitch) / 16_000
        hiss = rng.normal(0, 0.01, len(times)) * 10**noise
        sounds.write(folder / f"{n}.wav", 0.3 * np.sin(phase) + hiss)
        clips.append({"id": n, "valence": 5 + 4 * pitch.mean(), "arousal": 5 + 4 * noise.mean()})
        frames += [
            {"id": n, "time": times[at] + lag, "valence": pitch[at], "arousal": noise[at]}
            for at in range(0, len(times), 4_000)
        ]
    return clips, frames


def test_ratings_over_time_are_followed_after_the_raters_lag(tmp_path):
    table = write_csv(tmp_path / "curves.csv", rated_tones(tmp_path / "songs", lag=1.5)[1])
    changes = sounds.TINY_CNN | {"data.path": tmp_path / "songs", "data.labels": table}
    changes |= {"data.lag_seconds": 1.5, "model.hop_seconds": 0.25, "model.smoothing_seconds": 0.2}
    changes |= {"train.epochs": 40, "train.validate_every": 20, "model.masks": 0.0}
    config = jaxmer.load_config("configs/audio.py:over_time,mixture_only", changes)
    results = jaxmer.train(config, tmp_path / "w")["results"]
    assert list(results) == ["mean", "mfcc", "mixture"]
    assert results["mixture"]["pearson_within"] > 0.7 > results["mean"]["pearson_within"]
    rows = [row for row in read_csv(tmp_path / "w/predictions.csv") if row["model"] == "mixture"]
    rated, found = ([float(row[name]) for row in rows] for name in ("valence", "predicted_valence"))
    assert results["mixture"]["r2_valence"] == pytest.approx(reference.r2_score(rated, found))

    jaxmer.export(tmp_path / "w", tmp_path / "model")
    song = audio.open_sound(tmp_path / f"songs/{rows[0]['id'].removesuffix('/1')}.wav")
    curve = jaxmer.load_model(tmp_path / "model").predict_over_time(song.mono(16_000), 16_000, 0.25)
    assert curve["valence"] == pytest.approx(found[:16], abs=0.02)


def test_fusion_pools_ratings_from_frozen_encoders(tmp_path, corpus, tiny_bert):
    corpus("musicnn")
    clips = rated_tones(tmp_path)[0]
    for clip in clips:
        words = "you and the sun" if clip["valence"] > 5 else "the rain and the cold"
        (tmp_path / f"{clip['id']}.txt").write_text(f"{words} {'abcdefghijklmnopqrst'[clip['id']]}")
        (tmp_path / f"{clip['id']}.cho").write_text("C F G" if clip["valence"] > 5 else "Am Dm Em")
        clip |= {
            k: f"{clip['id']}.{s}"
            for k, s in [("audio", "wav"), ("lyrics", "txt"), ("sheet", "cho")]
        }
    changes = {"data.path": write_csv(tmp_path / "songs.csv", clips), "model.weights": "MSD"}
    changes |= {"data.forms": "mixture,vocals"}
    presets = "configs/fusion.py:valence_arousal,musicnn,passages"
    config = jaxmer.load_config(presets, changes | {"lyrics.encoder": str(tiny_bert)})
    results = jaxmer.train(config, tmp_path / "w")["results"]
    assert results["chords+lyrics+audio+vocals"]["rmse"] < 0.6 * results["mean"]["rmse"]

    jaxmer.export(tmp_path / "w", tmp_path / "model")
    row = read_csv(tmp_path / "w/predictions.csv")[-1]
    files = [tmp_path / f"{row['id'][:-2]}.{suffix}" for suffix in ("cho", "txt", "wav")]
    (record,) = jaxmer.predict(files, model=tmp_path / "model")
    for name in ("valence", "arousal"):
        assert record["song"][name] == pytest.approx(float(row[f"predicted_{name}"]), abs=0.02)


def test_fine_tuning_moves_musicnns_weights_and_keeps_its_statistics(trained, tmp_path, corpus):
    published = read_variables(corpus("musicnn"), "MSD")
    changes = {"data.path": trained[0] / "songs", "train.batch_size": 2, "train.epochs": 1}
    config = jaxmer.load_config("configs/audio.py:finetune,mixture_only", changes)
    assert jaxmer.train(config, tmp_path)["results"]["mixture"]["macro_f1"] == 1
    kept = Workdir(tmp_path).best("mixture").variables
    moved = {
        name: max(
            np.abs(a - b).max() / (1 + np.abs(b).max())
            for a, b in zip(
                *map(jax.tree.leaves, (kept[name]["encoder"], published[name])), strict=True
            )
        )
        for name in published
    }
    assert moved["batch_stats"] < 1e-6 < moved["params"] < 1e-3


def test_a_loaded_model_is_a_pure_function_and_refuses_wrong_input():
    model = jaxmer.load_model(TESTS / "stored/2/audio-export")
    clip = sounds.tone(900, 1.0, model.rate) + np.random.default_rng(0).normal(0, 0.1, model.rate)
    inputs = model.encode(clip)
    logits = jax.jit(jax.vmap(model.apply, (None, 0)))(model.variables, inputs)
    (found,) = model.predict(clip)
    assert list(found.values()) == pytest.approx(jax.nn.softmax(logits.mean(0)).tolist(), abs=1e-4)
    gradient = jax.jit(jax.grad(lambda v: model.apply(v, inputs)[:, 0].sum()))(model.variables)
    assert gradient["params"]["Dense_0"]["bias"].tolist() == [len(inputs), 0]
    assert model.predict([np.stack([clip, clip], 1)]) == [pytest.approx(found, abs=1e-4)]

    for clips in ("song.mp3", [None], [[]], [clip * np.nan], 3, np.zeros((2, 2, 2, 2))):
        with pytest.raises(jaxmer.JaxmerError):
            model.predict(clips)
    for arguments in [(model.variables, x) for x in (clip, "x", inputs.astype(int))] + [
        ({}, inputs)
    ]:
        with pytest.raises(jaxmer.JaxmerError, match="apply takes"):
            model.apply(*arguments)


def test_an_own_model_works_from_another_folder(trained, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples/own_audio_model.py", tmp_path)
    train = ["--config=own_audio_model.py", "--workdir=w", f"--config.data.path={trained[0]}/songs"]
    train += ["--config.model.seconds=0.3", "--config.train.batch_size=4"]
    assert cli(*train, "--config.train.epochs=4")[0] == 0
    assert cli(*train, "--config.train.epochs=8")[0] == 0
    assert [entry["step"] for entry in Workdir("w").best("mixture").history] == [14, 28]
    assert "Spectrogram CNN" in cli("eval", "--workdir=w")[1]
    compared = cli("compare", "w", trained[0] / "w")[1]
    assert sum(" mixture " in line for line in compared.splitlines()) == 2
    assert cli("export", "--workdir=w", "--out=model")[0] == 0

    song = sounds.write(
        tmp_path / "song.wav", sounds.tone(3_000) + np.random.default_rng(0).normal(0, 0.01, 9_600)
    )
    predict = [sys.executable, "-m", "jaxmer.main", "predict", song, "--model=model", "--json"]
    refused = subprocess.run(predict, capture_output=True, text=True)
    assert (refused.returncode, "--import=own_audio_model.py" in refused.stderr) == (1, True)
    done = subprocess.run(
        [*predict, "--import=own_audio_model.py"], capture_output=True, check=True
    )
    assert json.loads(done.stdout)["song"]["emotions"]["high"] > 0.5


def test_the_published_weights_load(corpus):
    corpus("compact_cnn")
    setup = registry.Setup("ab", jaxmer.load_config("configs/audio.py:pretrained").model)
    blocks = registry.get("cnn", "audio").first_weights(setup)["params"]["pretrained"]
    shapes = [np.shape(block["kernel"]) for block in blocks.values()]
    assert shapes == [(3, 3, 1, 32), *[(3, 3, 32, 32)] * 4]
