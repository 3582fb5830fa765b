import collections
import pickle

import numpy as np
import pytest
import tensorflow_datasets as tfds
from ml_collections import ConfigDict

import jaxmer
from jaxmer.datasets import corpora, joint_data, loader, tokens
from jaxmer.errors import FileError, JaxmerError
from jaxmer.music import keys
from jaxmer.music.songs import Segment, Song
from jaxmer.readers import sheets
from jaxmer.readers.sheets import greer
from tests import sounds


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXMER_CORPORA", str(tmp_path))
    yield tmp_path
    corpora.CORPORA.pop("shanties", None)


def test_one_function_makes_a_corpus_that_trains_and_that_tfds_opens(mirror):
    @corpora.register("lyrics", classes=("calm", "wild"), labels=("joy", "fear"), license="CC0.")
    def shanties(folder):
        """Lines of the sea."""
        for row in (folder / "rows.txt").read_text().splitlines():
            split, label, text = row.split(" ", 2)
            line = Segment(text, 1.5, 2.0, label, labels=(("joy", label == "calm"),))
            yield Song(text, (line,), split=split)

    (mirror / "shanties").mkdir()
    rows = [f"{part} {label} {label} {part} sea" for part in ("train", "validation", "test") for label in ("calm", "wild")]  # fmt: skip
    (mirror / "shanties/rows.txt").write_text("\n".join(rows))
    source = tfds.data_source("jaxmer_shanties", split="test")
    record = pickle.loads(pickle.dumps(source))[1]  # As a data loader's worker gets it.
    assert (len(source), record["text"], record["labels"]) == (2, b"wild test sea", {"joy": 0, "fear": -1})  # fmt: skip
    assert source.dataset_info.features["label"].int2str(record["label"]) == "wild"
    assert record["spans"]["start"] == [1.5]

    data = jaxmer.load_config("configs/lyrics.py").data.to_dict() | {"corpus": "shanties"}
    assert loader.load(ConfigDict(data), ["lyrics"]).plain() == ["calm", "wild"] * 3
    (mirror / "shanties/rows.txt").write_text("test calm edited")
    assert tfds.data_source("jaxmer_shanties", split="test")[0]["text"] == b"edited"
    with pytest.raises(JaxmerError, match="jaxmer has a corpus 'xed'"):
        corpora.register("lyrics", name="xed")(shanties)


def test_tfds_opens_recordings_with_their_curves_and_stems(mirror):
    sounds.write(mirror / "deam/audio/2.wav", sounds.tone(300))
    (mirror / "deam/songs.csv").write_text("id,artist,valence,arousal\n2,Ann,3.5,7\n3,Bo,1,1")
    (mirror / "deam/dynamic.csv").write_text("id,time,valence,arousal\n2,0,0.25,1\n2,0.5,-0.5,1")
    (record,) = tfds.data_source("jaxmer_deam")["train"]
    assert (record["artist"], record["valence"], record["arousal"]) == (b"Ann", 3.5, 7)
    assert record["curve"]["valence"] == [0.25, -0.5]
    assert record["audio"].decode() == str(mirror / "deam/audio/2.wav")

    sounds.stem_folders(mirror / "elsewhere", 1)
    options = {"path": mirror / "elsewhere", "file_format": "array_record"}
    (record,) = tfds.data_source("jaxmer_mir1k", builder_kwargs=options)["train"]
    assert (record["singer"], len(record["accompaniment"])) == (b"a", 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("moody4q", {"train": 1_369, "validation": 293, "test": 294}),
        ("nju_musicmood", {"train": 400, "test": 377}),
        ("poem_sentiment", {"train": 843, "validation": 105, "test": 104}),
        ("greer_clips", {"train": 1_000}),
    ],
)
def test_tfds_has_the_published_splits(corpus, name, sizes):
    corpus(name.removesuffix("_clips"))
    found = tfds.data_source(f"jaxmer_{name}")
    assert {part: len(source) for part, source in found.items()} == sizes
    first = corpora.read(name)[0]
    line = first.lines[0]
    assert found[getattr(first, "split", "") or "train"][0]["text"].decode().startswith(line.text)


