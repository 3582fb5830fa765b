"""Several corpora in one dataset: a head for each kind of label, and one grouping across them."""

import collections
import json

import numpy as np
import pytest
from ml_collections import ConfigDict

import jaxmer
from jaxmer.datasets import corpora, loader
from jaxmer.datasets.dataset import Dataset
from jaxmer.music import chords
from jaxmer.music.songs import Segment, Song
from tests import sounds

MOODS = ("calm", "wild")


@pytest.fixture
def register(tmp_path, monkeypatch):
    """Makes a corpus of some songs."""
    monkeypatch.setenv("JAXMER_CORPORA", str(tmp_path))
    before = set(corpora.CORPORA)

    def add(name, songs, kind="lyrics", **fields):
        (tmp_path / name).mkdir()
        corpora.register(kind, name=name, **fields)(lambda _: songs)

    yield add
    for name in corpora.CORPORA.keys() - before:
        del corpora.CORPORA[name]


def load(job, corpus, stored=None, **changes):
    data = jaxmer.load_config(f"configs/{job}.py").data.to_dict() | {"corpus": corpus} | changes
    inputs = data["modalities"].split(",") if job == "fusion" else [job]
    return loader.load(ConfigDict(data), inputs, stored=stored)


def verse(name):
    return " ".join(f"{name}{letter}" for letter in "abcdefghijklmnopqrstuvwxyz")


def song(number, words, artist, split="", **rating):
    rating = rating or {"label": MOODS[number % 2]}
    return Song(str(number), (Segment(verse(words), **rating),), artist=artist, split=split)


def parts_by(keys, parts):
    found = collections.defaultdict(set)
    for key, part in zip(keys, parts, strict=True):
        found[key] |= {part} - {""}
    return found


@pytest.mark.parametrize("seed", range(3))
def test_each_kind_of_label_has_a_head_and_no_artist_or_copy_straddles(register, seed):
    register("moods", [song(n, f"m{n}", f"Band {n}") for n in range(30)], classes=MOODS)
    marked = [song(n, f"m{n}", f"Cover {n}", labels=(("joy", n % 2), ("fear", 0.75))) for n in range(15)]  # fmt: skip
    register("marks", marked, labels=("joy", "fear"))
    register("rated", [song(n, f"r{n}", f"The Band {n}", values=(n, -n)) for n in range(15, 30)], scale=(-30, 30))  # fmt: skip
    data = load("lyrics", "moods,marks,rated", split_seed=seed)

    kinds = {name: (target.kind, target.names) for name, (target, _) in data.heads.items()}
    assert kinds == {
        "moods": ("classes", MOODS),
        "marks": ("multi_label", ("fear", "joy")),
        "rated": ("regression", ("valence", "arousal")),
    }
    assert data.column("corpus").tolist() == ["moods"] * 30 + ["marks"] * 15 + ["rated"] * 15
    assert data.heads["moods"][1].tolist() == [0, 1] * 15 + [-1] * 30
    assert data.heads["marks"][1][30:32].tolist() == [[0.75, 0], [0.75, 1]]
    assert np.isnan(data.heads["rated"][1][:45]).all()
    # The song of each number is in `moods`, and has a copy or its artist in another corpus.
    assert data.folds[0, :30].tolist() == data.folds[0, 30:].tolist()
    assert (data.summary.groups, len(set(data.column("id")))) == (30, 60)

    rated = data.head("rated")
    assert rated.folds[0].tolist() == [""] * 45 + data.folds[0, 45:].tolist()
    assert (rated.labels[45].tolist(), rated.summary.examples) == ([15, -15], 15)
    again = Dataset.from_json(json.loads(json.dumps(data.to_json())))
    assert again.head("marks").to_json() == data.head("marks").to_json()
    assert load("lyrics", "moods,marks,rated", data.to_json(), split_seed=seed).fingerprints == data.fingerprints  # fmt: skip


def test_corpora_with_the_same_labels_share_a_head_and_lose_their_copies(register):
    register("one", [song(n, f"a{n}", f"A {n}") for n in range(12)], classes=MOODS)
    register("two", [song(n, f"a{n + 8}", f"B {n}") for n in range(12)], classes=MOODS[::-1])
    data = load("lyrics", "one,two")
    assert (list(data.heads), data.summary.skipped) == ([""], {"duplicate song": 4})
    assert data.plain() == [*MOODS] * 10


