"""The declared mapping from each kind of label to the affect model's targets, and back."""

import numpy as np
import pytest

from jaxmer.datasets import affect_labels
from jaxmer.metrics.predictions import Target
from jaxmer.models.lyrics_heads import Scores

NONE = dict.fromkeys(("sadness", "joy", "fear", "anger", "disgust"), 0)
SEVERAL = Target("multi_label", ("joy", "sadness", "trust"))


@pytest.mark.parametrize(
    ("target", "label", "song", "expected"),
    [
        (
            Target("classes", ("sad", "happy")),
            0,
            True,
            {"happy": 0, "angry": 0, "sad": 1, "relaxed": 0},
        ),
        (Target("classes", ("negative",)), 0, False, {"joy": 0, "neutral": 0, "positive": 0.05}),
        (
            Target("classes", ("joy", "fear")),
            1,
            False,
            NONE | {"fear": 1, "neutral": 0, "positive": 0.05, "aroused": 0.75},
        ),
        (SEVERAL, [1, 1, 0], True, {"joy": 1, "sadness": 1, "neutral": 0, "positive": 0.5}),
        (
            SEVERAL,
            [0, np.nan, 0],
            False,
            {"joy": 0, "neutral": 1, "positive": 0.5, "aroused": 0.45},
        ),
        (SEVERAL, [0, 0, 1], False, {"joy": 0, "sadness": 0}),
        (
            Target("multi_label", ("joy", "positive")),
            [0.7, 0.6],
            False,
            {"joy": 0.7, "positive": 0.6},
        ),
        (
            Target("regression", ("valence", "arousal")),
            [3.5, 1],
            False,
            {"positive": 0.75, "aroused": 0.03},
        ),
    ],
)
def test_a_label_states_what_it_can_tell(target, label, song, expected):
    (found,) = affect_labels.to_targets(target, np.array([label]), np.array([song]), (2, 4))
    stated = {n: p for n, p in zip(affect_labels.TARGETS, found, strict=True) if not np.isnan(p)}
    assert stated == pytest.approx(expected)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (Target("classes", ("negative", "neutral", "positive")), [0.2, 0.2, 0.6]),
        (Target("classes", ("sad", "happy")), [0.2, 0.8]),
        (SEVERAL, [0.5, 0.1, np.nan]),
        (Target("regression", ("valence", "arousal")), [3.5, 3.2]),
    ],
)
def test_scores_become_a_head_s_outputs(target, expected):
    values = [0.1, 0.5, 0.2, 0.1, 0.1], 0.2, [0.4, 0.2, 0.1, 0.3], 0.5, 0.2
    scores = Scores(*(np.array([each]) for each in values))
    np.testing.assert_allclose(affect_labels.from_scores(target, scores, (2, 4)), [expected])
