"""Cross-validates classifiers of fixed features, by the paper's protocol and by sound ones."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import joblib
import numpy as np
import tqdm
from ml_collections import ConfigDict

from jaxmer.datasets import splits
from jaxmer.datasets.examples import Example
from jaxmer.errors import JaxmerError
from jaxmer.metrics import scores, significance
from jaxmer.metrics.predictions import Predictions
from jaxmer.models import linear

Inner = list[tuple[np.ndarray, np.ndarray]]

INNER_FOLDS = 3
_PARALLEL_FROM = 300  # Examples. With fewer, starting the workers takes longer than the work.
_MAX_WORKERS = 8
_COMPARISONS = (
    *(("joint", other) for other in ("chords", "lyrics", "tfidf")),
    ("chosen", "joint"),
    ("transfer_song", "transfer"),
)


@dataclasses.dataclass(frozen=True)
class Protocol:
    name: str
    title: str
    folds: np.ndarray  # Each example's test fold, or "" if it is never tested.
    groups: np.ndarray
    validation: np.ndarray | None = (
        None  # Rows that tune, in place of inner folds, and never train.
    )
    warning: str = ""

    def splits(
        self, labels: np.ndarray, seed: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray, Inner]]:
        """For each fold, the rows to train on, those to test, and the splits to tune on."""
        for fold in filter(None, np.unique(self.folds)):
            test, train = np.flatnonzero(self.folds == fold), np.flatnonzero(self.folds != fold)
            if self.validation is None:
                yield train, test, inner_splits(train, labels, self.groups, seed)
            else:
                train = np.setdiff1d(train, self.validation)
                yield train, test, [(train, self.validation)]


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
    if (
        given and given.name == "split"
    ):  # A test set is for testing: no other protocol trains on it.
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
    warning = (
        f"{leaks} songs lie on both sides of your split, which flatters these scores."
        if leaks
        else ""
    )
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
    models: Mapping[str, linear.Features],
    examples: Sequence[Example],
    classes: Sequence[str],
    options: ConfigDict,
) -> dict[str, Predictions]:
    """Each model's predictions for every tested example, after the majority's."""
    labels = np.array([classes.index(example.label) for example in examples])
    probabilities = {name: np.zeros((len(labels), len(classes))) for name in ("majority", *models)}
    folds = [fold for fold in np.unique(protocol.folds) if fold]
    jobs = []
    for train, test, inner in protocol.splits(labels, options.seed):
        probabilities["majority"][test] = linear.class_shares(
            labels[train], len(classes), len(test)
        )
        fit = (
            linear.unregularised
            if protocol.name == "paper"
            else functools.partial(linear.tuned, inner=inner, select=options.select)
        )
        jobs.append(joblib.delayed(linear.fit_each)(fit, models, labels, train, test))
    workers = (
        min(len(folds), joblib.cpu_count(), _MAX_WORKERS) if len(labels) >= _PARALLEL_FROM else 1
    )
    done = joblib.Parallel(workers, return_as="generator")(jobs)
    for found, fold in zip(
        tqdm.tqdm(done, "Evaluating", len(folds), leave=False, disable=None), folds, strict=True
    ):
        for name, rows in found.items():
            probabilities[name][protocol.folds == fold] = rows
    tested = protocol.folds != ""
    columns = (
        np.array([example.id for example in examples]),
        protocol.groups,
        protocol.folds,
        labels,
    )
    return {
        name: Predictions(*(column[tested] for column in (*columns, rows)))
        for name, rows in probabilities.items()
    }


def inner_splits(train: np.ndarray, labels: np.ndarray, groups: np.ndarray, seed: int) -> Inner:
    count = min(INNER_FOLDS, len(set(groups[train])), int(np.bincount(labels[train]).max()))
    if count < 2:
        return []
    folds = splits.grouped_folds(labels[train], groups[train], count, seed)
    return [
        (train[folds != fold], train[folds == fold])
        for fold in np.unique(folds)
        if (folds != fold).any()
    ]


def summarise(protocol: Protocol, predictions: Mapping[str, Predictions]) -> dict[str, Any]:
    """A protocol's entry in metrics.json."""
    results = {name: scores.summarise(each) for name, each in predictions.items()}
    others = [name for name in predictions if name != "majority"]
    comparisons = []
    if protocol.name == "paper":
        for name in others:
            results[name]["t_test_p"] = significance.fold_t_test(
                predictions[name], predictions["majority"]
            )
    else:
        pairs = [*((name, "majority") for name in others), *_COMPARISONS]
        comparisons = significance.compare_pairs(predictions, pairs)
    return {
        "title": protocol.title,
        "warning": protocol.warning,
        "results": results,
        "comparisons": comparisons,
    }
