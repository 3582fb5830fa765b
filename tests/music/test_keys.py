import librosa
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import jaxmer
from jaxmer.datasets.starter import SONGBOOK
from jaxmer.experiments import key_study
from jaxmer.music import chords, keys

progressions = st.lists(
    st.lists(st.sampled_from(chords.ALL_CHORDS), min_size=1, max_size=4), min_size=1, max_size=6
)


def song(text):
    return [chords.cast_all(tuple(line.split())) for line in text.split("|")]


def test_the_scale_is_librosas():
    assert {chord.root for chord in keys.SCALE_CHORDS} == set(librosa.key_to_degrees("C:maj"))


@pytest.mark.parametrize(
    ("played", "key"),
    [
        ("G D | Em C", "G:maj"),
        ("Am Dm | G7 Am", "C:maj"),
        ("Bm Em | A D", "D:maj"),
        ("Em Am Am C G", "C:maj"),  # C and G both hold all five; C has more of I, IV, V and vi.
        ("Em Em Am C G", "G:maj"),
    ],
)
def test_the_papers_method(played, key):
    assert str(keys.signature(song(played))) == key


@pytest.mark.parametrize(
    ("played", "key"),
    [
        ("A7 A7 | D7 A7 | E7 D7 A7", "A:maj"),
        ("Em Am | B7 Em | Em C | B7 Em", "E:min"),
        ("F Bb | C7 F", "F:maj"),
    ],
)
def test_our_estimator(played, key):
    assert str(keys.estimate(song(played))) == key


def test_our_estimator_finds_the_keys_of_songs_it_never_saw():
    songs = jaxmer.read(SONGBOOK / "sheets")
    assert sum(keys.estimate(s.progression) == s.declared_key for s in songs) >= 0.9 * len(songs)


@given(progressions, st.integers(1, 11))
def test_transposing_a_song_transposes_what_is_found(played, shift):
    moved = [[chord.transpose(shift) for chord in line] for line in played]
    assert keys.signature(moved).tonic == (keys.signature(played).tonic + shift) % 12
    np.testing.assert_allclose(
        keys.tonic_features(moved), np.roll(keys.tonic_features(played), shift, axis=0)
    )


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("Em", "E:min"),
        ("e minor", "E:min"),
        ("B flat", "Bb:maj"),
        ("bb", "Bb:maj"),
        ("BBM", "Bb:min"),
        ("F♯m", "F#:min"),
        ("F#:min", "F#:min"),
        ("[G] (capo 2)", "G:maj"),
        ("D Major", "D:maj"),
        ("H-Moll", "B:min"),
        ("any", "None"),
        ("", "None"),
    ],
)
def test_declared_keys(text, key):
    assert str(keys.parse_key(text)) == key


def test_the_fit_agrees_with_scikit_learn_where_only_the_mode_is_in_doubt():
    """With the tonic given away, the model is a logistic regression for the mode."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3))
    minor = (x @ [1.0, -2.0, 0.0] + rng.normal(size=300) > 0).astype(int)
    x, minor = np.concatenate([x, -x]), np.concatenate([minor, 1 - minor])  # No bias to learn.
    features = np.zeros((600, 12, 4))
    features[:, 0] = np.column_stack([x, np.full(600, 100.0)])
    weights = key_study.conditional_logit(features, minor)
    reference = LogisticRegression(C=2 / key_study.PENALTY, fit_intercept=False).fit(x, minor)
    np.testing.assert_allclose(weights[:3, 1] - weights[:3, 0], reference.coef_[0], atol=0.01)


@pytest.mark.slow
def test_scores_on_corpora_that_the_fit_did_not_see(corpus):
    for name in key_study.CORPORA:
        corpus(name)
    data = {name: key_study.load(name) for name in key_study.CORPORA}
    found = {(row["corpus"], row["method"]): row["tonic"] for row in key_study.study(data)}
    assert found["billboard", "paper"] == pytest.approx(0.60, abs=0.01)
    assert found["billboard", "fitted on tuesday_ukes"] > 0.88
    assert found["tuesday_ukes", "fitted on billboard"] > 0.85
    assert found["worshipcommons", "fitted on billboard"] > 0.91
    refitted = key_study.fit([example for examples in data.values() for example in examples])
    np.testing.assert_allclose(refitted, keys.shipped_weights(), atol=0.02)
