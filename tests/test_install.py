"""jaxmer installs with no pins and runs outside its checkout.

`JAXMER_TEST_PYTHONS` lists the interpreters to install for, as `PATH` lists folders.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import jaxmer
from tests import ROOT
from tests.conftest import QUICK_FLAGS

pytestmark = pytest.mark.slow

PYTHONS = os.environ.get("JAXMER_TEST_PYTHONS", sys.executable).split(os.pathsep)
SONG = [ROOT / "examples" / name for name in ("open-water.opus", "open-water.lrc")]


def run(*command, **options):
    options.setdefault("env", {k: v for k, v in os.environ.items() if k != "PYTHONPATH"})
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


def uv(*arguments):
    if not (program := shutil.which("uv")):
        pytest.skip("needs uv")
    return run(program, "--no-python-downloads", *arguments)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """It is built from the sdist."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", folder, ROOT)
    (path,) = folder.glob("*.whl")
    return path


@pytest.fixture(scope="module", params=PYTHONS, ids=lambda python: Path(python).parents[1].name)
def programs(request, wheel, tmp_path_factory):
    """The programs of a new environment, with the newest dependencies that the wheel allows."""
    folder = tmp_path_factory.mktemp("venv")
    uv("venv", "--no-project", "--python", request.param, folder)
    uv("pip", "install", "--python", folder, "--upgrade", wheel)
    yield folder / ("Scripts" if os.name == "nt" else "bin")
    shutil.rmtree(folder)


def test_the_wheel_scores_a_song_as_the_checkout_does(programs, tmp_path):
    command = ["predict", *SONG, "--json", "--notranscribe"]
    found = json.loads(run(programs / "jaxmer", *command, cwd=tmp_path))
    expected = json.loads(run(sys.executable, "-m", "jaxmer.main", *command, cwd=ROOT))
    assert (found["status"], found["used"]) == ("ok", ["lyrics", "audio"])
    assert found["song"]["emotions"] == pytest.approx(expected["song"]["emotions"], abs=1e-4)
    for name, scores in expected["song"]["by"].items():
        assert found["song"]["by"][name] == pytest.approx(scores, abs=5e-3)


def test_the_wheel_runs_the_main_job(programs, tmp_path):
    assert run(programs / "jaxmer", "--version").strip() == jaxmer.__version__
    command = [programs / "jaxmer", "--config=configs/joint.py", "--workdir=run", *QUICK_FLAGS]
    assert "Chords and lyrics" in run(*command, cwd=tmp_path)
    assert (tmp_path / "run/report.html").is_file()


def test_the_newest_tokenizers_and_pyav_pass_their_tests(programs, tmp_path):
    """It runs last, so that what it installs cannot hide an undeclared dependency."""
    uv("pip", "install", "--python", programs.parent, "pytest", "hypothesis", "mutagen")
    tests = [
        ROOT / "tests" / name
        for name in ("features/test_tokenization.py", "readers/test_audio_files.py")
    ]
    options = ["-q", "-p", "no:cacheprovider", "-o", "pythonpath=", "-k", "tokeniz or tag"]
    done = subprocess.run(
        [programs / "pytest", *options, *tests], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("python", ["3.11", "3.14"])
@pytest.mark.parametrize(
    ("platform", "extras"),
    [
        ("x86_64-pc-windows-msvc", "beets transcribe"),
        ("aarch64-apple-darwin", "beets transcribe"),
        ("x86_64-manylinux_2_28", "cuda"),
        ("x86_64-manylinux_2_28", "cuda12"),
    ],
)
@pytest.mark.parametrize("pins", [[], [ROOT / "requirements.txt"]], ids=["newest", "pinned"])
def test_the_dependencies_resolve(pins, platform, extras, python, monkeypatch):
    monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", "14.0")  # PyAV's wheels need it.
    target = [f"--python-platform={platform}", f"--python-version={python}"]
    wheels = ["--only-binary=:all:", "--no-binary=promise"]  # It is pure Python.
    wanted = [ROOT / "pyproject.toml", *pins, *(f"--extra={name}" for name in extras.split())]
    found = re.findall(r"(?m)^([\w-]+)==", uv("pip", "compile", *target, *wheels, *wanted))
    assert "jaxlib" in found
    assert ("jax-cuda12-plugin" in found) == (extras == "cuda12")  # An unknown extra only warns.


def test_a_git_url_installs(tmp_path):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("needs a git checkout")
    site, package = tmp_path / "site", f"git+{ROOT.as_uri()}"
    run(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, package)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    program = "import jaxmer; print(jaxmer.__file__)"
    assert run(sys.executable, "-c", program, **options).startswith(str(site))
    assert (site / "jaxmer/configs/joint.py").is_file()
    sheet = ROOT / "tests/cases/plain.txt"
    assert "estimated G:maj" in run(site / "bin/jaxmer", "read", sheet, **options)
