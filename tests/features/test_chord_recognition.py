"""Chord recognition, against what crema itself gave: see crema_original/record.py."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

import jaxmer
from jaxmer.features import chord_recognition
from jaxmer.features.chord_recognition import RATE, recognise
from jaxmer.models import crema
from jaxmer.music import chords
from tests import STORED, sounds
from tests.conftest import read_csv

ORIGINAL = Path(__file__).with_name("crema_original")


@pytest.fixture
def original():
    with np.load(ORIGINAL / "outputs.npz") as outputs:
        return {"clip": soundfile.read(ORIGINAL / "clip.flac", dtype="float32")[0], **outputs}


def band(symbols, cents=0):
    return soxr.resample(sounds.band(symbols), 16_000 * 2 ** (cents / 1_200), RATE)


def test_the_input_is_the_originals(original):
    errors = abs(crema.harmonic_decibels(crema.cqt(original["clip"]))[::4] - original["inputs"])
    assert errors.mean() < 0.03
    assert errors[original["inputs"] > -40].max() < 0.25


def test_the_probabilities_and_chords_are_the_originals(original):
    assert tuple(original["labels"]) == crema.LABELS
    found = np.exp(chord_recognition.log_probabilities(original["clip"]))
    np.testing.assert_allclose(found, original["probabilities"], atol=0.005)
    spans = zip(original["starts"].round(2), map(chords.cast, original["chords"]), strict=True)
    expected = [(start, chord) for start, chord in spans if chord]
    assert [(span.start, span.chord) for span in recognise(original["clip"])] == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("window", "agreement", "error"), [(2_048, 0.99, 0.003), (512, 0.97, 0.02)]
)
def test_a_long_recording_is_read_as_the_original_reads_it_whole(
    original, monkeypatch, window, agreement, error
):
    monkeypatch.setattr(chord_recognition, "_WINDOWS", (window,))
    monkeypatch.setattr(chord_recognition, "_CONTEXT", 64)
    found = np.exp(chord_recognition.log_probabilities(np.tile(original["clip"], 12)))
    assert (found.argmax(1) == original["repeated_best"]).mean() > agreement
    assert np.median(abs(found.max(1) - original["repeated_probability"])) < error


@pytest.mark.slow
def test_memory_is_a_small_multiple_of_the_samples():
    samples = np.tile(band("C Am"), 120)
    recognise(samples)  # It compiles.
    tracemalloc.start()
    spans = recognise(samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [span.chord.symbol for span in spans] == ["C", "Am"] * 120
    assert peak < 3 * samples.nbytes


@pytest.mark.parametrize("cents", [-45, 0, 35])
def test_chords_are_recognised_with_their_times(cents):
    samples = band("C Am F#m G7 Bb", cents)
    assert chord_recognition.tuning(crema.cqt(samples)) == pytest.approx(cents, abs=4)
    spans = recognise(samples)
    assert [span.chord.symbol for span in spans] == ["C", "Am", "F#m", "G7", "Bb"]
    starts = np.arange(5) * len(samples) / 5 / RATE
    np.testing.assert_allclose([span.start for span in spans], starts, atol=0.25)


@pytest.mark.parametrize("level", [0, 0.1])
@pytest.mark.parametrize("size", [0, 1, 1_024, 5_000, 60_000])
def test_silence_and_noise_have_no_chords(level, size):
    assert recognise(np.random.default_rng(0).normal(0, level, size).astype("f")) == []


def test_half_a_second_is_enough():
    assert recognise(band("Am")[: RATE // 2]) == [(0, 0.5, chords.cast("Am"))]


def test_chords_that_cast_alike_are_joined_and_unknown_ones_left_out():
    labels = ["N", "A:min", "A:min7", "X", "C#:hdim7", "G:sus4", "G:7"]
    spans = chord_recognition.timed_chords(np.array(list(map(crema.LABELS.index, labels))), 0.7)
    assert [(span.start, span.end, span.chord.symbol) for span in spans] == [
        (0.09, 0.28, "Am"),
        (0.37, 0.46, "Dbdim"),
        (0.46, 0.56, "G"),
        (0.56, 0.7, "G7"),
    ]
    assert [label for label in crema.LABELS if not chords.cast(label)] == ["N", "X"]


@pytest.mark.slow
def test_the_path_is_librosas():
    import librosa

    likelihoods = np.random.default_rng(0).uniform(size=(49, 2_000)) ** 4
    expected = librosa.sequence.viterbi(likelihoods, librosa.sequence.transition_loop(49, 0.98))
    np.testing.assert_array_equal(chord_recognition.viterbi(np.log(likelihoods.T), 0.98), expected)


@pytest.mark.slow
def test_chords_are_recognised_only_where_they_are_used(tmp_path, cli, monkeypatch):
    song = sounds.write(tmp_path / "music/a.flac", sounds.band("Em C G D"))
    calls, quiet = [], "--notranscribe"
    monkeypatch.setattr(chord_recognition, "recognise", lambda x: calls.append(1) or recognise(x))

    def count(*args):
        calls.clear()
        assert cli(*args, quiet)[0] == 0
        return len(calls)

    assert count("predict", song) == count("predict", song.parent, "--chords") == 1
    assert count("predict", song.parent) == count("predict", song, "--nochords") == 0
    assert count("embed", song) == 0
    assert count("predict", song.parent, f"--model={STORED / '3/fusion-export'}") == 1
    for paths, wanted, heard in [(song, None, 1), (song.parent, None, 0), (song.parent, True, 1)]:
        (record,) = jaxmer.predict(paths, chords=wanted, transcribe=False)
        assert record["heard"] == ["chords"] * heard

    # A catalogue gains them once, when they are asked for, and then keeps them.
    catalogue = ["predict", song.parent, f"--out={tmp_path / 'out'}"]
    runs = [[], ["--chords"], ["--chords"], []]
    assert [count(*catalogue, *flags) for flags in runs] == [0, 1, 0, 0]
    assert read_csv(tmp_path / "out/lines.csv")[0]["chords"] == "E:min C:maj G:maj D:maj"


def test_read_shows_the_recognised_chords(tmp_path, cli):
    song = sounds.write(tmp_path / "a.mp3", sounds.band("Em C"))
    record = json.loads(cli("read", song, "--json", "--notranscribe")[1])
    assert (record["kind"], record["lines"]) == ("audio", [])
    assert [span["chord"] for span in record["chords"]] == ["E:min", "C:maj"]


def test_read_shows_a_recordings_tags(tmp_path, cli):
    tags = {"title": "Harbour", "artist": "Nobody", "lyrics": "Lamps along"}
    song = sounds.encode(tmp_path / "a.flac", sounds.band("C"), tags=tags)
    status, out, _ = cli("read", song, "--notranscribe")
    assert (status, out.split("\n")[0]) == (0, f"{song}: Harbour by Nobody")
    assert "Lamps along" in out
