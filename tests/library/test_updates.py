"""Whatever happens to a library, even during a run, the next run equals a fresh one."""

import base64
import contextlib
import dataclasses
import gc
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
import zlib
from pathlib import Path

import hypothesis
import mediafile
import numpy as np
import pytest
from hypothesis import strategies as st

from jaxmer.datasets import songs as song_loader
from jaxmer.inference import pools, predictor
from jaxmer.inference.moods import Mood
from jaxmer.library import plans, playlists, scanning, search, store, updates
from jaxmer.library.plans import Absence, Scoring
from jaxmer.library.store import SourceFiles, Stored
from jaxmer.music.emotions import EMOTIONS
from jaxmer.readers import audio, discovery, files
from jaxmer.reports import timeline
from tests import sounds
from tests.conftest import read_csv

WORDS = [f"I walk along the river and I sing {'my song again ' * n}tonight" for n in range(6)]


class StandIn:
    """A model whose scores are a hash of all that it is given."""

    name, labels, reads = "stand-in (0)", EMOTIONS, ("lyrics", "audio")
    embeds, tags = ("lyrics",), ()
    languages, research_only, reads_recognised_chords, signed = None, False, False, False
    target = None

    def __init__(self):
        self.spaces, self.widths = {"lyrics": "a (0)"}, {"lyrics": 4}
        self.scored, self.meanwhile = [], lambda: None

    def prepare(self, song):
        pass

    def score(self, songs):
        self.meanwhile()
        self.scored += [song.id for song in songs]
        return list(map(self._mood, songs))

    def _mood(self, song):
        sound = song.samples_at(16_000).tobytes() if song.waveform else b""
        text = "".join(line.text for line in song.lines)
        rng = np.random.default_rng(zlib.crc32(text.encode() + sound))
        rows = 1 + len(song.lines)
        mood = Mood(
            emotions=np.tile(rng.dirichlet([1] * 5), (rows, 1)),
            valence_arousal=np.tile(rng.uniform(-1, 1, 2), (rows, 1)),
        )
        vectors = rng.normal(size=(rows, 4))
        by = {
            name: Mood(outputs=mood.emotions if given else None, embedding=vectors)
            for name, given in (("lyrics", text), ("audio", sound))
        }
        return dataclasses.replace(mood, by=by)


