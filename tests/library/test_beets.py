"""The beets plugin, run by `beet` on a real library."""

import hashlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

import jaxmer
from tests import sounds

pytest.importorskip("beets")
import mediafile
import mutagen
from mutagen import id3

SAD = "I miss you and I cry, my heart is broken\nalone in the cold and lonely rain"
GLAD = "I am so happy, I love this wonderful day\nwe laugh and dance in the sun"
TAGS = {".flac": "mood", ".mp3": "TMOO", ".m4a": "----:com.apple.iTunes:MOOD"}
STAND_IN = f"""
def _stand_in(self):
    import sys
    sys.path.append({str(Path(__file__).parents[2])!r})
    from jaxmer.inference.predictor import Predictor
    from tests.catalogues import WordModel
    return Predictor(WordModel())
JaxmerPlugin._predictor = property(_stand_in)
"""
pytestmark = pytest.mark.slow


@pytest.fixture
def beet(tmp_path):
    (tmp_path / "plugins").mkdir()
    source = os.path.join(os.path.dirname(jaxmer.__file__), "library/beets_plugin.py")

    def run(*args, write=False, auto=False, status=0, copy=False, real=False, **settings):
        text = Path(source).read_text("utf-8") + ("" if real else STAND_IN)
        (tmp_path / "plugins/jaxmer.py").write_text(text, "utf-8")
        config = {
            "directory": str(tmp_path / "music"),
            "pluginpath": [str(tmp_path / "plugins")],
            "plugins": ["jaxmer"],
            "import": {"autotag": False, "copy": copy, "write": write, "quiet": True},
            "jaxmer": {"auto": auto},
        }
        (tmp_path / "config.yaml").write_text(json.dumps(config | settings))
        command = [sys.executable, "-m", "beets", *map(str, args)]
        env = os.environ | {"BEETSDIR": str(tmp_path)}
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
        return (done.stdout or done.stderr).splitlines()

    return run


def track(path, lyrics=""):
    tags = mediafile.MediaFile(sounds.write(path, sounds.band("C G Am F", 1)))
    tags.update({"title": path.stem, "lyrics": lyrics})
    tags.save()
    return path


def tag(path):
    found = mutagen.File(path).get(TAGS[path.suffix])
    return found and [value.decode() if isinstance(value, bytes) else value for value in found]


def test_the_command_stores_typed_fields_and_writes_tags_only_when_asked(tmp_path, beet):
    names = {"glad.flac": GLAD, "sad.mp3": GLAD, "tune.m4a": "", "own.flac": SAD, "gone.flac": ""}
    glad, sad, tune, own, gone = (track(tmp_path / "music" / n, w) for n, w in names.items())
    (file := mutagen.File(own))["mood"] = ["Wistful", "Warm"]
    file.save()
    beet("import", "-s", tmp_path / "music")
    beet("modify", "-yM", "title:sad", f"lyrics={SAD}\n\nSource: https://example.org/happy")
    beet("modify", "-yM", "title:own", "mood=mine")
    gone.unlink()
    before = {path: path.read_bytes() for path in (glad, sad, tune, own)}
    assert "could not read 1 of 5" in beet("jaxmer", status=1)[-1]
    assert before == {path: path.read_bytes() for path in before}

    listed = beet("ls", "-f", "$title $mood $valence", "valence:-1..1", "valence-")
    found = {title: (mood, float(valence)) for title, mood, valence in map(str.split, listed)}
    assert [valence for _, valence in found.values()] == sorted(
        (v for _, v in found.values()), reverse=True
    )
    assert {title: mood for title, (mood, _) in found.items() if title != "tune"} == {
        "glad": "happy",
        "sad": "sad",
        "own": "mine",
    }
    assert found["glad"][1] == 0.6
    shown = "$emotion $tags $jaxmer_party"
    assert beet("ls", "-f", shown, "jaxmer_calm:0.6..", "tags:calm", "jaxmer_party-") == [
        "$emotion calm, party 0.65",
        *["sadness calm, party 0.25"] * 2,
    ]

    assert "0 of 4 tracks to score" in beet("jaxmer", "^title:gone", write=True)[0]
    assert list(map(tag, before)) == [["happy"], ["sad"], [found["tune"][0]], ["Wistful", "Warm"]]


def test_an_import_is_scored_and_tagged(tmp_path, beet):
    path = track(tmp_path / "music/sad.flac", SAD)
    beet("import", tmp_path / "music", auto=True, write=True, real=True)
    song = jaxmer.predict(path, transcribe=False)[0]["song"]
    assert beet("ls", "-f", "$mood $valence") == [f"{song['mood']} {song['valence']:.2f}"]
    assert tag(path) == [song["mood"]]


def edit(path, **tags):
    """As a tagger would, a while after the import."""
    (file := mutagen.File(path)).update(tags)
    file.save()
    os.utime(path, (later := path.stat().st_mtime + 10, later))


