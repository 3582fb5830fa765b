"""Lyrics with no times, as sites serve them and people paste them."""

import contextlib
import itertools
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxmer.datasets import songs
from jaxmer.datasets import songs as song_loader
from jaxmer.errors import FileError
from jaxmer.music.songs import Segment, Song
from jaxmer.readers import discovery, sheets
from jaxmer.readers.lyrics import cleaning, lyric_files, notices, synced

LINES = ["Lamps along the wall", "Every boat & I'm asleep", "Carry me home"]
A, B, C = LINES


def sung(text):
    (song,) = lyric_files.parse_lines(text, Path("Nobody - Harbour.txt"))
    return [line.text for line in song.lines]


@pytest.mark.parametrize(
    "text",
    [
        f"{A}<br>{B}<BR />\n{C}<br/>",
        f"<div class='lyrics'><!-- no copying --><p><i>{A}</i></p><p>Every boat &amp; I&#39;m asleep</p>{C}</div>",
        f"{A}&lt;br&gt;{B}&lt;br&gt;{C}",
        rf"{A}\n{B}\r\n{C}",
        f"1 ContributorHarbour Lyrics{A}\n{B}\nYou might also like{C}Embed",
        f"48 Contributors\nTranslations\nEspañol\nHarbour Lyrics\nA song about a port… Read More \n[Verse 1: Nobody]\n{A}\nSee Nobody LiveGet tickets as low as $45You might also like[Chorus]\n{B}\n{C}1.2KEmbed",
        f"Harbour Lyrics\n{A}\n{B}\nYou might also like\nOne\nAnn\nTwo\nBo\nThree\nCy\n[Chorus]\n{C}\n12\nEmbed",
        f"{A}\n{B}\n{C}\n...\n\n******* This Lyrics is NOT for Commercial use *******\n(1409623456789)",
        f"{A}\n{B}\n{C}\n\nSource: LyricFind\nSongwriters: Ann Lee / Bo Lee\nHarbour lyrics © Lee Music",
        f'"Harbour" lyrics\n{A}\n{B}\n{C}\nSubmit Corrections\nThanks to Ann for adding these lyrics.\nWriter(s): Ann Lee',
        f"Paroles de la chanson Harbour par Nobody\r\n{A}\r\n{B}\r\n{C}",
        f"Title: Harbour\nArtist: Nobody\nWords and music by Ann Lee\n\n{A}\n{B}\n{C}\nhttps://lyrics.example/harbour",
        f"Songtext von Nobody\nText: Ann Lee\n{A}\n{B}\n{C}\nKommentar schreiben\nFehler melden",
        f"Текст песни Harbour\n{A}\n{B}\n{C}\nДобавить комментарий",
        f"{A}\n{B}\n{C}\nSorry, we are not allowed to show the full lyrics",
        f"{A}\nShare these lyrics\n{B}\n{C}",
        f"1. {A}\n2. {B}\n3.{C}",
        f"1) {A}\n{B}\n\n(2) {C}",
        f"I. {A}\nII. {B}\nIII. {C}",
        f"1 {A}\n{B}\n\n2 {C}",
        f"1.\n{A}\n{B}\n\n2\n{C}",
        f"v1:{A}\nV2: {B} [bg:(asleep)]\nv1000:{C}",
        f"Male: {A}\n(Female) {B}\n[Both] {C}",
        f"男：{A}\n女：{B}\n（合）{C}",
        f"Ann: {A}\nBo Lee: {B}\nAnn: {C}",
        f"[Ann:] {A}\n[Bo] {B}\n[Ann] {C}",
        f"Nobody - Harbour\n\nVerse One: Ann Lee\n{A} [x2]\n(Guitar solo)\n*CHORUS*\n{B}\nChorus: {C}\n(Repeat chorus x2)",
    ],
)
def test_only_the_sung_lines_are_read(text):
    assert sung(text) == LINES


@pytest.mark.parametrize(
    "line",
    [
        "Written by the hand of fate",
        "WRITTEN BY THE WIND",
        "Music by the river all night long",
        "Produced by a broken home",
        "Made by you",
        "You might also like the way I dance",
        "You might also like me",
        "And I said: never again",
        "Words: they only let me down",
        "Bridge over the water",
        "Second verse, same as the first",
        "Chorus of angels",
        "Solo",
        "(Oh, the music)",
        "(Break)",
        "{I love you too}",
        "I <3 you and R&B",
        "Stay - don't go",
        "Stand by Me",
        "These thorns embed",
        "I wrote you all these lyrics",
        "7 nights and 40 days",
        "他说：我爱你",
        "A",
        "Sorry, I was never there",
        "Sorry, no love found",
        "Not found in any church",
        "No words, no song",
        "Przepraszam, że cię nie ma",
        "1, 2, 3, go",
        "2 hearts in the dark",
        "1.5 miles from home",
    ],
)
def test_a_sung_line_stays_wherever_it_stands(line):
    lines = [line, *LINES * 5, line, *LINES * 5, line]
    assert sung("\n".join(lines)) == lines


