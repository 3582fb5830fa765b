"""`Learner`, one row of the supervised job's scoreboard, and the `Context` that it learns in."""

import abc
import collections
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import splits
from jaxmer.datasets.dataset import Dataset
from jaxmer.datasets.summary import Summary
from jaxmer.errors import FileError
from jaxmer.experiments import folds, runner
from jaxmer.metrics.predictions import Predictions
from jaxmer.reports import cards
from jaxmer.reports.results import Results
from jaxmer.training import objectives
from jaxmer.training.workdir import Best, Stage, Workdir

L = TypeVar("L", bound="Learner")
K = TypeVar("K")
V = TypeVar("V")


def memoized(method: Callable[[L, K], V]) -> "functools.cached_property[Callable[[K], V]]":
    """Caches a method of one argument, such as a fold, for as long as its learner lives."""
    return functools.cached_property(lambda self: functools.cache(functools.partial(method, self)))


@dataclasses.dataclass(eq=False)
class Context:
    """What the learners of one head share.

    Attributes:
        config: The run's settings.
        workdir: Its folder.
        record: Its data.json, if it has one yet. What a learner adds here is stored with it.
        whole: The dataset with all its heads. It is None until the data has been read.
        head: The head that these learners predict.
        heads: Each head's context.
        extra_folds: The names of the folds that follow the run's own, such as "refit".
        restored: Whether the dataset is the workdir's copy, which lacks the audio.
        request: The stage and step that are being evaluated, if not all at their latest.
        learners: The rows of the scoreboard.
        features: Those of the run's own data, by file and key. All heads share them.
        cache: Anything else that all heads share.
    """

    config: ConfigDict
    workdir: Workdir
    record: collections.ChainMap[str, Any]
    whole: Dataset = None  # type: ignore[assignment]
    head: str = ""
    heads: Mapping[str, "Context"] = dataclasses.field(default_factory=dict)
    extra_folds: Sequence[str] = ()
    restored: bool = False
    request: runner.Request = dataclasses.field(default_factory=runner.Request)
    learners: list["Learner"] = dataclasses.field(default_factory=list, init=False)
    features: dict[tuple[str, str], np.ndarray] = dataclasses.field(default_factory=dict)
    cache: dict[Any, Any] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def dataset(self) -> Dataset:
        """The dataset of this head, with the `extra_folds`. A refit has no test part."""
        return self.whole.head(self.head).with_summary(folds=self.summary.folds)

    @functools.cached_property
    def levels(self) -> folds.Levels:
        return folds.Levels(self.dataset, settings.split_names(self.config.levels))

    @functools.cached_property
    def songs(self) -> "Context":
        """The context of learners that take whole songs."""
        return dataclasses.replace(self, whole=self.levels.songs, head="")

    @property
    def summary(self) -> Summary:
        return self.whole.summary

    @property
    def is_text(self) -> bool:
        """Whether the examples are segments of lyrics, and not clips of songs."""
        return "forms" not in self.config.data

    @property
    def is_first_head(self) -> bool:
        return self.head == next(iter(self.whole.heads))

    @property
    def about(self) -> dict[str, Any]:
        """`Summary.about`, with the terms of any teacher."""
        inherited = {"research_only": True} if self.record.get("teacher_research_only") else {}
        return self.summary.about | inherited

    def shared(self, key: Hashable, compute: Callable[[], V]) -> V:
        """What is the same for every head is computed once."""
        if key not in self.cache:
            self.cache[key] = compute()
        value: V = self.cache[key]
        return value


