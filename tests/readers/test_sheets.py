import contextlib
import json
import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxmer.errors import FileError
from jaxmer.music import chords
from jaxmer.readers import files, sheets
from tests import CASES

EXPECTED = json.loads((CASES / "expected.json").read_text("utf-8"))

LAMPS, BOAT, HOME = "Lamps along the wall|G D", "Every boat sleeps|Em C", "Carry me home|Am D7"
OVER = {
    LAMPS: "G     D\nLamps along the wall\n",
    BOAT: "Em    C\nEvery boat sleeps\n",
    HOME: "Am   D7\nCarry me home\n",
}
INLINE = {
    LAMPS: "[G]Lamps along the [D]wall\n",
    BOAT: "[Em]Every boat [C]sleeps\n",
    HOME: "[Am]Carry me [D7]home\n",
}


def clips(text):
    lines = [line for song in sheets.parse_sheet(text) for line in song.lines if line.is_clip]
    return [f"{line.text}|{' '.join(chord.symbol for chord in line.cast)}" for line in lines]


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(("txt", "cho"))])
def test_cases(name):
    (song,) = sheets.read_sheet(CASES / name)
    expected = [(clip["text"], chords.cast_all(tuple(clip["cast"]))) for clip in EXPECTED[name]]
    assert [(line.text, line.cast) for line in song.lines if line.is_clip] == expected


@pytest.mark.parametrize(
    "row",
    [
        "G\tD",
        "G\u00a0\u00a0D",
        "g  d",
        "|: G / / / | D / / / :|",
        "G - D",
        "G-D",
        "G, D",
        "G... D...",
        "G*  D~",
        "(G) (D)",
        "G N.C. D",
        "G NC D",
        "G (hold) D",
        "G D (let it ring)",
        "G D -walk down-",
        "G//// D//",
        "G↓ D↓↑",
        "[G] [D]",
        "[ch]G[/ch] [ch]D[/ch]",
        "G -> D",
        "G % D",
        "GMAJ7 DSUS4",
        "G(320003) D",
        "G/B D/F#",
        "G D (x1)",
        "|G|D|",
        "G(hold) D-stop",
    ],
)
def test_forms_of_a_chord_row(row):
    assert clips(f"{row}\nLamps along the wall\n") == [LAMPS]


@pytest.mark.parametrize(
    "line",
    [
        "[G]Lamps a-[D]long the wall",
        "[G]Lamps a- [D] long the wall",
        "[G]Lamps a[D]-long the wall",
        "[G]Lamps a - [D]long the wall",
        "[G] Lamps along [D] the wall",
        "[G]Lamps along[D] the wall",
        "[g]Lamps along the [d]wall",
        "(G)Lamps along the (D)wall",
        "[G]↓ Lamps along the [D]/// wall",
        "[G-2]Lamps along the [D(Hold)]wall",
        "[G_0232]Lamps [N.C.]along the [D*]wall",
        "[*Softly][G]Lamps along the [D]wall (hold)",
        "&blue:[G]Lamps along the [D]wall",
        "Bridge: [G]Lamps along the [D]wall",
        "{textcolour: red}[G]Lamps along the [D]wall{textcolour}",
        "|[G]Lamps along the |[D]wall___ |",
        "[Verse] [G]Lamps along the [D]wall",
    ],
)
def test_forms_of_an_inline_line(line):
    assert clips(line) == [LAMPS]


@pytest.mark.parametrize(
    "lyric",
    [
        "A dog barks",
        "Am I",
        "a",
        "As",
        "Amen",
        "A-men",
        "Go",
        "Do do do",
        "Be a dad",
        "Break my heart",
        "Bridge over the river",
        "The bridge",
        "Chorus of the morning birds",
        "Key to my door",
        "Time after tea",
        "Hold on",
        "Stop",
        "Repeat my name",
        "Got a 4x4",
        "Kiss me twice",
        "Three times",
        "<script>alert(1)</script>",
        "=SUM(A1)",
        "(oh my love)",
        "She said: come home",
        "Capo was my dog",
    ],
)
def test_lyrics_that_look_like_something_else(lyric):
    assert clips(f"C  G\n{lyric}\n") == [f"{lyric}|C G"]


