"""Scores over time from any model, and the one form of the networks' `predict`."""

import numpy as np
import pandas as pd
import pytest
import soundfile

import jaxmer
from jaxmer.inference import moods
from jaxmer.metrics.predictions import Target
from jaxmer.training import objectives
from tests import ROOT, STORED

LRC = "[00:02.00]I am so happy, I love this day\n[00:04.00]\n[00:06.00]I miss you and I cry\n[00:08.00]\n"
RATE = 16_000


@pytest.fixture(scope="module")
def samples():
    """12 s of music in 16 bits, of which the last 4 are silent."""
    found, _ = soundfile.read(
        ROOT / "examples/open-water.opus", 12 * RATE, 10 * RATE, dtype="int16"
    )
    found[8 * RATE :] = 0
    return found


def test_the_words_curve_is_that_of_the_lines_and_has_their_gaps():
    song = jaxmer.Song(lyrics=LRC)
    table = pd.DataFrame(jaxmer.predict_over_time(song, step=1, model="open"))
    glad, sad = (line["valence"] for line in jaxmer.predict(song, model="open")[0]["timeline"])
    assert list(table) == ["seconds", "valence", "arousal"]
    assert table.seconds.tolist() == list(range(8))
    expected = [np.nan, np.nan, glad, glad, np.nan, np.nan, sad, sad]
    np.testing.assert_allclose(table.valence, expected, atol=1e-4)


def test_a_time_has_the_scores_of_a_line_around_it(samples):
    song = jaxmer.Song(
        lyrics="[00:01.50]I miss you and I cry\n[00:04.50]\n", audio=samples, rate=RATE
    )
    table = pd.DataFrame(jaxmer.predict_over_time(song, step=3)).set_index("seconds")
    (line,) = jaxmer.predict(song, transcribe=False, chords=False)[0]["timeline"]
    assert table.arousal[3] == pytest.approx(line["arousal"], abs=1e-3)
    for source, view in line["by"].items():
        assert table[f"{source}_valence"][3] == pytest.approx(view["valence"], abs=1e-3)
    assert table.lyrics_valence.isna().tolist() == [True, False, True, True]


def test_a_path_and_samples_of_any_shape_give_one_curve(samples, tmp_path):
    soundfile.write(tmp_path / "a.wav", samples, RATE)
    expected = jaxmer.predict_over_time(tmp_path / "a.wav", step=2, model="audio")
    assert np.isnan(expected["valence"]).tolist() == [False] * 5 + [True]
    stereo = np.stack([samples, samples])
    for given in (samples, stereo.T, stereo / 2**15):
        found = jaxmer.predict_over_time(given, RATE, 2, model="audio")
        pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("job", ["audio", "fusion"])
def test_an_export_gives_its_own_labels(samples, job):
    found = jaxmer.predict_over_time(samples, RATE, 2, model=STORED / f"3/{job}-export")
    assert list(found) == ["seconds", "glad", "sad"]
    np.testing.assert_allclose(found["glad"] + found["sad"], [1] * 5 + [np.nan], atol=1e-5)


@pytest.mark.parametrize(
    ("song", "options", "message"),
    [
        (jaxmer.Song(lyrics="I miss you"), {}, "has no times"),
        (jaxmer.Song(lyrics=LRC), {"step": 0}, "step must be"),
        (jaxmer.Song(lyrics=LRC), {"step": "1"}, "step must be"),
        (jaxmer.Song(lyrics=LRC.replace("00:08", "59:00")), {"step": 0.01}, "over 50,000 steps"),
        (jaxmer.Song(lyrics=LRC), {"model": "audio"}, "needs audio"),
        ([jaxmer.Song(lyrics=LRC)] * 2, {}, "one song"),
        (np.ones(RATE), {}, "rate"),
        ("missing.mp3", {}, "no such file"),
    ],
)
def test_what_has_no_curve_is_refused(song, options, message):
    with pytest.raises(jaxmer.JaxmerError, match=message):
        jaxmer.predict_over_time(song, **options)


def test_rows_have_their_columns_as_attributes_that_hide_no_method():
    rows = moods.Rows.of(["pop", "rock"], [[0.25, 0.75], [1, 0]])
    assert rows.rock.tolist() == pd.DataFrame(rows).rock.tolist() == [0.75, 0]
    assert rows.pop() == {"pop": 1, "rock": 0}


@pytest.mark.parametrize(
    ("low", "high", "signed"), [(-1, 1, True), (-3, 4, True), (0, 1, False), (1, 9, False)]
)
def test_only_ratings_on_both_sides_of_zero_name_a_mood(low, high, signed):
    labels = np.random.default_rng(0).uniform(low, high, (200, 2))
    objective = objectives.fit(Target("regression", ["arousal", "valence"]), labels, balance=0)
    assert moods.is_signed(objective) == signed
