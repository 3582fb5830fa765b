"""The typed results of any job. `reports.rendering` writes them as text, JSON, CSV and HTML."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from jaxmer.datasets.summary import Summary
from jaxmer.metrics import scores, significance
from jaxmer.metrics.predictions import Predictions, Target
from jaxmer.reports.tables import Table, percent


@dataclasses.dataclass(frozen=True)
class Row:
    """One model or baseline.

    Attributes:
        title: Its name in tables.
        predictions: Its outputs for the test examples.
        validation: Its `scores.selection_score` on validation data, if it has one.
    """

    title: str
    predictions: Predictions
    validation: float | None = None


@dataclasses.dataclass(frozen=True)
class Ranking:
    """All the rows of a run, baselines too, in the order of their validation scores.

    Attributes:
        metric: The score's title.
        titles: Each row's, by its name.
        validation: The score of each row that has one, the plainest first.
        baselines: The rows that are not the job's models.
        format: Writes a score.
    """

    metric: str
    titles: Mapping[str, str]
    validation: Mapping[str, float]
    baselines: Collection[str]
    format: Callable[[float], str] = percent

    @property
    def best(self) -> str | None:
        return next(iter(scores.ranked(self.validation)), None)

    @property
    def best_model(self) -> str | None:
        return next((n for n in scores.ranked(self.validation) if n not in self.baselines), None)

    @property
    def contest(self) -> list[tuple[str, str]]:
        """The best model with the best baseline, if there are both."""
        ranked = [name for name in scores.ranked(self.validation) if name in self.baselines]
        return [(self.best_model, ranked[0])] if self.best_model and ranked else []

    @property
    def unranked(self) -> list[str]:
        """The titles of the rows that have no validation score."""
        return [title for name, title in self.titles.items() if name not in self.validation]

    def text(self, name: str) -> str:
        return self.format(self.validation[name])


@dataclasses.dataclass(frozen=True)
class Scoreboard:
    """Rows that were tested on the same examples.

    Attributes:
        name: Names its file `predictions-<name>.csv`, unless it is the headline.
        title: The caption of its table, such as "120 test songs".
        rows: By name, the plainest baseline first.
        pairs: The (model, baseline) pairs to test. A pair with a row that is absent is left out.
        shown: Whether the report has a table of it.
        baselines: The rows that are not the job's models.
        highlights: More pairs, whose tests the findings put in words. A third entry names the
            score, if it is not the usual one. The `Ranking.contest` is always among them.
    """

    name: str
    title: str
    rows: Mapping[str, Row]
    pairs: Sequence[tuple[str, str]] = ()
    shown: bool = True
    baselines: Collection[str] = ()
    highlights: Sequence[tuple[str, ...]] = ()

    @property
    def predictions(self) -> dict[str, Predictions]:
        return {name: row.predictions for name, row in self.rows.items()}

    @property
    def target(self) -> Target:
        return next(iter(self.rows.values())).predictions.target

    @property
    def size(self) -> int:
        """The number of examples."""
        return len(set(next(iter(self.rows.values())).predictions.ids))

    @property
    def titles(self) -> dict[str, str]:
        return {name: row.title for name, row in self.rows.items()}

    @property
    def validation(self) -> dict[str, float]:
        return {n: row.validation for n, row in self.rows.items() if row.validation is not None}

    @property
    def ranking(self) -> Ranking:
        metric = scores.METRICS[self.target.kind][scores.selection_metric(self.target)]
        title = f"mean {metric.title}" if metric.per_name else metric.title
        baselines = [name for name in self.rows if name in self.baselines]
        return Ranking(title, self.titles, self.validation, baselines)

    @property
    def tested(self) -> list[str]:
        """Those of `scores.tested` that are defined."""
        found = next(iter(self.scores.values()))
        return [name for name in scores.tested(self.target) if name in found]

    @functools.cached_property
    def scores(self) -> dict[str, dict[str, Any]]:
        """Each row's `scores.summarise`."""
        return {name: scores.summarise(each) for name, each in self.predictions.items()}

    @functools.cached_property
    def comparisons(self) -> list[dict[str, Any]]:
        pairs = [*self.pairs, *self.ranking.contest, *((a, b) for a, b, *_ in self.highlights)]
        return significance.compare_pairs(self.predictions, list(dict.fromkeys(pairs)))

    def comparison(self, model: str, baseline: str) -> dict[str, Any] | None:
        """The paired test of two rows, if they are a pair to test."""
        found = (t for t in self.comparisons if (t["model"], t["baseline"]) == (model, baseline))
        return next(found, None)

    def to_json(self) -> dict[str, Any]:
        return {
            "title": self.title,
            "examples": self.size,
            "results": self.scores,
            "comparisons": self.comparisons,
        }


@dataclasses.dataclass(frozen=True)
class Figure:
    """The pictures of a plot from `reports.plots`, side by side where they fit, with a caption."""

    uris: Sequence[str]
    caption: str


@dataclasses.dataclass(frozen=True)
class ShadedText:
    """Words, each with a weight from 0 to 1, under a caption."""

    caption: str
    words: Sequence[tuple[str, float]]


@dataclasses.dataclass(frozen=True)
class Section:
    """A part of the report. A string is a paragraph. A table with no rows is left out."""

    heading: str
    blocks: Sequence[str | Table | Figure | ShadedText]


@dataclasses.dataclass(frozen=True)
class Provenance:
    """What a paper must say of how its results were made.

    Attributes:
        trained: Each `provenance.environment` in which the run was started or resumed.
        evaluated: That in which it was scored.
        citations: The name, licence and citation of the corpora and pretrained weights.
    """

    trained: Sequence[Mapping[str, Any]] = ()
    evaluated: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    citations: Sequence[Mapping[str, str]] = ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Results:
    """All that an evaluation found.

    Attributes:
        title: The report's heading, if it is not the job's.
        data: The summary of the data that was tested.
        boards: The scored predictions, the headline first.
        stages: Each stage's `step` and `history`, as `Best.summary` gives them.
        method: A paragraph on how the scores were made.
        findings: The job's own sentences, which follow those of `reports.findings`.
        ranking: That of a job with no boards.
        tables: The job's own tables for the terminal. The page has only those in `sections`.
        files: Tables that are also written as `<name>.csv` and `<name>.tex`.
        sections: The job's own parts of the page. One headed "Training" or "Data" joins the usual
            section of that name.
        extra: More fields for metrics.json. A job with no boards gives its `results` here.
        provenance: The runner adds it.
    """

    title: str = ""
    data: Summary
    boards: Sequence[Scoreboard] = ()
    stages: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    method: str = ""
    findings: Sequence[str] = ()
    ranking: Ranking | None = None
    tables: Sequence[Table] = ()
    files: Mapping[str, Table] = dataclasses.field(default_factory=dict)
    sections: Sequence[Section] = ()
    extra: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    provenance: Provenance = Provenance()

    def extended(
        self,
        findings: Sequence[str] = (),
        sections: Sequence[Section] = (),
        extra: Mapping[str, Any] | None = None,
    ) -> "Results":
        """The same results, with more findings, sections and fields."""
        return dataclasses.replace(
            self,
            findings=[*self.findings, *findings],
            sections=[*self.sections, *sections],
            extra={**self.extra, **(extra or {})},
        )

    @property
    def headline_ranking(self) -> Ranking | None:
        return self.boards[0].ranking if self.boards else self.ranking
