import shutil
import subprocess

import numpy as np
import pytest

import jaxmer
from jaxmer import provenance, storage
from jaxmer.datasets import corpora
from jaxmer.experiments import learners
from jaxmer.experiments.learners.baselines import Majority
from jaxmer.features import encoders, hub, transcription

NONE = {"commit": None, "dirty": None}


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_only_a_checkout_of_jaxmer_has_a_commit_and_only_its_code_makes_it_dirty(tmp_path):
    def git(*words):
        who = ["-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *who, *words], cwd=tmp_path, text=True).strip()

    project = tmp_path / "pyproject.toml"
    project.write_text('[project]\nname = "jaxmer"')
    assert provenance.git_state(tmp_path) == NONE  # An unpacked source archive.
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "First")
    (tmp_path / "table.tex").touch()
    assert provenance.git_state(tmp_path) == {"commit": git("log", "--format=%H"), "dirty": False}

    (tmp_path / "jaxmer").mkdir()
    (tmp_path / "jaxmer/new.py").touch()
    assert provenance.git_state(tmp_path)["dirty"]
    shutil.rmtree(tmp_path / "jaxmer")
    project.write_text('[project]\nname = "jaxmer"\n# Edited.')
    assert provenance.git_state(tmp_path)["dirty"]

    (tmp_path / "vendored").mkdir()
    shutil.copy(project, tmp_path / "vendored")
    project.write_text('[project]\nname = "thesis"')
    assert provenance.git_state(tmp_path / "vendored") == provenance.git_state(tmp_path) == NONE


def test_models_are_cited_once_without_being_loaded(tmp_path):
    with provenance.recording() as used:
        for name in (encoders.BUILT_IN, "hf://someone/model@v1", str(tmp_path)):
            encoders.TextEncoder(name)
        for size in ("tiny", "base"):
            transcription.Transcriber(f"openai/whisper-{size}")
    provenance.use("musicnn")
    found = {each["name"]: each["citation"] for each in corpora.credits([], used)}
    assert list(found) == [
        "openai/whisper-base, openai/whisper-tiny",
        "sentence-transformers/all-MiniLM-L6-v2",
        "someone/model@v1",
    ]
    assert "model card" in found["someone/model@v1"]


def test_a_run_keeps_each_environment_and_all_that_it_used_across_resumes(tmp_path, monkeypatch):
    def pretrained(context):
        for name in weights:
            provenance.use(name)
        return Majority(context)

    def start(**changes):
        monkeypatch.setattr(provenance, "environment", lambda: real | changes)
        return jaxmer.train(config, tmp_path)["provenance"]

    monkeypatch.setitem(learners._FACTORIES, "pretrained", pretrained)
    config, real = jaxmer.load_config("configs/lyrics.py"), provenance.environment()
    config.learners, weights = "pretrained", ["musicnn", "hf://google-bert/bert-base-uncased"]
    assert real["libraries"]["numpy"] == np.__version__
    start(commit="a" * 40, dirty=False)
    weights = []
    start(commit="b" * 40, dirty=True)
    found = start(commit="b" * 40, dirty=True)
    assert [(each["commit"][0], each["dirty"]) for each in found["trained"]] == [("a", False), ("b", True)]  # fmt: skip

    monkeypatch.setattr(provenance, "environment", lambda: real | NONE)
    scored = jaxmer.evaluate(tmp_path)["provenance"]
    assert scored == found | {"evaluated": real | NONE}
    assert scored == storage.read_json(tmp_path / "metrics.json")["provenance"]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert f"{'b' * 40}</code>, with uncommitted changes" in page
    assert f"{'a' * 40}</code>; Python" in page
    assert f"numpy {np.__version__}" in page
    assert corpora.get("musicnn").citation in page
    assert hub.MODELS["google-bert/bert-base-uncased"].citation in page
