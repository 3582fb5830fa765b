"""Cuts a recording into labelled clips, by its timed words or its timed ratings."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxmer.datasets.dataset import Example
from jaxmer.datasets.sources import LabelledSong
from jaxmer.errors import FileError
from jaxmer.music.songs import CURVES, Segment, Song
from jaxmer.readers import labelled
from jaxmer.readers.tables import ratings

SHORTEST = 0.1  # Seconds, of a clip and of a frame. Ratings that come more often are averaged.
_RATINGS_OVERRUN = 2.0  # Seconds by which ratings may outlast their recording.


def frame_seconds(found: Sequence[LabelledSong]) -> float:
    """The usual time between two ratings, or 0 if no song is read for its ratings over time."""
    rated = [x.song.curve for x in found if x.song.curve and x.source.wanted.target == CURVES]
    gaps = np.concatenate([[], *(np.diff(curve.times) for curve in rated)])
    return max(SHORTEST, round(float(np.median(gaps)), 3)) if len(gaps) else float(bool(rated))


def clips(each: LabelledSong, seconds: float, step: float, data: ConfigDict) -> list[Segment]:
    """The segments of its timed words; or else its timed ratings; or else one with no times."""
    song, sung, target = each.song, each.sung, each.source.wanted.target
    if target == CURVES and song.curve:
        frames = _frames(song, seconds or song.curve.times[-1] + step, step, data)
        lines = each.loaded.lines if each.loaded else ()
        return [dataclasses.replace(clip, text=words(lines, clip)) for clip in frames]
    if sung and is_synced(each.loaded.lines if each.loaded else sung):
        if not (each.loaded or song.has_words):  # A lyric file's last end is often a guess.
            sung = tuple(
                dataclasses.replace(x, end=min(x.end or 0, seconds))
                if (x.start or 0) < seconds
                else x
                for x in sung
            )
        cut = Song(song.id, sung).segments(data.segment_seconds)
    elif song.is_timed:
        cut = list(song.lines)
    elif len({line.rating for line in sung}) > 1:
        raise FileError(
            sung[0].source, "two labels for one song", "give each line a start and an end"
        )
    else:
        whole = sung[0] if sung else labelled.whole_rating(song) or Segment()
        cut = [dataclasses.replace(whole, start=None, end=None, text=words(sung))]
    if not (cut := [clip for clip in cut if clip.has(target)]):
        raise each.source.no_label(song.lines[0].source or song.id)
    return cut


def _frames(song: Song, seconds: float, step: float, data: ConfigDict) -> list[Segment]:
    """The rated part of a recording that lasts `seconds`, cut evenly into segments.

    A rating belongs to the sound `data.lag_seconds` before it. A frame with no rating is NaN.
    """
    assert song.curve
    source = song.lines[0].source
    times = song.curve.times - data.get("lag_seconds", 0.0)
    if times[-1] > seconds + step + _RATINGS_OVERRUN:
        detail = f"{song.id!r} is rated until {song.curve.times[-1]:g} s, and lasts {seconds:.2f} s"
        raise FileError(source, "ratings past the end", detail)
    inside = (times >= 0) & (times < seconds - SHORTEST) & ~np.isnan(song.curve.values).all(1)
    if not inside.any():
        raise FileError(source, "no ratings", f"{song.id!r} has none after the raters' lag")
    times, values = times[inside], song.curve.values[inside]
    places = np.round((times - times[0]) / step).astype(int)
    grid = ratings.means_by(places, values)

    count = round(len(grid) * step / max(data.segment_seconds, step))
    found = []
    for rows in np.array_split(np.arange(len(grid)), max(1, count)):
        start, end = (round(float(times[0] + row * step), 3) for row in (rows[0], rows[-1] + 1))
        if not np.isnan(grid[rows]).all():
            found.append(Segment("", start, min(end, seconds), frames=grid[rows], source=source))
    return found


def is_synced(lines: Sequence[Segment]) -> bool:
    """Whether they have both words and times."""
    return any(line.text for line in lines) and lines[0].start is not None


def within(lines: Sequence[Segment], clip: Segment | Example) -> list[Segment]:
    """The lines that start in the clip."""
    return [line for line in lines if (clip.start or 0) <= (line.start or 0) < (clip.end or 0)]


def words(lines: Sequence[Segment], clip: Segment | Example | None = None) -> str:
    """The text of all the lines, or if they are timed, of those that start in the clip."""
    lines = within(lines, clip) if clip and is_synced(lines) else lines
    return "\n".join(line.text for line in lines if line.text)
