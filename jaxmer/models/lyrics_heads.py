"""The heads of the lyrics model: from an encoder's features to emotions, valence and arousal.

Ten logits stand for the five emotions, for neutral, and for the four quadrants. Valence and
arousal are the means of the quadrants' signs, so they cannot disagree with the quadrants.

The functions compute with the library of their arguments. NumPy arrays need no compiling, and
JAX arrays can be traced.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxmer.music.emotions import QUADRANTS

Array = Any  # Of NumPy or of JAX.

LOGITS = 10
SIGNS = np.array(list(QUADRANTS.values()), np.float32)

_JOY, _UNPLEASANT = 1, np.array([0, 2, 3, 4])
_FLOOR = 0.02  # Added to each emotion's probability, so that none stands out if all are low.
_COUPLING = 2.0  # The log-odds of positive valence that pure joy adds, and pure sadness takes.
_LINE_WORDS, _SONG_WORDS = 24, 64


class Scores(NamedTuple):
    """Per-text predictions. Each array's leading axes are those of the texts.

    Attributes:
        emotions: `[..., 5]` shares of sadness, joy, fear, anger and disgust, which sum to 1.
        neutral: The probability that the words carry none of the five.
        quadrants: `[..., 4]` probabilities of happy, angry, sad and relaxed.
        valence: From -1 to 1.
        arousal: From -1 to 1.
        embedding: `[..., 64]` unit vectors, whose dot product says how alike two texts feel.
    """

    emotions: Array
    neutral: Array
    quadrants: Array
    valence: Array
    arousal: Array
    embedding: Array = None


def songness(words: Array) -> np.ndarray:
    """How far a text of so many words is a song: 0 for a line, rising evenly to 1."""
    share = (np.asarray(words, np.float32) - _LINE_WORDS) / (_SONG_WORDS - _LINE_WORDS)
    return share.clip(0, 1)


def blend(for_lines: Array, for_songs: Array, song: Array) -> Array:
    """Mixes two arrays `[..., width]` by each text's `songness`."""
    return for_lines + song[..., None] * (for_songs - for_lines)


def logits(head: Mapping[str, Array], features: Array, song: Array) -> Array:
    """Applies a linear head, whose `kernel` and `bias` have a part for lines and one for songs."""
    lines, songs = (features @ head["kernel"][at] + head["bias"][at] for at in range(2))
    return blend(lines, songs, song)


def sigmoid(x: Array) -> Array:
    return (1 + x.__array_namespace__().tanh(x / 2)) / 2


def interpret(logits: Array) -> Scores:
    """Turns `[..., LOGITS]` into scores. Joy's lead over the other emotions raises the valence."""
    xp = logits.__array_namespace__()
    present = sigmoid(logits[..., :5]) + _FLOOR
    emotions = present / present.sum(-1, keepdims=True)
    lead = emotions[..., _JOY] - emotions[..., _UNPLEASANT].max(-1)
    coupled = logits[..., 6:] + _COUPLING / 2 * lead[..., None] * SIGNS[:, 0]
    odds = xp.exp(coupled - coupled.max(-1, keepdims=True))
    quadrants = odds / odds.sum(-1, keepdims=True)
    place = (quadrants[..., None] * SIGNS).sum(-2)  # A GPU's coarser product could pass ±1.
    return Scores(emotions, sigmoid(logits[..., 5]), quadrants, place[..., 0], place[..., 1])


def feelings(scores: Scores) -> Array:
    """The scores side by side, as `[..., 12]`."""
    xp = scores.emotions.__array_namespace__()
    single = xp.stack([scores.neutral, scores.valence, scores.arousal], axis=-1)
    return xp.concat([scores.emotions, scores.quadrants, single], axis=-1)


def embed(projection: Mapping[str, Array], scores: Scores, features: Array, song: Array) -> Array:
    """Unit vectors of how texts feel and, with less weight, of what they are about.

    Lines and songs each have their own centre, so that unrelated ones have a cosine near 0.
    """
    xp = features.__array_namespace__()
    parts = [feelings(scores) * projection["scale"], features @ projection["kernel"]]
    centre = projection["centre"]
    vectors = xp.concat(parts, axis=-1) - blend(centre[0], centre[1], song)
    return vectors / xp.linalg.norm(vectors, axis=-1, keepdims=True)