@pytest.mark.parametrize(
    "mark",
    [
        "x2",
        "X2",
        "(x2)",
        "(2x)",
        "[x2]",
        "×2",
        "x 2",
        "- x2 -",
        "(twice)",
        "(repeat)",
        "(2 times)",
        "(repeat x2)",
    ],
)
@pytest.mark.parametrize("forms", [OVER, INLINE])
def test_a_repeated_line(mark, forms):
    assert clips(f"{forms[LAMPS].rstrip()} {mark}\n{forms[HOME]}") == [LAMPS, LAMPS, HOME]


@pytest.mark.parametrize("forms", [OVER, INLINE])
@pytest.mark.parametrize(
    ("layout", "order"),
    [
        *(
            (f"{heading}\n01\n[Verse]\n2", "01012")
            for heading in (
                "[Chorus x2]",
                "Chorus (x2):",
                "CHORUS 2x",
                "Chorus -x2-:",
                "Chorus: x2",
                "{c: Chorus x2}",
                "[Chorus]\nx2",
            )
        ),
        *(
            (f"Chorus:\n01\n2\n{recall}\n", "01201")
            for recall in (
                "Chorus",
                "[CHORUS]",
                "(Chorus)",
                "Repeat chorus",
                "(repeat chorus)",
                "{chorus}",
                "{c:Chorus}",
                "Refrain:",
                "[Chorus 2]",
                "*Chorus*",
            )
        ),
        ("[Chorus]\n01\n[Verse]\n2\n[Chorus] x2\n", "0120101"),
        ("[Chorus]\n01\n[Chorus]\n\n2", "01012"),
        ("[Chorus]\n\n0\n1\n[Verse]\n\n2\n[Chorus]\n\n1", "0121"),
        ("[Chorus]\n01\n[Verse]\n2\n[Chorus]\n1", "0121"),
        ("[Chorus]\n01\nRepeat chorus:\n01", "0101"),
        ("[Verse 1]\n0\n[Chorus]\n1\n[Verse 2]\n\n[Verse 1]\n", "010"),
        ("[Pre-Chorus]\n0\n[Chorus]\n1\n[Verse]\n2\n[Pre Chorus]\n[Chorus]\n", "01201"),
        ("[Chorus]\n0\nInstrumental chorus\n\n2", "02"),
        ("{soc}\n0{eoc}\n1{c: Chorus}\n{soc}\n2{eoc}\n{chorus}\n", "0122"),
        ("{start_of_chorus}\n0\n1{end_of_chorus}\n2{chorus}\n1", "012011"),
        ("2\n01(x2)\n", "20101"),
        ("{sot}\nG\nnot sung\n{eot}\n# G\n0", "0"),
        ("Intro: C F x2\n0", "0"),
    ],
)
def test_sections_and_repeats(forms, layout, order):
    lines = [LAMPS, BOAT, HOME]
    # In a layout, the digits that start a row stand for those lines, each with its line end.
    text = re.sub(r"(?m)^[012]+", lambda run: "".join(forms[lines[int(d)]] for d in run[0]), layout)
    assert clips(text) == [lines[int(digit)] for digit in order]


def test_a_hyphen_under_a_chord_joins_syllables():
    assert clips("C      G\nLamps a-long the sea-wall\n") == ["Lamps a-long the sea-wall|C G"]
    assert clips("C       G\nLamps a-long the sea-wall\n") == ["Lamps along the sea-wall|C G"]


def test_intro_chords_do_not_take_the_next_lyric():
    assert clips("Intro: C F\nUnaccompanied words\n" + OVER[LAMPS]) == [LAMPS]


