"""The inputs that `data.features` names: files of vectors by song id, and registered functions."""

import collections
import dataclasses
import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import audio_store, corpora, grouping
from jaxmer.datasets.crops import TimedValues
from jaxmer.datasets.dataset import Dataset, Example
from jaxmer.datasets.sources import LabelledSong, LabelledSongs
from jaxmer.errors import FileError, JaxmerError
from jaxmer.features import caches, functions
from jaxmer.progress import progress
from jaxmer.readers.artists import artist_key
from jaxmer.readers.feature_files import FeatureFile

_OVERRUN = 2.0  # Seconds by which a clip may outlast the frames of its song.
_MOST_SHOWN = 3


class _Grid(NamedTuple):
    """A clip's times of rating, and the deviation of the Gaussian that takes frames to them."""

    times: np.ndarray
    smoothing: float


def _items(data: ConfigDict) -> Iterator[tuple[str, str]]:
    """Yields any name, and the source, of each `SOURCE` or `NAME=SOURCE` in `data.features`."""
    given = data.get("features", "")
    for entry in [given] if os.path.isfile(given) else settings.split_names(given):
        named = not os.path.isfile(entry) and re.fullmatch(r"([\w-]+)=(.+)", entry)
        yield (named[1], named[2]) if named else ("", entry)


def has_files(data: ConfigDict) -> bool:
    """Whether `data.features` names a file, which makes the audio optional."""
    return any(source not in functions.EXTRACTORS for _, source in _items(data))


def _locate(source: str) -> Path:
    if source.isidentifier() and not Path(source).exists():
        raise JaxmerError(
            f"--config.data.features: {source!r} is no file, and no function of that name is "
            "registered. If a config defines it, train with that, or give eval --import=CONFIG.py"
        )
    return corpora.existing(source)


