"""What the fusion job shows besides its scores, and its model's card."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer.datasets.dataset import Dataset
from jaxmer.inference.audio_models import AudioNetwork
from jaxmer.models import pooling
from jaxmer.reports import audio, pages
from jaxmer.reports.results import Results, Row, Scoreboard


def titles(members: Sequence[str], models: Mapping[str, str]) -> dict[str, str]:
    """The title of each set of members. One alone is named with its entry of `models`."""
    found = {}
    for names in pooling.subsets(members):
        words = ["mixture" if name == "audio" and "vocals" in members else name for name in names]
        title = " + ".join(words).capitalize()
        found["+".join(names)] = f"{title}: {models[names[0]]}" if len(names) == 1 else title
    return found


def results(
    dataset: Dataset,
    rows: Mapping[str, Row],
    worded: Mapping[str, Row] | None,
    present: Mapping[str, np.ndarray],
    weights: Mapping[str, Any],
    stages: Mapping[str, Any],
) -> Results:
    """The job's results.

    Args:
        dataset: What was tested.
        rows: The baselines, the constant first; then each set of members, as in `lyrics+audio`.
        worded: The same rows on the clips that have both words and sound, if any has.
        present: For each member, the tested clips that have its input.
        weights: Each fold's pooling weights.
        stages: Each stage's history.
    """
    baseline, *sets = rows
    pairs = [(member, baseline) for member in present] + [("lyrics", "tfidf")]
    pairs += [(name, member) for name in sets if "+" in name for member in name.split("+")]
    pairs += [("lyrics", "audio"), ("lyrics+audio+vocals", "lyrics+audio")]
    highlights = [(sets[-1], member) for member in present if len(present) > 1]
    highlights.append(("vocals", "audio"))
    tested, counts = audio.count_clips(rows), {m: int(has.sum()) for m, has in present.items()}
    partial = ", ".join(f"{count:,} have {m}" for m, count in counts.items() if count < tested)
    title = f"{tested:,} test clips" + (f", of which {partial}" if partial else "")
    boards = [
        Scoreboard(
            "clips", title, rows, pairs, baselines=(baseline, "tfidf"), highlights=highlights
        )
    ]
    if worded:
        count = audio.count_clips(worded)
        title = f"The {count:,} test clips with both words and sound"
        boards.append(
            Scoreboard(
                "with_words", title, worded, shown=count < tested, highlights=[("lyrics", "audio")]
            )
        )
    return Results(
        data=dataset.summary,
        boards=boards,
        stages=stages,
        method=pages.say("fusion", "method"),
        sections=list(audio.details(dataset, [rows[sets[-1]]])),
        extra={
            "present": counts,
            "with_words": boards[1].to_json() if worded else None,
            "weights": weights,
        },
    )


def model_card(
    found: Results, members: Sequence[str], network: AudioNetwork | None, config: ConfigDict
) -> str:
    return pages.render(
        "fusion_model.md",
        data=found.data,
        is_regression=found.boards[0].target.is_regression,
        members=members,
        network=network,
        config=config,
        scores=audio.score_text(found),
    )
