"""The data of the lyrics job: labelled segments of songs, split by song and artist."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import assembly, corpora, dataset, grouping, skipping, targets, tokens
from jaxmer.datasets.dataset import Dataset, Example
from jaxmer.datasets.duplicates import SONG_WORDS, SongIndex
from jaxmer.datasets.starter import SONGBOOK
from jaxmer.errors import FileError, JaxmerError
from jaxmer.log import logger
from jaxmer.music.songs import CLASSES, CURVES, MULTI_LABEL, RATINGS, Segment, Song
from jaxmer.readers import files, labelled_lyrics
from jaxmer.readers.artists import artist_key
from jaxmer.readers.lyrics import lyric_files
from jaxmer.readers.tables import labels, lyric_tables
from jaxmer.readers.tables.labels import Wanted

_LACKING = {
    CLASSES: "a label; give --config.data.labels, or a folder for each class",
    MULTI_LABEL: "labels; give a table of them",
    RATINGS: "valence and arousal",
}


def load(
    data: ConfigDict,
    trained: Sequence[str] | None = None,
    stored: Mapping[str, Any] | None = None,
) -> Dataset:
    """Reads what `config.data` names, or else the starter songbook.

    Args:
        data: The config's section.
        trained: The labels of a finished model. All is then for testing, unless a split is given.
        stored: The `data.json` of a run that goes on, which keeps its split.
    """
    wanted = targets.wanted(data)
    if wanted.target == CURVES:
        raise JaxmerError(f"--config.data.target={CURVES} is for the audio and fusion jobs")
    songs, errors = skipping.separate(_find(data, wanted))
    if errors and not songs:
        raise skipping.nothing_read(Path(data.path), errors)
    skipped = skipping.report(errors)
    songs = [_labelled_part(song, wanted, skipped) for song in songs]
    songs = [song for song in songs if song.lines]
    if not songs:
        raise JaxmerError(f"no lyrics have both words and {_LACKING[wanted.target]}")
    more = [] if trained else settings.split_names(data.unlabelled)

    older = Dataset.from_json(stored) if stored and dataset.split_by_older_rules(stored) else None
    if older and _same_songs(older, songs, wanted):
        found = older
        logger.warning("This run is of an older release, and goes on with the text that it stored.")
    else:
        found, songs = _split_into_segments(songs, data, trained, skipped)
    held_out = set(found.column("song")[found.folds[0] != "train"])
    names = assembly.song_names(list(map(_rated, songs)))
    apart = [song for song, name in zip(songs, names, strict=True) if name in held_out]
    unlabelled = list(_unlabelled(more, apart, data.segment_words))
    rows = [{k: v for k, v in row.items() if k != "corpus"} for row in found.to_json()["examples"]]
    fingerprints = {
        "segments": f"{len(found.examples)}, {storage.digest(rows)}",
        "unlabelled texts": f"{len(unlabelled)}, {storage.digest(unlabelled)}",
    }
    return dataclasses.replace(
        found, unlabelled=unlabelled, fingerprints={} if found is older else fingerprints
    )


def _split_into_segments(
    songs: list[Song],
    data: ConfigDict,
    trained: Sequence[str] | None,
    skipped: collections.Counter[str],
) -> tuple[Dataset, list[Song]]:
    """The dataset, and the songs that are in it."""
    wanted, more = targets.wanted(data), [] if trained else settings.split_names(data.unlabelled)
    given = data.split == "given" and any(song.split for song in songs)
    notes = assembly.conflicts(each for song in songs for each in _rated_texts(song))
    songs, copies, dropped = _distinct(songs, keep_all=given)
    skipped["duplicate song"] += len(dropped)
    differing = [
        [_place(first), _place(copy)]
        for first, copy in dropped
        if _ratings(first) != _ratings(copy)
    ]
    notes += assembly.note(
        "A song occurs twice, under different labels,", differing, "The first is kept."
    )

    rated = list(map(_rated, songs))
    names = assembly.song_names(rated)
    groups = grouping.group_songs(
        [
            grouping.Identity(name, song.artist, song.title, copy=copy)
            for song, name, copy in zip(songs, names, copies, strict=True)
        ]
    )
    outputs = targets.choose_names(rated, wanted, trained)
    if trained:
        parts = [song.split or "test" if given else "test" for song in songs]
        if "test" not in parts:
            raise JaxmerError(
                "the given split has no test rows; add --config.data.split=grouped to score all"
            )
    else:
        parts = assembly.split(rated, groups, wanted.target, given=given, seed=data.split_seed)

    examples, segments, fold = [], [], []
    counts: collections.Counter[str] = collections.Counter()
    for song, name, group, part in zip(songs, names, groups, parts, strict=True):
        for each in song.segments(data.segment_seconds, data.segment_words):
            counts[prefix := f"{name}/{part}"] += 1
            known = (f"{prefix}/{counts[prefix]}", name, group, song.artist, each.text)
            examples.append(Example(*known, "", each.start, each.end, song.language))
            segments.append(each)
            fold.append(part)
    (target, values), folds = (
        targets.build(segments, wanted.target, outputs),
        np.array([fold]),
    )
    if not trained:
        targets.require_learned(target, values, folds)
    rows = list(zip(segments, dataset.to_plain(target, values), fold, strict=True))
    found = assembly.finish(
        examples,
        target,
        values,
        folds,
        given=given,
        examples_fingerprint=storage.digest(
            [(each.text.lower(), value) for each, value, part in rows if part == "test"]
        ),
        durations=_durations(songs, segments),
        skipped=dict((+skipped).most_common()),
        notes=notes,
        **assembly.provenance(data, [*settings.split_names(data.corpus), *more]),
    )
    return found, songs


def _find(data: ConfigDict, wanted: Wanted) -> Iterator[Song | FileError]:
    if data.corpus and data.path:
        raise JaxmerError(
            "give a corpus or --config.data.path, not both; "
            "more text can go in --config.data.unlabelled"
        )
    if data.labels and not data.path:
        raise JaxmerError(
            "--config.data.labels needs --config.data.path, the lyrics that it labels"
        )
    if not data.corpus:
        path = storage.local(data.path) if data.path else SONGBOOK / "lines.csv"
        table = storage.local(data.labels) if data.labels else None
        yield from labelled_lyrics.read(path, table, wanted)
    for name in settings.split_names(data.corpus):
        corpus = corpora.get(name, "lyrics", "recordings")
        for item in corpus.read(corpora.locate(corpus)):
            if isinstance(item, FileError) or corpus.kind == "lyrics":
                yield item
            elif isinstance(item.lyrics, Path):
                yield from _lyrics_of_recording(item.labelled_by(wanted.column), item.lyrics)


def _lyrics_of_recording(song: Song, file: Path) -> Iterator[Song | FileError]:
    for found in files.read_each(file, lyric_files.read_lyrics):
        if isinstance(found, Song):
            lines = lyric_tables.label_lines(found.lines, song)
            found = Song(song.id, lines, song.title, song.artist, found.duration, song.split)
        yield found


def _labelled_part(song: Song, wanted: Wanted, skipped: collections.Counter[str]) -> Song:
    """The song's lines that have a target, cleaned."""
    lines = []
    for line in song.lines:
        if not line.has(wanted.target):
            skipped[
                "line with several labels or none" if line.labels else "line with no label"
            ] += 1
        elif not (text := tokens.tidy(line.text)):
            skipped["line with no words"] += 1
        else:
            marks = line.labels if wanted.target == MULTI_LABEL else ()
            lines.append(dataclasses.replace(line, text=text, labels=marks))
    return dataclasses.replace(song, lines=tuple(lines))


