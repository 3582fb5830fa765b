"""What the lyrics job shows, beside the figures of Parisi et al. 2019."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jaxmer import settings
from jaxmer.reports import pages, plots, tables
from jaxmer.reports.tables import SCORE_NAMES, Table, percent, with_interval

Metrics = Mapping[str, Any]

# Their Table 4, accuracy and F1, and their Table 1. The corpus is private.
PUBLISHED = {
    "fastText + GRU": (69.88, 37.62),
    "fastText + BiGRU": (77.01, 47.74),
    "fastText + LSTM": (80.12, 67.13),
    "fastText + BiLSTM": (80.81, 66.41),
    "ELMo + dense": (67.62, 45.84),
    "ELMo + LSTM": (74.86, 50.26),
    "BERT + dense": (42.36, 41.87),
}
_PUBLISHED_SHARES = {"sadness": 43.9, "joy": 40.2, "fear": 7.7, "anger": 6.0, "disgust": 2.1}
_KINDS = {
    "all": "Lines, intros and outros",
    "synch": "Synch (single lines)",
    "intro": "Intro",
    "outro": "Outro",
    "segment": "Segments",
}


def titles(config: ConfigDict, data: Metrics) -> dict[str, str]:
    """Each row's name, which says what it started from."""
    start = {"own": "own text"}.get(
        config.vectors.start, Path(config.vectors.start.rpartition("#")[2]).name
    )
    fasttext = f"fastText ({start})"
    bilm = f"ELMo ({Path(config.elmo.weights).stem if config.elmo.weights else 'small, own text'})"
    large, small = (Path(name).name for name in (config.encoder.large, config.encoder.small))
    cells = {"gru": "GRU", "bigru": "BiGRU", "lstm": "LSTM", "bilstm": "BiLSTM"}
    return {
        "majority": "Training mean" if data["regression"] else "Majority class",
        "tfidf": "TF-IDF",
        **{name: f"{fasttext} + {cell}" for name, cell in cells.items()},
        "no_lyrics_step": f"{fasttext} + BiLSTM, no lyrics step",
        "average": f"{fasttext}, averaged",
        "elmo_dense": f"{bilm} + dense",
        "elmo_lstm": f"{bilm} + LSTM",
        "bert": f"{large} + dense",
        "contextual": f"{small} + BiLSTM",
        "finetune": f"{small}, fine-tuned",
        "ensemble": "Mean of the best three",
    }


def describe_data(data: Metrics) -> str:
    sizes = ", ".join(f"{size['segments']:,} {part}" for part, size in data["split_sizes"].items())
    split = "as given" if data["split"] == "given" else data["split"]
    said = f"Data: {data['name']}; {data['songs']:,} songs; segments split {split}: {sizes}."
    return tables.printable(said + tables.skipped_sentence(data["skipped"]))


def _scored(data: Metrics) -> tuple[str, ...]:
    return (
        ("r2_valence", "r2_arousal")
        if data["regression"]
        else ("macro_f1", "accuracy", "macro_precision", "macro_recall")
    )


def _score_table(metrics: Metrics, level: str) -> Table:
    found, scored = metrics["levels"][level], _scored(metrics["data"])
    rows = [
        [metrics["titles"][name], *(with_interval(result, score) for score in scored)]
        for name, result in found["results"].items()
    ]
    title = f"{found['examples']:,} test {level}s" + (
        ", each the mean of its segments" if level == "song" else ""
    )
    return Table(title, ["Model", *(SCORE_NAMES[score] for score in scored)], rows)


def findings(metrics: Metrics) -> list[str]:
    data, best, said = metrics["data"], metrics["best_on_validation"], []
    if data["leaking_groups"]:
        said.append(
            f"{data['leaking_groups']:,} artists or near-identical texts lie in more than one "
            "part of the given split, which flatters these scores."
        )
    score = _scored(data)[0]
    for test in metrics["levels"][metrics["headline"]]["comparisons"]:
        gain = f"{tables.difference(test[score])} points of {SCORE_NAMES[score]}"
        if (test["model"], test["baseline"]) == (best, "tfidf"):
            said.append(
                f"Best on validation: {metrics['titles'][best]}. Against TF-IDF it gains {gain}."
            )
        elif test["baseline"] == "no_lyrics_step":
            said.append(f"The lyrics step gains the BiLSTM {gain}.")
    if metrics["ensemble"]:
        said.append(
            f"The mean is of the three best on validation: {', '.join(metrics['ensemble'])}."
        )
    return said


def text(metrics: Metrics) -> str:
    said = findings(metrics) + [pages.DEMONSTRATION] * metrics["data"]["demonstration"]
    blocks = (_score_table(metrics, level).text() for level in metrics["levels"])
    return "\n\n".join(
        [describe_data(metrics["data"]), *blocks, "\n".join(map(tables.printable, said))]
    )


def _data_tables(data: Metrics) -> list[Table]:
    shares = [
        [
            name,
            f"{count:,}",
            percent(count / data["examples"]),
            str(_PUBLISHED_SHARES.get(name, "")),
        ]
        for name, count in data["label_counts"].items()
    ]
    durations = [
        [
            _KINDS[kind],
            f"{found['count']:,.0f}",
            *(f"{value:.2f}" for value in list(found.values())[1:]),
        ]
        for kind, found in data["durations"].items()
    ]
    sizes = [
        [part.capitalize(), f"{size['songs']:,}", f"{size['segments']:,}"]
        for part, size in data["split_sizes"].items()
    ]
    made = [
        Table(f"The split, {data['split']}", ["Part", "Songs", "Segments"], sizes),
        Table(
            "Labels, beside the paper's Table 1", ["Label", "Segments", "%", "Published %"], shares
        ),
        Table(
            "Durations in seconds, as the paper's Table 2",
            ["Kind", "Count", "Min", "Max", "Mean", "SD", "70th percentile", "90th"],
            durations,
        ),
        tables.skipped(data["skipped"]),
    ]
    return [table for table in made if table.rows]


def page(
    metrics: Metrics, config: ConfigDict, attending: str | None, samples: Sequence[Metrics]
) -> str:
    data, names = metrics["data"], metrics["titles"]
    results, classes = metrics["results"], not data["regression"]
    published = [[name, *(f"{value:.2f}" for value in row)] for name, row in PUBLISHED.items()]
    return pages.render(
        "lyrics.html",
        metrics=metrics,
        data=data,
        config=config,
        findings=findings(metrics),
        scores=[_score_table(metrics, level) for level in metrics["levels"]],
        comparisons=tables.comparisons(
            metrics["levels"][metrics["headline"]]["comparisons"], names
        ),
        published=Table("As published", ["Model", "Accuracy", "F1"], published),
        intervals=classes
        and plots.score_intervals({names[n]: r for n, r in results.items()}, len(data["labels"])),
        confusions=classes
        and len(data["labels"]) <= plots.MAX_CLASSES
        and plots.confusions(
            {n: r["confusion"] for n, r in list(results.items())[1:]}, data["labels"], shares=True
        ),
        curves=plots.learning_curves(
            {
                name: stage["history"]
                for name, stage in metrics["stages"].items()
                if stage["history"]
            }
        ),
        attending=names.get(attending),
        samples=samples,
        data_tables=_data_tables(data),
        settings=settings.flatten(config),
    )


def model_card(name: str, config: ConfigDict, data: Metrics, merit: float) -> str:
    return pages.render(
        "text_model.md",
        title=titles(config, data)[name],
        data=data,
        config=config,
        merit=percent(merit),
    )
