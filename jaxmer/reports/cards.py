"""The cards of the supervised job's models, each the README of an export."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer.datasets import affect_labels, corpora
from jaxmer.datasets.dataset import Dataset
from jaxmer.datasets.summary import Summary
from jaxmer.inference.lyrics_model import LyricsModel
from jaxmer.inference.text_models import TrainedTextModel
from jaxmer.metrics import scores
from jaxmer.metrics.predictions import Predictions, Target
from jaxmer.reports import pages, rendering
from jaxmer.reports.results import Results, Scoreboard, Section
from jaxmer.reports.tables import Table, percent, with_interval

Scorer = Callable[[], Results] | None
"""Scores the run, for a card. A member of another's export has none, and gets `PART_CARD`."""

PART_CARD = "# Part of a fusion model\n\nThe folder above has the card.\n"
_HEADING = "Each corpus"
_GOOD_AUC = 0.75
_UNTESTED = "no test"


def render(
    template: str, results: Scorer, data: Summary, every_board: bool = False, **values: Any
) -> str:
    """A card with the test scores of `data`'s head, or of `every_board` of the run."""
    if results is None:
        return PART_CARD
    boards = results().boards
    if not every_board:
        boards = [board for board in boards if board.target.names == tuple(data.labels)][:1]
    texts = (table.text() for board in boards for table in rendering.score_tables(board))
    return pages.render(template, data=data, scores="\n\n".join(texts), **values)


def of_text_model(
    title: str, model: TrainedTextModel, config: ConfigDict, data: Summary, score: float
) -> str:
    """A text model's card, with its validation score."""
    metric = scores.columns(model.target)[scores.selection_metric(model.target)].title
    values = {"title": title, "model": model, "data": data, "config": config, "metric": metric}
    return pages.render("text_model.md", score=percent(score), **values)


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


def of_affect_model(
    model: LyricsModel, encoders: Sequence[str], config: ConfigDict, results: Scorer
) -> str:
    """`encoders` names the checkpoints that its encoders come from."""
    if results is None:
        return PART_CARD
    found = results()
    blocks = (each.blocks[0] for each in found.sections if each.heading.startswith(_HEADING))
    tables = [block.text() for block in blocks if isinstance(block, Table) and block.rows]
    values = {"model": model, "encoders": encoders, "config": config, "data": found.data}
    return pages.render("affect_model.md", tables=tables, **values)


def of_mood_model(
    results: Scorer, data: Summary, options: ConfigDict, tags: Sequence[str], notice: str
) -> str:
    """The card of the audio model that ships, with tables of valence, arousal and mood tags.

    Args:
        results: Scores the run.
        data: The summary of all its corpora.
        options: Its `config.mood`.
        tags: The names of the tags that it learned.
        notice: The credit of the pretrained weights.
    """
    values, tagged = (_boards(results, data, kind) for kind in ("values", "tags"))
    first = [_only(board)[1] for board in tagged.values()][:1]
    return render(
        "mood_model.md",
        results,
        data,
        True,
        options=options,
        notice=notice,
        sound_kinds=corpora.get("sound_kinds"),
        values={corpus: _value_cells(board) for corpus, board in values.items()},
        tag_corpora=list(tagged),
        tags={tag: [_tag_cells(board, tag) for board in tagged.values()] for tag in tags},
        good_tags=sum(each.get(f"auc_{tag}", 0) >= _GOOD_AUC for each in first for tag in tags),
    )


def _boards(results: Scorer, data: Summary, kind: str) -> dict[str, Scoreboard]:
    """By corpus, the boards of one kind. Those of the first corpus have no prefix."""
    named = ((board.name.rpartition("-"), board) for board in (results().boards if results else ()))
    first = data.name.partition(",")[0]
    return {corpus or first: board for (corpus, _, name), board in named if name == kind}


def _only(board: Scoreboard) -> tuple[Predictions, Mapping[str, float]]:
    """The predictions and scores of a board's one row."""
    (name,) = board.rows
    return board.predictions[name], board.scores[name]


def _value_cells(board: Scoreboard) -> list[str]:
    """The score, valence's, valence's among calm clips, arousal's, and the two's correlation."""
    found, summary = _only(board)
    title, key = ("r", "pearson") if found.target.is_regression else ("AUC", "auc")
    calm = scores.summarise(found.select(found.labels[:, 1] <= 0))
    figures = ((summary, "valence"), (calm, "valence"), (summary, "arousal"))
    cells = (_cell(each, f"{key}_{name}") for each, name in figures)
    return [title, *cells, f"{np.corrcoef(found.outputs.T)[0, 1]:+.2f}"]


def _tag_cells(board: Scoreboard, tag: str) -> list[str]:
    """A tag's base rate in one corpus, and its AUC."""
    found, summary = _only(board)
    if tag not in found.target.names:
        return ["", _UNTESTED]
    rate = found.labels[:, found.target.names.index(tag)].mean()
    return [percent(rate), _cell(summary, f"auc_{tag}")]


def _cell(summary: Mapping[str, float], score: str) -> str:
    """An AUC needs clips of both kinds."""
    return with_interval(summary, score) if score in summary else _UNTESTED