def test_german_b_is_b_flat_only_beside_h():
    assert clips("H7 B\nfirst line\n") == ["first line|B7 Bb"]
    assert clips("E7 B\nfirst line\n") == ["first line|E7 B"]


@pytest.mark.parametrize(
    "header",
    [
        "{title: Harbour}\n{artist: Nobody}\n{key: Em}\n",
        "{t:Harbour}\n{st:Words by Nobody, 1999}\n{meta: key Em}\n",
        "Harbour\nNobody\nKey: [Em]\nTempo: 90\n\n",
        "TITLE: Harbour\nARTIST: Nobody\nKEY: E minor\nCapo 2\n",
        "\n\nHarbour\nby Nobody\n\nKey of Em\n\n",
    ],
)
def test_headers_and_several_songs_in_a_file(header):
    songs = sheets.parse_sheet(
        header
        + INLINE[LAMPS]
        + "\n"
        + header.replace("\n\nKey", "\nKey").replace("Harbour", "Home")
        + OVER[HOME]
    )
    found = [
        (s.title, s.artist, str(s.declared_key), [line.text for line in s.lines]) for s in songs
    ]
    assert found == [
        ("Harbour", "Nobody", "E:min", ["Lamps along the wall"]),
        ("Home", "Nobody", "E:min", ["Carry me home"]),
    ]


def test_a_chorus_is_not_recalled_from_another_song():
    _, second = sheets.parse_sheet(
        "{soc}\n" + INLINE[LAMPS] + "{eoc}\n{new_song}\n" + INLINE[HOME] + "{chorus}\n"
    )
    assert [line.text for line in second.lines] == ["Carry me home"]
    assert second.warnings == ("line 6: no earlier chorus to repeat",)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\n\n", " \t\n"])
def test_encodings_line_ends_and_double_spacing(tmp_path, encoding, end):
    text = f"[Chorus]\n{OVER[LAMPS]}{OVER[BOAT]}\nC  G\nI’ll wait at the café\n\n[Chorus]\n"
    (tmp_path / "song").write_bytes(text.replace("\n", end).encode(encoding))
    (song,) = sheets.read_sheet(tmp_path / "song")
    assert song.lines == sheets.parse_sheet(text)[0].lines
    assert clips(text) == [LAMPS, BOAT, "I’ll wait at the café|C G", LAMPS, BOAT]


def test_valid_utf_8_is_never_taken_for_windows_1252(tmp_path):
    text = (
        "id,artist,valence,arousal\n2,Zoë Ash,3.125,−3\n1003,Bo Lee,−0.5,3.3\n4,Bo Lee,5.25,1.75\n"
    )
    (tmp_path / "a").write_text(text, "utf-8")
    assert files.read_text(tmp_path / "a") == text


