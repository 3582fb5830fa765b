"""From the ratings of songs to a `Target`, with the checks that it can be learned."""

import collections
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxmer import settings
from jaxmer.datasets.dataset import count_labels, from_plain
from jaxmer.errors import FileError, JaxmerError
from jaxmer.metrics.predictions import Target
from jaxmer.music.emotions import DIMENSIONS
from jaxmer.music.songs import (
    CLASSES,
    CURVES,
    MULTI_LABEL,
    OTHER_LABELS,
    RATINGS,
    TARGETS,
    Segment,
    Song,
)
from jaxmer.readers.tables import labels, multi_label
from jaxmer.readers.tables.labels import Wanted


def wanted(data: ConfigDict) -> Wanted:
    """What `config.data` asks to be learned."""
    target = data.get("target", CLASSES)
    if target not in TARGETS:
        raise JaxmerError(
            f"--config.data.target must be one of {', '.join(TARGETS)}, not {target!r}"
        )
    names = tuple(map(labels.plain, settings.split_names(data.classes)))
    return Wanted(target, data.get("label_column", ""), names)


def choose_names(songs: Sequence[Song], asked: Wanted, trained: Sequence[str] | None) -> list[str]:
    """The classes, labels or dimensions: those of a `trained` model, or else those in use."""
    if asked.target in (RATINGS, CURVES):
        return list(DIMENSIONS)
    if asked.target == MULTI_LABEL:
        return _labels(songs, trained or asked.names, every=not trained)
    known = trained or asked.names
    for span in (span for song in songs for span in song.lines):
        if known and span.label not in known:
            detail = f"{span.label!r} is not one of {', '.join(known)}"
            raise FileError(span.source, "unknown label", detail)
    return list(trained or _classes(songs, known))


def build(spans: Sequence[Segment], target: str, names: Sequence[str]) -> tuple[Target, np.ndarray]:
    """The target and labels of these examples, for one of `spans.TARGETS`."""
    if target == CLASSES:
        found = Target("classes", names)
        return found, from_plain(found, [span.label for span in spans])
    if target == RATINGS:
        return Target("regression", names), np.array([span.values for span in spans], float)
    if target == MULTI_LABEL:
        marks = (dict(span.labels) for span in spans)
        rows = [[each.get(name, each.get(OTHER_LABELS)) for name in names] for each in marks]
        return Target("multi_label", names), np.array(rows, float)
    curves = [span.frames for span in spans if span.frames is not None]
    values = np.full((len(spans), max(map(len, curves)), len(names)), np.nan)
    for row, frames in zip(values, curves, strict=True):
        row[: len(frames)] = frames
    return Target("frame_regression", names), values


def strata(songs: Sequence[Song], target: str) -> np.ndarray:
    """What a split should spread evenly: each song's commonest class, or its rarest label."""
    if target != MULTI_LABEL:
        found = (collections.Counter(span.label for span in song.lines) for song in songs)
        return np.array([each.most_common(1)[0][0] for each in found])
    present = list(map(_present, songs))
    uses = collections.Counter(name for names in present for name in names)
    return np.array([min(names, key=uses.__getitem__, default="") for names in present])


def require_learned(target: Target, labels: np.ndarray, folds: np.ndarray) -> None:
    for parts in folds:
        learned = count_labels(target, labels[parts == "train"])
        if absent := [name for name, count in learned.items() if not count]:
            raise JaxmerError(
                f"the class {absent[0]!r} has no training example; "
                "add songs, or change --config.data.split_seed"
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
        parts = multi_label.split_list(label)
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
