"""The card of the audio model that ships, with its tables of valence, arousal and mood tags."""

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxmer.datasets import corpora
from jaxmer.datasets.summary import Summary
from jaxmer.metrics import scores
from jaxmer.metrics.predictions import Predictions
from jaxmer.reports import supervised
from jaxmer.reports.results import Results, Scoreboard
from jaxmer.reports.tables import percent, with_interval

_GOOD_AUC = 0.75
_UNTESTED = "no test"


def render(
    results: Callable[[], Results] | None,
    data: Summary,
    options: ConfigDict,
    tags: Sequence[str],
    notice: str,
) -> str:
    """Returns the card.

    Args:
        results: Scores the run, as `supervised.card` takes it.
        data: The summary of all its corpora.
        options: Its `config.mood`.
        tags: The names of the tags that it learned.
        notice: The credit of the pretrained weights.
    """
    results = results and functools.cache(results)
    values, tagged = (_boards(results, data, kind) for kind in ("values", "tags"))
    first = [_only(board)[1] for board in tagged.values()][:1]
    return supervised.card(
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


def _boards(
    results: Callable[[], Results] | None, data: Summary, kind: str
) -> dict[str, Scoreboard]:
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