def test_a_sheet_in_capitals_keeps_its_minor_chords():
    assert clips("EM  BB  F#M7\nLAMPS\n") == ["LAMPS|Em Bb F#m"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "song: empty file"),
        (bytes(range(256)) * 8, "song: binary file"),
        (b"Only words here\nand more of them\n", "song: no chords found"),
        (b"G D\nLamps x99999\n", "song:2: repeat count too large: x99999"),
        (b"[Chorus] x32\n" + b"[G]la x32\n" * 9, "song:1: too many repeats"),
        (b"G\n" + b"la " * 1000, "song:2: line too long"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named_with_their_cause(tmp_path, content, message):
    (tmp_path / "song").write_bytes(content)
    with pytest.raises(FileError, match=message):
        sheets.read_sheet(tmp_path / "song")


def test_a_folder_goes_on_past_what_it_cannot_read(tmp_path):
    with (tmp_path / "a-huge").open("wb") as file:
        file.truncate(100_000_000)
    os.mkfifo(tmp_path / "b-pipe")
    (tmp_path / "c-dangling").symlink_to("nowhere")
    (tmp_path / "d-loop").symlink_to(tmp_path)
    (tmp_path / ".hidden").write_bytes(b"\0")
    (tmp_path / "e-good").write_text(OVER[LAMPS])
    *errors, song = sheets.read_sheets(tmp_path)
    assert [error.reason for error in errors] == [
        "file too large",
        "not a readable file",
        "no such file or directory",
    ]
    assert song.lines[0].text == "Lamps along the wall"


words = st.lists(
    st.sampled_from(["lamps", "along", "the", "harbour", "wall", "every", "boat", "I'm", "café"]),
    min_size=4,
    max_size=7,
)
symbols = st.lists(
    st.builds(
        str.__add__,
        st.sampled_from(["C", "F#", "Bb", "A", "E"]),
        st.sampled_from(["", "m", "7", "maj7", "m7b5", "sus4", "/G"]),
    ),
    min_size=1,
    max_size=4,
)


@given(st.lists(st.tuples(words, symbols), min_size=1, max_size=5), st.sampled_from(["", "\n"]))
def test_a_song_reads_the_same_in_both_notations(lines, gap):
    over = "".join(f"{'   '.join(row)}\n{' '.join(text)}\n{gap}" for text, row in lines)
    inline = "".join(
        " ".join(f"[{row[i]}]{word}" if i < len(row) else word for i, word in enumerate(text))
        + f"\n{gap}"
        for text, row in lines
    )
    for sheet in (over, inline):
        (song,) = sheets.parse_sheet(sheet)
        assert [(line.text.split(), list(line.chords)) for line in song.lines] == lines


@given(
    st.lists(
        st.sampled_from(
            [
                *"\n\n\n []{}():-|/#x2",
                "G",
                "Am",
                "H",
                "Chorus",
                "soc",
                "eoc",
                "sot",
                "title",
                "ns",
                "la",
                "Key",
                "repeat",
                "N.C.",
            ]
        ),
        max_size=40,
    )
)
def test_any_text_reads_or_is_refused(pieces):
    with contextlib.suppress(FileError):
        for song in sheets.parse_sheet("".join(pieces)):
            assert all(
                len(line.chords) == len(line.cast) and (line.text or line.cast)
                for line in song.lines
            )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[G]Lamps along the [D /F#]wall", [("Lamps along the wall", "G D/F#")]),
        ("[Am7/ G]Lamps along the [ C / Bb ]wall", [("Lamps along the wall", "Am7/G C/Bb")]),
        ("(G)Lamps along the (D / F#)wall", [("Lamps along the wall", "G D/F#")]),
        ("G     D / F#\nLamps along", [("Lamps along", "G D/F#")]),
        ("G / D\nLamps along", [("Lamps along", "G D")]),
        ("C / E / F /\nLamps along", [("Lamps along", "C E F")]),
        ("[C / Am]Lamps [G / D / C]along", [("Lamps along", "C Am G D C")]),
        ("[G]Lamps a\\\n  long \\ \n\tthe [D]wall\\", [("Lamps along the wall", "G D")]),
        ("{title: The \\\n Harbour}\n[G]Lamps", [("Lamps", "G")]),
        ("G \\\nLamps\n[C] \\ \\\n[D]along", [("Lamps", "G"), ("", "C"), ("along", "D")]),
        ("[B\\u266d]Caf\\u00E9 \\ud83c\\udfb8\\u{1F3B8} cafe\\u0301", [("Café 🎸🎸 café", "B♭")]),
    ],
)
def test_spaced_bass_notes_and_backslashes(text, expected):
    (song,) = sheets.parse_sheet(text)
    assert [(line.text, " ".join(line.chords)) for line in song.lines] == expected


def test_a_fault_below_a_continued_line_is_named_by_its_own_number():
    with pytest.raises(FileError, match=":3: repeat count"):
        sheets.parse_sheet("[G]Lamps \\\nalong\n[D]the wall x99")