def _distinct(
    songs: Sequence[Song], *, keep_all: bool
) -> tuple[list[Song], list[int], list[tuple[Song, Song]]]:
    """The songs to keep; a number that their copies share; and each other song after its first."""
    index, kept, copies, dropped = SongIndex(), [], [], []
    firsts: dict[int, Song] = {}
    for song in songs:
        words = _words(song)
        number, new = index.find_or_add(words, song.title)
        first = firsts.setdefault(number, song)
        if new or keep_all or len(words) < SONG_WORDS:
            kept.append(song)
            copies.append(number)
        else:
            dropped.append((first, song))
    return kept, copies, dropped


def _same_songs(older: Dataset, songs: Sequence[Song], wanted: Wanted) -> bool:
    """Whether these are the songs and labels that a run of an older release stored.

    The readers have changed since, so some words may differ, and a few songs may come or go.
    """
    before, now, words = (collections.defaultdict[str, set[Any]](set) for _ in range(3))
    for example, value in zip(older.examples, older.plain(), strict=True):
        if wanted.target == RATINGS or labels.read_label(value):
            before[example.song].add(tuple(value) if wanted.target == RATINGS else value)
            words[example.song].update(tokens.words(example.text))
    same_words = 0
    for song, name in zip(songs, assembly.song_names(list(map(_rated, songs))), strict=True):
        name = name if name in before else song.id
        now[name] |= {line.values or line.label for line in song.lines}
        same_words += 2 * len(words[name].intersection(_words(song))) > len(words[name])
    shared = before.keys() & now.keys()
    expected = len(before) + older.summary.skipped.get("duplicate song", 0)
    if any(before[name] != now[name] for name in shared):
        return False
    return min(len(shared), same_words) >= 0.9 * len(before) and len(now) <= 1.1 * expected


