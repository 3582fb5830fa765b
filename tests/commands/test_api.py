"""The Python API, as a notebook calls it."""

import numpy as np
import pandas as pd
import pytest

import jaxmer
from tests import CASES


@pytest.mark.parametrize("kind", [list, tuple, iter, np.array, pd.Series])
def test_any_sequence_of_paths_and_songs_is_taken(kind):
    path = CASES / "plain.lrc"
    file, memory = jaxmer.predict(kind([str(path), jaxmer.Song(lyrics=path.read_text())]))
    assert memory["timeline"] == file["timeline"]
    assert memory["song"] == file["song"]


def test_read_takes_a_song():
    (sheet,) = jaxmer.read(jaxmer.Song(sheet="[Am]Night on the [Dm]water"))
    assert (sheet.lines[0].text, sheet.lines[0].chords) == ("Night on the water", ("Am", "Dm"))


@pytest.mark.parametrize("function", [jaxmer.predict, jaxmer.embed, jaxmer.read])
@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("Lamps along the wall\nand boats asleep", r"Song\(lyrics=text\)"),
        ("lamps along the wall " * 50, r"Song\(lyrics=text\)"),
        ("I cry myself to sleep.", r"Song\(lyrics=text\)"),
        (np.zeros(16_000), r"Song\(audio=samples"),
        ([None], "not NoneType"),
        (b"song.mp3", "not bytes"),
        ("", "empty"),
        (pd.DataFrame({"path": ["a.mp3"]}), "one column"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_no_song_raises_our_error(function, given, message):
    with pytest.raises(jaxmer.JaxmerError, match=message):
        function(given)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxmer.load_model("smal"), "give small, large, open, audio"),
        (lambda: jaxmer.load_model(3), "not by int"),
        (lambda: jaxmer.load_model("x" * 300), "too long"),
        (lambda: jaxmer.load_model(CASES.parent / "stored/2/joint-export"), "load_vectors"),
        (lambda: jaxmer.compare([]), "at least one"),
    ],
)
def test_other_wrong_input_raises_our_error(call, message):
    with pytest.raises(jaxmer.JaxmerError, match=message):
        call()
