"""The classes, groups and split of labelled songs, be they lyrics or recordings."""

import collections
from collections.abc import Collection, Hashable, Sequence

import numpy as np
import scipy.sparse

from jaxmer.datasets import splits
from jaxmer.datasets.duplicates import name_key
from jaxmer.errors import FileError, JaxmerError
from jaxmer.music.lyrics import Lyrics
from jaxmer.readers import labels


def song_names(songs: Sequence[Lyrics]) -> list[str]:
    """Each song's id, with its artist where two artists use one id."""
    artists = collections.Counter(name for name, _ in {(song.id, song.artist) for song in songs})
    return [f"{song.artist} - {song.id}" if artists[song.id] > 1 else song.id for song in songs]


def groups(songs: Sequence[Lyrics], names: Sequence[str], copies: Sequence[Hashable]) -> list[str]:
    """Songs are linked by an artist, a name or content. A linked set is named for its first."""
    firsts: dict[tuple[str, object], int] = {}
    links = [
        (number, firsts.setdefault(key, number))
        for number, (song, name, copy) in enumerate(zip(songs, names, copies, strict=True))
        for key in (
            ("artist", name_key(song.artist)),
            ("title", "" if song.artist else name_key(song.title)),
            ("name", name_key(name)),
            ("text", copy),
        )
        if key[1] != ""
    ]
    graph = scipy.sparse.coo_array((np.ones(len(links)), np.transpose(links)), (len(songs),) * 2)
    _, sets = scipy.sparse.csgraph.connected_components(graph, directed=False)
    leaders = np.unique(sets, return_index=True)[1][sets]
    return [
        f"{name_key(songs[leader].artist) or names[leader]} #{leader + 1}" for leader in leaders
    ]


def classes(songs: Sequence[Lyrics], allowed: Sequence[str]) -> list[str]:
    """The labels in use. One that a single song uses cannot be both learned and tested."""
    known = [labels.plain(name) for name in allowed]
    if known:
        require_known(songs, known)
    users = collections.defaultdict(list)
    for song in songs:
        for label, line in {line.label: line for line in reversed(song.lines)}.items():
            users[label].append(line.source)
    common = ", ".join(known or sorted(label for label in users if len(users[label]) > 1)[:20])
    for label, sources in users.items():
        if len(sources) < 2:
            raise FileError(
                sources[0],
                "unknown label",
                f"only this song has {label!r}, and a class needs two. "
                f"The others are: {common or 'none'}",
            )
    if len(users) < 2:
        raise JaxmerError(
            f"every song has the label {next(iter(users))!r}; at least two classes are needed"
        )
    return [name for name in known if name in users] or sorted(users)


def strata(songs: Sequence[Lyrics]) -> np.ndarray:
    """Each song's commonest label."""
    counts = (collections.Counter(line.label for line in song.lines) for song in songs)
    return np.array([count.most_common(1)[0][0] for count in counts])


def split(songs: Sequence[Lyrics], groups: Sequence[str], *, given: bool, seed: int) -> list[str]:
    """70, 10 and 20 per cent; or the given parts, with validation cut from training if need be."""
    parts = np.array([song.split if given else "train" for song in songs], object)
    if "" in parts:
        raise FileError(
            songs[parts.tolist().index("")].lines[0].source, "no split", "other songs have one"
        )
    if given and not {"train", "test"} <= set(parts):
        raise JaxmerError("the given split needs both train and test rows")
    if "validation" not in parts:
        train = np.flatnonzero(parts == "train")
        shares = {"validation": 0.15} if given else {"test": 0.2, "validation": 0.1}
        parts[train] = splits.grouped_split(
            strata(songs)[train], np.array(groups)[train], shares, seed
        )
    return list(map(str, parts))


def require_known(songs: Sequence[Lyrics], known: Sequence[str]) -> None:
    for line in (line for song in songs for line in song.lines):
        if line.label not in known:
            detail = f"{line.label!r} is not one of {', '.join(known)}"
            raise FileError(line.source, "unknown label", detail)


def require_learned(classes: Sequence[str], learned: Collection[object]) -> None:
    if absent := [name for name in classes if name not in learned]:
        raise JaxmerError(
            f"the class {absent[0]!r} has no training example; "
            "add songs, or change --config.data.split_seed"
        )
