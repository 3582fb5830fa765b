"""Buckets through the real gcsfs.

The first test runs this file again beside the emulator, with anonymous credentials and no network
but loopback. Only there do the other tests exist.
"""

import http.server
import json
import os
import socket
import sys
import threading
import urllib.request

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import jaxmer
from jaxmer import storage
from jaxmer.errors import JaxmerError
from jaxmer.training import loop
from jaxmer.training.workdir import Workdir
from tests import ROOT, emulator
from tests.training.test_loop import Adder

pytestmark = pytest.mark.slow
ISOLATED = emulator.VARIABLES.items() <= os.environ.items() and socket.if_nameindex() == [(1, "lo")]


@pytest.mark.skipif(ISOLATED, reason="this is the run beside the emulator")
def test_beside_the_emulator(tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", "-m", "slow", "-p", "no:cacheprovider"]
    with emulator.machine() as machine:
        env = os.environ | emulator.VARIABLES
        report = machine.run(*command, f"--basetemp={tmp_path}/t", __file__, cwd=ROOT, env=env)
    assert " passed, 1 skipped" in report


def put(name, content=""):
    """Uploads without gcsfs, which cannot make a folder's marker."""
    parts = ("application/json", json.dumps({"name": name})), ("text/plain", content)
    body = "".join(f"--B\r\nContent-Type: {kind}\r\n\r\n{text}\r\n" for kind, text in parts)
    request = urllib.request.Request(
        f"{os.environ['STORAGE_EMULATOR_HOST']}/upload/storage/v1/b/bucket/o?uploadType=multipart",
        f"{body}--B--".encode(),
        {"Content-Type": "multipart/related; boundary=B"},
    )
    urllib.request.urlopen(request).close()


def mirrored(name):
    folder = storage.local(name)
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


class TestInTheEmulator:
    __test__ = ISOLATED

    def test_a_mirror_has_the_files_and_no_markers(self):
        for marker in ("data/", "data/empty/", "data/data/", "data/a b/"):
            put(marker)
        files = {"data/x.txt": "x", "a b/é #1 [live]?.lrc": "la", "nothing": ""}
        for name, content in files.items():
            put(f"data/{name}", content)
        assert mirrored("gs://bucket/data") == files
        put("data/data/x.txt", "y")
        storage.place("gs://bucket/data/nothing").unlink()
        assert mirrored("gs://bucket/data/") == {"data/x.txt": "y", "a b/é #1 [live]?.lrc": "la"}

    def test_a_damaged_mirror_is_made_again(self):
        for name in "ab":
            put(f"words/{name}", "whole")
        folder = storage.local("gs://bucket/words")
        (folder / "a").write_text("wh")
        assert mirrored("gs://bucket/words") == {"a": "whole", "b": "whole"}
        (folder.parent / ".index.json").write_text('{"words/a": [5')
        storage.place("gs://bucket/words/b").unlink()
        assert mirrored("gs://bucket/words") == {"a": "whole"}

    def test_a_run_among_markers_saves_resumes_and_publishes_its_last_scalars(self):
        name = "run[1]"  # As a pattern, this would be the neighbour's name.
        put("run1/checkpoints/sum/4/record/metadata", "a neighbour's")
        put(f"{name}/")
        with (run := Workdir(f"gs://bucket/{name}")).claim(jaxmer.load_config(), {}):
            for folder in ("checkpoints/", "checkpoints/sum/", "checkpoints/sum/4/"):
                put(f"{name}/{folder}")
            run.train("sum", Adder(), loop.Schedule(8, 4, save_seconds=0, keep=2))
            put(f"{name}/checkpoints/sum/4/state/")
            put(f"{name}/checkpoints/sum/8/state/_METADATA", "damaged")
            run.train("sum", task := Adder(), loop.Schedule(13, 4, save_seconds=0, keep=2))
        assert task.taken == list(range(4, 13))
        assert (run.stages(), run.is_running()) == ({"sum": [12, 13]}, False)
        assert run.checkpoints("sum").restore()[1]["total"][0] == sum(range(13))
        assert (run.path / "checkpoints/sum/8.damaged/record/metadata").exists()
        assert not (run.path / "checkpoints/sum/4").exists()
        assert list(mirrored("gs://bucket/run1").values()) == ["a neighbour's"]
        events = EventAccumulator(str(storage.local(run.path / "tensorboard/sum"))).Reload()
        assert [(e.step, e.value) for e in events.Scalars("total")] == [
            (step, sum(range(step))) for step in (4, 8, 12, 13)
        ]

    def test_a_refusal_is_one_error(self, monkeypatch):
        class Refuser(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_error(401, "Anonymous caller has no access")

        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Refuser) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{server.server_port}")
            with pytest.raises(JaxmerError, match=r"(?s)gs://bucket/w.* failed.*no access"):
                jaxmer.evaluate("gs://bucket/w")
            server.shutdown()
