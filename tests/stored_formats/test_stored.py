"""Workdirs and exports of every released format still open, and give what they gave."""

import json
import shutil

import numpy as np
import pytest
import soundfile

import jaxmer
from tests import STORED
from tests.conftest import read_csv

WORKDIRS = sorted(str(path.parent.relative_to(STORED)) for path in STORED.glob("*/*/config.json"))


@pytest.mark.parametrize("name", WORKDIRS)
def test_a_workdir_evaluates_as_it_did(tmp_path, name):
    stored = STORED / name
    found = jaxmer.evaluate(shutil.copytree(stored, tmp_path / "w"))["results"]
    before = json.loads((stored / "metrics.json").read_text())["results"]
    for model, result in before.items():
        if "confusion" in result:
            assert found[model]["confusion"] == result["confusion"]
        else:
            score = next(each for each in ("vocals_sdr", "r2", "auc") if each in result)
            assert found[model][score] == pytest.approx(result[score], abs=0.01)
    if not name.endswith("separation"):
        assert {row[1] for row in jaxmer.compare(stored).rows} == set(before)


@pytest.mark.parametrize("job", ["joint", "lyrics", "audio", "fusion"])
def test_exports_of_format_2_predict_as_they_did(job):
    expected = json.loads((STORED / "2/predictions.json").read_text())[job]
    (found,) = jaxmer.predict(STORED / "2/song", model=STORED / f"2/{job}-export")
    assert found["song"]["emotions"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("job", ["joint", "lyrics", "multi-label", "audio", "probe", "fusion"])
def test_exports_of_format_3_predict_as_they_did(tmp_path, job):
    expected = json.loads((STORED / "3/predictions.json").read_text())[job]
    models = [STORED / f"3/{job}-export"]
    if job != "probe":  # Its workdir holds no encoder, so exporting it needs musicnn's weights.
        jaxmer.export(shutil.copytree(STORED / "3" / job, tmp_path / "w"), tmp_path / "again")
        models.append(tmp_path / "again")
    for model in models:
        (found,) = jaxmer.predict(STORED / "2/song", model=model, transcribe=False)
        for name in ("emotions", "valence", "arousal"):
            assert found["song"][name] == pytest.approx(expected[name], abs=1e-3)


@pytest.mark.parametrize("version", ["2", "3"])
def test_a_separator_separates_as_it_did(tmp_path, version):
    model = STORED / version / "separation-export"
    (folder,) = jaxmer.separate(STORED / "2/song", tmp_path, model=model)
    expected = json.loads((STORED / version / "predictions.json").read_text())["separation"]
    assert soundfile.read(folder / "vocals.wav")[0][::1_000] == pytest.approx(expected, abs=1e-4)


def test_exports_of_format_1_load():
    folder = STORED / "1"
    token, *values = (folder / "joint-export/joint.vec").read_text().splitlines()[1].split()
    np.testing.assert_array_equal(
        jaxmer.load_vectors(folder / "joint-export")[token], np.float32(values)
    )

    segments = json.loads((folder / "lyrics/data.json").read_text())["segments"]
    row = read_csv(folder / "lyrics/predictions.csv")[-1]
    (found,) = jaxmer.load_model(folder / "lyrics-export").predict(
        [s["text"] for s in segments if s["id"] == row["id"]]
    )
    assert found == pytest.approx({name: float(row[f"p_{name}"]) for name in found}, abs=1e-5)
    (song,) = jaxmer.predict(STORED / "2/song", model=folder / "lyrics-export")
    assert song["song"]["emotions"].keys() == found.keys()
    with pytest.raises(jaxmer.JaxmerError, match="vectors with no classifier"):
        jaxmer.predict(STORED / "2/song", model=folder / "joint-export")


def test_a_text_export_that_rebuild_wrote_keeps_its_calibration_and_word_counts(tmp_path):
    folder = shutil.copytree(STORED / "2/lyrics-export", tmp_path / "export")
    record, text = json.loads((folder / "model.json").read_text()), "night water " * 13
    logits = jaxmer.load_model(folder).logits([text.strip()])[0]
    bias, counted = np.arange(len(logits)) / 2, -np.arange(len(logits))
    record |= {"calibration": {"song": [2, *bias]}, "counts": True, "segment_words": 64}
    (folder / "model.json").write_text(json.dumps(record))
    counts = {"words": {"night": [1, *counted.tolist()]}, "bias": [0] * len(logits)}
    (folder / "counts.json").write_text(json.dumps(counts))
    (song,) = jaxmer.predict(jaxmer.Song(lyrics=text), model=folder)
    expected = np.exp(2 * (logits + counted) + bias)
    assert list(song["song"]["emotions"].values()) == pytest.approx(
        expected / expected.sum(), abs=1e-4
    )