@pytest.fixture
def model(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    stand_in = StandIn()
    monkeypatch.setattr(pools, "load", lambda name: stand_in)
    return stand_in


@pytest.fixture
def _one_at_a_time(monkeypatch):
    """Each song is read just before it is scored, and no thread reads ahead."""
    monkeypatch.setattr(predictor, "_GROUP", 1)
    monkeypatch.setattr(predictor, "_read_ahead", lambda entries, read: map(read, entries))


@pytest.fixture
def run(cli, model):
    def run(*args, command="predict", out="out", status=0):
        model.scored.clear()
        found, *said = cli(command, *args, f"--out={out}", "--notranscribe")
        assert found == status, said
        return "".join(said)

    return run


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def library(folder="music", names="abcd"):
    for name in names:
        write(f"{folder}/{name}.txt", f"{WORDS[0]} with my friend {name * 3}")


def swap(first, second):
    os.rename(first, "aside")
    os.rename(second, first)
    os.rename("aside", second)


def songs(folder="out"):
    return {row["id"]: row for row in read_csv(Path(folder, "songs.csv"))}


def contents(folder):
    """All that a catalogue shows, whatever the order of its rows."""
    found = [sorted(os.listdir(f"{folder}/pages"))]
    for name in ("songs", "lines"):
        rows = (list(row.items()) for row in read_csv(Path(folder, f"{name}.csv")))
        found.append(sorted(zip(rows, np.load(f"{folder}/{name}.npy").tolist(), strict=True)))
    return found


def change(kind, first, second, text):
    """One change to the library. The folders `x` and `y` may hold any of the same few names."""
    if kind == "write":
        if first.suffix == ".wav":
            sounds.write(first, sounds.tone(200 + 50 * text, 0.2 + text / 50))
        else:
            first.write_text(WORDS[text])
    elif kind == "spoil":
        first.write_bytes(b"\0\1" * (1 + text))
    elif kind == "swap folders":
        swap("music/x", "music/y")
    elif kind == "interrupt":
        raise KeyboardInterrupt
    elif first.exists() and kind == "delete":
        first.unlink()
    elif first.exists() and first != second and first.suffix == second.suffix:
        both = swap if second.exists() else os.replace
        {"rename": os.replace, "copy": shutil.copy2, "swap": both}[kind](first, second)


NAMES = [Path(f"music/{place}/{name}") for place in "xy" for name in ("a.txt", "b.txt", "a.wav")]
KINDS = ["write", "write", "swap", "swap folders", "rename", "copy", "delete", "spoil", "interrupt"]
CHANGES = st.lists(
    st.tuples(*map(st.sampled_from, (KINDS, NAMES, NAMES)), st.integers(0, len(WORDS) - 1)),
    max_size=4,
)


@pytest.mark.slow
@pytest.mark.usefixtures("_one_at_a_time")
@hypothesis.settings(
    max_examples=25,
    phases=[hypothesis.Phase.explicit, hypothesis.Phase.generate],  # Shrinking takes minutes.
    suppress_health_check=[hypothesis.HealthCheck.function_scoped_fixture],
)
@hypothesis.example(rounds=[([], [("swap", NAMES[2], NAMES[5], 0)], True)])
@hypothesis.given(
    rounds=st.lists(st.tuples(CHANGES, CHANGES, st.booleans()), min_size=1, max_size=3)
)
def test_after_any_changes_the_next_run_equals_a_fresh_one(model, rounds):
    def update(folder):
        options = {"pages": True, "array_inputs": ["lyrics"], "array_lines": True}
        request = updates.UpdateRequest([Path("music")], Path(folder), **options)
        model.scored.clear()
        updates.update(request, predictor.Predictor(model), None, lambda record: None)

    for folder in Path().iterdir():
        shutil.rmtree(folder)
    library(names="z")  # A library of which no song is left counts as away.
    update("out")
    for text, name in enumerate(NAMES):
        name.parent.mkdir(exist_ok=True)
        change("write", name, name, text)
    for before, during, undo in rounds:
        waiting = list(during)
        for step in before:
            if step[0] != "interrupt":
                change(*step)
        model.meanwhile = lambda waiting=waiting: waiting and change(*waiting.pop(0))
        with contextlib.suppress(KeyboardInterrupt):
            update("out")
        model.meanwhile = lambda: None
        for step in reversed(during[: len(during) - len(waiting)] if undo else ()):
            if step[0].startswith("swap"):
                change(*step)
    update("out")
    update("fresh")
    assert contents("out") == contents("fresh")
    update("out")
    assert all("corrupt audio" in songs()[name]["message"] for name in model.scored)


@pytest.mark.usefixtures("_one_at_a_time")
@pytest.mark.parametrize("suffix", [".txt", ".wav"])
@pytest.mark.parametrize("how", ["swap", "swap and back", "edit and restore", "folders and back"])
def test_files_that_change_during_a_run_keep_no_wrong_scores(run, model, monkeypatch, how, suffix):
    first, second = (Path(f"music/{folder}/b{suffix}") for folder in "xy")
    versions = [5, 1]

    def disturb():
        if how.startswith("edit"):
            change("write", first, None, versions.pop(0))
        else:
            swap(*((first, second) if how.startswith("swap") else ("music/x", "music/y")))

    def disturbed(entry, **options):
        """The files differ just while the song is read for the model."""
        if "decode" in options or entry.id != "music/x/b":
            return read(entry, **options)
        disturb()
        model.meanwhile = lambda: None if how == "swap" else (disturb(), model.__init__())
        return read(entry)

    for text, path in enumerate([first, second], 1):
        path.parent.mkdir(parents=True)
        change("write", path, None, text)
    with monkeypatch.context() as patch:
        read = song_loader.load
        patch.setattr(song_loader, "load", disturbed)
        run("music")
    if how == "swap":
        disturb()
    run("music")
    run("music", out="fresh")
    assert songs() == songs("fresh")


def test_songs_that_swap_names_between_runs_are_not_scored_again(run, model):
    library()
    run("music")
    before = songs()
    swap("music/a.txt", "music/b.txt")
    run("music")
    assert (model.scored, songs()["music/a"]["valence"]) == ([], before["music/b"]["valence"])


def test_wrong_scores_of_an_earlier_release_are_mended(run, model):
    library()
    run("music")
    with sqlite3.connect("out/catalogue.sqlite") as db:
        (first, a), (second, b), *_ = db.execute("SELECT * FROM records").fetchall()
        db.executemany("UPDATE records SET json = ? WHERE number = ?", [(b, first), (a, second)])
        db.execute("UPDATE entries SET stamp = 'of 0.3.0'")
    run("music")
    assert model.scored == ["music/a", "music/b"]


def test_words_that_a_release_spells_out_otherwise_are_scored_again(run, model, monkeypatch):
    library()
    write("music/e.txt", "pleeease come home to me tonight")
    with monkeypatch.context() as earlier:
        earlier.setattr(scanning, "__version__", "0.3.0 or before")
        earlier.setattr(scanning.spelling, "restored", str)
        run("music")
    run("music")
    assert model.scored == ["music/e"]


def test_a_plan_needs_no_disk():
    def source(name, content, stamp="old"):
        return SourceFiles(
            f"/m/{name}", "folder", "/m", (f"/m/{name}.txt",), "", "", stamp, content
        )

    class Catalogue(dict):
        entry, entries = dict.get, dict.values

        def with_content(self, content):
            return [entry for entry in self.values() if entry.source.content == content]

    class Library(list):
        scoring, paths, reached = Scoring("model", 0), frozenset({"/m"}), frozenset({"/m"})
        sources = list.__iter__

        def has(self, key):
            return any(source.key == key for source in self)

        def has_arrival(self, content, subfolder=""):
            return content == "3"

        def within(self, file):
            return "/m"

        def absence(self, source):
            return Absence(missing=True, out_of_reach=source.key == "/m/far")

    before = [source(name, str(at)) for at, name in enumerate(["same", "far", "edit", "old"], 0)]
    stored = Catalogue({s.key: Stored(1, s, "model", 0, False, 1) for s in before})
    found = Library([before[0], source("edit", "9", "new"), source("new", "3", "new")])
    assert [(step.source.key[3:], step.action) for step in plans.plan(stored, found)] == [
        *[("same", "keep"), ("edit", "score"), ("new", "reuse")],
        *[("far", "unmounted"), ("old", "drop")],
    ]


def test_an_unchanged_library_is_walked_once_and_read_once_a_release(run, model, monkeypatch):
    library()
    run("music")
    calls = []

    def spy(module, name):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, **k: calls.append(name) or real(*a, **k))

    spy(discovery, "find")
    spy(song_loader, "load")
    monkeypatch.setattr(scanning, "__version__", "the next")
    for reads in (4, 0):
        calls.clear()
        assert "4 unchanged" in run("music")
        assert (calls, model.scored) == (["find"] + ["load"] * reads, [])


