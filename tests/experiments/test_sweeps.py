import json

import numpy as np
import pytest

import jaxmer
from jaxmer.experiments import sweeps


def test_shards_share_out_the_grid_and_more_values_keep_the_names(tmp_path, cli):
    def listed(*args):
        flags = ["--config=configs/lyrics.py", f"--workdir={tmp_path}", "--list"]
        return cli("sweep", *flags, '--grid=models="gru,lstm",bert', *args)[1].splitlines()

    whole = listed("--grid=seed=0,1")
    parts = [line for i in (1, 2, 3) for line in listed("--grid=seed=0,1", f"--shard={i}/3")]
    assert len(set(whole)) == 4
    assert sorted(parts) == sorted(whole)
    assert set(whole) < set(listed("--grid=seed=2,1,0"))
    assert f"{tmp_path}/models=bert-seed=1: to do" in whole


def test_values_that_differ_never_share_a_workdir(tmp_path):
    grid = {"data.path": ["a/b", "a_b", "a b", "../b"], "train.learning_rate": [1, 1.0]}
    trials = sweeps.plan(jaxmer.load_config("configs/lyrics.py"), grid, tmp_path)
    assert [trial.config.data.path for trial in trials] == grid["data.path"]
    assert len({trial.workdir.name for trial in trials}) == 4
    assert {str(trial.workdir.parent) for trial in trials} == {str(tmp_path)}


@pytest.mark.slow
def test_a_sweep_goes_on_past_a_failure_resumes_and_ranks_by_validation(tmp_path, cli):
    folder = tmp_path / "sweep"
    flags = [
        *("sweep", "--config=configs/lyrics.py", f"--workdir={folder}", "--grid=seed=0,1"),
        *("--config.models=average", "--config.vectors.dim=8", "--config.train.epochs=2"),
        "--grid=train.learning_rate=1e-5,-1,0.05",
    ]
    status, _, err = cli(*flags, "--shard=1/2")
    assert (status, err.count("error:"), len(list(folder.glob("*/metrics.json")))) == (1, 1, 2)
    before = {file: file.stat().st_mtime_ns for file in folder.glob("*/metrics.json")}
    assert "4 of the sweep's 6 runs are finished" in cli(*flags)[2]
    assert {file: file.stat().st_mtime_ns for file in before} == before

    def mean(rate, score):
        files = folder.glob(f"*rate={rate}/metrics.json")
        return 100 * np.mean([score(json.loads(file.read_text())) for file in files])

    validation = {r: mean(r, lambda m: m["validation"]["average"]) for r in ("1e-05", "0.05")}
    test = {r: mean(r, lambda m: m["results"]["average"]["macro_f1"]) for r in validation}
    worse, better = sorted(validation, key=validation.get)
    table = jaxmer.compare(folder, against=f"train.learning_rate={worse}:average")
    assert [row[1] for row in table.rows].count("majority") == 1
    first, second = (
        dict(zip(table.header, r, strict=True)) for r in table.rows if r[1] == "average"
    )
    assert (first["Run"], first["Seeds"]) == (f"train.learning_rate={better} (demonstration)", "2")
    assert float(first["Validation Macro-F1"]) == pytest.approx(validation[better], abs=0.051)
    assert float(first["Macro-F1 gain"]) == pytest.approx(test[better] - test[worse], abs=0.051)
    assert second["Macro-F1 gain"] == ""
