"""Small folders in the layouts of PMEmo, MERGE and MTG-Jamendo. All their content is made up."""

import numpy as np
import pytest
import tensorflow_datasets as tfds
from sklearn import metrics

import jaxmer
from jaxmer.datasets import corpora, loader
from jaxmer.errors import JaxmerError
from jaxmer.experiments import runner
from tests import sounds
from tests.conftest import write_csv

QUADRANTS = ("happy", "angry", "sad", "relaxed")
TAGS = (["sad"], ["calm", "sad"], ["dark", "epic", "happy"], ["happy"])
WORDS = "amber birch cedar dune ember fern grove heath inlet juniper kelp larch moss north oak pine".split()  # fmt: skip


def table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_csv(path, [dict(zip(rows[0], row, strict=True)) for row in rows[1:]])


def clip(path, number, seconds=0.3):
    noise = np.random.default_rng(number).normal(0, 0.1, round(16_000 * seconds))
    sounds.write(path, noise + 0.2 * sounds.tone(300 * (1 + number % 4), seconds))


def text(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)


def load(name, inputs=("audio",), **changes):
    data = jaxmer.load_config(f"configs/{name}").data
    data.update({key: str(value) for key, value in changes.items()})
    return loader.load(data, inputs)


def by_song(dataset, values):
    return dict(zip(dataset.column("song").tolist(), values, strict=True))


@pytest.fixture(scope="module")
def pmemo(tmp_path_factory):
    root = tmp_path_factory.mktemp("pmemo") / "PMEmo2019"
    ids = range(1, 7)
    header = "musicId,fileName,title,artist,album,duration,chorus_start_time,chorus_end_time"
    rows = [[n, f"{n}.mp3", f"Song, {n}", WORDS[n], "A", 20, "01:00", "01:20"] for n in (*ids, 9)]
    table(root / "metadata.csv", [header.split(","), *rows])
    for kind in ("mean", "std"):
        names, end = [f"Arousal({kind})", f"Valence({kind})"], "_std" * (kind == "std")
        static = [[n, n / 10, 1 - n / 20] for n in ids]
        dynamic = [[n, t / 2, t / 100, n / 10] for n in ids for t in range(31, 41)]
        table(root / f"annotations/static_annotations{end}.csv", [["musicId", *names], *static])
        table(root / f"annotations/dynamic_annotations{end}.csv", [["musicId", "frameTime", *names], *dynamic])  # fmt: skip
    for n in (*ids, 9):
        clip(root / f"chorus/{n}.wav", n, 20)
        text(root / f"comments/netease/{n}.txt", "What a song")
        lines = {"00:05.00": "An early verse of", "00:59.60": "Sing of the", "01:10.00": "Sing again of", "01:19.50": "A late verse of", "01:30.00": "Goodbye to"}  # fmt: skip
        if n != 2:
            text(root / f"lyrics/{n}.lrc", "".join(f"[{t}]{x} {WORDS[n]}\n" for t, x in lines.items()))  # fmt: skip
    return root.parent


def test_pmemo_gives_each_whole_chorus_with_its_ratings_and_only_its_own_words(pmemo):
    found = load("fusion.py:pmemo", ["lyrics", "audio"], path=pmemo)
    assert by_song(found, found.labels.tolist()) == {str(n): [1 - n / 20, n / 10] for n in range(1, 7)}  # fmt: skip
    assert {(x.start, x.end) for x in found.examples} == {(0, 20)}
    words = by_song(found, found.column("text"))
    assert (words["1"], words["2"]) == ("Sing of the birch\nSing again of birch", "")

    alone = load("lyrics.py:pmemo", ["lyrics"], path=pmemo)
    assert by_song(alone, alone.column("text"))["1"].split() == words["1"].split()
    whole = corpora.read("pmemo_lyrics", str(pmemo))[0]
    assert (len(whole.lines), whole.lines[4].values, whole.artist) == (5, (0.95, 0.1), "birch")


def test_pmemos_ratings_over_time_start_after_15_seconds_less_the_lag(pmemo):
    found = load("audio.py:pmemo,over_time", path=pmemo)
    assert {(x.start, x.end) for x in found.examples} == {(13, 18)}
    expected = [[0.3, t / 100] for t in range(31, 41)]
    np.testing.assert_allclose(by_song(found, found.labels)["3"], expected)


