"""Censored and stretched English."""

import hypothesis
import hypothesis.strategies as st
import pytest

from jaxmer.datasets import spelling, tokens


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("F**k that s**t, motherf**ker", "Fuck that shit, motherfucker"),
        ("Nooooo, pleeease, b***h", "No, please, bitch"),
        ("f*** this sh*t, f***in' a**hole!", "fuck this shit, fuckin' asshole!"),
        (
            "F#@K off, sh!t, a$$, f--k, d_mn, f*k, **it",
            "FUCK off, shit, ass, fuck, damn, fuck, shit",
        ),
        ("Sooooo goooood, I looovveee yoouuu", "So good, I love you"),
        ("Lo-o-ove me, b-b-baby, I'm fallllinnn'", "Love me, baby, I'm fallin'"),
        ("Whyyyy, heyyy-heyyy, *sooo* saaad", "Why, hey-hey, *so* sad"),
    ],
)
def test_a_model_reads_the_words_that_are_meant(written, meant):
    assert tokens.passages(written) == [meant]
    assert tokens.in_english(written) == tokens.in_english(meant)


@pytest.mark.parametrize(
    "text", ["*hit* me as! he-- a-- co-op", "**** C# $5 a@b.c Henry III www", "Schifffahrt, p*ta"]
)
def test_other_text_is_left_alone(text):
    assert spelling.restored(text) == text


@pytest.mark.parametrize(
    ("text", "english"),
    [
        ("F**k that s**t, motherf**ker Nooooo, pleeease, b***h", True),
        ("My n***a, q**z x*** is gone", True),
        ("Staaaay, pleeease, foreverrrr", True),
        ("Nooooo, mi amooor, por favooor", False),
        ("Hijo de p*ta, vete a la m**rda", False),
        ("Sch**ße, ich liebe diiiich", False),
    ],
)
def test_neither_hides_the_language(text, english):
    assert tokens.in_english(text) == tokens.may_be_english(text) == english


@hypothesis.given(st.text("afks*#$!_-' İß"))
def test_the_number_of_words_stays(text):
    assert len(spelling.restored(text).split()) == len(text.split())
