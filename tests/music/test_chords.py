import mir_eval
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxmer.music import chords

FORMS = {
    "maj": "C Cmaj C5 C6 C6/9 C69 Cmaj7 CM7 Cma7 CΔ C△7 Cmaj9 C7M Cadd9 C(add9) C(9) C2 Csus Csus2 Csus4 C+ Caug C/G",
    "min": "Cm Cmin Cmi C- C-7 Cm7 Cm6 Cm6/9 Cm9 Cm11 CmMaj7 Cmmaj7 Cm(maj7) Cmadd9 Cm/Eb Cm7/Bb Cm+9",
    "7": "C7 C9 C11 C13 C7sus4 C9sus4 C7b9 C7#9 C7(b9,#11) C7b5 C7-5 C7+5 Caug7 C+7 C7alt C7/E C7no3",
    "dim": "Cdim Cdim7 C° Cº7 Co7 Cø Cø7 Cm7b5 Cm7♭5 Cm7-5 Cm7(b5) Cmb5",
}


@pytest.mark.parametrize("quality", FORMS)
def test_casts_each_spelling_of_a_quality(quality):
    symbols = FORMS[quality].split()
    assert {symbol: chords.cast(symbol) for symbol in symbols} == dict.fromkeys(
        symbols, (0, quality)
    )


@pytest.mark.parametrize(
    ("symbol", "harte"),
    [
        ("B♭", "Bb:maj"),
        ("F♯m", "F#:min"),
        ("Cb", "B:maj"),
        ("H7", "B:7"),
        ("Fism", "F#:min"),
        ("Es", "Eb:maj"),
        ("Esus4", "E:maj"),
        ("Bb5", "Bb:maj"),
    ],
)
def test_roots(symbol, harte):
    assert str(chords.cast(symbol)) == harte


@pytest.mark.parametrize(
    "word", ["", "Go", "Do", "Bad", "Add", "Dad", "Amen", "Halt", "Chorus", "N.C.", "C:"]
)
def test_words_are_not_chords(word):
    assert chords.cast(word) is None


@pytest.mark.parametrize("root", ["C", "F#", "Bb", "Cb"])
@pytest.mark.parametrize(
    "kind",
    [
        "maj",
        "min",
        "7",
        "min7",
        "maj7",
        "5",
        "maj6",
        "sus4(b7,9)",
        "min9",
        "9",
        "13",
        "dim",
        "hdim7",
        "aug(b7)",
        "minmaj7",
        "1(b3,b7)",
        "maj/5",
    ],
)
def test_harte_casts_agree_with_mir_eval(root, kind):
    number, notes, _ = mir_eval.chord.encode(f"{root}:{kind}")
    expected = ("dim" if notes[6] else "min") if notes[3] else "7" if notes[10] else "maj"
    assert chords.cast(f"{root}:{kind}") == (number, expected)


def test_the_48_chords_read_back_from_both_of_their_forms():
    assert len(set(chords.ALL_CHORDS)) == 48
    for chord in chords.ALL_CHORDS:
        assert chords.cast(str(chord)) == chords.cast(chord.symbol) == chord
        assert chords.is_plain(chord.symbol)
    assert not any(map(chords.is_plain, ["Am7", "C/G", "Dsus4"]))


@given(st.text("ABCHb#m7maj5dimsu:/()+-,9♭", max_size=12))
def test_any_text_casts_to_one_of_the_48_or_to_nothing(text):
    assert chords.cast(text) in (None, *chords.ALL_CHORDS)
