"""The Python API. Each function imports what it needs, so that `import jaxmer` stays quick."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from jaxmer.errors import JaxmerError
from jaxmer.library import embeddings, search
from jaxmer.music.songs import Song
from jaxmer.readers import arguments
from jaxmer.readers.arguments import SongLike, Songs

if TYPE_CHECKING:
    import numpy as np
    from ml_collections import ConfigDict
    from numpy.typing import ArrayLike

    from jaxmer.inference.vectors import Vectors
    from jaxmer.reports.tables import Table

_Function = TypeVar("_Function", bound=Callable[..., Any])


@contextlib.contextmanager
def _public() -> Iterator[None]:
    """A path that the system refuses is wrong input too, and raises `JaxmerError`."""
    try:
        yield
    except OSError as error:
        raise JaxmerError(str(error)[:300]) from error


@_public()
def read(path: SongLike) -> list[Song]:
    """Reads sheets and lyrics, and scores nothing.

    Args:
        path: A file, a folder or a `Song`. The first file that cannot be read raises.

    Returns:
        A record for each song, with `title`, `artist` and `lines`. A line has `text`; a sheet's
        also has `chords` as written and `cast`, and a timed one `start` and `end`.
    """
    from jaxmer.readers import files
    from jaxmer.readers.lyrics import lyric_files

    found: list[Song] = []
    for song in arguments.songs(path):
        if isinstance(song, Song):
            for text in map(str, filter(None, (song.lyrics, song.sheet))):
                found += lyric_files.parse_lines(text, Path(song.title or "song"))
        else:
            found += _raising(files.read_each(song, lyric_files.read_any))
    return found


@_public()
def load_config(
    name: str = "configs/joint.py", overrides: Mapping[str, Any] | None = None
) -> "ConfigDict":
    """Loads a config, to change or to give to `train`.

    Args:
        name: `file` or `file:preset,preset`. `configs/...` means jaxmer's own, in any folder.
        overrides: Maps settings such as `data.path` to values.

    Returns:
        An `ml_collections.ConfigDict`.
    """
    from jaxmer import settings

    return settings.load_config(name, overrides)


def register_features(
    input: str, *, sample_rate: int = 0, version: str = ""
) -> Callable[[_Function], _Function]:
    """A decorator that lets `config.data.features` name a function of your own.

    The function takes one example, and returns an array or a PyTorch tensor of the shape `[width]`,
    or `[frames, width]` at even steps. Its results are cached.

    Args:
        input: What it takes: `audio`, as float32 `[samples]`, or `lyrics`, as a string.
        sample_rate: For audio, the rate in Hz that it takes.
        version: Change it when something changes that jaxmer cannot see, such as a library.
    """
    from jaxmer.features import functions

    has_rate = isinstance(sample_rate, int) and sample_rate > 0
    if (input, has_rate) not in (("audio", True), ("lyrics", False)):
        raise JaxmerError('register_features takes "audio" with a sample_rate, or "lyrics"')

    def register(function: _Function) -> _Function:
        name = function.__name__
        functions.EXTRACTORS[name] = functions.Extractor(
            name, function, input, sample_rate, version
        )
        return function

    return register


@_public()
def train(config: "ConfigDict", workdir: str | Path) -> dict[str, Any]:
    """Prepares the data, trains or resumes, evaluates, and writes the report.

    Args:
        config: What `load_config` returned.
        workdir: The run's folder, on a disk or in a bucket.

    Returns:
        The contents of the run's metrics.json.
    """
    from jaxmer import backend, settings
    from jaxmer.experiments import runner
    from jaxmer.training.workdir import Workdir

    backend.prefer_determinism()
    config = settings.complete(config)
    return runner.train(config, Workdir(workdir))


@_public()
def evaluate(
    workdir: str | Path,
    *,
    stage: str | None = None,
    step: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    model: str | Path | None = None,
) -> dict[str, Any]:
    """Rebuilds a run's metrics and report from its workdir alone, or scores a finished model.

    With `stage` or `overrides`, a run's results go under its `evaluations/`.

    Args:
        workdir: The run's folder. With `model`, a new folder for the results.
        stage: Scores only this stage.
        step: A kept step of that stage, in place of the latest.
        overrides: Names other data to score, as in `{"data.path": "other.csv"}`.
        model: `small`, `large`, `open` or the folder of an export, to score on that data.

    Returns:
        The contents of the metrics.json that was written.
    """
    from jaxmer import settings
    from jaxmer.experiments import runner
    from jaxmer.training.workdir import Workdir

    if model:
        if stage or step is not None:
            raise JaxmerError("a finished model has no stages or steps")
        named = {**(overrides or {}), "model": model}
        return train(load_config(str(settings.CONFIGS / "score.py"), named), workdir)
    run = Workdir(workdir)
    config = run.config()
    if step is not None and not stage:
        stages = list(run.stages())
        if len(stages) != 1:
            raise JaxmerError("--step needs --stage, since each stage counts its own steps")
        (stage,) = stages
    other = settings.other_data(config, overrides) if overrides else None
    return runner.evaluate(run, stage, step, other)


def follow(
    workdir: str | Path, *, stage: str | None = None, overrides: Mapping[str, Any] | None = None
) -> Iterator[dict[str, Any]]:
    """Yields the metrics of each new checkpoint of a running job, and ends when the job does.

    The arguments are those of `evaluate`.
    """
    from jaxmer.experiments import following
    from jaxmer.training.workdir import Workdir

    return following.follow(
        Workdir(workdir),
        lambda name, step: evaluate(workdir, stage=name, step=step, overrides=overrides),
        stage,
    )


def describe(metrics: Mapping[str, Any]) -> str:
    """Returns the metrics of `train` or `evaluate` as the command line prints them."""
    from jaxmer.experiments import runner

    return runner.describe(metrics)


@_public()
def compare(
    workdirs: str | Path | Iterable[str | Path],
    *,
    against: str | None = None,
    metrics: str | Iterable[str] = (),
) -> "Table":
    """Ranks the models of several runs by validation, and shows their test scores.

    Args:
        workdirs: Finished runs, folders of sweeps, or CSV files of another program's predictions.
        against: The row that every other is tested against, as `RUN:MODEL`. By default each model
            is tested against itself in the first run.
        metrics: The scores to show, such as `"auc,pr_auc"`, or `"all"`. By default, those on which
            a report tests its rows.

    Returns:
        A table with `header` and `rows`. Its methods `text`, `csv` and `latex` format it.
    """
    from jaxmer import settings
    from jaxmer.experiments import compare as comparison

    names = settings.split_names(metrics if isinstance(metrics, str) else ",".join(metrics))
    return comparison.compare(
        [workdirs] if isinstance(workdirs, str | os.PathLike) else list(workdirs), against, names
    )


@_public()
def export(workdir: str | Path, out: str | Path, *, stage: str | None = None) -> None:
    """Writes a run's model, with its card, into a folder that needs nothing else.

    Args:
        workdir: The run's folder.
        out: A new or empty folder.
        stage: The model to write. By default it is the one that did best on validation.
    """
    from jaxmer import storage
    from jaxmer.experiments import runner
    from jaxmer.training.workdir import Workdir

    runner.export(Workdir(workdir), storage.place(out), stage)


@_public()
def predict(
    paths: Songs,
    *,
    model: str | Path | None = None,
    transcribe: bool | None = None,
    whisper: str | None = None,
    chords: bool | None = None,
    align: bool | None = None,
    aligner: str | None = None,
) -> list[dict[str, Any]]:
    """Scores songs, as a whole and line by line.

    Args:
        paths: A path or a `Song`, or a list, array or pandas Series of them. A path may be a file,
            a folder or a table.
        model: `small` (the default), `large`, `open`, or the folder of an export.
        transcribe: Whether to transcribe a recording that has no lyrics. By default it is
            transcribed if the extra `transcribe` is installed.
        whisper: The name or folder of the Whisper model that transcribes it.
        chords: Whether to recognise the chords of a recording that has no sheet, for its
            `timeline`. By default they are recognised unless a path is a folder or a table, and
            for aligned songs. A model that scores recognised chords always gets them.
        align: Whether to time lyrics that have a recording and no times, so that each line gets
            its sound and chords. By default only `large` does.
        aligner: The name or folder of the wav2vec 2.0 CTC model that aligns them.

    Returns:
        A dictionary for each song, as `jaxmer predict --json` prints it. A file that cannot be
        read gives one with the status `error`.
    """
    from jaxmer.features import transcription
    from jaxmer.inference.predictor import Predictor
    from jaxmer.readers import discovery

    songs = arguments.songs(paths)
    predictor = Predictor.load(model, transcription.choose(transcribe, whisper))
    predictor = predictor.showing_chords(chords, songs).aligning(align, aligner)
    return [record for _, records in predictor.predict(discovery.find(songs)) for record in records]


@_public()
def align(
    paths: Songs,
    lyrics: SongLike | None = None,
    *,
    out: str | Path | None = None,
    format: str | None = None,
    aligner: str | None = None,
) -> list[dict[str, Any]]:
    """Times each line and word of plain lyrics or a sheet, by forced alignment with the recording.

    Args:
        paths: As for `predict`. A recording with no lyrics has those beside it, or in its tags.
        lyrics: The lyrics of one recording's file: a file, or a `Song` with `lyrics` or a `sheet`.
        out: A folder to write into; or for one song, a file. No file is ever replaced.
        format: `lrc` or `chordpro`. With no `out`, each result has that file as its `text`.
        aligner: The name or folder of a wav2vec 2.0 CTC model. The usual one is downloaded once.

    Returns:
        A dictionary for each song, as `jaxmer align --json` prints it.
    """
    from jaxmer.library import aligning
    from jaxmer.readers import audio

    songs = arguments.songs(paths)
    if lyrics is not None:
        if [isinstance(song, Path) and audio.is_audio(song) for song in songs] != [True]:
            raise JaxmerError("lyrics go with the path of one recording; give samples in one Song")
        songs += arguments.songs(lyrics)
    folder = Path(out).expanduser() if out else None
    return list(aligning.align(songs, format=format, out=folder, aligner=aligner))


@_public()
def predict_over_time(
    song: "Songs | ArrayLike",
    rate: int | None = None,
    step: float = 0.5,
    *,
    model: str | Path | None = None,
) -> "dict[str, np.ndarray]":
    """Scores one song at even steps, from the sound around each time and the line sung at it.

    Lyrics and sheets count only where they have times. Nothing is transcribed.

    Args:
        song: A path, the paths of one song's files, a `Song`, or samples as a `Song` takes them.
        rate: The sample rate. Give it with samples, and only then.
        step: The seconds between two times.
        model: `small` (the default), `large`, `open`, `audio`, or the folder of an export.

    Returns:
        Arrays of one length, which `pandas.DataFrame` takes: `seconds`, `valence` and `arousal`,
        and of a pool, `lyrics_valence` and so on. An export gives its own labels or ratings, and
        the first two only if it has them. What was not scored, such as silence, is NaN.
    """
    from jaxmer.inference import curves
    from jaxmer.inference.predictor import Predictor
    from jaxmer.readers import discovery

    given: Any = song
    if rate is not None or getattr(getattr(song, "dtype", None), "kind", "O") in "fiu":
        given = Song(audio=given, rate=rate)
    entries = list(_raising(itertools.islice(discovery.find(arguments.songs(given)), 2)))
    predictor = Predictor.load(model)
    if len(entries) != 1 or len(songs := predictor.read(entries[0])) != 1:
        raise JaxmerError("predict_over_time takes one song; call it for each")
    return curves.over_time(predictor.model, songs[0], step)


@_public()
def separate(
    paths: Songs,
    out: str | Path,
    *,
    model: str | Path | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Splits songs into `out/<name>/vocals.wav` and `accompaniment.wav`.

    Args:
        paths: Recordings, folders of them, or `Song`s with audio.
        out: The folder to write into.
        model: The export of a separation run. By default it is the separator that ships.
        overwrite: Whether stems that are there may be replaced. An input never is.

    Returns:
        Each song's folder.
    """
    from jaxmer.inference import separators

    songs, folder = arguments.songs(paths), Path(out).expanduser()
    found = separators.write_stems(
        songs, folder, separators.load(model).separate, overwrite=overwrite
    )
    return list(_raising(found))


