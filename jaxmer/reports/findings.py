"""The sentences that sum up any job's results. `templates/prose/findings.txt` words them."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jaxmer.metrics import scores, significance
from jaxmer.reports import pages, tables
from jaxmer.reports.results import Results, Scoreboard

say = functools.partial(pages.say, "findings")


def of(results: Results) -> list[str]:
    """Notes on the data, the best row on validation, the chief tests, and then the job's own."""
    said = [*results.data.notes, say("leaks", results.data.leaking_groups, "artists or songs")]
    if ranking := results.headline_ranking:
        said.append(say("best", ranking))
    for board in results.boards:
        said += _comparisons(board, headline=board is results.boards[0])
    said += results.findings
    for board in results.boards[:1]:
        said.append(say("few_groups", len(set(next(iter(board.predictions.values())).groups))))
    return list(filter(None, said))


def _comparisons(board: Scoreboard, *, headline: bool) -> Iterator[str]:
    """A regression gets a sentence for each value, and other targets for their first score."""
    tested, columns = board.tested, scores.columns(board.target)
    usual = tested if board.target.is_regression else tested[:1]
    where = "the test data" if headline else board.title[0].lower() + board.title[1:]
    wanted = [*(board.ranking.contest if headline else ()), *board.highlights]
    claims = ((a, b, key) for a, b, *keys in wanted for key in keys or usual)
    for model, baseline, key in dict.fromkeys(claims):
        if found := board.comparison(model, baseline):
            values = [tables.percent(board.scores[row][key]) for row in (model, baseline)]
            titles = board.titles[model], board.titles[baseline]
            values.append(tables.difference(found[key]))
            yield comparison(columns[key].title, titles, values, found[key], where)


def comparison(
    metric: str,
    titles: Sequence[str],
    values: Sequence[str],
    test: Mapping[str, Any],
    where: str = "the test data",
) -> str:
    """A paired test in words, by its sign and its significance.

    Args:
        metric: The score's title.
        titles: Of the model and the baseline.
        values: Their two scores and the difference, as text.
        test: From `significance.difference_test`.
        where: The examples that were tested.
    """
    return say("comparison", where, metric, *titles, values, test, significance.LEVEL)
