"""The affect model's scores on each corpus, and its card."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxmer.datasets import affect_labels
from jaxmer.datasets.dataset import Dataset
from jaxmer.inference.lyrics_model import LyricsModel
from jaxmer.metrics import scores
from jaxmer.metrics.predictions import Predictions, Target
from jaxmer.reports import pages
from jaxmer.reports.results import Results, Scoreboard, Section
from jaxmer.reports.tables import Table, with_interval

_HEADING = "Each corpus"


def by_source(board: Scoreboard, tested: Dataset, sources: Mapping[int, str]) -> Section:
    """A table of the board's usual score for each source, on the labels that the model has.

    `sources` names the source of each tested example that the model can read.
    """
    known = Target(board.target.kind, affect_labels.known_names(board.target))
    columns = [board.target.names.index(name) for name in known.names]
    named = {tested.column(key)[row]: sources[row] for row in sources for key in ("id", "song")}
    of_rows = np.array([named.get(name, "") for name in next(iter(board.predictions.values())).ids])

    def cell(found: Predictions) -> str:
        labels = found.labels if known.kind == "classes" else found.labels[:, columns]
        found = dataclasses.replace(
            found, labels=labels, outputs=found.outputs[:, columns], target=known
        )
        return with_interval(scores.summarise(found), scores.selection_metric(known))

    rows = [
        [
            source,
            f"{mask.sum():,}",
            *(cell(each.select(mask)) for each in board.predictions.values()),
        ]
        for source in sorted(set(sources.values()))
        for mask in [of_rows == source]
    ]
    title = f"Test {board.ranking.metric} of {', '.join(known.names)}, with 95% intervals"
    table = Table(title, ["Corpus", "Texts", *board.titles.values()], rows)
    note = "In the other tables, a label or a language that the model lacks gets the training mean."
    return Section(_HEADING, [table, note])


def card(model: LyricsModel, encoders: Sequence[str], config: ConfigDict, results: Results) -> str:
    """The export's README. `encoders` names the checkpoints that its encoders come from."""
    blocks = (each.blocks[0] for each in results.sections if each.heading.startswith(_HEADING))
    tables = [block.text() for block in blocks if isinstance(block, Table) and block.rows]
    values = {"model": model, "encoders": encoders, "config": config, "data": results.data}
    return pages.render("affect_model.md", tables=tables, **values)
