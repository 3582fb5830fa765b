"""Which files make a song, in music folders as people keep them."""

import dataclasses
import json
import logging
import shutil
from pathlib import Path

import pytest
from mutagen import id3

from jaxmer.datasets import songs as song_loader
from jaxmer.errors import FileError
from jaxmer.readers import discovery, files
from jaxmer.readers.audio import tags
from jaxmer.readers.lyrics import lyric_files
from tests import TESTS, sounds

LIBRARY = TESTS / "music_folders"
EXPECTED = json.loads((LIBRARY / "expected.json").read_text("utf-8"))
WORDS = "Lamps along the wall\nCarry me home\n"


def check(expected, song):
    """Holds a song, in the form of `predict --json`, to its entry in `expected.json`.

    `lines` are the rows that have words, and `seconds` is where the timeline ends. With
    `or_no_lines` the words may be left out with a warning, and with `any_lines` any words will do.
    `warning` is a part of one of the song's warnings; without it there are none.
    """
    lines = [[row["start"], row["text"]] for row in song["timeline"] if row["text"]]
    if expected.get("or_no_lines") and not lines:
        assert song["warnings"]
        return
    assert expected.get("any_lines") or lines == expected.get("lines", [])
    if "seconds" in expected:
        assert song["timeline"][-1]["end"] == pytest.approx(expected["seconds"], abs=0.2)
    for field in expected.keys() & song.keys() & {"title", "artist", "used"}:
        assert song[field] == expected[field]
    if "warning" in expected:
        assert any(expected["warning"] in warning for warning in song["warnings"])
    else:
        assert not song["warnings"]


def songs_of(name):
    return EXPECTED[name].get("songs", [EXPECTED[name]])


@pytest.mark.parametrize("name", EXPECTED)
def test_each_folder_gives_its_songs(name):
    read = [
        piece for entry in discovery.find([LIBRARY / name]) for piece in song_loader.load(entry)
    ]
    for expected, piece in zip(songs_of(name), read, strict=True):
        timeline = [dataclasses.asdict(line) for line in piece.lines]
        check(expected, vars(piece) | {"timeline": timeline})


@pytest.mark.slow
def test_each_folder_is_scored(cli):
    status, out, _ = cli(
        "predict", *(LIBRARY / name for name in EXPECTED), "--json", "--notranscribe"
    )
    assert status == 0
    wanted = [song for name in EXPECTED for song in songs_of(name)]
    for expected, song in zip(wanted, map(json.loads, out.splitlines()), strict=True):
        assert song["status"] == "ok"
        assert "used" in song
        check(expected, song)


