"""A row's mood, its likeliest quadrant and its signs agree; and a line says what was not scored."""

import re

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest
import scipy.special
import soundfile

import jaxmer
from jaxmer.inference import calibration, moods, predictor
from jaxmer.inference.calibration import Calibration
from jaxmer.inference.moods import Mood
from jaxmer.metrics.predictions import Target
from jaxmer.reports import timeline
from tests import ROOT, STORED

NAMES = {(1, 1): "happy", (-1, 1): "angry", (-1, -1): "sad", (1, -1): "relaxed"}
VALUE = st.sampled_from([0, 1e-9, -1e-9, 4e-7, -6e-7, 1, -1]) | st.floats(-1, 1)
SHARES = st.lists(st.sampled_from([1, 1 + 1e-8]) | st.floats(1e-9, 2), min_size=4, max_size=4)
LRC = """[00:03.00]I am so happy, I love this wonderful day
[00:06.00]quiero bailar contigo esta noche
[00:08.00]
[00:11.00]I miss you and I cry, my heart is broken
[00:13.00]I hate you, shut up, you stupid liar
[00:16.00]
"""


def assert_agrees(row):
    quadrant = NAMES[np.sign(row["valence"]), np.sign(row["arousal"])]
    shares = dict(row["quadrants"])
    assert sum(shares.values()) == pytest.approx(1, abs=1e-5)
    assert shares.pop(quadrant) > max(shares.values())
    near = np.hypot(row["valence"], row["arousal"]) < 0.05
    assert row["mood"] == ("neutral" if near else quadrant)


@hypothesis.given(VALUE, VALUE)
def test_the_mood_of_any_point_agrees_after_rounding(valence, arousal):
    values = np.array([[valence, arousal]], float)
    found = Mood(quadrants=moods.quadrants(values), valence_arousal=values)
    (row,) = predictor.rows(found, {}, (), 1)
    assert_agrees(row)
    assert (row["valence"], row["arousal"]) == pytest.approx((valence, arousal), abs=2e-6)


@hypothesis.given(SHARES, st.permutations(list(NAMES.values())))
@hypothesis.example([0.4, 0.0, 0.3, 0.3], ["happy", "angry", "sad", "relaxed"])
def test_a_classifier_of_quadrants_keeps_its_choice(shares, names):
    found = Mood.of(Target("classes", names), np.array([shares]) / sum(shares))
    (row,) = predictor.rows(found, {"audio": found}, names, 1)
    assert_agrees(row)
    assert shares[names.index(max(row["quadrants"], key=row["quadrants"].get))] == pytest.approx(
        max(shares)
    )
    assert row["by"]["audio"] == {"valence": row["valence"], "arousal": row["arousal"]}


@hypothesis.given(SHARES.filter(lambda x: np.diff(sorted(x))[-1] > 1e-3), st.floats(0, 0.99))
def test_calibration_leaves_a_song_in_its_quadrant(shares, neutral):
    words = Mood(None, np.array([neutral]), np.array([shares]), songness=np.ones(1))
    found = Calibration((0.3, 2), (5, 5), (1, -1)).apply(words)
    assert found.quadrants.argmax() == np.argmax(shares)


def test_calibration_finds_the_songs_slope_and_gives_lines_their_spread():
    rng = np.random.default_rng(0)
    found = np.ones((4_000, 6, 4))
    found[:, 0, :2] = rng.normal(0.3, 2, (4_000, 2))
    found[:, 1:, :2] = rng.normal((0, -0.1), (2, 0.2), (4_000, 5, 2))
    found[:, 1:, 2], found[:, 1:, 3], found[::2, 4:] = rng.random((4_000, 5)), 0, np.nan
    signs = 1.0 * (rng.random((4_000, 2)) < scipy.special.expit(found[:, 0, :2] * (0.5, 1)))
    fitted = Calibration.fit(found, signs)
    assert fitted.song == pytest.approx([0.5, 1], abs=0.07)
    songs, *lines = 4 * np.arctanh(fitted.values(found)).swapaxes(0, 1)
    np.testing.assert_allclose(np.nanmean(lines, (0, 1)), songs.mean(0), atol=0.01)
    deviations = (np.nanmean(np.abs(x - songs.mean(0)), (0, 1)) for x in (lines, songs[None]))
    np.testing.assert_allclose(*deviations, rtol=0.02)