@pytest.mark.parametrize("path", [".", "list.csv"])
def test_a_second_library_that_shares_songs_drops_none_of_the_first(run, tmp_path, path):
    for folder, names in ("one", "abcd"), ("two", "abcx"), ("one", ""):
        library(tmp_path / folder, names)
        os.chdir(tmp_path / folder)
        if names:
            write("list.csv", "id,lyrics\n" + "".join(f"{name},{name}.txt\n" for name in names))
        run(path, out=tmp_path / "out")
    assert sorted(row["id"] for row in read_csv(tmp_path / "out/songs.csv")) == sorted("abcdabcx")


@pytest.mark.parametrize("database", ["whole", "damaged", "deleted"])
@pytest.mark.parametrize("command", ["predict", "embed"])
def test_no_array_keeps_its_old_order_after_overwrite(run, command, database):
    library(names="cd")
    run("music", "--lines", command="embed")
    library(names="ab")
    if database == "damaged":
        write("out/catalogue.sqlite", "no database" * 99)
    elif database == "deleted":
        os.remove("out/catalogue.sqlite")
    run("music", "--overwrite", command=command)
    run("music", out="fresh", command=command)
    found, fresh = (
        {p.name: p.read_bytes() for p in Path(f).glob("*.npy")} for f in ("out", "fresh")
    )
    assert found == fresh


