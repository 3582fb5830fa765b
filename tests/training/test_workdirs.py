"""Runs in a bucket, beside a follower, and against a second job."""

import concurrent.futures
import shutil

import numpy as np
import pytest

import jaxmer
from jaxmer import storage
from jaxmer.datasets.starter import SONGBOOK
from jaxmer.errors import JaxmerError
from jaxmer.experiments import following
from jaxmer.training import loop
from jaxmer.training.workdir import Workdir
from tests import (
    bucket,  # noqa: F401  (It registers bucket://.)
    sounds,
)
from tests.conftest import QUICK
from tests.training.test_loop import Adder


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    """Code that takes a bucket's path for a local one would leave a folder `bucket:` behind."""
    monkeypatch.setenv("STAND_IN", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    yield tmp_path / "bucket"
    assert not (tmp_path / "bucket:").exists()


def test_in_a_bucket_the_newest_job_takes_over():
    config, older, newer = jaxmer.load_config(), Workdir("bucket://w"), Workdir("bucket://w")
    with older.claim(config, {}):
        older.train("sum", Adder(), loop.Schedule(4, 4))
        with newer.claim(config, {}):
            with pytest.raises(JaxmerError, match="taken over by a newer job"):
                older.train("sum", Adder(), loop.Schedule(8, 4))
            newer.train("sum", task := Adder(), loop.Schedule(6, 4))
    assert (task.taken, newer.stages(), newer.is_running()) == ([4, 5], {"sum": [4, 6]}, False)


def test_a_second_job_on_a_local_workdir_is_refused():
    config = jaxmer.load_config()
    with (
        Workdir("w").claim(config, {}),
        pytest.raises(JaxmerError, match="in use by another job"),
        Workdir("w").claim(config, {}),
    ):
        pass


def test_a_mirror_follows_its_bucket():
    for name in "ab":
        storage.write_bytes(storage.place(f"bucket://data/{name}"), b"one")
    storage.local("bucket://data")
    storage.place("bucket://data/a").unlink()
    storage.write_bytes(storage.place("bucket://data/b"), b"other")
    assert {p.name: p.read_bytes() for p in storage.local("bucket://data").iterdir()} == {
        "b": b"other"
    }
    storage.place("bucket://data").rmtree()
    storage.write_bytes(storage.place("bucket://data"), b"a file")
    assert storage.local("bucket://data").read_bytes() == b"a file"


@pytest.mark.slow
@pytest.mark.parametrize("job", ["lyrics", "audio"])
def test_data_workdir_and_export_may_lie_in_a_bucket(store, job):
    if job == "audio":
        sounds.class_folders(store / "data")
        settings, given = sounds.TINY_CNN | {"data.forms": "mixture"}, [sounds.tone(300)]
    else:
        store.mkdir()
        shutil.copy(SONGBOOK / "lines.csv", store / "data")
        settings = {"vectors.dim": 8, "model.hidden": 4, "train.epochs": 1, "train.buckets": 1}
        given = ["the water"]
    config = jaxmer.load_config(f"configs/{job}.py", settings | {"data.path": "bucket://data"})
    results = jaxmer.train(config, "bucket://w")["results"]
    assert jaxmer.evaluate("bucket://w")["results"] == results
    assert len(jaxmer.compare(["bucket://w"]).rows) == len(results)
    jaxmer.export("bucket://w", "bucket://model")
    assert jaxmer.load_model("bucket://model").predict(given) == jaxmer.load_model(
        store / "model"
    ).predict(given)
    assert list(store.glob("w/tensorboard/*/events*"))
    if job == "lyrics":
        other = jaxmer.evaluate("bucket://w", overrides={"data.path": "bucket://data"})
        assert other["data"]["skipped"]["segment that the run learned from"] > 0


@pytest.mark.slow
def test_a_follower_scores_checkpoints_and_ends_with_the_job(monkeypatch):
    monkeypatch.setattr(following, "POLL_SECONDS", 0.05)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        job = pool.submit(
            jaxmer.train, jaxmer.load_config(overrides=QUICK | {"train.save_seconds": 0}), "w"
        )
        *_, last = jaxmer.follow("w", stage="joint")
    assert last["stages"]["joint"]["step"] == 60
    np.testing.assert_equal(last["results"]["joint"], job.result()["results"]["joint"])
