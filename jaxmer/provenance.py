"""What a run is made with: the code's commit, the libraries' versions, and pretrained weights."""

import contextlib
import functools
import importlib.metadata
import platform
import subprocess
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxmer.version import __version__

LIBRARIES = (
    *("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "scipy", "scikit-learn"),
    *("librosa", "av", "soundfile", "soxr", "tokenizers", "torch", "transformers"),
)
"""Those on which a score can depend."""

_ROOT = Path(__file__).resolve().parents[1]
_recordings: dict[object, set[str]] = {}


def use(name: str) -> None:
    """Notes that pretrained weights or a corpus are in use, so that a run's report cites them.

    Call it also where their outputs come from a cache. Outside a run it does nothing.

    Args:
        name: That of a record in `datasets.corpora`, or `hf://owner/model`.
    """
    for names in list(_recordings.values()):
        names.add(name)


@contextlib.contextmanager
def recording() -> Iterator[set[str]]:
    """Yields a set that gains each name given to `use`, by any thread."""
    key = object()
    try:
        yield _recordings.setdefault(key, set())
    finally:
        del _recordings[key]


@functools.cache
def environment() -> dict[str, Any]:
    """The versions of jaxmer, Python and the installed `LIBRARIES`, with `git_state`."""
    versions = {}
    for name in LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    about = {"python": platform.python_version(), "libraries": versions}
    return {"jaxmer": __version__, **git_state(_ROOT), **about}


def git_state(root: Path) -> dict[str, Any]:
    """The `commit` of a checkout of jaxmer, and whether it is `dirty`; or else None for both.

    It is dirty if a tracked file has changed, or the package has a file that is not tracked. An
    installed package that lies inside another project's repository is no checkout.
    """

    def git(*arguments: str) -> bytes:
        command = ["git", "--no-optional-locks", "--git-dir=.git", *arguments]
        return subprocess.run(command, cwd=root, capture_output=True, check=True).stdout.strip()

    with contextlib.suppress(OSError, ValueError, KeyError, subprocess.CalledProcessError):
        project = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]
        if project["name"] == "jaxmer":
            changed = git("status", "--porcelain", "--untracked-files=no")
            added = git("ls-files", "--others", "--exclude-standard", "jaxmer")
            return {"commit": git("rev-parse", "HEAD").decode(), "dirty": bool(changed or added)}
    return {"commit": None, "dirty": None}
