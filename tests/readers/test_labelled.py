"""Labels reach songs in the same ways, whichever inputs a run takes."""

import pytest

from jaxmer.errors import FileError
from jaxmer.readers import labelled
from jaxmer.readers.tables.labels import Wanted

INPUTS = pytest.mark.parametrize("only", ["lyrics", "audio", ""])


def library(root, only, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        suffix = "mp3" if only == "audio" else "lrc"  # No recording is opened.
        (root / f"{name}.{suffix}").write_text("[00:01.00]Carry me home")
    return root


def read(root, rows, only):
    table = root.parent / "labels.csv"
    table.write_text(rows)
    return list(labelled.read(root, table, Wanted(), only))


@INPUTS
def test_folders_give_a_label_and_a_split(tmp_path, only):
    root = library(tmp_path, only, "Happy/a", "sad/Dev/b", "test/sad/c")
    songs = labelled.read(root, None, Wanted(), only)
    assert [(song.id, song.lines[0].label, song.split) for song in songs] == [
        ("Happy/a", "happy", ""),
        ("sad/Dev/b", "sad", "validation"),
        ("test/sad/c", "sad", "test"),
    ]


@INPUTS
def test_a_row_names_a_file_by_its_number_name_or_path(tmp_path, only):
    root = library(tmp_path / "songs", only, "007", "x/Home", "x/intro", "y/intro")
    rows = "id,label\n7,a\nHOME,b\nx\\intro,c\n./y/intro,d\ngone,e"
    *songs, error = read(root, rows, only)
    assert [song.lines[0].label for song in songs] == list("abcd")
    assert (error.path[-12:], error.reason) == (
        "labels.csv:6",
        f"no {only or 'song'} for this label",
    )


@pytest.mark.parametrize("only", ["audio", ""])
def test_a_row_that_names_two_songs_labels_neither(tmp_path, only):
    root = library(tmp_path / "songs", only, "x/intro", "y/intro")
    *songs, error = read(root, "id,label\nintro,a", only)
    assert error.reason == "several songs have this name"
    assert not any(song.lines[0].label for song in songs)


@pytest.mark.parametrize("only", ["lyrics", ""])
def test_two_rows_for_one_song_are_refused(tmp_path, only):
    root = library(tmp_path / "songs", only, "intro")
    with pytest.raises(FileError, match=r"labels\.csv:3: id occurs twice"):
        read(root, "id,artist,label\nintro,Ann,a\nintro,Bo,b", only)


def test_namesakes_go_by_their_artists(tmp_path):
    (root := tmp_path / "songs").mkdir()
    for name, artist in {"07": "Bo", "08": "Cy", "Intro": "Ann"}.items():
        (root / f"{name}.lrc").write_text(f"[ti:Intro]\n[ar:{artist}]\n[00:01.00]Carry me home")
    songs = read(root, "title,artist,label\nIntro,Ann,a\nIntro,Bo,b", "lyrics")
    assert [(song.artist, song.lines[0].label) for song in songs] == [
        ("Bo", "b"),
        ("Cy", ""),
        ("Ann", "a"),
    ]
