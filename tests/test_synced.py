"""Synchronized lyrics, tables of lyrics, and their segments."""

import contextlib
import itertools
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_labels import delimited, workbook

import jaxmer
from jaxmer.errors import FileError
from jaxmer.music.lyrics import Lyrics, Passage
from jaxmer.music.songs import Song
from jaxmer.readers import lyric_files, lyric_tables, synced, text_corpora

CASES = Path(__file__).parent / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text("utf-8"))
TWO_LINES = [(12.5, 15.0, "Lamps along the wall"), (76.0, 79.0, "Every boat & I'm asleep")]


def spans(lines):
    return [(line.start, line.end, line.text) for line in lines]


def parse(text):
    assert synced.is_synced(text)
    return synced.parse_synced(text, Path("song"))


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(("lrc", "srt"))])
def test_cases(name):
    (song,) = jaxmer.read(CASES / name)
    assert [{"start": line.start, "text": line.text} for line in song.lines] == EXPECTED[name]


@pytest.mark.parametrize(
    "text",
    [
        "[00:12.50]Lamps along the wall\n[00:15.00]\n[01:16.00]Every boat & I'm asleep\n[01:19.00]\n",
        "My song\n\n[1:16:00] Every boat & I\\'m asleep\n [00:12,5]Lamps along the wall\n[00:15][01:19]♪\n",
        "[OFFSET: -1000]\n[00:11.50]Lamps along the wall[00:14.00](Instrumental)[01:15.00]Every boat & I'm asleep[01:18]",
        "[00:12.50]<00:12.50> Lamps <00:13.00> along the wall <00:15.00>\n[01:16.00]Every boat & I'm a<01:18.00>sleep<01:19.00>",
        "[00:12.50]Lamps [00:13.00]along [00:13.50]the [00:14.00]wall[00:15.00]\n[01:16.00]Every boat & I'm asleep\n[01:19.00][Outro]",
        "1\n00:00:12,500 --> 00:00:15,000\n{\\an8}<font color=red>Lamps along</font>\nthe wall\n\n2\n00:01:16,000 --> 00:01:19,000 X1:4\n♪ Every boat & I'm asleep ♪\n",
        "1\n0:00:12.5-->0:00:15\nLamps along the wall\n2\n0:01:16.0 -> 0:01:19.0\nEvery boat & I'm asleep",
        "1\n\n00:00:12,500 --> 00:00:15,000\n\nLamps along the wall\n\n\n\n2\n\n00:01:16,000 --> 00:01:19,000\n\nEvery boat & I'm asleep\n\n",
        "WEBVTT\n\nSTYLE\n::cue {color: red}\n\nfirst\n00:12.500 --> 00:15.000 align:start\n<v Ann>Lamps <00:13.000><c>along</c> the wall\n\nNOTE no words\n\n00:20.000 --> 00:21.000\n\n3\n01:16.000 --> 01:19.000\nEvery boat &amp; I&#39;m asleep\n",
    ],
)
def test_forms_of_synced_lyrics(text):
    assert spans(parse(text).lines) == TWO_LINES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\n00:00:05,000 --> 00:00:04,000\nla\n", "song:2: end before start"),
        (
            "1\n00:00:01,000 --> 00:00:02,000\nla\n\n2\n00:0x:05 --> 00:00:06\nlo\n",
            "song:6: unreadable time",
        ),
        ("[offset:soon]\n[00:01]la\n", "unreadable offset"),
        ("[00:01]la\n[9999:00]lo\n", "song:2: unreadable time"),
        ("[00:01]\n[00:02]♪\n", "no sung lines"),
    ],
)
def test_faults_in_synced_lyrics(text, message):
    with pytest.raises(FileError, match=message):
        parse(text)


def test_a_sheet_with_a_time_in_it_is_still_a_sheet(tmp_path):
    (tmp_path / "a").write_text("[0:45] Solo\n[G]Lamps along the [D]wall\n")
    assert isinstance(jaxmer.read(tmp_path / "a")[0], Song)


def test_read_shows_intro_segments_and_outro(tmp_path, cli):
    stamps = "".join(
        f"[{time // 60}:{time % 60:02}]line {n}\n" for n, time in enumerate([10, 22, 36, 45, 60])
    )
    (tmp_path / "a.txt").write_text(f"[ti:Harbour]\n[length: 1:30]\n{stamps}[1:17]\n")
    found = json.loads(cli("read", tmp_path, "--json")[1])
    assert (found["kind"], found["title"], found["lines"][0]) == (
        "synced",
        "Harbour",
        {"start": 10, "end": 22, "text": "line 0"},
    )
    assert [tuple(segment.values()) for segment in found["segments"]] == [
        ("intro", 0, 10, ""),
        ("synch", 10, 36, "line 0 line 1"),  # 26 s is nearer to 30 than 35 s.
        ("synch", 36, 60, "line 2 line 3"),
        ("synch", 60, 77, "line 4"),
        ("outro", 77, 90, ""),
    ]
    assert "intro 0.00 to 10.00" in cli("read", tmp_path)[1]


