"""Testing a model on data that it did not learn from: leaks, and the scales of ratings."""

import dataclasses

import numpy as np

from jaxmer.datasets import circumplex, corpora, tokens
from jaxmer.datasets.dataset import Dataset
from jaxmer.errors import JaxmerError
from jaxmer.reports import findings

Scale = tuple[float, float]
"""The lowest and the highest rating."""

_FAR = 3  # Standard deviations between two means, or the ratio of two deviations.
_ENOUGH = 8  # Fewer ratings may lie close together by chance.


def for_testing(other: Dataset, learned: Dataset, *, is_text: bool) -> Dataset:
    """Other data, as a run is tested on it.

    Its ratings are brought to the run's scale, and the artists and files that the run met are
    counted. If it `is_text` alone, the segments that the run learned from are left out.
    """
    if other.target.is_regression and other.target.names != learned.target.names:
        names = ",".join(learned.target.names)
        raise JaxmerError(f"--config.data.label_column must be the run's own, {names}")
    other = ratings_for(learned, other.with_leaks_from(learned))
    if not is_text:
        return other
    known = {tokens.clean(text) for text in learned.column("text")[learned.folds[0] != "test"]}
    tested = other.rows("test")
    fresh = [row for row in tested if tokens.clean(other.examples[row].text) not in known]
    if not fresh:
        raise JaxmerError("the run has learned from every segment of that data")
    summary, met = other.summary, len(tested) - len(fresh)
    songs = len(set(other.column("song")[fresh]))
    size = dataclasses.replace(summary.split_sizes["test"], songs=songs, examples=len(fresh))
    return other.only(np.isin(np.arange(len(other.examples)), fresh)).with_summary(
        split_sizes=learned.summary.split_sizes | {"test": size},
        skipped=summary.skipped | ({"segment that the run learned from": met} if met else {}),
    )


def stated(corpus: str, values: np.ndarray) -> Scale | None:
    """A public corpus's scale, if `values` are on it. `deam`'s ratings over time are not."""
    scale = corpora.CORPORA[corpus].scale if corpus in corpora.CORPORA else None
    return scale if scale and scale[0] <= np.nanmedian(values) <= scale[1] else None


def of_dataset(dataset: Dataset) -> Scale | None:
    """The scale that the dataset's corpus, or `data.scale`, states."""
    if scale := dataset.summary.scale:
        return scale[0], scale[1]
    sources = [source["name"] for source in dataset.summary.sources]
    name = dataset.summary.name
    return stated(name, dataset.labels) if name in sources else None


def ratings_for(learned: Dataset, other: Dataset) -> Dataset:
    """`other`, with any ratings on the scale of `learned`, and a note that says how.

    Raises:
        JaxmerError: If the scales are not both stated, and the ratings plainly differ in theirs.
    """
    if not other.target.is_regression:
        return other
    source, target = of_dataset(other), of_dataset(learned)
    values, known = other.labels, learned.labels
    if source and target:
        other = dataclasses.replace(other, labels=_convert(values, source, target))
        return other.with_notes(_mapped("ratings", source, target))
    if _plainly_differ(known, values):
        raise JaxmerError(findings.say("other_scale", _ends(known), _ends(values)))
    whose = "The ratings that the run learned"
    return other.with_notes(findings.say("unmapped", whose, _ends(known), _ends(values)))


def outputs_for(
    dataset: Dataset, outputs: np.ndarray, scale: Scale | None
) -> tuple[np.ndarray, str]:
    """A finished model's `outputs`, taken from its `scale` to the dataset's, and a note of that."""
    if scale and (target := of_dataset(dataset)):
        return _convert(outputs, scale, target), _mapped("model's values", scale, target)
    ends = _ends(outputs), _ends(dataset.labels)
    return outputs, findings.say("unmapped", "The model's values", *ends)


def _convert(values: np.ndarray, source: Scale, target: Scale) -> np.ndarray:
    return values if source == target else circumplex.rescaled(values, source, target)


def _mapped(what: str, source: Scale, target: Scale) -> str:
    return "" if source == target else findings.say("mapped", what, source, target)


def _ends(values: np.ndarray) -> Scale:
    return float(np.nanmin(values)), float(np.nanmax(values))


def _plainly_differ(known: np.ndarray, values: np.ndarray) -> bool:
    """Whether any column lies far from the known ratings, or is far wider or narrower."""
    axes = tuple(range(values.ndim - 1))
    theirs, ours = np.nanstd(known, axes), np.nanstd(values, axes)
    shift = np.abs(np.nanmean(values, axes) - np.nanmean(known, axes))
    narrower = (len(values) >= _ENOUGH) & (ours > 0) & (_FAR * ours < theirs)
    return bool(np.any((theirs > 0) & ((np.maximum(shift, ours) > _FAR * theirs) | narrower)))
