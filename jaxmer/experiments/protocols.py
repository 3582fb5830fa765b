"""Cross-validates classifiers of fixed features, by the paper's protocol and by sound ones."""

import dataclasses
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import joblib
import numpy as np
import tqdm
from ml_collections import ConfigDict

from jaxmer.datasets import splits
from jaxmer.datasets.linking import Example
from jaxmer.errors import JaxmerError
from jaxmer.metrics.predictions import Predictions, Target
from jaxmer.models import linear
from jaxmer.reports import findings
from jaxmer.reports.joint import TITLES
from jaxmer.reports.results import Row, Scoreboard

_PARALLEL_FROM = 300  # Examples. With fewer, starting the workers takes longer than the work.
_MAX_WORKERS = 8
_BASELINES = ("majority", "tfidf", "chord_ngrams", "lyric_ngrams")
_COMPARISONS = (
    *(("joint", other) for other in ("chords", "lyrics", "tfidf")),
    ("chosen", "joint"),
    ("transfer_song", "transfer"),
)


class Fold(NamedTuple):
    train: np.ndarray
    test: np.ndarray
    inner: list[linear.Split]


class Features(NamedTuple):
    """A row for each example, and the transform, if any, to be fitted on the training rows."""

    matrix: Any
    transform: Any = None


@dataclasses.dataclass(frozen=True)
class Protocol:
    name: str
    title: str
    folds: np.ndarray  # Each example's test fold, or "" if it is never tested.
    groups: np.ndarray
    # The rows that tune, in place of inner folds, and never train.
    validation: np.ndarray | None = None
    warning: str = ""

    def splits(self, labels: np.ndarray, seed: int) -> Iterator[Fold]:
        """For each fold, the rows to train on, those to test, and the splits to tune on."""
        for fold in filter(None, np.unique(self.folds)):
            test, train = np.flatnonzero(self.folds == fold), np.flatnonzero(self.folds != fold)
            if self.validation is None:
                yield Fold(train, test, splits.inner_splits(train, labels, self.groups, seed))
            else:
                train = np.setdiff1d(train, self.validation)
                yield Fold(train, test, [(train, self.validation)])


def plan(examples: Sequence[Example], options: ConfigDict) -> list[Protocol]:
    """The protocols that these examples allow, the headline first."""
    if not examples:
        return []
    labels, songs, artists, folds, parts = (
        np.array([getattr(example, name) for example in examples])
        for name in ("label", "song", "artist", "fold", "split")
    )
    if len(set(labels)) < 2:
        raise JaxmerError(
            f"every clip has the label {examples[0].label!r}; at least two classes are needed"
        )
    given = _given(labels, songs, folds, parts)
    protocols = [given] if given else []
    count = options.folds
    for unit, groups in (("song", songs), ("artist", np.where(artists == "", songs, artists))):
        needed = (not given or given.warning) and (
            unit == "song" or len(set(groups)) < len(set(songs))
        )
        if not needed:
            continue
        problem = splits.shortfall(labels.tolist(), groups.tolist(), count, unit)
        if problem and not protocols:
            raise JaxmerError(f"{problem}. Add examples, or lower --config.eval.folds")
        if not problem:
            grouped = splits.grouped_folds(labels, groups, count, options.seed)
            protocols.append(Protocol(unit, f"{count} folds grouped by {unit}", grouped, groups))
    if given and given.name == "split":  # No other protocol may train on a test set.
        return [given]
    shuffled = folds if given else splits.shuffled_folds(len(labels), count, options.seed)
    title = "your folds" if given else f"{count} shuffled folds"
    return [
        *protocols,
        Protocol("paper", f"the paper's protocol: {title}, no regularisation", shuffled, songs),
    ]