def test_a_text_with_no_answer_is_no_evidence():
    unread = Mood(None, np.array([np.nan]), np.full((1, 4), np.nan), songness=np.zeros(1))
    assert np.isnan([calibration.evidence(unread), calibration.evidence(Mood())]).all()


@pytest.fixture(scope="module")
def paused():
    """Samples and their rate, with faint noise for music from 10.5 to 13 s."""
    samples, rate = soundfile.read(ROOT / "examples/open-water.opus", start=160_000, stop=480_000)
    quiet = samples[21 * rate // 2 : 13 * rate]
    quiet[:] = np.random.default_rng(0).normal(0, 1e-4, quiet.shape)
    return {"audio": samples, "rate": rate}


@pytest.fixture(scope="module")
def record(paused):
    sheet = "[Bbmaj7]I am so happy, I [F/A]love this wonderful day"
    return jaxmer.predict(jaxmer.Song(lyrics=LRC, sheet=sheet, **paused), transcribe=False)[0]


def test_a_line_is_scored_from_its_own_inputs_alone(record):
    inputs = [{"audio", "chords", "lyrics"}, {"audio"}, {"lyrics"}, {"audio", "lyrics"}]
    assert [set(line["by"]) for line in record["timeline"]] == inputs
    reasons = [None, moods.FOREIGN_LINE, "there is no sound here", None]
    assert [line["reason"] for line in record["timeline"]] == reasons
    for row in (record["song"], *record["timeline"]):
        assert_agrees(row)


@pytest.mark.parametrize(
    ("model", "row", "reason"),
    [
        ("open", 1, moods.FOREIGN_LINE),
        (STORED / "3/lyrics-export", 1, moods.FOREIGN_LINE),
        (STORED / "3/audio-export", 2, "there is no sound here"),
    ],
)
def test_a_line_that_a_model_cannot_score_has_a_reason_and_no_mood(paused, model, row, reason):
    (found,) = jaxmer.predict(jaxmer.Song(lyrics=LRC, **paused), model=model, transcribe=False)
    lines = found["timeline"]
    assert [line["reason"] for line in lines] == [reason if n == row else None for n in range(4)]
    assert [line["mood"] is None for line in lines] == [n == row for n in range(4)]


def test_chords_alone_give_no_mood():
    (found,) = jaxmer.predict(jaxmer.Song(sheet="[Am] [Dm] [E7]"))
    (line,) = found["timeline"]
    assert (line["mood"], line["reason"]) == (None, "chords alone say nothing of arousal")


def test_curves_stop_at_what_was_not_scored_and_the_page_says_why(record, tmp_path):
    page = timeline.page(record, tmp_path / "a.html", embed=False)

    def spans(style):
        """The seconds that each curve of the valence covers, of the 20 that 900 units show."""
        curves = re.findall(f'class="{style}" points="(.*?)"', page.partition("<b>Arousal")[0])
        ends = [re.findall(r"([\d.]+),", curve) for curve in curves]
        return [(float(x[0]) / 45, float(x[-1]) / 45) for x in ends]

    assert spans("all") == [(3, 8), (11, 16)]
    assert spans("words") == [(3, 6), (11, 16)]
    assert spans("sound") == [(3, 8), (13, 16)]
    assert page.count("Not scored: a gap with no line") == 3
    assert f"Scored in part: {moods.FOREIGN_LINE}" in page


def test_chords_are_shown_as_written_or_as_recognised_and_tags_by_their_rank(record, tmp_path):
    tagged = record | {"song": record["song"] | {"tags": {"calm": 0.2, "<party>": 0.8}}}
    lines = [line | {"written_chords": []} for line in record["timeline"]]
    heard = record | {"heard": ["chords"], "timeline": lines}
    for show in (timeline.text, lambda x: timeline.page(x, tmp_path / "a.html", embed=False)):
        assert "Bbmaj7 F/A" in show(tagged)
        assert "Recognised chords" not in show(tagged)
        assert "Recognised chords" in show(heard)
        assert re.search(r"(&lt;|: <)party.*80%.*calm.*20%", show(tagged), re.DOTALL)