def _rated(song: Song) -> Song:
    return Song(song.id, tuple(song.lines), song.title, song.artist, split=song.split)


def _ratings(song: Song) -> set[tuple[object, ...]]:
    return {line.rating for line in song.lines}


def _rated_texts(song: Song) -> Iterator[tuple[str, tuple[object, ...], str]]:
    """Each text that was given a label as a whole, with that label and its place."""
    runs = itertools.groupby(song.lines, lambda line: (line.rating, line.source))
    for (rating, source), lines in runs:
        yield " ".join(line.text for line in lines), rating, _place(song, source)


def _place(song: Song, source: str = "") -> str:
    """A row's file and line, or else the song's id."""
    source = source or song.lines[0].source
    return Path(source).name if source.rpartition(":")[2].isdigit() else song.id


def _words(song: Song) -> list[str]:
    return tokens.words(" ".join(line.text for line in song.lines))


def _durations(songs: Sequence[Song], segments: Sequence[Segment]) -> dict[str, dict[str, float]]:
    """The paper's Table 2, in seconds, and the same for our segments."""
    kinds: dict[str, Any] = {
        "synch": [line for song in songs for line in song.lines],
        "intro": [song.intro for song in songs],
        "outro": [song.outro for song in songs],
    }
    kinds = {"all": list(itertools.chain(*kinds.values())), **kinds, "segment": segments}
    figures: dict[str, Any] = {"count": len, "min": min, "max": max, "mean": np.mean, "std": np.std}
    table = {}
    for kind, spans in kinds.items():
        if seconds := [span.end - span.start for span in spans if span and span.start is not None]:
            table[kind] = {name: float(figure(seconds)) for name, figure in figures.items()}
            table[kind] |= {f"p{share}": float(np.percentile(seconds, share)) for share in (70, 90)}
    return table


def _unlabelled(sources: Sequence[str], apart: Sequence[Song], words: int) -> Iterator[str]:
    """Texts from corpora of sheets or the user's files, less the songs and artists in `apart`."""
    index = SongIndex()
    for song in apart if sources else ():
        index.find_or_add(_words(song), song.title)
    artists = {artist_key(song.artist) for song in apart} - {""}
    for source in sources:
        if source in corpora.CORPORA and corpora.CORPORA[source].kind == "sheets":
            songs = [lyric_files.words_of(song, "") for song in corpora.read(source)]
        else:
            path = storage.local(source)
            songs, errors = skipping.separate(files.read_each(path, lyric_files.read_lyrics))
            if not songs:
                raise skipping.nothing_read(path, errors)
        for song in songs:
            if artist_key(song.artist) in artists:
                continue
            if index.find_or_add(_words(song), song.title)[1]:
                yield from (tokens.clean(each.text) for each in song.segments(words=words))
