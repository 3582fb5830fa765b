"""Chord recognition."""

import json

import numpy as np
import pytest
import soxr

from jaxmer.features import chroma
from tests import sounds


@pytest.mark.parametrize("cents", [0, 35])
def test_chords_are_recognised_with_their_times(cents):
    rate = 16_000 * 2 ** (cents / 1_200)
    spans = chroma.recognise(soxr.resample(sounds.band("C Am F#m G7 Bb"), rate, chroma.RATE))
    assert [span.chord.symbol for span in spans] == ["C", "Am", "F#m", "G7", "Bb"]
    np.testing.assert_allclose(
        [span.start for span in spans], np.arange(5) * 32_000 / rate, atol=0.25
    )


@pytest.mark.parametrize("level", [0, 0.1])
@pytest.mark.parametrize("size", [1, 60_000])
def test_silence_and_noise_have_no_chords(level, size):
    assert chroma.recognise(np.random.default_rng(0).normal(0, level, size).astype("f")) == []


@pytest.mark.slow
@pytest.mark.parametrize("size", [100, 4_096, 70_001])
def test_the_spectrum_is_librosas(size):
    import librosa

    samples = np.random.default_rng(0).normal(0, 0.1, size).astype("f")
    padded = librosa.util.fix_length(samples, size=max(size, 4_096))
    expected = np.abs(librosa.stft(padded, n_fft=4_096, hop_length=1_024))[:682].T
    np.testing.assert_allclose(np.concatenate(list(chroma.spectra(samples))), expected, atol=1e-4)


@pytest.mark.slow
def test_the_path_is_librosas():
    import librosa

    likelihoods = np.random.default_rng(0).uniform(size=(49, 2_000)) ** 4
    expected = librosa.sequence.viterbi(likelihoods, librosa.sequence.transition_loop(49, 0.98))
    np.testing.assert_array_equal(chroma.viterbi(np.log(likelihoods), 0.98), expected)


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