def merge_part(number, split):
    parts = ["train", "train", "validate", "test"]
    return parts[(number // 4 + (split == "40_30_30")) % 4]


@pytest.fixture(scope="module")
def merge(tmp_path_factory):
    """All six archives side by side. The artists of train sing in test too."""
    top = tmp_path_factory.mktemp("corpora") / "merge"
    for kind in ("audio", "lyrics", "bimodal"):
        for size, count in (("complete", 20), ("balanced", 16)):
            root, name = top / f"MERGE_{kind.title()}_{size.title()}", f"{kind}_{size}"
            keys = ["Audio_Song", "Lyric_Song"] if kind == "bimodal" else ["Song"]
            ids = [[f"A{n:03}"] * (kind != "lyrics") + [f"L{n:03}"] * (kind != "audio") for n in range(count)]  # fmt: skip
            rows = [[*x, f"Q{n % 4 + 1}", WORDS[n % 11], f"Song {n}"] for n, x in enumerate(ids)]
            table(root / f"merge_{name}_metadata.csv", [[*keys, "Quadrant", "Artist", "Title"], *rows])  # fmt: skip
            values = [[*x, n / 20, 1 - n / 40] for n, x in enumerate(ids)]
            table(root / f"merge_{name}_av_values.csv", [[*keys, "Arousal", "Valence"], *values])
            for split in ("70_15_15", "40_30_30"):
                for part in ("train", "validate", "test"):
                    own = [[x[0], f"Q{n % 4 + 1}"] for n, x in enumerate(ids) if merge_part(n, split) == part]  # fmt: skip
                    table(root / f"tvt_dataframes/tvt_{split}/tvt_{split}_{part}_{name}.csv", [["Song", "Quadrant"], *own])  # fmt: skip
            for n in range(count):
                audio, lyrics = (root / (x if kind == "bimodal" else "") / f"Q{n % 4 + 1}" for x in ("audio", "lyrics"))  # fmt: skip
                if kind != "lyrics":
                    clip(audio / f"A{n:03}.wav", n)
                if kind != "audio":
                    text(
                        lyrics / f"l{n:03}.txt", f"We walk by {WORDS[n % 16]} and {WORDS[n // 16]}"
                    )
    return top


@pytest.mark.parametrize("kind", ["audio", "lyrics", "bimodal"])
@pytest.mark.parametrize(("size", "count"), [("", 20), ("_balanced", 16)])
def test_each_archive_of_merge_has_its_own_files_quadrants_and_ratings(merge, kind, size, count):
    songs = corpora.read(f"merge_{kind}{size}", str(merge))
    expected = [(QUADRANTS[n % 4], (1 - n / 40, n / 20)) for n in range(count)]
    assert [(x.lines[0].label, x.lines[0].values) for x in songs] == expected
    song, own = songs[9], merge / f"MERGE_{kind.title()}{size.title() or '_Complete'}"
    assert (song.artist, song.split) == ("juniper", "validation")
    assert (song.audio, song.lyrics, song.lines[0].text) == {
        "audio": (own / "Q2/A009.wav", None, ""),
        "lyrics": (None, None, "We walk by juniper and amber"),
        "bimodal": (own / "audio/Q2/A009.wav", own / "lyrics/Q2/l009.txt", ""),
    }[kind]


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("audio.py:merge_audio", ["audio"]),
        ("lyrics.py:merge_lyrics", ["lyrics"]),
        ("fusion.py:merge_bimodal", ["lyrics", "audio"]),
    ],
)
def test_merge_is_split_by_artist_unless_an_official_split_is_asked_for(merge, name, inputs):
    summary = load(name, inputs, path=merge).summary
    assert (summary.split, summary.leaking_groups) == ("by artist", 0)
    for split, found in {
        "70_15_15": load(f"{name},given_split", inputs, path=merge),
        "40_30_30": load(name, inputs, path=merge, split="40_30_30"),
    }.items():
        expected = [merge_part(n, split).replace("validate", "validation") for n in range(20)]
        assert found.folds.tolist() == [expected]
        assert found.summary.leaking_groups > 0


def test_merges_ratings_from_minus_one_are_put_on_its_usual_scale(merge, tmp_path):
    for file in (merge / "MERGE_Audio_Balanced").rglob("*.csv"):
        text(tmp_path / file.name, file.read_text())
    text(tmp_path / "merge_audio_balanced_av_values.csv", "Song,Arousal,Valence\nA000,0.5,-0.5")
    assert corpora.read("merge_audio_balanced", str(tmp_path))[0].lines[0].values == (0.25, 0.75)
    with pytest.raises(JaxmerError, match=r"no merge_audio_complete_metadata\.csv"):
        corpora.read("merge_audio", str(tmp_path))