def test_edits_from_outside_and_the_users_values_survive_and_corrections_arrive(tmp_path, beet):
    edited, two, plain = (
        track(tmp_path / f"music/{n}.flac", SAD) for n in ("edited", "two", "plain")
    )
    for path in (edited, two, plain):
        os.utime(path, (1e9, 1e9))
    typed = {"plugins": ["types", "jaxmer"], "types": {"valence": "float"}}
    beet("import", "-s", "--set", "arousal=0", tmp_path / "music", **typed)
    outside = {"genre": ["Fado"], "artist": ["New"], "replaygain_track_gain": ["-3.10 dB"]}
    edit(edited, **outside)
    expected = dict(mutagen.File(edited)) | {"mood": ["sad"]}
    beet("jaxmer", write=True, **typed)
    assert dict(mutagen.File(edited)) == expected
    with sqlite3.connect(tmp_path / "library.db") as database:
        times = dict(database.execute("SELECT title, mtime FROM items"))
    assert times == {"edited": 1e9} | {p.stem: int(p.stat().st_mtime) for p in (two, plain)}
    assert any("Fado" in line for line in beet("update", "-M"))

    edit(two, mood=["sad", "Warm"])
    beet("modify", "-yM", "title:two", "mood=calm", "valence=0.123456", "quadrant=x", write=True)
    assert tag(two) == ["calm", "Warm"]
    beet("modify", "-yMW", "title:plain", "mood=bleak")
    beet("write")
    assert tag(plain) == ["bleak"]

    before = {path: path.stat().st_mtime_ns for path in (edited, two, plain)}
    beet("jaxmer", "-f", write=True)
    assert before == {path: path.stat().st_mtime_ns for path in before}
    shown = "$mood $valence $arousal $quadrant $jaxmer_mood $jaxmer_used"
    assert beet("ls", "-f", shown, "title:two") == ["calm 0.12 0.00 x sad lyrics, audio"]


def test_id3v23_holds_a_mood_and_beets_own_write_loses_none(tmp_path, beet):
    ours, theirs = (track(tmp_path / f"music/{n}.mp3", SAD) for n in ("ours", "theirs"))
    mediafile.MediaFile(ours, id3v23=True).save()
    edit(theirs, TMOO=id3.TMOO(3, text=["Wistful", "Warm"]))
    beet("import", "-s", tmp_path / "music", auto=True, write=True, id3v23=True)
    before = {path: path.stat().st_mtime_ns for path in (ours, theirs)}
    beet("jaxmer", write=True, id3v23=True)
    assert before == {path: path.stat().st_mtime_ns for path in before}
    beet("modify", "-yM", "album=Other", write=True, id3v23=True)
    assert [(t.version, t["TXXX:mood"].text) for t in map(id3.ID3, before)] == [
        ((2, 3, 0), ["sad"]),
        ((2, 3, 0), ["Wistful", "Warm"]),
    ]


def test_a_lyric_file_that_a_copying_import_leaves_behind_is_used(tmp_path, beet):
    source = track(tmp_path / "new/song.flac")
    source.with_suffix(".lrc").write_text(f"[00:00.10]{SAD.splitlines()[0]}", "utf-16")
    original = source.read_bytes()
    beet("import", source.parent, copy=True, write=True)
    assert source.read_bytes() == original
    shutil.rmtree(source.parent)
    beet("jaxmer", write=True)
    (copy,) = (tmp_path / "music").rglob("*.flac")
    assert tag(copy) == ["sad"]
    assert not mediafile.MediaFile(copy).lyrics
    assert "0 of 1" in beet("jaxmer")[0]

    copy.with_suffix(".txt").write_text(GLAD)
    beet("jaxmer", write=True)
    assert tag(copy) == ["happy"]
    copy.with_suffix(".txt").unlink()
    beet("jaxmer")
    assert beet("ls", "-f", "$jaxmer_used") == ["audio"]


def test_a_notice_in_the_lyrics_field_hides_no_lyric_file(tmp_path, beet):
    source = track(tmp_path / "new/song.flac", "Sorry, no lyrics found.")
    source.with_suffix(".txt").write_text(GLAD)
    beet("import", source.parent)
    beet("jaxmer")
    assert beet("ls", "-f", "$mood") == ["happy"]


def test_a_library_scored_by_release_030_is_scored_again(tmp_path, beet):
    edit(path := track(tmp_path / "music/glad.flac", GLAD), mood="sadness")
    fields = dict.fromkeys(("mood", "jaxmer_mood", "jaxmer_tag"), "sadness")
    fields |= {"quadrant": "x", "valence": -0.612345, "arousal": 0.251}  # The user typed the last.
    fields |= {"jaxmer_model": "words (0)"}  # The weights and the words are as they were.
    fields |= {"jaxmer_lyrics": hashlib.sha256(GLAD.encode()).hexdigest()[:16]}
    beet("import", "-s", *(f"--set={name}={value}" for name, value in fields.items()), path)
    beet("jaxmer", write=True)
    assert tag(path) == ["happy"]
    shown = "$mood $emotion $arousal"
    assert beet("ls", "-f", shown, "valence:0..", "^quadrant:=x") == ["happy joy 0.25"]
