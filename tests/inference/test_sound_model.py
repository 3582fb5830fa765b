"""The audio model that ships: its descriptors, and its answers."""

import dataclasses
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
import scipy.signal
import soxr

from benchmarks.audio_model import COPIES
from jaxmer.errors import JaxmerError
from jaxmer.inference import sound_model
from jaxmer.models import musicnn, sound_network
from jaxmer.music import synthesiser
from jaxmer.music.songs import Segment, Song
from jaxmer.readers import audio
from jaxmer.zoo import musicnn as published

RATE = musicnn.RATE
TIME = np.arange(6 * RATE) / RATE
NOISE = np.random.default_rng(0).standard_normal(len(TIME))


@pytest.fixture(scope="module")
def model():
    return sound_model.load()


def band(third, manner):
    rng = np.random.default_rng(0)
    bars = [
        synthesiser.play([n, n + third, n + 7], n, 3 * RATE // 2, manner, rng) for n in (0, 5, 7, 0)
    ]
    return np.float32(0.1 * np.concatenate(bars))


FAST = band(4, synthesiser.Manner(beats=4, rolloff=0.9, drums=0.6))
SLOW = band(3, synthesiser.Manner(beats=0.67, rolloff=2.5, drums=0))


def test_lines_are_scored_by_their_own_sound(model):
    samples = np.concatenate([FAST, np.zeros(12 * RATE), SLOW])
    spans = [(0, 3), (21, 24), (11, 13), (None, None), (90, 99), *[(1, None)] * 20]
    lines = [Segment("", *span) for span in spans]
    waveform = audio.Waveform(Song(audio=samples, rate=RATE))
    piece = Song("song", tuple(lines), waveform=waveform)
    mood, mute = model.score([piece, dataclasses.replace(piece, waveform=None)])
    arousal = mood.valence_arousal[:, 1]
    assert arousal[1] > arousal[0] > arousal[2]
    assert arousal[1] - arousal[2] > 0.2
    assert np.isnan(mood.quadrants[3:6]).all()
    np.testing.assert_allclose(arousal[6:], arousal[1], atol=0.02)
    np.testing.assert_allclose(mood.quadrants[:3].sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(mood.embedding[:3], axis=1), 1, atol=1e-5)
    assert not mute.answered
    assert not mute.reason


@pytest.mark.parametrize(
    ("samples", "reason"),
    [
        (NOISE, "like noise"),
        (scipy.signal.lfilter([1], [1, -0.98], NOISE), "like noise"),
        (np.sin(2 * np.pi * 440 * TIME), "like a plain tone"),
        (scipy.signal.chirp(TIME, 50, 6, 7_000, "logarithmic"), "like a plain tone"),
        (0 * TIME, "silent"),
        (TIME[:0], "silent"),
        (np.pad(FAST[: RATE // 2], RATE), "under 1 s"),
    ],
    ids=["white", "brown", "sine", "sweep", "silence", "empty", "blip"],
)
def test_what_is_not_music_gets_a_reason(model, samples, reason):
    (mood,) = model.predict([samples], RATE)
    assert not mood.answered
    assert reason in mood.reason


@pytest.mark.parametrize(
    ("clip", "rate"), [(np.zeros((9, 2)), RATE), ([0.1, np.nan], RATE), (FAST, 0)]
)
def test_a_bad_clip_is_refused(model, clip, rate):
    with pytest.raises(JaxmerError):
        model.predict([clip], rate)


@pytest.mark.slow
def test_speech_gets_a_reason(model, tmp_path):
    if not shutil.which("espeak-ng"):
        pytest.skip("needs espeak-ng")
    text = "The committee met on Tuesday, and nobody could say why the cost of repairs had doubled."
    subprocess.run(
        ["espeak-ng", "-v", "en-gb-scotland+m5", "-w", tmp_path / "a.wav", text], check=True
    )
    (mood,) = model.predict([audio.open_sound(tmp_path / "a.wav").mono(RATE)], RATE)
    assert "like speech" in mood.reason


@pytest.mark.slow
def test_copies_of_real_songs_score_alike(model, corpus):
    """The model never learned from these songs. Scores deviate by 0.25 across songs."""
    for path in sorted(corpus("jamendo").glob("*.opus"))[:2]:
        song = audio.open_sound(path).mono(RATE)[40 * RATE : 55 * RATE]
        titles = ("Silence around it", "30 dB quieter, in 16 bits", "MP3 at 64 kbit/s")
        moods = model.predict([song, *(COPIES[t](song) for t in titles)], RATE)
        moods += model.predict([soxr.resample(song, RATE, 44_100)], 44_100)
        values = np.array([mood.valence_arousal[0] for mood in moods])
        assert np.abs(values - values[0]).max() < 0.25 / 4


@pytest.mark.slow
def test_apply_gives_what_predict_does(model):
    inputs = np.concatenate([model.encode(clip, RATE) for clip in (FAST, SLOW)])
    found = jax.jit(model.apply)(model.variables, inputs)
    expected = [mood.quadrants[0] for mood in model.predict([FAST, SLOW], RATE)]
    np.testing.assert_allclose(found.quadrants, expected, atol=1e-3)


@pytest.mark.slow
def test_it_was_trained_on_the_features_that_it_computes(model, corpus):
    corpus("musicnn")
    encode = published.frozen_features(list(musicnn.FILTERS), described=True)
    _, trained = encode("fast", FAST.copy, musicnn.PATCH_SECONDS)
    parts = jax.jit(sound_network.features)(model.variables, model.encode(FAST, RATE)[0])
    np.testing.assert_allclose(np.concatenate(parts, 1), trained, atol=2e-3, rtol=1e-3)


@pytest.mark.slow
def test_predicting_imports_no_librosa():
    program = "import sys, jaxmer.inference.sound_model; sys.exit('librosa' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.slow
def test_harmony_tells_major_from_minor_in_any_key_and_tuning():
    def triad(root, third):
        hertz = 440 * 2 ** ((root + np.array([0, third, 7]) - 69) / 12)
        return 0.1 * np.sin(2 * np.pi * np.outer(TIME[: musicnn.PATCH_SAMPLES], hertz)).sum(1)

    found = jax.jit(sound_network.harmony)(
        np.array([triad(root, third) for third in (4, 3) for root in (60, 65, 68.4)])
    )
    major, minor = np.split(np.asarray(found), 2)
    assert (major[:, 0] > major[:, 1] + 0.1).all()
    assert (minor[:, 1] > minor[:, 0] + 0.1).all()
    assert np.ptp(major, axis=0).max() < 0.2


@pytest.mark.slow
def test_pulse_peaks_at_the_beat():
    drum = (NOISE * np.exp(-40 * (TIME % 0.56)))[None, : musicnn.PATCH_SAMPLES]
    by_period = np.reshape(jax.jit(sound_network.pulse)(drum), (10, 4))
    assert (by_period.argmax(0) == 5).all()  # 0.56 s is 35 frames, in the range from 31 to 40.
