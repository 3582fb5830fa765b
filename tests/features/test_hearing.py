import json
import subprocess
import sys
import types

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest
import soxr

from jaxmer.features import chroma, transcription
from jaxmer.features.whisper import Window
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


def test_read_shows_the_chords_heard(tmp_path, cli):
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


SUNG = (0, 4, "the lamps along the harbour wall", -0.4)


@pytest.mark.parametrize(
    ("window", "texts"),
    [
        (
            Window("en", 0.9, 0.2, [(0, 1, "[Music]", -3), (1, 4, f"♪ {SUNG[2]} ♪", -0.4)]),
            [SUNG[2]],
        ),
        (Window("ja", 0.9, 0.2, [(0, 4, "港の灯がゆれる", -0.4)]), ["港の灯がゆれる"]),
        (Window("en", 0.9, 0.2, [(0, 4, "Thank you.", -0.4)] * 5), []),
        (Window("en", 0.9, 0.2, [(*SUNG[:3], -2.1), SUNG, SUNG]), []),
        (Window("jw", 0.3, 0.2, [SUNG]), []),
        (Window("en", 0.9, 0.8, [(*SUNG[:3], -1.2)]), []),
    ],
)
def test_only_singing_is_believed(window, texts):
    assert [text for *_, text in transcription.sung_lines(window)] == texts


@pytest.mark.parametrize(
    ("language", "sure", "windows", "lines", "skipped"),
    [("fr", 0.9, 2, 0, "fr"), ("en", 0.9, 6, 6, ""), ("jw", 0.4, 6, 0, "")],
)
def test_a_song_in_an_unwanted_language_costs_two_windows(language, sure, windows, lines, skipped):
    encoded = []

    def transcribe(batch, songs, languages):
        return [Window(language, sure, 0.1, [SUNG] if language in languages else []) for _ in batch]

    transcriber = transcription.Transcriber(languages=("en",))
    vars(transcriber)["_whisper"] = types.SimpleNamespace(
        encode=lambda samples: encoded.append(samples) or "states", transcribe=transcribe
    )
    found = transcriber.transcribe(sounds.tone(440, 150.7))
    assert (len(encoded), len(found.lines), found.skipped_language) == (windows, lines, skipped)


@hypothesis.given(st.text("abc", max_size=6), st.text("abc", max_size=6))
def test_word_errors_are_the_edit_distance(a, b):
    from benchmarks.hearing import word_errors

    def distance(a, b):
        if not a or not b:
            return len(a + b)
        return min(
            distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0])
        )

    assert word_errors(list(a), list(b)) == distance(a, b)


@pytest.mark.slow
def test_whisper_hears_a_song_and_invents_nothing_for_an_instrumental(tmp_path, corpus):
    pytest.importorskip("transformers")
    from jaxmer.datasets import tokens
    from jaxmer.readers import audio
    from jaxmer.readers.tables import lyric_tables

    song = corpus("jamendo") / "Fantasma_-_Los_Rombos.opus"
    sounds.write(tmp_path / "a.wav", audio.open_sound(song).mono(16_000)[25 * 16_000 : 52 * 16_000])
    sounds.write(tmp_path / "b.wav", sounds.band("C G Am F C G"))
    command = [
        sys.executable,
        "-m",
        "jaxmer.main",
        "read",
        tmp_path,
        "--json",
        "--whisper=openai/whisper-base",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    if "did not supply" in done.stderr:
        pytest.skip("cannot download openai/whisper-base")
    sung, played = map(json.loads, done.stdout.splitlines())
    assert played["lines"] == []
    (truth,) = lyric_tables.read_lyric_table(song.with_suffix(".csv"), one_song=True)
    expected = {w for line in truth.lines if 25 < line.start < 50 for w in tokens.words(line.text)}
    assert (
        len(expected & set(tokens.words(" ".join(line["text"] for line in sung["lines"]))))
        > len(expected) / 3
    )
