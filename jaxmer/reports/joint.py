"""What the joint job adds to the report, beside the figures of Greer et al. 2019."""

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


def method(data: JointSummary, config: ConfigDict) -> str:
    select = "macro-F1" if config.eval.select == "macro_f1" else "accuracy"
    return (
        "After Greer, Singla, Ma and Narayanan, ICASSP 2019. A clip is a lyric line with its "
        "chords, and its vector is the sum of its tokens' vectors. Logistic regression predicts "
        f"its label. Inner folds choose the penalty and the class weights for {select}, and give "
        "the validation score. Guessing at the class rates gives a macro-F1 of "
        f"{100 / len(data.labels):.1f} and a kappa of 0."
    )


def findings(data: JointSummary, boards: Sequence[Scoreboard]) -> list[str]:
    """The results in a few sentences."""
    if not boards:
        return ["No labels were given, so the vectors were learned and plotted, but not scored."]
    said = []
    if data.without_song:
        said.append(
            f"{data.without_song:,} labelled clips name no song and are in no sheet. "
            "Each distinct line counts as a song, so lines of one real song may lie on both sides "
            "of a split: add a song column."
        )
    for baseline, whose, score, name in (
        ("majority", "the majority's", "accuracy", "accuracy"),
        ("tfidf", "TF-IDF's", "macro_f1", "macro-F1"),
    ):
        if test := boards[0].comparison("joint", baseline):
            ours, theirs = (percent(boards[0].scores[row][score]) for row in ("joint", baseline))
            side = "above" if test[score]["difference"] > 0 else "below"
            verdict = side if test[score]["p"] < 0.05 else "not clearly apart from"
            said.append(f"The joint vectors' {name} is {ours}%, {verdict} {whose} {theirs}%.")
    paper = boards[-1].scores if boards[-1].name == "paper" else {}
    if paper and data.labels_from != "greer":
        said.append("The published figures are for the paper's own 929 clips, not for these.")
    elif "joint" in paper:
        published = _PUBLISHED["joint"][0]
        reached = 100 * paper["joint"]["accuracy_ci95"][1] >= published
        verdict = "is within reach of this run" if reached else "does not reproduce"
        said.append(
            f"By the paper's protocol they reach {percent(paper['joint']['accuracy'])}%: "
            f"the published {published}% {verdict}. "
            "The authors released the lyrics of about a fifth of their songs."
        )
    return said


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
    protocol = (
        "The paper fits one-against-the-rest logistic regression with no penalty, on folds that "
        "ignore songs. Its test is a one-sided two-sample t-test of each model's fold accuracies "
        "against the majority's."
    )
    tables = paper_tables(boards)
    return Section("The paper's table", [protocol, *tables] if tables else [])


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
    maps = [plots.chord_map(v, TITLES[stage]) for stage, v in pictured.items() if len(v) > 1]
    caption = (
        "t-SNE of the chord vectors, with every song moved to C. Filled marks are in the key. "
        "Diminished chords, and chords seen fewer than five times, are left out here and in the "
        "claims."
    )
    blocks = [
        Figure(maps, caption) if maps else "",
        Table("The paper's musical claims", header, rows, names=2),
        "Similarity is the mean cosine of the pairs that a claim names, in all "
        f"{config.model.dim} dimensions. Chance is its mean when the chords' names are shuffled, "
        "and p is one-sided. Chords outside the key are also the rare ones, and rare tokens lie "
        "close together for that reason alone.",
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
    corpus, train = data.corpus, config.train
    said = [
        f"{corpus['held_out_songs']:,} songs, chosen by {corpus['held_out_by']}, are held out to "
        "measure the loss."
        if corpus["held_out_by"]
        else "No songs are held out: that takes at least ten.",
        "The loss is summed over a batch, but no row's step counts for more than "
        f"{train.row_limit:g} pairs."
        if train.reduction == "capped"
        else f"The loss is the {train.reduction} over a batch.",
    ]
    said += [
        f"This page has no {name}-only model, since training one takes a line with two {units}."
        for name, units in (("chords", "chords"), ("lyrics", "words"))
        if name not in stages and "joint" in stages
    ]
    return Section("Training", [" ".join(said), losses(stages)])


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
    ]
    if data.examples:
        artists = f" by {data.artists:,} artists" if data.artists else ""
        keys = " and ".join(f"{source} ({count:,})" for source, count in data.key_from.items())
        said = [
            f"The {data.examples:,} labelled clips come from {data.groups:,} songs{artists}.",
            f"{data.unlabelled_rows:,} more rows have no label." if data.unlabelled_rows else "",
            f"The vectors cover {data.known_words:.0%} of their words.",
            f"{data.found_in_sheets:,} of them are also lines of the sheets, where the vectors "
            "may have seen them, though never their labels.",
            f"Their keys come from {keys}." if keys else "",
        ]
        blocks.append(" ".join(filter(None, said)))
    if data.agreement:
        blocks.append(
            "Two annotators rated {rated:,} clips and disagreed on {disagreements:,}. Cohen's "
            "kappa is {unweighted:.3f}; with linear weights {linear:.3f}, and with quadratic "
            "weights {quadratic:.3f}. The paper gives a weighted kappa of 0.645 for its "
            "annotators.".format(**data.agreement)
        )
    return Section("Data", blocks)


def model_card(data: JointSummary, config: ConfigDict, stages: Stages) -> str:
    table = losses(stages).text()
    return pages.render("vectors.md", data=data, config=config, stages=stages, losses=table)
