"""What the supervised job shows besides its scores."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jaxmer.datasets import tokens
from jaxmer.datasets.audio_store import AudioStore
from jaxmer.datasets.dataset import Dataset
from jaxmer.datasets.summary import Summary
from jaxmer.metrics import scores
from jaxmer.reports import pages, plots, tables
from jaxmer.reports.results import Figure, Results, Row, Scoreboard, Section, ShadedText
from jaxmer.reports.tables import Table

say = functools.partial(pages.say, "supervised")


_PICTURED_SECONDS = 10
_ATTENTION_SAMPLES = 8
_PUBLISHED = Table(  # Table 4 of Parisi et al. 2019. The corpus is private.
    "As published",
    ["Model", "Accuracy", "F1"],
    [
        ["fastText + GRU", "69.88", "37.62"],
        ["fastText + BiGRU", "77.01", "47.74"],
        ["fastText + LSTM", "80.12", "67.13"],
        ["fastText + BiLSTM", "80.81", "66.41"],
        ["ELMo + dense", "67.62", "45.84"],
        ["ELMo + LSTM", "74.86", "50.26"],
        ["BERT + dense", "42.36", "41.87"],
    ],
)
_CONDITIONS = {"within": "Within it", "all": "All corpora", "left_out": "Left out"}
_SEGMENT_KINDS = {
    "all": "Lines, intros and outros",
    "synch": "Synch (single lines)",
    "intro": "Intro",
    "outro": "Outro",
    "segment": "Segments",
}


def of_heads(heads: Mapping[str, Results]) -> Results:
    """The first head's results, with the boards, sections and stages of the others after them."""
    first = next(iter(heads.values()))
    if list(heads) == [""]:
        return first
    boards, sections, stages, records = [], [], dict[str, Any](), {}
    for name, found in heads.items():
        headline = found.boards[0]
        boards += [
            dataclasses.replace(
                board,
                name=board.name if found is first else f"{name}-{board.name}",
                title=f"{board.title} ({name})",
                highlights=[
                    *(board.ranking.contest if board is headline else ()),
                    *board.highlights,
                ],
            )
            for board in found.boards
        ]
        sections += [Section(f"{each.heading} ({name})", each.blocks) for each in found.sections]
        stages |= found.stages
        records[name] = headline.to_json() | {"validation": headline.validation}
    joined = dataclasses.replace(first, boards=boards, sections=sections, stages=stages)
    return joined.extended(extra={"heads": records})


def across_corpora(found: Results, boards: Mapping[str, Mapping[str, Scoreboard]]) -> Results:
    """Adds the table of each corpus's scores, given its boards under the keys of `_CONDITIONS`."""
    cells = collections.defaultdict[tuple[str, str, str], dict[str, str]](dict)
    for corpus, own in boards.items():
        for condition, board in own.items():
            target, columns = board.target, scores.columns(board.target)
            keys = [scores.selection_metric(target)]
            if target.is_regression or corpus in found.data.categorical:
                keys = [f"{'pearson' if target.is_regression else 'auc'}_{x}" for x in target.names]
            for key, (name, scored) in itertools.product(keys, board.scores.items()):
                cell = tables.with_interval(scored, key) if key in scored else ""
                cells[corpus, columns[key].title, board.titles[name]][condition] = cell
    rows = [[*names, *(row.get(key, "") for key in _CONDITIONS)] for names, row in cells.items()]
    header = ["Corpus", "Score", "Model", *_CONDITIONS.values()]
    table = Table("Each corpus's test scores, by what the model learned from", header, rows, 3)
    record = {name: {k: b.to_json() for k, b in own.items()} for name, own in boards.items()}
    return dataclasses.replace(
        found,
        boards=[*found.boards, *(board for own in boards.values() for board in own.values())],
        tables=[*found.tables, table],
        files={**found.files, "cross_corpus": table},
        sections=[Section("Across corpora", [say("across", found.data), table]), *found.sections],
        extra={**found.extra, "cross_corpus": record},
    )


def by_input(found: Results, having: Mapping[str, np.ndarray]) -> Results:
    """Counts the clips that have each member's input, given by their ids.

    It adds a board of those with both words and sound, on which lyrics and audio compare.
    """
    board, *others = found.boards
    tested, counts = board.size, {member: len(ids) for member, ids in having.items()}
    if partial := ", ".join(f"{n:,} have {member}" for member, n in counts.items() if n < tested):
        board = dataclasses.replace(board, title=f"{board.title}, of which {partial}")
    worded = None
    if len(both := np.intersect1d(having.get("lyrics", []), having.get("audio", []))):
        rows = {
            name: Row(row.title, row.predictions.select(np.isin(row.predictions.ids, both)))
            for name, row in board.rows.items()
        }
        title, shown = f"The {len(both):,} test clips with both words and sound", len(both) < tested
        worded = Scoreboard(
            "with_words", title, rows, shown=shown, highlights=[("lyrics", "audio")]
        )
    found = dataclasses.replace(found, boards=[board, *others, *filter(None, [worded])])
    return found.extended(extra={"present": counts, "with_words": worded and worded.to_json()})


