"""The Python API. Each function imports what it needs, so that `import jaxmer` stays quick."""

import importlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from jaxmer.errors import JaxmerError

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from jaxmer.inference.text_models import TrainedModel
    from jaxmer.inference.vectors import Vectors
    from jaxmer.music.lyrics import Lyrics
    from jaxmer.music.songs import Song
    from jaxmer.reports.tables import Table

_EXPERIMENTS = ("joint", "lyrics")


def read(path: str | Path) -> "list[Song | Lyrics]":
    """The sheets and lyrics in a file or folder. Raises on the first file that cannot be read."""
    from jaxmer.readers import lyric_files

    songs = []
    for song in lyric_files.read_any(Path(path)):
        if isinstance(song, JaxmerError):
            raise song
        songs.append(song)
    return songs


def load_config(
    name: str = "configs/joint.py", overrides: Mapping[str, Any] | None = None
) -> "ConfigDict":
    """Loads `file[:preset,preset]`. `overrides` maps names such as `data.path` to values."""
    from jaxmer import settings

    return settings.load_config(name, overrides)


def train(config: "ConfigDict", workdir: str | Path) -> dict[str, Any]:
    """Prepares data, trains or resumes, evaluates and writes the report. Returns the metrics."""
    from jaxmer.training.workdir import Workdir

    return dict(_experiment(config.get("experiment")).train(config, Workdir(workdir)))


def evaluate(
    workdir: str | Path, *, stage: str | None = None, step: int | None = None
) -> dict[str, Any]:
    """Rebuilds the metrics and the report from the workdir alone.

    With `stage`, scores just that stage, at `step` if given, and writes under `evaluations/`.
    """
    from jaxmer.training.workdir import Workdir

    if step is not None and not stage:
        raise JaxmerError("--step needs --stage, since each stage counts its own steps")
    run = Workdir(workdir)
    return dict(_experiment(run.config().experiment).evaluate(run, stage, step))


def describe(metrics: Mapping[str, Any]) -> str:
    """The results as the command line prints them."""
    return str(_experiment(metrics["experiment"]).describe(metrics))


def compare(workdirs: Sequence[str | Path]) -> "Table":
    """One table of several runs; its `text`, `csv` and `latex` methods format it."""
    from jaxmer.experiments import compare as comparison

    return comparison.compare(workdirs)


def export(workdir: str | Path, out: str | Path, *, stage: str | None = None) -> None:
    """Writes the run's model, or that of one `stage`, into `out`, a new or empty folder."""
    from jaxmer.training.workdir import Workdir

    run = Workdir(workdir)
    _experiment(run.config().experiment).export(run, Path(out).expanduser(), stage)


def load_vectors(folder: str | Path, space: str = "joint") -> "Vectors":
    """Reads one space of an export: `joint`, `chords` or `lyrics`."""
    from jaxmer.inference import vectors

    return vectors.load(folder, space)


def load_model(folder: str | Path) -> "TrainedModel":
    """Reads an export of the lyrics job. Its `predict` takes a list of texts."""
    from jaxmer.inference import text_models

    return text_models.load(folder)


def _experiment(name: str | None) -> ModuleType:
    if name not in _EXPERIMENTS:
        raise JaxmerError(
            f"config.experiment must be one of {', '.join(_EXPERIMENTS)}, not {name!r}"
        )
    return importlib.import_module(f"jaxmer.experiments.{name}")