@_public()
def load_vectors(folder: str | Path, space: str = "joint") -> "Vectors":
    """Reads the vectors of a joint run's export.

    Args:
        folder: The export.
        space: `joint`, `chords` or `lyrics`.

    Returns:
        Vectors that are looked up as `vectors["A:min"]`, with the methods `nearest` and `embed`.
    """
    from jaxmer.inference import vectors

    return vectors.load(folder, space)


@_public()
def load_model(folder: str | Path = "small") -> Any:
    """Reads one network, to call from your own code.

    Args:
        folder: The name of a model that ships: `small`, `large` or `open` for lyrics, and `audio`
            for sound. Or the folder of an export of the lyrics or the audio job.

    Returns:
        A model. Its `predict` takes texts, or clips, and returns a list with a dictionary of scores
        for each. Its `apply(variables, inputs)` is a pure function of its `variables` and of what
        its `encode` returns.
    """
    from jaxmer.inference import exports

    return exports.load_network(folder)


embed = _public()(embeddings.embed)
similar = _public()(search.similar)
playlist = _public()(search.playlist)


def _raising(results: Iterable[Any]) -> Iterator[Any]:
    """Raises the first error among results, where a command would report it and go on."""
    for result in results:
        if isinstance(result, JaxmerError):
            raise result
        yield result