@pytest.mark.slow
def test_the_corpora_keep_their_rows_of_several_labels_and_of_none(corpus):
    def lines(name):
        corpus(name)
        return [(song, song.lines[0]) for song in corpora.read(name)]

    comments = lines("goemotions")
    single = collections.Counter(song.split for song, line in comments if line.label)
    assert (len(comments), list(single.values())) == (54_263, [22_874, 2_895, 2_874])
    subtitles = [line for _, line in lines("xed")]
    assert sum(bool(line.label) for line in subtitles) == 8_581
    assert [name for name, applies in subtitles[-17_527].labels if applies] == ["anger", "fear", "surprise"]  # fmt: skip
    assert sum(corpora.texts.polarity(line) == "neutral" for line in subtitles) == 9_675
    rated = {song.language: len(line.labels) for song, line in lines("brighter")}
    assert rated == dict.fromkeys(("zh", "de", "es", "hi", "pt", "ru"), 6) | {"en": 5}
    song, line = lines("edmonds")[0]
    assert (song.artist, [name for name, applies in line.labels if applies]) == ("R3HAB, Mike Williams", ["fear", "sadness"])  # fmt: skip
    assert "<br>" not in line.text


def test_the_segments_of_nju_musicmood_last_30_seconds(corpus):
    corpus("nju_musicmood")
    songs = corpora.read("nju_musicmood")
    lengths = [segment.end - segment.start for song in songs for segment in song.segments()]
    assert (len(songs), np.median(lengths)) == (777, pytest.approx(30, abs=1))


@pytest.mark.parametrize(
    ("name", "songs", "clips", "without_chords"),
    [
        ("tuesday_ukes", 1666, 52_000, 7),
        ("musicparsed", 391, 15_500, 0),
        ("worshipcommons", 449, 3_800, 31),
    ],
)
def test_every_real_sheet_reads(corpus, name, songs, clips, without_chords):
    found = list(sheets.read_sheets(corpus(name)))
    read = [song for song in found if isinstance(song, Song)]
    assert [error.reason for error in found if isinstance(error, FileError)] == [
        "no chords found"
    ] * without_chords
    assert len(read) == songs
    assert sum(line.is_clip for song in read for line in song.lines) == pytest.approx(
        clips, rel=0.03
    )


def test_our_parse_of_the_authors_raw_sheets_matches_theirs(corpus):
    folder = corpus("greer")
    ours = [
        song
        for genre in greer.GENRES
        for song in sheets.read_sheet(folder / f"data/chords_and_lyrics_{genre}.txt")
    ]
    tally = collections.Counter()
    for mine, theirs in zip(ours, greer.read_songs(folder), strict=True):
        casts = collections.defaultdict(set)
        for line in mine.lines:
            casts["".join(tokens.words(line.text))].add(line.cast)
        for line in theirs.lines:
            if words := "".join(tokens.words(line.text)):
                tally.update(
                    lines=1, words=words in casts, chords=line.cast in casts.get(words, ())
                )
    assert tally["words"] / tally["lines"] > 0.97
    assert tally["chords"] / tally["words"] > 0.98


def test_the_authors_clips(corpus):
    corpus("greer")
    data = joint_data.load(jaxmer.load_config("configs/joint.py:greer").data)
    summary = data.summary.to_json()
    assert summary["label_counts"] == {"negative": 210, "neutral": 514, "positive": 205}
    assert summary["groups"] == pytest.approx(815, abs=3)
    assert summary["corpus"]["songs"] == pytest.approx(849, abs=3)
    assert summary["agreement"] == pytest.approx(
        {
            "rated": 1000,
            "disagreements": 308,
            "unweighted": 0.488,
            "linear": 0.552,
            "quadratic": 0.637,
        },
        abs=0.001,
    )

    # A clip whose line is also a training line must come out in the same tokens.
    trained = collections.defaultdict(list)
    for song in corpora.read("greer"):
        key = keys.signature(song.progression) if song.progression else None
        for line in song.lines if key else ():
            trained[song.title, " ".join(tokens.words(line.text))].append(
                tokens.chords(line.cast, key)
            )
    shared = [
        (e.chords, trained[name])
        for e in data.examples
        if (name := (e.song.rpartition(" #")[0], " ".join(e.words))) in trained
    ]
    assert len(shared) > 140
    assert sum(clip in lines for clip, lines in shared) / len(shared) > 0.95