def details(dataset: Dataset, row: Row) -> Iterator[Section]:
    """For classes, each one's scores. For ratings, pictures of the predictions."""
    found, target = row.predictions, dataset.target
    if target.kind == "classes":
        shares = ("precision", "recall", "f1")
        cells = [
            [name, *(tables.percent(each[key]) for key in shares), f"{each['count']:,}"]
            for name, each in scores.by_class(found, target.names).items()
        ]
        header = ["Class", "Precision", "Recall", "F1", "Clips"]
        yield Section("By class", [Table(row.title, header, cells)])
    elif target.is_regression:
        figures = [Figure(plots.scatter(found), f"{row.title}, against the ratings.")]
        if dataset.frame_seconds:
            curves = plots.curves(found, dataset.frame_seconds)
            figures.append(Figure(curves, say("curves", row.title)))
        yield Section("Predictions", figures)


def spectrograms(
    dataset: Dataset, sounds: Mapping[str, AudioStore], row: Row, rate: int
) -> list[Section]:
    """Each form of the first and of the last clip that a row tested, if their audio is at hand."""
    if not sounds:
        return []
    tested = np.flatnonzero(np.isin(dataset.column("id"), row.predictions.ids))
    pictured = [
        {
            f"{form.capitalize()}: {dataset.examples[clip].song[-24:]}": sound.read(
                clip, 0, min(_PICTURED_SECONDS * rate, sound.lengths[clip])
            )
            for form, sound in sounds.items()
        }
        for clip in np.unique(tested[[0, -1]])
    ]
    figure = Figure(plots.spectrograms(pictured, rate), "The first and the last test clip.")
    return [Section("Spectrograms of the inputs", [figure])]


def paper_table(data: Summary) -> list[Section]:
    """The published scores of the text models, if these labels are classes too."""
    section = Section("The paper's table", [say("published"), _PUBLISHED])
    return [section] if data.target == "classes" else []


def attention(
    title: str, dataset: Dataset, rows: np.ndarray, outputs: np.ndarray, weights: np.ndarray
) -> Section:
    """Segments at even steps, right or wrong, with the attention that each word gets.

    Args:
        title: The model's.
        dataset: What was tested.
        rows: The test segments.
        outputs: `[rows, names]`.
        weights: `[rows, words]`.
    """
    target, samples = dataset.target, []
    for place in np.unique(np.linspace(0, len(rows) - 1, _ATTENTION_SAMPLES).astype(int)):
        truth, output = dataset.labels[rows[place]], outputs[place]
        guess = f"{target.names[output.argmax()]} ({output.max():.0%})"
        if target.kind == "classes":
            label = target.names[truth]
        elif target.kind == "multi_label":
            label = ", ".join(np.array(target.names)[truth >= 0.5]) or "none"
        else:
            label, guess = (", ".join(f"{v:.2f}" for v in values) for values in (truth, output))
        shades = (weights[place] / max(weights[place].max(), 1e-9)).tolist()
        words = zip(tokens.words(dataset.examples[rows[place]].text), shades, strict=False)
        samples.append(ShadedText(f"Labelled {label}; predicted {guess}", list(words)))
    return Section("The words attended to", [say("attention", title), *samples])


def segments(data: Summary) -> Section:
    """The sizes of the split, and for timed lyrics, the segments' durations."""
    sizes = [
        [part.capitalize(), f"{size.songs:,}", f"{size.examples:,}"]
        for part, size in data.split_sizes.items()
    ]
    blocks: list[str | Table] = [
        Table(f"The split, {data.split}", ["Part", "Songs", "Segments"], sizes)
    ]
    if data.durations:
        rows = [
            [_SEGMENT_KINDS[kind], f"{count:,.0f}", *(f"{value:.2f}" for value in values)]
            for kind, figures in data.durations.items()
            for count, *values in [figures.values()]
        ]
        header = ["Kind", "Count", "Min", "Max", "Mean", "SD", "70th percentile", "90th"]
        blocks += [
            Table("Durations in seconds, as the paper's Table 2", header, rows),
            say("durations"),
        ]
    return Section("Data", blocks)
