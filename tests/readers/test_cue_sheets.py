"""Albums in one file: cue sheets beside them and within them."""

import contextlib
import struct

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest
import soundfile

from jaxmer.datasets import songs as song_loader
from jaxmer.errors import FileError
from jaxmer.readers import audio, discovery, labelled
from jaxmer.readers.audio import cues, decoding, tags
from jaxmer.readers.tables.labels import Wanted
from tests import sounds

RATE = 16_000
ALBUM = np.concatenate([sounds.tone(hertz, 3) for hertz in (300, 500, 700)])
CUE = """REM GENRE Folk
PERFORMER "The Slipway Band"
TITLE "Tide Tables"
FILE "album.flac" WAVE
  TRACK 01 AUDIO
    TITLE "Ebb"
    INDEX 01 00:00:00
  TRACK 02 AUDIO
    TITLE "Marée "haute""
    PERFORMER "Ann Lee"
    INDEX 00 00:02:30
    INDEX 01 00:03:00
    INDEX 02 00:04:00
  TRACK 03 AUDIO
    INDEX 01 00:06:00
"""
TRACKS = [
    ("Ebb", "The Slipway Band", "Tide Tables", 3, 300),
    ('Marée "haute"', "Ann Lee", "Tide Tables", 3, 500),
    ("Track 03", "The Slipway Band", "Tide Tables", 3, 700),
]


def album(folder, cue=CUE, name="album.flac", sheet="album.cue", encoding="utf-8"):
    (folder / sheet).write_bytes(cue.encode(encoding))
    return sounds.write(folder / name, ALBUM)


def read(*paths):
    return [piece for entry in discovery.find(paths) for piece in song_loader.load(entry)]


def described(songs):
    """Each song's names, its length but for an encoder's padding, and the pitch of its first second."""
    pitches = (np.abs(np.fft.rfft(song.samples_at(RATE)[:RATE])).argmax() for song in songs)
    return [
        (s.title, s.artist, s.album, round(s.seconds, 1), p)
        for s, p in zip(songs, pitches, strict=True)
    ]


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"cue": CUE.replace("album.flac", "ALBUM.wav"), "sheet": "rip.CUE"},
        {"cue": CUE.replace("album.flac", r"C:\Rips\album.ape"), "sheet": "rip.cue"},
        {"cue": CUE.replace("album.flac", "CDImage.wav"), "sheet": "album.flac.cue"},
        {"cue": CUE.replace('"album.flac"', "album.flac").replace("TRACK", "track")},
        {"cue": CUE.replace("\n", "\r\n"), "encoding": "cp1252"},
        {"cue": CUE.replace("  ", "\t"), "encoding": "utf-8-sig"},
        {"cue": CUE.replace("TRACK 02", "TRACK 01"), "encoding": "utf-16"},
        {"cue": CUE + "  TRACK 04 MODE1/2352\n    INDEX 01 02:41:00\n"},
        {"cue": CUE + 'FILE "data.bin" BINARY\n  TRACK 04 MODE2/2352\n    INDEX 01 00:00:00\n'},
        {"name": "album.wav"},
    ],
)
def test_each_track_is_a_song(tmp_path, form):
    album(tmp_path, **form)
    sounds.write(tmp_path / "bonus.flac", sounds.tone(900, 1))
    songs = read(tmp_path)
    assert described(songs) == [*TRACKS, ("", "", "", 1, 900)]
    assert [song.id for song in songs[:3]] == [f"{tmp_path / 'album'} #0{n}" for n in "123"]
    assert not any(song.warnings for song in songs)


@pytest.mark.parametrize(
    ("encoding", "title"), [("cp1251", "Прилив"), ("gbk", "涨潮"), ("shift_jis", "満ち潮")]
)
def test_an_unknown_encoding_costs_only_the_names_that_it_hides(tmp_path, encoding, title):
    cue = CUE.replace('Marée "haute"', title).replace("album", title)
    album(tmp_path, cue, f"{title}.flac", encoding=encoding)
    songs = read(tmp_path)
    assert described(songs) == [TRACKS[0], ("Track 02", *TRACKS[1][1:]), TRACKS[2]]
    assert all("encoding" in song.warnings[0] for song in songs)


