"""What release 0.2.0's audio, fusion and separation jobs stored opens whole, and scores the same.

The samples have what those of `tests/stored/1` lack: the paper's flat head on separated vocals,
all three modalities, and a Wave-U-Net on samples with its second stage.
"""

import json
import shutil

import numpy as np
import pytest
import soundfile

import jaxmer
from jaxmer import settings
from tests import TESTS, sounds
from tests.conftest import read_csv

pytestmark = pytest.mark.slow

STORED = TESTS / "stored/audio_jobs/0.2.0"
SONG = TESTS / "stored/2/song"
EXPECTED = json.loads((STORED / "predictions.json").read_text())


def probabilities(folder):
    return {
        (row["model"], row["id"], name): float(value)
        for row in read_csv(folder / "predictions.csv")
        for name, value in row.items()
        if name.startswith("p_")
    }


@pytest.mark.parametrize("job", ["audio", "fusion"])
def test_a_workdir_and_its_exports_predict_as_they_did(tmp_path, job):
    workdir = shutil.copytree(STORED / job, tmp_path / "w")
    jaxmer.evaluate(workdir)
    found = {key: value for key, value in probabilities(workdir).items() if key[0] != "tfidf"}
    assert found == pytest.approx(probabilities(STORED / job), abs=1e-4)
    jaxmer.export(workdir, tmp_path / "model")
    for model in (STORED / f"{job}-export", tmp_path / "model"):
        (found,) = jaxmer.predict(SONG, model=model)
        assert found["song"]["emotions"] == pytest.approx(EXPECTED[job], abs=1e-3)


def test_an_audio_run_goes_on_from_its_checkpoint(tmp_path):
    rng = np.random.default_rng(0)
    for number, artist in enumerate("abcdefghij"):  # The recordings that the sample learned from.
        label, hertz = [("low", 300), ("high", 3_000)][number % 2]
        samples = sounds.tone(hertz * rng.uniform(0.9, 1.1), 0.4) + rng.normal(0, 0.01, 6_400)
        sounds.write(tmp_path / "songs" / label / f"band {artist} - {label}.wav", samples)
    stored = settings.flatten(json.loads((STORED / "audio/config.json").read_text())["config"])
    changes = stored | {"data.path": tmp_path / "songs", "train.epochs": 6}
    workdir = shutil.copytree(STORED / "audio", tmp_path / "w")
    found = jaxmer.train(jaxmer.load_config("configs/audio.py", changes), workdir)["stages"]
    before = json.loads((STORED / "audio/metrics.json").read_text())["stages"]
    *earlier, last = found["vocals"]["history"]
    assert (earlier, last["step"]) == (before["vocals"]["history"], 9)
    assert last["train/loss"] < earlier[0]["train/loss"] / 3  # It did not start afresh.


def test_a_loaded_audio_model_predicts_as_it_did():
    (found,) = jaxmer.load_model(STORED / "audio-export").predict([sounds.tone(1_000, 0.6, 12_000)])
    assert found == pytest.approx(EXPECTED["clip"], rel=1e-2)


def test_a_separator_scores_and_separates_as_it_did(tmp_path):
    before = json.loads((STORED / "separation/metrics.json").read_text())
    found = jaxmer.evaluate(shutil.copytree(STORED / "separation", tmp_path / "w"))
    assert found["stages"] == before["stages"]
    for name, scores in before["results"].items():
        assert found["results"][name] == {k: pytest.approx(v, abs=0.01) for k, v in scores.items()}
    (folder,) = jaxmer.separate(SONG, tmp_path / "stems", model=STORED / "separation-export")
    voice, _ = soundfile.read(folder / "vocals.wav")
    assert voice[::500] == pytest.approx(EXPECTED["separation"], abs=1e-3)