class Learner(abc.ABC):
    """A model or a baseline, which learns in each fold. Only `predict` must be written.

    Attributes:
        name: Names its row and its stages.
        title: Its name in tables.
        inputs: Those of "chords", "lyrics" and "audio" that an example must have for it.
        form: For audio, the form that it takes, such as "mixture".
        sample_rate: For audio, the rate in Hz that it takes, or 0 if any will do.
        parts: The learners that it is built on. They are trained first, and need not be rows.
        is_baseline: Whether the report sets it against the models.
        has_stages: False if it is fitted whenever it is needed, and so has no checkpoint.
        multi_task: Whether its stages serve all heads. Only the first head's are then trained.
        refits_on_songs: Whether songs are scored by a fit to whole songs, not by their segments.
        exports_all_heads: Whether one export holds all heads. Else the job exports each.
        features_file: The workdir's file that keeps its `features`, without the suffix.
        against: The rows that it is tested against.
        highlights: More such rows, whose tests the findings put in words.
        method: A sentence or two for the report, on how it learns.
    """

    name: str = ""
    title: str = ""
    inputs: Sequence[str] = ()
    form: str = ""
    sample_rate: int = 0
    parts: Sequence["Learner"] = ()
    is_baseline: bool = False
    has_stages: bool = False
    multi_task: bool = False
    refits_on_songs: bool = False
    exports_all_heads: bool = False
    features_file: str = ""
    against: Sequence[str] = ()
    highlights: Sequence[str] = ()
    method: str = ""

    def __init__(self, context: Context) -> None:
        self.context, self.config = context, context.config
        self._outputs: dict[Any, np.ndarray] = {}

    # Data.

    def present(self, dataset: Dataset) -> np.ndarray:
        """`[examples]`: which have its inputs. A segment of text always has its lyrics."""
        is_text = self.context.is_text and dataset.examples[0].text
        needed = [name for name in self.inputs if not (is_text and name == "lyrics")]
        return np.all([np.ones(len(dataset.examples)), *(dataset.present[n] for n in needed)], 0)

    @functools.cached_property
    def dataset(self) -> Dataset:
        """The head's dataset, with the examples that lack its inputs in no fold."""
        return self.context.dataset.only(self.present(self.context.dataset))

    @property
    def has_enough(self) -> bool:
        """Whether each fold has examples with its inputs to train on and to validate with."""
        if self.context.whole is None or self.present(self.context.whole).all():
            return True
        return all((self.dataset.folds == part).any(1).all() for part in splits.FITTED)

    def encode(self, dataset: Dataset) -> np.ndarray:
        """Computes `[examples, ...]` fixed features, for a learner with a `features_file`."""
        raise NotImplementedError

    @property
    def features_key(self) -> str:
        """The name of its array in `features_file`. Learners that share both share features."""
        return self.form or self.name

    def features(self, dataset: Dataset) -> np.ndarray:
        """What `encode` gives. Those of the run's own data are computed once, and stored."""
        context, key = self.context, (self.features_file, self.features_key)
        if dataset.examples is not context.whole.examples:
            return self.encode(dataset)
        if key not in context.features:
            stored = context.restored and context.workdir.read_arrays(self.features_file)
            context.features[key] = stored[key[1]] if stored else self.encode(context.whole)
        return context.features[key]

    def load(self) -> Dataset | None:
        """The run's dataset, if this learner decides how the data is read."""
        return None

    def fingerprints(self) -> Mapping[str, str]:
        """Names any pretrained weights. A run resumes only if none has changed."""
        return {}

    def store(self) -> None:  # noqa: B027
        """Writes into the workdir what else it needs to be evaluated without the original data."""

    # Training.

    def objective(self, fold: int) -> objectives.Objective:
        """The usual objective of the target, fitted to a fold's training labels."""
        labels = self.dataset.training_labels[self.dataset.rows("train", fold)]
        balance = self.config.get("train", {}).get("class_weights", 0.0)
        return objectives.fit(self.dataset.target, labels, balance=balance)

    def stage_name(self, fold: int) -> str:
        """Its name, then any head but the first, then any fold but the first."""
        shared = self.multi_task or self.context.is_first_head
        name = self.name if shared else f"{self.name}_{self.context.head}"
        if (extra := fold - self.dataset.summary.folds) >= 0:
            return f"{name}_{self.context.extra_folds[extra]}"
        return folds.stage_name(name, fold)

    def stages(self, fold: int) -> Iterator[Stage]:
        """Yields what trains it in a fold. The last stage has its `stage_name`."""
        return iter(())

    def is_trained(self, fold: int) -> bool:
        """Whether it and its parts have checkpoints."""
        saved = not self.has_stages or self.context.workdir.checkpoints(self.stage_name(fold)).steps
        return bool(saved) and all(part.is_trained(fold) for part in self.parts)

    def is_stage(self, stage: str, fold: int) -> bool:
        """Whether a stage trained it, or its only part."""
        own = self.has_stages and self.stage_name(fold) == stage
        return own or (len(self.parts) == 1 and self.parts[0].is_stage(stage, fold))

    @memoized
    def best(self, fold: int) -> Best:
        """The weights that its stage kept."""
        return self.context.workdir.best(self.stage_name(fold), self.context.request.step)

    def histories(self, fold: int) -> dict[str, Any]:
        """By stage, the `step` and `history` that the report shows."""
        return {self.stage_name(fold): self.best(fold).summary()} if self.has_stages else {}

    # Predicting.

    @abc.abstractmethod
    def predict(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        """Probabilities, or values on the labels' scale.

        Args:
            fold: The fold that it learned in.
            dataset: The run's own, or other data to test on.
            rows: Examples that have its inputs, in ascending order.

        Returns:
            `[rows, names]`, or for ratings over time also `[rows, frames, names]`.
        """

    def held_out(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Examples outside the fold's test part, and outputs from weights that never met them."""
        rows = self.dataset.rows("validation", fold)
        return rows, self.predict(fold, self.dataset, rows)

    @functools.cached_property
    def for_songs(self) -> "Learner | None":
        """The same learner on whole songs, if that is to replace the mean of their segments."""
        return type(self)(self.context.songs) if self.refits_on_songs else None

    def validation_score(self, fold: int) -> float | None:
        """The score by which rows are ranked. An example with no output gets the constant."""
        levels, rows = self.context.levels, self.context.dataset.rows("validation", fold)
        if not len(rows):
            return None
        outputs = folds.filled(self.context.dataset, fold, self.held_out_for_all(fold)[rows])
        songs = self.for_songs if levels.selects_by_song else None
        return levels.selection_score(
            rows, outputs, songs.validation_score(fold) if songs else None
        )

    @memoized
    def held_out_for_all(self, fold: int) -> np.ndarray:
        """`held_out` as an array for all examples, with NaN for the others."""
        return folds.spread(self.dataset, *self.held_out(fold))

    def predict_for_all(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        """`predict` as an array for all examples, with NaN but for `rows` that have its inputs."""
        rows = rows[self.present(dataset)[rows]]
        if (key := (fold, dataset, rows.tobytes())) not in self._outputs:
            outputs = self.predict(fold, dataset, rows) if len(rows) else None
            self._outputs[key] = folds.spread(dataset, rows, outputs)
        return self._outputs[key]

    def tested_in(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        """`[rows]`: names the model that scores each in a fold. A lone split of text has "test"."""
        one_split = self.context.is_text and dataset.summary.folds == 1
        return np.full(len(rows), "test" if one_split else str(fold + 1))

    def predictions(
        self, levels: folds.Levels, level: str, tests: Mapping[int, np.ndarray]
    ) -> Predictions:
        """Every fold's test outputs. An example that lacks its inputs gets the constant."""
        if level == folds.SONG and self.for_songs:
            songs = {fold: np.unique(levels.song_numbers[test]) for fold, test in tests.items()}
            whole = folds.Levels(levels.songs, levels.wanted)
            return self.for_songs.predictions(whole, levels.unit, songs)
        tested, outputs = levels.dataset, folds.spread(levels.dataset, np.zeros(0), None)
        named = np.empty(len(outputs), object)
        # Of the folds that share a given split, the first scores it.
        for fold, test in reversed([*tests.items()]):
            found = self.predict_for_all(fold, tested, test)[test]
            outputs[test] = folds.filled(self.context.dataset, fold, found)
            named[test] = self.tested_in(fold, tested, test)
        rows = np.unique(np.concatenate(list(tests.values())))
        return levels.at(level, rows, outputs[rows], named[rows].astype(str))

    # Reporting and exporting.

    def peers(self, kind: type[L], results: Results) -> list[L]:
        """The learners of one kind that have a row in `results`."""
        scored = (row for row in self.context.learners if row.name in results.boards[0].rows)
        return [row for row in scored if isinstance(row, kind)]

    def describe(self, results: Results, tested: Dataset, scored: Sequence[int]) -> Results:
        """Adds its own findings, sections or fields to the results of the `scored` folds."""
        return results

    def precedence(self, fold: int) -> float | None:
        """Of the models with most parts, the first with the highest is exported. None never is."""
        return 0.0

    def export(self, fold: int, out: storage.Place, results: cards.Scorer) -> None:
        """Writes its model into the new or empty folder `out`."""
        raise FileError(self.context.workdir.path, "holds no model", f"{self.title} has no export")

    def with_parts(self) -> list["Learner"]:
        """Its parts at any depth, each after its own, and then itself."""
        return [*dict.fromkeys(each for part in self.parts for each in part.with_parts()), self]