@given(st.lists(st.tuples(st.integers(1, 4000), st.sampled_from("aab")), min_size=1, max_size=30))
def test_segments_keep_every_line_in_order_and_never_mix_labels(steps):
    times = [0, *itertools.accumulate(step for step, _ in steps)]
    text = "".join(
        f"[{t // 6000}:{t % 6000 / 100:05.2f}]{w}\n"
        for t, w in zip(times, [*(w for _, w in steps), ""], strict=True)
    )
    lines = parse(text).lines
    assert spans(lines) == [
        (a / 100, b / 100, w)
        for (a, b), (_, w) in zip(itertools.pairwise(times), steps, strict=True)
    ]
    segments = Lyrics("", tuple(Passage(x.text, x.start, x.end, x.text) for x in lines)).segments()
    assert " ".join(s.text for s in segments).split() == [line.text for line in lines]
    assert all(set(s.text.split()) == {s.label} for s in segments)
    assert all(s.end - s.start <= 60 for s in segments)


@given(
    st.lists(
        st.sampled_from([*"\n\n[]<>:., 1", "00:01", "[00:02.50]", " --> ", "la", "[offset:"]),
        max_size=25,
    )
)
def test_any_text_reads_or_is_refused(pieces):
    if synced.is_synced(text := "".join(pieces)):
        with contextlib.suppress(FileError):
            assert all(0 <= line.start <= line.end and line.text for line in parse(text).lines)


def test_text_with_no_times_is_cut_evenly():
    song = Lyrics("", (Passage("a b c d e f g", label="joy"),))
    assert [segment.text for segment in song.segments(words=3)] == ["a b", "c d", "e f g"]


HEADER = ["id", "text", "start", "end", "emotion"]
ROWS = [["7", TWO_LINES[0][2], "12.5", "15", "joy"], ["7", TWO_LINES[1][2], "76", "79", "fear"]]


@pytest.mark.parametrize(
    "content",
    [
        delimited([HEADER, *ROWS]).encode(),
        "Track ID;Lyrics;Start (s);End (s);Mood\n7;Every boat & I'm asleep;01:16.00;0:01:19;FEAR\n7;Lamps along the wall;12,5;15 s;Joy\n".encode(
            "utf-16"
        ),
        "\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS).encode(),
        workbook([HEADER, *ROWS]),
    ],
    ids=["csv", "typed", "jsonl", "xlsx"],
)
def test_forms_of_a_table(tmp_path, content):
    (tmp_path / "t").write_bytes(content)
    (song,) = lyric_tables.read_lyric_table(tmp_path / "t")
    assert (song.id, spans(song.lines), [line.label for line in song.lines]) == (
        "7",
        TWO_LINES,
        ["joy", "fear"],
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("id,text,start,end\n1,la,0,1", "t.csv:1: missing column: expected 'emotion'"),
        ("id,text,start,end,emotion\n1,la,0,1,joy\n1,la,5,4,joy", "t.csv:3: end before start"),
        ("id,text,start,end,emotion\n1,la,soon,4,joy", "t.csv:2: unreadable start"),
        ("id,text,start,end,emotion\n1,la,-1,4,joy", "t.csv:2: unreadable start"),
        ("id,text,start,emotion\n1,la,3,joy", "t.csv:2: no end"),
        ("id,text,start,end,emotion\n1,la,0,1,joy\n1,lo,,,joy", "t.csv:3: no start and end"),
    ],
)
def test_faults_in_a_table(tmp_path, rows, message):
    (tmp_path / "t.csv").write_text(rows)
    with pytest.raises(FileError, match=message):
        list(lyric_files.read_labelled(tmp_path / "t.csv", None, targets=["label"], column=""))


def test_labels_come_from_folders_or_from_a_table(tmp_path):
    for name, text in {
        "Happy/a.lrc": "[00:01]la\n[00:05]lo\n[00:09]\n",
        "test/sad/b.txt": "just\nwords",
        "sad/c.cho": "[G]sung [C]words",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def read(table):
        return [
            item.reason
            if isinstance(item, FileError)
            else (item.split, [(line.text, line.label) for line in item.lines])
            for item in lyric_files.read_labelled(tmp_path, table, targets=["label"], column="")
        ]

    assert read(None) == [
        ("", [("la", "happy"), ("lo", "happy")]),
        ("", [("sung words", "sad")]),
        ("test", [("just words", "sad")]),
    ]
    (tmp_path / "labels.csv").write_text(
        "file,start,end,mood\nA.lrc,0,5,calm\nA.lrc,5,9,wild\nsad/c,,,calm\nd,,,calm\n"
    )
    assert read(tmp_path / "labels.csv") == [
        ("", [("la", "calm"), ("lo", "wild")]),
        ("", [("sung words", "calm")]),
        ("", [("just words", "")]),
        "no lyrics for this label",
    ]


def test_all_of_nju_musicmood_reads(corpus):
    songs = list(text_corpora.nju_musicmood(corpus("nju_musicmood")))
    assert (len(songs), sum(song.split == "test" for song in songs)) == (777, 377)
    lengths = sorted(segment.end - segment.start for song in songs for segment in song.segments())
    assert lengths[len(lengths) // 2] == pytest.approx(30, abs=1)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("goemotions", [22_874, 2_895, 2_874]),
        ("moody4q", [1_369, 293, 294]),
        ("emobank", [8_062, 1_000, 1_000]),
    ],
)
def test_the_sizes_of_the_given_splits(corpus, name, sizes):
    parts = [song.split for song in text_corpora.READERS[name](corpus(name))]
    assert [parts.count(part) for part in ("train", "validation", "test")] == sizes
