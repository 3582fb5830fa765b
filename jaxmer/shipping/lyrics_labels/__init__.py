"""Model-labelled emotions of real lyrics, of which the public corpora have few.

A language model read songs and single lines of `moody4q`, `nju_musicmood` and the corpora of
sheets, and saw none of their labels. `labels.csv` has a row for each text, under its `key`, and
holds none of the words. Every figure is a digit:

- sadness, joy, fear, anger, disgust: from 0 to 9, the chance that readers who tick every emotion
  that a text conveys would tick this one.
- neutral: from 0 to 9, the chance that they would find no clear emotion.
- valence, arousal: from 1 to 9, of the words alone.
"""

import csv
import hashlib
from importlib import resources

import numpy as np

from jaxmer.datasets import tokens
from jaxmer.music.emotions import EMOTIONS


def key(text: str) -> str:
    """Returns a checksum of a text's words, whatever their case, punctuation and line breaks."""
    return hashlib.sha256(" ".join(tokens.words(text)).encode()).hexdigest()[:12]


def read() -> dict[str, dict[str, float]]:
    """Returns by `key` the chances of each emotion, and of `neutral`, `positive` and `aroused`."""
    labels = {}
    with (resources.files(__name__) / "labels.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            scales = (np.array([row["valence"], row["arousal"]], int) - 1) / 8
            positive, aroused = scales.clip(0.03, 0.97)
            chances = {name: int(row[name]) / 9 for name in (*EMOTIONS, "neutral")}
            labels[row["key"]] = chances | {"positive": positive, "aroused": aroused}
    return labels
