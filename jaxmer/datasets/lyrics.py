"""The data of the lyrics job: labelled segments of songs, split by song and artist."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import builders, corpora, labelling, splits, tokens
from jaxmer.datasets.duplicates import SongIndex, name_key
from jaxmer.datasets.joint import SHEET_CORPORA, SONGBOOK
from jaxmer.errors import JaxmerError
from jaxmer.music.lyrics import Lyrics
from jaxmer.readers import lyric_files, lyric_tables, text_corpora

_SONG_WORDS = 20  # A shorter text is no song: its copies are grouped, but not dropped.


@dataclasses.dataclass(frozen=True)
class Segment:
    id: str
    song: str
    group: str  # Joins the songs of one artist, and the copies of one text.
    split: str
    text: str  # Cleaned.
    start: float | None
    end: float | None
    target: str | Sequence[float]  # A class, or valence and arousal.


@dataclasses.dataclass(frozen=True)
class LyricsData:
    segments: list[Segment]
    unlabelled: list[str]  # More text to learn from, by no artist or song of validation or test.
    summary: dict[str, Any]

    def fingerprints(self) -> dict[str, str]:
        rows = [list(vars(segment).values()) for segment in self.segments]
        return {
            "segments": f"{len(rows)}, {storage.digest(rows)}",
            "unlabelled texts": f"{len(self.unlabelled)}, {storage.digest(self.unlabelled)}",
        }


def load(data: ConfigDict, trained_on: Sequence[str] = ()) -> LyricsData:
    """Reads what `config.data` names. With nothing named, reads the starter songbook.

    With the labels that a model was `trained_on`, all is for testing, unless a split is given.
    """
    demo = not (data.corpus or data.path)
    skipped: collections.Counter[str] = collections.Counter()
    songs = []
    for builder in _builders(data):
        songs += [_labelled_part(song, data, skipped) for song in builder.lyrics()]
        skipped.update(problem["reason"] for problem in builder.unreadable)
        builders.log_skipped(builder.unreadable)
    songs = [song for song in songs if song.lines]
    if not songs:
        hint = (
            "; give --config.data.labels, or a folder for each class"
            if data.target == "emotion"
            else ""
        )
        raise JaxmerError(
            f"no lyrics have both words and {'a label' if hint else 'valence and arousal'}{hint}"
        )
    given = data.split == "given" and any(song.split for song in songs)

    index, copies, kept = SongIndex(), [], []
    for song in songs:
        words = _words(song)
        number, new = index.find_or_add(words, song.title)
        if new or given or len(words) < _SONG_WORDS:
            kept.append(song)
            copies.append(number)
        else:
            skipped["duplicate song"] += 1
    songs = kept
    names = labelling.song_names(songs)
    groups = labelling.groups(songs, names, copies)
    classes: Sequence[str] = []
    if data.target == "emotion" and trained_on:
        labelling.require_known(songs, classes := trained_on)
    elif data.target == "emotion":
        classes = labelling.classes(songs, settings.split_names(data.classes))
    if trained_on:
        parts = [song.split or "test" if given else "test" for song in songs]
        if "test" not in parts:
            raise JaxmerError(
                "the given split has no test rows; add --config.data.split=grouped to score all"
            )
    else:
        parts = labelling.split(songs, groups, given=given, seed=data.split_seed)
    numbers: dict[tuple[str, str], Iterator[int]] = collections.defaultdict(
        lambda: itertools.count(1)
    )
    segments = [
        Segment(
            f"{name}/{part}/{next(numbers[name, part])}",
            name,
            group,
            part,
            each.text,
            each.start,
            each.end,
            each.label if classes else each.values,
        )
        for song, name, group, part in zip(songs, names, groups, parts, strict=True)
        for each in song.segments(data.segment_seconds, data.segment_words)
    ]
    counts = collections.Counter(segment.target for segment in segments) if classes else {}
    if not trained_on:
        labelling.require_learned(classes, {s.target for s in segments if s.split == "train"})

    apart = [song for song, part in zip(songs, parts, strict=True) if part != "train"]
    more = [] if trained_on else settings.split_names(data.unlabelled)
    summary = {
        "name": "starter" if demo else data.corpus or Path(data.path).resolve().name,
        "demonstration": demo,
        "examples": len(segments),
        "examples_fingerprint": storage.digest(
            [(s.text, s.target) for s in segments if s.split == "test"]
        ),
        "songs": len(set(names)),
        "groups": len(set(groups)),
        "labels": list(classes or lyric_tables.VALUES),
        "regression": not classes,
        "label_counts": {name: counts[name] for name in classes},
        "split": "given"
        if given
        else "by artist"
        if any(song.artist for song in songs)
        else "by song",
        "split_sizes": {
            p: {"songs": parts.count(p), "segments": sum(s.split == p for s in segments)}
            for p in splits.PARTS
        },
        "leaking_groups": splits.straddling(groups, parts),
        "durations": _durations(songs, segments),
        "skipped": dict(skipped.most_common()),
        "sources": [
            corpora.CORPORA[name].credit
            for name in (*settings.split_names(data.corpus), *more)
            if name in corpora.CORPORA
        ],
    }
    return LyricsData(segments, list(_unlabelled(more, apart, data.segment_words)), summary)


def _builders(data: ConfigDict) -> list[builders.Texts]:
    if data.corpus and data.path:
        raise JaxmerError(
            "give a corpus or --config.data.path, not both; "
            "more text can go in --config.data.unlabelled"
        )
    if data.labels and not data.path:
        raise JaxmerError(
            "--config.data.labels needs --config.data.path, the lyrics that it labels"
        )
    if names := settings.split_names(data.corpus):
        if unknown := [name for name in names if name not in text_corpora.READERS]:
            raise JaxmerError(
                f"unknown corpus {unknown[0]!r}; known: {', '.join(text_corpora.READERS)}"
            )
        return list(map(builders.public_texts, names))
    own = builders.own_texts(
        storage.local(data.path) if data.path else SONGBOOK / "lines.csv",
        storage.local(data.labels) if data.labels else None,
        targets=("label",) if data.target == "emotion" else lyric_tables.VALUES,
        column=data.label_column,
    )
    return [own]


def _labelled_part(song: Lyrics, data: ConfigDict, skipped: collections.Counter[str]) -> Lyrics:
    """The song's lines that have a target, cleaned."""
    lines = []
    for line in song.lines:
        if not (line.label if data.target == "emotion" else line.values):
            skipped["line with no label"] += 1
        elif not (text := tokens.clean(line.text)):
            skipped["line with no words"] += 1
        else:
            lines.append(dataclasses.replace(line, text=text))
    return dataclasses.replace(song, lines=tuple(lines))


