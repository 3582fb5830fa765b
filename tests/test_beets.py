"""The beets plugin, run by `beet` on a real library."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import sounds

import jaxmer

pytest.importorskip("beets")
import mediafile
import mutagen

SAD = "I miss you and I cry, my heart is broken\nalone in the cold and lonely rain"
GLAD = "I am so happy, I love this wonderful day\nwe laugh and dance in the sun"
TAGS = {".flac": "mood", ".mp3": "TMOO", ".m4a": "----:com.apple.iTunes:MOOD"}
pytestmark = pytest.mark.slow


@pytest.fixture
def beet(tmp_path):
    (tmp_path / "plugins").mkdir()
    source = os.path.join(os.path.dirname(jaxmer.__file__), "library/beets_plugin.py")
    shutil.copy(source, tmp_path / "plugins/jaxmer.py")

    def run(*args, write=False, auto=False, status=0):
        config = {
            "directory": str(tmp_path / "music"),
            "pluginpath": [str(tmp_path / "plugins")],
            "plugins": ["jaxmer"],
            "import": {"autotag": False, "copy": False, "write": write, "quiet": True},
            "jaxmer": {"auto": auto},
        }
        (tmp_path / "config.yaml").write_text(json.dumps(config))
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
        "glad": "joy",
        "sad": "sadness",
        "own": "mine",
    }
    (expected,) = jaxmer.predict(glad, transcribe=False)
    assert found["glad"][1] == pytest.approx(expected["song"]["valence"], abs=0.006)

    assert "0 of 4 tracks to score" in beet("jaxmer", "^title:gone", write=True)[0]
    assert list(map(tag, before)) == [["joy"], ["sadness"], [found["tune"][0]], ["Wistful", "Warm"]]


def test_an_import_is_scored_and_tagged(tmp_path, beet):
    path = track(tmp_path / "music/sad.flac", SAD)
    beet("import", tmp_path / "music", auto=True, write=True)
    assert beet("ls", "-f", "$mood") == ["sadness"]
    assert tag(path) == ["sadness"]