@pytest.mark.parametrize("how", ["delete", "edit", "rename", "overwrite"])
def test_a_single_songs_page_does_not_outlive_the_song(run, how):
    library()
    run("music/a.txt")
    run("music", "--html")
    assert (Path("out/a.html").exists(), len(os.listdir("out/pages"))) == (True, 4)
    if how == "edit":
        write("music/a.txt", WORDS[3])
    else:
        os.rename("music/a.txt", "music/e.txt" if how == "rename" else "gone")
    run("music", *["--overwrite"] * (how == "overwrite"))
    assert not list(Path("out").glob("a.html*"))


@pytest.mark.parametrize("suffix", ["mp3", "flac", "m4a", "opus"])
def test_a_single_songs_page_holds_the_sound_and_no_tags(run, suffix):
    sounds.encode(path := Path(f"song.{suffix}"), sounds.tone(440, 2))
    tags = mediafile.MediaFile(path)
    picture = mediafile.Image(b"\x89PNG\r\n\x1a\n" + b"my face" * 50)
    tags.update({"comments": "buyer@example.com", "images": [picture]})
    tags.save()
    run(path)
    page = Path("out/song.html").read_text()
    Path("sent.mp3").write_bytes(data := base64.b64decode(re.search('base64,([^"]+)', page)[1]))
    sent = mediafile.MediaFile("sent.mp3")
    assert (sent.comments, sent.images or None) == (None, None)
    assert not re.search(b"buyer|my face", data + page.encode())
    samples = audio.open_sound(Path("sent.mp3")).mono(16_000)
    assert len(samples) / 16_000 == pytest.approx(2, abs=0.15)
    assert np.abs(np.fft.rfft(samples, 16_000)).argmax() == 440


@pytest.mark.parametrize("room", [1_000, 10**6])
def test_a_page_to_send_holds_no_folder_of_the_senders(run, tmp_path, monkeypatch, caplog, room):
    monkeypatch.setattr(timeline, "_EMBEDDED_BYTES", room)
    sound = sounds.write(tmp_path / "private: this is v1.2/song.wav", sounds.tone(440, 2))
    sound.write_bytes(sound.read_bytes()[:40_000])
    write("private lyrics/words.lrc", "\0\1" * 9)
    write("private.csv", f"id,audio,lyrics\nprivate/song,{sound},private lyrics/words.lrc")
    said = run("private.csv") + caplog.text
    page = re.sub('base64,[^"]+', "", Path("out/song.html").read_text())
    assert re.findall(r"Warning: ([\w.]+)", page) == ["words.lrc", "song.wav"]
    assert not re.search(f"private|{tmp_path.name}|file:/", page)
    assert ("too large to embed" in said) == (room == 1_000) == ('src="song.wav"' in page)


def test_the_command_names_the_recordings_that_browsers_cannot_play(run):
    Path("music").mkdir()
    for at, name in enumerate(["aac.m4a", "alac.m4a", "wmav2.wma"]):
        sounds.encode(Path("music", name), sounds.tone(300 + 99 * at), codec=Path(name).stem)
    told = "1 alac in .m4a, 1 wmav2 in .wma. The first is"
    assert [told in run("music", *flags) for flags in ([], [], ["--html"])] == [True, False, True]
    assert "cannot play" not in run("music/alac.m4a", out="one")  # Its page holds an MP3.


def test_a_catalogue_among_songs_hides_none(run):
    library()
    library("music/rock", "ef")
    for _ in range(2):
        run("music", "--html", out="music/rock")
        assert len(songs("music/rock")) == 6


