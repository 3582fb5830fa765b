"""A recording that a library has twice is listed once, and another take of it is not merged."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

import jaxmer
from jaxmer.inference import pools
from jaxmer.library import duplicates
from tests import catalogues, sounds


def performance(tune, take):
    """Eight seconds of a tune. Each take has its own slips of pitch and time."""
    notes = np.random.default_rng(tune).integers(-12, 12, (32, 3))
    rng, times, sound = np.random.default_rng(take), np.arange(12_000) / 16_000, np.zeros(140_000)
    for beat, chord in enumerate(notes):
        for hertz in 330 * 2 ** (rng.normal(chord, 0.05) / 12):
            start = 4_000 * beat + rng.integers(400)
            partials = sum(np.sin(2 * np.pi * n * hertz * times) / n for n in (1, 2, 3))
            sound[start : start + len(times)] += 0.08 * partials * np.exp(-6 * times)
    return sound.astype("f")


def names(songs):
    return sorted(Path(song["audio"]).name for song in songs)


def test_each_recording_is_listed_once_by_its_best_copy(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pools, "load", lambda option: catalogues.WordModel())
    Path("music").mkdir()
    song, tags = performance(0, 0), {"title": "Home", "artist": "Ann"}
    sounds.encode(Path("music/album.mp3"), song, tags=tags)
    sounds.encode(Path("music/best of.flac"), np.pad(0.3 * song, (20_123, 5_000)))
    sounds.encode(Path("music/phone.m4a"), song, tags={"title": "Track 1"})
    sounds.encode(Path("music/live.flac"), performance(0, 1), tags=tags)
    sounds.encode(Path("music/namesake.flac"), performance(1, 0), tags=tags)
    sounds.encode(Path("outside.mp3"), 0.5 * song)
    others = ["live.flac", "namesake.flac"]

    def update():
        for shard in "01":
            status, _, err = cli(
                "predict", "music", "--out=out", "--notranscribe", f"--shard={shard}/2"
            )
            assert not status, err

    update()
    for query in {"mood": "relaxed"}, {"mood": (0, 0)}, {"mood": (0, 0), "to": (1, 1)}:
        assert names(jaxmer.playlist("out", **query)) == ["best of.flac", *others]
    for seed in "music/album.mp3", "music/best of.flac", "outside.mp3":
        assert names(jaxmer.similar(seed, "out")) == others
    assert names(jaxmer.similar("music/live.flac", "out")) == ["best of.flac", *others[1:]]

    shutil.move("music/best of.flac", "music/moved.flac")
    shutil.copy("music/album.mp3", "music/again.mp3")
    Path("music/album.txt").write_text("I cry")
    update()
    assert names(jaxmer.playlist("out", mood=(0, 0))) == sorted(["moved.flac", *others])
    assert names(jaxmer.playlist("out", mood="sadness")) == ["album.mp3"]


@pytest.mark.parametrize("checksums", [False, True])
def test_songs_of_an_earlier_format_get_fingerprints_and_keep_their_scores(
    tmp_path, monkeypatch, cli, checksums
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pools, "load", lambda option: catalogues.WordModel())
    Path("music").mkdir()
    for name in "a.mp3", "b.flac":
        sounds.encode(Path("music", name), performance(0, 0))
    command = "predict", "music", "--out=out", "--notranscribe"
    cli(*command)
    with contextlib.closing(sqlite3.connect("out/catalogue.sqlite")) as db:
        db.executescript("UPDATE entries SET stamp = 'older'; DELETE FROM fingerprints")
        if checksums:  # As in format 2. Format 1 has nothing in their place.
            for column in "home", "chords", "unaligned":
                db.execute(f"ALTER TABLE entries DROP COLUMN {column}")
            db.executescript("ALTER TABLE songs DROP COLUMN start; DROP TABLE fingerprints")
            db.execute("PRAGMA user_version = 2")
    assert names(jaxmer.playlist("out", mood=(0, 0))) == ["a.mp3", "b.flac"]
    assert "This run scored 0 songs" in cli(*command, "--noalign")[1]
    assert names(jaxmer.playlist("out", mood=(0, 0))) == ["b.flac"]


@pytest.mark.parametrize(("count", "errors"), [(0, 0), (300, 0.1), (2_100, 0.05)])
def test_hashing_finds_the_groups_that_comparing_all_pairs_does(count, errors):
    rng = np.random.default_rng(0)
    sources = rng.integers(1 + count // 2, size=count)
    bits = (rng.random((count, 1024)) < 0.5)[sources] ^ (rng.random((count, 1024)) < errors * 0.8)
    seconds = rng.choice([200, 204, 300], count)
    packed = np.packbits(bits, 1)
    rows = np.array(
        [(0, b.tobytes(), s, 0) for b, s in zip(packed, seconds, strict=True)], duplicates.ROW
    )
    same = (sources[:, None] == sources) & (abs(seconds[:, None] - seconds) < 10)
    expected = connected_components(same)[1]
    np.testing.assert_array_equal(
        np.unique(duplicates.groups(rows), return_inverse=True)[1], expected
    )
