"""What the lyrics job adds to the report, beside the figures of Parisi et al. 2019."""

from collections.abc import Sequence

from ml_collections import ConfigDict

from jaxmer.datasets.summary import Summary
from jaxmer.inference.text_models import TrainedTextModel
from jaxmer.metrics import scores
from jaxmer.reports import pages, rendering
from jaxmer.reports.results import Scoreboard, Section, ShadedText
from jaxmer.reports.tables import Table, percent
from jaxmer.training.workdir import Best

METHOD = (
    "After Parisi, Francia, Olivastri and Tavella, 2019. Each model keeps the weights that did "
    "best on the validation split, and is then scored on the test split. A song's prediction is "
    "the mean of its segments'. The validation score is the mean over songs and segments."
)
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


def findings(data: Summary, board: Scoreboard, best: str, ensemble: Sequence[str]) -> list[str]:
    """The results in a few sentences. `best` is the model that did best on validation."""
    said = []
    if data.leaking_groups:
        said.append(
            f"{data.leaking_groups:,} artists or near-identical texts lie in more than one "
            "part of the split, which flatters these scores."
        )
    said.append(
        f"Best on validation: {board.titles[best]}. "
        f"Against TF-IDF it gains {rendering.gain(board, best, 'tfidf')}."
    )
    if board.comparison("bilstm", "no_lyrics_step"):
        gain = rendering.gain(board, "bilstm", "no_lyrics_step")
        said.append(f"The lyrics step gains the BiLSTM {gain}.")
    if ensemble:
        said.append(f"The mean is of the three best on validation: {', '.join(ensemble)}.")
    return said


def sections(data: Summary, attending: str, samples: Sequence[ShadedText]) -> list[Section]:
    """The paper's table, the words that the model `attending` weighs, and the data."""
    found = []
    if data.target == "classes":
        private = (
            "The paper scored its own private corpus, from the published fastText and ELMo "
            "weights. Its labels were sadness 43.9%, joy 40.2%, fear 7.7%, anger 6.0% and disgust "
            "2.1%. Its figures cannot be rerun, and are not comparable with those above."
        )
        found.append(Section("The paper's table", [private, _PUBLISHED]))
    if samples:
        shown = (
            f"{attending}, on test segments taken at even steps. The darker a word, the more its "
            "state weighs in the prediction. A state also carries the words around it."
        )
        found.append(Section("The words attended to", [shown, *samples]))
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
            "The paper's lines last 4.72 s on average, its intros 17.62 s and its outros 22.68 s.",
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
