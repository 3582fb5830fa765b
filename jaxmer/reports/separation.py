"""What the separation job shows, and its model's card."""

import csv
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxmer import storage
from jaxmer.datasets.stem_data import StemData
from jaxmer.inference.separators import Architecture
from jaxmer.inference.stem_files import STEMS
from jaxmer.metrics import separation
from jaxmer.reports import findings, pages, plots, tables
from jaxmer.reports.results import Figure, Ranking, Results, Section
from jaxmer.reports.tables import Table

Scores = Mapping[str, Any]
"""As in metrics.json: `vocals_gnsdr`, `vocals_gnsdr_ci95`, and so on."""

_SHOWN = {
    "vocals_gnsdr": "Vocals GNSDR",
    "accompaniment_gnsdr": "Accompaniment GNSDR",
    "vocals_sdr": "Vocals SDR",
}


@dataclasses.dataclass(frozen=True)
class ScoredPiece:
    """A stretch of a test song, with the SDR in dB of each (estimate, stem)."""

    song: str
    singer: str
    seconds: float
    sdrs: Mapping[tuple[str, str], float]


def write_pieces(path: storage.Place, pieces: Sequence[ScoredPiece]) -> None:
    with storage.replacing(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        names = [f"{estimate}_{stem}_sdr" for estimate, stem in pieces[0].sdrs]
        writer.writerow(["song", "singer", "seconds", *names])
        for piece in pieces:
            cells = (piece.song, piece.singer, piece.seconds, *piece.sdrs.values())
            writer.writerow(tables.inert(str(cell)) for cell in cells)


def _scores(pieces: Sequence[ScoredPiece], estimate: str) -> Scores:
    """For each stem, the SDR, and its gain over the unseparated mixture's: the GNSDR."""
    seconds, songs = np.array([p.seconds for p in pieces]), [p.song for p in pieces]
    found = {}
    for stem in STEMS:
        sdr, before = (np.array([p.sdrs[e, stem] for p in pieces]) for e in (estimate, "mixture"))
        for name, values in ((f"{stem}_sdr", sdr), (f"{stem}_gnsdr", sdr - before)):
            found[name], found[f"{name}_ci95"] = separation.global_mean(values, seconds, songs)
    return found


def _title(model: Architecture) -> str:
    kind = "Wave-U-Net on frames" if model.frame else "Wave-U-Net"
    return f"{kind}, {model.levels} levels from {model.first} filters"


def _table(caption: str, first: str, rows: Mapping[str, Scores]) -> Table:
    cells = [
        [name, *("{:.2f} [{:.2f}, {:.2f}]".format(row[s], *row[f"{s}_ci95"]) for s in _SHOWN)]
        for name, row in rows.items()
    ]
    return Table(caption, [first, *_SHOWN.values()], cells)


def _titles(model: Architecture) -> dict[str, str]:
    return {"mixture": "The mixture", "filter": "Best fixed filter", "model": _title(model)}


def _score_table(model: Architecture, rows: Mapping[str, Scores]) -> Table:
    caption = "Test songs, in dB, with 95% intervals over songs"
    return _table(caption, "Estimate", {_titles(model)[name]: row for name, row in rows.items()})


def _against_the_filter(
    pieces: Sequence[ScoredPiece], rows: Mapping[str, Scores], titles: Mapping[str, str]
) -> str:
    pair, score = ("model", "filter"), "vocals_gnsdr"
    ours, theirs = (np.array([p.sdrs[row, "vocals"] for p in pieces]) for row in pair)
    seconds, songs = np.array([p.seconds for p in pieces]), [p.song for p in pieces]
    test = separation.paired_test(ours - theirs, seconds, songs)
    values = [*(f"{rows[row][score]:z.1f} dB" for row in pair), tables.difference(test, 1)]
    return findings.comparison(_SHOWN[score], [titles[row] for row in pair], values, test)


def _singers(data: StemData, part: str) -> int:
    return len({track.singer for track in data.tracks if track.split == part})


def results(
    data: StemData,
    model: Architecture,
    pieces: Sequence[ScoredPiece],
    example: Mapping[str, np.ndarray],
    stages: Mapping[str, Any],
    validation: Mapping[str, float],
) -> Results:
    """The job's results. `example` has the sounds to picture, and `validation` each row's gain."""
    titles = _titles(model)
    rows = {name: _scores(pieces, name) for name in titles}
    singers = {
        singer: _scores([piece for piece in pieces if piece.singer == singer], "model")
        for singer in sorted({piece.singer for piece in pieces})
    }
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
            _against_the_filter(pieces, rows, titles),
            findings.say("few_groups", len({piece.song for piece in pieces})),
        ],
        ranking=Ranking("gain", titles, validation, ("mixture", "filter"), "{:z.2f} dB".format),
        tables=[table],
        sections=[Section("Scores", [table, by_singer, picture]), Section("Data", [split])],
        extra={"results": rows, "singers": singers, "title": _title(model)},
    )


def model_card(data: StemData, model: Architecture, rows: Mapping[str, Scores]) -> str:
    return pages.render(
        "separator.md",
        title=_title(model),
        data=data.summary,
        singers=_singers(data, "train"),
        rate=model.rate,
        scores=_score_table(model, rows).text(),
    )
