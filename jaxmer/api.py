"""The Python API. Each function imports what it needs, so that `import jaxmer` stays quick."""

import functools
import importlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from jaxmer.errors import JaxmerError
from jaxmer.readers import arguments
from jaxmer.readers.arguments import SongLike, Songs
from jaxmer.readers.memory import Song

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from jaxmer.inference.audio_models import AudioModel
    from jaxmer.inference.text_models import TrainedModel
    from jaxmer.inference.vectors import Vectors
    from jaxmer.music.lyrics import Lyrics
    from jaxmer.music.songs import Song as Sheet
    from jaxmer.reports.tables import Table


_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def _public(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """A path that the system refuses is wrong input too, and raises `JaxmerError`."""

    @functools.wraps(function)
    def checked(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        try:
            return function(*args, **kwargs)
        except OSError as error:
            raise JaxmerError(str(error)[:300]) from error

    return checked


@_public
def read(path: SongLike) -> "list[Sheet | Lyrics]":
    """Reads sheets and lyrics, and scores nothing.

    Args:
        path: A file, a folder or a `Song`. The first file that cannot be read raises.

    Returns:
        A record for each song, with `title`, `artist` and `lines`. A line has `text`; a sheet's
        also has `chords` as written and `cast`, and a timed one `start` and `end`.
    """
    from jaxmer.readers import files, lyric_files

    found: list[Sheet | Lyrics] = []
    for song in arguments.songs(path):
        if isinstance(song, Song):
            for text in filter(None, (song.lyrics, song.sheet)):
                found += lyric_files.parse_lines(text, Path(song.title or "song"))
        else:
            found += _raising(files.read_each(song, lyric_files.read_any))
    return found


def load_config(
    name: str = "configs/joint.py", overrides: Mapping[str, Any] | None = None
) -> "ConfigDict":
    """Loads `file[:preset,preset]`. `overrides` maps names such as `data.path` to values."""
    from jaxmer import settings

    return settings.load_config(name, overrides)


def train(config: "ConfigDict", workdir: str | Path) -> dict[str, Any]:
    """Prepares data, trains or resumes, evaluates and writes the report. Returns the metrics."""
    from jaxmer import settings
    from jaxmer.training import devices
    from jaxmer.training.workdir import Workdir

    devices.prefer_determinism()
    config = settings.complete(config)
    return dict(_experiment(config.experiment).train(config, Workdir(workdir)))


def evaluate(
    workdir: str | Path,
    *,
    stage: str | None = None,
    step: int | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Rebuilds the metrics and the report from the workdir alone.

    With `stage`, scores just that stage, at `step` if given. With `overrides` such as
    `{"data.path": ...}`, scores other data. Both write under `evaluations/`.
    """
    from jaxmer import settings
    from jaxmer.training.workdir import Workdir

    run = Workdir(workdir)
    config, other = run.config(), None
    if step is not None and not stage:
        stages = list(run.stages())
        if len(stages) != 1:
            raise JaxmerError("--step needs --stage, since each stage counts its own steps")
        (stage,) = stages
    if overrides:
        other = settings.other_data(config, overrides)
    return dict(_experiment(config.experiment).evaluate(run, stage, step, other))


def follow(
    workdir: str | Path, *, stage: str | None = None, overrides: Mapping[str, Any] | None = None
) -> Iterator[dict[str, Any]]:
    """Evaluates each new checkpoint of a running job, and ends when the job does."""
    from jaxmer.experiments import following
    from jaxmer.training.workdir import Workdir

    return following.follow(
        Workdir(workdir),
        lambda name, step: evaluate(workdir, stage=name, step=step, overrides=overrides),
        stage,
    )


def describe(metrics: Mapping[str, Any]) -> str:
    """The results as the command line prints them."""
    return str(_experiment(metrics["experiment"]).describe(metrics))


@_public
def compare(workdirs: str | Path | Iterable[str | Path], *, against: str | None = None) -> "Table":
    """Ranks the models of several runs by validation, and shows their test scores.

    Args:
        workdirs: Finished runs, or folders of sweeps.
        against: The row that every other is tested against, as `RUN:MODEL`. By default each model
            is tested against itself in the first run.

    Returns:
        A table with `header` and `rows`. Its methods `text`, `csv` and `latex` format it.
    """
    from jaxmer.experiments import compare as comparison

    return comparison.compare(
        [workdirs] if isinstance(workdirs, str | os.PathLike) else list(workdirs), against
    )


def export(workdir: str | Path, out: str | Path, *, stage: str | None = None) -> None:
    """Writes the run's model, or that of one `stage`, into `out`, a new or empty folder."""
    from jaxmer import storage
    from jaxmer.training.workdir import Workdir

    run = Workdir(workdir)
    _experiment(run.config().experiment).export(run, storage.place(out), stage)


def predict(
    paths: Songs,
    *,
    model: str | Path | None = None,
    transcribe: bool | None = None,
    whisper: str | None = None,
) -> list[dict[str, Any]]:
    """Each song's emotion, as `jaxmer predict --json` gives it. A bad file gets an `error`."""
    from jaxmer.features import transcription
    from jaxmer.inference.timelines import Predictor
    from jaxmer.readers import catalogue

    songs = arguments.songs(paths)
    predictor = Predictor.load(model, transcription.choose(transcribe, whisper))
    found = predictor.predict(catalogue.find(songs))
    return [record for _, records in found for record in records]


def separate(
    paths: Songs,
    out: str | Path,
    *,
    model: str | Path | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Writes `out/<name>/vocals.wav` and `accompaniment.wav`, and returns those folders."""
    from jaxmer.inference import separators

    songs = arguments.songs(paths)
    found = separators.load(model).separate_files(songs, Path(out), overwrite=overwrite)
    return list(_raising(found))


def load_vectors(folder: str | Path, space: str = "joint") -> "Vectors":
    """Reads one space of an export: `joint`, `chords` or `lyrics`."""
    from jaxmer.inference import vectors

    return vectors.load(folder, space)


def load_model(folder: str | Path) -> "TrainedModel | AudioModel":
    """Reads an export of the lyrics or the audio job. Its `predict` takes texts, or clips."""
    from jaxmer import storage
    from jaxmer.inference import audio_models, exports, text_models

    place = storage.local(folder)
    return (audio_models if exports.read(place).get("model") == "audio" else text_models).load(
        place
    )


def _raising(results: Iterable[Any]) -> Iterator[Any]:
    for result in results:
        if isinstance(result, JaxmerError):
            raise result
        yield result


def _experiment(name: str) -> ModuleType:
    module = importlib.import_module(f"jaxmer.experiments.{name}")
    return (
        importlib.import_module("jaxmer.experiments.runner") if hasattr(module, "JOB") else module
    )