@pytest.mark.parametrize("pattern", ["*", "*/*"])
def test_the_work_for_many_paths_is_linear(run, pattern):
    def count_calls(size):
        for number in range(size):
            write(f"{size}/{number}/a.txt", f"{WORDS[0]} {number}")
            write(f"{size}/{number}/b.txt", WORDS[1])
        run(*Path(str(size)).glob(pattern), out=f"out{size}")
        for file in Path(str(size)).glob("*/b.txt"):
            file.unlink()
        calls = iter(range(10**9))
        sys.setprofile(lambda *_: next(calls))
        try:
            said = run(*Path(str(size)).glob(pattern), out=f"out{size}")
        finally:
            sys.setprofile(None)
        assert f"{size} dropped" in said
        return next(calls)

    assert count_calls(120) < 4.3 * count_calls(30)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf_8_stay_distinct(run):
    for name in (b"caf\xe9", b"caf\xe8"):
        write(os.fsdecode(b"music/%s.txt" % name), WORDS[0])
    run("music")
    assert list(songs()) == ["music/caf\\udce8", "music/caf\\udce9"]


@pytest.mark.parametrize("room", [2, 15, 18])
def test_a_full_disk_gets_one_error_and_the_next_run_goes_on(run, monkeypatch, room):
    def small(path, connect=sqlite3.connect, **options):
        db = connect(path, **options)
        if path:
            db.executescript(f"PRAGMA page_size = 16384; PRAGMA max_page_count = {room}")
        return db

    for number in range(150):
        write(f"music/{number}.txt", f"{WORDS[0]} {number}")
    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", small)
        said = run("music", status=1)
    assert (said.count("error: "), "disk is full" in said) == (1, True)
    run("music")
    assert len(songs()) == 150


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE records SET json = x'00'",
        "DELETE FROM records",
        "UPDATE songs SET scores = '{'",
        "UPDATE vectors SET lyrics = x'00'",
        "UPDATE state SET json = '{}'",
        "DELETE FROM state",
        "DROP TABLE songs",
        "cut",
    ],
)
def test_a_damaged_database_gets_one_error_until_overwrite(run, cli, damage):
    library()
    run("music")
    if damage == "cut":
        os.truncate("out/catalogue.sqlite", 50_000)
    else:
        with sqlite3.connect("out/catalogue.sqlite") as db:
            db.execute(damage)
    os.rename("music/a.txt", "music/e.txt")
    for said in (cli("similar", "music/b", "--in=out")[2], run("music", status=1)):
        assert (said.count("error: "), "damaged catalogue" in said) == (1, True)
    run("music", "--overwrite")
    assert len(songs()) == 4


@pytest.mark.parametrize(
    "damage", ["DROP TABLE fingerprints", "ALTER TABLE entries RENAME COLUMN chords TO other"]
)
def test_every_command_refuses_another_schema_and_changes_nothing(run, cli, damage):
    library()
    run("music")
    with sqlite3.connect("out/catalogue.sqlite") as db:
        db.execute(damage)
    before = {path: path.read_bytes() for path in Path("out").glob("*.*")}
    searches = cli("similar", "music/b", "--in=out"), cli("playlist", "out", "--near=0,0")
    for said in (*(each[2] for each in searches), run("music", status=1)):
        assert (said.count("error: "), "--overwrite` starts it again" in said) == (1, True)
    assert {path: path.read_bytes() for path in Path("out").glob("*.*")} == before


def test_an_outline_gives_a_gap_no_mood_and_runs_through_a_breath():
    spans = (2, 7, "sad"), (8, 12, "happy"), (24, 32, "angry")
    timeline = [{"start": start, "end": end, "mood": mood} for start, end, mood in spans]
    expected = [(None, 2), ("sad", 6), ("happy", 4), (None, 12), ("angry", 8)]
    assert store.outline(timeline) == expected


def test_the_sql_is_that_of_sqlite_3_24():
    newer = r"(?i)\biif\(|\bRETURNING\b|\bOVER \(|NULLS (FIRST|LAST)|->>|DROP COLUMN|FILTER \(WHERE"
    assert not re.search(newer, Path(store.__file__).read_text())


