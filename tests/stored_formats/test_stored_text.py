"""What release 0.2.0 stored for the lyrics and joint jobs still evaluates, resumes and predicts."""

import json
import shutil

import pytest

import jaxmer
from jaxmer.training.workdir import Workdir
from tests import STORED
from tests.conftest import read_csv

MORE = STORED / "2/lyrics-more"


def test_a_run_of_values_keeps_its_scores_and_their_intervals(tmp_path):
    found = jaxmer.evaluate(shutil.copytree(MORE / "values", tmp_path / "w"))["results"]
    for model, result in json.loads((MORE / "values/metrics.json").read_text())["results"].items():
        for score, value in result.items():
            assert found[model][score] == pytest.approx(value, abs=1e-5)


def test_an_export_of_values_predicts_on_the_labels_own_scale():
    texts = {
        s["id"]: s["text"] for s in json.loads((MORE / "values/data.json").read_text())["segments"]
    }
    row = read_csv(MORE / "values/predictions.csv")[-1]
    (found,) = jaxmer.load_model(MORE / "values-export").predict([texts[row["id"]]])
    assert found == pytest.approx({n: float(row[f"predicted_{n}"]) for n in found}, abs=1e-5)


@pytest.mark.slow
def test_a_run_resumes_with_adams_moments_to_the_losses_that_the_release_reached(tmp_path):
    workdir = shutil.copytree(STORED / "2/lyrics", tmp_path / "w")
    config = Workdir(workdir).config()
    config.data.path, config.train.epochs = str(STORED / "1/lines.csv"), 4
    found = jaxmer.train(config, workdir)["stages"]["gru"]["history"]
    expected = json.loads((MORE / "resumed-history.json").read_text())
    assert [entry["validation/loss"] for entry in found] == pytest.approx(
        [entry["validation/loss"] for entry in expected], abs=2e-6
    )
