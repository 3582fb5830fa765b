"""Cross-validates classifiers of fixed features, by the paper's protocol and by sound ones."""

import dataclasses
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import scipy
import sklearn
from ml_collections import ConfigDict

from jaxmer import storage
from jaxmer.datasets import splits
from jaxmer.datasets.dataset import Dataset
from jaxmer.errors import JaxmerError
from jaxmer.features import caches
from jaxmer.metrics.predictions import Predictions
from jaxmer.models import linear
from jaxmer.progress import progress
from jaxmer.reports import findings
from jaxmer.reports.joint import TITLES
from jaxmer.reports.results import Row

Models = Mapping[str, tuple[linear.Probe, Any]]
"""By name, a probe and its features."""

_PARALLEL_FROM = 300  # Examples. With fewer, starting the workers takes longer than the work.
_MAX_WORKERS = 8


@dataclasses.dataclass(frozen=True)
class Protocol:
    """One way to test on the labelled clips.

    Attributes:
        folds: Each clip's test fold, or "" if it is never tested.
        groups: Each clip's group, which inner folds and the bootstrap keep whole.
        validation: The rows that tune, in place of inner folds, and never train.
    """

    name: str
    title: str
    folds: np.ndarray
    groups: np.ndarray
    validation: np.ndarray | None = None
    warning: str = ""

    def splits(self, labels: np.ndarray, seed: int) -> list[linear.Fold]:
        """The rows of each fold. The paper's protocol tunes nothing."""
        found = []
        for fold in filter(None, np.unique(self.folds)):
            test, train = np.flatnonzero(self.folds == fold), np.flatnonzero(self.folds != fold)
            inner: list[linear.Split] = []
            if self.validation is not None:
                inner = [(train := np.setdiff1d(train, self.validation), self.validation)]
            elif self.name != "paper":
                inner = splits.inner_splits(train, labels, self.groups, seed)
            found.append(linear.Fold(train, test, inner))
        return found


def plan(data: Dataset, options: ConfigDict) -> list[Protocol]:
    """The protocols that a dataset of `joint_data.Clip`s allows, the headline first."""
    if not data.examples:
        return []
    labels, songs, artists, folds = map(data.column, ("label", "song", "group", "fold"))
    if len(set(labels)) < 2:
        raise JaxmerError(
            f"every clip has the label {labels.item(0)!r}; at least two classes are needed"
        )
    given, count = _given(labels, songs, folds, data.column("split")), options.folds
    if given and given.name == "split":  # No other protocol may train on a test set.
        return [given]
    protocols, units = [given] if given else [], {"song": songs}
    if len(set(artists)) < len(set(songs)):
        units["artist"] = artists
    for unit, groups in units.items() if not given or given.warning else ():
        problem = splits.shortfall(labels.tolist(), groups.tolist(), count, unit)
        if problem and not protocols:
            raise JaxmerError(f"{problem}. Add examples, or lower --config.eval.folds")
        if not problem:
            grouped = splits.grouped_folds(labels, groups, count, options.seed)
            protocols.append(Protocol(unit, f"{count} folds grouped by {unit}", grouped, groups))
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
        tested, trains = np.where(parts == "test", "test", ""), [parts == "train"]
        protocol = Protocol("split", "your test split", tested, songs, validation, warning)
    for train in trains:
        if absent := sorted(set(labels.tolist()) - set(labels[train].tolist())):
            raise JaxmerError(
                f"your {protocol.name} column leaves no {absent[0]!r} example to train on"
            )
    return protocol


def cross_validate(protocol: Protocol, models: Models, data: Dataset, seed: int) -> dict[str, Row]:
    """The rows of the majority class, and of each named probe on its features.

    The cache keeps each probe's results, so a later evaluation fits only those whose features
    have changed.
    """
    labels, folds = data.labels, protocol.splits(data.labels, seed)

    def fit(names: list[str]) -> Iterator[list[linear.FoldResult]]:
        tasks = [joblib.delayed(fold.fit)(*models[n], labels) for n in names for fold in folds]
        most = _MAX_WORKERS if len(labels) >= _PARALLEL_FROM else 1
        pool = joblib.Parallel(min(len(tasks), joblib.cpu_count(), most), return_as="generator")
        done = list(progress(pool(tasks), "Evaluating", len(tasks)))
        return (done[first : first + len(folds)] for first in range(0, len(done), len(folds)))

    code = storage.file_digest(Path(linear.__file__)), sklearn.__version__, scipy.__version__
    key = ["probes", code, joblib.hash([labels, folds])]
    fitted = caches.cached_each(key, list(models), fit, identify=lambda n: joblib.hash(models[n]))
    majority = [fold.majority(labels) for fold in folds]
    return rows(protocol, data, {"majority": majority, **dict(zip(models, fitted, strict=True))})


def rows(
    protocol: Protocol, data: Dataset, results: Mapping[str, Sequence[linear.FoldResult]]
) -> dict[str, Row]:
    """Joins each row's results in the folds of `Protocol.splits`, and averages its validation."""
    tested = protocol.folds != ""
    columns = data.column("id"), protocol.groups, protocol.folds, data.labels
    ids, groups, folds, labels = (column[tested] for column in columns)
    order, found = np.argsort(np.argsort(folds, kind="stable")), {}
    for name, by_fold in results.items():
        outputs = np.concatenate([probabilities for probabilities, _ in by_fold])[order]
        known = [score for _, score in by_fold if score is not None]
        predictions = Predictions(ids, groups, folds, labels, outputs, data.target)
        validation = statistics.fmean(known) if known else None
        found[name] = Row(TITLES.get(name, name), predictions, validation)
    return found
