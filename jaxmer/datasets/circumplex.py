"""The one rule by which corpora with different labels meet: as valence and arousal, from -1 to 1.

A class stands for a point of Russell's (1980) circumplex, and ratings are mapped by a straight line
between the ends of their scales.
"""

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxmer.datasets import affect_labels, targets
from jaxmer.datasets.corpora import polarity
from jaxmer.datasets.sources import LabelledSong, LabelledSongs, Source
from jaxmer.errors import FileError, JaxmerError
from jaxmer.music.emotions import DIMENSIONS, EMOTIONS, QUADRANTS
from jaxmer.music.songs import CLASSES, CURVES, RATINGS, Segment, Song
from jaxmer.readers.tables.label_tables import known_values
from jaxmer.readers.tables.labels import Wanted

SCALE = (-1.0, 1.0)
_CENTRE = 0.5  # Of a quadrant, and of either half of an axis.
_CENTRES = {name: (_CENTRE * v, _CENTRE * a) for name, (v, a) in QUADRANTS.items()}

POINTS: Mapping[str, tuple[float, float]] = {
    **_CENTRES,
    **{f"q{number}": point for number, point in enumerate(_CENTRES.values(), 1)},
    "positive": (_CENTRE, np.nan),
    "neutral": (0.0, np.nan),
    "negative": (-_CENTRE, np.nan),
    **{
        name: (_CENTRE if name == "joy" else -_CENTRE, 2 * affect_labels.AROUSAL[name] - 1)
        for name in EMOTIONS
    },
}
"""The valence and arousal that each class stands for. NaN is what it does not tell."""

_OVERLAP = 0.8  # Two ranges of ratings that share this much of their union are of one scale.


class Aligned(NamedTuple):
    """The songs of all sources, once their labels have met.

    Attributes:
        notes: For the report, how each source's labels were mapped.
        scale: The ends of the ratings, if they are now all on one that is stated.
        categorical: The sources whose ratings stand for classes.
    """

    songs: LabelledSongs
    notes: list[str]
    scale: tuple[float, float] | None = None
    categorical: Sequence[str] = ()


def rescaled(values: np.ndarray, source: ArrayLike, target: ArrayLike) -> np.ndarray:
    """Maps `[..., names]` ratings by a straight line. An end is one number, or one a name."""
    (low, high), (new_low, new_high) = np.array(source, float), np.array(target, float)
    return np.asarray(new_low + (values - low) * (new_high - new_low) / (high - low))


def align(songs: LabelledSongs, *, across: bool, trained: Sequence[str] | None) -> Aligned:
    """Brings the labels of several sources together.

    Args:
        songs: Those of all sources.
        across: Whether all must be of one head, as for `data.cross_corpus`. Unless they have the
            same classes or labels, they are then ratings on `SCALE`. Otherwise only the user's
            ratings are mapped, to the scale of the first source that has ratings.
        trained: The labels of a finished model that is to be tested on them.
    """
    sources = collections.defaultdict[Source, list[LabelledSong]](list)
    for each in songs:
        sources[each.source].append(each)
    rated = {source: own for source, own in sources.items() if source.wanted.is_rated}
    ends = {source: _ends(source, own, check=not trained) for source, own in rated.items()}
    if not across:
        return Aligned(songs, *_join_first(rated, ends))
    differ = set(trained) <= set(DIMENSIONS) if trained else len(targets.head_names(songs)) > 1
    if not (rated or differ):
        return Aligned(songs, [])

    wanted = next(iter(rated)).wanted if rated else Wanted(RATINGS, ",".join(trained or ()))
    wanted, notes = dataclasses.replace(wanted, names=()), []
    for source, own in sources.items():
        if source.wanted.target == wanted.target:
            _rescale(own, ends[source], SCALE)
            notes.append(_note(source, ends[source], SCALE))
        elif CURVES in (wanted.target, source.wanted.target):
            raise JaxmerError("across corpora, either all ratings are over time, or none are")
        else:
            _place(own, wanted.numbers)
            notes.append(f"The labels of {source.title} stand for points of valence and arousal.")
        _reassign(own, dataclasses.replace(source, wanted=wanted, scale=SCALE))
    kept = [each for each in songs if each.song.lines]
    return Aligned(kept, notes, SCALE, [each.name for each in sources if each not in rated])


def _join_first(
    rated: Mapping[Source, LabelledSongs], ends: Mapping[Source, np.ndarray]
) -> tuple[list[str], tuple[float, float] | None]:
    """Puts the user's ratings on the first source's scale. Returns notes, and that scale."""
    notes, first = [], next(iter(rated), None)
    for source, own in list(rated.items())[1:]:
        if not first or source.corpus or source.wanted.target != first.wanted.target:
            continue
        (low, high), (first_low, first_high) = ends[source], ends[first]
        shared = np.minimum(high, first_high) - np.maximum(low, first_low)
        union = np.maximum(high, first_high) - np.minimum(low, first_low)
        if not (source.scale and first.scale) and (shared >= _OVERLAP * union).all():
            notes.append(f"The ratings of {source.title} are taken to be on {first.title}'s scale.")
        elif not np.array_equal(ends[source], ends[first]):
            _rescale(own, ends[source], ends[first])
            notes.append(_note(source, ends[source], ends[first]))
        _reassign(own, dataclasses.replace(source, scale=first.scale))
    return notes, first.scale if first else None