def jamendo_part(number, split):
    return ["train", "train", "validation", "test"][(number // 8 + split) % 4]


@pytest.fixture(scope="module")
def jamendo(tmp_path_factory):
    """A part of the audio, some of it small. The one track with "sexy" to train on is absent."""
    root = tmp_path_factory.mktemp("corpora") / "mtg_jamendo"
    for split in range(2):
        for part in ("train", "validation", "test"):
            rows = ["TRACK_ID\tARTIST_ID\tALBUM_ID\tPATH\tDURATION\tTAGS"]
            for n in (n for n in range(32) if jamendo_part(n, split) == part):
                tags = [f"mood/theme---{tag}" for tag in TAGS[n % 4] + ["sexy"] * (n in (0, 31))]
                ids = [f"track_{100 + n:07}", f"artist_{n // 2:06}", f"album_{n:06}"]
                rows.append("\t".join([*ids, f"{n:02}/{100 + n}.mp3", "31.0", *tags]))
            folder = root / f"mtg-jamendo-dataset/data/splits/split-{split}"
            text(folder / f"autotagging_moodtheme-{part}.tsv", "\r\n".join(rows))
            text(folder / f"autotagging_genre-{part}.tsv", rows[0])
    for n in range(1, 32):
        clip(root / f"audio/{n:02}/{100 + n}{'.low' * (n % 3 == 0)}.mp3", n)
    return root


def tags_of(dataset):
    return [sorted(np.array(dataset.target.names)[row == 1]) for row in dataset.labels]


@pytest.mark.parametrize("split", [0, 1])
def test_a_part_of_mtg_jamendo_keeps_its_official_split(jamendo, split):
    found = load("audio.py:mtg_jamendo", path=jamendo, split=["given", "split-1"][split])
    expected = {f"track_{100 + n:07}": jamendo_part(n, split) for n in range(1, 32)}
    assert by_song(found, found.folds[0]) == expected
    assert by_song(found, tags_of(found))["track_0000106"] == ["dark", "epic", "happy"]
    assert not np.isnan(found.labels).any()
    assert (sum(found.summary.skipped.values()), found.summary.groups) == (1, 16)
    assert ("sexy" in found.target.names) == bool(split)
    assert any("sexy" in note for note in found.summary.notes) != bool(split)


def test_a_split_that_the_corpus_lacks_is_refused(jamendo):
    with pytest.raises(JaxmerError, match=r"one of given, grouped, split-0, .* not '40_30_30'"):
        load("audio.py:mtg_jamendo", path=jamendo, split="40_30_30")
    with pytest.raises(JaxmerError, match=r"no split-2/autotagging_moodtheme-train\.tsv"):
        load("audio.py:mtg_jamendo", path=jamendo, split="split-2")


@pytest.mark.parametrize("resaved", [False, True])
def test_a_table_of_mtg_jamendo_works_as_ones_own(jamendo, tmp_path, resaved):
    (file,) = jamendo.rglob("split-0/autotagging_moodtheme-train.tsv")
    if resaved:  # A spreadsheet pads each row, and the header, to the longest.
        rows = [line.split("\t") for line in file.read_text().splitlines()]
        text(file := tmp_path / "tags.csv", "\n".join(",".join(x + [""] * (8 - len(x))) for x in rows))  # fmt: skip
    own = {"path": jamendo / "audio", "labels": file, "forms": "mixture"}
    found = load("audio.py", **own, target="multi_label")
    assert tags_of(found) == [TAGS[n % 4] for n in range(1, 16)]
    assert found.summary.groups == 8
    with pytest.raises(JaxmerError, match=r"for its tags, set --config\.data\.target=multi_label"):
        load("audio.py", **own)


def test_tfds_opens_them_in_their_official_splits(jamendo, merge):
    test = tfds.data_source("jaxmer_mtg_jamendo", split="test", builder_kwargs={"path": jamendo})
    assert sorted(tag for tag, mark in test[1]["labels"].items() if mark) == ["calm", "sad"]
    test = tfds.data_source("jaxmer_merge_lyrics", split="test", builder_kwargs={"path": merge})
    assert (len(test), test[0]["text"]) == (4, b"We walk by moss and amber")


@pytest.mark.slow
def test_a_run_on_mtg_jamendo_reports_pr_auc_and_what_to_cite(jamendo, tmp_path):
    config = jaxmer.load_config("configs/audio.py:mtg_jamendo")
    config.learners, config.data.path = "constant,mfcc", str(jamendo)
    found = jaxmer.train(config, tmp_path)
    made = runner.stored_rows(tmp_path)["mfcc"].predictions
    expected = metrics.average_precision_score(made.labels, made.outputs)
    assert found["results"]["mfcc"]["pr_auc"] == pytest.approx(expected)
    assert "PR-AUC" in jaxmer.describe(found)
    assert "The MTG-Jamendo Dataset" in (tmp_path / "report.html").read_text("utf-8")
