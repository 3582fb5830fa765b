import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

import jaxmer
from jaxmer.datasets import grouping, joint_data, loader, starter, tokens
from jaxmer.datasets.corpora import builders
from jaxmer.datasets.joint_data import Linker
from jaxmer.datasets.parallel import Collector
from jaxmer.errors import JaxmerError
from jaxmer.music import chords, keys
from jaxmer.music.songs import Segment, Song
from jaxmer.readers import sheets
from tests import TESTS
from tests.conftest import read_csv

HARBOUR = "{title: Harbour}\n[G]Lamps along the [D]harbour wall\n[Em]Every boat has [C]gone to sleep\n[Am]Carry me the [D7]long way [G]home\n"


def song(text):
    (found,) = sheets.parse_sheet(text)
    return found


def decoded(corpus, stream):
    names = list(corpus.vocabulary)
    return [" ".join(names[i] for i in ids) for ids in np.split(stream.ids, stream.offsets[1:-1])]


def test_words():
    assert tokens.words("I’m SURE—we cannot, won't go... 'cause it's ﬁne") == [
        "i'm",
        "sure",
        "we",
        "can",
        "not",
        "won't",
        "go",
        "cause",
        "it's",
        "fine",
    ]


def test_songs_are_moved_to_c_and_counted_once():
    collector = Collector(english_only=True)
    in_a = (
        HARBOUR.replace("[G]", "[A]")
        .replace("[D", "[E")
        .replace("Harbour", "Harbour (in A)")
        .replace("home", "home, oh")
    )
    spanish = "[C]Las luces del puerto se [G]apagan despacio cuando llega la noche\n"
    numbers = [collector.add(song(text)) for text in (HARBOUR, in_a, spanish, "C G Am F\n")]
    corpus = collector.finish(held_out=0.1, min_count=1)
    assert numbers == [0, 0, 1, None]
    assert decoded(corpus, corpus.train.chords) == ["C:maj G:maj", "A:min F:maj", "D:min G:7 C:maj"]
    assert decoded(corpus, corpus.train.words)[0] == "lamps along the harbour wall"
    assert corpus.summary["skipped"] == {
        "duplicate song": 1,
        "under half English": 1,
        "no line has both chords and lyrics": 1,
    }
    assert (corpus.summary["chords_per_clip"], corpus.summary["words_per_clip"]) == (7 / 3, 17 / 3)

    strict, lenient = Collector(english_only=True), Collector(english_only=False)
    strict.add(song(spanish))
    lenient.add(song(spanish))
    assert "puerto" in lenient.finish(held_out=0, min_count=1).vocabulary
    with pytest.raises(JaxmerError, match="under half English"):
        strict.finish(held_out=0, min_count=1)


