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
from jaxmer.reports import pages, plots, tables
from jaxmer.reports.results import Figure, Results, Section
from jaxmer.reports.tables import Table

Scores = Mapping[str, Any]
"""As in metrics.json: `vocals_gnsdr`, `vocals_gnsdr_ci95`, and so on."""

_SHOWN = {
    "vocals_gnsdr": "Vocals GNSDR",
    "accompaniment_gnsdr": "Accompaniment GNSDR",
    "vocals_sdr": "Vocals SDR",
}
_METHOD = (
    "SDR is BSS Eval's source-to-distortion ratio, from mir_eval. GNSDR is its gain over the "
    "unseparated mixture. Both are means over pieces of up to 8 seconds, weighted by length. The "
    "fixed filter keeps the voice's share of each frequency in the training songs."
)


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


def _score_table(model: Architecture, rows: Mapping[str, Scores]) -> Table:
    titles = {"mixture": "The mixture", "filter": "Best fixed filter", "model": _title(model)}
    caption = "Test songs, in dB, with 95% intervals over songs"
    return _table(caption, "Estimate", {titles[name]: row for name, row in rows.items()})


def _singers(data: StemData, part: str) -> int:
    return len({track.singer for track in data.tracks if track.split == part})


def results(
    data: StemData,
    model: Architecture,
    pieces: Sequence[ScoredPiece],
    example: Mapping[str, np.ndarray],
    stages: Mapping[str, Any],
) -> Results:
    """The job's results. `example` has the sounds to picture, by their titles."""
    rows = {name: _scores(pieces, name) for name in ("mixture", "filter", "model")}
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
    leaks = data.summary.leaking_groups
    leaked = f"{leaks:,} singers are heard in more than one part, which flatters these scores."
    return Results(
        data=data.summary,
        stages=stages,
        method=_METHOD,
        findings=[leaked] if leaks else [],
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
