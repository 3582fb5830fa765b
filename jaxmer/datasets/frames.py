"""Brings ratings over time onto an even grid, and moves them back by the raters' lag."""

from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxmer.errors import FileError
from jaxmer.music.songs import Segment, Song

_FINEST = 0.1  # Seconds. Ratings that come more often are averaged.
_OVERRUN = 2.0  # Ratings may go on for this many seconds after the recording.


def step(songs: Sequence[Song]) -> float:
    """The usual time between two ratings, in seconds."""
    gaps = np.concatenate([[], *(np.diff(song.curve.times) for song in songs if song.curve)])
    return max(_FINEST, round(float(np.median(gaps)), 3)) if len(gaps) else 1.0


def spans(song: Song, seconds: float, step: float, data: ConfigDict) -> tuple[Segment, ...]:
    """The rated part of a recording that lasts `seconds`, cut evenly into segments.

    A rating belongs to the sound `data.lag_seconds` before it. A frame with no rating is NaN.
    """
    assert song.curve
    source = song.lines[0].source
    times = song.curve.times - data.get("lag_seconds", 0.0)
    if times[-1] > seconds + step + _OVERRUN:
        detail = f"{song.id!r} is rated until {song.curve.times[-1]:g} s, and lasts {seconds:.2f} s"
        raise FileError(source, "ratings past the end", detail)
    inside = (times >= 0) & (times < seconds - _FINEST) & ~np.isnan(song.curve.values).all(1)
    if not inside.any():
        raise FileError(source, "no ratings", f"{song.id!r} has none after the raters' lag")
    times, values = times[inside], song.curve.values[inside]
    places = np.round((times - times[0]) / step).astype(int)
    sums, counts = np.zeros((2, places[-1] + 1, values.shape[1]))
    np.add.at(sums, places, np.nan_to_num(values))
    np.add.at(counts, places, ~np.isnan(values))
    grid = np.where(counts > 0, sums / counts.clip(1), np.nan)

    count = round(len(grid) * step / max(data.segment_seconds, step))
    found = []
    for rows in np.array_split(np.arange(len(grid)), max(1, count)):
        start, end = (round(float(times[0] + row * step), 3) for row in (rows[0], rows[-1] + 1))
        if not np.isnan(grid[rows]).all():
            found.append(Segment("", start, min(end, seconds), frames=grid[rows], source=source))
    return tuple(found)
