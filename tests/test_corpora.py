import collections
import functools
import hashlib
import http.server
import threading

import pytest

import jaxmer
from jaxmer import storage
from jaxmer.datasets import builders, corpora, joint, tokens
from jaxmer.errors import FileError, JaxmerError
from jaxmer.music import keys
from jaxmer.music.songs import Song
from jaxmer.readers import greer, sheets

FILES = {"a b/Who? #1.txt": b"G\nla\n", "c.txt": b"C\nlo\n"}
TINY = corpora.Corpus("tiny", "owner/repo", "abc", "", "", "")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Serves a two-file corpus on loopback. Returns its folder, and the list of requests."""
    folder, requests = tmp_path / "owner/repo/abc", []
    for name, content in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(corpora, "HOST", f"http://127.0.0.1:{server.server_port}")
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}
        monkeypatch.setattr(corpora.Corpus, "checksums", lambda _: digests)
        monkeypatch.setenv("JAXMER_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("JAXMER_CORPORA", str(tmp_path / "mirror"))
        yield folder, requests
        server.shutdown()


def test_a_corpus_is_downloaded_once(served):
    folder = corpora.locate(TINY)
    assert {name: (folder / name).read_bytes() for name in FILES} == FILES
    corpora.locate(TINY)
    assert len(served[1]) == 2


@pytest.mark.parametrize("content", [b"changed", None])
def test_a_failed_download_says_which_files_to_put_where(served, content):
    path = served[0] / "c.txt"
    path.write_bytes(content) if content else path.unlink()
    with pytest.raises(JaxmerError, match=r"owner/repo at commit abc into \$JAXMER_CORPORA/tiny/"):
        corpora.locate(TINY)
    assert not list(storage.cache_folder().rglob("c.txt"))


def test_a_mirror_is_verified_and_needs_no_network(served, tmp_path):
    (tmp_path / "mirror").mkdir()
    mirror = served[0].rename(tmp_path / "mirror/tiny")
    assert corpora.locate(TINY) == mirror
    (mirror / "c.txt").write_text("changed")
    with pytest.raises(FileError, match=r"c\.txt: checksum differs"):
        corpora.locate(TINY)
    assert served[1] == []


@pytest.mark.parametrize(
    ("name", "songs", "clips", "without_chords"),
    [
        ("tuesday_ukes", 1666, 52_000, 7),
        ("musicparsed", 391, 15_500, 0),
        ("worshipcommons", 449, 3_800, 31),
    ],
)
def test_every_real_sheet_reads(corpus, name, songs, clips, without_chords):
    found = list(sheets.read_sheets(corpus(name)))
    read = [song for song in found if isinstance(song, Song)]
    assert [error.reason for error in found if isinstance(error, FileError)] == [
        "no chords found"
    ] * without_chords
    assert len(read) == songs
    assert sum(line.is_clip for song in read for line in song.lines) == pytest.approx(
        clips, rel=0.03
    )


def test_our_parse_of_the_authors_raw_sheets_matches_theirs(corpus):
    folder = corpus("greer")
    ours = [
        song
        for genre in greer.GENRES
        for song in sheets.read_sheet(folder / f"data/chords_and_lyrics_{genre}.txt")
    ]
    tally = collections.Counter()
    for mine, theirs in zip(ours, greer.read_songs(folder), strict=True):
        casts = collections.defaultdict(set)
        for line in mine.lines:
            casts["".join(tokens.words(line.text))].add(line.cast)
        for line in theirs.lines:
            if words := "".join(tokens.words(line.text)):
                tally.update(
                    lines=1, words=words in casts, chords=line.cast in casts.get(words, ())
                )
    assert tally["words"] / tally["lines"] > 0.97
    assert tally["chords"] / tally["words"] > 0.98


def test_the_authors_clips(corpus):
    corpus("greer")
    data = joint.load(jaxmer.load_config("configs/joint.py:greer").data)
    summary = data.summary
    assert summary["label_counts"] == {"negative": 210, "neutral": 514, "positive": 205}
    assert summary["groups"] == pytest.approx(815, abs=3)
    assert summary["corpus"]["songs"] == pytest.approx(849, abs=3)
    assert summary["agreement"] == pytest.approx(
        {
            "rated": 1000,
            "disagreements": 308,
            "unweighted": 0.488,
            "linear": 0.552,
            "quadratic": 0.637,
        },
        abs=0.001,
    )

    # A clip whose line is also a training line must come out in the same tokens.
    builder = builders.public_songs("greer")
    trained = collections.defaultdict(list)
    for song in builder.songs():
        key = keys.signature(song.progression) if song.progression else None
        for line in song.lines if key else ():
            trained[song.title, " ".join(tokens.words(line.text))].append(
                tokens.chords(line.cast, key)
            )
    shared = [
        (e.chords, trained[name])
        for e in data.examples
        if (name := (e.song.rpartition(" #")[0], " ".join(e.words))) in trained
    ]
    assert len(shared) > 140
    assert sum(clip in lines for clip, lines in shared) / len(shared) > 0.95
    assert "ICASSP" in builder.info.citation
