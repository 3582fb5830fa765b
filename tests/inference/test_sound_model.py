"""The audio model that ships: its descriptors, and its answers."""

import dataclasses
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
import scipy.signal
import scipy.special
import soundfile
import soxr

import jaxmer
from benchmarks.audio_model import COPIES
from jaxmer import storage
from jaxmer.errors import JaxmerError
from jaxmer.inference import exports, sound_model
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


def recording(samples, spans=()):
    lines = tuple(Segment("", *span) for span in spans)
    return Song("song", lines, waveform=audio.Waveform(Song(audio=samples, rate=RATE)))


def test_the_quadrants_are_the_products_of_the_values_odds(model):
    points = np.asarray(model.variables[sound_network.SUPPORT][::10])
    found = jax.jit(sound_network.apply_heads)(model.variables, points)
    pleasant, lively = scipy.special.expit(4 * np.arctanh(found.valence_arousal)).T
    happy, angry = pleasant * lively, (1 - pleasant) * lively
    expected = [happy, angry, 1 - pleasant - angry, pleasant - happy]
    np.testing.assert_allclose(found.quadrants.T, expected, atol=1e-5)
    assert np.bincount(found.quadrants.argmax(1)).min() > 0.15 * len(points)
    assert abs(np.corrcoef(found.valence, found.arousal)[0, 1]) < 0.3
    assert np.corrcoef(found.ratings.T)[0, 1] > 0.6


def test_tags_tell_fast_music_from_slow(model):
    fast, slow = (mood.tags for mood in model.score([recording(FAST), recording(SLOW)]))
    asked = "calm happy sad energetic tense dreamy romantic playful gloomy party chill".split()
    assert len(fast) >= 25
    assert fast.keys() >= set(asked)
    assert all(fast[tag] > slow[tag] for tag in ("energetic", "party"))
    assert all(fast[tag] < slow[tag] for tag in ("calm", "sad"))


@pytest.mark.slow
def test_words_move_the_tags():
    def tags(lyrics):
        song = jaxmer.Song(audio=FAST, rate=RATE, lyrics=lyrics)
        (record,) = jaxmer.predict(song, transcribe=False)
        return record["song"]["tags"]

    (own,) = sound_model.load().score([recording(FAST)])
    alone, glad = tags(None), tags("We are so happy, and I love this sunny day")
    grim = tags("I cry alone in sorrow and in pain")
    assert alone == pytest.approx(own.tags, abs=1e-3)
    assert glad["happy"] > grim["happy"] + 0.1
    assert grim["gloomy"] > max(glad["gloomy"], alone["gloomy"])


def test_a_long_recording_is_sampled_and_each_line_still_hears_itself(model, monkeypatch):
    """Three seconds of fast music lie between two of the patches that stand for the song."""
    samples, heard, project = np.tile(SLOW, 25), [], musicnn.map_patches
    samples[9 * RATE : 12 * RATE] = FAST[: 3 * RATE]
    monkeypatch.setattr(
        musicnn, "map_patches", lambda f, patches: heard.append(len(patches)) or project(f, patches)
    )
    song = recording(samples, [(9, 12), (30, 38)])
    (bare,) = model.score([dataclasses.replace(song, lines=())])
    (lined,) = model.score([song])
    assert heard == [17, 1]
    np.testing.assert_allclose(lined.valence_arousal[0], bare.valence_arousal[0], atol=1e-6)
    (fast,) = model.predict([FAST], RATE)
    assert lined.valence_arousal[1, 1] == pytest.approx(fast["arousal"], abs=0.15)
    assert lined.valence_arousal[1, 1] > lined.valence_arousal[2, 1] + 0.2


def test_a_copy_that_ends_sooner_is_sampled_at_the_same_places():
    samples = np.tile(FAST, 30)
    whole, short = (musicnn.cut(each, stride=3) for each in (samples, samples[: -4 * RATE]))
    places = [each.starts[each.sampled][:19] for each in (whole, short)]
    np.testing.assert_array_equal(*places)
    assert set(np.diff(places[0])) == {3 * musicnn.PATCH_SAMPLES}
    assert musicnn.cut(samples[: 90 * RATE], stride=3).sampled.all()
    sparse = np.zeros(60 * musicnn.PATCH_SAMPLES, np.float32)
    sparse[:RATE] = sparse[-RATE:] = FAST[:RATE]
    assert musicnn.cut(sparse, stride=3).sampled.tolist() == [True, True]


