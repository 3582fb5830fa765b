import json
import subprocess
import sys

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest
import sounds
import soxr

from jaxmer.features import chroma, transcription
from jaxmer.features.whisper import Window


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


def test_read_shows_the_chords_heard(tmp_path, cli):
    song = sounds.write(tmp_path / "a.mp3", sounds.band("Em C"))
    record = json.loads(cli("read", song, "--json", "--notranscribe")[1])
    assert (record["kind"], record["lines"]) == ("audio", [])
    assert [span["chord"] for span in record["chords"]] == ["E:min", "C:maj"]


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
    from jaxmer.readers import audio, lyric_tables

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
        "--whisper=openai/whisper-tiny",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    if "did not supply" in done.stderr:
        pytest.skip("cannot download openai/whisper-tiny")
    sung, played = map(json.loads, done.stdout.splitlines())
    assert played["lines"] == []
    (truth,) = lyric_tables.read_lyric_table(song.with_suffix(".csv"), one_song=True)
    expected = {w for line in truth.lines if 25 < line.start < 50 for w in tokens.words(line.text)}
    assert (
        len(expected & set(tokens.words(" ".join(line["text"] for line in sung["lines"]))))
        > len(expected) / 3
    )
