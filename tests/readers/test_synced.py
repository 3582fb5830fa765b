"""Synchronized lyrics and their segments."""

import contextlib
import itertools
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxmer
from jaxmer.errors import FileError
from jaxmer.music.songs import Segment, Song
from jaxmer.readers.lyrics import synced
from tests import CASES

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
        (
            '<tt xmlns="http://www.w3.org/ns/ttml">\n<body>\n</tt>',
            "song:3: unreadable subtitles",
        ),
        ("Dialogue: 0,0:00:01.00,soon,Default,,0,0,0,,la", "unreadable subtitles"),
        ("[offset:soon]\n[00:01]la\n", "unreadable offset"),
        ("[00:01]la\n[9999:00]lo\n", "song:2: unreadable time"),
        ("[00:01]\n[00:02]♪\n", "no sung lines"),
    ],
)
def test_faults_in_synced_lyrics(text, message):
    with pytest.raises(FileError, match=message):
        parse(text)


LAMPS, BOAT, HOME = "Lamps along the wall", "Every boat is asleep", "Carry me home"
THREE = [(1, LAMPS), (4, BOAT), (7, HOME)]
CHINESE = ["墙边的灯", "船都睡了", "带我回家"]
SPANISH = ["Luces junto al muro", "Cada barca duerme", "Llévame a casa"]


def lrc(*lines):
    return "".join(f"[00:{start:05.2f}]{text}\n" for start, text in lines)


def srt(*cues):
    return "".join(
        f"{n}\n00:00:{start:06.3f} --> 00:00:{end:06.3f}\n{text}\n\n"
        for n, (start, end, text) in enumerate(cues, 1)
    )


def ass(*events):
    rows = (f"{kind}: 0,0:00:{t:05.2f},0:00:{t + 2:05.2f},{rest}" for kind, t, rest in events)
    return "[Script Info]\n\n[V4+ Styles]\n\n[Events]\n" + "\n".join(rows)


def ttml(body, attributes=""):
    spaces = 'xmlns="http://www.w3.org/ns/ttml" xmlns:m="http://www.w3.org/ns/ttml#metadata"'
    return f'<?xml version="1.0" encoding="utf-8"?>\n<tt {spaces} {attributes}><body>{body}</body></tt>'


def paired(translations, delay=0):
    return [
        x for (t, a), b in zip(THREE, translations, strict=True) for x in ((t, a), (t + delay, b))
    ]