def _given(
    labels: np.ndarray, songs: np.ndarray, folds: np.ndarray, parts: np.ndarray
) -> Protocol | None:
    """The user's own `fold` or `split` column."""
    if folds[0] and parts[0]:
        raise JaxmerError("the labels have both a fold and a split column; keep one")
    if not (folds[0] or parts[0]):
        return None
    leaks = splits.straddling(songs.tolist(), (folds if folds[0] else parts).tolist())
    warning = findings.say("leaks", leaks, "songs")
    if folds[0]:
        protocol = Protocol("fold", f"your {len(set(folds))} folds", folds, songs, warning=warning)
        trains = [folds != fold for fold in np.unique(folds)]
    else:
        if "test" not in parts:
            raise JaxmerError("the split column marks no row as test")
        validation = np.flatnonzero(parts == "validation") if "validation" in parts else None
        protocol = Protocol(
            "split",
            "your test split",
            np.where(parts == "test", "test", ""),
            songs,
            validation,
            warning,
        )
        trains = [parts == "train"]
    for train in trains:
        if absent := sorted(set(labels.tolist()) - set(labels[train].tolist())):
            raise JaxmerError(
                f"your {protocol.name} column leaves no {absent[0]!r} example to train on"
            )
    return protocol


def cross_validate(
    protocol: Protocol,
    models: Mapping[str, Features],
    examples: Sequence[Example],
    classes: Sequence[str],
    options: ConfigDict,
) -> dict[str, Row]:
    """Each model's predictions for every tested example, after the majority's.

    A row's validation score is its macro-F1 on the inner folds, as a mean over the outer ones.
    """
    labels = np.array([classes.index(example.label) for example in examples])
    folds = list(protocol.splits(labels, options.seed))
    kind = linear.OneVsRest if protocol.name == "paper" else linear.Logistic
    if protocol.name == "paper":
        folds = [fold._replace(inner=[]) for fold in folds]
        models = {name: Features(each.matrix) for name, each in models.items()}
    probes = {
        name: kind(len(classes), transform=each.transform, select=options.select)
        for name, each in models.items()
    }
    workers = min(len(folds), joblib.cpu_count(), _MAX_WORKERS)
    done = joblib.Parallel(workers if len(labels) >= _PARALLEL_FROM else 1, return_as="generator")(
        joblib.delayed(linear.fit_fold)(
            probes, {n: each.matrix for n, each in models.items()}, labels, *fold
        )
        for fold in folds
    )
    results = list(tqdm.tqdm(done, "Evaluating", len(folds), leave=False, disable=None))
    return rows(protocol, examples, classes, results)


def rows(
    protocol: Protocol,
    examples: Sequence[Example],
    classes: Sequence[str],
    results: Sequence[Mapping[str, linear.FoldResult]],
) -> dict[str, Row]:
    """Joins the results of each fold, which are in the order of `Protocol.splits`."""
    tested = np.flatnonzero(protocol.folds != "")
    ids = np.array([example.id for example in examples])
    labels = np.array([classes.index(example.label) for example in examples])
    ids, labels = ids[tested], labels[tested]
    groups, folds = protocol.groups[tested], protocol.folds[tested]
    order = np.argsort(np.argsort(folds, kind="stable"))
    found = {}
    for name in results[0]:
        outputs = np.concatenate([fold[name].probabilities for fold in results])[order]
        known = [score for fold in results if (score := fold[name].validation) is not None]
        predictions = Predictions(ids, groups, folds, labels, outputs, Target("classes", classes))
        found[name] = Row(
            TITLES.get(name, name), predictions, statistics.fmean(known) if known else None
        )
    return found


def scoreboard(protocol: Protocol, found: Mapping[str, Row], *, headline: bool) -> Scoreboard:
    """The paper's protocol has a table and a test of its own, so its board has neither."""
    title = protocol.title[0].upper() + protocol.title[1:]
    if protocol.name == "paper":
        return Scoreboard("paper", title, found, shown=False)
    pairs = [*((name, "majority") for name in found if name != "majority"), *_COMPARISONS]
    highlights = [("joint", "majority", "accuracy"), ("joint", "tfidf")] if headline else []
    return Scoreboard(
        protocol.name, title, found, pairs, baselines=_BASELINES, highlights=highlights
    )
