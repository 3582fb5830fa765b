"""Karaoke charts. At 150 BPM, a chart's beat is a tenth of a second."""

import pytest

from jaxmer.datasets import songs as song_loader
from jaxmer.errors import FileError
from jaxmer.readers import discovery
from jaxmer.readers.lyrics import lyric_files
from tests import sounds

HEADER = "#TITLE:Harbour\n#ARTIST:Ann Lee\n#MP3:audio.mp3\n#BPM:150\n#GAP:1000\n"
FIRST = ": 0 2 5 Lamps\n* 2 2 5  a\nF 4 2 -5 long\n"
SECOND = "R 30 2 5 Car\nG 32 2 5 ry\n: 34 1 5  me\n: 35 1 7 ~\n"
CHART = f"{HEADER}{FIRST}- 20\n{SECOND}E\n"
LINES = [(1, 1.6, "Lamps along"), (4, 4.6, "Carry me")]


def timed(song):
    return [(line.start, line.end, line.text) for line in song.lines]


@pytest.mark.parametrize(
    "chart",
    [
        CHART,
        CHART.replace("\n", "\r\n").replace("#BPM:150", "#bpm: 150,0").replace("1000", "1000,00"),
        CHART.replace("Lamps", "Lamps ").replace("  a", " a").replace("- 20", "- 20 25"),
        CHART.replace("long", "~long").replace(" ~\n", " -\n") + ": 99 1 1 after the end\n",
        CHART.replace("1000", "2000")
        .replace(FIRST, ": -10 2 5 Lamps\n: -8 4 5  along\n")
        .replace(SECOND, ": 20 6 0 Carry me\n"),
        f"{HEADER}#RELATIVE:YES\n{FIRST}- 8 10\n- 5 15\n: 5 2 5 Carry\n: 9 2 5  me\n",
        f"{HEADER}#P1:Ann\n#P2:Bo\nP1\n{SECOND}P 2\n{FIRST}- 20\n{SECOND}E",
        f"{HEADER}#RELATIVE:yes\nP1\n{FIRST}- 8 10\nP2\n{SECOND}E",
    ],
)
def test_every_form_gives_the_same_lines(tmp_path, chart):
    (tmp_path / "song.txt").write_bytes(chart.encode())
    (song,) = lyric_files.read_lines(tmp_path / "song.txt")
    assert (song.title, song.artist, timed(song)) == ("Harbour", "Ann Lee", LINES)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("#BPM:150", "", "#BPM is ''"),
        ("150", "0", "#BPM is '0'"),
        ("1000", "nan", "#GAP is 'nan'"),
        ("* 2 2 5", "* 2 x 5", "song.txt:7: unreadable chart"),
    ],
)
def test_a_bad_chart_is_named(tmp_path, old, new, message):
    with pytest.raises(FileError, match=message):
        lyric_files.parse_lines(CHART.replace(old, new), tmp_path / "song.txt")


@pytest.mark.parametrize("field", ["#MP3:audio.ogg", "#AUDIO:Audio.MP3\n#MP3:gone.mp3"])
def test_a_chart_goes_with_the_recording_that_it_names(tmp_path, field):
    chart = CHART.replace("#MP3:audio.mp3", f"{field}\n#VIDEO:song.mp4\n#VOCALS:voice.wav")
    (tmp_path / "song.txt").write_text(chart)
    (tmp_path / "song.mp4").write_bytes(b"a video with no sound")
    for name in ("audio.mp3", "voice.wav"):
        sounds.write(tmp_path / name, sounds.tone(440, 5))
    for paths in ([tmp_path], sorted(tmp_path.iterdir())):
        (entry,) = discovery.find(paths)
        (song,) = song_loader.load(entry, decode=False)
        assert (song.recording.name, timed(song), song.warnings) == ("audio.mp3", LINES, ())