FORMS = {
    "translated": lrc(*paired(CHINESE)),
    "translated in one script": lrc(*paired(SPANISH)),
    "translated a moment later": lrc(*paired(CHINESE, 0.01)),
    "translated on the next stamp": lrc(*paired(CHINESE, 3)),
    "translated below": lrc(*THREE, *paired(SPANISH)[1::2]),
    "translated in part": lrc(*THREE, (4, "Все лодки спят")),
    "translated in line": lrc(
        *((t, f"{a} 【{b}】") for (t, a), b in zip(THREE, CHINESE, strict=True))
    ),
    "credits": lrc(
        (0, "Harbour - Nobody"),
        (0.2, "词：无名"),
        (0.4, "Composed by: Ann Lee"),
        *THREE,
        (20, "Guitar : Ann Lee"),
        (21, "LRC by ann_7"),
    ),
    "credits on the first stamp": lrc((1, "制作人 Producer：某人"), *THREE),
    "a caption": "[ti:Harbour][ar:Nobody]" + lrc((0, "Nobody - Harbour"), *THREE),
    "a duet": lrc((1, f"M: {LAMPS}"), (4, f"女：{BOAT}"), (7, f"v1: {HOME}")),
    "breaks": lrc((1, "Lamps along<br/>the wall"), *THREE[1:]),
    "subtitles in two languages": srt(
        *((t, t + 2, f"{a}\n{b}") for (t, a), b in zip(THREE, CHINESE, strict=True))
    ),
    "subtitles with sounds": srt(
        (0, 1, "(upbeat music)"),
        (1, 3, f"[Music]\n{LAMPS}"),
        (4, 6, f">> {BOAT} [Applause]"),
        (7, 9, HOME),
        (9, 11, "Subtitles by the Amara.org community"),
    ),
    "rolling": srt(
        (1, 4, LAMPS), (4, 7, f"{LAMPS}\n{BOAT}"), (7, 9, f"{BOAT}\n{HOME}"), (9, 11, HOME)
    ),
    "rolling once": srt(
        (1, 3.99, LAMPS), (3.99, 4, LAMPS), (4, 6, f"{LAMPS}\n{BOAT}"), (7, 9, "Carry me\nhome")
    ),
    "rolling three rows": srt(
        (1, 4, LAMPS), (4, 7, f"{LAMPS}\n{BOAT}"), (7, 9, f"{LAMPS}\n{BOAT}\n{HOME}")
    ),
    "growing": srt(
        (1, 2, "Lamps"),
        (2, 4, LAMPS),
        (4, 5, "Every"),
        (5, 6, "Every boat"),
        (6, 7, BOAT),
        (7, 8, "Carry me"),
        (8, 9, HOME),
    ),
    "lit word by word": srt(
        (1, 2, "<u>Lamps</u> along the wall"),
        (2, 3, "Lamps <u>along</u> the wall"),
        (3, 4, LAMPS),
        (4, 6, BOAT),
        (7, 9, HOME),
    ),
    "sbv": "".join(f"0:00:0{t}.000,0:00:0{t + 2}.000\n{text}\n\n" for t, text in THREE),
    "ass": ass(
        ("Dialogue", 0, "Title,,0,0,0,,Harbour"),
        ("Dialogue", 1, r"Default,,0,0,0,,{\k20}Lamps {\k30}along\Nthe wall"),
        ("Dialogue", 1, f"Top,,0,0,0,,{CHINESE[0]}"),
        ("Comment", 2, "Default,,0,0,0,,check this"),
        ("Dialogue", 3, r"Default,,0,0,0,,{\p1}m 0 0 l 9 9{\p0}"),
        *[("Dialogue", 4, f"Default,,0,0,0,,{BOAT}")] * 2,
        ("Dialogue", 7, f"Default,,0,0,0,,{HOME}"),
    ),
    "ass with a karaoke template": ass(
        *(("Comment", t, f"Default,,0,0,0,karaoke,{text}") for t, text in THREE),
        *(("Dialogue", 1, f"Default,,0,0,0,fx,{word}") for word in LAMPS.split()),
    ),
    "ttml": ttml(
        f'<div begin="1s"><p begin="0s" dur="2s">Lamps along<br/>the wall</p><div><p begin="30000000t" end="00:00:05:15">{BOAT}</p></div></div>'
        f'<div><p><span begin="7000ms" end="8s">Carry me</span> <span begin="8s" end="9s">home</span></p></div>',
        'xmlns:p="http://www.w3.org/ns/ttml#parameter" p:tickRate="10000000"',
    ),
    "ttml from Apple Music": ttml(
        '<div begin="1.0" end="9.5">'
        + "".join(
            f'<p begin="{t}.000" end="{t + 2}.5">{text}<span m:role="x-translation">otra</span></p>'
            for t, text in THREE
        )
        + "</div>",
        'xmlns:itunes="http://music.apple.com/lyric-ttml-internal"',
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_only_the_sung_lines_are_read(form):
    lines = parse(FORMS[form]).lines
    assert [(line.start, line.text) for line in lines] == THREE
    assert all(line.end - line.start >= 2 for line in lines)


@pytest.mark.parametrize(
    "lines",
    [
        [*THREE, (7, "Oh the long way")],
        [(1, LAMPS), (1, "Along the wall"), (4, BOAT), (4, "Every boat")],
        [(1, LAMPS), (4, CHINESE[0]), (7, BOAT), (10, CHINESE[1])],
        [(1, "Baby 사랑해 baby"), (4, "Oh 가지마 oh"), (7, "집으로 가자")],
        [(0, text) for text in (LAMPS, BOAT, HOME, *SPANISH)],
        [(0, "Harbour"), *THREE],
    ],
    ids=["backing", "duet", "two languages", "mixed lines", "never timed", "a sung title"],
)
def test_what_is_sung_stays(lines):
    assert [(x.start, x.text) for x in parse("[ti:Harbour]\n" + lrc(*lines)).lines] == lines


@pytest.mark.parametrize(
    ("cues", "sung"),
    [
        ([HOME, HOME, HOME], [HOME] * 3),
        ([f"{LAMPS}\n{HOME}", f"{HOME}\n{BOAT}", f"{LAMPS}\n{BOAT}"], None),
        ([LAMPS, f"{LAMPS}\n{HOME}", f"{HOME}\n{HOME}", f"{HOME}\n{HOME}"], [LAMPS, *[HOME] * 3]),
    ],
)
def test_a_line_that_is_sung_again_is_no_rolling_caption(cues, sung):
    lines = parse(srt(*((2 * n, 2 * n + 2, text) for n, text in enumerate(cues)))).lines
    assert [line.text for line in lines] == (sung or [text.replace("\n", " ") for text in cues])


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
    segments = Song("", tuple(Segment(x.text, x.start, x.end, x.text) for x in lines)).segments()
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
    song = Song("", (Segment("a b c d e f g", label="joy"),))
    assert [segment.text for segment in song.segments(words=3)] == ["a b", "c d", "e f g"]
