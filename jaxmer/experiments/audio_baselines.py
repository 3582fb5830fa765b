"""The classic baseline for audio: statistics of MFCCs, under an SVM or a linear probe."""

import functools
from collections.abc import Iterator

import numpy as np
import threadpoolctl
import tqdm

from jaxmer.datasets import crops, stretches
from jaxmer.datasets.dataset import Dataset
from jaxmer.experiments import folds
from jaxmer.experiments.old_learners import ProbeLearner
from jaxmer.features import caches, mfcc
from jaxmer.metrics import scores
from jaxmer.models import linear
from jaxmer.training.objectives import Objective

_VERSION = 2  # Of the cached features.
_WINDOW, _HOP, _SMOOTHING = 3.0, 1.0, 2.0  # In seconds, for ratings over time.


def name(form: str) -> str:
    """The baseline's row for a form."""
    return "mfcc" if form == "mixture" else f"mfcc_{form}"


def title(dataset: Dataset) -> str:
    return "MFCC + SVM" if dataset.target.kind == "classes" else "MFCC + linear probe"


def features(data: Dataset, rate: int) -> dict[str, np.ndarray]:
    """By form, `mfcc.summarise` of each clip, or around each of its frames. They are cached."""
    grid = (data.frame_seconds, data.labels.shape[1]) if data.frame_seconds else ()

    def compute(form: str) -> np.ndarray:
        with threadpoolctl.threadpool_limits(1):  # The products are small.
            return np.array(list(_summaries(data, data.forms[form], rate)))

    return {
        form: caches.cached(
            ["mfcc", _VERSION, rate, grid, list(data.keys[form])], functools.partial(compute, form)
        )
        for form in data.forms
    }


def _summaries(dataset: Dataset, sound: stretches.Audio, rate: int) -> Iterator[np.ndarray]:
    length = round(_WINDOW * rate)
    for clip in tqdm.trange(len(dataset.examples), desc="MFCCs", leave=False, disable=None):
        if dataset.target.kind != "frame_regression":
            yield mfcc.summarise(stretches.stream(sound, clip), rate)
            continue
        starts = crops.even_starts(sound.lengths[clip], length, _HOP * rate)
        windows = crops.Windows(sound, np.array([clip]), [starts], length, 1)
        rows = [mfcc.summarise([windows.read(n)[:, None]], rate) for n in range(len(windows))]
        yield windows.over_time(np.array(rows), rate)[0].pooled(dataset, _SMOOTHING)


def predict(
    dataset: Dataset, known: np.ndarray, fold: int, objective: Objective, unknown: np.ndarray
) -> tuple[np.ndarray, float]:
    """Learns from a fold's `known` features. Returns the outputs for `unknown` ones, and a score.

    The score is `scores.selection_score` on validation data.
    """
    if dataset.target.kind != "classes":
        learner = ProbeLearner(dataset, known)
        probe = learner.fit(fold, objective)
        score = learner.measure(probe.held_out, fold, objective)
        outputs = objective.interpret(probe.logits(unknown))
        return outputs, score[scores.selection_metric(objective.target)]
    train, validation = (dataset.rows(part, fold) for part in ("train", "validation"))
    probe = linear.Svm(len(dataset.target.names))
    fitted = probe.fit(known, dataset.labels, train, [(train, validation)])
    held_out = fitted.predict(known[validation])
    return fitted.predict(unknown), folds.selection_score(dataset, validation, held_out)
