"""Workdirs and exports of every released format still open, and give what they gave."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import read_csv

import jaxmer

STORED = Path(__file__).parent / "stored"
FORMATS = sorted(path.name for path in STORED.iterdir())


@pytest.mark.parametrize("version", FORMATS)
@pytest.mark.parametrize("job", ["joint", "lyrics"])
def test_a_workdir_evaluates_as_it_did(tmp_path, version, job):
    stored = STORED / version / job
    found = jaxmer.evaluate(shutil.copytree(stored, tmp_path / "w"))["results"]
    for model, result in json.loads((stored / "metrics.json").read_text())["results"].items():
        assert found[model]["confusion"] == result["confusion"]
    assert jaxmer.compare([stored]).rows[-1][1] == list(found)[-1]


@pytest.mark.parametrize("version", FORMATS)
def test_exports_load(version):
    folder = STORED / version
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
