"""The paper's three observations about chord vectors, as numbers with permutation tests."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxmer.music import keys
from jaxmer.music.chords import Chord

PERMUTATIONS = 9_999


def measure(vectors: Mapping[Chord, np.ndarray]) -> dict[str, dict[str, Any] | None]:
    """Scores each claim about chords in the key of C. A claim with too few chords gets None.

    A claim names some pairs of chords, and its statistic is their mean cosine similarity. Chance
    is the same statistic when the names are shuffled: for relatives, among the minor chords; for
    a cluster, among all chords.
    """
    chords = list(vectors)
    if len(chords) < 2:
        return dict.fromkeys(("relatives", "sevenths", "outside", "inside"))
    unit = np.array([vectors[chord] for chord in chords], np.float64)
    unit /= np.maximum(np.linalg.norm(unit, axis=1, keepdims=True), 1e-12)
    similarity = unit @ unit.T

    def cluster(members: list[bool]) -> dict[str, Any] | None:
        index = np.flatnonzero(members).tolist()
        pairs = [(a, b) for a in index for b in index if a < b]
        return (
            _permutation_test(similarity, pairs, list(range(len(chords))))
            if not all(members)
            else None
        )

    relatives = [
        (index, chords.index(minor))
        for index, chord in enumerate(chords)
        if chord.quality == "maj" and (minor := Chord((chord.root + 9) % 12, "min")) in vectors
    ]
    return {
        "relatives": _permutation_test(similarity, relatives, [b for _, b in relatives])
        if len(relatives) > 1
        else None,
        "sevenths": cluster([chord.quality == "7" for chord in chords]),
        "outside": cluster([chord not in keys.SCALE_CHORDS for chord in chords]),
        "inside": cluster([chord in keys.SCALE_CHORDS for chord in chords]),
    }


def _permutation_test(
    similarity: np.ndarray, pairs: list[tuple[int, int]], movable: list[int]
) -> dict[str, Any] | None:
    if not pairs:
        return None
    first, second = np.array(pairs).T
    names = np.tile(np.arange(len(similarity)), (PERMUTATIONS, 1))
    names[:, movable] = np.random.default_rng(0).permuted(names[:, movable], axis=1)
    observed = similarity[first, second].mean()
    shuffled = similarity[names[:, first], names[:, second]].mean(1)
    return {
        "pairs": len(pairs),
        "similarity": float(observed),
        "chance": float(shuffled.mean()),
        "p": float((1 + np.sum(shuffled >= observed - 1e-12)) / (1 + PERMUTATIONS)),
    }
