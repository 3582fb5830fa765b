"""The loader's last two steps: it groups the songs of all sources, and splits the groups."""

import collections
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from jaxmer.datasets import duplicates, grouping, splits, targets, tokens
from jaxmer.datasets.duplicates import SONG_WORDS, SongIndex
from jaxmer.datasets.sounds import Sounds
from jaxmer.datasets.sources import LabelledSong, Unit
from jaxmer.errors import FileError, JaxmerError
from jaxmer.music.songs import Song
from jaxmer.readers.artists import artist_key

_SHARES = {"test": 0.2, "validation": 0.1}
_Songs = Sequence[LabelledSong]


def name(songs: _Songs) -> None:
    """Names each song by its id; with its artist or its corpus, where two of those use one id."""
    owners = {(each.song.id, each.source.name, each.song.artist) for each in songs}
    artists = collections.Counter(owner[:2] for owner in owners)
    in_corpora = collections.Counter(key for key, _ in artists)
    for each in songs:
        song, corpus = each.song, each.source.name
        own = f"{song.artist} - {song.id}" if artists[song.id, corpus] > 1 else song.id
        each.name = f"{corpus}/{own}" if in_corpora[song.id] > 1 else own


def group(
    songs: _Songs, sounds: Sounds | None, given: Collection[str], skipped: collections.Counter[str]
) -> tuple[_Songs, list[str]]:
    """Sets each song's `copy` and `group`.

    Args:
        songs: Those of all sources.
        sounds: Their recordings; or None for text, of which only a song's first copy is kept.
        given: The sources whose own split is kept, with all its copies.
        skipped: Counts the songs that are left out, by reason.

    Returns:
        The songs that are kept, and notes on copies and conflicting labels.
    """
    notes = duplicates.conflicts(text for each in songs for text in _rated_texts(each.song))
    if sounds:
        notes = _find_copied_recordings(songs, sounds) + notes
    else:
        songs, on_copies = _without_copied_texts(songs, given, skipped)
        notes += on_copies
    _assign_groups(songs, by_words=bool(sounds) or any(each.excerpt for each in songs))
    return songs, notes


def unrelated(songs: Iterable[Song], others: Sequence[Song]) -> Iterator[Song]:
    """The distinct songs that share neither their words nor their artist with one of `others`."""
    index, artists = SongIndex(), {artist_key(song.artist) for song in others} - {""}
    for song in others:
        index.find_or_add(_words(song), song.title)
    by_others = (song for song in songs if artist_key(song.artist) not in artists)
    return (song for song in by_others if index.find_or_add(_words(song), song.title)[1])


def _words(song: Song) -> list[str]:
    return tokens.words(" ".join(line.text for line in song.lines))


def _ratings(song: Song) -> frozenset[object]:
    return frozenset(line.rating for line in song.lines)


def _rated_texts(song: Song) -> Iterator[tuple[str, object, str]]:
    """Each text that was given a label as a whole, with that label and its place."""
    for (rating, source), lines in itertools.groupby(song.lines, lambda x: (x.rating, x.source)):
        yield " ".join(line.text for line in lines), rating, _place(song, source)


def _place(song: Song, source: str = "") -> str:
    """A row's file and line, or else the song's id."""
    source = source or song.lines[0].source
    return Path(source).name if source.rpartition(":")[2].isdigit() else song.id


def _without_copied_texts(
    songs: _Songs, given: Collection[str], skipped: collections.Counter[str]
) -> tuple[list[LabelledSong], list[str]]:
    """Keeps each head's first copy of a song, and all of a given split. Returns any note too."""
    index, kept, differing = SongIndex(), [], []
    firsts: dict[tuple[str, int], Song] = {}
    for each in songs:
        each.copy, _ = index.find_or_add(words := _words(each.song), each.song.title)
        first = firsts.setdefault((each.head, each.copy), each.song)
        fixed = each.source.name in given or each.source.held_out
        if first is each.song or fixed or len(words) < SONG_WORDS:
            kept.append(each)
            continue
        skipped["duplicate song"] += 1
        if _ratings(first) != _ratings(each.song):
            differing.append([_place(first), _place(each.song)])
    name(kept)
    what = "A song occurs twice, under different labels,"
    return kept, duplicates.note(what, differing, "The first is kept.")


