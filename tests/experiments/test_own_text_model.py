"""examples/own_text_model.py, copied out of the checkout and run as its header says."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests import ROOT

QUICK = ["--config.vectors.dim=8", "--config.vectors.passes=0", "--config.train.buckets=1"]


@pytest.mark.slow
def test_it_trains_resumes_evaluates_compares_and_exports_from_another_folder(tmp_path):
    shutil.copy(ROOT / "examples/own_text_model.py", tmp_path)
    (tmp_path / "song.txt").write_text("Every boat has gone to sleep\nAnd I am waiting here\n")

    def run(*commands, cache="cache"):
        """Runs commands in one new process, which has imported nothing of the example."""
        program = f"from jaxmer.main import main\nraise SystemExit(max(map(main, {commands!r})))"
        env = os.environ | {"PYTHONPATH": str(ROOT), "JAXMER_CACHE": str(tmp_path / cache)}
        command = [sys.executable, "-c", program]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    train = ["--config=own_text_model.py", "--workdir=w", *QUICK]
    done = run([*train, "--config.train.epochs=1"], [*train, "--config.train.epochs=2"])
    assert done.returncode == 0, done.stderr
    stored = json.loads((tmp_path / "w/metrics.json").read_text())
    first, second = (entry["step"] for entry in stored["stages"]["text_cnn"]["history"])
    assert f"training from step {first} to {second}" in done.stderr

    done = run(["eval", "--workdir=w"], ["compare", "w"], ["export", "--workdir=w", "--out=e"])
    assert done.returncode == 0, done.stderr
    assert "fastText (own text) + CNN" in done.stdout
    assert json.loads((tmp_path / "w/metrics.json").read_text())["results"] == stored["results"]

    predict = ["predict", "song.txt", "--model=e", "--json"]
    done = run(
        predict, ["eval", "--workdir=w"], [*predict, "--import=own_text_model.py"], cache="stranger"
    )
    assert done.stderr.count("add --import=own_text_model.py") == 2
    assert sum(json.loads(done.stdout)["song"]["emotions"].values()) == pytest.approx(1, abs=1e-4)
