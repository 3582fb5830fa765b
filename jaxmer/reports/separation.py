"""What the separation job shows, and its model's card."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxmer.datasets.dataset import Dataset
from jaxmer.inference.separators import Architecture
from jaxmer.metrics.separation import ESTIMATES, SegmentScores
from jaxmer.readers.audio.stems import STEMS
from jaxmer.reports import findings, pages, plots, tables
from jaxmer.reports.results import Figure, Ranking, Results, Section
from jaxmer.reports.tables import Table

Rows = Mapping[str, Mapping[str, Any]]
"""By name, what `SegmentScores.summarise` gives."""

_SHOWN = {
    "vocals_gnsdr": "Vocals GNSDR",
    "accompaniment_gnsdr": "Accompaniment GNSDR",
    "vocals_sdr": "Vocals SDR",
}


def segment_table(scored: SegmentScores) -> Table:
    """The SDR of each estimate and source, in each segment."""
    names = [f"{estimate}_{source}_sdr" for estimate in ESTIMATES for source in STEMS]
    rows = [list(map(str, [*keys, *sdrs.ravel()])) for *keys, sdrs in zip(*scored, strict=True)]
    return Table("", ["song", "singer", "seconds", *names], rows)


def _titles(model: Architecture) -> dict[str, str]:
    kind = "Wave-U-Net on frames" if model.frame else "Wave-U-Net"
    title = f"{kind}, {model.levels} levels from {model.first} filters"
    return dict(zip(ESTIMATES, ("The mixture", "Best fixed filter", title), strict=True))


def _table(caption: str, first: str, rows: Rows) -> Table:
    cells = [
        [name, *(tables.with_interval(row, score, "{:.2f}".format) for score in _SHOWN)]
        for name, row in rows.items()
    ]
    return Table(caption, [first, *_SHOWN.values()], cells)


def _score_table(model: Architecture, rows: Rows) -> Table:
    caption = "Test songs, in dB, with 95% intervals over songs"
    return _table(caption, "Estimate", {_titles(model)[name]: row for name, row in rows.items()})


def _singers(data: Dataset, part: str) -> int:
    return len(set(data.column("artist")[data.rows(part)]))


def results(
    data: Dataset,
    model: Architecture,
    scored: SegmentScores,
    example: Mapping[str, np.ndarray],
    stages: Mapping[str, Any],
    validation: Mapping[str, float],
) -> Results:
    """The job's results. `example` has the sounds to picture, and `validation` each row's gain."""
    titles, pair, score = _titles(model), ("model", "filter"), "vocals_gnsdr"
    rows = {name: scored.summarise(name) for name in ESTIMATES}
    singers = {
        singer: scored.select(scored.singers == singer).summarise("model")
        for singer in np.unique(scored.singers).tolist()
    }
    test = scored.paired_test(*pair)
    values = [*(f"{rows[row][score]:z.1f} dB" for row in pair), tables.difference(test, 1)]
    table, by_singer = _score_table(model, rows), _table("By test singer", "Singer", singers)
    picture = Figure(plots.spectrograms([example], model.rate), "The start of the first test song.")
    sizes = [
        [part.capitalize(), f"{_singers(data, part):,}", f"{s.songs:,}", f"{s.seconds / 60:,.1f}"]
        for part, s in data.summary.split_sizes.items()
    ]
    split = Table(f"Split {data.summary.split}", ["Part", "Singers", "Songs", "Minutes"], sizes)
    return Results(
        data=data.summary,
        stages=stages,
        method=pages.say("separation", "method"),
        findings=[
            findings.comparison(_SHOWN[score], [titles[row] for row in pair], values, test),
            findings.say("few_groups", len(set(scored.songs))),
        ],
        ranking=Ranking("gain", titles, validation, ("mixture", "filter"), "{:z.2f} dB".format),
        tables=[table],
        sections=[Section("Scores", [table, by_singer, picture]), Section("Data", [split])],
        extra={"results": rows, "singers": singers, "title": titles["model"]},
    )


def model_card(data: Dataset, model: Architecture, rows: Rows) -> str:
    return pages.render(
        "separator.md",
        title=_titles(model)["model"],
        data=data.summary,
        singers=_singers(data, "train"),
        rate=model.rate,
        scores=_score_table(model, rows).text(),
    )
