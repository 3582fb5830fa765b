"""Scoring and training on one machine use nothing that only POSIX has."""

import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import jaxmer
from benchmarks import tiny_jobs
from jaxmer import settings, storage
from jaxmer.datasets.corpora import builders
from jaxmer.datasets.starter import SONGBOOK
from jaxmer.errors import JaxmerError
from jaxmer.inference import separators
from jaxmer.readers import sheets
from tests import ROOT, sounds, without_posix


def posix_only(source):
    """The POSIX-only names that a module uses, but for those that it looks for with `hasattr`."""
    banned = {*without_posix.MODULES}
    banned |= {f"{m.__name__}.{n}" for m, names in without_posix.ATTRIBUTES.items() for n in names}
    used = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names):
                used |= {each.name.partition(".")[0] for each in names}
            case ast.ImportFrom(str(module), names):
                used |= {module.partition(".")[0], *(f"{module}.{each.name}" for each in names)}
            case ast.Attribute(ast.Name(module), name):
                used.add(f"{module}.{name}")
            case ast.Call(ast.Name("hasattr"), [ast.Name(module), ast.Constant(name)]):
                banned.discard(f"{module}.{name}")
    return used & banned


def test_the_source_names_nothing_that_only_posix_has():
    sample = "import fcntl\nfrom os import pread\nsignal.SIGHUP\nhasattr(os, 'fork') and os.fork()"
    assert posix_only(sample) == {"fcntl", "os.pread", "signal.SIGHUP"}
    files = [*ROOT.glob("jaxmer/**/*.py"), *ROOT.glob("configs/*.py")]
    assert {file: found for file in files if (found := posix_only(file.read_bytes()))} == {}


def run_restricted(folder, *commands):
    """Runs the commands in one child, whose locale knows only ASCII. Returns their output."""
    program = [sys.executable, "-X", "warn_default_encoding", without_posix.__file__]
    env = {"JAXMER_CACHE": str(folder / "cache"), "PYTHONPATH": str(ROOT)}
    env |= {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1", "HF_HUB_OFFLINE": "1"}
    env |= {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "PYTHONIOENCODING": ""}
    done = subprocess.run(
        [*program, json.dumps(commands)], cwd=folder, env=os.environ | env, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()[-3_000:]
    return done.stdout.decode()


@pytest.mark.slow
def test_songs_are_scored_and_separated_without_posix(tmp_path):
    (tmp_path / "music").mkdir()
    for file in ROOT.glob("examples/open-water.*"):
        shutil.copy(file, tmp_path / "music")
    (tmp_path / "music/rain.lrc").write_bytes(
        "[ti:Rain? 雨: Part 1]\n[00:01.00]I cry alone in the rain all night\n".encode()
    )
    sounds.write(tmp_path / "short.mp3", sounds.band("C"))
    shown = run_restricted(
        tmp_path,
        ["predict", "music/rain.lrc"],
        ["predict", "short.mp3", "--notranscribe"],
        ["predict", "music", "--out=catalogue"],
        ["predict", "music", "--out=catalogue"],
        ["similar", "music/rain.lrc", "--in=catalogue"],
        ["separate", "short.mp3", "--out=stems"],
    )
    assert "Rain? 雨: Part 1" in shown
    assert "open-water" in (tmp_path / "catalogue/songs.csv").read_text("utf-8")
    assert (tmp_path / "stems/short/vocals.wav").exists()


@pytest.mark.slow
@pytest.mark.parametrize("job", ["joint", "lyrics", "audio", "separation", "fusion"])
def test_a_job_trains_resumes_and_exports_without_posix(tmp_path, job):
    flags = [f"--config.{key}={value}" for key, value in tiny_jobs.prepare(tmp_path)[job].items()]
    train = [f"--config=configs/{job}.py", "--workdir=w", *flags]
    run_restricted(tmp_path, train, train, ["export", "--workdir=w", "--out=model"])
    assert storage.read_json(tmp_path / "w/metrics.json")
    assert storage.read_json(tmp_path / "model/model.json")["kind"] == "export"


def test_a_configs_path_may_hold_a_colon_as_a_drive_does(tmp_path):
    (tmp_path / "C:").mkdir()
    path = shutil.copy(ROOT / "configs/lyrics.py", tmp_path / "C:")
    config = settings.load_config(f"{path}:moody4q", flags=["--config.seed=3"])
    assert (config.data.corpus, config.seed) == ("moody4q", 3)
    assert settings.run_name(f"{path}:moody4q", config) == "lyrics-moody4q-seed=3"
    assert settings.load_config(path).data.corpus == ""


def test_sheets_are_cached_as_parquet_without_array_record(monkeypatch):
    monkeypatch.setattr(builders, "FILE_FORMAT", "parquet")
    sheet = SONGBOOK / "sheets/open-mic.cho"
    builder = builders.OwnSheets(path=sheet)
    assert list(builder.songs()) == sheets.read_sheet(sheet)
    assert list(Path(builder.data_dir).glob("*.parquet*"))
    with pytest.raises(JaxmerError, match="needs array-record"):
        builder.as_data_source(["train[:50%]"])


def halve(blocks, _rate):
    return ((block / 2, block / 2) for block in blocks)


@pytest.mark.parametrize(
    ("title", "name"), [("D:Ream?", "D_Ream_"), ("Aux", "_Aux"), ("Auxiliary.", "Auxiliary")]
)
def test_a_title_gives_a_name_that_every_system_allows(tmp_path, title, name):
    song = jaxmer.Song(audio=sounds.tone(440), rate=16_000, title=title)
    assert list(separators.write_stems([song], tmp_path, halve, overwrite=False)) == [
        tmp_path / name
    ]


def test_two_names_of_one_folder_do_not_share_their_stems(tmp_path):
    """The link stands for a file system that ignores case."""
    songs = [jaxmer.Song(audio=sounds.tone(440), rate=16_000, title=t) for t in ("Rain", "rain")]
    (tmp_path / "rain").symlink_to("Rain")
    first, second = separators.write_stems(songs, tmp_path, halve, overwrite=True)
    assert (first, second.reason) == (tmp_path / "Rain", "same name as Rain")
