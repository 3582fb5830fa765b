"""The tables of the joint job, from its metrics, beside the figures of Greer et al. 2019."""

from collections.abc import Mapping
from typing import Any

from jaxmer.reports.tables import Table, p_value, percent, with_interval

Metrics = Mapping[str, Any]

NAMES = {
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
PUBLISHED = {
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


def _title(protocol: Metrics) -> str:
    return str(protocol["title"][0].upper() + protocol["title"][1:])


def sound(protocol: Metrics) -> Table:
    p = {
        test["model"]: test["accuracy"]["p"]
        for test in protocol["comparisons"]
        if test["baseline"] == "majority"
    }
    rows = [
        [
            NAMES[name],
            with_interval(result, "macro_f1"),
            with_interval(result, "accuracy"),
            p_value(p.get(name)),
            f"{result['kappa']:.3f}",
        ]
        for name, result in protocol["results"].items()
    ]
    return Table(
        _title(protocol), ["Model", "Macro-F1", "Accuracy", "p, accuracy = majority", "Kappa"], rows
    )


def paper(protocol: Metrics) -> Table:
    rows = [
        [
            NAMES[name],
            with_interval(result, "accuracy"),
            p_value(result.get("t_test_p")),
            percent(result["macro_f1"]),
            f"{PUBLISHED[name][0]:.2f}",
            p_value(PUBLISHED[name][1]),
        ]
        for name, result in protocol["results"].items()
    ]
    return Table(
        _title(protocol),
        ["Model", "Accuracy", "p, t-test", "Macro-F1", "Published accuracy", "Published p"],
        rows,
    )


def corpus(data: Metrics) -> Table:
    ours = data["corpus"]
    rows = [
        ["Clips", f"{ours['clips']:,}", "159,427"],
        ["Songs", f"{ours['songs']:,}", "4,417"],
        ["Artists", f"{ours['artists']:,}" if ours["artists"] else "not given", "1,611"],
        ["Chords a clip", f"{ours['chords_per_clip']:.1f}", "2.8"],
        ["Words a clip", f"{ours['words_per_clip']:.1f}", "6.5"],
        ["Chords changed by the caster, %", percent(ours["recast_share"]), "4.2"],
    ]
    return Table("The corpus, beside the paper's Table 1", ["", "This run", "Published"], rows)


def losses(stages: Metrics) -> Table:
    rows = [
        [
            NAMES[name],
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


def claims(by_stage: Metrics) -> Table:
    rows = [
        [
            text,
            NAMES[stage],
            str(found["pairs"]),
            f"{found['similarity']:.2f}",
            f"{found['chance']:.2f}",
            p_value(found["p"]),
        ]
        if (found := measured[claim])
        else [text, NAMES[stage], "too few", "", "", ""]
        for claim, text in _CLAIMS.items()
        for stage, measured in by_stage.items()
    ]
    return Table(
        "The paper's musical claims",
        ["Claim", "Space", "Pairs", "Similarity", "Chance", "p"],
        rows,
        names=2,
    )
