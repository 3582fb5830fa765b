"""What the separation job shows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer import settings
from jaxmer.reports import pages, plots, tables
from jaxmer.reports.tables import Table

Metrics = Mapping[str, Any]

_SCORES = {
    "vocals_gnsdr": "Vocals GNSDR",
    "accompaniment_gnsdr": "Accompaniment GNSDR",
    "vocals_sdr": "Vocals SDR",
}


def title(config: ConfigDict) -> str:
    kind = "Wave-U-Net on frames" if config.model.frame else "Wave-U-Net"
    return f"{kind}, {config.model.levels} levels from {config.model.first} filters"


def describe_data(data: Metrics) -> str:
    sizes = ", ".join(
        f"{size['songs']:,} {part}" for part, size in data["split_sizes"].items() if size["songs"]
    )
    said = f"Data: {data['name']}; {data['groups']:,} singers; songs: {sizes}."
    return tables.printable(said + tables.skipped_sentence(data["skipped"]))


def _table(caption: str, first: str, results: Metrics) -> Table:
    def cell(result: Metrics, score: str) -> str:
        return "{:.2f} [{:.2f}, {:.2f}]".format(result[score], *result[f"{score}_ci95"])

    rows = [[name, *(cell(result, s) for s in _SCORES)] for name, result in results.items()]
    return Table(caption, [first, *_SCORES.values()], rows)


def _scores(metrics: Metrics) -> Table:
    names = {"mixture": "The mixture", "filter": "Best fixed filter", "model": metrics["title"]}
    results = {names[name]: result for name, result in metrics["results"].items()}
    return _table("Test songs, in dB, with 95% intervals over songs", "Estimate", results)


def _findings(data: Metrics) -> list[str]:
    leaks = data["leaking_groups"]
    return [f"{leaks:,} singers are heard in more than one part, which flatters these scores."] * (
        leaks > 0
    )


def text(metrics: Metrics) -> str:
    data = metrics["data"]
    said = _findings(data) + [pages.DEMONSTRATION] * data["demonstration"]
    return "\n\n".join([describe_data(data), _scores(metrics).text(), *said])


def page(metrics: Metrics, config: ConfigDict, pictured: Mapping[str, np.ndarray]) -> str:
    data = metrics["data"]
    sizes = [
        [
            part.capitalize(),
            f"{len(s['singers']):,}",
            f"{s['songs']:,}",
            f"{s['seconds'] / 60:,.1f}",
        ]
        for part, s in data["split_sizes"].items()
    ]
    return pages.render(
        "separation.html",
        metrics=metrics,
        data=data,
        findings=_findings(data),
        scores=_scores(metrics),
        singers=_table("The model, by test singer", "Singer", metrics["singers"]),
        spectrograms=plots.spectrograms([pictured], config.data.rate),
        curves=plots.learning_curves({n: s["history"] for n, s in metrics["stages"].items()}),
        sizes=Table(f"Split {data['split']}", ["Part", "Singers", "Songs", "Minutes"], sizes),
        skipped=tables.skipped(data["skipped"]),
        settings=settings.flatten(config),
    )


def model_card(metrics: Metrics, config: ConfigDict) -> str:
    return pages.render(
        "separator.md",
        title=metrics["title"],
        data=metrics["data"],
        config=config,
        scores=_scores(metrics).text(),
    )
