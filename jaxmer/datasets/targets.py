"""From the ratings of songs to each head's target and labels, checked so they can be learned."""

import collections
import itertools
import statistics
from collections.abc import Hashable, Sequence

import numpy as np

from jaxmer.datasets.dataset import count_labels, from_plain, is_labelled
from jaxmer.datasets.sources import LabelledSong, Source
from jaxmer.errors import FileError, JaxmerError
from jaxmer.metrics.predictions import Target
from jaxmer.music.songs import CLASSES, CURVES, MULTI_LABEL, OTHER_LABELS, Segment, Song
from jaxmer.readers.tables import labels


def assign_heads(songs: Sequence[LabelledSong]) -> None:
    """Sets each song's `head`, which is named for its corpora. A lone head has no name."""
    heads = head_names(songs)
    of_source = {name: "+".join(names) for names in heads for name in names}
    for each in songs if len(heads) > 1 else ():
        each.head = of_source[each.source.name]


def head_names(songs: Sequence[LabelledSong]) -> list[list[str]]:
    """The sources of each head: those with the same kind of label, and the same names or scale.

    A table need not use all of its head's classes. Tables of several labels always share a head.
    """
    members, sharing = collections.defaultdict(list), collections.defaultdict(list)
    for each in songs:
        members[each.source.name].append(each)
    meanings = {
        name: _meaning(own[0].source, [each.song for each in own]) for name, own in members.items()
    }
    for name, (kind, names) in meanings.items():
        if not members[name][0].source.corpus:
            wider = (
                known for other, known in meanings.values() if other == kind and known >= names
            )
            names = max(wider, key=len)
        sharing[kind, names].append(name)
    return list(sharing.values())


def _meaning(source: Source, songs: Sequence[Song]) -> tuple[Hashable, frozenset[str]]:
    """The kind of a source's labels with any scale, and their names as stated or as used."""
    wanted, corpus = source.wanted, source.corpus
    if wanted.is_rated:
        return (wanted.target, source.scale), frozenset(wanted.numbers)
    if wanted.target == MULTI_LABEL:
        stated = corpus.labels if corpus else ()
        used = (name for song in songs if corpus for name in _present(song))
    else:
        stated = corpus.classes if corpus and not wanted.column else wanted.numbers
        used = (line.label for song in songs for line in song.lines)
    return wanted.target, frozenset(wanted.names or stated or used)


def choose(songs: Sequence[LabelledSong], trained: Sequence[str] | None) -> dict[str, Target]:
    """Each head's target. Its names are those of a `trained` model, or else those in use."""
    heads = {}
    for head, wanted in {each.head: each.source.wanted for each in songs}.items():
        own = [each.song for each in songs if each.head == head]
        known = trained or wanted.names
        if wanted.target == MULTI_LABEL:
            heads[head] = Target("multi_label", _labels(own, known, every=not trained))
        elif wanted.target == CLASSES:
            for line in (line for song in own for line in song.lines if known):
                if line.label not in known:
                    detail = f"{line.label!r} is not one of {', '.join(known)}"
                    raise FileError(line.source, "unknown label", detail)
            heads[head] = Target("classes", trained or wanted.numbers or _classes(own, known))
        else:
            over_time = wanted.target == CURVES
            heads[head] = Target("frame_regression" if over_time else "regression", wanted.numbers)
    return heads


def drop_unlearned(
    heads: dict[str, Target], songs: Sequence[LabelledSong], folds: np.ndarray
) -> list[str]:
    """Takes out of `heads` a corpus's labels that a fold cannot learn, as in a partial copy.

    Args:
        heads: Each head's target. Labels that the user named, and the user's own data, are kept.
        songs: Those of all heads.
        folds: `[folds, songs]`, each song's part.

    Returns:
        A note for each head that lost some.
    """
    notes = []
    for head, source in {each.head: each.source for each in songs}.items():
        if heads[head].kind != "multi_label" or not source.corpus or source.wanted.names:
            continue
        learned = names = set(heads[head].names)
        for parts in folds:
            train = (x for x, part in zip(songs, parts, strict=True) if part == "train")
            learned = learned & {name for x in train if x.head == head for name in _present(x.song)}
        if learned and (absent := ", ".join(sorted(names - learned))):
            heads[head] = Target("multi_label", sorted(learned))
            notes.append(f"These labels have no training example, and are left out: {absent}.")
    return notes


