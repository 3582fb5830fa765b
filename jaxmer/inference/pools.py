"""Pools of exports, such as `small` or a fusion run's: their rules, and the loader of every export.

A rule joins several models' opinions into one, whichever of the models are missing. A pool's
model.json names one of `RULES` with its weights, and under `members`, the folder of each member,
relative to its own. In place of a folder, it may hold a model.json. Under
`calibration`, it may have the `Calibration` of its lyrics model.
"""

import dataclasses
import functools
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy  # It imports `special` and `optimize` on first use.

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.inference import exports, members, moods
from jaxmer.inference.moods import Mood, SongModel
from jaxmer.music.songs import Song

Opinions = Mapping[str, np.ndarray]
"""Each model's outputs `[examples, ..., names]`, which are NaN where it has no input."""

_PRIOR = 4.0  # Equal weights count for as much as this many examples.
_LEAST_SHARE = 0.05  # Of the larger weight of a pair, so that every model has some say.

SIZES = {"small": "pooling/small", "large": "pooling/large", "open": "open"}
"""Where each model that ships lies, in `exports.SHIPPED` or in a folder that `rebuild` wrote."""


def subsets(names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Yields each set of one or more of `names`, the smallest first."""
    for size in range(1, len(names) + 1):
        yield from itertools.combinations(names, size)


def _weighted_sum(opinions: Opinions, weights: Mapping[str, Sequence]) -> np.ndarray:
    """Each entry is summed with the weights of the set of models that give it, or else is NaN."""
    total = np.full(next(iter(opinions.values())).shape, np.nan)
    for names in subsets(list(opinions)):
        given = np.all([np.isnan(x) != (name in names) for name, x in opinions.items()], 0)
        scales = zip(np.array(weights["+".join(names)]), names, strict=True)
        total[given] = np.sum([scale * opinions[name] for scale, name in scales], 0)[given]
    return total


@dataclasses.dataclass(frozen=True)
class LogOpinionPool:
    """Logarithmic opinion pooling of classes (Genest and Zidek 1986): a weighted sum of logits.

    Attributes:
        weights: For each set of models, as `chords+audio`, the weight of each. Since each set has
            its own, the pool is calibrated whichever models are missing.
    """

    weights: Mapping[str, Sequence[float]]

    def pool(self, opinions: Opinions) -> np.ndarray:
        """From logits, gives log-probabilities `[examples, classes]`, or NaN if there are none."""
        return np.asarray(scipy.special.log_softmax(_weighted_sum(opinions, self.weights), axis=1))

    @classmethod
    def fit(cls, opinions: Opinions, labels: np.ndarray) -> "LogOpinionPool":
        """Maximises each set's likelihood on the examples that all of its models score."""

        def loss(weights: np.ndarray, logits: np.ndarray, truth: np.ndarray) -> float:
            found = scipy.special.log_softmax(np.tensordot(weights, logits, 1), axis=1)
            return _PRIOR / 2 * np.sum((weights - 1) ** 2) - found[range(len(truth)), truth].sum()

        weights = {}
        for names in subsets(list(opinions)):
            logits = np.array([opinions[name] for name in names])
            rows, bounds = ~np.isnan(logits).any((0, 2)), [(0, None)] * len(names)
            data = logits[:, rows], labels[rows]
            best = scipy.optimize.minimize(loss, np.ones(len(names)), data, bounds=bounds)
            weights["+".join(names)] = best.x.round(4).tolist()
        return cls(weights)


@dataclasses.dataclass(frozen=True)
class LinearPool:
    """Stacked regression (Breiman 1996): the mean rating, plus the models' weighted deviations.

    Attributes:
        weights: For each set of models, as `lyrics+audio`, each model's weight for each value.
        mean: The mean of each value in training.
    """

    weights: Mapping[str, Sequence[Sequence[float]]]
    mean: Sequence[float]

    def pool(self, opinions: Opinions) -> np.ndarray:
        """Returns the pooled values, or NaN where no model has an opinion."""
        deviations = {name: values - self.mean for name, values in opinions.items()}
        return np.asarray(_weighted_sum(deviations, self.weights) + self.mean)

    @classmethod
    def fit(cls, opinions: Opinions, labels: np.ndarray, mean: Sequence[float]) -> "LinearPool":
        """Non-negative least squares for each set and value, shrunk towards a plain average."""
        weights = {}
        for names in subsets(list(opinions)):
            count, columns = len(names), []
            tables = np.stack([*(opinions[name] for name in names), labels], -1)
            for at, centre in enumerate(mean):
                table = (tables[..., at, :] - centre).reshape(-1, count + 1)
                table = table[~np.isnan(table).any(1)] * np.sqrt(len(labels) / len(table))
                spread = np.nanstd(labels[..., at]) if len(table) else 1  # Else the prior decides.
                strength = np.sqrt(_PRIOR) * spread + 1e-9
                prior = strength * np.hstack([np.eye(count), np.ones((count, 1)) / count])
                rows = np.vstack([table, prior])
                columns.append(scipy.optimize.nnls(rows[:, :-1], rows[:, -1])[0])
            weights["+".join(names)] = np.transpose(columns).round(4).tolist()
        return cls(weights, mean)


@dataclasses.dataclass(frozen=True)
class SignPool:
    """Weighted means of valence and of arousal, with a logistic regression's weights for the signs.

    The models need share no other labels, and one may give valence alone.

    Attributes:
        weights: For each model, the log-odds of a positive sign that a unit of its valence adds,
            and those that a unit of its arousal adds.
    """

    weights: Mapping[str, Sequence[float]]

    def pool(self, opinions: Opinions) -> np.ndarray:
        """Returns the weighted means `[examples, 2]`, or NaN where no model has an opinion."""
        totals = sum(~np.isnan(x) * self.weights[name] for name, x in opinions.items())
        sums = sum(np.nan_to_num(x) * self.weights[name] for name, x in opinions.items())
        with np.errstate(invalid="ignore"):
            return np.asarray(sums / totals)

    @classmethod
    def fit(cls, opinions: Opinions, signs: np.ndarray) -> "SignPool":
        """Weighs each model against the first, on the examples that the two of them score.

        No example need have all the models: each pair is scaled to the first pair's weight of the
        first model. A model that scores no example on an axis has a weight of 0 there.

        Args:
            opinions: Each model's valence and arousal, `[examples, 2]`.
            signs: Of the true values: 1 for positive, 0 for negative, or NaN.
        """
        from sklearn.linear_model import LogisticRegression  # Only training needs it.

        first, *others = opinions
        weights = {name: [0.0, 0.0] for name in opinions}
        for axis, other in itertools.product(range(2), others):
            table = np.column_stack([x[:, axis] for x in (opinions[first], opinions[other], signs)])
            table = table[~np.isnan(table).any(1)]
            if len(set(table[:, 2])) == 2:
                # With no bias, a value of 0 means even odds.
                model = LogisticRegression(C=10, fit_intercept=False, class_weight="balanced")
                pair = model.fit(table[:, :2], table[:, 2]).coef_[0]
                pair = np.maximum(pair, _LEAST_SHARE * np.abs(pair).max())
                weights[first][axis] = weights[first][axis] or pair[0]
                weights[other][axis] = weights[first][axis] * pair[1] / pair[0]
        weights[first] = [weight or 1.0 for weight in weights[first]]
        return cls({name: np.round(pair, 4).tolist() for name, pair in weights.items()})


Rule = LogOpinionPool | LinearPool | SignPool
RULES: dict[str, type[Rule]] = {
    "log_opinion": LogOpinionPool,
    "linear": LinearPool,
    "signs": SignPool,
}
"""The rules, by the names that an export gives them."""


def load(model: str | Path | None = None, *, reuse: bool = True) -> SongModel:
    """Opens one of `SIZES`, by default `small`; `audio`, for the sound alone; or an export.

    A folder that `rebuild` wrote stands for its `small`. With `reuse`, the last model that ships
    is kept open, so that a loop of calls reads its weights once.

    Raises:
        JaxmerError: There is no such model, it is damaged, or it does not predict emotion.
    """
    folder = exports.find(model or exports.SHIPPED, exports.NETWORKS | SIZES)
    if not (folder / "model.json").exists() and (folder / SIZES["small"]).exists():
        folder /= SIZES["small"]
    return (_kept if reuse and folder.is_relative_to(exports.SHIPPED) else _open)(folder)


def _open(folder: Path, record: Mapping[str, Any] | None = None) -> SongModel:
    """Opens an export. `record` takes the place of its model.json."""
    record = exports.read(folder) if record is None else record
    with exports.reading(folder):
        if kind := (members.KINDS | {"pool": Pool}).get(record["model"]):
            return kind(folder, record)
    raise FileError(folder, "not a model of emotion", "a separator is for `jaxmer separate`")


_kept = functools.lru_cache(maxsize=1)(_open)


def save(
    folder: storage.Place,
    members: Mapping[str, str],
    rule: Rule,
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
    (name,) = (name for name, kind in RULES.items() if isinstance(rule, kind))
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
        self._rule = RULES[record["rule"]](**record["pooling"])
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
        self.signed = any(member.signed for member in each)
        needed = set(self.members)
        if not isinstance(self._rule, SignPool):
            self.target = next(iter(each)).target
            needed = set(map("+".join, subsets(list(self.members))))
        if not needed or not needed <= self._rule.weights.keys():
            raise FileError(
                folder / "model.json", "damaged", "its weights are not those of its members"
            )

    def _member(self, place: str | Mapping[str, Any]) -> SongModel:
        if not isinstance(place, str):
            return _open(self.folder, place)
        folder = Path(os.path.normpath(self.folder.resolve() / place))
        fitted = {key: value for key, value in self.record.items() if key == "calibration"}
        return _open(folder, exports.read(folder) | fitted)

    def _embedders(self, source: str) -> list[SongModel]:
        return [member for member in self.members.values() if source in member.embeds]

    @property
    def reads_recognised_chords(self) -> bool:
        return any(member.reads_recognised_chords for member in self.members.values())

    @property
    def labels(self) -> Sequence[str]:
        return next((member.labels for member in self.members.values() if member.labels), ())

    @property
    def tags(self) -> Sequence[str]:
        return tuple(dict.fromkeys(tag for member in self.members.values() for tag in member.tags))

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

    def prepare(self, song: Song) -> None:
        for member in self.members.values():
            member.prepare(song)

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
        pooled, tags = self._pool(found), dict[str, float]()
        for name, mood in found.items():
            tags |= _moved_tags(mood, pooled, self.members[name].record.get("tag_slopes"))
        return dataclasses.replace(pooled, tags=tags, by=by)

    def _view(self, source: str, views: Mapping[str, Mood]) -> Mood:
        parts = [view.embedding for n, view in views.items() if source in self.members[n].embeds]
        whole = [part for part in parts if part is not None]
        embedding = moods.unit(np.hstack(whole)) if whole and len(whole) == len(parts) else None
        reason = next((view.reason for view in views.values() if view.reason), "")
        unscored = {row: why for view in views.values() for row, why in view.unscored.items()}
        pooled = self._pool(views)
        return dataclasses.replace(pooled, embedding=embedding, reason=reason, unscored=unscored)

    def _pool(self, found: Mapping[str, Mood]) -> Mood:
        if isinstance(self._rule, SignPool):
            return _pool_signs(self._rule, found)
        outputs = {n: m.outputs.astype(float) for n, m in found.items() if m.outputs is not None}
        if not outputs or not self.target:
            return Mood()
        if isinstance(self._rule, LinearPool):
            return Mood.of(self.target, self._rule.pool(outputs))
        logits = {name: np.log(shares + 1e-300) for name, shares in outputs.items()}
        return Mood.of(self.target, np.exp(self._rule.pool(logits)))


def _moved_tags(
    own: Mood, pooled: Mood, slopes: Sequence[Sequence[float]] | None
) -> Mapping[str, float]:
    """A member's tags, once the other members have moved the song's valence and arousal.

    `slopes` are the log-odds `[tags, 2]` that a unit of each adds to each tag.
    """
    if not (own.tags and slopes) or own.valence_arousal is None or pooled.valence_arousal is None:
        return own.tags
    shifts = np.array(slopes) @ (pooled.valence_arousal[0] - own.valence_arousal[0])
    shares = scipy.special.expit(scipy.special.logit(list(own.tags.values())) + shifts)
    return dict(zip(own.tags, shares.tolist(), strict=True))


def _pool_signs(rule: SignPool, found: Mapping[str, Mood]) -> Mood:
    """The quadrants follow from the pooled values. Emotions are not pooled."""
    values = {
        name: mood.valence_arousal.astype(float)
        for name, mood in found.items()
        if mood.valence_arousal is not None
    }
    if not values:
        return Mood()
    pooled = rule.pool(values)
    words = next((mood for mood in found.values() if mood.emotions is not None), Mood())
    return Mood(words.emotions, words.neutral, moods.quadrants(pooled), pooled)
