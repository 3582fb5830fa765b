"""Downloads from a server on loopback, and caches that mend themselves."""

import email.utils
import gzip
import hashlib
import http.server
import io
import threading
import time
import types
import urllib.parse
import zipfile
from pathlib import Path

import numpy as np
import pytest
from gensim.test.utils import datapath

from jaxmer import storage
from jaxmer.datasets import corpora
from jaxmer.errors import FileError, JaxmerError
from jaxmer.features import downloads, subwords

FILES = {"a b/Who? #1.txt": b"G\nla\n", "c.txt": b"C\nlo\n"}


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves `files`, after it has given each answer in `faults`. No wait takes any time."""
    state = types.SimpleNamespace(files=dict(FILES), faults=[], requests=[], waits=[])

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            body = state.files.get(urllib.parse.unquote(self.path[1:]), b"")
            status, wait = state.faults.pop(0) if state.faults else (200 if body else 404, None)
            self.send_response(200 if status == "cut" else status)
            self.send_header("Content-Length", str(len(body)))
            if wait:
                self.send_header("Retry-After", wait)
            self.end_headers()
            self.wfile.write(body[:2] if status == "cut" else body)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{running.server_port}"
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}
        state.corpus = corpora.Corpus(name="tiny", kind="files", url=state.url, files=digests)
        monkeypatch.setattr(downloads, "time", types.SimpleNamespace(sleep=state.waits.append))
        monkeypatch.setenv("JAXMER_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("JAXMER_CORPORA", str(tmp_path / "mirror"))
        yield state
        running.shutdown()


def test_a_corpus_is_downloaded_once_and_a_damaged_file_again(server):
    folder = corpora.locate(server.corpus)
    corpora.locate(server.corpus)
    assert len(server.requests) == 2
    (folder / "c.txt").write_text("damaged")
    corpora.locate(server.corpus)
    assert {name: (folder / name).read_bytes() for name in FILES} == FILES


def test_a_busy_server_is_given_the_time_that_it_asks_for(server):
    soon = email.utils.formatdate(time.time() + 100, usegmt=True)
    server.faults = [(503, None), ("cut", None), (429, "30"), (429, soon), (500, "never")]
    assert (corpora.locate(server.corpus) / "a b/Who? #1.txt").read_bytes() == b"G\nla\n"
    assert server.waits == [1, 2, 30, pytest.approx(100, abs=20), 16]


@pytest.mark.parametrize(
    ("content", "faults", "cause"),
    [
        (b"changed", [], "a checksum differs"),
        (b"", [], "HTTP 404"),
        (b"C\nlo\n", [(200, None)] + [("cut", None)] * 7, "the connection broke, in 7 attempts"),
        (b"C\nlo\n", [(429, "7200")], "HTTP 429; the server asks for a wait of 120 minutes"),
    ],
)
def test_a_failed_download_leaves_nothing_and_says_what_to_do(server, content, faults, cause):
    server.files["c.txt"], server.faults = content, list(faults)
    with pytest.raises(JaxmerError, match=rf"\({cause}\).* into \$JAXMER_CORPORA/tiny/"):
        corpora.locate(server.corpus)
    assert not list(storage.cache_folder().rglob("*c.txt*"))


def test_a_mirror_is_verified_and_needs_no_network(server, tmp_path):
    for name, content in FILES.items():
        storage.write_bytes(tmp_path / "mirror/tiny" / name, content)
    assert corpora.locate(server.corpus) == tmp_path / "mirror/tiny"
    (tmp_path / "mirror/tiny/c.txt").write_text("changed")
    with pytest.raises(FileError, match=r"c\.txt: checksum differs"):
        corpora.locate(server.corpus)
    assert server.requests == []


def test_half_an_archive_or_half_its_file_never_counts(server):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("wiki.bin", "weights")
    address, server.files["wiki.zip"] = f"{server.url}/wiki.zip#wiki.bin", data.getvalue()[:50]
    with pytest.raises(JaxmerError, match=r"not a whole zip archive\)\. Put a copy at") as caught:
        downloads.locate(address)
    Path(str(caught.value).rpartition(" at ")[2]).write_bytes(data.getvalue())
    server.requests.clear()
    downloads.locate(address).write_text("weig")
    assert (downloads.locate(address).read_text(), server.requests) == ("weights", [])

    server.files["wiki.zip"] = data.getvalue()
    for file in storage.cache_folder().rglob("*wiki*"):
        file.write_text("damaged")
    assert downloads.locate(address).read_text() == "weights"


@pytest.mark.parametrize("name", ["lee_fasttext_new.bin", "crime-and-punishment.vec"])
def test_a_gz_file_of_fasttext_reads_as_the_plain_one(tmp_path, name):
    plain, packed = Path(datapath(name)), tmp_path / f"{name}.gz"
    packed.write_bytes(gzip.compress(plain.read_bytes(), 1))
    (one, table), (other, same) = (
        subwords.read_fasttext(f, {"harbour"}, 50) for f in (plain, packed)
    )
    assert one.words == other.words
    np.testing.assert_array_equal(table, same)
    packed.write_bytes(packed.read_bytes()[:5_000])
    with pytest.raises(FileError, match="not a whole gzip file"):
        subwords.read_fasttext(packed, set(), 50)