def test_ctrl_c_in_a_callback_of_the_garbage_collector_stops_the_run(run, model):
    def interrupt(*_):
        gc.callbacks.remove(interrupt)
        raise KeyboardInterrupt

    def collect():
        gc.callbacks.append(interrupt)
        gc.collect()
        for _ in range(1_000):
            time.sleep(0.01)

    library()
    model.meanwhile = collect
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's & ignores it.
    try:
        assert "Interrupted" in run("music", status=130)
    finally:
        signal.signal(signal.SIGINT, inherited)


def test_ctrl_c_in_an_import_that_catches_everything_stops_the_run():
    program = f"""
import importlib, signal
from jaxmer import main
def swallow(name):
    try:
        signal.raise_signal({signal.SIGINT:d})
    except BaseException:
        pass
signal.signal(signal.SIGINT, signal.default_int_handler)
importlib.import_module = swallow
main.main(["predict", "song.txt"])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (130, b"Interrupted.\n")


@pytest.mark.parametrize("lyrics", ["a.txt", WORDS[0], ""])
def test_a_row_whose_recording_is_missing_keeps_its_scores(run, model, lyrics):
    library(".", "ab")
    sounds.write(Path("a.wav"), sounds.tone(440))
    write(
        "list.csv",
        f"id,audio,lyrics\na,a.wav,{lyrics}\nb,,{'b.txt' if '.' in lyrics else WORDS[1]}\n",
    )
    run("list.csv")
    before = songs()
    name = next(iter(before))
    assert "audio" in before[name]["used"]
    os.rename("a.wav", "away")
    assert "a.wav" in run("list.csv", status=1)
    assert songs() == before
    os.rename("away", "a.wav")
    run("list.csv")
    assert (songs(), model.scored) == (before, [])
    os.remove("a.wav")
    run("list.csv", "--prune", status=1)
    assert songs()[name]["status"] == "error"


def test_a_lyric_file_that_could_not_be_read_is_tried_again(run, model, monkeypatch):
    def fail(path):
        raise files.FileError(path, "input/output error")

    library(names="a")
    sounds.write(Path("music/a.wav"), sounds.tone(440))
    with monkeypatch.context() as patch:  # The file's times do not change.
        patch.setattr(files, "read_bytes", fail)
        for expected in (["music/a"], []):
            run("music")
            assert (model.scored, songs()["music/a"]["used"]) == (expected, "audio")
    run("music")
    assert (songs()["music/a"]["used"], songs()["music/a"]["message"]) == ("lyrics audio", "")


def test_a_recording_that_stays_corrupt_changes_nothing(run):
    library()
    Path("music/a.mp3").write_bytes(b"no sound" * 99)
    run("music")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    assert "4 unchanged" in run("music")
    assert {path: path.read_bytes() for path in before} == before
    assert "corrupt audio" in songs()["music/a"]["message"]


def test_the_tracks_of_a_cue_sheet_are_songs(run, model):
    def sheet(second):
        tracks = (
            f"TRACK {n} AUDIO\nINDEX 01 00:0{t}:00\n" for n, t in enumerate([0, second, 4], 1)
        )
        write("music/album.cue", 'FILE "album.flac" WAVE\n' + "".join(tracks))

    sounds.write(
        Path("music/album.flac"), np.concatenate([sounds.tone(f, 2) for f in (200, 300, 500)])
    )
    run("music/album.flac")
    sheet(2)
    run("music/album.flac")
    assert [(row["offset"], row["seconds"]) for row in songs().values()] == [
        (f"{start}.0", "2.0") for start in (0, 2, 4)
    ]
    assert list(songs()["music/album #01"])[-2:] == ["offset", "tags"]
    sheet(1)
    run("music")
    assert model.scored == ["music/album #01", "music/album #02"]
    found = sorted(search.similar("music/album #01", "out"), key=lambda song: song["id"])
    assert playlists.m3u8(found[:1]).splitlines()[2:] == [
        "#EXTVLCOPT:start-time=1.00",
        "#EXTVLCOPT:stop-time=4.00",
        os.path.abspath("music/album.flac"),
    ]