@pytest.mark.parametrize("names", [["album.cue"], ["album.flac"], ["album.cue", "album.flac"]])
def test_either_file_may_be_named(tmp_path, names):
    album(tmp_path)
    assert list(discovery.find([tmp_path / n for n in names])) == list(discovery.find([tmp_path]))


def test_a_named_sheet_with_no_recording_is_an_error(tmp_path):
    album(tmp_path).unlink()
    (error,) = discovery.find([tmp_path / "album.cue"])
    assert error.reason == "no recording"


def test_a_sheet_may_name_several_files(tmp_path):
    sides = CUE.replace("album", "a").replace("  TRACK 03", 'FILE "b.wav" WAVE\n  TRACK 03')
    (tmp_path / "both.cue").write_text(sides.replace("00:06:00", "00:00:00"), "utf-8")
    sounds.write(tmp_path / "a.flac", ALBUM[: 6 * RATE])
    sounds.write(tmp_path / "b.flac", ALBUM[6 * RATE :])
    assert described(read(tmp_path)) == [*TRACKS[:2], ("", *TRACKS[2][1:])]


@pytest.mark.parametrize("tagged", [False, True])
def test_one_file_a_track_is_not_cut_and_keeps_its_own_tags(tmp_path, tagged):
    """Exact Audio Copy puts a track's pregap at the end of the file before."""
    (tmp_path / "album.cue").write_text(
        'FILE "1.wav" WAVE\nTRACK 01 AUDIO\nTITLE Ebb\nINDEX 01 00:00:00\n'
        'TRACK 02 AUDIO\nTITLE Flood\nINDEX 00 00:08:00\nFILE "2.wav" WAVE\nINDEX 01 00:00:00\n'
    )
    for name in "12":
        sounds.encode(tmp_path / f"{name}.flac", ALBUM, tags={"title": name} if tagged else {})
    found = [(song.title, song.seconds, song.span) for song in read(tmp_path)]
    assert found == [(title, 9, None) for title in ("12" if tagged else ("Ebb", "Flood"))]


@pytest.mark.parametrize("suffix", ["flac", "opus", "mp3", "wv"])
def test_a_sheet_in_the_tags(tmp_path, suffix):
    sounds.encode(tmp_path / f"a.{suffix}", ALBUM, tags={"title": "All", "CUESHEET": CUE})
    assert described(read(tmp_path)) == TRACKS


def test_flacs_own_block(tmp_path):
    """The second track has a pregap of a second. The last is the lead-out."""
    data = sounds.encode(tmp_path / "a.flac", ALBUM, tags={"artist": "Bo"}).read_bytes()
    block = bytes(395) + b"\3"
    for start, number, points in ((0, 1, [(0, 1)]), (2, 2, [(0, 0), (1, 1)]), (9, 170, [])):
        block += struct.pack(">QB26xB", start * RATE, number, len(points))
        block += b"".join(struct.pack(">QB3x", at * RATE, index) for at, index in points)
    (tmp_path / "a.flac").write_bytes(
        data[:42] + b"\5" + len(block).to_bytes(3) + block + data[42:]
    )
    assert described(read(tmp_path)) == [
        ("Track 01", "Bo", "", 3, 300),
        ("Track 02", "Bo", "", 6, 500),
    ]


@pytest.mark.parametrize(
    ("cue", "message"),
    [
        ("", "it has no TRACK"),
        ("\0\1\2", "album.cue"),
        (CUE.replace("00:06:00", "six"), "album.cue:15: unreadable cue sheet"),
        (CUE.replace("00:06:00", "00:01:00"), "track 3 does not start after track 2"),
        (CUE.replace("00:06:00", "04:00:00"), "track 3 starts after the end of album.flac"),
        (CUE.replace("INDEX 01 00:00:00", ""), "track 1 has no INDEX"),
    ],
)
def test_a_bad_sheet_costs_only_the_split(tmp_path, cue, message):
    album(tmp_path, cue)
    (song,) = read(tmp_path)
    assert (song.seconds, [message in warning for warning in song.warnings]) == (9, [True])


