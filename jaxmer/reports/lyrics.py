"""What the lyrics job adds to the report, beside the figures of Parisi et al. 2019."""

import functools
from collections.abc import Sequence

from ml_collections import ConfigDict

from jaxmer.datasets.summary import Summary
from jaxmer.inference.text_models import TrainedTextModel
from jaxmer.metrics import scores
from jaxmer.reports import pages
from jaxmer.reports.results import Section, ShadedText
from jaxmer.reports.tables import Table, percent
from jaxmer.training.workdir import Best

say = functools.partial(pages.say, "lyrics")

_PUBLISHED = Table(  # Their Table 4. The corpus is private.
    "As published",
    ["Model", "Accuracy", "F1"],
    [
        ["fastText + GRU", "69.88", "37.62"],
        ["fastText + BiGRU", "77.01", "47.74"],
        ["fastText + LSTM", "80.12", "67.13"],
        ["fastText + BiLSTM", "80.81", "66.41"],
        ["ELMo + dense", "67.62", "45.84"],
        ["ELMo + LSTM", "74.86", "50.26"],
        ["BERT + dense", "42.36", "41.87"],
    ],
)
_STRETCHES = {
    "all": "Lines, intros and outros",
    "synch": "Synch (single lines)",
    "intro": "Intro",
    "outro": "Outro",
    "segment": "Segments",
}


def sections(data: Summary, attending: str, samples: Sequence[ShadedText]) -> list[Section]:
    """The paper's table, the words that the model `attending` weighs, and the data."""
    found = []
    if data.target == "classes":
        found.append(Section("The paper's table", [say("published"), _PUBLISHED]))
    if samples:
        found.append(Section("The words attended to", [say("attention", attending), *samples]))
    sizes = [
        [part.capitalize(), f"{size.songs:,}", f"{size.examples:,}"]
        for part, size in data.split_sizes.items()
    ]
    blocks: list[str | Table] = [
        Table(f"The split, {data.split}", ["Part", "Songs", "Segments"], sizes)
    ]
    if data.durations:
        rows = [
            [_STRETCHES[kind], f"{count:,.0f}", *(f"{value:.2f}" for value in values)]
            for kind, figures in data.durations.items()
            for count, *values in [figures.values()]
        ]
        header = ["Kind", "Count", "Min", "Max", "Mean", "SD", "70th percentile", "90th"]
        blocks += [
            Table("Durations in seconds, as the paper's Table 2", header, rows),
            say("durations"),
        ]
    return [*found, Section("Data", blocks)]


def model_card(
    title: str, model: TrainedTextModel, config: ConfigDict, data: Summary, best: Best
) -> str:
    return pages.render(
        "text_model.md",
        title=title,
        model=model,
        data=data,
        config=config,
        metric=scores.columns(model.target)[scores.selection_metric(model.target)].title,
        score=percent(best.best_score),
    )
