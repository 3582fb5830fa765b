"""What the joint job shows: its page, its terminal summary and its model card."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer import settings
from jaxmer.models import pairs
from jaxmer.music import chords
from jaxmer.reports import joint_tables, pages, plots, tables
from jaxmer.reports.joint_tables import NAMES, Metrics


def describe_data(data: Metrics) -> str:
    corpus = data["corpus"]
    return tables.printable(
        f"Data: {data['name']}; {corpus['songs']:,} songs, "
        f"{corpus['clips']:,} clips, {data['examples']:,} labelled."
        + tables.skipped_sentence(corpus["skipped"])
    )


def findings(metrics: Metrics) -> list[str]:
    """The results in a few sentences."""
    data, protocols = metrics["data"], metrics["protocols"]
    if not protocols:
        return ["No labels were given, so the vectors were learned and plotted, but not scored."]
    headline = protocols[metrics["headline"]]
    said = [headline["warning"]] if headline["warning"] else []
    if data["without_song"]:
        said.append(
            f"{data['without_song']:,} labelled clips name no song and are in no sheet. "
            "Each distinct line counts as a song, so lines of one real song may lie on both sides "
            "of a split: add a song column."
        )
    for test in headline["comparisons"]:
        if test["model"] == "joint" and test["baseline"] in ("majority", "tfidf"):
            score, words = (
                ("accuracy", "accuracy")
                if test["baseline"] == "majority"
                else ("macro_f1", "macro-F1")
            )
            ours, theirs = (
                tables.percent(headline["results"][test[side]][score])
                for side in ("model", "baseline")
            )
            clear = test[score]["p"] < 0.05
            verdict = (
                ("above" if test[score]["difference"] > 0 else "below")
                if clear
                else "not clearly apart from"
            )
            baseline = "the majority's" if test["baseline"] == "majority" else "TF-IDF's"
            said.append(f"The joint vectors' {words} is {ours}%, {verdict} {baseline} {theirs}%.")
    if data["labels_from"] == "greer" and (joint := protocols["paper"]["results"].get("joint")):
        published = joint_tables.PUBLISHED["joint"][0]
        verdict = (
            "does not reproduce"
            if 100 * joint["accuracy_ci95"][1] < published
            else "is within reach of this run"
        )
        said.append(
            f"By the paper's protocol they reach {tables.percent(joint['accuracy'])}%: "
            f"the published {published}% {verdict}. "
            "The authors released the lyrics of about a fifth of their songs."
        )
    return said


def _score_tables(metrics: Metrics) -> dict[str, tables.Table]:
    return {
        name: joint_tables.paper(protocol) if name == "paper" else joint_tables.sound(protocol)
        for name, protocol in metrics["protocols"].items()
    }


def text(metrics: Metrics) -> str:
    data = metrics["data"]
    shown = [table for name, table in _score_tables(metrics).items() if name != "artist"]
    said = findings(metrics)
    if "paper" in metrics["protocols"] and data["labels_from"] != "greer":
        said.append("The published figures are for the paper's own data, not for these.")
    if data["demonstration"]:
        said.append(pages.DEMONSTRATION)
    blocks = [table.text() for table in shown or [joint_tables.losses(metrics["stages"])]]
    return "\n\n".join([describe_data(data), *blocks, "\n".join(said)])


def page(
    metrics: Metrics,
    config: ConfigDict,
    pictured: Mapping[str, Mapping[chords.Chord, np.ndarray]],
    counts: Mapping[str, int],
) -> str:
    data = metrics["data"]
    results = {NAMES[name]: result for name, result in metrics["results"].items()}
    matrices = {name: result["confusion"] for name, result in list(results.items())[1:]}
    histories = {NAMES[name]: stage["history"] for name, stage in metrics["stages"].items()}
    symbols = {str(chord): chord.symbol for chord in chords.ALL_CHORDS}
    nearest = [
        [symbols[token], ", ".join(words), f"{counts[token]:,}"]
        for token, words in metrics["nearest_words"].items()
    ]
    return pages.render(
        "joint.html",
        metrics=metrics,
        data=data,
        config=config,
        findings=findings(metrics),
        scores=_score_tables(metrics),
        comparisons=tables.comparisons(
            metrics["protocols"][metrics["headline"]]["comparisons"], NAMES
        )
        if results
        else None,
        intervals=plots.score_intervals(results, len(data["labels"])) if results else None,
        confusions=plots.confusions(matrices, data["labels"]) if results else None,
        curves=plots.loss_curves(histories, pairs.TERMS),
        maps=[
            plots.chord_map(vectors, NAMES[stage])
            for stage, vectors in pictured.items()
            if len(vectors) > 1
        ],
        losses=joint_tables.losses(metrics["stages"]),
        claims=joint_tables.claims(metrics["claims"]),
        corpus=joint_tables.corpus(data),
        skipped=tables.skipped(data["corpus"]["skipped"]),
        nearest=tables.Table("", ["Chord", "Nearest words", "Count"], nearest, names=2),
        settings=settings.flatten(config),
    )


def model_card(data: Metrics, config: ConfigDict, stages: Mapping[str, Any]) -> str:
    return pages.render(
        "vectors.md",
        data=data,
        config=config,
        stages=stages,
        losses=joint_tables.losses(stages).text(),
    )
