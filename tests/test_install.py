"""jaxmer runs outside its checkout, from a built wheel and from a git URL."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import QUICK_FLAGS

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_job_runs_when_installed(tmp_path, source):
    if source == "wheel":
        run(
            sys.executable, "-m", "build", "--outdir", tmp_path, ROOT
        )  # The wheel is built from the sdist.
        (package,) = tmp_path.glob("*.whl")
    elif shutil.which("git") and (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("needs a git checkout")
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, package)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert run(sys.executable, "-c", "import jaxmer; print(jaxmer.__file__)", **options).startswith(
        str(site)
    )
    assert "Chords and lyrics" in run(
        site / "bin/jaxmer", "--config=configs/joint.py", *QUICK_FLAGS, **options
    )
    assert "estimated G:maj" in run(
        site / "bin/jaxmer", "read", ROOT / "tests/cases/plain.txt", **options
    )