@pytest.mark.slow
def test_an_export_of_format_3_has_two_networks_and_no_tags(model, tmp_path):
    """Its heads are constants here, but for MTT's say in whether the sound is music."""

    def layer(inputs, bias):
        return {"kernel": np.zeros((inputs, len(bias)), "f4"), "bias": np.float32(bias)}

    shares = np.array([0.1, 0.2, 0.3, 0.4])
    second = jax.jit(musicnn.Musicnn("MTT").init)(
        jax.random.key(0), FAST[None, : musicnn.PATCH_SAMPLES]
    )
    second["params"]["back_end"]["hidden_norm"]["bias"] = np.full(200, 50, "f4")
    variables = {
        "MSD": model.variables["MSD"],
        "MTT": second,
        "gate": layer(1_820, [-9, 0, 0, 0]),
        "projection": layer(1_820, [1, 0]),
        "anchors": np.zeros((3, 2), "f4"),
        "quadrants": layer(3, np.log(shares)),
        "ratings": layer(3, [0.4, -0.2]),
        "clusters": layer(3, [0] * 5),
        "position": layer(6, [0, 0]),
    }
    variables["gate"]["kernel"][1_530:1_730, 0] = 0.01
    variables["position"]["kernel"][:3] = (0.5, 0), (0, 0.5), (1, 1)
    exports.write_weights(tmp_path, variables)
    record = {"kind": "export", "format": 3, "model": "sound", "width": 13, "least_music": 0.3}
    storage.write_json(tmp_path / "model.json", record)

    (mood,) = sound_model.load(tmp_path).score([recording(FAST)])
    np.testing.assert_allclose(mood.quadrants[0], shares, atol=1e-6)
    np.testing.assert_allclose(mood.valence_arousal[0], [0.3, 0], atol=1e-6)
    assert mood.embedding.shape == (1, 13)
    assert not mood.tags


def test_lines_are_scored_by_their_own_sound(model):
    samples = np.concatenate([FAST, np.zeros(12 * RATE), SLOW])
    spans = [(0, 3), (21, 24), (11, 13), (None, None), (90, 99), *[(1, None)] * 20]
    piece = recording(samples, spans)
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
        (np.pad(FAST[: RATE // 2], RATE), "under 1 s"),
    ],
    ids=["white", "brown", "sine", "sweep", "silence", "blip"],
)
def test_what_is_not_music_gets_a_reason(model, samples, reason):
    (mood,) = model.score([recording(samples)])
    assert not mood.answered
    assert reason in mood.reason
    assert np.isnan(list(model.predict(samples)[0].values())).all()


def test_predict_takes_any_clip_and_gives_what_a_song_gets(model, tmp_path):
    (mood,) = model.score([recording(FAST)])
    soundfile.write(tmp_path / "a.wav", FAST, RATE, "FLOAT")
    stereo = np.stack([FAST, FAST])
    for row in model.predict([FAST, stereo, np.int32(stereo.T * 2**31), tmp_path / "a.wav"]):
        expected = *mood.valence_arousal[0], mood.quadrants[0, 2], mood.tags["sad"]
        found = [row[name] for name in ("valence", "arousal", "sad", "tag_sad")]
        assert found == pytest.approx(expected, abs=1e-3)
    own = model.predict_over_time(stereo, RATE, 2)
    np.testing.assert_equal(own, jaxmer.predict_over_time(stereo, RATE, 2, model="audio"))


@pytest.mark.parametrize(("clip", "rate"), [(TIME[:0], RATE), ([0.1, np.nan], RATE), (FAST, 0)])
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
    (mood,) = model.score([recording(audio.open_sound(tmp_path / "a.wav").mono(RATE))])
    assert "like speech" in mood.reason


@pytest.mark.slow
def test_copies_of_real_songs_score_alike(model, corpus):
    """The model never learned from these songs. Scores deviate by 0.35 across songs."""
    for path in sorted(corpus("jamendo").glob("*.opus"))[:2]:
        song = audio.open_sound(path).mono(RATE)[40 * RATE : 55 * RATE]
        titles = ("Silence around it", "30 dB quieter, in 16 bits", "MP3 at 64 kbit/s")
        moods = model.predict([song, *(COPIES[t](song) for t in titles)], RATE)
        moods += model.predict([soxr.resample(song, RATE, 44_100)], 44_100)
        values = np.array([(row["valence"], row["arousal"]) for row in moods])
        assert np.abs(values - values[0]).max() < 0.35 / 4


@pytest.mark.slow
def test_apply_gives_what_predict_does(model):
    inputs = np.concatenate([model.encode(clip, RATE) for clip in (FAST, SLOW)])
    found = jax.jit(model.apply)(model.variables, inputs)
    expected = model.predict([FAST, SLOW], RATE).quadrants
    np.testing.assert_allclose(found.quadrants, expected, atol=1e-3)


@pytest.mark.slow
def test_it_was_trained_on_the_features_that_it_computes(model, corpus):
    corpus("musicnn")
    encode = published.frozen_features(["MSD"], described=True)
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
