"""`align` and `predict --align`, with a stand-in for the acoustic model but in the last test."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxmer
from jaxmer.datasets import songs
from jaxmer.errors import FileError
from jaxmer.features import alignment
from jaxmer.inference.predictor import Predictor
from jaxmer.library import updates
from jaxmer.music import chords
from jaxmer.music.chords import TimedChord
from jaxmer.music.songs import Segment, Song
from jaxmer.reports import aligned_lyrics, timeline
from tests import STORED, catalogues, singing, sounds

VERSE = "The harbour lights are burning low tonight"
CHORUS = "So carry me home across the happy water"
UNSUNG = ["Nobody knows why the jackdaws cry", "Six big foxes jump over my quiet grave"]
LAST = "And morning finds us walking by the river"
LYRICS = "\n".join([VERSE, CHORUS, *UNSUNG, LAST])
SAMPLES, STARTS = singing.sing(5, VERSE, CHORUS, 6, LAST, CHORUS, 1)
PERFORMED = [VERSE, CHORUS, LAST, CHORUS]
# The second chord comes with "burning", whose first letter is the verse's 24th sign.
CHANGES = [0, 2, 5 + 23 * singing.LETTER_SECONDS, 13, 15, 18, 30]
PLAYED = [
    TimedChord(start, end, chords.cast(name))
    for name, start, end in zip("G C Am F G7 Dm".split(), CHANGES, CHANGES[1:], strict=False)
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tmp_path_factory.mktemp("model")


@pytest.fixture
def folder(model, tmp_path, monkeypatch):
    """The working folder, with music/a.wav and its lyrics."""
    singing.install(model, monkeypatch)
    monkeypatch.setattr(alignment, "MODEL", str(model))
    monkeypatch.setattr(songs, "_recognised", lambda _: PLAYED)
    monkeypatch.chdir(tmp_path)
    add("music/a", LYRICS)
    return Path("music")


def add(name, text, suffix=".txt"):
    sounds.write(Path(f"{name}.wav"), SAMPLES)
    if text:
        Path(name + suffix).write_text(text, encoding="utf-8")


def contents(folder):
    return {x.as_posix(): x.read_bytes() for x in Path(folder).rglob("*") if x.is_file()}


def test_json_has_every_written_line_in_order(folder, cli):
    (folder / "a.txt").rename("words.txt")
    status, out, _ = cli("align", "music/a.wav", "words.txt", "--json")
    found = json.loads(out)
    assert (status, Path(found["path"]), found["status"]) == (0, folder / "a.wav", "ok")
    assert [line["text"] for line in found["lines"]] == LYRICS.split("\n")
    assert [line["start"] for line in found["lines"]] == [*STARTS[:2], None, None, STARTS[2]]
    assert [line["start"] for line in found["lines"][1]["repeats"]] == STARTS[3:]
    assert found["lines"][0]["words"][1] == {"text": "harbour", "start": 5.32, "end": 5.82}
    assert jaxmer.align("music/a.wav", "words.txt") == [found]
    (held,) = jaxmer.align(Song(lyrics=LYRICS, audio=SAMPLES, rate=singing.RATE))
    assert held["lines"][0]["words"] == found["lines"][0]["words"]
    assert list(contents(folder)) == ["music/a.wav"]


def test_the_lrc_reads_back_to_the_same_times(folder, cli):
    status, out, err = cli("align", "music/a.wav")
    assert status == 0
    assert "not heard have no times: 2 of 5" in err
    assert "[00:05.00]<00:05.00>The <00:05.32>harbour <00:05.96>lights " in out
    lines = jaxmer.align("music/a.wav")[0]["lines"]
    sung = [lines[0], lines[1], lines[4], *lines[1]["repeats"]]
    (read,) = jaxmer.read(Song(lyrics=out))
    assert [(x.text, x.start, x.end) for x in read.lines] == [
        (x["text"], x["start"], x["end"]) for x in sung
    ]


SIGNS = [
    "[00:09.00]",
    "<00:09.00>",
    "[G]",
    "{new_song}",
    "#",
    "\\",
    "\\u005bG]",
    "<b",
    "&#91;",
    "]",
]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(SIGNS), min_size=1, max_size=4), st.sampled_from(["", " "]))
def test_a_users_text_stays_text(signs, space):
    odd = space.join(signs)
    text = f"{odd} carry me home {odd}"
    words = tuple(alignment.Word(word, 1.0, 2.0) for word in text.split())
    found = alignment.Alignment("ok", "", (alignment.Line(text, 1.0, 2.0, 1.0, words),) * 2)
    played = (TimedChord(0, 3, chords.cast("Am")),)
    song = Song("a", (Segment(text, 1, 2),), f"{odd}\n[offset:900]}}\n[C]x", recognised=played)
    (timed,) = jaxmer.read(Song(lyrics=aligned_lyrics.lrc(song, found)))
    (sheet,) = jaxmer.read(Song(sheet=aligned_lyrics.chordpro(song, found)))
    assert [(x.start, x.end) for x in timed.lines] == [(1, 2)]
    assert [x.chords for x in sheet.lines] == [("Am",)] * 2
    assert all("carry me home" in x.text for x in (*timed.lines, *sheet.lines))


def test_recognised_chords_stand_over_their_words(folder, cli):
    assert cli("align", "music/a.wav", "--out=a.cho")[:2] == (0, "a.cho\n")
    text = Path("a.cho").read_text(encoding="utf-8")
    assert "were recognised" in text
    assert songs.load(Song("a", files=(Path("a.cho"),)))[0].heard == ("chords",)
    assert "[G]\n\n{x_start: 00:05.00}\n[C]The harbour lights are [Am]burning low tonight\n" in text
    assert [(x.text, " ".join(x.chords)) for x in jaxmer.read("a.cho")[0].lines] == [
        ("", "G"),
        (VERSE, "C Am"),
        (CHORUS, "Am"),
        ("", "F G7"),
        (LAST, "Dm"),
        (CHORUS, "Dm"),
    ]


def test_a_users_sheet_keeps_its_chords_in_their_places(folder):
    rows = ["Capo: 2", "", "[Intro]", "Bb Eb", "", "[Verse]", "Bb  Gm7/F", VERSE, "", "F7sus4"]
    rows += [CHORUS, f"[Cm]{UNSUNG[0]}", UNSUNG[1], LAST.replace("walking", "walk[Eb]ing")]
    add("music/a", "\n".join(rows))
    text = jaxmer.align("music/a.wav", format="chordpro")[0]["text"]
    assert "{x_start: 00:05.00}\n[Bb]The [Gm7/F]harbour lights" in text
    assert f"{{x_start: 00:{STARTS[1]:05.2f} 00:{STARTS[3]:05.2f}}}\n[F7sus4]So carry" in text
    assert "walk[Eb]ing" in text
    assert "Capo: 2" in text
    assert "recognised" not in text
    assert jaxmer.read(Song(sheet=text))[0].lines == jaxmer.read("music/a.txt")[0].lines


def test_a_sheets_repeat_marks_give_their_times_to_the_row_that_is_repeated(folder):
    samples, starts = singing.sing(1, CHORUS, VERSE, CHORUS, LAST, LAST, CHORUS, 1)
    rows = ["{soc}", f"[F]{CHORUS}", "{eoc}", f"[C]{VERSE}", "{chorus}", f"[G]{LAST} x2"]
    song = Song(sheet="\n".join([*rows, f"[Am]{CHORUS}"]), audio=samples, rate=singing.RATE)
    text = jaxmer.align(song, format="chordpro")[0]["text"]
    assert [
        (chord, [float(stamp[3:]) for stamp in stamps.split()])
        for stamps, chord in re.findall(r"{x_start: (.*)}\n\[(\w+)", text)
    ] == [("F", starts[:3:2]), ("C", starts[1:2]), ("G", starts[3:5]), ("Am", starts[5:])]


def test_a_row_gets_no_time_from_a_title_or_a_recalled_chorus_with_its_words():
    rows = ["One", "", "{soc}", "[C]One", "[F]two", "{eoc}", "[G]three", "{chorus}", "[Am]two"]
    lines = jaxmer.read(Song(sheet="\n".join(rows)))[0].lines
    timed = tuple(alignment.Line(line.text, at) for at, line in enumerate(lines))
    text = aligned_lyrics.timed_sheet("\n".join(rows), alignment.Alignment("ok", "", timed))
    assert re.findall(r"{x_start: (.*)}\n(.*)", text) == [
        ("00:00.00 00:03.00", "[C]One"),
        ("00:01.00 00:04.00", "[F]two"),
        ("00:02.00", "[G]three"),
        ("00:05.00", "[Am]two"),
    ]


def test_a_chord_that_passes_between_two_lines_stays_with_the_first():
    spans = {"one": (0.0, 2.0), "two": (2.2, 4.0)}
    lines = [alignment.Line(x, *span, 1, (alignment.Word(x, *span),)) for x, span in spans.items()]
    played = [(0, 1.8, "C"), (1.8, 2.4, "G"), (2.4, 4, "F")]
    song = Song("a", recognised=tuple(TimedChord(a, b, chords.cast(x)) for a, b, x in played))
    text = aligned_lyrics.chordpro(song, alignment.Alignment("ok", "", tuple(lines)))
    assert text.endswith("[C]one [G]\n{x_start: 00:02.20}\n[F]two\n")


def test_a_recording_finds_its_lyrics_however_they_are_given(folder, cli):
    Path("words.txt").write_text(LYRICS)
    add("music/b", LYRICS)
    Path("music/b.cho").write_text(f"[C]{VERSE}")
    (expected,) = jaxmer.align("music/a.wav", format="lrc")
    assert cli("align", *folder.glob("b.*"))[:2] == (0, expected["text"])
    several = jaxmer.align(["music/a.wav", "music/b.wav", "music/b.txt"])
    for found in (*several, *jaxmer.align("music/b.wav", Song(lyrics=LYRICS))):
        assert found["lines"] == expected["lines"]
    with pytest.raises(jaxmer.JaxmerError, match="one recording"):
        jaxmer.align(folder, "words.txt")
    for paths in (["music/a.wav"], ["words.txt", "music/a.wav"]):
        for out in ([], [f"--out=out{len(paths)}"]) * 2:
            printed = cli("predict", *paths, *out, "--align", "--model=open", "--json")[1]
            assert [line["start"] for line in json.loads(printed)["timeline"]] == STARTS


def test_outputs_go_where_their_names_say(folder, cli, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(Path("home").absolute()))
    cli("align", "music/a.wav", "--out=~/words")
    song = Song(lyrics=LYRICS, audio=SAMPLES, rate=singing.RATE, title="AC/DC: live?")
    jaxmer.align(song, out="~/words")
    assert sorted(contents("home")) == ["home/words/AC_DC_ live_.lrc", "home/words/a.lrc"]


def test_a_model_is_needed_only_for_lyrics_to_align_and_its_damage_is_one_error(
    folder, cli, monkeypatch
):
    def damaged(*args):
        raise FileError("model.safetensors", "damaged")

    add("music/b", LYRICS)
    with monkeypatch.context() as patch:
        patch.setattr(alignment.Aligner, "align", damaged)
        assert cli("align", folder) == (1, "", "error: model.safetensors: damaged\n")
    assert cli("align", folder)[0] == cli("align", folder, "--aligner=./absent")[0] == 0


def test_a_folder_goes_on_past_songs_that_get_no_times_and_a_rerun_changes_nothing(folder, cli):
    add("music/b", "\n".join(UNSUNG))
    add("music/c", "")
    add("music/d", f"[00:01.00]{VERSE}", ".LRC")
    sounds.encode(folder / "e.flac", SAMPLES, tags={"lyrics": LYRICS})
    before = contents(folder)
    status, out, err = cli("align", folder)
    after = contents(folder)
    assert (status, list(map(Path, out.split()))) == (0, [folder / "a.lrc", folder / "e.lrc"])
    assert before.items() < after.items()
    assert after["music/a.lrc"] == after["music/e.lrc"]
    assert re.search(r"b.wav: no times: .*not heard.*c.wav: no times: .*no lyrics", err, re.DOTALL)
    assert "d.wav: left as it is" in err
    assert "song/s" not in err  # A log gets no progress bar in its first minute.
    assert cli("align", folder)[:2] == (0, "")
    assert contents(folder) == after
    assert len(jaxmer.align("music/a.wav")[0]["lines"]) == 5
    assert [cli("align", f"music/{x}.wav")[:2] for x in "bc"] == [(1, "")] * 2

    (folder / "0.wav").write_text("not a sound")
    (folder / "0.txt").write_text(LYRICS)
    status, out, _ = cli("align", folder, "--json")
    statuses = [json.loads(row)["status"] for row in out.splitlines()]
    assert (status, statuses[:4]) == (1, ["error", "ok", "no_match", "no_words"])


def test_no_file_is_replaced(folder, cli):
    add("music/live/a", LYRICS.lower())
    for _ in range(2):
        assert cli("align", folder, "--out=music/out")[0] == 0
        assert sorted(contents("music/out")) == ["music/out/a.lrc", "music/out/live/a.lrc"]
    Path("mine.lrc").write_text("mine")
    Path("link.lrc").symlink_to("absent.lrc")
    Path("alias").symlink_to("music/out")
    before = contents(".")
    for arguments in (
        ["music/a.wav", "--out=mine.lrc"],
        ["music/a.wav", "--out=link.lrc"],
        ["music/a.wav", "--out=music/a.txt"],
        ["music/live/a.wav", "--out=alias"],
        ["music", "--out=all.lrc"],
        ["music/a.wav", "--format=srt"],
        ["music/a.wav", "--out=new.srt"],
        ["music/a.wav", "--out=gs://bucket/a.lrc"],
    ):
        status, _, err = cli("align", *arguments)
        assert (status, err.count("error: "), contents(".")) == (1, 1, before)
    assert cli("align", "music/a.wav", "music/live/a.wav", "--out=both")[0] == 0
    assert contents("both") == {
        f"both/{name}": before[f"music/out/{name}"] for name in ("a.lrc", "live/a.lrc")
    }


def scored(predictor):
    return next(predictor.predict([Song("a", files=(Path("music/a.wav"), Path("music/a.txt")))]))[
        1
    ][0]


def test_predict_gives_lines_their_times_and_chords_and_the_song_the_same_score(folder):
    class Counting(catalogues.WordModel):
        def _mood(self, song):
            calls.append(song)
            mood = super()._mood(song)
            mood.valence_arousal[0, 0] = len(song.written or song.lines) / 10
            return mood

    predictor, calls = Predictor(Counting(), chords=True), []
    plain, timed = scored(predictor.aligning(None)), scored(predictor.aligning(True))
    assert [(x["text"], x["start"]) for x in timed["timeline"]] == list(
        zip(PERFORMED, STARTS, strict=True)
    )
    assert timed["timeline"][0]["chords"] == ["C:maj", "A:min"]
    assert (timed["song"], len(calls)) == (plain["song"], 2)
    assert (timed["alignment"]["status"], timed["alignment"]["unsung"]) == ("ok", UNSUNG)
    assert UNSUNG[0] in timeline.text(timed)
    assert "--align" not in timeline.text(timed)
    assert not plain["warnings"]
    updates.update(updates.UpdateRequest([folder], Path("out")), predictor, None, pytest.fail)
    page = "".join(x.read_text(encoding="utf-8") for x in Path("out").glob("*.html"))
    for shown in (plain["alignment"]["reason"], timeline.text(plain), page):
        assert re.search("words alone.*--align", shown)

    add("music/a", "\n".join(UNSUNG))
    wrong = scored(predictor.aligning(True))
    assert [(x["text"], x["start"]) for x in wrong["timeline"]] == [(x, None) for x in UNSUNG]
    assert wrong["alignment"]["status"] == "no_match"
    assert "not heard" in timeline.text(wrong)


def test_the_aligned_songs_of_a_folder_get_their_chords_unless_those_are_refused(folder):
    def first_chords(wanted):
        predictor = Predictor(catalogues.WordModel()).showing_chords(wanted, [folder])
        return scored(predictor.aligning(True))["timeline"][0]["chords"]

    assert (first_chords(None), first_chords(False)) == (["C:maj", "A:min"], [])


@pytest.mark.parametrize("name", ["open", STORED / "3/lyrics-export", STORED / "3/joint-export"])
def test_an_aligned_song_is_scored_as_written_and_its_lines_as_sung(folder, name):
    def near(row):
        return pytest.approx(list(row["emotions"].values()), abs=1e-5)

    (plain,), (timed,) = (jaxmer.predict(folder, model=name, align=x) for x in (False, True))
    Path("music/a.lrc").write_text(jaxmer.align(folder, format="lrc")[0]["text"])
    (sung,) = jaxmer.predict(["music/a.wav", "music/a.lrc"], model=name)
    assert list(timed["song"]["emotions"].values()) == near(plain["song"])
    assert list(timed["song"]["emotions"].values()) != near(sung["song"])
    for line, expected in zip(timed["timeline"], sung["timeline"], strict=True):
        assert list(line["emotions"].values()) == near(expected)


@pytest.fixture
def large():
    assert [Predictor.load(x).aligns_by_default for x in ("large", None)] == [True, False]
    return Predictor(catalogues.WordModel(), aligns_by_default=True)


def test_a_catalogue_scores_again_only_what_alignment_would_change(folder, large, caplog):
    def update(predictor):
        records, request = [], updates.UpdateRequest([folder], Path("out"))
        summary = updates.update(request, predictor, records.append, pytest.fail)
        return summary.scored, [x["timeline"][0]["start"] for x in records]

    add("music/b", f"[00:01.00]{VERSE}", ".lrc")
    add("music/c", LYRICS.lower())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(alignment, "MODEL", "./absent")
        assert update(large.aligning(None)) == (3, [None, 1, None])
        assert caplog.text.count("Lyrics are not aligned") == 1
        assert update(large.aligning(None))[0] == 0
    assert update(large.aligning(False))[0] == 0
    assert update(large.aligning(None)) == (2, [5, 1, 5])
    assert update(large.aligning(True)) == update(large.aligning(False)) == (0, [5, 1, 5])


@pytest.mark.parametrize("command", ["align", "predict --align --overwrite"])
def test_a_failed_download_is_one_error_and_loses_nothing(folder, cli, monkeypatch, command):
    def offline(*args, **kwargs):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    Path("out").mkdir()
    Path("out/songs.csv").write_text("kept")
    before = contents(".")
    status, out, err = cli(*command.split(), folder, "--out=out", "--aligner=hf://nobody/nothing")
    assert (status, out, len(err.splitlines()), contents(".")) == (1, "", 1, before)
    assert "Hugging Face did not supply it" in err


@pytest.mark.slow
def test_speech_over_a_band_with_the_real_models(hub_model, cli, tmp_path):
    if not shutil.which("espeak-ng"):
        pytest.skip("needs espeak-ng")
    aligner = f"--aligner={hub_model(alignment.MODEL, 'wav2vec2_checkpoints')}"
    mixture, starts = sounds.band("C Am F", 3.6), [0.8, 4.0, 7.6]
    for start, line in zip(starts, (VERSE, CHORUS, LAST), strict=True):
        subprocess.run(["espeak-ng", "-w", tmp_path / "line.wav", line], check=True)
        voice = soxr.resample(*soundfile.read(tmp_path / "line.wav"), singing.RATE)
        mixture[round(start * singing.RATE) :][: len(voice)] += voice
    song = [tmp_path / "a.wav", tmp_path / "a.txt"]
    sounds.write(song[0], mixture / 2)
    song[1].write_text(f"{VERSE}\n{CHORUS}\n{LAST}")

    assert cli("align", *song, aligner, f"--out={tmp_path / 'out'}")[0] == 0
    (read,) = jaxmer.read(tmp_path / "out/a.lrc")
    assert [line.start for line in read.lines] == pytest.approx(starts, abs=0.3)
    timed = json.loads(cli("predict", *song, aligner, "--json")[1])
    assert [line["start"] for line in timed["timeline"]] == [line.start for line in read.lines]
    assert [line["chords"][0] for line in timed["timeline"]] == ["C:maj", "A:min", "F:maj"]
    assert all(line["by"].keys() == {"lyrics", "audio"} for line in timed["timeline"])
    assert timed["song"] == jaxmer.predict(song)[0]["song"]
