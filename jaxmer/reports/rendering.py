"""The one renderer: any job's `Results` as terminal text, as metrics.json and as a page."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from jaxmer import settings
from jaxmer.log import printable
from jaxmer.metrics import scores
from jaxmer.reports import findings, pages, plots, tables
from jaxmer.reports.results import Figure, Results, Scoreboard, Section
from jaxmer.reports.tables import Table
from jaxmer.version import __version__


def score_tables(board: Scoreboard, *, every_metric: bool = False) -> list[Table]:
    """A board's scores with their intervals. Regression gets a table for each value.

    With `every_metric`, further tables have the metrics that are not `shown`, and each label's.
    """
    target, metrics = board.target, scores.METRICS[board.target.kind]
    shown = {key: metric.title for key, metric in metrics.items() if metric.shown}
    if target.is_regression:
        found = [
            _table(
                board,
                f"{board.title}: {name}",
                {f"{key}_{name}" if metrics[key].per_name else key: shown[key] for key in shown},
            )
            for name in target.names
        ]
    else:
        found = [_table(board, board.title, shown)]
    if board.validation:
        heading = f"Validation {board.ranking.metric}"
        cells = (board.validation.get(name) for name in board.rows)
        rows = [
            [*row, "" if score is None else tables.percent(score)]
            for row, score in zip(found[0].rows, cells, strict=True)
        ]
        found[0] = Table(found[0].title, [*found[0].header, heading], rows)
    if not every_metric:
        return found
    if others := {key: metric.title for key, metric in metrics.items() if not metric.shown}:
        found.append(_table(board, f"{board.title}: other scores", others))
    for key, title in shown.items():
        if metrics[key].per_name and not target.is_regression:
            rows = [
                [name, *(_cell(x, f"{key}_{name}", metrics[key]) for x in board.scores.values())]
                for name in target.names
            ]
            header = ["Label", *board.titles.values()]
            found.append(Table(f"{board.title}: {title} of each label", header, rows))
    return found


def _table(board: Scoreboard, title: str, headings: Mapping[str, str]) -> Table:
    columns = scores.columns(board.target)
    rows = [
        [board.titles[name], *(_cell(found, key, columns[key]) for key in headings)]
        for name, found in board.scores.items()
    ]
    return Table(title, ["Model", *headings.values()], rows)


def _cell(found: Mapping[str, Any], key: str, metric: scores.Metric) -> str:
    write = functools.partial(tables.score, in_percent=metric.percent)
    return tables.with_interval(found, key, write) if key in found else ""


def comparison_table(board: Scoreboard) -> Table:
    """The paired tests of a board."""
    columns = scores.columns(board.target)
    header = ["Model", "Against"]
    rows = [[board.titles[t["model"]], board.titles[t["baseline"]]] for t in board.comparisons]
    for key in board.tested:
        header += [columns[key].title, "p"]
        for row, test in zip(rows, board.comparisons, strict=True):
            row += [tables.difference(test[key]), tables.p_value(test[key]["p"])]
    return Table("Paired differences, in points", header, rows, names=2)


def text(results: Results) -> str:
    """What the command line prints."""
    shown = [table for board in results.boards if board.shown for table in score_tables(board)]
    said = findings.of(results)
    if results.data.demonstration:
        said.append(pages.DEMONSTRATION)
    blocks = [
        printable(results.data.describe()),
        *(table.text() for table in (*shown, *results.tables)),
        "\n".join(map(printable, said)),
    ]
    return "\n\n".join(filter(None, blocks))


def metrics(results: Results, experiment: str) -> dict[str, Any]:
    """The contents of metrics.json."""
    record: dict[str, Any] = {
        "experiment": experiment,
        "jaxmer": __version__,
        "data": results.data.to_json(),
        "provenance": dataclasses.asdict(results.provenance),
        "headline": None,
        "results": {},
    }
    if results.boards:
        board = results.boards[0]
        record |= {
            "headline": board.name,
            "results": board.scores,
            "comparisons": board.comparisons,
            "titles": board.titles,
            "selection_metric": scores.selection_metric(board.target),
        }
    if ranking := results.headline_ranking:
        record |= {
            "validation": ranking.validation,
            "best_on_validation": ranking.best,
            "baselines": list(ranking.baselines),
        }
    return record | {"stages": dict(results.stages), **results.extra, "text": text(results)}


def page(results: Results, title: str, config: ConfigDict) -> str:
    """report.html: one file that works offline."""
    blocks: dict[str, list[Any]] = {"Scores": [results.method, *_score_blocks(results.boards)]}
    for section in (*results.sections, _training(results), _data(results)):
        blocks.setdefault(section.heading, []).extend(section.blocks)
    for last in ("Training", "Data"):
        blocks[last] = blocks.pop(last)
    sections = [
        Section(heading, kept)
        for heading, found in blocks.items()
        if (kept := [block for block in found if block and getattr(block, "rows", True)])
    ]
    return pages.render(
        "report.html",
        title=title,
        data=results.data,
        findings=findings.of(results),
        sections=sections,
        settings=settings.flatten(config),
        provenance=results.provenance,
        in_the_dark=plots.in_the_dark,
    )


def _score_blocks(boards: Sequence[Scoreboard]) -> Iterator[str | Table | Figure]:
    if not boards:
        return
    board, target = boards[0], boards[0].target
    titled = {board.titles[name]: found for name, found in board.scores.items()}
    folds = any(len(set(each.folds)) > 1 for each in board.predictions.values())
    yield findings.say("intervals", folds)
    yield from score_tables(board, every_metric=True)
    panels = {key: scores.columns(target)[key].title for key in board.tested}
    yield Figure(
        plots.intervals(titled, panels),
        "The same scores with their 95% intervals. The grey ticks mark the first row's score.",
    )
    if target.kind == "classes" and len(target.names) <= plots.MAX_CLASSES:
        matrices = {name: found["confusion"] for name, found in titled.items()}
        yield Figure(
            plots.confusions(dict(list(matrices.items())[1:]) or matrices, target.names),
            "Confusion matrices: counts, shaded by their share of the true class.",
        )
    if board.comparisons:
        yield comparison_table(board)
        yield findings.say("paired_test")
    for other in boards[1:]:
        yield from score_tables(other, every_metric=True) if other.shown else ()


def _training(results: Results) -> Section:
    histories = {  # A probe has no losses, and one point makes no curve.
        name: history
        for name, stage in results.stages.items()
        if len(history := stage["history"]) > 1 and any("train/" in key for key in history[0])
    }
    caption = (
        "Loss by stage: solid for validation or held-out data, dashed for training. "
        "A dotted line marks the weights that were kept."
    )
    curves = [Figure(plots.learning_curves(histories), caption)] if histories else []
    return Section("Training", curves)


def _data(results: Results) -> Section:
    counts = [[name, f"{count:,}"] for name, count in results.data.label_counts.items()]
    labels = Table("Labels", ["Label", "Examples"], counts)
    return Section("Data", [labels, tables.skipped(results.data.skipped)])
