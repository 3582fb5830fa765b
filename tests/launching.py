"""What the tests of the launch scripts share."""

import os
import shlex
import subprocess
import sys

from tests import ROOT

AWKWARD = '--config.data.path=it\'s a "b" $HOME `x` \\ ; &'
THIS_PYTHON = f'exec {shlex.quote(sys.executable)} "$@"'


def flags(settings):
    return [f"--config.{key}={value}" for key, value in settings.items()]


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/bash\n{script}\n")
    path.chmod(0o755)


def installed(folder, python=THIS_PYTHON):
    """Variables under which the scripts find jaxmer installed, with that script as their Python."""
    program(folder / "venv/bin/python", python)
    program(folder / "venv/bin/pip", "")
    listing = b"".join((ROOT / n).read_bytes() for n in ("requirements.txt", "pyproject.toml"))
    checksum = subprocess.run("cksum", input=listing, capture_output=True).stdout.decode()
    (folder / "venv/.installed").write_text(f"{ROOT} {checksum}")
    return os.environ | {
        "JAXMER_VENV": str(folder / "venv"),
        "JAX_PLATFORMS": "cpu",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
        "JAXMER_HEARTBEAT": "20",
    }


def launch(env, script, *args):
    command = [ROOT / "launch" / script, *map(str, args)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=900)