def shares_of(target: Target, labels: np.ndarray, lines: Sequence[Segment]) -> np.ndarray:
    """`[examples, names]` soft labels: one-hot if a line has only a class, NaN if it has none."""
    shares = np.where(labels[:, None] < 0, np.nan, np.eye(len(target.names))[labels])
    for row in np.flatnonzero(labels >= 0).tolist():
        shares[row] = lines[row].values or shares[row]
    return shares


def labels_of(target: Target, lines: Sequence[Segment], own: np.ndarray) -> np.ndarray:
    """A head's `Dataset.labels`. Those of the lines outside the mask `own` are unknown."""
    lines = [line if mine else Segment() for line, mine in zip(lines, own, strict=True)]
    if target.kind == "classes":
        return from_plain(target, [line.label or None for line in lines])
    if target.kind == "regression":
        return from_plain(target, [line.values or [None] * len(target.names) for line in lines])
    if target.kind == "multi_label":
        marks = (dict(line.labels) for line in lines)
        rows = [[each.get(name, each.get(OTHER_LABELS)) for name in target.names] for each in marks]
        return from_plain(target, rows)
    curves = {row: line.frames for row, line in enumerate(lines) if line.frames is not None}
    values = np.full((len(lines), max(map(len, curves.values())), len(target.names)), np.nan)
    for row, frames in curves.items():
        values[row, : len(frames)] = frames
    return values


def strata(songs: Sequence[LabelledSong]) -> np.ndarray:
    """What a split should spread evenly: each song's head, and commonest class or rarest label.

    So too each of the user's tables, and each corpus of ratings.
    """
    present = [_present(each.song) for each in songs]
    uses = collections.Counter(name for names in present for name in names)
    found = []
    for each, names in zip(songs, present, strict=True):
        if each.source.wanted.target == MULTI_LABEL:
            stratum = min(names, key=uses.__getitem__, default="")
        else:
            stratum = statistics.mode(line.label for line in each.song.lines)
        source = each.source
        apart = source.wanted.is_rated or not source.corpus
        found.append((each.head or source.name * apart) + stratum)
    return np.array(found)


def require_learned(
    target: Target, labels: np.ndarray, folds: np.ndarray, head: str, *, soft: bool = False
) -> None:
    """Refuses a split in which a head, or one of its classes or ratings, has nothing to train on.

    With `soft` labels, a class need never be the likeliest. Of several labels, any share counts.
    """
    for train in (folds == "train") & is_labelled(target, labels):
        counts = {} if soft else count_labels(target, np.ceil(labels[train]))
        absent = [f"the class {name!r}" for name, count in counts.items() if not count]
        if target.is_regression and train.any():
            unrated = np.isnan(labels[train]).reshape(-1, len(target.names)).all(0)
            absent = [f"the column {name!r}" for name in itertools.compress(target.names, unrated)]
        if absent or not train.any():
            what = " of ".join([*absent[:1], *filter(None, [head])]) or "the data"
            raise JaxmerError(
                f"{what} has no training example; add songs, or change --config.data.split_seed"
            )


def _present(song: Song) -> list[str]:
    return sorted({name for span in song.lines for name, applies in span.labels if applies})


def _labels(songs: Sequence[Song], chosen: Sequence[str], *, every: bool) -> list[str]:
    """Unless `every` chosen label must occur, one is enough."""
    used = sorted({name for song in songs for name in _present(song)})
    absent = [name for name in chosen if name not in used]
    if absent and (every or len(absent) == len(chosen)):
        raise JaxmerError(
            f"no example has the label {absent[0]!r}; the data has: {', '.join(used) or 'none'}"
        )
    if not used:
        raise JaxmerError("no example has any of the labels")
    return list(chosen or used)


def _classes(songs: Sequence[Song], known: Sequence[str]) -> list[str]:
    """A class that a single song has cannot be both learned and tested."""
    users = collections.defaultdict(list)
    for song in songs:
        for label, span in {span.label: span for span in reversed(song.lines)}.items():
            users[label].append(span.source)
    for label, sources in users.items():
        parts = labels.split_list(label)
        if not known and len(parts) > 1 and all(part in users for part in parts):
            detail = f"{label!r}; to learn them, set --config.data.target={MULTI_LABEL}"
            raise FileError(sources[0], "several labels in one cell", detail)
    common = ", ".join(known or sorted(label for label in users if len(users[label]) > 1)[:20])
    for label, sources in users.items():
        if len(sources) < 2:
            detail = f"only this song has {label!r}, and a class needs two. The others are: "
            raise FileError(sources[0], "unknown label", detail + (common or "none"))
    if len(users) < 2:
        raise JaxmerError(
            f"every song has the label {next(iter(users))!r}; at least two classes are needed"
        )
    return [name for name in known if name in users] or sorted(users)