def test_ratings_on_two_scales_have_two_heads(register):
    for name, top in (("five", 5), ("nine", 9)):
        register(name, [song(n, f"{name}{n}", "", values=(1, top)) for n in range(20)], scale=(1, top))  # fmt: skip
    assert list(load("lyrics", "five,nine").heads) == ["five", "nine"]


def test_a_run_that_read_its_corpora_as_one_goes_on_so(register):
    register("one", [song(n, f"a{n}", f"A {n}") for n in range(12)], classes=MOODS)
    register("two", [song(n, f"b{n}", f"B {n}", label="xy"[n % 2]) for n in range(12)], classes=("x", "y"))  # fmt: skip
    stored = load("lyrics", "one,two").to_json()
    for example in stored["examples"]:
        del example["corpus"]
    data = load("lyrics", "one,two", stored)
    assert (list(data.heads), data.target.names) == ([""], (*MOODS, "x", "y"))
    assert load("lyrics", "one,two", data.to_json()).fingerprints == data.fingerprints


def test_what_one_corpus_holds_out_no_other_trains_on(register):
    parts = ["train"] * 6 + ["validation"] * 2 + ["test"] * 4
    register("one", [song(n, f"a{n}", f"Band {n}", part) for n, part in enumerate(parts)], classes=MOODS)  # fmt: skip
    register("two", [song(n, f"b{n}", f"Band {n + 2}", part) for n, part in enumerate(parts)], classes=MOODS)  # fmt: skip
    register("free", [song(n, f"c{n}", f"Band {n}") for n in range(40)], classes=MOODS)
    data = load("lyrics", "one,two,free")
    assert all(len(each) == 1 for each in parts_by(data.column("artist"), data.folds[0]).values())
    assert data.folds[0, :12].tolist() == data.folds[0, 24:36].tolist() == parts
    assert data.folds[0, 12:24].tolist() == ["train"] * 4 + [""] * 4 + ["test"] * 4
    assert data.summary.skipped == {"song that another corpus holds out": 4}
    assert set(data.folds[0, 38:]) == {"train", "validation", "test"}


def test_a_test_corpus_takes_its_songs_with_it_and_model_labels_never_test(register):
    register("own", [song(n, f"a{n}", "") for n in range(30)], classes=MOODS)
    register("guessed", [song(n, f"b{n}", "") for n in range(30)], classes=MOODS, model_labelled=True)  # fmt: skip
    lines = [Segment(verse(f"a{n}")[: 8 * len(f"a{n}x ")], label="xy"[n % 2]) for n in range(8)]
    quoted = [Song(f"q{n}", (line,), chords=(chords.cast_all(("C",)),)) for n, line in enumerate(lines)]  # fmt: skip
    register("quotes", quoted, classes=("x", "y"))
    data = load("lyrics", "own,guessed", test_corpora="quotes")
    assert list(data.heads) == ["own+guessed", "quotes"]
    assert set(data.folds[0, :8]) == set(data.folds[0, 60:]) == {"test"}
    assert set(data.folds[0, 30:60]) == {"train", "validation", ""}


@pytest.mark.parametrize("job", ["audio", "fusion"])
def test_a_recording_or_artist_of_two_corpora_is_in_one_part_of_every_fold(register, tmp_path, job):
    rng, clips, ratings = np.random.default_rng(0), [], []
    for n in range(12):
        noise = rng.normal(0, 0.1, 24_000).astype("f")
        file = sounds.write(tmp_path / f"a{n}.wav", noise)
        clips.append(Song(str(n), (Segment(label=MOODS[n % 2]),), artist=f"Band {n}", audio=file))
        other, artist = (noise[400:] / 2, f"Alias {n}") if n < 6 else (noise[::-1], f"band {n}")
        file = sounds.write(tmp_path / f"b{n}.flac", other)
        ratings.append(Song(str(n), (Segment(values=(n, 1)),), artist=artist, audio=file))
    register("clips", clips, "recordings", classes=MOODS)
    register("ratings", ratings, "recordings", scale=(0, 12))
    data = load(job, "clips,ratings", folds=5, **({"modalities": "audio"} if job == "fusion" else {}))  # fmt: skip
    assert [target.kind for target, _ in data.heads.values()] == ["classes", "regression"]
    assert data.folds[:, :12].tolist() == data.folds[:, 12:].tolist()
    assert ((data.folds == "test").sum(0) == 1).all()
    assert (data.summary.groups, data.forms["mixture"].lengths[12]) == (12, 17_700)


