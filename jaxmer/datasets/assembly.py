"""The steps that the datasets of lyrics and of audio share: names, the split, and the summary."""

import collections
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer.datasets import corpora, splits, targets, tokens
from jaxmer.datasets.dataset import Dataset, Example, count_labels
from jaxmer.datasets.summary import Size, Summary, printable
from jaxmer.errors import FileError, JaxmerError
from jaxmer.metrics.predictions import Target
from jaxmer.music.songs import Song
from jaxmer.readers.artists import artist_key

_MOST_SHOWN = 3


def song_names(songs: Sequence[Song]) -> list[str]:
    """Each song's id, with its artist where two artists use one id."""
    artists = collections.Counter(name for name, _ in {(song.id, song.artist) for song in songs})
    return [f"{song.artist} - {song.id}" if artists[song.id] > 1 else song.id for song in songs]


def split(
    songs: Sequence[Song], groups: Sequence[str], target: str, *, given: bool, seed: int
) -> list[str]:
    """70, 10 and 20 per cent; or the given parts, with validation cut from training if need be."""
    parts = np.array([song.split if given else "train" for song in songs], object)
    if "" in parts:
        lacking = songs[parts.tolist().index("")]
        raise FileError(lacking.lines[0].source or lacking.id, "no split", "other songs have one")
    if given and not {"train", "test"} <= set(parts):
        raise JaxmerError("the given split needs both train and test rows")
    if "validation" not in parts:
        train = np.flatnonzero(parts == "train")
        shares = {"validation": 0.15} if given else {"test": 0.2, "validation": 0.1}
        strata = targets.strata(songs, target)
        parts[train] = splits.grouped_split(strata[train], np.array(groups)[train], shares, seed)
    return list(map(str, parts))


def finish(
    examples: Sequence[Example],
    target: Target,
    labels: np.ndarray,
    folds: np.ndarray,
    *,
    given: bool,
    **known: Any,
) -> Dataset:
    """The dataset, with a summary of what can be counted, and of the `known` fields."""
    sizes = {}
    for part in splits.PARTS:
        members = [examples[row] for row in np.flatnonzero(folds[0] == part).tolist()]
        seconds = sum((each.end or 0) - (each.start or 0) for each in members if each.path)
        sizes[part] = Size(len({each.song for each in members}), len(members), float(seconds))
    grouped = "by artist" if any(artist_key(each.artist) for each in examples) else "by song"
    summary = Summary(
        examples=len(examples),
        songs=len({each.song for each in examples}),
        groups=len({each.group for each in examples}),
        target=target.kind,
        labels=list(target.names),
        label_counts=count_labels(target, labels),
        split="given" if given else grouped,
        folds=len(folds),
        split_sizes=sizes,
        leaking_groups=splits.straddling([each.group for each in examples], folds[0].tolist()),
        seconds=sum(size.seconds for size in sizes.values()),
        **known,
    )
    return Dataset(examples, target, labels, folds, summary)


def provenance(data: ConfigDict, used: Iterable[str]) -> dict[str, Any]:
    """The summary's name and credits. Those of `used` that name no corpus are passed over."""
    demonstration = not (data.corpus or data.path)
    public = [corpora.CORPORA[name] for name in used if name in corpora.CORPORA]
    return {
        "name": "starter" if demonstration else data.corpus or Path(data.path).resolve().name,
        "demonstration": demonstration,
        "sources": [corpus.credit for corpus in public],
        "research_only": any(corpus.research_only for corpus in public),
    }


def conflicts(rated: Iterable[tuple[str, Hashable, str]]) -> list[str]:
    """A note on the texts that occur under two labels, from each text, its label and its place."""
    places: dict[str, dict[Hashable, str]] = collections.defaultdict(dict)
    for text, label, place in rated:
        if words := " ".join(tokens.words(text)):
            places[words].setdefault(label, place)
    found = [list(each.values()) for each in places.values() if len(each) > 1]
    return note("The same text occurs under different labels", found)


def copies(originals: Sequence[int]) -> list[list[int]]:
    """The sets of numbers that share an original."""
    sets = collections.defaultdict(list)
    for number, original in enumerate(originals):
        sets[original].append(number)
    return [members for members in sets.values() if len(members) > 1]


def copies_note(names: Sequence[str], originals: Sequence[int]) -> list[str]:
    return note(
        "Several files hold the same recording",
        [[names[number] for number in members] for members in copies(originals)],
        "The copies of a recording are kept on one side of the split.",
    )


def note(what: str, sets: Sequence[Sequence[str]], outcome: str = "") -> list[str]:
    """A sentence that counts the `sets` and names the first few; or none, if there are none."""
    if not sets:
        return []
    shown = "; ".join(" and ".join(names[:_MOST_SHOWN]) for names in sets[:_MOST_SHOWN])
    cases = f"in {len(sets):,} cases" if len(sets) > 1 else "in one case"
    such = ", such as" if len(sets) > _MOST_SHOWN else ":"
    return [printable(f"{what} {cases}{such} {shown}. {outcome}".strip())]
