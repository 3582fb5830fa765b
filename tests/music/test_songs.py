"""The song record, and the names under which the manual has a corpus make it."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

import jaxmer
from jaxmer.music.lyrics import Lyrics, Passage
from jaxmer.music.songs import Segment, Song
from jaxmer.readers import discovery
from jaxmer.readers.spans import RatedSong, Span


def test_the_manuals_names_make_the_one_record():
    assert (jaxmer.Song, Lyrics, Passage) == (Song, Song, Segment)
    rated = RatedSong("a", (Span(1.0, 2.0, "joy"),), "Home", "Ann", "test", audio=Path("a.mp3"))
    line = Segment(start=1.0, end=2.0, label="joy")
    assert rated == Song("a", (line,), "Home", "Ann", split="test", audio=Path("a.mp3"))
    assert rated != dataclasses.replace(rated, audio=Path("b.mp3"))


def test_songs_with_other_samples_differ():
    one, other = (Song(audio=np.full(9, level), rate=8_000) for level in (0.1, 0.2))
    assert len({one, other, dataclasses.replace(one)}) == 2


def test_samples_are_checked_until_the_song_is_found():
    samples = np.ones(9)
    (found,) = discovery.find([Song(audio=samples, rate=8_000)])
    samples[0] = np.nan
    assert dataclasses.replace(found, title="Home").audio is samples
    with pytest.raises(jaxmer.JaxmerError, match="NaN"):
        list(discovery.find([Song("named", audio=samples, rate=8_000)]))


def test_a_song_that_was_read_can_be_loaded():
    from jaxmer.datasets import songs

    (sheet,) = jaxmer.read(Song(sheet="[G]Lamps a[D]long the [Em]wall"))
    (loaded,) = songs.load(*discovery.find([sheet]))
    assert [line.text for line in loaded.lines] == ["Lamps along the wall"]
    assert list(map(str, loaded.chords[0])) == ["G:maj", "D:maj", "E:min"]