def test_whole_artists_are_held_out_and_lend_no_words():
    collector = Collector(english_only=True)
    for number, each in enumerate(jaxmer.read(starter.SONGBOOK / "sheets")):
        collector.add(dataclasses.replace(each, artist=f"band {number // 2}"))
    corpus = collector.finish(held_out=0.2, min_count=2)
    assert not set(corpus.train.songs // 2) & set(corpus.held_out.songs // 2)
    assert 0.2 <= len(corpus.held_out.songs) / corpus.summary["clips"] < 0.27
    counts = np.bincount(np.concatenate([corpus.train.words.ids, corpus.train.chords.ids]))
    assert counts.tolist() == list(corpus.vocabulary.values())
    assert counts[corpus.num_chords :].min() == 2


@pytest.mark.parametrize(
    ("text", "played", "given", "expected", "source"),
    [
        (
            "Every boat has gone to sleep",
            "Em C",
            {"declared_key": keys.Key(0, "maj")},
            "E:min C:maj",
            "the labelled data",
        ),
        (
            "Some other line",
            "Em C",
            {"declared_key": keys.Key(4, "min")},
            "A:min F:maj",
            "the labelled data",
        ),
        ("every boat, has gone to sleep!", "Em C", {}, "A:min F:maj", "the song's sheet"),
        ("Every boat has gone to sleep", "F#m D", {}, "A:min F:maj", "the song's sheet"),
        ("Some other line", "C", {"title": "HARBOUR"}, "F:maj", "the song's sheet"),
        (
            "Some other line",
            "F# B C#",
            {"title": "Harbour"},
            "C:maj F:maj G:maj",
            "the song's labelled clips",
        ),
    ],
)
def test_a_clip_gets_the_key_of_its_training_lines(text, played, given, expected, source):
    line = Segment(text, label="neutral", cast=chords.cast_all(tuple(played.split())))
    linker = Linker([Song("1", (line,), **given)])
    linker.see(song(HARBOUR), 0)
    (example,), links = linker.finish()
    assert (" ".join(example.chords), links["key_from"]) == (expected, {source: 1})


def test_clips_of_one_song_share_a_group_however_it_is_named():
    named = [
        ("Carry me the long way home", "", ""),
        ("la", "the harbour", ""),
        ("lo", "Other", "Band"),
        ("li", "OTHER", ""),
        ("lu", "Other", "Choir"),
        ("Hey!", "", ""),
        ("hey", "", ""),
    ]
    linker = Linker(
        [
            Song("1", (Segment(text, label="neutral"),), title, artist)
            for text, title, artist in named
        ]
    )
    linker.see(song(HARBOUR), 0)
    examples, links = linker.finish()
    groups = [example.song for example in examples]
    assert [groups.index(group) for group in groups] == [0, 0, 2, 2, 4, 5, 5]
    assert links["without_song"] == 2


def test_tfds_returns_what_was_read_and_notices_edits_and_damage(tmp_path):
    (tmp_path / "a.cho").write_text("{key: Em}\n" + HARBOUR + "no chords\nC G\n")
    (tmp_path / "b.png").write_bytes(b"\x89PNG\0\0\1")
    builder = builders.OwnSheets(path=tmp_path)
    assert list(builder.songs()) == sheets.read_sheet(tmp_path / "a.cho")
    cached = builders.OwnSheets(path=tmp_path)
    assert cached.is_prepared()
    assert (len(list(cached.songs())), cached.unreadable[0].reason) == (1, "binary file")
    Path(cached.data_dir, "dataset_info.json").write_text("{")
    assert len(list(builders.OwnSheets(path=tmp_path).songs())) == 1
    (tmp_path / "a.cho").write_text(HARBOUR.replace("Lamps", "Limps"))
    assert next(builders.OwnSheets(path=tmp_path).songs()).lines[0].text.startswith("Limps")


def test_the_songbook_and_its_labels_agree():
    rows = read_csv(starter.SONGBOOK / "lines.csv")
    songs = jaxmer.read(starter.SONGBOOK / "sheets")
    sung = [
        (s.title, line.text, " ".join(line.chords)) for s in songs for line in s.lines if line.text
    ]
    assert sorted(sung) == sorted((row["song"], row["text"], row["chords"]) for row in rows)
    assert all(float(row["start"]) < float(row["end"]) for row in rows)
    assert {row["emotion"] for row in rows} == {"sadness", "joy", "fear", "anger", "disgust"}
    summary = joint_data.load(jaxmer.load_config().data).summary
    assert (summary.groups, summary.key_from) == (40, {"the song's sheet": len(rows)})


def test_songs_and_artists_are_joined_across_corpora():
    verse = "lamps along the harbour wall and every boat has gone to sleep tonight"
    songs = [
        grouping.Identity("a/1", "Brown, Ruth"),
        grouping.Identity("b/1", "Ruth Brown & Her Band"),
        grouping.Identity("a/2", "AC/DC", text=verse),
        grouping.Identity("b/2", "ACDC"),
        grouping.Identity("b/3", "A cover band", text=verse.upper() + " oh"),
        grouping.Identity("c/1", "Bo", text="Every boat has gone to sleep", excerpt=True),
        grouping.Identity("c/2", "Brown, Mary Lou", text="gone to sleep", excerpt=True),
        grouping.Identity("a/3", "Various Artists", "Home"),
        grouping.Identity("a/4", "Various Artists", "Away"),
        grouping.Identity("b/4", "", "home"),
    ]
    groups = grouping.group_songs(songs)
    assert [groups.index(group) for group in groups] == [0, 0, 2, 2, 2, 2, 6, 7, 8, 7]


def lyrics(path, stored=None, **changes):
    changes = {f"data.{name}": value for name, value in changes.items()} | {"data.path": path}
    return loader.load(
        jaxmer.load_config("configs/lyrics.py", changes).data, ["lyrics"], stored=stored
    )


ROWS = [f"Word{n} Here,{('joy', 'fear')[n % 2]}" for n in range(12)]


def test_a_text_under_two_labels_is_reported_and_kept_on_one_side(tmp_path):
    (tmp_path / "t.csv").write_text("\n".join(["text,mood", *ROWS, "word0 here!,fear", "a,NaN", "b,NaN"]))  # fmt: skip
    found = lyrics(tmp_path / "t.csv")
    assert found.summary.notes == ["The same text occurs under different labels in one case: t.csv:2 and t.csv:14."]  # fmt: skip
    assert (found.examples[0].text, found.examples[0].group) == ("Word0 Here", found.examples[12].group)  # fmt: skip
    assert (found.target.names, found.summary.skipped) == (("fear", "joy"), {"line with no label": 2})  # fmt: skip


def test_a_list_in_a_cell_is_no_class_but_several_labels(tmp_path):
    (tmp_path / "t.csv").write_text("\n".join(["text,mood", *ROWS, "a,joy|fear", "b,joy|fear", "c,none"]))  # fmt: skip
    with pytest.raises(JaxmerError, match=r"t.csv:14: several labels in one cell"):
        lyrics(tmp_path / "t.csv")
    target = lyrics(tmp_path / "t.csv", target="multi_label", classes="Joy,fear")
    assert target.labels[[0, 1, 12, 14]].tolist() == [[1, 0], [0, 1], [1, 1], [0, 0]]


def test_lyrics_of_an_older_release_keep_their_split_unless_a_label_changed(tmp_path):
    folder = TESTS / "stored/1"
    stored = json.loads((folder / "lyrics/data.json").read_text())
    found = lyrics(folder / "lines.csv", stored, split_seed=5)
    assert found.folds[0].tolist() == [row["split"] for row in stored["segments"]]
    assert not found.fingerprints
    table = (folder / "lines.csv").read_text().replace("negative", "positive")
    (tmp_path / "lines.csv").write_text(table)
    assert "segments" in lyrics(tmp_path / "lines.csv", stored).fingerprints