def found(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(WORDS)
    return [
        [str(file.relative_to(root)) for file in entry.files] for entry in discovery.find([root])
    ]


@pytest.mark.parametrize(
    "songs",
    [
        [["Hello.lrc"], ["hello.lrc"]],
        [["Hello.lrc", "Hello.mp3"], ["hello.lrc", "hello.mp3"]],
        [["A.LRC", "a.cho", "a.mp3"]],
        [["cafe\u0301.mp3", "caf\u00e9.lrc"]],
        [["a.m4a", "a.de-orig.vtt", "a.en-US.vtt", "a.ar.vtt"]],
        [["a.b.webm", "a.b.eng.sdh.srt", "a.b.webm.lrc", "a.b_fr.ass"]],
        [["a.en.vtt", "a.de.vtt"]],
        [["Mr.Big.lrc"], ["Mr.Sun.lrc"], ["love.mp3"], ["love_me.lrc"]],
        [["a.live.lrc"], ["a.mp3"], ["a.rmx.lrc", "a.rmx.mp3"]],
        [["...and then.lrc"], [".5 Hello.mp3"], ["...And More/a.onsong"], [".38 Special/a.txt"]],
        [["Hello"], ["License to Dream.txt"], ["Readme.mp3", "Readme.txt"]],
    ],
)
def test_files_are_grouped_by_song(tmp_path, songs):
    assert found(tmp_path, [name for song in songs for name in song]) == songs


def test_all_that_is_passed_over_is_counted(tmp_path, caplog):
    names = (
        "._a.mp3 .DS_Store .git/a.txt @eaDir/a.mp3 a.jpg b.JPG a.info.json README.txt COPYING a.mp3"
    )
    with caplog.at_level(logging.INFO, "jaxmer"):
        assert found(tmp_path, names.split()) == [["a.mp3"]]
    (message,) = caplog.messages
    assert message.endswith(
        "passed over 9: 4 hidden, 2 .jpg, 2 with no song in it (such as COPYING), 1 .json."
    )


@pytest.mark.parametrize(
    "text",
    [
        "Exact Audio Copy V1.6\n\nEAC extraction logfile\n\nNobody / Harbour\n\nUsed drive  : ACME\nRead mode : Secure\n",
        "Nobody - Harbour (2001)\n\n01. Lamps\n02. Every Boat\n03. Home\n04. Tide\n",
        "1. Lamps Along the Harbour Wall\n2. Every Boat\n3. Home\n",
        "Lamps 3:45\nEvery Boat 4:01\nHome (2:58)\n",
        "Artist: Nobody\nAlbum: Harbour\nYear: 2001\nGenre: Folk\n",
        "Permission is hereby granted to copy these files.\nThey come with no warranty of any kind.\n",
        "Nobody\nLive at the Harbour\n\nLineage: tape > WAV > FLAC\nDo not distribute as mp3\n",
        "0cc175b9c0f1b6a831c399e269772661 *01.flac\n92eb5ffee6ae2fec3ad71c777531578f *02.flac\n",
        "Get more at www.music.example\n",
    ],
)
def test_paperwork_is_known_by_its_content(tmp_path, text):
    (tmp_path / "a.txt").write_text(text, "utf-16")
    assert found(tmp_path, ["a.flac", "b.txt"]) == [["a.flac"], ["b.txt"]]


@pytest.mark.parametrize(
    "text",
    [
        f"{WORDS}\nCopyright 2001 Lee Music. All rights reserved\nhttps://www.lyrics.example\n",
        "1. Lamps along the harbour wall\n2. Every boat has gone to sleep\n3. Carry me home\n",
        "Ann: lamps along the wall\nBo: carry me home\n" * 3,
        "1. Lamps along the wall\nEvery boat asleep\n2. Carry me home\nThe long way\n3. Tide\nOut\n",
        "Title: A\nArtist: B\nKey: G\nTempo: 90\nTime: 4/4\n\n[G]Lamps along\n[D]the wall\n",
        "I drive all night down the track\nWith the stereo on and no license to dream\n",
    ],
)
def test_a_song_with_some_paperwork_is_a_song(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    assert found(tmp_path, []) == [["a.txt"]]


def test_notes_are_no_song_in_an_album_but_may_be_one_elsewhere(tmp_path):
    names = ["album/01.mp3", "album/Notes.txt", "lyrics/Notes.txt"]
    assert found(tmp_path, names) == [["album/01.mp3"], ["lyrics/Notes.txt"]]


def test_every_sheet_of_the_songbook_is_found():
    folder = Path(files.__file__).parents[1] / "datasets/songbook/sheets"
    assert [entry.files for entry in discovery.find([folder])] == [
        (f,) for f in sorted(folder.iterdir())
    ]


def test_a_link_gives_no_song_twice(tmp_path):
    (tmp_path / "b").symlink_to(tmp_path / "a")
    (tmp_path / "c").symlink_to(tmp_path)
    assert found(tmp_path, ["a/x.lrc"]) == [["a/x.lrc"]]


def test_naming_audio_alone_tells_of_the_lyrics_beside_it(tmp_path):
    found(tmp_path, ["a.mp3", "a.en.vtt", "b.lrc"])
    (alone,) = discovery.find([tmp_path / "a.mp3"])
    (both,) = discovery.find([tmp_path / "a.en.vtt", tmp_path / "a.mp3"])
    assert [warning.split()[0] for warning in alone.warnings] == [str(tmp_path / "a.en.vtt")]
    assert (len(alone.files), len(both.files), both.warnings) == (1, 2, ())
    assert alone.id == both.id == str(tmp_path / "a")


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.lrc", "[00:00.00]纯音乐，请欣赏"), ("a.txt", ""), ("a.json", '{"bpm": 90}')],
)
def test_a_file_with_no_words_does_not_cost_a_recording_its_score(tmp_path, name, text):
    sounds.write(tmp_path / "a.wav", sounds.tone(440))
    (tmp_path / name).write_text(text)
    (piece,) = song_loader.load(*discovery.find([tmp_path]))
    assert (piece.seconds, [line.text for line in piece.lines]) == (0.6, [""])
    assert name in piece.warnings[0]


def test_a_manifest_may_have_one_title_by_two_artists(tmp_path):
    rows = "Title,Artists,Album,Audio\nHome,Ann,Tide,a.mp3\nHome,Bo,,b.mp3\nHome,Bo,,c.mp3\n"
    (tmp_path / "m.csv").write_text(rows)
    first, second, again = discovery.find([tmp_path / "m.csv"])
    assert [(x.title, x.artist, x.album, x.files[0].name) for x in (first, second)] == [
        ("Home", "Ann", "Tide", "a.mp3"),
        ("Home", "Bo", "", "b.mp3"),
    ]
    assert "m.csv:4: id occurs twice" in str(again)


BROKEN = {
    "a.lrc": (bytes(range(256)), "binary file"),
    "a.txt": ("Я жду тебя у причала".encode("cp1251"), "unsupported text encoding"),
    "a.srt": (b"1\n00:00:01,000 --> soon\nla\n\n2\n00:00:04,000 --> 00:00:05,000\nlo\n", "a.srt:2"),
    "a.cho": (b"[G]la [D]lo\n{new_song}\n[C]li [F]lu\n", "several songs"),
    "a.json": (b'[{"text": ' + b"[" * 100_000, "invalid JSON"),
    "a.xlsx": (b"PK\x03\x04 and no more", "not a readable xlsx"),
    "a.csv": (b"text,start,end\nla,soon,3\n", "unreadable start"),
    "a.lyrics": (b"we sail\n" * 10_001, "too many lines"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_bad_text_costs_only_itself(tmp_path, name):
    sounds.write(tmp_path / "a.wav", sounds.tone(440))
    (tmp_path / name).write_bytes(BROKEN[name][0])
    (tmp_path / "a.text").write_text(WORDS)
    (piece,) = song_loader.load(*discovery.find([tmp_path]))
    assert (piece.seconds, [line.text for line in piece.lines]) == (0.6, WORDS.splitlines())
    (warning,) = piece.warnings
    assert name in warning
    assert BROKEN[name][1] in warning


def test_a_bad_recording_costs_only_itself(tmp_path):
    (tmp_path / "a.mp3").write_bytes(b"no sound")
    with pytest.raises(FileError, match=r"a\.mp3"):
        song_loader.load(*discovery.find([tmp_path]))
    (tmp_path / "a.txt").write_text(WORDS)
    (piece,) = song_loader.load(*discovery.find([tmp_path]))
    assert (piece.recording, [line.text for line in piece.lines]) == (None, WORDS.splitlines())
    assert [error.path for error in piece.unread] == [str(tmp_path / "a.mp3")]
    sounds.write(tmp_path / "a.wav", sounds.tone(440))
    (piece,) = song_loader.load(*discovery.find([tmp_path]))
    assert (piece.recording.name, len(piece.warnings)) == ("a.wav", 1)


def test_a_parser_that_crashes_costs_one_input(tmp_path, monkeypatch):
    sounds.write(tmp_path / "a.wav", sounds.tone(440))
    (tmp_path / "a.txt").write_text(WORDS)
    monkeypatch.setattr(lyric_files, "read_lines", lambda *_: [][0])
    monkeypatch.setattr(tags, "read_tags", lambda *_: 1 / 0)
    (piece,) = song_loader.load(*discovery.find([tmp_path]))
    assert (piece.seconds, [error.reason for error in piece.unread]) == (
        0.6,
        ["unreadable file"] * 2,
    )


def test_lyrics_in_a_tag_of_another_encoding_are_not_garbled(tmp_path):
    path = Path(shutil.copy(LIBRARY / "gbk-lyrics/song.mp3", tmp_path))
    frames = id3.ID3()
    frames.add(id3.USLT(encoding=0, text="我站在港口等你回来".encode("gbk").decode("latin-1")))
    frames.save(path)
    (piece,) = song_loader.load(*discovery.find([path]), decode=False)
    assert (piece.lines, piece.unread[0].reason) == ((), "unsupported text encoding")
