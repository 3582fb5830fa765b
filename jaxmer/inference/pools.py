"""A pool of exports, such as `small` or a fusion run's, and the loader of every export.

A pool's model.json names a rule of `models.pooling` with its weights, and under `members`, the
folder of each member, relative to its own. In place of a folder, it may hold a model.json.
"""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.inference import exports, members, moods
from jaxmer.inference.moods import Mood, SongModel
from jaxmer.models import pooling
from jaxmer.music.songs import Song

SIZES = {"small": "pooling/small", "large": "pooling/large", "open": "open"}
"""Where each model that ships lies, in `exports.SHIPPED` or in a folder that `rebuild` wrote."""


def load(model: str | Path | None = None) -> SongModel:
    """Opens one of `SIZES`, by default `small`, or an export.

    A folder that `rebuild` wrote stands for its `small`.

    Raises:
        JaxmerError: There is no such model, it is damaged, or it does not predict emotion.
    """
    folder = exports.find(model or exports.SHIPPED, SIZES)
    if not (folder / "model.json").exists() and (folder / SIZES["small"]).exists():
        folder /= SIZES["small"]
    return _open(folder, exports.read(folder))


def _open(folder: Path, record: Mapping[str, Any]) -> SongModel:
    with exports.reading(folder):
        if kind := (members.KINDS | {"pool": Pool}).get(record["model"]):
            return kind(folder, record)
    raise FileError(folder, "not a model of emotion", "a separator is for `jaxmer separate`")


def save(
    folder: storage.Place,
    members: Mapping[str, str],
    rule: pooling.Rule,
    about: Mapping[str, Any],
    card: str,
) -> None:
    """Writes a pool's export, once its members are written.

    Args:
        folder: Its folder.
        members: For each name that `rule` has weights for, the export's path from `folder`.
        rule: How the members are pooled.
        about: What else model.json is to hold.
        card: Its README.md.
    """
    (name,) = (name for name, kind in pooling.RULES.items() if isinstance(rule, kind))
    record = {"model": "pool", "members": members, "rule": name}
    exports.finish(folder, {**about, **record, "pooling": dataclasses.asdict(rule)}, card)


class Pool(SongModel):
    """Pools those of its members that give an answer.

    Members that read the same input, such as the mixture and the vocals, give one view of it under
    `Mood.by`, with their vectors side by side.

    Attributes:
        members: The models, by the names that the rule knows them by.
    """

    def __init__(self, folder: Path, record: Mapping[str, Any]) -> None:
        super().__init__(folder, record)
        self._rule = pooling.RULES[record["rule"]](**record["pooling"])
        self.members = {name: self._member(place) for name, place in record["members"].items()}
        each = self.members.values()
        self._readers = {
            source: names
            for source in moods.INPUTS
            if (names := [name for name, member in self.members.items() if source in member.reads])
        }
        self.reads = list(self._readers)
        self.embeds = [source for source in self.reads if self._embedders(source)]
        self.languages = next((m.languages for m in each if "lyrics" in m.reads), None)
        needed = set(self.members)
        if not isinstance(self._rule, pooling.SignPool):
            self.target = next(iter(each)).target
            needed = set(map("+".join, pooling.subsets(list(self.members))))
        if not needed or not needed <= self._rule.weights.keys():
            raise FileError(
                folder / "model.json", "damaged", "its weights are not those of its members"
            )

    def _member(self, place: str | Mapping[str, Any]) -> SongModel:
        if not isinstance(place, str):
            return _open(self.folder, place)
        folder = Path(os.path.normpath(self.folder.resolve() / place))
        return _open(folder, exports.read(folder))

    def _embedders(self, source: str) -> list[SongModel]:
        return [member for member in self.members.values() if source in member.embeds]

    @property
    def labels(self) -> Sequence[str]:
        return next((member.labels for member in self.members.values() if member.labels), ())

    @property
    def folders(self) -> Sequence[Path]:
        every = [folder for member in self.members.values() for folder in member.folders]
        own = self.folder.resolve()
        return [*(folder for folder in every if not folder.resolve().is_relative_to(own)), own]

    @property
    def spaces(self) -> Mapping[str, str]:
        return {s: " + ".join(m.spaces[s] for m in self._embedders(s)) for s in self.embeds}

    def _width(self, name: str) -> int:
        return sum(member.widths[name] for member in self._embedders(name))

    def is_music(self, song: Song) -> bool:
        return all(member.is_music(song) for member in self.members.values())

    def score(self, songs: Sequence[Song]) -> list[Mood]:
        scored = zip(*(member.score(songs) for member in self.members.values()), strict=True)
        return [self._mood(dict(zip(self.members, each, strict=True))) for each in scored]

    def _mood(self, found: Mapping[str, Mood]) -> Mood:
        by = {}
        for source, names in self._readers.items():
            views = {name: found[name].by.get(source, found[name]) for name in names}
            by[source] = views[source] if names == [source] else self._view(source, views)
        return dataclasses.replace(self._pool(found), by=by)

    def _view(self, source: str, views: Mapping[str, Mood]) -> Mood:
        parts = [view.embedding for n, view in views.items() if source in self.members[n].embeds]
        whole = [part for part in parts if part is not None]
        embedding = moods.unit(np.hstack(whole)) if whole and len(whole) == len(parts) else None
        reason = next((view.reason for view in views.values() if view.reason), "")
        return dataclasses.replace(self._pool(views), embedding=embedding, reason=reason)

    def _pool(self, found: Mapping[str, Mood]) -> Mood:
        if isinstance(self._rule, pooling.SignPool):
            return _pool_signs(self._rule, found)
        outputs = {n: m.outputs.astype(float) for n, m in found.items() if m.outputs is not None}
        if not outputs or not self.target:
            return Mood()
        if isinstance(self._rule, pooling.LinearPool):
            return Mood.of(self.target, self._rule.pool(outputs))
        logits = {name: np.log(shares + 1e-300) for name, shares in outputs.items()}
        return Mood.of(self.target, np.exp(self._rule.pool(logits)))


def _pool_signs(rule: pooling.SignPool, found: Mapping[str, Mood]) -> Mood:
    """Where one member alone scores a row, its own quadrants stand. Emotions are not pooled."""
    values = {
        name: mood.valence_arousal.astype(float)
        for name, mood in found.items()
        if mood.valence_arousal is not None
    }
    if not values:
        return Mood()
    quadrants = rule.quadrants(values)
    scoring = {name: ~np.isnan(rows).all(1) for name, rows in values.items()}
    for name, rows in scoring.items():
        if (own := found[name].quadrants) is not None:
            alone = rows & (sum(scoring.values()) == 1)
            quadrants[alone] = own[alone]
    words = next((mood for mood in found.values() if mood.emotions is not None), Mood())
    return Mood(words.emotions, words.neutral, quadrants, rule.pool(values))
