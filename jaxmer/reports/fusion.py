"""What the fusion job shows."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from jaxmer import settings
from jaxmer.reports import audio, pages, plots, tables
from jaxmer.reports.tables import Table, with_interval

Metrics = Mapping[str, Any]


def _title(name: str) -> str:
    return "Majority class" if name == "majority" else name.replace("+", " + ").capitalize()


def _scores(results: Metrics, title: str) -> Table:
    rows = [
        [_title(name), with_interval(result, "macro_f1"), with_interval(result, "accuracy")]
        for name, result in results.items()
    ]
    return Table(title, ["From", "Macro-F1", "Accuracy"], rows)


def score_table(metrics: Metrics) -> Table:
    present = ", ".join(f"{count:,} have {name}" for name, count in metrics["present"].items())
    return _scores(metrics["results"], f"{metrics['data']['tested']:,} test clips: {present}")


def findings(metrics: Metrics) -> list[str]:
    said = audio.leaks(metrics["data"])
    whole = list(metrics["results"])[-1]
    for test in metrics["comparisons"]:
        if test["model"] == whole and "+" in whole:
            said.append(f"Against {test['baseline']} alone, all together gain {tables.gain(test)}.")
    if worded := metrics["with_words"]:
        said.append(
            f"On the {worded['tested']:,} clips with both words and sound, the BiLSTM on lyrics "
            f"gains {tables.gain(worded['comparisons'][0])} over the mel CNN."
        )
    return said


def text(metrics: Metrics) -> str:
    said = findings(metrics) + [pages.DEMONSTRATION] * metrics["data"]["demonstration"]
    blocks = [audio.describe_data(metrics["data"]), score_table(metrics).text(), "\n".join(said)]
    return "\n\n".join(filter(None, blocks))


def page(metrics: Metrics, config: ConfigDict) -> str:
    data, results, worded = metrics["data"], metrics["results"], metrics["with_words"]
    titled = {_title(name): result for name, result in results.items()}
    shown = dict.fromkeys(map(_title, [*metrics["present"], list(results)[-1]]))
    histories = {name: stage["history"] for name, stage in metrics["stages"].items()}
    return pages.render(
        "fusion.html",
        metrics=metrics,
        data=data,
        findings=findings(metrics),
        scores=score_table(metrics),
        intervals=plots.score_intervals(titled, len(data["labels"])),
        comparisons=tables.comparisons(metrics["comparisons"], {n: _title(n) for n in results}),
        worded=worded and _scores(worded["results"], f"{worded['tested']:,} test clips"),
        confusions=len(data["labels"]) <= plots.MAX_CLASSES
        and plots.confusions(
            {n: titled[n]["confusion"] for n in shown}, data["labels"], shares=True
        ),
        curves=histories and plots.learning_curves(histories),
        skipped=tables.skipped(data["skipped"]),
        settings=settings.flatten(config),
    )


def model_card(metrics: Metrics, config: ConfigDict) -> str:
    return pages.render(
        "fusion_model.md",
        data=metrics["data"],
        config=config,
        modalities=list(metrics["present"]),
        scores=score_table(metrics).text(),
    )
