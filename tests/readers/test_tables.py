"""Tables of lyrics and labels, as people save them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxmer.datasets import songs as song_loader
from jaxmer.errors import FileError
from jaxmer.music.songs import MULTI_LABEL, OTHER_LABELS
from jaxmer.readers import artists, discovery, labelled, tables
from jaxmer.readers.lyrics import lyric_files
from jaxmer.readers.tables import label_tables
from jaxmer.readers.tables.labels import Wanted
from tests import sounds
from tests.readers.test_labels import delimited, workbook


def saved(tmp_path, content, name="t.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


def songs_in(path):
    return [piece for entry in discovery.find([path]) for piece in song_loader.load(entry)]


def texts(piece):
    return [line.text for line in piece.lines if line.text]


def forms(rows):
    return {
        "csv": delimited(rows),
        "semicolons": delimited(rows, delimiter=";"),
        "tsv": delimited(rows, delimiter="\t").encode("utf-16"),
        "titled": delimited([["Lyrics"], [], *rows]),
        "jsonl": "\n".join(json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:]),
        "xlsx": workbook(rows),
    }


TIMED = forms([["id", "text", "start", "end", "emotion"], ["7", "Boats & I", "76", "79", "fear"], ["7", "Lamps", "12.5", "15", "joy"]])  # fmt: skip
TIMED["typed"] = "Track ID;Lyrics;Start (s);End (s);Mood\n7;Boats & I;01:16.00;0:01:19;FEAR\n7;Lamps;12,5;15 s;Joy\n"  # fmt: skip


@pytest.mark.parametrize("form", TIMED)
def test_every_form_gives_the_same_timed_lines(tmp_path, form):
    (song,) = label_tables.read_lyrics(saved(tmp_path, TIMED[form], "t"))
    found = [(line.start, line.end, line.text, line.label) for line in song.lines]
    assert (song.id, found) == ("7", [(12.5, 15, "Lamps", "joy"), (76, 79, "Boats & I", "fear")])


LINES = ["We sail", "Oh, oh, oh; oh | oh", '"Go," she said', "words"]
WHOLE = forms([["Title", "Artist(s)", "Lyrics"], ["Home", "Ann", "\n".join(LINES)], ["Home", "Bo", "<br>".join(LINES[:2])]])  # fmt: skip


@pytest.mark.parametrize("form", WHOLE)
def test_a_cell_holds_lines_and_namesakes_stay_apart(tmp_path, form):
    songs = lyric_files.read_any(saved(tmp_path, WHOLE[form]))
    found = [(song.artist, [line.text for line in song.lines]) for song in songs]
    assert found == [("Ann", LINES), ("Bo", LINES[:2])]


def test_a_lyric_may_be_one_long_line(tmp_path):
    path = saved(tmp_path, delimited([["text"], ["la, " * 50_000 + "la"], ["short"]]))
    assert [len(" ".join(texts(piece)).split()) for piece in songs_in(path)] == [50_001, 1]


cells = st.text('ab ,;\t|"\n', max_size=12).map(lambda text: f"{text}a".strip())


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=3), st.sampled_from(",;\t|"))
def test_cells_of_several_lines_read_back(tmp_path_factory, rows, separator):
    path = saved(
        tmp_path_factory.getbasetemp(), delimited([("x", "y"), *rows], delimiter=separator)
    )
    found = tables.read_table(path, {"x": ["x"], "y": ["y"]}, ["x", "y"])
    assert [(cells["x"], cells["y"]) for _, cells in found] == rows


@pytest.mark.parametrize("mark", ["NaN", "NA", "#N/A", "N/a", "<NA>", "null", "#REF!", "?", "NAN"])
def test_a_missing_value_is_no_label(tmp_path, mark):
    path = saved(tmp_path, f"text,emotion\nla,{mark}\nlo,Joy\n")
    assert [song.lines[0].label for song in label_tables.read_lyrics(path)] == ["", "joy"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("id,text,start,end\n1,la,0,1", "t.csv:1: missing column: expected 'emotion'"),
        ("text,joy,fear\nla,0,1", "t.csv:1: missing column: .*target=multi_label"),
        ("text,valence,arousal\nla,0,1", "t.csv:1: missing column: .*target=valence_arousal"),
        ("id,text,start,end,emotion\n1,la,0,1,joy\n1,la,5,4,joy", "t.csv:3: end before start"),
        ("id,text,start,end,emotion\n1,la,soon,4,joy", "t.csv:2: unreadable start"),
        ("id,text,start,end,emotion\n1,la,-1,4,joy", "t.csv:2: unreadable start"),
        ("id,text,start,emotion\n1,la,3,joy", "t.csv:2: no end"),
        ("id,text,start,end,emotion\n1,la,0,1,joy\n1,lo,,,joy", "t.csv:3: no start and end"),
        ('text,emotion\n"la,joy\nlo,joy\n"li, li",joy\n', "t.csv:2: .*quotation mark"),
    ],
)
def test_faults_are_named_with_their_line(tmp_path, rows, message):
    with pytest.raises(FileError, match=message) as caught:
        list(labelled.read(saved(tmp_path, rows), None, Wanted(), "lyrics"))
    assert isinstance(caught.value, tables.MissingColumn) == ("missing" in message)


def marks(tmp_path, content, **wanted):
    songs = label_tables.read_songs(
        saved(tmp_path, content), ["text"], Wanted(MULTI_LABEL, **wanted)
    )
    rated = [dict(span.labels) for song in songs for span in song.lines]
    return [[each.get(name, each.get(OTHER_LABELS)) for name in ("joy", "fear")] for each in rated]


@pytest.mark.parametrize(
    "content",
    [
        "text,Joy,Fear,year,explicit\nla,1,1,1999,0\nlo,0,1.0,2001,1\nli,0,0,2002,0",
        "text;joy;fear;neutral\nla;TRUE;TRUE;FALSE\nlo;FALSE;TRUE;FALSE\nli;FALSE;FALSE;TRUE",
        "text,joy,fear\nla,x,X\nlo,,x\nli,,",
        "text,mood,joy,fear\nla,joy,1,1\nlo,fear,0,1\nli,calm,0,0",
        'text,emotions\nla,"Joy, fear"\nlo,fear\nli,neutral',
        "text,labels\nla,joy|fear\nlo,fear\nli,none",
        "text,labels\nla,joy fear\nlo,fear\nli,none",
        "text,labels\nla,\"['joy', 'fear']\"\nlo,['fear']\nli,[]",
        '{"text":"la","labels":["joy","fear"]}\n{"text":"lo","labels":["fear"]}\n{"text":"li","labels":[]}',
        "text,emotion\nla,joy\nlo,fear\nla,fear\nli,neutral",
        "id,text,emotion\n1,la,joy\n1,la,fear\n2,lo,fear\n3,li,neutral",
        "id,text,emotion,value\n1,la,joy,1\n1,la,fear,1\n2,lo,joy,0\n2,lo,fear,1\n3,li,joy,0\n3,li,fear,0",
    ],
)
def test_every_form_of_several_labels(tmp_path, content):
    assert marks(tmp_path, content) == [[True, True], [False, True], [False, False]]


def test_a_label_may_be_unknown_but_not_unreadable(tmp_path):
    assert marks(tmp_path, "text,joy,fear\nla,1,\nlo,NA,0") == [[True, None], [None, False]]
    assert marks(tmp_path, "text,labels\nla,joy\nlo,") == [[True, False], [None, None]]
    with pytest.raises(FileError, match=r"t.csv:3: unreadable label: '1.7' for fear"):
        marks(tmp_path, "text,joy,fear\nla,1,0\nlo,0,1.7")


def test_labels_come_from_folders_or_from_a_table(tmp_path):
    for name, text in {
        "Happy/a.lrc": "[00:01]la\n[00:05]lo\n[00:09]\n",
        "test/sad/b.txt": "just\nwords",
        "sad/c.cho": "{title: Home}\n{artist: Ruth Brown}\n[G]sung [C]words",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def read(table):
        return [
            item.reason
            if isinstance(item, FileError)
            else (item.split, [(line.text, line.label) for line in item.lines])
            for item in labelled.read(tmp_path, table, Wanted(), "lyrics")
        ]

    assert read(None) == [
        ("", [("la", "happy"), ("lo", "happy")]),
        ("", [("sung words", "sad")]),
        ("test", [("just words", "sad")]),
    ]
    rows = 'file,start,end,mood,artist\nA.lrc,0,5,calm\nA.lrc,5,9,wild\nHome,,,wild,Bo\nHome,,,calm,"Brown, Ruth"'
    assert read(saved(tmp_path, rows)) == [
        ("", [("la", "calm"), ("lo", "wild")]),
        ("", [("sung words", "calm")]),
        ("", [("just words", "")]),
        "no lyrics for this label",
    ]


SPELLINGS = [
    [
        "Ruth Brown",
        "Brown, Ruth",
        "RUTH  BROWN feat. B.B. King",
        "Ruth Brown (ft Bo)",
        "ruth_brown",
    ],
    ["The Beatles", "Beatles, The", "beatles"],
    ["Beyoncé", "Beyonce\u0301", "BEYONCE featuring Jay-Z"],
    ["Simon & Garfunkel", "Simon and Garfunkel", "Simon + Garfunkel", "Simon &amp; Garfunkel"],
    ["Blakey, Art & the Jazz Messengers", "Art Blakey and The Jazz Messengers"],
    ["B.B. King", "B. B. King", "BB King", "King, B.B."],
    ["Guns N' Roses", "Guns ’n Roses", "Guns and Roses"],
    ["Røyksopp", "Röyksopp"],
    ["Little Feat"],
    ["Little"],
    ["The The"],
    ["!!!"],
    ["singer 12"],
    ["singer 21"],
    ["", "Various Artists", "various", "V.A.", "Unknown Artist", "[unknown]", "N/A", None],
]


def test_an_artist_has_one_key_and_shares_it_with_nobody():
    keys = [set(map(artists.artist_key, names)) for names in SPELLINGS]
    assert [len(each) for each in keys] == [1] * len(keys)
    assert len(set().union(*keys)) == len(keys)
    assert keys[-1] == {""}


SUNG = ["Lamps along the harbour wall", "Carry me the long way home"]
PLAIN = "\n".join(SUNG)
CELLS = {
    "plain": (f"[Verse 1]\n{PLAIN}", [None, None]),
    "html": ("<br>\n".join(SUNG), [None, None]),
    "lrc": (f"[ti:Home]\n[00:01.00]{SUNG[0]}\n[00:04.00]{SUNG[1]}", [1, 4]),
    "srt": (f"1\n00:00:01,000 --> 00:00:03,000\n{SUNG[0]}\n\n2\n00:00:04,000 --> 00:00:06,000\n{SUNG[1]}", [1, 4]),
    "sheet": (f"G     D\n{SUNG[0]}\nAm    C\n{SUNG[1]}", [None, None]),
}  # fmt: skip


@pytest.mark.parametrize("kind", CELLS)
@pytest.mark.parametrize("form", WHOLE)
def test_a_cell_is_read_as_a_file_is(tmp_path, kind, form):
    cell, starts = CELLS[kind]
    path = saved(tmp_path, forms([["id", "lyrics", "mood"], ["a", cell, "calm"]])[form])
    (piece,) = songs_in(path)
    assert [(line.text, line.start) for line in piece.lines] == list(zip(SUNG, starts, strict=True))
    assert (bool(piece.chords), piece.path) == (kind == "sheet", str(path))
    (song,) = labelled.read(path, None, Wanted(), "lyrics")
    assert " ".join(line.text for line in song.lines) == " ".join(SUNG)
    assert {line.label for line in song.lines} == {"calm"}


@pytest.mark.parametrize("labels", [("calm", "calm"), ("calm", "wild")])
def test_rows_of_lrc_lose_their_stamps(tmp_path, labels):
    rows = [["a", f"[00:0{n}.00]{SUNG[n]}", labels[n]] for n in range(2)]
    path = saved(tmp_path, delimited([["id", "text", "mood"], *rows]))
    for song in (*songs_in(path), *labelled.read(path, None, Wanted(), "lyrics")):
        assert [(x.text, x.label) for x in song.lines] == list(zip(SUNG, labels, strict=True))


@pytest.mark.parametrize("form", WHOLE)
@pytest.mark.parametrize("words", [PLAIN, SUNG[0], "f.txt"])
def test_a_table_loses_no_song(tmp_path, form, words):
    """Whether most cells of lyrics hold whole lyrics, single lines or the names of files."""
    for name in "abcdef":
        sounds.write(tmp_path / f"{name}.wav", sounds.tone(440))
    (tmp_path / "f.txt").write_text(PLAIN)
    rows = [
        ["title", "album", "audio", "lyrics"],
        ["Both", "Tide", "a.wav", words],
        ["Empty", "Tide", "b.wav", ""],
        ["Notice", "Tide", "c.wav", "[Instrumental]"],
        ["File", "Tide", "d.wav", "f.txt"],
        ["Lost file", "Tide", "e.wav", "gone.lrc"],
        ["Intro", "Tide", "", words],
        ["Intro", "Ebb", "", words],
        ["Away", "Tide", "gone.wav", words],
        ["Mistyped", "Tide", "gone", words],
        ["Nothing", "Tide", "", ""],
    ]
    found = []
    for entry in discovery.find([saved(tmp_path, forms(rows)[form])]):
        try:
            if isinstance(entry, FileError):
                raise entry
            (x,) = song_loader.load(entry)
            found.append((x.title, x.album, bool(x.waveform), texts(x)[:1], len(x.warnings)))
        except FileError as error:
            found.append(error.reason)
    assert found[:-1] == [
        ("Both", "Tide", True, SUNG[:1], 0),
        ("Empty", "Tide", True, [], 0),
        ("Notice", "Tide", True, [], 1),
        ("File", "Tide", True, SUNG[:1], 0),
        ("Lost file", "Tide", True, [], 1),
        ("Intro", "Tide", False, SUNG[:1], 0),
        ("Intro", "Ebb", False, SUNG[:1], 0),
        *["no such file or directory"] * 2,
    ]
    assert found[-1] in ("no files", "no words or chords found")


def test_albums_tell_songs_apart_and_a_line_need_not_repeat_its_album(tmp_path):
    rows = "title,album,text,mood\nIntro,Tide,la,joy\nIntro,,lo,joy\nIntro,Ebb,li,fear\nEnd,Ebb,,joy\nX,Ebb,No lyrics found,joy"
    *songs, empty, notice = labelled.read(saved(tmp_path, rows), None, Wanted(), "lyrics")
    assert [(song.id, texts(song)) for song in songs] == [
        ("Intro (Tide)", ["la", "lo"]),
        ("Intro (Ebb)", ["li"]),
    ]
    assert [empty.path[-7:], notice.path[-7:]] == ["t.csv:5", "t.csv:6"]


def test_half_an_emoji_is_dropped_from_every_cell(tmp_path):
    row = {name: f"{name}s \ud83d" for name in ("id", "title", "artist", "album", "\udc00")}
    row["text"] = "Carry me home \ud83d"
    (piece,) = songs_in(saved(tmp_path, json.dumps([row]), "t.json"))
    found = (piece.id, piece.title, piece.artist, piece.album, *texts(piece))
    assert found == ("ids", "titles", "artists", "albums", "Carry me home")


@pytest.mark.parametrize("read", [lyric_files.read_any, lyric_files.read_lyrics])
def test_a_notice_costs_only_its_row(tmp_path, read, caplog):
    path = saved(tmp_path, f"id,text\na,No lyrics found\nb,{SUNG[0]}\nc,Am")
    assert [(song.id, texts(song)) for song in read(path)] == [("b", SUNG[:1]), ("c", ["Am"])]
    assert "t.csv:2" in caplog.text
    with pytest.raises(FileError, match=r"t\.csv:2: no words"):
        read(saved(tmp_path, "id,text\na,No lyrics found"))