@dataclasses.dataclass
class _Vectors:
    """One input, from one file or several.

    Attributes:
        entries: Each song's file, and its id there.
        means: Each song's mean over its frames.
        digests: Of each song's array.
    """

    paths: Sequence[Path]
    entries: dict[LabelledSong, tuple[FeatureFile, str]]
    means: dict[LabelledSong, np.ndarray] = dataclasses.field(default_factory=dict)
    digests: dict[LabelledSong, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        widths = _Widths()
        for each in progress(self.entries, "Features"):
            file, name = self.entries[each]
            frames = widths.checked(file.read(name), file.path, name)
            self.means[each] = frames[0] if len(frames) == 1 else frames.mean(0)
            self.digests[each] = hashlib.sha256(frames.tobytes()).hexdigest()


class _Widths:
    """Refuses features that are not as wide as the first."""

    first: tuple[str, tuple[int, ...]] | None = None

    def checked(self, frames: np.ndarray, source: str | Path, name: str) -> np.ndarray:
        other, shape = self.first = self.first or (name, frames.shape)
        if shape[1] != frames.shape[1]:
            detail = f"{name!r} is {frames.shape[1]:,} wide, and {other!r} is {shape[1]:,}"
            hint = "; frames go on the first axis" if shape[0] == len(frames) > 1 else ""
            raise FileError(source, "different widths", detail + hint)
        return frames


class GivenFeatures:
    """Finds each song's features before the split, and gives them to its examples after it."""

    def __init__(self, data: ConfigDict, songs: LabelledSongs) -> None:
        self._songs, self._inputs = songs, dict[str, _Vectors | functions.Extractor]()
        sources = {each.source.name for each in songs}
        named: dict[str, list[str]] = collections.defaultdict(list)
        for name, source in _items(data):
            stem = Path(source).stem
            of_a_corpus = len(sources) > 1 and stem in sources
            usual = "features" if of_a_corpus else re.sub(r"[^\w-]+", "_", stem)
            named[name or usual].append(source)
        for name, own in named.items():
            if own[0] in functions.EXTRACTORS and not own[1:]:
                self._inputs[name] = functions.EXTRACTORS[own[0]]
                continue
            paths = list(map(_locate, own))
            opened = [FeatureFile(path) for path in paths]
            self._inputs[name] = _Vectors(paths, _match(songs, opened))

    def join_copies(self) -> list[str]:
        """Gives songs that have no audio, and the very same features, one `copy`. Returns notes.

        Features that most songs share with another, such as a genre's code, tell nothing.
        """
        songs, links = [each for each in self._songs if not each.seconds], []
        for vectors in (each for each in self._inputs.values() if isinstance(each, _Vectors)):
            keys = [vectors.digests[each] for each in songs]
            if 2 * len(set(keys)) > len(keys):
                sets = (x for x in grouping.sets_of(keys) if np.ptp(vectors.means[songs[x[0]]]))
                links += [(first, other) for first, *others in sets for other in others]
        if not links:
            return []
        leaders = grouping.leaders(len(songs), links).tolist()
        for each, leader in zip(songs, leaders, strict=True):
            each.copy = songs[leader].copy
        names = [[songs[n].name for n in members] for members in grouping.sets_of(leaders)]
        outcome = "They are kept on one side of the split."
        return grouping.note("Several songs have the same features", names, outcome)

    def added_to(self, found: Dataset, owners: LabelledSongs, smoothing: float) -> Dataset:
        """The dataset with its `features`, given each example's song."""
        if not self._inputs:
            return found
        over_time = [labels.shape[1] for _, labels in found.heads.values() if labels.ndim == 3]
        times = np.arange(max(over_time, default=0)) * found.frame_seconds
        grid = _Grid(times, smoothing) if over_time else None
        features, about, digests, notes = {}, {}, [], dict[str, None]()
        for name, given in self._inputs.items():
            if isinstance(given, _Vectors):
                rows = _from_files(given, found.examples, owners, grid, notes)
                about[name] = {str(p.resolve()): storage.file_digest(p) for p in given.paths}
                rates = [file.frame_rate for file, _ in given.entries.values()]
                digest = storage.digest([list(given.digests.values()), rates])
                features[name] = _stacked(rows, len(owners), name)
            else:
                with given.fingerprint() as digest:
                    rows = _from_function(given, digest, found, owners, grid)
                    features[name], about[name] = _stacked(rows, len(owners), name), {}
            digests.append(f"{name} {digest}")
        return dataclasses.replace(
            found.with_notes(*notes),
            features=features,
            feature_files=about,
            fingerprints={**found.fingerprints, "features": ", ".join(digests)},
        )


def _match(
    songs: LabelledSongs, opened: Sequence[FeatureFile]
) -> dict[LabelledSong, tuple[FeatureFile, str]]:
    """Each song's file and id. No id may fit two songs, and no song two ids."""
    sources = {each.source.name for each in songs}
    own = {name: _named_for(name, opened) for name in sources}

    def find(each: LabelledSong, *names: object) -> list[tuple[FeatureFile, str]]:
        corpus, known = each.source.name, [str(name) for name in names if name]
        known = [*(f"{corpus}/{name}" for name in known[:1] if corpus), *dict.fromkeys(known)]
        foreign = {name.casefold() for name in sources - {corpus}}
        return [(file, name) for file in own[corpus] for name in file.find(known, foreign)]

    # A table may have a column of ids beside that of files. The one that finds all songs is used.
    by_name = [find(each, each.song.id, each.name, each.song.recording) for each in songs]
    by_id = [find(each, each.song.columns.get("id", each.song.id)) for each in songs]
    if all(by_name) and all(by_id):
        by_name = [list(dict.fromkeys(a + b)) for a, b in zip(by_name, by_id, strict=True)]
    entries, users, missing = {}, dict[tuple[FeatureFile, str], LabelledSong](), []
    best = max(by_name, by_id, key=lambda found: sum(map(bool, found)))
    for each, found in zip(songs, best, strict=True):
        if not found:
            missing.append(each)
            continue
        file, name = entries[each] = found[0]
        if found[1:]:
            listed = " and ".join(f"{name!r} of {file.path.name}" for file, name in found[:2])
            raise FileError(file.path, "ambiguous id", f"{each.name!r} fits both {listed}")
        if not _is_same_song(first := users.setdefault(found[0], each), each):
            detail = f"{name!r} fits both {first.name!r} and {each.name!r}; use those as ids"
            raise FileError(file.path, "ambiguous id", detail)
    if missing:
        file, place = own[missing[0].source.name][0], missing[0].song.lines[0].source
        lacking = ", ".join(repr(each.name) for each in missing[:_MOST_SHOWN])
        detail = (
            f"{len(missing):,} of {len(songs):,} songs have no features, such as {lacking} "
            f"(see {place}); its ids are like {', '.join(map(repr, file.ids[:_MOST_SHOWN]))}"
        )
        hint = ". Files that are one input need one name: x=a.npz,x=b.npz" * (len(sources) > 1)
        raise FileError(file.path, "missing id", detail + hint)
    return entries


def _named_for(corpus: str, opened: Sequence[FeatureFile]) -> Sequence[FeatureFile]:
    """For deam, those like `deam.npz`, or else `mert_deam.npz`, or else `deam/mert.npz`, or all."""
    word = re.compile(rf"(?<![^\W_]){re.escape(corpus)}(?![^\W_])", re.IGNORECASE)
    exact = [file for file in opened if word.fullmatch(file.path.stem)]
    by_name = [file for file in opened if word.search(file.path.stem)]
    by_folder = [file for file in opened if word.search(file.path.parent.name)]
    return (exact or by_name or by_folder or opened) if corpus else opened


def _is_same_song(a: LabelledSong, b: LabelledSong) -> bool:
    """Two corpora may use one id for different songs, so there the artist must agree too."""
    same_artist = artist_key(a.song.artist) == artist_key(b.song.artist) != ""
    return a.name == b.name or (a.song.id == b.song.id and same_artist)


def _from_files(
    vectors: _Vectors,
    examples: Sequence[Example],
    owners: LabelledSongs,
    grid: _Grid | None,
    notes: dict[str, None],
) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each example's number and features. How frames were timed is added to `notes`."""
    timed = functools.lru_cache(1)(lambda each: _timed(each, *vectors.entries[each], notes))
    for row, (example, each) in enumerate(zip(examples, owners, strict=True)):
        if grid is None and (each.whole or example.start is None):
            yield row, vectors.means[each]
            continue
        frames, start, end = timed(each), example.start or 0.0, example.end or 0.0
        if len(frames.values) > 1 and end > frames.ends[-1] + _OVERRUN:
            file, name = vectors.entries[each]
            detail = f"those of {name!r} end at {frames.ends[-1]:g} s, and its labels at {end:g} s"
            raise FileError(file.path, "too few frames", detail)
        yield row, _pooled(frames, start, end, grid)


def _timed(each: LabelledSong, file: FeatureFile, name: str, notes: dict[str, None]) -> TimedValues:
    """A song's frames, at the file's rate, one for each label, or spread evenly over the song."""
    values, song = file.read(name), each.song
    count, ends = len(values), np.array([line.end or 0.0 for line in song.lines])
    if file.frame_rate:
        return TimedValues.of(np.zeros(1), count / file.frame_rate, values[None])
    if song.curve and count == len(song.curve.times):
        how, frames = "one for each rating", TimedValues(song.curve.times, song.curve.times, values)
    elif not song.curve and count == len(ends):
        starts = np.array([line.start or 0.0 for line in song.lines])
        how, frames = "one for each labelled segment", TimedValues(starts, ends, values)
    else:
        seconds = each.seconds or song.duration
        how = f"spread evenly from a song's start to its {'end' if seconds else 'last label'}"
        last = max(ends.max(), song.curve.times[-1] if song.curve else 0)
        frames = TimedValues.of(np.zeros(1), seconds or last, values[None])
    if count > 1:
        notes[f"{file.path.name} has no frame_rate, so its frames are taken as {how}."] = None
    return frames


def _pooled(frames: TimedValues, start: float, end: float, grid: _Grid | None) -> np.ndarray:
    """The mean of a clip's frames, or their smoothed value at each of `grid` after its start."""
    middles, margin = (frames.starts + frames.ends) / 2, 0 if grid is None else 4 * grid.smoothing
    first, last = np.searchsorted(middles, [start - margin, end + margin])
    if first == last:  # A clip that is shorter than a frame takes the nearest.
        first = np.abs(middles - (start + end) / 2).argmin()
    rows = slice(first, max(last, first + 1))
    near = TimedValues(frames.starts[rows], frames.ends[rows], frames.values[rows])
    return near.mean() if grid is None else near.at(start + grid.times, grid.smoothing)


def _from_function(
    extractor: functions.Extractor,
    fingerprint: str,
    found: Dataset,
    owners: LabelledSongs,
    grid: _Grid | None,
) -> Iterator[tuple[int, np.ndarray]]:
    """Yields the number and features of each example that has the function's input."""
    rate, widths = extractor.sample_rate, _Widths()
    key = ["functions", fingerprint, grid is None]
    digest: Callable[[Path], str] = functools.cache(storage.file_digest)

    @functools.lru_cache(1)
    def samples(path: str) -> np.ndarray:
        blocks = audio_store.open_limited(Path(path)).blocks(rate, channels=1)
        return np.concatenate(list(blocks))[:, 0].astype(np.float32)

    def compute(example: Example, span: list[Any]) -> np.ndarray:
        given = samples(example.path)[slice(*span)].copy() if rate else example.text
        frames = extractor(given, example.song)
        return frames.mean(0, keepdims=True) if grid is None else frames

    rows = np.flatnonzero(found.present[extractor.input]).tolist()
    for row in progress(rows, extractor.name):
        example = found.examples[row]
        start, end = example.start or 0.0, example.end or 0.0
        span = [round(start * rate), round(end * rate) if end < owners[row].seconds else None]
        content = [digest(Path(example.path)), span] if rate else example.text
        values = caches.cached([*key, content], functools.partial(compute, example, span))
        widths.checked(values, f"the function {extractor.name}", example.song)
        frames = TimedValues.of(np.array([start]), end - start, values[None])
        yield row, _pooled(frames, start, end, grid)


def _stacked(rows: Iterator[tuple[int, np.ndarray]], count: int, name: str) -> np.ndarray:
    """An array for all examples, with NaN for those that have no row."""
    stacked = None
    for row, values in rows:
        if stacked is None:
            stacked = np.full((count, *values.shape), np.nan, np.float32)
        stacked[row] = values
    if stacked is None:
        raise JaxmerError(f"no example has the audio or lyrics that the function {name} takes")
    return stacked
