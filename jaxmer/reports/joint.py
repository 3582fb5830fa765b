"""What the joint job adds to the report, beside the figures of Greer et al. 2019."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer.datasets.joint_data import JointSummary
from jaxmer.music import chords
from jaxmer.reports import pages, plots
from jaxmer.reports.results import Figure, Scoreboard, Section
from jaxmer.reports.tables import Table, p_value, percent, with_interval

Stages = Mapping[str, Mapping[str, Any]]

say = functools.partial(pages.say, "joint")

TITLES = {
    "majority": "Majority class",
    "tfidf": "TF-IDF",
    "chord_ngrams": "Chord n-grams",
    "lyric_ngrams": "Lyric n-grams",
    "chords": "Chords only",
    "lyrics": "Lyrics only",
    "joint": "Chords and lyrics",
    "recurrent": "BiLSTM with attention",
    "contextual": "Encoder and chord vectors",
    "song": "Chords, lyrics and song's chords",
    "transfer": "Transfer",
    "transfer_song": "Transfer and song's chords",
    "mean": "Mean of encoder and transfer",
    "chosen": "Chosen in each fold",
}
# Their Table 2: accuracy, and p against the majority.
_PUBLISHED = {
    "majority": (55.32, None),
    "chord_ngrams": (57.83, 0.138),
    "lyric_ngrams": (57.31, 0.194),
    "chords": (59.74, 0.027),
    "lyrics": (60.52, 0.012),
    "joint": (62.28, 0.001),
}
_CLAIMS = {
    "relatives": "Relative major and minor are close",
    "sevenths": "Dominant sevenths cluster",
    "outside": "Chords outside the key cluster",
    "inside": "Chords inside the key cluster",
}


def findings(data: JointSummary, boards: Sequence[Scoreboard]) -> list[str]:
    """What is missing from the labels, and how the run stands to the paper."""
    paper = next((board.scores for board in boards if board.name == "paper"), {})
    return pages.paragraphs("joint", "findings", data, paper, _PUBLISHED["joint"][0])


def paper_tables(boards: Sequence[Scoreboard]) -> list[Table]:
    """The scores by the paper's protocol, if it was run, beside the published ones."""
    header = ["Model", "Accuracy", "p, t-test", "Macro-F1", "Published accuracy", "Published p"]

    def cells(name: str, found: Mapping[str, Any]) -> list[str]:
        accuracy, p = _PUBLISHED[name]
        ours = with_interval(found, "accuracy"), p_value(found.get("t_test_p"))
        return [TITLES[name], *ours, percent(found["macro_f1"]), f"{accuracy:.2f}", p_value(p)]

    return [
        Table(board.title, header, [cells(*row) for row in board.scores.items()])
        for board in boards
        if board.name == "paper"
    ]


def paper_section(boards: Sequence[Scoreboard]) -> Section:
    tables = paper_tables(boards)
    return Section("The paper's table", [say("protocol"), *tables] if tables else [])


def chords_section(
    pictured: Mapping[str, Mapping[chords.Chord, np.ndarray]],
    claims: Mapping[str, Mapping[str, Any]],
    config: ConfigDict,
) -> Section:
    """A map of each space's chords, and the tests of the paper's claims about them."""

    def cells(found: Mapping[str, Any] | None) -> list[str]:
        if not found:
            return ["too few", "", "", ""]
        cosines = (f"{found[key]:.2f}" for key in ("similarity", "chance"))
        return [str(found["pairs"]), *cosines, p_value(found["p"])]

    rows = [
        [text, TITLES[stage], *cells(measured[claim])]
        for claim, text in _CLAIMS.items()
        for stage, measured in claims.items()
    ]
    header = ["Claim", "Space", "Pairs", "Similarity", "Chance", "p"]
    drawn = (plots.chord_map(v, TITLES[stage]) for stage, v in pictured.items() if len(v) > 1)
    maps = [uri for uris in drawn for uri in uris]
    blocks = [
        Figure(maps, say("chord_map")) if maps else "",
        Table("The paper's musical claims", header, rows, names=2),
        say("claims", config.model.dim),
    ]
    return Section("The space of chords", blocks if rows else [])


def words_section(nearest: Mapping[str, Sequence[str]], counts: Mapping[str, int]) -> Section:
    symbols = {str(chord): chord.symbol for chord in chords.ALL_CHORDS}
    rows = [[symbols[c], ", ".join(words), f"{counts[c]:,}"] for c, words in nearest.items()]
    title = "By cosine in the joint space, among the thousand commonest words but for stop words"
    table = Table(title, ["Chord", "Nearest words", "Count"], rows, names=2)
    return Section("The words nearest each chord", [table])


def losses(stages: Stages) -> Table:
    """The last loss of each term of each stage."""
    rows = [
        [
            TITLES[name],
            term.upper(),
            f"{stage['step']:,}",
            *(
                f"{last[key]:.3f}" if (key := f"{split}/{term}") in last else ""
                for split in ("train", "held_out")
            ),
        ]
        for name, stage in stages.items()
        for last in stage["history"][-1:]
        for term in stage["terms"]
    ]
    return Table("Loss a pair", ["Model", "Term", "Steps", "Training", "Held out"], rows, names=2)


def training_section(data: JointSummary, stages: Stages, config: ConfigDict) -> Section:
    return Section("Training", [say("training", data.corpus, stages, config.train), losses(stages)])


def data_section(data: JointSummary) -> Section:
    corpus = data.corpus
    rows = [
        ["Clips", f"{corpus['clips']:,}", "159,427"],
        ["Songs", f"{corpus['songs']:,}", "4,417"],
        ["Artists", f"{corpus['artists']:,}" if corpus["artists"] else "not given", "1,611"],
        ["Chords a clip", f"{corpus['chords_per_clip']:.1f}", "2.8"],
        ["Words a clip", f"{corpus['words_per_clip']:.1f}", "6.5"],
        ["Chords changed by the caster, %", percent(corpus["recast_share"]), "4.2"],
    ]
    blocks: list[str | Table] = [
        Table("The corpus, beside the paper's Table 1", ["", "This run", "Published"], rows),
        Table("", ["Files that could not be read"], [[each] for each in corpus["skipped_files"]]),
        *pages.paragraphs("joint", "labels", data),
    ]
    return Section("Data", blocks)


def model_card(data: JointSummary, config: ConfigDict, stages: Stages) -> str:
    table = losses(stages).text()
    return pages.render("vectors.md", data=data, config=config, stages=stages, losses=table)
