"""Lyrics transcription."""

import json
import subprocess
import sys
import types

import hypothesis
import hypothesis.strategies as st
import pytest

from jaxmer.features import transcription
from jaxmer.features.transcription import Window
from tests import sounds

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


def test_a_file_is_transcribed_once(tmp_path):
    paths = [sounds.write(tmp_path / f"{hertz}.wav", sounds.tone(hertz, 5)) for hertz in (311, 523)]
    for encode in (len, pytest.fail):
        transcriber = transcription.Transcriber("a stand-in")
        vars(transcriber)["_whisper"] = types.SimpleNamespace(
            encode=encode,
            transcribe=lambda batch, *_: [Window("en", 0.9, 0.1, [SUNG]) for _ in batch],
        )
        found = [
            [(s.start, s.end, s.text) for s in lines]
            for lines in transcriber.transcribe_files(paths)
        ]
        assert found == [[SUNG[:3]]] * 2


@hypothesis.given(st.text("abc", max_size=6), st.text("abc", max_size=6))
def test_word_errors_are_the_edit_distance(a, b):
    from benchmarks.recognition import word_errors

    def distance(a, b):
        if not a or not b:
            return len(a + b)
        return min(
            distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0])
        )

    assert word_errors(list(a), list(b)) == distance(a, b)


@pytest.mark.slow
def test_whisper_transcribes_a_song_and_invents_nothing_for_an_instrumental(tmp_path, corpus):
    pytest.importorskip("transformers")
    from jaxmer.datasets import tokens
    from jaxmer.readers import audio
    from jaxmer.readers.tables import label_tables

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
    (truth,) = label_tables.read_lyrics(song.with_suffix(".csv"), one_song=True)
    expected = {w for line in truth.lines if 25 < line.start < 50 for w in tokens.words(line.text)}
    assert (
        len(expected & set(tokens.words(" ".join(line["text"] for line in sung["lines"]))))
        > len(expected) / 3
    )