@pytest.mark.parametrize(
    "lines",
    [
        ["Sorry"],
        ["Sorry, I have to go", "No one found me"],
        ["1 for the money", "2 for the road"],
        ["1", "2", "3", A],
        ["Monday: I wait", "Tuesday: I call", "Friday: I go"],
        ["He said: stay", "She said: no", "He said: why", "She said: go"],
        [A, "No lyrics found", B],
        ["No results", A, "No results", B],
    ],
)
def test_a_short_lyric_stays_whole(lines):
    assert sung("\n".join(lines)) == lines


@pytest.mark.parametrize(
    ("lines", "kept"),
    [
        ("furniture doubtful doubtful furniture", "doubtful doubtful"),
        ("furniture doubtful furniture sung", "sung"),
        ("sung doubtful furniture", "sung doubtful"),
        ("sung furniture sung", "sung furniture sung"),
        ("notice sung sung", "notice sung sung"),
        ("notice doubtful", ""),
        ("furniture notice", ""),
    ],
)
def test_a_line_is_judged_by_its_place(monkeypatch, lines, kept):
    odds = {"furniture": (2, -5), "notice": (2, 5), "doubtful": (-1, 0), "sung": (-6, 0)}
    monkeypatch.setattr(notices, "log_odds", odds.get)
    assert list(itertools.compress(lines.split(), notices.are_sung(lines.split()))) == kept.split()


@pytest.mark.parametrize("form", ["{}", "[00:00.00]{}", "1\n00:00:01,000 --> 00:00:05,000\n{}"])
@pytest.mark.parametrize(
    "notice",
    [
        "Sorry, no lyrics found.",
        "We do not have the lyrics for Crying Alone yet.",
        "THIS TRACK IS AN INSTRUMENTAL",
        "Oops!\n[00:02.00]Lyrics not available",
        "Désolé, paroles introuvables",
        "此歌曲为没有填词的纯音乐，请您欣赏",
        '{"error": "No lyrics found"}',
        "<html><head><title>404 Not Found</title></head><body><h1>Not Found</h1></body></html>",
    ],
)
def test_a_notice_has_no_words(notice, form):
    with pytest.raises(synced.NoWordsError):
        sung(form.format(notice if form.startswith("[") else notice.replace("[00:02.00]", "")))


def test_a_notice_in_memory_is_not_scored():
    with pytest.raises(synced.NoWordsError):
        song_loader.load(*discovery.find([Song(lyrics="Lyrics for this song are coming soon.")]))


@given(st.lists(st.sampled_from([*LINES, "No lyrics found", "Print lyrics", "Oops!", "\ud83d"])))
def test_no_mixture_of_notices_and_furniture_costs_a_lyric_a_line(lines):
    lines = [*lines, A, *lines, B, C, *lines]
    assert all(x for line, x in zip(lines, notices.are_sung(lines), strict=True) if line in LINES)


def test_a_lyric_on_one_long_line_is_cut_up():
    words = f"{A} {B} {C} ".split() * 400
    (piece,) = song_loader.load(*discovery.find([Song(lyrics=" ".join(words))]))
    assert " ".join(line.text for line in piece.lines).split() == words
    assert max(len(line.text.split()) for line in piece.lines) == 40


@given(
    st.lists(
        st.sampled_from(
            [*"\n\n[]<>():&;\\ ", "Chorus", "by", "Lyrics", "br", "la", "Embed", "x2", "词"]
        )
    )
)
def test_any_text_reads_or_is_refused(parts):
    with contextlib.suppress(FileError):
        assert all(line == " ".join(line.split()) for line in sung("".join(parts)))
    assert all(cleaning.sung_lines("".join(parts)))


def test_each_line_gets_the_chords_of_the_line_most_like_it():
    words = "lamp wall boat home tide rope gull mast".split()
    texts = [
        " ".join(words[n >> shift & 7] for shift in (0, 3, 6)) + f" on day {n}" for n in range(300)
    ]
    symbols = ["C", "Dm", "Em", "F", "G", "Am", "Bb"]
    (sheet,) = sheets.parse_sheet("\n".join(f"[{symbols[n % 7]}]{x}" for n, x in enumerate(texts)))
    lines = [*(Segment(f"Oh, {text}!") for text in texts), Segment("nothing of the kind")]
    found = [line.cast for line in songs.with_sheet(lines, sheet)]
    assert found == [*(line.cast for line in sheet.lines), ()]
