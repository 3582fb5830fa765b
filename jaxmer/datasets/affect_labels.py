"""Maps the labels of any corpus, by their names, to the twelve soft targets of the affect model.

So corpora of emotions, of polarity, of quadrants and of ratings train one head.
"""

from collections.abc import Mapping

import numpy as np

from jaxmer.metrics.predictions import Target
from jaxmer.models.lyrics_heads import Scores
from jaxmer.music.emotions import DIMENSIONS, EMOTIONS, QUADRANTS

TARGETS = (*EMOTIONS, "neutral", "positive", "aroused", *QUADRANTS)
"""Each is a probability, or NaN where a label does not tell it."""

_NO_EMOTION = dict.fromkeys(EMOTIONS, 0.0)
_NEUTRAL = _NO_EMOTION | {"neutral": 1, "positive": 0.5}

CLASSES: dict[str, Mapping[str, float]] = {
    **{name: dict.fromkeys(QUADRANTS, 0.0) | {name: 1} for name in QUADRANTS},
    **{name: _NO_EMOTION | {name: 1} for name in EMOTIONS},
    "positive": _NO_EMOTION | {"joy": 1, "neutral": 0, "positive": 0.95},
    "neutral": _NEUTRAL,
    "negative": {"joy": 0, "neutral": 0, "positive": 0.05},
}
"""What each class states. Of several labels, one that has a target's name states that target."""

RATINGS = dict(zip(DIMENSIONS, ("positive", "aroused"), strict=True))
"""The target that each rating states."""

AROUSAL = {"sadness": 0.2, "joy": 0.62, "fear": 0.75, "anger": 0.88, "disgust": 0.62, "": 0.45}
"""The arousal that each emotion, or none, implies in a sentence."""


def known_names(target: Target) -> list[str]:
    """Those of a head's names that are mapped. Classes are mapped all or not at all."""
    if target.kind == "classes":
        return list(target.names) if set(target.names) <= set(CLASSES) else []
    known = {"multi_label": TARGETS, "regression": RATINGS}.get(target.kind, ())
    return [name for name in target.names if name in known]


def to_targets(
    target: Target, labels: np.ndarray, is_song: np.ndarray, scale: tuple[float, float]
) -> np.ndarray:
    """Returns `[examples, TARGETS]`.

    Args:
        target: A head that has `known_names`.
        labels: Its labels of some examples, each of which has one.
        is_song: `[examples]`. A song's emotions imply no arousal, which is left to the quadrants.
        scale: The ratings that stand for probabilities of 0 and of 1.
    """
    rows = []
    for label, song in zip(labels, is_song, strict=True):
        if target.kind == "classes":
            name = target.names[label]
            stated = _implied(CLASSES[name], song) if name in EMOTIONS else CLASSES[name]
        elif target.kind == "regression":
            chances = np.interp(label, scale, (0, 1)).clip(0.03, 0.97)
            stated = {RATINGS.get(n, ""): p for n, p in zip(target.names, chances, strict=True)}
        else:
            marks = {n: p for n, p in zip(target.names, label, strict=True) if not np.isnan(p)}
            stated = marks if "positive" in marks else _implied(marks, song)
        rows.append([stated.get(name, np.nan) for name in TARGETS])
    return np.array(rows, np.float32).reshape(-1, len(TARGETS))


def _implied(marks: Mapping[str, float], song: bool) -> Mapping[str, float]:
    """Adds the valence and arousal that emotions imply, so that the outputs learn to agree."""
    if present := [name for name in EMOTIONS if marks.get(name, 0) > 0.5]:
        side = ("joy" in present) - (present != ["joy"])
        arousal = np.nan if song else np.mean([AROUSAL[name] for name in present])
        return {"neutral": 0, "positive": 0.5 + 0.45 * side, "aroused": float(arousal), **marks}
    if marks.keys() & EMOTIONS and not any(marks.values()):
        return {"neutral": 1, "positive": 0.5, "aroused": AROUSAL[""], **marks}
    return marks


def from_scores(target: Target, scores: Scores, scale: tuple[float, float]) -> np.ndarray:
    """Returns `[texts, names]`: a lyrics model's outputs for a head. An unknown name gets NaN."""
    positive, aroused = (1 + scores.valence) / 2, (1 + scores.arousal) / 2
    columns = [*scores.emotions.T, scores.neutral, positive, aroused, *scores.quadrants.T]
    found = dict(zip(TARGETS, columns, strict=True))
    found |= {name: np.interp(found[own], (0, 1), scale) for name, own in RATINGS.items()}
    if target.kind == "classes":
        found["negative"] = 1 - positive
        if "neutral" in target.names:
            found = {n: p if n == "neutral" else p * (1 - scores.neutral) for n, p in found.items()}
    outputs = np.stack(
        [found.get(name, positive * np.nan) for name in target.names], 1, dtype=float
    )
    return outputs / outputs.sum(1, keepdims=True) if target.kind == "classes" else outputs
