"""A song's scores at even steps in time, from any model."""

import bisect
import dataclasses
import numbers

import numpy as np

from jaxmer.datasets import songs as song_loader
from jaxmer.errors import JaxmerError
from jaxmer.inference.moods import SongModel
from jaxmer.log import logger
from jaxmer.music.emotions import DIMENSIONS
from jaxmer.music.songs import Segment, Song

WINDOW = 3.0
"""The least seconds of sound that are scored around each time."""

_LEAST_STEP = 0.01
_MOST_STEPS = 50_000


def times(seconds: float, step: float) -> np.ndarray:
    """The times from 0 that lie `step` apart, and before `seconds`."""
    if not isinstance(step, numbers.Real) or not _LEAST_STEP <= step < np.inf:
        raise JaxmerError(f"step must be {_LEAST_STEP} seconds or more, not {step!r}")
    return np.arange(0, seconds, float(step)).round(6)


def over_time(model: SongModel, song: Song, step: float) -> dict[str, np.ndarray]:
    """Scores a loaded song at each of `times`. `jaxmer.predict_over_time` describes the result."""
    if song.seconds is None:
        raise JaxmerError(f"{song.id} has no times: it needs audio, or synced lyrics")
    if len(seconds := times(song.seconds, step)) > _MOST_STEPS:
        raise JaxmerError(f"{song.id} has over {_MOST_STEPS:,} steps of {step:g} s; take longer")
    (mood,) = model.score([_in_windows(song, seconds, max(step, WINDOW))])
    views = mood.by or {model.reads[0]: mood}
    for warning in (*song.warnings, *(view.reason for view in views.values() if view.reason)):
        logger.warning("%s: %s", song.id, warning)
    if not mood.answered and not any(view.reason for view in views.values()):
        needed = " or ".join(model.reads)
        raise JaxmerError(f"the model needs {needed} with times, and {song.id} has none")
    found = {"seconds": seconds}

    def add(names: list[str], rows: np.ndarray | None) -> None:
        table = np.full((len(seconds), len(names)), np.nan) if rows is None else rows[1:]
        found.update(zip(names, table.astype(float).T, strict=True))

    if not model.target or mood.valence_arousal is not None:
        add(list(DIMENSIONS), mood.rounded().valence_arousal)
    if model.target:
        add(list(model.target.names), mood.outputs)
    if len(model.reads) > 1 and DIMENSIONS[0] in found:
        for source in filter(model.reads.__contains__, ("lyrics", "audio")):
            add([f"{source}_{name}" for name in DIMENSIONS], views[source].valence_arousal)
    return found


def _in_windows(song: Song, seconds: np.ndarray, window: float) -> Song:
    """The song with a line around each time, which has the words and chords of that moment."""
    lines = song.lines if song.is_timed else ()
    starts, windows = [line.start or 0 for line in lines], []
    for time in seconds.tolist():
        at = bisect.bisect(starts, time) - 1
        sung = lines[at] if at >= 0 and time < (lines[at].end or 0) else Segment()
        around = Segment(sung.text, max(time - window / 2, 0), time + window / 2, cast=sung.cast)
        if song.recognised:
            cast = tuple(song_loader.under(around, song.recognised))
            around = dataclasses.replace(around, cast=cast)
        windows.append(around)
    return dataclasses.replace(song, lines=tuple(windows))