def _ends(source: Source, songs: LabelledSongs, *, check: bool) -> np.ndarray:
    """`[2, names]`: the ends of a source's scale, or if it states none, its extreme ratings.

    Raises:
        FileError: One of the user's ratings is off its scale. With `check`, also if a column is
            constant, and so has no R² or r.
    """
    names, lines = source.wanted.numbers, [line for each in songs for line in each.song.lines]
    values = [_ratings(line).reshape(-1, len(names)) for line in lines]
    joined = np.concatenate(values)
    ends = np.array([np.fmin.reduce(joined), np.fmax.reduce(joined)])
    for name, (low, high) in zip(names, ends.T, strict=True):
        if check and not source.corpus and not low < high:
            said = "empty" if np.isnan(low) else f"{low:g}"
            detail = f"{name!r} is always {said}; leave it out of --config.data.label_column"
            raise FileError(source.labels or source.path, "constant column", detail)
    if not source.scale:
        return np.where(ends[0] < ends[1], ends, np.nan_to_num(ends) + np.c_[[-1, 1]])
    low, high = source.scale
    for line, rows in () if source.corpus else zip(lines, values, strict=True):
        for row, column in np.argwhere((rows < low) | (rows > high))[:1]:
            detail = f"{names[column]} is {rows[row, column]:g}, not from {low:g} to {high:g}"
            raise FileError(line.source, "rating off --config.data.scale", detail)
    return np.tile(source.scale, (len(names), 1)).T


def _ratings(line: Segment) -> np.ndarray:
    return np.array(line.values, float) if line.frames is None else line.frames


def _rescale(songs: LabelledSongs, source: np.ndarray, target: ArrayLike) -> None:
    def mapped(line: Segment, _: Song) -> Segment:
        values = rescaled(_ratings(line), source, target)
        if line.frames is None:
            return dataclasses.replace(line, values=known_values(values))
        return dataclasses.replace(line, frames=values)

    _relabel(songs, mapped)


def _place(songs: LabelledSongs, names: Sequence[str]) -> None:
    """Gives each line the point of its classes as its ratings. One that has none is left out."""
    source = songs[0].source
    if unknown := [name for name in names if name not in DIMENSIONS]:
        raise JaxmerError(f"{source.title} has no column {unknown[0]!r}, and no class tells it")

    def placed(line: Segment, song: Song) -> Segment:
        point = dict(zip(DIMENSIONS, _point(line, song, source), strict=True))
        return dataclasses.replace(line, labels=(), values=known_values(point[x] for x in names))

    _relabel(songs, placed)
    if not any(each.song.lines for each in songs):
        raise JaxmerError(f"the labels of {source.title} say nothing of {' or '.join(names)}")


def _point(line: Segment, song: Song, source: Source) -> Sequence[float]:
    """That of its class; or of soft or several labels, the mean of theirs, by their shares."""
    wanted = source.wanted
    if wanted.target != CLASSES:
        shares = dict(line.labels)
        if shares.keys() & DIMENSIONS:  # Each is whether that value is positive.
            return [_CENTRE * (2 * shares.get(name, np.nan) - 1) for name in DIMENSIONS]
    elif "adjective" in song.columns:
        return polarity.adjective_values(song)
    else:
        votes = (share or 0.0 for share in line.values)
        shares = dict(zip(wanted.numbers, votes, strict=False)) or {line.label: 1}
        if unknown := [name for name in shares if name not in POINTS]:
            detail = (
                f"the corpora differ in their labels, and so meet through valence and arousal, "
                f"but {unknown[0]!r} is not one of {', '.join(POINTS)}"
            )
            raise FileError(line.source or source.title, "unknown label", detail)
    known = [name for name in shares if name in POINTS and shares[name]]
    points = np.array([POINTS[name] for name in known]).reshape(-1, 2)
    weights = np.array([shares[name] for name in known], float)[:, None] * ~np.isnan(points)
    with np.errstate(invalid="ignore"):
        return list(np.nansum(weights * points, 0) / weights.sum(0))


def _relabel(songs: LabelledSongs, change: Callable[[Segment, Song], Segment]) -> None:
    for each in songs:
        lines = (change(line, each.song) for line in each.song.lines)
        kept = tuple(line for line in lines if line.has(RATINGS) or line.has(CURVES))
        each.song = dataclasses.replace(each.song, lines=kept)


def _reassign(songs: LabelledSongs, source: Source) -> None:
    for each in songs:
        each.source = source


def _note(source: Source, ends: np.ndarray, target: ArrayLike) -> str:
    def span(pairs: np.ndarray) -> str:
        spans = [f"{low:.3g} to {high:.3g}" for low, high in pairs.reshape(2, -1).T]
        return " and ".join(spans[:1] if len(set(spans)) == 1 else spans)

    assumed = "" if source.scale else " Those are its extremes; data.scale states its true ends."
    mapping = f"from {span(ends)} onto {span(np.array(target))}"
    return f"The ratings of {source.title} are mapped {mapping}.{assumed}"