@hypothesis.given(st.lists(st.sampled_from([*CUE.splitlines(), "TRACK 9 MODE1/2048", "FILE b"])))
def test_any_sheet_gives_tracks_that_run_forward_or_is_refused(rows):
    with contextlib.suppress(FileError):
        tracks = cues.parse("\n".join(rows), None)
        assert len({track.number for track in tracks}) == len(tracks)
        assert all(0 <= track.start < (track.end or np.inf) for track in tracks)


def test_a_frame_is_a_75th_of_a_second():
    (track,) = cues.parse("TRACK 01 AUDIO\nINDEX 01 101:02:15", None)
    assert track.start == 6_062.2


@pytest.mark.parametrize("suffix", ["flac", "wav", "mp3", "ogg", "opus", "m4a", "wv"])
def test_a_track_is_sought_and_equals_that_part_of_the_whole(tmp_path, monkeypatch, suffix):
    time = np.arange(30 * RATE) / RATE
    sweep = 0.3 * np.sin(2 * np.pi * (200 + 20 * time) * time)
    sound = audio.open_sound(sounds.write(tmp_path / f"a.{suffix}", sweep))
    whole, frames, decode = sound.mono(RATE), [], decoding.Decoder._decode

    def counted(decoder, packet):
        found = decode(decoder, packet)
        frames.extend(frame.samples / frame.rate for frame in found)
        return found

    monkeypatch.setattr(decoding.Decoder, "_decode", counted)
    part = audio.joined(sound.blocks(RATE, 1, pytest.fail, span=(20.2, 23.0)))
    assert len(part) == 44_800
    np.testing.assert_allclose(part[99:-99], whole[323_200:368_000][99:-99], atol=0.02)
    assert sum(frames) <= 12  # WavPack has frames of 4 s at this rate.


def test_the_limit_is_on_a_track_and_not_on_its_album(tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "MAX_SECONDS", 4)
    album(tmp_path)
    assert described(read(tmp_path)) == TRACKS


def test_damage_is_reported_for_the_track_that_it_hits(tmp_path):
    path = album(tmp_path, name="album.wav")
    path.write_bytes(path.read_bytes()[: -2 * RATE])
    songs = read(tmp_path)
    assert [len(song.warnings) for song in songs] == [0, 0, 1]
    assert "about 1.0 s of its 3.0 s" in songs[2].warnings[0]


def test_an_albums_lyrics_are_cut_to_each_track(tmp_path):
    album(tmp_path)
    lrc = "[00:01.00]Lamps along the wall\n[00:06.50]Carry me home\n[00:08.00]\n"
    (tmp_path / "album.lrc").write_text(lrc)
    sung = [[(x.start, x.end, x.text) for x in song.lines if x.text] for song in read(tmp_path)]
    assert sung == [[(1, 3, "Lamps along the wall")], [], [(0.5, 2, "Carry me home")]]
    (tmp_path / "album.lrc").write_text("Lamps along the wall\nCarry me home\n")
    for song in read(tmp_path):
        assert not any(line.text for line in song.lines)
        assert "no times" in song.warnings[0]


def test_finding_songs_parses_no_tags_of_ordinary_files(tmp_path, monkeypatch):
    for suffix in ("flac", "mp3", "m4a", "opus", "wv"):
        sounds.encode(tmp_path / f"{suffix}.{suffix}", ALBUM[:RATE], tags={"title": "Ebb"})
    monkeypatch.delattr(tags, "read_tags")
    monkeypatch.delattr(decoding, "opened")
    assert len(list(discovery.find([tmp_path]))) == 5


def test_training_reads_an_album_once_and_says_so(tmp_path, caplog):
    album(tmp_path)
    for name in "bc":
        soundfile.write(tmp_path / f"{name}.wav", ALBUM, RATE)
    entries = list(labelled.read(tmp_path, None, Wanted()))
    assert [(e.id, e.span) for e in entries] == [(n, None) for n in ("album", "b", "c")]
    assert "cue sheet is not used" in caplog.text
