"""The loader's last two steps: it groups the songs of all sources, and splits the groups."""

import collections
import itertools
import operator
from collections.abc import Collection
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from jaxmer.datasets import grouping, splits, targets, tokens
from jaxmer.datasets.grouping import SONG_WORDS
from jaxmer.datasets.sources import LabelledSongs
from jaxmer.errors import FileError, JaxmerError
from jaxmer.music.songs import Song

_rating_and_source = operator.attrgetter("rating", "source")
_SHARES = {"test": 0.2, "validation": 0.1}


def name(songs: LabelledSongs) -> None:
    """Names each song by its id; with its artist or its corpus, where two of those use one id."""
    owners = {(each.song.id, each.source.name, each.song.artist) for each in songs}
    artists = collections.Counter(owner[:2] for owner in owners)
    in_corpora = collections.Counter(key for key, _ in artists)
    for each in songs:
        song, corpus = each.song, each.source.name
        own = f"{song.artist} - {song.id}" if artists[song.id, corpus] > 1 else song.id
        each.name = f"{corpus}/{own}" if in_corpora[song.id] > 1 else own


def conflicts(songs: LabelledSongs) -> list[str]:
    """A note on the texts that were each given a label as a whole, and not always the same one."""
    rated = (
        (" ".join(line.text for line in lines), rating, place(each.song, source))
        for each in songs
        for (rating, source), lines in itertools.groupby(each.song.lines, _rating_and_source)
    )
    return grouping.conflicts(rated)


def place(song: Song, source: str = "") -> str:
    """A row's file and line, or else the song's id."""
    source = source or song.lines[0].source
    return Path(source).name if source.rpartition(":")[2].isdigit() else song.id


def group(songs: LabelledSongs, *, by_words: bool) -> None:
    """Sets each song's `group`. A few words that two recordings share do not make them one song."""
    identities = []
    for each in songs:
        song = each.song
        text = " ".join(line.text for line in song.written or song.lines) if by_words else ""
        if song.recording and not each.excerpt and len(tokens.words(text)) < SONG_WORDS:
            text = ""
        known = (each.name, song.artist, song.title, text, each.copy, each.excerpt)
        identities.append(grouping.Identity(*known))
    for each, group in zip(songs, grouping.group_songs(identities), strict=True):
        each.group = group


def with_given_splits(songs: LabelledSongs, data: ConfigDict) -> set[str]:
    """The names of the sources whose own split is to be kept."""
    if data.get("split") == "grouped":
        return set()
    having = (each.source for each in songs if each.song.split)
    return {source.name for source in having if not (source.held_out or source.train_only)}


def for_testing(songs: LabelledSongs, given: Collection[str]) -> np.ndarray:
    """`[1, songs]`: the one fold of a finished model."""
    parts = [each.song.split if given and each.song.split else "test" for each in songs]
    if "test" not in parts:
        raise JaxmerError(
            "the given split has no test rows; add --config.data.split=grouped to score all"
        )
    return np.array([parts])


def split(
    songs: LabelledSongs,
    given: Collection[str],
    data: ConfigDict,
    skipped: collections.Counter[str],
    *,
    is_text: bool,
) -> np.ndarray:
    """`[folds, songs]`: the `given` parts, and for the other songs 70, 10 and 20 per cent.

    With several sources, a group lies in one part: of those that are given for its songs, the one
    that is tested last. The songs that were given another part are left out. A `train_only` source
    is tested only in the groups that another one has tested.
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
        if not is_text:
            parts[rows] = splits.without_copies(parts[rows].tolist(), [x.copy for x in members])
            skipped["copy of a recording that is held out"] += int((parts[rows] == "").sum())

    last = {group: part for part in splits.PARTS for group in groups[parts == part]}
    for row, group in enumerate(groups if len(set(names)) > 1 else ()):
        if group in last:
            moved = parts[row] not in ("", last[group])
            skipped["song that another corpus holds out"] += moved
            parts[row] = last[group] if free[row] or parts[row] == last[group] else ""
            free[row] = False

    folds = parts[None]
    if free.any():
        known, count = (strata[free], groups[free]), data.get("folds", 1)
        if is_text and count == 1:
            made = [splits.grouped_split(*known, _SHARES, data.split_seed).tolist()]
        else:
            made = splits.rotating_splits(*known, data.split_seed)[:count]
        folds = folds.repeat(len(made), 0)
        folds[:, free] = made
    tested = set(groups[[not each.source.train_only for each in songs]].tolist())
    folds[(folds == "test") & [group not in tested for group in groups.tolist()]] = "train"
    untested = [each.source.model_labelled for each in songs]
    return np.where((folds == "test") & untested, "", folds).astype(str)


def _given_parts(songs: LabelledSongs, strata: np.ndarray, seed: int, *, alone: bool) -> np.ndarray:
    """The parts that one source gives, with validation cut from people's labels if it has none."""
    if lacking := next((each.song for each in songs if not each.song.split), None):
        raise FileError(lacking.lines[0].source or lacking.id, "no split", "other songs have one")
    parts = np.array([each.song.split for each in songs], object)
    if alone and not {"train", "test"} <= set(parts):
        raise JaxmerError("the given split needs both train and test rows")
    validated = "validation" in parts or songs[0].source.model_labelled
    if not validated and (train := parts == "train").any():
        groups = np.array([each.group for each in songs])[train]
        parts[train] = splits.grouped_split(strata[train], groups, {"validation": 0.15}, seed)
    return parts