def _find_copied_recordings(songs: _Songs, sounds: Sounds) -> list[str]:
    """Sets each song's `copy`, and returns notes on the copies."""
    originals = sounds.originals()[[each.number for each in songs]].tolist()
    for each, original in zip(songs, originals, strict=True):
        each.copy = original
    differing = [
        [songs[number].name for number in members]
        for members in duplicates.sets_of([(each.head, each.copy) for each in songs])
        if len({_ratings(songs[number].song) for number in members}) > 1
    ]
    return [
        *duplicates.copies_note([each.name for each in songs], originals),
        *duplicates.note("The same recording occurs under different labels", differing),
    ]


def _assign_groups(songs: _Songs, *, by_words: bool) -> None:
    """Sets each song's `group`. A few words that two recordings share do not make them one song."""
    identities = []
    for each in songs:
        song, text = each.song, " ".join(line.text for line in each.song.lines) if by_words else ""
        if song.recording and not each.excerpt and len(tokens.words(text)) < SONG_WORDS:
            text = ""
        known = (each.name, song.artist, song.title, text, each.copy, each.excerpt)
        identities.append(grouping.Identity(*known))
    for each, group in zip(songs, grouping.group_songs(identities), strict=True):
        each.group = group


def with_given_splits(songs: _Songs, data: ConfigDict) -> set[str]:
    """The names of the sources whose own split is to be kept."""
    if data.get("split", "given") != "given":
        return set()
    return {each.source.name for each in songs if each.song.split and not each.source.held_out}


def for_testing(songs: _Songs, given: Collection[str]) -> np.ndarray:
    """`[1, songs]`: the one fold of a finished model."""
    parts = [each.song.split if given and each.song.split else "test" for each in songs]
    if "test" not in parts:
        raise JaxmerError(
            "the given split has no test rows; add --config.data.split=grouped to score all"
        )
    return np.array([parts])


def split(
    songs: _Songs,
    given: Collection[str],
    data: ConfigDict,
    unit: Unit,
    skipped: collections.Counter[str],
) -> np.ndarray:
    """`[folds, songs]`: the `given` parts, and for the other songs 70, 10 and 20 per cent.

    A group that several sources share lies in one part: of those that are given for its songs, the
    one that is tested last. The songs that were given another part are left out.
    """
    groups, strata = np.array([each.group for each in songs]), targets.strata(songs)
    names = np.array([each.source.name for each in songs])
    parts = np.array(["test" if each.source.held_out else "" for each in songs], object)
    free = (parts == "") & ~np.isin(names, list(given))
    for source in sorted(given):
        rows = np.flatnonzero(names == source)
        members = [songs[row] for row in rows.tolist()]
        alone = len(rows) == len(songs)
        parts[rows] = _given_parts(members, strata[rows], data.split_seed, alone=alone)
        if unit is not Unit.TEXT:
            parts[rows] = splits.without_copies(parts[rows].tolist(), [x.copy for x in members])
            skipped["copy of a recording that is held out"] += int((parts[rows] == "").sum())

    shared = collections.Counter(group for group, _ in set(zip(groups, names, strict=True)))
    last = {group: part for part in splits.PARTS for group in groups[parts == part]}
    for row, group in enumerate(groups):
        if shared[group] > 1 and group in last:
            moved = parts[row] not in ("", last[group])
            skipped["song that another corpus holds out"] += moved
            parts[row] = last[group] if free[row] or parts[row] == last[group] else ""
            free[row] = False

    folds = parts[None]
    if free.any():
        known, count = (strata[free], groups[free]), data.get("folds", 1)
        if unit is Unit.TEXT and count == 1:
            made = [splits.grouped_split(*known, _SHARES, data.split_seed).tolist()]
        else:
            made = splits.rotating_splits(*known, data.split_seed)[:count]
        folds = folds.repeat(len(made), 0)
        folds[:, free] = made
    untested = [bool(x.source.corpus and x.source.corpus.model_labelled) for x in songs]
    return np.where((folds == "test") & untested, "", folds).astype(str)


def _given_parts(songs: _Songs, strata: np.ndarray, seed: int, *, alone: bool) -> np.ndarray:
    """The parts that one source gives, with validation cut from training if it has none."""
    if lacking := next((each.song for each in songs if not each.song.split), None):
        raise FileError(lacking.lines[0].source or lacking.id, "no split", "other songs have one")
    parts = np.array([each.song.split for each in songs], object)
    if alone and not {"train", "test"} <= set(parts):
        raise JaxmerError("the given split needs both train and test rows")
    if "validation" not in parts and (train := parts == "train").any():
        groups = np.array([each.group for each in songs])[train]
        parts[train] = splits.grouped_split(strata[train], groups, {"validation": 0.15}, seed)
    return parts