def _words(song: Lyrics) -> list[str]:
    return tokens.words(" ".join(line.text for line in song.lines))


def _durations(songs: Sequence[Lyrics], segments: Sequence[Segment]) -> dict[str, dict[str, float]]:
    """The paper's Table 2, in seconds, and the same for our segments."""
    kinds: dict[str, Any] = {
        "synch": [line for song in songs for line in song.lines],
        "intro": [song.intro for song in songs],
        "outro": [song.outro for song in songs],
    }
    kinds = {"all": list(itertools.chain(*kinds.values())), **kinds, "segment": segments}
    table = {}
    for kind, spans in kinds.items():
        if seconds := [span.end - span.start for span in spans if span and span.start is not None]:
            figures = (
                len(seconds),
                min(seconds),
                max(seconds),
                np.mean(seconds),
                np.std(seconds),
                *np.percentile(seconds, [70, 90]),
            )
            table[kind] = dict(
                zip(
                    ("count", "min", "max", "mean", "std", "p70", "p90"),
                    map(float, figures),
                    strict=True,
                )
            )
    return table


def _unlabelled(sources: Sequence[str], apart: Sequence[Lyrics], words: int) -> Iterator[str]:
    """Texts from corpora of sheets or the user's files, less the songs and artists in `apart`."""
    index = SongIndex()
    for song in apart if sources else ():
        index.find_or_add(_words(song), song.title)
    artists = {name_key(song.artist) for song in apart} - {""}
    for source in sources:
        if source in SHEET_CORPORA:
            songs: Iterator[Lyrics] = (
                lyric_files.words_of(s, "") for s in builders.public_songs(source).songs()
            )
        else:
            songs = builders.own_unlabelled(storage.local(source)).lyrics()
        for song in songs:
            if (
                name_key(song.artist) not in artists
                and index.find_or_add(_words(song), song.title)[1]
            ):
                yield from (tokens.clean(each.text) for each in song.segments(words=words))
