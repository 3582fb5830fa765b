"""One answer from several inputs."""

import numpy as np
import pytest

from jaxmer.inference import answers, ensemble
from jaxmer.inference.moods import Mood
from jaxmer.music.emotions import QUADRANTS
from jaxmer.shipping import pooling

NAN = np.nan
WEIGHTS = {"lyrics": (3.0, 1.0), "audio": (1.0, 4.0), "chords": (2.0, 0.0)}


def test_each_row_pools_the_inputs_that_it_has():
    own = np.array([[0.1, 0.2, 0.6, 0.1]] * 4)
    moods = {
        "lyrics": Mood(
            quadrants=own, valence_arousal=np.array([[-0.6, -0.2]] * 2 + [[NAN] * 2] * 2)
        ),
        "audio": Mood(quadrants=own, valence_arousal=np.array([[0.2, 0.5]] + [[NAN] * 2] * 3)),
        "chords": Mood(valence_arousal=np.array([[NAN, NAN], [NAN, NAN], [0.4, NAN], [NAN, NAN]])),
    }
    places, quadrants = ensemble.pool(moods, WEIGHTS, 4)
    np.testing.assert_allclose(places, [[-0.4, 0.36], [-0.6, -0.2], [0.4, NAN], [NAN, NAN]])
    glad, lively = 1 / (1 + np.exp(1.6)), 1 / (1 + np.exp(-1.8))
    both = [glad * lively, (1 - glad) * lively, (1 - glad) * (1 - lively), glad * (1 - lively)]
    np.testing.assert_allclose(quadrants, [both, own[0], [NAN] * 4, [NAN] * 4])


def test_the_likeliest_quadrant_has_the_signs_of_the_pooled_values():
    rng = np.random.default_rng(0)
    moods = {name: Mood(valence_arousal=rng.uniform(-1, 1, (500, 2))) for name in WEIGHTS}
    places, quadrants = ensemble.pool(moods, WEIGHTS, 500)
    assert (np.array(list(QUADRANTS.values()))[quadrants.argmax(1)] == np.sign(places)).all()
    assert np.abs(places).max() <= 1


@pytest.mark.parametrize(("neutral", "mood"), [(0.45, "joy"), (0.55, "neutral"), (None, "joy")])
def test_neutral_is_the_mood_when_it_is_likelier_than_not(neutral, mood):
    place = answers.point(np.zeros(2))
    row = answers.row(emotions={"joy": 0.6, "fear": 0.4}, neutral=neutral, place=place, by={})
    assert row["mood"] == mood


def test_the_fit_finds_the_weights_that_made_the_signs():
    rng = np.random.default_rng(0)
    words, sound = rng.uniform(-1, 1, (2, 8_000))
    signs = np.sign(3 * words + sound + rng.logistic(size=8_000))
    signs[:100], words[100:200] = 0, NAN
    axis = pooling.Axis.of("valence", {"lyrics": words, "audio": sound}, signs, np.arange(8_000))
    assert len(axis.values) == 7_800
    assert axis.weights() == pytest.approx([3, 1], abs=0.15)
