"""Fits the gate of the audio model, which tells music from speech, noise and tones."""

import collections
from collections.abc import Sequence

import numpy as np
import scipy.special
from sklearn import linear_model, model_selection

from jaxmer.models import sound_network
from jaxmer.reports.tables import Table, percent
from jaxmer.shipping.sound_data import FOLDS, Clips, Sound
from jaxmer.shipping.sound_fit import Layer

LEAST_MUSIC = 0.3
"""A recording gets an answer if its patches' mean probability of music is at least this.

It is below a half because turning a song away is worse than scoring some speech.
"""


def rated_sounds(clips: Clips) -> list[Sound]:
    columns = zip(clips.corpus, clips.artists, clips.patches, strict=True)
    return [Sound("music", *cells) for cells in columns]


def fit(sounds: Sequence[Sound]) -> Layer:
    """A logistic regression from a patch's features to `sound_network.KINDS`.

    It learns from the first and last patch of each sound, as the others add little.
    """
    x = np.concatenate([s.patches[[0, -1]] for s in sounds])
    kinds = np.repeat([sound_network.KINDS.index(sound.kind) for sound in sounds], 2)
    mean, deviation = x.mean(0), x.std(0) + 1e-3
    # Music outnumbers the rest by four to one, so it is given less weight.
    model = linear_model.LogisticRegression(C=0.06, class_weight={0: 0.3}, tol=1e-3, max_iter=500)
    model.fit((x - mean) / deviation, kinds)
    kernel = model.coef_.T / deviation[:, None]
    return {"kernel": kernel, "bias": model.intercept_ - mean @ kernel}


def held_out_music(sounds: Sequence[Sound]) -> np.ndarray:
    """Each sound's share of music, by a gate that never heard its artist, singer or speaker."""
    sources, groups = zip(*((sound.source, sound.group) for sound in sounds), strict=True)
    splitter = model_selection.StratifiedGroupKFold(FOLDS, shuffle=True, random_state=0)
    shares = np.zeros(len(sounds))
    for train, test in splitter.split(sources, sources, groups):
        gate = fit([sounds[row] for row in train])
        for row in test:
            logits = sounds[row].patches @ gate["kernel"] + gate["bias"]
            shares[row] = scipy.special.softmax(logits, 1)[:, 0].mean()
    return shares


def table(sounds: Sequence[Sound]) -> Table:
    refused = collections.defaultdict(list)
    for sound, share in zip(sounds, held_out_music(sounds), strict=True):
        refused[sound.source, sound.kind].append(share < LEAST_MUSIC)
    rows = [
        [source, kind, f"{len(each):,}", f"{sum(each):,}", percent(np.mean(each))]
        for (source, kind), each in refused.items()
    ]
    title = "Sounds that get no answer, in five folds by artist, singer or speaker"
    return Table(title, ["Sound", "Is", "Count", "No answer", "Per cent"], rows, names=2)