def test_a_corpus_of_text_and_one_of_recordings_serve_one_run(register, tmp_path):
    files = [sounds.write(tmp_path / f"{n}.wav", sounds.tone(300 + 50 * n)) for n in range(10)]
    clips = [Song(f"c{n}", (Segment(label=MOODS[n % 2]),), artist=f"Band {n}", audio=file) for n, file in enumerate(files)]  # fmt: skip
    register("clips", clips, "recordings", classes=MOODS)
    register("words", [song(n, f"a{n}", f"Band {n}") for n in range(10)], classes=MOODS)
    data = load("fusion", "clips,words", modalities="lyrics,audio")
    assert data.present["audio"].tolist() == (~data.present["lyrics"]).tolist() == [True] * 10 + [False] * 10  # fmt: skip
    assert data.folds[0, :10].tolist() == data.folds[0, 10:].tolist()


def test_a_line_keeps_its_own_chords_in_the_context_of_its_song(register):
    major, minor = chords.cast_all(("C",)), chords.cast_all(("Am",))
    lines = [Segment(verse(f"a{n}"), label=MOODS[n % 2], cast=(major, minor)[n % 2]) for n in range(10)]  # fmt: skip
    register("lines", [Song(str(n), (x,), chords=(major, minor)) for n, x in enumerate(lines)])
    data = load("fusion", "lines", modalities="chords")
    assert data.chords[:2, 0].tolist() == [0.25, 0.75]  # Its own share of minor, and the song's.


def test_faults_in_naming_corpora_are_refused(register, tmp_path):
    register("one", [song(n, f"a{n}", "") for n in range(12)], classes=MOODS)
    register("bare", [song(n, f"b{n}", "", label="") for n in range(12)])
    for corpus, changes, message in [
        ("one,bare", {}, "no lyrics of bare have both words and a label"),
        ("one", {"cross_corpus": True}, "needs two corpora or more"),
        ("", {"test_corpora": "one"}, "another corpus to learn from"),
    ]:
        with pytest.raises(jaxmer.JaxmerError, match=message):
            load("lyrics", corpus, **changes)
    with pytest.raises(jaxmer.JaxmerError, match="one corpus for this job"):
        corpora.get(jaxmer.load_config("configs/separation.py:mir1k,musdb18").data.corpus, "stems")


def test_a_corpus_of_recordings_gives_its_lyrics_to_a_run_on_text(register, tmp_path):
    clips = []
    for n in range(11):
        (file := tmp_path / f"{n}.txt").write_text(f"Lamps {n} along\nthe wall\n")
        line, lyrics = Segment(label=MOODS[n % 2]), file if n < 10 else None
        clips.append(Song(str(n), (line,), audio=tmp_path / "never read.mp3", lyrics=lyrics))
    register("clips", clips, "recordings", classes=MOODS)
    data = load("lyrics", "clips")
    assert data.column("text").tolist() == [f"Lamps {n} along the wall" for n in range(10)]
    assert data.plain() == [*MOODS] * 5


def test_a_corpus_for_training_is_tested_only_on_another_s_test_artists(register):
    register("plenty", [song(n, f"a{n}", f"A {n}") for n in range(40)], classes=MOODS)
    register("bench", [song(n, f"b{n}", f"A {n}") for n in range(4)], classes=MOODS)
    parts = load("lyrics", "plenty", test_corpora="bench", train_corpora="plenty").folds[0]
    assert np.flatnonzero(parts == "test").tolist() == [0, 1, 2, 3, 40, 41, 42, 43]
    assert set(parts[4:40]) == {"train", "validation"}
    with pytest.raises(jaxmer.JaxmerError, match="some of the run's corpora"):
        load("lyrics", "plenty", train_corpora="plenty")
